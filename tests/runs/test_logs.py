"""Metrics as CSV and in Weights & Biases, and what a notebook or a terminal shows."""

import base64
import csv
import io
import json
import math
import re
import signal
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from small_run import FLAGS, SETTINGS

import jaxwh
from jaxwh.runs import loggers, metrics

KEY = jax.random.key(0)


def stop_at_20(row):
    if row["update"] == 20:
        signal.raise_signal(signal.SIGINT)


def test_the_csv_has_every_row_once_however_the_run_went(jaxwh_says):
    with pytest.raises(KeyboardInterrupt):
        jaxwh.train("CartPole-v1", "a", settings=SETTINGS, csv=True, callback=stop_at_20)
    resume = "train", "CartPole-v1", "--out", "a", "--resume"
    assert jaxwh_says(*resume, "--csv", "--eval-every", 15)[0] == 0
    with open("a/metrics.csv", newline="") as file:
        table = list(csv.DictReader(file))
    for line, row in zip(table, jaxwh.load("a").metrics, strict=True):
        finite = {name: x for name, x in row.items() if math.isfinite(x)}
        assert {name: float(x) for name, x in line.items() if x} == finite
    assert [line["update"] for line in table if line["eval_mean_return"]] == ["30"]

    Path("a/metrics.csv").write_text("the user's own")
    assert jaxwh_says(*resume)[0] == 0 and Path("a/metrics.csv").read_text() == "the user's own"


def test_a_name_stays_text_in_a_spreadsheet(tmp_path):
    metrics.append_metrics(tmp_path, {"update": 1, "=1+1": -2, 'a,"b"': 3})
    loggers.Csv(tmp_path)
    assert (tmp_path / "metrics.csv").read_text() == 'update,\'=1+1,"a,""b"""\n1,-2,3\n'


def test_weights_and_biases_gets_every_row_and_the_config_offline(jaxwh_says, monkeypatch):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(Path.cwd() / "home"))
    import wandb
    from wandb.proto.wandb_internal_pb2 import Record

    try:
        code, _, err = jaxwh_says("train", "CartPole-v1", "--out", "a", "--wandb", "paper", *FLAGS)
    finally:
        wandb.teardown()
    assert code == 0, err
    (path,) = Path("a/wandb").glob("offline-run-*/*.wandb")
    records = [Record.FromString(each) for each in leveldb_records(path.read_bytes())]
    (run,) = (each.run for each in records if each.HasField("run"))
    assert (run.project, run.display_name) == ("paper", "a")
    assert json.loads({x.key: x.value_json for x in run.config.update}["ppo"])["num_envs"] == 16
    logged = [
        {"/".join(x.nested_key) or x.key: json.loads(x.value_json) for x in each.history.item}
        for each in records
        if each.HasField("history")
    ]
    ours = jaxwh.load("a").metrics
    assert [(x["steps"], x["loss"]) for x in logged] == [(x["steps"], x["loss"]) for x in ours]


def leveldb_records(content, block=32768):
    """A `.wandb` file is a header of 7 bytes, and then a LevelDB log."""
    place, record = 7, b""
    while place + 7 <= len(content):
        length, kind = int.from_bytes(content[place + 4 : place + 6], "little"), content[place + 6]
        record, place = record + content[place + 7 : place + 7 + length], place + 7 + length
        if kind in (1, 4):  # a whole record, or the last part of one
            yield record
            record = b""
        place += -place % block if -place % block < 7 else 0


def test_progress_shows_in_a_terminal_and_not_in_a_log(tmp_path, capsys, monkeypatch):
    jaxwh.train("CartPole-v1", tmp_path / "a", settings=SETTINGS)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    jaxwh.train("CartPole-v1", tmp_path / "b", settings=SETTINGS, progress=False)
    assert capsys.readouterr() == ("", "")
    jaxwh.train("CartPole-v1", tmp_path / "c", settings=SETTINGS)
    assert re.search(r"100%.*steps/s", capsys.readouterr().err)


def test_reprs_are_short_and_say_what_matters():
    run = jaxwh.load(Path(__file__).parent / "released" / "format-5")
    env, params = jaxwh.make("WarehouseLidar-v0", num_forklifts=3)
    assert repr(env) == "WarehouseLidar(num_forklifts=3)"
    assert re.fullmatch(r"<Run format-5: ppo on WarehouseLidar-v0, \d+ steps>", repr(run))
    _, state = jax.eval_shape(jaxwh.VectorEnv(env, 4096).reset, KEY, params)
    assert "time=int32[4096]" in repr(state)

    env, params = jaxwh.make("CartPole-v1")
    policy, ppo = jaxwh.random_policy(env, params), jaxwh.PPO(env, jaxwh.PPOConfig(num_envs=8))
    scores = jaxwh.evaluate(env, params, policy, KEY, 500)
    assert "'returns': float32[500]" in repr(scores) and "'episodes': 500" in repr(scores)
    assert isinstance(scores, dict) and jax.tree.map(lambda x: x.ndim, scores)["returns"] == 1
    others = run.env, run.policy, run.config, state, ppo, jax.eval_shape(ppo.init, KEY), scores
    assert max(len(repr(each)) for each in others) < 600


def test_an_episode_gives_its_frames_and_shows_inline():
    env, params = jaxwh.make("CartPole-v1")
    policy = jaxwh.random_policy(env, params)
    clip = jaxwh.render.record_episode(env, params, policy, KEY, number=3)
    frames = clip.frames()
    assert len(frames) - 1 == jaxwh.evaluate(env, params, policy, KEY, 4)["lengths"][3]
    assert frames.dtype == np.uint8 and (frames[0] != frames[-1]).any()
    np.testing.assert_array_equal(clip.frame(-1), frames[-1])
    source = re.fullmatch('<img src="data:image/gif;base64,(.*)" alt="[^<]*">', clip._repr_html_())
    gif = Image.open(io.BytesIO(base64.b64decode(source[1])))
    assert gif.size == frames.shape[2:0:-1] and gif.n_frames > 3
