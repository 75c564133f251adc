"""Seconds from starting Python to a trained CartPole, with nothing compiled. Unix only.

Each library has its own published preset, and a process that imports only what it needs.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

EPISODES = 100


def with_jaxwh(seed, trained):
    import jax

    import jaxwh

    with tempfile.TemporaryDirectory() as folder:
        run = jaxwh.train("CartPole-v1", folder, seed=seed, callback=lambda row: trained())
    key = jax.random.key(1000 + seed)
    return jaxwh.evaluate(run.env, run.params, run.policy, key, EPISODES)["mean_return"]


def with_rejax(seed, trained):
    """The settings in rejax's `configs/gymnax/cartpole.yaml`, without evaluation."""
    import gymnax
    import jax
    import rejax
    from five_values import FiveValues

    env, params = gymnax.make("CartPole-v1")
    ppo = rejax.PPO.create(
        env=FiveValues(env),
        env_params=params,
        agent_kwargs={"activation": "tanh"},
        num_envs=5,
        num_steps=100,
        num_epochs=5,
        num_minibatches=5,
        learning_rate=7.5e-4,
        max_grad_norm=0.5,
        total_timesteps=100_000,
        eval_freq=100_000,
    ).replace(eval_callback=lambda *_: ())
    state, _ = jax.block_until_ready(jax.jit(ppo.train)(jax.random.key(seed)))
    trained()

    import jaxwh

    def greedy(key, obs):
        logits = ppo.actor.apply(state.actor_ts.params, obs[None], method="_action_dist").logits
        return logits[0].argmax()

    key = jax.random.key(1000 + seed)
    return jaxwh.evaluate(*jaxwh.make("CartPole-v1"), greedy, key, EPISODES)["mean_return"]


def with_stable_baselines3(seed, trained):
    """The settings in the RL Baselines3 Zoo's `hyperparams/ppo.yml`."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    model = PPO(
        "MlpPolicy",
        make_vec_env("CartPole-v1", 8, seed),
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        gamma=0.98,
        gae_lambda=0.8,
        learning_rate=lambda left: 1e-3 * left,
        clip_range=lambda left: 0.2 * left,
        seed=seed,
        device="cpu",  # as it advises for so small a network
    ).learn(100_000)
    trained()
    return evaluate_policy(model, make_vec_env("CartPole-v1", EPISODES, 1000 + seed), EPISODES)[0]


LIBRARIES = {"jaxwh": with_jaxwh, "rejax": with_rejax, "Stable-Baselines3": with_stable_baselines3}
_MODULES = {
    "jaxwh": "jaxwh.experiments.training, jaxwh.render.curves",
    "rejax": "rejax",
    "Stable-Baselines3": "stable_baselines3",
}


def measure(libraries, seeds):
    """They take turns, seed by seed."""
    for library in libraries:  # so that none pays for reading its files from the disk
        subprocess.check_call([sys.executable, "-c", f"import {_MODULES[library]}"])
    for seed in range(seeds):
        for library in libraries:
            command = [sys.executable, __file__, library, str(seed), str(time.time())]
            no_cache = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
            lines = subprocess.check_output(command, env=no_cache).splitlines()
            yield {"library": library, "seed": seed, **json.loads(lines[-1])}


def _child(library, seed, started):
    import resource

    row = {}

    def trained():
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak *= 1 if sys.platform == "darwin" else 1024
        row.update(seconds=time.time() - float(started), peak_bytes=peak)

    score = float(LIBRARIES[library](int(seed), trained))
    print(json.dumps(row | {"return": score}))


if __name__ == "__main__":
    _child(*sys.argv[1:])
