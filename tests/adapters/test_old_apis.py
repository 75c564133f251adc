"""The two old interfaces, held to the new ones. tests/interop runs them in Gym and in rejax."""

import copy
import pickle
import re
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import ToyParams, Walk

import jaxwh
from jaxwh.adapters import GymnasiumEnv, OldGymEnv, OldGymnaxEnv

KEY = jax.random.key(0)


def test_old_gym_plays_the_episodes_that_gymnasium_does():
    old, new = OldGymEnv("CartPole-v1"), GymnasiumEnv("CartPole-v1")
    assert old.seed(4) == [4] and old.reward_range == (1, 1)
    for seed in (4, None):
        np.testing.assert_array_equal(old.reset(), new.reset(seed=seed)[0])
        done = False
        while not done:
            (obs, reward, done, _), expected = old.step(1), new.step(1)
            np.testing.assert_equal((obs, reward, done), expected[:3])
    assert old.render("rgb_array").dtype == np.uint8
    old.close()


@pytest.mark.parametrize(("limit", "expected"), [(3, True), (5, False), (9, None)])
def test_old_gym_tells_a_timeout_from_a_termination(limit, expected):
    env = OldGymEnv(Walk(), ToyParams(max_steps_in_episode=limit))
    env.reset()
    steps = [env.step(1) for _ in range(min(limit, 5))]
    assert [done for _, _, done, _ in steps] == [False] * (len(steps) - 1) + [True]
    assert steps[-1][3].get("TimeLimit.truncated") is expected


def test_old_gymnax_is_done_on_either_ending():
    env, params = OldGymnaxEnv(Walk()), ToyParams(max_steps_in_episode=7)

    def step(state, action):
        obs, state, _, done, info = env.step(KEY, state, action, params)
        return state, (obs[0], done, info["truncated"])

    actions = jnp.array([1] * 5 + [0] * 7)
    _, (obs, done, truncated) = jax.lax.scan(step, env.reset(KEY, params)[1], actions)
    assert obs[:6].tolist() == [1, 2, 3, 4, 0, 0]
    assert np.flatnonzero(done).tolist() == [4, 11] and np.flatnonzero(truncated).tolist() == [11]


def test_old_gymnax_takes_an_id_and_can_be_copied():
    env, (new, params) = OldGymnaxEnv("Pendulum-v1"), jaxwh.make("Pendulum-v1")
    assert env == copy.deepcopy(env) == pickle.loads(pickle.dumps(env))
    state = env.reset(KEY)[1]
    chex.assert_trees_all_equal(
        env.step(KEY, state, 0.5)[:3], new.step(KEY, state, jnp.array([0.5]), params)[:3]
    )


def test_old_gymnax_has_the_methods_beneath_step():
    env, (new, params) = (
        OldGymnaxEnv("CartPole-v1"),
        jaxwh.make("CartPole-v1", max_steps_in_episode=2),
    )
    obs, state = env.reset_env(KEY, params)
    chex.assert_trees_all_close(obs, new.reset(KEY, params)[0], env.get_obs(state))
    for last in (False, True):
        expected = new.step(KEY, state, 1, params)[5]["final_observation"]
        obs, state, _, done, _ = env.step_env(KEY, state, 1, params)
        chex.assert_trees_all_close(obs, expected, atol=1e-6)
        assert done == env.is_terminal(state, params) == last
    assert state.time == 2  # it was not reset


def test_the_manuals_wrappers_give_what_purejaxrl_logs():
    manual = (Path(__file__).parents[2] / "docs" / "other-libraries.md").read_text("utf-8")
    (recipe,) = (x for x in re.findall(r"```python\n(.*?)```", manual, re.S) if "LogWrapper" in x)
    exec(recipe.replace("WarehouseLidar-v0", "toys:Walk"), names := {"jaxwh": jaxwh})
    env, params, keys = names["env"], names["env_params"], jax.random.split(KEY, 2)
    obs, state = jax.vmap(env.reset, (0, None))(keys, params)
    for _ in range(5):
        step = jax.vmap(env.step, (0, 0, 0, None))
        obs, state, _, done, info = step(keys, state, jnp.array([1, 0]), params)
    assert obs.shape == (2, *env.observation_space(params).shape)
    assert done.tolist() == info["returned_episode"].tolist() == [True, False]
    assert info["returned_episode_returns"].tolist() == [5, 0]
