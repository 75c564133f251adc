"""Everything that ros2_node.py decides, with no ROS in it. It needs only NumPy and onnxruntime.

Messages are read by their fields, so those of rclpy and of rosbags both work. Times are in seconds.
Points in the plane are complex numbers, x + iy, so multiplying by exp(i yaw) rotates them.
"""

import cmath
import collections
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
INVALID_PATH = "the path is empty or not finite"
INVALID_ODOM = "the robot's pose or velocity is not finite"
INVALID_SCAN = "the scan covers less than the policy needs"
WRONG_MOUNT = "the lidar is not upright at the x, y and yaw that the model was exported for"
WRONG_COUNT = "there must be one scan for each of the model's lidars, or a single merged scan"

LEAST_RANGE = 0.02  # m; Hokuyo's lidars write error codes below this
DROPOUT = math.radians(6)  # the widest gap in a scan that is ignored, as in the model
DOCKING_SPEED, DOCKING_ANGLE = 0.2, 0.3  # m/s, and the rad beyond which it turns to the goal first
CLEARANCE = 0.03  # m round a body that turns on the spot
BEARINGS = np.linspace(0, math.tau, 720, endpoint=False)  # of the rays of a merged scan
WIDENING = np.arange(-8, 9)  # bearings round an unmeasured one; the model never ignores 8 degrees
TOO_NEAR = 0.1  # m from its lidar at which a return that is too near to measure is merged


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


def measurements(scan):
    """The ranges and angles of a LaserScan, with NaN for each ray that is not a measurement.

    By REP 117, -inf is too near to measure and stays so, and +inf is free up to `range_max`.
    """
    given, most = np.asarray(scan.ranges, np.float32), np.float32(scan.range_max)
    valid = (given >= np.float32(max(scan.range_min, LEAST_RANGE))) & (given <= most)
    ranges = np.where(valid | np.isinf(given), np.minimum(given, min(most, 1e3)), np.nan)
    return ranges.astype(float), scan.angle_min + scan.angle_increment * np.arange(len(given))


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
    is_circle = abs(step) * (len(rays) + 1.5) >= math.tau
    then = ranges.take(
        np.rint(rays - yaws / step).astype(int), mode="wrap" if is_circle else "clip"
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


def crosses_a_gap(reach, scan, lidar):
    """Whether the line from the origin to `reach`, along each of `BEARINGS`, enters a wide gap."""
    (ranges, angles), (x, y, yaw, fov) = scan, lidar
    step = angles[1] - angles[0] if len(angles) > 1 else 0
    middles, halves = wide_gaps(angles[~np.isnan(ranges)], fov, np.nan_to_num(step))
    if not len(middles):
        return False
    # Seen from the lidar, a line covers the angles between its two ends.
    start, end = (r * np.exp(1j * BEARINGS) - complex(x, y) for r in (LEAST_RANGE, reach))
    half = np.angle(end * start.conj()) / 2
    apart = (np.angle(start) + half - yaw - middles[:, None] + math.pi) % math.tau - math.pi
    return (abs(apart) < abs(half) + halves[:, None]).any(0)


def merged(scans, lidars):
    """The ranges along `BEARINGS` from the robot's origin.

    Each is the nearest return in its direction. A direction that falls between two neighbouring
    rays of one lidar is in a shadow, and takes the nearer range beside it. Any other is NaN. So is
    one that enters a wide gap in any lidar's scan before its return, because the gap may hold an
    obstacle that gives no echo, and another lidar's return from beyond does not rule that out.

    Args:
        scans: each lidar's ranges and angles.
        lidars: each one's x, y, yaw and field of view.
    """
    count = len(BEARINGS)
    nearest, spans = np.full(count, np.inf), np.zeros(2 * count, int)
    for (ranges, angles), (x, y, yaw, _) in zip(scans, lidars, strict=True):
        rays = np.flatnonzero(~np.isnan(ranges))
        too_near = ranges[rays] == -np.inf
        points = np.where(too_near, TOO_NEAR, ranges[rays]) * np.exp(1j * (angles[rays] + yaw))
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
    reach, unmeasured = np.where(np.isfinite(result), result, 1e3), np.zeros(count, bool)
    for scan, lidar in zip(scans, lidars, strict=True):
        unmeasured |= crosses_a_gap(reach, scan, lidar)
    # A gap can look narrower from the origin than from its lidar.
    unmeasured[(np.flatnonzero(unmeasured)[:, None] + WIDENING) % count] = True
    return np.where(unmeasured & (result != -np.inf), np.nan, result)


def blind_spots(lidars, radius):
    """The `BEARINGS` in which none of several lidars sees the ground at `radius`, or far away."""
    points, seen = np.outer([radius, 1e3], np.exp(1j * BEARINGS)), False
    for x, y, yaw, fov in lidars:
        seen |= abs(np.angle((points - complex(x, y)) * cmath.exp(-1j * yaw))) <= fov / 2
    return BEARINGS[~seen.all(0)] if lidars else BEARINGS[:0]


def as_list(messages):
    """A list of messages, given one or several."""
    return list(messages) if type(messages) in (list, tuple) else [messages]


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
    scan that has already been merged in the robot's frame.

    Args:
        model: a file from `jaxwh export --ros`.
        scan_timeout: seconds after a scan's last ray for which it is used.
        odom_timeout, tf_timeout: seconds after their stamps for which those messages are used.
        xy_goal_tolerance: metres from the path's end that count as there; by default the
            distance at which the policy was trained to deliver.
        yaw_goal_tolerance: radians from the heading of the path's last pose.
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
        self.corners = corners(facts["footprint"])
        self.lidars = json.loads(facts.get("lidars", "[]"))  # x, y, yaw and fov, if it has several
        self.blind = blind_spots(self.lidars, abs(self.corners).max(initial=0))
        self.blank = np.zeros((1, self.session.get_inputs()[-1].shape[1]), np.float32)
        self.scan = self._odom = None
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

    def forget_path(self):
        """Drop the path and the progress along it, so that even the same path starts afresh."""
        self.path = self.route = self.followed = self.here = None
        self.memory, self.at_goal = self.blank, False

    def command(self, now, transform=None, mount=None):
        """Decide what the robot does until the next call.

        Args:
            now: the time, on the clock of the messages' stamps.
            transform: a TransformStamped of the robot in the path's frame. A path in the frame of
                `odom` needs none.
            mount: a TransformStamped of the scan's frame in the robot's, to check. For a list of
                scans, a list of them.

        Returns:
            `((m/s, rad/s), reason)`. The reason says why the robot stands still, or is "".
        """
        while self.sent and self.sent[-1][0] >= now:  # the clock was reset
            self.sent.pop()
        command, reason = self.decide(now, transform, mount)
        self.sent.append((now, command[0]))
        return command, reason

    def decide(self, now, transform, mount):
        """As `command`, without recording the result."""
        memory, self.memory = self.memory, self.blank  # after a fault, the policy starts afresh
        if self.path is not None and not len(self.path.poses):
            return STOP, INVALID_PATH
        scans = as_list(self.scan) or [None]
        mounts = [lidar[:3] for lidar in self.lidars] if len(scans) > 1 else [self.mount]
        if len(scans) != len(mounts):
            return STOP, WRONG_COUNT
        messages = {"odom": self.odom, "path": self.path}
        if self.path and self.odom and self.path.header.frame_id != self.odom.header.frame_id:
            messages["tf"] = transform
        for name, message in [*(("scan", scan) for scan in scans), *messages.items()]:
            if message is None:
                return STOP, f"no {name}"
            if name in self.timeouts and not self.is_fresh(name, message, now):
                return STOP, f"stale {name}"
        for found, expected in zip(as_list(mount), mounts, strict=False):
            if found is not None and not self.is_mounted_as_trained(found.transform, expected):
                return STOP, f"{WRONG_MOUNT}, {expected}"

        here, yaw = planar(*self._pose(self.odom))
        velocity = self.odom.twist.twist.linear.x, self.odom.twist.twist.angular.z
        if "tf" in messages:
            here, yaw = planar(transform.transform.translation, transform.transform.rotation)
        if not (self.track and np.isfinite([here, yaw, *velocity]).all()):
            return STOP, INVALID_ODOM
        self.here = here
        if not self.take_path():
            return STOP, INVALID_PATH
        velocity = self.present_speed(now, velocity[0]), velocity[1]
        seen = [self.present_scan(*each, now, velocity) for each in zip(scans, mounts, strict=True)]
        ranges, angles = (merged(seen, self.lidars), BEARINGS) if len(seen) > 1 else seen[0]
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
        if docking and abs(cmath.phase(goal)) > DOCKING_ANGLE:
            return self.turn_by(cmath.phase(goal), velocity[0], ranges, angles)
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
        expected = expected or self.mount
        place, yaw = planar(mount.translation, q := mount.rotation)
        turned = abs(math.remainder(yaw - expected[2], math.tau))
        shifted = abs(place - complex(*expected[:2]))
        return shifted < 0.05 and turned < 0.05 and math.hypot(q.x, q.y) < 0.1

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

    def present_scan(self, scan, mount, now, velocity):
        """A scan's ranges and angles, corrected for the robot's motion since each ray.

        At 5.5 Hz and 1.5 m/s, a ray can be half a metre out of date when it is used.
        """
        ranges, angles = measurements(scan)
        time, place, yaw = self.track[-1]  # which is out of date too, so extrapolate from it
        travel, turned = max(now - time, 0) * np.array(velocity)
        present = max(now, time), place + travel * cmath.exp(1j * (yaw + turned / 2)), yaw + turned
        times, places, yaws = map(np.array, zip(*self.track, present, strict=True))
        cast = seconds(scan) + scan.time_increment * np.arange(len(ranges))
        yaws = np.unwrap(yaws) + mount[2]
        places = places + complex(*mount[:2]) * np.exp(1j * (yaws - mount[2]))
        places, yaws = (places - places[-1]) * cmath.exp(-1j * yaws[-1]), yaws - yaws[-1]
        if not np.isfinite([cast, angles]).all():
            return np.full(len(ranges), np.nan), angles
        then = np.interp(cast, times, places), np.interp(cast, times, yaws)
        return seen_from_here(ranges, angles, *then), angles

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
        if not self.has_room_to_turn(error, ranges, angles):
            return STOP, NO_ROOM
        # Slowly enough to stop at the heading, with a period's delay and half of its braking.
        limits = abs(error) / (2 * self.period), math.sqrt(self.turn_acceleration * abs(error) / 2)
        return (0.0, math.copysign(min(*limits, self.top_turn_rate, 1.0), error)), ""

    def has_room_to_turn(self, angle, ranges, angles):
        """Whether turning on the spot by `angle` keeps the body on measured, free ground."""
        if not len(self.corners):  # a disc covers no new ground
            return True
        if len(seen := angles[~np.isnan(ranges)]) < 2:
            return False
        # The stop has kept the turning circle clear in the blind spots, and on a blind side.
        gaps, _ = wide_gaps(np.append(seen, self.blind), self.fov, angles[1] - angles[0])
        if len(gaps) or -np.inf in ranges:
            return False
        points = complex(*self.mount[:2]) + ranges * np.exp(1j * (angles + self.mount[2]))
        points = points[np.isfinite(points)] * np.exp(-1j * np.linspace(0, angle, 64))[:, None]
        sides = np.roll(self.corners, -1) - self.corners
        outside = ((self.corners - points[..., None]) * abs(sides) / sides).imag.max(-1)
        return (outside >= np.minimum(outside[0] - 1e-6, CLEARANCE)).all()

    @staticmethod
    def _pose(odom):
        return odom.pose.pose.position, odom.pose.pose.orientation
