"""The value of where each step of a rollout led."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.batch.runner import RunnerState, Transition
from jaxwh.core.platforms import by_platform

ValueOf = Callable[[Any, Any], Array]  # of a batch of observations, and their memories


def next_values(
    value_of: ValueOf, value: Array, rollout: Transition, after: RunnerState, num_minibatches: int
) -> Array:
    """[time, env]: the next step's `value`, or at a truncation that of the final observation."""
    following = jnp.concatenate([value[1:], value_of(after.obs, after.memory)[None]])
    truncated = rollout.truncated & ~rollout.terminated
    final = rollout.next_obs, rollout.next_memory
    return by_platform(
        following,
        truncated,
        final,
        cpu=functools.partial(_in_passes, value_of),
        accelerator=functools.partial(_everywhere, num_minibatches, value_of),
    )


def _everywhere(
    parts: int, value_of: ValueOf, following: Array, truncated: Array, final: Any
) -> Array:
    """The critic on every final observation, which the host need not wait for. It takes two
    minibatches' worth at a time, and so no more memory than a gradient does."""
    steps = min(-(-2 * len(truncated) // parts), len(truncated))
    value = jax.lax.map(lambda x: value_of(*x), final, batch_size=steps)
    return jnp.where(truncated, value, following)


def _in_passes(value_of: ValueOf, following: Array, truncated: Array, final: Any) -> Array:
    """Truncations are rare, so rather than run the critic on every final observation, each pass
    takes one from every instance. One pass is usually all, yet any time limit comes out right.
    It gains 7% of an update on CartPole."""
    time, env = jnp.arange(len(truncated))[:, None], jnp.arange(truncated.shape[1])

    def one_pass(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        next_value, pending = carry
        first = jnp.argmax(pending, axis=0)
        value = value_of(*jax.tree.map(lambda x: x[first, env], final))
        taken = pending & (time == first)
        return jnp.where(taken, value, next_value), pending & ~taken

    return jax.lax.while_loop(lambda carry: carry[1].any(), one_pass, (following, truncated))[0]
