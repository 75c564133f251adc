"""Collect a fixed number of steps from many instances."""

from typing import Any

import jax
from flax import struct
from jax import Array

from jaxwh.batch import acting
from jaxwh.batch.vector import VectorEnv
from jaxwh.core.environment import Info
from jaxwh.core.errors import check_count
from jaxwh.core.policy import MemoryPolicy, Policy, jit_by_policy, with_memory


class Trajectory(struct.PyTreeNode):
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
    def step(before: acting.Actors, _: None) -> tuple[acting.Actors, Trajectory]:
        after, feedback = acting.act(envs, params, policy, before)
        if not keep_final_observation:
            del feedback.info["final_observation"]
        state = before.state.env_state if keep_state else None
        return after, Trajectory(before.obs, *feedback, state=state, last_obs=None)

    end, rows = jax.lax.scan(step, acting.start(envs, params, policy, key), length=num_steps)
    return rows.replace(last_obs=end.obs)
