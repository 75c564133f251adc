"""What run folders promise, tried at full size with real processes. Linux only.

python benchmarks/runs.py repeat kills sweep memory
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import jaxwh
from jaxwh.runs.checkpoint import saved_updates
from jaxwh.runs.metrics import count_updates, read_metrics

JAXWH = [sys.executable, "-m", "jaxwh"]
COLD = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
GRU = "CartPole-v1", "--set", "ppo.memory_size=16"


def start(*words, env=None):
    command = [*JAXWH, *map(str, words)]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def run(*words, env=None):
    """Its output, and the seconds that it took."""
    started, process = time.perf_counter(), start(*words, env=env)
    out = process.communicate()[0]
    if process.returncode:
        sys.exit(f"jaxwh {' '.join(map(str, words))} failed")
    return out, time.perf_counter() - started


def repeat(scratch):
    """Two processes that each compile for themselves, and then another seed."""
    for name, words in {
        "CartPole": GRU[:1],
        "GRU": GRU,
        "warehouse": ["WarehouseLidar-v0"],
    }.items():
        digests = []
        for index, seed in enumerate((0, 0, 1)):
            flags = "--out", scratch / f"{name}{index}", "--seed", seed, "--total-steps", 400_000
            run("train", *words, *flags, env=None if index else COLD)
            digests.append(jaxwh.load(flags[1]).weights_sha256[:12])
        print(f"{name}, seeds 0, 0 and 1: {digests}")


def kills(scratch):
    """Every other kill waits for a save to begin. The rest come at any moment from the start."""
    rng, path, in_a_save = random.Random(0), scratch / "killed", 0
    words = "train", *GRU, "--total-steps", 4_000_000, "--out"
    run(*words, scratch / "whole")
    for kill in range(20):
        process, rows = (
            start(*words, path, "--resume", "--checkpoint-every", 0),
            count_updates(path),
        )
        while kill % 2 and count_updates(path) < rows + 2 and process.poll() is None:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.3 if kill % 2 else 6))
        while kill % 2 and not any(path.glob("checkpoints/*.partial")) and process.poll() is None:
            pass
        process.kill()
        if process.wait() != -9:
            sys.exit("it ended before it was killed")
        in_a_save += kill % 2 and any(path.glob("checkpoints/*.partial"))
    print(f"killed 20 times, {in_a_save} of them in a save, up to update {saved_updates(path)[-1]}")
    run(*words, path, "--resume")
    runs = [jaxwh.load(scratch / name) for name in ("whole", "killed")]
    rows = [json.dumps([row | {"seconds": 0} for row in each.metrics]) for each in runs]
    same = runs[0].weights_sha256 == runs[1].weights_sha256
    print(f"the same weights: {same}; the same {len(runs[0].metrics)} rows: {rows[0] == rows[1]}")


def sweep(scratch):
    import jax

    def summary(paths):
        runs = list(map(jaxwh.load, paths))
        scores = [jaxwh.evaluate(x.env, x.params, x.policy, jax.random.key(0), 256) for x in runs]
        returns = [float(each["mean_return"]) for each in scores]
        first, *_, last = zip(
            *((x["steps"], x["seconds"]) for x in read_metrics(paths[0])), strict=True
        )
        rate = (first[-1] - first[0]) / (last[-1] - last[0])
        return f"return {np.mean(returns):.1f}, at least {min(returns):.1f}", rate

    apart = [scratch / f"seed{seed}" for seed in range(16)]
    each = [
        run("train", "CartPole-v1", "--seed", n, "--out", x, env=COLD) for n, x in enumerate(apart)
    ]
    _, seconds = run("sweep", "CartPole-v1", "--seeds", 16, "--out", scratch / "sweep", env=COLD)
    scores, rate = summary(apart)
    print(f"16 runs: {sum(x for _, x in each):.0f} s, {scores}, {rate:,.0f} steps/s once compiled")
    scores, rate = summary(sorted((scratch / "sweep" / "members").iterdir()))
    print(f"a sweep: {seconds:.0f} s, {scores}, {16 * rate:,.0f} steps/s once compiled")


def memory(scratch):
    def note(row):
        if row["update"] in (100, 300, 600, 999):
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            print(f"update {row['update']}: {pages * os.sysconf('SC_PAGE_SIZE') / 1e6:.1f} MB")

    settings = {"ppo.num_envs": 64, "ppo.num_steps": 32, "ppo.total_steps": 1000 * 64 * 32}
    jaxwh.train("CartPole-v1", scratch / "a", settings=settings, checkpoint_every=0, callback=note)


if __name__ == "__main__":
    for trial in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            {each.__name__: each for each in (repeat, kills, sweep, memory)}[trial](Path(folder))
