"""Stand-ins for ROS messages, and a small NumPy world in which a controller drives a robot."""

import array
import cmath
import math
from types import SimpleNamespace as Fields

import numpy as np

START = 100.0  # s
DT = 0.025  # s


def header(time, frame):
    sec, nanosec = divmod(round(time * 1e9), 10**9)
    return Fields(stamp=Fields(sec=sec, nanosec=nanosec), frame_id=frame)


def pose(place, yaw):
    turned = Fields(x=0.0, y=0.0, z=math.sin(yaw / 2), w=math.cos(yaw / 2))
    return Fields(position=Fields(x=place.real, y=place.imag), orientation=turned)


def laser_scan(time, ranges, sweep=0.0, least=0.02, most=12.0):
    """A full circle, whose first ray points behind the lidar."""
    return Fields(
        header=header(time, "laser"),
        ranges=np.float32(ranges),
        angle_min=-math.pi,
        angle_increment=math.tau / len(ranges),
        range_min=least,
        range_max=most,
        scan_time=sweep,
        time_increment=sweep / len(ranges),
    )


def odometry(time, place=0j, yaw=0.0, speed=0.0, turn=0.0):
    twist = Fields(twist=Fields(linear=Fields(x=speed), angular=Fields(z=turn)))
    return Fields(header=header(time, "odom"), pose=Fields(pose=pose(place, yaw)), twist=twist)


def path(points, heading=None, frame="odom"):
    """Without a `heading`, its poses have no orientation."""
    poses = [Fields(pose=pose(complex(point), heading or 0.0)) for point in points]
    for each in poses if heading is None else ():
        del each.pose.orientation
    return Fields(header=header(START, frame), poses=poses)


def placed(time, place, yaw, frame="base_link"):
    """A TransformStamped."""
    at = pose(place, yaw)
    moved = Fields(translation=at.position, rotation=at.orientation)
    return Fields(header=header(time, frame), transform=moved)


def occupancy_grid(cells, resolution, origin=0j, yaw=0.0, frame="odom"):
    height, width = np.shape(cells)
    info = Fields(resolution=resolution, width=width, height=height, origin=pose(origin, yaw))
    data = array.array("b", np.int8(cells).tobytes())  # as rclpy gives it
    return Fields(header=header(0, frame), info=info, data=data)


class World:
    """A robot among round posts, with a lidar that casts its rays one after another.

    `spoil(ranges, bearings)` may change each scan. The bearings are from the robot's heading.
    """

    radius = 0.25  # m, of each post

    def __init__(self, controller, posts=(), sweep=0.0, spoil=None, braking=3.0, rays=360):
        self.controller, self.sweep, self.spoil, self.braking = controller, sweep, spoil, braking
        self.posts = np.array([*posts, 1e3], complex)  # their centres
        self.angles = np.linspace(-math.pi, math.pi, rays, endpoint=False)
        self.time, self.place, self.yaw, self.velocity = START, 0j, 0.0, np.zeros(2)
        self.poses, self.reasons = [(START - 9, 0j, 0.0), (START, 0j, 0.0)], []

    @property
    def places(self):
        return np.array([place for _, place, _ in self.poses])

    @property
    def mount(self):
        return self.controller.lidars.mount

    def command(self):
        return self.controller.command(self.time)

    def sense(self):
        """Give the controller the odometry, and the last scan that is complete."""
        first = (self.time // self.sweep - 1) * self.sweep if self.sweep else self.time
        cast = first + self.sweep * np.arange(len(self.angles)) / len(self.angles)
        times, *tracks = map(np.array, zip(*self.poses[-60:], strict=True))
        places, yaws = (np.interp(cast, times, track) for track in tracks)
        x, y, mounted = self.mount
        lidar = places + complex(x, y) * np.exp(1j * yaws)
        posts = (self.posts[:, None] - lidar) * np.exp(-1j * (yaws + mounted + self.angles))
        hit = (abs(posts.imag) < self.radius) & (posts.real > 0) & (posts.real < 12)
        depths = abs(self.radius**2 - posts.imag**2) ** 0.5
        ranges = np.where(hit, posts.real - depths, np.inf).min(0)
        if self.spoil:
            ranges = self.spoil(ranges, np.angle(np.exp(1j * (self.angles + mounted))))
        self.controller.scan = laser_scan(first, ranges, self.sweep)
        self.controller.odom = odometry(self.time, self.place, self.yaw, *self.velocity)

    def move(self, command):
        """One period at limited acceleration."""
        limits = DT * np.array([self.braking, self.controller.body.turn_acceleration])
        for _ in range(round(self.controller.period / DT)):
            self.velocity = self.velocity + np.clip(command - self.velocity, -limits, limits)
            travel, turned = DT * self.velocity
            self.place += travel * cmath.exp(1j * (self.yaw + turned / 2))
            self.time, self.yaw = self.time + DT, self.yaw + turned
            self.poses.append((self.time, self.place, self.yaw))

    def drive(self, route, seconds):
        """Follow a path that is given once. Returns the last reason to stand still."""
        self.controller.path = route
        for _ in range(round(seconds / self.controller.period)):
            self.sense()
            command, reason = self.command()
            assert reason or any(command), "it stands still without saying why"
            self.reasons.append(reason)
            self.move(command)
        return reason
