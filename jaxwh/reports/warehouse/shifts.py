"""Simulate long shifts of `WarehouseOrders` quickly, and stream what happens to the host."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random
from jaxwh.core.agents import SharedPolicy, forget, shared_policy
from jaxwh.core.policy import jit_by_policy, with_memory
from jaxwh.core.trees import as_32_bit
from jaxwh.envs.warehouse.orders.types import OrdersState
from jaxwh.envs.warehouse.types import DT
from jaxwh.wrappers import ActionRepeat
from jaxwh.wrappers.action_repeat import split_action_repeat
from jaxwh.wrappers.base import unwrap_state

_CHUNK_SECONDS = 10.0


class Ticks(NamedTuple):
    """Consecutive ticks (policy decisions) of several shifts, as NumPy [ticks, shifts, ...]."""

    state: OrdersState  # after each decision's steps, and after any new jobs have been given out
    info: dict[str, np.ndarray]  # the `info` of those steps
    seconds: float  # the duration of each tick


def play_shifts(env: Any, params: Any, policy: Any, key: Array, shifts: int) -> Iterator[Ticks]:
    """Yield the ticks of several shifts, ten seconds at a time and without end.

    Unlike `evaluate`, this reads the sensors and gives out jobs only when the policy decides, as
    training does. That is several times as fast for a policy that repeats its actions. Neither the
    params nor the length of a shift affect the compiled code.

    Args:
        env: a `WarehouseOrders`, perhaps under wrappers that a policy needs, such as `WithState`.
        params: its params, which all the shifts share.
        policy: a policy for the whole fleet.
        key: the random key. A shift's episode depends only on this and on its number.
        shifts: the number of shifts to run side by side.
    """
    policy = with_memory(policy)
    if isinstance(policy, SharedPolicy):
        deciding, repeat = split_action_repeat(policy)
        policy, env = shared_policy(env, deciding), ActionRepeat(env, repeat) if repeat > 1 else env
    params = as_32_bit(params.replace(max_steps_in_episode=2**31 - 1))
    carry = _start(policy, env, params, random.fold_in(key, jnp.arange(shifts)))
    carry, ahead = _play(policy, env, params, carry)
    while True:  # the device runs the next chunk while the caller reads this one
        rows, (carry, ahead) = ahead, _play(policy, env, params, carry)
        state, info = jax.device_get(rows)
        yield Ticks(state, info, DT * env.steps_per_action)


@jit_by_policy(static_argnums=(1,))
def _start(policy: Any, env: Any, params: Any, keys: Array) -> Any:
    def start(key: Array) -> Any:
        for_env, for_policy, onward = random.fold_in(key, jnp.arange(3))
        return as_32_bit((env.initial_state(for_env, params), policy.init(for_policy))), onward

    return jax.vmap(start)(keys)


@jit_by_policy(static_argnums=(1,))
def _play(policy: Any, env: Any, params: Any, carry: Any) -> Any:
    def tick(carry: Any, _: None) -> tuple[Any, Any]:
        (state, memory), key = carry
        for_env, for_policy, key = random.fold_in(key, jnp.arange(3))
        action, memory = policy.act(for_policy, memory, env.sense(for_env, state, params))
        state, _, _, info = env.advance_and_restart_agents(for_env, state, action, params)
        memory = forget(policy, for_policy, memory, info)
        shown = unwrap_state(env, state, params)[0].replace(recent_actions=None)
        return (as_32_bit((state, memory)), key), (shown, info)

    ticks = max(round(_CHUNK_SECONDS / (DT * env.steps_per_action)), 1)
    return jax.lax.scan(jax.vmap(tick, (0, None)), carry, length=ticks)
