"""The distribution of robots that the navigator is trained on, and its limits."""

import math

import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.core.trees import as_32_bit, select
from jaxwh.envs.warehouse.geometry import Scalar
from jaxwh.envs.warehouse.perception.model import RobotModel
from jaxwh.envs.warehouse.perception.scan import RANGE
from jaxwh.envs.warehouse.robots import DEFAULT_ROBOT
from jaxwh.envs.warehouse.types import WarehouseParams

# The limits of the trained range, in metres, seconds and radians.
LENGTHS, WIDTHS = (0.2, 1.3), (0.2, 0.95)
LEAST_SPEED, LEAST_TURN_RATE = 0.2, 0.5
LEAST_ACCELERATION, LEAST_TURN_ACCELERATION = 0.4, 0.9
LEAST_VIEW, LEAST_RANGE = math.pi, 3.0
MOST_OFFSET = 0.35  # of the axle from the middle, as a fraction of the length

# The fraction of episodes that use the default robot, and the fraction of the others that use a
# cart. A cart is a large robot that brakes slowly, which is the hardest kind to drive.
_DEFAULT_SHARE, _CART_SHARE = 0.14, 0.42


def random_robot(key: Array) -> tuple[RobotModel, Array]:
    """Sample a robot and its lidar's field of view, in radians centred on the heading."""
    draws = iter(random.uniforms(key, 42))

    def between(low: Scalar, high: Scalar) -> Array:
        return low + (high - low) * next(draws)

    def spread(low: float, high: float) -> Array:
        """Log-uniform."""
        return jnp.exp(between(math.log(low), math.log(high)))

    def either(chance: float, this: Scalar, that: Scalar) -> Array:
        return jnp.where(next(draws) < chance, this, that)

    is_cart = next(draws) < _CART_SHARE
    is_disc = (next(draws) < 0.25) & ~is_cart
    width = either(0.5, between(0.4, 0.66), between(*WIDTHS))
    width = jnp.where(is_cart, between(0.5, 0.75), width)
    length = jnp.where(is_disc, width, jnp.clip(width * between(0.9, 1.9), *LENGTHS))
    corner = jnp.where(is_disc, 1.0, either(0.7, 0.0, next(draws))) * jnp.minimum(width, length) / 2
    offset = jnp.where(is_disc, 0.0, either(0.7, 0.0, length * between(-MOST_OFFSET, MOST_OFFSET)))
    front, back = length / 2 + offset, length / 2 - offset

    # Slow robots are few, because each of their episodes is long.
    top_speed = either(0.12, spread(LEAST_SPEED, 0.7), between(0.7, 2.0))
    top_speed = jnp.where(is_cart, between(1.0, 1.7), top_speed)
    acceleration = either(0.8, spread(LEAST_ACCELERATION, 4.0), spread(4.0, 25.0))
    acceleration = jnp.where(is_cart, between(LEAST_ACCELERATION, 0.9), acceleration)
    reverse_speed = either(0.25, 0.0, top_speed * between(0.15, 0.5))
    has_wheels, half_track = next(draws) < 0.3 + 0.3 * is_cart, width * between(0.36, 0.46)
    turn_rate = jnp.where(has_wheels, top_speed / half_track, between(LEAST_TURN_RATE, 4.0))
    turn_acceleration = spread(LEAST_TURN_ACCELERATION, 30.0)
    turn_acceleration = jnp.where(has_wheels, acceleration / half_track, turn_acceleration)

    sees_all = next(draws) < 0.55 + 0.25 * is_cart
    view = jnp.where(sees_all, math.tau, either(0.65, 1.5 * math.pi, between(LEAST_VIEW, 5.8)))
    lidar_x = jnp.where(sees_all & (next(draws) < 0.6), 0.0, front * between(-0.3, 0.95))
    lidar_y = jnp.where(is_disc, 0.0, either(0.85, 0.0, width * between(-0.3, 0.3)))
    model = RobotModel(
        *(front, back, width / 2, corner),
        *(top_speed, reverse_speed, turn_rate, acceleration, turn_acceleration),
        jnp.where(has_wheels, half_track, 0.0),
        *(lidar_x, lidar_y, either(0.9, RANGE, between(LEAST_RANGE, RANGE))),
    )
    default = RobotModel.of(DEFAULT_ROBOT.chassis, DEFAULT_ROBOT.lidar, WarehouseParams())
    is_default = next(draws) < _DEFAULT_SHARE
    return as_32_bit(select(is_default, default, model)), jnp.where(is_default, math.tau, view)
