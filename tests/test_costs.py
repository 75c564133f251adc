"""Costs in `info` and in scores, and penalty weights as traced params."""

import dataclasses
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from knapsack import COSTS, VALUE, Knapsack
from toys import Toy, always

import jaxwh
from jaxwh.core.errors import InputError
from jaxwh.wrappers import ActionRepeat, Penalties, PenaltyParams, RandomParams, WithCosts

KEY = jax.random.key(0)
TAKE = always(1)


class Tolls(Toy):
    """Earns `params.reward` on every step, and step t costs t."""

    cost_names = ("toll", "time")

    def costs(self, before, after, info, params):
        assert type(params) is type(self.default_params)
        return {"toll": after.time, "time": 1}


TOLLS = Tolls()
FIVE_STEPS = TOLLS.default_params.replace(max_steps_in_episode=5)


def test_info_has_each_steps_costs_and_the_reward_is_unchanged():
    steps = jaxwh.rollout(WithCosts(Knapsack()), None, TAKE, KEY, 4, 7, keep_state=True)
    for name, cost in COSTS.items():
        np.testing.assert_array_equal(steps.info[f"cost/{name}"], cost[steps.state.taken])
    np.testing.assert_array_equal(steps.reward, VALUE[steps.state.offered])


def test_evaluate_sums_costs_over_every_simulator_step_of_an_episode():
    env = ActionRepeat(Penalties(TOLLS, {"toll": 9.0}), 3)
    scores = jaxwh.evaluate(env, FIVE_STEPS, TAKE, KEY, 2, costs=True)
    assert (scores["info/cost/toll"], scores["info/cost/time"]) == (1 + 2 + 3 + 4 + 5, 5)
    assert scores["mean_return"] == 5


def test_vmap_sets_penalty_weights_and_other_weights_stay():
    env = RandomParams(Penalties(TOLLS, {"toll": 9.0, "time": 0.25}), {"reward": (2, 2)})

    def reward(weight):
        params = PenaltyParams(None, {"toll": weight})
        state = env.reset(KEY, params)[1]
        assert state.drawn.keys() == {"reward"}
        return env.step(KEY, state, 1, params)[2]

    np.testing.assert_array_equal(jax.vmap(reward)(jnp.arange(3.0)), 2 - 0.25 - np.arange(3))


def test_a_timeout_sets_the_growth_of_the_penalties_back():
    def shares(backoff, start=0.0):
        env = Penalties(TOLLS, {"time": 1.0}, anneal_steps=10, backoff=backoff, start=start)
        steps = jaxwh.rollout(env, FIVE_STEPS, always(1), KEY, 1, 12)
        return (steps.info["task_reward"] - steps.reward)[:, 0] * 10

    np.testing.assert_allclose(shares(0.6), [0, 1, 2, 3, 4, 2, 3, 4, 5, 6, 4, 5], atol=1e-4)
    np.testing.assert_allclose(shares(9.0), np.arange(12) % 5, atol=1e-4)
    np.testing.assert_allclose(shares(0.6, 1.0), [10] * 5 + [7, 8, 9, 10, 10, 7, 8], atol=1e-4)


def test_each_parallel_environment_may_have_its_own_weight():
    params = PenaltyParams(FIVE_STEPS, {"toll": jnp.array([0.0, 2.0])})
    params = pickle.loads(pickle.dumps(params.replace(reward=jnp.array([1.0, 7.0]))))
    steps = jaxwh.rollout(Penalties(TOLLS, {}), params, TAKE, KEY, 2, 6)
    np.testing.assert_array_equal(steps.reward, [1, 7] - np.outer([1, 2, 3, 4, 5, 1], [0, 2]))
    assert params.max_steps_in_episode == 5


@dataclasses.dataclass(frozen=True)
class RisingPenalty(jaxwh.Hook):
    cost: str = "time"
    per_env: int = 1

    def init(self, key, env, num_envs):
        return jnp.float32(0)

    def params(self, key, updates, num_envs):
        return {
            "reward": 10.0,
            "penalties": {self.cost: jnp.full(self.per_env * num_envs, updates)},
        }

    def update(self, key, updates, rollout):
        return updates + 1, {"reward": rollout.reward.mean()}


def hooked(env, hook):
    small = {"num_envs": 2, "num_steps": 5, "num_epochs": 1, "num_minibatches": 1}
    return jaxwh.PPO(env, jaxwh.PPOConfig(total_steps=30, hidden_sizes=(), **small), hook=hook)


@pytest.mark.slow
def test_a_hook_sets_penalty_weights_and_returns_stay_the_tasks_own():
    ppo = hooked(Penalties(TOLLS, {"toll": 1.0}), RisingPenalty())
    metrics = jax.jit(ppo.train)(KEY, FIVE_STEPS)[1]
    np.testing.assert_allclose(metrics["hook/reward"], 10 - 3 - np.arange(3), 1e-6)
    np.testing.assert_array_equal(metrics["mean_return"], 50)


class Forgetful(Tolls):
    cost_names = (*Tolls.cost_names, "noise")


class Ragged(Tolls):
    def costs(self, before, after, info, params):
        return {"toll": jnp.ones(2), "time": 1}


def play(env, params=None):
    return jaxwh.rollout(env, params, TAKE, KEY, 2, 1)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: WithCosts(Toy()), "has no costs"),
        (lambda: WithCosts(TOLLS, "tol"), "did you mean 'toll'"),
        (lambda: WithCosts(ActionRepeat(TOLLS, 2)), "must be inside ActionRepeat"),
        (lambda: play(WithCosts(Forgetful())), "lists 'noise' in cost_names"),
        (lambda: play(WithCosts(Ragged())), r"toll of Ragged has the shape \(2,\)"),
        (lambda: jax.vmap(lambda x: Penalties(TOLLS, {"toll": x}))(np.ones(2)), "PenaltyParams"),
        (lambda: play(TOLLS, PenaltyParams(FIVE_STEPS, {"toll": 1})), "no Penalties wrapper"),
        (lambda: play(Penalties(TOLLS, {}), PenaltyParams(FIVE_STEPS, {"tol": 1})), "'toll'"),
        (lambda: hooked(TOLLS, RisingPenalty()).init(KEY), "no Penalties wrapper"),
        (lambda: hooked(Penalties(TOLLS, {}), RisingPenalty("tim")).init(KEY), "'time'"),
        (lambda: hooked(Penalties(TOLLS, {}), RisingPenalty("time", 2)).init(KEY), "the shape"),
    ],
)
def test_faults_in_costs_and_weights_are_named(fault, message):
    with pytest.raises(InputError, match=message):
        fault()
