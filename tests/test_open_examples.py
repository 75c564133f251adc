"""Each example of a user's own code trains into a run that resumes, sweeps, scores and renders."""

import json
import signal
from pathlib import Path

import jax
import pytest
from PIL import Image
from small_run import rows

import jaxwh

ROOT = Path(__file__).parents[1]
WAREHOUSE = {
    "layouts": "test",
    "num_beams": 8,
    "num_pedestrians": 2,
    "num_forklifts": 0,
    "max_steps_in_episode": 24,
    "ppo.total_steps": 4 * 8 * 8 * 4,
    "ppo.num_envs": 8,
    "ppo.num_steps": 8,
    "ppo.num_minibatches": 1,
    "ppo.hidden_sizes": (8,),
    "ppo.memory_size": 0,
}
CASES = {  # the env, its settings, and a metric that only this example has
    "convolution": (WAREHOUSE | {"encoder": "examples.lidar_convolution:LidarConvolution"}, "kl"),
    "reward": (WAREHOUSE | {"extra_rewards": "examples.keep_away:KeepAway"}, "info/keep_away"),
    "curriculum": (
        WAREHOUSE | {"hook": "examples.prioritised_layouts:PrioritisedLayouts"},
        "hook/mean_score",
    ),
    "learner": ({"algo": "examples.double_q:DoubleQ", "doubleq.total_steps": 16_000}, "loss"),
}


@pytest.mark.parametrize("name", CASES)
def test_an_open_example_gets_all_the_machinery(name, jaxwh_says, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    (settings, metric), env_id = (
        CASES[name],
        "CartPole-v1" if name == "learner" else "WarehouseLidar-v0",
    )

    def stop(row):
        if row["update"] == 2:
            signal.raise_signal(signal.SIGINT)

    whole = jaxwh.train(env_id, "whole", settings=settings)
    with pytest.raises(KeyboardInterrupt):
        jaxwh.train(env_id, "stopped", settings=settings, callback=stop)
    assert jaxwh_says("train", env_id, "--out", "stopped", "--resume")[0] == 0
    assert rows(Path("stopped")) == rows(whole.path) and metric in whole.metrics[-1]

    scores = json.loads(jaxwh_says("eval", "stopped", "--episodes", 4, "--json")[1])
    assert scores["weights_sha256"] == whole.weights_sha256 and scores["mean_length"] > 0
    assert jaxwh_says("render", "stopped", "--out", "end.png")[0] == 0
    assert name == "learner" or Image.open("end.png").size == (896, 688)  # the warehouse's painter

    sweep = "--config", "whole/run.json", "--seeds", 2, "--episodes", 4, "--out", "sweep"
    code, table, err = jaxwh_says("sweep", env_id, *sweep)
    assert code == 0, err
    assert name == "learner" or {"spl", "near_misses", "delivery_rate"} < set(table.split())
    assert name != "reward" or (metric in table and metric in scores)


def test_double_q_solves_acrobot(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    run = jaxwh.train("Acrobot-v1", tmp_path, algo="examples.double_q:DoubleQ")
    scores = jaxwh.evaluate(run.env, run.params, run.policy, jax.random.key(0))
    assert scores["mean_return"] > run.env.solved_score == -100
