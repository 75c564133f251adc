"""Collect a fixed number of steps from many instances."""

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
    """Steps as [time, env, ...]. Row t holds what the policy saw and did, and what followed."""

    obs: Any
    action: Any
    reward: Array
    terminated: Array
    truncated: Array
    info: Info
    state: Any  # the state behind `obs`; None unless asked for
    last_obs: Any  # [env, ...]: the observation after the last row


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
    """Reset `num_envs` instances and run `policy` in them for `num_steps`, with auto-reset.

    Args:
        keep_state: also record the env's states.
        keep_final_observation: keep `info["final_observation"]`, at the cost of observing twice.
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
