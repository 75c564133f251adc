"""The route as a path of points, as a global planner would give it to a controller."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.types import RobotState

STRIDE = 0.2  # m between the points of a plan
SPACING = 0.05  # m between the points of a pruned path, as on Nav2's usual global costmap


class Path(NamedTuple):
    """The part of a plan that is just ahead, in metres from the robot along the map's axes."""

    x: Array  # [points], `SPACING` apart, and padded with the last point
    y: Array
    to_go: Array  # m to the goal, or infinity if the plan ends before it


def plan(floor: Floor, dock: Array, robot: RobotState, points: int) -> Array:
    """Return [points, 2]: the route from the robot, `STRIDE` apart and padded with the dock."""
    goal = jnp.stack(floor.dock(dock))

    def stride(at: Array, _: None) -> tuple[Array, Array]:
        sin, cos = sincos(floor.guide(dock, at[0], at[1])[0])
        there = ((goal - at) ** 2).sum() <= STRIDE**2
        return jnp.where(there, goal, at + STRIDE * jnp.stack([cos, sin])), at

    return jax.lax.scan(stride, jnp.stack([robot.x, robot.y]), length=points)[1]


def pruned(route: Array, robot: RobotState, metres: float, points: int) -> Path:
    """Resample up to `metres` of a `plan` into `points` points, starting nearest to the robot."""
    route = route - jnp.stack([robot.x, robot.y])
    starts, steps = route[:-1], route[1:] - route[:-1]
    squares = (steps**2).sum(1)
    share = jnp.clip(-(starts * steps).sum(1) / jnp.maximum(squares, 1e-9), 0, 1)
    nearest = jnp.argmin(((starts + share[:, None] * steps) ** 2).sum(1))
    first = nearest + share[nearest]
    along = first + jnp.minimum(SPACING * np.arange(points, dtype=np.float32), metres) / STRIDE
    index = jnp.minimum(along.astype(jnp.int32), len(steps) - 1)
    x, y = (starts[index] + jnp.minimum(along - index, 1)[:, None] * steps[index]).T
    to_go = jnp.where(squares[-1] > 0, jnp.inf, jnp.sqrt(squares).sum() - first * STRIDE)
    return compute_once(Path(x, y, to_go))
