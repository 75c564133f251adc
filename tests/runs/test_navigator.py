"""`pretrained:navigator` is taken wherever a run is, and drives any robot that it should."""

import json
import math
import re
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from small_run import configured

import jaxwh
from jaxwh.config.parse import parse_values
from jaxwh.core.errors import InputError
from jaxwh.core.registry import default_settings
from jaxwh.envs.warehouse.sensors.scans import Resampling
from jaxwh.wrappers.action_repeat import ActionRepeat, split_action_repeat

NAME, KEY = "pretrained:navigator", jax.random.key(0)
# Two rooms, and between them a door of 0.8 m.
_WALL, _OPEN = "...........#...........", "." * 23
DOOR = "\n".join(
    [_WALL, ".E" + _WALL[2:], *[_WALL] * 3, _OPEN, _OPEN, *[_WALL] * 3, _WALL[:-2] + "D.", _WALL]
)


@pytest.fixture(scope="module")
def navigator():
    with warnings.catch_warnings(action="error"):
        return jaxwh.load(NAME)


def test_it_is_small_and_names_no_machines_folder(navigator):
    files = [path for path in navigator.path.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 2_000_000
    assert navigator.finished and navigator.env.waypoint == 1.2
    assert navigator.trained_steps == navigator.metrics[-1]["steps"]
    assert "/" not in navigator.config.init_from.path


def test_it_has_its_presets_settings_but_for_those_that_the_makefile_changes(navigator):
    preset = configured("WarehouseLidar-v0", preset="navigator").flat()
    # A setting that is newer than the run has its default.
    ours = default_settings("WarehouseLidar-v0") | navigator.config.flat()
    recipe = (Path(__file__).parents[2] / "Makefile").read_text()
    given = dict(re.findall(r"((?:ppo|aids)\.\w+)=(\S+)", recipe))
    assert parse_values(given.items(), ours) == {name: ours[name] for name in given}
    going_on = {"init_from", "ppo.total_steps", "aids.penalty_anneal"}
    assert {name for name in preset if ours[name] != preset[name]} == going_on | given.keys()


def test_it_solves_the_scenarios(jaxwh_says):
    status, out, _ = jaxwh_says(
        "eval", NAME, "--episodes", 180, "--set", "layouts=scenarios", "--json"
    )
    floors = json.loads(out)["floors"]
    assert status == 0 and len(floors) == 6 and sum(x["episodes"] for x in floors.values()) == 180
    assert min(x["delivery_rate"] for x in floors.values()) > 0.8


def test_a_robot_passes_a_door_that_it_cannot_turn_in_with_a_fine_scan_of_270_degrees():
    lidar = jaxwh.Lidar(num_beams=135, fov=1.5 * math.pi, x=0.2)
    robot = jaxwh.Robot(length=0.8, width=0.5, top_speed=1, top_turn_rate=1.5, lidar=lidar)
    empty = {"map": DOOR, "cell_size": 0.4, "num_pedestrians": 0, "num_forklifts": 0}
    with warnings.catch_warnings(action="error"):
        run = jaxwh.load(NAME, robot=robot, **empty)
    policy, held = split_action_repeat(run.policy)
    policy = jaxwh.protective_stop(run.env, run.params, policy, period=0.2)
    scores = jaxwh.evaluate(ActionRepeat(run.env, held), run.params, policy, KEY, 16)
    assert scores["delivery_rate"] > 0.9


@pytest.mark.parametrize(
    ("robot", "cause"),
    [
        ({"lidar": jaxwh.Lidar(fov=2)}, "must cover the 180 degrees ahead"),
        ({"lidar": jaxwh.Lidar(fov=4, yaw=1.5)}, "must cover the 180 degrees ahead"),
        ({"lidar": jaxwh.Lidar(num_beams=12)}, "at most 16 degrees apart"),
        ({"length": 1.35, "width": 0.3}, "its length is 1.35 m, and must be at most 1.3"),
        ({"radius": 0.05, "top_speed": 0.1}, "its width is 0.1 m.*its top speed is 0.1 m/s"),
        ({"acceleration": 0.2}, "its acceleration is 0.2 m/s.2, and must be at least 0.4"),
    ],
)
def test_a_robot_outside_the_trained_range_is_refused(robot, cause):
    with pytest.raises(InputError, match=f"{cause}.*--init-from {NAME} --set robot=robot.yaml"):
        jaxwh.load(NAME, layouts="fixed", robot=jaxwh.Robot(**robot))


def test_as_a_policy_of_ones_own_it_is_fitted_to_another_robot_too(navigator):
    mine = jaxwh.Run.from_policy(navigator.env, navigator.params, navigator.policy)
    policy, _ = split_action_repeat(mine.with_settings({"robot": "jackal"}).policy)
    assert policy.fitting.chassis.halves == (0.254, 0.215) and policy.params.top_speed == 2
    with pytest.raises(InputError, match="outside the range"):
        mine.with_settings({"wheel_acceleration": 0.1})


def test_a_policy_that_was_trained_with_a_hidden_rear_takes_a_scan_without_one():
    def resampling(**lidar):
        return Resampling(jaxwh.Lidar(**lidar), jaxwh.Lidar(), 6.0, (4.6, math.tau))

    scan = resampling(num_beams=270, fov=1.5 * math.pi)({"lidar": np.full(270, 2.5, "f")})["lidar"]
    assert (scan[8:57] == 2.5).all() and (scan[:7] == 6).all() and (scan[58:] == 6).all()
    for lidar in ({"fov": math.pi}, {"num_beams": 12}):
        with pytest.raises(InputError, match="needs a scan of the 264 degrees ahead"):
            resampling(**lidar)


def test_beams_outside_the_visible_angle_read_the_range():
    env, params = jaxwh.make("WarehouseLidar-v0", layouts="fixed", num_beams=8, lidar_range=50.0)
    whole, part = (
        env.reset(KEY, params.replace(lidar_visible_angle=x))[0]["lidar"] for x in (7.0, math.pi)
    )
    assert whole.max() < 50
    np.testing.assert_array_equal(part, np.where(abs(np.arange(8) - 4) > 2, 50, whole))


def test_training_on_from_it_is_a_short_run_with_ones_own_robot_and_floor(navigator, tmp_path):
    small = {
        "ppo.num_envs": 8,
        "ppo.num_minibatches": 1,
        "ppo.num_steps": 4,
        "ppo.total_steps": 128,
    }
    settings = small | {"map": DOOR, "cell_size": 0.4, "ppo.learning_rate": 0.0}
    settings["robot"] = jaxwh.Robot(radius=0.25, top_turn_rate=1, acceleration=0.2)
    with warnings.catch_warnings(action="error"):
        run = jaxwh.train("WarehouseLidar-v0", tmp_path, init_from=NAME, settings=settings)
    assert run.config.init_from[:3] == (NAME, navigator.trained_updates, navigator.weights_sha256)
    assert not run.config.aids.mix and run.config.aids.randomize == navigator.config.aids.randomize
    assert jaxwh.load(run.path, wheel_slip=0.05).params.acceleration == 0.2  # its own robot
    usual = configured("WarehouseLidar-v0", init_from=navigator.path)
    assert usual.learner.total_steps == 25_000_000 and usual.learner.learning_rate == 2e-4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["eval", "pretrained:navigater"], "did you mean 'navigator'"),
        (["render", "pretrained:", "--out", "a.png"], "pretrained policy"),
        (["eval", NAME, "--report"], "no folder to write in"),
        (["train", "WarehouseLidar-v0", "--out", NAME, "--resume"], "--init-from"),
        (["eval", NAME, "--set", "top_speed=0.1"], "--set top_speed=0.1"),
    ],
)
def test_faults_are_named(jaxwh_says, words, message):
    status, _, err = jaxwh_says(*words)
    assert status == 2 and message in err
