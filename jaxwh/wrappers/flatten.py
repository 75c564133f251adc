"""Observe one vector, as most trainers expect."""

import dataclasses
from typing import Any

from flax import struct
from jax import Array

from jaxwh.core import spaces
from jaxwh.core.policy import MemoryPolicy
from jaxwh.wrappers.base import Wrapper


@dataclasses.dataclass(frozen=True)
class Flatten(Wrapper):
    """The observation as `spaces.flatten` gives it: float32, by sorted key, Discrete one-hot."""

    def get_obs(self, state: Any, params: Any = None, key: Array | None = None) -> Array:
        return self.show(self.env.get_obs(state, params, key))

    def observation_space(self, params: Any = None) -> spaces.Box:
        return spaces.flatten_space(self.env.observation_space(params))

    def inner_policy(self, policy: MemoryPolicy) -> MemoryPolicy:
        return _Flattening(policy, self)

    def show(self, obs: Any) -> Array:
        """The vector for an observation of the wrapped env."""
        return spaces.flatten(self.env.observation_space(self.default_params), obs)


class _Flattening(struct.PyTreeNode):
    policy: MemoryPolicy
    env: Flatten = struct.field(pytree_node=False)

    def init(self, key: Array) -> Any:
        return self.policy.init(key)

    def act(self, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        return self.policy.act(key, memory, self.env.show(obs))
