"""Send robots to bays: when they are idle, when their station is taken, and to clear a jam."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random
from jaxwh.core.fusion import compute_once
from jaxwh.envs.warehouse.floors.lanes import FORKLIFT_SWEEP, lookup
from jaxwh.envs.warehouse.orders.floor import OrdersFloor
from jaxwh.envs.warehouse.orders.jobs import first_of
from jaxwh.envs.warehouse.orders.right_of_way import opposed
from jaxwh.envs.warehouse.orders.types import Jobs, OrdersState, Task
from jaxwh.envs.warehouse.types import DT

_PROGRESS = 0.75  # m that a robot must advance along its route to count as making progress
_CLOSE = 2.0  # m between a stuck robot and a parked one that may be the cause
# The seconds without progress after which a robot backs off. They vary at random, so that the
# robots in a jam do not all leave and come back together.
_PATIENCE = 12.0, 24.0
_TURNING, _BACKING_OFF = round(3.0 / DT), round(4.0 / DT)  # steps
# Costs in choosing a bay, each as the detour in m that a robot would make instead.
_TO_SPARE_A_BAY = 10.0  # an idle robot leaves a station's nearest bay for robots that queue there
_TO_USE_PARKING = 1e3  # an idle robot prefers the work file's own bays
# To avoid a single-lane section, and in addition if oncoming robots have reserved it.
_TO_AVOID_A_SECTION, _TO_AVOID_WAITING = 10.0, 60.0
_TO_GET_CLEAR = 30.0  # to avoid a robot or a forklift that stands in the way


def waits_for_a_bay(jobs: Jobs) -> Array:
    """Return bool [robots]: which robots need a bay and have not been given one yet."""
    return _needs_a_bay(jobs) & (jobs.bay < 0)


def watch_progress(key: Array, state: OrdersState, floor: OrdersFloor) -> tuple[Jobs, Array]:
    """Find the robots that make no progress, whatever the cause, and start their recovery.

    A stuck robot turns round and backs off towards a bay for a few seconds, or all the way if it is
    at a single-lane section. That makes room for the others. It then resumes its trip. It also
    gives up its turn at its station, and robots that are parked close by move to other bays.
    Otherwise two robots could each be waiting for the other.

    Returns:
        The jobs, and bool [robots]: which robots have just been found to be stuck.
    """
    jobs, robots = state.jobs, state.robots
    metres = floor.metres_to(state.dock, robots.x, robots.y)
    is_stuck = state.in_service & ~state.delivered & (state.time > jobs.deadline)
    renews = ~state.in_service | is_stuck | (metres < jobs.nearest - _PROGRESS)
    is_clear = (state.time > jobs.turns_until + _BACKING_OFF) & (state.permits.way == 0)
    is_clear &= state.permits.waited == 0
    draws, _ = random.uniform_pair(random.to_words(key), jnp.arange(len(metres)))
    steps = (_PATIENCE[0] + draws * (_PATIENCE[1] - _PATIENCE[0])) / DT
    squares = (robots.x - robots.x[:, None]) ** 2 + (robots.y - robots.y[:, None]) ** 2
    is_in_the_way = jobs.parked & (is_stuck & (squares < (2 * floor.radius + _CLOSE) ** 2)).any(1)
    leaves = is_stuck | is_in_the_way
    goes_on = jobs.backs_off & ~jobs.parked & ~is_clear
    jobs = jobs.replace(
        nearest=jnp.where(renews, metres, jobs.nearest),
        deadline=jnp.where(renews, state.time + steps.astype(jnp.int32), jobs.deadline),
        backs_off=jnp.where(leaves, ~jobs.backs_off, goes_on),
        bay=jnp.where(leaves, -1, jobs.bay),
        parked=jobs.parked & ~leaves,
        turns_until=jnp.where(leaves, state.time + _TURNING, jobs.turns_until),
        queued=jobs.queued & ~(is_stuck & jobs.has_turn),
        has_turn=jobs.has_turn & ~is_stuck,
    )
    return jobs, is_stuck


def assign_bays(jobs: Jobs, can_turn: Array, state: OrdersState, floor: OrdersFloor) -> Jobs:
    """Free the bays that are no longer needed, and give one to one robot that needs it.

    Only a robot that `can_turn` gets a new destination. The positions come from `state`.
    """
    bay = jnp.where(_needs_a_bay(jobs) | ~can_turn, jobs.bay, -1)
    chosen, x, y = first_of(waits_for_a_bay(jobs) & can_turn, state.robots)

    # `preferences` has a row for waiting at each station, one for idling and one for backing off.
    stops, given = floor.first_bay, len(floor.work.parking)
    bays: Any = np.arange(stops, len(floor.docks), dtype=np.int32)
    to_stations = floor.between[stops:, :stops].T
    when_idle = _TO_SPARE_A_BAY * np.isin(bays - stops, to_stations.argmin(1))
    when_idle = np.where(bays < stops + given, -_TO_USE_PARKING, when_idle)
    preferences = np.vstack([2 * to_stations, when_idle, 0 * when_idle], dtype=np.float32)
    rows = jnp.where(jobs.task == int(Task.IDLE), stops, jobs.station)
    row = (chosen * jnp.where(jobs.backs_off, stops + 1, rows)).sum(dtype=jnp.int32)
    metres = floor.metres_to(bays, x, y)
    costs = metres + lookup(preferences, row)
    # Backing off to a bay that is very close would make no room.
    costs += _TO_AVOID_WAITING * ((row > stops) & (metres < _CLOSE))
    way, inside = compute_once(floor.way_at(bays, x, y))
    is_closed = (opposed(way, state.permits.way, floor) & ~chosen).any(1) & ~inside
    costs += _TO_AVOID_A_SECTION * (way > 0) + _TO_AVOID_WAITING * is_closed

    ahead_x, ahead_y = (part[:, None] for part in compute_once(floor.waypoint(bays, x, y, 1.2)))
    for bodies, reach, counts in (
        (state.robots, 3 * floor.radius, ~chosen),
        (state.forklifts, floor.radius + FORKLIFT_SWEEP, True),
    ):
        is_near = (bodies.x - ahead_x) ** 2 + (bodies.y - ahead_y) ** 2 < reach**2
        costs += _TO_GET_CLEAR * (is_near & counts).any(1)
    best = jnp.where((bays[:, None] == bay).any(1), jnp.inf, costs).argmin().astype(jnp.int32)
    # If its best bay is behind a closed section, a robot stays in line instead of backing off.
    stays = chosen & jobs.backs_off & lookup(is_closed, best)
    bay = jnp.where(chosen & ~stays, stops + best, bay)
    parked = jobs.parked & (bay == jobs.bay)
    return jobs.replace(bay=bay, parked=parked, backs_off=jobs.backs_off & ~stays)


def _needs_a_bay(jobs: Jobs) -> Array:
    return (jobs.task == int(Task.IDLE)) | jobs.steps_aside | jobs.backs_off
