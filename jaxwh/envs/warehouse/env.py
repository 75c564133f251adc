"""The delivery task: its rules, rewards and spaces."""

import dataclasses
import math
import warnings
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random, spaces
from jaxwh.core.environment import Environment, Transition
from jaxwh.core.errors import InputError, check_count, check_number
from jaxwh.core.fusion import once
from jaxwh.core.trees import select
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse import feasibility, features, layouts, scenarios
from jaxwh.envs.warehouse import robot as drive
from jaxwh.envs.warehouse.floor import Floor
from jaxwh.envs.warehouse.floor_set import FloorSet
from jaxwh.envs.warehouse.generator import MAX_DIAGONAL
from jaxwh.envs.warehouse.geometry import into_frame, touches_any
from jaxwh.envs.warehouse.sensors import lidar, noise
from jaxwh.envs.warehouse.traffic import forklifts, pedestrians
from jaxwh.envs.warehouse.traffic.shared import boxes, discs
from jaxwh.envs.warehouse.traffic.spawning import spawn_traffic
from jaxwh.envs.warehouse.types import (
    DT,
    MAX_ACTION_DELAY,
    ROBOT_RADIUS,
    Hit,
    WarehouseParams,
    WarehouseState,
)

MAX_BEAMS = 4096
MAX_WAYPOINT = 20.0  # m
MAX_PEDESTRIANS = 64
MAX_FORKLIFTS = 7  # each needs a junction to start at, and a moving one holds two
# At this speed a step is one robot radius long, so nothing can pass through the robot or the robot
# through anything, even head-on.
MAX_SPEED = round(ROBOT_RADIUS / DT, 6)

MAP_OPTIONS = "map", "cell_size", "entrance", "docks", "keepout"

_ROBOT, _PEDESTRIANS, _FORKLIFTS, _DOCK = range(4)  # who gets which part of a key


@dataclasses.dataclass(frozen=True)
class WarehouseLidar(Environment):
    """Carry a crate from the entrance to this episode's dock, by lidar, among moving traffic."""

    num_beams: int = 64
    num_pedestrians: int = None  # type: ignore[assignment]  # None is as usual for the floor
    num_forklifts: int = None  # type: ignore[assignment]
    layouts: str = "train"
    map: Any = None  # a path or a typed plan, kept as a `Plan`; it takes the place of `layouts`
    cell_size: float | None = None  # m, for a map whose format has no unit
    entrance: Any = None  # on a map: (x, y), or several
    docks: Any = None
    waypoint: float = 0.0  # m along the route that `goal` points; with 0 it points at the dock
    keepout: Any = dataclasses.field(default=None, kw_only=True)  # a mask, given as `map` is

    _supports_transition_gradients = True
    _has_costly_reset = True

    def __post_init__(self) -> None:
        check_count("num_beams", self.num_beams, 1, MAX_BEAMS)
        if isinstance(self.waypoint, bool):
            raise InputError("waypoint is how many metres ahead it lies, such as 1.2; 0 is none")
        check_number("waypoint", self.waypoint, 0, MAX_WAYPOINT)
        layouts.check_name(self.layouts)
        for name, value in self._map_options().items():
            object.__setattr__(self, name, value)
        for name, most in (("num_pedestrians", MAX_PEDESTRIANS), ("num_forklifts", MAX_FORKLIFTS)):
            if getattr(self, name) is None:
                object.__setattr__(self, name, self.default_options[name])
            check_count(name, count := getattr(self, name), 0, most)
            if self.map is not None and count > (room := self._site.most_traffic[name]):
                raise InputError(f"{self.map}: its aisles have room for {name}={room} at most")
        if self.layouts == "scenarios":
            cast = scenarios.MIN_PEDESTRIANS, scenarios.MIN_FORKLIFTS
            if self.num_pedestrians < cast[0] or self.num_forklifts < cast[1]:
                raise InputError(f"the scenarios need {cast[0]} pedestrians and {cast[1]} forklift")

    def _map_options(self) -> dict[str, Any]:
        if self.map is None:
            for name in MAP_OPTIONS:
                if getattr(self, name) is not None:
                    raise InputError(f"{name} applies only to a map")
            return {}
        if self.layouts != "train":
            raise InputError(f"give a map or layouts={self.layouts!r}, not both")
        from jaxwh.envs.warehouse.maps.options import tidy_options  # Pillow is slow to import

        return tidy_options(*(getattr(self, name) for name in MAP_OPTIONS))

    @property
    def default_options(self) -> dict[str, Any]:
        if self.map is None:
            return {"num_pedestrians": 8, "num_forklifts": 2}
        return self._site.usual_traffic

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
    def floors(self) -> FloorSet:
        """Those that episodes are drawn from. A state's is `floors[state.layout]`."""
        if self.map is None:
            return layouts.floor_set(self.layouts)
        from jaxwh.envs.warehouse.maps import site  # as is SciPy

        return site.floor_set(*(getattr(self, name) for name in MAP_OPTIONS))

    @property
    def _site(self) -> Any:
        return self.floors[0]

    @property
    def floor(self) -> Floor:
        """The floor, where there is just one."""
        if len(self.floors) > 1:
            warnings.warn(
                f"env.floor is only the first of the {self.layouts!r} layouts; use "
                "env.floors[state.layout], or layouts='fixed'",
                stacklevel=2,
            )
        return self.floors[0]

    @property
    def default_params(self) -> WarehouseParams:
        return WarehouseParams()

    def check_params(self, params: WarehouseParams) -> None:
        super().check_params(params)
        for name in ("top_speed", "reverse_speed", "forklift_speed"):
            check_number(name, getattr(params, name), 0, MAX_SPEED)
        check_number("pedestrian_speed", params.pedestrian_speed, 0, MAX_SPEED / 2)
        check_number("lidar_noise", params.lidar_noise, 0)
        check_number("lidar_dropout", params.lidar_dropout, 0, 1)
        check_number("wheel_slip", params.wheel_slip, 0, 1)
        check_number("wheel_imbalance", params.wheel_imbalance, -0.5, 0.5)
        last = layouts.SIZES[self.layouts] - 1 if self.map is None else 0
        for name, low, high in (("action_delay", 0, MAX_ACTION_DELAY), ("only_layout", -1, last)):
            if not isinstance(getattr(params, name), Array | np.ndarray):
                check_count(name, getattr(params, name), low, high)
        for name in ("safe_touch_speed", "pedestrian_sight", "pause_rate", "pause_duration"):
            check_number(name, getattr(params, name), 0)
        for name in (
            "lidar_range",
            "wheel_acceleration",
            "wheel_track",
            "dock_radius",
            "forklift_acceleration",
            "forklift_braking",
            "forklift_turn_rate",
        ):
            check_number(name, getattr(params, name), 0, above=True)
        for doubt in feasibility.doubts(self.floors, params):
            warnings.warn(f"{self.map or f'layouts={self.layouts}'}: {doubt}", stacklevel=4)

    @property
    def input_files(self) -> tuple[bytes, ...]:
        plans = (plan for plan in (self.map, self.keepout) if plan is not None)
        return tuple(content for plan in plans for content in plan.files.values())

    def unused_settings(self) -> dict[str, str]:
        unused: dict[str, str] = {}
        for count, prefixes in (
            ("num_pedestrians", ("pedestrian_", "pause_")),
            ("num_forklifts", ("forklift_",)),
        ):
            names = [name for name in vars(self.default_params) if name.startswith(prefixes)]
            unused |= dict.fromkeys(() if getattr(self, count) else names, f"{count} is 0")
        return unused

    def action_space(self, params: Any = None) -> spaces.Box:
        return spaces.Box(-1.0, 1.0, (2,))

    def observation_space(self, params: WarehouseParams) -> spaces.Dict:
        fixed = self.layouts == "fixed" or self.map is not None
        diagonal = 2 * math.hypot(*self.floor.bounds[2:]) if fixed else MAX_DIAGONAL
        goal_low, goal_high = jnp.array([[-1, -1, 0], [1, 1, diagonal]], jnp.float32)
        return spaces.Dict(
            {
                "goal": spaces.Box(goal_low, goal_high, (3,)),
                "last_action": self.action_space(params),
                "lidar": spaces.Box(0.0, params.lidar_range, (self.num_beams,)),
                "wheel_speeds": spaces.Box(-params.top_speed, params.top_speed, (2,)),
            }
        )

    def reward_range(self, params: WarehouseParams) -> tuple[float, float]:
        rewards = params.step_reward, params.delivery_reward, params.collision_reward
        return min(rewards), max(rewards)

    def initial_state(self, key: Array, params: WarehouseParams) -> WarehouseState:
        words = random.to_words(key)
        keys = [random.threefry(words, (0, part)) for part in (_ROBOT, _PEDESTRIANS, _FORKLIFTS)]
        trip, which = random.uniform_pair(words, _DOCK)
        drawn, only = (which * len(self.floors)).astype(jnp.int32), params.only_layout
        layout = once(jnp.where(only < 0, drawn, jnp.minimum(only, len(self.floors) - 1)))
        floor = self.floors.at(layout)
        entrance, dock = floor.trip(trip, params)
        robot = drive.spawn(keys[_ROBOT], entrance)
        counts = self.num_pedestrians, self.num_forklifts
        people, trucks = spawn_traffic(keys[_PEDESTRIANS:], counts, robot, floor, params)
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
    ) -> Transition:
        floor, words = self.floors.at(state.layout), random.to_words(key)
        due, recent = drive.delay(action, state.recent_actions, state.time, params.action_delay)
        grip = drive.traction(random.threefry(words, (0, _ROBOT)), params)
        # Everyone moves at once, going by where the others were.
        robot = drive.drive(state.robot, due, params, grip)
        people = pedestrians.walk(
            random.threefry(words, (0, _PEDESTRIANS)),
            state.pedestrians,
            drive.body(state.robot),
            state.forklifts,
            floor,
            params,
        )
        trucks = forklifts.move(
            random.threefry(words, (0, _FORKLIFTS)),
            state.time,
            state.forklifts,
            state.robot,
            state.pedestrians,
            floor,
            params,
        )

        # The traffic's choices are jumps, with no useful gradient.
        robot, people, trucks = once((robot, *jax.lax.stop_gradient((people, trucks))))
        wall, rack = once(floor.structure.touches(drive.body(robot)))
        pallet = touches_any(floor.pallets, drive.body(robot))
        barred = floor.keeps_out(drive.body(robot))
        slow = jnp.abs(drive.speed(robot)) < params.safe_touch_speed
        stopped = (wall | rack | pallet | barred) & slow
        robot = select(stopped, drive.halt(state.robot), robot)
        body = drive.body(robot)
        hit = jnp.zeros_like(state.dock)
        for kind, touched in (
            (Hit.KEEPOUT, barred & ~stopped),
            (Hit.WALL, wall & ~stopped),
            (Hit.RACK, rack & ~stopped),
            (Hit.PALLET, pallet & ~stopped),
            (Hit.FORKLIFT, boxes(trucks).touches(body).any(axis=0)),
            (Hit.PEDESTRIAN, discs(people).touches(body).any(axis=0)),
        ):
            hit = jnp.where(touched, int(kind), hit)

        state = state.replace(robot=robot, pedestrians=people, forklifts=trucks)
        state = state.replace(last_action=action, recent_actions=recent)
        dx, dy = self._to_goal(state)
        hit = once(hit)
        collided = hit != int(Hit.NOTHING)
        delivered = (dx * dx + dy * dy <= params.dock_radius**2) & ~collided
        reward = jnp.where(delivered, params.delivery_reward, params.step_reward)
        reward = jnp.where(collided, params.collision_reward, reward)
        info = {"delivered": delivered, "collided": collided, "hit": hit}
        return state, reward, once(delivered | collided), info

    def get_obs(
        self, state: WarehouseState, params: Any = None, key: Array | None = None
    ) -> dict[str, Array]:
        params, floor = self._resolve(params), self.floors.at(state.layout)
        sin, cos = sincos(state.robot.heading)
        ahead, left = into_frame(*self._to_goal(state, self.waypoint), cos, sin)
        distance = jnp.sqrt(ahead * ahead + left * left)
        bearing = [jnp.clip(part / jnp.maximum(distance, 1e-6), -1, 1) for part in (ahead, left)]
        scan = lidar.scan(state, floor, self.num_beams, params.lidar_range)
        return {
            "goal": jnp.stack([*bearing, distance]),
            "last_action": state.last_action,
            "lidar": noise.on_scan(key, scan, params),
            "wheel_speeds": jnp.stack([state.robot.left_speed, state.robot.right_speed]),
        }

    def potential(self, state: WarehouseState, params: Any = None) -> Array:
        """Minus the metres still to go by the shortest route, for `ProgressShaping`."""
        routes = self.floors.at(state.layout).routes
        return -routes.distance(state.dock, state.robot.x, state.robot.y)

    def state_features(self, state: WarehouseState, params: Any = None) -> Array:
        return features.egocentric(state, self.floors.at(state.layout))

    def _to_goal(self, state: WarehouseState, ahead: float = 0.0) -> tuple[Array, Array]:
        """From the robot to its dock, or to the waypoint so far `ahead`."""
        floor, robot = self.floors.at(state.layout), state.robot
        if ahead:
            x, y = once(floor.waypoint(state.dock, robot.x, robot.y, ahead))
        else:
            x, y = floor.dock(state.dock)
        return x - robot.x, y - robot.y
