"""Call a jitted kernel from Python with low overhead, since overhead dominates for small batches.

On a CPU, each array going in or out costs microseconds, and waking XLA's threads costs tens of
microseconds. So a small batch's state is packed into the rows of one array, and no other thread is
woken.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.lax import bitcast_convert_type

_SMALL_BYTES = 2**18  # the largest state that is packed: about 9,000 CartPoles, or 700 warehouses
_UNSPLIT = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_cpu_prefer_vector_width": 512,  # only one core is used, so use its widest registers
}


class Packed(struct.PyTreeNode):
    """A pytree whose 32-bit leaves of one shape are stacked."""

    rows: Array  # uint32 [leaves, *that shape]
    rest: list[Any]
    structure: Any = struct.field(pytree_node=False)
    # The structure's hash, because `==` treats two dataclasses with equally many fields as the
    # same.
    fingerprint: int = struct.field(pytree_node=False)
    dtypes: tuple[Any, ...] = struct.field(pytree_node=False)  # for each leaf; None if in `rest`


def pack(tree: Any, shape: tuple[int, ...]) -> Packed:
    """Stack the 32-bit leaves of `tree` that have this `shape` into one array."""
    # Without the fingerprint in its cache key, `jit` occasionally reuses another env's trace.
    return _pack(tree, shape, hash(jax.tree.structure(tree)))


@jax.jit(static_argnums=(1, 2))
def _pack(tree: Any, shape: tuple[int, ...], fingerprint: int) -> Packed:
    leaves, structure = jax.tree.flatten(tree)
    # Packing would lose a weak type.
    fits = [x.shape == shape and x.dtype.itemsize == 4 and not x.weak_type for x in leaves]
    marked = list(zip(leaves, fits, strict=True))
    rows = jnp.array([bitcast_convert_type(x, jnp.uint32) for x, fit in marked if fit], jnp.uint32)
    dtypes = tuple(x.dtype if fit else None for x, fit in marked)
    return Packed(rows, [x for x, fit in marked if not fit], structure, fingerprint, dtypes)


@jax.jit
def unpack(tree: Any) -> Any:
    """The inverse of `pack`. Anything that is not packed passes through."""
    if not isinstance(tree, Packed):
        return tree
    rows, rest = iter(tree.rows), iter(tree.rest)
    return tree.structure.unflatten(
        next(rest) if dtype is None else bitcast_convert_type(next(rows), dtype)
        for dtype in tree.dtypes
    )


def pack_if_small(state: Any, num_envs: int) -> Any:
    """Pack a batch's state if it is small enough to gain from that."""
    small = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(state)) <= _SMALL_BYTES
    return pack(state, (num_envs,)) if small else state


def call(kernel: Callable[..., Any], envs: Any, state: Any, *arguments: Any) -> Any:
    """Call `kernel(envs, state, *arguments)`, whose first result is a state.

    The returned state is packed if `state` was.
    """
    return (_small if isinstance(state, Packed) else _large)(kernel, envs, state, *arguments)


def _run(kernel: Callable[..., Any], envs: Any, state: Any, *arguments: Any) -> Any:
    after, *results = kernel(envs, *map(unpack, (state, *arguments)))
    if not isinstance(state, Packed):
        return after, *results
    after = pack(after, (envs.num_envs,))
    return after.replace(rows=_on_this_thread(after.rows)), *results


def _on_this_thread(x: Array) -> Array:
    """Return `x`, and make the program run on the caller's thread, whose cache holds its data.

    JAX runs a program with a host callback synchronously, even if XLA then drops the callback's
    branch. The alternative, `jax_cpu_enable_async_dispatch`, would affect the user's whole process.
    """
    if jax.default_backend() != "cpu":
        return x
    return jax.lax.cond(False, lambda: jax.pure_callback(lambda y: y, x, x), lambda: x)


_large = jax.jit(_run, static_argnums=(0, 1))
_small = jax.jit(_run, static_argnums=(0, 1), compiler_options=_UNSPLIT)
