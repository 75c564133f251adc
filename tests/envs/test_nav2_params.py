"""Robots from Nav2 parameter files, laid out as several releases and vendors lay them out."""

import dataclasses
import textwrap

import pytest

import jaxwh
from jaxwh.cli.main import main
from jaxwh.envs.warehouse.robot_file import as_robot

MPPI = """
      plugin: "nav2_mppi_controller::MPPIController"
      vx_max: 0.9
      vx_min: -0.3
      wz_max: 1.7
      ax_max: 2.0
      ax_min: -1.5
      az_max: 3.0
      motion_model: "DiffDrive"
      AckermannConstraints:
        min_turning_r: 0.4
      max_vel_x: 0.1  # left over from another controller
"""
DWB = """
      plugin: "dwb_core::DWBLocalPlanner"
      min_vel_x: 0.0
      max_vel_x: 0.7
      max_speed_xy: 0.6
      max_vel_theta: 1.1
      acc_lim_x: 2.0
      decel_lim_x: -0.6
      acc_lim_theta: 2.2
      decel_lim_theta: -2.1
      PathAlign.scale: 30.0
"""
PURSUIT = """
      plugin: "nav2_regulated_pure_pursuit_controller::RegulatedPurePursuitController"
      desired_linear_vel: 0.4
      rotate_to_heading_angular_vel: 0.8
      max_angular_accel: 1.3
"""
GRACEFUL = "\n      plugin: nav2_graceful_controller::GracefulController\n"
BACKING = GRACEFUL + "      v_linear_max: 0.3\n      allow_backward: true\n"
TEB = "\n      plugin: teb_local_planner::TebLocalPlannerROS\n"
SHIM = '\n      plugin: "nav2_rotation_shim_controller::RotationShimController"'
SERVER = """
controller_server:
  ros__parameters:
    controller_plugins: ["Docking", "FollowPath"]
    Docking:
      plugin: "dwb_core::DWBLocalPlanner"
      max_vel_x: 0.05
    FollowPath:"""
COSTMAPS = """
local_costmap:
  local_costmap:
    ros__parameters:
      width: 4
      robot_radius: 0.25
      footprint: "[ [0.5, 0.3], [0.5, -0.3],
                    [-0.2, -0.3], [-0.2, 0.3] ]"
  local_costmap_client:
    ros__parameters:
      robot_radius: 1.0
global_costmap:
  global_costmap:
    ros__parameters:
      robot_radius: 0.45
"""
SMOOTHER = """
velocity_smoother:
  ros__parameters:
    max_velocity: [0.8, 0.0, 2.0]
    min_velocity: [-0.4, 0.0, -1.6]
    max_accel: [2.4, 0.0, 3.1]
    max_decel: [-1.2, 0.0, -3.3]
"""
FILE = SERVER + MPPI + COSTMAPS + SMOOTHER
CART = jaxwh.Robot(
    footprint=[[0.5, 0.3], [0.5, -0.3], [-0.2, -0.3], [-0.2, 0.3]],
    top_speed=0.8,
    reverse_speed=0.3,
    top_turn_rate=1.6,
    acceleration=1.2,
    turn_acceleration=3.0,
)


@pytest.fixture
def read(tmp_path):
    def read(text, **saving):
        (path := tmp_path / "nav2_params.yaml").write_text(text, **saving)
        return as_robot(path)

    return read


def under(key, text):
    return f"\n{key}:" + textwrap.indent(text, "  ")


def limits(robot):
    names = "top_speed", "reverse_speed", "top_turn_rate", "acceleration", "turn_acceleration"
    return tuple(getattr(robot, name) for name in names)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_limit_is_the_tightest_and_names_its_key(read, encoding):
    robot = read(FILE, encoding=encoding, newline="\r\n")
    assert robot == CART and (robot.name, robot.action) == ("nav2_params", "cmd_vel")
    assert {
        "top_speed: 0.8  # velocity_smoother.max_velocity[0]",
        "reverse_speed: 0.3  # controller_server.FollowPath.vx_min",
        "top_turn_rate: 1.6  # velocity_smoother.min_velocity[2]",
        "acceleration: 1.2  # velocity_smoother.max_decel[0]",
        "turn_acceleration: 3.0  # controller_server.FollowPath.az_max",
    } < set(robot.text.splitlines())
    assert robot.sources["footprint"] == "local_costmap.footprint"
    assert read(robot.text).sha256 == CART.sha256
    assert not dataclasses.replace(robot, top_speed=1.0).sources


@pytest.mark.parametrize(
    ("controller", "expected"),
    [
        (MPPI, (0.9, 0.3, 1.7, 1.5, 3.0)),
        (MPPI.replace("DiffDrive", "Omni"), (0.9, 0.3, 1.7, 1.5, 3.0)),
        (DWB, (0.6, 0, 1.1, 0.6, 2.1)),
        (DWB.replace("min_vel_x: 0.0", "min_vel_x: 0.1"), (0.6, 0, 1.1, 0.6, 2.1)),
        (DWB.replace("xy: 0.6", "xy: -1.0"), (0.7, 0, 1.1, 0.6, 2.1)),
        (PURSUIT, (0.4, 0, 0.8, 2.5, 1.3)),
        (PURSUIT + "      allow_reversing: True", (0.4, 0.4, 0.8, 2.5, 1.3)),
        (PURSUIT.replace("desired_linear_vel: 0.4", "max_linear_vel: 1"), (1, 0, 0.8, 2.5, 1.3)),
        (BACKING + "      v_angular_max: 0.8", (0.3, 0, 0.8, 2.5, 3.2)),
        (BACKING + "      initial_rotation: false", (0.3, 0.3, 1, 2.5, 3.2)),
        (TEB + "      max_vel_x_backwards: 0.1", (0.4, 0.1, 0.3, 0.5, 0.5)),
        (SHIM + MPPI.replace("plugin", "primary_controller"), (0.9, 0.3, 1.7, 1.5, 3.0)),
        (SHIM + under("      primary_controller", DWB), (0.6, 0, 1.1, 0.6, 2.1)),
        (DWB.replace("dwb_core::DWBLocalPlanner", "own::Planner"), (0.6, 0, 1.1, 0.6, 2.1)),
    ],
    ids=lambda x: "" if isinstance(x, str) else str(x),
)
def test_each_controllers_limits(read, controller, expected):
    assert limits(read(SERVER + controller + COSTMAPS)) == expected


@pytest.mark.parametrize(
    ("controller", "expected"),
    [
        (MPPI.split("vx_max")[0], (0.5, 0.35, 1.9, 3, 3.5)),
        (DWB.replace("min_vel_x", "other"), (0.6, 0, 1.1, 0.6, 2.1)),
        (PURSUIT.split("desired")[0], (0.5, 0, 1.8, 9, 3.2)),
        (GRACEFUL, (0.5, 0, 1, 9, 9)),
    ],
    ids=["mppi", "dwb", "pursuit", "graceful"],
)
def test_an_omitted_limit_is_the_controllers_default(read, controller, expected):
    loose = "{max_velocity: [2, 0, 4], min_velocity: [-2, 0, -4], max_accel: [9, 0, 9], "
    loose = f"velocity_smoother:\n  ros__parameters: {loose}max_decel: [-9, 0, -9]}}"
    assert limits(read(SERVER + controller + COSTMAPS + loose)) == expected


def test_a_controllers_name_is_escaped(read):
    text = FILE.replace('"Docking", "FollowPath"', "FollowPath")
    robot = read(text.replace("FollowPath", r'"a\e[31m\nradius: \ud800"'))
    assert r"a\x1b[31m\nradius: \ud800.vx_min" in robot.text
    assert read(robot.files["robot.yaml"].decode()) == CART


@pytest.mark.parametrize("name", ["", '" "'])
def test_an_empty_name_is_the_files_name(read, name):
    assert read(f"name: {name}\nradius: 0.3").name == "nav2_params"


def test_the_smoother_alone_with_six_axes_and_its_defaults(read):
    text = SMOOTHER.replace("0.0, ", "0.0, 0.0, 0.0, 0.0, ").replace("max_decel", "other")
    robot = read(COSTMAPS + text.replace("2.4", "4.0"))
    assert limits(robot) == (0.8, 0.4, 1.6, 2.5, 3.1)
    assert robot.sources["acceleration"] == "Nav2's default for velocity_smoother.max_decel"


def test_the_footprint_comes_before_the_radius_and_the_local_costmap_before_the_global(read):
    padded = FILE.replace("width: 4", "footprint_padding: 0.05")
    assert read(padded).footprint == ((0.55, 0.35), (0.55, -0.35), (-0.25, -0.35), (-0.25, 0.35))
    for empty in ('"[]"', '""', "[]"):
        assert read(padded.replace('footprint: "', f'footprint: {empty}\n      x: "')).radius == 0.3
    assert read(FILE.replace("  local_costmap:", "  other:")).radius == 0.45


@pytest.mark.parametrize(
    "text",
    [
        under("/**", FILE),
        under("robot1", FILE),
        under("/site/robot1", FILE),
        under("a", FILE) + under("b", FILE),
        under("robot1", SERVER + MPPI) + COSTMAPS + under("/*", SMOOTHER),
        FILE.replace("\ncontroller_server", "\n/**/controller_server"),
        FILE.replace(":\n  local_costmap:", "/local_costmap:").replace("  local_costmap_", "x_"),
        FILE.replace("velocity_smoother:", "/**:"),
        FILE + under("/**", "\nros__parameters:\n  max_velocity: [0.1, 0.0, 0.1]"),
        FILE.replace("      vx_min: -0.3\n", "").replace(
            "    Docking:", "    FollowPath.vx_min: -0.3\n    Docking:"
        ),
        FILE.replace('"Docking", "FollowPath"', '"Main", "Docking"').replace("FollowPath", "Main"),
    ],
    ids=range(11),
)
def test_namespaces_wildcards_and_dotted_keys(read, text):
    assert read(text) == CART


ALIASES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{x: *a{n}, y: *a{n}, z: *a{n}}}\n" for n in range(25)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FILE.replace('"DiffDrive"', "Ackermann"), "FollowPath.motion_model is Ackermann"),
        (
            FILE.replace('"DiffDrive"', "car\n      car: {plugin: mppi::AckermannMotionModel}"),
            "is Ackermann",
        ),
        (SERVER + MPPI + SMOOTHER, "no footprint; give footprint or robot_radius"),
        (COSTMAPS, "no top speed"),
        (FILE.replace("[0.5, -0.3],", "[0.5, -0.3]"), "local_costmap: footprint must be a list"),
        (
            FILE.replace("0.9", "$(var speed)"),
            r"FollowPath.vx_max must be a finite number, not '\$",
        ),
        (FILE.replace("[0.8, 0.0, 2.0]", "[0.8, 2.0]"), "max_velocity must be a list of three"),
        (FILE.replace("wz_max: 1.7", "wz_max: 0.0"), "wz_max is 0"),
        (FILE.replace("width: 4", "footprint_padding: -0.1"), "padding must be at least 0"),
        (under("a", FILE) + under("b", FILE.replace("0.8", "0.7")), "namespaces /a, /b"),
        (under(r'"a\e"', FILE) + under("b", FILE.replace("0.8", "0.7")), r"/b, /a\\x1b"),
        ("x: &x {vx_max: 0.1}" + FILE.replace("vx_max: 0.9", "<<: *x"), "merge key"),
        (SERVER + TEB + "      min_turning_radius: 0.8" + COSTMAPS, "radius is above 0"),
        (SERVER + DWB.replace("acc_lim_x", "x") + COSTMAPS, "default for .*acc_lim_x is 0"),
        (ALIASES, "at most 20,000 keys"),
    ],
    ids=lambda x: x[:20].strip(),
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(ValueError, match=f"nav2_params.yaml: .*{message}"):
        read(text)


def test_the_limits_become_the_envs_params(tmp_path):
    (path := tmp_path / "nav2_params.yaml").write_text(FILE)
    env, params = jaxwh.make("WarehouseLidar-v0", robot=path, layouts="fixed")
    assert limits(params) == (0.8, 0.3, 1.6, 1.2, 3.0) and env.chassis == CART.chassis


def test_the_command_prints_a_robot_file_with_the_sources(read, tmp_path, capsys):
    read(FILE)
    assert main(["robot", str(tmp_path / "nav2_params.yaml")]) == 0
    printed = capsys.readouterr().out
    assert "# velocity_smoother.max_decel[0]" in printed and read(printed) == CART


def test_a_robot_file_adds_to_a_nav2_file_and_overrides_it(read, tmp_path):
    read(FILE)
    (file := tmp_path / "cart.yaml").write_text("base: nav2_params.yaml\nlidar: {x: 0.4, fov: 4}")
    robot = as_robot(file)
    assert robot == dataclasses.replace(CART, lidar=jaxwh.Lidar(x=0.4, fov=4))
    assert "velocity_smoother" in robot.sources["top_speed"] and "lidar" not in robot.sources
    file.write_text(robot.text)  # as a run keeps it, with no need of its base
    assert "base" not in robot.text and as_robot(file) == robot
    file.write_text("base: nav2_params.yaml\nradius: 0.6\ntop_speed: 0.5")
    robot = as_robot(file)
    assert (robot.footprint, robot.radius, robot.wheel_track) == (None, 0.6, 1.0)
    assert limits(robot) == (0.5, *limits(CART)[1:])


@pytest.mark.parametrize(
    ("base", "cause"),
    [
        ("absent.yaml", "No such file"),
        ("cart.yaml", "it must be a Nav2 parameter file"),
        ("../nav2_params.yaml", "it must be in the robot file's folder"),
        ("link.yaml", "it must be in the robot file's folder"),
    ],
)
def test_a_base_is_a_nav2_file_in_the_robot_files_folder(read, tmp_path, base, cause):
    read(FILE)
    (folder := tmp_path / "robot").mkdir()
    (folder / "link.yaml").symlink_to(tmp_path / "nav2_params.yaml")
    (folder / "cart.yaml").write_text(f"base: {base}")
    with pytest.raises(ValueError, match=f"its base, {base}: {cause}"):
        as_robot(folder / "cart.yaml")
