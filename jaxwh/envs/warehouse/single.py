"""The delivery task for one robot, built from the world, a floor, sensors and reward terms."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.core.environment import Info, StepResult
from jaxwh.core.errors import InputError, check_count, check_number
from jaxwh.core.fusion import compute_once
from jaxwh.envs.warehouse import features
from jaxwh.envs.warehouse.costs import step_costs
from jaxwh.envs.warehouse.floors import scenarios
from jaxwh.envs.warehouse.sensors import Camera, Lidar, Scene, Sensor
from jaxwh.envs.warehouse.sensors.optics import Lens
from jaxwh.envs.warehouse.task import DeliveryTask
from jaxwh.envs.warehouse.types import (
    MAX_ACTION_DELAY,
    CameraParams,
    WarehouseParams,
    WarehouseState,
)
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.motion import FORKLIFTS, PEDESTRIANS, ROAMERS, ROBOTS, World
from jaxwh.envs.warehouse.world.roamer_spawning import add_roamers
from jaxwh.envs.warehouse.world.spawning import spawn_traffic

MAX_SIDE = 1024  # pixels
MAX_FOV = 3.0  # rad; a pinhole camera's field of view must be below pi

_TRIP = 3  # the random counter with which a reset samples the floor and the dock


@dataclasses.dataclass(frozen=True)
class WarehouseLidar(DeliveryTask):
    """A robot with a lidar carries a crate from the entrance to a dock, among moving traffic.

    The action is float32 [2]: the left and right wheel speeds as fractions of the top speed, or for
    a robot that takes `cmd_vel`, the forward speed in m/s and the turn rate in rad/s. The
    observation is a dict of `goal`, `last_action`, `lidar` and `wheel_speeds`. A step lasts 50 ms,
    and a delivery or a collision terminates the episode.
    """

    _supports_transition_gradients = True

    @property
    def name(self) -> str:
        """The environment's id."""
        return "WarehouseLidar-v0"

    @property
    def solved_score(self) -> float:
        return 75.0  # about nine deliveries to each collision

    def initial_state(self, key: Array, params: WarehouseParams) -> WarehouseState:
        words = random.to_words(key)
        keys = [random.threefry(words, (0, part)) for part in (ROBOTS, PEDESTRIANS, FORKLIFTS)]
        trip, which = random.uniform_pair(words, _TRIP)
        layout = self._draw_layout(which, params)
        floor = self.floors.at(layout)
        entrance, dock = floor.trip(trip, params)
        robot = drive.spawn(keys[ROBOTS], entrance)
        counts = self.num_pedestrians, self.num_forklifts
        roles = floor.traffic_roles(trip, params, counts)
        people, trucks = spawn_traffic(keys[PEDESTRIANS:], counts, robot, floor, params, roles)
        if count := self.num_roamers:
            ends, own_key = ((robot.x, robot.y), floor.dock(dock)), random.threefry(words, ROAMERS)
            people = add_roamers(own_key, count, people, trucks, floor, params, ends)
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

        scene = Scene(floor, people, trucks, state.dock, action)
        reward, info = self._reward_and_info(before, robot, scene, hit, params)
        return state, reward, compute_once(info["delivered"] | info["collided"]), info

    def get_obs(
        self, state: WarehouseState, params: Any = None, key: Array | None = None
    ) -> dict[str, Array]:
        """Observe a state.

        Args:
            state: the state.
            params: the env's params, by default `default_params`.
            key: a random key for sensor noise. Without one, the built-in sensors add no noise.

        Returns:
            A dict with the entries of all the sensors.
        """
        return self._read(key, state.robot, self._scene(state), self._resolve(params))

    def potential(self, state: WarehouseState, params: Any = None) -> Array:
        """Return the negative of the shortest route's remaining length in `state`, in metres.

        `params` has no effect.
        """
        routes = self.floors.at(state.layout).routes
        return -routes.distance(state.dock, state.robot.x, state.robot.y)

    def costs(
        self, before: WarehouseState, after: WarehouseState, info: Info, params: Any = None
    ) -> dict[str, Array]:
        scene = self._scene(after)
        return step_costs(
            after.robot, scene, before.last_action, info["hit"], self.chassis
        )._asdict()

    def state_features(self, state: WarehouseState, params: Any = None) -> Array:
        return features.egocentric(state.robot, self._scene(state))

    def _scene(self, state: WarehouseState) -> Scene:
        floor = self.floors.at(state.layout)
        return Scene(floor, state.pedestrians, state.forklifts, state.dock, state.last_action)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Warehouse(WarehouseLidar):
    """The task of `WarehouseLidar`, with a forward-facing camera as well as the lidar.

    The observation gains `camera`, uint8 [height, width, 3], and optionally `depth`, float32
    [height, width, 1] in metres.
    """

    camera_height: int = 48  # the height of the camera image, from 1 to 1,024 pixels
    camera_width: int = 64  # the width of the camera image, from 1 to 1,024 pixels
    camera_fov: float = math.pi / 2  # the camera's horizontal field of view, up to 3 radians
    # whether the observation includes the color image; a sensor that is off is not computed
    camera: bool = True
    depth: bool = False  # whether the observation includes the depth image
    lidar: bool = True  # whether the observation includes the lidar scan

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
        """The environment's id."""
        return "Warehouse-v0"

    @property
    def default_params(self) -> CameraParams:
        return CameraParams(**self.robot_model.params)

    def check_params(self, params: Any) -> None:
        super().check_params(params)
        check_number("camera_noise", params.camera_noise, 0, 1)
        check_number("lighting", params.lighting, 0)
        check_number("depth_range", params.depth_range, 0, above=True)

    @property
    def sensors(self) -> tuple[Sensor, ...]:
        others = [x for x in super().sensors if self.lidar or not isinstance(x, Lidar)]
        lens = Lens(self.camera_height, self.camera_width, self.camera_fov)
        return *others, Camera(lens, self.camera, self.depth)
