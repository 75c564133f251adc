"""What an H100 would launch, counted with no card. Needs `pip install '.[launches]'`.

python benchmarks/launches.py
python benchmarks/launches.py --map depot.yaml --only depot
"""

import argparse
from collections import Counter
from pathlib import Path

import h100
import hlo_costs
import jax

import jaxwh
from jaxwh.runs import timing
from jaxwh.runs.config import RunConfig

NUM_ENVS, STEPS = 4096, 96
COLUMNS = "kernels", "waits for the host", "scatters", "M operations", "MB moved"


def one_step(env_id, num_envs=NUM_ENVS, **settings):
    """One step's share of a pass of the scan that `jaxwh bench` times, with its totals."""
    env, params = jaxwh.make(env_id, **settings)
    job, unroll = (
        timing.stepping(env, params, num_envs, steps=STEPS),
        jaxwh.VectorEnv(env, 1).unroll,
    )
    text = h100.compiled_text(job.function, job.carry, *job.args)
    return Counter({k: x / unroll for k, x in hlo_costs.of_loop(text, STEPS // unroll).items()})


def one_update(env_id, algo="ppo"):
    """Of the preset, at the size that it has on a CPU."""
    learner, params = RunConfig.from_preset(env_id, changes={"algo": algo}).trainer()
    state = jax.eval_shape(learner.init, jax.random.key(0), params)
    return hlo_costs.of_program(h100.compiled_text(learner.update, state, params))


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
    for algo, name in (("sac", "Pendulum-v1"), ("dqn", "CartPole-v1"), ("pqn", "CartPole-v1")):
        work[f"{algo.upper()} on `{name}`"] = lambda a=(name, algo): one_update(*a)

    print(f"| work | {' | '.join(COLUMNS)} |\n|{'---|' * (1 + len(COLUMNS))}")
    for name in (name for name in work if arguments.only in name):
        cost = work[name]()
        cells = [f"{cost[x]:,g}" for x in ("kernels", "waits", "scatters")]
        cells += [f"{cost[x] / 1e6:,.1f}" for x in ("operations", "bytes")]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
