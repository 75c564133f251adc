"""The properties of a robot model that the simulation needs."""

import dataclasses
import math

from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import Body, Disc, OrientedBox, Polygon, Scalar, into_frame
from jaxwh.envs.warehouse.types import ROBOT_RADIUS, RobotState
from jaxwh.envs.warehouse.world.footprints import Point, Points, convex_hull


@dataclasses.dataclass(frozen=True)
class Chassis:
    """A robot's footprint and the kind of action that it takes.

    The robot's frame has its origin at the point that the robot turns about, with x ahead and y to
    the left.

    Attributes:
        halves: a disc's radius, or half the length and half the width of the footprint, in metres.
        takes_cmd_vel: whether the action is a velocity. If not, it is the wheel speeds.
        centre: the middle of that length and width, in the robot's frame. A disc's is the origin.
        vertices: a convex polygon's vertices, counter-clockwise and measured from `centre`. A disc
            and a rectangle have none.
    """

    halves: tuple[float, ...] = (ROBOT_RADIUS,)
    takes_cmd_vel: bool = False
    centre: Point = (0.0, 0.0)
    vertices: Points = ()

    @classmethod
    def around(cls, points: Points, takes_cmd_vel: bool = False) -> "Chassis":
        """Make the chassis whose footprint is the convex hull of `points` in the robot's frame."""
        hull = convex_hull(points)
        xs, ys = zip(*hull, strict=True)
        x, y = (max(xs) + min(xs)) / 2, (max(ys) + min(ys)) / 2
        halves = (max(xs) - min(xs)) / 2, (max(ys) - min(ys)) / 2
        is_box = len(hull) == 4 and len(set(xs)) == len(set(ys)) == 2
        vertices = () if is_box else tuple((ahead - x, left - y) for ahead, left in hull)
        return cls(halves, takes_cmd_vel, (x, y), vertices)

    @property
    def is_disc(self) -> bool:
        return len(self.halves) == 1

    @property
    def is_centred(self) -> bool:
        """Whether the footprint is a disc, or a rectangle that turns about its centre."""
        return not (self.vertices or any(self.centre))

    @property
    def outline(self) -> Points:
        """The corners in the robot's frame, counter-clockwise. A disc has none."""
        if self.is_disc:
            return ()
        (x, y), (a, b) = self.centre, self.halves
        corners = self.vertices or ((a, b), (-a, b), (-a, -b), (a, -b))
        return tuple((x + ahead, y + left) for ahead, left in corners)

    @property
    def radius(self) -> float:
        """The radius of the robot's turning circle, in metres."""
        return max(math.hypot(*corner) for corner in self.outline or [self.halves])

    @property
    def footprint(self) -> Body:
        """The footprint in the robot's own frame, with x ahead and y to the left."""
        if self.is_disc:
            return Disc(0.0, 0.0, *self.halves)
        return self._shape(*self.centre, 1.0, 0.0)

    def body(self, robot: RobotState) -> Body:
        """The footprint in the map's frame. Its last `len(halves)` fields hold its size."""
        if self.is_disc:
            return Disc(robot.x, robot.y, *self.halves)
        sin, cos = sincos(robot.heading)
        if not any(self.centre):
            return self._shape(robot.x, robot.y, cos, sin)
        dx, dy = into_frame(*self.centre, cos, -sin)
        return self._shape(robot.x + dx, robot.y + dy, cos, sin)

    def _shape(self, x: Scalar, y: Scalar, cos: Scalar, sin: Scalar) -> Body:
        if self.vertices:
            return Polygon(x, y, cos, sin, self.vertices, math.hypot(*self.halves))
        return OrientedBox(x, y, cos, sin, *self.halves)


DEFAULT_CHASSIS = Chassis()
