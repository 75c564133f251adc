"""The slow-down field near people, who are recognised as returns that move."""

import jax.numpy as jnp
from jax import Array

from jaxwh.core.fusion import least
from jaxwh.envs.warehouse.geometry import FAR, greater, lesser
from jaxwh.envs.warehouse.perception.model import GRIP, RobotModel

_WALKING = 0.5  # m/s above which a return counts as a person
_REACTION = 0.2  # s
_BESIDE = 0.25  # m by which the field is wider than the robot, on each side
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
    gap, braking = greater(model.gap(x, y), 0.0), lesser(model.acceleration, GRIP)
    # The robot must also be able to stop before an oncoming person reaches it. `stoppable` is the
    # highest v for which (v + oncoming) * reaction + v**2 / (2 braking) + oncoming * v / braking is
    # within the gap.
    oncoming, lag = greater(-vx, 0.0), braking * _REACTION
    stoppable = jnp.sqrt(oncoming**2 + lag**2 + 2 * braking * gap) - oncoming - lag
    allowed = greater(lesser(_SLOWEST + _PER_METRE * gap, stoppable), _SLOWEST)
    return least(jnp.where(inside, allowed, FAR))
