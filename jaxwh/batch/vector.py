"""Parallel copies of one environment, stepped together."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.batch import sharding
from jaxwh.batch.sharding import REPLICATED, SHARDED
from jaxwh.core import random
from jaxwh.core.agents import agent_shape
from jaxwh.core.environment import Step
from jaxwh.core.errors import InputError, check_count
from jaxwh.core.foreign import check_api, check_time_limit
from jaxwh.core.reprs import Node
from jaxwh.core.spaces.parts import map_parts
from jaxwh.core.suites import adapted
from jaxwh.core.trees import HoldsEnvState
from jaxwh.wrappers.penalties import PenaltyParams, check_penalties, with_default_params

MAX_ENVS = 2**24


class VectorState(HoldsEnvState, Node):
    """The environments' states, whose fields can be read directly, and their random streams."""

    env_state: Any  # every leaf [num_envs, ...]
    streams: random.Words  # 2 x uint32 [num_envs]: the key of each environment's last step


@dataclasses.dataclass(frozen=True)
class VectorEnv:
    """Parallel copies of an environment, as pure functions, each with its own random stream.

    The stream of environment i depends only on the key given to `reset` and on i. Each param is
    either shared, or has a leading axis of `num_envs` with a value for each environment.

    Attributes:
        env: the environment, from jaxwh, gymnax or another supported suite.
        num_envs: the number of parallel environments.
        devices: a sequence of devices or a mesh, each of which steps an equal share of the
            environments. With None, they are not sharded.
    """

    env: Any
    num_envs: int
    devices: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "env", adapted(self.env))
        check_api(self.env)
        check_time_limit(self.env)
        check_count("num_envs", self.num_envs, high=MAX_ENVS)
        object.__setattr__(self, "devices", sharding.as_devices(self.devices))
        if self.num_envs % (count := self.device_axis.size):
            raise InputError(
                f"num_envs ({self.num_envs}) must divide evenly among the {count} devices"
            )

    @property
    def device_axis(self) -> sharding.DeviceAxis:
        """The collective operations over `devices`, for code that runs on each shard."""
        return sharding.DeviceAxis(len(self.devices) if self.devices else 1)

    @property
    def shard(self) -> "VectorEnv":
        """The `VectorEnv` of one device's share of the environments."""
        return VectorEnv(self.env, self.num_envs // self.device_axis.size)

    @property
    def has_agent_axis(self) -> bool:
        """Whether each environment's observations, actions and rewards have an axis of agents."""
        return bool(agent_shape(self.env))

    @partial(jax.jit, static_argnames="self")
    def reset(self, key: Array, params: Any = None) -> tuple[Any, VectorState]:
        """Start an episode in every environment.

        Args:
            key: a single random key.
            params: the env's params, by default `env.default_params`.

        Returns:
            `(obs, state)`, with every array [num_envs, ...].
        """
        params, specs = self.param_specs(params)
        reset = sharding.per_device(
            self.shard.reset_numbered, self.devices, (REPLICATED, SHARDED, specs), SHARDED
        )
        return reset(key, jnp.arange(self.num_envs), params)

    def reset_numbered(self, key: Array, numbers: Array, params: Any) -> tuple[Any, VectorState]:
        """Reset on one device, as if these environments were part of a larger batch.

        Args:
            key: the key of the larger batch's `reset`.
            numbers: int [num_envs], the index of each environment in that batch.
            params: the env's params, or None for the defaults.

        Returns:
            `(obs, state)`, with every array [num_envs, ...].
        """
        streams = random.fold_in_words(key, numbers)
        params, axes = self.param_axes(params)
        obs, state = jax.vmap(self.env.reset, (0, axes))(random.to_key(streams), params)
        return obs, VectorState(state, streams)

    @partial(jax.jit, static_argnames="self")
    def step(self, state: VectorState, actions: Any, params: Any = None) -> Step:
        """Step every environment, and reset those whose episodes end.

        Args:
            state: the state from `reset` or from the previous step, which holds the random streams.
            actions: an action for each environment, [num_envs, ...].
            params: the env's params, by default `env.default_params`.

        Returns:
            `(obs, state, reward, terminated, truncated, info)` as from `env.step`, with every array
            [num_envs, ...].
        """
        params, specs = self.param_specs(params)
        actions = map_parts(self._batch, self.env.action_space(self.env.default_params), actions)
        step = sharding.per_device(
            self.shard._step, self.devices, (SHARDED, SHARDED, specs), SHARDED
        )
        return step(state, actions, params)

    def _step(self, state: VectorState, actions: Any, params: Any) -> Step:
        params, axes = self.param_axes(params)
        streams = random.advance(state.streams)
        obs, env_state, reward, terminated, truncated, info = jax.vmap(
            self.env.step, (0, 0, 0, axes)
        )(random.to_key(streams), state.env_state, actions, params)
        return obs, VectorState(env_state, streams), reward, terminated, truncated, info

    def param_specs(self, params: Any) -> tuple[Any, Any]:
        """Return `params` (the defaults for None) and their partition specs over the devices."""
        params, axes = self.param_axes(params)
        return params, jax.tree.map(
            lambda _, axis: REPLICATED if axis is None else SHARDED, params, axes
        )

    def param_axes(self, params: Any) -> tuple[Any, Any]:
        """Return `params` (the defaults for None) and their `in_axes` for `vmap`."""
        defaults, params = self.env.default_params, with_default_params(self.env, params)
        if isinstance(params, PenaltyParams):
            check_penalties(self.env, params.penalties)
            defaults = PenaltyParams(defaults, dict.fromkeys(params.penalties, 0.0))

        def axis(path: Any, default: Any, value: Any) -> int | None:
            if default is None:  # an optional param is always shared
                return None
            shared, shape = jnp.shape(default), jnp.shape(value)
            if len(shape) == len(shared):
                return None
            if len(shape) != len(shared) + 1 or shape[0] != self.num_envs:
                raise ValueError(
                    f"params{jax.tree_util.keystr(path)} has shape {shape}; expected {shared} to "
                    f"share it, or {(self.num_envs, *shared)} for one value per environment"
                )
            return 0

        return params, jax.tree.map_with_path(axis, defaults, params, is_leaf=lambda x: x is None)

    def _batch(self, part: Any, actions: Any) -> Array:
        actions, expected = jnp.asarray(actions), (self.num_envs, *part.shape)
        if actions.shape != expected:
            raise ValueError(f"expected actions of shape {expected}, got {actions.shape}")
        return actions
