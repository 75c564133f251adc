"""A setting takes effect, or is refused, or draws a warning."""

import json
import shutil
import warnings
from pathlib import Path

import pytest
from small_run import FLAGS, SETTINGS

import jaxwh
from jaxwh.runs.planning import read_request


@pytest.fixture
def planned(jaxwh_says, monkeypatch):
    """Runs a command as far as training: the configs that it would train, and its stderr."""
    configs = []

    def stop(members):
        configs.extend(members)
        raise KeyboardInterrupt

    monkeypatch.setattr("jaxwh.runs.group.Single.check", lambda group: stop(group.configs))
    monkeypatch.setattr(
        "jaxwh.runs.sweeping.run_sweep", lambda _, x, *rest: stop(m.config for m in x)
    )

    def planned(command):
        code, _, err = jaxwh_says(*command.split())
        assert code == 130, err
        return [config.flat() for config in configs], err

    return planned


def test_a_repeated_over_adds_its_values(planned):
    configs, _ = planned("sweep CartPole-v1 --seeds 1 --over gravity=1,2 --over gravity=3")
    assert [each["gravity"] for each in configs] == [1, 2, 3]


def test_each_config_file_overrides_those_before_it(planned):
    Path("a.yaml").write_text("gravity: 1\nlength: 2\ntau: 0.5\nover:\n  masscart: [1, 2]")
    Path("b.json").write_text('{"length": 3, "masscart": 4, "over": {"tau": [0.1, 0.2]}}')
    configs, err = planned("sweep CartPole-v1 --seeds 1 --config a.yaml --config b.json")
    values = [[each[k] for k in ("gravity", "length", "masscart", "tau")] for each in configs]
    assert values == [[1, 3, 4, 0.1], [1, 3, 4, 0.2]] and "warning" not in err


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        ("sweep CartPole-v1 --over length=1,2 --set aids.randomize=length=1..3", "length has no"),
        (
            "train CartPole-v1 --set length=1 aids.randomize=length=1..3",
            "aids.randomize samples it",
        ),
        ("train CartPole-v1 --set aids.randomize=tau=1..3,tau=2..4", "gives tau twice"),
        ("sweep CartPole-v1 --over ppo.initial_std=0.1,1", "the actions are discrete"),
        ("train CartPole-v1 --set aids.frame_differences=true", "aids.frame_stack is 1"),
        ("train CartPole-v1 --set aids.shaping_anneal=0.5", "shaping weights are equal"),
        ("train CartPole-v1 --set ppo.conv_channels=8", "no image is observed"),
        ("train CartPole-v1 --set ppo.entropy_decay=1", "ppo.entropy_coef is 0"),
        ("train Bandit-v0 --set ppo.activation=relu", "no hidden layer"),
        ("train WarehouseLidar-v0 --set num_forklifts=0 forklift_speed=1", "num_forklifts is 0"),
        ("train Warehouse-v0 --set depth_range=5", "depth is off"),
        ("train Warehouse-v0 --set lidar=false lidar_visible_angle=3", "lidar is off"),
        ("train CartPole-v1 --set gravity=1 gravity=2", "gravity is set twice; the last, 2,"),
        ("train CartPole-v1 --seed 1 --seed 2", "--seed is given twice; the last, 2,"),
    ],
)
def test_a_setting_that_can_do_nothing_draws_one_warning(planned, command, warning):
    _, err = planned(command)
    assert warning in err and err.count("warning") == 1


@pytest.mark.parametrize(
    "command",
    [
        "sweep CartPole-v1 --over aids.frame_stack=1,2 aids.frame_differences=true,false",
        "sweep Pendulum-v1 --over ppo.initial_std=0.1,1",
        "train CartPole-v1 --set ppo.initial_std=1 gravity=2 gravity=2",
        "train Warehouse-v0",
    ],
)
def test_one_that_can_draws_none(planned, command):
    assert "warning" not in planned(command)[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sweep CartPole-v1 --over seed=1,2", "--seeds N"),
        ("train CartPole-v1 --set seed=1", "give --seed"),
        ("train CartPole-v1 --set gravity=1e39", "gravity must fit in a float32"),
        ("sweep CartPole-v1 --over length=1,1e-50", "length must fit in a float32"),
        ("render CartPole-v1 --out a.gif --set gravity=1e39", "gravity must fit in a float32"),
        ("render CartPole-v1 --out a.gif --checkpoint 3", "is for a run folder"),
        ("map a.txt --set map=b.txt", "cannot name another"),
    ],
)
def test_one_that_cannot_be_used_is_refused(jaxwh_says, tmp_path, command, message):
    code, _, err = jaxwh_says(*command.split())
    assert code == 2 and message in err and not any(tmp_path.iterdir())


def test_eval_every_longer_than_the_run_draws_a_warning(jaxwh_says):
    _, _, err = jaxwh_says("train", "CartPole-v1", "--eval-every", 41, *FLAGS)
    assert "eval_every is 41 updates and the run has 40" in err


def test_a_run_named_like_an_id_is_what_render_draws(jaxwh_says):
    jaxwh.train("CartPole-v1", "a", settings=SETTINGS)
    shutil.copytree("a", "CartPole-v1")
    for name in ("a", "CartPole-v1"):
        _, _, err = jaxwh_says("render", name, "--out", f"{name}.png")
    assert Path("a.png").read_bytes() == Path("CartPole-v1.png").read_bytes() and "the run" in err


def test_a_param_too_large_is_refused_for_scoring_but_a_run_that_has_it_opens(jaxwh_says):
    jaxwh.train("CartPole-v1", "a", settings=SETTINGS)
    assert jaxwh_says("eval", "a", "--set", "gravity=1e39")[0] == 2
    record = json.loads(Path("a/run.json").read_text())
    record["config"]["settings"]["x_threshold"] = 1e39  # as a release let one train
    Path("a/run.json").write_text(json.dumps(record))
    assert jaxwh.load("a").params.x_threshold == 1e39


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ppo:\n  normalize_rewards: no\n  critic_sees_state: On", [False, True]),
        ("map:\nkeepout: ''\ncell_size: ~\naids.randomize:", [None, None, None, {}]),
        ("aids:\n  penalties: {time: 1e-2, collision: 3}", [{"time": 0.01, "collision": 3}]),
        ("aids.penalties: time=1e-2, collision=3", [{"time": 0.01, "collision": 3}]),
        (
            "aids.randomize:\n  wheel_slip: [0, .1]\n  action_delay: 0..2",
            [{"wheel_slip": (0, 0.1), "action_delay": (0, 2)}],
        ),
        ("aids.randomize: {wheel_slip: [0., 1.]}", [{"wheel_slip": (0, 1)}]),
        (
            "aids.mix: {a: no, b: 'm:K(a=1, b=2)', c: [1, 2]}",
            [{"a": False, "b": "m:K(a=1, b=2)", "c": (1, 2)}],
        ),
        ("aids.mix: {layouts: test, num_forklifts: 0}", [{"layouts": "test", "num_forklifts": 0}]),
        ("top_speed:\t1\t# slow\nppo.hidden_sizes:\t[8,\t8]\t\n", [1, (8, 8)]),
        ("map: a.yaml\nkeepout: b.yaml", ["site/a.yaml", "site/b.yaml"]),
    ],
)
def test_a_config_as_people_type_it(jaxwh_says, text, expected):
    Path("site").mkdir()
    Path("site/run.yaml").write_text(text)
    changes = read_request("WarehouseLidar-v0", [Path("site/run.yaml")])[0].values
    assert list(changes.values()) == expected


def test_an_empty_config_draws_a_warning(planned):
    Path("a.yaml").touch()
    assert "a.yaml has no settings" in planned("train CartPole-v1 --config a.yaml")[1]


@pytest.mark.parametrize("name", ["a.yaml", "a.json"])
def test_a_config_in_another_encoding_is_told_which_to_use(jaxwh_says, name):
    Path(name).write_text('{"layout": "é"}', "cp1252")
    assert "encoding set to UTF-8" in jaxwh_says("train", "Maze-v0", "--config", name)[2]


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"dock_radius": 100.0}, "deliver on its first step"),
        ({"dock_radius": 100.0, "map": ("." * 20 + "\n") * 4}, "deliver on its first step"),
        ({"top_speed": 0.26}, "time limit of 1,000 steps is 13 m.*raise max_steps_in_episode"),
        ({"top_speed": 0.26, "map": ("." * 60 + "\n") * 4}, "raise max_steps_in_episode"),
        ({"dock_radius": 0.1, "map": "E...\n....\n", "docks": (3.9, 1)}, "where the robot fits"),
        ({"num_pedestrians": 0, "pause_rate": 1.0}, "pause_rate has no effect"),
    ],
)
def test_params_that_leave_no_task_draw_a_warning(settings, warning):
    with pytest.warns(UserWarning, match=warning):
        jaxwh.make("WarehouseLidar-v0", **settings)


@pytest.mark.parametrize("layouts", ["train", "test", "fixed", "scenarios"])
def test_the_defaults_and_a_slow_robot_with_time_enough_draw_none(layouts):
    with warnings.catch_warnings(action="error"):
        env, params = jaxwh.make("WarehouseLidar-v0", layouts=layouts)
        assert env.check_params(params.replace(top_speed=0.26, max_steps_in_episode=6000)) is None
