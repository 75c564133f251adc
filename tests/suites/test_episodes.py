"""Each suite's episodes through jaxwh, against the suite's own `reset` and `step`."""

import functools
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import jumanji
import numpy as np
import pytest
from brax import envs
from craftax.craftax_env import make_craftax_env_from_name
from mujoco_playground import registry

import jaxwh

LIMIT, NUM_ENVS, EPISODES = 3, 4, 3
CRAFTAX = "Craftax-Classic-Symbolic-v1"
SETTINGS = {
    "brax:inverted_pendulum": {"max_steps_in_episode": LIMIT, "backend": "spring"},
    "playground:CartpoleBalance": {"episode_length": LIMIT},
    "jumanji:Snake-v1": {"time_limit": LIMIT},
    f"craftax:{CRAFTAX}": {"max_steps_in_episode": LIMIT, "map_size": (32, 32)},
}
every_suite = pytest.mark.parametrize("env_id", SETTINGS)


@functools.cache
def played(env_id):
    """A few episodes in which nothing but the time limit can end one."""
    env, params = jaxwh.make(env_id, **SETTINGS[env_id])
    space = env.action_space(params)
    gentle = lambda key, obs: (0.1 * space.sample(key)).astype(space.dtype)  # noqa: E731
    policy = jaxwh.random_policy(env, params, mask_actions=True) if "jumanji" in env_id else gentle
    kept = {"keep_state": True, "keep_final_observation": True}
    key = jax.random.key(0)
    return jaxwh.rollout(env, params, policy, key, NUM_ENVS, LIMIT * EPISODES, **kept)


def last_step(env_id):
    """The suite's own state, the action, the reward and the next observation at the time limit."""
    steps = played(env_id)
    parts = steps.state.env_state, steps.action, steps.reward, steps.info["final_observation"]
    return jax.tree.map(lambda x: x[LIMIT - 1, 0], parts)


@every_suite
def test_a_time_limit_truncates_and_is_bootstrapped(env_id):
    steps = played(env_id)
    at_limit = np.arange(1, LIMIT * EPISODES + 1) % LIMIT == 0
    np.testing.assert_array_equal(steps.truncated, np.tile(at_limit[:, None], NUM_ENVS))
    assert not steps.terminated.any()
    value = jnp.full_like(steps.reward, 7.0)
    advantage = jaxwh.gae(steps.reward, 0 * value, value, steps.terminated, steps.truncated, 0.5, 1)
    np.testing.assert_allclose(advantage[at_limit], steps.reward[at_limit] + 3.5, rtol=1e-6)


@every_suite
def test_successive_resets_differ(env_id):
    steps = played(env_id)
    obs = steps.obs["grid"] if isinstance(steps.obs, dict) else steps.obs
    firsts = np.asarray(obs[::LIMIT]).reshape(EPISODES * NUM_ENVS, -1)
    assert len(np.unique(firsts, axis=0)) == EPISODES * NUM_ENVS
    assert not steps.state.time[::LIMIT].any()


@pytest.mark.filterwarnings("ignore:Brax System")
@pytest.mark.parametrize(
    ("env_id", "load"),
    [
        ("brax:inverted_pendulum", lambda name: envs.get_environment(name, backend="spring")),
        (
            "playground:CartpoleBalance",
            lambda name: registry.load(name, config_overrides={"impl": "jax"}),
        ),
    ],
)
def test_the_final_observation_is_the_simulators_own(env_id, load):
    state, action, reward, obs = last_step(env_id)
    theirs = jax.jit(load(env_id.partition(":")[2]).step)(state, action)
    np.testing.assert_allclose(obs, theirs.obs, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(reward, theirs.reward, rtol=1e-5)


def test_jumanji_itself_would_have_terminated():
    state, action, reward, obs = last_step("jumanji:Snake-v1")
    _, theirs = jax.jit(jumanji.make("Snake-v1", time_limit=LIMIT).step)(state, action)
    assert theirs.last() and theirs.discount == 0 and theirs.reward == reward
    jax.tree.map(np.testing.assert_array_equal, obs, theirs.observation._asdict())


def test_craftax_itself_would_have_terminated():
    state, *_ = last_step(f"craftax:{CRAFTAX}")
    theirs = make_craftax_env_from_name(CRAFTAX, auto_reset=False)
    params, after = theirs.default_params, state.replace(timestep=state.timestep + 1)
    assert theirs.is_terminal(after, params.replace(max_timesteps=LIMIT))
    assert not theirs.is_terminal(after, params)
    seen = played(f"craftax:{CRAFTAX}").obs[LIMIT - 1, 0]
    np.testing.assert_allclose(seen, jax.jit(theirs.get_obs)(state), atol=1e-6)


def test_a_true_end_terminates_and_a_masked_action_is_counted():
    env, params = jaxwh.make("jumanji:Snake-v1", num_rows=5, num_cols=5)
    scores = jaxwh.evaluate(env, params, lambda key, obs: jnp.int32(0), jax.random.key(0), 16)
    assert scores["timeout_rate"] == 0 and scores["lengths"].max() <= 5  # always up, into the wall
    assert scores["info/masked_actions"] == 1


def test_a_joint_mask_becomes_one_discrete_action():
    env, params = jaxwh.make("jumanji:Tetris-v0", num_rows=6, num_cols=5)
    assert env.action_space(params) == jaxwh.spaces.Discrete(4 * 5)
    obs, state = env.reset(key := jax.random.key(0), params)
    np.testing.assert_array_equal(env.action_mask(obs), np.ravel(obs["action_mask"]))
    theirs = jax.jit(jumanji.make("Tetris-v0", num_rows=6, num_cols=5).step)
    _, step = theirs(state.env_state, jnp.array([2, 1]))
    ours = env.step_env(key, state, 2 * 5 + 1, params)[0]
    np.testing.assert_array_equal(ours["grid"], step.observation.grid)
    assert ours["grid"].any()


def test_the_rewards_of_several_agents_are_summed():
    env, params = jaxwh.make("jumanji:LevelBasedForaging-v0")
    assert env.action_space(params) == jaxwh.spaces.MultiDiscrete([6, 6])
    key, actions = jax.random.key(0), jnp.zeros(2, jnp.int32)
    obs, state = jax.eval_shape(env.reset, key, params)
    assert jax.eval_shape(env.step_env, key, state, actions, params)[2].shape == ()
    assert jax.eval_shape(env.action_mask, obs).shape == (2, 6)


def test_the_manuals_program_runs():
    page = (Path(__file__).parents[2] / "docs" / "suites.md").read_text("utf-8")
    names = {"jax": jax, "jaxwh": jaxwh}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert 0 < names["scores"]["mean_return"] < 1 and names["scores"]["info/masked_actions"] == 0
