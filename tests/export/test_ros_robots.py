"""A polygon with two lidars, in an exported model under the example controller and its node."""

import math
import sys
from types import SimpleNamespace as Fields
from unittest.mock import patch

import numpy as np
import pytest
from ros_world import START, World, header, laser_scan, odometry, path, pose
from test_ros import EXAMPLES, STRAIGHT, Stack, reckless, ros

import jaxwh

with patch.object(sys, "path", [EXAMPLES, *sys.path]):
    from ros2_parts import merging, messages

FOV, RAYS = 1.5 * math.pi, 540
MOUNTS = {"front": (0.6 + 0.25j, math.pi / 4), "rear": (-0.2 - 0.25j, -0.75 * math.pi)}
LIDARS = [(at.real, at.imag, yaw, FOV) for at, yaw in MOUNTS.values()]
OUTLINE = [[0.6, 0.25], [-0.2, 0.25], [-0.2, -0.25], [0.4, -0.25], [0.6, -0.05]]


@pytest.fixture(scope="module")
def model():
    lidars = [jaxwh.Lidar(fov=FOV, x=at.real, y=at.imag, yaw=yaw) for at, yaw in MOUNTS.values()]
    robot = jaxwh.Robot(footprint=OUTLINE, acceleration=1, top_turn_rate=2, lidars=lidars)
    return reckless(robot, [1.0, 0.0])


class TwoLidars(World):
    def scans(self):
        angles = np.linspace(-FOV / 2, FOV / 2, RAYS)
        for frame, (at, yaw) in MOUNTS.items():
            posts = self.posts[:, None] - self.place - at * np.exp(1j * self.yaw)
            posts = posts * np.exp(-1j * (self.yaw + yaw + angles))
            hit = (abs(posts.imag) < 0.25) & (posts.real > 0) & (posts.real < 12)
            ranges = np.where(hit, posts.real - abs(0.25**2 - posts.imag**2) ** 0.5, np.inf).min(0)
            scan = laser_scan(self.time, self.spoil(ranges, frame) if self.spoil else ranges)
            scan.header.frame_id, scan.angle_min = frame, angles[0]
            scan.angle_increment = angles[1] - angles[0]
            yield scan

    def sense(self):
        self.controller.scan = list(self.scans())
        self.controller.odom = odometry(self.time, self.place, self.yaw, *self.velocity)


def test_the_merged_scan_shows_each_post_where_it_is():
    posts = np.array([2, 1.2j, -1.5, 0.3 - 1j])
    scans = [messages.measurements(scan) for scan in TwoLidars(None, posts).scans()]
    ranges = merging.merged(scans, LIDARS)
    assert not np.isnan(ranges).any()
    towards = np.rint(np.angle(posts) / merging.BEARINGS[1]).astype(int)
    np.testing.assert_allclose(ranges[towards], abs(posts) - 0.25, atol=0.01)
    assert (ranges[np.array([45, 135, 225]) * 2] > 11).all()


@pytest.mark.parametrize("world", [TwoLidars, World], ids=["two scans", "a merged scan"])
def test_its_nose_stops_short_of_a_post(model, world):
    world = world(ros.Controller(model), [4 + 0.1j], braking=1.0)
    assert world.drive(path(STRAIGHT), 7) == ros.BLOCKED
    assert 0.1 < 4 - 0.25 - 0.6 - world.places.real.max() < 0.5


@pytest.mark.parametrize("away", [1.0, 4.0])
def test_its_nose_stops_short_of_a_post_that_gives_no_echo(model, away):
    def dark(ranges, _):
        return np.where(np.isfinite(ranges), np.nan, ranges)

    world = TwoLidars(ros.Controller(model), [away - 0.02j], braking=1.0, spoil=dark)
    assert world.drive(path(STRAIGHT), 5) and world.places.real.max() + 0.6 < away - 0.25


def test_no_lidar_fills_a_gap_in_another_but_nearer_returns_are_kept():
    angles = np.radians(np.arange(-180, 180, 0.5))
    lidars = [(0.5, 0, 0, math.pi), (0, 0, 0, math.tau)]

    def merge(first, last, other=5.0):
        gap = (angles >= math.radians(first)) & (angles <= math.radians(last))
        scans = np.where(gap, np.nan, 5.0), np.full(720, other)
        return merging.merged([(ranges, angles) for ranges in scans], lidars)

    # The wedge starts straight ahead of the origin, and its far corner is at a bearing of 55°.
    assert np.isnan(merge(40, 60)[1:110]).all() and np.isfinite(merge(40, 60)[130:700]).all()
    assert np.isnan(merge(-4, 4, other=0.7)).sum() >= 16  # although it spans only 2° there
    np.testing.assert_allclose(merge(40, 60, other=0.4), 0.4)
    assert (merge(40, 60, other=-np.inf) == -np.inf).all()
    for harmless in (40, 44), (100, 170):  # a dropout, and rays outside the field of view
        assert np.isfinite(merge(*harmless)).all()


def test_it_stands_still_if_one_lidar_fails(model):
    def blinded(ranges, frame):
        return ranges * np.nan if frame == "front" else ranges

    world = TwoLidars(ros.Controller(model), spoil=blinded)
    assert world.drive(path(STRAIGHT), 1) and not world.places.any()
    controller, (front, rear) = world.controller, TwoLidars(None).scans()
    controller.odom, late = odometry(START), laser_scan(START - 1, rear.ranges)
    for scans, reason in (
        ([front, rear], ""),
        ([front, None], "no scan"),
        ([front, late], "stale scan"),
        ([front, rear, rear], ros.WRONG_COUNT),
    ):
        controller.scan = scans
        assert controller.command(START)[1] == reason


def test_it_turns_to_the_goal_only_if_its_nose_has_room(model):
    def reason(post):
        return TwoLidars(ros.Controller(model), [post]).drive(path([0], 1.5), 4)

    assert (reason(0.8j), reason(-0.8j)) == (ros.NO_ROOM, ros.ARRIVED)


def test_blind_spots_are_the_bearings_between_the_fields_of_view():
    ends = [(0.3, 0, 0, math.pi), (-0.3, 0, math.pi, math.pi)]
    aside = abs(np.degrees(np.angle(np.exp(1j * merging.blind_spots(ends, 0.6)))))
    assert (aside.min(), aside.max()) == pytest.approx((60, 120), abs=0.51)


@pytest.mark.parametrize("swapped", [False, True])
def test_the_node_reads_a_topic_for_each_lidar_and_checks_their_order(model, swapped):
    class Mounted(Stack):
        def lookup(self, within, frame, _):
            at = pose(*MOUNTS[frame]) if frame in MOUNTS else pose(0j, 0)
            moved = Fields(translation=at.position, rotation=at.orientation)
            return Fields(header=header(START, within), transform=moved)

    stack = Mounted(model, scan_topics=list(MOUNTS)[:: -1 if swapped else 1])
    callbacks = {x.args[1]: x.args[2] for x in stack.base.create_subscription.call_args_list}
    for scan in TwoLidars(None).scans():
        callbacks[scan.header.frame_id](scan)
    callbacks["odom"](odometry(START))
    stack.send(STRAIGHT)
    assert stack.spin(0.2, sensing=False) == [ros.STOP if swapped else (1, 0)]
    assert (ros.WRONG_MOUNT in stack.log) == swapped
