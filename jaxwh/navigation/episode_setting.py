"""What `aids.random_robots` samples for each episode: the robot, the floor's scale, the crowd."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.envs.warehouse.perception.model import RobotModel
from jaxwh.navigation.sampling import random_robot

_OPEN_SHARE = 0.3  # the fraction of hall episodes that use the open floor, if the robot is quick


class Setting(NamedTuple):
    """The randomised properties of one episode."""

    model: RobotModel
    view: Array  # the lidar's field of view, in radians
    scale: Array  # metres for each unit of the floor
    inattentive_share: Array
    pace: Array  # a factor on the walking speed of the people, except on the open floor
    is_open: Array  # bool: whether an open floor and its crowd stand in for the hall
    crowd_size: Array  # half the side of the square that holds that crowd, in floor units
    dock_radius: Array  # a fraction of `params.dock_radius`, to teach the robot precise arrival
    looks_near: Array  # bool: whether the waypoint is at half the distance, as before a door


def sample_setting(robot_key: Array, key: Array, has_halls: bool) -> Setting:
    """Sample an episode's setting.

    Args:
        robot_key: the random key for the robot.
        key: the random key for all the rest.
        has_halls: whether the floors are generated halls, and not maps or buildings.
    """
    model, view = random_robot(robot_key)
    size, fit, share, pace, kind, crowd, dock = random.uniforms(key, 7)
    # A sluggish robot cannot get out of anyone's way, so such episodes would teach it little.
    is_quick = (model.top_speed > 0.6) & ((model.acceleration > 0.9) | (fit < 0.2))
    is_open = (kind < _OPEN_SHARE) & is_quick & has_halls
    if has_halls:
        scale = jnp.maximum(0.88 + 0.24 * size, model.radius / 0.62)
        scale = jnp.where(is_open, 0.7 + 0.4 * size, scale)
        share = jnp.clip(3.3 * share - 1.4, 0, 1)
    else:
        # At this scale the robot's width fits every route, and its turning circle nearly all.
        least_scale = jnp.maximum(model.half_width / 0.3, model.radius / (0.34 + 0.14 * fit))
        scale = jnp.maximum(least_scale * (0.98 + 0.2 * size), 0.7 + 0.4 * size * size)
        share = jnp.where(share > 0.8, 0.3, 0.0)
    share, pace = jnp.where(is_quick, share, 0.05 * share), 0.85 + 0.35 * pace
    crowd, dock = (4.8 + 2.4 * crowd) / scale, jnp.minimum(0.35 + 1.3 * dock, 1.0)
    looks_near = kind < jnp.where(scale > 1.2, 0.7, 0.1)
    return Setting(model, view, scale, share, pace, is_open, crowd, dock, looks_near)
