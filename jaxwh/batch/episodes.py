"""Score episodes in the task's own terms, whatever wrappers lie over it."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxwh.core.environment import Info
from jaxwh.core.info import simulator_steps, summed_entries

TIMEOUT_RATE = "timeout_rate"


class EpisodeStats(NamedTuple):
    """Sums over each instance's episode so far. Every leaf is [num_envs]."""

    reward: Array  # float32, of the task's own reward
    steps: Array  # int32, simulator steps
    info: dict[str, Array]  # float32, of each of the env's `summed_info`

    @classmethod
    def zeros(cls, env: Any, num_envs: int) -> Self:
        zeros = jnp.zeros(num_envs, jnp.float32)
        info = dict.fromkeys(getattr(env, "summed_info", ()), zeros)
        return cls(zeros, jnp.zeros(num_envs, jnp.int32), info)

    def add(self, env: Any, reward: Array, info: Info) -> "EpisodeStats":
        """Count one step. A wrapper that shapes the reward keeps the task's own in `info`."""
        reward = info.get("task_reward", reward).astype(jnp.float32)
        entries = summed_entries(env, info, self.steps.shape)
        sums = {name: self.info[name] + x for name, x in entries.items()}
        return EpisodeStats(self.reward + reward, self.steps + simulator_steps(env, info), sums)


def episode_scores(env: Any, step: Any) -> dict[str, Array]:
    """What each episode that a `Transition` ends adds to a mean, by the name of that mean."""
    flags = {rate: step.info[key] for rate, key in getattr(env, "outcomes", {}).items()}
    return {
        "mean_return": step.episode.reward,
        "mean_length": step.episode.steps,
        **flags,
        TIMEOUT_RATE: step.truncated & ~step.terminated,
        **{f"info/{name}": total for name, total in step.episode.info.items()},
    }


def ending_rates(env: Any) -> list[str]:
    """The names of the scores that say how episodes end."""
    return [*getattr(env, "outcomes", {}), TIMEOUT_RATE]
