"""Save whole episodes in an `.npz` file, for offline RL or analysis."""

import dataclasses
import functools
import math
import os
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.batch.episodes import MAX_EPISODES, TIMEOUT_RATE, episode_scores
from jaxwh.batch.recording import first_episodes, task_env
from jaxwh.batch.runner import Transition
from jaxwh.core.agents import agent_shape, observation_shapes
from jaxwh.core.errors import InputError, check_count
from jaxwh.core.files import writing
from jaxwh.core.policy import Policy, with_memory
from jaxwh.core.suites import adapted
from jaxwh.core.trees import tree_bytes
from jaxwh.reports.outputs import check_saved_as
from jaxwh.reports.trajectory_files import METADATA, OUTCOMES, array_names
from jaxwh.reports.trajectory_metadata import metadata_text
from jaxwh.wrappers.action_repeat import wrap_inside_action_repeat
from jaxwh.wrappers.base import ObservationMappedPolicy, Wrapper

MAX_BYTES = 2**32  # the limit on a file's observations, assuming that every episode times out
_TOO_MUCH = f"observations could exceed the limit of {MAX_BYTES // 2**30} GiB"
_OUTCOME_NAMES = {"mean_return": "return", "mean_length": "steps", TIMEOUT_RATE: "timed_out"}


def most_episodes(env: Any, params: Any) -> int:
    """Return how many episodes of `env` with these `params` one file is sure to hold."""
    step = math.prod(agent_shape(env)) * tree_bytes(observation_shapes(task_env(env)))
    if not (most := MAX_BYTES // (_limit(env, params) * step)):
        raise InputError(f"{_TOO_MUCH} in one episode; lower max_steps_in_episode")
    return most


def save_trajectories(
    env: Any, params: Any, policy: Policy, key: Array, episodes: int, path: str | os.PathLike[str]
) -> None:
    """Save the episodes that `evaluate` scores with the same key, one after another.

    The arrays `obs`, `action`, `reward`, `terminated`, `truncated` and `episode` have a row for
    each step, and `lengths`, `final_obs` and `outcomes` have one for each episode. The parts of a
    Dict are named like `obs/lidar`. `metadata` is JSON text with the env's id, settings and spaces,
    the seed and jaxwh's version. `load_trajectories` reads the file.

    The observations are the task's own, whichever policy acts: the state that `WithState` shows to
    a scripted policy is not saved.

    A file holds at most 4 GiB of observations, assuming that every episode reaches the time limit.
    This function refuses more episodes than that, whereas `jaxwh eval` saves as many as fit. In a
    fleet, the outcomes are counts of trips, and there is no `timed_out`.

    Args:
        env: the environment that the policy acts in.
        params: its params.
        policy: the policy.
        key: the key that `evaluate` would be given.
        episodes: the number of episodes to save.
        path: the `.npz` file to write.
    """
    env, path = adapted(env), Path(path)
    check_saved_as(path, ".npz")
    check_count("episodes", episodes, high=MAX_EPISODES)
    if episodes > (most := most_episodes(env, params)):
        raise InputError(f"{_TOO_MUCH} in {episodes:,} episodes; save at most {most:,} to a file")
    numbers, limit, task = np.arange(episodes), _limit(env, params), task_env(env)
    metadata = metadata_text(task, env.default_params if params is None else params, key, episodes)
    pick = _Pick(task, observed_twice=task is not env)
    if pick.observed_twice:
        env = _ObservedTwice(env, task)
        reading_first = functools.partial(ObservationMappedPolicy, show=_first)
        policy = wrap_inside_action_repeat(with_memory(policy), reading_first)
    rows, lengths, endings = first_episodes(env, params, policy, key, numbers, pick, limit)
    arrays = rows | endings | {"episode": numbers.repeat(lengths), "lengths": lengths}
    named = array_names(arrays | {METADATA: np.array(metadata)})
    with writing(path) as file:
        np.savez_compressed(file, **named)


def _limit(env: Any, params: Any) -> int:
    return int(np.max((env.default_params if params is None else params).max_steps_in_episode))


@dataclasses.dataclass(frozen=True)
class _Pick:
    """What to keep of every step, and what to keep of an episode's last step."""

    task: Any
    observed_twice: bool

    def __call__(self, step: Transition) -> tuple[Any, Any]:
        if self.observed_twice:
            step = step.replace(obs=step.obs[1], next_obs=step.next_obs[1])
        renamed = _OUTCOME_NAMES | dict(getattr(self.task, "outcomes", {}))
        scores = episode_scores(self.task, step)
        outcomes = {renamed.get(name, name): jnp.asarray(x) for name, x in scores.items()}
        names = "obs", "action", "reward", "terminated", "truncated"
        rows = {name: getattr(step, name) for name in names}
        return rows, {"final_obs": step.next_obs, OUTCOMES: outcomes}


@dataclasses.dataclass(frozen=True)
class _ObservedTwice(Wrapper):
    """Observes a pair: what the policy reads, and what `task` shows in the same state."""

    task: Any

    def get_obs(self, state: Any, params: Any = None, key: Array | None = None) -> Any:
        return self.env.get_obs(state, params, key), self.task.get_obs(state, params, key)


def _first(obs: Any) -> Any:
    return obs[0]
