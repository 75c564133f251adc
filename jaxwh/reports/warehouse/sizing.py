"""How many robots a site needs: simulate fleets of several sizes on its orders."""

import functools
import math
import os
import warnings
from collections.abc import Callable, Sequence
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

# The least minutes of warm-up and of measurement, and the least number of order cycles in each. A
# queue of orders takes longer to settle than a fleet does.
_FLAT_OUT, _AT_THE_RATE = ((2, 2), (15, 8)), ((10, 6), (30, 20))
_ROBOTS_IN_ALL, _FEWEST_SHIFTS, _MOST_SHIFTS = 64, 4, 8
_SPARE = 2  # robots beyond the first estimate, for which the search compiles
# What a policy may keep for itself: the form of its observations, and the rewards, which are not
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
    if isinstance(sources, str | os.PathLike | Run) or not 1 <= len(sources) <= MAX_POLICIES:
        raise InputError(f"give a list of from 1 to {MAX_POLICIES} runs or baselines")
    for name in _NOT_HERE.keys() & settings.keys():
        raise InputError(f"{name} cannot be set here; give the {_NOT_HERE[name]}")
    check_count("seed", seed, 0, MAX_SEED)
    check_number("minutes", 1 if minutes is None else minutes, 0, MAX_MINUTES, above=True)
    check_count("episodes", 1 if episodes is None else episodes, high=MAX_EPISODES)
    sizes = None if sizes is None else list(sizes)
    check_count("the number of sizes", 1 if sizes is None else len(sizes))
    for size in sizes or ():
        check_count("each size", size, 1, MAX_ROBOTS)
    # Any setting of the orders opens a policy in their env. A run of that env keeps its own work.
    settings |= {"active_robots": -1} | ({} if work is None else {"work": work})
    names = [x.path.name if isinstance(x, Run) else os.fspath(x) for x in sources]
    named = [x if isinstance(x, Run) else Source(Source.parse(x).location) for x in sources]
    stops = [protective_stop or (not isinstance(x, Run) and Source.parse(x).stop) for x in sources]

    @functools.cache
    def fleets(slots: int) -> list[Run]:
        runs = open_sources(named, settings | {"num_robots": slots})
        return [with_stop(run) if stop else run for run, stop in zip(runs, stops, strict=True)]

    progress("Planning the routes and the bays")
    first = fleets(max(sizes or [1]))  # the largest, so that a refusal comes at once
    conditions, env, params = _one_world(names, first), first[0].env.unwrapped, first[0].params
    rate, cycle = float(params.orders_per_hour), fleet_search.cycle_seconds(env, params)
    most, guess = min(env.most_robots, MAX_ROBOTS), max(math.ceil(rate * cycle / 3600), 1)
    if sizes is None and not rate:
        sizes = [size for size in SIZES if size <= most]
    flat_out, at_rate = (_shifts(least, cycle, minutes) for least in (_FLAT_OUT, _AT_THE_RATE))
    slots = _slots_for(sizes) if sizes else [min(guess + _SPARE, most)]

    def answer(number: int) -> Answer:
        capacity: dict[int, OrdersAssessment] = {}

        def measure(size: int, orders_per_hour: float = 0.0) -> OrdersAssessment:
            if size > slots[-1]:
                slots.append(min(max(size + _SPARE, slots[-1] * 3 // 2), most))
            room = next(each for each in slots if each >= size)
            count = episodes or min(max(_ROBOTS_IN_ALL // room, _FEWEST_SHIFTS), _MOST_SHIFTS)
            load = f"at {orders_per_hour:g} orders an hour" if orders_per_hour else "at full load"
            progress(f"{count} shifts of {counted(size, 'robot')} {load}, {names[number]}")
            run, shifts = fleets(room)[number], at_rate if orders_per_hour else flat_out
            changed = run.params.replace(active_robots=size, orders_per_hour=orders_per_hour)
            played = measure_shifts(
                run.env, changed, run.policy, jax.random.key(seed), count, shifts
            )
            if not orders_per_hour:
                played = capacity[size] = fleet_search.sustained(played, env.site.work)
            return played

        if sizes:
            for size in sorted(set(sizes)):
                measure(size)
        else:
            fleet_search.search(measure, rate, guess, most)
        capacity = dict(sorted(capacity.items()))
        enough = [size for size, x in capacity.items() if rate and fleet_search.meets(x, rate)]
        shown = enough[:2] if sizes else [n for n in enough[:1] for n in (n, n + 1) if n <= most]
        service = {size: measure(size, rate) for size in shown}
        best = max(x.figures["orders_per_hour"].value for x in capacity.values())
        limit = fleet_search.find_limit(env, capacity, most) if best <= rate and not sizes else None
        size = min(enough, default=max(capacity))
        run = fleets(next(each for each in slots if each >= size))[number]
        return Answer(names[number], rate, min(enough, default=None), limit, capacity, service, run)

    answers = [answer(number) for number in range(len(sources))]
    return Sizing(answers, flat_out, at_rate, seed, stops, conditions)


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
    """With `minutes` given, the warm-up is no longer than they are."""
    warm_up, usual = (min(max(x, math.ceil(n * cycle / 60)), MAX_MINUTES) for x, n in least)
    return Shifts(
        min(warm_up, minutes or warm_up), minutes or usual, min(cycle / 60, minutes or usual)
    )


def _slots_for(sizes: Sequence[int]) -> list[int]:
    """The values of `num_robots` to compile for.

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
