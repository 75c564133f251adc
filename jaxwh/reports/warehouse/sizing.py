"""How many robots a site needs: simulate fleets of several sizes on its orders."""

import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxwh.batch.episodes import MAX_EPISODES
from jaxwh.config.run_config import MAX_SEED
from jaxwh.core.errors import InputError, check_count, check_number
from jaxwh.envs.warehouse.fleet import MAX_ROBOTS
from jaxwh.reports.conditions import Conditions
from jaxwh.reports.sources import MAX_POLICIES, Source, open_sources, with_stop
from jaxwh.reports.warehouse import fleet_search
from jaxwh.reports.warehouse.order_measures import OrdersAssessment, OrdersLog
from jaxwh.reports.warehouse.shifts import play_shifts
from jaxwh.reports.warehouse.sizing_result import Answer, Shifts, Sizing, counted
from jaxwh.runs.run import Run

SIZES = 1, 2, 4, 8, 16, 32
BASELINES = "baseline:reactive", "baseline:orca"
MAX_MINUTES = 24 * 60.0

# The minimum (minutes, order cycles) of the warm-up, and then of the measurement. A queue of orders
# takes longer to settle than a fleet does.
_AT_FULL_LOAD, _AT_THE_RATE = ((2, 2), (15, 8)), ((10, 6), (30, 20))
_ROBOTS_IN_ALL, _FEWEST_SHIFTS, _MOST_SHIFTS = 64, 4, 8
_SPARE = 2  # robots beyond the first estimate, for which the search compiles
# Settings that may differ between policies: their observations, and the rewards, which are not
# reported. Every other setting is part of the world.
_OWN_SETTINGS = {"num_beams", "keepout_in_scan", "waypoint", "extra_sensors", "extra_rewards"}
_OWN_SETTINGS |= {"delivery_reward", "collision_reward", "step_reward", "max_steps_in_episode"}
_NOT_HERE = {"num_robots": "sizes", "active_robots": "sizes", "max_steps_in_episode": "minutes"}


def size_fleet(
    sources: Sequence[str | os.PathLike[str] | Run],
    /,
    *,
    work: Any = None,
    sizes: Sequence[int] | None = None,
    minutes: float | None = None,
    episodes: int | None = None,
    seed: int = 0,
    protective_stop: bool = True,
    progress: Callable[[str], None] = lambda words: None,
    **settings: Any,
) -> Sizing:
    """Find how many robots a site needs under each policy, as `jaxwh fleet` does.

    A fleet's capacity is its rate when an order is always waiting. If there is an order rate, this
    searches for the smallest fleet whose capacity is above it. That fleet and the next larger one
    are then simulated with orders that arrive at random, for their lead times.

    Args:
        sources: run folders, baselines, or results of `Run.from_policy`. A single-robot policy is
            used for every robot of the fleet.
        work: a work file, or a mapping with its keys. By default, the map's docks are stations with
            30 s of handling, and there is no order rate.
        sizes: the numbers of robots to try, in place of the search. With no order rate, the default
            is those of 1, 2, 4, 8, 16 and 32 that the floor has room for.
        minutes: the simulated minutes that are measured in each shift, after its warm-up. The
            default is 15 for the capacity and 30 for lead times, or more if orders take long.
        episodes: the number of shifts for each size. The default is 8, or for large fleets 4.
        seed: the seed of the shifts.
        protective_stop: whether the policies run under the protective stop.
        progress: a function that is called with a line of text as each simulation begins.
        **settings: options and params of `WarehouseOrders-v0` for every policy, such as `map`.

    Returns:
        Each policy's answer and measures.

    Raises:
        InputError: if the runs' own settings give them different robots, floors or traffic.
    """
    sizes = None if sizes is None else list(sizes)
    _check_arguments(sources, sizes, minutes, episodes, seed, settings)
    # Giving any setting of WarehouseOrders-v0 opens a policy in that environment. A run that was
    # trained there keeps its own work, unless `work` replaces it.
    settings |= {"active_robots": -1} | ({} if work is None else {"work": work})
    policies = _Policies(sources, protective_stop, settings)

    progress("Planning the routes and the bays")
    largest = policies.opened(max(sizes or [1]))  # so that too large a fleet is refused at once
    conditions = _one_world(policies.names, largest)
    experiment = _Experiment(policies, largest[0], sizes, minutes, episodes, seed, progress)
    answers = [experiment.answer(index) for index in range(len(sources))]
    shifts = experiment.at_full_load, experiment.at_the_rate
    return Sizing(answers, *shifts, seed, policies.stops, conditions)


def _check_arguments(
    sources: Any,
    sizes: list[int] | None,
    minutes: float | None,
    episodes: int | None,
    seed: int,
    settings: Mapping[str, Any],
) -> None:
    if isinstance(sources, str | os.PathLike | Run) or not 1 <= len(sources) <= MAX_POLICIES:
        raise InputError(f"give a list of from 1 to {MAX_POLICIES} runs or baselines")
    for name in _NOT_HERE.keys() & settings.keys():
        raise InputError(f"{name} cannot be set here; give the {_NOT_HERE[name]}")
    check_count("seed", seed, 0, MAX_SEED)
    if minutes is not None:
        check_number("minutes", minutes, 0, MAX_MINUTES, above=True)
    if episodes is not None:
        check_count("episodes", episodes, high=MAX_EPISODES)
    if sizes is not None:
        check_count("the number of sizes", len(sizes))
        for size in sizes:
            check_count("each size", size, 1, MAX_ROBOTS)


class _Policies:
    """The policies to compare, which are opened once for each value of `num_robots`."""

    def __init__(
        self,
        sources: Sequence[str | os.PathLike[str] | Run],
        protective_stop: bool,
        settings: dict[str, Any],
    ) -> None:
        parsed = [x if isinstance(x, Run) else Source.parse(x) for x in sources]
        self.names = [x.path.name if isinstance(x, Run) else os.fspath(x) for x in sources]
        self.stops = [protective_stop or (isinstance(x, Source) and x.stop) for x in parsed]
        self._sources = [x if isinstance(x, Run) else Source(x.location) for x in parsed]
        self._settings = settings
        self._opened: dict[int, list[Run]] = {}

    def opened(self, num_robots: int) -> list[Run]:
        """Return each policy in an environment that has room for `num_robots` robots."""
        if num_robots not in self._opened:
            runs = open_sources(self._sources, self._settings | {"num_robots": num_robots})
            pairs = zip(runs, self.stops, strict=True)
            self._opened[num_robots] = [with_stop(run) if stop else run for run, stop in pairs]
        return self._opened[num_robots]


class _Experiment:
    """The simulations of one site. Every policy gets the same shifts."""

    def __init__(
        self,
        policies: _Policies,
        example: Run,
        sizes: list[int] | None,
        minutes: float | None,
        episodes: int | None,
        seed: int,
        progress: Callable[[str], None],
    ) -> None:
        self._policies, self._episodes, self._seed = policies, episodes, seed
        self._progress, self._env = progress, example.env.unwrapped
        self._rate = float(example.params.orders_per_hour)
        cycle = fleet_search.cycle_seconds(self._env, example.params)
        self._guess = max(math.ceil(self._rate * cycle / 3600), 1)
        self._most = min(self._env.most_robots, MAX_ROBOTS)
        if sizes is None and not self._rate:
            sizes = [size for size in SIZES if size <= self._most]
        self._sizes = sizes
        self._slots = _slots_for(sizes) if sizes else [min(self._guess + _SPARE, self._most)]
        self.at_full_load = _shifts(_AT_FULL_LOAD, cycle, minutes)
        self.at_the_rate = _shifts(_AT_THE_RATE, cycle, minutes)

    def answer(self, index: int) -> Answer:
        """Find the fleet that policy number `index` needs, and measure that fleet's lead times."""
        rate, capacity = self._rate, self._capacities(index)
        enough = [size for size, x in capacity.items() if rate and fleet_search.meets(x, rate)]
        if self._sizes:
            shown = enough[:2]
        else:
            shown = [n for needed in enough[:1] for n in (needed, needed + 1) if n <= self._most]
        service = {size: self._simulate(index, size, rate) for size in shown}
        best = max(x.figures["orders_per_hour"].value for x in capacity.values())
        limit = None
        if best <= rate and not self._sizes:
            limit = fleet_search.find_limit(self._env, capacity, self._most)
        run = self._policies.opened(self._slots_of(min(enough, default=max(capacity))))[index]
        name = self._policies.names[index]
        return Answer(name, rate, min(enough, default=None), limit, capacity, service, run)

    def _capacities(self, index: int) -> dict[int, OrdersAssessment]:
        """Simulate the given sizes, or those that the search visits, at full load."""
        capacity: dict[int, OrdersAssessment] = {}

        def measure(size: int) -> OrdersAssessment:
            played = self._simulate(index, size, orders_per_hour=0.0)
            capacity[size] = fleet_search.sustained(played, self._env.site.work)
            return capacity[size]

        if self._sizes:
            for size in sorted(set(self._sizes)):
                measure(size)
        else:
            fleet_search.search(measure, self._rate, self._guess, self._most)
        return dict(sorted(capacity.items()))

    def _simulate(self, index: int, size: int, orders_per_hour: float) -> OrdersAssessment:
        """Measure a fleet's shifts. With a rate of 0, an order is always waiting."""
        slots = self._slots_of(size)
        count = self._episodes or min(max(_ROBOTS_IN_ALL // slots, _FEWEST_SHIFTS), _MOST_SHIFTS)
        load = f"at {orders_per_hour:g} orders an hour" if orders_per_hour else "at full load"
        name = self._policies.names[index]
        self._progress(f"{count} shifts of {counted(size, 'robot')} {load}, {name}")
        run = self._policies.opened(slots)[index]
        params = run.params.replace(active_robots=size, orders_per_hour=orders_per_hour)
        shifts = self.at_the_rate if orders_per_hour else self.at_full_load
        key = jax.random.key(self._seed)
        return measure_shifts(run.env, params, run.policy, key, count, shifts)

    def _slots_of(self, size: int) -> int:
        """Return the smallest `num_robots` in use that fits `size`, adding one if none does."""
        if size > self._slots[-1]:
            self._slots.append(min(max(size + _SPARE, self._slots[-1] * 3 // 2), self._most))
        return next(slots for slots in self._slots if slots >= size)


def measure_shifts(
    env: Any, params: Any, policy: Any, key: jax.Array, count: int, shifts: Shifts
) -> OrdersAssessment:
    """Measure `count` shifts of `play_shifts` after their warm-up, whose lengths `shifts` gives."""
    log, numbers = OrdersLog(env.unwrapped, count), np.arange(count)
    start = 60 * (shifts.warm_up_minutes + shifts.stagger_minutes * numbers / count)
    end = start + 60 * shifts.minutes
    for state, info, seconds in play_shifts(env, params, policy, key, count):
        now = state.time * env.unwrapped.step_seconds(params) - seconds / 2
        if now.max() > start[0]:
            lengths = seconds * ((now > start) & (now < end))
            log.add_ticks(state, info, params.top_speed, lengths, numbers)
        if now.max() + seconds > end[-1]:
            break
    return log.assessment({})


def _shifts(least: tuple[tuple[int, int], ...], cycle: float, minutes: float | None) -> Shifts:
    """Choose a shift's lengths. If `minutes` is given, it also limits the warm-up."""
    warm_up, usual = (min(max(x, math.ceil(n * cycle / 60)), MAX_MINUTES) for x, n in least)
    return Shifts(
        min(warm_up, minutes or warm_up), minutes or usual, min(cycle / 60, minutes or usual)
    )


def _slots_for(sizes: Sequence[int]) -> list[int]:
    """Return the values of `num_robots` to compile for.

    A program can run any smaller fleet, but no faster, so much smaller fleets get another program.
    """
    slots = [max(sizes)]
    for size in sorted(sizes, reverse=True):
        if slots[0] > 8 and 4 * size <= slots[0]:
            slots.insert(0, size)
    return slots


def _one_world(names: Sequence[str], runs: Sequence[Run]) -> Conditions:
    """Refuse runs whose robots, floors or traffic differ, since their ranking would mislead."""
    conditions = Conditions.of(runs)
    clashes = [
        f"{name} is {', '.join(f'{x} for {who}' for x, who in zip(values, names, strict=True))}"
        for name, *values in conditions.differing_rows()
        if name not in _OWN_SETTINGS
    ]
    if clashes:
        raise InputError(
            f"the policies would work in different worlds: {'; '.join(clashes)}; set one value "
            "for all, or size each fleet separately"
        )
    if listed := ", ".join(conditions.differing):
        warnings.warn(f"the policies work in the same world, but differ in {listed}", stacklevel=3)
    env = runs[0].env.unwrapped
    shared = ({} if env.map else {"layouts": env.layouts}) | conditions.shared
    varied = "num_robots", "max_steps_in_episode"
    return conditions._replace(shared={k: x for k, x in shared.items() if k not in varied})
