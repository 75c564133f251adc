"""Batched reset and step functions on `VectorEnv`'s state, with Gymnasium's autoreset modes.

Each step and each reset of an environment takes the next key of its stream. An environment
therefore plays the same episodes alone as in a batch, under any autoreset mode. Every array is
[num_envs, ...]. The functions that take a state are jitted by `dispatch.call`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.batch.vector import VectorEnv, VectorState
from jaxwh.core import random
from jaxwh.core.environment import Info
from jaxwh.core.trees import as_32_bit, select


class Observation(NamedTuple):
    """An observation, and the entries of `info` that describe its state."""

    obs: Any
    info: Info


class StepOutput(NamedTuple):
    """The rest of a step's result, as JAX arrays here and as NumPy arrays in the adapters."""

    reward: Any
    terminated: Any
    truncated: Any
    info: Info


@jax.jit(static_argnums=0)
def start(envs: VectorEnv, seeds: random.Words, params: Any) -> tuple[VectorState, Observation]:
    """Start new environments, each from the two halves of its own 64-bit seed."""
    # Hash the seeds. Otherwise consecutive seeds would give the same stream, offset by one step.
    streams = random.threefry(seeds, (0, 0))
    state = _each(envs, envs.env.initial_state, params, random.to_key(streams))
    return look(envs, VectorState(state, streams), params)


def restart(
    envs: VectorEnv, state: VectorState, which: Array, params: Any
) -> tuple[VectorState, Observation]:
    """Start the next episode in the environments where `which` is set."""
    return look(envs, select(which, _restarted(envs, state, params), state), params)


def step(
    envs: VectorEnv, state: VectorState, actions: Any, instead: Array | None, params: Any
) -> tuple[VectorState, Observation, StepOutput]:
    """Step without auto-reset.

    The environments in the mask `instead` are reset instead, as the next-step mode requires.
    """
    streams = random.advance(state.streams)
    moved, reward, terminated, info = _each(
        envs, envs.env.advance, params, random.to_key(streams), state.env_state, actions
    )
    info.pop("invalid_action", None)  # the adapter has already rejected invalid actions
    outcome = StepOutput(
        reward, terminated, _each(envs, envs.env.is_truncated, params, moved), info
    )
    after = VectorState(moved, streams)
    if instead is not None:
        after = select(instead, _restarted(envs, state, params), after)
        outcome = select(instead, jax.tree.map(jnp.zeros_like, outcome), outcome)
    return *look(envs, after, params), outcome


def step_and_restart(
    envs: VectorEnv, state: VectorState, actions: Any, params: Any
) -> tuple[VectorState, Observation, StepOutput, Observation]:
    """Step and reset, as the same-step mode does. The last result is the pre-reset observation."""
    state, final, outcome = step(envs, state, actions, None, params)
    return *restart(envs, state, outcome.terminated | outcome.truncated, params), outcome, final


def look(envs: VectorEnv, state: VectorState, params: Any) -> tuple[VectorState, Observation]:
    """Observe the state, without stepping or resetting."""
    state = as_32_bit(state)
    obs = _each(envs, envs.env.sense, params, random.to_key(state.streams), state.env_state)
    return state, Observation(obs, _each(envs, envs.env.state_info, params, state.env_state))


def _restarted(envs: VectorEnv, state: VectorState, params: Any) -> VectorState:
    streams = random.advance(state.streams)
    fresh = _each(envs, envs.env.restart, params, random.to_key(streams), state.env_state)
    return VectorState(fresh, streams)


def _each(envs: VectorEnv, function: Any, params: Any, *batched: Any) -> Any:
    """Map `function(*batched, params)` over the environments."""
    params, axes = envs.param_axes(envs.env._resolve(params))
    return jax.vmap(function, (*[0] * len(batched), axes))(*batched, params)
