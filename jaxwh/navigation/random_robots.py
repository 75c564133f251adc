"""The wrapper behind `aids.random_robots`: the warehouse with a new robot in each episode.

The floors and their routes are built once, for the default robot. Each episode magnifies its floor
and traffic until its own robot fits those routes. The wrapped state stays in the floor's units, and
lengths are multiplied by the episode's `scale` on the way out.
"""

import dataclasses
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random
from jaxwh.core.environment import Info, StepResult
from jaxwh.core.errors import InputError
from jaxwh.core.fusion import compute_once, least
from jaxwh.core.reprs import Node
from jaxwh.core.trees import HoldsEnvState, select
from jaxwh.core.trig import arctan2
from jaxwh.envs.warehouse.floors.floor import OFFSTAGE
from jaxwh.envs.warehouse.geometry import FAR, lesser
from jaxwh.envs.warehouse.perception import scan as scans
from jaxwh.envs.warehouse.perception.model import Pair
from jaxwh.envs.warehouse.robots import Robot
from jaxwh.envs.warehouse.sensors import noise
from jaxwh.envs.warehouse.single import WarehouseLidar
from jaxwh.envs.warehouse.types import DT, Crowd, Hit, WarehouseState
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.motion import World
from jaxwh.navigation import open_floor
from jaxwh.navigation.driving import Reading
from jaxwh.navigation.episode_setting import Setting, sample_setting
from jaxwh.navigation.magnified import (
    STEPS_PER_MOVE,
    Outline,
    driven,
    gaps_to_traffic,
    in_robot_frame,
    lidar_ranges,
    traffic_params,
)
from jaxwh.navigation.training_signals import critic_features, decision_costs
from jaxwh.wrappers.base import Wrapper

_STEPS = 4  # simulator steps in a decision
_WALKERS = 8  # the people who follow a hall's lanes; roamers bring the total to `open_floor.SIZE`
_ROAMING_SHARE = 0.5  # the fraction of hall episodes that have roamers
_USUAL_SPEED = 1.5  # m/s, the top speed at which the potential is not rescaled
_INNER, _ROBOT, _SETTING, _CROWD, _SLIP = range(5)  # the `fold_in` data of each key


class RandomRobotState(HoldsEnvState, Node):
    """The state of a `RandomRobots`."""

    env_state: WarehouseState  # its `last_action` is a `cmd_vel`
    setting: Setting
    velocity: Pair  # m/s forward and rad/s
    ranges: Array  # [64], metres all round the lidar, without noise
    goal: Pair  # the waypoint, in metres ahead and to the left
    to_go: Array  # metres along the route


@dataclasses.dataclass(frozen=True)
class RandomRobots(Wrapper):
    """Trains on a random robot among random people, and takes a whole decision in each step.

    It is coarser than the warehouse, for speed: the traffic moves in steps of 0.1 s, and a fixed
    obstacle is touched when a return of the scan is inside the footprint. It observes a `Reading`,
    and its action is a `cmd_vel`. Only `AnyRobot` can wrap it.

    Attributes:
        env: a `WarehouseLidar` with a waypoint, which provides the floors and the traffic.
        repeat: the simulator steps in a decision, which must be 4.
    """

    env: WarehouseLidar
    repeat: int = _STEPS

    def __post_init__(self) -> None:
        if not isinstance(env := self.env, WarehouseLidar) or not env.waypoint:
            raise InputError("aids.random_robots needs a warehouse with one robot and a waypoint")
        if self.repeat != _STEPS:
            raise InputError(f"aids.random_robots needs aids.action_repeat={_STEPS}")
        if self._has_halls:
            people: dict[str, Any] = {
                "num_pedestrians": _WALKERS,
                "num_roamers": open_floor.SIZE - _WALKERS,
            }
            env = dataclasses.replace(env, **people)
        object.__setattr__(self, "env", dataclasses.replace(env, robot=Robot(action="cmd_vel")))

    @property
    def steps_per_action(self) -> int:
        return _STEPS

    def inner_state(self, state: RandomRobotState) -> WarehouseState:
        return state.env_state

    def initial_state(self, key: Array, params: Any) -> RandomRobotState:
        keys = random.fold_in(key, _ROBOT), random.fold_in(key, _SETTING)
        setting = sample_setting(*keys, self._has_halls)
        state = self.env.initial_state(random.fold_in(key, _INNER), traffic_params(params, setting))
        if self._has_halls:
            words, people = random.fold_in_words(key, _CROWD), cast(Crowd, state.pedestrians)
            absent = (people.lane < 0) & (random.uniform_pair(words, 99)[0] > _ROAMING_SHARE)
            away = {name: jnp.where(absent, OFFSTAGE, getattr(people, name)) for name in "xy"}
            seconds = jnp.where(absent[-1], FAR, people.legs.seconds)
            people = people.replace(**away, pace=jnp.where(absent, 0.0, people.pace))
            people = people.replace(legs=people.legs.replace(seconds=seconds))
            crowd = open_floor.scatter(words, people, *self._crowd_place(state, setting))
            state = state.replace(pedestrians=select(setting.is_open, crowd, people))
        return self._surveyed(state, setting, (jnp.float32(0), jnp.float32(0)))

    def restart(self, key: Array, state: RandomRobotState, params: Any) -> RandomRobotState:
        return self.initial_state(key, params)

    def advance(self, key: Array, state: RandomRobotState, action: Any, params: Any) -> StepResult:
        setting, before = state.setting, state.env_state
        floor, slipping = self.env.floors.at(before.layout), random.fold_in_words(key, _SLIP)

        def move(carry: Any, number: Array) -> tuple[Any, None]:
            now, velocity, hit = carry
            words = random.threefry(random.to_words(key), (1, number))
            world = World(now.robot, now.pedestrians, now.forklifts)
            time = now.time // STEPS_PER_MOVE
            people, trucks = world.moved_traffic(
                words, time, floor, traffic_params(params, setting), Outline(setting)
            )
            if self._has_halls:
                place = self._crowd_place(now, setting)
                crowd = open_floor.walk(words, now.pedestrians, *place, STEPS_PER_MOVE * DT)
                people = select(setting.is_open, crowd, people)
            robot = now.robot
            for step in STEPS_PER_MOVE * number + np.arange(STEPS_PER_MOVE, dtype=np.int32):
                aim = jnp.where(step < params.action_delay, before.last_action, action)
                velocity = setting.model.ramp(velocity, (aim[0], aim[1]), DT)[0]
                grip = drive.traction(random.threefry(slipping, (0, step)), params)
                robot, velocity = compute_once((driven(robot, velocity, grip, setting), velocity))
            people, trucks = compute_once((people, trucks))
            now = now.replace(robot=robot, pedestrians=people, forklifts=trucks)
            to_people, to_trucks = gaps_to_traffic(now, setting)
            hit = jnp.where((to_trucks <= 0).any(), int(Hit.FORKLIFT), hit)
            hit = jnp.where((to_people <= 0).any(), int(Hit.PEDESTRIAN), hit)
            return (now.replace(time=now.time + STEPS_PER_MOVE), velocity, hit), None

        start = before, state.velocity, jnp.int32(Hit.NOTHING)
        (now, velocity, hit), _ = jax.lax.scan(move, start, jnp.arange(_STEPS // STEPS_PER_MOVE))
        state = self._surveyed(now.replace(last_action=action), setting, velocity)
        nearest = least(setting.model.gap(*scans.end_points(state.ranges, setting.model)))
        hit = jnp.where((hit == int(Hit.NOTHING)) & (nearest <= 0), int(Hit.RACK), hit)

        (x, y), collided = floor.dock(now.dock), hit != int(Hit.NOTHING)
        metres = setting.scale * jnp.sqrt((x - now.robot.x) ** 2 + (y - now.robot.y) ** 2)
        delivered = (metres <= setting.dock_radius * params.dock_radius) & ~collided
        reward = jnp.where(delivered, params.delivery_reward, _STEPS * params.step_reward)
        reward = jnp.where(collided, params.collision_reward, reward)
        info = {
            "delivered": delivered,
            "collided": collided,
            "hit": hit,
            "steps": jnp.int32(_STEPS),
        }
        return state, reward, delivered | collided, info

    def get_obs(self, state: RandomRobotState, params: Any = None, key: Array | None = None) -> Any:
        model, params = state.setting.model, self._resolve(params).replace(lidar_range=scans.RANGE)
        scan = noise.on_scan(key, state.ranges, params)
        scan = jnp.where(scan < model.lidar_range, scan, scans.RANGE)
        scan = jnp.where(
            2 * np.abs(scans.ANGLES) > state.setting.view + 0.01, scans.UNMEASURED, scan
        )
        return Reading(scan, state.goal, state.velocity, model)

    def potential(self, state: RandomRobotState, params: Any) -> Array:
        """Return minus the route's length, scaled so that all robots earn the same at top speed."""
        return -state.to_go * _USUAL_SPEED / state.setting.model.top_speed

    def costs(self, before: Any, after: Any, info: Info, params: Any) -> dict[str, Array]:
        speed = after.velocity[0]
        return decision_costs(before, after.env_state, after.setting, speed, info, _STEPS)

    def state_features(self, state: RandomRobotState, params: Any) -> Array:
        """Return float32 [n] features of `state` under `params`, for a privileged critic."""
        route_length = -self.potential(state, params)
        return critic_features(state.env_state, state.setting, route_length, state.goal)

    @property
    def _has_halls(self) -> bool:
        return not self.env.is_mapped

    def _crowd_place(self, state: WarehouseState, setting: Setting) -> tuple[Any, Array, Array]:
        robot, (x, y) = state.robot, self.env.floors.at(state.layout).dock(state.dock)
        return robot, arctan2(y - robot.y, x - robot.x), setting.crowd_size

    def _surveyed(
        self, state: WarehouseState, setting: Setting, velocity: Pair
    ) -> RandomRobotState:
        """Add the scan, the waypoint and the length of the route."""
        floor, robot, lookahead = self.env.floors.at(state.layout), state.robot, self.env.waypoint
        dock = in_robot_frame(robot, *floor.dock(state.dock))
        direct = jnp.sqrt(dock[0] ** 2 + dock[1] ** 2 + 1e-6)
        share = lesser(lookahead / setting.scale / direct, 1.0)
        where = state.dock, robot.x, robot.y
        waypoint = floor.waypoint(*where, lookahead)
        if not self._has_halls:
            waypoint = select(setting.looks_near, floor.waypoint(*where, lookahead / 2), waypoint)
        routed = *in_robot_frame(robot, *waypoint), floor.routes.distance(*where)
        chosen = select(setting.is_open, (share * dock[0], share * dock[1], direct), routed)
        ahead, left, to_go = compute_once([setting.scale * x for x in chosen])
        ranges = compute_once(lidar_ranges(floor, state, setting, scans.ANGLES))
        return RandomRobotState(state, setting, velocity, ranges, (ahead, left), to_go)
