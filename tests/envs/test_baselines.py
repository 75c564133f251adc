"""The scripted drivers, and the scenarios that tell them apart."""

import functools

import jax
import numpy as np
import pytest

import jaxwh
from jaxwh.envs.warehouse import baselines
from jaxwh.envs.warehouse.floors.scenarios import SCENARIOS
from jaxwh.envs.warehouse.types import Hit
from jaxwh.wrappers import WithState

KEY = jax.random.key(0)
NUMBERS = np.arange(6).repeat(20)


@functools.cache
def in_scenarios(driver):
    cast = {"num_pedestrians": 4, "num_forklifts": 1, "only_layout": NUMBERS}
    env, params = jaxwh.make("WarehouseLidar-v0", layouts="scenarios", **cast)
    played = jaxwh.assess(WithState(env), params, driver(env), KEY, len(NUMBERS))
    return {name: played.where(number == NUMBERS).episodes for number, name in enumerate(SCENARIOS)}


@pytest.mark.parametrize(
    ("name", "hit"),
    [
        ("blind corner", Hit.FORKLIFT),
        ("head-on", Hit.FORKLIFT),
        ("blocked aisle", Hit.PALLET),
        ("stepping out", Hit.PEDESTRIAN),
        ("standing group", Hit.PEDESTRIAN),
        ("overtaking", Hit.PEDESTRIAN),
    ],
)
def test_each_scenario_catches_the_follower_out_and_the_planner_solves_it(name, hit):
    assert (in_scenarios(baselines.route_follower)[name]["hit"] == hit).mean() >= 0.7
    assert in_scenarios(baselines.full_state_planner)[name]["delivered"].mean() >= 0.9


def test_the_route_leads_through_the_blocked_aisle():
    assert not in_scenarios(baselines.route_follower)["blocked aisle"]["delivered"].any()
    # The way through the gap is under 20 m, and that by another aisle is longer.
    assert in_scenarios(baselines.full_state_planner)["blocked aisle"]["metres"].max() < 20


def test_the_planners_rank_as_their_knowledge_does():
    env, params = jaxwh.make("WarehouseLidar-v0", layouts="test")
    reactive = jaxwh.evaluate(env, params, baselines.reactive_planner(env), KEY, 150)
    ceiling = jaxwh.evaluate(WithState(env), params, baselines.full_state_planner(env), KEY, 150)
    assert 0.85 < reactive["delivery_rate"] < ceiling["delivery_rate"]
    assert ceiling["delivery_rate"] >= 0.97


def test_a_driver_without_what_it_reads_says_so():
    env, params = jaxwh.make("Warehouse-v0", lidar=False, layouts="fixed")
    with pytest.raises(ValueError, match="needs the lidar"):
        jaxwh.evaluate(env, params, baselines.reactive_planner(env), KEY, 1)
    with pytest.raises(ValueError, match="WithState"):
        jaxwh.evaluate(env, params, baselines.full_state_planner(env), KEY, 1)
