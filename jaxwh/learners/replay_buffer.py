"""A replay buffer on the device, from which n-step transitions are sampled."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.batch.runner import Transition
from jaxwh.core import random
from jaxwh.core.reprs import Node


class Samples(NamedTuple):
    """N-step transitions [samples, ...]. The TD target is `reward + discount * V(next_obs)`."""

    obs: Any
    action: Array
    reward: Array  # the discounted sum over up to n steps
    discount: Array  # gamma to the power of the steps taken, or 0 after a termination
    next_obs: Any  # where those steps led; if the episode ended, its last observation


class ReplayBuffer(Node):
    """A circular buffer, in which each row holds one step of every environment."""

    steps: Transition  # only the fields of `essentials()`; every leaf is [rows, num_envs, ...]
    next_row: Array  # int32: the row to be written next
    filled: Array  # int32: how many rows hold steps

    @classmethod
    def empty(cls, example: Transition, rows: int, num_envs: int) -> Self:
        """Return a buffer of zeros [rows, num_envs, ...], for steps like `example`."""
        steps = jax.tree.map(lambda x: jnp.zeros((rows, num_envs, *x.shape), x.dtype), example)
        return cls(steps, jnp.int32(0), jnp.int32(0))

    def add(self, rollout: Transition) -> Self:
        """Return the buffer with `rollout` [time, num_envs, ...] added.

        The number of rows must be a multiple of `time`.
        """
        rows, time = len(self.steps.reward), len(rollout.reward)
        # The scatter includes an extra, out-of-bounds row, which is dropped. On a CPU, XLA would
        # turn a one-row scatter into a slice update and fuse it into the gathers that sample the
        # buffer, which copies the whole buffer twice for each rollout.
        at = jnp.append(self.next_row + jnp.arange(time, dtype=jnp.int32), jnp.int32(rows))

        def write(old: Array, new: Array) -> Array:
            return old.at[at].set(jnp.concatenate([new, new[:1]]), unique_indices=True, mode="drop")

        return self.replace(
            steps=jax.tree.map(write, self.steps, rollout.essentials()),
            next_row=(self.next_row + time) % rows,
            filled=jnp.minimum(self.filled + time, rows),
        )

    def truncate_last_step(self) -> Self:
        """Return the buffer with its newest row marked as truncated, for when the envs restart."""
        truncated = self.steps.truncated.at[self.next_row - 1].set(self.filled > 0)
        return self.replace(steps=self.steps.replace(truncated=truncated))

    def without_non_finite_rows(self, time: int) -> Self:
        """Remove the rows that hold a NaN or an infinity. It works on NumPy arrays.

        Args:
            time: the number of rows in one rollout. A few of the oldest rows may be dropped too, so
                that the number left is a multiple of `time`.

        Returns:
            A buffer of the remaining rows, oldest first. The newest row and each row just before a
            removed one are marked as truncated, so that no n-step return spans a gap.
        """
        rows = len(self.steps.reward)
        finite = np.ones(rows, bool)
        for leaf in jax.tree.leaves(self.steps):
            if jnp.issubdtype(leaf.dtype, jnp.floating):
                finite &= np.isfinite(leaf).reshape(rows, leaf[0].size).all(1)
        oldest_first = (self.next_row - self.filled + np.arange(int(self.filled))) % rows
        places = np.flatnonzero(finite[oldest_first])
        places = places[len(places) % time :]

        def compacted(leaf: np.ndarray) -> np.ndarray:
            new = np.zeros(leaf.shape, leaf.dtype)
            new[: len(places)] = leaf[oldest_first[places]]
            return new

        steps = jax.tree.map(compacted, self.steps)
        steps.truncated[np.flatnonzero(np.diff(places, append=-1) != 1)] = True
        count = np.int32(len(places))
        return self.replace(steps=steps, next_row=np.int32(count % rows), filled=count)

    def sample(self, key: Array, count: int, n: int, gamma: Any) -> Samples:
        """Sample n-step transitions uniformly, with replacement.

        Args:
            key: a random key.
            count: the number of samples.
            n: the number of steps in a sample, which stops early at the end of its episode or at
                the newest row.
            gamma: the discount factor.

        Returns:
            The samples, with every leaf [count, ...].
        """
        rows, num_envs = self.steps.reward.shape
        # Use two 32-bit random integers, since one float32 cannot index all of a large buffer.
        draws = random.fold_in_words(key, jnp.arange(count))
        sizes = jnp.uint32(self.filled), jnp.uint32(num_envs)
        age, env = ((x % size).astype(jnp.int32) for x, size in zip(draws, sizes, strict=True))

        def at(steps: Any, age: Array) -> Any:
            row = (self.next_row - 1 - age) % rows
            return jax.tree.map(lambda x: x.at[row, env].get(mode="promise_in_bounds"), steps)

        steps, first = self.steps, age
        reward, discount = at(steps.reward, age), jnp.full(count, gamma, jnp.float32)
        for _ in range(n - 1):
            goes_on = ~at(steps.terminated, age) & ~at(steps.truncated, age) & (age > 0)
            age -= goes_on
            reward += jnp.where(goes_on, discount * at(steps.reward, age), 0)
            discount *= jnp.where(goes_on, gamma, 1)
        discount = jnp.where(at(steps.terminated, age), 0, discount)
        obs, action = at((steps.obs, steps.action), first)
        return Samples(obs, action, reward, discount, at(steps.next_obs, age))
