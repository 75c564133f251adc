"""Express a policy's step as a function of named arrays, with its recurrent state in one array."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core.errors import InputError
from jaxwh.core.policy import MemoryPolicy
from jaxwh.core.trees import as_32_bit, select

Arrays = dict[str, Any]
MEMORY, NEXT_MEMORY = "memory", "next_memory"


class Form(NamedTuple):
    """What an exported model computes."""

    decide: Callable[[Arrays], Arrays]  # for a batch
    inputs: dict[str, jax.ShapeDtypeStruct]  # with symbolic sizes
    # Maps observations [batch, ...] to inputs to check the model on, which omit `memory`.
    examples: Callable[[Any], list[Arrays]]


class PackedPolicy:
    """A policy whose recurrent state is one float32 vector, in which zeros begin an episode.

    The first entry says whether the episode has begun, since the initial state need not be zeros.

    Args:
        policy: The policy, for one environment.

    Attributes:
        size: The length of the vector.
    """

    def __init__(self, policy: MemoryPolicy) -> None:
        self._policy, self._key = policy, jax.random.key(0)
        self._blank = as_32_bit(policy.init(self._key))
        leaves = jax.tree.leaves(self._blank)
        if any(jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key) for x in leaves):
            raise InputError("this policy cannot be exported: its recurrent state has a random key")
        self._sizes = [x.size * (1 + _needs_two_floats(x)) for x in leaves]
        self.size = 1 + sum(self._sizes)

    def act(self, packed: Array, obs: Any) -> tuple[Any, Array]:
        """Return the action and the next state, given the state `packed` [size] and one `obs`."""
        leaves, structure = jax.tree.flatten(self._blank)
        begun, *parts = jax.lax.split(packed, [1, *self._sizes])
        parts = [_from_floats(part, x) for part, x in zip(parts, leaves, strict=True)]
        memory = select(begun[0] > 0, jax.tree.unflatten(structure, parts), self._blank)
        action, memory = self._policy.act(self._key, memory, obs)
        parts = [_to_floats(*pair) for pair in zip(jax.tree.leaves(memory), leaves, strict=True)]
        return as_32_bit(action), jnp.concatenate([jnp.ones(1, jnp.float32), *parts])


def _needs_two_floats(x: Array) -> bool:
    """float32 holds integers only up to 2**24, so a 32-bit one is stored as two halves."""
    return jnp.issubdtype(x.dtype, jnp.integer) and x.dtype.itemsize >= 4


def _to_floats(x: Array, like: Array) -> Array:
    x = jnp.ravel(x)
    if _needs_two_floats(like):
        x = jnp.concatenate(jnp.divmod(x.astype(like.dtype), 2**16))
    return x.astype(jnp.float32)


def _from_floats(floats: Array, like: Array) -> Array:
    x = floats.astype(like.dtype)
    if _needs_two_floats(like):
        x = x[: like.size] * 2**16 + x[like.size :]
    return x.reshape(like.shape)


def plain_form(policy: MemoryPolicy, obs: Any) -> Form:
    """Describe a model that takes the observation and `memory`, and returns the action.

    Args:
        policy: The policy, for one environment.
        obs: The shapes and dtypes of one observation. Each leaf becomes an input, named by its key.

    Returns:
        The form, whose inputs and outputs have a leading batch axis.
    """
    packed, structure, parts = PackedPolicy(policy), jax.tree.structure(obs), named("obs", obs)
    if taken := parts.keys() & {MEMORY, NEXT_MEMORY, "action"}:
        raise InputError(
            f"an exported model reserves the name {min(taken)}; rename that key of the observation"
        )

    def decide(inputs: Arrays) -> Arrays:
        seen = jax.tree.unflatten(structure, [inputs[name] for name in parts])
        action, memory = jax.vmap(packed.act)(inputs[MEMORY], seen)
        return named("action", {"action": action}) | {NEXT_MEMORY: memory}

    (batch,) = jax.export.symbolic_shape("batch")
    inputs = {k: jax.ShapeDtypeStruct((batch, *x.shape), x.dtype) for k, x in parts.items()}
    inputs[MEMORY] = jax.ShapeDtypeStruct((batch, packed.size), jnp.float32)
    return Form(decide, inputs, lambda seen: [named("obs", seen)])


def named(whole: str, tree: Any) -> Arrays:
    """Return the leaves of `tree` by key, such as `arm/angle`. A lone array is named `whole`."""
    leaves = jax.tree.leaves_with_path(tree if isinstance(tree, dict) else {whole: tree})
    return {jax.tree_util.keystr(path, simple=True, separator="/"): x for path, x in leaves}
