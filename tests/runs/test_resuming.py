"""Stopping, going on and reproducing, within one process."""

import errno
import json
import os
import shutil
import signal
from pathlib import Path

import jax
import numpy as np
import pytest
from small_run import FLAGS, SETTINGS, contents, rows

import jaxwh
from jaxwh.runs import checkpoint, folder
from jaxwh.runs.group import Single


def train(path, **options):
    return jaxwh.train("CartPole-v1", path, settings=SETTINGS, **options)


def at(update, act):
    return lambda row: act() if row["update"] == update else None


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return train(tmp_path_factory.mktemp("whole"))


@pytest.fixture(scope="module")
def _stopped(tmp_path_factory):
    path, ctrl_c = tmp_path_factory.mktemp("stopped"), lambda: signal.raise_signal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(path, checkpoint_every=0, callback=at(20, ctrl_c))
    return path


@pytest.fixture
def stopped(_stopped, tmp_path):
    """By Ctrl-C, after update 20."""
    return Path(shutil.copytree(_stopped, tmp_path / "run"))


def assert_same(path, whole):
    assert jaxwh.load(path).weights_sha256 == whole.weights_sha256
    assert rows(path) == rows(whole.path) and len(rows(path)) == 40


def test_ctrl_c_saves_and_old_checkpoints_are_pruned(stopped):
    assert checkpoint.saved_updates(stopped) == [2, 18, 19, 20] and len(rows(stopped)) == 20
    assert signal.getsignal(signal.SIGINT) in (signal.default_int_handler, signal.SIG_IGN)


def test_a_resumed_run_keeps_its_config_and_loses_and_doubles_nothing(stopped, whole, jaxwh_says):
    with open(stopped / "metrics.jsonl", "a") as file:  # as a kill leaves it
        file.write('{"update": 21, "seconds": 1}\n{"upda')
    (stopped / "checkpoints" / "21.partial").mkdir()
    for _ in range(2):  # the second finds nothing left to do
        assert jaxwh_says("train", "CartPole-v1", "--out", stopped, "--resume")[0] == 0
        assert_same(stopped, whole)
    assert np.all(np.diff([row["seconds"] for row in jaxwh.load(stopped).metrics]) >= 0)
    assert not list(stopped.rglob("*.partial"))


def test_watching_changes_nothing(tmp_path, whole):
    from tensorboardX.proto.event_pb2 import Event

    heard = []
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, tensorboard=True, callback=at(9, lambda: 1 / 0))
    options = {"checkpoint_every": 0, "eval_every": 10, "tensorboard": True}
    run = train(tmp_path, resume=True, callback=heard.append, **options)
    assert_same(tmp_path, whole)
    np.testing.assert_equal(heard, run.metrics[9:])
    scores = jaxwh.evaluate(run.env, run.params, run.policy, jax.random.key(0), 256)
    assert [x["eval_mean_return"] for x in heard[::10]][-1] == scores["mean_return"]

    (log,) = (path.read_bytes() for path in (tmp_path / "tensorboard").iterdir())
    losses = []
    while log:  # each record is a length, a checksum, an event and a checksum
        length = int.from_bytes(log[:8], "little")
        event, log = Event.FromString(log[12 : 12 + length]), log[16 + length :]
        losses += [(event.step, x.simple_value) for x in event.summary.value if x.tag == "loss"]
    assert losses == [(row["steps"], row["loss"]) for row in run.metrics]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("CartPole-v1 --seed 3", "seed was 0 and is 3"),
        ("CartPole-v1 --set gravity=5 ppo.gamma=0.5", "gravity was 9.8 and is 5.0; ppo.gamma was"),
        ("CartPole-v1 --total-steps 99999", "ppo.total_steps was 10240 and is 99999"),
        ("Acrobot-v1", "its env is CartPole-v1"),
    ],
)
def test_a_changed_config_is_refused_by_name(stopped, jaxwh_says, words, message):
    before = contents(stopped)
    code, _, err = jaxwh_says("train", *words.split(), "--out", stopped, "--resume")
    assert code == 2 and message in err and contents(stopped) == before


def test_damaged_checkpoints_are_passed_over_with_a_warning(stopped, whole, jaxwh_says):
    newest, older = (stopped / "checkpoints" / name / "state.npz" for name in ("20", "19"))
    newest.write_bytes(newest.read_bytes()[:-100])
    weights = np.load(older)["agent/weights/params/actor/Dense_1/kernel"].tobytes()
    older.write_bytes(older.read_bytes().replace(weights, bytes([weights[0] ^ 1]) + weights[1:]))
    code, _, err = jaxwh_says("train", "CartPole-v1", "--out", stopped, "--resume", *FLAGS)
    assert code == 0 and err.count("is damaged; going back to update 18\n") == 2
    assert_same(stopped, whole)


def test_with_no_whole_checkpoint_nothing_is_touched(stopped):
    for path in stopped.rglob("*.npz"):
        path.write_text("?")
    before = contents(stopped)
    with pytest.raises(ValueError, match="no earlier one is intact"):
        train(stopped, resume=True)
    assert contents(stopped) == before


def test_a_full_disk_leaves_the_last_checkpoint_whole(stopped, whole, monkeypatch):
    def full(descriptor):
        if list(stopped.glob("checkpoints/*.partial")):
            raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(stopped / "checkpoints")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("os.fsync", full)
        train(stopped, resume=True, checkpoint_every=0)
    assert contents(stopped / "checkpoints") == before
    assert_same(train(stopped, resume=True).path, whole)


def test_a_run_goes_on_on_other_devices_and_reproduce_says_so(stopped, whole):
    resumed = train(stopped, resume=True, devices=jax.devices()[:2])
    assert resumed.metrics[20]["loss"] == pytest.approx(whole.metrics[20]["loss"], rel=1e-4)
    found = jaxwh.reproduce(stopped)
    assert (found.identical, found.first_difference) == (False, 21)
    assert found.setup_differences == ["after update 20, device_count was 2 and is 1"]


def test_reproduce_agrees_or_names_the_first_update_that_differs(stopped, jaxwh_says):
    before = contents(stopped)
    code, out, _ = jaxwh_says("reproduce", stopped)
    assert code == 0 and "bit-identical after all 20 updates" in out and contents(stopped) == before
    record = json.loads((stopped / "run.json").read_text())
    record["config"]["ppo"]["learning_rate_decay"] /= 2  # which the first update does not feel
    record["versions"]["jax"] = "0.1"
    (stopped / "run.json").write_text(json.dumps(record))
    code, out, _ = jaxwh_says("reproduce", stopped)
    assert code == 1 and "first at update 2 of 20" in out and 'versions.jax was "0.1"' in out


def test_the_step_counter_passes_two_to_the_31(stopped):
    path = stopped / "checkpoints" / "20" / "state.npz"
    near = {f"progress/{name}": np.int64(2**31 - 300) for name in ("steps", "decisions")}
    np.savez(path, **dict(np.load(path)) | near)
    run = train(stopped, resume=True)
    assert run.trained_steps == run.metrics[-1]["steps"] == 2**31 - 300 + 20 * 256


def test_no_array_piles_up(tmp_path):
    counts = []
    train(tmp_path, checkpoint_every=0, callback=lambda _: counts.append(len(jax.live_arrays())))
    assert max(counts[20:]) <= max(counts[:10])


def test_the_released_sample_holds_a_whole_train_state():
    path = Path(__file__).parent / "released" / "format-4"
    group = Single(folder.resumable_config(path))
    arrays, progress = checkpoint.read(path, checkpoint.saved_updates(path)[-1], group.like)
    assert group.start([arrays]).num_updates == progress.updates < group.learner.num_updates
    with pytest.raises(ValueError, match="in format 3 it has only its weights"):
        folder.resumable_config(path.with_name("format-3"))


@pytest.mark.parametrize("rows_left", [0, 7])
def test_lost_metrics_cost_no_checkpoint(stopped, whole, jaxwh_says, rows_left):
    lines = (stopped / "metrics.jsonl").read_text().splitlines(keepends=True)
    (stopped / "metrics.jsonl").unlink()
    if rows_left:
        (stopped / "metrics.jsonl").write_text("".join(lines[:rows_left]))
    code, _, err = jaxwh_says("train", "CartPole-v1", "--out", stopped, "--resume")
    assert code == 0 and f"lost the rows of updates {rows_left + 1} to 20" in err
    assert rows(stopped) == rows(whole.path)[:rows_left] + rows(whole.path)[20:]
    assert jaxwh.load(stopped).finished and jaxwh.reproduce(stopped).identical
    assert not list(stopped.rglob("*.damaged"))


def test_a_checkpoint_that_does_not_fit_is_not_taken_for_damaged(stopped, jaxwh_says):
    record = json.loads((stopped / "run.json").read_text())
    record["config"]["ppo"]["hidden_sizes"] = [9]
    (stopped / "run.json").write_text(json.dumps(record))
    before = contents(stopped)
    code, _, err = jaxwh_says("train", "CartPole-v1", "--out", stopped, "--resume")
    assert code == 2 and "undo any change" in err and "delete" not in err
    assert contents(stopped) == before


def test_eval_says_that_a_run_is_unfinished(stopped, whole, jaxwh_says):
    _, out, err = jaxwh_says("eval", stopped, "--episodes", 4, "--json")
    assert "unfinished: its weights are from update 20 of 40" in err
    assert json.loads(out)["finished"] is False
    _, out, err = jaxwh_says("eval", whole.path, "--episodes", 4, "--json")
    assert json.loads(out)["finished"] is True and err == ""


def test_a_damaged_newest_checkpoint_names_the_way_round_it(stopped, jaxwh_says):
    (stopped / "checkpoints" / "20" / "state.npz").write_text("?")
    code, _, err = jaxwh_says("eval", stopped)
    assert code == 2 and "--checkpoint 19" in err and "--resume" in err
    _, out, _ = jaxwh_says("eval", stopped, "--checkpoint", 19, "--episodes", 4, "--json")
    assert json.loads(out)["trained_steps"] == 19 * 256


def test_a_run_is_found_after_the_directory_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("elsewhere").mkdir()
    train("a", callback=at(3, lambda: os.chdir("elsewhere")))
    run = jaxwh.load("../a")
    os.chdir(tmp_path)
    assert len(run.metrics) == 40 and not any(Path("elsewhere").iterdir())
    Path("a").rename("b")
    with pytest.raises(ValueError, match="does not exist"):
        assert run.metrics


def test_under_nohup_a_hangup_is_still_ignored(tmp_path):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert train(tmp_path, callback=at(3, lambda: signal.raise_signal(signal.SIGHUP))).finished
    finally:
        signal.signal(signal.SIGHUP, before)
