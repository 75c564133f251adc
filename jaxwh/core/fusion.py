"""Steering XLA's fusion on a CPU."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

T = TypeVar("T")

_LANES = 8


def once(tree: T) -> T:
    """The identity, but XLA computes each array once instead of again inside every consumer.

    XLA's CPU backend copies a chain of cheap operations into each kernel that reads its result,
    however long the chain, and JAX 0.10 drops `optimization_barrier` before that happens. It never
    copies a division. So this divides by a 1 that XLA cannot see through, and that LLVM then can.
    """
    return jax.tree.map(
        lambda leaf: _divide_by_one(leaf) if isinstance(leaf, Array) else leaf, tree
    )


def apart(x: Array) -> Array:
    """`once`, and in a kernel of its own even if there is a single consumer. `x` has an axis.

    Fused into a consumer such as a concatenation, a long chain is no longer vectorised. XLA leaves
    a division out of any kernel that reads an element of it twice, so this reads the first again.
    """
    if x.dtype == bool:
        return apart(x.astype(jnp.int32)) != 0
    x = _divide_by_one(x)
    return x * _opaque_one(x[..., :1])


def side_by_side(tree: T) -> T:
    """The identity for 32-bit vectors of one length, but in a batch each instance's lie together.

    Apart, and in a batch of a power of two, they fall on the same few cache sets. A kernel that
    reads twenty of them over and over then runs five times slower. There is no gradient.
    """
    leaves, structure = jax.tree.flatten(jax.lax.stop_gradient(tree))
    rows = jnp.split(once(jnp.concatenate([apart(x.view(jnp.int32)) for x in leaves])), len(leaves))
    pairs = zip(rows, leaves, strict=True)
    return jax.tree.unflatten(structure, [row.view(x.dtype) for row, x in pairs])


def whole_vectors(count: int) -> int:
    """The length to pad an innermost axis to. LLVM leaves a loop of 13, say, unvectorised."""
    return count + -count % _LANES if count > _LANES // 2 else count


def flags_once(*flags: Array) -> tuple[Array, ...]:
    """`once` for booleans that come out of the same arithmetic.

    A CPU kernel has one output, so each flag would repeat that arithmetic. As the bits of one
    integer they share it.
    """
    packed = once(sum(flag.astype(jnp.int32) << bit for bit, flag in enumerate(flags)))
    return tuple(jnp.bitwise_and(packed, 1 << bit) != 0 for bit in range(len(flags)))


@jax.jit  # traced once for each shape
def _divide_by_one(x: Array) -> Array:
    if x.dtype == bool:
        return _divide_by_one(x.astype(jnp.int32)) != 0
    return jax.lax.div(x, _opaque_one(x))


def _opaque_one(x: Array) -> Array:
    bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(x), f"int{8 * x.dtype.itemsize}")
    return ((bits | 1) & 1).astype(x.dtype)
