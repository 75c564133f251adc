"""Track the robot's recent motion, to compensate for the latency of messages."""

import cmath
import collections
import itertools

import numpy as np

from .messages import pose_of, seconds
from .scans import seen_from_here


class Track:
    """Recent odometry and commands, of a robot with `acceleration` in m/s²."""

    def __init__(self, acceleration):
        self.acceleration = acceleration
        self.poses = collections.deque(maxlen=1000)  # the time, position and yaw of odometry
        self.sent = collections.deque(maxlen=100)  # the time and speed of recent commands

    def add_pose(self, odom):
        """Record the pose in an Odometry, if it is finite."""
        time, (place, yaw) = seconds(odom), pose_of(odom)
        while self.poses and self.poses[-1][0] >= time:  # the clock was reset
            self.poses.pop()
        if cmath.isfinite(place + yaw):
            self.poses.append((time, place, yaw))

    def drop_commands_from(self, now):
        """Forget any commands that are not earlier than `now`, as after a reset of the clock."""
        while self.sent and self.sent[-1][0] >= now:
            self.sent.pop()

    def present_speed(self, now, measured):
        """The odometry's speed, or more if the commands since its stamp have been faster."""
        speed, stamp, sent = measured, self.poses[-1][0], [*self.sent, (now, 0.0)]
        for (start, wanted), (end, _) in itertools.pairwise(sent):
            change = self.acceleration * max(end - max(start, stamp), 0)
            speed += min(max(wanted - speed, -change), change)
        return max(measured, speed, key=abs)

    def recent_poses(self, now, velocity):
        """The robot's recent times, positions and yaws in the odometry's frame, up to `now`."""
        time, place, yaw = self.poses[-1]  # even the newest pose is old, so extrapolate from it
        travel, turned = max(now - time, 0) * np.array(velocity)
        present = max(now, time), place + travel * cmath.exp(1j * (yaw + turned / 2)), yaw + turned
        times, places, yaws = map(np.array, zip(*self.poses, present, strict=True))
        return times, places, np.unwrap(yaws)


def present_pose(message, recent):
    """The robot's pose in an Odometry or a TransformStamped, advanced to the present.

    `recent` is the result of `Track.recent_poses`.
    """
    (place, yaw), (times, places, yaws) = pose_of(message), recent
    then, facing = (np.interp(seconds(message), times, x) for x in (places, yaws))
    return place + (places[-1] - then) * cmath.exp(1j * (yaw - facing)), yaw + yaws[-1] - facing


def present_scan(scan, ranges, angles, mount, recent):
    """A scan's ranges and angles, corrected for the robot's motion since each ray.

    At 5.5 Hz and 1.5 m/s, a ray can be half a metre out of date when it is used.
    """
    cast = seconds(scan) + scan.time_increment * np.arange(len(ranges))
    times, places, yaws = recent
    yaws = yaws + mount[2]
    places = places + complex(*mount[:2]) * np.exp(1j * (yaws - mount[2]))
    places, yaws = (places - places[-1]) * cmath.exp(-1j * yaws[-1]), yaws - yaws[-1]
    if not np.isfinite([cast, angles]).all():
        return np.full(len(ranges), np.nan), angles
    then = np.interp(cast, times, places), np.interp(cast, times, yaws)
    return seen_from_here(ranges, angles, *then), angles
