"""What a robot and the preset's nearness mean for settings that come from another run."""

from pathlib import Path

import jax
import numpy as np
import pytest
from own_parts import Wide
from small_run import configured, requested
from toys import Walk

import jaxwh
from jaxwh.config.resolve import resolve
from jaxwh.runs.fine_tuning import first_arrays
from jaxwh.runs.planning import Request, configure, read_request
from jaxwh.wrappers import ActionRepeat, Reciprocal

ID, RELEASED = "WarehouseLidar-v0", Path(__file__).parent / "released"
HELD = ActionRepeat(Walk(), 2)


def test_each_robot_of_a_sweep_from_a_record_has_its_own_figures():
    record = RELEASED / "format-7" / "run.json"
    request, swept = read_request(ID, [record], over=["robot=jackal,turtlebot4"])
    made = [configure(ID, request | Request({"robot": x})).made[1] for x in swept["robot"]]
    assert [(x.top_speed, x.max_steps_in_episode) for x in made] == [(2, 1000), (0.31, 4900)]


def test_a_robot_file_is_relative_to_the_settings_file(tmp_path):
    (tmp_path / "cart.yaml").write_text("radius: 0.2")
    for name, radius in (("cart.yaml", 0.2), ("turtlebot4", 0.171)):
        (path := tmp_path / "settings.yaml").write_text(f"robot: {name}\nlayouts: fixed")
        config = requested(ID, [path])
        assert config.env().chassis.radius == radius


def test_a_policy_is_not_given_a_robot_that_reads_its_actions_otherwise():
    with pytest.raises(ValueError, match="gives cmd_vel, but this robot takes wheel speeds"):
        jaxwh.load(RELEASED / "format-7", robot="default")


def test_only_the_presets_own_network_reads_nearness():
    def aid(**changes):
        return resolve(ID, {"layouts": "fixed", **changes}).aids.reciprocal

    assert (aid(), aid(encoder=Wide()), aid(algo="own_parts:A2C")) == ("lidar", "", "")
    env, params = jaxwh.make(ID, layouts="fixed", num_pedestrians=0, num_forklifts=0)
    plain, near = (x.reset(jax.random.key(0), params)[0] for x in (env, Reciprocal(env, "lidar")))
    np.testing.assert_allclose(near["lidar"] * plain["lidar"], 1, rtol=1e-6)


def test_an_older_run_keeps_its_network_under_todays_preset():
    changes = {"init_from": RELEASED / "format-1", "preset": ID}
    config = configured(ID, **changes)
    assert config.aids.reciprocal == "" and first_arrays(config)[0]
    with pytest.raises(ValueError, match=r"trained with aids\.reciprocal=''"):
        first_arrays(configured(ID, **changes, **{"aids.reciprocal": "lidar"}))


def test_a_run_on_an_env_that_has_wrappers_of_its_own_leaves_their_work_to_it(tmp_path):
    sizes = {"ppo.total_steps": 64, "ppo.num_envs": 4, "ppo.num_steps": 8, "ppo.num_minibatches": 1}
    run = jaxwh.train(f"{__name__}:HELD", tmp_path, settings=sizes)
    assert run.env is HELD and not jax.tree.leaves(run.policy.init(jax.random.key(0)))
