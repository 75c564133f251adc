"""The control tasks against Gymnasium."""

import gymnasium
import hard_states
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxwh

pytestmark = pytest.mark.filterwarnings("ignore:.*CartPole-v0 is out of date")

KEY = jax.random.key(0)
TASKS = (
    "CartPole-v0",
    "CartPole-v1",
    "MountainCar-v0",
    "MountainCarContinuous-v0",
    "Pendulum-v1",
    "Acrobot-v1",
)


def reference_steps(env_id, starts, actions):
    """Gymnasium's observations, rewards and terminations, from float64 states."""
    reference, rows = gymnasium.make(env_id).unwrapped, []
    for start, action in zip(starts, actions, strict=True):
        reference.state, reference.steps_beyond_terminated = start.astype(float), None
        rows.append(reference.step(action)[:3])
    return map(np.array, zip(*rows, strict=True))


@pytest.mark.parametrize("env_id", TASKS)
def test_a_step_agrees_with_gymnasium(env_id):
    (env, params), starts = jaxwh.make(env_id), hard_states.states(env_id)
    keys = jax.random.split(KEY, len(starts))
    actions = np.asarray(jax.vmap(env.action_space(params).sample)(keys))
    step = jax.jit(jax.vmap(env.step_env, (0, 0, 0, None)))
    obs, _, reward, ended, _ = step(keys, hard_states.as_state(env, starts), actions, params)
    expected_obs, expected_reward, expected_ends = reference_steps(env_id, starts, actions)

    np.testing.assert_array_equal(ended, expected_ends)
    assert env_id == "Pendulum-v1" or 0.1 < expected_ends.mean() < 0.7
    np.testing.assert_allclose(reward, expected_reward, rtol=1e-5, atol=1e-5)
    tolerance = 1e-5 * (1 + abs(expected_obs))
    if env_id == "Acrobot-v1":
        # 1e-5 alone cannot be met in float32. At high speed one long Runge-Kutta step magnifies a
        # change in the last bit of the state 1,000 times, in Gymnasium's float64 too. So allow for
        # a few such roundings, at what each is measured to do to Gymnasium's own result.
        last_bits = np.spacing(np.maximum(abs(starts), 1))[:, None] * np.eye(4)
        nudged = (reference_steps(env_id, starts + last_bits[:, i], actions) for i in range(4))
        change = sum(abs(next(each) - expected_obs) for each in nudged).max(1, keepdims=True)
        tolerance += 3 * change
        assert np.median(change) < 3e-6
    np.testing.assert_array_less(abs(obs - expected_obs), tolerance)


@pytest.mark.parametrize("env_id", [*TASKS, "Taxi-v4"])
def test_spaces_limit_and_solved_score_are_gymnasiums(env_id):
    (env, params), reference = jaxwh.make(env_id), gymnasium.make(env_id)
    for name in ("action_space", "observation_space"):
        ours, theirs = getattr(env, name)(params), getattr(reference, name)
        assert ours.shape == theirs.shape
        if isinstance(theirs, gymnasium.spaces.Discrete):
            assert ours.n == theirs.n
        else:
            assert ours.dtype == theirs.dtype
            np.testing.assert_allclose(ours.low, theirs.low, rtol=1e-6)
            np.testing.assert_allclose(ours.high, theirs.high, rtol=1e-6)
    assert params.max_steps_in_episode == reference.spec.max_episode_steps
    ours = {"Pendulum-v1": -200, "Taxi-v4": 7.5}
    assert env.solved_score == ours.get(env_id, reference.spec.reward_threshold)


@pytest.mark.parametrize("env_id", TASKS)
@pytest.mark.parametrize("batching", ["VectorEnv", "auto-reset"])
def test_starts_are_distributed_as_gymnasiums(env_id, batching):
    env, params = jaxwh.make(env_id, max_steps_in_episode=1)
    envs, reference = jaxwh.VectorEnv(env, 5000), gymnasium.make(env_id).unwrapped
    obs, state = envs.reset(KEY, params)
    if batching == "auto-reset":
        actions = jnp.zeros((5000, *env.action_space(params).shape), jnp.int32)
        obs = jnp.concatenate([obs, envs.step(state, actions, params)[0]], axis=1)
    reference.reset(seed=0)
    expected = np.array(
        [reference.reset()[0] for _ in range(obs.size // reference.observation_space.shape[0])]
    ).reshape(obs.shape)
    # Every coordinate, and mixtures of them, which would show any dependence.
    mixtures = np.random.default_rng(0).normal(size=(obs.shape[1], 4))
    for direction in (*np.eye(obs.shape[1]), *mixtures.T):
        assert stats.ks_2samp(np.asarray(obs) @ direction, expected @ direction).pvalue > 1e-4


def test_a_controller_takes_as_long_up_the_continuous_hill_as_on_gymnasium():
    env, params = jaxwh.make("MountainCarContinuous-v0")
    reference = gymnasium.make("MountainCarContinuous-v0").unwrapped
    starts = jaxwh.VectorEnv(env, 20).reset(KEY, params)[0]
    lengths = []
    for obs in np.asarray(starts):
        reference.state, ended, length = obs, False, 0
        while not ended:
            obs, _, ended, *_ = reference.step(np.array([1.0 if obs[1] >= 0 else -1.0]))
            length += 1
        lengths.append(length)
    scores = jaxwh.evaluate(env, params, lambda _, o: jnp.where(o[1:] >= 0, 1.0, -1.0), KEY, 20)
    assert scores["lengths"].tolist() == lengths


@pytest.mark.parametrize("env_id", ["MountainCarContinuous-v0", "Pendulum-v1"])
def test_transition_gradients_match_gymnasiums_finite_differences(env_id):
    env, params = jaxwh.make(env_id)
    start, plan = np.array([-0.7, 0.01], np.float32), np.linspace(-0.8, 0.8, 10)[:, None]

    def ours(plan, env):
        state, total = jax.tree.map(lambda x: x[0], hard_states.as_state(env, start[None])), 0
        for action in plan:
            obs, state, reward, *_ = env.step(KEY, state, action, params)
            total += reward
        return total + 100 * obs[0]

    def theirs(plan):
        reference = gymnasium.make(env_id).unwrapped
        reference.state = start.astype(float)
        steps = [reference.step(action) for action in plan]
        return sum(step[1] for step in steps) + 100 * float(steps[-1][0][0])

    nudges = 0.02 * np.eye(10)[..., None]
    expected = [[(theirs(plan + nudge) - theirs(plan - nudge)) / 0.04] for nudge in nudges]
    gradient = jax.jit(jax.grad(ours), static_argnums=1)
    flowing = gradient(plan, env.with_transition_gradients())
    np.testing.assert_allclose(flowing, expected, rtol=2e-3, atol=2e-3)
    assert abs(gradient(plan, env) - flowing).max() > 0.5


def test_discrete_tasks_refuse_transition_gradients():
    with pytest.raises(ValueError, match="does not support"):
        jaxwh.make("Acrobot-v1")[0].with_transition_gradients()
