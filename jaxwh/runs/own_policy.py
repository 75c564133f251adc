"""Convert a policy from the user's own code to the same form as a stored run's policy."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxwh.config.aids import Aids
from jaxwh.config.resolve import env_settings
from jaxwh.config.run_config import RunConfig
from jaxwh.config.sources import DEFAULT, FLAG
from jaxwh.core.actions import sanitise
from jaxwh.core.agents import SharedPolicy, agent_shape, observation_shapes, one_agents_policy
from jaxwh.core.errors import InputError
from jaxwh.core.foreign import ForeignEnv, as_environment
from jaxwh.core.policy import MemoryPolicy, Policy, PortablePolicy, with_memory
from jaxwh.core.registry import as_plain, build, defaults_of, option_defaults, variant
from jaxwh.core.suites.base import SuiteEnv
from jaxwh.learners import DEFAULT_ALGO, find_learner
from jaxwh.runs.checkpoint import to_arrays, weights_sha256
from jaxwh.runs.env_identity import identify
from jaxwh.wrappers import WithState, Wrapper, unwrap_policy
from jaxwh.wrappers.action_repeat import split_action_repeat


def snapshot(policy: Policy) -> Any:
    """Copy a policy's pytree, so that training its modules further does not change the copy.

    A plain function is wrapped in a new function, so that JAX traces it again. Code that was
    compiled earlier would still hold the weights that the function closed over at that time.
    """
    if inspect.isfunction(policy):
        return with_memory(lambda key, obs: policy(key, obs))
    try:
        copy = jax.tree.map(lambda x: x.copy() if isinstance(x, np.ndarray) else x, policy)
        return with_memory(copy)
    except TypeError as error:
        raise InputError(str(error)) from None


def check_policy(env: Any, params: Any, policy: MemoryPolicy) -> None:
    """Trace one decision, and raise `InputError` if `policy` cannot act in `env`."""
    agents, space = agent_shape(env), env.action_space(params)
    obs = jax.tree.map(lambda x: x.update(shape=(*agents, *x.shape)), observation_shapes(env))

    def decide(key: jax.Array, obs: Any) -> None:
        action, memory = policy.act(key, first := policy.init(key), obs)
        sanitise(space, action)
        if (before := jax.tree.map(jnp.shape, first)) != (after := jax.tree.map(jnp.shape, memory)):
            raise ValueError(
                f"init gives a recurrent state of shape {before}, and act one of shape {after}"
            )

    try:
        jax.eval_shape(decide, jax.random.key(0), obs)
    except Exception as error:  # the user's code can raise anything
        advice = "A policy takes one observation, with no batch axis, and is traced by JAX."
        if agents and not isinstance(policy, SharedPolicy):
            advice = "For the policy of a single agent, give jaxwh.shared_policy(env, policy)."
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"the policy cannot act in {as_environment(env).name}: {type(error).__name__}: "
            f"{cause}. {advice}"
        ) from error


def without_training_wrappers(env: Any, policy: MemoryPolicy) -> tuple[Any, MemoryPolicy]:
    """Return the env beneath the outer wrappers, and a policy that does those wrappers' work."""
    inner = env
    while isinstance(inner, Wrapper) and _is_removable(inner):
        inner = inner.env
    return inner.env if type(inner) is ForeignEnv else inner, unwrap_policy(env, policy, inner)


def _is_removable(wrapper: Wrapper) -> bool:
    """A user's wrapper may change anything, so it is removed only if it defines `inner_policy`."""
    if isinstance(wrapper, WithState):
        return False
    kind = type(wrapper)
    return kind.__module__.startswith("jaxwh.") or kind.inner_policy is not Wrapper.inner_policy


def digest(policy: MemoryPolicy) -> str:
    """Return the SHA-256 of the arrays in a policy's pytree, or "" if it has none."""
    arrays = list(to_arrays(jax.tree.leaves(one_agents_policy(policy))).values())
    return weights_sha256(arrays) if arrays else ""


def config_of(env: Any, params: Any, policy: MemoryPolicy) -> RunConfig:
    """Return a config for `policy` in `env` under `params`.

    Its learner's settings are only placeholders. As in a stored run, `aids.any_robot` says whether
    the policy is a `PortablePolicy`.
    """
    aids = Aids(any_robot=isinstance(split_action_repeat(policy)[0], PortablePolicy))
    config = RunConfig(*identify(env, params), find_learner(DEFAULT_ALGO).Config(), aids, 0)
    vars(config)["made"] = env, params  # cache the env, since `make` may not know its id
    return config


def rebuilt(config: RunConfig, changes: Mapping[str, Any], name: str) -> tuple[Any, Any]:
    """Build the env of `config_of` again with other settings, under the same wrappers.

    An env does not record which of its settings were chosen explicitly. A setting that has its
    default value counts as a default, so it changes with a new robot or map, as in a stored run.

    Args:
        config: a result of `config_of`.
        changes: the options and params to change.
        name: the policy's name, for messages.

    Returns:
        The env and its params.
    """
    bare = as_environment(config.env()).unwrapped
    try:
        if isinstance(bare, SuiteEnv) and not bare.env_id:
            raise InputError("it was given as an object, whose arguments are unknown")
        if unknown := sorted(option_defaults(config.env_id).keys() - config.settings.keys()):
            raise InputError(f"its env has no attribute for the option {unknown[0]}")
    except InputError as error:
        raise InputError(
            f"the settings of {name} cannot be changed, since {config.env_id} cannot be built "
            f"again: {error}. Give Run.from_policy an env that has those settings"
        ) from error
    defaults = defaults_of(config.env_id, config.env())
    sources = {
        k: DEFAULT if x == as_plain(defaults.get(k)) else FLAG for k, x in config.settings.items()
    }
    env_id = variant(config.env_id, changes)
    env, params = build(env_id, env_settings(config.replace(sources=sources), env_id, changes))
    return _wrapped_like(config.env(), env), params


def _wrapped_like(model: Any, bare: Any) -> Any:
    if not isinstance(model, Wrapper):
        return bare
    return dataclasses.replace(model, env=_wrapped_like(model.env, bare))
