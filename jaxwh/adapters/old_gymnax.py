"""gymnax's API before 1.0, which rejax and PureJaxRL expect."""

import dataclasses
import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core.delegation import Delegating
from jaxwh.core.environment import Info
from jaxwh.core.foreign import as_environment
from jaxwh.core.gymnax_base import GymnaxEnvironment
from jaxwh.core.registry import make
from jaxwh.core.spaces.parts import map_parts
from jaxwh.wrappers.team_reward import as_one_agent


@dataclasses.dataclass(frozen=True)
class OldGymnaxEnv(Delegating, GymnaxEnvironment):
    """A pure environment with the five-value `step` of gymnax before 1.0.

    Apply it last, outside all of jaxwh's wrappers.

    `step` returns `(obs, state, reward, done, info)`, where `done` is true on both termination and
    truncation. `info` still has `terminated`, `truncated` and `final_observation`. With gymnax's
    `LogWrapper` inside it, `info` also has `returned_episode`, `returned_episode_returns` and
    `returned_episode_lengths`, but not PureJaxRL's `timestep`.

    Attributes:
        env: an id, or any jaxwh or gymnax environment.
    """

    env: Any

    def __post_init__(self) -> None:
        env = make(self.env)[0] if isinstance(self.env, str) else self.env
        object.__setattr__(self, "env", as_one_agent(as_environment(env)))

    def reset(self, key: Array, params: Any = None) -> tuple[Any, Any]:
        """Start an episode from a random `key` under `params`, and return `(obs, state)`."""
        return self.env.reset(key, params)

    @partial(jax.jit, static_argnames="self")
    def step(
        self, key: Array, state: Any, action: Any, params: Any = None
    ) -> tuple[Any, Any, Array, Array, Info]:
        """Take a step, and start a new episode if this one ends.

        Args:
            key: a new random key.
            state: the state before the step.
            action: an action in the shape of `action_space`. A scalar is accepted for the shape
                (1,).
            params: the env's params, by default `default_params`.

        Returns:
            `(obs, state, reward, done, info)`. `info` has `terminated` and `truncated` separately.
        """
        action = map_parts(_unsqueezed, self.action_space(params), action)
        obs, state, reward, terminated, truncated, info = self.env.step(key, state, action, params)
        return obs, state, reward, terminated | truncated, info

    def reset_env(self, key: Array, params: Any = None) -> tuple[Any, Any]:
        """Return what `reset` does for `key` and `params`, without `jit`."""
        return self.env.reset_env(key, params)

    def step_env(
        self, key: Array, state: Any, action: Any, params: Any = None
    ) -> tuple[Any, Any, Array, Array, Info]:
        """Return what `step` does for `key`, `state`, `action` and `params`, without auto-reset.

        As in the old gymnax, `done` includes the time limit.
        """
        params = self._or_default(params)
        action = map_parts(_unsqueezed, self.action_space(params), action)
        obs, state, reward, terminated, info = self.env.step_env(key, state, action, params)
        truncated = self.env.is_truncated(state, params)
        info = info | {"terminated": terminated, "truncated": truncated}
        return obs, state, reward, terminated | truncated, info

    def get_obs(self, state: Any, params: Any = None, key: Array | None = None) -> Any:
        """Return the observation of `state` under `params`, with sensor noise from `key`."""
        return self.env.get_obs(state, self._or_default(params), key)

    def is_terminal(self, state: Any, params: Any) -> Array:
        """Return whether `state` has terminated, or reached the time limit in `params`.

        It works only for an env that defines `is_terminated`.
        """
        return self.env.is_terminated(state, params) | self.env.is_truncated(state, params)

    @property
    def num_actions(self) -> int:
        """The number of discrete actions, or the length of a continuous one."""
        return self.env.num_actions


def _unsqueezed(part: Any, action: Any) -> Array:
    """Restore the shape (1,) of an action that rejax has squeezed to a scalar, as gymnax allows."""
    action = jnp.asarray(action)
    return action.reshape(part.shape) if action.size == math.prod(part.shape) == 1 else action
