"""Record the steps or the scores of whole episodes as NumPy arrays."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.batch.episodes import MAX_EPISODES, episode_scores, has_nan
from jaxwh.batch.pool import Chunk, Pick, play
from jaxwh.batch.runner import Transition
from jaxwh.core.environment import Info, StepResult
from jaxwh.core.errors import check_count
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.policy import Policy
from jaxwh.wrappers.base import Wrapper, unwrap_state
from jaxwh.wrappers.with_state import WithState


class WatchedStep(NamedTuple):
    """The data from one step that scoring, measuring and rendering need."""

    before: Any  # the unwrapped env's state before the step; None for a Python (non-JAX) env
    after: Any  # its state after the step, before any auto-reset
    params: Any  # the unwrapped env's params during the step
    action: Any
    reward: Any
    info: Info
    scores: dict[str, Any]  # `episode_scores`
    saw_nan: Any


def watch(
    env: Any, params: Any, policy: Policy, key: Array, numbers: Any, limit: float = np.inf
) -> Iterator[Chunk]:
    """Play episodes for scoring or rendering. Both use the same program, so they agree exactly.

    Args:
        env: the environment.
        params: its params, shared or with a value for each episode.
        policy: the policy that acts.
        key: the key that `evaluate` would be given.
        numbers: which of `evaluate`'s episodes to play, as integers [episodes].
        limit: the number of steps after which an episode is cut off.

    Returns:
        Chunks of steps whose rows are `WatchedStep`s.
    """
    env = env if steps_on_host(env) else _Revealing(env)
    return play(env, params, policy, key, numbers, _Watcher(env), limit)


class EpisodeTable:
    """Named arrays with one entry for each episode, filled in from chunks of steps.

    Args:
        episodes: the number of episodes.

    Attributes:
        columns: the arrays [episodes] by name. Each starts at zero when it is first written.
    """

    def __init__(self, episodes: int) -> None:
        check_count("episodes", episodes, high=MAX_EPISODES)
        self.columns: dict[str, np.ndarray] = {}
        self._episodes = episodes

    def record(self, chunk: Chunk, steps: np.ndarray, values: Mapping[str, Any]) -> None:
        """Store the values that episodes have at particular steps, such as their last.

        Args:
            chunk: the chunk of steps.
            steps: bool [time, n], true at no more than one step of each episode.
            values: arrays [time, n] by name.
        """
        episodes, values = chunk.at(steps, values)
        for name, value in values.items():
            self._column(name, value.dtype)[episodes] = value

    def add(self, chunk: Chunk, amounts: Mapping[str, Any]) -> None:
        """Add amounts to each episode's totals.

        Args:
            chunk: the chunk of steps.
            amounts: by name, a number for every step, or an array [time, n, ...]. Any further
                axes, such as one of agents, are summed too.
        """
        for name, amount in amounts.items():
            each = np.sum(amount, tuple(range(2, np.ndim(amount))), dtype=float)
            self._column(name, float)[chunk.episode] += np.where(chunk.live, each, 0).sum(0)

    def _column(self, name: str, dtype: Any) -> np.ndarray:
        if name not in self.columns:
            self.columns[name] = np.zeros(self._episodes, dtype)
        return self.columns[name]


def scores_of_each(
    env: Any,
    params: Any,
    policy: Policy,
    key: Array,
    episodes: int,
    on_chunk: Callable[[Chunk], None] = lambda chunk: None,
) -> dict[str, np.ndarray]:
    """Play the episodes that `evaluate` would, and keep each one's scores.

    Args:
        env: the environment.
        params: its params, shared or with a value for each episode.
        policy: the policy that acts.
        key: the key that `evaluate` would be given.
        episodes: how many to play.
        on_chunk: called with each chunk from `watch`, to measure more of the same episodes.

    Returns:
        An array [episodes] for each score whose mean `evaluate` gives. The return of an episode
        that observed a NaN is NaN.
    """
    table = EpisodeTable(episodes)
    for chunk in watch(env, params, policy, key, np.arange(episodes)):
        table.record(chunk, chunk.last, chunk.rows.scores)
        table.add(chunk, {"saw_nan": chunk.rows.saw_nan})
        on_chunk(chunk)
    table.columns["mean_return"][table.columns.pop("saw_nan") > 0] = np.nan
    return table.columns


def task_env(env: Any) -> Any:
    """Undo the changes that were made to an env only so that a scripted policy could act in it.

    Args:
        env: an env, which may be wrapped in `WithState` or have a baseline's sensors.

    Returns:
        The env with the task's own observations and the same states, or `env` itself if there is
        nothing to undo. A wrapper that makes its own observations counts as part of the task, so it
        and everything inside it are left unchanged.
    """
    if isinstance(env, WithState):
        return task_env(env.env)
    if isinstance(env, Wrapper) and type(env).get_obs is Wrapper.get_obs:
        inner = task_env(env.env)
        return env if inner is env.env else dataclasses.replace(env, env=inner)
    return getattr(env, "original_task", env)


def first_episodes(
    env: Any, params: Any, policy: Policy, key: Array, numbers: Any, pick: Pick, limit: int
) -> tuple[Any, np.ndarray, Any]:
    """Play episodes, and keep chosen parts of their steps.

    Args:
        env: the environment.
        params: its params, shared or with a value for each episode.
        policy: the policy that acts.
        key: the key that `evaluate` would be given.
        numbers: which of `evaluate`'s episodes to play, as integers [episodes].
        pick: maps a `Transition` to a pair: the values to keep from every step, and the values to
            keep only from an episode's last step.
        limit: the number of steps after which an episode is cut off.

    Returns:
        The steps, the episode lengths and the last steps, as `joined` returns them.
    """
    return joined(play(env, params, policy, key, numbers, pick, limit))


def joined(chunks: Iterable[Chunk]) -> tuple[Any, np.ndarray, Any]:
    """Join chunks of steps into whole episodes.

    Args:
        chunks: the chunks. Their rows are pairs: the values to keep from every step, and the values
            to keep only from an episode's last step.

    Returns:
        The rows of all the episodes, concatenated [steps, ...], the length of each episode, and the
        last steps [episodes, ...].
    """
    steps, lasts = [], []
    for chunk in chunks:
        rows, finals = chunk.rows
        steps.append(chunk.at(chunk.live, rows))
        lasts.append(chunk.at(chunk.last, finals))
    return _in_turn(steps), np.bincount(np.concatenate([o for o, _ in steps])), _in_turn(lasts)


def _in_turn(parts: list[tuple[np.ndarray, Any]]) -> Any:
    owners, rows = zip(*parts, strict=True)
    order = np.argsort(np.concatenate(owners), stable=True)
    return jax.tree.map(lambda *x: np.concatenate(x)[order], *rows)


@dataclasses.dataclass(frozen=True)
class _Revealing(Wrapper):
    """Puts the unwrapped env's states in `info`, before auto-reset replaces the final state."""

    def advance(self, key: Array, state: Any, action: Any, params: Any) -> StepResult:
        moved, reward, terminated, info = self.env.advance(key, state, action, params)
        before, bare_params = unwrap_state(self.env, state, params)
        after, _ = unwrap_state(self.env, moved, params)
        return moved, reward, terminated, info | {"revealed": (before, after, bare_params)}


@dataclasses.dataclass(frozen=True)
class _Watcher:
    env: Any

    def __call__(self, step: Transition) -> WatchedStep:
        scores = jax.tree.map(jnp.asarray, episode_scores(self.env, step))
        before, after, params = step.info.pop("revealed", (None, None, None))
        saw_nan = has_nan(step.obs, len(step.reward))
        return WatchedStep(
            before, after, params, step.action, step.reward, step.info, scores, saw_nan
        )
