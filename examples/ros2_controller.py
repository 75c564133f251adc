"""The control logic of ros2_node.py, without ROS. It needs only NumPy and onnxruntime.

Keep the folder ros2_parts beside this file. Messages are read by their fields, so those of rclpy
and of rosbags both work. Times are in seconds. Points in the plane are complex numbers, x + iy, so
multiplying by exp(i yaw) rotates them.
"""

import cmath
import contextlib
import math
import sys
from pathlib import Path

import numpy as np
import onnxruntime

sys.path.append(str(Path(__file__).resolve().parent))  # for when this file is loaded by its path

from ros2_parts.body import Body
from ros2_parts.keepout import INVALID_MASK, KeepoutMask
from ros2_parts.lidars import Lidars
from ros2_parts.merging import BEARINGS
from ros2_parts.messages import as_list, planar, pose_of, seconds, view_of
from ros2_parts.obstacles import Obstacles
from ros2_parts.route import Route
from ros2_parts.scans import wide_gaps
from ros2_parts.track import Track, present_pose

STOP = 0.0, 0.0
# Why the robot stands still. The other reasons are `INVALID_MASK`, and "no" or "stale" followed by
# the name of a message.
ARRIVED = "arrived"
BRAKING = "braking at the goal"
BLOCKED = "the protective stop sees an obstacle or unmeasured ground in the way"
WAITING = "the policy chooses to wait"
NO_ROOM = "there is no room to turn to the goal's heading"
OUT_OF_VIEW = "the robot would hit an obstacle that has passed out of view"
INVALID_PATH = "the path is empty or not finite"
INVALID_ODOM = "the robot's pose or velocity is not finite"
INVALID_SCAN = "the scan covers less than the policy needs"
IN_ZONE = "the robot touches a keep-out zone, and may only move away from it"
WRONG_MOUNT = "the lidar is not mounted as the model needs"  # followed by the cause and the remedy
WRONG_COUNT = "there must be one scan for each of the model's lidars, or a single merged scan"

# The speed of the final approach in m/s, and the bearing in radians beyond which the robot first
# turns on the spot to face the goal.
DOCKING_SPEED, DOCKING_ANGLE = 0.2, 0.3
CLEARANCE = 0.03  # m round a body that turns on the spot
# The clearance in metres from obstacles that are out of view. It is less than the protective stop's
# margin, so that it does not overrule the stop.
UNSEEN_CLEARANCE = 0.02
MARGIN = 0.15  # m beyond the stopping distance, as in the protective stop


class Controller:
    """Set `scan`, `odom` and `path` to the newest messages, and call `command` every `period`.

    A path stays valid until it is replaced, or set to None. For a robot with several lidars, `scan`
    is a list with each one's newest message, in the order of the robot file. It may also be one
    scan that has already been merged in the robot's frame. Set `keepout` to the OccupancyGrid of
    Nav2's keep-out filter, if there is one.

    Args:
        model: a file from `jaxwh export --ros`.
        scan_timeout: the maximum age of a scan, in seconds since its last ray.
        odom_timeout, tf_timeout: the maximum age of those messages, in seconds since their stamps.
        xy_goal_tolerance: the distance from the path's end, in metres, within which the robot has
            arrived. By default it is the distance at which the policy was trained to deliver.
        yaw_goal_tolerance: the allowed error, in radians, from the heading of the path's last pose.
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
        self.body = Body(facts)
        self.lidars, self.track = Lidars(facts, self.body), Track(self.body.acceleration)
        self.period, self.lookahead = self.body.period, float(facts["lookahead"])
        self.dock_radius = float(facts["dock_radius"])
        self.has_stop = facts["protective_stop"] == "true"
        self.tolerance = xy_goal_tolerance or self.dock_radius
        self.yaw_tolerance = yaw_goal_tolerance
        self.timeouts = {"scan": scan_timeout, "odom": odom_timeout, "tf": tf_timeout}
        # The remembered obstacles are kept across new paths and faults.
        self.obstacles = Obstacles(self.body.corners, self.lidars.mount)
        self.unseen = self.obstacles.points  # what is out of view now, in the robot's frame
        self.blank = np.zeros((1, self.session.get_inputs()[-1].shape[1]), np.float32)
        self.scan = self._odom = self.keepout = None
        self.require_keepout = require_keepout
        self.forget_path()

    @property
    def odom(self):
        """The newest Odometry. Setting it also records the pose, to correct scans for motion."""
        return self._odom

    @odom.setter
    def odom(self, message):
        self._odom = message
        if message is not None:
            self.track.add_pose(message)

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
        self.track.drop_commands_from(now)
        command, reason = self.decide(now, transform, mount, mask_transform)
        self.track.sent.append((now, command[0]))
        return command, reason

    def decide(self, now, transform, mount, mask_transform):
        """As `command`, without recording the result."""
        memory, self.memory = self.memory, self.blank  # after a fault, the policy starts afresh
        if self.path is not None and not len(self.path.poses):
            return STOP, INVALID_PATH
        scans, lidars = as_list(self.scan) or [None], self.lidars
        found = [x and x.transform for x in as_list(mount)] + [None] * len(scans)
        found, expected = found[: len(scans)], lidars.expected(len(scans))
        if len(scans) != len(expected) and (lidars.several or mount is None):
            return STOP, WRONG_COUNT
        located = self.locate(transform, mask_transform)
        if problem := self.message_problem(now, scans, located):
            return STOP, problem
        views = None  # the real lidars, if they are not the model's
        if expected and all(map(lidars.is_mounted_as_trained, found, expected)):
            problem = lidars.view_problem(scans[0], found[0])
        elif None in found:
            return STOP, "no tf"
        else:
            views = [view_of(*each) for each in zip(scans, found, strict=True)]
            problem = lidars.mount_problem(found, views, expected)
        if problem:
            return STOP, f"{WRONG_MOUNT}: {problem}"

        velocity = self.odom.twist.twist.linear.x, self.odom.twist.twist.angular.z
        poses = [sum(pose_of(x)) for x in located.values()]
        if not (self.track.poses and np.isfinite([*poses, *velocity]).all()):
            return STOP, INVALID_ODOM
        self.here, yaw = pose_of(located[self.path.header.frame_id])
        if not self.take_path():
            return STOP, INVALID_PATH
        velocity = self.track.present_speed(now, velocity[0]), velocity[1]
        times, places, yaws = recent = self.track.recent_poses(now, velocity)
        ranges, angles = lidars.model_scan(scans, found, views, recent)
        turned = yaws[-1] - np.interp(min(map(seconds, scans)), times, yaws)
        self.unseen = self.obstacles.update(ranges, angles, places[-1], yaws[-1], turned)
        on_mask = None
        if self.mask is not None:
            on_mask = present_pose(located[self.keepout.header.frame_id], recent)
            ranges = self.with_zones(ranges, angles, *on_mask)
        return self.follow(yaw, velocity, ranges, angles, on_mask, memory)

    def locate(self, transform, mask_transform):
        """Map the frames of the mask, the path and `odom` to messages with the robot's pose."""
        if not (self.path and self.odom):
            return {}
        located = {} if self.keepout is None else {self.keepout.header.frame_id: mask_transform}
        return located | {
            self.path.header.frame_id: transform,
            self.odom.header.frame_id: self.odom,
        }

    def message_problem(self, now, scans, located):
        """The reason to stand still for the first message that is missing or unusable, or ""."""
        messages = [*(("scan", scan) for scan in scans), ("odom", self.odom), ("path", self.path)]
        messages += [("tf", x) for k, x in located.items() if k != self.odom.header.frame_id]
        if self.require_keepout:
            messages.append(("keep-out mask", self.keepout))
        for name, message in messages:
            if message is None:
                return f"no {name}"
            if name in self.timeouts and not self.is_fresh(name, message, now):
                return f"stale {name}"
        return INVALID_MASK if self.keepout is not None and self.mask is None else ""

    def is_fresh(self, name, message, now):
        """Whether a message is within its timeout. A stamp far in the future also fails."""
        age, timeout = now - seconds(message), self.timeouts[name]
        if name == "scan":  # a scan is stamped at its first ray, and sent after its last
            sweep = max(message.scan_time, abs(message.time_increment) * len(message.ranges))
            return -timeout <= age <= timeout + (sweep if 0 < sweep <= 1 else 0)
        return abs(age) <= timeout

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

    def with_zones(self, ranges, angles, place, yaw):
        """The ranges with the keep-out zones as walls, for a robot at that pose on the mask.

        This also adds the zones' edges that are out of view to `unseen`.
        """
        x, y, facing = self.lidars.mount
        lidar = place + complex(x, y) * cmath.exp(1j * yaw)
        # If the robot touches a zone, treating the zone as a wall would stop it from ever leaving.
        if self.must_leave_zone(place, yaw, lidar):
            return ranges
        self.unseen = np.append(self.unseen, self.unseen_zones(place, yaw))
        return self.mask.merge(ranges, angles, lidar, yaw + facing, self.lidars.reach)

    def must_leave_zone(self, place, yaw, lidar):
        """Whether the robot touches a keep-out zone, or has just left one and cannot turn yet."""
        corners, radius = self.body.corners, self.body.radius
        if self.mask.touches(place, yaw, corners, radius) or self.mask.contains(lidar):
            self.leaving_zone = True
        elif self.leaving_zone:
            cramped = self.mask.clearance(np.array([place]))[0] < radius + 2 * CLEARANCE
            self.leaving_zone = cramped and self.mask.way_out(place, yaw, 0.0) is not None
        return self.leaving_zone

    def unseen_zones(self, place, yaw):
        """Points on the zones' edges that are out of view and near enough to turn into."""
        if not len(self.body.corners):
            return []
        metres = self.mask.cast(place, yaw + BEARINGS, self.body.radius + MARGIN)
        points = metres[metres < np.inf] * np.exp(1j * BEARINGS[metres < np.inf])
        return points[~self.lidars.in_view(points)]

    def follow(self, yaw, velocity, ranges, angles, on_mask, memory):
        """The command and the reason, once every input has been found usable.

        Args:
            yaw: the robot's heading in the path's frame.
            velocity: its current speed in m/s and turn rate in rad/s.
            ranges, angles: [n], the scan as the model takes it.
            on_mask: its position and yaw in the frame of the keep-out mask, or None without one.
            memory: the model's recurrent state from the last decision.
        """
        here = self.here
        target = self.route.advance(here, self.lookahead, self.tolerance)
        # `at_goal` stays true while the robot brakes and turns, unless it overshoots.
        away = abs(self.route.points[-1] - here)
        remaining = max(away, self.route.remaining)
        self.at_goal = away <= self.tolerance + 0.1 if self.at_goal else remaining <= self.tolerance
        if self.at_goal:
            return self.turn_to_goal(yaw, velocity, ranges, angles)

        goal = (target - here) * cmath.exp(-1j * yaw)
        # Training episodes ended at `dock_radius`. Inside it, the policy would circle the goal.
        docking = remaining < self.dock_radius
        if self.leaving_zone:
            if (heading := self.mask.way_out(*on_mask, cmath.phase(goal))) is None:
                return STOP, IN_ZONE
            goal, docking = cmath.rect(self.lookahead or 1.0, heading), True
        if docking and abs(cmath.phase(goal)) > DOCKING_ANGLE:
            command, reason = self.turn_by(cmath.phase(goal), velocity[0], ranges, angles)
            return command, IN_ZONE if reason and self.leaving_zone else reason
        command = self.run_model(ranges, angles, goal, velocity, memory)
        if not self.memory.any():
            return STOP, INVALID_SCAN
        if not math.isfinite(sum(command)):
            self.memory = self.blank
            return STOP, "the model's output is not finite"
        # Keep the curvature, but go slowly enough to stop at the goal with half the deceleration.
        most = max(DOCKING_SPEED, 0 if docking else math.sqrt(self.body.acceleration * remaining))
        if command[0] > most:
            command = most, command[1] * most / command[0]
        return self.checked(command, velocity, ranges, angles, on_mask)

    def run_model(self, ranges, angles, goal, velocity, memory):
        """Return the model's `(m/s, rad/s)`, and store its next recurrent state in `memory`."""
        inputs = {
            # The model tolerates wide gaps of zeros, and its protective stop keeps the robot out
            # of them. Without a stop, pass NaN, so that a gap in the required view halts the robot.
            "ranges": [np.where(np.isnan(ranges) & self.has_stop, 0, ranges)],
            "angles": angles,
            "goal": [(goal.real, goal.imag)],
            "velocity": [velocity],
            "memory": memory,
        }
        inputs = {name: np.array(x, np.float32) for name, x in inputs.items()}
        cmd_vel, self.memory = self.session.run(["cmd_vel", "next_memory"], inputs)
        return tuple(cmd_vel[0].tolist())

    def checked(self, command, velocity, ranges, angles, on_mask):
        """The command and the reason, after the checks on what the model cannot see."""
        (speed, turn), body = command, self.body
        if len(self.unseen) and not body.clears(
            self.unseen, *body.motion(velocity, command), UNSEEN_CLEARANCE
        ):
            # Try going straight instead. The protective stop checked only the curved path, so check
            # the straight one against the scan.
            speed, turn = command = speed, 0.0
            straight = body.motion(velocity, command, MARGIN)
            if speed < 0.01 or not self.has_room(*straight, ranges, angles):
                return STOP, OUT_OF_VIEW
        if self.leaving_zone and speed:
            headings = np.array([0, turn * self.period]) + (speed < 0) * math.pi
            if self.mask.gains(*on_mask, headings).min() <= 0:
                return STOP, IN_ZONE
        if abs(speed) >= 0.01 or abs(turn) >= 0.05:
            return command, ""
        return command, BLOCKED if self.memory[0, 0] == 2 else WAITING

    def turn_to_goal(self, yaw, velocity, ranges, angles):
        """The command and the reason, for a robot that has reached the end of its path."""
        if (heading := self.goal_heading()) is None:
            return STOP, ARRIVED
        error, (speed, turn) = math.remainder(heading - yaw, math.tau), velocity
        coasting = turn * abs(turn) / (2 * self.body.turn_acceleration)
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
        # Turn slowly enough to stop in time, given one period's delay and half the deceleration.
        angle, body = abs(error), self.body
        limits = angle / (2 * self.period), math.sqrt(body.turn_acceleration * angle / 2)
        return (0.0, math.copysign(min(*limits, body.top_turn_rate, 1.0), error)), ""

    def has_room(self, places, yaws, ranges, angles):
        """Whether a turn on the spot or a straight run keeps the body on free ground."""
        if not len(self.body.corners):  # a disc is only asked to turn, and covers no new ground
            return True
        if len(seen := angles[~np.isnan(ranges)]) < 2:
            return False
        # With several lidars, the protective stop keeps the turning circle clear in the blind spots
        # between them. It does not do so behind a single lidar, where the ground counts as free
        # except for remembered obstacles.
        lidars = self.lidars
        gaps, _ = wide_gaps(np.append(seen, lidars.blind), lidars.fov, angles[1] - angles[0])
        if len(gaps) or -np.inf in ranges:
            return False
        points = np.append(self.obstacles.returns(ranges, angles), self.unseen)
        return self.body.clears(points, places, yaws, CLEARANCE)
