"""Add the full state to the observation, for privileged scripted baselines."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import serialization
from jax import Array

from jaxwh.core import spaces
from jaxwh.core.policy import MemoryPolicy
from jaxwh.wrappers.base import Wrapper


@dataclasses.dataclass(frozen=True)
class WithState(Wrapper):
    """Observes `{"obs": the env's observation, "state": its state as nested dicts}`.

    Attributes:
        env: the environment to wrap.
    """

    def get_obs(self, state: Any, params: Any = None, key: Array | None = None) -> dict[str, Any]:
        obs = self.env.get_obs(state, params, key)
        return {"obs": obs, "state": serialization.to_state_dict(state)}

    def observation_space(self, params: Any = None) -> spaces.Dict:
        state = jax.eval_shape(self.reset, jax.random.key(0), params)[0]["state"]
        return spaces.Dict({"obs": self.env.observation_space(params), "state": _anything(state)})

    def _action_mask(self, obs: Any) -> Array:
        return self._inner_mask(obs["obs"])

    def inner_policy(self, policy: MemoryPolicy, agents: tuple[int, ...] = ()) -> MemoryPolicy:
        raise TypeError("a policy that reads the state cannot run outside WithState")


def _anything(like: Any) -> Any:
    """The space of every value with the shapes and dtypes of `like`."""
    if isinstance(like, dict):
        return spaces.Dict({name: _anything(part) for name, part in like.items()})
    if jnp.issubdtype(like.dtype, jnp.integer):
        limits = jnp.iinfo(like.dtype)
        return spaces.Box(limits.min, limits.max, like.shape, like.dtype)
    low, high = (False, True) if like.dtype == bool else (-jnp.inf, jnp.inf)
    return spaces.Box(low, high, like.shape, like.dtype)
