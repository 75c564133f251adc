"""Several agents that share a policy, in a toy whose values are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Toy, ToyParams, ToyState

import jaxwh
from jaxwh import spaces
from jaxwh.core.agents import all_agents_space, one_agents_space
from jaxwh.core.errors import InputError
from jaxwh.networks.encoders import Inputs
from jaxwh.wrappers import ActionRepeat, Flatten, FrameStack, TeamReward, unwrap_policy

KEY, PARAMS = jax.random.key(0), ToyParams(max_steps_in_episode=7)


class Relay(Toy):
    """Each of three agents observes the steps left in its trip of three, and earns 1 for each."""

    agent_shape = (3,)

    @property
    def outcomes(self):
        return {"arrival_rate": "agent_terminated"}

    def action_space(self, params=None):
        return spaces.Box(-1.0, 1.0, (3, 1))

    def observation_space(self, params=None):
        return spaces.Box(0.0, 3.0, (3, 1))

    def initial_state(self, key, params):
        return ToyState(jnp.int32(0), jnp.array([1.0, 2.0, 3.0]))

    def transition(self, key, state, action, params):
        left = jnp.maximum(state.value - 1, 0)
        info = {"agent_terminated": left == 0, "agent_active": jnp.ones(3, bool)}
        return state.replace(value=left), 1.0 * (state.value > 0), jnp.asarray(False), info

    def restart_agents(self, key, state, params):
        return state.replace(value=jnp.where(state.value == 0, 3.0, state.value))

    def get_obs(self, state, params=None, key=None):
        return state.value[:, None]


class Counter:
    """Acts with the number of steps since its memory was blank, in tenths."""

    def init(self, key):
        return jnp.zeros(1)

    def act(self, key, memory, obs):
        return memory, memory + 0.1


def test_the_checker_asks_for_one_reward_for_each_agent():
    class Shared(Relay):
        def transition(self, key, state, action, params):
            state, reward, *rest = super().transition(key, state, action, params)
            return state, reward.sum(), *rest

    with pytest.raises(jaxwh.EnvCheckFailed, match=r"`reward` is .* the shape \(3,\)"):
        jaxwh.check_env(Shared(), PARAMS)


def test_a_trips_end_terminates_and_the_time_limit_bootstraps():
    config = jaxwh.PPOConfig(
        80 * 384, 16, 8, hidden_sizes=(32,), learning_rate=0.01, gamma=0.5, normalize_rewards=False
    )
    state, metrics = jax.jit(jaxwh.PPO(Relay(), config).train)(KEY, PARAMS)
    values = state.agent.apply(Inputs(jnp.array([[3.0], [2.0], [1.0]]), ())).value
    np.testing.assert_allclose(values, [1.75, 1.5, 1], atol=0.02)
    assert (metrics["rollout_steps"] == 384).all() and (metrics["arrival_rate"] == 1).all()


class Naming(Relay):
    """Each agent earns 1 for choosing the number of steps that it observes."""

    def action_space(self, params=None):
        return spaces.MultiDiscrete([4] * 3)

    def transition(self, key, state, action, params):
        moved, _, *rest = super().transition(key, state, action, params)
        return moved, 1.0 * (action == state.value), *rest


def test_agents_learn_to_share_a_policy_of_discrete_actions():
    config = jaxwh.PPOConfig(60 * 384, 16, 8, hidden_sizes=(32,), learning_rate=0.02, gamma=0.5)
    learner = jaxwh.PPO(Naming(), config)
    policy = learner.policy(jax.jit(learner.train)(KEY, PARAMS)[0])
    action, _ = policy.act(KEY, policy.init(KEY), jnp.array([[3.0], [1.0], [2.0]]))
    assert action.tolist() == [3, 1, 2]


@pytest.mark.parametrize(
    ("one", "stacked"),
    [
        (spaces.Discrete(4), spaces.MultiDiscrete([4, 4, 4])),
        (spaces.MultiDiscrete([2, 5]), spaces.MultiDiscrete([[2, 5]] * 3)),
        (spaces.MultiBinary((2,)), spaces.MultiBinary((3, 2))),
    ],
)
def test_a_discrete_space_gains_and_loses_the_agent_axis(one, stacked):
    assert all_agents_space(Relay(), one) == stacked and one_agents_space(Relay(), stacked) == one


@pytest.mark.parametrize("space", [spaces.Discrete(4), spaces.MultiDiscrete([4, 4, 5])])
def test_agents_without_the_same_choices_are_refused(space):
    with pytest.raises(InputError, match="each of 3 agents needs the same choices"):
        one_agents_space(Relay(), space)


def test_each_agents_memory_is_blank_after_its_own_trip():
    steps = jaxwh.rollout(Relay(), PARAMS, jaxwh.shared_policy(Relay(), Counter()), KEY, 1, 6)
    expected = [[0, 0, 1, 2, 0, 1], [0, 1, 0, 1, 2, 0], [0, 1, 2, 0, 1, 2]]
    np.testing.assert_allclose(10 * steps.action[:, 0, :, 0].T, expected, atol=1e-6)
    info = jax.tree.map(lambda x: x[1, 0], steps.info)
    kept = jaxwh.shared_policy(Relay(), Counter()).forget(KEY, jnp.ones((3, 1)), info)
    assert kept.ravel().tolist() == [1, 0, 1]


def test_a_held_action_never_reaches_into_the_next_trip():
    env = ActionRepeat(Relay(), 2)
    obs, _, reward, *_, info = env.step(KEY, env.reset(KEY)[1], jnp.zeros((3, 1)))
    assert reward.tolist() == [1, 2, 2] and obs.ravel().tolist() == [3, 3, 1]
    assert info["agent_terminated"].tolist() == [True, True, False]


def test_a_stack_of_frames_starts_afresh_with_each_trip():
    env = FrameStack(Relay(), 2)
    obs = env.step(KEY, env.reset(KEY)[1], jnp.zeros((3, 1)))[0]
    assert obs.reshape(3, 2).tolist() == [[3, 3], [2, 1], [3, 2]]


def mixing(key, obs):
    """For all the agents at once: each action depends on every entry of two observations."""
    rows = obs.reshape(3, -1)
    own = rows @ 0.3 ** np.arange(1, rows.shape[1] + 1)
    return (own - 0.1 * jnp.roll(own, 1))[:, None] / 2


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: Flatten(FrameStack(env, 3, differences=True)),
        lambda env: FrameStack(Flatten(env), 2),
        lambda env: TeamReward(FrameStack(env, 2)),
    ],
)
def test_an_unwrapped_policy_for_all_the_agents_acts_as_it_did_in_the_wrapper(wrap):
    env = wrap(Relay())
    wrapped = jaxwh.rollout(env, PARAMS, mixing, KEY, 1, 10)
    bare = jaxwh.rollout(Relay(), PARAMS, unwrap_policy(env, mixing), KEY, 1, 10)
    np.testing.assert_allclose(bare.action, wrapped.action, atol=1e-6)


def test_an_unwrapped_policy_for_all_the_agents_repeats_no_action_into_the_next_trip():
    policy = unwrap_policy(ActionRepeat(Relay(), 2), lambda key, obs: obs / 10)
    steps = jaxwh.rollout(Relay(), PARAMS, policy, KEY, 1, 6)
    # They observe 1 3 2 1 3 2, 2 1 3 2 1 3 and 3 2 1 3 2 1, and a 3 begins a trip.
    expected = [[1, 3, 2, 2, 3, 3], [2, 2, 3, 3, 1, 3], [3, 3, 1, 3, 2, 2]]
    np.testing.assert_allclose(10 * steps.action[:, 0, :, 0].T, expected, atol=1e-6)


def test_a_score_is_the_sum_of_the_agents():
    scores = jaxwh.evaluate(Relay(), PARAMS, jaxwh.random_policy(Relay(), PARAMS), KEY, 2)
    assert (scores["mean_return"], scores["mean_length"]) == pytest.approx((21, 7))
