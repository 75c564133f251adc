"""The standard scan: 64 sectors around the lidar, aligned with the robot's heading."""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once, in_own_kernel
from jaxwh.core.trig import arctan2
from jaxwh.envs.warehouse.geometry import FAR, Scalar, greater, lesser
from jaxwh.envs.warehouse.perception.model import RobotModel
from jaxwh.envs.warehouse.sensors import Lidar
from jaxwh.envs.warehouse.sensors.scans import Surroundings, off_axis

BEAMS, RANGE = 64, 6.0
_STANDARD = Lidar(BEAMS)
ANGLES, SECTOR = _STANDARD.angles.astype(np.float32), _STANDARD.sector
COS, SIN = _STANDARD.directions
UNMEASURED = -1.0  # the range of a sector that is out of view


def standard_scan(around: Surroundings, limit: Scalar) -> Array:
    """Convert any lidar's measurements into the standard scan.

    Args:
        around: what the lidar has measured.
        limit: its range, in metres.

    Returns:
        float32 [64]: the metres to the nearest return in each sector, `RANGE` if there is none, or
        `UNMEASURED`.
    """
    ranges = jnp.where(around.ranges < limit - 1e-3, lesser(around.ranges, RANGE), RANGE)
    ranges = in_own_kernel(jnp.where(around.measured, ranges, FAR))
    apart = off_axis(around.angles - _STANDARD.angles[:, None])
    # A sector that contains none of the scan's directions uses the nearest one.
    inside = apart <= np.maximum(apart.min(1, keepdims=True), SECTOR / 2) + 1e-6
    members = [np.resize(np.flatnonzero(row), inside.sum(1).max()) for row in inside]
    nearest = ranges[np.array(members, np.int32).T].min(0)
    return jnp.where(nearest < FAR, nearest, UNMEASURED)


def end_points(ranges: Array, model: RobotModel) -> tuple[Array, Array]:
    """Return the x and y [64], in the robot's frame, of the points at `ranges` along the beams."""
    return model.lidar_x + ranges * COS, model.lidar_y + ranges * SIN


def polar(x: Array, y: Array, model: RobotModel) -> tuple[Array, Array]:
    """Return the range and the fractional beam index of points in the robot's frame."""
    x, y = x - model.lidar_x, y - model.lidar_y
    return jnp.sqrt(x * x + y * y), (arctan2(y, x) + math.pi) * (1 / SECTOR)


def least_over_beams(values: Array) -> Array:
    """Return `values.min(0)`, for [64, n] numbers that are not NaN.

    XLA's CPU backend would write all the values to memory before it reduced them. Folding the rows
    elementwise first leaves it an eighth as many.
    """
    rows = functools.reduce(lesser, jnp.split(values, 8))
    return compute_once(functools.reduce(lesser, in_own_kernel(rows)))


def beam_numbers(beams: Array) -> Array:
    """Wrap whole beam numbers, which must be at least -64, to int32 indices from 0 to 63."""
    return (greater(beams, -BEAMS) + BEAMS).astype(jnp.int32) & (BEAMS - 1)
