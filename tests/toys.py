"""Tiny envs whose right answers can be worked out by hand."""

import dataclasses

import jax
import jax.numpy as jnp

import jaxwh
from jaxwh import spaces

# Where what is tested is not the world itself, a plainer one compiles in half the time.
_PLAIN = {"layouts": "fixed", "num_pedestrians": 1, "num_forklifts": 1}


def quick(env_id):
    """Settings for `make`."""
    if env_id in ("WarehouseFleet-v0", "WarehouseOrders-v0"):
        return _PLAIN | {"num_robots": 3}
    return _PLAIN if env_id.startswith("Warehouse") else {}


class ToyState(jaxwh.EnvState):
    value: jax.Array


class ToyParams(jaxwh.EnvParams):
    max_steps_in_episode: int = 100
    reward: float = 1.0


class Toy(jaxwh.Environment):
    """Observes 0, earns `params.reward` on every step, and never terminates."""

    default_params = ToyParams()

    def action_space(self, params=None):
        return spaces.Discrete(2)

    def observation_space(self, params=None):
        return spaces.Box(-jnp.inf, jnp.inf, (1,))

    def initial_state(self, key, params):
        return ToyState(time=jnp.int32(0), value=jnp.float32(0))

    def transition(self, key, state, action, params):
        return state, params.reward, jnp.asarray(False), {}

    def get_obs(self, state, params=None, key=None):
        return state.value[None]


class Walk(Toy):
    """Observes its position. Action 1 moves it on by 1, and it terminates at 5."""

    def transition(self, key, state, action, params):
        state = state.replace(value=state.value + action)
        return state, params.reward, state.value >= 5, {}

    def potential(self, state, params):
        return state.value**2


@dataclasses.dataclass(frozen=True)
class Fuse(Toy):
    """Lasts `short` or `long` steps, with equal chance, and observes the steps left."""

    short: int = 1
    long: int = 19

    @property
    def outcomes(self):
        return {"long_rate": "was_long"}

    def initial_state(self, key, params):
        length = jnp.where(jax.random.bernoulli(key), self.long, self.short)
        return ToyState(time=jnp.int32(0), value=length.astype(jnp.float32))

    def transition(self, key, state, action, params):
        over = state.value == 1
        info = {"was_long": over & (state.time + 1 == self.long)}
        return state.replace(value=state.value - 1), params.reward, over, info


class Everything(Toy):
    """Observes and acts in every kind of space, and terminates at random."""

    def action_space(self, params=None):
        pair = spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)])
        return spaces.Dict({"pair": pair, "push": spaces.Box(-1.0, 1.0, (2,))})

    def observation_space(self, params=None):
        counts = [spaces.Discrete(4), spaces.MultiDiscrete([[2, 3], [4, 5]])]
        return spaces.Dict(
            {
                "value": spaces.Box(-5.0, 5.0, ()),
                "counts": spaces.Tuple(counts),
                "bits": spaces.MultiBinary(3),
                "image": spaces.Box(0, 255, (6, 6, 3), jnp.uint8),
            }
        )

    def transition(self, key, state, action, params):
        value = action["push"].sum() + action["pair"][0][1] - action["pair"][1][0]
        return state.replace(value=value), value, jax.random.bernoulli(key, 0.2), {"was": value}

    def get_obs(self, state, params=None, key=None):
        return self.observation_space().sample(key) | {"value": state.value}


def always(action):
    return lambda key, obs: jnp.asarray(action)
