import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Fuse, Toy, ToyParams, Walk, always

import jaxwh

KEY, PARAMS = jax.random.key(0), ToyParams()


class Counting:
    """Moves on every third step of an episode."""

    def init(self, key):
        return jnp.int32(0)

    def act(self, key, memory, obs):
        return (memory % 3 == 2).astype(jnp.int32), memory + 1


def test_an_instance_does_not_depend_on_the_size_of_its_batch():
    env, params = jaxwh.make("CartPole-v1")
    policy = jaxwh.random_policy(env, params)
    few, many = (jaxwh.rollout(env, params, policy, KEY, count, 60) for count in (3, 40))
    assert few.terminated.any()
    np.testing.assert_array_equal(few.action, many.action[:, :3])
    np.testing.assert_allclose(few.obs, many.obs[:, :3], atol=1e-4)
    starts = np.concatenate([many.obs[0], many.obs[1:][many.terminated[:-1]]])
    assert len(np.unique(starts, axis=0)) == len(starts)


def test_params_are_shared_or_one_an_instance():
    envs = jaxwh.VectorEnv(Toy(), 3)
    params = PARAMS.replace(reward=jnp.array([1.0, 2.0, 3.0]))
    _, state = envs.reset(KEY, params)
    _, state, reward, *_ = envs.step(state, jnp.zeros(3, int), params)
    assert reward.tolist() == [1, 2, 3] and state.time.tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match=r"params\.reward has shape \(2,\)"):
        envs.reset(KEY, PARAMS.replace(reward=jnp.ones(2)))
    with pytest.raises(ValueError, match=r"shape \(3,\), got \(3, 1\)"):
        envs.step(state, jnp.zeros((3, 1), int), params)


def test_a_row_holds_what_was_seen_and_then_what_followed():
    steps = jaxwh.rollout(
        Walk(), PARAMS, always(1), KEY, 2, 7, keep_state=True, keep_final_observation=True
    )
    assert steps.obs[:, 0, 0].tolist() == steps.state.value[:, 0].tolist() == [0, 1, 2, 3, 4, 0, 1]
    assert steps.info["final_observation"][:, 0, 0].tolist() == [1, 2, 3, 4, 5, 1, 2]
    assert np.flatnonzero(steps.terminated[:, 0]).tolist() == [4]
    assert steps.last_obs.tolist() == [[2], [2]]


def test_memory_starts_afresh_with_each_episode():
    steps = jaxwh.rollout(Walk(), PARAMS.replace(max_steps_in_episode=4), Counting(), KEY, 1, 8)
    assert steps.action[:, 0].tolist() == [0, 0, 1, 0] * 2


def test_a_policy_that_has_changed_is_not_served_stale_code():
    class Fixed:
        action = 0

        def __call__(self, key, obs):
            return jnp.int32(self.action)

    policy = Fixed()
    assert jaxwh.evaluate(Walk(), PARAMS, policy, KEY, 1)["mean_length"] == 100
    policy.action = 1
    assert jaxwh.evaluate(Walk(), PARAMS, policy, KEY, 1)["mean_length"] == 5


def test_evaluate_does_not_over_count_short_episodes():
    scores = jaxwh.evaluate(Fuse(), PARAMS, always(0), KEY, episodes=4001)
    lengths = np.asarray(scores["lengths"])
    assert scores["episodes"] == len(lengths) == 4001 and set(lengths) == {1, 19}
    assert scores["mean_return"] == pytest.approx(10, abs=0.5)
    assert scores["mean_return"] == pytest.approx(lengths.mean())
    assert scores["std_return"] == pytest.approx(lengths.std())
    assert scores["long_rate"] == pytest.approx((lengths == 19).mean())
    assert scores["timeout_rate"] == 0


def test_equal_returns_have_an_exact_mean():
    scores = jaxwh.evaluate(Toy(), PARAMS.replace(max_steps_in_episode=500), always(0), KEY)
    assert (scores["mean_return"], scores["std_return"], scores["timeout_rate"]) == (500, 0, 1)


def test_an_invalid_action_spoils_the_mean():
    assert np.isnan(jaxwh.evaluate(Toy(), PARAMS, always(2), KEY, 4)["mean_return"])


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="episodes must be"):
        jaxwh.evaluate(Toy(), PARAMS, always(0), KEY, 0)
    with pytest.raises(TypeError, match="a policy is a function"):
        jaxwh.rollout(Toy(), PARAMS, "greedy", KEY, 1, 1)


def test_random_policies_for_equal_spaces_share_one_compilation():
    class Pushed(Toy):
        def action_space(self, params):
            return jaxwh.spaces.Box(-params.reward, params.reward, (1,))

    def largest(bound):
        env, params = Pushed(), ToyParams(reward=bound)
        return abs(
            jaxwh.rollout(env, params, jaxwh.random_policy(env, params), KEY, 50, 4).action
        ).max()

    assert 0.9 < largest(1.0) <= 1 < 2.7 < largest(3.0) <= 3
    compiled = []
    jax.monitoring.register_event_duration_secs_listener(
        note := lambda event, _, **k: compiled.append(event)
    )
    try:
        largest(1.0)
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
    assert compiled == []


def test_the_code_for_a_new_function_in_each_call_is_not_kept_for_ever():
    def programs_after(calls):
        for _ in range(calls):
            jaxwh.rollout(Toy(), ToyParams(), always(0), KEY, 2, 2)
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    assert programs_after(10) >= programs_after(10)


def test_an_episode_that_observes_a_nan_has_no_return():
    env, params = jaxwh.make("CartPole-v1", max_steps_in_episode=20)
    params = params.replace(gravity=np.float32([9.8, np.nan]))
    assert np.isnan(jaxwh.evaluate(env, params, always(0), KEY, 2)["returns"]).tolist() == [0, 1]
