"""Follow a path, and choose the point on it to steer for."""

import math

import numpy as np


class Route:
    """A polyline, and how far along it the robot has come. Progress never goes backwards."""

    SEARCH = 2.0  # m of path ahead of `progress` to search for the robot's position
    NEAR = 0.3  # m from a turning point at which it counts as reached

    def __init__(self, points, here):
        self.points = points
        self.along = np.append(0, abs(np.diff(points)).cumsum())
        # A round trip ends where it starts, so take the first part that passes near the robot.
        places, gaps = self.project(here, 0, self.along[-1])
        self.progress = places[np.argmax(gaps <= gaps.min() + 0.5)]

    @property
    def remaining(self):
        """Metres from the robot's progress to the end."""
        return self.along[-1] - self.progress

    def at(self, along):
        """The point at `along` metres from the start."""
        return np.interp(along, self.along, self.points)

    def stretch(self, start, end):
        """The distances along the path of `start`, the poses in between, and `end`."""
        return np.r_[start, self.along[(self.along > start) & (self.along < end)], end]

    def project(self, here, start, end):
        """Project `here` onto each segment. Return the distances along the path and from it."""
        along = self.stretch(start, end)
        points, lengths = self.at(along), np.diff(along)
        ahead = ((here - points[:-1]) * np.diff(points).conj()).real / np.maximum(lengths, 1e-9)
        places = along[:-1] + ahead.clip(0, lengths)
        return places, abs(self.at(places) - here)

    def horizon(self, metres):
        """The distance along the path `metres` past `progress`, or less if the path turns back."""
        along = self.stretch(self.progress, min(self.progress + metres, self.along[-1]))
        return along[abs(self.at(along) - self.at(self.progress)).argmax()]

    def advance(self, here, lookahead, tolerance):
        """Update the progress, and return the point to steer for. A lookahead of 0 is unlimited."""
        places, gaps = self.project(here, self.progress, self.horizon(self.SEARCH))
        self.progress, reach = places[gaps.argmin()], lookahead or math.inf
        target = self.horizon(reach)
        turns_or_ends = target < self.progress + reach - 1e-6
        if turns_or_ends and abs(self.at(target) - here) <= max(tolerance, self.NEAR):
            self.progress = target
        return self.at(self.horizon(reach))
