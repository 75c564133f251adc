"""Several lidars whose returns are merged into one scan."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once, in_own_kernel
from jaxwh.envs.warehouse.geometry import FAR, greater, lesser
from jaxwh.envs.warehouse.sensors.base import Scene
from jaxwh.envs.warehouse.sensors.lidar import Lidar
from jaxwh.envs.warehouse.types import RobotState

MAX_LIDARS = 8
_RAYS_PER_SECTOR = 2  # the minimum, so that few sectors fall between two rays
_ROUNDING = 0.005  # rad


@dataclasses.dataclass(frozen=True)
class MergedLidar(Lidar):
    """A full circle of beams around the point that the robot turns about, fed by several lidars.

    Each lidar casts rays from its own mount, and a beam reads the nearest return in its sector.
    A sector with no return is in a shadow, and takes the nearer of the sectors on either side.
    If no lidar covers it at all, it reads `lidar_range`.

    Attributes:
        parts: the lidars.
    """

    parts: tuple[Lidar, ...] = ()

    @classmethod
    def of(cls, parts: Sequence[Lidar]) -> "MergedLidar":
        """Merge `parts` into a scan with the largest of their beam counts and shortest range."""
        beams, metres = max(x.num_beams for x in parts), min(x.max_range for x in parts)
        return cls(beams, max_range=metres, parts=tuple(parts))

    @property
    def scanners(self) -> tuple[Lidar, ...]:
        return self.parts

    def covers(self, angles: np.ndarray, start: Any) -> np.ndarray:
        metres = np.geomspace(np.broadcast_to(start, angles.shape), self.max_range, 64)
        points, seen = metres * np.exp(1j * angles), np.zeros(metres.shape, bool)
        for part in self.parts:
            bearings = np.angle((points - complex(part.x, part.y)) * np.exp(-1j * part.yaw))
            seen |= abs(bearings) <= part.fov / 2 + _ROUNDING
        return np.asarray(seen.all(0))

    def _ranges(self, robot: RobotState, scene: Scene, params: Any) -> Array:
        returns = [self._returns(part, robot, scene, params) for part in self.parts]
        sector, metres = (jnp.concatenate(each) for each in zip(*returns, strict=True))
        nearest = jnp.full(self.num_beams, FAR, jnp.float32).at[sector].min(metres)
        scan = lesser(_last_return(nearest), _last_return(nearest[::-1])[::-1])
        blind = ~self.covers(self.angles, self.max_range)
        return jnp.where(blind & (nearest == FAR), params.lidar_range, scan)

    def _returns(
        self, part: Lidar, robot: RobotState, scene: Scene, params: Any
    ) -> tuple[Array, Array]:
        """Return the merged scan's sector and range for each ray of one lidar."""
        least = math.ceil(_RAYS_PER_SECTOR * part.fov / self.sector)
        count = max(part.num_beams * part.rays_per_beam, least)
        angles = part.yaw + part.fov * ((np.arange(count) + 0.5) / count - 0.5)
        ranges = in_own_kernel(part.cast(angles, robot, scene, params.lidar_range))
        along = greater(ranges, part.min_range)
        x = part.x + along * np.cos(angles, dtype=np.float32)
        y = part.y + along * np.sin(angles, dtype=np.float32)
        place = jnp.arctan2(y, x) / self.sector + (self.num_beams + 1) / 2
        metres = lesser(jnp.sqrt(x * x + y * y), params.lidar_range)
        metres = jnp.where(ranges < params.lidar_range, metres, params.lidar_range)
        # An obstacle that is too near to measure may be touching the robot.
        metres = jnp.where(ranges < part.min_range, 0.0, metres)
        return compute_once((place.astype(jnp.int32) % self.num_beams, metres))


def _last_return(nearest: Array) -> Array:
    """Replace each `FAR` with the last other value before it, around the circle."""
    index = jnp.where(nearest < FAR, jnp.arange(len(nearest), dtype=jnp.int32), -1)
    last = jax.lax.cummax(index)
    return nearest[jnp.where(last < 0, last[-1], last)]
