"""The main figures on an accelerator, in the few minutes that one can be borrowed for. Linux only.

python benchmarks/accelerator.py [--map depot.yaml] [ROW ...]

Compiling is most of the time, so each row compiles in a process of its own, all at once. While one
is timed, the others are stopped. It prints a line of JSON for each row.
"""

import argparse
import json
import os
import select
import signal
import subprocess
import sys

SMALL, LARGE = 4096, 65_536


def classic(env_id, *counts):
    import peers

    import jaxwh
    from jaxwh.runs import timing

    jobs = {}
    for count in counts:
        ours = jobs[f"jaxwh {count}"] = timing.stepping(*jaxwh.make(env_id), count)
        jobs[f"gymnax {count}"] = peers.in_gymnax(env_id, ours.args[0])
    return jobs


def warehouse(env_id, count, **settings):
    import jaxwh
    from jaxwh.runs import timing

    return {f"jaxwh {count}": timing.stepping(*jaxwh.make(env_id, **settings), count)}


def jaxnav(robots=1):
    import peers

    return {
        f"JaxNav {count}": peers.jaxnav(count // robots, robots=robots)
        for count in (SMALL, LARGE // 4)
    }


def ppo_cartpole():
    import jax
    import peers
    import rates

    import jaxwh
    from jaxwh.runs import timing

    (env, params), config = jaxwh.make("CartPole-v1"), rates.SHARED_CONFIG
    theirs = peers.rejax_like(config)
    state = jax.jit(theirs.train_iteration)(theirs.init_state(jax.random.key(0)))
    return {
        "jaxwh": timing.training(jaxwh.PPO(env, config), params),
        "rejax": timing.Job(theirs.train_iteration, state, (), config.batch_size),
    }


def off_policy(name):
    import learners

    return learners.jobs(name)


def preset(env_id, **changes):
    from jaxwh.runs import timing
    from jaxwh.runs.config import RunConfig

    return {"jaxwh": timing.training(*RunConfig.from_preset(env_id, changes=changes).trainer())}


def rows(map_file):
    lidar = "WarehouseLidar-v0"
    return {
        "CartPole": lambda: classic("CartPole-v1", SMALL, 2**20),
        "Pendulum": lambda: classic("Pendulum-v1", SMALL, 2**20),
        "Acrobot": lambda: classic("Acrobot-v1", SMALL, 2**20),
        "lidar": lambda: warehouse(lidar, SMALL),
        "lidar-large": lambda: warehouse(lidar, LARGE),
        "camera": lambda: warehouse("Warehouse-v0", SMALL),
        "JaxNav": jaxnav,
        "fleet": lambda: warehouse("WarehouseFleet-v0", LARGE // 8),
        "JaxNav-fleet": lambda: jaxnav(8),
        **{name: lambda name=name: off_policy(name) for name in ("SAC", "DQN", "PQN")},
        "PPO-CartPole": ppo_cartpole,
        "PPO-lidar": lambda: preset(lidar),
        "PPO-lidar-large": lambda: preset(lidar, **{"ppo.num_envs": LARGE // 4}),
        "PPO-camera": lambda: preset("Warehouse-v0"),
    } | ({"map": lambda: warehouse(lidar, LARGE, map=map_file)} if map_file else {})


def child(build):
    import time

    import jax
    import machine

    from jaxwh.runs import timing

    jobs, seconds = build(), {}
    for name, job in jobs.items():
        started = time.perf_counter()
        compiled = jax.jit(job.function).lower(job.carry, *job.args).compile()
        jobs[name] = job._replace(function=compiled, jit=False)
        seconds[name] = round(time.perf_counter() - started, 1)
    print("ready", flush=True)
    input()
    rates = {name: x.steps_per_second for name, x in timing.measure(jobs, 3).items()}
    print(json.dumps({"rates": rates, "compile": seconds, "on": machine.describe()}), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW")
    parser.add_argument("--map", default="", metavar="FILE")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return child(rows(arguments.map)[arguments.rows[0]])

    env, waiting = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}, {}
    for name in arguments.rows or rows(arguments.map):
        command = [sys.executable, __file__, "--child", "--map", arguments.map, name]
        process = subprocess.Popen(command, 0, stdin=-1, stdout=subprocess.PIPE, env=env)
        waiting[process.stdout] = name, process
    while waiting:
        pipe = select.select(list(waiting), [], [])[0][0]
        if (line := pipe.readline()) not in (b"", b"ready\n"):
            continue
        name, process = waiting.pop(pipe)
        for _, other in waiting.values():
            other.send_signal(signal.SIGSTOP)
        result = process.communicate(b"\n" if line else None)[0]
        print(json.dumps({"row": name, **json.loads(result or '{"failed": true}')}), flush=True)
        for _, other in waiting.values():
            other.send_signal(signal.SIGCONT)


if __name__ == "__main__":
    main()
