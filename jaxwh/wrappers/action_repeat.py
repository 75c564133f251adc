"""Repeat each action for several steps."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxwh.core import random
from jaxwh.core.agents import SharedPolicy, agent_done, forget, one_agents_policy, one_agents_space
from jaxwh.core.environment import Info, StepResult
from jaxwh.core.errors import check_count
from jaxwh.core.info import simulator_steps, summed_entries
from jaxwh.core.masks import has_action_mask, is_allowed
from jaxwh.core.policy import MemoryPolicy
from jaxwh.core.spaces.parts import map_parts
from jaxwh.core.sparse import Gathering, sparse_cond
from jaxwh.core.trees import select, zeros_from
from jaxwh.wrappers.base import Wrapper

# In a batch of at least `min_batch`, a costly policy runs only for the environments that need a new
# action. It runs on 1 / `passes` of the batch at a time.
_GATHERING = Gathering(min_batch=64, passes=8)


@dataclasses.dataclass(frozen=True)
class ActionRepeat(Wrapper):
    """Repeats each action for several steps of `env`, stopping early if the episode ends.

    Only the last step is observed. Rewards are summed, and so are the env's `summed_info` entries.
    `info["steps"]` is the number of simulator steps taken, which is also what the time limit
    counts. The rest of `info` comes from the last step.

    Attributes:
        env: the environment to wrap.
        repeat: the number of steps of `env` for each action, from 1 to 1,000.
        mask_actions: whether it also stops once the `action_mask` of `env`, if there is one, no
            longer allows the action.
    """

    repeat: int
    mask_actions: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("action_repeat", self.repeat, high=1000)

    @property
    def steps_per_action(self) -> int:
        return self.repeat * self.env.steps_per_action

    def reward_range(self, params: Any) -> tuple[float, float]:
        low, high = self.env.reward_range(params)
        return min(low, self.repeat * low), max(high, self.repeat * high)

    def advance(self, key: Array, state: Any, action: Any, params: Any) -> StepResult:
        @jax.jit  # so that it is traced once, for its shapes and for the loop
        def one_step(key: Array, state: Any) -> StepResult:
            state, reward, terminated, info = self.env.advance(key, state, action, params)
            steps = jnp.asarray(simulator_steps(self.env, info), jnp.int32)
            return (
                state,
                reward,
                terminated,
                info | summed_entries(self.env, info, self.agent_shape) | {"steps": steps},
            )

        summed = "steps", "task_reward", *self.env.summed_info

        def hold(carry: tuple[Array, StepResult], index: Array) -> tuple[Any, None]:
            over, before = carry
            state, reward, terminated, info = one_step(random.fold_in(key, index), before[0])
            sums: Info = {name: before[3][name] + info[name] for name in summed if name in info}
            after = select(over, before, (state, before[1] + reward, terminated, info | sums))
            over = over | terminated | self.env.is_truncated(state, params)
            if self._stops_at_mask:  # `step` senses with this key too, and so sees the same mask
                over |= ~is_allowed(self.env, self.env.sense(key, state, params), action)
            return (over, after), None

        start = jnp.asarray(False), (state, *zeros_from(one_step, key, state)[1:])
        (_, result), _ = jax.lax.scan(hold, start, jnp.arange(self.repeat))
        return result

    def inner_policy(self, policy: MemoryPolicy, agents: tuple[int, ...] = ()) -> MemoryPolicy:
        return _ActionRepeatPolicy(policy, self, agents)

    @property
    def _stops_at_mask(self) -> bool:
        return self.mask_actions and has_action_mask(self.env)


def split_action_repeat(policy: MemoryPolicy) -> tuple[MemoryPolicy, int]:
    """Remove the action repeat from a policy.

    Args:
        policy: A result of `unwrap_policy`.

    Returns:
        One agent's policy that decides on every call, and the steps between its decisions.
    """
    policy = one_agents_policy(policy)
    return (
        (policy.policy, policy.env.repeat)
        if isinstance(policy, _ActionRepeatPolicy)
        else (policy, 1)
    )


def wrap_inside_action_repeat(policy: MemoryPolicy, wrap: Callable[[Any], MemoryPolicy]) -> Any:
    """Return `policy` with `wrap` applied inside any `SharedPolicy` or action repeat."""
    if isinstance(policy, SharedPolicy | _ActionRepeatPolicy):
        return policy.replace(policy=wrap_inside_action_repeat(policy.policy, wrap))
    return wrap(policy)


@jax.jit  # so that it is traced once, and not for each of `sparse_cond`'s branches
def _decide(policy: MemoryPolicy, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
    return policy.act(key, memory, obs)


class _ActionRepeatPolicy(struct.PyTreeNode):
    """Decides on every `repeat`-th step of an episode, and repeats that action in between.

    If it controls several agents, one that starts a new episode in between gets a new action at
    once, because an action must not carry over from one episode to the next. It also decides
    early if the wrapper would stop at the action mask.
    """

    policy: MemoryPolicy
    env: ActionRepeat = struct.field(pytree_node=False)
    agents: tuple[int, ...] = struct.field(pytree_node=False)

    def init(self, key: Array) -> Any:
        blank = map_parts(lambda part: jnp.zeros(part.shape, part.dtype), self._space)
        return jnp.int32(0), self._none_restarted(), blank, self.policy.init(key)

    def act(self, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        phase, restarted, held, inner = memory
        # A costly policy controls a single robot, so there is no agent axis or action mask.
        if getattr(self.policy, "is_costly", False):
            args = self.policy, key, inner, obs
            decided = sparse_cond(phase == 0, _decide, args, (held, inner), *_GATHERING)
            return decided[0], ((phase + 1) % self.env.repeat, restarted, *decided)
        action, updated = self.policy.act(key, inner, obs)
        action = map_parts(lambda part, x: jnp.asarray(x, part.dtype), self._space, action)
        held = select(restarted, action, held) if self.agents else held
        if self.env._stops_at_mask:
            phase = jnp.where(is_allowed(self.env, obs, held), phase, 0)
        held, inner = select(phase == 0, (action, updated), (held, inner))
        return held, ((phase + 1) % self.env.repeat, self._none_restarted(), held, inner)

    def forget(self, key: Array, memory: Any, info: Info) -> Any:
        if not self.agents:
            return memory
        phase, _, held, inner = memory
        return phase, agent_done(info), held, forget(self.policy, key, inner, info)

    def _none_restarted(self) -> Array | None:
        return jnp.zeros(self.agents, bool) if self.agents else None

    @property
    def _space(self) -> Any:
        space = self.env.action_space(self.env.default_params)
        return space if self.agents else one_agents_space(self.env, space)
