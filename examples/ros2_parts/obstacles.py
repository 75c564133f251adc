"""Remember the obstacles that have passed out of the lidar's view."""

import cmath
import math

import numpy as np

from .body import outside
from .scans import free_ranges


class Obstacles:
    """The lidar returns near a non-circular robot, whose tail may swing into what it has passed.

    The protective stop remembers them too, but in the model's recurrent state, which a fault or a
    pause resets.

    Args:
        outline: the robot's corners.
        mount: the x, y and yaw of the lidar whose scans it is given.
    """

    REACH = 3.0  # m beyond the turning circle within which points are kept
    CELL, MOST = 0.01, 5000  # keep one point per grid cell of CELL metres, and at most MOST points
    EDGE = math.radians(2)  # returns this close to the edge of the field of view are ignored

    def __init__(self, outline, mount):
        self.outline, self.radius = outline, abs(outline).max(initial=0)
        self.lidar, self.axis = complex(*mount[:2]), cmath.exp(1j * mount[2])
        self.points = np.zeros(0, complex)  # in the odometry's frame

    def returns(self, ranges, angles):
        """The ends of a scan's rays, in the robot's frame."""
        known = np.isfinite(ranges)
        return self.lidar + self.axis * ranges[known] * np.exp(1j * angles[known])

    def update(self, ranges, angles, place, yaw, turned):
        """Add a scan's returns, and drop the earlier points that its rays now pass through.

        Args:
            ranges, angles: [n], the scan, corrected for the robot's motion.
            place, yaw: the robot's pose in the odometry's frame.
            turned: the radians by which the robot has turned since the scan began.

        Returns:
            The points that are out of view, in the robot's frame.
        """
        if not len(self.outline):  # a disc covers no new ground when it turns
            return self.points
        # Ignore directions that came into view after the scan, as their ranges are only guesses.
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
