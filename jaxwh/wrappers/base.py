"""The base classes of wrappers, and functions that unwrap a state or a policy."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
from flax import struct
from jax import Array

from jaxwh.core.agents import SharedPolicy, for_each_agent, forget, one_agents_policy
from jaxwh.core.delegation import Delegating
from jaxwh.core.environment import Environment, Info, StepResult
from jaxwh.core.foreign import as_environment
from jaxwh.core.masks import has_action_mask
from jaxwh.core.policy import MemoryPolicy, Policy, with_memory
from jaxwh.core.reprs import Node
from jaxwh.core.trees import HoldsEnvState


@dataclasses.dataclass(frozen=True)
class Wrapper(Delegating, Environment):
    """The base class of wrappers, which forwards everything to `env`.

    A subclass is a frozen dataclass, and overrides what it changes.

    Attributes:
        env: the environment to wrap, from jaxwh or gymnax.
    """

    env: Environment

    def __post_init__(self) -> None:
        object.__setattr__(self, "env", as_environment(self.env))

    def inner_state(self, state: Any) -> Any:
        """Return the wrapped environment's state, given this wrapper's `state`."""
        return state

    def inner_params(self, state: Any, params: Any) -> Any:
        """Return the wrapped environment's params, given this wrapper's `state` and `params`."""
        return params

    def inner_policy(self, policy: MemoryPolicy, agents: tuple[int, ...] = ()) -> MemoryPolicy:
        """Move this wrapper's work into a policy.

        Args:
            policy: A policy for this wrapper.
            agents: The agent axis of the policy's observations and actions. It is `agent_shape` for
                a policy that controls all the agents, and `()` for one that controls a single one.

        Returns:
            A policy that does in the wrapped environment what `policy` does in this one.
        """
        return policy

    @property
    def action_mask(self) -> Callable[[Any], Array]:
        """The wrapped environment's `action_mask`, as a function of this wrapper's observation.

        The attribute is absent if that environment has no mask. A subclass that changes the
        observation has a mask only if it defines `action_mask(obs)` itself.
        """
        kind = type(self)
        is_lost = kind.get_obs is not Wrapper.get_obs and kind._action_mask is Wrapper._action_mask
        if is_lost or not has_action_mask(self.env):
            raise AttributeError(f"{kind.__name__} of {self.name} has no action_mask")
        return self._action_mask

    def _action_mask(self, obs: Any) -> Array:
        return self._inner_mask(obs)

    def _inner_mask(self, inner_obs: Any) -> Array:
        return self.env.action_mask(inner_obs)

    def initial_state(self, key: Array, params: Any) -> Any:
        return self.env.initial_state(key, params)

    def restart(self, key: Array, state: Any, params: Any) -> Any:
        return self.env.restart(key, state, params)

    def advance(self, key: Array, state: Any, action: Any, params: Any) -> StepResult:
        return self.env.advance(key, state, action, params)

    def restart_agents(self, key: Array, state: Any, params: Any) -> Any:
        inner, params = self._inner(state, params)
        restarted = self.env.restart_agents(key, inner, params)
        return restarted if inner is state else state.replace(env_state=restarted)

    def get_obs(self, state: Any, params: Any = None, key: Array | None = None) -> Any:
        return self.env.get_obs(*self._inner(state, params), key)

    def is_truncated(self, state: Any, params: Any) -> Array:
        """Return a scalar bool: whether `state` has reached the time limit under `params`."""
        return self.env.is_truncated(*self._inner(state, params))

    def state_info(self, state: Any, params: Any) -> Info:
        return self.env.state_info(*self._inner(state, params))

    def reward_range(self, params: Any) -> tuple[float, float]:
        return self.env.reward_range(params)

    def step_seconds(self, params: Any) -> float | None:
        seconds = self.env.step_seconds(params)
        return seconds and seconds * self.steps_per_action / self.env.steps_per_action

    def potential(self, state: Any, params: Any) -> Array:
        return self.env.potential(*self._inner(state, params))

    def costs(self, before: Any, after: Any, info: Info, params: Any) -> dict[str, Array]:
        inner, params = self._inner(before, params)
        return self.env.costs(inner, self.inner_state(after), info, params)

    def state_features(self, state: Any, params: Any) -> Array:
        return self.env.state_features(*self._inner(state, params))

    def check_params(self, params: Any) -> None:
        self.env.check_params(params)

    def with_transition_gradients(self) -> Self:
        env = self.env.with_transition_gradients()
        return dataclasses.replace(self, env=env)

    @property
    def supports_transition_gradients(self) -> bool:
        """Whether the wrapped environment can be differentiated through its steps."""
        return self.env.supports_transition_gradients

    @property
    def transition_gradients_enabled(self) -> bool:
        """Whether gradients flow through the wrapped environment's steps."""
        return self.env.transition_gradients_enabled

    @property
    def solved_score(self) -> float | None:
        return self.env.solved_score

    @property
    def outcomes(self) -> Mapping[str, str]:
        return self.env.outcomes

    @property
    def summed_info(self) -> tuple[str, ...]:
        return self.env.summed_info

    @property
    def steps_per_action(self) -> int:
        return self.env.steps_per_action

    @property
    def agent_shape(self) -> tuple[int, ...]:
        return self.env.agent_shape

    @property
    def unwrapped(self) -> Environment:
        return self.env.unwrapped

    def _inner(self, state: Any, params: Any) -> tuple[Any, Any]:
        return self.inner_state(state), self.inner_params(state, params)

    def _resolve(self, params: Any) -> Any:
        return self.env._resolve(params)


@dataclasses.dataclass(frozen=True)
class ObservationWrapper(Wrapper):
    """Transforms each observation. A subclass implements `show` and `observation_space`."""

    def show(self, obs: Any) -> Any:
        """Transform `obs`, one agent's observation of the wrapped environment, and return it."""
        raise NotImplementedError

    def get_obs(self, state: Any, params: Any = None, key: Array | None = None) -> Any:
        return for_each_agent(self, self.show)(self.env.get_obs(state, params, key))

    def inner_policy(self, policy: MemoryPolicy, agents: tuple[int, ...] = ()) -> MemoryPolicy:
        return ObservationMappedPolicy(policy, _ObservationMap(self, agents))


@dataclasses.dataclass(frozen=True)
class _ObservationMap:
    """`env.show`, in a form that compares equal for equal envs, so that jit compiles it once."""

    env: ObservationWrapper
    agents: tuple[int, ...]

    def __call__(self, obs: Any) -> Any:
        return (jax.vmap(self.env.show) if self.agents else self.env.show)(obs)


class ObservationMappedPolicy(struct.PyTreeNode):
    """A `MemoryPolicy` that applies the function `show` to each observation for `policy`."""

    policy: MemoryPolicy
    show: Any = struct.field(pytree_node=False)

    def init(self, key: Array) -> Any:
        return self.policy.init(key)

    def act(self, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        return self.policy.act(key, memory, self.show(obs))

    def forget(self, key: Array, memory: Any, info: Info) -> Any:
        return forget(self.policy, key, memory, info)


class WrapperState(HoldsEnvState, Node):
    """The state of a `StatefulWrapper`."""

    env_state: Any
    kept: Any  # the wrapper's own part; checkpoints store it under this name


@dataclasses.dataclass(frozen=True)
class StatefulWrapper(Wrapper):
    """A wrapper with its own state, which is reset for each episode and updated by `advance`."""

    def initial_wrapper_state(self) -> Any:
        """Return the wrapper's own state at the start of an episode."""
        raise NotImplementedError

    def inner_state(self, state: WrapperState) -> Any:
        return state.env_state

    def initial_state(self, key: Array, params: Any) -> WrapperState:
        return WrapperState(self.env.initial_state(key, params), self.initial_wrapper_state())

    def restart(self, key: Array, state: WrapperState, params: Any) -> WrapperState:
        return WrapperState(
            self.env.restart(key, state.env_state, params), self.initial_wrapper_state()
        )


def unwrap_state(env: Environment, state: Any, params: Any) -> tuple[Any, Any]:
    """Return the state and params of `env.unwrapped`, given the `state` and `params` of `env`."""
    while isinstance(env, Wrapper):
        (state, params), env = env._inner(state, params), env.env
    return state, params


def unwrap_policy(env: Environment, policy: Policy, inner: Any = None) -> MemoryPolicy:
    """Turn a policy for a wrapped environment into one that does the wrappers' work itself.

    If you write your own loop for a fleet, call the result's `forget(key, memory, info)` after each
    step, so that a robot's frame stack and repeated action restart with its next trip.

    Args:
        env: The wrapped environment.
        policy: A policy for `env`, as `evaluate` takes it. With several agents, it is either made
            by `shared_policy` or controls all of them at once.
        inner: The environment within `env` at which to stop. The default is `env.unwrapped`.

    Returns:
        A policy for `inner`. Its recurrent state holds any stacked frames and repeated action.
    """
    result, shared = with_memory(one_agents_policy(policy)), isinstance(policy, SharedPolicy)
    while isinstance(env, Wrapper) and env is not inner:
        result, env = env.inner_policy(result, () if shared else env.agent_shape), env.env
    return policy.replace(policy=result) if isinstance(policy, SharedPolicy) else result
