"""A lidar policy in ROS's terms: from a LaserScan, a goal and a velocity to a `cmd_vel`."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.errors import InputError
from jaxwh.core.policy import MemoryPolicy
from jaxwh.envs.warehouse.safety import outline_ranges
from jaxwh.envs.warehouse.sensors.own import goal_reading
from jaxwh.envs.warehouse.sensors.scans import sectors, visible_angles
from jaxwh.envs.warehouse.task import DeliveryTask
from jaxwh.envs.warehouse.world import drive
from jaxwh.export.forms import MEMORY, NEXT_MEMORY, Arrays, Form, PackedPolicy

_GIVEN = {"lidar", "goal", "wheel_speeds", "last_action"}
_GOAL_REACH = 1.5  # times the waypoint's distance in training, at most


def ros_form(
    policy: MemoryPolicy, env: Any, params: Any, drawn: Mapping[str, Any], stops: bool
) -> Form:
    """`drawn` has the ranges of the params that were drawn in training. A policy that `stops`
    does not reverse where it is blind."""
    bare = getattr(env, "unwrapped", None)
    if not isinstance(bare, DeliveryTask) or bare is not env:
        raise InputError("--ros is for a warehouse policy, and this is not one")
    if (keys := set(env.observation_space(params).spaces)) != _GIVEN:
        needs = f"also observes {min(keys - _GIVEN)}" if keys - _GIVEN else "has no lidar"
        raise InputError(
            f"--ros gives a policy only a scan, a goal and a velocity; this one {needs}"
        )
    packed, lidar, chassis = PackedPolicy(policy), bare.scanner, bare.chassis
    least, limit = (
        np.maximum(outline_ranges(chassis, lidar), lidar.min_range),
        float(params.lidar_range),
    )
    needed, _ = visible = visible_angles(params, drawn)
    farthest = _GOAL_REACH * bare.waypoint if bare.waypoint else math.inf

    def decide_one(
        ranges: Array, angles: Array, goal: Array, velocity: Array, memory: Array
    ) -> Any:
        scan, covered, blind = sectors(ranges, angles, lidar, limit, visible)
        usable = covered & jnp.isfinite(goal).all() & jnp.isfinite(velocity).all()
        seen = goal_reading(goal[0], goal[1])
        obs = {
            "lidar": jnp.clip(scan, least, limit),
            "goal": jnp.minimum(seen, np.array([1, 1, farthest], np.float32)),
            "wheel_speeds": jnp.stack(drive.wheel_speeds(velocity[0], velocity[1], params)),
            "last_action": memory[-2:],
        }
        action, remembered = packed.act(memory[:-2], obs)
        space = drive.action_space(chassis, params)
        action = jnp.clip(action, space.low, space.high)
        command = jnp.stack(drive.as_cmd_vel(action, chassis, params))
        if stops and needed < lidar.fov:
            unsafe = blind.any() & (command[0] < 0)
            command, action = jnp.where(unsafe, 0.0, command), jnp.where(unsafe, 0.0, action)
        # Having stopped, it starts afresh.
        return jnp.where(usable, command, 0.0), jnp.where(
            usable, jnp.append(remembered, action), 0.0
        )

    def decide(inputs: Arrays) -> Arrays:
        command, memory = jax.vmap(decide_one, (0, None, 0, 0, 0))(
            *(inputs[name] for name in shapes)
        )
        return {"cmd_vel": command, NEXT_MEMORY: memory}

    def examples(obs: Any) -> list[Arrays]:
        """The scan as the policy saw it, and one three times as fine with every kind of fault."""
        left, right = obs["wheel_speeds"].T
        rest = {
            "goal": obs["goal"][:, :2] * obs["goal"][:, 2:],
            "velocity": np.stack(drive.velocity(left, right, params), -1).astype(np.float32),
        }
        angles = np.float32(lidar.angles - lidar.yaw)
        finer = np.add.outer(angles, np.array([-1, 0, 1]) * lidar.sector / 3).ravel().astype("f")
        faulty = obs["lidar"].repeat(3, 1)
        for start, fault in enumerate((np.nan, 0.0, np.inf)):
            faulty[:, start::11] = fault
        faulty[0, -1] = -np.inf
        pairs = [(obs["lidar"], angles), (faulty, finer)]
        if needed < lidar.fov:
            ahead = abs(finer) <= needed / 2
            pairs.append((faulty[:, ahead], finer[ahead]))
        return [{"ranges": ranges, "angles": angles, **rest} for ranges, angles in pairs]

    batch, rays = jax.export.symbolic_shape("batch, rays")
    shapes = {
        "ranges": (batch, rays),
        "angles": (rays,),
        "goal": (batch, 2),
        "velocity": (batch, 2),
    }
    shapes[MEMORY] = batch, packed.size + 2
    return Form(
        decide, {k: jax.ShapeDtypeStruct(x, jnp.float32) for k, x in shapes.items()}, examples
    )
