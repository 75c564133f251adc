"""The C baseline, and the scheduling of `make bench-gpu`, whose real tasks take minutes."""

import importlib
import json
import queue
import shutil
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

ROOT = Path(__file__).parents[1]

# A task that ticks into a file, so that a pause shows. It is timed if its name says so.
FAKE_TASK = """
import json, pathlib, sys, time
name = sys.argv[sys.argv.index("--child") + 1]
ticks = pathlib.Path(sys.argv[1])
if name == "broken":
    sys.exit("it broke")
if name == "hung":
    print("ready to be timed", flush=True)
    time.sleep(600)
if name == "timed":
    while not ticks.exists():
        time.sleep(0.01)
    print("ready to be timed", flush=True)
    input()
    time.sleep(0.1)
    before = ticks.stat().st_size
    time.sleep(0.2)
    print("result:", json.dumps({"ticks": ticks.stat().st_size - before}), flush=True)
    ticks.with_name("done").touch()
while name == "endless" or not ticks.with_name("done").exists():
    with ticks.open("a") as file:
        file.write(".")
    time.sleep(0.01)
print("result: {}" if name != "timed" else "")
"""


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_loop_is_gymnasiums_cartpole(script):
    ours, theirs, ends = script("c_loop").CartPoles(1), gymnasium.make("CartPole-v1").unwrapped, 0
    for action in np.random.default_rng(0).integers(2, size=500):
        theirs.reset(seed=0)
        theirs.state = ours.state["obs"][0].astype(float)
        obs, reward, terminated, _, _ = theirs.step(action)
        ours.run([[action]])
        assert (ours.rewards[0], *ours.endings[0]) == (reward, terminated, False)
        np.testing.assert_allclose(
            ours.obs[0], 0 if terminated else obs, 0, [1e-5, 0.05][terminated]
        )
        ends += terminated
    assert ends > 10


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark is for Linux")
def test_a_timed_task_runs_alone_and_a_failure_or_the_deadline_loses_no_result(
    script, tmp_path, monkeypatch
):
    accelerator, results = script("accelerator"), {}
    flags = SimpleNamespace(rehearse=False, whole_training=False)
    children = accelerator.Children(flags, str(tmp_path), tmp_path)
    children._command = [sys.executable, "-c", FAKE_TASK, tmp_path / "ticks"]
    names = ["broken", "busy", "timed"]
    accelerator.run_tasks(names, children, 2, time.monotonic() + 120, results.__setitem__)
    assert results == {
        "broken": {"error": "exit status 1: it broke"},
        "timed": {"ticks": 0},
        "busy": {},
    }
    monkeypatch.setattr(accelerator, "LONGEST_TURN", 0.1)
    accelerator.run_tasks(["hung"], children, 2, time.monotonic() + 120, results.__setitem__)
    assert results["hung"] == {"error": "exit status -9: "}
    with pytest.raises(queue.Empty):
        accelerator.run_tasks(["endless"], children, 2, time.monotonic() + 0.2, None)
    children.signal_all(9)


def test_the_gpu_table_can_be_written_after_every_result(script, tmp_path):
    rehearsal = json.loads(Path(__file__).with_name("gpu_rehearsal.json").read_bytes())
    assert rehearsal.keys() <= script("accelerator_tasks").TASKS.keys()
    page, results = Path(shutil.copy(ROOT / "docs" / "benchmarks.md", tmp_path)), {}
    start, _, _ = page.read_text("utf-8").partition("<!-- make bench-gpu")
    for name, result in [*rehearsal.items(), ("camera", {"error": "out of memory"})]:
        results[name] = result
        script("tables").fill(page, "bench-gpu", script("accelerator_table").text(results))
    text = page.read_text("utf-8")
    assert text.startswith(start) and text.count("This is a rehearsal") == 1
    assert "| camera | out of memory |" in text and "bit-identical after all" in text
