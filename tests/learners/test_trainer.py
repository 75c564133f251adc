"""Probe envs with known values and known best actions."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Fuse, Toy, ToyParams, ToyState

import jaxwh
from jaxwh import spaces
from jaxwh.networks.encoders import Inputs
from jaxwh.wrappers import ActionRepeat

KEY, PARAMS = jax.random.key(0), ToyParams()
CONFIG = jaxwh.PPOConfig(
    total_steps=80 * 512,
    num_envs=64,
    num_steps=8,
    hidden_sizes=(32,),
    learning_rate=0.01,
    gamma=0.5,
    normalize_rewards=False,
)


class Climb(Toy):
    """Observes its step count, which is also its next reward. It never terminates."""

    def transition(self, key, state, action, params):
        value = jnp.minimum(state.value + 1, 2)
        return state.replace(value=value), state.value, jnp.asarray(False), {}


class Match(Toy):
    """One step, in which the action should match an observed sign."""

    def observation_space(self, params=None):
        return spaces.Dict({"sign": spaces.Box(-1, 1, ()), "spare": spaces.Discrete(2)})

    def initial_state(self, key, params):
        return ToyState(jnp.int32(0), jax.random.rademacher(key, (), jnp.float32))

    def get_obs(self, state, params=None, key=None):
        return {"sign": state.value, "spare": jnp.int32(1)}

    def transition(self, key, state, action, params):
        return state, params.reward * (2 * action - 1) * state.value, jnp.asarray(True), {}


class Aim(Match):
    """The best action is 3 plus the sign."""

    def action_space(self, params=None):
        return spaces.Box(0.0, 6.0, (1,))

    def transition(self, key, state, action, params):
        return state, -((action[0] - 3 - state.value) ** 2), jnp.asarray(True), {}


class Breaks(Toy):
    """Its 20th reward is NaN."""

    def transition(self, key, state, action, params):
        return state, jnp.where(state.time == 19, jnp.nan, 1.0), jnp.asarray(False), {}


def train(env, params=PARAMS, **changes):
    ppo = jaxwh.PPO(env, CONFIG.replace(**changes))
    return ppo, *jax.jit(ppo.train)(KEY, params)


def values(state, *observations):
    return state.agent.apply(Inputs(jnp.array(observations, jnp.float32)[:, None], ())).value


def test_termination_does_not_bootstrap():
    _, state, metrics = train(Fuse(short=3, long=3))
    np.testing.assert_allclose(values(state, 3, 2, 1), [1.75, 1.5, 1], atol=0.02)
    assert metrics["explained_variance"][-1] > 0.99
    assert (metrics["mean_return"] == 3).all() and (metrics["long_rate"] == 1).all()


@pytest.mark.parametrize("limit", [3, 20])  # several truncations in a rollout, or at most one
def test_truncation_bootstraps_from_the_final_observation(limit):
    # With a limit of 3, the last value would be 2 if truncation were termination, and under 3 if
    # it bootstrapped from the next episode's first observation.
    _, state, metrics = train(Climb(), PARAMS.replace(max_steps_in_episode=limit))
    np.testing.assert_allclose(values(state, 0, 1, 2), [1.5, 3, 4], atol=0.05)
    assert np.nanmin(metrics["timeout_rate"]) == 1 and np.nanmax(metrics["mean_length"]) == limit


@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_discrete_actions_are_learned_at_any_scale_of_reward(scale):
    params = PARAMS.replace(reward=scale)
    ppo, state, _ = train(Match(), params, normalize_rewards=True)
    scores = jaxwh.evaluate(Match(), params, ppo.policy(state), KEY, 100)
    assert scores["mean_return"] == pytest.approx(scale, rel=1e-5)


def test_continuous_actions_are_learned():
    ppo, state, metrics = train(Aim(), entropy_coef=0.0, learning_rate=0.003)
    for sign in (-1.0, 1.0):
        obs = {"sign": sign, "spare": 1}
        assert ppo.policy(state)(KEY, obs)[0] == pytest.approx(3 + sign, abs=0.1)
    assert ppo.policy(state, deterministic=False)(KEY, obs) != ppo.policy(state)(KEY, obs)
    assert metrics["entropy"][-1] < metrics["entropy"][0] - 1
    np.testing.assert_allclose(metrics["learning_rate"], np.linspace(0.003, 0, 81)[:-1], rtol=1e-4)


def test_without_learning_the_policy_is_the_one_that_acted():
    *_, metrics = train(Aim(), learning_rate=0.0, total_steps=2048)
    assert np.abs(metrics["kl"]).max() < 1e-6 and not metrics["clip_fraction"].any()


def test_a_non_finite_reward_keeps_the_last_good_state():
    ppo, state, metrics = train(Breaks(), total_steps=5 * 512)
    assert metrics["failed_update"].tolist() == [0, 0, 3, 3, 3]
    assert (state.failed_update, state.num_updates) == (3, 2)
    assert metrics["non_finite_rewards"][2] == 64
    good = ppo.update(ppo.update(ppo.init(KEY, PARAMS), PARAMS)[0], PARAMS)[0]
    chex.assert_trees_all_close(state.agent, good.agent, atol=1e-5)


def test_a_non_finite_loss_keeps_the_last_good_state():
    _, state, metrics = train(Toy(), PARAMS.replace(reward=1e30), total_steps=1024)
    assert state.failed_update == 1 and not metrics["non_finite_rewards"].any()
    chex.assert_tree_all_finite((state.agent, state.opt_state))


def test_trainers_can_be_built_inside_vmap():
    def final_return(learning_rate, key):
        config = CONFIG.replace(learning_rate=learning_rate, total_steps=20 * 512)
        return jaxwh.PPO(Match(), config).train(key, PARAMS)[1]["mean_return"][-1]

    rates, keys = jnp.array([0, 0.01, 0.01]), jnp.stack([KEY] * 3)
    idle, first, second = jax.jit(jax.vmap(final_return))(rates, keys)
    assert abs(idle) < 0.2 and first > 0.95 and first == second


def test_steps_are_simulator_steps():
    ppo, _, metrics = train(ActionRepeat(Fuse(short=3, long=3), 2), total_steps=2500)
    assert ppo.num_updates == 2 and metrics["rollout_steps"].tolist() == [768, 768]


@pytest.mark.parametrize("env", [Match(), Aim()])
def test_x64_widens_nothing(env):
    with jax.enable_x64(True):
        ppo = jaxwh.PPO(env, CONFIG.replace(memory_size=4, critic_sees_state=True))
        state, metrics = jax.eval_shape(ppo.train, KEY, PARAMS)
    assert {str(x.dtype) for x in jax.tree.leaves((state.agent, metrics))} == {"float32", "int32"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_minibatches": 7}, "must divide"),
        ({"gamma": 1.5}, "gamma must be"),
        ({"activation": "rellu"}, "did you mean 'relu'"),
        ({"hidden_sizes": 64}, "tuple of widths"),
    ],
)
def test_a_config_that_cannot_train_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        jaxwh.PPO(Toy(), CONFIG.replace(**change))


@pytest.mark.parametrize("max_torque", [5.0, jnp.linspace(1.0, 5.0, CONFIG.num_envs)])
def test_the_policy_can_use_all_of_an_action_range_that_params_widen(max_torque):
    env, params = jaxwh.make("Pendulum-v1", max_torque=max_torque)
    ppo = jaxwh.PPO(env, CONFIG)
    policy = ppo.policy(ppo.init(KEY, params), deterministic=False)
    torques = jax.vmap(policy, (0, None))(jax.random.split(KEY, 100), jnp.zeros(3))
    assert (torques.min(), torques.max()) == (-5, 5)
