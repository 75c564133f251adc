"""The differential drive."""

import math
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core import random, spaces
from jaxwh.core.trig import sincos, wrap_angle
from jaxwh.envs.warehouse.geometry import Rect, Scalar
from jaxwh.envs.warehouse.types import DT, RobotState, WarehouseParams
from jaxwh.envs.warehouse.world.chassis import DEFAULT_CHASSIS, Chassis


def speed(robot: RobotState) -> Array:
    """Return the speed along the heading in m/s, which is negative in reverse."""
    return (robot.left_speed + robot.right_speed) / 2


def outline_speed(robot: RobotState, chassis: Chassis, params: WarehouseParams) -> Array:
    """Return the outline's highest possible impact speed, in m/s. A disc's turning adds none."""
    forward, turn = map(abs, velocity(robot.left_speed, robot.right_speed, params))
    return forward if chassis.is_disc else forward + turn * chassis.radius


def velocity(left: Scalar, right: Scalar, params: WarehouseParams) -> tuple[Array, Array]:
    """Convert wheel speeds to a forward speed in m/s and a turn rate in rad/s to the left."""
    return (left + right) / 2, (right - left) / params.wheel_track


def wheel_speeds(forward: Scalar, turn: Scalar, params: WarehouseParams) -> tuple[Array, Array]:
    """The inverse of `velocity`."""
    return forward - turn * params.wheel_track / 2, forward + turn * params.wheel_track / 2


def spawn(key: random.Words, entrance: Rect) -> RobotState:
    """Sample a robot at rest, anywhere in the entrance and with any heading."""
    u, v = random.uniform_pair(key, 0)
    turn, _ = random.uniform_pair(key, 1)
    return RobotState(
        x=entrance.x + (2 * u - 1) * entrance.half_x,
        y=entrance.y + (2 * v - 1) * entrance.half_y,
        heading=(2 * turn - 1) * math.pi,
        left_speed=jnp.zeros_like(u),
        right_speed=jnp.zeros_like(u),
    )


def delay(action: Array, ring: Array, time: Array, steps: int) -> tuple[Array, Array]:
    """Return the action from `steps` ago, and the `ring` buffer [2, length] with `action` added."""
    length = ring.shape[1]
    due = jnp.where(steps > 0, jnp.asarray(ring)[:, (time - steps) % length], action)
    return due, jnp.where(jnp.arange(length) == time % length, action[:, None], ring)


def traction(key: random.Words, params: WarehouseParams) -> tuple[Array, Array]:
    """Sample the distance that each wheel covers on this step, per metre that its rim turns."""
    left, right = (1 - params.wheel_slip * draw for draw in random.uniform_pair(key, 0))
    return left * (1 - params.wheel_imbalance), right * (1 + params.wheel_imbalance)


def action_space(chassis: Chassis, params: WarehouseParams) -> spaces.Box:
    """Return the space of wheel speeds as fractions of top speed, or of (m/s, rad/s)."""
    if not chassis.takes_cmd_vel:
        return spaces.Box(-1.0, 1.0, (2,))
    low = jnp.array([-params.reverse_speed, -params.top_turn_rate], jnp.float32)
    return spaces.Box(low, jnp.array([params.top_speed, params.top_turn_rate], jnp.float32), (2,))


def as_cmd_vel(action: Array, chassis: Chassis, params: WarehouseParams) -> tuple[Array, Array]:
    """Convert a valid action to the forward speed in m/s and turn rate in rad/s it commands."""
    if chassis.takes_cmd_vel:
        return action[0], action[1]
    return velocity(*_asked_of_wheels(action, params), params)


def as_action(forward: Scalar, turn: Scalar, chassis: Chassis, params: WarehouseParams) -> Array:
    """The inverse of `as_cmd_vel`."""
    if chassis.takes_cmd_vel:
        return jnp.stack([forward, turn])
    return jnp.stack(wheel_speeds(forward, turn, params)) / params.top_speed


def accelerations(chassis: Chassis, params: WarehouseParams) -> tuple[Scalar, Scalar]:
    """Return the maximum linear acceleration in m/s^2, and angular acceleration in rad/s^2."""
    if chassis.takes_cmd_vel:
        return params.acceleration, params.turn_acceleration
    return params.wheel_acceleration, 2 * params.wheel_acceleration / params.wheel_track


def accelerated(
    now: tuple[Array, Array],
    action: Array,
    seconds: float,
    chassis: Chassis,
    params: WarehouseParams,
) -> tuple[Array, Array]:
    """Return the left and right wheel speeds after `seconds` of `action`, starting from `now`."""

    def approach(speeds: Any, wanted: Any, limits: Any) -> Iterator[Array]:
        for speed, aim, limit in zip(speeds, wanted, limits, strict=True):
            yield jnp.clip(aim, speed - limit * seconds, speed + limit * seconds)

    if chassis.takes_cmd_vel:
        forward, turn = approach(velocity(*now, params), action, accelerations(chassis, params))
        return wheel_speeds(forward, turn, params)
    left, right = approach(now, _asked_of_wheels(action, params), [params.wheel_acceleration] * 2)
    return left, right


def _asked_of_wheels(action: Array, params: WarehouseParams) -> tuple[Array, Array]:
    left, right = action[0] * params.top_speed, action[1] * params.top_speed
    # To enforce the reverse speed limit, scale both wheels alike, which preserves the curvature.
    backwards = -(left + right) / 2
    scale = _ratio_or_one(params.reverse_speed, backwards, backwards > params.reverse_speed)
    return left * scale, right * scale


def drive(
    robot: RobotState,
    action: Array,
    params: WarehouseParams,
    grip: tuple[Scalar, Scalar] = (1.0, 1.0),
    chassis: Chassis = DEFAULT_CHASSIS,
) -> RobotState:
    """Advance one step: accelerate the wheels towards the action, then follow an exact arc."""
    left, right = accelerated((robot.left_speed, robot.right_speed), action, DT, chassis, params)

    # An arc's chord points half-way through the turn and is shorter than the arc by sinc. Unlike
    # the usual formula with the radius, this stays accurate as the arc straightens.
    on_left, on_right = left * grip[0], right * grip[1]
    half_turn = (on_right - on_left) / params.wheel_track * (DT / 2)
    sinc = _ratio_or_one(sincos(half_turn)[0], half_turn, jnp.abs(half_turn) >= 1e-4)
    chord = (on_left + on_right) * (DT / 2) * sinc
    sin, cos = sincos(robot.heading + half_turn)
    heading = wrap_angle(robot.heading + 2 * half_turn)
    return RobotState(robot.x + chord * cos, robot.y + chord * sin, heading, left, right)


def halt(robot: RobotState) -> RobotState:
    """Return the robot with both wheels stopped."""
    still = jnp.zeros_like(robot.left_speed)
    return robot.replace(left_speed=still, right_speed=still)


def _ratio_or_one(top: Array | float, bottom: Array, wanted: Array) -> Array:
    # Even a division by zero that is not selected would make the gradient NaN.
    return jnp.where(wanted, top, 1.0) / jnp.where(wanted, bottom, 1.0)
