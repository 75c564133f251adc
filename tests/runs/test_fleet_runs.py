"""A fleet through the commands."""

import jax
import numpy as np
import pytest
from small_run import configured

import jaxwh
from jaxwh.config.resolve import resolve

FLEET = "WarehouseFleet-v0"
PLAIN = {"num_pedestrians": 0, "num_forklifts": 0, "layouts": "fixed"}


@pytest.mark.parametrize(("robots", "floors"), [(1, 1024), (8, 128), (24, 32), (64, 16)])
def test_the_preset_keeps_to_about_as_many_robots(robots, floors):
    config = resolve(FLEET, {"num_robots": robots, "layouts": "fixed"})
    assert (
        config.learner.num_envs == floors and config.trainer()[0].config.num_envs == floors * robots
    )


def test_a_run_from_the_navigator_has_the_fleets_defaults_and_its_network():
    config = configured(FLEET, init_from="pretrained:navigator")
    assert (config.learner.num_envs, config.learner.hidden_sizes) == (128, (192, 128, 64))
    assert (config.settings["max_steps_in_episode"], config.settings["waypoint"]) == (2400, 1.2)


def test_robots_that_cannot_move_are_waiting_and_then_deadlocked():
    env, params = jaxwh.make(FLEET, num_robots=2, max_steps_in_episode=300, **PLAIN)
    played = jaxwh.assess(env, params, lambda key, obs: np.zeros((2, 2)), jax.random.key(0), 2)
    figures = {name: x.value for name, x in played.figures.items()}
    assert figures["waiting_rate"] == pytest.approx(1) and figures["deliveries_per_hour"] == 0
    assert figures["deadlock_rate"] == pytest.approx(1, abs=0.01)
    assert sum(played.waits.values()) == pytest.approx(2 * 2 * 15)
