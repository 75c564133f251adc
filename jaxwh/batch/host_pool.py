"""The pool that `pool.play` uses for a Python (non-JAX) environment.

Each episode has its own environment and seed, so its result does not depend on the other episodes.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxwh.batch import host_runner
from jaxwh.batch.host_batch import HostBatch, HostStep
from jaxwh.batch.runner import Transition, batched
from jaxwh.core import random
from jaxwh.core.actions import sanitise
from jaxwh.core.host_env import HostEnv, gymnasium_seed
from jaxwh.core.policy import jit_by_policy
from jaxwh.core.trees import select, stacked


def episode_seed(key: Array, number: int) -> int:
    """Return the seed for Gymnasium's `reset` in episode `number` of an evaluation with `key`."""
    return gymnasium_seed(random.fold_in(key, number))


class HostPool(contextlib.ExitStack):
    """A fixed number of slots that each play one episode at a time. See `play` for arguments."""

    width = 16

    def __init__(
        self, env: HostEnv, params: Any, policy: Any, key: Array, numbers: np.ndarray
    ) -> None:
        super().__init__()
        self._numbers = numbers
        self._env, self._params, self._policy, self._key = env, params, policy, key
        self._envs: dict[int, HostBatch] = {}
        self._latest: dict[int, HostStep] = {}
        self._state: Any = None

    def start(self, episode: np.ndarray, fresh: Any, busy: np.ndarray) -> None:
        """Start episodes in the slots that are `fresh` and `busy`, each bool [width].

        `episode` [width] is the index of each slot's episode in `numbers`.
        """
        numbers = self._numbers[episode]
        for slot in np.flatnonzero(fresh & busy).tolist():
            if slot not in self._envs:
                self._envs[slot] = self.enter_context(HostBatch(self._env, 1, self._params))
            obs = self._envs[slot].reset(episode_seed(self._key, numbers[slot]))
            zero, no = np.zeros(1, np.float32), np.zeros(1, bool)
            self._latest[slot] = HostStep(obs, obs, zero, zero, no, no)
        streams = random.fold_in_words(self._key, numbers)
        state = host_runner.start(self._env, batched(self._policy), self._joined().obs, streams)
        self._state = state if self._state is None else select(fresh, state, self._state)

    def advance(self, steps: int, pick: Callable[[Transition], Any]) -> tuple[Any, Any]:
        """Take `steps` steps. Return the end flags [steps, width], and `pick` of each step."""
        rows, act = [], functools.partial(_act, self._policy, self._env)
        for _ in range(steps):
            self._state, row = host_runner.step(self._env, self._step_slots, act, self._state)
            action, reward = row.action[0], row.info["task_reward"]
            rows.append(row.replace(action=action, reward=reward, memory=None, next_memory=None))
        return _picked(pick, stacked(rows))

    def _step_slots(self, checked: Any) -> HostStep:
        """Step each slot. A slot whose episode has ended reports its last step again."""
        action, invalid = jax.device_get(checked)
        for slot, last in self._latest.items():
            if not (last.terminated | last.truncated)[0]:
                step = self._envs[slot].step(jax.tree.map(lambda x, i=slot: x[i : i + 1], action))
                if invalid[slot]:
                    step.task_reward[0], step.terminated[0] = np.nan, True
                self._latest[slot] = step
        return self._joined()

    def _joined(self) -> HostStep:
        """Batch the latest step of each slot. Unused slots are filled with the first slot's."""
        slots = (self._latest.get(slot, self._latest[0]) for slot in range(self.width))
        return jax.tree.map(lambda *rows: np.concatenate(rows), *slots)


@jit_by_policy(static_argnums=(1,))
def _act(policy: Any, env: HostEnv, *inputs: Any) -> Any:
    """Like `host_runner.act`, but each action becomes `sanitise`'s `(action, invalid)` pair."""
    streams, memory, (_, *rest), action = host_runner.act(batched(policy), *inputs)
    checked = jax.vmap(functools.partial(sanitise, env.action_space()))(action)
    return streams, memory, (checked, *rest), checked


@jax.jit(static_argnums=0)
def _picked(pick: Callable[[Transition], Any], rows: Transition) -> tuple[Array, Any]:
    return rows.ended, jax.vmap(pick)(rows)
