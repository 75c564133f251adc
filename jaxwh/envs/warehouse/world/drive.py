"""The differential drive."""

import math

import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.core.trig import sincos, wrap_angle
from jaxwh.envs.warehouse.geometry import Disc, Rect, Scalar
from jaxwh.envs.warehouse.types import DT, ROBOT_RADIUS, Robot, WarehouseParams


def body(robot: Robot) -> Disc:
    return Disc(robot.x, robot.y, ROBOT_RADIUS)


def speed(robot: Robot) -> Array:
    """Metres a second along the heading; negative in reverse."""
    return (robot.left_speed + robot.right_speed) / 2


def spawn(key: random.Words, entrance: Rect) -> Robot:
    """At rest anywhere in the entrance, facing any way."""
    u, v = random.uniform_pair(key, 0)
    turn, _ = random.uniform_pair(key, 1)
    return Robot(
        x=entrance.x + (2 * u - 1) * entrance.half_x,
        y=entrance.y + (2 * v - 1) * entrance.half_y,
        heading=(2 * turn - 1) * math.pi,
        left_speed=jnp.zeros_like(u),
        right_speed=jnp.zeros_like(u),
    )


def delay(action: Array, ring: Array, time: Array, steps: int) -> tuple[Array, Array]:
    """The action given `steps` ago, and the `ring` [2, length] with this one written in."""
    length = ring.shape[1]
    due = jnp.where(steps > 0, jnp.asarray(ring)[:, (time - steps) % length], action)
    return due, jnp.where(jnp.arange(length) == time % length, action[:, None], ring)


def traction(key: random.Words, params: WarehouseParams) -> tuple[Array, Array]:
    """The ground that the left and the right wheel cover on this step, for each metre they turn."""
    left, right = (1 - params.wheel_slip * draw for draw in random.uniform_pair(key, 0))
    return left * (1 - params.wheel_imbalance), right * (1 + params.wheel_imbalance)


def drive(
    robot: Robot, action: Array, params: WarehouseParams, grip: tuple[Scalar, Scalar] = (1.0, 1.0)
) -> Robot:
    """One step: the wheels move towards the speeds asked for, then hold them along an exact arc."""
    left, right = action[0] * params.top_speed, action[1] * params.top_speed
    # Too fast a reverse slows both wheels in proportion, which keeps the curve that was asked for.
    backwards = -(left + right) / 2
    scale = _ratio_or_one(params.reverse_speed, backwards, backwards > params.reverse_speed)
    change = params.wheel_acceleration * DT
    left = jnp.clip(left * scale, robot.left_speed - change, robot.left_speed + change)
    right = jnp.clip(right * scale, robot.right_speed - change, robot.right_speed + change)

    # An arc's chord points half-way through the turn and is shorter than the arc by sinc. Unlike
    # the usual formula with the radius, this stays accurate as the arc straightens.
    on_left, on_right = left * grip[0], right * grip[1]
    half_turn = (on_right - on_left) / params.wheel_track * (DT / 2)
    sinc = _ratio_or_one(sincos(half_turn)[0], half_turn, jnp.abs(half_turn) >= 1e-4)
    chord = (on_left + on_right) * (DT / 2) * sinc
    sin, cos = sincos(robot.heading + half_turn)
    heading = wrap_angle(robot.heading + 2 * half_turn)
    return Robot(robot.x + chord * cos, robot.y + chord * sin, heading, left, right)


def halt(robot: Robot) -> Robot:
    still = jnp.zeros_like(robot.left_speed)
    return robot.replace(left_speed=still, right_speed=still)


def _ratio_or_one(top: Array | float, bottom: Array, wanted: Array) -> Array:
    # Even a division by zero that is not selected would make the gradient NaN.
    return jnp.where(wanted, top, 1.0) / jnp.where(wanted, bottom, 1.0)
