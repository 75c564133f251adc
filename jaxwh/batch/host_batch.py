"""A batch of Python (non-JAX) environments."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from jaxwh.core.agents import observation_shapes
from jaxwh.core.gymnasium_values import in_space
from jaxwh.core.host_env import HostEnv

# The key includes the process id, because an env may fork.
_call_starts: dict[tuple[int, threading.Thread], float] = {}


def env_call_start() -> float | None:
    """Return the `time.monotonic()` at which the main thread called into a Python environment.

    It is None unless that call is still running. This is how a hung environment is recognised.
    """
    return _call_starts.get((os.getpid(), threading.main_thread()))


@contextlib.contextmanager
def _env_call() -> Iterator[None]:
    caller = os.getpid(), threading.current_thread()
    try:
        _call_starts[caller] = time.monotonic()
        yield
    finally:
        _call_starts.pop(caller, None)


class HostStep(NamedTuple):
    """One step of a batch, as NumPy arrays [num_envs, ...] in the dtypes of jaxwh's spaces."""

    obs: Any  # where an episode ended, the first observation of the next one
    final_obs: Any  # the observation before any reset
    reward: Any  # for learning, so it may be clipped
    task_reward: Any  # the env's own, for scoring
    terminated: Any
    truncated: Any


class HostBatch(contextlib.AbstractContextManager["HostBatch"]):
    """Parallel copies of a Python environment. As a context manager, it closes them at the end.

    Args:
        env: the environment to copy.
        num_envs: the number of copies.
        params: holds the time limit. By default it is the env's own.
    """

    def __init__(self, env: HostEnv, num_envs: int, params: Any = None) -> None:
        limit = int((env.default_params if params is None else params).max_steps_in_episode)
        self._env, self._like = env, observation_shapes(env)
        with _env_call():
            self._envs = env.vector_env(num_envs, limit)

    def __exit__(self, *_: Any) -> None:
        with _env_call():
            self._envs.close()

    def reset(self, seed: int) -> Any:
        """Reset env i with the seed `seed + i`, and return the observations [num_envs, ...]."""
        with _env_call():
            return self._copied(self._envs.reset(seed=seed)[0])

    def step(self, actions: Any) -> HostStep:
        """Step every env, and reset those whose episodes end.

        Args:
            actions: [num_envs, ...]. They are clipped and cast to the env's own action space.

        Returns:
            The observations, rewards and episode ends.
        """
        actions = in_space(self._envs.action_space, actions)
        with _env_call():
            obs, reward, terminated, truncated, info = self._envs.step(actions)
        final = obs = self._copied(obs)
        if (ended := np.flatnonzero(terminated | truncated)).size:
            # Gymnasium's batching accepts any value that its spaces do, such as a list for a Tuple.
            space, final = self._envs.single_observation_space, self._copied(obs)
            last = [info["final_obs"][index] for index in ended]
            last = self._copied(concatenate(space, last, create_empty_array(space, len(last))))
            for rows, part in zip(jax.tree.leaves(final), jax.tree.leaves(last), strict=True):
                rows[ended] = part
        reward = np.array(reward, np.float32)
        endings = np.array(terminated, bool), np.array(truncated, bool)
        return HostStep(obs, final, self._env.learning_reward(reward), reward, *endings)

    def _copied(self, obs: Any) -> Any:
        return jax.tree.map(lambda like, x: np.array(x, like.dtype), self._like, obs)
