"""Plan the roamers' legs, which are the straight stretches that they walk.

A leg lasts several seconds, so each step plans only one, for the roamer with the least time left.
Planning therefore costs eight rays however large the crowd is. A leader plans for the whole group.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random
from jaxwh.core.fusion import compute_once
from jaxwh.core.trees import select
from jaxwh.core.trig import sincos, wrap_angle
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.floors.lanes import lookup
from jaxwh.envs.warehouse.geometry import Ray, cast_all, greater, into_frame, lesser
from jaxwh.envs.warehouse.types import (
    PEDESTRIAN_RADIUS,
    Legs,
    Pedestrians,
    RobotState,
    WarehouseParams,
)
from jaxwh.envs.warehouse.world import drive

NOTICE = 0.3  # the next leg is planned this many seconds before the current one ends

_SECONDS = 2.0, 8.0  # the range of a leg's duration, unless an obstacle cuts it short
_LEAST_SECONDS = 0.6
# One candidate direction is sampled within each of these angles, in rad, of the preferred
# direction. Its score is its weight times its free distance, which is capped at `_ENOUGH` metres.
_SPREADS = np.array([0.15, 0.8, 1.7, math.pi], np.float32)
_WEIGHTS = np.array([1.0, 0.8, 0.65, 0.5], np.float32)
_ENOUGH = 3.0
# A leg ends with the roamer's centre this many metres short of a static obstacle.
_SHORT_OF_FIXTURES = PEDESTRIAN_RADIUS + 0.15
_TOGETHER = 3.0  # m from a leader within which a member of the group takes the leader's leg
_LOST = 6.0  # m from a leader beyond which a member no longer tries to catch up
_LEAST_APPROACH = 3.0  # m; no leg is aimed at a robot nearer than this, so nobody chases one
# Of the legs that are aimed at a robot, the fraction that merge into its course. Without them, few
# people would walk the same way as the robot, to overtake it or be overtaken.
_JOINING = 0.4
_MERGE = 4.0  # the distance along the robot's course, in m, over which a roamer merges into it


def renew(
    key: random.Words,
    people: Pedestrians,
    legs: Legs,
    robots: RobotState,
    floor: Floor,
    params: WarehouseParams,
) -> tuple[Pedestrians, Legs]:
    """Give a new leg to the roamer with the least time left, if one is due.

    Args:
        key: a random key. Counters below the number of roamers are reserved for the caller.
        people: the roamers' states.
        legs: their legs.
        robots: the robots' states, with each field [robots], or scalar for a single robot.
        floor: the floor that they are on.
        params: the warehouse's params.

    Returns:
        `people` with their new headings, and their legs.
    """
    count, who = len(people.x), compute_once(jnp.argmin(legs.seconds).astype(jnp.int32))
    person, leg = jax.tree.map(lambda x: lookup(x, who), (people, legs))
    leader, leaders_leg = jax.tree.map(lambda x: lookup(x, leg.leader), (people, legs))
    attracted, turn, lasting, which = random.coarse_uniforms(key, count, 4)
    speed = greater(person.pace * params.pedestrian_speed, 1e-3)

    if jnp.ndim(robots.x):
        number = (which * len(robots.x)).astype(jnp.int32)
        robots = jax.tree.map(lambda x: lookup(x, number), robots)
    joining = attracted < _JOINING * params.roamer_attraction
    way_x, way_y = select(
        joining, _way_to_join(person, robots), _way_to_meet(person, speed, robots)
    )
    far = _squared_distance(person, robots) > _LEAST_APPROACH**2
    meeting = (attracted < params.roamer_attraction) & far
    leads = leg.leader == who
    following = ~leads & (_squared_distance(person, leader) < _LOST**2)
    way_x = jnp.where(following, leaders_leg.x - person.x, way_x)
    way_y = jnp.where(following, leaders_leg.y - person.y, way_y)
    wandering = person.heading + math.pi * (2 * turn - 1) ** 3  # mostly a bend, sometimes a U-turn
    wish = jnp.where(following | meeting, jnp.arctan2(way_y, way_x), wandering)
    seconds = _SECONDS[0] + jnp.where(following, 0.0, lasting) * (_SECONDS[1] - _SECONDS[0])

    due = leg.seconds < NOTICE
    draws, _ = random.uniform_pair(key, count + 1 + np.arange(len(_SPREADS)))
    headings = wrap_angle(compute_once(wish) + _SPREADS * (2 * draws - 1))
    heading, metres = _most_open(person, headings, due * speed * seconds, floor)
    sin, cos = sincos(heading)
    x, y, seconds = compute_once(
        (person.x + metres * cos, person.y + metres * sin, greater(metres / speed, _LEAST_SECONDS))
    )

    member = (legs.leader == who) & (_squared_distance(people, person) < _TOGETHER**2)
    renewed = due & (member | (np.arange(count) == who))
    return people.replace(heading=jnp.where(renewed, heading, people.heading)), legs.replace(
        x=jnp.where(renewed, x + leads * legs.offset_x, legs.x),
        y=jnp.where(renewed, y + leads * legs.offset_y, legs.y),
        seconds=jnp.where(renewed, seconds, legs.seconds),
    )


def _squared_distance(a: Pedestrians, b: Pedestrians | RobotState) -> Array:
    return (a.x - b.x) ** 2 + (a.y - b.y) ** 2


def _way_to_join(person: Pedestrians, robot: RobotState) -> tuple[Array, Array]:
    """Return the direction (x, y) that merges into the line along which a robot faces."""
    sin, cos = sincos(robot.heading)
    _, left = into_frame(person.x - robot.x, person.y - robot.y, cos, sin)
    return into_frame(_MERGE, -left, cos, -sin)


def _way_to_meet(person: Pedestrians, speed: Array, robot: RobotState) -> tuple[Array, Array]:
    """Return the direction (x, y) that meets a robot which holds its course.

    Matching the robot's speed across the line of sight keeps its bearing constant. Someone who is
    too slow for that walks mostly across the line.
    """
    dx, dy = robot.x - person.x, robot.y - person.y
    distance = jnp.sqrt(dx * dx + dy * dy + 1e-6)
    sin, cos = sincos(robot.heading)
    across = into_frame(cos, sin, dx / distance, dy / distance)[1] * drive.speed(robot) / speed
    across = lesser(greater(across, -0.9), 0.9)
    return into_frame(jnp.sqrt(1 - across**2), across, dx, -dy)


def free_metres(x: Array, y: Array, cos: Array, sin: Array, limit: Array, floor: Floor) -> Array:
    """Return [n]: the free distance along (cos, sin) from both shoulders of a person at (x, y).

    The directions are [n], and the other arrays broadcast. The result is at most `limit`.
    """
    shoulder = np.array([[PEDESTRIAN_RADIUS], [-PEDESTRIAN_RADIUS]], np.float32)
    ray = Ray(x - shoulder * sin, y + shoulder * cos, cos, sin)
    ranges = cast_all(floor.pallets, ray, lesser(floor.closed_to_traffic.cast(ray, limit), limit))
    return lesser(*compute_once(ranges))


def _most_open(
    person: Pedestrians, headings: Array, metres: Array, floor: Floor
) -> tuple[Array, Array]:
    """Return the best of `headings`, and the free distance along it, up to `metres`."""
    sin, cos = sincos(headings)
    limit = jnp.where(metres > 0, metres + _SHORT_OF_FIXTURES, 0.0)
    free = free_metres(person.x, person.y, cos, sin, limit, floor)
    best = jnp.argmax(_WEIGHTS * lesser(free, _ENOUGH)).astype(jnp.int32)
    return lookup(headings, best), greater(lookup(free, best) - _SHORT_OF_FIXTURES, 0.0)
