"""Treat several agents as one, for interfaces that have a single reward."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from jax import Array

from jaxwh.core.agents import for_each_agent
from jaxwh.core.environment import StepResult
from jaxwh.wrappers.base import Wrapper


@dataclasses.dataclass(frozen=True)
class TeamReward(Wrapper):
    """Presents a multi-agent env as a single-agent one, for a policy that controls all agents.

    The reward is the sum of the agents' rewards, which are in `info["agent_reward"]` [agents].

    Attributes:
        env: the multi-agent environment to wrap.
    """

    @property
    def agent_shape(self) -> tuple[int, ...]:
        return ()

    @property
    def outcomes(self) -> Mapping[str, str]:
        return {}

    @property
    def summed_info(self) -> tuple[str, ...]:
        return ()

    def reward_range(self, params: Any) -> tuple[float, float]:
        (low, high), agents = self.env.reward_range(params), math.prod(self.env.agent_shape)
        return agents * low, agents * high

    def advance(self, key: Array, state: Any, action: Any, params: Any) -> StepResult:
        state, reward, terminated, info = self.env.advance_and_restart_agents(
            key, state, action, params
        )
        totals = {"task_reward": info["task_reward"].sum()} if "task_reward" in info else {}
        return state, reward.sum(), terminated, info | totals | {"agent_reward": reward}

    def _action_mask(self, obs: Any) -> Array:
        return for_each_agent(self.env, self._inner_mask)(obs)


def as_one_agent(env: Any) -> Any:
    """Wrap a multi-agent env in `TeamReward`, and return any other env unchanged."""
    return TeamReward(env) if env.agent_shape else env
