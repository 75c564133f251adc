"""Stack the latest observations."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.dtypes import canonicalize_dtype

from jaxwh.core import spaces
from jaxwh.core.agents import agent_done, all_agents_space, for_each_agent, forget, one_agents_space
from jaxwh.core.environment import Info, Step, StepResult
from jaxwh.core.errors import check_count
from jaxwh.core.policy import MemoryPolicy
from jaxwh.core.reprs import Node
from jaxwh.core.spaces.parts import assemble, bounds, map_parts
from jaxwh.core.trees import HoldsEnvState, select, zeros_from
from jaxwh.wrappers.base import Wrapper


class StackState(HoldsEnvState, Node):
    """The state of a `FrameStack`."""

    env_state: Any
    frames: Any  # every leaf [num_frames, ...], oldest first, after any axis of agents


@dataclasses.dataclass(frozen=True)
class FrameStack(Wrapper):
    """Stacks the latest observations along a new leading axis of each array, oldest first.

    An episode starts with its first observation repeated.

    Attributes:
        env: the environment to wrap.
        num_frames: the number of observations in the stack, from 1 to 256.
        differences: whether to replace each older frame with the newest frame minus it, in float32.
            The information is the same, but motion is no longer a small difference between two
            large inputs, so a normaliser can scale it up.
    """

    num_frames: int
    differences: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("frame_stack", self.num_frames, high=256)

    def inner_state(self, state: StackState) -> Any:
        return state.env_state

    def inner_policy(self, policy: MemoryPolicy, agents: tuple[int, ...] = ()) -> MemoryPolicy:
        return _FrameStackPolicy(policy, self, agents)

    def initial_state(self, key: Array, params: Any) -> StackState:
        obs, state = self.env.reset_env(key, params)
        return StackState(state, self._filled(obs))

    def restart(self, key: Array, state: StackState, params: Any) -> StackState:
        fresh = self.env.restart(key, state.env_state, params)
        return StackState(fresh, self._filled(self.env.sense(key, fresh, params)))

    def advance(self, key: Array, state: StackState, action: Any, params: Any) -> StepResult:
        obs, moved, reward, terminated, info = self.env.step_env(
            key, state.env_state, action, params
        )
        return StackState(moved, self._pushed(state.frames, obs, info)), reward, terminated, info

    def restart_agents(self, key: Array, state: StackState, params: Any) -> StackState:
        """Return `state` unchanged, ignoring `key` and `params`.

        `advance` has already restarted the agents in order to observe them.
        """
        return state

    @partial(jax.jit, static_argnames="self")
    def step(self, key: Array, state: StackState, action: Any, params: Any = None) -> Step:
        """Take a step as `Environment.step` does, but observe once instead of twice.

        Args:
            key: a new random key.
            state: the state before the step.
            action: an action in the shape of `action_space`.
            params: the env's params, by default `default_params`.

        Returns:
            `(obs, state, reward, terminated, truncated, info)`, with stacked observations.
        """
        obs, moved, reward, terminated, truncated, info = self.env.step(
            key, state.env_state, action, params
        )
        frames = select(
            terminated | truncated, self._filled(obs), self._pushed(state.frames, obs, info)
        )
        show = for_each_agent(self, self.show)
        info["final_observation"] = show(
            self._pushed(state.frames, info["final_observation"], info)
        )
        return show(frames), StackState(moved, frames), reward, terminated, truncated, info

    def get_obs(self, state: StackState, params: Any = None, key: Array | None = None) -> Any:
        return for_each_agent(self, self.show)(state.frames)

    def observation_space(self, params: Any = None) -> Any:
        space = one_agents_space(self, self.env.observation_space(params))
        return all_agents_space(self, assemble(map_parts(self._stacked, space)))

    def fill(self, obs: Any) -> Any:
        """Return the frames [num_frames, ...] at the start of an episode, given its first `obs`."""
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (self.num_frames, *x.shape)), obs)

    def show(self, frames: Any) -> Any:
        """Return one agent's observation, given its `frames` [num_frames, ...], oldest first."""

        def differences(stack: Array) -> Array:
            stack = stack.astype(jnp.float32)
            return jnp.concatenate([stack[-1:] - stack[:-1], stack[-1:]])

        return jax.tree.map(differences, frames) if self.differences else frames

    def _action_mask(self, obs: Any) -> Array:
        newest = jax.tree.map(lambda stack: stack[-1], obs)
        if self.differences:  # `show` cast every part to float32, so restore the dtypes
            space = self.env.observation_space(self.default_params)
            newest = map_parts(
                lambda part, x: x.astype(canonicalize_dtype(part.dtype)), space, newest
            )
        return self._inner_mask(newest)

    def _filled(self, obs: Any) -> Any:
        return for_each_agent(self, self.fill)(obs)

    def _pushed(self, frames: Any, obs: Any, info: Any) -> Any:
        frames = for_each_agent(self, _push)(frames, obs)
        return select(agent_done(info), self._filled(obs), frames) if self.agent_shape else frames

    def _stacked(self, part: Any) -> spaces.Box:
        shape, (low, high) = (self.num_frames, *part.shape), bounds(part)
        if not self.differences:
            return spaces.Box(low, high, shape, part.dtype)
        low, high = (jnp.full(shape, bound, jnp.float32) for bound in (low, high))
        span = (high - low)[:-1]
        return spaces.Box(low.at[:-1].set(-span), high.at[:-1].set(span), shape)


def _push(frames: Any, obs: Any) -> Any:
    return jax.tree.map(lambda stack, new: jnp.concatenate([stack[1:], new[None]]), frames, obs)


class _FrameStackPolicy(struct.PyTreeNode):
    """Keeps the frames in its recurrent state."""

    policy: MemoryPolicy
    env: FrameStack = struct.field(pytree_node=False)
    agents: tuple[int, ...] = struct.field(pytree_node=False)

    def init(self, key: Array) -> Any:
        frames = zeros_from(self.env.reset, key)[1].frames
        if self.agents != self.env.agent_shape:
            frames = jax.tree.map(lambda x: x[0], frames)
        return jnp.ones(self.agents, bool), frames, self.policy.init(key)

    def act(self, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        def stack(first: Array, frames: Any, obs: Any) -> tuple[Any, Any]:
            obs = jax.tree.map(lambda new, stack: jnp.asarray(new, stack.dtype), obs, frames)
            frames = select(first, self.env.fill(obs), _push(frames, obs))
            return frames, self.env.show(frames)

        first, frames, inner = memory
        frames, stacked = (jax.vmap(stack) if self.agents else stack)(first, frames, obs)
        action, inner = self.policy.act(key, inner, stacked)
        return action, (jnp.zeros(self.agents, bool), frames, inner)

    def forget(self, key: Array, memory: Any, info: Info) -> Any:
        if not self.agents:
            return memory
        first, frames, inner = memory
        return first | agent_done(info), frames, forget(self.policy, key, inner, info)
