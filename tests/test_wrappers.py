import copy
import itertools
import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from toys import Toy, ToyParams, Walk, always

import jaxwh
from jaxwh.wrappers import (
    ActionRepeat,
    EpisodeStatistics,
    Flatten,
    FrameStack,
    ProgressShaping,
    RandomParams,
    TimeLimit,
    WithState,
    Wrapper,
    unwrap_policy,
)

KEY, PARAMS = jax.random.key(0), ToyParams()


def run(env, length, params=PARAMS):
    """One environment that always moves on, without the batch axis."""
    steps = jaxwh.rollout(env, params, always(1), KEY, 1, length, keep_final_observation=True)
    return jax.tree.map(lambda x: np.asarray(x[:, 0]), steps.replace(last_obs=None))


def test_a_held_action_stops_with_its_episode():
    steps = run(ActionRepeat(Walk(), 3), 3)
    assert steps.reward.tolist() == steps.info["steps"].tolist() == [3, 2, 3]
    assert steps.terminated.tolist() == [False, True, False]
    assert steps.info["final_observation"][:, 0].tolist() == [3, 5, 3]


def test_the_time_limit_counts_simulator_steps():
    steps = run(ActionRepeat(ActionRepeat(Toy(), 2), 2), 2, PARAMS.replace(max_steps_in_episode=7))
    assert steps.info["steps"].tolist() == [4, 3] and steps.truncated.tolist() == [False, True]


@pytest.mark.parametrize("outer", [lambda env: env, Wrapper])  # FrameStack's own step, or not
def test_frames_never_cross_into_the_next_episode(outer):
    steps = run(outer(FrameStack(Walk(), 3)), 7)
    assert steps.obs[3:, :, 0].tolist() == [[1, 2, 3], [2, 3, 4], [0, 0, 0], [0, 0, 1]]
    assert steps.info["final_observation"][4, :, 0].tolist() == [3, 4, 5]


def test_differences_are_from_the_newest_frame():
    assert run(FrameStack(Walk(), 3, differences=True), 5).obs[4, :, 0].tolist() == [2, 1, 4]


def test_shaping_anneals_across_episodes_and_evaluation_ignores_it():
    env = ProgressShaping(Walk(), weight=10, final_weight=2, anneal_steps=8)
    progress, weights = np.tile([1, 3, 5, 7, 9], 2), np.maximum(10 - np.arange(10), 2)
    np.testing.assert_allclose(run(env, 10).reward, 1 + weights * progress, rtol=1e-6)
    for wrapped in (env, ActionRepeat(env, 2)):
        assert jaxwh.evaluate(wrapped, PARAMS, always(1), KEY, 2)["mean_return"] == 5


def test_shaping_needs_a_potential():
    with pytest.raises(ValueError, match="no potential"):
        run(ProgressShaping(Toy(), 1, 1), 1)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: FrameStack(ActionRepeat(env, 2), 2, differences=True),
        lambda env: ActionRepeat(FrameStack(env, 3), 2),
        lambda env: FrameStack(Flatten(EpisodeStatistics(ActionRepeat(FrameStack(env, 1), 2))), 2),
    ],
)
def test_an_unwrapped_policy_plays_the_same_episodes(wrap):
    def policy(key, frames):
        return (0.02 * frames[0, 3] + frames[-1, 2] > 0).astype(jnp.int32)

    env, params = jaxwh.make("CartPole-v1", max_steps_in_episode=75)
    wrapped = jaxwh.evaluate(wrap(env), params, policy, KEY, 50)["lengths"]
    bare = jaxwh.evaluate(env, params, unwrap_policy(wrap(env), policy), KEY, 50)["lengths"]
    assert len(set(wrapped.tolist())) > 3
    np.testing.assert_array_equal(wrapped, bare)


def test_wrapped_envs_keep_to_their_spaces_and_can_be_copied():
    base, params = jaxwh.make("CartPole-v1")
    for env in (WithState(base), FrameStack(ActionRepeat(base, 2), 2, differences=True)):
        steps = jaxwh.rollout(env, params, jaxwh.random_policy(env, params), KEY, 4, 30)
        assert jax.vmap(jax.vmap(env.observation_space(params).contains))(steps.obs).all()
        assert env == copy.deepcopy(env) == pickle.loads(pickle.dumps(env))
        assert env.unwrapped == base
        state = env.reset(KEY, params)[1]
        chex.assert_trees_all_equal(copy.deepcopy(state), state)
        assert state.theta.shape == ()


def test_a_time_limit_counts_the_steps_of_what_it_wraps():
    for env, simulated in [
        (TimeLimit(ActionRepeat(Toy(), 2), 3), [2, 2, 2]),
        (ActionRepeat(TimeLimit(Toy(), 5), 2), [2, 2, 1]),
    ]:
        steps = run(env, 6)
        assert steps.info["steps"].tolist() == simulated * 2 and not steps.terminated.any()
        assert steps.truncated.tolist() == [False, False, True] * 2
    assert run(TimeLimit(Toy(), 500), 100).truncated[-1]  # the env's own limit still holds


def test_statistics_are_each_episodes_totals():
    env, params = jaxwh.make("Taxi-v4", max_steps_in_episode=7)
    policy = jaxwh.random_policy(env, params)
    steps = jaxwh.rollout(EpisodeStatistics(env), params, policy, KEY, 3, 21)
    totals = np.cumsum(np.reshape(steps.reward, (3, 7, 3)), axis=1).reshape(21, 3)
    np.testing.assert_array_equal(steps.info["episode_return"], totals)
    assert steps.info["episode_length"][:, 0].tolist() == [*range(1, 8)] * 3


@pytest.mark.parametrize(
    "sampler",
    [{"reward": (2, 4)}, lambda key, p: p.replace(reward=2 + 2 * jax.random.uniform(key))],
)
def test_params_are_redrawn_for_each_episode_and_hold_within_it(sampler):
    steps = jaxwh.rollout(RandomParams(Walk(), sampler), PARAMS, always(1), KEY, 50, 20)
    episodes = np.reshape(steps.reward, (4, 5, 50))
    assert np.ptp(episodes, axis=1).max() == 0 and len(np.unique(episodes)) == 200
    assert stats.kstest(episodes[:, 0].ravel(), stats.uniform(2, 2).cdf).pvalue > 0.01


def test_a_redrawn_limit_truncates_and_the_other_params_stay_the_callers():
    env = RandomParams(Toy(), {"max_steps_in_episode": (2, 4)})
    scores = jaxwh.evaluate(env, PARAMS.replace(reward=3.0), always(0), KEY, 100)
    assert set(scores["returns"].tolist()) == {6, 9, 12}


def test_ranges_widen_the_spaces():
    env, params = jaxwh.make("Pendulum-v1")
    assert RandomParams(env, {"max_torque": (1, 5)}).action_space(params).high == 5


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"gravty": (1, 2)}, "did you mean 'gravity'"),
        ({"gravity": 3}, r"must be \(low, high\)"),
        ({"gravity": (3, 2)}, "the high end of gravity"),
        ({"max_steps_in_episode": (0, 5)}, "max_steps_in_episode must be"),
    ],
)
def test_a_bad_range_is_named(ranges, message):
    with pytest.raises(ValueError, match=message):
        RandomParams(jaxwh.make("CartPole-v1")[0], ranges)


LAYERS = [
    Flatten,
    EpisodeStatistics,
    lambda env: FrameStack(env, 2),
    lambda env: ActionRepeat(env, 2),
    lambda env: TimeLimit(env, 6),
    lambda env: RandomParams(env, {"max_steps_in_episode": (20, 30)}),
]
# A Williams design: each wrapper lies directly inside each other one in one of the six orders.
ORDERS = [[(first + shift) % 6 for first in (0, 1, 5, 2, 4, 3)] for shift in range(6)]


def test_the_orders_hold_every_pair():
    assert len({pair for order in ORDERS for pair in itertools.pairwise(order)}) == 30


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("env_id", ["toys:Everything", "gymnax:CartPole-v1"])
def test_wrappers_compose_in_any_order_and_survive_copying(env_id, order):
    env, params = jaxwh.make(env_id)
    for index in order:
        env = LAYERS[index](env)
    policy = jaxwh.random_policy(env, params)
    steps = jaxwh.rollout(env, params, policy, KEY, 4, 30, keep_final_observation=True)
    inside = jax.vmap(jax.vmap(env.observation_space(params).contains))
    assert inside(steps.obs).all() and inside(steps.info["final_observation"]).all()
    assert steps.truncated.any() and np.isfinite(steps.reward).all()
    first = np.argmax(steps.terminated[:, 0] | steps.truncated[:, 0])
    total = float(steps.reward[: first + 1, 0].sum())
    assert steps.info["episode_return"][first, 0] == pytest.approx(total, abs=1e-5)
    obs, state = env.reset(KEY, params)
    for twin, twin_state in (copy.deepcopy((env, state)), pickle.loads(pickle.dumps((env, state)))):
        chex.assert_trees_all_equal(twin.reset(KEY, params), (obs, twin_state))
