"""Envs with several agents of one kind, which may share a policy.

Such an env has an `agent_shape` of `(agents,)`. Observations, actions and rewards have that leading
axis, while `terminated` and `truncated` apply to the whole environment. Each agent also has
episodes of its own, which two entries of `info` mark. If each agent chooses one of n actions, the
action space is `MultiDiscrete([n] * agents)`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxwh.core import random
from jaxwh.core.errors import InputError
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.policy import MemoryPolicy, Policy, with_memory
from jaxwh.core.spaces.kinds import Box, Discrete, MultiBinary, MultiDiscrete, Space
from jaxwh.core.spaces.parts import assemble, choice_counts, map_parts
from jaxwh.core.trees import select

T = TypeVar("T")

AGENT_TERMINATED = "agent_terminated"  # bool [agents]: the step ended the agent's episode
AGENT_ACTIVE = "agent_active"  # bool [agents]: the agent was in an episode during the step


def agent_shape(env: Any) -> tuple[int, ...]:
    """Return `(agents,)` for a multi-agent `env`, and `()` for any other, including gymnax's."""
    return getattr(env, "agent_shape", ())


def agent_done(info: dict[str, Any]) -> Array:
    """Return bool [..., agents] from a step's `info`: whether each agent finished or was idle."""
    return info[AGENT_TERMINATED] | ~info[AGENT_ACTIVE]


def for_each_agent(env: Any, function: Callable[..., T]) -> Callable[..., T]:
    """Return `function`, which takes one agent's values, mapped over the agents of `env`."""
    return jax.vmap(function) if agent_shape(env) else function


def one_agents_space(env: Any, space: Space) -> Space:
    """Return `space`, a space of `env`, without the agent axis."""

    def first(part: Any) -> Space:
        if (counts := choice_counts(part)) is not None:
            return _one_agents_choices(part, counts, *agent_shape(env))
        low, high = (x[0] if jnp.ndim(x) == len(part.shape) else x for x in (part.low, part.high))
        return Box(low, high, tuple(part.shape[1:]), part.dtype)

    return assemble(map_parts(first, space)) if agent_shape(env) else space


def _one_agents_choices(part: Space, counts: np.ndarray, agents: int) -> Space:
    if counts.shape[:1] != (agents,) or (counts != counts[0]).any():
        raise InputError(
            f"each of {agents} agents needs the same choices, along a leading axis, as in "
            f"MultiDiscrete([n] * {agents}); this env has {part!r}"
        )
    if counts.ndim == 1:
        return Discrete(int(counts[0]), dtype=part.dtype)
    is_binary = isinstance(part, MultiBinary)
    return MultiBinary(counts.shape[1:]) if is_binary else MultiDiscrete(counts[0])


def all_agents_space(env: Any, space: Space) -> Space:
    """Return `space`, which is one agent's, with a leading axis for the agents of `env`."""

    def stacked(part: Any) -> Space:
        shape = *agent_shape(env), *part.shape
        if isinstance(part, MultiBinary):
            return MultiBinary(shape)
        if (counts := choice_counts(part)) is not None:
            return MultiDiscrete(np.broadcast_to(counts, shape))
        low, high = (
            jnp.broadcast_to(x, shape) if jnp.ndim(x) else x for x in (part.low, part.high)
        )
        return Box(low, high, shape, part.dtype)

    return assemble(map_parts(stacked, space)) if agent_shape(env) else space


def observation_shapes(env: Any) -> Any:
    """Return the shapes and dtypes of one agent's observation in `env`, as `reset` gives it."""
    if steps_on_host(env):
        return jax.eval_shape(env.observation_space().sample, jax.random.key(0))
    obs, _ = jax.eval_shape(env.reset, jax.random.key(0), env.default_params)
    return jax.tree.map(lambda x: x.update(shape=x.shape[len(agent_shape(env)) :]), obs)


def shared_policy(env: Any, policy: Policy) -> Any:
    """Run one agent's policy for every agent of an environment.

    Args:
        env: The environment.
        policy: A policy for one agent, whose observations and actions have no agent axis.

    Returns:
        A `SharedPolicy` for all the agents, or `policy` itself if `env` has a single agent.
    """
    return SharedPolicy(with_memory(policy), *agent_shape(env)) if agent_shape(env) else policy


def one_agents_policy(policy: Any) -> Any:
    """Undo `shared_policy`. Any other `policy` is returned unchanged."""
    return policy.policy if isinstance(policy, SharedPolicy) else policy


def forget(policy: MemoryPolicy, key: Array, memory: Any, info: dict[str, Any]) -> Any:
    """Reset the recurrent state that a policy keeps for agents whose episode has ended.

    Args:
        policy: A policy for all the agents. Without a `forget` method, it has no state per agent.
        key: The random key for `policy.init`.
        memory: The policy's recurrent state after a step.
        info: The `info` of that step.

    Returns:
        The recurrent state for the next step.
    """
    return policy.forget(key, memory, info) if hasattr(policy, "forget") else memory


class SharedPolicy(struct.PyTreeNode):
    """A `MemoryPolicy` that runs `policy` for each of `agents`, with a recurrent state for each."""

    policy: MemoryPolicy
    agents: int = struct.field(pytree_node=False)

    def init(self, key: Array) -> Any:
        """Return the initial recurrent state [agents, ...], given a random `key`."""
        return jax.vmap(self.policy.init, axis_size=self.agents)(self._keys(key))

    def act(self, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        """Return the actions and next state for `memory` and `obs`. All four are [agents, ...]."""
        return jax.vmap(self.policy.act)(self._keys(key), memory, obs)

    def forget(self, key: Array, memory: Any, info: dict[str, Any]) -> Any:
        """Return `memory`, reset from `key` for each agent whose episode ended according to `info`.

        `rollout` and `evaluate` do this themselves.
        """
        return select(agent_done(info), self.init(key), memory)

    def _keys(self, key: Array) -> Array:
        return random.fold_in(key, jnp.arange(self.agents))
