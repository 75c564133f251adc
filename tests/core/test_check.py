"""`check_env` on envs with one planted fault each, and on envs with none."""

import dataclasses
import itertools
import math

import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from gymnasium.envs.classic_control import CartPoleEnv
from gymnax.environments.classic_control import CartPole as GymnaxCartPole
from toys import Everything, Fuse, Toy, ToyParams, ToyState, Walk, quick

import jaxwh
from jaxwh import spaces


def moving(change):
    """An env whose value becomes `change(state, action, key)` on each step."""

    class Planted(Toy):
        def transition(self, key, state, action, params):
            return state.replace(value=change(state, action, key)), 0.0, jnp.asarray(False), {}

    return Planted()


def giving(reward=lambda s, p: 0.0, terminated=lambda s, p: jnp.asarray(False)):
    class Planted(Toy):
        def transition(self, key, state, action, params):
            return state, reward(state, params), terminated(state, params), {}

    return Planted()


def on_host(function, *arguments, **options):
    return jax.pure_callback(function, jax.ShapeDtypeStruct((), "float32"), *arguments, **options)


class Narrow(Walk):
    def observation_space(self, params=None):
        return spaces.Box(0, 4, (1,))  # only the last observation of an episode is outside


class WrongShape(Toy):
    def observation_space(self, params=None):
        return spaces.Box(0, 1, (2,))


class GymnasiumSpace(Toy):
    def action_space(self, params=None):
        return gymnasium.spaces.Discrete(2)


class Unwritten(Toy):
    transition = jaxwh.Environment.transition


class GrowingState(Toy):
    def initial_state(self, key, params):
        return ToyState(time=jnp.int32(0), value={"a": 0.0})

    def transition(self, key, state, action, params):
        return state.replace(value={"a": 0.0, "b": 1.0}), 0.0, jnp.asarray(False), {}

    def get_obs(self, state, params=None, key=None):
        return jnp.zeros(1)


class NumPyStart(Toy):
    def initial_state(self, key, params):
        return ToyState(time=jnp.int32(0), value=jnp.float32(np.random.uniform()))


class StaticParams(ToyParams):
    reward: float = struct.field(default=1.0, pytree_node=False)


class StaticReward(Toy):
    default_params = StaticParams()


@dataclasses.dataclass(frozen=True)
class HoldsClosure(Toy):
    scale: object = dataclasses.field(default_factory=lambda: lambda x: x)


class OldStyleLimit(GymnaxCartPole):
    def step_env(self, key, state, action, params):
        obs, state, reward, over, info = super().step_env(key, state, action, params)
        return obs, state, reward, over | (state.time >= params.max_steps_in_episode), info


class FiveValues(GymnaxCartPole):
    def step(self, key, state, action, params=None):
        obs, state, reward, terminated, truncated, info = super().step(key, state, action, params)
        return obs, state, reward, terminated | truncated, info


class Counting(GymnaxCartPole):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def step_env(self, key, state, action, params):
        self.calls += 1
        return super().step_env(key, state, action, params)


class FrozenClock(GymnaxCartPole):
    def step_env(self, key, state, action, params):
        obs, state, *rest = super().step_env(key, state, action, params)
        return obs, state.replace(time=state.time * 0), *rest


class DeadlineInSight(Toy):
    def transition(self, key, state, action, params):
        return state.replace(value=state.value + 1), 0.0, state.time >= 9, {}

    def get_obs(self, state, params=None, key=None):
        return state.time[None].astype(jnp.float32)


TICKS = itertools.count()
PLANTED = {
    "if": (moving(lambda s, a, k: 1.0 if a else 0.0), r"jitted.*test_check.py, line.*jnp.where"),
    "numpy": (moving(lambda s, a, k: np.sin(s.value)), "cannot be jitted.*Use jax.numpy"),
    "math": (moving(lambda s, a, k: math.sin(s.value)), "cannot be jitted.*Drop float"),
    "unwritten": (Unwritten(), "does not define `transition`"),
    "space": (GymnasiumSpace(), "must give a space.*from_gymnasium"),
    "five values": (FiveValues(), r"must return \(obs, state, reward, terminated, truncated"),
    "vmap": (moving(lambda s, a, k: on_host(np.sin, s.value)), "cannot be vmapped"),
    "structure": (GrowingState(), r"structure of `state` changes.*state.value\['b'\]"),
    "dtype": (moving(lambda s, a, k: a), r"dtype of `state.value` changes: float32.*int32"),
    "shape": (moving(lambda s, a, k: jnp.ones(2)), r"shape of `state.value` changes"),
    "reward shape": (giving(lambda s, p: jnp.ones(1)), r"`reward` is float32\[1\].*scalar"),
    "bounds": (Narrow(), r"`obs\[0\]` is outside its space: 5 on step 5.*allows 0 to 4"),
    "obs shape": (WrongShape(), r"outside its space: it is float32\[1\].*float32\[2\]"),
    "nan": (moving(lambda s, a, k: jnp.sqrt(s.value - a)), "`state.value` is not finite: nan"),
    "late inf": (giving(lambda s, p: 1 / (s.time - 99)), "`reward` is not finite: inf on step 100"),
    "np.random": (NumPyStart(), "`reset` gives a different result for the same key"),
    "counter": (moving(lambda s, a, k: s.value + next(TICKS)), "`step` gives a different result"),
    "callback": (
        moving(
            lambda s, a, k: on_host(lambda _: np.float32(next(TICKS)), a, vmap_method="sequential")
        ),
        "`step` gives a different result for the same key",
    ),
    "self": (Counting(), "`self.calls` changes as the env runs"),
    "limit": (
        giving(terminated=lambda s, p: s.time + 1 >= p.max_steps_in_episode),
        "time limit is reported as termination",
    ),
    "gymnax limit": (OldStyleLimit(), "time limit is reported as termination"),
    "fixed limit": (giving(terminated=lambda s, p: s.time >= 49), "as termination.*on step 50"),
    "no limit": (FrozenClock(), "never truncates"),
    "static": (StaticReward(), "recompiles needlessly: `params.reward` is static"),
    "unequal": (HoldsClosure(), "recompiles needlessly: two envs built alike"),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_is_named_and_nothing_else_is(name):
    env, message = PLANTED[name]
    with pytest.raises(jaxwh.EnvCheckFailed, match=message) as caught:
        jaxwh.check_env(env)
    assert len(caught.value.faults) == 1


def test_a_weak_type_is_named_and_does_compile_twice():
    env, params = gymnax.make("MountainCar-v0")
    with pytest.raises(jaxwh.EnvCheckFailed, match=r"needlessly.*state.velocity.*weak"):
        jaxwh.check_env(env, params)
    key, traces = jax.random.key(0), []
    step = jax.jit(lambda state: traces.append(1) or env.step(key, state, 0, params)[1])
    step(step(env.reset(key, params)[1]))
    assert len(traces) == 2


def test_several_faults_are_named_together():
    class Both(Narrow, NumPyStart):
        default_params = StaticParams()

    with pytest.raises(jaxwh.EnvCheckFailed, match="has 3 faults"):
        jaxwh.check_env(Both())


@pytest.mark.parametrize(
    "env", [Toy(), Walk(), Fuse(), Fuse(1, 1), Everything(), DeadlineInSight(), GymnaxCartPole()]
)
def test_a_sound_env_passes(env):
    assert jaxwh.check_env(env) is None


@pytest.mark.parametrize("env_id", [*jaxwh.registered(), "gymnax:Breakout-MinAtar"])
def test_every_id_passes(env_id):
    # The check would stop before the end of a whole shift of orders, and so miss its truncation.
    shift = {"max_steps_in_episode": 200} if env_id == "WarehouseOrders-v0" else {}
    assert jaxwh.check_env(*jaxwh.make(env_id, **quick(env_id), **shift)) is None


def test_a_gymnasium_env_gets_gymnasiums_checker():
    class Unseeded(CartPoleEnv):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    assert jaxwh.check_env(CartPoleEnv()) is None
    with pytest.raises(jaxwh.EnvCheckFailed, match="Gymnasium's checker refuses it"):
        jaxwh.check_env(Unseeded())
