"""A fleet as a JaxMARL `MultiAgentEnv`."""

import contextlib
import io
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.adapters import host
from jaxwh.core.agents import agent_done
from jaxwh.core.errors import InputError
from jaxwh.core.extras import needs_extra
from jaxwh.core.spaces.flat import flatten_space
from jaxwh.core.spaces.kinds import Box, Discrete, Space
from jaxwh.core.trees import select
from jaxwh.learners.types import Spaces
from jaxwh.wrappers import Flatten

# JaxMARL prints messages when it is imported.
with needs_extra("JaxMARLEnv", "JaxMARL", "jaxmarl"), contextlib.redirect_stdout(io.StringIO()):
    from jaxmarl.environments import MultiAgentEnv, spaces

Step = tuple[dict[str, Array], Any, dict[str, Array], dict[str, Array], dict[str, Array]]


class JaxMARLEnv(MultiAgentEnv):
    """A multi-agent environment with JaxMARL's API.

    Each observation is flattened to one vector, as JaxMARL's trainers expect. `dones[agent]` marks
    the end of that agent's own episode, and `dones["__all__"]` that of the whole environment's.
    Each entry of `info` is [agents], and `info["truncated"]` distinguishes a time limit from a
    termination.

    Args:
        env: a multi-agent environment, or its id.
        params: its params, or None for the defaults.
        **settings: with an id, the options and params that `jaxwh.make` takes.
    """

    def __init__(self, env: Any, params: Any = None, **settings: Any) -> None:
        env, self.params = host.resolve_agents(env, params, settings)
        super().__init__(*env.agent_shape)
        self.jax_env, self.agents = Flatten(env), host.agent_names(env)
        observation, action = Spaces.of(env, self.params)
        self.observation_spaces, self.action_spaces = (
            dict.fromkeys(self.agents, _to_jaxmarl(space))
            for space in (flatten_space(observation), action)
        )

    @property
    def name(self) -> str:
        """The name of the wrapped environment."""
        return self.jax_env.name

    @property
    def agent_classes(self) -> dict[str, list[str]]:
        """The agents' names by kind. All are of the one kind `"robots"`."""
        return {"robots": self.agents}

    @partial(jax.jit, static_argnums=0)
    def reset(self, key: Array) -> tuple[dict[str, Array], Any]:
        """Start an episode from a random `key`, and return the observations and the state."""
        obs, state = self.jax_env.reset(key, self.params)
        return self._by_agent(obs), state

    @partial(jax.jit, static_argnums=0)
    def step(self, key: Array, state: Any, actions: Any, reset_state: Any = None) -> Step:
        """Take a step, and start a new episode if this one ends.

        Args:
            key: a new random key.
            state: the state before the step.
            actions: each agent's action, by its name.
            reset_state: the state in which a new episode starts. By default it is sampled.

        Returns:
            `(obs, state, rewards, dones, info)`. `obs`, `rewards` and `dones` are dicts by agent.
        """
        if reset_state is None:
            return self._result(*self.jax_env.step(key, state, self._stacked(actions), self.params))
        obs, state, rewards, dones, info = self.step_env(key, state, actions)
        fresh = self.get_obs(reset_state), reset_state
        return *select(dones["__all__"], fresh, (obs, state)), rewards, dones, info

    def step_env(self, key: Array, state: Any, actions: Any) -> Step:
        """Return what `step` does for `key`, `state` and `actions`, but without auto-reset."""
        env, params = self.jax_env, self.params
        obs, state, reward, terminated, info = env.step_env(
            key, state, self._stacked(actions), params
        )
        return self._result(obs, state, reward, terminated, env.is_truncated(state, params), info)

    def get_obs(self, state: Any) -> dict[str, Array]:
        """Return each agent's observation of `state` as a float32 vector, by the agent's name."""
        return self._by_agent(self.jax_env.get_obs(state, self.params))

    def _result(
        self, obs: Array, state: Any, reward: Array, terminated: Array, truncated: Array, info: Any
    ) -> Step:
        over = terminated | truncated
        dones = self._by_agent(agent_done(info) | over) | {"__all__": over}
        info = info | {"terminated": agent_done(info) | terminated, "truncated": truncated}
        info.pop("final_observation", None)
        info = {name: jnp.broadcast_to(x, self.num_agents) for name, x in info.items()}
        return self._by_agent(obs), state, self._by_agent(reward), dones, info

    def _stacked(self, actions: Any) -> Array:
        return jnp.stack([jnp.asarray(actions[agent]) for agent in self.agents])

    def _by_agent(self, rows: Array) -> dict[str, Array]:
        return dict(zip(self.agents, rows, strict=True))


def _to_jaxmarl(space: Space) -> Any:
    if isinstance(space, Discrete):
        return spaces.Discrete(space.n)
    if not isinstance(space, Box):
        raise InputError(f"JaxMARLEnv takes agents that act in a Box or a Discrete, not {space!r}")
    return spaces.Box(space.low, space.high, space.shape)
