"""A planar lidar."""

import dataclasses
import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.errors import InputError, check_count, check_number
from jaxwh.core.fusion import compute_once, in_own_kernel
from jaxwh.core.spaces import Box, Space
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import Ray, greater, into_frame, lesser
from jaxwh.envs.warehouse.sensors import noise
from jaxwh.envs.warehouse.sensors.base import Scene, Sensor
from jaxwh.envs.warehouse.types import RobotState

MAX_BEAMS, MAX_RAYS_PER_BEAM = 4096, 32
_ROUNDING = 0.01  # rad: a field of view of 6.28 is a full circle


@dataclasses.dataclass(frozen=True)
class Lidar(Sensor):
    """A planar lidar. It observes `lidar`, float32 [num_beams], in metres from the sensor.

    The field of view is divided into equal sectors, one for each beam, in counter-clockwise order.
    Each beam reads the nearest hit in its sector. If the field of view is a full circle, the first
    sector is centred straight behind the lidar.

    Attributes:
        num_beams: the number of beams, from 1 to 4,096.
        fov: the field of view, in radians, up to 2 pi.
        x: the mount's position ahead of the point that the robot turns about, in metres.
        y: the mount's position to the left of that point, in metres.
        yaw: the lidar's rotation from the robot's heading, in radians counter-clockwise.
        min_range: the minimum range, in metres. A nearer obstacle reads as this range.
        max_range: the maximum range, in metres. It is the default of the param `lidar_range`.
        rays_per_beam: the number of rays cast evenly across each sector, from 1 to 32.
    """

    num_beams: int = 64
    fov: float = math.tau  # rad
    # The mount, in the robot's frame: metres ahead and to the left, and radians counter-clockwise.
    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0
    min_range: float = 0.0  # m; anything nearer reads as this
    max_range: float = 6.0  # m; the default of the param `lidar_range`
    rays_per_beam: int = 1  # cast evenly across each sector

    def __post_init__(self) -> None:
        check_count("num_beams", self.num_beams, 1, MAX_BEAMS)
        check_count("rays_per_beam", self.rays_per_beam, 1, MAX_RAYS_PER_BEAM)
        for name in ("fov", "x", "y", "yaw", "min_range", "max_range"):
            check_number(name, getattr(self, name))
        for name in ("fov", "yaw"):
            if abs(angle := getattr(self, name)) > math.tau + _ROUNDING:
                raise InputError(
                    f"{name} is in radians, and {angle:g} is over a full turn; {angle:g} degrees "
                    f"is {math.radians(angle):.4f}"
                )
        check_number("fov", self.fov, 0, above=True)
        check_number("min_range", self.min_range, 0)
        check_number("max_range", self.max_range, self.min_range, above=True)
        if self.fov > math.tau - _ROUNDING:
            object.__setattr__(self, "fov", math.tau)

    @property
    def sector(self) -> float:
        """The angular width of one beam's sector, in radians."""
        return self.fov / self.num_beams

    @property
    def angles(self) -> np.ndarray:
        """The centre of each sector, [num_beams], in radians from the robot's heading."""
        offset = 0.0 if self.fov == math.tau else 0.5
        steps = self.fov * (np.arange(self.num_beams) + offset) / self.num_beams
        return self.yaw - self.fov / 2 + steps

    @property
    def directions(self) -> np.ndarray:
        """float32 [2, num_beams]: the cosines and the sines of `angles`."""
        return np.array([np.cos(self.angles), np.sin(self.angles)], np.float32)

    @property
    def visible_angle(self) -> float:
        """The angle in view at long range, in radians: `fov`, less any gaps between `scanners`."""
        return self.fov * float(self.covers(self.angles, self.max_range).mean())

    @property
    def scanners(self) -> tuple["Lidar", ...]:
        """The physical lidars that produce the scan: this one, or those that it merges."""
        return (self,)

    def covers(self, angles: np.ndarray, start: Any) -> np.ndarray:
        """Find the directions in the field of view that have no blind spot between `scanners`.

        Args:
            angles: [n], directions from the mount, in radians from the robot's heading.
            start: the distance in metres beyond which a direction must be in view, as a positive
                number or an array [n].

        Returns:
            A bool array [n], true for each direction that is in view. For a single lidar, every
            entry is true.
        """
        return np.ones(len(angles), bool)

    def points(self, scan: Array) -> tuple[Array, Array]:
        """Return the beams' end points, given the ranges `scan` [num_beams] in metres.

        They are two arrays [num_beams], in metres ahead of the robot's centre and to its left.
        """
        cos, sin = self.directions
        return self.x + scan * cos, self.y + scan * sin

    def spaces(self, params: Any) -> dict[str, Space]:
        return {"lidar": Box(0.0, params.lidar_range, (self.num_beams,))}

    def cast(self, angles: np.ndarray, robot: RobotState, scene: Scene, limit: Any) -> Array:
        """Cast rays from the mount.

        Args:
            angles: [n], their directions in radians from the robot's heading.
            robot: the robot's state.
            scene: its surroundings.
            limit: the maximum range, in metres.

        Returns:
            The distance to each ray's first hit, [n] in metres, with no noise.
        """
        x, y, (sin, cos) = robot.x, robot.y, sincos(robot.heading)
        if self.x or self.y:
            dx, dy = into_frame(self.x, self.y, cos, -sin)
            x, y = x + dx, y + dy
        x, y, sin, cos = compute_once((x, y, sin, cos))
        ray_cos, ray_sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        ray = Ray(x, y, cos * ray_cos - sin * ray_sin, sin * ray_cos + cos * ray_sin)
        return scene.cast(ray, limit)

    def read(self, key: Any, robot: RobotState, scene: Scene, params: Any) -> dict[str, Array]:
        scan = noise.on_scan(key, self._ranges(robot, scene, params), params)
        off_centre = np.abs((self.angles + math.pi) % math.tau - math.pi).astype(np.float32)
        scan = jnp.where(
            2 * off_centre > params.lidar_visible_angle + _ROUNDING, params.lidar_range, scan
        )
        if self.min_range:
            scan = greater(scan, lesser(self.min_range, params.lidar_range))
        return {"lidar": scan}

    def _ranges(self, robot: RobotState, scene: Scene, params: Any) -> Array:
        """[num_beams]: the nearest hit in each sector."""
        across = (np.arange(self.rays_per_beam)[:, None] + 0.5) / self.rays_per_beam - 0.5
        angles = (self.angles + across * self.sector).ravel()
        scan = self.cast(angles, robot, scene, params.lidar_range)
        if self.rays_per_beam > 1:
            scan = functools.reduce(lesser, jnp.split(in_own_kernel(scan), self.rays_per_beam))
        return scan
