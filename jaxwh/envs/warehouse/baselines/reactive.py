"""A local planner with no map or memory, based on the dynamic window (Fox et al., 1997)."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.agents import shared_policy
from jaxwh.envs.warehouse.baselines.driving import Steering
from jaxwh.envs.warehouse.geometry import FAR, Disc, Ray, greater, lesser
from jaxwh.envs.warehouse.types import RobotState, WarehouseParams

_DIRECTIONS = np.linspace(-np.pi, np.pi, 48, endpoint=False, dtype=np.float32)
_MANOEUVRES = [(turn, pace) for pace in (1, 0.5, 0) for turn in (0, -0.3, 0.3, -0.7, 0.7)]
_OFFSETS, _PACES = np.array(_MANOEUVRES, np.float32).T
_TIMES, _DT = 5, 0.2
_BERTH = 0.2  # the clearance on each side, in m, that a direction needs to count as open
_COMFORT, _TOUCH = 0.5, 0.08  # m of clearance below which each penalty starts
_TURNING = 0.6  # the cost of turning, in m per rad, which prevents dithering between two gaps


def reactive_planner(env: Any, params: WarehouseParams | None = None) -> Any:
    """Make a policy that plans from the lidar scan alone, with no map and no memory.

    It treats every lidar return as static. It picks the open direction that ends nearest to the
    goal. Among the manoeuvres that the robot can make in the next second, it then takes the best
    for progress in that direction and for clearance.

    Args:
        env: a warehouse environment with a lidar, for one robot or a fleet.
        params: its params, by default `env.default_params`.

    Returns:
        A function `(key, obs) -> action` [2], or for a fleet a `shared_policy` of that function.
    """
    steering, lidar = Steering.of(env, params), env.unwrapped.scanner
    limits, radius = steering.params, steering.chassis.radius

    def policy(key: Array, obs: dict[str, Any]) -> Array:
        obs = obs.get("obs", obs)
        if "lidar" not in obs:
            raise ValueError("the reactive planner needs the lidar")
        scan = jnp.where(obs["lidar"] < limits.lidar_range, obs["lidar"], 1e3)
        x, y = lidar.points(scan)
        way = _open_direction(x, y, radius, obs["goal"], limits)

        zero = jnp.float32(0)
        robot, aim = RobotState(zero, zero, zero, *obs["wheel_speeds"]), way + _OFFSETS
        paths = steering.foresee(robot, aim, _PACES, _TIMES, _DT)
        squares = (paths.x[..., None] - x) ** 2 + (paths.y[..., None] - y) ** 2
        clearance = jnp.sqrt(squares.min(-1)) - radius
        crowding = greater(1 - clearance / _COMFORT, 0.0) ** 2 * (0.3 + paths.speed)
        risk = (0.4 * crowding + 100 * greater(_TOUCH - clearance, 0.0)).sum(0)
        best = jnp.argmin(risk - paths.x[-1] * jnp.cos(way) - paths.y[-1] * jnp.sin(way))
        return steering.action(aim[best], jnp.asarray(_PACES)[best])

    return shared_policy(env, policy)


def _open_direction(
    x: Array, y: Array, radius: float, goal: Array, params: WarehouseParams
) -> Array:
    """Return the best open direction, in radians from the heading."""
    dx, dy = np.cos(_DIRECTIONS), np.sin(_DIRECTIONS)
    # An obstacle that is already too near blocks only the directions that approach it.
    x, y = x[:, None], y[:, None]
    things = Disc(x, y, lesser(radius + _BERTH, jnp.sqrt(x * x + y * y) - 0.02))
    free = things.cast(Ray(0.0, 0.0, dx, dy)).min(0, initial=FAR)  # type: ignore[arg-type]
    goal_x, goal_y = goal[:2] * goal[2]
    free = lesser(free, lesser(params.lidar_range, goal[2]))
    left = jnp.hypot(goal_x - free * dx, goal_y - free * dy)
    cost = left - 0.5 * free + _TURNING * abs(_DIRECTIONS)
    return jnp.asarray(_DIRECTIONS)[jnp.argmin(cost)]
