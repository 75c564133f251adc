"""Check the robot's lidars against the model's, and convert their scans into the model's own."""

import cmath
import functools
import json
import math

import numpy as np

from .body import outside
from .merging import BEARINGS, WIDENING, blind_spots, in_view, merged
from .messages import is_level, is_upside_down, measurements, planar, view_of
from .scans import LEAST_RANGE
from .track import present_scan

VIEW_EDGE = math.radians(8)  # how far a scan may fall short at each edge, as in the model
OVERHANG = 0.05  # m by which a lidar may be outside the footprint


def robot_file_entry(lidars):
    """The line of a robot file that describes lidars, each given as x, y, yaw and field of view."""
    entries = [
        f"{{x: {x:.3f}, y: {y:.3f}, yaw: {math.degrees(yaw):.1f} deg, "
        f"fov: {math.degrees(fov):.1f} deg}}"
        for x, y, yaw, fov in lidars
    ]
    return f"lidar: {entries[0]}" if len(entries) == 1 else f"lidars: [{', '.join(entries)}]"


def rounded(views):
    """Round the views into a cache key for `Lidars.coverage`, so that jitter seldom changes it."""
    return tuple(tuple(round(float(x), 3) for x in view) for view in views)


class Lidars:
    """The lidars that a model was exported for.

    Args:
        facts: the model's metadata.
        body: its robot's `Body`.
    """

    def __init__(self, facts, body):
        self.corners, self.radius = body.corners, body.radius
        self.mount = [float(facts[f"lidar_{name}"]) for name in ("x", "y", "yaw")]
        self.fov, self.reach = float(facts["lidar_fov"]), float(facts["lidar_range"])
        self.least_fov = float(facts.get("least_fov", self.fov))
        # Each lidar's x, y, yaw and field of view. The list is empty if the robot has only one.
        self.several = json.loads(facts.get("lidars", "[]"))
        self.blind = blind_spots(self.several, abs(self.corners).max(initial=0))
        self.is_central_disc = not (len(self.corners) or any(self.mount[:2]))
        self.coverage = functools.lru_cache(64)(self._coverage)

    def expected(self, count):
        """The x, y and yaw of each of the model's lidars, or of the merged one if `count` is 1."""
        return [lidar[:3] for lidar in self.several] if count > 1 else [self.mount]

    def in_view(self, points):
        """Whether each point, in the robot's frame, is in the field of view of any lidar."""
        return in_view(self.several or [(*self.mount, self.fov)], points)

    def is_mounted_as_trained(self, mount, expected=None):
        """Whether a lidar's Transform has the x, y and yaw in the model, or those `expected`."""
        if mount is None:
            return True
        expected = expected or self.mount
        place, yaw = planar(mount.translation, mount.rotation)
        turned = abs(math.remainder(yaw - expected[2], math.tau))
        shifted = abs(place - complex(*expected[:2]))
        return shifted < 0.05 and turned < 0.05 and is_level(mount)

    def mount_problem(self, mounts, views, expected):
        """Explain why the model cannot drive with these lidars and what to do, or return "".

        Args:
            mounts: each real lidar's Transform.
            views: each one's x, y, yaw and field of view.
            expected: the x, y and yaw of each of the model's lidars.
        """
        if not np.isfinite(views).all():
            return "its transform or the angles of its scan are not finite"
        if not all(map(is_level, mounts)):
            return "it is tilted, and it must scan a level plane"
        remedy = f"add `{robot_file_entry(views)}` to the robot file, and export again"
        if self.several:
            return f"the x, y and yaw must be {expected}; check the scans' order, or {remedy}"
        places = np.array([complex(x, y) for x, y, *_ in views])
        beyond = outside(self.corners, places) if len(self.corners) else abs(places) - self.radius
        if beyond.max() > OVERHANG:
            return "it is outside the footprint; correct its tf, or export with a larger footprint"
        *_, enough = self.coverage(rounded(views))
        return "" if enough else f"it does not see ground that the model must see; {remedy}"

    def view_problem(self, scan, mount):
        """As `mount_problem`, for a lidar that is where the model's is, but may see less."""
        view = view_of(scan, mount, (complex(*self.mount[:2]), self.mount[2]))
        # The model checks the view of a disc with a central lidar; `merged` checks several lidars.
        if self.is_central_disc or self.several or not 0 < view[3] < self.fov:
            return ""
        return self.mount_problem([], [view], [self.mount])

    def _coverage(self, views):
        """Find which of the `BEARINGS` from the model's lidar the real lidars cover.

        Returns:
            The distance along each bearing to just beyond the body, whether any ground beyond that
            point is out of view, and whether the bearings in view are enough for the model.
        """
        origin, headings = complex(*self.mount[:2]), BEARINGS + self.mount[2]
        rays = np.exp(1j * headings)
        if len(self.corners):
            sides = (np.roll(self.corners, -1) - self.corners).conj()
            closing = np.maximum(-(rays[:, None] * sides).imag, 1e-12)
            near = (np.maximum(((origin - self.corners) * sides).imag, 1e-9) / closing).min(1)
        else:
            along = origin / rays
            near = np.sqrt(np.maximum(self.radius**2 - along.imag**2, 0)) - along.real
        near = np.maximum(near, 0) + LEAST_RANGE
        blind = ~in_view(views, origin + rays * np.geomspace(near, 1e3, 48)).all(0)
        # The protective stop needs the model's whole field of view to guard the corners and sides.
        # Only a disc with a central lidar can do without the ground behind its axle.
        half = math.pi if self.fov >= math.tau else self.fov / 2 - VIEW_EDGE
        needed = abs(np.angle(np.exp(1j * BEARINGS))) <= half
        if self.is_central_disc:
            half = max(self.least_fov / 2 - VIEW_EDGE, math.pi / 2 + WIDENING[-1] * BEARINGS[1])
            needed &= abs(np.angle(rays)) <= half
        return near, blind, not (blind & needed).any()

    def model_scan(self, scans, found, views, recent):
        """The ranges and angles that the model's lidar would measure now.

        Args:
            scans: each real lidar's LaserScan.
            found: each one's Transform, or None.
            views: each one's x, y, yaw and field of view, or None if they are the model's own.
            recent: the result of `Track.recent_poses`.
        """
        seen, expected = [], self.expected(len(scans))
        for scan, mount, lidar in zip(scans, found, views or expected, strict=True):
            ranges, angles = measurements(scan)
            if mount is not None and is_upside_down(mount):
                angles = -angles
            if views:  # a view's yaw is the middle of its scan, so measure angles from there
                angles = angles + planar(mount.translation, mount.rotation)[1] - lidar[2]
            seen.append(present_scan(scan, ranges, angles, lidar, recent))
        if not views:
            return (merged(seen, self.several), BEARINGS) if len(seen) > 1 else seen[0]
        origin, facing, lidars = complex(*self.mount[:2]), self.mount[2], []
        for x, y, yaw, fov in views:
            place = (complex(x, y) - origin) * cmath.exp(-1j * facing)
            lidars.append((place.real, place.imag, yaw - facing, fov))
        near, blind, _ = self.coverage(rounded(views))
        return merged(seen, lidars, near, blind), BEARINGS
