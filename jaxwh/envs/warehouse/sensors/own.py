"""What the robot knows of itself and of its errand."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core.fusion import once
from jaxwh.core.spaces import Box, Space
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import into_frame
from jaxwh.envs.warehouse.sensors.base import Scene, Sensor
from jaxwh.envs.warehouse.types import Robot


@dataclasses.dataclass(frozen=True)
class Odometry(Sensor):
    """`wheel_speeds` in m/s and `last_action`, each as left and right."""

    def spaces(self, params: Any) -> dict[str, Space]:
        speeds = Box(-params.top_speed, params.top_speed, (2,))
        return {"last_action": Box(-1.0, 1.0, (2,)), "wheel_speeds": speeds}

    def read(self, key: Any, robot: Robot, scene: Scene, params: Any) -> dict[str, Array]:
        speeds = jnp.stack([robot.left_speed, robot.right_speed])
        return {"last_action": scene.last_action, "wheel_speeds": speeds}


@dataclasses.dataclass(frozen=True)
class Goal(Sensor):
    """`goal`: the cosine and sine of its bearing from the robot, and its distance in metres."""

    farthest: float  # m that it can be
    waypoint: float = 0.0  # m along the route that it lies; with 0 it is the dock

    def spaces(self, params: Any) -> dict[str, Space]:
        low, high = jnp.array([[-1, -1, 0], [1, 1, self.farthest]], jnp.float32)
        return {"goal": Box(low, high, (3,))}

    def read(self, key: Any, robot: Robot, scene: Scene, params: Any) -> dict[str, Array]:
        if self.waypoint:
            x, y = once(scene.floor.waypoint(scene.dock, robot.x, robot.y, self.waypoint))
        else:
            x, y = scene.floor.dock(scene.dock)
        sin, cos = sincos(robot.heading)
        ahead, left = into_frame(x - robot.x, y - robot.y, cos, sin)
        distance = jnp.sqrt(ahead * ahead + left * left)
        bearing = [jnp.clip(part / jnp.maximum(distance, 1e-6), -1, 1) for part in (ahead, left)]
        return {"goal": jnp.stack([*bearing, distance])}
