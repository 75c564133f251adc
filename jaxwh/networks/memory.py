"""A gated recurrent unit (Cho et al., 2014), for one step or for whole sequences."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.initializers import orthogonal
from jax import Array

from jaxwh.networks.heads import HIDDEN_GAIN


class GRU(nn.Module):
    """One dense layer, then the unit, both of width `size`. A blank memory is zeros."""

    size: int
    activation: str

    @nn.compact
    def __call__(self, x: Array, memory: Array, ended: Array | None = None) -> Array:
        """The memory after reading `x` [..., n].

        With `ended` [time, ...], `x` is a sequence and the result has a memory for each step. The
        step after one that ended an episode starts from a blank.
        """
        x = nn.Dense(self.size, kernel_init=orthogonal(HIDDEN_GAIN))(x)
        # The inputs' part of every gate is one large product, outside the loop over time.
        gates = nn.Dense(3 * self.size)(getattr(nn, self.activation)(x))
        shape = self.size, 3 * self.size
        kernel = self.param("recurrent", orthogonal(1.0), shape, jnp.float32)

        def step(memory: Array, gates: Array) -> Array:
            reset, keep, new = jnp.split(gates, 3, -1)
            own_reset, own_keep, own_new = jnp.split(memory @ kernel, 3, -1)
            new = jnp.tanh(new + nn.sigmoid(reset + own_reset) * own_new)
            return new + nn.sigmoid(keep + own_keep) * (memory - new)

        def step_and_forget(memory: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            memory = step(memory, row[0])
            return jnp.where(row[1][..., None], 0.0, memory), memory

        if ended is None:
            return step(memory, gates)
        return jax.lax.scan(step_and_forget, memory, (gates, ended))[1]
