"""Exported runs in onnxruntime, against the episodes that their JAX policies played."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from rosbags.rosbag2 import Reader, Writer
from rosbags.typesys import Stores, get_typestore

import jaxwh
from jaxwh.core.errors import ExportFailed
from jaxwh.export import rules

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests" / "runs" / "released"
KEY = jax.random.key(3)
TINY = {"ppo.total_steps": 256, "ppo.num_envs": 8, "ppo.num_steps": 8, "ppo.num_minibatches": 1}
STACKED = {"aids.frame_stack": 3, "aids.frame_differences": True, "ppo.memory_size": 4}


def opened(run, path, **options):
    jaxwh.export_onnx(run, path, **options)
    names = [node.name for node in onnx.load(path).graph.node]
    assert len(set(names)) == len(names), "older runtimes refuse what they fuse from unnamed nodes"
    return onnxruntime.InferenceSession(path)


def replayed(session, steps, held, inputs):
    """Its decisions on the first episodes of a rollout, each step's beside the rollout's."""
    memory = np.zeros((steps.reward.shape[1], session.get_inputs()[-1].shape[1]), np.float32)
    ended = steps.terminated | steps.truncated
    live, rows = ended.cumsum(0) == ended, []
    for t in range(0, len(live), held):
        obs = jax.tree.map(lambda x, t=t: x[t], steps.obs)
        action, memory = session.run(None, inputs(obs) | {"memory": memory})
        rows += [action] * held
    assert not live[-1].any() or ended[-1].any()
    return np.array(rows)[live], steps.action[live]


def played(run, length, count=3):
    return jax.device_get(jaxwh.rollout(run.env, run.params, run.policy, KEY, count, length))


@pytest.mark.parametrize(
    ("source", "held", "length", "period"),
    [
        (("CartPole-v1", {"ppo.total_steps": 2048}), 1, 500, 0.02),
        (("Pendulum-v1", STACKED | {"aids.action_repeat": 2}), 2, 200, 0.1),
        ("format-3", 4, 60, 0.2),  # a camera, convolutions and a GRU
        ("format-2", 1, 500, 1),  # one of gymnax's games
        ("baseline:reactive", 1, 60, 0.05),
    ],
    ids=lambda x: x[0] if isinstance(x, tuple) else None,
)
def test_the_file_acts_as_the_policy_does_over_whole_episodes(
    source, held, length, period, tmp_path
):
    if isinstance(source, tuple):
        run = jaxwh.train(source[0], tmp_path / "run", settings=TINY | source[1])
    else:
        plain = (
            {"layouts": "fixed", "num_pedestrians": 1, "num_forklifts": 0} if length == 60 else {}
        )
        run = jaxwh.load(
            source if ":" in source else RELEASED / source, max_steps_in_episode=length, **plain
        )
    session = opened(run, tmp_path / "new" / "policy.onnx")
    got, expected = replayed(
        session, played(run, length), held, lambda x: x if isinstance(x, dict) else {"obs": x}
    )
    assert got.dtype == expected.dtype and expected.std() > 0
    np.testing.assert_allclose(got, expected, atol=1e-4)
    assert float(session.get_modelmeta().custom_metadata_map["period"]) == period


@pytest.fixture(scope="module")
def jackal(tmp_path_factory):
    """A trained run with memory and a waypoint, its model for ROS, and that model's file."""
    run, path = jaxwh.load(RELEASED / "format-7"), tmp_path_factory.mktemp("ros") / "policy.onnx"
    return run, opened(run, path, ros=True, protective_stop=False), path


def ask(session, ranges, angles, goal=(1.0, 0.3), velocity=(0.5, 0.0)):
    memory = np.zeros((1, session.get_inputs()[-1].shape[1]))
    inputs = {
        "ranges": [ranges],
        "angles": angles,
        "goal": [goal],
        "velocity": [velocity],
        "memory": memory,
    }
    return session.run(None, {name: np.float32(x) for name, x in inputs.items()})[0][0]


def test_the_ros_form_drives_as_the_policy_does(jackal):
    run, session, _ = jackal

    def inputs(obs):
        left, right = obs["wheel_speeds"].T
        return {
            "ranges": obs["lidar"][:, ::-1].repeat(2, 1),  # clockwise, and twice as fine
            "angles": np.float32(
                np.radians(135 - 270 * (np.arange(128) + 0.5) / 128) % (2 * np.pi)
            ),
            "goal": obs["goal"][:, :2] * obs["goal"][:, 2:],
            "velocity": np.stack([(left + right) / 2, (right - left) / 0.37559], 1),
        }

    got, expected = replayed(session, played(run, 1000), 4, inputs)
    np.testing.assert_allclose(got, expected, atol=1e-4)
    assert session.get_modelmeta().custom_metadata_map["lookahead"] == "1.2"


def test_wheel_speeds_become_a_cmd_vel_and_the_stop_goes_in(tmp_path):
    run = jaxwh.load(RELEASED / "format-1", max_steps_in_episode=40)
    session = opened(run, tmp_path / "policy.onnx", ros=True)
    assert session.get_modelmeta().custom_metadata_map["protective_stop"] == "true"
    scan, angles = np.full(16, 5.0, np.float32), np.linspace(-np.pi, np.pi, 16, endpoint=False)
    obs = {"lidar": scan, "goal": np.float32([1, 0, 9]), "last_action": np.zeros(2, "f")}
    obs["wheel_speeds"] = np.float32([1.0, 1.0])
    left, right = 1.5 * run.policy.act(KEY, run.policy.init(KEY), obs)[0]
    free = ask(session, scan, angles, (9, 0), (1.0, 0))
    np.testing.assert_allclose(free, [(left + right) / 2, (right - left) / 0.5], atol=1e-4)
    assert free[0] > 0.5 and not ask(session, 0.1 * scan, angles, (9, 0), (1.0, 0)).any()


def test_special_ranges_mean_what_rep_117_and_drivers_make_them(jackal):
    _, session, _ = jackal
    angles = np.linspace(-0.75 * np.pi, 0.75 * np.pi, 1081)

    def with_rays(where, value, rest=3.0):
        ranges = np.full(len(angles), rest)
        ranges[where] = value
        return ask(session, ranges, angles)

    clean, ahead = with_rays([], 0), np.s_[500:580]
    for unmeasured in (np.nan, 0.0, -1.0):
        np.testing.assert_array_equal(with_rays(np.s_[::3], unmeasured), clean)
    np.testing.assert_array_equal(with_rays(ahead, np.inf), with_rays(ahead, 10.0))
    np.testing.assert_array_equal(with_rays(ahead, -np.inf), with_rays(ahead, 0.01))
    # No echo in a wall that is near is not a door in it.
    np.testing.assert_array_equal(with_rays(ahead, 0.0, rest=0.6), with_rays([], 0, rest=0.6))
    for change in (with_rays(ahead, -np.inf), with_rays(ahead, np.inf), with_rays(540, 0.5)):
        assert abs(change - clean).max() > 1e-3


def test_a_scan_that_covers_too_little_stops_the_robot(jackal):
    _, session, _ = jackal

    def moves(degrees, rays, value=np.inf, **more):
        angles = np.radians(np.linspace(-degrees / 2, degrees / 2, rays))
        command = ask(session, np.full(rays, value), angles, **more)
        assert np.isfinite(command).all()
        return command.any()

    assert moves(270, 720) and moves(360, 5000) and moves(270, 20)
    assert not (moves(180, 720) or moves(250, 720) or moves(270, 4) or moves(270, 1))
    assert not (moves(270, 720, np.nan) or moves(270, 720, 0.0))
    assert not moves(270, 720, np.where(np.arange(720) < 100, np.nan, np.inf))
    ahead = abs(np.linspace(-135, 135, 720))
    assert not moves(270, 720, np.where(ahead < 10.5, np.nan, np.inf))
    assert not moves(270, 720, np.where(ahead < 50, 0, np.inf)) and not moves(270, 0)
    assert not moves(270, 720, goal=(np.nan, 0)) and not moves(270, 720, velocity=(0, np.inf))


def test_the_nodes_logic_follows_a_path_from_a_bag_and_stops_on_stale_input(jackal, tmp_path):
    run, _, model = jackal
    steps = jaxwh.rollout(run.env, run.params, run.policy, KEY, 1, 80, keep_state=True)
    steps = jax.tree.map(lambda x: np.asarray(x)[::4, 0], steps.replace(last_obs=None))
    store = get_typestore(Stores.ROS2_JAZZY)

    def new(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    def header(t, frame):
        return new(
            "std_msgs/Header",
            new("builtin_interfaces/Time", 100 + t // 5, t % 5 * 2 * 10**8),
            frame,
        )

    def pose(at, yaw):
        turned = new("geometry_msgs/Quaternion", 0.0, 0.0, np.sin(yaw / 2), np.cos(yaw / 2))
        return new("geometry_msgs/Pose", new("geometry_msgs/Point", at.real, at.imag, 0.0), turned)

    def messages(t):
        obs, robot = jax.tree.map(lambda x: x[t], (steps.obs, steps.state.robot))
        here, yaw = complex(robot.x, robot.y), float(robot.heading)
        half, step = 0.75 * np.pi * 63 / 64, 1.5 * np.pi / 64
        ranges = np.where(obs["lidar"] < 10, obs["lidar"], np.inf).astype("f")
        fields = -half, half, step, 0.0, 0.2, 0.1, 10.0, ranges, np.zeros(0, "f")
        yield "scan", new("sensor_msgs/LaserScan", header(t, "laser"), *fields)
        left, right = obs["wheel_speeds"].tolist()
        vectors = ((left + right) / 2, 0.0, 0.0), (0.0, 0.0, (right - left) / 0.37559)
        twist = new("geometry_msgs/Twist", *(new("geometry_msgs/Vector3", *x) for x in vectors))
        placed = new("geometry_msgs/PoseWithCovariance", pose(here, yaw), np.zeros(36))
        moving = new("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
        yield "odom", new("nav_msgs/Odometry", header(t, "odom"), "base_link", placed, moving)
        # A path that begins behind the robot, and ends where the policy's waypoint was.
        goal = complex(*obs["goal"][:2]) * float(obs["goal"][2]) * np.exp(1j * yaw)
        places = [here + share * goal for share in np.linspace(-1, 1, 21)]
        poses = [new("geometry_msgs/PoseStamped", header(t, "odom"), pose(x, 0.0)) for x in places]
        yield "path", new("nav_msgs/Path", header(t, "odom"), poses)

    with Writer(tmp_path / "bag", version=9) as bag:
        topics = {
            k: bag.add_connection(f"/{k}", x.__msgtype__, typestore=store) for k, x in messages(0)
        }
        for t in range(20):
            for order, (name, message) in enumerate(messages(t)):
                bag.write(
                    topics[name], 3 * t + order, store.serialize_cdr(message, message.__msgtype__)
                )

    controller = runpy.run_path(str(ROOT / "examples" / "ros2_controller.py"))["Controller"](model)
    assert controller.command(100.0) == ((0, 0), "no scan") and controller.period == 0.2
    controller.lookahead, commands = 1.5, []  # so that it takes the path's end, as in the episode
    with Reader(tmp_path / "bag") as bag:
        for topic, _, data in bag.messages():
            setattr(controller, topic.topic[1:], store.deserialize_cdr(data, topic.msgtype))
            if topic.topic == "/path":
                commands.append(controller.command(100 + 0.2 * len(commands))[0])
    np.testing.assert_allclose(commands, steps.action, atol=1e-3)

    now = 103.85
    for name in ("scan", "odom"):
        stamp = getattr(controller, name).header.stamp
        stamp.sec -= 6
        assert controller.command(now) == ((0, 0), f"stale {name}") and not controller.memory.any()
        stamp.sec += 6
    controller.lookahead = 0.5
    command, _ = controller.command(now)
    # The same path in a frame that is turned half way round.
    controller.path.header.frame_id = "map"
    for each in controller.path.poses:
        each.pose.position.x, each.pose.position.y = -each.pose.position.x, -each.pose.position.y
    assert controller.command(now) == ((0, 0), "no tf")
    robot = jax.tree.map(lambda x: float(x[-1]), steps.state.robot)
    there = pose(-complex(robot.x, robot.y), robot.heading + np.pi)
    shift = new("geometry_msgs/Vector3", there.position.x, there.position.y, 0.0)
    moved = new("geometry_msgs/Transform", shift, there.orientation)
    transform = new("geometry_msgs/TransformStamped", header(19, "map"), "base_link", moved)
    np.testing.assert_allclose(controller.command(now, transform)[0], command, atol=1e-4)
    assert controller.command(now, transform, transform)[1].startswith("the lidar is not")
    moved.translation, moved.rotation = (
        new("geometry_msgs/Vector3", 0.12, 0.0, 0.2),
        pose(0j, 0.0).orientation,
    )
    assert controller.lidars.is_mounted_as_trained(moved)
    controller.tolerance, controller.yaw_tolerance = 1e3, 1e3
    assert controller.command(now, transform) == ((0, 0), "arrived")


def test_the_nodes_logic_loads_the_model_without_jax(jackal):
    program = (
        "import sys, ros2_controller as r; r.Controller(sys.argv[1]); print('jax' in sys.modules)"
    )
    command = [sys.executable, "-B", "-c", program, jackal[2]]
    assert subprocess.check_output(command, cwd=ROOT / "examples", text=True) == "False\n"


def test_a_model_that_disagrees_is_not_written(tmp_path, monkeypatch):
    run = jaxwh.load(RELEASED / "format-1", max_steps_in_episode=40)
    monkeypatch.setitem(rules.RULES, "max", lambda graph, _, a, b: graph.op("Min", a, b))
    (path := tmp_path / "policy.onnx").write_text("the last one")
    with pytest.raises(ExportFailed, match="differs from JAX's"):
        jaxwh.export_onnx(run, path)
    assert path.read_text() == "the last one"


def test_onnxruntimes_errors_are_reported_as_a_failed_export(tmp_path, monkeypatch):
    run = jaxwh.load(RELEASED / "format-1", max_steps_in_episode=40)
    for stage, broken in {
        "load": lambda graph, _, a, b: graph.op("NoSuchOperator", a, b),
        "run": lambda graph, eqn, a, b: graph.op(
            "Reshape", a, graph.ints([7, *eqn.outvars[0].aval.shape[1:]])
        ),
    }.items():
        monkeypatch.setitem(rules.RULES, "max", broken)
        with pytest.raises(ExportFailed, match=f"onnxruntime cannot {stage} the exported model"):
            jaxwh.export_onnx(run, tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_a_ros_export_whose_stop_cannot_be_built_is_refused(tmp_path):
    run = jaxwh.load(RELEASED / "format-1", wheel_acceleration=0.001)
    with pytest.raises(ValueError, match=r"can brake within 60 s.*--no-protective-stop"):
        jaxwh.export_onnx(run, tmp_path / "policy.onnx", ros=True)


def test_the_command_reports_the_model_or_the_cause(jaxwh_says, tmp_path):
    shutil.copytree(RELEASED / "format-1", tmp_path / "run")
    words = "--out", "a.onnx", "--set", "max_steps_in_episode=40"
    status, out, _ = jaxwh_says("export", "run", *words, "--json")
    assert status == 0 and json.loads(out)["bytes"] == (tmp_path / "a.onnx").stat().st_size
    for arguments, cause in (
        (("run", "--out", "run/run.json"), "exported as .onnx"),
        ((RELEASED / "format-2", "--ros", *words), "for a warehouse policy"),
        ((RELEASED / "format-3", "--ros", *words), "also observes camera"),
        (("baseline:follower", *words), "reads the simulator's state"),
    ):
        status, _, err = jaxwh_says("export", *arguments)
        assert status == 2 and cause in err
