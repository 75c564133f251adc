"""Present the agents of parallel environments as one batch, for a single-agent learner."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.batch.vector import VectorEnv, VectorState
from jaxwh.core import random
from jaxwh.core.agents import AGENT_TERMINATED, agent_done, agent_shape
from jaxwh.core.environment import Step
from jaxwh.core.info import simulator_steps
from jaxwh.core.trees import merge_leading_axes

_AGENTS = 0xFFFF_FFFD  # the counter that derives an agent's random stream from its environment's


@dataclasses.dataclass(frozen=True)
class AgentBatch:
    """`VectorEnv`'s interface with a row for each agent: [num_envs x agents, ...].

    The end of an agent's own episode is a termination. So is each step that the agent spends
    between episodes. Such a step has zero reward and therefore zero value, so learners need no mask
    for it, and the agent's recurrent state is fresh when it resumes. Params are still per
    environment.
    """

    envs: VectorEnv

    has_agent_axis = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self.envs, name)

    @property
    def shard(self) -> "AgentBatch":
        return AgentBatch(self.envs.shard)

    def reset(self, key: Array, params: Any = None) -> tuple[Any, VectorState]:
        obs, state = self.envs.reset(key, params)
        return merge_leading_axes(obs), self._with_streams(state)

    def step(self, state: VectorState, actions: Any, params: Any = None) -> Step:
        """Step every agent. `info` keeps only the entries that training and scoring read."""
        env, shape = self.env, self._shape
        actions = jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), actions)
        obs, moved, reward, terminated, truncated, info = self.envs.step(
            state.env_state, actions, params
        )

        def for_each(value: Any) -> Array:
            return jnp.broadcast_to(jnp.reshape(value, (-1, 1)), shape)

        own = {"final_observation", "task_reward", AGENT_TERMINATED}
        own |= {*env.outcomes.values(), *env.summed_info}
        kept = {name: x for name, x in info.items() if name in own}
        kept["steps"] = for_each(simulator_steps(env, info))
        ending = for_each(terminated) | agent_done(info), for_each(truncated)
        obs, reward, ending, kept = merge_leading_axes((obs, reward, ending, kept))
        return obs, self._with_streams(moved), reward, ending[0], ending[1], kept

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.num_envs, *agent_shape(self.env)

    def _with_streams(self, state: VectorState) -> VectorState:
        high, low = (words[:, None] for words in state.streams)
        streams = random.threefry((high, low), (jnp.uint32(_AGENTS), jnp.arange(self._shape[1])))
        return VectorState(state, merge_leading_axes(streams))
