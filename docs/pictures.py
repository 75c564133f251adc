"""Draw the pictures of the small environments and the algorithms' learning curves.

python docs/pictures.py                  writes them all to docs/pictures
python docs/pictures.py cartpole ppo     writes only these
"""

import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from PIL import Image

import jaxwh
from jaxwh.envs.classic.pendulum import Pendulum
from jaxwh.render.curves import pooled

FOLDER = Path(__file__).with_name("pictures")
SPEED_LIMIT = 150.0

# Each picture shows this step of a random policy's episode.
ENVS = {
    "cartpole": ("CartPole-v1", 8),
    "mountain-car": ("MountainCar-v0", 40),
    "pendulum": ("Pendulum-v1", 3),
    "acrobot": ("Acrobot-v1", 80),
    "nonlinear": ("NonLinear-v0", 30),
    "taxi": ("Taxi-v4", 0),
    "maze": ("Maze-v0", 0),
    "bandit": ("Bandit-v0", 60),
}


class CarefulPendulum(Pendulum):
    """The environment that safe-rl.md defines."""

    cost_names = ("speed",)

    def costs(self, before, after, info, params):
        return {"speed": jnp.abs(after.theta_dot)}


CURVES = {
    "ppo": ("CartPole-v1", {}),
    "ppo-lagrangian": (CarefulPendulum, {"ppo.cost_limits": {"speed": SPEED_LIMIT}}),
    "sac": ("Pendulum-v1", {}),
    "dqn": ("CartPole-v1", {}),
    "pqn": ("CartPole-v1", {}),
}


def draw_env(name):
    env_id, step = ENVS[name]
    env, params = jaxwh.make(env_id)
    policy = jaxwh.random_policy(env, params)
    clip = jaxwh.render.record_episode(env, params, policy, jax.random.key(0))
    picture = Image.fromarray(clip.frame(step))
    picture.thumbnail((480, 300))
    picture.save(FOLDER / f"{name}.png", optimize=True)


def draw_curve(algo):
    env, settings = CURVES[algo]
    with tempfile.TemporaryDirectory() as folder:
        rows = jaxwh.train(env, folder, algo=algo, settings=settings).metrics
    panels = {"mean_return": "mean return"}
    if settings:
        panels["info/cost/speed"] = "mean cost and its limit"
    figure = Figure(figsize=(4.6 * len(panels), 2.8), layout="constrained")
    for place, (metric, label) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), place)
        axes.plot(*pooled(rows, metric, 40), color="#1f6feb")
        if metric != "mean_return":
            axes.axhline(SPEED_LIMIT, color="#8a939e", linestyle="--")
        axes.set(xlabel="steps", ylabel=label)
        axes.xaxis.set_major_formatter(EngFormatter())
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"{getattr(env, '__name__', env)}: training episodes, seed 0")
    figure.savefig(FOLDER / f"{algo}.png", dpi=100)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or [*ENVS, *CURVES]:
        (draw_env if name in ENVS else draw_curve)(name)
