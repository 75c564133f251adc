"""The delivery task for one robot: the world, a floor, sensors and reward terms, put together."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random, spaces
from jaxwh.core.environment import Info, StepResult
from jaxwh.core.errors import InputError, check_count, check_number
from jaxwh.core.fusion import once
from jaxwh.envs.warehouse import features
from jaxwh.envs.warehouse.costs import Costs, step_costs
from jaxwh.envs.warehouse.floors import scenarios
from jaxwh.envs.warehouse.floors.generator import MAX_DIAGONAL
from jaxwh.envs.warehouse.options import WarehouseOptions
from jaxwh.envs.warehouse.rewards import Delivery, RobotStep
from jaxwh.envs.warehouse.sensors import Camera, Goal, Lidar, Odometry, Scene, Sensor
from jaxwh.envs.warehouse.sensors.optics import Lens
from jaxwh.envs.warehouse.sensors.scans import Resampling, visible_angles
from jaxwh.envs.warehouse.types import (
    DT,
    MAX_ACTION_DELAY,
    CameraParams,
    Hit,
    WarehouseParams,
    WarehouseState,
)
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.motion import FORKLIFTS, PEDESTRIANS, ROBOTS, World
from jaxwh.envs.warehouse.world.spawning import spawn_traffic

MAX_SIDE = 1024  # pixels
MAX_FOV = 3.0  # rad: a pinhole cannot see half way round

_TRIP = 3  # the part of a reset's key that draws the floor and the dock
_FIRST_EXTRA_SENSOR = 16  # the parts of an observation's key below it are the built-in sensors'
_TAKEN = "delivered", "collided", "hit", "steps", "task_reward", "terminated", "truncated"


@dataclasses.dataclass(frozen=True)
class WarehouseLidar(WarehouseOptions):
    """Carry a crate from the entrance to this episode's dock, by lidar, among moving traffic."""

    _supports_transition_gradients = True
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
        """Those that are built in. The observation has their entries and the `extra_sensors`'."""
        generated = not (self.layouts == "fixed" or self.is_mapped or self.generator)
        goal = Goal(MAX_DIAGONAL if generated else self.floors.diagonal, self.waypoint)
        return goal, Odometry(self.chassis), self.scanner

    @property
    def name(self) -> str:
        return "WarehouseLidar-v0"

    @property
    def outcomes(self) -> Mapping[str, str]:
        return {"delivery_rate": "delivered", "collision_rate": "collided"}

    @property
    def solved_score(self) -> float:
        return 75.0  # about nine deliveries to each collision

    @property
    def summed_info(self) -> tuple[str, ...]:
        return tuple(term.name for term in self.extra_rewards)

    @property
    def observation_settings(self) -> dict[str, Any]:
        lidar = self.scanner
        return {
            "waypoint": self.waypoint,
            "extra_sensors": self.extra_sensors,
            "the lidar's fov": round(lidar.fov, 3),
            "the lidar's mount": tuple(round(x, 3) for x in (lidar.x, lidar.y, lidar.yaw)),
        }

    @property
    def action_meaning(self) -> str:
        return "cmd_vel" if self.chassis.takes_cmd_vel else "wheel speeds"

    def translation(self, trained_on: Any, params: Any, ranges: Mapping[str, Any]) -> Any:
        """A policy that was trained with a `lidar_visible_angle` takes another lidar's scan."""
        visible, known = visible_angles(params, ranges), trained_on.scanner
        if visible[0] == math.tau or np.array_equal(known.angles, self.scanner.angles):
            return None
        return Resampling(self.scanner, known, float(params.lidar_range), visible)

    def step_seconds(self, params: Any) -> float:
        return DT

    def action_space(self, params: Any = None) -> spaces.Box:
        return drive.action_space(self.chassis, self.default_params if params is None else params)

    def observation_space(self, params: WarehouseParams) -> spaces.Dict:
        sensors = *self.sensors, *self.extra_sensors
        return spaces.Dict(_merged([sensor.spaces(params) for sensor in sensors]))

    def reward_range(self, params: WarehouseParams) -> tuple[float, float]:
        bounds = [term.bounds(params) for term in (Delivery(), *self.extra_rewards)]
        return sum(low for low, _ in bounds), sum(high for _, high in bounds)

    def initial_state(self, key: Array, params: WarehouseParams) -> WarehouseState:
        words = random.to_words(key)
        keys = [random.threefry(words, (0, part)) for part in (ROBOTS, PEDESTRIANS, FORKLIFTS)]
        trip, which = random.uniform_pair(words, _TRIP)
        drawn, only = self.floors.draw(which, params.layout_weights), params.only_layout
        layout = once(jnp.where(only < 0, drawn, jnp.minimum(only, len(self.floors) - 1)))
        floor = self.floors.at(layout)
        entrance, dock = floor.trip(trip, params)
        robot = drive.spawn(keys[ROBOTS], entrance)
        counts = self.num_pedestrians, self.num_forklifts
        cast = floor.cast(trip, params, counts)
        people, trucks = spawn_traffic(keys[PEDESTRIANS:], counts, robot, floor, params, cast)
        state = WarehouseState(
            time=jnp.int32(0),
            robot=robot,
            pedestrians=people,
            forklifts=trucks,
            dock=dock,
            last_action=jnp.zeros(2, jnp.float32),
            layout=layout,
            recent_actions=jnp.zeros((2, MAX_ACTION_DELAY), jnp.float32),
        )
        return scenarios.stage(state, params) if self.layouts == "scenarios" else state

    def transition(
        self, key: Array, state: WarehouseState, action: Array, params: WarehouseParams
    ) -> StepResult:
        floor, before = self.floors.at(state.layout), state.robot
        due, recent = drive.delay(action, state.recent_actions, state.time, params.action_delay)
        world = World(before, state.pedestrians, state.forklifts)
        (robot, people, trucks), hit = world.step(key, state.time, due, floor, params, self.chassis)
        state = state.replace(robot=robot, pedestrians=people, forklifts=trucks)
        state = state.replace(last_action=action, recent_actions=recent)

        x, y = floor.dock(state.dock)
        dx, dy, collided = x - robot.x, y - robot.y, hit != int(Hit.NOTHING)
        delivered = (dx * dx + dy * dy <= params.dock_radius**2) & ~collided
        scene = Scene(floor, people, trucks, state.dock, action)
        step = RobotStep(before, robot, action, scene, hit, collided, delivered)
        extras = {term.name: jnp.float32(term.reward(step, params)) for term in self.extra_rewards}
        for name, value in extras.items():
            if value.ndim:
                raise InputError(f"the reward term {name} must give one number, not {value.shape}")
        reward = sum(extras.values(), Delivery().reward(step, params))
        info = {"delivered": delivered, "collided": collided, "hit": hit, **extras}
        return state, reward, once(delivered | collided), info

    def get_obs(
        self, state: WarehouseState, params: Any = None, key: Array | None = None
    ) -> dict[str, Array]:
        """Without a `key`, the built-in sensors add no noise."""
        params, floor = self._resolve(params), self.floors.at(state.layout)
        scene = Scene(floor, state.pedestrians, state.forklifts, state.dock, state.last_action)
        readings = [sensor.read(key, state.robot, scene, params) for sensor in self.sensors]
        for part, sensor in enumerate(self.extra_sensors, _FIRST_EXTRA_SENSOR):
            own_key = random.fold_in(jax.random.key(0) if key is None else key, part)
            readings.append(
                _checked(sensor, sensor.read(own_key, state.robot, scene, params), params)
            )
        return _merged(readings)

    def potential(self, state: WarehouseState, params: Any = None) -> Array:
        """Minus the metres still to go by the shortest route, for `ProgressShaping`."""
        routes = self.floors.at(state.layout).routes
        return -routes.distance(state.dock, state.robot.x, state.robot.y)

    def costs(
        self, before: WarehouseState, after: WarehouseState, info: Info, params: Any = None
    ) -> dict[str, Array]:
        return step_costs(before, after, info["hit"], self.chassis)._asdict()

    def observation_features(self, obs: dict[str, Array]) -> Array:
        if "lidar" not in obs:
            raise InputError("the warehouse's features are of the scan, and the lidar is off")
        return features.free_paths(obs, self.scanner, self.chassis.radius)

    def state_features(self, state: WarehouseState, params: Any = None) -> Array:
        return features.egocentric(state, self.floors.at(state.layout))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Warehouse(WarehouseLidar):
    """Carry a crate from the entrance to this episode's dock, by camera and lidar."""

    camera_height: int = 48  # pixels
    camera_width: int = 64
    camera_fov: float = math.pi / 2  # from side to side
    # Whether each of these is observed.
    camera: bool = True
    depth: bool = False
    lidar: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("camera_height", self.camera_height, 1, MAX_SIDE)
        check_count("camera_width", self.camera_width, 1, MAX_SIDE)
        check_number("camera_fov, in radians,", self.camera_fov, 0, MAX_FOV, above=True)
        for name in ("camera", "depth", "lidar"):
            if not isinstance(value := getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, not {value!r}")

    @property
    def name(self) -> str:
        return "Warehouse-v0"

    @property
    def default_params(self) -> CameraParams:
        return CameraParams(**self.robot_model.params)

    def check_params(self, params: Any) -> None:
        super().check_params(params)
        check_number("camera_noise", params.camera_noise, 0, 1)
        check_number("lighting", params.lighting, 0)
        check_number("depth_range", params.depth_range, 0, above=True)

    def unused_settings(self) -> dict[str, str]:
        unused = super().unused_settings()
        for off, reason, names in (
            (
                not self.lidar,
                "lidar is",
                ("num_beams", "lidar_range", "lidar_noise", "lidar_dropout"),
            ),
            (not self.camera, "camera is", ("camera_noise", "lighting")),
            (not self.depth, "depth is", ("depth_range",)),
            (
                not (self.camera or self.depth),
                "camera and depth are",
                ("camera_height", "camera_width", "camera_fov"),
            ),
        ):
            unused |= dict.fromkeys(names if off else (), f"{reason} off")
        return unused

    @property
    def sensors(self) -> tuple[Sensor, ...]:
        others = [x for x in super().sensors if self.lidar or not isinstance(x, Lidar)]
        lens = Lens(self.camera_height, self.camera_width, self.camera_fov)
        return *others, Camera(lens, self.camera, self.depth)

    @property
    def observation_settings(self) -> dict[str, Any]:
        seeing = {"camera_fov": self.camera_fov} if self.camera or self.depth else {}
        return super().observation_settings | seeing


def _merged(parts: list[dict[str, Any]]) -> dict[str, Any]:
    """The sensors' entries, by sorted key."""
    names = sorted(name for part in parts for name in part)
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two sensors give {twice[0]!r}; give one of them another key")
    return {name: part[name] for name in names for part in parts if name in part}


def _checked(sensor: Sensor, reading: dict[str, Any], params: Any) -> dict[str, Array]:
    """A user's sensor's entries in the dtypes of its spaces, whose shapes they must have."""
    declared = sensor.spaces(params)
    shapes = {name: tuple(space.shape) for name, space in declared.items()}
    if (given := jax.tree.map(jnp.shape, reading)) != shapes:
        raise InputError(f"{type(sensor).__name__}.read gives {given}, and its spaces say {shapes}")
    return {name: jnp.asarray(reading[name], space.dtype) for name, space in declared.items()}
