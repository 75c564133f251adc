"""A planar lidar at the robot's centre."""

import dataclasses
from typing import Any

import numpy as np
from jax import Array

from jaxwh.core.fusion import once
from jaxwh.core.spaces import Box, Space
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import Ray
from jaxwh.envs.warehouse.sensors import noise
from jaxwh.envs.warehouse.sensors.base import Scene, Sensor
from jaxwh.envs.warehouse.types import Robot


def beam_angles(num_beams: int) -> np.ndarray:
    """Radians from the heading: the first beam points backwards, the rest counter-clockwise."""
    return -np.pi + 2 * np.pi * np.arange(num_beams) / num_beams


@dataclasses.dataclass(frozen=True)
class Lidar(Sensor):
    """`lidar`, float32 [num_beams]: metres to the first thing on each beam, at most the range."""

    num_beams: int = 64

    def spaces(self, params: Any) -> dict[str, Space]:
        return {"lidar": Box(0.0, params.lidar_range, (self.num_beams,))}

    def read(self, key: Any, robot: Robot, scene: Scene, params: Any) -> dict[str, Array]:
        x, y, (sin, cos) = once((robot.x, robot.y, sincos(robot.heading)))
        angles = beam_angles(self.num_beams)
        beam_cos, beam_sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        ray = Ray(x, y, cos * beam_cos - sin * beam_sin, sin * beam_cos + cos * beam_sin)
        return {"lidar": noise.on_scan(key, scene.cast(ray, params.lidar_range), params)}
