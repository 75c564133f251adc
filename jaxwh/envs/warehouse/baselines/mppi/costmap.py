"""A rolling local costmap that is marked and cleared from lidar scans, as Nav2's is."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import in_own_kernel
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.floors.lanes import lookup
from jaxwh.envs.warehouse.geometry import Disc, greater, into_frame, lesser
from jaxwh.envs.warehouse.sensors import Lidar
from jaxwh.envs.warehouse.sensors.scans import off_axis
from jaxwh.envs.warehouse.types import RobotState
from jaxwh.envs.warehouse.world.chassis import Chassis

_BEARINGS = 512  # the number of directions in which cells are cleared
_KEPT = 1.5  # cells in front of a return that are not cleared, to allow for rounding
_OVERHANG = 0.08  # how far a covering disc may stick out of the footprint, in m


class Marks(NamedTuple):
    """The cells in which an obstacle has been seen, in a square aligned with the map's axes."""

    occupied: Array  # bool [side, side], indexed by x and then y
    centre: Array  # int32 [2]: the middle cell, counted from the map's origin


class Clearance(NamedTuple):
    """The distance from each cell to the nearest mark."""

    metres: Array  # [side, side]
    x: Array  # the robot's position in the grid, in cells
    y: Array
    resolution: float

    def cell(self, x: Any, y: Any) -> Array:
        """Return the flat index of the cell nearest to each offset from the robot, in metres."""
        side = len(self.metres)
        i, j = (
            lesser(greater(own + offset / self.resolution, 0.0), side - 1.0).astype(jnp.int32)
            for own, offset in ((self.x, x), (self.y, y))
        )
        return i * side + j

    def at(self, cell: Array) -> Array:
        """Return the distances in the cells with these flat indices."""
        return lookup(self.metres.ravel(), cell)


@dataclasses.dataclass(frozen=True)
class Costmap:
    """The shape of a costmap, and the lidar that feeds it. Unseen cells count as free."""

    lidar: Lidar
    resolution: float  # m
    half: int  # half the side in cells, and the index of the cell that holds the lidar
    reach: int  # distances are exact up to this many cells, and clipped to it
    most_shift: int  # the most cells that the lidar can move between two updates

    def empty(self) -> Marks:
        """Return a costmap with no marks."""
        return Marks(jnp.zeros((2 * self.half,) * 2, bool), jnp.zeros(2, jnp.int32))

    def updated(self, marks: Marks, robot: RobotState, scan: Array, params: Any) -> Marks:
        """Roll the window to the robot, clear what `scan` shows free, and mark its returns."""
        lidar, shape, (sin, cos) = self.lidar, marks.occupied.shape, sincos(robot.heading)

        def cells(ahead: Any, left: Any) -> Array:
            dx, dy = into_frame(ahead, left, cos, -sin)
            points = jnp.stack([robot.x + dx, robot.y + dy], -1)
            return jnp.floor(points / self.resolution).astype(jnp.int32)

        centre = cells(lidar.x, lidar.y)
        padded = in_own_kernel(jnp.pad(marks.occupied.astype(jnp.int8), self.most_shift))
        occupied = jax.lax.dynamic_slice(padded, centre - marks.centre + self.most_shift, shape)
        bearing, distance = self._polar
        free = in_own_kernel(self._free(scan, robot.heading, params) / self.resolution - _KEPT)
        occupied = (occupied != 0) & (distance >= in_own_kernel(lookup(free, jnp.asarray(bearing))))
        hits = cells(*lidar.points(scan)) - centre + self.half
        hits = jnp.where((scan < params.lidar_range)[:, None] & (hits >= 0), hits, shape[0])
        return Marks(occupied.at[hits[:, 0], hits[:, 1]].set(True, mode="drop"), centre)

    def clearance(self, marks: Marks, robot: RobotState) -> Clearance:
        """Compute the Euclidean distance transform, one axis at a time."""
        reach, side = self.reach, len(marks.occupied)
        far = np.int16(reach**2)
        squares = jnp.where(marks.occupied, np.int16(0), far)
        for axis in (0, 1):
            widths = [(reach, reach) if each == axis else (0, 0) for each in (0, 1)]
            padded = in_own_kernel(jnp.pad(squares, widths, constant_values=far))
            for step in range(1, reach):
                before, after = (
                    jax.lax.slice_in_dim(padded, start, start + side, axis=axis)
                    for start in (reach - step, reach + step)
                )
                squares = jnp.minimum(squares, jnp.minimum(before, after) + step**2)
            squares = in_own_kernel(squares)
        metres = in_own_kernel(jnp.sqrt(squares.astype(jnp.float32)) * self.resolution)
        x, y = jnp.stack([robot.x, robot.y]) / self.resolution - (marks.centre - self.half)
        return Clearance(metres, x, y, self.resolution)

    def _free(self, scan: Array, heading: Array, params: Any) -> Array:
        """Return [_BEARINGS]: the free distance in metres, in each direction of the map's frame.

        A direction between two beams gets the shorter of their ranges. The scan is coarse, so
        clearing only along its beams would leave a trail of marks behind everything that moves.
        """
        lidar = self.lidar
        seen = lidar.covers(lidar.angles, lidar.max_range)
        seen = seen & (2 * off_axis(lidar.angles) <= params.lidar_visible_angle + 0.01)
        ranges = jnp.where(seen & (scan > lidar.min_range + 1e-6), scan, 0.0)
        following = jnp.append(ranges[1:], ranges[0] * (lidar.fov == math.tau))
        angles = np.linspace(0, math.tau, _BEARINGS, endpoint=False) - lidar.angles[0]
        beam = ((angles.astype(np.float32) - heading) % math.tau / lidar.sector).astype(jnp.int32)
        return lookup(lesser(ranges, following), jnp.minimum(beam, lidar.num_beams - 1))

    @functools.cached_property
    def _polar(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's bearing index from the middle cell, and its distance in cells."""
        x, y = np.indices((2 * self.half,) * 2) - self.half
        bearing = np.rint(np.arctan2(y, x) * _BEARINGS / math.tau) % _BEARINGS
        return bearing.astype(np.int32), np.hypot(x, y).astype(np.float32)


def covering_discs(chassis: Chassis) -> tuple[Disc, ...]:
    """Cover a footprint's outline with a few discs, so that a pose takes a few lookups to check.

    Returns:
        Discs in the robot's frame. The first is the inscribed circle about the origin, and the
        others stick out of the footprint by at most 8 cm.
    """
    if chassis.is_disc:
        return (Disc(0.0, 0.0, chassis.radius),)
    corners = np.array([complex(*corner) for corner in chassis.outline])
    sides = np.roll(corners, -1) - corners
    outline = (corners + np.linspace(0, 1, 24, endpoint=False)[:, None] * sides).ravel()
    ahead, left = (np.linspace(-half, half, 61) for half in chassis.halves)
    centres = np.append(0, complex(*chassis.centre) + ahead[:, None] + 1j * left)
    depths = ((centres[:, None] - corners) * abs(sides) / sides).imag.min(1)
    discs = [Disc(0.0, 0.0, max(float(depths[0]), 0.0))]
    radii = np.where(depths >= 0, depths + _OVERHANG, -1.0)
    covers = abs(centres[:, None] - outline) <= radii[:, None]
    bare = abs(outline) > discs[0].radius + 0.01
    # Greedily cover the farthest uncovered point, with the disc that covers the most new points.
    while bare.any():
        farthest = np.argmax(abs(outline) * bare)
        best = np.argmax((covers & bare).sum(1) * covers[:, farthest])
        radius = abs(outline - centres[best])[covers[best] & bare].max()
        discs.append(Disc(float(centres[best].real), float(centres[best].imag), float(radius)))
        bare &= ~covers[best]
    return tuple(discs)
