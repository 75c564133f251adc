"""Play numbered episodes on a fixed number of parallel environments, driven from Python.

An environment whose episode has ended starts the next one, so no time is spent on finished
episodes. The compiled program does not depend on the number of episodes. An episode therefore has
the same rounding and the same outcome, whether it is played alone or among thousands.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxwh.batch import runner
from jaxwh.batch.host_pool import HostPool
from jaxwh.batch.vector import VectorEnv
from jaxwh.core.agents import agent_shape
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.policy import Policy, jit_by_policy, with_memory
from jaxwh.core.trees import select, tree_bytes

Pick = Callable[[runner.Transition], Any]
_STEPS_A_CALL = 20
# The maximum number of environments, and of bytes in their observations and states together.
_ON_A_CPU, _ON_AN_ACCELERATOR = (128, 2**22), (2048, 2**26)


class Chunk(NamedTuple):
    """A few steps of the episodes in progress, as NumPy arrays."""

    episode: np.ndarray  # [n]: each episode's index in `numbers`
    live: np.ndarray  # bool [time, n]: whether the step belongs to that episode
    last: np.ndarray  # bool [time, n]: whether it is the episode's last step
    rows: Any  # the results of `pick`; every leaf [time, n, ...]

    def at(self, steps: np.ndarray, rows: Any) -> tuple[np.ndarray, Any]:
        """Return the episode indices and the `rows` at the steps selected by `steps` [time, n]."""
        time, column = np.nonzero(steps)
        return self.episode[column], jax.tree.map(lambda x: x[time, column], rows)


def play(
    env: Any,
    params: Any,
    policy: Policy,
    key: Array,
    numbers: Any,
    pick: Pick,
    limit: float = np.inf,
) -> Iterator[Chunk]:
    """Play some of the episodes that `evaluate` would score with the same key.

    Args:
        env: the environment.
        params: its params, shared or with a value for each of `numbers`.
        policy: the policy that acts.
        key: the key that `evaluate` would be given.
        numbers: which episodes to play, as integers [episodes].
        pick: maps a `Transition` to the values to keep. It is static under `jit`.
        limit: the number of steps after which an episode is cut off.

    Yields:
        A `Chunk` for every few steps.
    """
    numbers = np.asarray(numbers, np.int32)
    with contextlib.ExitStack() as stack:
        if steps_on_host(env):
            pool: Any = stack.enter_context(
                HostPool(env, params, with_memory(policy), key, numbers)
            )
        else:
            pool = _DevicePool(env, params, with_memory(policy), key, numbers)
        width, begun = pool.width, 0
        episode, age, busy = np.zeros(width, int), np.zeros(width, int), np.zeros(width, bool)
        while begun < len(numbers) or busy.any():
            if (free := np.flatnonzero(~busy)[: len(numbers) - begun]).size:
                episode[free], age[free], busy[free] = begun + np.arange(len(free)), 0, True
                begun += len(free)
                pool.start(episode, age == 0, busy)
            ended, rows = jax.tree.map(
                lambda x: _on_host(x, busy), pool.advance(_STEPS_A_CALL, pick)
            )
            ended = ended | (age[busy] + np.arange(1, _STEPS_A_CALL + 1)[:, None] >= limit)
            live = ended.cumsum(0) == ended  # nothing has ended before this step
            yield Chunk(episode[busy], live, live & ended, rows)
            age += _STEPS_A_CALL
            busy[busy.copy()] = ~ended.any(0)


class _DevicePool:
    def __init__(self, env: Any, params: Any, policy: Any, key: Array, numbers: np.ndarray) -> None:
        self.width, self._policy, self._key, self._numbers = pool_width(env), policy, key, numbers
        self._all_params, self._axes = VectorEnv(env, len(numbers)).param_axes(params)
        self._envs, self._state = VectorEnv(env, self.width), None

    def start(self, episode: np.ndarray, fresh: np.ndarray, busy: np.ndarray) -> None:
        """Start the episodes at these indices of `numbers`, in the envs that are `fresh`."""
        self._params = jax.tree.map(
            lambda x, axis: x if axis is None else x[episode], self._all_params, self._axes
        )
        state = _start(self._policy, self._envs, self._params, self._key, self._numbers[episode])
        self._state = state if self._state is None else _select(fresh, state, self._state)

    def advance(self, steps: int, pick: Pick) -> tuple[Array, Any]:
        """Take `steps` steps. Return the end flags [steps, width], and `pick` of each step."""
        self._state, results = _advance(
            self._policy, self._envs, pick, steps, self._params, self._state
        )
        return results


def pool_width(env: Any) -> int:
    """Return the pool's size, a power of two so that all envs get the same SIMD code."""
    most, room = _ON_A_CPU if jax.default_backend() == "cpu" else _ON_AN_ACCELERATOR
    like = jax.eval_shape(env.reset, jax.random.key(0), env.default_params)
    # Use fewer environments with several agents: half as many at 4, and again at each doubling.
    most //= 2 ** max(sum(agent_shape(env)).bit_length() - 2, 0)
    return min(most, 2 ** max((room // tree_bytes(like)).bit_length() - 1, 0))


def _on_host(rows: Array, busy: np.ndarray) -> Any:
    """Return the `busy` columns in NumPy. Typed keys stay in JAX, since NumPy cannot hold them."""
    is_key = jax.dtypes.issubdtype(rows.dtype, jax.dtypes.prng_key)
    kept = rows if is_key else np.asarray(rows)
    return kept if busy.all() else kept[:, busy]


_select = jax.jit(select)


@jit_by_policy(static_argnums=(1,))
def _start(policy: Any, envs: VectorEnv, params: Any, key: Array, numbers: Array) -> Any:
    return runner.start(envs, runner.batched(policy), *envs.reset_numbered(key, numbers, params))


@jit_by_policy(static_argnums=(1, 2, 3))
def _advance(policy: Any, envs: VectorEnv, pick: Pick, steps: int, params: Any, state: Any) -> Any:
    def step(before: runner.RunnerState, _: None) -> Any:
        after, transition = runner.step(envs, params, runner.batched(policy), before)
        return after, (transition.ended, pick(transition))

    return jax.lax.scan(step, state, length=steps)
