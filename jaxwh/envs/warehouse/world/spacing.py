"""The rule that keeps pedestrians on a map from walking into anyone.

Giving way is enough where lanes meet at right angles, but not where they cross at a slant. So a
step may also use at most half of the gap to each neighbour, measured towards that neighbour, as in
a buffered Voronoi cell. Two pedestrians who both follow this rule cannot collide.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxwh.core.fusion import compute_flags_once
from jaxwh.envs.warehouse.floors.lanes import FORKLIFT_SWEEP, Lanes, lookup
from jaxwh.envs.warehouse.geometry import (
    Body,
    Disc,
    OrientedBox,
    Polygon,
    Scalar,
    greater,
    into_frame,
    lesser,
)
from jaxwh.envs.warehouse.types import (
    DT,
    PEDESTRIAN_RADIUS,
    Forklifts,
    Pedestrians,
    WarehouseParams,
)
from jaxwh.envs.warehouse.world.bodies import boxes, discs, each
from jaxwh.envs.warehouse.world.forklifts import SIDE_GAP

_MARGIN = 0.03  # the gap that is always kept, in m
_CLEAR_OF_SWEEP = FORKLIFT_SWEEP + PEDESTRIAN_RADIUS + SIDE_GAP


class Neighbour(NamedTuple):
    """Each pedestrian's offset to a point, and the minimum distance from their centre to it."""

    dx: Array
    dy: Array
    nearest: Scalar


def neighbours(
    people: Pedestrians,
    robots: Body,
    forklifts: Forklifts,
    lanes: Lanes,
    params: WarehouseParams,
) -> Iterator[Neighbour]:
    """Yield every neighbour, seen or not. A pedestrian's own disc is included, to no effect."""
    for body in (*each(robots), *each(discs(people))):
        if isinstance(body, Disc):
            nearest = body.radius + PEDESTRIAN_RADIUS + _MARGIN
            yield Neighbour(body.x - people.x, body.y - people.y, nearest)
        elif isinstance(body, Polygon):
            yield Neighbour(*body.way_from(people.x, people.y), PEDESTRIAN_RADIUS + _MARGIN)
        else:
            yield Neighbour(*_way_to(body, people), PEDESTRIAN_RADIUS + _MARGIN)
    nearest = PEDESTRIAN_RADIUS + _MARGIN
    turning = forklifts.heading != lookup(lanes.heading, forklifts.lane)
    for box, speed, turns in zip(each(boxes(forklifts)), forklifts.speed, turning, strict=True):
        yield Neighbour(*_way_to(box, people), nearest)
        # Pedestrians also stay out of the area that the forklift needs to stop or turn in.
        half = speed * (jnp.abs(speed) / (4 * params.forklift_braking) + DT)
        x, y = box.x + half * box.cos, box.y + half * box.sin
        ground = box._replace(x=x, y=y, half_length=box.half_length + jnp.abs(half))
        dx, dy = _way_to(ground, people)
        # A pedestrian inside the turning circle already blocks the turn, and must be free to leave.
        outside = (box.x - people.x) ** 2 + (box.y - people.y) ** 2 > _CLEAR_OF_SWEEP**2
        sweeps = turns & (speed == 0) & outside
        yield Neighbour(
            jnp.where(sweeps, box.x - people.x, dx),
            jnp.where(sweeps, box.y - people.y, dy),
            nearest + sweeps * FORKLIFT_SWEEP,
        )


def safe_step(
    forward: Array, sideways: Array, cos: Array, sin: Array, others: Iterable[Neighbour]
) -> tuple[Array, Array, Array]:
    """Keep a step if it is safe, or else only its safe sideways or forward part, or neither.

    Returns:
        Metres forward along (cos, sin), metres to the left, and whether the step was cut short.
    """
    whole = aside = onward = jnp.ones(forward.shape, bool)
    for dx, dy, nearest in others:
        ahead, left = into_frame(dx, dy, cos, sin)
        # This is a lower bound on the distance times half the gap, and needs no square root.
        allowed = greater(dx * dx + dy * dy - nearest**2, 0.0) / 4
        whole &= forward * ahead + sideways * left <= allowed
        aside &= sideways * left <= allowed
        onward &= forward * ahead <= allowed
    whole, aside, onward = compute_flags_once(whole, aside, onward)
    return (
        jnp.where(whole | (onward & ~aside), forward, 0.0),
        jnp.where(whole | aside, sideways, 0.0),
        ~whole,
    )


def _way_to(box: OrientedBox, people: Pedestrians) -> tuple[Array, Array]:
    """Return the offset from each pedestrian to the nearest point of a box."""
    ahead, left = (
        lesser(greater(at, -half), half) - at
        for at, half in zip(box.locate(people.x, people.y), box[4:], strict=True)
    )
    return into_frame(ahead, left, box.cos, -box.sin)
