"""Map a learner's actions, which are flat and normalised to [-1, 1], to the env's action space."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.batch.vector import VectorEnv
from jaxwh.core import spaces
from jaxwh.core.agents import one_agents_space
from jaxwh.core.gymnax_base import gymnax_spaces
from jaxwh.core.spaces.parts import bounds, choice_counts, widest

Bounds = tuple[Array, Array] | None

_EXACT_INTEGERS = 2**24  # float32 holds every integer up to this


def unit_space(space: spaces.Space) -> spaces.Space:
    """Return the space that a learner acts in, given the env's action `space`.

    A Box becomes a vector that runs from -1 to 1 wherever it has both bounds. A MultiDiscrete or
    MultiBinary becomes one flat MultiDiscrete. Any other space stays as it is.
    """
    if isinstance(space, gymnax_spaces.Box):
        low, high = (np.full(space.shape, x, np.float32).ravel() for x in bounds(space))
        bounded = np.isfinite(low) & np.isfinite(high)
        low, high = np.where(bounded, -1, low), np.where(bounded, 1, high)
        return spaces.Box(low, high, (math.prod(space.shape),))
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        return spaces.MultiDiscrete(np.ravel(choice_counts(space)))  # type: ignore[arg-type]
    return space


def action_bounds(envs: VectorEnv, params: Any) -> Bounds:
    """Return the bounds of the smallest Box that holds the action spaces of all of `envs`.

    `params` may give each environment different bounds. The result is None for other spaces.
    """
    if not isinstance(envs.env.action_space(envs.env.default_params), gymnax_spaces.Box):
        return None
    return bounds_of(
        one_agents_space(envs.env, widest(envs.env.action_space, *envs.param_axes(params)))
    )


def bounds_of(space: spaces.Space) -> Bounds:
    """Return a Box's low and high as float32 arrays of its shape, or None for another `space`."""
    if not isinstance(space, gymnax_spaces.Box):
        return None
    low, high = (jnp.full(space.shape, bound, jnp.float32) for bound in bounds(space))
    if jnp.issubdtype(space.dtype, jnp.integer):  # float32 may have rounded a large bound outward
        low = jnp.where(abs(low) > _EXACT_INTEGERS, jnp.nextafter(low, high), low)
        high = jnp.where(abs(high) > _EXACT_INTEGERS, jnp.nextafter(high, low), high)
    return low, high


def to_env_action(space: spaces.Space, limits: Bounds, action: Any) -> Any:
    """Map a learner's actions to the env's.

    Args:
        space: the env's action space.
        limits: the bounds to scale to, from `bounds_of`.
        action: actions in `unit_space(space)`, with any leading batch axes.

    Returns:
        Actions in `space`. For a Box they are scaled and clipped, and then rounded and cast if the
        Box holds integers or booleans. Otherwise they stay float32, and the env casts them.
    """
    if limits is not None:
        low, high = limits
        action = action.reshape((*action.shape[:-1], *low.shape))
        scaled = (low + high + (high - low) * action) / 2
        action = jnp.clip(jnp.where(jnp.isfinite(high - low), scaled, action), low, high)
        if jnp.issubdtype(space.dtype, jnp.floating):
            return action
        return jnp.round(action).astype(jax.dtypes.canonicalize_dtype(space.dtype))
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        return action.reshape(*action.shape[:-1], *space.shape).astype(space.dtype)
    return action
