"""Action masks. An env has one if it defines the method `action_mask(obs)`.

That method is a pure function of one agent's observation, with no batch axis. Its result is nonzero
where an action is allowed. The shape is [n] for `Discrete(n)`, and [k, n] for a `MultiDiscrete` of
k components, where n is the largest number of choices.
"""

import functools
import operator
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.errors import InputError
from jaxwh.core.gymnax_base import gymnax_spaces
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.spaces.parts import choice_counts, list_parts, map_parts
from jaxwh.core.suites import adapted

_ENTRY = "action_mask"  # the mask's key in a Python env's Dict observation


def has_action_mask(env: Any) -> bool:
    """Return whether `env` says which actions each of its observations allows."""
    return _mask_function(env) is not None


def warn_if_mask_is_lost(env: Any) -> None:
    """Warn if the env beneath the wrappers of `env` has a mask that they do not pass on."""
    if not has_action_mask(env) and has_action_mask(bare := getattr(env, "unwrapped", env)):
        warnings.warn(
            f"the action mask of {bare.name} is not used, because a wrapper changes the "
            "observation; give that wrapper a method action_mask(obs)",
            stacklevel=3,
        )


def allowed_actions(env: Any, obs: Any) -> Array | None:
    """Find the actions that an env allows, by its `action_mask`.

    jaxwh's wrappers pass a mask on, as a function of the wrapped observation. A wrapper of your own
    that changes the observation drops it with a warning, unless that wrapper defines `action_mask`
    too. In training, action repeat stops early once the action is no longer allowed. Code that runs
    an exported model must likewise ask it for a new action at that point.

    The two envs of a `Mixture` must have the same mask function. Opening a run with other options
    must not change that function either. If a mask depends on an option, put the mask in the
    observation.

    Args:
        env: the environment, with any wrappers.
        obs: observations of `env`, with any leading axes [...] for batches and agents.

    Returns:
        bool [..., n] for `Discrete(n)` actions, or [..., k, n] for a `MultiDiscrete` of k
        components. Where the mask allows none of a component's choices, all of them count as
        allowed. The result is None if `env` has no mask.

    Raises:
        InputError: if the mask does not fit the action space.
    """
    if (mask_of := _mask_function(env := adapted(env))) is None:
        return None
    exists, obs = _existing_choices(env), jax.tree.map(jnp.asarray, obs)

    def allowed(obs: Any) -> Array:
        try:
            mask = jnp.asarray(mask_of(obs))
        except (AttributeError, TypeError) as error:
            raise InputError(
                f"action_mask must take one observation and be traceable, but it raised {error!r}; "
                "if the method is for something else, rename it"
            ) from error
        if mask.shape != exists.shape:
            raise InputError(
                f"action_mask must give the shape {list(exists.shape)} for one observation, with "
                f"an entry for each choice of action, and gives {list(mask.shape)}"
            )
        mask = mask.astype(bool) & exists
        return mask | (exists & ~mask.any(-1, keepdims=True))

    part, value = list_parts(env.observation_space(env.default_params), obs)[0]
    for _ in range(value.ndim - len(part.shape) + _agent_axes(env)):
        allowed = jax.vmap(allowed)
    return allowed(obs)


def mask_shape(env: Any) -> tuple[int, ...]:
    """Return the shape that one agent's mask has in `env`, whose actions must be discrete."""
    return _existing_choices(env).shape


def is_allowed(env: Any, obs: Any, action: Array) -> Array:
    """Return a scalar bool: whether the mask of `env` allows every part of `action` after `obs`."""
    allowed: Any = allowed_actions(env, obs)
    return (
        (allowed & (jnp.asarray(action)[..., None] == jnp.arange(allowed.shape[-1]))).any(-1).all()
    )


def have_same_mask(env: Any, other: Any) -> bool:
    """Return whether two envs with the same observation space trace to the same mask function."""

    def program(each: Any) -> str:
        space = env.observation_space(env.default_params)
        obs = map_parts(lambda part: jax.ShapeDtypeStruct(part.shape, part.dtype), space)
        return jax.jit(functools.partial(allowed_actions, each)).lower(obs).as_text()

    return env == other or program(env) == program(other)


def _mask_function(env: Any) -> Callable[[Any], Any] | None:
    if callable(method := getattr(env, "action_mask", None)):
        return method
    if not steps_on_host(env) or not isinstance(env.observation_space(), gymnax_spaces.Dict):
        return None
    # A Python env's own methods cannot be traced, so its mask has to be part of its observation.
    entry, actions = env.observation_space().spaces.get(_ENTRY), env.action_space()
    fits = _is_discrete(actions) and getattr(entry, "shape", None) == mask_shape(env)
    return operator.itemgetter(_ENTRY) if fits else None


def _existing_choices(env: Any) -> np.ndarray:
    """Return bools in the shape of a mask, which are false for padding in a shorter component."""
    with jax.ensure_compile_time_eval():
        space = env.action_space(env.default_params)
    if not _is_discrete(space):
        raise InputError(
            f"action_mask is for Discrete and MultiDiscrete actions, and this env's are {space!r}"
        )
    counts = np.asarray(choice_counts(space))[(0,) * _agent_axes(env)]
    return np.arange(counts.max()) < counts[..., None]


def _is_discrete(space: Any) -> bool:
    return not isinstance(space, gymnax_spaces.Box | gymnax_spaces.Dict | gymnax_spaces.Tuple)


def _agent_axes(env: Any) -> int:
    return len(getattr(env, "agent_shape", ()))
