"""Recurrent layers, which take one step or a whole sequence."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.initializers import orthogonal
from jax import Array

from jaxwh.core.recurrences import decayed_sums
from jaxwh.networks.heads import HIDDEN_GAIN


class _Recurrent(nn.Module):
    """A dense layer and then a recurrent cell, both of width `size`."""

    size: int  # the width of the dense layer and of the recurrent state
    activation: str  # the dense layer's activation, as the name of a function in `flax.linen`
    dot_general: Any = None  # a replacement for the matrix product, as for `flax.linen.Dense`

    @nn.compact
    def __call__(self, x: Array, memory: Array, ended: Array | None = None) -> Array:
        """Process one step, or a sequence if `ended` is given.

        Args:
            x: the features [..., n], or for a sequence [time, ..., n].
            memory: the recurrent state [..., size] before `x`. An episode starts with zeros.
            ended: bool [time, ...]. The step after one that ended an episode starts from zeros.

        Returns:
            The recurrent state [..., size] after `x`, or [time, ..., size] after each step of a
            sequence. A sequence has only reverse-mode derivatives.
        """
        x = self._dense(self.size, kernel_init=orthogonal(HIDDEN_GAIN))(x)
        return self._cell(getattr(nn, self.activation)(x), memory, ended)

    @nn.nowrap
    def _dense(self, width: int, **options: Any) -> nn.Dense:
        return nn.Dense(width, dot_general=self.dot_general, **options)

    @nn.nowrap
    def _cell(self, x: Array, memory: Array, ended: Array | None) -> Array:
        raise NotImplementedError


class MinGRU(_Recurrent):
    """The minimal gated recurrent unit (Feng et al., 2024), after a dense layer.

    Its gate and its candidate depend on the input alone. The recurrence is therefore linear, has no
    matrix product in it, and trains by an associative scan.
    """

    @nn.nowrap
    def _cell(self, x: Array, memory: Array, ended: Array | None) -> Array:
        gate = nn.sigmoid(self._dense(self.size)(x))
        kept, added = 1 - gate, gate * self._dense(self.size)(x)
        if ended is None:
            return kept * memory + added
        return _linear_sequence(memory, kept, added, ended[..., None])


@jax.custom_vjp
def _linear_sequence(first: Array, kept: Array, added: Array, ended: Array) -> Array:
    """`after[t] = kept[t] * before[t] + added[t]`, where `before[0]` is `first`."""
    is_first = jnp.arange(len(kept)).reshape(-1, *[1] * first.ndim) == 0
    added += jnp.where(is_first, kept * first, 0.0)
    return decayed_sums(added, kept, jnp.roll(ended, 1, axis=0))


def _linear_forward(first: Array, kept: Array, added: Array, ended: Array) -> tuple[Array, Any]:
    after = _linear_sequence(first, kept, added, ended)
    return after, (first, kept, after, ended)


def _linear_backward(saved: Any, d_after: Array) -> tuple[Array, Array, Array, None]:
    """Run the same recurrence backwards, so that the scan's intermediate values are not stored."""
    first, kept, after, ended = saved
    d_added = decayed_sums(d_after, jnp.roll(kept, -1, axis=0), ended, reverse=True)
    before = jnp.concatenate([first[None], jnp.where(ended, 0.0, after)[:-1]])
    return kept[0] * d_added[0], before * d_added, d_added, None


_linear_sequence.defvjp(_linear_forward, _linear_backward)


class GRU(_Recurrent):
    """The gated recurrent unit (Cho et al., 2014), after a dense layer."""

    @nn.nowrap
    def _cell(self, x: Array, memory: Array, ended: Array | None) -> Array:
        # Compute the input's contribution to all the gates as one product, outside the time loop.
        gates = self._dense(3 * self.size)(x)
        kernel = self.param("recurrent", orthogonal(1.0), (self.size, 3 * self.size), jnp.float32)
        if ended is None:
            return _gru_step(memory, gates, memory @ kernel)
        return _gru_sequence(kernel, memory, gates, ended)


def _gru_step(memory: Array, gates: Array, own_gates: Array) -> Array:
    """Return the next state, from the input's and the state's contributions to the three gates."""
    reset, keep, new = jnp.split(gates, 3, -1)
    own_reset, own_keep, own_new = jnp.split(own_gates, 3, -1)
    new = jnp.tanh(new + nn.sigmoid(reset + own_reset) * own_new)
    return new + nn.sigmoid(keep + own_keep) * (memory - new)


@jax.custom_vjp
def _gru_sequence(kernel: Array, first: Array, gates: Array, ended: Array) -> Array:
    return _gru_forward(kernel, first, gates, ended)[0]


def _gru_forward(kernel: Array, first: Array, gates: Array, ended: Array) -> tuple[Array, Any]:
    """Return the recurrent state after each step, and the residuals for `_gru_backward`."""

    def step(memory: Array, row: tuple[Array, Array]) -> tuple[Array, Any]:
        own_gates = memory @ kernel
        after = _gru_step(memory, row[0], own_gates)
        return jnp.where(row[1][..., None], 0.0, after), (after, memory, own_gates)

    after, before, own_gates = jax.lax.scan(step, first, (gates, ended))[1]
    return after, (kernel, before, gates, own_gates, ended)


def _gru_backward(saved: Any, d_after: Array) -> tuple[Array, Array, Array, None]:
    """Backpropagation through time, with the kernel's gradient as one product after the loop.

    JAX's automatic gradient would store every gate, and accumulate the kernel's on each step.
    """
    kernel, before, gates, own_gates, ended = saved

    def step(d_next: Array, row: Any) -> tuple[Array, tuple[Array, Array]]:
        d_after, ended, *inputs = row
        d_after += jnp.where(ended[..., None], 0.0, d_next)
        d_memory, d_gates, d_own = jax.vjp(_gru_step, *inputs)[1](d_after)
        return d_memory + d_own @ kernel.T, (d_gates, d_own)

    rows: Any = d_after, ended, before, gates, own_gates
    gradients: Any = jax.lax.scan(step, jnp.zeros_like(before[0]), rows, reverse=True)
    d_first, (d_gates, d_own) = gradients
    return jnp.einsum("...i,...j->ij", before, d_own), d_first, d_gates, None


_gru_sequence.defvjp(_gru_forward, _gru_backward)

CELLS = {"gru": GRU, "mingru": MinGRU}  # by the values of `ppo.memory_cell`
