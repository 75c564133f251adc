"""Read ROS messages by their fields, so that those of rclpy and of rosbags both work."""

import math

import numpy as np

from .scans import DROPOUT, LEAST_RANGE


def as_list(messages):
    """A list of messages, given one or several."""
    return list(messages) if type(messages) in (list, tuple) else [messages]


def seconds(message):
    """The message's stamp."""
    return message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec


def planar(position, q):
    """A position and a yaw, from a point and a quaternion."""
    yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y * q.y + q.z * q.z))
    return complex(position.x, position.y), yaw


def pose_of(message):
    """The position and the yaw in an Odometry or a TransformStamped."""
    if hasattr(message, "transform"):
        return planar(message.transform.translation, message.transform.rotation)
    return planar(message.pose.pose.position, message.pose.pose.orientation)


def is_upside_down(mount):
    """Whether a lidar's Transform has its z axis pointing down, so that it scans clockwise."""
    return math.hypot(mount.rotation.z, mount.rotation.w) < 0.1


def is_level(mount):
    """Whether a lidar's Transform is upright or upside down."""
    return math.hypot(mount.rotation.x, mount.rotation.y) < 0.1 or is_upside_down(mount)


def view_of(scan, mount, pose=None):
    """A lidar's x, y, yaw and field of view, from its LaserScan and its Transform.

    The yaw is that of the middle of the view, which need not be the scan's angle 0. If the lidar's
    position and yaw are given as `pose`, the Transform may be None.
    """
    place, yaw = pose or planar(mount.translation, mount.rotation)
    fov = abs(scan.angle_increment) * len(scan.ranges)
    if fov > math.tau - DROPOUT:
        return place.real, place.imag, yaw, math.tau
    middle = scan.angle_min + scan.angle_increment * (len(scan.ranges) - 1) / 2
    yaw += -middle if mount and is_upside_down(mount) else middle
    return place.real, place.imag, (yaw + math.pi) % math.tau - math.pi, fov


def measurements(scan):
    """The ranges and angles of a LaserScan, with NaN for each ray that is not a measurement.

    As in REP 117, -inf means too near to measure, and is kept. +inf means free up to `range_max`.
    """
    given, most = np.asarray(scan.ranges, np.float32), np.float32(scan.range_max)
    valid = (given >= np.float32(max(scan.range_min, LEAST_RANGE))) & (given <= most)
    ranges = np.where(valid | np.isinf(given), np.minimum(given, min(most, 1e3)), np.nan)
    return ranges.astype(float), scan.angle_min + scan.angle_increment * np.arange(len(given))
