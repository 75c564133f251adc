"""Distinguish a robot that drives into a person from a person who walks into a robot."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.batch.pool import Chunk
from jaxwh.envs.warehouse.types import DT, PEDESTRIAN_RADIUS, Hit, RobotState
from jaxwh.envs.warehouse.world.chassis import Chassis

CLOSING_SPEED = 0.05  # m/s towards a person, above which a robot is driving into them


def drove_into_person(
    chunk: Chunk, chassis: Chassis, before: RobotState, after: RobotState
) -> np.ndarray:
    """Find the steps on which a robot hit a person while it was driving towards them.

    Args:
        chunk: steps from `watch`.
        chassis: the robots' footprint.
        before: the robots' states before each step, with fields [time, n] or [time, n, robots].
        after: their states after it.

    Returns:
        Booleans in the shape of those fields.
    """
    hit, people = chunk.rows.info["hit"], chunk.rows.after.pedestrians
    drove = np.zeros(hit.shape, bool)
    for place in zip(*np.nonzero(hit == Hit.PEDESTRIAN), strict=True):
        if chunk.live[step := place[:2]]:
            poses = jax.tree.map(lambda x, place=place: x[place], (before, after))
            speed = closing_speed(chassis, *poses, people.x[step], people.y[step])
            drove[place] = float(speed) > CLOSING_SPEED
    return drove


@partial(jax.jit, static_argnums=0)
def closing_speed(
    chassis: Chassis, before: RobotState, after: RobotState, x: Array, y: Array
) -> Array:
    """Measure how fast a robot's own motion took it towards a person whom it touches.

    Args:
        chassis: the robot's footprint.
        before: its state before the step, with scalar fields.
        after: its state after the step.
        x: the people's x after the step, [people] in metres.
        y: their y.

    Returns:
        The speed in m/s at which the robot's outline approached the person's position, or a
        negative speed if it moved away. If the robot touches several people, this is the highest
        speed. If it touches nobody because of rounding, the nearest person is used.
    """
    earlier, now = (chassis.body(robot).gap(x, y) for robot in (before, after))
    touched = now <= jnp.maximum(now.min(), PEDESTRIAN_RADIUS)
    return jnp.where(touched, earlier - now, -jnp.inf).max() / DT
