"""The speed limiter, which slows the network's command until the robot could brake in time.

It follows the rule of the protective stop with slightly wider margins, for a robot whose size and
limits are traced. The limiter is active in training, so exploration seldom ends in a crash. The
network therefore learns to use narrow gaps, and learns which commands the stop would refuse.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once, in_own_kernel
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import greater, into_frame, lesser
from jaxwh.envs.warehouse.perception.model import GRIP, Pair, RobotModel
from jaxwh.envs.warehouse.perception.scan import least_over_beams
from jaxwh.envs.warehouse.perception.tracking import PERIOD

_ROLL_ON = 0.17  # m that must be free beyond the stopping distance
_SIDE_MARGIN = 0.035  # m
# The factors on the command's speed and turn rate, in the order in which they are tried.
_SPEED = np.array([1, 0.7, 0.45, 0.22, 0, 0, 0.3, 0], np.float32)
_TURN = np.array([1, 0.7, 0.45, 0.22, 1, 0.35, 0, 0], np.float32)
# The times at which each scaled command is checked, as fractions of the decision period and of the
# braking time. The braking times are evenly spaced in distance. The last one adds `_ROLL_ON`.
_HELD = np.array([0.5, 1, 1, 1, 1, 1, 1, 1], np.float32)
_BRAKED = 1 - np.sqrt(1 - np.array([0, 0, 0.2, 0.4, 0.6, 0.8, 1, 1], np.float32))
# All (time, factor) pairs lie along one axis, so that it fills whole SIMD vectors. Cumulative sums
# and differences over time are then products with these matrices.
_COUNT = len(_SPEED)
_SUMS = np.kron(np.triu(np.ones((len(_HELD),) * 2)), np.eye(_COUNT)).astype(np.float32)
_DIFFERENCES = np.linalg.inv(_SUMS).round()
_IS_LAST = np.arange(len(_SUMS)) >= len(_SUMS) - _COUNT


def limited(command: Pair, velocity: Pair, x: Array, y: Array, model: RobotModel) -> Pair:
    """Scale a command down until the robot could follow it for one period and then brake.

    Args:
        command: the forward speed in m/s and the turn rate in rad/s.
        velocity: the robot's current speed and turn rate.
        x: [64], the obstacles' positions ahead of the robot, in metres.
        y: [64], their positions to its left.
        model: the robot.

    Returns:
        The first scaled command that is safe, or zero if none is.
    """
    pose_x, pose_y, cos, sin = _poses(command, velocity, model)
    # An obstacle's corner can lie between two beams, so the margin grows with range. The corners of
    # the robot fit between beams too.
    ranges = jnp.sqrt((x - model.lidar_x) ** 2 + (y - model.lidar_y) ** 2)
    for_corners = 0.04 * ranges * (1 - model.corner / model.half_width)
    margins = greater(0.016 + 0.08 * ranges, _SIDE_MARGIN), _SIDE_MARGIN
    # An obstacle that is already within the margin only forbids moving closer to it.
    present = model.core_square(x, y) - 1e-6
    squares = [lesser((model.corner + margin + for_corners) ** 2, present) for margin in margins]
    moving, rolling = (part[:, None] for part in compute_once(squares))

    offsets = into_frame(x[:, None] - pose_x, y[:, None] - pose_y, cos, sin)
    spare = least_over_beams(model.core_square(*offsets) - jnp.where(_IS_LAST, rolling, moving))
    safe = in_own_kernel(functools.reduce(lesser, jnp.split(spare, len(_HELD)))) >= 0
    speed = turn = jnp.float32(0)
    for i in reversed(range(_COUNT - 1)):
        speed, turn = jnp.where(safe[i], _SPEED[i], speed), jnp.where(safe[i], _TURN[i], turn)
    return compute_once((speed * command[0], turn * command[1]))


def _poses(command: Pair, velocity: Pair, model: RobotModel) -> tuple[Array, ...]:
    """The x, y, cosine and sine [times * factors] of the poses on the way to a standstill."""
    aim = command[0] * np.tile(_SPEED, len(_HELD)), command[1] * np.tile(_TURN, len(_HELD))
    reached, held = compute_once(model.ramp(velocity, aim, PERIOD * _HELD.repeat(_COUNT)))
    gripping = model._replace(acceleration=lesser(model.acceleration, GRIP))
    seconds = gripping.braking_seconds(reached) * _BRAKED.repeat(_COUNT)
    _, braked = gripping.ramp(reached, (0.0, 0.0), seconds)
    rolled = jnp.where(_IS_LAST & (jnp.abs(reached[0]) > 1e-4), _ROLL_ON * jnp.sign(reached[0]), 0)
    travel, heading = compute_once((held[0] + braked[0] + rolled, held[1] + braked[1]))

    chord = travel @ _DIFFERENCES
    sin, cos = sincos(heading - heading @ _DIFFERENCES / 2)
    return (chord * cos) @ _SUMS, (chord * sin) @ _SUMS, *sincos(heading)[::-1]
