"""Work done for a few environments alone must equal a select over all of them."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxwh
from jaxwh.core.sparse import sparse_cond

SIZE = 1100  # no multiple of a pass's width


def one(condition, x, shared):
    otherwise = {"a": -x, "b": jnp.full(3, x)}
    return sparse_cond(
        condition, lambda x, s: {"a": x + s, "b": jnp.arange(3) * s}, (x, shared), otherwise
    )


batch = jax.jit(jax.vmap(one, (0, 0, None)))


def expected(condition, x, shared):
    a, b = np.where(condition, x + shared, -x), np.arange(3) * shared
    return {"a": a, "b": np.where(condition[..., None], b, x[..., None])}


@pytest.mark.parametrize("share", [0, 0.002, 0.3, 1])
def test_any_share_of_a_batch(share):
    condition, x = np.random.default_rng(0).random(SIZE) < share, np.arange(SIZE, dtype="i4")
    np.testing.assert_equal(jax.device_get(batch(condition, x, 7)), expected(condition, x, 7))
    assert "while" in batch.lower(condition, x, 7).as_text()


def test_batches_of_batches():
    condition = np.random.default_rng(0).random((3, SIZE)) < np.c_[[0, 0.01, 0.9]]
    x = np.arange(3 * SIZE, dtype="i4").reshape(3, -1)
    got = jax.vmap(batch, (0, 0, None))(condition, x, 7)
    np.testing.assert_equal(jax.device_get(got), expected(condition, x, 7))


def test_a_gradient_can_be_taken_around_it():
    def loss(scale):
        x = scale * jnp.arange(SIZE)
        return (x * jax.vmap(one, (0, 0, None))(x > 500, x, 0.0)["a"]).sum()

    x = np.arange(SIZE)
    assert jax.grad(loss)(1.0) == pytest.approx((x * np.where(x > 500, x, -x)).sum(), rel=1e-5)


def test_a_large_batch_of_warehouses_resets_and_observes_as_a_small_one_does():
    env, params = jaxwh.make("WarehouseLidar-v0", layouts="test", num_beams=4, num_pedestrians=2)
    key, policy = jax.random.key(0), jaxwh.random_policy(env, params)

    def play(count):
        limits = params.replace(max_steps_in_episode=1 + np.arange(count) % 7)
        keep = {"keep_state": True, "keep_final_observation": True}
        steps = jaxwh.rollout(env, limits, policy, key, count, 8, **keep)
        return steps.state, steps.obs, steps.info["final_observation"]

    chex.assert_trees_all_close(jax.tree.map(lambda x: x[:, :50], play(SIZE)), play(50), atol=1e-5)


def test_the_final_observation_is_that_of_a_step_with_no_reset():
    env, params = jaxwh.make("WarehouseLidar-v0", layouts="fixed", num_beams=4, lidar_noise=0.1)
    keys, actions = jax.random.split(jax.random.key(0), 300), jnp.ones((300, 2))

    @jax.jit
    @jax.vmap
    def both(key, action, time):
        state = env.reset(key, params)[1].replace(time=time)
        obs, *_, info = env.step(key, state, action, params)
        return obs, info["final_observation"], env.step_env(key, state, action, params)[0]

    ends = np.arange(300) % 3 == 0
    obs, final, expected = both(keys, actions, np.where(ends, 999, 0))
    chex.assert_trees_all_close(final, expected, atol=1e-5)
    np.testing.assert_array_equal(obs["last_action"][:, 0], ~ends)
