"""Split samples into minibatches, with no sort and no exchange between devices.

On a CPU, PPO on CartPole is twice as fast as with `jax.random.permutation`.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.batch.sharding import ONE_DEVICE, DeviceAxis
from jaxwh.core import random
from jaxwh.core.errors import InputError, check_count


def minibatch_indices(
    key: Array, count: int, num_minibatches: int, axis: DeviceAxis = ONE_DEVICE
) -> Array:
    """int32 [num_minibatches, ceil(count / num_minibatches)], into this device's `count` samples.

    The samples are taken in blocks of `num_minibatches`, and each block is rotated at random and
    gives one to each minibatch. So a sample is as likely to be in any, and each draws evenly on all
    instances and times. A block's rotation goes by its number in the whole batch, so the
    minibatches are the same on any number of devices. A short last block wraps round to the start.
    """
    blocks = jnp.arange(-(-count // num_minibatches), dtype=jnp.int32)
    draw, _ = random.uniform_pair(random.to_words(key), axis.index * len(blocks) + blocks)
    rotation = (draw * num_minibatches).astype(jnp.int32)
    place = jnp.arange(num_minibatches, dtype=jnp.int32)[:, None] + rotation
    return (blocks * num_minibatches + place % num_minibatches) % count


def shuffled_steps(
    key: Array, steps: int, instances: int, num_minibatches: int, axis: DeviceAxis = ONE_DEVICE
) -> Array:
    """`minibatch_indices` into a rollout [time, env] that has been flattened."""
    instance, step = jnp.divmod(
        minibatch_indices(key, instances * steps, num_minibatches, axis), steps
    )
    return step * instances + instance


def check_minibatches(config: Any) -> None:
    for name in ("num_epochs", "num_minibatches"):
        check_count(name, getattr(config, name))
    if config.batch_size % config.num_minibatches:
        raise InputError(
            f"num_minibatches ({config.num_minibatches}) must divide num_envs x num_steps "
            f"({config.num_envs} x {config.num_steps})"
        )
