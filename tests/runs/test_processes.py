"""Runs in processes of their own: repeated, killed, and joined over the loopback interface."""

import json
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from small_run import FLAGS, rows

from jaxwh.runs import checkpoint

LONG = [*FLAGS, "ppo.total_steps=102400", "ppo.memory_size=4"]  # 400 updates


@pytest.fixture
def start():
    started = []

    def start(*words):
        command = [sys.executable, "-m", "jaxwh", "train", "CartPole-v1", *map(str, words)]
        started.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def ended(process, status=0):
    err = process.communicate(timeout=240)[1]
    assert process.returncode == status, err
    return err


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.0002)


def test_killed_in_any_way_and_resumed_it_ends_as_if_it_never_was(start, tmp_path, jaxwh_says):
    whole, path = tmp_path / "whole", tmp_path / "killed"
    ended(start("--out", whole, *LONG))
    again, saved = ["--out", path, "--resume", "--checkpoint-every", 0, *LONG], 0
    for number, status in ((signal.SIGKILL, -9), (signal.SIGTERM, 143)):
        process = start(*again)
        wait_for(lambda n=saved: max(checkpoint.saved_updates(path), default=0) > n + 5, process)
        process.send_signal(signal.SIGSTOP)  # so that it cannot finish meanwhile
        assert "another process is training" in jaxwh_says("train", "CartPole-v1", *again)[2]
        process.send_signal(signal.SIGCONT)
        wait_for(lambda: any(path.glob("checkpoints/*.partial")), process)
        process.send_signal(number)
        err, saved = ended(process, status), checkpoint.saved_updates(path)[-1]
    assert "--resume" in err and "Traceback" not in err and len(rows(path)) == saved < 400
    ended(start("--out", path, "--resume"))
    assert rows(path) == rows(whole)


def test_two_processes_train_as_one_does_and_stop_together(start, tmp_path, jaxwh_says):
    with socket.create_server(("127.0.0.1", 0)) as free:
        joined = ["--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--num-processes", 2]
    path, long = tmp_path / "two", [*FLAGS, "ppo.total_steps=1e7"]
    both = [start("--out", path, *joined, "--process-id", n, *long) for n in (0, 1)]
    wait_for(
        lambda: (path / "metrics.jsonl").exists() and path.joinpath("metrics.jsonl").stat().st_size,
        both[0],
    )
    both[1].terminate()
    for process in both:
        ended(process, 143)
    record = json.loads((path / "run.json").read_text())
    assert (record["device_count"], record["process_count"]) == (2, 2)
    assert checkpoint.saved_updates(path) == [len(rows(path))]

    jaxwh_says("train", "CartPole-v1", "--out", tmp_path / "one", *FLAGS)
    two, one = ([*rows(each)[0].values()][:-1] for each in (path, tmp_path / "one"))
    np.testing.assert_allclose(np.array(two, float), np.array(one, float), rtol=1e-5, atol=1e-5)
