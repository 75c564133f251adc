"""Remember the obstacles that have passed out of the lidar's view."""

import cmath
import math

import numpy as np

from .body import outside
from .scans import free_ranges


class Obstacles:
    """The returns near a robot with corners, which may swing its tail into what it has passed.

    The stop remembers them too, but in the model's memory, which a fault or a pause blanks.

    Args:
        outline: the robot's corners.
        mount: the x, y and yaw of the lidar whose scans it is given.
    """

    REACH = 3.0  # m beyond the turning circle within which they are kept
    CELL, MOST = 0.01, 5000  # one is kept in each square of so many metres, and so many in all
    EDGE = math.radians(2)  # the rim of the view, from which none is taken

    def __init__(self, outline, mount):
        self.outline, self.radius = outline, abs(outline).max(initial=0)
        self.lidar, self.axis = complex(*mount[:2]), cmath.exp(1j * mount[2])
        self.points = np.zeros(0, complex)  # in the odometry's frame

    def returns(self, ranges, angles):
        """The ends of a scan's rays, in the robot's frame."""
        known = np.isfinite(ranges)
        return self.lidar + self.axis * ranges[known] * np.exp(1j * angles[known])

    def update(self, ranges, angles, place, yaw, turned):
        """Add a scan's returns, and drop the earlier ones that it sees past.

        Args:
            ranges, angles: [n], the scan, corrected for the robot's motion.
            place, yaw: the robot's pose in the odometry's frame.
            turned: the radians by which it has turned since the scan began.

        Returns:
            The points that are out of view, in the robot's frame.
        """
        if not len(self.outline):  # a disc covers no new ground when it turns
            return self.points
        # The correction only guesses at the directions that have come into view since.
        ranges = np.where(np.isnan(free_ranges(ranges, angles, angles + turned)), np.nan, ranges)
        # Someone who walks out of view must not leave a point that the next scan cannot clear.
        beside = free_ranges(ranges, angles, np.add.outer([-self.EDGE, self.EDGE], angles))
        new = self.returns(np.where(np.isnan(beside).any(0), np.nan, ranges), angles)
        points = np.append(new, (self.points - place) * cmath.exp(-1j * yaw))
        points = points[abs(points) < self.radius + self.REACH]
        points = points[outside(self.outline, points) > 0]
        seen = (points - self.lidar) / self.axis
        free = free_ranges(ranges, angles, np.angle(seen))
        kept = points[~(free > abs(seen) + self.CELL)]
        kept = place + kept[np.argsort(abs(kept))] * cmath.exp(1j * yaw)
        _, nearest = np.unique(np.round(kept / self.CELL), return_index=True)
        self.points = kept[np.sort(nearest)[: self.MOST]]
        return points[np.isnan(free)]
