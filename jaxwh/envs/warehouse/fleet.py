"""The continuing delivery task for many robots on one floor."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random
from jaxwh.core.agents import AGENT_ACTIVE, AGENT_TERMINATED
from jaxwh.core.environment import Info, StepResult
from jaxwh.core.errors import InputError, check_count, check_number
from jaxwh.core.fusion import compute_once
from jaxwh.core.trees import select
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse import features, placing
from jaxwh.envs.warehouse.costs import step_costs
from jaxwh.envs.warehouse.floors.floor_set import FloorSet
from jaxwh.envs.warehouse.floors.stations import FleetFloors, for_fleet
from jaxwh.envs.warehouse.sensors import Scene
from jaxwh.envs.warehouse.task import DeliveryTask
from jaxwh.envs.warehouse.types import (
    DT,
    MAX_ACTION_DELAY,
    FleetParams,
    FleetState,
    Hit,
    RobotState,
)
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.motion import FORKLIFTS, PEDESTRIANS, ROAMERS, ROBOTS, World
from jaxwh.envs.warehouse.world.roamer_spawning import add_roamers
from jaxwh.envs.warehouse.world.spawning import spawn_traffic

T = TypeVar("T")

MAX_ROBOTS = 64
MAX_RECOVERY = 3600.0  # s

_FLOOR, _JOBS = 3, 4  # random counters, numbered after those that `World` uses
_SHIFT = 2.4  # the time limit as a multiple of a single robot's; by default two minutes


@dataclasses.dataclass(frozen=True, kw_only=True)
class WarehouseFleet(DeliveryTask):
    """A fleet of lidar robots carries crates between stations, among moving traffic.

    A robot that delivers gets its next job. A robot that collides stays where it is for
    `recovery_seconds`, as an obstacle to the others, and then restarts on clear ground.
    Observations, actions and rewards are those of `WarehouseLidar`, with a leading axis of
    `num_robots`. Only the time limit, or an invalid action, ends the fleet's episode.
    """

    num_robots: int = 8  # the number of robots in the fleet, from 1 to 64

    def __post_init__(self) -> None:
        check_count("num_robots", self.num_robots, 1, MAX_ROBOTS)
        if self.layouts == "scenarios":
            raise InputError("the scenarios support only one robot; use WarehouseLidar-v0")
        super().__post_init__()
        if self.num_robots > self._start_places:
            source = self.map or f"layouts={self.layouts}"
            raise InputError(
                f"{source}: with {self.num_pedestrians + self.num_roamers} pedestrians and "
                f"{self.num_forklifts} forklifts, there is room for "
                f"num_robots={self._start_places} at most"
            )

    @property
    def _start_places(self) -> int:
        """The most robots that can start on every floor, given the amount of traffic."""
        return self._tables.most_robots(self.num_pedestrians + self.num_roamers, self.num_forklifts)

    @property
    def name(self) -> str:
        """The environment's id."""
        return "WarehouseFleet-v0"

    @property
    def agent_shape(self) -> tuple[int, ...]:
        return (self.num_robots,)

    @property
    def floors(self) -> FloorSet:
        """The floors that episodes are sampled from. Their `docks` are the fleet's stations."""
        return self._tables.floors

    @property
    def default_params(self) -> FleetParams:
        own = self.robot_model.params
        return FleetParams(
            **own | {"max_steps_in_episode": round(_SHIFT * own["max_steps_in_episode"])}
        )

    def check_params(self, params: Any) -> None:
        super().check_params(params)
        check_number("recovery_seconds", params.recovery_seconds, 0, MAX_RECOVERY)

    def reward_range(self, params: Any) -> tuple[float, float]:
        low, high = super().reward_range(params)
        return min(low, 0.0), max(high, 0.0)

    def initial_state(self, key: Array, params: FleetParams) -> FleetState:
        words, count = random.to_words(key), self.num_robots
        keys = [random.threefry(words, (0, part)) for part in (ROBOTS, PEDESTRIANS, FORKLIFTS)]
        trip, which = random.uniform_pair(words, _FLOOR)
        layout = self._draw_layout(which, params)
        traffic = self.num_pedestrians, self.num_forklifts
        floor = self.floors.at(layout)
        roles = floor.traffic_roles(trip, params, traffic)
        people, trucks = spawn_traffic(keys[PEDESTRIANS:], traffic, None, floor, params, roles)
        if self.num_roamers:
            own_key = random.threefry(words, ROAMERS)
            people = add_roamers(own_key, self.num_roamers, people, trucks, floor, params)
        robots = placing.first_poses(keys[ROBOTS], count, self._tables, layout, people, trucks)
        jobs = random.threefry(words, (0, _JOBS))
        return FleetState(
            time=jnp.int32(0),
            robots=robots,
            pedestrians=people,
            forklifts=trucks,
            dock=placing.next_stations(jobs, robots, self._tables, layout, params),
            last_action=jnp.zeros((count, 2), jnp.float32),
            layout=layout,
            recent_actions=jnp.zeros((count, 2, MAX_ACTION_DELAY), jnp.float32),
            in_service=jnp.ones(count, bool),
            downtime=jnp.zeros(count, jnp.int32),
            delivered=jnp.zeros(count, bool),
            hit=jnp.zeros(count, jnp.int32),
        )

    def transition(
        self, key: Array, state: FleetState, action: Array, params: FleetParams
    ) -> StepResult:
        before, working = state.robots, on_a_trip(state)
        state, due = self._commanded(state, action, params)
        state, hit = self._moved(key, state, due, params)
        reward, info = self._rewards(state, before, hit, working, params)
        delivered, hit = compute_once(
            (state.delivered | info["delivered"], state.hit + info["hit"])
        )
        collided = hit != int(Hit.NOTHING)
        state = state.replace(
            robots=select(collided, drive.halt(state.robots), state.robots),
            delivered=delivered,
            hit=hit,
            downtime=jnp.maximum(state.downtime - 1, 0),
        )
        info |= {"delivered": delivered, "collided": collided, "hit": hit}
        info |= {AGENT_TERMINATED: delivered | collided, AGENT_ACTIVE: state.in_service}
        return state, reward, jnp.asarray(False), info

    def restart_agents(self, key: Array, state: FleetState, params: FleetParams) -> FleetState:
        """Assign new jobs, take collided robots out of service, and bring recovered ones back.

        Args:
            key: a random key.
            state: the state after a step.
            params: the env's params.

        Returns:
            The updated state, with `delivered` and `hit` cleared.
        """
        words, collided = random.to_words(key), state.hit != int(Hit.NOTHING)
        steps = jnp.round(params.recovery_seconds / DT).astype(jnp.int32)
        downtime = jnp.where(collided, steps, state.downtime)
        in_service = state.in_service & ~collided
        poses, returns = placing.return_poses(
            random.threefry(words, (0, ROBOTS)),
            ~in_service & (downtime == 0),
            state.robots,
            self._tables,
            state.layout,
            state.pedestrians,
            state.forklifts,
        )
        robots = compute_once(select(returns := compute_once(returns), poses, state.robots))
        jobs = random.threefry(words, (0, _JOBS))
        stations = placing.next_stations(jobs, robots, self._tables, state.layout, params)
        return self._cleared(state, in_service).replace(
            robots=robots,
            dock=jnp.where(state.delivered | returns, stations, state.dock),
            in_service=in_service | returns,
            downtime=downtime,
        )

    def get_obs(
        self, state: FleetState, params: Any = None, key: Array | None = None
    ) -> dict[str, Array]:
        """Observe a state, for every robot.

        Args:
            state: the fleet's state.
            params: the env's params, by default `default_params`.
            key: a random key for sensor noise. Without one, the built-in sensors add no noise.

        Returns:
            A dict of arrays [robots, ...]. The `goal` of a robot that is out of service is all
            zeros.
        """
        params = self._resolve(params)
        keys = None if key is None else random.fold_in(key, jnp.arange(self.num_robots))
        obs = self._for_each(
            lambda _, scene, robot, k: self._read(k, robot, scene, params),
            state,
            self._viewpoints(state),
            keys,
        )
        return obs | {"goal": jnp.where(state.in_service[:, None], obs["goal"], 0.0)}

    def potential(self, state: FleetState, params: Any = None) -> Array:
        """Return the negative of each robot's remaining route length in `state`, [robots] in m.

        `params` has no effect.
        """
        routes = self.floors.at(state.layout).routes
        return -jax.vmap(routes.distance)(state.dock, state.robots.x, state.robots.y)

    def costs(
        self, before: FleetState, after: FleetState, info: Info, params: Any = None
    ) -> dict[str, Array]:
        def of_one(robot: RobotState, scene: Scene, previous: Array, hit: Array) -> Any:
            return step_costs(robot, scene, previous, hit, self.chassis)._asdict()

        costs = self._for_each(of_one, after, before.last_action, info["hit"])
        return {name: jnp.where(on_a_trip(before), x, 0) for name, x in costs.items()}

    def state_features(self, state: FleetState, params: Any = None) -> Array:
        """Return float32 [robots, n] features of `state` for a privileged critic.

        They are a single robot's features, followed by the nearest robots' positions, velocities,
        headings and directions to their stations. `params` has no effect.
        """
        robots, floor = state.robots, self.floors.at(state.layout)
        sin, cos = sincos(robots.heading)
        speed = drive.speed(robots)
        x, y = floor.dock(state.dock)
        dx, dy = x - robots.x, y - robots.y
        scale = state.in_service * jax.lax.rsqrt(dx * dx + dy * dy + 1.0)
        vectors = (speed * cos, speed * sin), (cos, sin), (scale * dx, scale * dy)

        def of_one(robot: RobotState, scene: Scene, others: Any) -> Array:
            return jnp.concatenate(
                [features.egocentric(robot, scene), features.nearest(robot, *others)]
            )

        return self._for_each(of_one, state, others_of((robots.x, robots.y, *vectors)))

    @property
    def _tables(self) -> FleetFloors:
        return for_fleet(super().floors)

    def _commanded(self, state: Any, action: Array, params: Any) -> tuple[Any, Array]:
        """Record the actions, and return those that reach the wheels on this step."""
        working = on_a_trip(state)
        action = select(working, action, jnp.zeros_like(action))
        due, recent = jax.vmap(drive.delay, (0, 0, None, None))(
            action, state.recent_actions, state.time, params.action_delay
        )
        state = state.replace(last_action=action, recent_actions=recent)
        return state, select(working, due, jnp.zeros_like(due))

    def _moved(self, key: Array, state: Any, due: Array, params: Any) -> tuple[Any, Array]:
        """Step the world, and return each robot's `Hit` too."""
        world = World(state.robots, state.pedestrians, state.forklifts)
        floor = self.floors.at(state.layout)
        world, hit = world.step(key, state.time, due, floor, params, self.chassis)
        return state.replace(**world._asdict()), hit

    def _rewards(
        self, state: Any, before: RobotState, hit: Array, working: Array, params: Any
    ) -> tuple[Array, Info]:
        """Each robot's reward and `info`, which are zeros unless it is `working`."""

        def of_one(robot: RobotState, scene: Scene, before: RobotState, hit: Array) -> Any:
            return self._reward_and_info(before, robot, scene, hit, params)

        result = self._for_each(of_one, state, before, hit)
        return select(working, result, jax.tree.map(jnp.zeros_like, result))

    def _cleared(self, state: Any, in_service: Array) -> Any:
        """Clear the trips' outcomes, and the commands of the robots that are not `in_service`."""
        commands = state.last_action, state.recent_actions
        last, recent = select(in_service, commands, jax.tree.map(jnp.zeros_like, commands))
        return state.replace(
            last_action=last,
            recent_actions=recent,
            delivered=jnp.zeros_like(state.delivered),
            hit=jnp.zeros_like(state.hit),
        )

    def _viewpoints(self, state: Any) -> RobotState:
        """The poses from which the robots sense."""
        return state.robots

    def _for_each(self, function: Callable[..., T], state: FleetState, *more: Any) -> T:
        """Map `function(robot, scene, *more)` over the robots and the first axis of `more`."""
        floor, bodies = self.floors.at(state.layout), self.chassis.body(state.robots)
        sizes = bodies[len(bodies) - len(self.chassis.halves) :]

        def of_one(robot: RobotState, dock: Array, action: Array, poses: Any, *more: Any) -> T:
            others = type(bodies)(*poses, *sizes)
            scene = Scene(floor, state.pedestrians, state.forklifts, dock, action, others)
            return function(robot, scene, *more)

        poses = others_of(bodies[: -len(sizes)])
        return jax.vmap(of_one)(state.robots, state.dock, state.last_action, poses, *more)


def others_of(tree: T) -> T:
    """Turn arrays [robots] into [robots, robots - 1], where row i omits robot i's entry."""

    def without_own(values: Array) -> Array:
        earlier = np.arange(len(values) - 1) < np.arange(len(values))[:, None]
        return jnp.where(earlier, values[:-1], values[1:])

    return jax.tree.map(without_own, tree)


def on_a_trip(state: FleetState) -> Array:
    """Return bool [robots]: which robots are in service, on a trip that has not ended."""
    return state.in_service & ~state.delivered & (state.hit == int(Hit.NOTHING))
