"""A protective stop: the robot moves only into space that its scan has measured as free.

A command passes only if the robot could follow it until the next decision, and then brake to a
standstill, without leaving that space. Braking is therefore always safe, because it continues a
motion that an earlier decision has checked.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxwh.core.agents import SharedPolicy, agent_shape, one_agents_policy
from jaxwh.core.policy import MemoryPolicy, Policy, find_portable, with_memory
from jaxwh.envs.warehouse.safety.field import MARGIN, ProtectiveField
from jaxwh.envs.warehouse.sensors.scans import as_surroundings


def protective_stop(
    env: Any,
    params: Any,
    policy: Policy,
    margin: float = MARGIN,
    period: float | None = None,
    slow_down: bool = True,
) -> MemoryPolicy:
    """Wrap a policy, so that the robot brakes before it leaves the space that its scan shows free.

    Args:
        env: a warehouse env with its lidar on.
        params: its params, which all parallel environments share, or None for its defaults.
        policy: the policy to guard, for one robot or for a whole fleet.
        margin: the distance that must be free beyond the stopping distance, in metres.
        period: the time between calls of the policy, in seconds. The default is one step of `env`.
        slow_down: whether the robot also slows down near people, who are recognised by their
            motion from scan to scan.

    Returns:
        A policy that gives `policy`'s action if that is safe, and otherwise a slower action, a
        turn on the spot or a stop.
    """
    stop = stop_one_robot(env, params, one_agents_policy(policy), margin, period, slow_down)
    if isinstance(policy, SharedPolicy):
        return policy.replace(policy=stop)
    return stop.replace(robots=math.prod(agent_shape(env)))


def stop_one_robot(
    env: Any,
    params: Any,
    policy: Policy,
    margin: float = MARGIN,
    period: float | None = None,
    slow_down: bool = True,
) -> "_Stopping":
    """Like `protective_stop`, for a `policy` that drives one robot, even if `env` is a fleet."""
    inner = with_memory(policy)
    field = ProtectiveField.of(env, params, margin, period, slow_down and needs_slowing(inner))
    return _Stopping(inner, field, 1)


def needs_slowing(policy: Any) -> bool:
    """Return whether the stop must slow down near people, because `policy` itself does not."""
    portable = find_portable(policy)
    return portable is None or not portable.slows_near_people


class _Stopping(struct.PyTreeNode):
    """`policy`, guarded by `field`. The recurrent state includes the field's, if it has one."""

    policy: MemoryPolicy
    field: ProtectiveField = struct.field(pytree_node=False)
    robots: int = struct.field(pytree_node=False)

    @property
    def is_costly(self) -> bool:
        """Whether an action repeat should skip calling this policy between decisions."""
        return getattr(self.policy, "is_costly", False)

    def init(self, key: Array) -> Any:
        memory, size = self.policy.init(key), self.field.memory_size
        return (memory, jnp.zeros((self.robots, size), jnp.float32)) if size else memory

    def act(self, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        field, queues = self.field, jnp.zeros((self.robots, 0))
        if field.memory_size:
            memory, queues = memory or self.init(key)
        action, memory = self.policy.act(key, memory, obs)
        action, obs = jnp.asarray(action), obs.get("obs", obs)

        def guard(scan: Array, *rest: Array) -> tuple[Array, Array]:
            return field.guard(as_surroundings(scan, field.lidar, field.params), *rest)

        inputs = jnp.asarray(obs["lidar"]), jnp.asarray(obs["wheel_speeds"]), action
        if action.ndim > 1:  # one policy drives the whole fleet
            action, after = jax.vmap(guard)(*inputs, queues)
        else:
            action, after = guard(*inputs, queues[0])
        after = jnp.broadcast_to(after, queues.shape)
        return action, (memory, after) if field.memory_size else memory
