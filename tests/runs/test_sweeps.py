"""Sweeps, and settings from a file."""

import json
import signal
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from scipy import stats
from small_run import FLAGS, SETTINGS, rows
from toys import Toy, ToyParams

import jaxwh
from jaxwh.cli.config_file import read_config_file
from jaxwh.cli.training import read_changes
from jaxwh.reports.intervals import bootstrap
from jaxwh.runs import sweeping

OVER = {"ppo.learning_rate": [0.0, 0.01], "max_steps_in_episode": [5, 50]}


def sweep(path, **options):
    return jaxwh.sweep("CartPole-v1", path, seeds=[3, 4], over=OVER, settings=SETTINGS, **options)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    path = tmp_path_factory.mktemp("sweep")
    return path, sweep(path, stack_size=4)


def test_train_vmaps_over_keys_params_and_hyperparameters_in_one_trace():
    @jax.jit
    @jax.vmap
    @chex.assert_max_traces(1)
    def last_row(key, reward, rate):
        config = jaxwh.PPOConfig(64, 4, 4, 1, 1, (4,), learning_rate=rate, learning_rate_decay=0.0)
        metrics = jaxwh.PPO(Toy(), config).train(key, ToyParams(2, reward))[1]
        return metrics["mean_return"][-1], metrics["learning_rate"][-1]

    keys = jax.random.split(jax.random.key(0), 2)
    for numbers in (jnp.array([1.0, 2.0]), jnp.array([0.5, 0.25])):
        np.testing.assert_allclose(last_row(keys, numbers, numbers), [2 * numbers, numbers])


def test_each_member_is_a_run_with_its_own_settings(swept, tmp_path, jaxwh_says):
    path, results = swept
    assert [list(x["settings"].values()) for x in results] == [
        [0, 5],
        [0, 50],
        [0.01, 5],
        [0.01, 50],
    ]
    idle, learned = (results[index]["mean_return"] for index in (1, 3))
    assert results[0]["mean_return"] == 5 and learned > idle + 5
    assert json.loads((path / "sweep.json").read_text())["results"] == results
    assert Image.open(path / "sweep.png").size == (1000, 450)

    member = results[3]["members"][1]
    scores = json.loads(jaxwh_says("eval", path / member["folder"], "--episodes", 256, "--json")[1])
    assert scores["mean_return"] == pytest.approx(member["mean_return"])
    assert jaxwh.reproduce(path / member["folder"]).identical
    settings = SETTINGS | results[3]["settings"]
    alone = jaxwh.train("CartPole-v1", tmp_path / "alone", seed=4, settings=settings)
    assert rows(path / member["folder"])[1]["loss"] == pytest.approx(alone.metrics[1]["loss"], 1e-4)


def test_a_sweep_resumes_with_its_members_at_different_updates(swept, tmp_path, jaxwh_says):
    def ctrl_c(row):
        if row["update"] == 10 and not stops:
            stops.append(signal.raise_signal(signal.SIGINT))

    stops = []
    with pytest.raises(KeyboardInterrupt):
        sweep(tmp_path / "s", stack_size=4, callback=ctrl_c)
    for member, updates in (("001", ["10"]), ("002", ["10", "2"])):
        for update in updates:
            saved = tmp_path / "s" / "members" / member / "checkpoints" / update
            saved.rename(saved.with_suffix(".partial"))
    Path("over.yaml").write_text("over:\n  ppo:\n    learning_rate: [0, 1e-2]\n")
    words = "--out=s", "--resume", "--seed=3", "--seeds=2", "--stack-size=4", "--config=over.yaml"
    code, out, _ = jaxwh_says(
        "sweep", "CartPole-v1", *words, "--over", "max_steps_in_episode=5,50", *FLAGS
    )
    assert code == 0 and "000 to 001 5.00 (5.00 to 5.00)" in " ".join(out.split())
    for member in (swept[0] / "members").iterdir():
        assert rows(tmp_path / "s" / "members" / member.name) == rows(member)


def test_a_member_that_fails_leaves_the_rest_to_finish(tmp_path):
    over = {"ppo.learning_rate": [1e-3, 1e38, 2e-3, 3e-3]}
    results = jaxwh.sweep("CartPole-v1", tmp_path, seeds=[0], over=over, settings=SETTINGS)
    assert [x["members"][0]["finished"] for x in results] == [True, False, True, True]


def test_stacks_are_of_one_shape_and_size_and_fit_the_budget(monkeypatch):
    def sizes(devices):
        return [(len(x.configs), len(some)) for x, some in sweeping.stacks(members, devices, None)]

    over = {"ppo.hidden_sizes": [(8,), (16,)]}
    members = sweeping.plan("CartPole-v1", Path("s"), range(5), over, SETTINGS)
    assert sizes(None) == [(5, 5)] * 2 and sizes(tuple(jax.devices()[:2])) == [(6, 5)] * 2
    monkeypatch.setattr(sweeping, "_bytes", lambda config: sweeping._CPU_BYTES // 4)
    assert sizes(None) == [(3, 3), (3, 2)] * 2


@pytest.mark.parametrize(
    ("env_id", "over", "expected"),
    [
        ("NonLinear-v0", {"Q": [(1.0, 0.0, 0.0, 1.0), (2.0, 0.0, 0.0, 2.0)]}, [4]),
        ("Bandit-v0", {"num_arms": [3, 4]}, [2, 2]),
    ],
)
def test_params_that_are_arrays_stack_by_their_shapes(env_id, over, expected):
    members = sweeping.plan(env_id, Path("s"), range(2), over, SETTINGS)
    assert [len(some) for _, some in sweeping.stacks(members, None, None)] == expected


def test_the_interval_is_scipys_percentile_bootstrap():
    values = np.random.default_rng(0).exponential(size=16)
    theirs = stats.bootstrap([values], np.mean, method="percentile", random_state=0)
    expected = values.mean(), *theirs.confidence_interval
    np.testing.assert_allclose(bootstrap(values), expected, rtol=0.03)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "gravity: 5\nppo:\n  learning_rate: 1e-3  # slow\n  hidden_sizes: [8, 8]\n"),
        (
            "A.YML",
            "\ufeffgravity: 5.0\r\nppo.learning_rate: .001\r\nppo.hidden_sizes: 8,8\r\naids:",
        ),
        ("a.json", '{\n\t"gravity": 5, "ppo": {"learning_rate": 1e-3, "hidden_sizes": [8, 8]}}'),
    ],
)
def test_a_file_gives_settings_that_the_command_line_overrides(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    changes = read_changes("CartPole-v1", read_config_file(tmp_path / name)[0], ["gravity=7"])
    assert changes == {"gravity": 7, "ppo.learning_rate": 0.001, "ppo.hidden_sizes": (8, 8)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ppo.gamma: 1\nppo:\n  gamma: 0.5", "a.yaml: it gives ppo.gamma twice"),
        ("- gravity", "a.yaml: it must hold settings"),
        ("gravity: [", "a.yaml: it is not valid YAML at line 1"),
        ("gravity: {a: 1}", "a.yaml: gravity must be a value"),
        ("gravty: 1", "did you mean 'gravity'"),
        ("over:\n  gravity: 1", "over.gravity must be a list"),
        ("over:\n  gravity: [1, 1.0]", "a value of gravity twice"),
        ("gravity: 2\nover:\n  gravity: [1]", "both set and swept"),
        ("#" * 70_000, "at most 65,536 bytes"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_file_gets_one_line_and_nothing_is_written(jaxwh_says, text, message):
    Path("a.yaml").write_text(text)
    code, _, err = jaxwh_says("sweep", "CartPole-v1", "--config", "a.yaml")
    assert code == 2 and message in err and err.count("\n") == 1 and not Path("runs").exists()
