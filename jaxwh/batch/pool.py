"""Play numbered episodes from the host, on a fixed number of instances.

An instance whose episode has ended takes up the next, so no time goes into finished ones. The
compiled program is also the same however many episodes are asked for. So an episode rounds the same
way alone as among thousands, and ends the same way.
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
# The most instances, and the most bytes in their observations and states together.
_ON_A_CPU, _ON_AN_ACCELERATOR = (128, 2**22), (2048, 2**26)


class Chunk(NamedTuple):
    """A few steps of the episodes that are under way. Arrays are NumPy's."""

    episode: np.ndarray  # [n]: each one's place in `numbers`
    live: np.ndarray  # bool [time, n]: whether the step is that episode's
    last: np.ndarray  # bool [time, n]: whether it is its last
    rows: Any  # what `pick` gave; every leaf [time, n, ...]

    def at(self, steps: np.ndarray, rows: Any) -> tuple[np.ndarray, Any]:
        """The episode of each step that is true in `steps` [time, n], and `rows` there."""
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
    """The episodes with these `numbers` among those that `evaluate` scores with the same key.

    Args:
        params: shared, or with a value for each of `numbers`.
        pick: takes a step to what is kept of it. It is static under `jit`.
        limit: the steps after which an episode is cut off.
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
        """Begin the episodes at these places in `numbers`, in the instances that are `fresh`."""
        self._params = jax.tree.map(
            lambda x, axis: x if axis is None else x[episode], self._all_params, self._axes
        )
        state = _start(self._policy, self._envs, self._params, self._key, self._numbers[episode])
        self._state = state if self._state is None else _select(fresh, state, self._state)

    def advance(self, steps: int, pick: Pick) -> tuple[Array, Any]:
        """Whether each step [steps, width] ends its episode, and what `pick` keeps of it."""
        self._state, results = _advance(
            self._policy, self._envs, pick, steps, self._params, self._state
        )
        return results


def pool_width(env: Any) -> int:
    """A power of two, so that every instance gets the same vector instructions."""
    most, room = _ON_A_CPU if jax.default_backend() == "cpu" else _ON_AN_ACCELERATOR
    like = jax.eval_shape(env.reset, jax.random.key(0), env.default_params)
    # Fewer instances with several agents: half as many at 4, and at each doubling after.
    most //= 2 ** max(sum(agent_shape(env)).bit_length() - 2, 0)
    return min(most, 2 ** max((room // tree_bytes(like)).bit_length() - 1, 0))


def _on_host(rows: Array, busy: np.ndarray) -> Any:
    """NumPy cannot hold typed keys, so those stay JAX's."""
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
