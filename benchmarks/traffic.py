"""Is the traffic both dangerous and fair? Scores scripted drivers on fresh episodes.

python benchmarks/traffic.py            every driver, on generated floors
python benchmarks/traffic.py MAP...     the route follower, on maps
"""

import dataclasses
import sys

import jax
import jax.numpy as jnp

import jaxwh
from jaxwh.envs.warehouse import baselines
from jaxwh.wrappers import WithState

EPISODES = 2000


def drivers(busy, params):
    empty = dataclasses.replace(busy, num_pedestrians=0, num_forklifts=0)
    return {
        "parked at its start": (busy, lambda key, obs: jnp.zeros(2)),
        "random": (busy, jaxwh.random_policy(busy, params)),
        "route follower, no traffic": (WithState(empty), baselines.route_follower(empty)),
        "route follower": (WithState(busy), baselines.route_follower(busy)),
        "reactive planner": (busy, baselines.reactive_planner(busy)),
        "full-state planner": (WithState(busy), baselines.full_state_planner(busy)),
    }


def main(maps):
    for floor in maps or ("test", "fixed"):
        busy, params = jaxwh.make("WarehouseLidar-v0", **{"map" if maps else "layouts": floor})
        print(f"{f'{floor}, {EPISODES:,} episodes':27} delivered  collided timed out")
        for name, (env, policy) in drivers(busy, params).items():
            if maps and "follower" not in name:
                continue
            figures = jaxwh.assess(env, params, policy, jax.random.key(0), EPISODES).figures
            rates = [figures[f"{ending}_rate"] for ending in ("delivery", "collision", "timeout")]
            row = "".join(f"{rate.value:10.2%}" for rate in rates)
            print(
                f"{name:27}{row}   delivered {rates[0].low:.1%} to {rates[0].high:.1%}", flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1:])
