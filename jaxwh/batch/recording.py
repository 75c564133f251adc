"""Whole episodes as NumPy arrays, with no room taken by the steps after each has ended."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxwh.batch import runner
from jaxwh.batch.vector import VectorEnv
from jaxwh.core.policy import Policy, jit_by_policy, with_memory

Pick = Callable[[runner.Transition], tuple[Any, Any]]

_STEPS_A_CALL = 25


def first_episodes(
    env: Any, params: Any, policy: Policy, key: Array, numbers: Any, pick: Pick, limit: int
) -> tuple[Any, np.ndarray, Any]:
    """The episodes with these `numbers` among those that `evaluate` scores with the same key.

    Args:
        pick: takes a step to `(row, final)`. `row` is kept for every step, and `final` only for
            the last of an episode.
        limit: the steps after which an episode is cut off.

    Returns:
        The rows of all the episodes in turn [steps, ...], the length of each episode, and the
        finals [episodes, ...].
    """
    envs, remembering = VectorEnv(env, len(numbers)), with_memory(policy)
    state = _start(remembering, envs, params, key, np.asarray(numbers, np.int32))
    live, steps, lasts = np.ones(len(numbers), bool), [], []
    for first in range(0, limit, _STEPS_A_CALL):
        state, results = _advance(remembering, envs, pick, params, state)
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
def _start(policy: Any, envs: VectorEnv, params: Any, key: Array, numbers: Array) -> Any:
    return runner.start(envs, runner.batched(policy), *envs.reset_numbered(key, numbers, params))


@jit_by_policy(static_argnums=(1, 2))
def _advance(policy: Any, envs: VectorEnv, pick: Pick, params: Any, state: Any) -> Any:
    def step(before: runner.RunnerState, _: None) -> Any:
        after, transition = runner.step(envs, params, runner.batched(policy), before)
        return after, (transition.ended, pick(transition))

    return jax.lax.scan(step, state, length=_STEPS_A_CALL)
