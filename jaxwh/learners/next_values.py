"""The value of the state that each step of a rollout led to."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.batch.runner import RunnerState, Transition
from jaxwh.core.platforms import by_platform
from jaxwh.core.trees import select

ValueOf = Callable[[Any, Any], Array]  # (batch of observations, recurrent states) -> values


def next_values(
    value_of: ValueOf, value: Array, rollout: Transition, after: RunnerState, num_minibatches: int
) -> Array:
    """Return the value [time, env, ...] to bootstrap each step from.

    This is the next step's `value`, except at a truncation, where it is the value of the episode's
    final observation.
    """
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
    """Run the critic on the next observation of every step, and select the truncated ones.

    On an accelerator, a `while_loop` would make the host wait for its condition. The critic runs on
    two minibatches' worth of steps at a time, so it needs no more memory than a gradient step.
    """
    steps = min(-(-2 * len(truncated) // parts), len(truncated))
    value = jax.lax.map(lambda x: value_of(*x), final, batch_size=steps)
    return select(truncated, value, following)


def _in_passes(value_of: ValueOf, following: Array, truncated: Array, final: Any) -> Array:
    """Run the critic only on truncated steps, taking one from every environment in each pass.

    Truncations are rare, so one pass usually suffices, but the result is right for any time limit.
    This saves 7% of an update's time on CartPole.
    """
    time, env = jnp.arange(len(truncated))[:, None], jnp.arange(truncated.shape[1])

    def one_pass(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        next_value, pending = carry
        first = jnp.argmax(pending, axis=0)
        value = value_of(*jax.tree.map(lambda x: x[first, env], final))
        taken = pending & (time == first)
        return select(taken, value[None], next_value), pending & ~taken

    return jax.lax.while_loop(lambda carry: carry[1].any(), one_pass, (following, truncated))[0]
