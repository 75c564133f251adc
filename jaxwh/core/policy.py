"""Policies. One acts for a single instance; `rollout` and `evaluate` batch it."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, Protocol

import jax
import numpy as np
from flax import struct
from jax import Array

from jaxwh.core.spaces.kinds import Space
from jaxwh.core.spaces.parts import concrete

_COMPILED_POLICIES = 8  # kinds of policy whose compiled code is kept, at megabytes each


class MemoryPolicy(Protocol):
    """A policy that remembers. Its memory starts afresh with each episode."""

    def init(self, key: Array) -> Any:
        """The memory at the start of an episode."""

    def act(self, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        """`(action, memory)`."""


Policy = Callable[[Array, Any], Any] | MemoryPolicy


def random_policy(env: Any, params: Any) -> Callable[[Array, Any], Any]:
    """A policy that samples the action space. Those for equal spaces share compiled code."""
    space = env.action_space(params)
    try:
        return _sampler(_ByValue((type(space), concrete(space)), space))
    except TypeError:  # bounds that are traced, or a space of the user's own
        return lambda key, obs: space.sample(key)


@dataclasses.dataclass(frozen=True)
class _ByValue:
    description: Any
    space: Space = dataclasses.field(compare=False)


@functools.lru_cache(maxsize=64)
def _sampler(given: _ByValue) -> Callable[[Array, Any], Any]:
    return lambda key, obs: given.space.sample(key)


def jit_by_policy(static_argnums: tuple[int, ...]) -> Callable[[Any], Callable[..., Any]]:
    """`jax.jit` for a function whose first argument is a policy from `with_memory`.

    A policy's function is part of its tree's structure, of which `jax.jit` keeps thousands. So a
    loop that makes a new function each time would fill the memory. This keeps the latest few.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.lru_cache(maxsize=_COMPILED_POLICIES)
        def jitted(_: Any) -> Callable[..., Any]:
            # JAX holds compiled code for as long as this copy of the function lives.
            return jax.jit(functools.partial(function), static_argnums=static_argnums)

        return lambda policy, *rest: jitted(jax.tree.structure(policy))(policy, *rest)

    return decorate


def with_memory(policy: Any) -> MemoryPolicy:
    """Any policy as a `MemoryPolicy` that can be an argument of a jitted function.

    The arrays of a pytree are traced, so new weights need no new compilation. A plain function is
    compiled once, as by `jax.jit`. Any other object may have changed since it was last seen, so it
    is compiled afresh.
    """
    arrays = all(
        isinstance(leaf, Array | np.ndarray | np.generic | int | float)
        for leaf in jax.tree.leaves(policy)
    )
    if hasattr(policy, "init") and hasattr(policy, "act"):
        return policy if arrays else _Opaque(lambda: policy)
    if not callable(policy):
        raise TypeError(
            "a policy is a function (key, obs) -> action, or an object with init(key) and "
            f"act(key, memory, obs); got {type(policy).__name__}"
        )
    if arrays:
        return _Memoryless(policy)
    function = policy if inspect.isfunction(policy) else lambda key, obs: policy(key, obs)
    return _Memoryless(jax.tree_util.Partial(function))


class _Memoryless(struct.PyTreeNode):
    function: Callable[[Array, Any], Any]

    def __call__(self, key: Array, obs: Any) -> Any:
        return self.function(key, obs)

    def init(self, key: Array) -> Any:
        return ()

    def act(self, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        return self.function(key, obs), memory


class _Opaque(struct.PyTreeNode):
    get: Callable[[], MemoryPolicy] = struct.field(pytree_node=False)

    def init(self, key: Array) -> Any:
        return self.get().init(key)

    def act(self, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        return self.get().act(key, memory, obs)
