"""Split samples into minibatches, with no sort and no exchange between devices.

On a CPU, this makes PPO on CartPole twice as fast as shuffling with `jax.random.permutation`.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.batch.sharding import ONE_DEVICE, DeviceAxis
from jaxwh.core import random
from jaxwh.core.errors import InputError, check_count
from jaxwh.core.trees import merge_leading_axes


def minibatch_indices(
    key: Array, count: int, num_minibatches: int, axis: DeviceAxis = ONE_DEVICE
) -> Array:
    """Split samples into minibatches at random.

    The samples are taken in blocks of `num_minibatches`. Each block is rotated at random and gives
    one sample to each minibatch, so every minibatch draws evenly on all environments and times. The
    rotation depends on the block's number in the whole batch, so the minibatches are the same on
    any number of devices. A short last block wraps round to the start.

    Args:
        key: a random key.
        count: the number of samples on this device.
        num_minibatches: the number of minibatches.
        axis: the devices that the batch is sharded over.

    Returns:
        Indices, int32 [num_minibatches, ceil(count / num_minibatches)].
    """
    blocks = jnp.arange(-(-count // num_minibatches), dtype=jnp.int32)
    draw, _ = random.uniform_pair(random.to_words(key), axis.index * len(blocks) + blocks)
    rotation = (draw * num_minibatches).astype(jnp.int32)
    place = jnp.arange(num_minibatches, dtype=jnp.int32)[:, None] + rotation
    return (blocks * num_minibatches + place % num_minibatches) % count


def minibatches_of_epochs(
    key: Array, config: Any, steps: int, num_envs: int, axis: DeviceAxis = ONE_DEVICE
) -> Array:
    """Sample the minibatches of every epoch of an update.

    Args:
        key: a random key.
        config: a config with `num_epochs` and `num_minibatches`.
        steps: the length of the rollout, or 1 to sample whole sequences.
        num_envs: the number of environments on this device.
        axis: the devices that the batch is sharded over.

    Returns:
        int32 [epochs x minibatches, size]: indices into the flattened rollout [steps x num_envs].
    """

    def epoch(key: Array) -> Array:
        indices = minibatch_indices(key, num_envs * steps, config.num_minibatches, axis)
        if steps == 1:
            return indices
        env, step = jnp.divmod(indices, steps)
        return step * num_envs + env

    return merge_leading_axes(jax.vmap(epoch)(random.fold_in(key, jnp.arange(config.num_epochs))))


def check_minibatches(config: Any) -> None:
    """Raise `InputError` unless the epochs and minibatches of `config` fit its rollout."""
    for name in ("num_epochs", "num_minibatches"):
        check_count(name, getattr(config, name))
    if config.batch_size % config.num_minibatches:
        raise InputError(
            f"num_minibatches ({config.num_minibatches}) must divide num_envs x num_steps "
            f"({config.num_envs} x {config.num_steps})"
        )
