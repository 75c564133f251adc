"""A fleet as a PettingZoo `ParallelEnv`."""

import copy
import functools
from collections.abc import Mapping
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from jaxwh.adapters import host
from jaxwh.adapters.gymnasium_env import GymnasiumEnv
from jaxwh.adapters.values import info_row, row
from jaxwh.core.agents import one_agents_space
from jaxwh.core.errors import InputError
from jaxwh.core.extras import needs_extra
from jaxwh.core.spaces import flatten, to_gymnasium

with needs_extra("PettingZooEnv", "PettingZoo", "pettingzoo"):
    from pettingzoo import ParallelEnv


class PettingZooEnv(ParallelEnv):
    """A multi-agent environment with PettingZoo's parallel API.

    PettingZoo cannot bring an agent back once it has terminated, but a robot keeps working. So all
    agents stay until the time limit, and `infos[agent]["agent_terminated"]` marks a trip's end.

    Args:
        env: A multi-agent environment, or its id.
        params: Its params, or None for the defaults.
        render_mode: None, `"rgb_array"` or `"human"`.
        **settings: With an id, the options and params that `jaxwh.make` takes.
    """

    def __init__(
        self, env: Any, params: Any = None, *, render_mode: str | None = None, **settings: Any
    ) -> None:
        self.jax_env, params = host.resolve_agents(env, params, settings)
        self._obs: Any = None  # the latest observations of all the agents
        self._single = GymnasiumEnv(self.jax_env, params, render_mode=render_mode)
        self.metadata = self._single.metadata | {"name": self.jax_env.name}
        self.render_mode = render_mode
        self.possible_agents, self.agents = host.agent_names(self.jax_env), list[str]()
        # Each agent gets its own copy of a space, because a space has its own random stream.
        self.observation_spaces, self.action_spaces = (
            {agent: copy.deepcopy(space) for agent in self.possible_agents}
            for both in (self.jax_env.observation_space(params), self.jax_env.action_space(params))
            for space in [to_gymnasium(one_agents_space(self.jax_env, both))]
        )

    def observation_space(self, agent: str) -> Any:
        """Return the observation space of `agent`."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        """Return the action space of `agent`."""
        return self.action_spaces[agent]

    @functools.cached_property
    def state_space(self) -> gymnasium.spaces.Box:
        """The space of `state()`."""
        env, params = self.jax_env, self._single.params
        like = jax.eval_shape(env.reset, jax.random.key(0), params)
        shape = jax.eval_shape(functools.partial(_global_state, env), *like, params).shape
        return gymnasium.spaces.Box(-np.inf, np.inf, shape, np.float32)

    def state(self) -> np.ndarray:
        """Return the global state, for a centralized critic.

        Returns:
            float32 [n]: each agent's flattened observation, in the order of `possible_agents`, and
            then the environment's `state_features`, which jaxwh's privileged critic sees.
        """
        state = self._single.state  # raises if `reset` has not been called yet
        return np.array(_global_state(self.jax_env, self._obs, state, self._single.params))

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        """Start an episode, from `seed` if given, and return each agent's observation and info.

        `options` are ignored, as PettingZoo's API test requires.
        """
        obs, _ = self._single.reset(seed=seed)
        self.agents, self._obs = list(self.possible_agents), copy.deepcopy(obs)
        return self._by_agent(obs), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        """Step all the agents.

        Args:
            actions: an action for each agent in `agents`, by its name.

        Returns:
            The observations, rewards, terminations, truncations and infos, each as a dict by agent.
        """
        if not self.agents:
            raise InputError("no agent is live; call reset first")
        if actions.keys() != set(self.agents):
            raise InputError(f"expected an action for each of {self.agents}, got {list(actions)}")
        stacked = jax.tree.map(
            lambda *each: np.stack(each),
            *(actions[agent] for agent in self.agents),
            is_leaf=lambda x: isinstance(x, list | tuple),
        )
        obs, _, terminated, truncated, info = self._single.step(stacked)
        self._obs = copy.deepcopy(obs)  # the caller may modify the returned arrays
        rewards = dict(zip(self.agents, info.pop("agent_reward").tolist(), strict=True))
        shared = {name: info.pop(name) for name in list(info) if not np.ndim(info[name])}
        infos = {agent: shared | info_row(info, i) for i, agent in enumerate(self.agents)}
        endings = dict.fromkeys(self.agents, terminated), dict.fromkeys(self.agents, truncated)
        self.agents = [] if terminated or truncated else self.agents
        return self._by_agent(obs), rewards, *endings, infos

    def render(self) -> Any:
        """Return a frame, uint8 [height, width, 3], in the mode `"rgb_array"`."""
        return self._single.render()

    def close(self) -> None:
        """Close the window, if there is one."""
        self._single.close()

    def _by_agent(self, tree: Any) -> dict[str, Any]:
        return {agent: row(tree, i) for i, agent in enumerate(self.possible_agents)}


@jax.jit(static_argnums=0)
def _global_state(env: Any, obs: Any, state: Any, params: Any) -> jax.Array:
    seen = flatten(one_agents_space(env, env.observation_space(env.default_params)), obs)
    return jnp.append(seen, env.state_features(state, params)).astype(jnp.float32)
