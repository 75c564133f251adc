"""What an H100 would launch, counted with no card. Needs `pip install '.[launches]'`.

python benchmarks/launches.py
python benchmarks/launches.py --map depot.yaml --only depot

With a few thousand environments, kernel launches and waits for the host limit a GPU's throughput. A
row is one step of 4,096 environments, or one update of a preset at its size on a GPU. A wait is a
branch, or a loop of unknown length. The scatters are those that may repeat an index, which
deterministic training makes serial.
"""

import argparse
import os
import re
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import h100
import hlo_costs
import jax

import jaxwh
from jaxwh.config.resolve import resolve
from jaxwh.runs import compiling, timing

NUM_ENVS, STEPS = 4096, 96
COLUMNS = "kernels", "waits for the host", "scatters", "M operations", "MB moved"
COLUMNS += ("CPU seconds to compile",)


def one_step(env_id, num_envs=NUM_ENVS, **settings):
    """One pass of the scan that `jaxwh bench` times, with its totals."""
    env, params = jaxwh.make(env_id, **settings)
    job = timing.stepping(env, params, num_envs, steps=STEPS)
    text, cost = compiled(job.function, job.carry, *job.args)
    return hlo_costs.of_loop(text, STEPS) | cost


def one_update(env_id, algo="ppo", dump=None, **changes):
    """Of the preset at the size that it has on a GPU, with the options that `jaxwh train` has."""
    with mock.patch.object(jax, "default_backend", lambda: "gpu"):
        config = resolve(env_id, {"algo": algo, **changes})
    learner, params = config.trainer()
    state = jax.eval_shape(learner.init, jax.random.key(0), params)
    options = compiling.gpu_options() | ({"xla_dump_to": dump} if dump else {})
    text, cost = compiled(learner.update, state, params, **options)
    return hlo_costs.of_program(text) | cost


def update_on_a_map(path):
    """It has no waits if XLA has put every loop and branch inside a CUDA graph."""
    with tempfile.TemporaryDirectory() as dump:
        cost = one_update("WarehouseLidar-v0", dump=dump, map=path)
        (thunks,) = Path(dump).glob("*update.thunk_sequence_after_thunk_passes.txt")
        outermost = re.findall(r"^\d+: (\w+)", thunks.read_text(), re.MULTILINE)
    if {"kWhile", "kConditional"}.isdisjoint(outermost):
        cost["waits"] = 0
    return cost


def compiled(function, *args, **options):
    """The HLO, and the CPU seconds that tracing and compiling took, those of `ptxas` included."""
    started = sum(os.times()[:4])
    text = h100.compiled_text(function, *args, **options)
    return text, Counter(seconds=sum(os.times()[:4]) - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--map", type=Path, help="also count a step on this, with a waypoint")
    parser.add_argument("--only", default="", metavar="TEXT", help="the rows with this in them")
    arguments = parser.parse_args()
    work = {
        f"`{name}`": lambda name=name: one_step(name)
        for name in ("CartPole-v1", "WarehouseLidar-v0", "Warehouse-v0")
    }
    work["`WarehouseFleet-v0`, 512 floors"] = lambda: one_step("WarehouseFleet-v0", NUM_ENVS // 8)
    if path := arguments.map:
        work[f"lidar on {path.name}"] = lambda: one_step(
            "WarehouseLidar-v0", map=path, waypoint=1.2
        )
    for name in ("CartPole-v1", "WarehouseLidar-v0"):
        work[f"PPO on `{name}`"] = lambda name=name: one_update(name)
    if path:
        work[f"PPO by lidar on {path.name}"] = lambda: update_on_a_map(path)
    for algo, name in (("sac", "Pendulum-v1"), ("dqn", "CartPole-v1"), ("pqn", "CartPole-v1")):
        work[f"{algo.upper()} on `{name}`"] = lambda a=(name, algo): one_update(*a)

    print(f"| work | {' | '.join(COLUMNS)} |\n|{'---|' * (1 + len(COLUMNS))}")
    for name in (name for name in work if arguments.only in name):
        cost = work[name]()
        cells = [f"{cost[x]:,g}" for x in ("kernels", "waits", "scatters")]
        cells += [f"{cost[x] / 1e6:,.1f}" for x in ("operations", "bytes")]
        cells += [f"{cost['seconds']:.0f}"]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
