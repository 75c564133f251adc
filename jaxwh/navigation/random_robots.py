"""The wrapper behind `aids.random_robots`: the warehouse with a new robot in each episode.

The floors and their routes are built once, for the default robot. Each episode magnifies its floor
and traffic until its own robot fits those routes. The wrapped state stays in the floor's units, and
lengths are multiplied by the episode's `scale` on the way out.
"""

import dataclasses
from typing import Any, NamedTuple, cast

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
from jaxwh.core.trig import arctan2, sincos, wrap_angle
from jaxwh.envs.warehouse import features
from jaxwh.envs.warehouse.costs import COMFORT, STANDING
from jaxwh.envs.warehouse.floors.floor import OFFSTAGE
from jaxwh.envs.warehouse.geometry import (
    FAR,
    OrientedBox,
    Ray,
    cast_all,
    greater,
    into_frame,
    lesser,
)
from jaxwh.envs.warehouse.perception import scan as scans
from jaxwh.envs.warehouse.perception.model import Pair, RobotModel
from jaxwh.envs.warehouse.robots import Robot
from jaxwh.envs.warehouse.sensors import noise
from jaxwh.envs.warehouse.single import WarehouseLidar
from jaxwh.envs.warehouse.types import DT, PEDESTRIAN_RADIUS, Crowd, Hit, RobotState, WarehouseState
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.bodies import boxes, discs, each
from jaxwh.envs.warehouse.world.motion import World
from jaxwh.navigation import open_floor
from jaxwh.navigation.driving import Reading
from jaxwh.navigation.sampling import random_robot
from jaxwh.wrappers.base import Wrapper

_STEPS, STEPS_PER_MOVE = 4, 2  # simulator steps in a decision, and in a move of the traffic
_WALKERS = 8  # who follow the lanes in a hall; roamers make up the rest of an open floor's crowd
_OPEN_SHARE, _ROAMING_SHARE = 0.3, 0.5  # of the episodes in halls
_USUAL_SPEED = 1.5  # m/s
_INNER, _ROBOT, _SETTING, _CROWD, _SLIP = range(5)  # the `fold_in` data of each key


class Setting(NamedTuple):
    """What is sampled for an episode."""

    model: RobotModel
    view: Array  # radians that the lidar sees
    scale: Array  # metres for each unit of the floor
    inattentive_share: Array
    pace: Array  # a factor on the speed of the traffic
    is_open: Array  # bool: whether an open floor and its crowd stand in for the hall
    crowd_size: Array  # half the side of that crowd's square
    dock_radius: Array  # as a fraction of the param, so that the robot learns to arrive exactly
    looks_near: Array  # bool: whether the waypoint is at half the distance, as before a door


class RandomRobotState(HoldsEnvState, Node):
    """The state of a `RandomRobots`."""

    env_state: WarehouseState  # whose `last_action` is a `cmd_vel`
    setting: Setting
    velocity: Pair  # m/s forward and rad/s
    ranges: Array  # [64], metres all round the lidar, without noise
    goal: Pair  # the waypoint, in metres ahead and to the left
    to_go: Array  # metres along the route


class _Outline(NamedTuple):
    """Gives the traffic the robot's footprint, in place of a `Chassis`."""

    setting: Setting

    def body(self, robot: RobotState) -> OrientedBox:
        model, per_metre = self.setting.model, 1 / self.setting.scale
        # The square around a disc fits it best if it lies along the aisles.
        sin, cos = sincos(jnp.where(model.corner < model.radius - 0.01, robot.heading, 0.0))
        ahead = (model.front - model.back) / 2 * per_metre
        halves = (model.front + model.back) / 2 * per_metre, model.half_width * per_metre
        return OrientedBox(robot.x + ahead * cos, robot.y + ahead * sin, cos, sin, *halves)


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
        setting = self._setting(key)
        state = self.env.initial_state(
            random.fold_in(key, _INNER), _traffic_params(params, setting)
        )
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
                words, time, floor, _traffic_params(params, setting), _Outline(setting)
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
                robot, velocity = compute_once((_driven(robot, velocity, grip, setting), velocity))
            people, trucks = compute_once((people, trucks))
            now = now.replace(robot=robot, pedestrians=people, forklifts=trucks)
            to_people, to_trucks = _gaps(now, setting)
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
        """Return minus the route's length, weighted so that top speed pays all robots alike."""
        return -state.to_go * _USUAL_SPEED / state.setting.model.top_speed

    def costs(self, before: Any, after: Any, info: Info, params: Any) -> dict[str, Array]:
        """Return the warehouse's costs, summed over the simulator steps of a decision.

        `person_hit` leaves out people who walk into the robot, and `close_pass` counts even if the
        robot stands still, since not everyone here walks round it.
        """
        speed, state = after.velocity[0], after.env_state
        gaps = _gaps(state, after.setting)
        closeness = sum((greater(1 - greater(gap, 0.0) / COMFORT, 0.0) ** 2).sum() for gap in gaps)
        ahead, _ = _in_robot_frame(state.robot, state.pedestrians.x, state.pedestrians.y)
        approached = ((gaps[0] < 0.1) & (ahead * speed > 0)).any() & (jnp.abs(speed) > STANDING)
        return {
            "time": jnp.float32(_STEPS),
            "standing": _STEPS * (jnp.abs(speed) < STANDING),
            "collision": info["collided"],
            "person_hit": approached & (info["hit"] == int(Hit.PEDESTRIAN)),
            "close_pass": _STEPS * (jnp.abs(speed) + 0.3) * closeness,
            "action_change": ((state.last_action - before.last_action) ** 2).sum(),
        }

    def state_features(self, state: RandomRobotState, params: Any) -> Array:
        """Return features in the layout of the warehouse's own, so that a critic carries over."""
        (robot, people, trucks), setting = _world(state.env_state), state.setting
        scale, sin, cos = setting.scale, *sincos(trucks.heading)
        # The traffic's speeds are those of `_traffic_params`, except on the open floor.
        per_move = scale / STEPS_PER_MOVE
        per_step, speed = jnp.where(setting.is_open, scale, per_move), trucks.speed * per_move
        robot = robot.replace(x=scale * robot.x, y=scale * robot.y)
        walking = scale * people.x, scale * people.y, (per_step * people.vx, per_step * people.vy)
        x = jnp.where(setting.is_open, OFFSTAGE, scale * trucks.x)
        driving = x, scale * trucks.y, (speed * cos, speed * sin), (cos, sin)
        route = -self.potential(state, params), *sincos(arctan2(*state.goal[::-1]))
        nearest = (features.nearest(robot, *kind) for kind in (walking, driving))
        return jnp.concatenate([jnp.stack(route), *nearest])

    def ranges(self, state: WarehouseState, setting: Setting, angles: Any) -> Array:
        """Return the metres from the lidar to the first hit, at `angles` [n] from the heading."""
        (robot, people, trucks), model, per_metre = _world(state), setting.model, 1 / setting.scale
        floor, (sin, cos) = self.env.floors.at(state.layout), sincos(robot.heading)
        dx, dy = into_frame(model.lidar_x * per_metre, model.lidar_y * per_metre, cos, -sin)
        x, y, limit = compute_once((robot.x + dx, robot.y + dy, scans.RANGE * per_metre))
        ray = Ray(x, y, *into_frame(np.cos(angles), np.sin(angles), cos, -sin))
        walkers, drivers = compute_once((discs(people), boxes(trucks)))
        fixed = cast_all([*floor.pallets, *each(drivers)], ray, floor.structure.cast(ray, limit))
        nearest = cast_all(each(walkers), ray, jnp.where(setting.is_open, FAR, fixed))
        return lesser(greater(nearest * setting.scale, 0.0), scans.RANGE)

    @property
    def _has_halls(self) -> bool:
        return not self.env.is_mapped

    def _setting(self, key: Array) -> Setting:
        model, view = random_robot(random.fold_in(key, _ROBOT))
        size, fit, share, pace, kind, crowd, dock = random.uniforms(
            random.fold_in(key, _SETTING), 7
        )
        # A sluggish robot cannot get out of anyone's way, so such episodes would teach it little.
        is_quick = (model.top_speed > 0.6) & ((model.acceleration > 0.9) | (fit < 0.2))
        is_open = (kind < _OPEN_SHARE) & is_quick & self._has_halls
        if self._has_halls:
            scale = jnp.maximum(0.88 + 0.24 * size, model.radius / 0.62)
            scale = jnp.where(is_open, 0.7 + 0.4 * size, scale)
            share = jnp.clip(3.3 * share - 1.4, 0, 1)
        else:
            # The robot's width always fits the routes, and its turning circle nearly everywhere.
            least_scale = jnp.maximum(model.half_width / 0.3, model.radius / (0.34 + 0.14 * fit))
            scale = jnp.maximum(least_scale * (0.98 + 0.2 * size), 0.7 + 0.4 * size * size)
            share = jnp.where(share > 0.8, 0.3, 0.0)
        share, pace = jnp.where(is_quick, share, 0.05 * share), 0.85 + 0.35 * pace
        crowd, dock = (4.8 + 2.4 * crowd) / scale, jnp.minimum(0.35 + 1.3 * dock, 1.0)
        looks_near = kind < jnp.where(scale > 1.2, 0.7, 0.1)
        return Setting(model, view, scale, share, pace, is_open, crowd, dock, looks_near)

    def _crowd_place(self, state: WarehouseState, setting: Setting) -> tuple[Any, Array, Array]:
        robot, (x, y) = state.robot, self.env.floors.at(state.layout).dock(state.dock)
        return robot, arctan2(y - robot.y, x - robot.x), setting.crowd_size

    def _surveyed(
        self, state: WarehouseState, setting: Setting, velocity: Pair
    ) -> RandomRobotState:
        """Add the scan, the waypoint and the length of the route."""
        floor, robot, lookahead = self.env.floors.at(state.layout), state.robot, self.env.waypoint
        dock = _in_robot_frame(robot, *floor.dock(state.dock))
        direct = jnp.sqrt(dock[0] ** 2 + dock[1] ** 2 + 1e-6)
        share = lesser(lookahead / setting.scale / direct, 1.0)
        where = state.dock, robot.x, robot.y
        waypoint = floor.waypoint(*where, lookahead)
        if not self._has_halls:
            waypoint = select(setting.looks_near, floor.waypoint(*where, lookahead / 2), waypoint)
        routed = *_in_robot_frame(robot, *waypoint), floor.routes.distance(*where)
        chosen = select(setting.is_open, (share * dock[0], share * dock[1], direct), routed)
        ahead, left, to_go = compute_once([setting.scale * x for x in chosen])
        ranges = compute_once(self.ranges(state, setting, scans.ANGLES))
        return RandomRobotState(state, setting, velocity, ranges, (ahead, left), to_go)


def _world(state: WarehouseState) -> World:
    return World(state.robot, state.pedestrians, state.forklifts)


def _traffic_params(params: Any, setting: Setting) -> Any:
    """The params under which one step of the traffic does the work of `STEPS_PER_MOVE`."""
    rate, speed = STEPS_PER_MOVE, STEPS_PER_MOVE / setting.scale
    return params.replace(
        inattentive_share=setting.inattentive_share,
        pedestrian_speed=params.pedestrian_speed * speed * setting.pace,
        pause_rate=params.pause_rate * rate,
        pause_duration=params.pause_duration / rate,
        forklift_speed=params.forklift_speed * speed,
        forklift_acceleration=params.forklift_acceleration * speed * rate,
        forklift_braking=params.forklift_braking * speed * rate,
        forklift_turn_rate=params.forklift_turn_rate * rate,
    )


def _driven(robot: RobotState, velocity: Pair, grip: Pair, setting: Setting) -> RobotState:
    """One simulator step at `velocity`, with each wheel's `grip`."""
    (speed, turn), half_track = velocity, 0.85 * setting.model.half_width
    left, right = (speed - turn * half_track) * grip[0], (speed + turn * half_track) * grip[1]
    metres, angle = (
        (left + right) * (DT / 2) / setting.scale,
        (right - left) * (DT / 2) / half_track,
    )
    sin, cos = sincos(robot.heading + angle / 2)
    wheels = speed / setting.scale  # the traffic reads only their mean
    heading = wrap_angle(robot.heading + angle)
    return RobotState(robot.x + metres * cos, robot.y + metres * sin, heading, wheels, wheels)


def _in_robot_frame(robot: RobotState, x: Array, y: Array) -> tuple[Array, Array]:
    sin, cos = sincos(robot.heading)
    return into_frame(x - robot.x, y - robot.y, cos, sin)


def _gaps(state: WarehouseState, setting: Setting) -> tuple[Array, Array]:
    """The metres from the robot to each person, and a lower bound on those to each forklift."""
    (robot, people, trucks), model, scale = _world(state), setting.model, setting.scale
    x, y = _in_robot_frame(robot, people.x, people.y)
    to_people = model.gap(scale * x, scale * y) - scale * PEDESTRIAN_RADIUS

    # The widest gap along any of the two rectangles' axes.
    box, (sin, cos) = boxes(trucks), sincos(trucks.heading - robot.heading)
    x, y = _in_robot_frame(robot, trucks.x, trucks.y)
    truck = OrientedBox(scale * x, scale * y, cos, sin, *(scale * half for half in box[4:]))
    halves = (model.front + model.back) / 2 - model.corner, model.half_width - model.corner
    core = OrientedBox((model.front - model.back) / 2, 0.0, 1.0, 0.0, *halves)
    to_trucks = truck.gap(core.x, core.y) - jnp.hypot(*halves)
    for one, other in ((truck, core), (core, truck)):
        offsets, extents = one.locate(other.x, other.y), other.extents(one.cos, one.sin)
        for offset, own, theirs in zip(offsets, one[4:], extents, strict=True):
            to_trucks = greater(to_trucks, jnp.abs(offset) - own - theirs)
    return to_people, jnp.where(setting.is_open, FAR, to_trucks - model.corner)
