"""Other libraries' work as timing jobs, written as their users write it."""

import importlib.util
import json
import math
import shutil
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import c_loop
import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
from five_values import FiveValues
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxwh.runs import timing

JAXNAV_NUM_ENVS = 1024, 4096  # it is scored at whichever is faster


def absent():
    modules = {"JaxNav": "jaxmarl", "rejax": "rejax", "Stable-Baselines3": "stable_baselines3"}
    modules |= {"IR-SIM": "irsim", "Box2D": "Box2D", "EnvPool": "envpool"}
    missing = [name for name, module in modules.items() if not importlib.util.find_spec(module)]
    return missing + ([] if shutil.which("cc") else ["a C compiler"])


def _split(state, devices):
    """No peer offers this, but XLA can share its batch out too."""
    spread = devices and NamedSharding(Mesh(devices, "batch"), PartitionSpec("batch"))
    return jax.device_put(state, spread)


def vmapped(env, params, actions, devices=None):
    """`jax.vmap(env.step)`, with a key split off for each environment on each step."""
    key, count = jax.random.key(0), actions.shape[1]

    def step(carry, actions, params):
        key, step_key = jax.random.split(carry[0])
        keys = jax.random.split(step_key, count)
        obs, state, *outputs, _ = jax.vmap(env.step, (0, 0, 0, None))(
            keys, carry[1], actions, params
        )
        return (key, state), (obs, outputs)

    _, state = jax.jit(jax.vmap(env.reset, (0, None)))(jax.random.split(key, count), params)
    return timing.scanned(step, (key, _split(state, devices)), actions, params)


def in_gymnax(env_id, actions, devices=None):
    env, params = gymnax.make(env_id)
    count = getattr(env.action_space(params), "n", None)
    return vmapped(env, params, actions % count if count else actions, devices)


def in_gymnasium(env_id, actions):
    """Its NumPy vector env if it has one, or else a Python loop over a few environments."""
    actions = np.asarray(actions if gymnasium.spec(env_id).vector_entry_point else actions[:, :64])
    envs = gymnasium.make_vec(env_id, actions.shape[1])
    envs.reset(seed=0)

    def run(_, actions):
        for row in actions:
            envs.step(row)

    return timing.Job(run, None, (actions,), actions.shape[0] * actions.shape[1], jit=False)


def in_c(actions, threads=1):
    """CartPole as a plain C loop. Each thread steps its share of the batch by itself."""
    shares = [np.ascontiguousarray(x) for x in np.split(np.asarray(actions), threads, axis=1)]
    envs = [c_loop.CartPoles(x.shape[1], seed) for seed, x in enumerate(shares)]
    pool = ThreadPoolExecutor(threads)

    def run(_):
        list(pool.map(c_loop.CartPoles.run, envs, shares))

    return timing.Job(run, None, (), actions.size, jit=False)


def in_envpool(env_id, actions, threads=1):
    """In its synchronous mode, which steps the whole batch as ours does."""
    import envpool

    actions = np.asarray(actions[:20])
    envs = envpool.make(env_id, "gymnasium", num_envs=actions.shape[1], num_threads=threads)
    envs.reset()

    def run(_):
        for row in actions:
            envs.step(row)

    return timing.Job(run, None, (), actions.shape[0] * actions.shape[1], jit=False)


def jaxnav(count, devices=None, robots=1):
    """Robots with 64 beams on its default map, under random actions, with auto-reset."""
    from jaxmarl.environments.jaxnav import JaxNav

    warnings.filterwarnings("ignore", module="jaxmarl")
    warnings.simplefilter("ignore", FutureWarning)
    env, key = JaxNav(num_agents=robots, lidar_num_beams=64), jax.random.key(0)

    def step(carry, actions):
        key, step_key = jax.random.split(carry[0])
        keys = jax.random.split(step_key, count)
        actions = dict(zip(env.agents, jnp.unstack(actions, axis=1), strict=True))
        obs, state, reward, done, _ = jax.vmap(env.step)(keys, carry[1], actions)
        return (key, state), (obs, reward, done)

    _, state = jax.jit(jax.vmap(env.reset))(jax.random.split(key, count))
    sample = jax.vmap(jax.vmap(jax.vmap(env.action_space("agent_0").sample)))
    length = 2 if jax.default_backend() == "cpu" else 100  # on a CPU a step takes half a second
    actions = sample(jax.random.split(key, (length, count, robots)))
    job = timing.scanned(step, (key, _split(state, devices)), actions)
    return job._replace(steps=job.steps * robots)


def ir_sim(floor, actions):
    """One env, as it has no batch: the racks of `floor`, the default traffic, and 64 beams.

    Its traffic drives straight at random goals and nothing collides, which only saves it work.
    """
    import irsim

    def traffic(number, shape):
        far_corner = [2 * floor.bounds.half_x - 1, 2 * floor.bounds.half_y - 1, math.pi]
        anywhere = {"range_low": [1, 1, -math.pi], "range_high": far_corner}
        return {
            "number": number,
            "shape": shape,
            "kinematics": {"name": "diff"},
            "distribution": {"name": "random", **anywhere},
            "behavior": {"name": "dash", "wander": True, **anywhere},
        }

    def rectangle(length, width):
        return {"name": "rectangle", "length": length, "width": width}

    racks = [
        {"shape": rectangle(2 * rack.half_x, 2 * rack.half_y), "state": [rack.x, rack.y, 0]}
        for rack in floor.structure.racks
    ]
    size = {"width": 2 * floor.bounds.half_x, "height": 2 * floor.bounds.half_y}
    robot = {
        "kinematics": {"name": "diff"},
        "shape": {"name": "circle", "radius": 0.3},
        "state": [floor.entrance.x, floor.entrance.y, 0],
        "goal": [*floor.docks[0].tolist(), 0],
        "sensors": [{"name": "lidar2d", "number": 64, "range_max": 6, "angle_range": 2 * math.pi}],
    }
    moving = traffic(8, {"name": "circle", "radius": 0.25}), traffic(2, rectangle(1.6, 0.9))
    world = {"step_time": 0.05, "collision_mode": "unobstructed", **size}
    with tempfile.TemporaryDirectory() as folder:
        text = json.dumps({"world": world, "robot": [robot], "obstacle": [*racks, *moving]})
        (path := Path(folder, "world.yaml")).write_text(text, "utf-8")
        env = irsim.make(str(path), headless=True, log_level="ERROR", seed=0)
    assert env.obstacle_number == len(racks) + 10 and len(env.get_lidar_scan()["ranges"]) == 64

    def run(_, actions):
        for action in actions:
            env.step(action)
            env.get_lidar_scan()

    return timing.Job(run, None, (np.asarray(actions[:, 0], float),), len(actions), jit=False)


def rejax_training(config):
    theirs = rejax_like(config)
    state = theirs.init_state(jax.random.key(0))
    state = jax.jit(theirs.train_iteration)(state)  # which settles its weak types
    return timing.Job(theirs.train_iteration, state, (), config.batch_size)


def rejax_like(config):
    """rejax's PPO on gymnax's CartPole, with this config and no evaluation."""
    import rejax

    env, params = gymnax.make("CartPole-v1")
    return rejax.PPO.create(
        env=FiveValues(env),
        env_params=params,
        total_timesteps=config.total_steps,
        eval_freq=config.total_steps,
        num_envs=config.num_envs,
        num_steps=config.num_steps,
        num_epochs=config.num_epochs,
        num_minibatches=config.num_minibatches,
        learning_rate=config.learning_rate,
        max_grad_norm=config.max_grad_norm,
        agent_kwargs={"activation": config.activation, "hidden_layer_sizes": config.hidden_sizes},
    ).replace(eval_callback=lambda *_: ())
