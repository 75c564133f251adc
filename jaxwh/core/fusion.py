"""Hints that steer XLA's fusion on a CPU. On any other platform they compile to nothing."""

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, partial_eval

from jaxwh.core.platforms import accelerator_code_is_forced, by_platform

T = TypeVar("T")

VECTOR_LANES = 8

_compute_once_is_off = jax.make_user_context(False)  # part of every `jit` cache key


def compute_once(tree: T) -> T:
    """Return `tree` unchanged, but make XLA compute each array once and not in every consumer.

    XLA's CPU backend copies a chain of cheap operations into each kernel that reads its result,
    however long the chain, and JAX 0.10 drops `optimization_barrier` before that happens. Arrays of
    one shape come out of one kernel, so that the two words of a hash, say, share their work.
    """
    return tree if _compute_once_is_off.value else in_one_kernel(tree)


def disable_compute_once(off: bool = True) -> contextlib.AbstractContextManager[Any]:
    """If `off`, disable `compute_once` in this context, so `in_one_kernel` can fuse everything."""
    return _compute_once_is_off(True) if off else contextlib.nullcontext()


def in_one_kernel(tree: T) -> T:
    """Like `compute_once`, but effective even within `disable_compute_once`."""
    leaves, structure = jax.tree.flatten(tree)
    places = [index for index, x in enumerate(leaves) if _is_real_array(x)]
    if places and not accelerator_code_is_forced():
        for index, x in zip(places, _once_p.bind(*(leaves[i] for i in places)), strict=True):
            leaves[index] = x
    return jax.tree.unflatten(structure, leaves)


def in_own_kernel(x: Array) -> Array:
    """Like `compute_once`, but gives `x` its own kernel even if it has a single consumer.

    `x` must have at least one axis. A long chain that is fused into a consumer such as a
    concatenation is no longer vectorised. XLA does not fuse a division into a kernel that reads one
    of its elements twice, so this function reads the first element again.
    """
    return _barrier(x, x.ndim - 1)


def pack_contiguously(tree: T) -> T:
    """Return equal-length 32-bit vectors unchanged, but contiguous for each env of a batch.

    If they are stored separately and the batch size is a power of two, they map to the same few
    cache sets. A kernel that repeatedly reads twenty of them then makes the camera three times
    slower. This function has no gradient.
    """

    def packed(tree: T) -> T:
        leaves, structure = jax.tree.flatten(tree)
        row = compute_once(jnp.concatenate([in_own_kernel(x.view(jnp.int32)) for x in leaves]))
        pairs = zip(jnp.split(row, len(leaves)), leaves, strict=True)
        return jax.tree.unflatten(structure, [part.view(x.dtype) for part, x in pairs])

    return by_platform(jax.lax.stop_gradient(tree), cpu=packed, accelerator=lambda tree: tree)


def least(x: Array) -> Array:
    """Return `x.min(-1)`, for numbers that are not NaN.

    On a CPU, XLA passes a reduction to a library that is slow on short rows. Taking elementwise
    minima of whole SIMD vectors first is several times as fast, if the length is a multiple of
    `VECTOR_LANES`.
    """

    def folded(x: Array, parts: int) -> Array:
        return functools.reduce(lambda a, b: jnp.where(a < b, a, b), jnp.split(x, parts, -1))

    def in_vectors(x: Array) -> Array:
        return compute_once(
            folded(in_own_kernel(folded(x, x.shape[-1] // VECTOR_LANES)), VECTOR_LANES)[..., 0]
        )

    if x.shape[-1] % VECTOR_LANES:
        return x.min(-1)
    return by_platform(x, cpu=in_vectors, accelerator=lambda x: x.min(-1))


def compute_flags_once(*flags: Array) -> tuple[Array, ...]:
    """`compute_once` for booleans that come out of the same arithmetic.

    They are computed as the bits of one integer, since a long kernel with several boolean outputs
    is not always vectorised.
    """
    packed = compute_once(sum(flag.astype(jnp.int32) << bit for bit, flag in enumerate(flags)))
    return tuple(jnp.bitwise_and(packed, 1 << bit) != 0 for bit in range(len(flags)))


def _is_real_array(x: Any) -> bool:
    """Return whether `x` is a float, integer or bool JAX array (not a key or a number)."""
    kinds = jnp.floating, jnp.integer, jnp.bool_
    return isinstance(x, Array) and any(jnp.issubdtype(x.dtype, kind) for kind in kinds)


def _barrier(x: Array, reread_axis: int | None) -> Array:
    if accelerator_code_is_forced():
        return x
    if x.dtype == bool:
        return _barrier(x.astype(jnp.int32), reread_axis) != 0
    return _barrier_p.bind(x, reread_axis=reread_axis)


def _divide_by_one(x: Array, reread_axis: int | None) -> Array:
    """Divide by a 1 that XLA cannot simplify away but LLVM can. XLA never duplicates a division."""
    x = jax.lax.div(x, _opaque_one(x))
    if reread_axis is None:
        return x
    return x * _opaque_one(jax.lax.slice_in_dim(x, 0, min(x.shape[reread_axis], 1), 1, reread_axis))


def _opaque_one(x: Array) -> Array:
    bits = jax.lax.bitcast_convert_type(x, f"int{8 * x.dtype.itemsize}")
    return ((bits | 1) & 1).astype(x.dtype)


def _batched(args: Any, axes: Any, reread_axis: int | None) -> tuple[Array, int]:
    (x,), (axis,) = args, axes
    moved = None if reread_axis is None else reread_axis + (axis <= reread_axis)
    return _barrier_p.bind(x, reread_axis=moved), axis


# A primitive, since `platform_dependent` would trace and batch two branches at every use.
_barrier_p = Primitive("jaxwh_fusion_barrier")
_barrier_p.def_impl(lambda x, reread_axis: x)
_barrier_p.def_abstract_eval(lambda x, reread_axis: x)
ad.deflinear2(_barrier_p, lambda cotangent, _, **params: [_barrier_p.bind(cotangent, **params)])
batching.primitive_batchers[_barrier_p] = _batched
mlir.register_lowering(_barrier_p, lambda _, x, reread_axis: [x])
mlir.register_lowering(_barrier_p, mlir.lower_fun(_divide_by_one, multiple_results=False), "cpu")


def _in_shared_kernels(*arrays: Array) -> list[Array]:
    """The CPU lowering of `compute_once`, with one kernel for each shape.

    An array that is alone in its shape uses `_barrier`, because XLA would simplify away the
    reduction of a single array.
    """
    by_shape, results = defaultdict(list), list(arrays)
    for index, x in enumerate(arrays):
        by_shape[x.shape].append(index)
    for places in by_shape.values():
        group = [arrays[index] for index in places]
        done = _reduced(group) if len(group) > 1 else [_barrier(group[0], None)]
        for index, x in zip(places, done, strict=True):
            results[index] = x
    return results


def _reduced(arrays: list[Array]) -> list[Array]:
    """Return the arrays unchanged, as the results of one variadic reduction.

    That is the only kind of CPU kernel with several outputs. Each array is padded with a zero along
    a new axis, and reduced over it by a bitwise or. LLVM then removes the padding and the or.
    """
    shape = arrays[0].shape
    zeros = [np.zeros((), x.dtype) for x in arrays]
    padding = [(0, 0, 0)] * len(shape) + [(0, 1, 0)]
    padded = [
        jax.lax.pad(jax.lax.reshape(x, (*shape, 1)), zero, padding)
        for x, zero in zip(arrays, zeros, strict=True)
    ]
    return jax.lax.reduce(padded, zeros, _or_each, [len(shape)])


def _or_each(these: Sequence[Array], those: Sequence[Array]) -> list[Array]:
    def bitwise_or(a: Array, b: Array) -> Array:
        if not jnp.issubdtype(a.dtype, jnp.floating):
            return jax.lax.bitwise_or(a, b)
        bits = (jax.lax.bitcast_convert_type(x, f"int{8 * x.dtype.itemsize}") for x in (a, b))
        return jax.lax.bitcast_convert_type(jax.lax.bitwise_or(*bits), a.dtype)

    return list(map(bitwise_or, these, those))


def _without_unused(used: list[bool], equation: Any) -> tuple[list[bool], Any]:
    """The dead-code rule: drop unread arrays, so that they are not computed with the others."""
    sides = equation.invars, equation.outvars
    ins, outs = (list(itertools.compress(side, used)) for side in sides)
    return used, equation.replace(invars=ins, outvars=outs) if ins else None


_once_p = Primitive("jaxwh_shared_kernel")
_once_p.multiple_results = True
_once_p.def_impl(lambda *arrays: arrays)
_once_p.def_abstract_eval(lambda *arrays: arrays)
ad.primitive_jvps[_once_p] = lambda arrays, tangents: (_once_p.bind(*arrays), tangents)
batching.primitive_batchers[_once_p] = lambda arrays, axes: (_once_p.bind(*arrays), axes)
partial_eval.dce_rules[_once_p] = _without_unused
mlir.register_lowering(_once_p, lambda _, *arrays: arrays)
mlir.register_lowering(_once_p, mlir.lower_fun(_in_shared_kernels), "cpu")
