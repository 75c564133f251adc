"""Place the roamers at the start of an episode.

Each roamer gets a few attempts to sample a clear position. The position must be reachable in a
straight line from a lane, so that nobody starts in a pocket cut off from the rest of the floor.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random
from jaxwh.core.fusion import compute_once
from jaxwh.core.trees import select
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.floors.floor import OFFSTAGE, Floor
from jaxwh.envs.warehouse.floors.lanes import FORKLIFT_SWEEP, RACK_GAP, Lanes, lookup
from jaxwh.envs.warehouse.geometry import FAR, Disc, into_frame, lesser
from jaxwh.envs.warehouse.types import (
    PEDESTRIAN_RADIUS,
    Crowd,
    Forklifts,
    Legs,
    Pedestrians,
    WarehouseParams,
)
from jaxwh.envs.warehouse.world import legs, roaming, spawning
from jaxwh.envs.warehouse.world.bodies import discs

Point = tuple[Array, Array]
_Places = tuple[Array, Array, Array]  # each roamer's x and y, and whether that position is valid

# The maximum distance from a lane on each attempt, in m. The early attempts suit open floor, and
# the late ones suit narrow aisles.
_TRIES = np.array([12.0, 8.0, 4.0, 2.0, 0.6], np.float32)
_BESIDE_TRIP = 4.0, 4.0  # the spread of start positions around the robot's trip, in m in x and y
_BEHIND = 0.2  # positions also extend behind the trip's start, by this fraction of its length
_SPACING = 0.7  # m between neighbours in a group
# A member whose place in the formation is taken tries within this many metres of the leader, in x
# and y.
_AROUND_LEADER = 1.2
_FIRST_LEG = 1.5  # the longest time before a roamer's first leg is replanned, in s


def add_roamers(
    key: random.Words,
    count: int,
    walkers: Pedestrians,
    trucks: Forklifts,
    floor: Floor,
    params: WarehouseParams,
    trip: tuple[Point, Point] | None = None,
) -> Crowd:
    """Sample roamers, and add them to the pedestrians who follow lanes.

    Args:
        key: a random key.
        count: the number of roamers. One who finds no room stays far off the floor.
        walkers: the pedestrians who follow lanes.
        trucks: the forklifts.
        floor: the floor that they are on.
        params: the warehouse's params.
        trip: the robot's start and its dock, each as (x, y). Roamers start away from the robot, and
            mostly near the line to the dock. It is None for a fleet, which is placed afterwards.

    Returns:
        All the people.
    """
    index = np.arange(count, dtype=np.int32)
    alone, _ = random.uniform_pair(key, index)
    group = compute_once(jax.lax.cummax(jnp.where(alone * params.roamer_group_size < 1, index, 0)))
    pace, turn = random.uniform_pair(key, count + group)
    heading = (2 * turn - 1) * math.pi
    sin, cos = sincos(heading)
    ahead, left = (lookup(axis, jnp.subtract(index, group)) for axis in _formation(count))
    formation = into_frame(ahead, left, cos, -sin)

    def attempt(carry: _Places, number: Any) -> tuple[_Places, None]:
        placed_x, placed_y, placed = carry
        own_key = random.threefry(key, (1, number))
        origin, way = _way_from_lane(own_key, group, lookup(_TRIES, number), floor, trip)
        way = way[0] + formation[0], way[1] + formation[1]
        # Once a member of a group has a place, the rest try around that member.
        leader = _leaders(group, placed)
        u, v = random.coarse_uniforms(own_key, 2 * count + index, 2)
        beside = lookup(placed_x, leader), lookup(placed_y, leader)
        around = _AROUND_LEADER * (2 * u - 1), _AROUND_LEADER * (2 * v - 1)
        origin, way = compute_once(select(leader != index, (beside, around), (origin, way)))
        x, y, fits = _walked_to(origin, way, floor)

        taken = [discs(walkers), Disc(placed_x, placed_y, PEDESTRIAN_RADIUS)]
        taken.append(Disc(trucks.x, trucks.y, FORKLIFT_SWEEP))
        if trip is not None:
            taken.append(Disc(*trip[0], spawning.ELBOW_ROOM + floor.radius))
        needed = Disc(x[:, None], y[:, None], PEDESTRIAN_RADIUS + RACK_GAP)
        for others in taken:
            fits &= ~needed.touches(others).any(1)
        fits = compute_once(fits & ~placed)
        earlier = fits & (index < index[:, None])
        fits &= ~(needed.touches(Disc(x, y, PEDESTRIAN_RADIUS)) & earlier).any(1)
        return select(fits, (x, y, fits), carry), None

    offstage = jnp.full(count, OFFSTAGE, jnp.float32)
    start = offstage, offstage, jnp.zeros(count, bool)
    (x, y, placed), _ = jax.lax.scan(attempt, start, np.arange(len(_TRIES), dtype=np.int32))

    leader = jnp.where(placed, _leaders(group, placed), index)
    low, high = roaming.PACES
    pace = jnp.where(placed, low + (high - low) * pace, 0.0)
    vx, vy = (pace * params.pedestrian_speed * part for part in (cos, sin))
    seconds = legs.NOTICE + _FIRST_LEG * random.uniform_pair(key, 2 * count + leader)[0]
    no_lane = jnp.full(count, -1, jnp.int32)
    roamers = Pedestrians(x, y, heading, vx, vy, no_lane, 0 * x, pace, jnp.zeros(count, bool))
    first_legs = Legs(
        x=x + vx * seconds,
        y=y + vy * seconds,
        seconds=jnp.where(placed, seconds, FAR),
        leader=leader,
        offset_x=x - lookup(x, leader),
        offset_y=y - lookup(y, leader),
    )
    return roaming.as_crowd(walkers, roamers, first_legs)


def _formation(count: int) -> np.ndarray:
    """Return [2, count]: metres ahead and to the left of a leader, on a triangular lattice.

    The nearest come first, and the first three are abreast.
    """
    row, column = np.indices((2 * count + 1,) * 2).reshape(2, -1) - count
    ahead, left = row * math.sqrt(0.75), column + row / 2
    order = np.lexsort((ahead, abs(ahead), np.hypot(ahead, left).round(6)))[:count]
    return np.array([ahead[order], left[order]], np.float32) * np.float32(_SPACING)


def _leaders(group: Array, placed: Array) -> Array:
    """Return the index of each roamer's first placed group member, or else the roamer's own."""
    members = (group == group[:, None]) & placed
    own = np.arange(len(group), dtype=np.int32)
    return compute_once(jnp.where(members.any(1), jnp.argmax(members, 1).astype(jnp.int32), own))


def _way_from_lane(
    key: random.Words, group: Array, farthest: Array, floor: Floor, trip: tuple[Point, Point] | None
) -> tuple[Point, Point]:
    """Sample a point on a lane for each group, and an offset of up to `farthest` metres from it."""
    share, *scatter = random.coarse_uniforms(key, group, 3)
    middle, spread = floor.bounds[:2], floor.bounds[2:]
    if trip is not None:
        share = share * (1 + _BEHIND) - _BEHIND
        (x, y), (end_x, end_y) = trip
        middle, spread = (x + share * (end_x - x), y + share * (end_y - y)), _BESIDE_TRIP
    wish_x, wish_y = (m + (2 * u - 1) * s for m, u, s in zip(middle, scatter, spread, strict=True))

    draws = random.coarse_uniforms(key, len(group) + group, 2)
    spots = [_spot(draw, floor.lanes) for draw in draws]
    squares = [(wish_x - x) ** 2 + (wish_y - y) ** 2 for x, y in spots]
    x, y = select(squares[0] < squares[1], *spots)
    scale = lesser(farthest * jax.lax.rsqrt(lesser(*squares) + 1e-6), 1.0)
    return (x, y), (scale * (wish_x - x), scale * (wish_y - y))


def _walked_to(origin: Point, way: Point, floor: Floor) -> _Places:
    """Return the x and y of `origin` plus `way`, and whether a person could walk there."""
    (x, y), (dx, dy) = origin, way
    metres = jnp.sqrt(dx * dx + dy * dy + 1e-6)
    reached = legs.free_metres(x, y, dx / metres, dy / metres, metres + RACK_GAP, floor) > metres
    x, y = compute_once((x + dx, y + dy))
    return x, y, reached & ~roaming.touches_fixtures(x, y, floor) & (floor.lanes.spots[1] > 0)


def _spot(draws: Array, lanes: Lanes) -> Point:
    """Map uniform samples to the places on a floor's lanes where pedestrians start."""
    first, count = lanes.spots
    spot = compute_once(lesser(first + (draws * count).astype(jnp.int32), len(lanes.spot_lane) - 1))
    lane, along = lanes.spot_lane, lanes.spot_along
    x, y = lanes.x[lane] + along * lanes.cos[lane], lanes.y[lane] + along * lanes.sin[lane]
    return lookup(x, spot), lookup(y, spot)
