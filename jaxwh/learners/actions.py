"""Learners act in a flat space of unit size, and this maps their actions to the env's."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.batch.vector import VectorEnv
from jaxwh.core import spaces
from jaxwh.core.agents import one_agents_space
from jaxwh.core.gymnax_base import gymnax_spaces
from jaxwh.core.spaces.parts import bounds, choice_counts, widest

Bounds = tuple[Array, Array] | None


def unit_space(space: spaces.Space) -> spaces.Space:
    """A Box as a vector that runs from -1 to 1 wherever it has both bounds, and several discrete
    entries as one flat MultiDiscrete. Any other space stays as it is."""
    if isinstance(space, gymnax_spaces.Box):
        low, high = (np.full(space.shape, x, np.float32).ravel() for x in bounds(space))
        bounded = np.isfinite(low) & np.isfinite(high)
        low, high = np.where(bounded, -1, low), np.where(bounded, 1, high)
        return spaces.Box(low, high, (math.prod(space.shape),))
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        return spaces.MultiDiscrete(np.ravel(choice_counts(space)))  # type: ignore[arg-type]
    return space


def action_bounds(envs: VectorEnv, params: Any) -> Bounds:
    """The smallest box that holds every instance's actions, since params may move its bounds."""
    if not isinstance(envs.env.action_space(envs.env.default_params), gymnax_spaces.Box):
        return None
    return bounds_of(
        one_agents_space(envs.env, widest(envs.env.action_space, *envs.param_axes(params)))
    )


def bounds_of(space: spaces.Space) -> Bounds:
    if not isinstance(space, gymnax_spaces.Box):
        return None
    low, high = (jnp.full(space.shape, bound, jnp.float32) for bound in bounds(space))
    return low, high


def to_env_action(space: spaces.Space, limits: Bounds, action: Any) -> Any:
    """Actions [...] in `unit_space(space)`, as actions in `space`. A Box's are clipped."""
    if limits is not None:
        low, high = limits
        action = action.reshape((*action.shape[:-1], *low.shape))
        scaled = (low + high + (high - low) * action) / 2
        return jnp.clip(jnp.where(jnp.isfinite(high - low), scaled, action), low, high)
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        return action.reshape(*action.shape[:-1], *space.shape).astype(space.dtype)
    return action
