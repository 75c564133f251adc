"""The rules for robots that meet: bear right, and give way at a crossing."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxwh.core.fusion import compute_once
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import FAR, into_frame
from jaxwh.envs.warehouse.orders.floor import OrdersFloor
from jaxwh.envs.warehouse.orders.types import OrdersState
from jaxwh.envs.warehouse.world import drive

_LOOK_AHEAD = 1.2  # m along a robot's route to the point that defines its course
# A robot bears right within this many m of an oncoming one, by this many radians.
_ONCOMING, _BEAR_RIGHT = 5.0, 0.5
_BESIDE = 0.5  # m between robots, below which they are in each other's way
_HORIZON = 2.5  # s
_MOVING, _GIVING_WAY = 0.33, 0.4  # fractions of the top speed


class Encounters(NamedTuple):
    """The position and course of each robot (column) relative to each other robot (row).

    Every field is [robots, robots].
    """

    ahead: Array  # m ahead, along the row robot's course
    left: Array  # m to the left of that course
    agreement: Array  # the cosine of the angle between the two courses

    @classmethod
    def of(cls, state: OrdersState, floor: OrdersFloor) -> "Encounters":
        """Compute the encounters in a `state` on a `floor`."""
        robots = state.robots
        x, y = floor.waypoint(state.dock, robots.x, robots.y, _LOOK_AHEAD)
        dx, dy = x - robots.x, y - robots.y
        scale = 1 / jnp.sqrt(dx * dx + dy * dy + 1e-6)
        cos, sin = compute_once((dx * scale, dy * scale))
        offsets = into_frame(*_differences(robots.x, robots.y), cos[:, None], sin[:, None])
        return cls(*offsets, cos[:, None] * cos + sin[:, None] * sin)


def bearing_right(goal: Array, state: OrdersState, floor: OrdersFloor) -> Array:
    """Rotate the observed `goal` [robots, 3] to the right for a robot that meets an oncoming one.

    The routes already keep right, but a policy cuts corners. This makes both robots keep right.
    """
    ahead, left, agreement = Encounters.of(state, floor)
    meets = (ahead > floor.radius) & (ahead < _ONCOMING) & (agreement < -0.5) & state.in_service
    meets &= jnp.abs(left) < 2 * floor.radius + _BESIDE
    turned = into_frame(goal[:, 0], goal[:, 1], math.cos(_BEAR_RIGHT), math.sin(_BEAR_RIGHT))
    turned_goal = jnp.stack([*(jnp.clip(x, -1, 1) for x in turned), goal[:, 2]], -1)
    return jnp.where((meets.any(1) & (state.permits.way == 0))[:, None], turned_goal, goal)


def crossing_limits(state: OrdersState, near: Encounters, radius: float, top_speed: float) -> Array:
    """Return each robot's speed limit [robots] in m/s, given the encounters `near` it.

    When the paths of two robots are about to cross or merge, the robot that is further from that
    point slows down. It gives way only to a moving robot, so the rule cannot cause a deadlock.
    """
    robots = state.robots
    (sin, cos), speed = compute_once((sincos(robots.heading), drive.speed(robots)))
    (dx, dy), (ux, uy) = _differences(robots.x, robots.y), _differences(speed * cos, speed * sin)
    seconds = -(dx * ux + dy * uy) / (ux * ux + uy * uy + 1e-3)
    misses_by = (dx + seconds * ux) ** 2 + (dy + seconds * uy) ** 2
    crosses = (seconds > 0) & (seconds < _HORIZON) & (misses_by < (2 * radius + _BESIDE) ** 2)
    crosses &= (near.agreement > -0.7) & (near.agreement < 0.9) & (speed > _MOVING * top_speed)
    is_later = dx * (cos[:, None] + cos) + dy * (sin[:, None] + sin) > 0
    return jnp.where((crosses & is_later).any(1), _GIVING_WAY * top_speed, FAR)


def _differences(x: Array, y: Array) -> tuple[Array, Array]:
    return x - x[:, None], y - y[:, None]
