"""How every layer's weights begin."""

import math
from typing import Any

import flax.linen as nn
import jax
from jax import Array


def orthogonal(gain: float = math.sqrt(2)) -> Any:
    """`nn.initializers.orthogonal`, but under `vmap` one matrix at a time.

    On a CPU, JAX 0.10's batched QR waits for the pool that it runs on, so a few at once deadlock.
    """

    def initialise(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        draw = nn.initializers.orthogonal(gain)
        return jax.custom_batching.sequential_vmap(lambda key: draw(key, shape, dtype))(key)

    return initialise
