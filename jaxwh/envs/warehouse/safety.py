"""A protective stop, as a safety scanner makes one: brake for anything in the stopping distance."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxwh.core.agents import SharedPolicy, one_agents_policy
from jaxwh.core.errors import InputError, check_number
from jaxwh.core.policy import MemoryPolicy, Policy, with_memory
from jaxwh.envs.warehouse.geometry import Ray, greater, into_frame, lesser
from jaxwh.envs.warehouse.sensors import Lidar
from jaxwh.envs.warehouse.task import DeliveryTask
from jaxwh.envs.warehouse.types import DT, WarehouseParams
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.chassis import Chassis

MARGIN = 0.15  # m beyond the stopping distance
_SIDE_MARGIN = 0.03  # m
_POSES = np.linspace(0, 1, 13, dtype=np.float32)[1:, None]  # along the way to a standstill
_GRIP = 4.0  # m/s^2: the most braking that it counts on, whatever the motors allow
_STANDING = 0.02  # m/s


def protective_stop(
    env: Any, params: Any, policy: Policy, margin: float = MARGIN, period: float | None = None
) -> MemoryPolicy:
    """`policy`, but braking whenever the scan shows something within the stopping distance.

    Args:
        margin: metres more that must be clear.
        period: seconds from one call to the next; by default one step of `env`.
    """
    bare = getattr(env, "unwrapped", None)
    if not isinstance(bare, DeliveryTask) or not getattr(bare, "lidar", True):
        raise InputError("a protective stop needs a warehouse robot with its lidar on")
    check_number("margin", margin, 0)
    params = env.default_params if params is None else params
    if any(np.ndim(x) for x in vars(params.replace(layout_weights=None)).values()):
        raise InputError("a protective stop needs params that all instances share")
    seen = getattr(env.observation_space(params), "spaces", {})
    seen = seen["obs"].spaces if "obs" in seen else seen  # as under `WithState`
    if seen.get("lidar") != bare.observation_space(params).spaces["lidar"]:
        raise InputError("a protective stop needs the scan as the warehouse gives it, in metres")
    period = DT * env.steps_per_action if period is None else period
    check_number("period", period, 0, above=True)
    field = _Field(bare.chassis, bare.scanner, margin, period)
    stopping = _Stopping(with_memory(one_agents_policy(policy)), params, field)
    return policy.replace(policy=stopping) if isinstance(policy, SharedPolicy) else stopping


def outline_ranges(chassis: Chassis, lidar: Lidar) -> Array:
    """[num_beams]: metres along each beam to the robot's own outline."""
    dx, dy = lidar.directions
    # Back along each beam, from well outside.
    beyond = 3 * chassis.radius
    back = Ray(lidar.x + beyond * dx, lidar.y + beyond * dy, -dx, -dy)
    return beyond - chassis.footprint.cast(back)


@dataclasses.dataclass(frozen=True)
class _Field:
    """The protective field: the ground that the footprint covers before it can stand still."""

    chassis: Chassis
    lidar: Lidar
    margin: float
    period: float

    def guard(self, obs: dict[str, Array], action: Array, params: WarehouseParams) -> Array:
        """The action, or else its turn alone if the robot stands and has room, or else a stop."""
        chassis, now = self.chassis, (obs["wheel_speeds"][0], obs["wheel_speeds"][1])
        space = drive.action_space(chassis, params)
        valid = jnp.clip(action, space.low, space.high)
        _, turn = drive.as_cmd_vel(valid, chassis, params)
        on_the_spot = drive.as_action(0 * turn, turn, chassis, params)
        may_turn = jnp.abs(drive.velocity(*now, params)[0]) < _STANDING
        may_turn &= ~self._is_breached(obs["lidar"], now, on_the_spot, params)
        # An action that is not a number stays one, and does not pass for a stop.
        breached = self._is_breached(obs["lidar"], now, valid, params) & jnp.isfinite(action).all()
        return jnp.where(breached, jnp.where(may_turn, on_the_spot, 0.0), action)

    def _is_breached(
        self, scan: Array, now: tuple[Array, Array], action: Array, params: WarehouseParams
    ) -> Array:
        """Whether it could not stop in the clear, if it took the action until the next call."""
        chassis, lidar = self.chassis, self.lidar
        reaction = self.period + params.action_delay * DT
        left, right = drive.accelerated(now, action, reaction, chassis, params)
        speed, turn = drive.velocity(left, right, params)
        braking, turn_braking = drive.accelerations(chassis, params)
        braking = lesser(braking, _GRIP)
        seconds = reaction + greater(jnp.abs(speed) / braking, jnp.abs(turn) / turn_braking) / 2
        # Until the next call it may still be going faster than that.
        earlier = greater((drive.velocity(*now, params)[0] - speed) * jnp.sign(speed), 0.0)
        travel = jnp.abs(speed) * seconds + earlier * reaction / 2
        moving = jnp.abs(speed) > 1e-4
        travel = jnp.where(moving, jnp.sign(speed) * (travel + self.margin), 0.0) * _POSES
        heading = turn * seconds * _POSES

        # What is too near to measure may be touching.
        unmeasured = scan <= lidar.min_range + 1e-6
        x, y = lidar.points(
            greater(jnp.where(unmeasured, 0.0, scan), outline_ranges(chassis, lidar))
        )
        dx, dy = x - travel * jnp.cos(heading / 2), y - travel * jnp.sin(heading / 2)
        gap = chassis.footprint.gap(*into_frame(dx, dy, jnp.cos(heading), jnp.sin(heading)))
        # What is already too near stops only a move that closes on it.
        limit = lesser(chassis.footprint.gap(x, y) - 1e-3, _SIDE_MARGIN)
        breached = ((gap < limit) & (scan < params.lidar_range)).any()
        for direction, going in ((0.0, speed > 0), (np.pi, speed < 0)):
            outside = np.cos(direction - lidar.yaw) < np.cos(lidar.fov / 2) - 1e-9
            blind = outside | (2 * direction > params.lidar_visible_angle + 0.01)
            breached |= blind & going & moving
        return breached


class _Stopping(struct.PyTreeNode):
    policy: MemoryPolicy
    params: WarehouseParams
    field: _Field = struct.field(pytree_node=False)

    def init(self, key: Array) -> Any:
        return self.policy.init(key)

    def act(self, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        action, memory = self.policy.act(key, memory, obs)
        action, guard = jnp.asarray(action), self.field.guard
        guard = jax.vmap(guard, (0, 0, None)) if action.ndim > 1 else guard  # for a whole fleet
        return guard(obs.get("obs", obs), action, self.params), memory
