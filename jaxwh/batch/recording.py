"""Whole episodes as NumPy arrays: their steps, or their scores."""

import dataclasses
from collections.abc import Iterable, Iterator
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


class WatchedStep(NamedTuple):
    """All that scores, measures and pictures need of a step."""

    before: Any  # the bare env's state; None for an env on the host
    after: Any  # likewise, even where the episode ends
    params: Any  # that the bare env was under
    action: Any
    reward: Any
    info: Info
    scores: dict[str, Any]  # `episode_scores`
    saw_nan: Any


def watch(
    env: Any, params: Any, policy: Policy, key: Array, numbers: Any, limit: float = np.inf
) -> Iterator[Chunk]:
    """`play`, with `WatchedStep`s for rows. Scoring and drawing share it, and so agree exactly."""
    env = env if steps_on_host(env) else _Revealing(env)
    return play(env, params, policy, key, numbers, _Watcher(env), limit)


class Scoreboard:
    """Collects each episode's `episode_scores` from the chunks of `watch`."""

    def __init__(self, episodes: int) -> None:
        check_count("episodes", episodes, high=MAX_EPISODES)
        self.each: dict[str, np.ndarray] = {}
        self._spoiled = np.zeros(episodes, bool)

    def add(self, chunk: Chunk) -> None:
        self._spoiled[chunk.episode] |= (chunk.rows.saw_nan & chunk.live).any(0)
        ended, scores = chunk.at(chunk.last, chunk.rows.scores)
        for name, values in scores.items():
            if name not in self.each:
                self.each[name] = np.zeros(len(self._spoiled), values.dtype)
            self.each[name][ended] = values
        self.each["mean_return"][ended[self._spoiled[ended]]] = np.nan


def scores_of_each(
    env: Any, params: Any, policy: Policy, key: Array, episodes: int
) -> dict[str, np.ndarray]:
    """[episodes] for each of the scores whose means `evaluate` gives."""
    board = Scoreboard(episodes)
    for chunk in watch(env, params, policy, key, np.arange(episodes)):
        board.add(chunk)
    return board.each


def first_episodes(
    env: Any, params: Any, policy: Policy, key: Array, numbers: Any, pick: Pick, limit: int
) -> tuple[Any, np.ndarray, Any]:
    """`joined` of `play`, for a `pick` that gives `(row, final)`."""
    return joined(play(env, params, policy, key, numbers, pick, limit))


def joined(chunks: Iterable[Chunk]) -> tuple[Any, np.ndarray, Any]:
    """From chunks whose rows are pairs: what to keep of every step, and of each episode's last.

    Returns:
        The rows of all the episodes in turn [steps, ...], the length of each episode, and the
        finals [episodes, ...].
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
    """Puts the bare env's states in `info`, before auto-reset replaces the last of them."""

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
