"""Scripted baseline policies, to compare learned policies with."""

import dataclasses
from typing import Any

from jaxwh.envs.warehouse.baselines.follower import route_follower
from jaxwh.envs.warehouse.baselines.full_state import full_state_planner
from jaxwh.envs.warehouse.baselines.mppi import MPPISettings, mppi_planner
from jaxwh.envs.warehouse.baselines.orca import orca_planner
from jaxwh.envs.warehouse.baselines.reactive import reactive_planner
from jaxwh.envs.warehouse.single import Warehouse

__all__ = [
    "MPPISettings",
    "full_state_planner",
    "mppi_planner",
    "orca_planner",
    "reactive_planner",
    "route_follower",
]


def by_lidar(env: Any) -> Any:
    """Give a camera warehouse the sensors that the baselines need: the lidar and no camera.

    Args:
        env: a warehouse env.

    Returns:
        An env with the same episodes. If its sensors were changed, its attribute `original_task`
        is `env`, so that saved trajectories can hold that env's observations.
    """
    if not isinstance(env, Warehouse):
        return env
    swapped = dataclasses.replace(env, camera=False, depth=False, lidar=True)
    object.__setattr__(swapped, "original_task", getattr(env, "original_task", env))
    return swapped
