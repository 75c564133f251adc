"""Export a lidar policy for ROS, as a map from a LaserScan, a goal and a velocity to `cmd_vel`."""

import json
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.errors import InputError
from jaxwh.core.policy import MemoryPolicy, PortablePolicy
from jaxwh.envs.warehouse.safety.field import ProtectiveField, outline_ranges
from jaxwh.envs.warehouse.sensors import Lidar
from jaxwh.envs.warehouse.sensors.own import goal_reading
from jaxwh.envs.warehouse.sensors.scans import off_axis, sectors, surroundings, visible_angles
from jaxwh.envs.warehouse.task import DeliveryTask
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.chassis import Chassis
from jaxwh.export.forms import MEMORY, NEXT_MEMORY, Arrays, Form, PackedPolicy

_GIVEN = {"lidar", "goal", "wheel_speeds", "last_action"}
_GOAL_REACH = 1.5  # the goal's distance is capped at this multiple of the training lookahead


def check_ros_inputs(env: Any, params: Any) -> None:
    """Raise `InputError` unless a scan, a goal and a velocity make up all of `env`'s observation.

    Args:
        env: the env that a policy acts in.
        params: its params.
    """
    bare = getattr(env, "unwrapped", None)
    if not isinstance(bare, DeliveryTask) or bare is not env:
        raise InputError("--ros is for a warehouse policy, and this is not one")
    if (keys := set(env.observation_space(params).spaces)) != _GIVEN:
        needs = f"also observes {min(keys - _GIVEN)}" if keys - _GIVEN else "has no lidar"
        raise InputError(
            f"--ros gives a policy only a scan, a goal and a velocity; this one {needs}"
        )


def shape_metadata(chassis: Chassis, lidar: Lidar) -> dict[str, str]:
    """Return the entries of a model's metadata that describe the robot's `chassis` and `lidar`."""
    sizes = " ".join(f"{2 * half:g}" for half in chassis.halves)
    outline = json.dumps(np.round(chassis.outline, 9).tolist())
    facts = {"footprint": sizes if chassis.is_centred else outline}
    if len(lidar.scanners) > 1:
        mounts = [[each.x, each.y, each.yaw, each.fov] for each in lidar.scanners]
        facts["lidars"] = json.dumps(mounts, default=float)
    return facts


def ros_form(
    policy: MemoryPolicy,
    env: Any,
    params: Any,
    drawn: Mapping[str, Any],
    field: ProtectiveField | None,
) -> Form:
    """Describe the model that takes a LaserScan, a goal and a velocity, and gives a `cmd_vel`.

    Args:
        policy: a policy for one robot, which decides on every call.
        env: its env, which `check_ros_inputs` has accepted.
        params: the env's params.
        drawn: the low and high end of each param that was randomized in training.
        field: the protective stop, or None. It reads the scan itself, since the policy's sectors
            are coarser and have their gaps filled in.

    Returns:
        The model's function, its inputs, and examples to check it on.
    """
    packed, lidar, chassis = PackedPolicy(policy), env.scanner, env.chassis
    least = np.maximum(outline_ranges(chassis, lidar, lidar.angles), lidar.min_range)
    limit, visible = float(params.lidar_range), visible_angles(params, drawn)
    farthest = _GOAL_REACH * env.waypoint if env.waypoint else math.inf
    sizes = packed.size, field.memory_size if field else 0, 2

    def decide_one(
        ranges: Array, angles: Array, goal: Array, velocity: Array, memory: Array
    ) -> Any:
        scan, covered = sectors(ranges, angles, lidar, limit, visible)
        usable = covered & jnp.isfinite(goal).all() & jnp.isfinite(velocity).all()
        seen = goal_reading(goal[0], goal[1])
        obs: dict[str, Any] = {
            "lidar": jnp.clip(scan, least, limit),
            "goal": jnp.minimum(seen, np.array([1, 1, farthest], np.float32)),
            "wheel_speeds": jnp.stack(drive.wheel_speeds(velocity[0], velocity[1], params)),
            "last_action": memory[-2:],
        }
        around = surroundings(ranges, angles, lidar, limit)
        if isinstance(policy, PortablePolicy):
            # Within the field of view that the policy needs, a gap in the scan counts as measured.
            # It takes the range of its nearer side, as in `scan`.
            needed = 2 * off_axis(around.angles) <= policy.least_view
            obs["surroundings"] = around._replace(measured=around.measured | needed)
        action, remembered = packed.act(memory[: sizes[0]], obs)
        space = drive.action_space(chassis, params)
        action = jnp.clip(action, space.low, space.high)
        if field:
            safe, queue = field.guard(around, obs["wheel_speeds"], action, memory[sizes[0] : -2])
            # The first entry, which marks an episode as begun, also reports that the stop acted.
            begun = jnp.where((safe != action).any(keepdims=True), 2.0, 1.0)
            action, remembered = safe, jnp.concatenate([begun, remembered[1:], queue])
        command = jnp.stack(drive.as_cmd_vel(action, chassis, params))
        # Unusable inputs give a zero command, and reset the recurrent state.
        return jnp.where(usable, command, 0.0), jnp.where(
            usable, jnp.append(remembered, action), 0.0
        )

    def decide(inputs: Arrays) -> Arrays:
        command, memory = jax.vmap(decide_one, (0, None, 0, 0, 0))(
            *(inputs[name] for name in shapes)
        )
        return {"cmd_vel": command, NEXT_MEMORY: memory}

    def examples(obs: Any) -> list[Arrays]:
        """Return test inputs: the policy's scan, and one 3 times as fine with invalid ranges."""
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
        if not (ahead := off_axis(finer + lidar.yaw) <= visible[0] / 2).all():
            pairs.append((faulty[:, ahead], finer[ahead]))
        return [{"ranges": ranges, "angles": angles, **rest} for ranges, angles in pairs]

    batch, rays = jax.export.symbolic_shape("batch, rays")
    shapes = {
        "ranges": (batch, rays),
        "angles": (rays,),
        "goal": (batch, 2),
        "velocity": (batch, 2),
    }
    shapes[MEMORY] = batch, sum(sizes)
    return Form(
        decide, {k: jax.ShapeDtypeStruct(x, jnp.float32) for k, x in shapes.items()}, examples
    )
