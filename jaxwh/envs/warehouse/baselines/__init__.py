"""Scripted drivers, to measure the task and learned policies against."""

import dataclasses
from typing import Any

from jaxwh.envs.warehouse.baselines.follower import route_follower
from jaxwh.envs.warehouse.baselines.full_state import full_state_planner
from jaxwh.envs.warehouse.baselines.orca import orca_planner
from jaxwh.envs.warehouse.baselines.reactive import reactive_planner
from jaxwh.envs.warehouse.single import Warehouse

__all__ = ["full_state_planner", "orca_planner", "reactive_planner", "route_follower"]


def by_lidar(env: Any) -> Any:
    """The same world with no camera, which no baseline reads."""
    if isinstance(env, Warehouse):
        return dataclasses.replace(env, camera=False, depth=False, lidar=True)
    return env
