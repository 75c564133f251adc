import dataclasses

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from own_parts import A2C, LongerPoles
from test_trainer import CONFIG, Match
from toys import Toy, ToyParams

import jaxwh
from jaxwh import spaces
from jaxwh.networks import Features

KEY, PARAMS = jax.random.key(0), ToyParams()
TRACES = []
SPACE = spaces.Dict({"scan": spaces.Box(0, 255, (6,), jnp.uint8), "kind": spaces.Discrete(3)})


class Function(nn.Module):
    of: object

    @nn.compact
    def __call__(self, obs):
        return self.of(obs)


@pytest.mark.parametrize(
    "centred",
    [
        lambda obs: obs["scan"] - obs["scan"].mean() + obs["kind"],
        lambda obs: (
            (x := obs["scan"].reshape(len(obs["kind"]), -1)) - x.mean() + obs["kind"][:, None]
        ),
    ],
    ids=["for one", "for a batch"],
)
def test_an_encoder_gets_each_observation_as_it_is_and_no_other(centred):
    rng = np.random.default_rng(0)
    obs = {"scan": rng.integers(0, 255, (4, 5, 6), np.uint8), "kind": rng.integers(0, 3, (4, 5))}
    expected = obs["scan"] - obs["scan"].mean(-1, keepdims=True) + obs["kind"][..., None]
    np.testing.assert_allclose(
        Features(SPACE, Function(centred)).apply({}, obs), expected, atol=1e-3
    )


@pytest.mark.parametrize("sees", ["sign", "spare"])
def test_ppo_learns_through_an_encoder_and_sees_nothing_else(sees):
    encoder = Function(lambda obs: nn.Dense(4)(jnp.float32(obs[sees])[None]))
    ppo = jaxwh.PPO(Match(), CONFIG.replace(total_steps=20 * 512, memory_size=2), encoder=encoder)
    state, _ = jax.jit(ppo.train)(KEY, PARAMS)
    score = jaxwh.evaluate(Match(), PARAMS, ppo.policy(state), KEY, 400)["mean_return"]
    assert score == 1 if sees == "sign" else abs(score) < 0.2
    first = ppo.init(KEY, PARAMS).agent.weights["params"]["encoder"]["Dense_0"]["kernel"]
    assert abs(state.agent.weights["params"]["encoder"]["Dense_0"]["kernel"] - first).max() > 1e-3


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (Function(lambda obs: obs), "must give one vector of features"),
        (Function(lambda obs: nn.BatchNorm(False)(obs["sign"][None])), "keeps batch_stats"),
        (lambda obs: obs, "the encoder must be a Module or its module:Name"),
    ],
)
def test_an_encoder_that_cannot_work_is_refused(encoder, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(lambda: jaxwh.PPO(Match(), CONFIG, encoder=encoder).init(KEY))


@dataclasses.dataclass(frozen=True)
class Raise(jaxwh.Hook):
    """Environment i earns i times the number of updates so far."""

    name: str = "reward"

    def init(self, key, env, num_envs):
        return 0

    def params(self, key, updates, num_envs):
        return {self.name: updates * jnp.arange(num_envs, dtype=jnp.float32)}

    def update(self, key, updates, rollout):
        TRACES.append(None)
        seen = {"last": rollout.reward[:, -1].mean(), "clock": rollout.state.time.max()}
        if rollout.advantage is not None:
            seen["td_error"] = (rollout.advantage - rollout.reward + rollout.extras.value).std()
        return updates + 1, seen


@pytest.mark.parametrize("count", [1, 2])
def test_a_hook_sees_each_instance_and_sets_its_params_with_one_compilation(count):
    config = CONFIG.replace(gamma=0.0)  # so that the advantage is the reward less the value
    ppo = jaxwh.PPO(Toy(), config, jax.devices()[:count] if count > 1 else None, hook=Raise())
    params = PARAMS.replace(max_steps_in_episode=100)
    state, metrics = ppo.update(ppo.init(KEY, params), params)
    traced = len(TRACES)
    for _ in range(2):
        state, metrics = ppo.update(state, params)
    assert len(TRACES) == traced
    assert (metrics["hook/last"], metrics["hook/clock"]) == (2 * 63, 23)
    assert state.hook_state == 3 and metrics["hook/td_error"] < 1e-4


def test_a_hook_that_changes_nothing_leaves_training_as_it_was():
    env, params = jaxwh.make("CartPole-v1")
    config = A2C.Config(total_steps=5 * 512)
    plain, _ = jax.jit(A2C(env, config).train)(KEY, params)
    hooked, metrics = jax.jit(A2C(env, config, hook=LongerPoles(0.0)).train)(KEY, params)
    chex.assert_trees_all_close(hooked.agent, plain.agent, atol=1e-4)
    assert metrics["hook/episodes"][-1] == metrics["episodes"].sum() > 0


def test_a_hooks_mistakes_are_named():
    with pytest.raises(ValueError, match="hook Raise: 'rewart'; did you mean 'reward'"):
        jax.eval_shape(jaxwh.PPO(Toy(), CONFIG, hook=Raise("rewart")).init, KEY)

    class Short(jaxwh.Hook):
        def params(self, key, state, num_envs):
            return {"reward": jnp.zeros(3)}

    with pytest.raises(ValueError, match=r"the shape \(3,\); it must be \(\) for all .* \(64,\)"):
        jax.eval_shape(jaxwh.PPO(Toy(), CONFIG, hook=Short()).init, KEY)
