"""First-order linear recurrences over time, as in discounted returns and the minGRU."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxwh.core.platforms import by_platform


def decayed_sums(terms: Array, decay: ArrayLike, resets: Array, reverse: bool = False) -> Array:
    """Solve `total[t] = terms[t] + decay[t] * total[t - 1]`, starting from zero.

    Args:
        terms: [time, ...].
        decay: an array of the same shape, or one factor for all times.
        resets: bool [time, ...], which broadcasts against `terms`. Where it is true, `total[t]` is
            `terms[t]` alone, so not even a NaN is carried across.
        reverse: if true, `total[t]` builds on `total[t + 1]` instead.

    Returns:
        The totals, with the shape and dtype of `terms`.
    """
    cpu, accelerator = (functools.partial(x, reverse=reverse) for x in (_in_sequence, _by_doubling))
    return by_platform(terms, decay, resets, cpu=cpu, accelerator=accelerator)


def _in_sequence(terms: Array, decay: Array, resets: Array, reverse: bool) -> Array:
    varies = jnp.ndim(decay) == terms.ndim

    def step(before: Array, row: tuple[Array, Array, Array | None]) -> tuple[Array, Array]:
        term, reset, factor = row
        carried = (decay if factor is None else factor) * jnp.where(reset, 0, before)
        total = (term + carried).astype(terms.dtype)
        return total, total

    rows = terms, resets, decay if varies else None
    return jax.lax.scan(step, jnp.zeros_like(terms[0]), rows, reverse=reverse)[1]


def _by_doubling(terms: Array, decay: Array, resets: Array, reverse: bool) -> Array:
    """An associative scan (Hillis and Steele, 1986), in log2(time) kernels and with no loop.

    After each round, every total covers twice as many steps, or all of them since its reset.
    """
    varies, span = jnp.ndim(decay) == terms.ndim, 1
    resets = jnp.asarray(resets).at[-1 if reverse else 0].set(True)
    while span < len(terms):
        earlier = functools.partial(jnp.roll, shift=-span if reverse else span, axis=0)
        terms = jnp.where(resets, terms, terms + decay * earlier(terms)).astype(terms.dtype)
        decay = decay * (earlier(decay) if varies else decay)
        resets, span = resets | earlier(resets), 2 * span
    return terms
