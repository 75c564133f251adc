"""A task's whole model, for planning."""

from typing import NamedTuple

import jax
from jax import Array


class Tables(NamedTuple):
    """For S states and A actions. `env.state_index(obs)` gives an observation's row."""

    next_state: Array  # int32 [S, A]
    reward: Array  # float32 [S, A], in expectation
    terminated: Array  # bool [S, A]: nothing is earned after this step
    start: Array  # float32 [S], the probability of starting in each state

    def transition_matrix(self) -> Array:
        """float32 [S, A, S]: `next_state` as probabilities. It takes 4 A S^2 bytes."""
        return jax.nn.one_hot(self.next_state, len(self.start), dtype=self.start.dtype)
