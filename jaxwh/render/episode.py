"""Record one episode, its last state included, as NumPy arrays for a painter."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.batch.host_pool import episode_seed
from jaxwh.batch.recording import WatchedStep, joined, watch
from jaxwh.core.errors import InputError
from jaxwh.core.foreign import as_environment
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.policy import Policy

MAX_STEPS = 10_000


@dataclasses.dataclass(frozen=True, repr=False)
class Episode:
    """One recorded episode, as NumPy arrays."""

    length: int  # the number of steps in the episode
    states: Any  # the states of the unwrapped env, with every leaf [length + 1, ...]
    actions: Any  # the actions, with every leaf [length, ...]
    rewards: np.ndarray  # the reward of each step, [length]
    # how the episode ended: the outcome's key in `info`, "terminated" or "timed out"; it is ""
    # while the episode is still running
    ending: str
    info: dict[str, Any]  # the `info` of the last step
    params: Any = None  # the params of the unwrapped env during the episode

    def __repr__(self) -> str:
        return (
            f"<{self.length:,} steps, {self.ending or 'running'}, return {self.rewards.sum():.5g}>"
        )

    def state(self, index: int) -> Any:
        """Return the env's state after `index` steps."""
        return jax.tree.map(lambda leaf: leaf[index], self.states)


def record(env: Any, params: Any, policy: Policy, key: Array, number: int = 0) -> Episode:
    """Record the episode with index `number` among those that `evaluate` scores with `key`."""
    limit = int(params.max_steps_in_episode)
    chunks = watch(env, params, policy, key, [number], min(limit, MAX_STEPS))
    rows, (length,), last = joined(x._replace(rows=_parted(x.rows)) for x in chunks)
    before, actions, rewards = rows
    states = jax.tree.map(lambda *x: np.concatenate(x), before, last.after)
    info, bare_params = jax.tree.map(lambda leaf: leaf[0], (last.info, last.params))
    if steps_on_host(env):  # store the seed, from which `HostPainter` replays the actions
        states = np.full(length + 1, episode_seed(key, number))
    ending = ending_of(as_environment(env), info["terminated"], info["truncated"], info)
    if not ending and not steps_on_host(env):
        raise InputError(
            f"the episode had not ended after {length:,} steps; to draw it, set "
            f"max_steps_in_episode to at most {MAX_STEPS:,}"
        )
    return Episode(int(length), states, actions, rewards, ending, info, bare_params)


def _parted(step: WatchedStep) -> tuple[Any, WatchedStep]:
    return (step.before, step.action, step.reward), step


@jax.jit(static_argnums=0)
def observe(env: Any, state: Any, params: Any) -> Any:
    """Return the unwrapped env's observation of a recorded state. Any noise is sampled again."""
    return env.get_obs(state, params, jax.random.key(jnp.int32(getattr(state, "time", 0))))


def ending_of(env: Any, terminated: Any, truncated: Any, info: dict[str, Any]) -> str:
    """Return the value of `Episode.ending` after a step with these results."""
    outcomes = [] if env.agent_shape else [name for name in env.outcomes.values() if info[name]]
    plain = "terminated" if terminated else "timed out" if truncated else ""
    return outcomes[0] if outcomes else plain
