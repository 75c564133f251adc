"""Wrap a learner's agent as a policy. A policy refers to an env only to get its action mask."""

from typing import Any

import jax
import numpy as np
from flax import struct
from jax import Array

from jaxwh.core.reprs import Node
from jaxwh.learners.actions import Bounds, to_env_action


class _Acting:
    """Holds a learner and compares it by value, so that new weights cause no recompilation."""

    def __init__(self, learner: Any) -> None:
        leaves, structure = jax.tree.flatten(learner.config)
        numbers = [
            id(x) if isinstance(x, jax.core.Tracer) else np.asarray(x).tolist() for x in leaves
        ]
        self.learner, self._value = learner, (learner.blueprint, structure, numbers)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Acting) and self._value == other._value

    def __hash__(self) -> int:
        return hash(type(self.learner))


class _AgentPolicy(Node):
    agent: Any
    action_bounds: Bounds
    acting: _Acting = struct.field(pytree_node=False)
    deterministic: bool = struct.field(pytree_node=False)

    def __repr__(self) -> str:
        name = type(self.acting.learner).__name__
        size = sum(np.size(x) for x in jax.tree.leaves(self.agent))
        return f"<{'greedy' if self.deterministic else 'sampling'} {name} policy, {size:,} numbers>"

    def _decide(self, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        learner = self.acting.learner
        decision = learner.act(self.agent, key, memory, learner.preprocess(obs), self.deterministic)
        action = to_env_action(learner.spaces.action, self.action_bounds, decision.action)
        return action, decision.memory


class AgentPolicy(_AgentPolicy):
    """A policy `(key, obs) -> action`. It is a pytree, so new weights cause no recompilation."""

    def __call__(self, key: Array, obs: Any) -> Any:
        return self._decide(key, None, obs)[0]


class RecurrentPolicy(_AgentPolicy):
    """The `MemoryPolicy` of a recurrent agent. It is a pytree, like `AgentPolicy`."""

    def init(self, key: Array) -> Any:
        return self.acting.learner.init_memory(self.agent)

    def act(self, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        return self._decide(key, memory, obs)


def new_policy(learner: Any, agent: Any, bounds: Bounds, deterministic: bool) -> Any:
    """Return a policy for `agent`, which is recurrent if the agent has a recurrent state."""
    kind = AgentPolicy if learner.init_memory(agent) is None else RecurrentPolicy
    return kind(agent, bounds, _Acting(learner), deterministic)
