"""A crowd on an open floor, which takes no notice of the robot.

The people walk in a square around the robot, and one who leaves it enters on the opposite side.
The robot therefore meets many people, although only a dozen are simulated.

Lengths and speeds are in the floor's units, which are metres only if the episode's `scale` is 1.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.types import Pedestrians, RobotState

_GROUPS = np.array([0, 0, 1, 2, 2, 2, 3, 4, 4, 5, 6, 7], np.int32)  # each person's group
SIZE = len(_GROUPS)

# Each person's index within their group.
_PLACES = (np.arange(SIZE) - np.searchsorted(_GROUPS, _GROUPS)).astype(np.float32)
_SPACING, _CLEAR = 0.7, 1.4  # m between companions, and around the robot at the start
_SPEEDS = 0.5, 1.8  # m/s
_STANDING, _ALONG = 0.1, 0.65  # the fractions who stand, and who walk with or against the robot
_CHANGE_RATE, _VEER_RATE = 0.05, 0.2  # per second: a new course and speed, and a slight turn
_RESPONSE = 0.4  # s: the time constant with which a person reaches their desired velocity


def scatter(
    key: random.Words, people: Pedestrians, robot: RobotState, bearing: Array, half_side: Array
) -> Pedestrians:
    """Place `SIZE` people around a robot.

    Args:
        key: a random key.
        people: the people to place. `pace` is set to their speed, and `heading` to their course.
        robot: the robot.
        bearing: the direction of its trip, in radians.
        half_side: half the side of the square, in floor units.
    """
    course, speed = _wish(key, bearing)
    (sin, cos), (u, v) = sincos(course), random.uniform_pair(key, SIZE + _GROUPS)
    dx = (2 * u - 1) * half_side - _SPACING * _PLACES * sin
    dy = (2 * v - 1) * half_side + _SPACING * _PLACES * cos
    dx = jnp.where(dx * dx + dy * dy < _CLEAR**2, dx + half_side, dx)
    place = {"x": robot.x + _wrapped(dx, half_side), "y": robot.y + _wrapped(dy, half_side)}
    return people.replace(**place, vx=speed * cos, vy=speed * sin, heading=course, pace=speed)


def walk(
    key: random.Words,
    people: Pedestrians,
    robot: RobotState,
    bearing: Array,
    half_side: Array,
    seconds: float,
) -> Pedestrians:
    """Move the people for `seconds`. The other arguments are those of `scatter`."""
    course, speed = _wish(key, bearing)
    event, veer = random.coarse_uniforms(key, SIZE + _GROUPS, 2)
    changing, veering = event < _CHANGE_RATE * seconds, event > 1 - _VEER_RATE * seconds
    course = jnp.where(changing, course, people.heading + jnp.where(veering, veer - 0.5, 0.0))
    speed, (sin, cos) = jnp.where(changing, speed, people.pace), sincos(course)
    vx = people.vx + (speed * cos - people.vx) * (seconds / _RESPONSE)
    vy = people.vy + (speed * sin - people.vy) * (seconds / _RESPONSE)
    x = robot.x + _wrapped(people.x + seconds * vx - robot.x, half_side)
    y = robot.y + _wrapped(people.y + seconds * vy - robot.y, half_side)
    return people.replace(x=x, y=y, vx=vx, vy=vy, heading=course, pace=speed)


def _wish(key: random.Words, bearing: Array) -> tuple[Array, Array]:
    """Sample a course and a speed for each person, which a group shares."""
    kind, turn, pace, rest = random.coarse_uniforms(key, _GROUPS, 4)
    along = bearing + jnp.where(kind < _ALONG / 2, math.pi, 0.0) + (turn - 0.5)
    speed = _SPEEDS[0] + (_SPEEDS[1] - _SPEEDS[0]) * pace
    return jnp.where(kind < _ALONG, along, math.tau * turn), jnp.where(rest < _STANDING, 0.0, speed)


def _wrapped(offset: Array, half_side: Array) -> Array:
    return offset - 2 * half_side * jnp.floor(offset / (2 * half_side) + 0.5)
