"""The task of fulfilling orders with a fleet, under traffic rules."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random
from jaxwh.core.agents import AGENT_ACTIVE, AGENT_TERMINATED
from jaxwh.core.environment import StepResult
from jaxwh.core.errors import InputError, check_count, check_number
from jaxwh.core.fusion import compute_once
from jaxwh.core.trees import select
from jaxwh.envs.warehouse.fleet import WarehouseFleet, on_a_trip
from jaxwh.envs.warehouse.floors.floor import OFFSTAGE
from jaxwh.envs.warehouse.floors.maps.plan import Plan
from jaxwh.envs.warehouse.floors.stations import FleetFloors, for_fleet
from jaxwh.envs.warehouse.geometry import FAR, greater
from jaxwh.envs.warehouse.orders import (
    encounters,
    interlock,
    jobs,
    parking,
    queue,
    right_of_way,
    rules,
)
from jaxwh.envs.warehouse.orders.building import Driving, orders_floors
from jaxwh.envs.warehouse.orders.dispatch import as_dispatcher
from jaxwh.envs.warehouse.orders.floor import OrdersFloor
from jaxwh.envs.warehouse.orders.plans import first_plan
from jaxwh.envs.warehouse.orders.types import OrdersParams, OrdersState, Task
from jaxwh.envs.warehouse.orders.work import MAX_ORDERS_PER_HOUR
from jaxwh.envs.warehouse.orders.work_file import as_work
from jaxwh.envs.warehouse.types import DT, Hit, RobotState
from jaxwh.envs.warehouse.world import drive

_ORDERS, _BATTERIES = 5, 6  # parts of a key, after the fleet's
_SHIFT = round(300 / DT)  # steps
_MAX_HANDLING_SCALE = 100.0
_OFFSTAGE_SPACING = 20.0  # m between the robots that are not on the floor


@dataclasses.dataclass(frozen=True, kw_only=True)
class WarehouseOrders(WarehouseFleet):
    """A fleet of lidar robots fulfils orders on one site, under traffic rules.

    Each order is a pick, a loaded trip and a drop. The env dispatches the orders and chooses each
    robot's destination and route. A policy drives each trip, with the observations, actions and
    rewards of `WarehouseFleet`. The env brakes a robot that would touch another, enter a
    single-lane section against the traffic, or exceed a speed limit.
    """

    # the distance along the route to the point that the `goal` observation refers to, up to 20 m;
    # with 0, `goal` refers to the destination
    waypoint: float = 1.2
    # whether the lidar reads the edges of keep-out zones as if they were walls
    keepout_in_scan: bool = True
    # the stations and the orders: the path of a work file, or a mapping with the same keys; by
    # default, the map's docks are stations with 30 s of handling, and an order is always waiting
    work: Any = None
    # what gives orders to robots: nearest (the default), fcfs, a function, or a `Dispatcher` or its
    # module:Name
    dispatcher: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "work", as_work(self.work))
        object.__setattr__(self, "dispatcher", as_dispatcher(self.dispatcher))
        if self.work and self.docks not in (None, ()):
            raise InputError("give docks or a work file, not both; its stations are the docks")
        super().__post_init__()
        if self.num_robots > (bays := self.site.most_bays):
            raise InputError(
                f"{self.map or f'layouts={self.layouts}'}: each robot needs a bay, and the "
                f"stations leave room for {bays}; use fewer robots, or add parking to the work file"
            )

    @property
    def name(self) -> str:
        """The environment's id."""
        return "WarehouseOrders-v0"

    @property
    def is_mapped(self) -> bool:
        """True, since a set of layouts is replaced by a map of its first floor."""
        return True

    @property
    def site(self) -> OrdersFloor:
        """The floor, with its `work`, its routes and its bays."""
        return self.floors[0]  # type: ignore[return-value]

    @property
    def most_robots(self) -> int:
        """The largest fleet that the floor has room for, with this traffic and in its bays."""
        return min(self._start_places, self.site.most_bays)

    @property
    def outcomes(self) -> Mapping[str, str]:
        return {"arrival_rate": "delivered", "collision_rate": "collided"}

    @property
    def summed_info(self) -> tuple[str, ...]:
        return "orders", "lead_seconds", *super().summed_info

    @property
    def default_params(self) -> OrdersParams:
        own = self.robot_model.params | {"max_steps_in_episode": _SHIFT}
        return OrdersParams(**own, orders_per_hour=self.work.orders_per_hour if self.work else 0.0)

    def check_params(self, params: Any) -> None:
        super().check_params(params)
        check_number("orders_per_hour", params.orders_per_hour, 0, MAX_ORDERS_PER_HOUR)
        check_number("handling_scale", params.handling_scale, 0, _MAX_HANDLING_SCALE)
        if not isinstance(count := params.active_robots, Array | np.ndarray) and count != -1:
            check_count("active_robots", count, 1, self.num_robots)

    def initial_state(self, key: Array, params: OrdersParams) -> OrdersState:
        fleet, words = super().initial_state(key, params), random.to_words(key)
        numbers = np.arange(self.num_robots, dtype=np.int32)
        present = (numbers < params.active_robots) | (params.active_robots < 0)
        x = jnp.where(present, fleet.robots.x, OFFSTAGE - _OFFSTAGE_SPACING * numbers)
        robots = fleet.robots.replace(x=x, y=jnp.where(present, fleet.robots.y, OFFSTAGE))
        return OrdersState(
            **vars(fleet.replace(robots=robots, in_service=jnp.zeros_like(present))),
            orders=queue.empty(random.threefry(words, (0, _ORDERS))),
            jobs=jobs.first(self.site.work, present, random.uniform_pair(words, _BATTERIES)[0]),
            permits=right_of_way.none(self.num_robots),
        )

    def transition(
        self, key: Array, state: OrdersState, action: Array, params: OrdersParams
    ) -> StepResult:
        before, driving, present = state.robots, on_a_trip(state), on_floor(state.robots)
        state, due = self._commanded(state, action, params)
        due, permits = rules.enforced(due, state, present, self.site, self.chassis, params)
        state, touching = self._moved(key, state.replace(permits=permits), due, params)

        is_down = (state.downtime > 0) | ~present
        hit = jnp.where(is_down, 0, touching)
        reward, info = self._rewards(state, before, hit, driving, params)
        may_arrive = (state.jobs.bay >= 0) | state.jobs.has_turn
        # A robot that passes its station out of turn has not arrived.
        reward = jnp.where(info["delivered"] & ~may_arrive, params.step_reward, reward)
        delivered, hit = compute_once(
            (state.delivered | (info["delivered"] & may_arrive), greater(state.hit, hit))
        )
        # A collided robot stays at its last pose before the contact, until nothing touches it.
        collides = ~is_down & (touching != int(Hit.NOTHING))
        recovery = greater(jnp.round(params.recovery_seconds / DT).astype(jnp.int32), 1)
        downtime = greater(state.downtime - 1, (is_down & present & (touching > 0)).astype("i4"))
        robots = select(collides | is_down, drive.halt(before), state.robots)

        standing = (jnp.abs(drive.speed(robots)) < interlock.STANDING) & ~is_down
        doing, completes = jobs.tick(state.jobs, standing, self.site.work)
        completed = state.orders.completed + completes.sum(dtype=jnp.int32)
        state = state.replace(
            robots=robots,
            delivered=delivered,
            hit=hit,
            downtime=jnp.where(collides, recovery, downtime),
            jobs=doing,
            orders=state.orders.replace(completed=completed),
        )
        collided, lead = hit != int(Hit.NOTHING), (state.time + 1) * DT - doing.placed
        info |= {"delivered": delivered, "collided": collided, "hit": hit}
        info |= {"orders": completes.astype("f"), "lead_seconds": jnp.where(completes, lead, 0.0)}
        info |= {AGENT_TERMINATED: delivered | collided, AGENT_ACTIVE: state.in_service}
        return state, reward, jnp.asarray(False), info

    def restart_agents(self, key: Array, state: OrdersState, params: OrdersParams) -> OrdersState:
        """Take in new orders, move each job on, and give each robot its destination.

        Args:
            key: a random key.
            state: the state after a step.
            params: the env's params.

        Returns:
            The updated state, with `delivered` and `hit` cleared.
        """
        site, robots, time = self.site, state.robots, state.time
        braking = interlock.braking_distance(self.chassis, params)
        is_up = on_floor(robots) & (state.downtime == 0)
        orders = queue.receive(state.orders, time * DT, params.orders_per_hour, site.work.shares)
        doing = jobs.arrive(state.jobs, state.delivered, site.work, params)
        doing, is_stuck = parking.watch_progress(key, state.replace(jobs=doing), site)
        doing = compute_once(jobs.move_on(doing, time, site.work))
        # To turn back in a single-lane section would be to meet those who follow.
        can_turn = is_up & (~((state.permits.way > 0) & on_a_trip(state)) | is_stuck)
        free = can_turn & (doing.task == int(Task.IDLE))
        if site.work.chargers:
            doing = jobs.send_to_charge(doing, free, robots, site)
            free &= (doing.task == int(Task.IDLE)) & (
                doing.charge >= site.work.battery.charge_below
            )
        doing, orders = jobs.dispatch(doing, orders, free, time, robots, site, self.dispatcher)
        is_new = free & (params.orders_per_hour == 0)  # such an order has not waited for its robot
        doing = doing.replace(placed=jnp.where(is_new, time * DT, doing.placed))
        doing = jobs.queue_at_stations(compute_once(doing), time, robots, site, braking, params)
        doing = compute_once(parking.assign_bays(compute_once(doing), can_turn, state, site))

        dock = jnp.where(doing.bay >= 0, doing.bay, doing.station)
        doing = doing.replace(nearest=jnp.where(dock == state.dock, doing.nearest, FAR))
        pauses = doing.serving | doing.parked | (can_turn & parking.waits_for_a_bay(doing))
        in_service = is_up & ~pauses
        return self._cleared(state, in_service).replace(
            dock=dock,
            in_service=in_service,
            orders=orders,
            jobs=doing,
        )

    def get_obs(self, state: Any, params: Any = None, key: Array | None = None) -> dict[str, Array]:
        """Observe a state as `WarehouseFleet` does, but bear right for an oncoming robot.

        Args:
            state: the fleet's state.
            params: the env's params, by default `default_params`.
            key: a random key for sensor noise. Without one, the built-in sensors add no noise.

        Returns:
            A dict of arrays [robots, ...]. The `goal` of a robot that is not on a trip is zero.
        """
        obs = super().get_obs(state, params, key)
        return obs | {"goal": encounters.bearing_right(obs["goal"], state, self.site)}

    def state_features(self, state: OrdersState, params: Any = None) -> Array:
        """Return float32 [robots, n] features of `state` for a privileged critic.

        They are those of `WarehouseFleet`, followed by whether the robot is held before a
        single-lane section, and whether it is not on a trip. `params` has no effect.
        """
        flags = jnp.stack([state.permits.place > 0, ~state.in_service], -1)
        features = jnp.where(on_floor(state.robots)[:, None], super().state_features(state), 0.0)
        return jnp.concatenate([features, flags], -1, dtype=jnp.float32)

    @property
    def _tables(self) -> FleetFloors:
        if not isinstance(self.map, Plan | None):
            raise InputError(f"{self.map}: orders are fulfilled on one site, so give one map")
        plan = self.map or first_plan(self.layouts, self.generator)
        own = OrdersParams(**self.robot_model.params)
        driving = Driving(
            self.chassis, own.top_speed, float(interlock.braking_distance(self.chassis, own))
        )
        marks = self.entrance or (), self.docks or ()
        options = self.cell_size or plan.resolution, *marks, self.keepout, self.work, driving
        return for_fleet(orders_floors(plan, *options, num_robots=self.num_robots))

    def _viewpoints(self, state: Any) -> RobotState:
        """A robot that is not on the floor looks from inside a wall, where its rays end at once."""
        grid: Any = self.site.structure
        x, y = grid.frame.to_map(1.5 * grid.cell, 1.5 * grid.cell)
        robots, present = state.robots, on_floor(state.robots)
        return robots.replace(x=jnp.where(present, robots.x, x), y=jnp.where(present, robots.y, y))


def on_floor(robots: RobotState) -> Array:
    """Return bool [robots]: which robots are among the `active_robots`."""
    return robots.y > OFFSTAGE
