"""`pretrained:navigator` is taken wherever a run is, and drives with any scan that it should."""

import json
import math
import re
import warnings
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest
from small_run import configured

import jaxwh
from jaxwh.config.parse import parse_values
from jaxwh.core.errors import InputError
from jaxwh.core.registry import default_settings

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
    going_on = {"init_from", "ppo.total_steps", "aids.shaping_weight", "aids.penalty_anneal"}
    assert {name for name in preset if ours[name] != preset[name]} == going_on | given.keys()


def test_it_solves_the_scenarios(jaxwh_says):
    status, out, _ = jaxwh_says(
        "eval", NAME, "--episodes", 180, "--set", "layouts=scenarios", "--json"
    )
    floors = json.loads(out)["floors"]
    assert status == 0 and len(floors) == 6 and sum(x["episodes"] for x in floors.values()) == 180
    assert min(x["delivery_rate"] for x in floors.values()) > 0.8


def test_it_passes_a_door_with_a_fine_scan_of_270_degrees():
    lidar = jaxwh.Lidar(num_beams=270, fov=1.5 * math.pi)
    empty = {"map": DOOR, "cell_size": 0.4, "num_pedestrians": 0, "num_forklifts": 0}
    with warnings.catch_warnings(action="error"):
        run = jaxwh.load(NAME, robot=jaxwh.Robot(lidar=lidar), **empty)
    assert jaxwh.evaluate(run.env, run.params, run.policy, KEY, 32)["delivery_rate"] > 0.9


@pytest.mark.parametrize("lidar", [{"fov": math.pi}, {"num_beams": 12}])
def test_a_scan_that_is_too_narrow_or_coarse_is_refused(lidar):
    with pytest.raises(InputError, match="needs a scan of the 264 degrees ahead"):
        jaxwh.load(NAME, layouts="fixed", robot=jaxwh.Robot(lidar=jaxwh.Lidar(**lidar)))


def test_exported_it_reads_a_missing_rear_as_it_did_in_training(tmp_path):
    run = jaxwh.load(NAME, layouts="fixed")
    jaxwh.export_onnx(run, tmp_path / "a.onnx", ros=True)
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")

    def command(ranges, angles):
        inputs = {"ranges": [ranges], "angles": angles, "goal": [[1.2, 0]], "velocity": [[0, 0]]}
        inputs["memory"] = np.zeros((1, session.get_inputs()[-1].shape[1]))
        return session.run(None, {k: np.float32(x) for k, x in inputs.items()})[0][0]

    angles = np.radians(np.arange(-180, 180, 0.5) + 0.1)
    ranges, ahead = np.full(len(angles), 2.5), abs(angles) <= math.radians(135)
    narrow, open_behind = ranges[ahead], np.where(abs(angles) < math.radians(143), ranges, np.inf)
    assert command(narrow, angles[ahead])[0] > 0.3
    np.testing.assert_allclose(
        command(narrow, angles[ahead]), command(open_behind, angles), atol=1e-5
    )
    half = abs(angles) <= math.pi / 2
    assert not command(ranges[half], angles[half]).any()


def test_beams_outside_the_visible_angle_read_the_range():
    env, params = jaxwh.make("WarehouseLidar-v0", layouts="fixed", num_beams=8, lidar_range=50.0)
    whole, part = (
        env.reset(KEY, params.replace(lidar_visible_angle=x))[0]["lidar"] for x in (7.0, math.pi)
    )
    assert whole.max() < 50
    np.testing.assert_array_equal(part, np.where(abs(np.arange(8) - 4) > 2, 50, whole))


def test_training_on_from_it_is_a_short_run_on_ones_own_floor(navigator, tmp_path):
    small = {
        "ppo.num_envs": 8,
        "ppo.num_minibatches": 1,
        "ppo.num_steps": 4,
        "ppo.total_steps": 128,
    }
    settings = small | {"map": DOOR, "cell_size": 0.4, "ppo.learning_rate": 0.0}
    with warnings.catch_warnings(action="error"):
        run = jaxwh.train("WarehouseLidar-v0", tmp_path, init_from=NAME, settings=settings)
    assert run.config.init_from[:3] == (NAME, navigator.trained_updates, navigator.weights_sha256)
    assert not run.config.aids.mix and run.config.aids.randomize == navigator.config.aids.randomize
    usual = configured("WarehouseLidar-v0", init_from=navigator.path)
    assert usual.learner.total_steps == 25_000_000 and usual.learner.learning_rate == 3e-4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["eval", "pretrained:navigater"], "did you mean 'navigator'"),
        (["render", "pretrained:", "--out", "a.png"], "pretrained policy"),
        (["eval", NAME, "--report"], "no folder to write in"),
        (["train", "WarehouseLidar-v0", "--out", NAME, "--resume"], "--init-from"),
        (["eval", NAME, "--set", "robot=jackal"], "takes cmd_vel"),
    ],
)
def test_faults_are_named(jaxwh_says, words, message):
    status, _, err = jaxwh_says(*words)
    assert status == 2 and message in err
