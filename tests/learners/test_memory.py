"""The recurrent cells, and the critic that sees the state, on probes with known answers."""

import contextlib

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Toy, ToyParams, ToyState

import jaxwh
from jaxwh.core.platforms import accelerator_code
from jaxwh.learners.next_values import next_values
from jaxwh.learners.updating import collect
from jaxwh.networks.memory import GRU, MinGRU
from jaxwh.wrappers import ActionRepeat, FrameStack, unwrap_policy

KEY, PARAMS = jax.random.key(0), ToyParams()
CONFIG = jaxwh.PPOConfig(
    total_steps=100 * 512,
    num_envs=64,
    num_steps=8,  # episodes straddle rollouts
    hidden_sizes=(32,),
    learning_rate=0.005,
    gamma=0.9,
    normalize_rewards=False,
    memory_size=16,
)


class Recall(Toy):
    """Shows a sign once, and pays on the fifth step for repeating it.

    By then the observation is 0 whatever the sign, so without memory the expected return is 0.
    """

    def initial_state(self, key, params):
        return ToyState(jnp.int32(0), jax.random.rademacher(key, (), jnp.float32))

    def get_obs(self, state, params=None, key=None):
        return jnp.where(state.time == 0, state.value, 0.0)[None]

    def transition(self, key, state, action, params):
        over = state.time == 4
        return state, over * (2 * action - 1) * state.value, over, {}


class Wage(Recall):
    """Pays the sign on every step for ever, so with gamma 0.5 it is worth twice the sign."""

    def transition(self, key, state, action, params):
        return state, state.value, jnp.asarray(False), {}


class Secret(Wage):
    """The sign is never shown."""

    def get_obs(self, state, params=None, key=None):
        return jnp.zeros(1)

    def state_features(self, state, params):
        return state.value[None]


def train(env, params=PARAMS, key=KEY, **changes):
    """An update at a time, so that equal sizes share one compilation."""
    ppo = jaxwh.PPO(env, CONFIG.replace(**changes))
    state = ppo.init(key, params)
    for _ in range(ppo.num_updates):
        state, _ = ppo.update(state, params)
    return ppo, state


def test_the_unit_is_flaxs_and_forgets_where_an_episode_ends():
    rng, size = np.random.default_rng(0), 4
    x, memory = rng.normal(size=(7, 3, 5)).astype("f"), rng.normal(size=(3, size)).astype("f")
    ended, ours = rng.random((7, 3)) < 0.3, GRU(size, "tanh")
    weights = jax.tree.map(
        lambda w: rng.normal(size=w.shape).astype("f"), ours.init(KEY, x[0], memory)
    )
    got = ours.apply(weights, x, memory, ended)

    first, gates, own = (weights["params"][k] for k in ("Dense_0", "Dense_1", "recurrent"))
    cell = {}
    for gate, part in zip("rzn", np.split(np.arange(3 * size), 3), strict=True):
        cell[f"i{gate}"] = {name: w[..., part] for name, w in gates.items()}
        cell[f"h{gate}"] = {"kernel": own[:, part]} | (
            {"bias": np.zeros(size)} if gate == "n" else {}
        )
    for step in range(7):
        read = np.tanh(x[step] @ first["kernel"] + first["bias"])
        memory, _ = nn.GRUCell(size).apply({"params": cell}, memory, read)
        np.testing.assert_allclose(got[step], memory, atol=1e-5)
        memory = memory * ~ended[step][:, None]


def test_the_mingru_follows_its_papers_equations():
    rng, cell = np.random.default_rng(0), MinGRU(4, "relu")
    x, memory = rng.normal(size=(7, 3, 5)).astype("f"), rng.normal(size=(3, 4)).astype("f")
    ended, weights = rng.random((7, 3)) < 0.3, cell.init(KEY, x[0], memory)
    weights = jax.tree.map(lambda w: rng.normal(size=w.shape).astype("f"), weights)
    got = cell.apply(weights, x, memory, ended)

    def dense(number, x):
        layer = weights["params"][f"Dense_{number}"]
        return x @ layer["kernel"] + layer["bias"]

    for step in range(7):
        read = np.maximum(dense(0, x[step]), 0)
        gate = 1 / (1 + np.exp(-dense(1, read)))
        memory = (1 - gate) * memory + gate * dense(2, read)
        np.testing.assert_allclose(got[step], memory, atol=1e-5)
        memory = memory * ~ended[step][:, None]


@pytest.mark.parametrize("length", [1, 5, 13])
@pytest.mark.parametrize(
    ("kind", "platform"),
    [(GRU, contextlib.nullcontext), (MinGRU, contextlib.nullcontext), (MinGRU, accelerator_code)],
)
def test_a_sequences_written_out_gradient_is_that_of_single_steps(kind, platform, length):
    rng, cell = np.random.default_rng(length), kind(4, "tanh")
    x, first = rng.normal(size=(length, 3, 2)).astype("f"), rng.normal(size=(3, 4)).astype("f")
    ended, weights = rng.random((length, 3)) < 0.2, cell.init(KEY, x[0], first)

    def at_once(weights, x, first):
        return jnp.sin(3 * cell.apply(weights, x, first, ended)).sum()

    def step_by_step(weights, x, first):
        def step(memory, row):
            after = cell.apply(weights, row[0], memory)
            return after * ~row[1][:, None], after

        return jnp.sin(3 * jax.lax.scan(step, first, (x, ended))[1]).sum()

    with platform():
        got, wanted = (
            jax.jit(jax.value_and_grad(loss, (0, 1, 2)))(weights, x, first)
            for loss in (at_once, step_by_step)
        )
    chex.assert_trees_all_close(got, wanted, rtol=1e-4, atol=1e-4)


def test_a_mingru_recalls_and_has_no_loop_on_an_accelerator():
    ppo, state = train(Recall(), memory_cell="mingru", learning_rate=0.003)
    assert jaxwh.evaluate(Recall(), PARAMS, ppo.policy(state), KEY, 500)["mean_return"] == 1
    cell, x, ended = MinGRU(4, "tanh"), jnp.ones((8, 2, 4)), jnp.zeros((8, 2), bool)
    gradient = jax.jit(jax.grad(lambda weights: cell.apply(weights, x, x[0], ended).sum()))
    traced = gradient.trace(cell.init(KEY, x[0], x[0]))
    assert "while" not in traced.lower(lowering_platforms=("cuda",)).as_text()
    with pytest.raises(ValueError, match="did you mean 'mingru'"):
        jaxwh.PPO(Recall(), CONFIG.replace(memory_cell="min_gru"))


@pytest.mark.parametrize(("memory_size", "low", "high"), [(16, 1, 1), (0, -0.1, 0.1)])
@pytest.mark.parametrize("seed", range(4))
def test_only_memory_recalls_though_the_critic_knows_the_sign(memory_size, low, high, seed):
    # At CONFIG's rate the bound holds only on lucky seeds: 9 in 12, against all 12 at this one.
    # Once the task is solved the advantages are noise, which PPO scales up to full size.
    changes = {"critic_sees_state": True, "learning_rate": 0.001, "key": jax.random.key(seed)}
    ppo, state = train(Recall(), memory_size=memory_size, **changes)
    assert (
        low <= jaxwh.evaluate(Recall(), PARAMS, ppo.policy(state), KEY, 2000)["mean_return"] <= high
    )
    later = jaxwh.rollout(Recall(), PARAMS, ppo.policy(state), KEY, 500, 20).reward[4::5]
    assert low <= later.mean() <= high  # each episode starts from a blank


def test_memory_is_kept_when_wrappers_become_part_of_the_policy():
    env = FrameStack(ActionRepeat(Recall(), 2), 2)
    ppo, state = train(env, total_steps=100 * 1024, num_envs=62)  # no multiple of 4 minibatches
    policy = unwrap_policy(env, ppo.policy(state))
    assert jaxwh.evaluate(Recall(), PARAMS, policy, KEY, 200)["mean_return"] == 1


def test_learning_replays_the_memory_that_acted():
    changes = {"learning_rate": 0.0, "critic_sees_state": True}
    ppo = jaxwh.PPO(Recall(), CONFIG.replace(**changes))
    state = ppo.init(KEY, PARAMS)
    # Large weights, so that the wrong memory would change the policy.
    weights = jax.tree.map(lambda w: jax.random.normal(KEY, w.shape) / 2, state.agent.weights)
    state = state.replace(agent=state.agent.replace(weights=weights))
    for _ in range(3):
        state, metrics = ppo.update(state, PARAMS)
        assert abs(metrics["kl"]) < 1e-6


@pytest.mark.parametrize(
    ("env", "changes"),
    [(Wage(), {}), (Secret(), {"memory_size": 0, "critic_sees_state": True})],
    ids=["memory", "state"],
)
def test_truncation_bootstraps_from_what_the_old_episode_knew(env, changes):
    # From a blank memory or the next episode's state, the last step would be worth its reward.
    # Episodes are shorter and longer than a rollout, side by side. With only the short ones, no
    # value would ever be fitted to the memory after their last step.
    params = PARAMS.replace(max_steps_in_episode=np.resize([3, 11], CONFIG.num_envs))
    ppo, state = train(env, params, gamma=0.5, **changes)
    after, seen = collect(ppo, ppo.envs, state, params, 33)
    assert seen.truncated.sum() == 32 * (11 + 3)
    np.testing.assert_allclose(seen.extras.value, 2 * seen.reward, atol=0.15)
    np.testing.assert_allclose(
        next_values(lambda *x: state.agent.apply(*x).value, seen.extras.value, seen, after, 1),
        2 * seen.reward,
        atol=0.25,
    )


def test_a_gymnax_envs_state_is_refused():
    ppo = jaxwh.PPO(jaxwh.make("gymnax:Pendulum-v1")[0], CONFIG.replace(critic_sees_state=True))
    with pytest.raises(ValueError, match="cannot see the state of Pendulum"):
        ppo.init(KEY)
