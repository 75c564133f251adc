"""The sensors for the robot's own motion and for its goal."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core.fusion import compute_once
from jaxwh.core.spaces import Box, Space
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import into_frame
from jaxwh.envs.warehouse.sensors.base import Scene, Sensor
from jaxwh.envs.warehouse.types import RobotState
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.chassis import DEFAULT_CHASSIS, Chassis

_ROUNDING = 1 + 1e-6  # allows for rounding in wheel speeds that are computed from a velocity


@dataclasses.dataclass(frozen=True)
class Odometry(Sensor):
    """Observes `wheel_speeds` [2], left and right in m/s, and `last_action` [2].

    Attributes:
        chassis: the robot's footprint and kind of action, which determine the spaces.
    """

    chassis: Chassis = DEFAULT_CHASSIS

    def spaces(self, params: Any) -> dict[str, Space]:
        top = params.top_speed
        if self.chassis.takes_cmd_vel:
            forward = jnp.maximum(params.top_speed, params.reverse_speed)
            top = _ROUNDING * drive.wheel_speeds(forward, params.top_turn_rate, params)[1]
        action = drive.action_space(self.chassis, params)
        return {"last_action": action, "wheel_speeds": Box(-top, top, (2,))}

    def read(self, key: Any, robot: RobotState, scene: Scene, params: Any) -> dict[str, Array]:
        speeds = jnp.stack([robot.left_speed, robot.right_speed])
        return {"last_action": scene.last_action, "wheel_speeds": speeds}


@dataclasses.dataclass(frozen=True)
class Goal(Sensor):
    """Observes `goal` [3]: the cosine and sine of the goal's bearing, and its distance in metres.

    The bearing is counter-clockwise from the robot's heading.

    Attributes:
        farthest: the upper bound of the distance in the observation space, in metres.
        waypoint: how far along the route the goal lies, in metres. With 0 it is the dock.
    """

    farthest: float  # m
    waypoint: float = 0.0  # m

    def spaces(self, params: Any) -> dict[str, Space]:
        low, high = jnp.array([[-1, -1, 0], [1, 1, self.farthest]], jnp.float32)
        return {"goal": Box(low, high, (3,))}

    def read(self, key: Any, robot: RobotState, scene: Scene, params: Any) -> dict[str, Array]:
        if self.waypoint:
            x, y = compute_once(scene.floor.waypoint(scene.dock, robot.x, robot.y, self.waypoint))
        else:
            x, y = scene.floor.dock(scene.dock)
        sin, cos = sincos(robot.heading)
        return {"goal": goal_reading(*into_frame(x - robot.x, y - robot.y, cos, sin))}


def goal_reading(ahead: Array, left: Array) -> Array:
    """Return the `goal` [3] for a point `ahead` of the robot and to its `left`, in metres."""
    distance = jnp.sqrt(ahead * ahead + left * left)
    bearing = [jnp.clip(part / jnp.maximum(distance, 1e-6), -1, 1) for part in (ahead, left)]
    return jnp.stack([*bearing, distance])
