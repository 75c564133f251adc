"""The slow-down field near people, who are recognised as returns that move."""

import jax.numpy as jnp
from jax import Array

from jaxwh.core.fusion import least
from jaxwh.envs.warehouse.geometry import FAR, greater
from jaxwh.envs.warehouse.perception.model import RobotModel

_WALKING = 0.5  # m/s
_BESIDE = 0.35  # m by which the field is wider than the robot, on each side
_SLOWEST, _PER_METRE = 0.5, 1.0  # m/s at a gap of zero, and m/s more for each metre of gap


def speed_near_people(x: Array, y: Array, vx: Array, vy: Array, model: RobotModel) -> Array:
    """Return the forward speed that the field allows, in m/s.

    Args:
        x: [64], each return's position ahead of the robot, in metres.
        y: [64], its position to the left.
        vx: [64], its velocity over the ground along x, in m/s.
        vy: [64], its velocity along y.
        model: the robot.
    """
    inside = (x > 0) & (jnp.abs(y) < model.half_width + _BESIDE) & (vx * vx + vy * vy > _WALKING**2)
    return _SLOWEST + _PER_METRE * greater(least(jnp.where(inside, model.gap(x, y), FAR)), 0.0)
