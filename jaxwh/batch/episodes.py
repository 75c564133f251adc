"""Score episodes by the task's own reward and simulator steps, whatever wrappers are applied."""

import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core.agents import AGENT_TERMINATED, agent_shape
from jaxwh.core.environment import Info
from jaxwh.core.info import simulator_steps, summed_entries

TIMEOUT_RATE = "timeout_rate"
MAX_EPISODES = 1_000_000


class EpisodeStats(NamedTuple):
    """Sums over each environment's episode so far, and over its agents.

    Every leaf is [num_envs].
    """

    reward: Any  # float32, the task's own reward
    steps: Any  # int32, simulator steps
    info: dict[str, Array]  # float32, one for each key in the env's `summed_info`
    # With several agents: int32 counts of the agents' episodes, by the name of the outcome's rate.
    outcomes: dict[str, Array] | None = None

    @classmethod
    def zeros(cls, env: Any, num_envs: int, several_agents: bool = False) -> Self:
        zeros, counts = jnp.zeros(num_envs, jnp.float32), jnp.zeros(num_envs, jnp.int32)
        info = dict.fromkeys(getattr(env, "summed_info", ()), zeros)
        outcomes = dict.fromkeys(env.outcomes, counts) if several_agents else None
        return cls(zeros, counts, info, outcomes)

    def add(self, env: Any, reward: Array, info: Info) -> "EpisodeStats":
        """Count one step. A wrapper that shapes the reward keeps the task's own in `info`."""

        def plus(total: Array, amount: Array) -> Array:
            return total + (amount.sum(1, dtype=total.dtype) if amount.ndim > 1 else amount)

        reward = info.get("task_reward", reward).astype(jnp.float32)
        entries = summed_entries(env, info, reward.shape)
        return EpisodeStats(
            plus(self.reward, reward),
            self.steps + simulator_steps(env, info),
            {name: plus(self.info[name], x) for name, x in entries.items()},
            self.outcomes and {k: plus(x, info[env.outcomes[k]]) for k, x in self.outcomes.items()},
        )


def episode_scores(env: Any, step: Any) -> dict[str, Array]:
    """Return the scores of the episodes that a `Transition` ends, keyed by the name of their mean.

    With several agents, an outcome's entry is a count, and there is no entry for timeouts.
    """
    endings = step.episode.outcomes
    if endings is None:
        endings = {rate: step.info[key] for rate, key in getattr(env, "outcomes", {}).items()}
        endings[TIMEOUT_RATE] = step.truncated & ~step.terminated
    return {
        "mean_return": step.episode.reward,
        "mean_length": step.episode.steps,
        **endings,
        **{f"info/{name}": total for name, total in step.episode.info.items()},
    }


def finished_episodes(env: Any, rollout: Any) -> Array:
    """Return bool [time, num_envs]: the steps of a training rollout whose episodes are scored.

    With several agents, the scored steps are the ones that end an agent's own episode.
    """
    return rollout.info[AGENT_TERMINATED] if agent_shape(env) else rollout.ended


def ending_rates(env: Any) -> list[str]:
    """The names of the scores that say how episodes end."""
    return [*getattr(env, "outcomes", {}), *([] if agent_shape(env) else [TIMEOUT_RATE])]


def has_nan(obs: Any, num_envs: int) -> Array:
    """Return bool [num_envs]: whether each environment's observation contains a NaN."""
    floats = [x for x in jax.tree.leaves(obs) if jnp.issubdtype(x.dtype, jnp.floating)]
    found = [jnp.isnan(x).reshape(num_envs, -1).any(1) for x in floats]
    return functools.reduce(jnp.logical_or, found, jnp.zeros(num_envs, bool))
