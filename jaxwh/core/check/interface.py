"""Check that an env has gymnax's API and that JAX can trace it, without running the env."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core.check.blame import explain
from jaxwh.core.errors import GUIDE
from jaxwh.core.foreign import no_time_limit
from jaxwh.core.gymnax_base import GymnaxEnvironment
from jaxwh.core.spaces.parts import map_parts


def declarations(env: Any, params: Any) -> Iterator[str]:
    """Yield a message for each fault in the env's hash, params or spaces."""
    try:
        hash(env)
    except TypeError as error:
        yield (
            f"The env cannot be jitted, since it is not hashable ({error}). Make each option a "
            "number, a string or a tuple."
        )
    is_pytree = dataclasses.is_dataclass(params) and not jax.tree_util.all_leaves([params])
    if is_pytree and not hasattr(params, "max_steps_in_episode"):
        yield no_time_limit(params)
        return
    if not is_pytree:
        yield (
            f"The params are a {type(params).__name__}. Subclass jaxwh.EnvParams, and make "
            "`default_params` a property that returns an instance of the subclass."
        )
        return
    for name in ("action_space", "observation_space"):
        try:
            map_parts(lambda part: None, getattr(env, name)(params))
        except Exception as error:
            yield f"`{name}(params)` must give a space: {explain(error)}"


def jitting(env: Any, params: Any) -> Iterator[str]:
    """Yield a message if `reset` or `step` cannot be traced.

    The step is traced without auto-reset, because `signatures` explains those errors better.
    """
    name, key, bare = "reset", jax.random.key(0), innermost(env)
    try:
        result = jax.eval_shape(bare.reset, key, params)
        if not isinstance(result, tuple) or len(result) != 2:
            yield "`reset` must return (obs, state)."
            return
        name = "step"
        action = jax.eval_shape(lambda key: random_action(bare, params, key), key)
        jax.eval_shape(raw_step(bare), key, result[1], action, params)
    except Exception as error:
        yield f"`{name}` cannot be jitted: {explain(error)}"


def vmapping(env: Any, params: Any) -> Iterator[str]:
    """Yield a message if `reset` and `step` cannot be vmapped over keys and params."""

    def first_step(keys: Array, batch: Any) -> Any:
        # Separate vmaps, because within a single one a constant initial state would not be batched.
        _, state = jax.vmap(env.reset)(keys, batch)
        actions = jax.vmap(lambda key: random_action(env, params, key))(keys)
        return jax.vmap(env.step)(keys, state, actions, batch)

    keys = jax.random.split(jax.random.key(0), 3)
    batch = jax.tree.map(lambda x: jnp.stack([jnp.asarray(x)] * len(keys)), params)
    try:
        jax.jit(first_step).lower(keys, batch)
    except Exception as error:
        yield (
            f"The env cannot be vmapped: {explain(error)} The usual cause is a callback to Python; "
            f"write it with jax.numpy, as {GUIDE} shows."
        )


def random_action(env: Any, params: Any, key: Array) -> Any:
    """Sample one action from the env's action space."""
    space = env.action_space(params)
    return map_parts(lambda _, x: x, space, space.sample(key))  # in plain dicts


def innermost(env: Any) -> Any:
    """Return the env inside any gymnax wrappers. Their `step_env` bypasses the wrapper."""
    while "_env" in getattr(env, "__dict__", ()):
        env = env._env
    return env


def raw_reset(env: Any) -> Callable[..., Any]:
    """Return the env's `reset_env`, which is not jitted, if it defines one, and else `reset`."""
    return env.reset_env if _defines(env, "reset_env") else env.reset


def raw_step(env: Any) -> Callable[..., Any]:
    """Return the env's `step_env` (no jit, no auto-reset) if it defines one, and else `step`."""
    return env.step_env if _defines(env, "step_env") else env.step


def _defines(env: Any, name: str) -> bool:
    return getattr(type(env), name, None) not in (None, getattr(GymnaxEnvironment, name))
