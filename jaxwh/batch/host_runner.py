"""`runner.start` and `runner.step` for Python environments, which step between compiled calls."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxwh.batch.episodes import EpisodeStats
from jaxwh.batch.host_batch import HostStep
from jaxwh.batch.runner import BatchPolicy, RunnerState, Transition, record
from jaxwh.batch.vector import VectorState
from jaxwh.core import random
from jaxwh.core.trees import select


def start(env: Any, policy: BatchPolicy, obs: Any, streams: random.Words) -> RunnerState:
    """Return the state at the start of an episode of `env`, in every copy.

    `obs` is [num_envs, ...] and stays unpreprocessed. `streams` are the policy's random streams.
    """
    episode = EpisodeStats.zeros(env, len(streams[0]))
    return RunnerState(obs, VectorState(None, streams), policy.init(streams), episode)


def act(policy: BatchPolicy, streams: random.Words, memory: Any, first: Array, obs: Any) -> Any:
    """Choose the actions. This is the part of a step that the caller compiles.

    Args:
        policy: the policy.
        streams: its random streams.
        memory: its recurrent state, [num_envs, ...].
        first: bool [num_envs], where an episode starts and the recurrent state is reset.
        obs: the observations, [num_envs, ...].

    Returns:
        The next streams, the recurrent state that the policy read, the policy's
        `(action, next_memory, extras)`, and the actions in the form that the environments take.
    """
    memory, streams = select(first, policy.init(streams), memory), random.advance(streams)
    decision = policy.act(streams, memory, policy.preprocess(obs))
    return streams, memory, decision, policy.to_env(decision[0])


def step(
    env: Any, step_envs: Callable[[Any], HostStep], jitted_act: Callable[..., Any], now: RunnerState
) -> tuple[RunnerState, Transition]:
    """Act once in every copy of a Python environment.

    Args:
        env: the `HostEnv`.
        step_envs: steps the copies, given their actions.
        jitted_act: `act`, compiled, with its policy already given.
        now: the state before the step.

    Returns:
        The state after the step, and the transition. Their observations are not preprocessed.
    """
    first = now.episode.steps == 0
    streams, memory, decision, actions = jitted_act(now.state.streams, now.memory, first, now.obs)
    obs, final_obs, reward, task_reward, *ending = step_envs(actions)
    info = {"task_reward": task_reward, "terminated": ending[0], "truncated": ending[1]}
    row = record(env, now.replace(memory=memory), decision, (reward, *ending, final_obs, info))
    episode = jax.tree.map(lambda x: np.where(row.ended, 0, x), row.episode)
    return RunnerState(obs, VectorState(None, streams), row.next_memory, episode), row
