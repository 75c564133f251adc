"""Score the navigator and other drivers on the same episodes, or time their decisions.

python benchmarks/navigator.py test depot.yaml --robots default turtlebot4 jackal cart
python benchmarks/navigator.py test --drivers baseline:mppi+stop --set inattentive_share=1
python benchmarks/navigator.py test --drivers pretrained:navigator baseline:mppi --time

Each place is a set of layouts or a map. Each robot is a name, a file or `cart`.
"""

import argparse
import itertools
import statistics
import time

import jax
import yaml

import jaxwh
from jaxwh.core.policy import jit_by_policy
from jaxwh.envs.warehouse.baselines import MPPISettings
from jaxwh.envs.warehouse.floors import layouts
from jaxwh.envs.warehouse.types import DT
from jaxwh.reports.sources import open_sources
from jaxwh.wrappers.action_repeat import split_action_repeat

CART = jaxwh.Robot(
    name="cart",
    length=0.9,
    width=0.6,
    reverse_speed=0.3,
    acceleration=0.6,
    lidar=jaxwh.Lidar(rays_per_beam=4),
)
KEY = jax.random.key(1000)
TIMED_EPISODES, TIMED_STEPS, REPEATS = 128, 160, 5


def describe(played):
    score = {name: figure.value for name, figure in played.figures.items()}
    _, low, high = played.figures["delivery_rate"]
    return (
        f"{score['delivery_rate']:.2%} delivered ({low:.1%} to {high:.1%}), "
        f"{score['collision_rate']:.2%} collided, {score['people_hit_per_100km']:.1f} people hit "
        f"in 100 km ({score['people_driven_into_per_100km']:.1f} driven into), "
        f"{score['seconds_to_deliver']:.1f} s"
    )


def score(label, run, episodes):
    played = jaxwh.assess(run.env, run.params, run.policy, KEY, episodes)
    failures = {how: len(numbers) for how, numbers in played.failures.items()}
    print(f"{label}: {describe(played)}; {failures}", flush=True)
    for name, each in played.by_floor().items() if played.floor_names else ():
        print(f"  {name}: {describe(each)}", flush=True)


@jit_by_policy(static_argnums=())
def replay(policy, observations):
    """The policy's actions for `observations` [time, episodes, ...], with no simulator running."""

    def step(memory, obs):
        return jax.vmap(policy.act, (None, 0, 0))(KEY, memory, obs)[::-1]

    start = jax.vmap(policy.init)(jax.random.split(KEY, TIMED_EPISODES))
    return jax.lax.scan(step, start, observations)[1]


def time_decisions(label, run):
    """CPU time for each decision, when the driver is given the observations of its own episodes."""
    seen = jaxwh.rollout(run.env, run.params, run.policy, KEY, TIMED_EPISODES, TIMED_STEPS).obs
    policy, held = split_action_repeat(run.policy)
    seen, seconds = jax.tree.map(lambda x: x[::held], seen), []
    for _ in range(1 + REPEATS):  # the first one compiles
        start = time.process_time()
        jax.block_until_ready(replay(policy, seen))
        seconds.append(time.process_time() - start)
    # MPPI is called on every step, and counts the steps between its decisions itself.
    held = round(MPPISettings().model_dt / DT) if "mppi" in label else held
    each = statistics.median(seconds[1:]) / (TIMED_EPISODES * TIMED_STEPS / held)
    print(f"{label}: {1e6 * each:.0f} microseconds a decision", flush=True)


def main(places, robots, drivers, episodes, settings, timed):
    changes = {name: yaml.safe_load(x) for name, x in (text.split("=", 1) for text in settings)}
    for place, robot in itertools.product(places, robots):
        world = {"layouts" if place in layouts.SIZES else "map": place, "waypoint": 1.2}
        world |= {"robot": CART if robot == "cart" else robot} | changes
        for driver, run in zip(drivers, open_sources(drivers, world), strict=True):
            label = f"{place}, {robot}, {driver}"
            time_decisions(label, run) if timed else score(label, run, episodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="+")
    parser.add_argument("--robots", nargs="+", default=["default"])
    parser.add_argument("--drivers", nargs="+", default=["pretrained:navigator+stop"])
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--set", nargs="+", default=[], dest="settings", metavar="NAME=VALUE")
    parser.add_argument("--time", action="store_true", dest="timed")
    main(**vars(parser.parse_args()))
