"""The same results on one, two and four devices."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxwh

KEY = jax.random.key(0)
CONFIG = jaxwh.PPOConfig(total_steps=10**5, num_envs=64, num_steps=32, hidden_sizes=(16,))


def devices(count):
    return jax.devices()[:count]


def test_an_instance_depends_on_neither_the_batch_nor_the_devices():
    env, params = jaxwh.make("CartPole-v1")

    def play(count, devices):
        envs, each = jaxwh.VectorEnv(env, count, devices), params.replace(length=lengths[:count])
        (obs, state), seen = envs.reset(KEY, each), []
        for _ in range(40):  # through several resets
            obs, state, *_ = envs.step(state, jnp.zeros(count, int), each)
            seen.append(np.asarray(obs)[:4])
        return seen, obs

    lengths = jnp.linspace(0.3, 0.8, 16)
    few, _ = play(4, None)
    for spread, size in ((devices(2), 2), (jax.make_mesh((2, 2), ("a", "b")), 4)):
        many, obs = play(16, spread)
        np.testing.assert_allclose(many, few, atol=1e-5)
        assert [shard.data.shape for shard in obs.addressable_shards] == [(16 // size, 4)] * size


@pytest.mark.parametrize(
    ("env_id", "changes", "counts"),
    [
        ("CartPole-v1", {"num_minibatches": 2}, (2, 4)),  # in chunks, on two
        ("Pendulum-v1", {"memory_size": 8, "num_epochs": 1}, (4,)),
    ],
)
def test_an_update_agrees_and_the_replicas_stay_equal(env_id, changes, counts):
    env, params = jaxwh.make(env_id, max_steps_in_episode=20)

    def updated(devices):
        ppo = jaxwh.PPO(env, CONFIG.replace(**changes), devices)
        state, metrics = ppo.update(ppo.init(KEY, params), params)
        return ppo, state, (state.agent, state.return_moments, metrics)

    *_, alone = updated(None)
    for count in counts:
        ppo, state, shared = updated(devices(count))
        chex.assert_trees_all_close(shared, alone, atol=1e-5, rtol=1e-5)
        for _ in range(5):
            state, _ = ppo.update(state, params)
        for leaf in jax.tree.leaves((state.agent, state.opt_state, state.return_moments)):
            assert len({np.asarray(x.data).tobytes() for x in leaf.addressable_shards}) == 1


def test_four_devices_solve_cartpole(tmp_path):
    run = jaxwh.train("CartPole-v1", tmp_path, devices=devices(4))
    assert jaxwh.evaluate(run.env, run.params, run.policy, KEY, 200)["mean_return"] >= 475


@pytest.mark.parametrize(
    ("changes", "spread", "message"),
    [
        ({"num_envs": 6}, 4, r"num_envs \(6\) must divide evenly among the 4 devices"),
        ({"num_envs": 4, "num_steps": 2}, 4, "a minibatch of 2 steps must divide evenly"),
        ({"memory_size": 4, "num_minibatches": 32}, 4, "of 2 sequences must divide evenly"),
        ({}, 0, "devices must be a mesh or distinct devices"),
    ],
)
def test_a_batch_that_does_not_divide_is_refused(changes, spread, message):
    with pytest.raises(ValueError, match=message):
        jaxwh.PPO(jaxwh.make("CartPole-v1")[0], CONFIG.replace(**changes), devices(spread))
