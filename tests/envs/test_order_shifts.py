"""Shifts of `WarehouseOrders-v0`, against hand calculations, a SimPy model and its own rules."""

import importlib
import json
from pathlib import Path

import numpy as np
import pytest
from order_sites import EMPTY, ROOMS, WORK
from PIL import Image

import jaxwh
from jaxwh.envs.warehouse import Hit
from jaxwh.envs.warehouse.orders import queue
from jaxwh.envs.warehouse.orders.types import Task
from jaxwh.envs.warehouse.world import drive
from jaxwh.reports.warehouse.sizing import measure_shifts
from jaxwh.reports.warehouse.sizing_result import Shifts


@pytest.fixture(scope="module")
def checks():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        yield importlib.import_module("orders")


@pytest.fixture(scope="module")
def open_floor(checks):
    return jaxwh.load("pretrained:navigator", **checks.OPEN_FLOOR)


@pytest.fixture(scope="module")
def rooms():
    return jaxwh.load("baseline:orca", map=ROOMS, work=WORK, num_robots=4, num_beams=1, **EMPTY)


@pytest.fixture(scope="module")
def shifts(checks, rooms):
    """Twenty minutes in the two rooms, with an order always waiting."""
    return checks.record(rooms, rooms.params, 2, 20)


def test_one_robot_works_at_the_rate_of_the_hand_calculation(checks, open_floor):
    simulated, by_hand = checks.one_robot(open_floor, 4, 10)
    assert simulated == pytest.approx(by_hand, rel=0.03)


@pytest.mark.parametrize("load", [0.5, 0.85])
def test_utilisation_and_lead_time_agree_with_a_queueing_model(checks, open_floor, load):
    for ours, theirs in checks.against_simpy(open_floor, load, 4, 25):
        assert ours == pytest.approx(theirs, rel=0.1)


def test_littles_law_holds_and_every_order_is_counted_once(checks, rooms):
    params = rooms.params.replace(orders_per_hour=100.0)
    states, infos = checks.record(rooms, params, 2, 20)
    open_now = queue.waiting(states.orders) + (states.jobs.order >= 0).sum(-1)
    np.testing.assert_array_equal(states.orders.arrived.count, open_now + states.orders.completed)
    np.testing.assert_array_equal(infos["orders"].sum(-1).cumsum(0), states.orders.completed)
    for shift in range(2):
        time, robot = np.nonzero(infos["orders"][:, shift])
        done = states.jobs.order[time - 1, shift, robot]
        left = np.r_[states.jobs.order[-1, shift], states.orders.number[-1, shift]]
        assert sorted([*done, *left[left >= 0]]) == list(
            range(states.orders.posted.count[-1, shift])
        )

    played = measure_shifts(rooms.env, params, rooms.policy, checks.KEY, 2, Shifts(5, 15))
    figures = {name: x.value for name, x in played.figures.items()}
    in_the_system = figures["orders_per_hour"] / 3600 * figures["mean_lead_seconds"]
    assert figures["mean_orders_open"] == pytest.approx(in_the_system, rel=0.08)
    leads = infos["lead_seconds"][6000:][infos["orders"][6000:] > 0]
    assert figures["p95_lead_seconds"] == pytest.approx(np.quantile(leads, 0.95))


def test_robots_take_turns_in_a_corridor_and_never_touch(shifts):
    states, infos = shifts
    assert not (infos["hit"] == Hit.ROBOT).any()
    inside = abs(states.robots.x - 9) < 1.5
    eastwards = np.array([True, True, False, False, True])[np.minimum(states.dock, 4)]
    is_bound = inside & (states.dock < 4)
    assert not ((is_bound & eastwards).any(-1) & (is_bound & ~eastwards).any(-1)).any()
    assert (states.permits.place > 0).any()
    # Every robot completes orders in each half of each shift.
    assert infos["orders"].reshape(2, -1, 2, 4).sum(1).min() > 0


def test_a_station_serves_one_robot_at_a_time_for_its_handling_time(shifts, rooms):
    work, robots = shifts[0].jobs, shifts[0].robots
    serving = work.serving[..., None] & (work.station[..., None] == np.arange(5))
    assert serving.sum(2).max() == 1
    x, y = np.moveaxis(rooms.env.unwrapped.site.docks[work.station], -1, 0)
    assert np.hypot(robots.x - x, robots.y - y)[work.serving].max() < 0.7
    handled = (work.serving & (work.task == Task.DROP)).sum() / 20
    assert 4 <= handled / shifts[1]["orders"].sum() < 4.7  # with the time to stop


def test_speed_limits_and_batteries_are_obeyed(shifts):
    robots, work = shifts[0].robots, shifts[0].jobs
    speed, in_zone = abs(drive.speed(robots)), abs(robots.x - 13) < 0.9
    assert 0.55 < speed[in_zone].max() < 0.61 and speed.max() > 1.4
    assert 0.3 < work.charge.min() < 0.5 and work.charge.max() <= 0.9 + 1e-6
    at_charger = work.serving & (work.task == Task.CHARGE)
    working = ~at_charger & ~work.parked
    assert at_charger.sum() / working.sum() == pytest.approx(0.03 / 0.25, rel=0.2)


def test_a_collided_robot_stays_where_it_is_until_it_is_recovered(checks, rooms):
    params = rooms.params.replace(wheel_imbalance=0.45, recovery_seconds=10.0)
    states, infos = checks.record(rooms, params, 2, 5)
    collisions = np.argwhere(infos["collided"][:-210])
    assert len(collisions)
    for time, shift, robot in collisions:
        down = np.s_[time : time + 200, shift, robot]
        assert np.ptp(states.robots.x[down]) == 0 and not states.in_service[down].any()
        assert states.downtime[time + 200, shift, robot] == 0
        assert (
            states.jobs.order[time + 199, shift, robot] == states.jobs.order[time, shift, robot]
            or (states.jobs.serving[time, shift, robot])
        )


def test_the_fleet_command_finds_the_fleet_of_the_hand_calculation(jaxwh_says, checks, tmp_path):
    """An order takes 96 s, so a robot completes 37 an hour."""
    (tmp_path / "hall.txt").write_text(checks.OPEN_FLOOR["map"])
    (tmp_path / "work.yaml").write_text(json.dumps(checks.OPEN_FLOOR["work"]))
    words = "fleet hall.txt pretrained:navigator --work work.yaml --minutes 8 --episodes 4 --json"
    words += " --no-protective-stop --out sizes.png --set num_pedestrians=0 num_forklifts=0"
    status, said, _ = jaxwh_says(*words.split())
    result = json.loads(said)
    assert (status, result["robots_needed"], result["settings"]["num_pedestrians"]) == (0, 2, 0)
    assert result["answer"].startswith("You need 2 robots for 50 orders an hour")
    rates = {row["robots"]: row["orders_per_hour"] for row in result["results"]}
    assert rates == pytest.approx({1: 37, 2: 73}, rel=0.1)
    assert [row["robots"] for row in result["at_target_rate"]] == [2, 3]
    assert Image.open(tmp_path / "sizes.png").width > 1000
