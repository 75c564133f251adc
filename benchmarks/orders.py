"""Check `WarehouseOrders-v0` against independent models, and measure its safety and scaling.

python benchmarks/orders.py models
python benchmarks/orders.py safety depot.yaml --keepout depot_keepout.yaml
python benchmarks/orders.py scaling warehouse.yaml
"""

import argparse
import itertools
import math

import jax
import numpy as np
import simpy

from jaxwh.reports.sources import open_sources
from jaxwh.reports.warehouse.shifts import play_shifts
from jaxwh.reports.warehouse.sizing import measure_shifts
from jaxwh.reports.warehouse.sizing_result import Shifts

KEY = jax.random.key(1000)
HANDLING, ROBOTS = 30.0, 4
PICKS, DROPS = [(3, y) for y in (3, 9, 15)], [(29, y) for y in (3, 9, 15)]
PARKING = [(x, 17) for x in (12, 14.5, 17, 19.5)]
OPEN_FLOOR = {
    "map": "\n".join(["." * 32] * 18),
    "num_pedestrians": 0,
    "num_forklifts": 0,
    "num_robots": ROBOTS,
    "work": {
        "orders_per_hour": 50,
        "stations": [
            {"name": f"{role} {at}", "at": list(at), "role": role, "handling_seconds": HANDLING}
            for role, places in (("pick", PICKS), ("drop", DROPS))
            for at in places
        ],
        "parking": [list(at) for at in PARKING],
    },
}


def record(run, params, shifts, minutes):
    """The states and the infos of some shifts, with leaves [ticks, shifts, ...]."""
    ticks = play_shifts(run.env, params, run.policy, KEY, shifts)
    rows = [each[:2] for each in itertools.islice(ticks, round(6 * minutes))]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *rows)


def one_robot(run, shifts, minutes):
    """One robot's orders an hour: simulated, and by hand from the lengths of the same trips."""
    params = run.params.replace(active_robots=1, orders_per_hour=0.0)
    states, infos = record(run, params, shifts, minutes)
    site, orders, simulated, by_hand = run.env.unwrapped.site, 0, 0.0, 0.0
    handling = np.array([station.handling_seconds for station in site.work.stations])
    for shift in range(shifts):
        first, *_, last = done = np.flatnonzero(infos["orders"][:, shift, 0])
        serving = states.jobs.serving[first - 1 : last, shift, 0]
        starts = serving & ~np.r_[False, serving[:-1]]
        visits = states.jobs.station[first - 1 : last, shift, 0][starts]
        by_hand += site.between[visits[:-1], visits[1:]].sum() / params.top_speed
        by_hand += handling[visits[1:]].sum()
        simulated += (states.time[last, shift] - states.time[first, shift]) / 20
        orders += len(done) - 1
    return 3600 * orders / simulated, 3600 * orders / by_hand


def queueing_model(orders, starts, params, end):
    """A SimPy model of the open floor. Robots are points that drive in straight lines.

    `orders` are (arrival time, pick, drop). It returns the completed orders' lead times, and the
    robot-seconds with an order.
    """
    # A stop costs the time to brake and start again, and to turn round.
    speed = params.top_speed
    stop = speed / params.wheel_acceleration + math.pi / params.top_turn_rate
    clock, places = simpy.Environment(), np.array(PICKS + DROPS, float)
    stations = [simpy.Resource(clock) for _ in places]
    idle = {}  # for each idle robot, since when and from where it has been driving to its bay
    bays, fleet, leads, spells = {}, simpy.Resource(clock, len(starts)), [], []

    def park(robot, at):
        free = [x for x in PARKING if x not in bays.values()]
        idle[robot], bays[robot] = (clock.now, at), min(free, key=lambda x: math.dist(x, at))

    def position(robot):
        (since, at), bay = idle[robot], np.array(bays[robot])
        return at + (bay - at) * min(speed * (clock.now - since) / math.dist(at, bay), 1)

    def visit(at, station):
        """Drive there, wait 4 m short of it if it is taken, and be handled."""
        yield clock.timeout(max(math.dist(at, places[station]) - 4, 0) / speed)
        with stations[station].request() as turn:
            yield turn
            yield clock.timeout(4 / speed + stop + HANDLING)

    def fulfil(arrival, pick, drop):
        yield clock.timeout(arrival)
        with fleet.request() as granted:
            yield granted
            robot = min(idle, key=lambda x: math.dist(position(x), places[pick]))
            at, spell = position(robot), [clock.now, end]
            del idle[robot], bays[robot]
            spells.append(spell)
            yield from visit(at, pick)
            yield from visit(places[pick], drop)
            spell[1] = clock.now
            leads.append(clock.now - arrival)
            park(robot, places[drop])

    for robot, at in enumerate(np.array(starts, float)):
        park(robot, at)
    for order in orders:
        clock.process(fulfil(*order))
    clock.run(end)
    return leads, sum(last - first for first, last in spells)


def against_simpy(run, load, shifts, minutes):
    """The utilisation and the mean lead time, as pairs of ours and SimPy's on the same orders.

    The `load` is the order rate as a fraction of the SimPy model's capacity.
    """
    params, end, draws = run.params, 60 * minutes, np.random.default_rng(0)
    backlog = [(0, pick, len(PICKS) + drop) for pick, drop in draws.integers(3, size=(2000, 2))]
    capacity = len(queueing_model(backlog, PICKS + DROPS[:1], params, 36_000)[0]) / 10
    params = params.replace(orders_per_hour=load * capacity)
    states, infos = record(run, params, shifts, minutes)
    leads, busy = [], 0.0
    for shift in range(shifts):
        # An order that is dispatched at once never shows on the board, so read it from its robot.
        jobs = jax.tree.map(lambda x, shift=shift: x[:, shift].ravel(), states.jobs)
        numbers, first = np.unique(jobs.order, return_index=True)
        orders = zip(
            *(x[first[numbers >= 0]] for x in (jobs.placed, jobs.station, jobs.drop)), strict=True
        )
        starts = np.c_[states.robots.x[0, shift], states.robots.y[0, shift]]
        more, seconds = queueing_model(orders, starts, params, end)
        leads, busy = leads + more, busy + seconds
    utilisation = (states.jobs.order >= 0).mean(), busy / (shifts * ROBOTS * end)
    return utilisation, (infos["lead_seconds"].sum() / infos["orders"].sum(), np.mean(leads))


def models(policy):
    (run,) = open_sources([policy], OPEN_FLOOR)
    print("one robot: {:.2f} orders an hour, and {:.2f} by hand".format(*one_robot(run, 8, 20)))
    for load in (0.5, 0.85):
        utilisation, lead = against_simpy(run, load, 8, 90)
        print(
            f"load {load:.0%}: utilisation {utilisation[0]:.1%} (SimPy {utilisation[1]:.1%}), "
            f"mean lead time {lead[0]:.1f} s (SimPy {lead[1]:.1f} s)"
        )


def safety(policy, world):
    """16 robots for 100 robot-hours, with the default stations and then with no handling."""
    (run,) = open_sources([policy], world | {"work": None, "num_robots": 16})
    for scale in (1.0, 0.0):
        params = run.params.replace(handling_scale=scale)
        each = measure_shifts(run.env, params, run.policy, KEY, 5, Shifts(0, 75)).episodes
        hits = {name: int(x.sum()) for name, x in each.items() if name.startswith("hit_")}
        print(
            f"handling {30 * scale:g} s: {each['robot_seconds'].sum() / 3600:.0f} robot-hours, "
            f"{each['orders'].sum():,.0f} orders (by shift {each['orders']}), {hits}, "
            f"{each['deadlocks'].sum():.0f} deadlocks, longest standstill "
            f"{each['longest_standstill'].max():.0f} s, {each['jams'].sum():.0f} jams, longest jam "
            f"{each['longest_jam'].max():.0f} s",
            flush=True,
        )


def scaling(policy, world):
    """The rate of 32 robots with no handling, against 32 times that of one."""
    rates = []
    for robots, shifts, minutes in ((1, 64, 40), (32, 4, 40)):
        settings = world | {"handling_scale": 0.0, "num_robots": robots}
        (run,) = open_sources([policy], settings)
        played = measure_shifts(run.env, run.params, run.policy, KEY, shifts, Shifts(3, minutes))
        rates.append(rate := played.figures["orders_per_hour"])
        print(f"{robots}: {rate.value:,.1f} ({rate.low:,.1f} to {rate.high:,.1f}) orders an hour")
    print(f"{rates[1].value / (32 * rates[0].value):.1%} of linear")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["models", "safety", "scaling"])
    parser.add_argument("map", nargs="?")
    parser.add_argument("--keepout")
    parser.add_argument("--policy", default="pretrained:navigator+stop")
    args = parser.parse_args()
    if args.check == "models":
        models(args.policy)
    else:
        globals()[args.check](args.policy, {"map": args.map, "keepout": args.keepout})
