"""The robots' jobs: taking an order, queueing for a station, handling and charging."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.errors import InputError
from jaxwh.core.fusion import compute_once
from jaxwh.envs.warehouse.floors.lanes import lookup
from jaxwh.envs.warehouse.orders.dispatch import Board, Dispatcher
from jaxwh.envs.warehouse.orders.floor import OrdersFloor
from jaxwh.envs.warehouse.orders.types import Jobs, Orders, OrdersParams, Task
from jaxwh.envs.warehouse.orders.work import Work
from jaxwh.envs.warehouse.types import DT, RobotState

_ASKING = 4.0  # m from a station, plus the braking distance, at which a robot joins its queue
# In steps: the time for a robot to drive up to a station, and the longest wait for which it does
# not go to a bay.
_CHANGEOVER, _SHORT_WAIT = round(3.0 / DT), round(7.0 / DT)
_HOUR = 3600.0


def first(work: Work, present: Any, shift: Array) -> Jobs:
    """Return the jobs at the start of a shift, in which no robot has an order.

    The batteries of the robots that are `present` are spread evenly over the cycle of working and
    charging, offset by the uniform sample `shift`. Even a short shift then includes a typical
    amount of charging.
    """
    zeros, numbers = jnp.zeros(len(present), jnp.int32), jnp.arange(len(present), dtype=jnp.int32)
    jobs = Jobs(
        **dict.fromkeys(("task", "station", "drop"), zeros),
        **dict.fromkeys(("since", "steps_left", "deadline", "turns_until"), zeros),
        **dict.fromkeys(("queued", "has_turn", "steps_aside"), zeros > 0),
        **dict.fromkeys(("serving", "parked", "backs_off"), zeros > 0),
        **dict.fromkeys(("order", "bay"), zeros - 1),
        **dict.fromkeys(("placed", "nearest"), zeros.astype(jnp.float32)),
        charge=jnp.ones(len(present), jnp.float32),
    )
    if not work.chargers:
        return jobs
    life, refill, low, high = vars(work.battery).values()
    hours = (numbers + shift) / present.sum() * (high - low) * (life + refill)
    charged = (hours - (high - low) * life) / refill
    is_charging = present & (charged > 0)
    return jobs.replace(
        task=jnp.where(is_charging, int(Task.CHARGE), zeros),
        station=jnp.where(is_charging, len(work.stations) + numbers % len(work.chargers), zeros),
        charge=jnp.where(is_charging, low + charged, high - hours / life),
    )


def tick(jobs: Jobs, standing: Array, work: Work) -> tuple[Jobs, Array]:
    """Advance the jobs by one step. Only `standing` robots make progress in handling or charging.

    Returns:
        The jobs, and bool [robots]: which robots completed an order on this step.
    """
    working = jobs.serving & standing & (jobs.steps_left > 0)
    completes = working & (jobs.steps_left == 1) & (jobs.task == int(Task.DROP))
    jobs = jobs.replace(steps_left=jobs.steps_left - working)
    if work.chargers:
        rests = jobs.parked | (jobs.serving & (jobs.task == int(Task.CHARGE)))
        used = jnp.where(rests, 0.0, DT / (_HOUR * work.battery.life_hours))
        jobs = jobs.replace(charge=jnp.maximum(jobs.charge - used, 0.0))
    return jobs, completes


def arrive(jobs: Jobs, arrived: Array, work: Work, params: OrdersParams) -> Jobs:
    """Start the handling, the charging or the parking of the robots that have `arrived`."""
    starts = arrived & (jobs.bay < 0)
    return jobs.replace(
        serving=jobs.serving | starts,
        steps_left=jnp.where(starts, _steps_at_station(jobs, work, params), jobs.steps_left),
        parked=jobs.parked | (arrived & ~starts),
    )


def move_on(jobs: Jobs, time: Array, work: Work) -> Jobs:
    """Give each robot that has finished at its station its next task, on step `time`."""
    done = jobs.serving & (jobs.steps_left == 0)
    loaded = done & (jobs.task == int(Task.PICK))
    charged = done & (jobs.task == int(Task.CHARGE))
    return jobs.replace(
        task=jnp.where(loaded, int(Task.DROP), jnp.where(done, int(Task.IDLE), jobs.task)),
        order=jnp.where(done & ~loaded, -1, jobs.order),
        station=jnp.where(loaded, jobs.drop, jobs.station),
        since=jnp.where(done, time, jobs.since),
        queued=jobs.queued & ~done,
        has_turn=jobs.has_turn & ~done,
        serving=jobs.serving & ~done,
        charge=jnp.where(charged, work.battery.charge_to, jobs.charge),
    )


def send_to_charge(jobs: Jobs, free: Array, robots: RobotState, floor: OrdersFloor) -> Jobs:
    """Send one `free` robot with a low battery to the charger with the shortest queue.

    Ties go to the nearest charger.
    """
    chargers = np.arange(len(floor.work.stations), floor.first_bay, dtype=np.int32)
    chosen, x, y = first_of(free & (jobs.charge < floor.work.battery.charge_below), robots)
    costs = floor.metres_to(chargers, x, y) + 1e4 * _bound_for(jobs, chargers)
    return jobs.replace(
        task=jnp.where(chosen, int(Task.CHARGE), jobs.task),
        station=jnp.where(chosen, chargers[0] + costs.argmin().astype(jnp.int32), jobs.station),
    )


def dispatch(
    jobs: Jobs,
    orders: Orders,
    free: Array,
    time: Array,
    robots: RobotState,
    floor: OrdersFloor,
    dispatcher: Dispatcher,
) -> tuple[Jobs, Orders]:
    """Give one order to one of the `free` robots on step `time`, by the `dispatcher`'s costs."""
    waiting = orders.number >= 0
    board = Board(
        metres=floor.metres_to(orders.pick, robots.x[:, None], robots.y[:, None]),
        free=free,
        idle_seconds=(time - jobs.since) * DT,
        charge=jobs.charge,
        waiting=waiting,
        oldest=orders.number == jnp.where(waiting, orders.number, orders.posted.count).min(),
        waited_seconds=time * DT - orders.placed,
        pick=orders.pick,
        drop=orders.drop,
        bound_for=_bound_for(jobs, np.arange(len(floor.work.stations))),
    )
    costs, shape = jnp.asarray(dispatcher(board), jnp.float32), board.metres.shape
    if costs.ndim > 2 or any(a not in (1, b) for a, b in zip(costs.shape[::-1], shape[::-1])):  # noqa: B905
        raise InputError(f"a dispatcher must return costs [robots, orders], not {costs.shape}")
    possible = free[:, None] & waiting & (costs < jnp.inf)
    best = jnp.where(possible, costs, jnp.inf).argmin()
    match = compute_once(possible & (np.arange(possible.size).reshape(shape) == best))
    takes = match.any(1)

    def taken(of_order: Array, otherwise: Array) -> Array:
        return jnp.where(takes, lookup(of_order, best % shape[1]), otherwise)

    jobs = jobs.replace(
        task=jnp.where(takes, int(Task.PICK), jobs.task),
        order=taken(orders.number, jobs.order),
        placed=taken(orders.placed, jobs.placed),
        station=taken(orders.pick, jobs.station),
        drop=taken(orders.drop, jobs.drop),
    )
    return jobs, orders.replace(number=jnp.where(match.any(0), -1, orders.number))


def queue_at_stations(
    jobs: Jobs,
    time: Array,
    robots: RobotState,
    floor: OrdersFloor,
    braking: Array,
    params: OrdersParams,
) -> Jobs:
    """Add robots near their station to its queue, and reserve it for the first in the queue.

    `braking` is a robot's stopping distance from top speed, in metres.
    """
    where = jobs.station, robots.x, robots.y
    # If the station is in a single-lane section, the robot must reserve it before entering.
    is_near = floor.metres_to(*where) < _ASKING + braking
    is_near |= lookup(floor.ways.ends_inside, floor.way_at(*where)[0])
    asks = is_near & (jobs.task != int(Task.IDLE)) & ~jobs.queued
    queued, since = compute_once((jobs.queued | asks, jnp.where(asks, time, jobs.since)))
    is_before = jobs.has_turn | (queued & earlier(since))
    steps = jnp.where(jobs.serving, jobs.steps_left, _steps_at_station(jobs, floor.work, params))
    ahead = is_before & (jobs.station[:, None] == jobs.station)
    wait = jnp.where(ahead, steps + _CHANGEOVER, 0).sum(1)
    has_turn = jobs.has_turn | (queued & (wait == 0))
    # Near a single-lane section even a short pause would be in the way.
    is_long = (time - since + wait > _SHORT_WAIT) | lookup(floor.is_near_a_section, jobs.station)
    steps_aside = queued & ~has_turn & (jobs.steps_aside | is_long)
    return jobs.replace(queued=queued, since=since, has_turn=has_turn, steps_aside=steps_aside)


def earlier(values: Array) -> Array:
    """Return bool [robots, robots]: whether the column's value is lower, with ties by index."""
    by_index = np.tri(len(values), k=-1, dtype=bool)
    return (values < values[:, None]) | ((values == values[:, None]) & by_index)


def first_of(wanted: Array, robots: RobotState) -> tuple[Array, Array, Array]:
    """Return a mask of the first robot that is `wanted`, if any, and that robot's x and y."""
    number = wanted.argmax().astype(jnp.int32)
    x, y = jax.tree.map(lambda axis: lookup(axis, number), (robots.x, robots.y))
    return wanted & (jnp.arange(len(wanted)) == number), x, y


def _bound_for(jobs: Jobs, docks: np.ndarray) -> Array:
    return ((jobs.task != int(Task.IDLE)) & (jobs.station == docks[:, None])).sum(1, dtype="i4")


def _steps_at_station(jobs: Jobs, work: Work, params: OrdersParams) -> Array:
    """Return int32 [robots]: the number of steps that each robot's handling or charging takes."""
    handling = [station.handling_seconds for station in work.stations] + [0.0] * len(work.chargers)
    seconds = params.handling_scale * lookup(np.array(handling, np.float32), jobs.station)
    refill = (work.battery.charge_to - jobs.charge) * work.battery.charge_hours * _HOUR
    steps = jnp.round(jnp.where(jobs.task == int(Task.CHARGE), refill, seconds) / DT)
    return jnp.maximum(steps.astype(jnp.int32), 1)
