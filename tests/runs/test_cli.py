"""The command line, from training to pictures."""

import json
import shutil

import imageio.v2 as imageio
import jax
import numpy as np
import pytest
from PIL import Image
from small_run import contents

import jaxwh
from jaxwh.cli.main import main
from jaxwh.config.parse import as_text, parse_values, split_assignments
from jaxwh.config.resolve import resolve
from jaxwh.experiments.progress import status


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run of the CartPole preset, under a name that needs quoting."""
    folder = tmp_path_factory.mktemp("runs") / "my [bold]run é"
    assert main(["train", "CartPole-v1", "--out", str(folder)]) == 0
    return folder


def test_the_cartpole_preset_solves_it(trained, jaxwh_says):
    code, out, _ = jaxwh_says("eval", trained, "--json")
    scores, rows = json.loads(out), jaxwh.load(trained).metrics
    assert code == 0 and scores["mean_return"] >= 495 and scores["episodes"] == 1000
    assert scores["trained_steps"] == rows[-1]["steps"] == 40 * 2**11
    assert scores["weights_sha256"] == jaxwh.load(trained).weights_sha256
    assert [row["update"] for row in rows] == list(range(1, 41))
    assert Image.open(trained / "learning_curve.png").size == (1200, 360)


def test_eval_takes_new_params(trained, jaxwh_says):
    _, out, _ = jaxwh_says("eval", trained, "--set", "max_steps_in_episode=20")
    assert "mean_return 20.00" in " ".join(out.split())


def test_a_run_is_never_overwritten(trained, jaxwh_says):
    before = contents(trained)
    code, _, err = jaxwh_says("train", "CartPole-v1", "--out", trained)
    assert code == 2 and "already exists" in err and contents(trained) == before


def test_a_seed_decides_the_weights_and_each_run_gets_a_new_folder(trained, jaxwh_says):
    for seed in (5, 5, 6):
        jaxwh_says("train", "CartPole-v1", "--total-steps", "2e4", "--seed", seed)
    first, again, other = (jaxwh.load(f"runs/CartPole-v1-{n}").weights_sha256 for n in (1, 2, 3))
    assert first == again != other


@pytest.mark.parametrize(
    ("env_id", "settings", "best", "slack"),
    [
        ("Bandit-v0", ["num_arms=3", "probabilities=0.2,0.9,0.5"], 90, 1),
        ("GridWorld-v0", ["layout=S.#/.../#.G"], 0.97, 1e-6),
    ],
)
def test_a_preset_reaches_the_optimum_of_a_users_task(env_id, settings, best, slack, jaxwh_says):
    jaxwh_says("train", env_id, "--out", "a", "--total-steps", "2e5", "--set", *settings)
    scores = json.loads(jaxwh_says("eval", "a", "--json")[1])
    assert scores["mean_return"] == pytest.approx(best, abs=slack)


def test_a_gymnax_env_is_trained_scored_and_drawn(jaxwh_says):
    jaxwh_says("train", "gymnax:Breakout-MinAtar", "--total-steps", "1e5")
    folder = "runs/gymnax-Breakout-MinAtar-1"
    assert json.loads(jaxwh_says("eval", folder, "--json")[1])["mean_return"] > 2  # random: 0.4
    assert jaxwh_says("render", folder, "--out", "a.png")[0] == 0


def test_a_setting_that_defaults_to_none_is_read_as_python_would():
    changes = parse_values(
        split_assignments(["a=2", "b=0.5", "c=human", "d=None"]), dict.fromkeys("abcd")
    )
    assert changes == {"a": 2, "b": 0.5, "c": "human", "d": None}


def test_a_loaded_policy_keeps_the_action_range_that_it_trained_with(jaxwh_says):
    jaxwh_says("train", "Pendulum-v1", "--out", "a", "--total-steps", 1, "--set", "max_torque=5")
    run = jaxwh.load("a", deterministic=False, max_torque=9.0)
    steps = jaxwh.rollout(run.env, run.params, run.policy, jax.random.key(0), 100, 1)
    assert abs(steps.action).max() == 5


def test_training_stops_where_the_loss_stops_being_finite(trained, jaxwh_says):
    code, _, err = jaxwh_says("train", "CartPole-v1", "--out", "a", "--set", "ppo.value_coef=1e39")
    assert code == 1 and "stopped in update 1, after 0 steps: the loss" in err
    assert jaxwh.load("a").trained_steps == 0


def test_ctrl_c_saves_what_was_learned(trained, jaxwh_says, monkeypatch):
    def interrupt_the_third(recent, *_):
        if len(recent) == 3:
            raise KeyboardInterrupt
        return ""

    monkeypatch.setattr("jaxwh.experiments.progress.status", interrupt_the_third)
    assert jaxwh_says("train", "CartPole-v1", "--out", "a")[0] == 130
    assert jaxwh.load("a").trained_steps == jaxwh.load("a").metrics[-1]["steps"] == 3 * 2**11


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian CartPole-v1", "did you mean 'train'?"),
        ("train WarehouseLidar", "did you mean 'WarehouseLidar-v0'?"),
        ("train", "required: ENV"),
        ("train CartPole-v1 --totalsteps 5", "did you mean '--total-steps'?"),
        ("train CartPole-v1 --total-steps lots", "needs a whole number, not 'lots'"),
        ("train CartPole-v1 --total-steps 0", "total_steps must be"),
        ("train CartPole-v1 --total-steps 5 --set ppo.total_steps=6", "disagree"),
        ("train CartPole-v1 --seed -1", "seed must be"),
        ("train CartPole-v1 --set learning_rate=1", "did you mean 'ppo.learning_rate'?"),
        ("train CartPole-v1 --set ppo.activation=rleu", "did you mean 'relu'?"),
        ("train CartPole-v1 --set gravity", "NAME=VALUE"),
        ("train CartPole-v1 --set gravity=9,8", "gravity needs a number"),
        ("train CartPole-v1 --set gravity=inf", "gravity must be a finite number"),
        ("train CartPole-v1 --set aids.shaping_weight=1", "no potential"),
        ("bench WarehouseLidar-v0 --set num_beams=1.5", "num_beams needs a whole number"),
        ("bench CartPole-v1 --set ppo.gamma=1", "only to training"),
        ("bench CartPole-v1 --num-envs 0", "num_envs must be"),
        ("check CartPole-v1 --set gravty=1", "did you mean 'gravity'?"),
        ("check no_such_module:Env", "cannot import no_such_module"),
        ("render envs/mine.py:Env --out a.gif", "name the module as `import` does"),
        ("train CartPole-v1 --resume", "needs --out"),
        ("train CartPole-v1 --devices 3", "must divide evenly among the 3 devices"),
        ("train CartPole-v1 --process-id 1", "go together"),
        ("train CartPole-v1 --checkpoint-every -1", "checkpoint_every must be"),
        ("train CartPole-v1 --config none.yaml", "none.yaml: No such file"),
        ("train WarehouseLidar-v0 --set map=none.yaml", "none.yaml: No such file"),
        ("sweep CartPole-v1 --over gravity", "NAME=A,B"),
        ("sweep CartPole-v1 --over ppo.gamma=0.5,7", "gamma must be"),
        ("map none.map --out a.gif", "saved as .png"),
        ("reproduce nowhere", "does not exist"),
        ("eval nowhere", "does not exist"),
        ("eval .", "has no run.json"),
        ("render CartPole-v1 --out a.gfi", "did you mean '.gif'?"),
        ("render CartPole --out a.gif", "did you mean 'CartPole-v1'?"),
        ("render runs/none --out a.gif", "not a run folder"),
        ("render Pendulum-v1 --out a.gif --set max_steps_in_episode=1e6", "at most 10,000"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(command, message, jaxwh_says, tmp_path):
    code, out, err = jaxwh_says(*command.split())
    assert (code, out) == (2, "") and message in err and err.count("\n") == 1
    assert not any(tmp_path.iterdir())


def test_list_shows_ids_and_settings_that_set_reads_back(jaxwh_says):
    assert [
        line.split()[0] for line in jaxwh_says("list")[1].splitlines()[1:]
    ] == jaxwh.registered()
    settings = resolve("WarehouseLidar-v0").flat()
    lines = jaxwh_says("list", "WarehouseLidar-v0")[1].splitlines()
    shown = [line.partition(" # ")[0].partition(" ")[::2] for line in lines]  # a value may be empty
    assert parse_values(shown, settings) == settings
    assert as_text(settings["ppo.hidden_sizes"]) == "64,64"


def test_the_status_line_pools_recent_episodes():
    rows = [
        {"update": 1, "seconds": 9, "steps": 100, "episodes": 1, "mean_return": 0, "a_rate": 0},
        {"update": 2, "seconds": 11, "steps": 5100, "episodes": 3, "mean_return": 8, "a_rate": 1},
    ]
    assert status(rows, 42, "a_rate") == "2,500 steps/s  return 6.0  a 75%  0:01:20 left"


def test_a_run_is_drawn_in_every_format(trained, jaxwh_says, tmp_path):
    shutil.copytree(trained, "moved")
    for name in ("a.gif", "b.MP4", "new/c.png"):
        code, out, _ = jaxwh_says(
            "render", "moved", "--out", name, "--set", "max_steps_in_episode=40"
        )
        assert code == 0 and "timed out after 40 steps" in out
    with Image.open("a.gif") as gif, imageio.get_reader("b.MP4") as video:
        assert gif.n_frames == 21 and gif.info["duration"] == 40
        assert video.get_meta_data()["duration"] == pytest.approx(0.8 + 1.5, abs=0.05)
        still = np.asarray(Image.open("new/c.png"), float)
        assert np.abs(video.get_data(25) - still).mean() < 3


@pytest.mark.parametrize(
    ("flags", "held"), [([], 1), (["--train", "--set", "aids.action_repeat=2"], 2)]
)
def test_bench_prints_one_json_object(flags, held, jaxwh_says, monkeypatch):
    monkeypatch.setattr("jaxwh.runs.timing._ROUND_SECONDS", 0.01)
    result = json.loads(jaxwh_says("bench", "CartPole-v1", "--num-envs", 8, "--json", *flags)[1])
    assert result["num_envs"] == 8 and result["compile_seconds"] > 0
    assert result["steps_per_second"] == held * result["decisions_per_second"] > 0
