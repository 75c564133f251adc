"""The search for the smallest fleet, on made-up capacities."""

from types import SimpleNamespace

import numpy as np
import pytest

from jaxwh.envs.warehouse.orders.work import Place, Station, Work
from jaxwh.reports.intervals import quantile
from jaxwh.reports.warehouse import fleet_search
from jaxwh.reports.warehouse.order_measures import OrdersAssessment

NOISE = np.array([-1, 0, 0, 1])
WORK = Work((Station("a", (1, 2)), Station("b", (3, 4))))
ENV = SimpleNamespace(site=SimpleNamespace(work=WORK, section_places=np.array([[5, 6], [7, 8.0]])))


class Shifts(dict):
    def __missing__(self, name):
        return np.ones(len(NOISE))


def tried(capacity, rate, first, most=64, reserved=0.3, held=0.0):
    """The sizes that the search measures, each with four shifts of an hour."""
    found = {}

    def measure(size):
        assert size not in found and 1 <= size <= most
        hour = np.full(4, 3600.0)
        each = Shifts(orders=capacity(size) + NOISE, seconds=hour, robot_seconds=size * hour)
        each["seconds_reserved"] = np.outer(hour, [0.1, reserved])
        each["seconds_held"] = np.outer(size * hour, [0, held])
        found[size] = OrdersAssessment({}, each, waits={(0, 2, 2): 1.0, (0, 18, 4): 9.0})
        return found[size]

    fleet_search.search(measure, rate, first, most)
    return found


@pytest.mark.parametrize("first", [1, 5, 20, 64])
@pytest.mark.parametrize("rate", [10, 119.5, 400, 900])
def test_the_search_agrees_with_trying_every_size(first, rate):
    def capacity(size):
        return 30 * size / (1 + (size / 70) ** 2)

    wanted = min(size for size in range(1, 65) if capacity(size) - 1.3 > rate)
    found = tried(capacity, rate, first)
    assert min(size for size, x in found.items() if fleet_search.meets(x, rate)) == wanted
    assert len(found) <= 11 and (wanted == 1 or wanted - 1 in found)


@pytest.mark.parametrize(
    ("facts", "kind", "at"),
    [
        ({"reserved": 0.99}, "station", (3, 4)),
        ({"held": 0.3}, "passage", (7, 8)),
        ({}, "congestion", (9.25, 2.25)),
        ({"most": 3}, "room", None),
    ],
)
def test_a_capacity_that_levels_off_ends_the_search_with_its_cause(facts, kind, at):
    found = tried(lambda size: min(30 * size, 118), 120, 4, **facts)
    limit = fleet_search.find_limit(ENV, found, facts.get("most", 64))
    assert (limit.kind, limit.at) == (kind, at) and len(found) <= 4


def test_the_interval_of_a_quantile_covers_it_when_shifts_differ():
    draws, groups, covered = np.random.default_rng(0), np.arange(8).repeat(100), []
    for _ in range(300):
        values = 0.6 * draws.normal(size=8)[groups] + 0.8 * draws.normal(size=800)
        _, low, high = quantile(values, groups, 0.95)
        covered.append(low < 1.645 < high)
    assert 0.8 < np.mean(covered) < 0.99


def test_a_fleet_that_is_smaller_than_a_jammed_first_guess_is_found():
    found = tried(lambda size: 30 * size if size <= 10 else 2500 / size, 250, 16)
    assert min(size for size, x in found.items() if fleet_search.meets(x, 250)) == 9


def test_one_charger_keeps_only_eight_robots_working():
    (played,) = tried(lambda size: 600, 700, 20, most=20).values()
    each = {**played.episodes, "seconds_draining": 16 * played.episodes["seconds"]}
    each["lead_seconds"] = np.ones(4)
    each |= dict.fromkeys(("seconds_handling", "seconds_reserved"), np.zeros((4, 3)))
    work = Work(WORK.stations, chargers=(Place("c", (5, 5)),))
    scaled = fleet_search.sustained(OrdersAssessment({}, each), work)
    assert scaled.episodes["orders"].mean() == 300
    assert [x.value for x in scaled.utilisation()] == [0, 0, 1]
