"""Run occasional work, such as a reset, only for the environments of a batch that need it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once, in_own_kernel
from jaxwh.core.platforms import by_platform
from jaxwh.core.trees import select

T = TypeVar("T")

_MIN_BATCH = 1024  # in a smaller batch, the loop costs more than it saves
_PASSES = 64  # the number of passes when every environment needs the work
# A pool of at least `_MIN_POOL` entries is compacted once only 1 in `_THINNING` is unfinished.
_MIN_POOL, _THINNING = 1024, 8
_STEPS_PER_TEST = 8


class Gathering(NamedTuple):
    """The last three arguments of `sparse_cond`, which control how it gathers environments."""

    min_batch: int = _MIN_BATCH
    passes: int = _PASSES
    accelerator_passes: int = 0


def sparse_cond(
    condition: Array,
    function: Callable[..., T],
    args: tuple[Any, ...],
    otherwise: T,
    min_batch: int = _MIN_BATCH,
    passes: int = _PASSES,
    accelerator_passes: int = 0,
) -> T:
    """Compute `select(condition, function(*args), otherwise)`, with no gradient.

    Under `vmap`, a select computes both sides for the whole batch. On a CPU this function instead
    gathers the environments that meet the condition, a few at a time, and writes their results in
    place. That saves a tenth of a lidar step for resets, and as much again for final observations.

    `function` must take every traced value through `args`. A batch smaller than `min_batch` uses a
    plain select. A smaller number of `passes` gathers more environments at a time. An accelerator
    uses a plain select too, unless the work is costly enough to be given `accelerator_passes`.
    """

    def plain(condition: Array, args: tuple[Any, ...], otherwise: T) -> T:
        return select(condition, function(*args), otherwise)

    def batched(size: int, is_batched: list[Any], *operands: Any) -> tuple[T, Any]:
        axes = jax.tree.map(lambda yes: 0 if yes else None, tuple(is_batched))
        dense = jax.vmap(plain, axes)
        if not isinstance(size, int) or size < min_batch or not is_batched[0]:
            result = dense(*operands)
        else:
            sparse = functools.partial(_gathered, function, is_batched, axes[1])
            cpu, accelerator = functools.partial(sparse, passes), functools.partial(_last, dense)
            if accelerator_passes:
                accelerator = functools.partial(sparse, accelerator_passes)
            result = by_platform(*operands, cpu=cpu, accelerator=accelerator)
        return result, jax.tree.map(lambda _: True, result)

    choose = jax.custom_batching.custom_vmap(plain)
    choose.def_vmap(batched)
    return choose(*jax.lax.stop_gradient((condition, args, otherwise)))


def _last(choose: Callable[..., T], condition: Array, args: Any, otherwise: T) -> T:
    """Call `choose`, in kernels that run only after all of `otherwise` has been computed.

    In a scan, XLA can then write the result over the old state, which nothing reads any more.
    Without the barrier it copies up to ten of a warehouse's arrays on every step.
    """
    return choose(condition, args, jax.lax.optimization_barrier(otherwise))


def _gathered(
    function: Callable[..., T],
    is_batched: Any,
    axes: Any,
    passes: int,
    condition: Array,
    args: Any,
    others: T,
) -> T:
    size = len(condition)
    width = -(-size // passes)
    queue, count = _queue(condition, passes * width)
    others = jax.tree.map(
        lambda x, yes: x if yes else jnp.broadcast_to(x, (size, *x.shape)), others, is_batched[2]
    )

    def one_pass(carry: tuple[Array, T]) -> tuple[Array, T]:
        done, results = carry
        rows = jax.lax.dynamic_slice_in_dim(queue, done, width)
        few = jax.tree.map(
            lambda x, yes: x.at[rows].get(mode="clip") if yes else x, args, is_batched[1]
        )
        new = jax.vmap(function, axes, axis_size=width)(*few)
        return done + width, jax.tree.map(lambda x, y: x.at[rows].set(y, mode="drop"), results, new)

    start = jnp.int32(0), others
    return jax.lax.while_loop(lambda carry: carry[0] < count, one_pass, start)[1]


def sparse_while_loop(step: Callable[..., Array], state: Array, *args: Array) -> Array:
    """Repeat `state = step(state, *args)` until every entry is negative, with no gradient.

    The arrays broadcast. `step` is elementwise, and leaves a negative entry unchanged. A plain loop
    would step every entry of every environment until the slowest has finished. On a CPU this
    function pools all entries, and whenever few are left, gathers those and continues with them
    alone. That makes a step on a map 3.3 times as fast.
    """

    @jax.custom_batching.custom_vmap
    def pooled(*arrays: Array) -> Array:
        cpu, accelerator = (functools.partial(way, step) for way in (_settle, _settle_all))
        return by_platform(*arrays, cpu=cpu, accelerator=accelerator)

    @pooled.def_vmap
    def _(size: int, is_batched: list[bool], *arrays: Array) -> tuple[Array, bool]:
        return pooled(*jnp.broadcast_arrays(*arrays)), True

    return pooled(*jnp.broadcast_arrays(*jax.lax.stop_gradient((state, *args))))


def _settle_all(step: Callable[..., Array], state: Array, *args: Array) -> Array:
    """The accelerator's loop.

    It has no scatter, and takes several steps per test of the condition, because the host waits for
    each test.
    """

    def again(state: Array) -> Array:
        return jax.lax.fori_loop(
            0, _STEPS_PER_TEST, lambda _, x: step(x, *args), state, unroll=True
        )

    return jax.lax.while_loop(lambda state: (state >= 0).any(), again, state)


def _settle(step: Callable[..., Array], state: Array, *args: Array) -> Array:
    if not state.ndim:
        return _settle(step, *(x[None] for x in (state, *args)))[0]
    if not state.size:
        return state
    few = state.size // _THINNING if state.size >= _MIN_POOL else 0

    def again(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        state = step(carry[0], *args)
        return state, _packed(state >= 0)

    def many(carry: tuple[Array, Array]) -> Array:
        return jax.lax.population_count(carry[1]).sum(dtype=jnp.int32) > few

    state, pending = jax.lax.while_loop(many, again, (state, _packed(state >= 0)))
    if not few:
        return state
    rows = _set_bits(pending, few)
    rest = (
        x.ravel().at[rows].get(mode="clip", wrap_negative_indices=False) for x in (state, *args)
    )
    # Padding rows repeat an entry, so they write the same result.
    settled = state.ravel().at[rows].set(_settle(step, *rest), mode="clip")
    return settled.reshape(state.shape)


def _packed(flags: Array) -> Array:
    """Pack the flags into int32 [ceil(size / 32)], one bit each."""
    rows = jnp.pad(flags.ravel(), (0, -flags.size % 32)).reshape(-1, 32)
    bits = jnp.where(rows, np.int32(1) << np.arange(32, dtype=np.int32), 0)
    return jax.lax.reduce_or(bits, [1])


def _set_bits(words: Array, length: int) -> Array:
    """Return the first `length` indices of set bits in `_packed` words, padded with the last index.

    Sums and scatters are slow, so they are done per word and not per bit.
    """
    counts = jax.lax.population_count(words)
    ends = in_own_kernel(jnp.cumsum(counts, dtype=jnp.int32))
    which = jnp.zeros(length, jnp.int32).at[ends[:-1]].add(1, mode="drop")
    which = in_own_kernel(jnp.cumsum(which, dtype=jnp.int32))
    word, first = (
        in_own_kernel(x.at[which].get(mode="promise_in_bounds")) for x in (words, ends - counts)
    )
    rank, bit = jnp.arange(length, dtype=jnp.int32) - first, jnp.zeros_like(first)
    for half in (16, 8, 4, 2, 1):  # bisect for the most bits with no more than `rank` set
        fits = jax.lax.population_count(word << (32 - half - bit)) <= rank
        bit = compute_once(jnp.where(fits, bit + half, bit))
    return in_own_kernel(32 * which + bit)


def _queue(condition: Array, length: int) -> tuple[Array, Array]:
    """Return the indices where `condition` holds, and their count.

    Padding is out of range, so writes to it are dropped.
    """
    size, rank = len(condition), jnp.cumsum(condition, dtype=jnp.int32)
    queue, place = jnp.full(length, size, jnp.int32), jnp.where(condition, rank - 1, length)
    return queue.at[place].set(jnp.arange(size, dtype=jnp.int32), mode="drop"), rank[-1]
