"""Runs in processes of their own: repeated, killed, and joined over the loopback interface."""

import contextlib
import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from small_run import FLAGS, SETTINGS, rows

import jaxwh
from jaxwh.runs import checkpoint

LONG = [*FLAGS, "ppo.total_steps=102400", "ppo.memory_size=4"]  # 400 updates
PATIENCE = 240  # s


@pytest.fixture
def start(tmp_path):
    """Each writes to a file, since a process that fills a pipe which nobody reads stands still."""
    started = []

    def start(*words, program=("-m", "jaxwh", "train", "CartPole-v1"), **options):
        log = tmp_path / f"stderr-{len(started)}.txt"
        with log.open("w") as file:
            command = [sys.executable, *program, *map(str, words)]
            started.append(subprocess.Popen(command, **{"stderr": file} | options))
        started[-1].log = log
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait(PATIENCE)


def ended(process, status=0):
    assert process.wait(PATIENCE) == status, process.log.read_text()
    return process.log.read_text()


def wait_for(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, process.log.read_text()
        time.sleep(0.0002)


def has_rows(path):
    return lambda: (path / "metrics.jsonl").exists() and (path / "metrics.jsonl").stat().st_size


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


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
    joined = ["--coordinator", f"127.0.0.1:{free_port()}", "--num-processes", 2]
    path, long = tmp_path / "two", [*FLAGS, "ppo.total_steps=1e7"]
    both = [start("--out", path, *joined, "--process-id", n, *long) for n in (0, 1)]
    wait_for(has_rows(path), both[0])
    both[1].terminate()
    for process in both:
        ended(process, 143)
    record = json.loads((path / "run.json").read_text())
    assert (record["device_count"], record["process_count"]) == (2, 2)
    assert checkpoint.saved_updates(path) == [len(rows(path))]

    jaxwh_says("train", "CartPole-v1", "--out", tmp_path / "one", *FLAGS)
    two, one = ([*rows(each)[0].values()][:-1] for each in (path, tmp_path / "one"))
    np.testing.assert_allclose(np.array(two, float), np.array(one, float), rtol=1e-5, atol=1e-5)


def test_closing_the_terminal_saves_the_run(start, tmp_path):
    path, (terminal, line) = tmp_path / "a", pty.openpty()
    # In case the tests themselves run under `nohup`, whose children ignore the signal.
    heeding = "import runpy, signal; signal.signal(signal.SIGHUP, signal.SIG_DFL); "
    program = "-c", heeding + "runpy.run_module('jaxwh', run_name='__main__')"
    words = "train", "CartPole-v1", "--out", path, *FLAGS, "ppo.total_steps=1e7"
    process = start(*words, program=program, stderr=line, stdout=line)
    os.close(line)
    os.set_blocking(terminal, False)

    def drained_and_training():
        with contextlib.suppress(BlockingIOError):
            os.read(terminal, 2**16)
        return has_rows(path)()

    wait_for(drained_and_training, process)
    process.send_signal(signal.SIGHUP)
    os.close(terminal)  # from here on, every write to it fails
    assert process.wait(PATIENCE) == 129
    assert checkpoint.saved_updates(path) == [len(rows(path))]


def test_running_out_of_memory_gets_one_line_and_leaves_room_for_a_retry(start, tmp_path):
    # A limit on the process, so that the test cannot exhaust the machine. It asks for terabytes.
    limited = "import resource, runpy; resource.setrlimit(resource.RLIMIT_AS, (2**36, 2**36)); "
    program = "-c", limited + "runpy.run_module('jaxwh', run_name='__main__')"
    huge = "ppo.num_envs=4096", "ppo.num_steps=65536", "ppo.hidden_sizes=4096"
    for command in ("train", "sweep"):
        words = command, "CartPole-v1", "--out", tmp_path / command
        err = ended(start(*words, "--set", *huge, program=program), 1)
        assert (
            "jaxwh: out of memory" in err and "learner's num_envs" in err and "Traceback" not in err
        )
    assert jaxwh.train("CartPole-v1", tmp_path / "train", settings=SETTINGS).finished
    results = jaxwh.sweep("CartPole-v1", tmp_path / "sweep", seeds=range(4), settings=SETTINGS)
    assert len(results[0]["members"]) == len(list(tmp_path.glob("sweep/members/*"))) == 4


def test_the_manuals_program_for_slurm_keeps_every_gpu(start):
    manual = (Path(__file__).parents[2] / "docs" / "scaling.md").read_text("utf-8")
    (recipe,) = re.findall(r"```py\n(.*?)```", manual, re.DOTALL)
    recipe = recipe.replace("29500", str(free_port()))
    recipe = recipe.replace("number, cluster", "number, coordinator_bind_address=address, cluster")
    slurm = {
        "JOB_ID": "1",
        "STEP_NODELIST": "127.0.0.1",
        "NTASKS": "1",
        "PROCID": "0",
        "LOCALID": "0",
    }
    env = os.environ | {f"SLURM_{k}": x for k, x in slurm.items()} | {"FIRST": "127.0.0.1"}
    report = "import sys; sys.exit(jax.config.read('jax_cuda_visible_devices'))"
    assert "all" in ended(start(program=("-c", recipe + report), env=env), 1).splitlines()
