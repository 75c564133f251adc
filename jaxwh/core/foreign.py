"""Adapt a third-party env, which is any object with gymnax 1.1's API, to `Environment`."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import gymnasium
import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core.actions import sanitise
from jaxwh.core.delegation import Delegating
from jaxwh.core.environment import Environment, Step, StepResult
from jaxwh.core.errors import InputError, needs_porting
from jaxwh.core.gymnax_base import GymnaxEnvironment
from jaxwh.core.reprs import Node
from jaxwh.core.suites import adapted
from jaxwh.core.trees import HoldsEnvState, as_32_bit, select

API = "reset", "step", "default_params", "action_space", "observation_space"


def check_api(env: Any) -> None:
    """Raise an error if `env` is clearly not a pure JAX environment."""
    if isinstance(env, gymnasium.Env):
        raise needs_porting(type(env.unwrapped).__name__)
    if isinstance(env, type):
        raise TypeError(f"expected an env, got the class {env.__name__}; call it to build one")
    if not all(hasattr(env, name) for name in ("reset", "step", "default_params")):
        raise TypeError(f"expected a jaxwh or gymnax env, got {type(env).__name__}")


def check_time_limit(env: Any) -> None:
    """Raise `InputError` if `env` relies on gymnax's truncation but has no time limit."""
    leaves_it = getattr(type(env), "is_truncated", None) is GymnaxEnvironment.is_truncated
    if leaves_it and not hasattr(env.default_params, "max_steps_in_episode"):
        raise InputError(no_time_limit(env.default_params))


def no_time_limit(params: Any) -> str:
    """Return the error message for params that lack `max_steps_in_episode`."""
    return (
        f"{type(params).__name__} has no max_steps_in_episode, which gymnax 1.1 uses to truncate "
        "an episode. Add that field, and leave the time limit out of step_env's `done`."
    )


def as_environment(env: Any) -> Environment:
    """Return `env` if it is an `Environment`, and otherwise adapt it to be one."""
    if isinstance(env := adapted(env), Environment):
        return env
    check_api(env)
    check_time_limit(env)
    return ForeignEnv(env)


class ForeignState(HoldsEnvState, Node):
    """The state of a `ForeignEnv`: the inner state, its observations and how the step ended."""

    env_state: Any  # once `over` is true, this belongs to the next episode
    obs: Any
    next_obs: Any  # the next episode's first observation if `over`, and otherwise `obs`
    over: Array
    timed_out: Array


@dataclasses.dataclass(frozen=True)
class ForeignEnv(Delegating, Environment):
    """Wraps a gymnax-style env using only `reset` and `step`, deferring auto-reset to `restart`.

    Using `step_env` would be simpler, but gymnax's wrappers forward it unchanged to the inner env,
    and an env may override `step` to carry something from one episode to the next.
    """

    env: Any

    @property
    def action_mask(self) -> Callable[[Any], Array]:
        """The inner env's `action_mask`. The attribute is absent if that env has none."""
        return self.env.action_mask

    def initial_state(self, key: Array, params: Any) -> ForeignState:
        obs, state = self.env.reset(key, params)
        return ForeignState(state, obs, obs, jnp.asarray(False), jnp.asarray(False))

    def restart(self, key: Array, state: ForeignState, params: Any) -> ForeignState:
        fresh = self.initial_state(key, params)
        held = fresh.replace(env_state=state.env_state, obs=state.next_obs, next_obs=state.next_obs)
        return select(state.over, held, fresh)

    def advance(self, key: Array, state: ForeignState, action: Any, params: Any) -> StepResult:
        action, invalid = sanitise(self.action_space(params), action)
        obs, moved, reward, terminated, truncated, info = self.env.step(
            key, state.env_state, action, params
        )
        terminated, truncated = jnp.asarray(terminated, bool), jnp.asarray(truncated, bool)
        state = ForeignState(
            moved, info["final_observation"], obs, terminated | truncated, truncated
        )
        ending = "terminated", "truncated", "final_observation"
        info = {name: x for name, x in info.items() if name not in ending}
        reward = jnp.where(invalid, jnp.nan, reward).astype(jnp.float32)
        return state, reward, terminated | invalid, info | {"invalid_action": invalid}

    @partial(jax.jit, static_argnames="self")
    def step(self, key: Array, state: ForeignState, action: Any, params: Any = None) -> Step:
        """Step with a single reset if the env uses gymnax's own `step` and time limit.

        The general path samples a second reset in `restart`, because gymnax does not end an episode
        on an invalid action. This path instead sets the time to the limit after such an action.
        """
        methods = "step", "is_truncated"
        if any(
            getattr(type(self.env), x, None) is not getattr(GymnaxEnvironment, x) for x in methods
        ):
            return super().step(key, state, action, params)
        params, inner = self._resolve(params), state.env_state
        action, invalid = sanitise(self.action_space(params), action)
        time = jnp.where(invalid, params.max_steps_in_episode, inner.time)
        time = time.astype(jnp.result_type(inner.time))
        obs, moved, reward, terminated, truncated, info = self.env.step(
            key, inner.replace(time=time), action, params
        )
        terminated, truncated = jnp.asarray(terminated, bool) | invalid, truncated & ~invalid
        reward, no = jnp.where(invalid, jnp.nan, reward).astype(jnp.float32), jnp.asarray(False)
        info = info | {"invalid_action": invalid, "terminated": terminated, "truncated": truncated}
        state = as_32_bit(ForeignState(moved, obs, obs, no, no))
        info["final_observation"] = as_32_bit(info["final_observation"])
        return state.obs, state, reward, terminated, truncated, info

    def get_obs(self, state: ForeignState, params: Any = None, key: Array | None = None) -> Any:
        return state.obs

    def is_truncated(self, state: ForeignState, params: Any) -> Array:
        return state.timed_out

    def state_features(self, state: ForeignState, params: Any) -> Array:
        raise InputError(
            f"a critic cannot see the state of {self.name}: gymnax's `step` discards the state "
            "that ends an episode, which a privileged critic needs to bootstrap at a truncation"
        )

    def check_params(self, params: Any) -> None:
        """gymnax has no rules for params."""

    def __deepcopy__(self, memo: Any) -> Self:
        # The env is immutable. A real copy would recompile, and copying a gymnax wrapper recurses
        # forever.
        return self

    def _resolve(self, params: Any) -> Any:
        return jax.tree.map(jnp.asarray, self._or_default(params))
