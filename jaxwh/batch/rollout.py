"""Collect a fixed number of steps from parallel environments."""

from typing import Any

import jax
from jax import Array

from jaxwh.batch import runner
from jaxwh.batch.vector import VectorEnv
from jaxwh.core.environment import Info
from jaxwh.core.errors import check_count
from jaxwh.core.policy import MemoryPolicy, Policy, jit_by_policy, with_memory
from jaxwh.core.reprs import Node


class Trajectory(Node):
    """The result of `rollout`. Row t holds what the policy observed and did, and what followed.

    Attributes:
        obs: the observations that the policy acted on, [time, num_envs, ...].
        action: its actions, [time, num_envs, ...].
        reward: float32 [time, num_envs], with a further axis of agents for a multi-agent env.
        terminated: bool [time, num_envs], whether the step terminated the episode.
        truncated: bool [time, num_envs], whether the step reached the time limit.
        info: the steps' `info`, with each array [time, num_envs, ...].
        state: the env states that `obs` observes, [time, num_envs, ...], or None without
            `keep_state`.
        last_obs: the observation after the last row, [num_envs, ...].
    """

    obs: Any
    action: Any
    reward: Array
    terminated: Array
    truncated: Array
    info: Info
    state: Any  # the state that `obs` observes; None without `keep_state`
    last_obs: Any  # [num_envs, ...]: the observation after the last row


def rollout(
    env: Any,
    params: Any,
    policy: Policy,
    key: Array,
    num_envs: int,
    num_steps: int,
    *,
    keep_state: bool = False,
    keep_final_observation: bool = False,
) -> Trajectory:
    """Reset parallel environments and run a policy in them, with auto-reset.

    Args:
        env: the environment.
        params: its params, or None for the defaults. Each is either shared or has a leading axis of
            `num_envs`.
        policy: a function `(key, obs) -> action` for one environment, or a recurrent policy with
            the methods `init(key)` and `act(key, memory, obs)`.
        key: a random key.
        num_envs: the number of parallel environments.
        num_steps: the number of steps to take in each.
        keep_state: whether to record the env's states too.
        keep_final_observation: whether to keep `info["final_observation"]`, at the cost of
            observing twice.

    Returns:
        A `Trajectory` whose arrays are [num_steps, num_envs, ...].
    """
    check_count("num_steps", num_steps)
    envs, remembering = VectorEnv(env, num_envs), with_memory(policy)
    return _rollout(remembering, envs, num_steps, keep_state, keep_final_observation, params, key)


@jit_by_policy(static_argnums=(1, 2, 3, 4))
def _rollout(
    policy: MemoryPolicy,
    envs: VectorEnv,
    num_steps: int,
    keep_state: bool,
    keep_final_observation: bool,
    params: Any,
    key: Array,
) -> Trajectory:
    acting = runner.batched(policy)

    def step(before: runner.RunnerState, _: None) -> tuple[runner.RunnerState, Trajectory]:
        after, row = runner.step(envs, params, acting, before)
        info = row.info | ({"final_observation": row.next_obs} if keep_final_observation else {})
        state = row.state if keep_state else None
        results = row.reward, row.terminated, row.truncated, info
        return after, Trajectory(row.obs, row.action, *results, state, last_obs=None)

    start = runner.start(envs, acting, *envs.reset(key, params))
    end, rows = jax.lax.scan(step, start, length=num_steps)
    return rows.replace(last_obs=end.obs)
