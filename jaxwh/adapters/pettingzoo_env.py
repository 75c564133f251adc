"""A fleet as a PettingZoo `ParallelEnv`."""

import copy
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxwh.adapters import host
from jaxwh.adapters.gymnasium_env import GymnasiumEnv
from jaxwh.adapters.values import info_row, row
from jaxwh.core.agents import one_agents_space
from jaxwh.core.errors import InputError
from jaxwh.core.extras import needs_extra
from jaxwh.core.spaces import to_gymnasium

with needs_extra("PettingZooEnv", "PettingZoo", "pettingzoo"):
    from pettingzoo import ParallelEnv


class PettingZooEnv(ParallelEnv):
    """`env` is the id of an env with several agents, with `settings` as for `jaxwh.make`.

    PettingZoo cannot bring an agent back once it has terminated, and a robot's work goes on. So all
    stay until the time limit, and the end of a trip is `infos[agent]["agent_terminated"]`.
    """

    def __init__(
        self, env: Any, params: Any = None, *, render_mode: str | None = None, **settings: Any
    ) -> None:
        self.jax_env, params = host.resolve_agents(env, params, settings)
        self._team = GymnasiumEnv(self.jax_env, params, render_mode=render_mode)
        self.metadata = self._team.metadata | {"name": self.jax_env.name}
        self.render_mode = render_mode
        self.possible_agents, self.agents = host.agent_names(self.jax_env), list[str]()
        # A space each, since each has a random stream of its own.
        self.observation_spaces, self.action_spaces = (
            {agent: copy.deepcopy(space) for agent in self.possible_agents}
            for both in (self.jax_env.observation_space(params), self.jax_env.action_space(params))
            for space in [to_gymnasium(one_agents_space(self.jax_env, both))]
        )

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        """It has no `options`, and ignores any, as PettingZoo's checker requires."""
        obs, _ = self._team.reset(seed=seed)
        self.agents = list(self.possible_agents)
        return self._by_agent(obs), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        if not self.agents:
            raise InputError("no agent is live; call reset first")
        if actions.keys() != set(self.agents):
            raise InputError(f"expected an action for each of {self.agents}, got {list(actions)}")
        stacked = jax.tree.map(
            lambda *each: np.stack(each),
            *(actions[agent] for agent in self.agents),
            is_leaf=lambda x: isinstance(x, list | tuple),
        )
        obs, _, terminated, truncated, info = self._team.step(stacked)
        rewards = dict(zip(self.agents, info.pop("agent_reward").tolist(), strict=True))
        shared = {name: info.pop(name) for name in list(info) if not np.ndim(info[name])}
        infos = {agent: shared | info_row(info, i) for i, agent in enumerate(self.agents)}
        endings = dict.fromkeys(self.agents, terminated), dict.fromkeys(self.agents, truncated)
        self.agents = [] if terminated or truncated else self.agents
        return self._by_agent(obs), rewards, *endings, infos

    def render(self) -> Any:
        return self._team.render()

    def close(self) -> None:
        self._team.close()

    def _by_agent(self, tree: Any) -> dict[str, Any]:
        return {agent: row(tree, i) for i, agent in enumerate(self.possible_agents)}
