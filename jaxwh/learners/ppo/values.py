"""The value of where each step of a rollout led."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.batch.runner import RunnerState, Transition
from jaxwh.core.platforms import by_platform
from jaxwh.learners.ppo.agent import Agent


def next_values(agent: Agent, rollout: Transition, after: RunnerState) -> Array:
    """[time, env]: the next step's value, or at a truncation that of the final observation."""
    last = agent.apply(after.obs, after.memory).value
    following = jnp.concatenate([rollout.extras.value[1:], last[None]])
    truncated, final = (
        rollout.truncated & ~rollout.terminated,
        (rollout.next_obs, rollout.next_memory),
    )
    return by_platform(agent, following, truncated, final, cpu=_in_passes, accelerator=_all_at_once)


def _all_at_once(agent: Agent, following: Array, truncated: Array, final: Any) -> Array:
    return jnp.where(truncated, agent.apply(*final).value, following)


def _in_passes(agent: Agent, following: Array, truncated: Array, final: Any) -> Array:
    """Truncations are rare, so rather than run the critic on every final observation, each pass
    takes one from every instance. One pass is usually all, yet any time limit comes out right."""
    time, env = jnp.arange(len(truncated))[:, None], jnp.arange(truncated.shape[1])

    def one_pass(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        next_value, pending = carry
        first = jnp.argmax(pending, axis=0)
        value = agent.apply(*jax.tree.map(lambda x: x[first, env], final)).value
        taken = pending & (time == first)
        return jnp.where(taken, value, next_value), pending & ~taken

    return jax.lax.while_loop(lambda carry: carry[1].any(), one_pass, (following, truncated))[0]
