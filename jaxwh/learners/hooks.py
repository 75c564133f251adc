"""Hooks run a user's code between updates, for a curriculum or for extra metrics."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.batch.runner import Transition
from jaxwh.batch.vector import VectorEnv
from jaxwh.core.errors import InputError, unknown_name
from jaxwh.core.trees import as_32_bit
from jaxwh.learners.types import Metrics
from jaxwh.wrappers.penalties import PenaltyParams, check_penalties, env_params


@dataclasses.dataclass(frozen=True)
class Hook:
    """The base class of hooks, which read each update's rollout and set params for the next.

    A subclass is a frozen dataclass of pure JAX functions, which are compiled into the update. Its
    state is any pytree of arrays, and is part of each checkpoint.

    A changed param takes effect on the next step, even in the middle of an episode, except that the
    warehouse reads `only_layout` at a reset. The run's own params fix the policy's action range, so
    a hook can narrow it but not widen it. A hook can set penalty weights only if the run has some
    `aids.penalties`, whose weights may be 0. `aids.penalty_anneal` scales the hook's weights too.

    The rollout is a `Transition`. Its `reward` and `info` are from after any training wrappers, and
    its `action` is from before scaling and clipping. Its `obs` has been through the learner's
    `preprocess`. PPO puts the flattened parts in `obs.vector`, the images in `obs.images` and any
    action mask in `obs.allowed`. With an encoder, the observation is in `obs.raw`. The metrics that
    `update` returns are logged as `hook/NAME`.
    """

    def init(self, key: Array, env: Any, num_envs: int) -> Any:
        """Return the hook's initial state.

        Args:
            key: a random key.
            env: the environment, without wrappers.
            num_envs: the number of parallel environments.
        """
        return None

    def params(self, key: Array, state: Any, num_envs: int) -> Mapping[str, Any]:
        """Choose the params for the next rollout.

        Args:
            key: a random key.
            state: the hook's state.
            num_envs: the number of parallel environments.

        Returns:
            New values by the param's name. Each is either shared or [num_envs, ...]. The entry
            `"penalties"` may hold `{name: weight}` for the env's `Penalties` wrapper, in which each
            weight is a scalar or [num_envs].
        """
        return {}

    def update(self, key: Array, state: Any, rollout: Transition) -> tuple[Any, Metrics]:
        """Update the hook's state after an update.

        Args:
            key: a random key.
            state: the hook's state.
            rollout: the update's steps, with every leaf [time, num_envs, ...].

        Returns:
            The next state, and a dict of scalar metrics to log.
        """
        return state, {}


def hooked_params(hook: Hook, key: Array, state: Any, envs: VectorEnv, params: Any) -> Any:
    """Return `params`, with the values that the hook sets."""
    params, _ = envs.param_axes(params)
    own = env_params(params)
    penalties = params.penalties if isinstance(params, PenaltyParams) else {}
    known, changes = [field.name for field in dataclasses.fields(own)], {}

    def checked(name: str, value: Any, default: Any) -> Array:
        value = as_32_bit(jnp.asarray(value))
        shape = value.shape if default is None else jnp.shape(default)
        if value.shape not in (shape, (envs.num_envs, *shape)):
            raise InputError(
                f"the hook {type(hook).__name__} gives {name} the shape {value.shape}; it must be "
                f"{shape} for all environments, or {(envs.num_envs, *shape)} for one value each"
            )
        return value

    for name, value in hook.params(key, state, envs.num_envs).items():
        if name in known:
            changes[name] = checked(name, value, getattr(envs.env.default_params, name))
        elif name == "penalties":
            check_penalties(envs.env, value)
            weights = {k: checked(f"the penalty for {k}", x, 0.0) for k, x in value.items()}
            penalties = penalties | weights
        else:
            label = f"param from the hook {type(hook).__name__}:"
            raise unknown_name(label, name, [*known, "penalties"])
    own = own.replace(**changes)
    return PenaltyParams(own, penalties) if penalties else own
