"""Models for ROS under the example controller in closed loop, and its node on mocks of rclpy."""

import cmath
import copy
import dataclasses
import functools
import importlib
import math
import re
import sys
from pathlib import Path
from types import SimpleNamespace as Fields
from unittest.mock import MagicMock, patch

import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from ros_world import START, World, header, laser_scan, occupancy_grid, odometry, path, placed, pose
from toys import always

import jaxwh
from jaxwh.core.policy import with_memory
from jaxwh.envs.warehouse.robot_file import as_robot
from jaxwh.envs.warehouse.safety import ProtectiveField
from jaxwh.export import exporting
from jaxwh.export.converting import convert
from jaxwh.export.ros import ros_form

EXAMPLES = str(Path(__file__).parents[2] / "examples")
with patch.object(sys, "path", [EXAMPLES, *sys.path]):
    import ros2_controller as ros
    from ros2_parts.body import corners
    from ros2_parts.messages import measurements

EMPTY = {"layouts": "fixed", "num_pedestrians": 0, "num_forklifts": 0}
ANGLES = np.linspace(-np.pi, np.pi, 720, endpoint=False)
STRAIGHT = [0, 12]


@pytest.fixture(scope="module", autouse=True)
def _share_sessions():
    """Loading a model takes as long as twenty decisions, and a session has no state."""
    load = functools.cache(onnxruntime.InferenceSession)
    with patch.object(ros, "onnxruntime", Fields(InferenceSession=lambda model, **_: load(model))):
        yield


@pytest.fixture(scope="module")
def navigator(tmp_path_factory):
    file = tmp_path_factory.mktemp("ros") / "navigator.onnx"
    run = jaxwh.load("pretrained:navigator", **EMPTY)
    brief = run.params.replace(max_steps_in_episode=12)  # for the export's own check
    jaxwh.export_onnx(dataclasses.replace(run, params=brief), file, ros=True)
    return str(file)


def reckless(robot, action, **params):
    """A model with the stop, from a policy or its only action. No episode is played."""
    env, params = jaxwh.make("WarehouseLidar-v0", robot=robot, waypoint=1.2, **EMPTY, **params)
    field = ProtectiveField.of(env, params, period=0.2)
    drawn = {"lidar_visible_angle": (4.6, 8)}  # so that it accepts a scan of 270 degrees
    policy = action if callable(action) else always(action)
    form = ros_form(with_memory(policy), env, params, drawn, field)
    run = Fields(config=Fields(env_id=env.name), weights_sha256="", params=params)
    facts = exporting._metadata(run, env, 0.2, 4) | {"form": "ros", "protective_stop": "true"}
    return convert(form.decide, form.inputs).model(facts, "").SerializeToString()


@pytest.fixture(scope="module")
def charger():
    """A heavy disc at full speed ahead, whose lidar is off centre and faces back and left."""
    lidar = jaxwh.Lidar(x=-0.1, y=0.12, yaw=2.5)
    return reckless(jaxwh.Robot(acceleration=1, top_turn_rate=2, lidar=lidar), [1.5, 0.0])


@pytest.fixture(scope="module")
def spinner():
    robot = jaxwh.Robot(length=1.0, width=0.5, top_turn_rate=2, lidar=jaxwh.Lidar(x=0.3, yaw=-1))
    return reckless(robot, [0.0, 1.0], action_delay=1)


def wedge(value, centre, half):
    """Spoils the rays within `half` degrees of `centre`."""

    def spoil(ranges, bearings):
        aside = abs(np.angle(np.exp(1j * (bearings - math.radians(centre)))))
        return np.where(aside < math.radians(half), value, ranges)

    return spoil


def dropouts(value, share=0.03):
    rng = np.random.default_rng(0)
    return lambda ranges, _: np.where(rng.random(len(ranges)) < share, value, ranges)


def decision(model, spoil):
    """The model's own command at a standstill in the open, with no controller in between."""
    session = onnxruntime.InferenceSession(model)
    yaw = float(session.get_modelmeta().custom_metadata_map["lidar_yaw"])
    inputs = {"ranges": [spoil(np.full(720, 5.0), ANGLES + yaw)], "angles": ANGLES}
    inputs |= {"goal": [[1.2, 0]], "velocity": [[0, 0]]}
    inputs["memory"] = np.zeros((1, session.get_inputs()[-1].shape[1]))
    return session.run(["cmd_vel"], {k: np.float32(x) for k, x in inputs.items()})[0][0]


def test_the_manuals_program_drives_towards_its_goal(navigator):
    page = Path(EXAMPLES).with_name("docs").joinpath("ros2.md").read_text("utf-8")
    (program,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(program.replace('"policy.onnx"', repr(navigator)), names := {})
    assert names["cmd_vel"].shape == (1, 2) and names["cmd_vel"][0, 0] > 0.5


# The stop in the model.


def test_by_default_it_does_not_drive_when_every_ray_is_too_near(navigator):
    assert decision(navigator, wedge(5.0, 0, 0))[0] > 0.5
    assert decision(navigator, wedge(-np.inf, 0, 181))[0] == 0


@pytest.mark.parametrize("value", [0.0, np.nan, -np.inf])
def test_it_drives_only_onto_measured_ground_in_the_robots_frame(charger, value):
    for centre, half in (0, 40), (0, 5), (-50, 8), (45, 5):
        assert decision(charger, wedge(value, centre, half))[0] == 0
    assert decision(charger, wedge(value, 180, 30))[0] == 1.5


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_isolated_dropouts_do_not_stop_it(charger, spinner, value):
    for spoil in dropouts(value, 0.2), wedge(value, 0, 2):
        assert decision(charger, spoil)[0] == 1.5 and decision(spinner, spoil)[1] == 1


def test_a_rectangle_does_not_swing_its_corners_over_unmeasured_ground(spinner):
    for centre in (180, 60, -140):
        assert not decision(spinner, wedge(0.0, centre, 20)).any()


def test_a_rectangle_that_cannot_turn_goes_straight_only_in_place_of_a_gentle_curve():
    robot = jaxwh.Robot(length=1.0, width=0.5, top_turn_rate=2)
    for turn, expected in (0.3, [0.5, 0]), (1.5, [0, 0]):
        assert decision(reckless(robot, [1.0, turn]), wedge(0.0, -150, 20)).tolist() == expected


def test_the_reason_tells_the_stop_from_a_policy_that_waits():
    model = reckless(jaxwh.Robot(top_turn_rate=2), [0.005, 0.01])
    for spoil, reason in (None, ros.WAITING), (wedge(0.0, 0, 20), ros.BLOCKED):
        assert World(ros.Controller(model), spoil=spoil).drive(path(STRAIGHT), 0.4) == reason


@pytest.mark.parametrize("sweep", [0.0, 1 / 5.5, 0.3])
def test_it_stops_short_of_a_post_even_with_a_slow_lidar(charger, sweep):
    for away in np.linspace(4, 4.3, 3):
        world = World(ros.Controller(charger), [away], sweep, braking=1.0)
        assert world.drive(path(STRAIGHT), 7) == ros.BLOCKED
        assert 0.55 + 0.1 < away - world.places.real.max() < 0.55 + 0.5


class LateOdometry(World):
    """Each message arrives one decision late."""

    waiting = None

    def sense(self):
        now = odometry(self.time, self.place, self.yaw, *self.velocity)
        controller, self.controller = self.controller, Fields(lidars=self.controller.lidars)
        super().sense()
        controller.scan, controller.odom = self.controller.scan, self.waiting or now
        self.controller, self.waiting = controller, now


class FailingSensors(World):
    """No message arrives once the robot has passed `fails_at`."""

    def sense(self):
        if self.place.real < self.fails_at:
            super().sense()


@pytest.mark.parametrize("away", [2.0, 2.2, 5.0, 5.1, 5.2])
def test_it_stops_short_of_a_post_with_late_odometry(charger, away):
    world = LateOdometry(ros.Controller(charger), [away], 1 / 5.5, braking=1.0)
    world.drive(path(STRAIGHT), 7)
    assert 0.55 < away - world.places.real.max() < 0.55 + 0.7


@pytest.mark.parametrize("fails_at", [3.0, 3.3, 3.6, 3.9, 4.2])
def test_it_stops_short_of_a_post_when_the_sensors_fail(charger, fails_at):
    world = FailingSensors(ros.Controller(charger), [6], 0.1, braking=1.0)
    world.fails_at = fails_at
    assert world.drive(path(STRAIGHT), 7).startswith("stale") and world.places.real.max() < 5.45


def test_an_unmeasured_wedge_stays_where_it_is_while_the_robot_turns(navigator):
    def speed(wedge_degrees):
        controller, yaw = ros.Controller(navigator), 0.6
        controller.odom = odometry(START - 0.3)
        controller.odom = odometry(START, yaw=yaw)
        ranges = wedge(0.0, wedge_degrees, 10)(np.full(720, 5.0), ANGLES)
        controller.scan = laser_scan(START - 0.3, ranges)
        controller.path = path([0, cmath.rect(5, yaw)])
        return controller.command(START)[0][0]

    assert speed(106) == 0 and speed(-106) > 0.5  # 72 and 140 degrees from the present heading


# The LaserScan.


@pytest.mark.parametrize("value", [0.0, 0.004, 13.0, np.nan, -1.0])
def test_rays_outside_the_scans_limits_are_not_measurements(navigator, value):
    blanked = World(ros.Controller(navigator), spoil=wedge(value, 0, 40))
    blanked.drive(path(STRAIGHT), 1)
    assert blanked.places.real.max() < 0.01
    speckled = World(ros.Controller(navigator), spoil=dropouts(value))
    speckled.drive(path(STRAIGHT), 3)
    assert speckled.place.real > 3 and not any(speckled.reasons)


def test_no_return_is_free_only_up_to_the_scans_range():
    scan = laser_scan(0, [np.inf, -np.inf, 0.1, 0.09, 5.6, 5.7], least=0.1, most=5.6)
    expected = [5.6, -np.inf, 0.1, np.nan, 5.6, np.nan]
    np.testing.assert_allclose(measurements(scan)[0], expected, rtol=1e-6)


def test_a_scan_is_as_old_as_its_last_ray(navigator):
    def reason(age, sweep, **options):
        controller = ros.Controller(navigator, **options)
        controller.scan = laser_scan(START - age, np.full(360, 5.0), sweep)
        controller.odom, controller.path = odometry(START), path(STRAIGHT)
        return controller.command(START)[1]

    assert reason(2 / 5.5 + 0.1, 1 / 5.5) == reason(0.9, 0.45) == reason(1, 0, scan_timeout=2) == ""
    assert reason(0.9, 0.1) == reason(-0.9, 0.1) == reason(0.2, 0, scan_timeout=0.1) == "stale scan"


# The path.

CIRCLE = 3j - 3j * np.exp(1j * np.linspace(0, math.tau, 200))


@pytest.mark.parametrize(
    ("points", "visits"),
    [
        ([0, 10], [5]),
        ([4 + 2j], []),
        ([0, 0, 5, 5, 5 + 5j], [5]),
        (CIRCLE, [3 + 3j, 6j, -3 + 3j]),
        ([0, 5, 0], [5]),
        ([0, 6, 6 + 3j, 3 + 3j, 3 - 3j], [6, 6 + 3j, 3 + 3j]),
    ],
    ids=["two poses", "one pose", "repeated poses", "round trip", "out and back", "crossing"],
)
def test_it_follows_a_path_that_is_given_once_to_its_end(navigator, points, visits):
    world = World(ros.Controller(navigator))
    assert world.drive(path(points), 22) == ros.ARRIVED
    assert abs(world.place - points[-1]) < 0.6
    assert all(abs(world.places - point).min() < 0.8 for point in visits)


def test_a_path_that_is_sent_again_keeps_its_progress(navigator):
    world = World(ros.Controller(navigator))
    reasons = [world.drive(path([0, 5, 0]), 0.2) for _ in range(70)]
    assert reasons[-1] == ros.ARRIVED and world.places.real.max() > 4.2


@pytest.mark.parametrize("heading", [0.0, 2.0, -3.0])
def test_it_ends_at_the_heading_of_the_last_pose(navigator, heading):
    world = World(ros.Controller(navigator))
    assert world.drive(path([0, 3], heading), 10) == ros.ARRIVED
    assert (
        abs(cmath.phase(cmath.rect(1, world.yaw - heading))) < 0.25 and abs(world.place - 3) < 0.6
    )


@pytest.mark.parametrize("points", [[0, 4], [0, 3, 3 + 3j], [0, 0.4j], [0, -0.5]], ids=str)
@pytest.mark.parametrize("tolerance", [0.1, 0.25])
def test_it_arrives_within_a_tolerance_below_that_of_its_training(navigator, points, tolerance):
    world = World(ros.Controller(navigator, xy_goal_tolerance=tolerance))
    assert world.drive(path(points, 1.0), 16) == ros.ARRIVED
    assert abs(world.place - points[-1]) < tolerance


def test_a_robot_that_brakes_slowly_stops_within_the_tolerance(charger):
    for length in 8, 8.1, 8.2:
        world = World(ros.Controller(charger), braking=1.0)
        assert world.drive(path([0, length], 0.0), 10) == ros.ARRIVED
        assert abs(world.place - length) < 0.6 and not world.velocity.any()


def test_a_rectangle_turns_to_the_goal_only_if_it_has_room(spinner):
    def reason(*posts, spoil=None):
        return World(ros.Controller(spinner), posts, spoil=spoil).drive(path([0], 1.5), 4)

    assert reason(0.9j) == ros.ARRIVED
    assert reason(0.7j) == reason(spoil=wedge(0.0, 90, 20)) == ros.NO_ROOM


def test_it_names_an_input_that_it_cannot_use(navigator):
    world = World(ros.Controller(navigator))
    assert world.drive(path([]), 0.2) == world.drive(path([0, np.nan]), 0.2) == ros.INVALID_PATH
    world.spoil = wedge(np.nan, 0, 181)
    assert world.drive(path(STRAIGHT), 0.2) == ros.INVALID_SCAN
    world.controller.odom = odometry(world.time, speed=np.nan)
    assert world.controller.command(world.time) == (ros.STOP, ros.INVALID_ODOM)


# Keep-out zones.


def zone(left, right, bottom=-4, top=4, **options):
    """A mask that is all one zone."""
    cells = np.full((round((top - bottom) / 0.05), round((right - left) / 0.05)), 100)
    return occupancy_grid(cells, 0.05, complex(left, bottom), **options)


def zoned(model, mask, kind=World, **options):
    world = kind(ros.Controller(model), **options)
    world.controller.keepout = mask
    return world


class LateLocalisation(World):
    """The map is turned and shifted from the odometry, and its transform is 0.8 s old."""

    SHIFT, TURN = 5 - 2j, 2.0

    def command(self):
        time, place, yaw = self.poses[max(len(self.poses) - 33, 1)]
        robot = placed(time, self.SHIFT + place * cmath.exp(1j * self.TURN), yaw + self.TURN, "map")
        return self.controller.command(self.time, mask_transform=robot)


def test_it_stops_short_of_a_zone_that_is_one_cell_thick_in_any_frame(charger):
    kind = LateLocalisation
    corner = kind.SHIFT + (4 - 4j) * cmath.exp(1j * kind.TURN)
    turned = occupancy_grid(np.full((160, 1), 100), 0.05, corner, kind.TURN, "map")
    worlds = zoned(charger, zone(4, 4.05), braking=1.0), zoned(charger, turned, kind, braking=1.0)
    for world in worlds:
        assert world.drive(path(STRAIGHT), 6) == ros.BLOCKED
        assert 0.3 + 0.1 < 4 - world.places.real.max() < 0.3 + 0.5
    assert worlds[0].place == pytest.approx(worlds[1].place, abs=0.01)


def test_the_navigator_drives_around_a_zone_on_its_path(navigator):
    world = zoned(navigator, zone(3, 3.5, -0.5, 0.1))
    assert world.drive(path([0, 7]), 10) == ros.ARRIVED
    x, y = abs(world.places.real - 3.25) - 0.25, abs(world.places.imag + 0.2) - 0.3
    assert np.hypot(np.maximum(x, 0), np.maximum(y, 0)).min() > 0.3


@pytest.mark.parametrize(("edge", "end"), [(0.2, -0.2 + 2j), (-0.4, -1 + 2j)], ids=["on", "in"])
def test_it_drives_out_of_a_zone(navigator, edge, end):
    world = zoned(navigator, zone(edge, 4))
    assert world.drive(path([0, end]), 12) == ros.ARRIVED and world.places.real.max() < 0.005


@pytest.mark.parametrize("mask", [zone(0.1, 0.15), zone(-0.4, 4)], ids=["a line", "an area"])
def test_it_goes_no_farther_into_a_zone(navigator, charger, mask):
    for model in navigator, charger:
        world = zoned(model, mask)
        world.drive(path(STRAIGHT), 4)
        assert world.places.real.max() < 0.005 and world.places.real.min() < -0.05


def test_a_rectangle_does_not_swing_its_corners_into_a_zone(spinner):
    def reason(edge):
        return zoned(spinner, zone(-4, 4, edge, 2)).drive(path([0], 1.5), 3)

    assert (reason(0.45), reason(0.65)) == (ros.NO_ROOM, ros.ARRIVED)


def test_it_stands_still_without_a_mask_that_it_can_use(charger):
    short, unplaced = zone(4, 5), zone(4, 5, yaw=math.nan)
    short.data.pop()
    for mask, reason in (
        (short, ros.INVALID_MASK),
        (unplaced, ros.INVALID_MASK),
        (zone(4, 5, frame="map"), "no tf"),
        (occupancy_grid(np.zeros((0, 0)), 0.05), ""),
    ):
        assert zoned(charger, mask).drive(path(STRAIGHT), 0.2) == reason
    world = World(ros.Controller(charger, require_keepout=True))
    assert world.drive(path(STRAIGHT), 0.2) == "no keep-out mask"


# Lidars that are not the model's.


class OtherLidars(World):
    """Each lidar is a place, a yaw, the first and last angle in degrees, and whether it hangs."""

    mount = None

    def __init__(self, model, lidars, posts=(), **options):
        super().__init__(ros.Controller(model), posts, **options)
        self.lidars = lidars

    def sense(self):
        scans, self.transforms = [], []
        for at, yaw, first, last, hangs in self.lidars:
            angles = np.radians(np.arange(first, last + 0.5))
            self.mount, self.angles = (at.real, at.imag, yaw), -angles if hangs else angles
            super().sense()
            scans.append(scan := self.controller.scan)
            scan.angle_min, scan.angle_increment = angles[0], math.radians(1)
            self.transforms.append(mount := placed(START, at, yaw))
            if hangs:  # rolled by half a turn
                q = mount.transform.rotation
                mount.transform.rotation = Fields(x=q.w, y=q.z, z=0.0, w=0.0)
        self.controller.scan = scans

    def command(self):
        return self.controller.command(self.time, mount=self.transforms)


CORNERS = [(0.5 + 0.25j, math.pi / 4, -135, 135, False), (-0.5 - 0.25j, -2.356, -135, 135, True)]


@pytest.mark.parametrize(
    "lidars", [[(0.2 - 0.1j, 1.0, 0, 359, False)], [(-0.4 + 0j, -2.0, -180, 179, True)], CORNERS]
)
def test_the_model_gets_the_scan_that_its_own_lidar_would_give(spinner, lidars):
    posts = np.array([2 + 0.3j, 1.5j, -1.8 - 0.5j, 0.3 - 1.2j])
    world = OtherLidars(spinner, lidars, posts)
    world.controller.session = session = MagicMock(wraps=world.controller.session)
    assert world.drive(path(STRAIGHT), 0.2) == ""
    inputs, seen = session.run.call_args.args[1], (posts - 0.3) * cmath.exp(1j)
    towards = abs(np.angle(seen[:, None] * np.exp(-1j * inputs["angles"]))).argmin(1)
    np.testing.assert_allclose(inputs["ranges"][0, towards], abs(seen) - 0.25, atol=0.015)
    assert (inputs["ranges"] > 0.9).all() and (inputs["ranges"] > 11).mean() > 0.6


def test_with_another_mount_it_stops_short_of_a_post_even_if_that_gives_no_echo(charger):
    def dark(ranges, _):
        return np.where(np.isfinite(ranges), np.nan, ranges)

    for spoil, away in (None, 4), (dark, 1.5):
        world = OtherLidars(
            charger, [(0.25 + 0j, 0, 0, 359, False)], [away], spoil=spoil, braking=1
        )
        assert world.drive(path(STRAIGHT), 6) == ros.BLOCKED
        assert 0.55 + 0.1 < away - world.places.real.max() < (2 if spoil else 0.55 + 0.5)


def test_a_disc_drives_with_a_lidar_that_does_not_see_behind_it(navigator):
    world = OtherLidars(navigator, [(0.08 + 0j, 0, -145, 145, False)], [3 + 0.2j])
    world.controller.session = session = MagicMock(wraps=world.controller.session)
    assert world.drive(path([0, 6]), 9) == ros.ARRIVED and abs(world.places - 3 - 0.2j).min() > 0.55
    # From a bearing of 136.2 degrees on, the ground next to the body is out of view.
    ranges, aside = session.run.call_args.args[1]["ranges"][0], abs(np.arange(720) / 2 - 180)
    assert not ranges[aside < 180 - 137].any() and ranges[aside > 180 - 130].all()


def test_a_lidar_that_sees_too_little_is_refused_with_the_line_for_a_robot_file(
    navigator, spinner, tmp_path
):
    for model, lidars in (navigator, [(0.2 + 0j, 0.0, 0, 179, True)]), (spinner, CORNERS[:1] * 2):
        reason = OtherLidars(model, lidars).drive(path(STRAIGHT), 0.2)
        assert reason.startswith(ros.WRONG_MOUNT)
        (file := tmp_path / "robot.yaml").write_text("radius: 0.6\n" + reason.split("`")[1])
        scanners = as_robot(file).lidar.scanners
        for got, (at, yaw, first, last, _) in zip(scanners, lidars, strict=True):
            middle, fov = yaw - math.radians(first + last) / 2, math.radians(last - first + 1)
            expected = pytest.approx((at.real, at.imag, middle, fov), abs=2e-3)
            assert (got.x, got.y, got.yaw, got.fov) == expected


def test_a_lidar_that_is_tilted_or_off_the_robot_is_refused(spinner):
    world = OtherLidars(spinner, [(0.4j, 0, 0, 359, False)])
    assert "outside the footprint" in world.drive(path(STRAIGHT), 0.2)
    world.sense()
    world.transforms[0].transform.rotation = Fields(x=0.0, y=0.2, z=0.0, w=0.98)
    assert "tilted" in world.command()[1]


def test_a_rectangle_whose_lidar_is_in_place_but_sees_less_is_refused_with_the_remedy(spinner):
    world = OtherLidars(spinner, [(0.3 + 0j, -1.0, -80, 199, False)])
    reason = world.drive(path(STRAIGHT), 0.2)
    assert reason.startswith(ros.WRONG_MOUNT) and "yaw: 2.2 deg, fov: 280.0 deg}`" in reason
    assert world.controller.command(world.time)[1] == reason  # without a transform
    world.lidars = [(0.3 + 0j, -1.0, -178, 178, False)]
    assert world.drive(path(STRAIGHT), 0.2) == ""


# What has passed out of view.

JAMBS = [0.8 + 0.37j, 0.8 - 0.37j]  # 0.64 m apart, and the robot's turning circle is 1.12 m across


def steering(key, obs):
    """Drives at the goal, and turns on the spot for one that is well to the side."""
    ahead, left, _ = obs["goal"]
    return jnp.stack([0.8 * (ahead > 0.4), 1.5 * left])


@pytest.fixture(scope="module")
def in_doorway():
    """Gives copies of a world whose robot has just arrived, with the jambs beside its tail."""
    lidar = jaxwh.Lidar(fov=1.5 * math.pi, x=0.4)
    robot = jaxwh.Robot(length=1.0, width=0.5, acceleration=3, top_turn_rate=2, lidar=lidar)
    world = OtherLidars(reckless(robot, steering), [(0.4 + 0j, 0, -135, 135, False)], JAMBS)
    world.radius, world.controller.tolerance, world.controller.dock_radius = 0.05, 0.15, 0.15
    assert world.drive(path([0, 1.1]), 1.8) == ros.ARRIVED and 0.95 < world.place.real < 1.15
    session = world.controller.session
    return lambda: copy.deepcopy(world, {id(session): session})


def least_gap(world):
    """The metres between that robot's body and the posts, at their nearest so far."""
    _, places, yaws = map(np.array, zip(*world.poses, strict=True))
    posts = (world.posts[:, None] - places) * np.exp(-1j * yaws)
    x, y = np.maximum(abs(posts.real) - 0.5, 0), np.maximum(abs(posts.imag) - 0.25, 0)
    return np.hypot(x, y).min() - world.radius


@pytest.mark.parametrize(("aside", "heading"), [(0, 1.5), (-0.4j, None)], ids=["goal", "docking"])
def test_it_does_not_turn_on_the_spot_into_a_jamb_that_it_has_passed(in_doorway, aside, heading):
    world = in_doorway()
    world.controller.dock_radius = 0.6
    reason = world.drive(path([world.place + aside], heading), 0.6)
    assert least_gap(world) > 0.02 and reason == ros.NO_ROOM


def test_the_model_does_not_turn_into_a_jamb_that_it_has_forgotten(in_doorway):
    world = in_doorway()
    world.controller.forget_path()
    world.controller.path = route = path([world.place, world.place + 3j])
    assert world.controller.command(world.time + 1)[1] == "stale scan"
    reason = world.drive(route, 0.6)
    assert least_gap(world) > 0.02 and reason == ros.OUT_OF_VIEW


def test_it_goes_straight_until_its_tail_is_clear_unless_something_is_ahead(in_doorway):
    world, blocked = in_doorway(), in_doorway()
    route = path([world.place, world.place + 2 + 3j])
    assert world.drive(route, 0.2) == "" and world.velocity[0] > 0.5 and world.yaw == 0
    assert world.drive(route, 1.2) == "" and world.yaw > 0.5 and least_gap(world) > 0.01
    # The model's curve misses this post.
    blocked.posts = np.append(blocked.posts, blocked.place + 0.8 - 0.27j)
    assert blocked.drive(route, 0.2) == ros.OUT_OF_VIEW


def test_it_does_not_overrule_the_stop_on_the_way_through_a_door(in_doorway):
    world = in_doorway()
    world.posts = np.array(JAMBS) + world.place
    world.controller.path = path(world.place + np.array([0, 1.7, 5 + 1.7j]))
    run, outputs = world.controller.session.run, []
    world.controller.session = Fields(run=lambda *x: outputs.append(run(*x)) or outputs[-1])
    for _ in range(14):
        world.sense()
        world.move(command := world.command()[0])
        assert command == tuple(outputs[-1][0][0])
    assert world.yaw > 0.1 and (world.place - world.posts).real.min() > 0.5  # its tail is through


def test_it_does_not_swing_its_tail_into_a_zone_that_is_out_of_view(in_doorway):
    world = in_doorway()
    world.place += 5
    world.controller.keepout = zone(world.place.real - 0.4, world.place.real - 0.3, -0.4, -0.3)
    assert world.drive(path([world.place], 1.5), 0.2) == ros.NO_ROOM
    world.controller.keepout = None
    assert world.drive(path([world.place], 1.5), 0.2) == ""


def test_a_return_is_kept_until_its_place_is_seen_free_or_is_far_away():
    angles, rng = np.radians(np.linspace(-135, 135, 1081)), np.random.default_rng(0)
    obstacles = ros.Obstacles(corners("1.0 0.5"), (0, 0, 0))

    def unseen(ranges, place=0j, yaw=0.0, turned=0.0):
        return obstacles.update(ranges + 0 * angles, angles, place, yaw, turned)

    post, away = wedge(1.0, 120, 16)(10.0, angles), -0.8
    assert not len(unseen(post))
    points = unseen(10.0, yaw=away)
    assert len(points) > 20 and abs(points) == pytest.approx(1)
    assert len(unseen(np.nan)) == len(unseen(10.0, turned=0.8)) == len(points)  # neither saw it
    unseen(10.0)
    assert not len(unseen(10.0, yaw=away))
    unseen(post), unseen(10.0, place=5)
    assert not len(unseen(10.0, yaw=away))
    for metres in np.arange(3.4, 1, -0.3):  # each ring hides the last
        unseen(metres + 0.01 * rng.random(len(angles)))
    assert len(obstacles.points) == obstacles.MOST and abs(obstacles.points).min() < 1.4


# The node.


class Result:
    """As in Jazzy's FollowPath.action."""

    NONE, TF_ERROR, INVALID_PATH, PATIENCE_EXCEEDED = 0, 102, 103, 104
    FAILED_TO_MAKE_PROGRESS, CONTROLLER_TIMED_OUT = 105, 107
    __slots__ = "error_code", "error_msg"


class Future:
    result = None

    def set_result(self, result):
        self.result = result

    def __await__(self):
        while self.result is None:
            yield
        return self.result


class Goal:
    """A goal handle, which runs the execute callback as rclpy's executor would."""

    def __init__(self, execute, route):
        self.request, self.is_cancel_requested = Fields(path=route), False
        self.status, self.feedback, self.coroutine = "executing", [], execute(self)
        self.publish_feedback = self.feedback.append
        self.coroutine.send(None)

    def __getattr__(self, transition):
        assert transition in ("succeed", "abort", "canceled") and self.status == "executing"
        assert transition != "canceled" or self.is_cancel_requested
        return lambda: setattr(self, "status", transition)

    def outcome(self):
        with pytest.raises(StopIteration) as end:
            self.coroutine.send(None)
        return self.status, end.value.value.error_code


def twist_stamped():
    return Fields(header=Fields(), twist=Fields(linear=Fields(), angular=Fields()))


class Stack:
    """The example node on mocks of ROS, driving in a `World`."""

    def __init__(self, model, feedback=Fields, **parameters):
        self.sent, self.base, parameters = [], MagicMock(), parameters | {"model": model}
        self.base.declare_parameter = lambda name, x: Fields(value=parameters.get(name, x))
        self.base.create_publisher.return_value.publish = self.sent.append
        self.base.get_clock().now = lambda: MagicMock(nanoseconds=self.world.time * 1e9)
        names = "rclpy rclpy.action rclpy.node rclpy.qos rclpy.signals rclpy.time geometry_msgs.msg"
        names += " nav_msgs.msg nav2_msgs nav2_msgs.action sensor_msgs.msg tf2_ros"
        self.ros = modules = {name: MagicMock() for name in names.split()}
        members = {"__init__": lambda *_: None, "__getattr__": lambda _, x: getattr(self.base, x)}
        modules["rclpy.node"].Node = type("Node", (), members)
        modules["rclpy"].task.Future = Future
        modules["geometry_msgs.msg"].TwistStamped = twist_stamped
        modules["nav2_msgs.action"].FollowPath = Fields(Result=Result, Feedback=feedback)
        modules["tf2_ros"].TransformException = KeyError
        modules["tf2_ros"].Buffer().lookup_transform = self.lookup
        with patch.dict(sys.modules, modules), patch.object(sys, "path", [EXAMPLES]):
            self.node = importlib.import_module("ros2_node").PolicyNode()
        self.world, self.server = World(self.node.controller), modules["rclpy.action"].ActionServer

    def lookup(self, within, frame, _):
        """The map's origin is 10 m east of the odometry's."""
        robot = pose(self.world.place - 10, self.world.yaw)
        known = {("base_link", "laser"): pose(0j, 0), ("map", "base_link"): robot}
        at = known[within, frame]
        moved = Fields(translation=at.position, rotation=at.orientation)
        return Fields(header=header(self.world.time, within), transform=moved)

    def send(self, *args, **options):
        return Goal(self.server.call_args.kwargs["execute_callback"], path(*args, **options))

    def spin(self, seconds, sensing=True):
        """Returns the commands that were published."""
        self.sent.clear()
        for _ in range(round(seconds / 0.2)):
            if sensing:
                self.world.sense()
            self.base.create_timer.call_args.args[1]()
            commands = [(x.twist.linear.x, x.twist.angular.z) for x in self.sent]
            self.world.move(commands[-1] if commands else ros.STOP)
        return commands

    @property
    def log(self):
        return "\n".join(call.args[0] for call in self.base.get_logger().info.call_args_list)


def test_the_node_offers_what_nav2_expects_of_a_controller_server(navigator):
    stack = Stack(navigator)
    assert stack.server.call_args.args[2] == "follow_path"
    assert stack.base.create_publisher.call_args.args[:2] == (twist_stamped, "cmd_vel_nav")
    _, name, serve = stack.base.create_service.call_args.args
    assert name == "local_costmap/clear_entirely_local_costmap" and serve(None, "it") == "it"
    topics = [x.args[1] for x in stack.base.create_subscription.call_args_list]
    assert topics == ["scan", "odom", "keepout_filter_mask"]
    other = Stack(navigator, stamped=False, cmd_vel_topic="cmd_vel", scan_timeout=2.0)
    twist = other.ros["geometry_msgs.msg"].Twist
    assert other.base.create_publisher.call_args.args[:2] == (twist, "cmd_vel")
    assert other.node.controller.timeouts["scan"] == 2


@pytest.mark.parametrize("nested", [False, True], ids=["jazzy", "lyrical"])
def test_a_goal_succeeds_at_its_pose_and_the_idle_node_is_silent(navigator, nested):
    stack = Stack(navigator, (lambda: Fields(tracking_feedback=Fields())) if nested else Fields)
    assert stack.spin(1) == [] and "no path" in stack.log
    goal = stack.send([-10, -6], heading=2.0, frame="map")
    assert stack.spin(10)[-1] == ros.STOP and goal.outcome() == ("succeed", Result.NONE)
    assert abs(stack.world.place - 4) < 0.6 and abs(stack.world.yaw - 2) < 0.25
    feedback = [x.tracking_feedback if nested else x for x in goal.feedback]
    assert feedback[0].distance_to_goal == 4 and feedback[-1].distance_to_goal < 0.6
    assert max(x.speed for x in feedback) > 1 and stack.spin(1) == []


def test_a_new_goal_preempts_without_a_pause_and_a_cancelled_one_stops(navigator):
    stack = Stack(navigator)
    first, _ = stack.send(STRAIGHT), stack.spin(1)
    second = stack.send([1, 12 + 1j])
    assert first.outcome() == ("abort", Result.NONE) and min(stack.spin(1))[0] > 0.5
    second.is_cancel_requested = True
    accepted = stack.ros["rclpy.action"].CancelResponse.ACCEPT
    assert stack.server.call_args.kwargs["cancel_callback"](second) is accepted
    assert stack.spin(2) == [ros.STOP] and second.outcome() == ("canceled", Result.NONE)


def test_a_goal_that_cannot_be_followed_is_aborted_with_nav2s_error_code(navigator):
    def code(*args, sensing=True, spoil=None, seconds=2, said="", **options):
        stack = Stack(navigator)
        stack.world.spoil, goal = spoil, stack.send(*args, **options)
        assert not any(speed for speed, _ in stack.spin(seconds, sensing)) and said in stack.log
        status, code = goal.outcome()
        assert status == "abort" and stack.spin(1) == []
        return code

    assert code([], said=ros.INVALID_PATH) == Result.INVALID_PATH
    assert code(STRAIGHT, frame="moon", said="no tf") == Result.TF_ERROR
    assert code(STRAIGHT, sensing=False, said="no scan") == Result.CONTROLLER_TIMED_OUT
    assert code(STRAIGHT, spoil=wedge(0.0, 0, 90), said="covers less") == Result.PATIENCE_EXCEEDED
    boxed_in = {"spoil": wedge(0.33, 0, 181), "seconds": 11, "said": "no progress"}
    assert code(STRAIGHT, **boxed_in) == Result.FAILED_TO_MAKE_PROGRESS


def test_the_node_keeps_out_of_the_zones_of_a_latched_mask(navigator):
    stack = Stack(navigator)
    qos, (*_, take, latched) = stack.ros["rclpy.qos"], stack.base.create_subscription.call_args.args
    assert latched is qos.QoSProfile.return_value and qos.QoSProfile.call_args.kwargs == {
        "depth": 1,
        "durability": qos.DurabilityPolicy.TRANSIENT_LOCAL,
        "reliability": qos.ReliabilityPolicy.RELIABLE,
    }
    take(zone(-8, -7, -20, 20, frame="map"))
    stack.send(STRAIGHT), stack.spin(4)
    assert 0.5 < stack.world.places.real.max() < 2 - 0.3


def test_the_node_follows_a_topic_if_asked_to(navigator):
    stack = Stack(navigator, path_topic="plan")
    stack.base.create_subscription.call_args.args[2](path([0, 3]))
    stack.spin(5)
    assert abs(stack.world.place - 3) < 0.6 and stack.spin(1) == [] and ros.ARRIVED in stack.log
    stack.world.place, stack.world.yaw = 1 + 1j, 2.0  # as by teleoperation
    assert stack.spin(1) == stack.spin(2, sensing=False) == []
