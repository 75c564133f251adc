"""Whole episodes as NumPy arrays, with no room taken by the steps after each has ended."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxwh.batch import acting
from jaxwh.batch.vector import VectorEnv
from jaxwh.core.policy import Policy, jit_by_policy, with_memory

Pick = Callable[[acting.Actors, acting.Feedback], tuple[Any, Any]]

_STEPS_A_CALL = 25


def first_episodes(
    env: Any, params: Any, policy: Policy, key: Array, numbers: Any, pick: Pick, limit: int
) -> tuple[Any, np.ndarray, Any]:
    """The episodes with these `numbers` among those that `evaluate` scores with the same key.

    `pick` gives what to keep of every step, and what to keep only of an episode's last.

    Returns:
        The first, with leaves [steps of all the episodes in turn, ...]; the steps in each episode,
        which is cut off after `limit`; and the second, with leaves [episodes, ...].
    """
    envs, remembering = VectorEnv(env, len(numbers)), with_memory(policy)
    actors = _start(remembering, envs, params, key, np.asarray(numbers, np.int32))
    live, steps, lasts = np.ones(len(numbers), bool), [], []
    for first in range(0, limit, _STEPS_A_CALL):
        actors, results = _advance(remembering, envs, pick, params, actors)
        ended, (rows, finals) = jax.device_get(results)
        ended = ended | (np.arange(first + 1, first + 1 + _STEPS_A_CALL) >= limit)[:, None]
        kept = live & (ended.cumsum(0) == ended)  # nothing has ended before this step
        steps.append(_owned(kept, rows))
        lasts.append(_owned(kept & ended, finals))
        if not (live := live & ~ended.any(0)).any():
            break
    return _in_turn(steps), np.bincount(np.concatenate([o for o, _ in steps])), _in_turn(lasts)


def _owned(kept: np.ndarray, rows: Any) -> tuple[np.ndarray, Any]:
    """The instance of each row that is `kept` [time, env], and those rows."""
    return np.nonzero(kept)[1], jax.tree.map(lambda x: x[kept], rows)


def _in_turn(parts: list[tuple[np.ndarray, Any]]) -> Any:
    owners, rows = zip(*parts, strict=True)
    order = np.argsort(np.concatenate(owners), stable=True)
    return jax.tree.map(lambda *x: np.concatenate(x)[order], *rows)


@jit_by_policy(static_argnums=(1,))
def _start(policy: Any, envs: VectorEnv, params: Any, key: Array, numbers: Array) -> acting.Actors:
    return acting.start(envs, params, policy, key, numbers)


@jit_by_policy(static_argnums=(1, 2))
def _advance(policy: Any, envs: VectorEnv, pick: Pick, params: Any, actors: acting.Actors) -> Any:
    def step(before: acting.Actors, _: None) -> Any:
        after, feedback = acting.act(envs, params, policy, before)
        return after, (feedback.terminated | feedback.truncated, pick(before, feedback))

    return jax.lax.scan(step, actors, length=_STEPS_A_CALL)
