"""Merge Nav2's keep-out zones into a scan as walls, and find the way out of a zone."""

import cmath
import math

import numpy as np

from .merging import BEARINGS
from .messages import planar

INVALID_MASK = "the keep-out mask's size, resolution or origin is not valid"
LETHAL = 100  # the value of a mask's cell that Nav2's keep-out filter makes an obstacle
PROBE = 0.02  # m: the step that shows whether a direction leads out of a keep-out zone


class KeepoutMask:
    """The keep-out zones of a Nav2 filter mask, to be merged into scans as if they were walls.

    Positions and yaws are in the mask's frame. The ground beyond the mask is in no zone.

    Args:
        cells: [rows, columns], with the values of an OccupancyGrid. Cells of 100 are the zones.
            Row 0 is the one at the origin, which is the bottom row of a map's image.
        resolution: the side of a cell, in metres.
        origin: the position of the outer corner of cell [0, 0].
        yaw: the direction in which the columns count up.

    Raises:
        ValueError: if the arguments do not describe a grid.
    """

    def __init__(self, cells, resolution, origin=0j, yaw=0.0):
        self.zones = np.asarray(cells) >= LETHAL
        if self.zones.ndim != 2 or not (
            resolution > 0 and cmath.isfinite(resolution + origin + yaw)
        ):
            raise ValueError(INVALID_MASK)
        self.origin, self.axis = origin, cmath.rect(resolution, yaw)
        # The zones' outlines as straight edges, each with its zone on the left.
        padded, edges = np.pad(self.zones, 1), []
        for grid, along, across in (padded, 1, 1j), (padded.T, 1j, 1):
            for entering in True, False:
                border = grid[1:] > grid[:-1] if entering else grid[1:] < grid[:-1]
                line, place = np.nonzero(border[:, 1:] != border[:, :-1])
                ends = (line * across + place * along).reshape(-1, 2)
                edges.append(ends if entering == (along == 1) else ends[:, ::-1])
        self.edges = origin + self.axis * np.concatenate(edges)
        x, y = self.edges.real, self.edges.imag
        self.bounds = x.min(1), x.max(1), y.min(1), y.max(1)

    @classmethod
    def from_message(cls, grid):
        """The mask in a nav_msgs/OccupancyGrid."""
        info = grid.info
        cells = np.asarray(grid.data).reshape(info.height, info.width)
        return cls(cells, info.resolution, *planar(info.origin.position, info.origin.orientation))

    def contains(self, places):
        """Whether each position is in a zone."""
        at = (np.asarray(places) - self.origin) / self.axis
        row, column = np.floor([at.imag, at.real]).astype(int)
        on = (row >= 0) & (row < len(self.zones)) & (column >= 0) & (column < self.zones.shape[1])
        return on & self.zones[row * on, column * on] if self.zones.size else on

    def edges_near(self, place, reach):
        """The end points, relative to `place`, of the edges within `reach` and maybe a few more."""
        left, right, bottom, top = self.bounds
        near = (left <= place.real + reach) & (right >= place.real - reach)
        near &= (bottom <= place.imag + reach) & (top >= place.imag - reach)
        return (self.edges[near] - place).T

    def cast(self, place, directions, reach):
        """The metres from `place` at which each ray first enters a zone, or inf beyond `reach`."""
        start, end = self.edges_near(place, reach)
        facing = (start.conj() * end).imag < 0
        start, end, count = start[facing], end[facing], len(directions)
        # An edge is tested only against the rays between its ends, which run clockwise.
        order = np.argsort(turns := directions % math.tau)
        turns = np.r_[turns[order], turns[order] + math.tau]
        low = (np.angle(end) - 1e-9) % math.tau
        first = np.searchsorted(turns, low)
        counts = np.searchsorted(turns, low + np.angle(start / end) + 2e-9) - first
        edge = np.repeat(np.arange(len(start)), counts)
        ray = order[(np.arange(len(edge)) + (first + counts - counts.cumsum())[edge]) % count]
        sides = (end - start).conj()
        slant = np.maximum((sides[edge] * np.exp(1j * directions)[ray]).imag, 1e-300)
        # The limits keep a ray that runs along an edge from meeting it beyond its ends.
        metres = np.clip(
            (sides * start).imag[edge] / slant,
            abs(self.nearest_points(start, end))[edge],
            np.maximum(abs(start), abs(end))[edge],
        )
        nearest = np.full(count, np.inf)
        np.minimum.at(nearest, ray, metres)
        return np.where(nearest <= reach, nearest, np.inf)

    def merge(self, ranges, angles, place, yaw, reach):
        """A scan in which each measurement is the nearer of itself and the edge of a zone.

        A ray that is NaN, 0 or negative is left as it is, because the ground between the lidar and
        the zone has not been measured. From inside a zone, every other ray is -inf.

        Args:
            ranges, angles: [n], the scan as the model takes it.
            place, yaw: the lidar's pose.
            reach: the metres within which zones matter, which is the model's `lidar_range`.
        """
        ranges, directions = np.asarray(ranges, float), np.asarray(angles, float) + yaw
        if not (cmath.isfinite(place) and np.isfinite(directions).all()):
            return np.full(len(ranges), np.nan)
        if self.contains(place):
            return np.where(ranges > 0, -np.inf, ranges)
        # To the model, a range of 0 would mean no echo.
        return np.minimum(ranges, np.maximum(self.cast(place, directions, reach), 1e-3))

    def clearance(self, places):
        """The signed distance to the zones (negative inside) from `places`, which lie close by."""
        if not len(self.edges):
            return np.full(len(places), np.inf)
        reach, spread = 1.0, 2 * abs(places - places[0]).max()
        while not len((near := self.edges_near(places[0], reach))[0]):
            reach *= 2
        reach = abs(self.nearest_points(*near)).min() + spread + 1e-6
        start, end = self.edges_near(places[0], reach)[:, None] - (places - places[0])[:, None]
        metres = abs(self.nearest_points(start, end)).min(1)
        return np.where(self.contains(places), -metres, metres)

    def gains(self, place, yaw, headings):
        """The gain in clearance per metre travelled along each of `headings`, relative to `yaw`."""
        metres = self.clearance(place + np.r_[0, PROBE * np.exp(1j * (yaw + headings))])
        return (metres[1:] - metres[0]) / PROBE

    def way_out(self, place, yaw, wanted):
        """The heading nearest to `wanted` that leads well away from the zones, or None.

        Both headings are in radians from `yaw`.
        """
        headings = wanted + BEARINGS[::10]
        gains = self.gains(place, yaw, headings)
        if gains.max() < 0.1:
            return None
        # A robot that only brushes a zone may leave it at a slant, and so keep nearer to its path.
        good = headings[gains >= (0.95 if self.contains(place) else 0.7) * gains.max()]
        # The current heading breaks a near tie, so that the robot does not oscillate.
        return math.remainder(good[(np.cos(good - wanted) + np.cos(good) / 2).argmax()], math.tau)

    def touches(self, place, yaw, outline, radius):
        """Whether a zone overlaps a convex `outline`, or if that is empty, a disc of `radius`."""
        start, end = self.edges_near(place, radius) * cmath.exp(-1j * yaw)
        overlaps = abs(self.nearest_points(start, end)) < radius
        if len(outline):  # two convex shapes overlap unless a side of one separates them
            sides = (np.roll(outline, -1) - outline).conj()
            within = [((x[:, None] - outline) * sides).imag > 0 for x in (start, end)]
            across = ((outline - start[:, None]) * (end - start).conj()[:, None]).imag
            overlaps &= (within[0] | within[1]).all(1) & (across.min(1) * across.max(1) < 0)
        return bool(overlaps.any() or self.contains(place))

    @staticmethod
    def nearest_points(start, end):
        """The point of each segment that is nearest to 0."""
        return start + (end - start) * (start / (start - end)).real.clip(0, 1)
