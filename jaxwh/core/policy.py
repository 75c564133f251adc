"""Policies. A policy acts in a single environment; `rollout` and `evaluate` batch it."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxwh.core.masks import allowed_actions, has_action_mask, warn_if_mask_is_lost
from jaxwh.core.spaces.kinds import Space
from jaxwh.core.spaces.parts import concrete
from jaxwh.core.suites import adapted

_COMPILED_POLICIES = 8  # how many policies keep their compiled code, which takes megabytes each


class MemoryPolicy(Protocol):
    """A policy with a recurrent state, which is reset at the start of each episode."""

    def init(self, key: Array) -> Any:
        """Return the recurrent state at the start of an episode, given a random `key`."""

    def act(self, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        """Return the action for `obs` and the next recurrent state, given a `key` and `memory`."""


Policy = Callable[[Array, Any], Any] | MemoryPolicy


@runtime_checkable
class PortablePolicy(MemoryPolicy, Protocol):
    """A policy that adapts itself to any robot's scan and limits, as the navigator does.

    A run's policy is portable if its config has `aids.any_robot`. The env's spaces may then differ
    from those in training. An export for ROS adds the whole scan to the policy's observation, as
    `surroundings`.

    Attributes:
        least_view: the field of view, in radians about the robot's heading, that a scan must cover.
        slows_near_people: whether the policy applies the slow-down field itself, so that a
            protective stop that wraps it need not.
    """

    least_view: float
    slows_near_people: bool

    def fitted_to(self, env: Any, params: Any) -> "PortablePolicy":
        """Return this policy for the robot of `env` and `params`."""


def find_portable(policy: Any) -> PortablePolicy | None:
    """Return the `PortablePolicy` that `policy` is or wraps, or None if there is none."""
    while policy is not None and not isinstance(policy, PortablePolicy):
        policy = getattr(policy, "policy", None)  # look inside a wrapper, such as action repeat
    return policy


def random_policy(
    env: Any, params: Any, *, mask_actions: bool = False
) -> Callable[[Array, Any], Any]:
    """Make a policy that samples actions from the action space.

    Policies for equal spaces share compiled code.

    Args:
        env: the environment.
        params: its params, which determine the action space.
        mask_actions: whether to sample only among the actions that the env's `action_mask` allows,
            if it has one.

    Returns:
        A function `(key, obs) -> action` for one environment.
    """
    env = adapted(env)
    space = env.action_space(params)
    if mask_actions:
        if has_action_mask(env):
            return _masked_sampler(env, space.dtype)
        warn_if_mask_is_lost(env)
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


@functools.lru_cache(maxsize=64)
def _masked_sampler(env: Any, dtype: Any) -> Callable[[Array, Any], Any]:
    def sample(key: Array, obs: Any) -> Array:
        allowed: Any = allowed_actions(env, obs)
        return jax.random.categorical(key, jnp.where(allowed, 0.0, -jnp.inf)).astype(dtype)

    return sample


def jit_by_policy(static_argnums: tuple[int, ...]) -> Callable[[Any], Callable[..., Any]]:
    """Return a `jax.jit` decorator for a function whose first argument comes from `with_memory`.

    A policy's function is part of its pytree structure, and `jax.jit` caches thousands of those. A
    loop that makes a new function each time would therefore exhaust memory. This decorator caches
    only the latest few.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.lru_cache(maxsize=_COMPILED_POLICIES)
        def jitted(_: Any) -> Callable[..., Any]:
            # JAX holds compiled code for as long as this copy of the function lives.
            return jax.jit(functools.partial(function), static_argnums=static_argnums)

        return lambda policy, *rest: jitted(jax.tree.structure(policy))(policy, *rest)

    return decorate


def with_memory(policy: Any) -> MemoryPolicy:
    """Convert any policy to a `MemoryPolicy` that can be an argument of a jitted function.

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
