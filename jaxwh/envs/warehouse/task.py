"""The sensors, spaces and reward that the single-robot and fleet delivery tasks share."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core import random, spaces
from jaxwh.core.agents import all_agents_space
from jaxwh.core.environment import Info
from jaxwh.core.errors import InputError
from jaxwh.core.fusion import compute_once
from jaxwh.envs.warehouse import features
from jaxwh.envs.warehouse.costs import Costs
from jaxwh.envs.warehouse.floors.generator import MAX_DIAGONAL
from jaxwh.envs.warehouse.options import WarehouseOptions
from jaxwh.envs.warehouse.rewards import Delivery, RobotStep
from jaxwh.envs.warehouse.sensors import Goal, Lidar, Odometry, Scene, Sensor
from jaxwh.envs.warehouse.types import (
    DT,
    Hit,
    RobotState,
    WarehouseParams,
)
from jaxwh.envs.warehouse.world import drive

_FIRST_EXTRA_SENSOR = 16  # lower `fold_in` data are reserved for the built-in sensors
_TAKEN = "delivered", "collided", "hit", "steps", "task_reward", "terminated", "truncated"


@dataclasses.dataclass(frozen=True)
class DeliveryTask(WarehouseOptions):
    """The sensors, spaces and reward of a delivery task. A subclass starts and ends the trips."""

    _has_costly_reset = True
    cost_names = Costs._fields

    def __post_init__(self) -> None:
        super().__post_init__()
        names = [term.name for term in self.extra_rewards]
        for index, name in enumerate(names):
            if name in (*_TAKEN, *names[:index]):
                raise InputError(f"info has {name!r} already; give the reward term another `name`")

    @property
    def sensors(self) -> tuple[Sensor, ...]:
        """The built-in sensors. The observation has their entries and those of `extra_sensors`."""
        generated = not (self.layouts == "fixed" or self.is_mapped or self.generator)
        goal = Goal(MAX_DIAGONAL if generated else self.floors.diagonal, self.waypoint)
        return goal, Odometry(self.chassis), self.scanner

    @property
    def outcomes(self) -> Mapping[str, str]:
        return {"delivery_rate": "delivered", "collision_rate": "collided"}

    @property
    def summed_info(self) -> tuple[str, ...]:
        return tuple(term.name for term in self.extra_rewards)

    def step_seconds(self, params: Any) -> float:
        return DT

    def action_space(self, params: Any = None) -> spaces.Box:
        params = self.default_params if params is None else params
        return all_agents_space(self, drive.action_space(self.chassis, params))

    def observation_space(self, params: WarehouseParams) -> spaces.Dict:
        sensors = *self.sensors, *self.extra_sensors
        return all_agents_space(self, spaces.Dict(_merged([x.spaces(params) for x in sensors])))

    def reward_range(self, params: WarehouseParams) -> tuple[float, float]:
        bounds = [term.bounds(params) for term in (Delivery(), *self.extra_rewards)]
        return sum(low for low, _ in bounds), sum(high for _, high in bounds)

    def observation_features(self, obs: dict[str, Array]) -> Array:
        if "lidar" not in obs:
            raise InputError("the warehouse's observation features need the scan; set lidar=True")
        return features.free_paths(obs, self.scanner, self.chassis.radius)

    def _draw_layout(self, uniform: Array, params: WarehouseParams) -> Array:
        drawn, only = self.floors.draw(uniform, params.layout_weights), params.only_layout
        return compute_once(jnp.where(only < 0, drawn, jnp.minimum(only, len(self.floors) - 1)))

    def _reward_and_info(
        self, before: RobotState, robot: RobotState, scene: Scene, hit: Array, params: Any
    ) -> tuple[Array, Info]:
        """One robot's reward and `info`, for a step that has led to `robot` and `scene`."""
        x, y = scene.floor.dock(scene.dock)
        dx, dy, collided = x - robot.x, y - robot.y, hit != int(Hit.NOTHING)
        delivered = (dx * dx + dy * dy <= params.dock_radius**2) & ~collided
        step = RobotStep(before, robot, scene.last_action, scene, hit, collided, delivered)
        extras = {term.name: jnp.float32(term.reward(step, params)) for term in self.extra_rewards}
        for name, value in extras.items():
            if value.ndim:
                raise InputError(
                    f"the reward term {name} must return a scalar, not shape {value.shape}"
                )
        reward = sum(extras.values(), Delivery().reward(step, params))
        return reward, {"delivered": delivered, "collided": collided, "hit": hit, **extras}

    def _read(
        self, key: Array | None, robot: RobotState, scene: Scene, params: Any
    ) -> dict[str, Array]:
        """One robot's observation. Without a `key`, the built-in sensors add no noise."""
        scanned = scene._replace(sees_keepout=self.keepout_in_scan)
        readings = [
            sensor.read(key, robot, scanned if isinstance(sensor, Lidar) else scene, params)
            for sensor in self.sensors
        ]
        for part, sensor in enumerate(self.extra_sensors, _FIRST_EXTRA_SENSOR):
            own_key = random.fold_in(jax.random.key(0) if key is None else key, part)
            readings.append(_checked(sensor, sensor.read(own_key, robot, scene, params), params))
        return _merged(readings)


def _merged(parts: list[dict[str, Any]]) -> dict[str, Any]:
    """Merge the sensors' entries into one dict with sorted keys."""
    names = sorted(name for part in parts for name in part)
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two sensors give {twice[0]!r}; give one of them another key")
    return {name: part[name] for name in names for part in parts if name in part}


def _checked(sensor: Sensor, reading: dict[str, Any], params: Any) -> dict[str, Array]:
    """Check a custom sensor's reading against its spaces' shapes, and cast it to their dtypes."""
    declared = sensor.spaces(params)
    shapes = {name: tuple(space.shape) for name, space in declared.items()}
    if (given := jax.tree.map(jnp.shape, reading)) != shapes:
        raise InputError(
            f"{type(sensor).__name__}.read returns the shapes {given}, but its spaces say {shapes}"
        )
    return {name: jnp.asarray(reading[name], space.dtype) for name, space in declared.items()}
