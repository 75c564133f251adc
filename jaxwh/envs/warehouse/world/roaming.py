"""Roamers: people who cross the floor in any direction, alone or in groups.

Each roamer walks towards the end of their current leg (see `legs`), and steps aside for anyone in
the way. The planned leg does not prevent collisions. Two checks on every step do:
`spacing.safe_step` for moving bodies, and a test of the new position against the static obstacles.
"""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.core.fusion import compute_once
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.geometry import (
    Body,
    Disc,
    Scalar,
    greater,
    into_frame,
    lesser,
    touches_any,
)
from jaxwh.envs.warehouse.types import (
    DT,
    PEDESTRIAN_RADIUS,
    Crowd,
    Forklifts,
    Legs,
    Pedestrians,
    RobotState,
    WarehouseParams,
)
from jaxwh.envs.warehouse.world import attention, legs, pedestrians, spacing

PACES = 0.3, 1.8  # the slowest and the fastest, as fractions of `pedestrian_speed`

_HURRY = 1.25  # the most that a roamer multiplies their pace by to catch up with their group
_RESPONSE = 0.2  # the time constant with which the velocity follows the desired velocity, in s
_LOOK_AHEAD = 2.0  # the distance at which a roamer starts to step aside, in m
_LOOK_AT_COMPANION = 0.62  # the same, for a member of the roamer's own group
_ELBOW_ROOM = 0.08  # m kept clear to the side, beyond what `spacing` demands
_SIDESTEP = 0.8, 0.6  # the forward and sideways parts of a unit step aside
_IMPATIENCE = 6.0  # a leg's time runs out this many times faster while the roamer is blocked
_FROM_FIXTURES = 0.02  # m


def as_crowd(walkers: Pedestrians, roamers: Pedestrians, their_legs: Legs) -> Crowd:
    """Join the pedestrians who follow lanes and the roamers into one state."""
    everyone = jax.tree.map(lambda *parts: jnp.concatenate(parts), walkers, compute_once(roamers))
    return Crowd(**vars(everyone), legs=their_legs)


def move(
    keys: tuple[random.Words, random.Words],
    crowd: Crowd,
    robots: RobotState,
    bodies: Body,
    forklifts: Forklifts,
    floor: Floor,
    params: WarehouseParams,
) -> Crowd:
    """One step for everyone in a crowd.

    Args:
        keys: one random key for the pedestrians who follow lanes, and one for the roamers.
        crowd: their states.
        robots: the robots' states, with each field [robots], or scalar for a single robot.
        bodies: the robots' footprints.
        forklifts: the forklifts' states.
        floor: the floor that they are on.
        params: the warehouse's params.

    Returns:
        The crowd 50 ms later.
    """
    leaders, num_robots = crowd.legs.leader, jnp.size(robots.x)
    first = len(crowd.x) - len(leaders)
    heeding = compute_once(attention.attentive(crowd, params))
    everyone = attention.neighbours(crowd, heeding, bodies, forklifts, floor, params)
    roaming = slice(num_robots + first, num_robots + len(crowd.x))

    walkers, others = _part(crowd, everyone[roaming], slice(first))
    walkers = pedestrians.walk(keys[0], walkers, bodies, forklifts, floor, params, others)

    roamers, others = _part(crowd, everyone, slice(first, None))
    looks: list[Scalar] = [_LOOK_AHEAD] * len(others)
    looks[:num_robots] = [params.pedestrian_sight] * num_robots
    looks[roaming] = [jnp.where(leaders == x, _LOOK_AT_COMPANION, _LOOK_AHEAD) for x in leaders]
    moved = compute_once(_walk(keys[1], roamers, crowd.legs, others, looks, floor, params))
    return as_crowd(walkers, *legs.renew(keys[1], *moved, robots, floor, params))


def touches_fixtures(x: Array, y: Array, floor: Floor) -> Array:
    """Return whether people at (x, y) would be too near a wall, a rack or a pallet."""
    body = Disc(x, y, PEDESTRIAN_RADIUS + _FROM_FIXTURES)
    return jnp.logical_or(*floor.closed_to_traffic.touches(body)) | touches_any(floor.pallets, body)


def _part(
    crowd: Crowd, others: Sequence[spacing.Neighbour], part: slice
) -> tuple[Pedestrians, list[spacing.Neighbour]]:
    """Return the slice `part` of a crowd's people, and the same slice of each of `others`."""
    people = Pedestrians(*(getattr(crowd, x.name)[part] for x in dataclasses.fields(Pedestrians)))
    return people, jax.tree.map(lambda x: x[part] if jnp.ndim(x) else x, list(others))


def _walk(
    key: random.Words,
    people: Pedestrians,
    leg: Legs,
    others: Sequence[spacing.Neighbour],
    looks: Sequence[Scalar],
    floor: Floor,
    params: WarehouseParams,
) -> tuple[Pedestrians, Legs]:
    """Advance each roamer one step along their leg.

    `looks` holds the distance, in metres, within which each of `others` is noticed.
    """
    mood, _ = random.coarse_uniforms(key, leg.leader, 2)  # so a group pauses together
    paused = pedestrians.pausing(people.paused, mood, params)
    dx, dy = leg.x - people.x, leg.y - people.y
    distance = jnp.sqrt(dx * dx + dy * dy + 1e-6)
    top_speed = lesser(_HURRY * people.pace, PACES[1]) * params.pedestrian_speed
    speed = lesser(distance / greater(leg.seconds, legs.NOTICE), top_speed)
    cos, sin, speed = compute_once((dx / distance, dy / distance, jnp.where(paused, 0.0, speed)))

    side = compute_once(_side_to_pass(cos, sin, others, looks))
    wish = speed * jnp.where(side == 0, 1.0, _SIDESTEP[0]), speed * side * _SIDESTEP[1]
    pairs = zip(into_frame(people.vx, people.vy, cos, sin), wish, strict=True)
    step = [DT * (v + (w - v) * (DT / _RESPONSE)) for v, w in pairs]
    # With the same `cos` and `sin` as above, XLA would store every neighbour's offset for reuse, in
    # two kernels each.
    forward, sideways, cos, sin = compute_once((*step, cos, sin))
    forward, sideways, held_up = spacing.safe_step(forward, sideways, cos, sin, others)
    dx, dy = compute_once(into_frame(forward, sideways, cos, -sin))

    present = people.pace > 0  # roamers with no pace are off the floor, and must never need a leg
    barred = compute_once(touches_fixtures(people.x + dx, people.y + dy, floor) & present)
    dx, dy = jnp.where(barred, 0.0, dx), jnp.where(barred, 0.0, dy)
    seconds = leg.seconds - jnp.where(paused, 0.0, jnp.where(held_up, _IMPATIENCE * DT, DT))
    return (
        people.replace(x=people.x + dx, y=people.y + dy, vx=dx / DT, vy=dy / DT, paused=paused),
        leg.replace(seconds=jnp.where(barred, lesser(seconds, 0.0), seconds)),
    )


def _side_to_pass(
    cos: Array, sin: Array, others: Sequence[spacing.Neighbour], looks: Sequence[Scalar]
) -> Array:
    """Return 1 to pass the nearest obstacle in line on the left, -1 on the right, or 0 if none."""
    nearest, offset = jnp.full_like(cos, _LOOK_AHEAD), jnp.zeros_like(cos)
    for other, look in zip(others, looks, strict=True):
        ahead, left = into_frame(other.dx, other.dy, cos, sin)
        in_line = jnp.abs(left) < other.nearest + _ELBOW_ROOM
        urgent = in_line & (ahead > 0) & (ahead < nearest) & (ahead < look)
        nearest, offset = jnp.where(urgent, ahead, nearest), jnp.where(urgent, left, offset)
    # Keep right of an obstacle that is dead ahead, so that two roamers who meet pass each other.
    return jnp.where(nearest < _LOOK_AHEAD, jnp.where(offset > -_ELBOW_ROOM, -1.0, 1.0), 0.0)
