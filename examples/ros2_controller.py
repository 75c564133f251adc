"""Everything that ros2_node.py decides, with no ROS in it. It needs only NumPy and onnxruntime.

Messages are read by their fields, so those of rclpy and of rosbags both work. Times are in seconds.
Points in the plane are complex numbers, x + iy, so multiplying by exp(i yaw) rotates them.
"""

import cmath
import collections
import contextlib
import functools
import itertools
import json
import math

import numpy as np
import onnxruntime

STOP = 0.0, 0.0
# Why the robot stands still. The other reasons are "no" or "stale" and the name of a message.
ARRIVED = "arrived"
BRAKING = "braking at the goal"
BLOCKED = "the protective stop sees an obstacle or unmeasured ground in the way"
WAITING = "the policy chooses to wait"
NO_ROOM = "there is no room to turn to the goal's heading"
OUT_OF_VIEW = "the robot would hit an obstacle that has passed out of view"
INVALID_PATH = "the path is empty or not finite"
INVALID_ODOM = "the robot's pose or velocity is not finite"
INVALID_SCAN = "the scan covers less than the policy needs"
INVALID_MASK = "the keep-out mask's size, resolution or origin is not valid"
IN_ZONE = "the robot touches a keep-out zone, and may only move away from it"
WRONG_MOUNT = "the lidar is not mounted as the model needs"  # followed by the cause and the remedy
WRONG_COUNT = "there must be one scan for each of the model's lidars, or a single merged scan"

LEAST_RANGE = 0.02  # m; Hokuyo's lidars write error codes below this
DROPOUT = math.radians(6)  # the widest gap in a scan that is ignored, as in the model
DOCKING_SPEED, DOCKING_ANGLE = 0.2, 0.3  # m/s, and the rad beyond which it turns to the goal first
CLEARANCE = 0.03  # m round a body that turns on the spot
UNSEEN_CLEARANCE = (
    0.02  # m from what is out of view; less than the stop's, so as not to overrule it
)
MARGIN, GRIP = 0.15, 4.0  # m beyond the stopping distance, and m/s² of braking, as in the stop
BEARINGS = np.linspace(0, math.tau, 720, endpoint=False)  # of the rays of a merged scan
WIDENING = np.arange(-8, 9)  # bearings round an unmeasured one; the model never ignores 8 degrees
TOO_NEAR = 0.1  # m from its lidar at which a return that is too near to measure is merged
VIEW_EDGE = math.radians(8)  # by which a scan may fall short of a field of view, as in the model
OVERHANG = 0.05  # m by which a lidar may be outside the footprint
LETHAL = 100  # the value of a mask's cell that Nav2's keep-out filter makes an obstacle
PROBE = 0.02  # m: the step that shows whether a direction leads out of a keep-out zone


def seconds(message):
    """The message's stamp."""
    return message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec


def planar(position, q):
    """A place and a yaw, from a point and a quaternion."""
    yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y * q.y + q.z * q.z))
    return complex(position.x, position.y), yaw


def corners(footprint):
    """The corners, counter-clockwise, of the footprint in a model's metadata. A disc has none."""
    if footprint.startswith("["):
        return np.array([complex(*corner) for corner in json.loads(footprint)])
    if len(sides := footprint.split()) == 1:
        return np.array([], complex)
    corner = complex(*map(float, sides)) / 2
    return np.array([corner, -corner.conjugate(), -corner, corner.conjugate()])


def outside(outline, points):
    """The metres by which each point is beyond the farthest side of a convex `outline`."""
    sides = np.roll(outline, -1) - outline
    return ((outline - np.asarray(points)[..., None]) * abs(sides) / sides).imag.max(-1)


def is_upside_down(mount):
    """Whether a lidar's Transform has its z axis pointing down, so that it scans clockwise."""
    return math.hypot(mount.rotation.z, mount.rotation.w) < 0.1


def is_level(mount):
    """Whether a lidar's Transform is upright or upside down."""
    return math.hypot(mount.rotation.x, mount.rotation.y) < 0.1 or is_upside_down(mount)


def view_of(scan, mount, pose=None):
    """A lidar's x, y, yaw and field of view, from its LaserScan and its Transform.

    The yaw is that of the middle of the view, which need not be the scan's angle 0. If the lidar's
    place and yaw are given as `pose`, it needs no Transform.
    """
    place, yaw = pose or planar(mount.translation, mount.rotation)
    fov = abs(scan.angle_increment) * len(scan.ranges)
    if fov > math.tau - DROPOUT:
        return place.real, place.imag, yaw, math.tau
    middle = scan.angle_min + scan.angle_increment * (len(scan.ranges) - 1) / 2
    yaw += -middle if mount and is_upside_down(mount) else middle
    return place.real, place.imag, (yaw + math.pi) % math.tau - math.pi, fov


def robot_file_entry(lidars):
    """The line of a robot file that describes lidars, each given as x, y, yaw and field of view."""
    entries = [
        f"{{x: {x:.3f}, y: {y:.3f}, yaw: {math.degrees(yaw):.1f} deg, "
        f"fov: {math.degrees(fov):.1f} deg}}"
        for x, y, yaw, fov in lidars
    ]
    return f"lidar: {entries[0]}" if len(entries) == 1 else f"lidars: [{', '.join(entries)}]"


def measurements(scan):
    """The ranges and angles of a LaserScan, with NaN for each ray that is not a measurement.

    By REP 117, -inf is too near to measure and stays so, and +inf is free up to `range_max`.
    """
    given, most = np.asarray(scan.ranges, np.float32), np.float32(scan.range_max)
    valid = (given >= np.float32(max(scan.range_min, LEAST_RANGE))) & (given <= most)
    ranges = np.where(valid | np.isinf(given), np.minimum(given, min(most, 1e3)), np.nan)
    return ranges.astype(float), scan.angle_min + scan.angle_increment * np.arange(len(given))


def is_circle(angles):
    """Whether two or more evenly spaced rays go all the way round."""
    return abs(angles[1] - angles[0]) * (len(angles) + 1.5) >= math.tau


def seen_from_here(ranges, angles, places, yaws):
    """The ranges that the same rays would have now, if nothing but the lidar has moved.

    `places` and `yaws` are the lidar's pose when it cast each ray, in its present frame. A
    direction that was not measured stays so, however far the lidar has turned.
    """
    known, rays = np.isfinite(ranges), np.arange(len(ranges))
    if len(rays) < 2 or (step := angles[1] - angles[0]) == 0:
        return ranges
    points = places[known] + ranges[known] * np.exp(1j * (angles + yaws)[known])
    turns = (np.angle(points) - angles[0] + step / 2) / math.copysign(math.tau, step) % 1
    nearest_ray = (turns * math.tau / abs(step)).astype(int)
    moved, inside = np.full(len(rays), np.inf), nearest_ray < len(rays)
    np.minimum.at(moved, nearest_ray[inside], abs(points[inside]))
    if not (hit := np.isfinite(moved)).any():
        return np.full(len(rays), np.nan)
    then = ranges.take(
        np.rint(rays - yaws / step).astype(int), mode="wrap" if is_circle(angles) else "clip"
    )
    return np.where(np.isfinite(then), np.interp(rays, rays[hit], moved[hit]), then)


def wide_gaps(seen, fov, step):
    """The middles and half-widths of the gaps in a field of view that are too wide to ignore.

    `seen` holds the angles of the measurements, and `step` is the angle between the scan's rays.
    """
    seen = np.sort((seen + math.pi) % math.tau - math.pi)
    if fov < math.tau or not len(seen):
        edges = np.r_[-fov / 2, seen[abs(seen) < fov / 2], fov / 2]
    else:
        edges = np.append(seen, seen[0] + math.tau)
    widths = np.diff(edges)
    wide = widths > max(DROPOUT, 2 * abs(step)) + 1e-3
    return (edges[:-1] + widths / 2)[wide], widths[wide] / 2


def free_ranges(ranges, angles, bearings):
    """The nearer of a scan's measurements on either side of each bearing, or NaN in a wide gap."""
    if (known := ~np.isnan(ranges)).sum() < 2:
        return np.full(bearings.shape, np.nan)
    order = np.argsort(turns := angles[known] % math.tau)
    turns, metres = turns[order], ranges[known][order]
    after = np.searchsorted(turns, bearings % math.tau) % len(turns)
    widths = np.diff(turns, prepend=turns[-1] - math.tau)
    wide = widths > max(DROPOUT, 2 * abs(angles[1] - angles[0])) + 1e-3
    return np.where(wide[after], np.nan, np.minimum(metres[after - 1], metres[after]))


def crosses_a_gap(near, reach, scan, lidar):
    """Whether the line from `near` to `reach` metres along each of `BEARINGS` enters a wide gap."""
    (ranges, angles), (x, y, yaw, fov) = scan, lidar
    step = angles[1] - angles[0] if len(angles) > 1 else 0
    middles, halves = wide_gaps(angles[~np.isnan(ranges)], fov, np.nan_to_num(step))
    if not len(middles):
        return False
    # Seen from the lidar, a line covers the angles between its two ends.
    start, end = (r * np.exp(1j * BEARINGS) - complex(x, y) for r in (near, reach))
    half = np.angle(end * start.conj()) / 2
    apart = (np.angle(start) + half - yaw - middles[:, None] + math.pi) % math.tau - math.pi
    return (abs(apart) < abs(half) + halves[:, None]).any(0)


def merged(scans, lidars, near=LEAST_RANGE, blind=False):
    """The ranges along `BEARINGS` from the robot's origin.

    Each is the nearest return in its direction. A direction that falls between two neighbouring
    rays of one lidar is in a shadow, and takes the nearer range beside it. Any other is NaN. So is
    one that enters a wide gap in any lidar's scan before its return, because the gap may hold an
    obstacle that gives no echo, and another lidar's return from beyond does not rule that out.

    Args:
        scans: each lidar's ranges and angles.
        lidars: each one's x, y, yaw and field of view.
        near: the metres along each bearing within which a gap does not matter.
        blind: whether each bearing is unmeasured, whatever returns it has.
    """
    count = len(BEARINGS)
    nearest, spans = np.full(count, np.inf), np.zeros(2 * count, int)
    for (ranges, angles), (x, y, yaw, _) in zip(scans, lidars, strict=True):
        rays = np.flatnonzero(~np.isnan(ranges))
        if len(rays) > 1 and is_circle(angles):  # its last ray is next to its first
            rays = np.append(rays, rays[0] + len(ranges))
        metres, directions = ranges.take(rays, mode="wrap"), angles.take(rays, mode="wrap") + yaw
        too_near = metres == -np.inf
        points = np.where(too_near, TOO_NEAR, metres) * np.exp(1j * directions)
        points += complex(x, y)
        places = np.rint(np.angle(points) / BEARINGS[1]).astype(int) % count
        np.minimum.at(nearest, places, np.where(too_near, -np.inf, abs(points)))
        steps, paired = (np.diff(places) + count // 2) % count - count // 2, np.diff(rays) <= 2
        first = (places[:-1] + np.minimum(steps, 0)) % count
        np.add.at(spans, first[paired], 1)
        np.add.at(spans, (first + abs(steps))[paired], -1)
    if not len(hit := np.flatnonzero(nearest < np.inf)):
        return np.full(count, np.nan)
    after = np.searchsorted(hit, np.arange(count))
    beside = np.minimum(nearest[hit[after - 1]], nearest[hit[after % len(hit)]])
    spanned = spans.cumsum().reshape(2, count).any(0)
    result = np.where(nearest < np.inf, nearest, np.where(spanned, beside, np.nan))
    reach = np.maximum(np.where(np.isfinite(result), result, 1e3), near)
    unmeasured = np.zeros(count, bool) | blind
    for scan, lidar in zip(scans, lidars, strict=True):
        unmeasured |= crosses_a_gap(near, reach, scan, lidar)
    # A gap can look narrower from the origin than from its lidar.
    unmeasured[(np.flatnonzero(unmeasured)[:, None] + WIDENING) % count] = True
    return np.where(unmeasured & (result != -np.inf), np.nan, result)


def in_view(lidars, points):
    """Whether each point is in the field of view of any of the lidars."""
    seen = np.zeros(points.shape, bool)
    for x, y, yaw, fov in lidars:
        seen |= abs(np.angle((points - complex(x, y)) * cmath.exp(-1j * yaw))) <= fov / 2 + 1e-3
    return seen


def blind_spots(lidars, radius):
    """The `BEARINGS` in which none of several lidars sees the ground at `radius`, or far away."""
    seen = in_view(lidars, np.outer([radius, 1e3], np.exp(1j * BEARINGS)))
    return BEARINGS[~seen.all(0)] if lidars else BEARINGS[:0]


def as_list(messages):
    """A list of messages, given one or several."""
    return list(messages) if type(messages) in (list, tuple) else [messages]


class KeepoutMask:
    """The keep-out zones of a Nav2 filter mask, to be merged into scans as if they were walls.

    Places and yaws are in the mask's frame. The ground beyond the mask is in no zone.

    Args:
        cells: [rows, columns], with the values of an OccupancyGrid. Those of 100 are the zones.
            Row 0 is the one at the origin, which is the bottom row of a map's image.
        resolution: the side of a cell, in metres.
        origin: the place of the outer corner of cell [0, 0].
        yaw: the direction in which the columns count up.

    Raises:
        ValueError: if those do not describe a grid.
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
        """Whether each place is in a zone."""
        at = (np.asarray(places) - self.origin) / self.axis
        row, column = np.floor([at.imag, at.real]).astype(int)
        on = (row >= 0) & (row < len(self.zones)) & (column >= 0) & (column < self.zones.shape[1])
        return on & self.zones[row * on, column * on] if self.zones.size else on

    def edges_near(self, place, reach):
        """The starts and the ends, relative to `place`, of at least the edges within `reach`."""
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
        """The metres from each of some nearby places to the zones, negative for one inside."""
        if not len(self.edges):
            return np.full(len(places), np.inf)
        reach, spread = 1.0, 2 * abs(places - places[0]).max()
        while not len((near := self.edges_near(places[0], reach))[0]):
            reach *= 2
        reach = abs(self.nearest_points(*near)).min() + spread + 1e-6
        start, end = self.edges_near(places[0], reach)[:, None] - (places - places[0])[:, None]
        metres = abs(self.nearest_points(start, end)).min(1)
        return np.where(self.contains(places), -metres, metres)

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


class Route:
    """A polyline, and how far along it the robot has come. Progress never goes backwards."""

    SEARCH = 2.0  # m beyond its progress in which the robot is looked for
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
        """The point so many metres from the start."""
        return np.interp(along, self.along, self.points)

    def stretch(self, start, end):
        """Metres from the path's start to `start`, to each pose after it, and to `end`."""
        return np.r_[start, self.along[(self.along > start) & (self.along < end)], end]

    def project(self, here, start, end):
        """For each segment of a stretch: where along the path it is nearest, and how near."""
        along = self.stretch(start, end)
        points, lengths = self.at(along), np.diff(along)
        ahead = ((here - points[:-1]) * np.diff(points).conj()).real / np.maximum(lengths, 1e-9)
        places = along[:-1] + ahead.clip(0, lengths)
        return places, abs(self.at(places) - here)

    def horizon(self, metres):
        """So far beyond the progress, or less if the path turns back before that."""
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


class Controller:
    """Set `scan`, `odom` and `path` to the newest messages, and call `command` every `period`.

    A path stays valid until it is replaced, or set to None. For a robot with several lidars, `scan`
    is a list with each one's newest message, in the order of the robot file. It may also be one
    scan that has already been merged in the robot's frame. Set `keepout` to the OccupancyGrid of
    Nav2's keep-out filter, if there is one.

    Args:
        model: a file from `jaxwh export --ros`.
        scan_timeout: seconds after a scan's last ray for which it is used.
        odom_timeout, tf_timeout: seconds after their stamps for which those messages are used.
        xy_goal_tolerance: metres from the path's end that count as there; by default the
            distance at which the policy was trained to deliver.
        yaw_goal_tolerance: radians from the heading of the path's last pose.
        require_keepout: whether the robot stands still until `keepout` is set.
    """

    def __init__(
        self,
        model,
        *,
        scan_timeout=0.5,
        odom_timeout=0.3,
        tf_timeout=1.0,
        xy_goal_tolerance=None,
        yaw_goal_tolerance=0.25,
        require_keepout=False,
    ):
        self.session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        facts = self.session.get_modelmeta().custom_metadata_map
        if facts.get("form") != "ros" or "acceleration" not in facts:
            raise ValueError(f"{model} was not written by jaxwh export --ros, version 0.3 or later")
        self.period, self.lookahead, self.top_turn_rate, self.turn_acceleration = (
            float(facts[name])
            for name in ("period", "lookahead", "top_turn_rate", "turn_acceleration")
        )
        self.acceleration, self.dock_radius = (
            float(facts[name]) for name in ("acceleration", "dock_radius")
        )
        self.tolerance = xy_goal_tolerance or self.dock_radius
        self.yaw_tolerance = yaw_goal_tolerance
        self.timeouts = {"scan": scan_timeout, "odom": odom_timeout, "tf": tf_timeout}
        self.mount = [float(facts[f"lidar_{name}"]) for name in ("x", "y", "yaw")]
        self.fov, self.has_stop = float(facts["lidar_fov"]), facts["protective_stop"] == "true"
        self.least_fov = float(facts.get("least_fov", self.fov))
        self.reach, self.corners = float(facts["lidar_range"]), corners(facts["footprint"])
        self.radius = abs(self.corners).max(initial=0) or float(facts["footprint"]) / 2
        self.lidars = json.loads(facts.get("lidars", "[]"))  # x, y, yaw and fov, if it has several
        self.blind = blind_spots(self.lidars, abs(self.corners).max(initial=0))
        self.is_central_disc = not (len(self.corners) or any(self.mount[:2]))
        self.obstacles = Obstacles(self.corners, self.mount)  # which outlast paths and faults
        self.unseen = self.obstacles.points  # what is out of view now, in the robot's frame
        self.blank = np.zeros((1, self.session.get_inputs()[-1].shape[1]), np.float32)
        self.scan = self._odom = self.keepout = None
        self.require_keepout = require_keepout
        self.coverage = functools.lru_cache(64)(self._coverage)
        self.track = collections.deque(maxlen=1000)  # the time, place and yaw of recent odometry
        self.sent = collections.deque(maxlen=100)  # the time and speed of recent commands
        self.forget_path()

    @property
    def odom(self):
        """The newest Odometry. Setting it also records the pose, to bring scans up to date."""
        return self._odom

    @odom.setter
    def odom(self, message):
        self._odom = message
        if message is None:
            return
        time, (place, yaw) = seconds(message), planar(*self._pose(message))
        while self.track and self.track[-1][0] >= time:  # the clock was reset
            self.track.pop()
        if cmath.isfinite(place + yaw):
            self.track.append((time, place, yaw))

    @property
    def keepout(self):
        """The keep-out mask's OccupancyGrid, or None. It stays valid until it is replaced."""
        return self._keepout

    @keepout.setter
    def keepout(self, message):
        self._keepout, self.mask, self.leaving_zone = message, None, False
        if message is not None:
            with contextlib.suppress(ValueError):  # `command` reports it, and stops the robot
                self.mask = KeepoutMask.from_message(message)

    def forget_path(self):
        """Drop the path and the progress along it, so that even the same path starts afresh."""
        self.path = self.route = self.followed = self.here = None
        self.memory, self.at_goal = self.blank, False

    def command(self, now, transform=None, mount=None, mask_transform=None):
        """Decide what the robot does until the next call.

        Args:
            now: the time, on the clock of the messages' stamps.
            transform: a TransformStamped of the robot in the path's frame. A path in the frame of
                `odom` needs none.
            mount: a TransformStamped of the scan's frame in the robot's. For a list of scans, a
                list of them. Without it, the lidar is taken to be where the model expects it.
            mask_transform: a TransformStamped of the robot in the frame of `keepout`. A mask in
                the frame of `odom` or of the path needs none.

        Returns:
            `((m/s, rad/s), reason)`. The reason says why the robot stands still, or is "".
        """
        while self.sent and self.sent[-1][0] >= now:  # the clock was reset
            self.sent.pop()
        command, reason = self.decide(now, transform, mount, mask_transform)
        self.sent.append((now, command[0]))
        return command, reason

    def decide(self, now, transform, mount, mask_transform):
        """As `command`, without recording the result."""
        memory, self.memory = self.memory, self.blank  # after a fault, the policy starts afresh
        if self.path is not None and not len(self.path.poses):
            return STOP, INVALID_PATH
        scans = as_list(self.scan) or [None]
        found = [x and x.transform for x in as_list(mount)] + [None] * len(scans)
        found, several = found[: len(scans)], len(scans) > 1
        expected = [lidar[:3] for lidar in self.lidars] if several else [self.mount]
        if len(scans) != len(expected) and (self.lidars or mount is None):
            return STOP, WRONG_COUNT
        messages = [*(("scan", scan) for scan in scans), ("odom", self.odom), ("path", self.path)]
        located = {}  # for the path's frame and the mask's, the message that has the robot's pose
        if self.path and self.odom:
            if self.keepout is not None:
                located[self.keepout.header.frame_id] = mask_transform
            located[self.path.header.frame_id] = transform
            messages += [("tf", x) for k, x in located.items() if k != self.odom.header.frame_id]
            located[self.odom.header.frame_id] = self.odom
        if self.require_keepout:
            messages.append(("keep-out mask", self.keepout))
        for name, message in messages:
            if message is None:
                return STOP, f"no {name}"
            if name in self.timeouts and not self.is_fresh(name, message, now):
                return STOP, f"stale {name}"
        if self.keepout is not None and self.mask is None:
            return STOP, INVALID_MASK
        views = None  # the real lidars, if they are not the model's
        if not expected or not all(map(self.is_mounted_as_trained, found, expected)):
            if None in found:
                return STOP, "no tf"
            views = [view_of(*each) for each in zip(scans, found, strict=True)]
        if problem := (
            self.mount_problem(found, views, expected)
            if views
            else self.view_problem(scans[0], found[0])
        ):
            return STOP, f"{WRONG_MOUNT}: {problem}"

        here, yaw = planar(*self._pose(located[self.path.header.frame_id]))
        velocity = self.odom.twist.twist.linear.x, self.odom.twist.twist.angular.z
        poses = [sum(planar(*self._pose(x))) for x in located.values()]
        if not (self.track and np.isfinite([*poses, *velocity]).all()):
            return STOP, INVALID_ODOM
        self.here = here
        if not self.take_path():
            return STOP, INVALID_PATH
        velocity = self.present_speed(now, velocity[0]), velocity[1]
        track = self.recent_poses(now, velocity)
        ranges, angles = self.model_scan(scans, found, views, expected, track)
        times, places, yaws = track
        turned = yaws[-1] - np.interp(min(map(seconds, scans)), times, yaws)
        self.unseen = self.obstacles.update(ranges, angles, places[-1], yaws[-1], turned)
        if self.mask is not None:
            pose = self.present_pose(located[self.keepout.header.frame_id], track)
            lidar = pose[0] + complex(*self.mount[:2]) * cmath.exp(1j * pose[1])
            # A zone that the robot touches would hold it fast, as a wall through its body would.
            if not self.must_leave_zone(*pose, lidar):
                ranges = self.mask.merge(ranges, angles, lidar, pose[1] + self.mount[2], self.reach)
                self.unseen = np.append(self.unseen, self.unseen_zones(*pose))
        target = self.route.advance(here, self.lookahead, self.tolerance)
        # Once there, it stays there while it brakes and turns, unless it overshoots.
        away = abs(self.route.points[-1] - here)
        remaining = max(away, self.route.remaining)
        self.at_goal = away <= self.tolerance + 0.1 if self.at_goal else remaining <= self.tolerance
        if self.at_goal:
            return self.turn_to_goal(yaw, velocity, ranges, angles)

        goal = (target - here) * cmath.exp(-1j * yaw)
        # Training ended at `dock_radius`. Any nearer, the policy alone would circle the goal.
        docking = remaining < self.dock_radius
        if self.leaving_zone:
            if (heading := self.way_out(*pose, cmath.phase(goal))) is None:
                return STOP, IN_ZONE
            goal, docking = cmath.rect(self.lookahead or 1.0, heading), True
        if docking and abs(cmath.phase(goal)) > DOCKING_ANGLE:
            command, reason = self.turn_by(cmath.phase(goal), velocity[0], ranges, angles)
            return command, IN_ZONE if reason and self.leaving_zone else reason
        inputs = {
            # The model tolerates wide gaps of zeros, and its stop keeps the robot out of them.
            # Without a stop, NaN makes it stand still for any gap that it needs to see.
            "ranges": [np.where(np.isnan(ranges) & self.has_stop, 0, ranges)],
            "angles": angles,
            "goal": [(goal.real, goal.imag)],
            "velocity": [velocity],
            "memory": memory,
        }
        inputs = {name: np.array(x, np.float32) for name, x in inputs.items()}
        cmd_vel, self.memory = self.session.run(["cmd_vel", "next_memory"], inputs)
        speed, turn = command = tuple(cmd_vel[0].tolist())
        if not self.memory.any():
            return STOP, INVALID_SCAN
        if not math.isfinite(speed + turn):
            self.memory = self.blank
            return STOP, "the model's output is not finite"
        # It approaches on the same curve, slowly enough to stop with half of its braking.
        most = max(DOCKING_SPEED, 0 if docking else math.sqrt(self.acceleration * remaining))
        if speed > most:
            speed, turn = command = most, turn * most / speed
        if len(self.unseen) and not self.clears(
            self.unseen, *self.motion(velocity, command), UNSEEN_CLEARANCE
        ):
            # The stop has checked only the curve, so going straight is checked against the scan.
            speed, turn = command = speed, 0.0
            straight = self.motion(velocity, command, MARGIN)
            if speed < 0.01 or not self.has_room(*straight, ranges, angles):
                return STOP, OUT_OF_VIEW
        if self.leaving_zone and speed:
            headings = np.array([0, turn * self.period]) + (speed < 0) * math.pi
            if self.gains(*pose, headings).min() <= 0:
                return STOP, IN_ZONE
        if abs(speed) >= 0.01 or abs(turn) >= 0.05:
            return command, ""
        return command, BLOCKED if self.memory[0, 0] == 2 else WAITING

    def is_fresh(self, name, message, now):
        """Whether a message is within its timeout. A stamp may be too far ahead, too."""
        age, timeout = now - seconds(message), self.timeouts[name]
        if name == "scan":  # which is stamped at its first ray, and sent after its last
            sweep = max(message.scan_time, abs(message.time_increment) * len(message.ranges))
            return -timeout <= age <= timeout + (sweep if 0 < sweep <= 1 else 0)
        return abs(age) <= timeout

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
        """Why the model cannot drive with lidars that are not its own, and what to do; or "".

        Args:
            mounts: each real lidar's Transform.
            views: each one's x, y, yaw and field of view.
            expected: the x, y and yaw of each of the model's.
        """
        if not np.isfinite(views).all():
            return "its transform or the angles of its scan are not finite"
        if not all(map(is_level, mounts)):
            return "it is tilted, and it must scan a level plane"
        remedy = f"add `{robot_file_entry(views)}` to the robot file, and export again"
        if self.lidars:
            return f"it expects x, y and yaw of {expected}; check the scans' order, or {remedy}"
        places = np.array([complex(x, y) for x, y, *_ in views])
        beyond = outside(self.corners, places) if len(self.corners) else abs(places) - self.radius
        if beyond.max() > OVERHANG:
            return "it is outside the footprint; correct its tf, or export with a larger footprint"
        *_, enough = self.coverage(self.rounded(views))
        return "" if enough else f"it does not see ground that the model must see; {remedy}"

    def view_problem(self, scan, mount):
        """As `mount_problem`, for a lidar that is where the model's is, but may see less."""
        view = view_of(scan, mount, (complex(*self.mount[:2]), self.mount[2]))
        # The model itself checks all that a central disc needs, and `merged` checks several lidars.
        if self.is_central_disc or self.lidars or not 0 < view[3] < self.fov:
            return ""
        return self.mount_problem([], [view], [self.mount])

    @staticmethod
    def rounded(views):
        """The views as a key for `coverage`, which a scan's jitter seldom changes."""
        return tuple(tuple(round(float(x), 3) for x in view) for view in views)

    def _coverage(self, views):
        """What real lidars see of the `BEARINGS` from the model's lidar.

        Returns:
            The metres along each bearing to just beyond the body, whether any ground from there on
            is out of view, and whether the model can drive with the rest.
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
        # The stop relies on all of the model's view to protect the corners and the flanks. Only a
        # disc with a central lidar can do without the ground behind its axle.
        half = math.pi if self.fov >= math.tau else self.fov / 2 - VIEW_EDGE
        needed = abs(np.angle(np.exp(1j * BEARINGS))) <= half
        if self.is_central_disc:
            half = max(self.least_fov / 2 - VIEW_EDGE, math.pi / 2 + WIDENING[-1] * BEARINGS[1])
            needed &= abs(np.angle(rays)) <= half
        return near, blind, not (blind & needed).any()

    def take_path(self):
        """Follow `path`, keeping the progress if its points are unchanged. False if invalid."""
        points = np.array([complex(p.pose.position.x, p.pose.position.y) for p in self.path.poses])
        if not np.isfinite(points).all() or not math.isfinite(self.goal_heading() or 0):
            return False
        same = self.route is not None and np.array_equal(points, self.route.points)
        has_left = self.at_goal and abs(points[-1] - self.here) > self.tolerance + 0.5
        if not same or (has_left and self.path is not self.followed):
            self.route, self.at_goal = Route(points, self.here), False
        self.followed = self.path
        return True

    def goal_heading(self):
        """The yaw of the path's last pose, or None if it has no orientation."""
        pose = self.path.poses[-1].pose
        q = getattr(pose, "orientation", None)
        return planar(pose.position, q)[1] if q and (q.x or q.y or q.z or q.w) else None

    def present_speed(self, now, measured):
        """The odometry's speed, or more if the commands since its stamp have been faster."""
        speed, stamp, sent = measured, self.track[-1][0], [*self.sent, (now, 0.0)]
        for (start, wanted), (end, _) in itertools.pairwise(sent):
            change = self.acceleration * max(end - max(start, stamp), 0)
            speed += min(max(wanted - speed, -change), change)
        return max(measured, speed, key=abs)

    def recent_poses(self, now, velocity):
        """The robot's recent times, places and yaws in the odometry's frame, up to the present."""
        time, place, yaw = self.track[-1]  # which is out of date too, so extrapolate from it
        travel, turned = max(now - time, 0) * np.array(velocity)
        present = max(now, time), place + travel * cmath.exp(1j * (yaw + turned / 2)), yaw + turned
        times, places, yaws = map(np.array, zip(*self.track, present, strict=True))
        return times, places, np.unwrap(yaws)

    def present_pose(self, message, track):
        """The robot's pose in an Odometry or a TransformStamped, moved on by its motion since."""
        (place, yaw), (times, places, yaws) = planar(*self._pose(message)), track
        then, facing = (np.interp(seconds(message), times, x) for x in (places, yaws))
        return place + (places[-1] - then) * cmath.exp(1j * (yaw - facing)), yaw + yaws[-1] - facing

    def model_scan(self, scans, found, views, expected, track):
        """The ranges and angles that the model's lidar would measure now.

        Args:
            scans: each real lidar's LaserScan.
            found: each one's Transform, or None.
            views: each one's x, y, yaw and field of view, or None if they are the model's own.
            expected: the x, y and yaw of each of the model's.
            track: the result of `recent_poses`.
        """
        seen = []
        for scan, mount, lidar in zip(scans, found, views or expected, strict=True):
            ranges, angles = measurements(scan)
            if mount is not None and is_upside_down(mount):
                angles = -angles
            if views:  # whose yaws are those of the middles of the scans
                angles = angles + planar(mount.translation, mount.rotation)[1] - lidar[2]
            seen.append(self.present_scan(scan, ranges, angles, lidar, track))
        if not views:
            return (merged(seen, self.lidars), BEARINGS) if len(seen) > 1 else seen[0]
        origin, facing, lidars = complex(*self.mount[:2]), self.mount[2], []
        for x, y, yaw, fov in views:
            place = (complex(x, y) - origin) * cmath.exp(-1j * facing)
            lidars.append((place.real, place.imag, yaw - facing, fov))
        near, blind, _ = self.coverage(self.rounded(views))
        return merged(seen, lidars, near, blind), BEARINGS

    @staticmethod
    def present_scan(scan, ranges, angles, mount, track):
        """A scan's ranges and angles, corrected for the robot's motion since each ray.

        At 5.5 Hz and 1.5 m/s, a ray can be half a metre out of date when it is used.
        """
        cast = seconds(scan) + scan.time_increment * np.arange(len(ranges))
        times, places, yaws = track
        yaws = yaws + mount[2]
        places = places + complex(*mount[:2]) * np.exp(1j * (yaws - mount[2]))
        places, yaws = (places - places[-1]) * cmath.exp(-1j * yaws[-1]), yaws - yaws[-1]
        if not np.isfinite([cast, angles]).all():
            return np.full(len(ranges), np.nan), angles
        then = np.interp(cast, times, places), np.interp(cast, times, yaws)
        return seen_from_here(ranges, angles, *then), angles

    def must_leave_zone(self, place, yaw, lidar):
        """Whether the robot touches a keep-out zone, or has done and has no room to turn yet."""
        if self.mask.touches(place, yaw, self.corners, self.radius) or self.mask.contains(lidar):
            self.leaving_zone = True
        elif self.leaving_zone:
            cramped = self.mask.clearance(np.array([place]))[0] < self.radius + 2 * CLEARANCE
            self.leaving_zone = cramped and self.way_out(place, yaw, 0.0) is not None
        return self.leaving_zone

    def unseen_zones(self, place, yaw):
        """Points on the zones' edges that are out of view and near enough to turn into."""
        if not len(self.corners):
            return []
        metres = self.mask.cast(place, yaw + BEARINGS, self.radius + MARGIN)
        points = metres[metres < np.inf] * np.exp(1j * BEARINGS[metres < np.inf])
        return points[~in_view(self.lidars or [(*self.mount, self.fov)], points)]

    def gains(self, place, yaw, headings):
        """The clearance from the zones that each metre gains, along `headings` from `yaw`."""
        metres = self.mask.clearance(place + np.r_[0, PROBE * np.exp(1j * (yaw + headings))])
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
        good = headings[gains >= (0.95 if self.mask.contains(place) else 0.7) * gains.max()]
        # The present heading settles a near tie, so that the robot does not turn to and fro.
        return math.remainder(good[(np.cos(good - wanted) + np.cos(good) / 2).argmax()], math.tau)

    def turn_to_goal(self, yaw, velocity, ranges, angles):
        """The command and the reason, for a robot that has reached the end of its path."""
        if (heading := self.goal_heading()) is None:
            return STOP, ARRIVED
        error, (speed, turn) = math.remainder(heading - yaw, math.tau), velocity
        coasting = turn * abs(turn) / (2 * self.turn_acceleration)
        if max(abs(error), abs(error - coasting)) <= self.yaw_tolerance:
            return STOP, ARRIVED
        if abs(error) <= self.yaw_tolerance:
            return STOP, BRAKING
        return self.turn_by(error, speed, ranges, angles)

    def turn_by(self, error, speed, ranges, angles):
        """The command and the reason, to brake and then turn on the spot by `error` radians."""
        if abs(speed) > 0.05:
            return STOP, BRAKING
        if not self.has_room(np.zeros(64), np.linspace(0, error, 64), ranges, angles):
            return STOP, NO_ROOM
        # Slowly enough to stop at the heading, with a period's delay and half of its braking.
        limits = abs(error) / (2 * self.period), math.sqrt(self.turn_acceleration * abs(error) / 2)
        return (0.0, math.copysign(min(*limits, self.top_turn_rate, 1.0), error)), ""

    def motion(self, velocity, command, beyond=0.0):
        """The places and yaws, in the robot's frame, under a command and then braking to a halt.

        The last place is `beyond` metres ahead of where it halts.
        """
        limits = np.array([self.acceleration, self.turn_acceleration])
        held = np.linspace(0, self.period, 16)[:, None]
        speeds = velocity + np.clip(np.subtract(command, velocity), -limits * held, limits * held)
        limits, last = np.minimum(limits, [GRIP, np.inf]), speeds[-1]
        braking = np.linspace(0, (abs(last) / limits).max(), 48)[:, None]
        speeds = np.r_[speeds, last - np.clip(last, -limits * braking, limits * braking)]
        steps = np.diff(np.r_[held, self.period + braking], axis=0) * (speeds[:-1] + speeds[1:]) / 2
        travel, turned = np.r_[[(0, 0)], steps, [(beyond, 0)]].T
        yaws = turned.cumsum()
        return (travel * np.exp(1j * (yaws - turned / 2))).cumsum(), yaws

    def has_room(self, places, yaws, ranges, angles):
        """Whether a turn on the spot or a straight run keeps the body on free ground."""
        if not len(self.corners):  # a disc is only ever asked to turn, and covers no new ground
            return True
        if len(seen := angles[~np.isnan(ranges)]) < 2:
            return False
        # The stop keeps the turning circle clear between several lidars. On the blind side of a
        # single one it does not, and the ground there is free but for what is remembered.
        gaps, _ = wide_gaps(np.append(seen, self.blind), self.fov, angles[1] - angles[0])
        if len(gaps) or -np.inf in ranges:
            return False
        points = np.append(self.obstacles.returns(ranges, angles), self.unseen)
        return self.clears(points, places, yaws, CLEARANCE)

    def clears(self, points, places, yaws, clearance):
        """Whether the body keeps `clearance` from the points, or comes no nearer than it starts."""
        points = points[abs(points) < self.radius + abs(places).max() + clearance]
        room = outside(self.corners, (points - places[:, None]) * np.exp(-1j * yaws[:, None]))
        return (room >= np.minimum(room[0] - 1e-6, clearance)).all()

    @staticmethod
    def _pose(message):
        """The position and the orientation in an Odometry or a TransformStamped."""
        if hasattr(message, "transform"):
            return message.transform.translation, message.transform.rotation
        return message.pose.pose.position, message.pose.pose.orientation
