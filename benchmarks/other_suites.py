"""jaxwh against the bare suites, in one process. It needs the extras of all four.

python benchmarks/other_suites.py steps   each suite's own auto-resetting step
python benchmarks/other_suites.py ppo     Brax's PPO, with the same networks and batch

jaxwh computes a reset only where an episode ended. Brax computes none, since it reuses a stored
state, so it is faster when episodes are very short. Craftax's own env generates a new world for
every environment on every step. Its authors avoid that with a wrapper that is not in the package,
and is not measured here.
"""

import argparse
import functools
import statistics
import time

import jax
import machine

import jaxwh
from jaxwh.runs import timing


def physics(wrapped, keys):
    def step(state, action):
        state = wrapped.step(state, action)
        return state, (state.obs, state.reward, state.done, state.info["truncation"])

    return step, jax.jit(wrapped.reset)(keys)


def bare_brax(name, keys):
    from brax import envs

    return physics(envs.training.wrap(envs.get_environment(name)), keys)


def bare_playground(name, keys):
    from mujoco_playground import registry, wrapper

    env = registry.load(name, config_overrides={"impl": "jax"})
    return physics(wrapper.wrap_for_brax_training(env), keys)


def bare_jumanji(name, keys):
    import jumanji
    from jumanji.wrappers import AutoResetWrapper

    env = AutoResetWrapper(jumanji.make(name))

    def step(state, action):
        state, result = jax.vmap(env.step)(state, action)
        return state, (result.observation, result.reward, result.discount, result.last())

    return step, jax.jit(jax.vmap(env.reset))(keys)[0]


def bare_craftax(name, keys):
    from craftax.craftax_env import make_craftax_env_from_name

    env = make_craftax_env_from_name(name, auto_reset=True)

    def step(state, action):
        keys = jax.vmap(jax.random.split)(state[1])
        obs, moved, reward, done, _ = jax.vmap(env.step)(keys[:, 0], state[0], action)
        return (moved, keys[:, 1]), (obs, reward, done)

    return step, (jax.vmap(env.reset)(keys)[1], keys)


TASKS = {  # with the number of parallel environments, and the steps in one call
    "brax:inverted_pendulum": (bare_brax, 1024, 40),
    "brax:ant": (bare_brax, 256, 12),
    "playground:CartpoleBalance": (bare_playground, 1024, 100),
    "jumanji:Snake-v1": (bare_jumanji, 1024, 100),
    "craftax:Craftax-Classic-Symbolic-v1": (bare_craftax, 128, 2),
}


def steps(env_ids):
    """Both sides take the same random actions, and use every observation, reward and flag."""
    for env_id in env_ids or TASKS:
        bare, num_envs, length = TASKS[env_id]
        ours = timing.stepping(*jaxwh.make(env_id), num_envs, steps=length)
        keys = jax.random.split(jax.random.PRNGKey(0), num_envs)
        theirs = timing.scanned(*bare(env_id.partition(":")[2], keys), ours.args[0])
        results = timing.measure({"bare": theirs, "jaxwh": ours}, rounds=15)
        alone, adapted = (x.steps_per_second for x in results.values())
        print(
            f"{env_id:36} {num_envs:5} envs  bare {alone:10,.0f}  jaxwh {adapted:10,.0f} steps/s  "
            f"ratio {adapted / alone:.2f}",
            flush=True,
        )


def ppo(name, rounds=5, updates=4):
    """Brax calls `progress_fn` after each of its rounds, and jaxwh takes its turn there."""
    import flax.linen as nn
    from brax import envs
    from brax.training.agents.ppo import networks, train

    num_envs, num_steps, minibatches, epochs, sizes = 512, 32, 16, 4, (128, 128)
    config = jaxwh.PPOConfig(
        num_envs=num_envs,
        num_steps=num_steps,
        num_minibatches=minibatches,
        num_epochs=epochs,
        hidden_sizes=sizes,
        learning_rate=1e-3,
    )
    env, params = jaxwh.make(f"brax:{name}")
    job = timing.training(jaxwh.PPO(env, config), params)
    update, carry = jax.jit(job.function), job.carry
    rates = {"Brax": [], "jaxwh": []}

    def take_a_turn(step, metrics):
        nonlocal carry
        if "training/sps" in metrics:  # which excludes Brax's evaluation
            started = time.perf_counter()
            for _ in range(updates):
                carry = update(carry, params)
            jax.block_until_ready(carry)
            rates["jaxwh"].append(updates * job.steps / (time.perf_counter() - started))
            rates["Brax"].append(float(metrics["training/sps"]))

    if not hasattr(jax, "device_put_replicated"):  # Brax 0.14 calls it, and JAX 0.10 removed it
        jax.device_put_replicated = lambda tree, _: jax.tree.map(
            lambda x: jax.numpy.asarray(x)[None], tree
        )
    train.train(
        envs.get_environment(name),
        num_timesteps=(rounds + 1) * updates * job.steps,
        num_evals=rounds + 2,
        episode_length=1000,
        num_envs=num_envs,
        unroll_length=num_steps,
        num_minibatches=minibatches,
        batch_size=num_envs // minibatches,
        num_updates_per_batch=epochs,
        learning_rate=1e-3,
        normalize_observations=True,
        network_factory=functools.partial(
            networks.make_ppo_networks,
            policy_hidden_layer_sizes=sizes,
            value_hidden_layer_sizes=sizes,
            activation=nn.tanh,
        ),
        run_evals=False,
        progress_fn=take_a_turn,
    )
    theirs, ours = (statistics.median(x[1:]) for x in rates.values())  # the first round compiles
    print(
        f"PPO on brax:{name}  Brax {theirs:,.0f}  jaxwh {ours:,.0f} steps/s  "
        f"ratio {ours / theirs:.2f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("steps", "ppo"))
    parser.add_argument("names", nargs="*", help="ids for steps, or Brax's names for ppo")
    arguments = parser.parse_args()
    print(machine.describe())
    if arguments.what == "steps":
        steps(arguments.names)
    else:
        for name in arguments.names or ["inverted_pendulum"]:
            ppo(name)


if __name__ == "__main__":
    main()
