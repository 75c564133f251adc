"""An exported controller drives one trip in IR-SIM. `barn.py` and `crowds.py` supply the scenes.

Nothing of jaxwh's simulator runs. IR-SIM moves the robot within its limits on speed and
acceleration, casts its lidar and judges contact, and onnxruntime decides. IR-SIM's own loop would
step every obstacle and test every ray against every edge, so its parts are called from here.

A scene is one trip's world. Its frame is the map's, in metres, and it has:

    start, goal, goal_radius, seconds: the first pose, and where to be by when.
    edges(step): the obstacles' outlines, as `edges_of` gives them.
    touched(body, step): whether an obstacle touches IR-SIM's robot. It is called once a step.
    waypoint(position, metres, returns, step): the point that far along the global path, given the
        lidar's returns [n, 2].
    draw(axes, step): draws the obstacles.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import irsim
import numpy as np
import onnxruntime
import shapely
from irsim.lib.algorithm.ray_casting_2d import boundary_segments, cast_ray_segments
from irsim.util.util import transform_point_with_state
from matplotlib.figure import Figure

import jaxwh
from jaxwh.core.errors import InputError, check_count
from jaxwh.core.files import check_output, writing
from jaxwh.envs.warehouse.robot_file import as_robot
from jaxwh.envs.warehouse.robots import NAMED
from jaxwh.envs.warehouse.types import DT

NAVIGATOR = "pretrained:navigator"
ARRIVED, CONTACT, TIMED_OUT = "arrived", "contact", "timed out"
RAYS_PER_CAST = 64  # fewer would test fewer edges, in more calls


class Trip(NamedTuple):
    """How a trip went. `poses` is [steps + 1, 3]: x, y and heading, from the start."""

    scene: Any
    ending: str
    poses: np.ndarray

    @property
    def steps(self):
        return len(self.poses) - 1


def open_controller(run=NAVIGATOR, model=None, robot=None, protective_stop=None):
    """Export `run` for ROS, or open the file `model`, and return its session and its `Robot`.

    Args:
        run: a name that `jaxwh.load` takes.
        model: an ONNX file that was exported with `--ros`, in place of `run`.
        robot: a name or a robot file. By default it is the run's or the model's own.
        protective_stop: whether the model has the stop. By default a new export does.
    """
    robot = as_robot(robot)
    with tempfile.TemporaryDirectory() as scratch:
        if model is None:
            run = jaxwh.load(run, **({"robot": robot} if robot else {}))
            model = Path(scratch, "policy.onnx")
            jaxwh.export_onnx(run, model, ros=True, protective_stop=protective_stop)
            robot = robot or run.env.unwrapped.robot_model
        elif not Path(model).is_file():
            raise InputError(f"there is no model at {model}")
        one_core = onnxruntime.SessionOptions()
        one_core.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model, one_core)
    facts = session.get_modelmeta().custom_metadata_map
    if facts.get("form") != "ros":
        raise InputError(f"{model} was not exported with --ros")
    if str(robot := robot or NAMED.get(facts["robot"])) != facts["robot"]:
        raise InputError(f"{model} is for the robot {facts['robot']}; give that robot with --robot")
    has = "has" if (stops := facts["protective_stop"] == "true") else "does not have"
    if protective_stop not in (None, stops):
        raise InputError(f"{model} {has} the protective stop; export it again to change that")
    print(f"The robot is {robot}, and the model {has} the protective stop.")
    return session, robot


def edges_of(polygons):
    """Return the start and end of each edge of shapely `polygons`, clockwise: complex [2, n]."""
    return np.array(boundary_segments(shapely.normalize(polygons))) @ [1, 1j]


class Simulator:
    """IR-SIM with one robot in it.

    IR-SIM limits forward and turning motion separately, so a robot whose limits are on its wheels
    gets the most that those allow in each. Several lidars are cast as one, from the robot's origin.

    Args:
        robot: a `jaxwh.Robot`.
        rays: the number of rays across its lidar's field of view.
        widest: the radians ahead that a full-circle lidar is cut to.

    Attributes:
        body: IR-SIM's robot.
        lidar: IR-SIM's lidar.
        angles: [rays], the scan's angles in the frame of the robot's lidar.
    """

    def __init__(self, robot, rays, widest=math.tau):
        self.chassis, lidar = robot.chassis, robot.lidar
        fov, facing = (widest, 0.0) if widest < lidar.fov == math.tau else (lidar.fov, lidar.yaw)
        # IR-SIM puts a ray at each end, and those of a full circle would coincide.
        span = min(fov, math.tau * (1 - 1 / rays))
        sensor = {"name": "lidar2d", "number": rays, "angle_range": span}
        sensor |= {"range_min": lidar.min_range, "range_max": lidar.max_range}
        turn = robot.top_turn_rate or 2 * robot.top_speed / robot.wheel_track
        spin_up = robot.turn_acceleration or 2 * robot.acceleration / robot.wheel_track
        disc = {"name": "circle", "radius": self.chassis.radius}
        polygon = {"name": "polygon", "vertices": self.chassis.outline}
        body = {
            "kinematics": {"name": "diff"},
            "shape": disc if self.chassis.is_disc else polygon,
            "state": [0, 0, 0],
            "vel_min": [-robot.reverse_speed, -turn],
            "vel_max": [robot.top_speed, turn],
            "acce": [robot.acceleration, spin_up],
            "sensors": [sensor | {"offset": [lidar.x, lidar.y, facing]}],
        }
        with tempfile.TemporaryDirectory() as scratch:
            world = Path(scratch, "world.yaml")
            world.write_text(json.dumps({"world": {"step_time": DT}, "robot": [body]}), "utf-8")
            self.env = irsim.make(str(world), display=False, headless=True, log_level="ERROR")
        self.body, self.lidar = self.env.robot, self.env.robot.lidar
        self.angles = self.lidar.angle_list + facing - lidar.yaw
        self._directions = np.c_[np.cos(self.lidar.angle_list), np.sin(self.lidar.angle_list)]

    def obstacle(self, **shape):
        """Make an IR-SIM obstacle of this shape, at the origin."""
        return self.env.create_obstacle(shape=shape, state=[0, 0, 0])

    def scan(self, edges):
        """Cast the lidar at `edges`, leaving out those that a ray cannot meet.

        Returns:
            The ranges [rays], with +inf for no return, and the returns [n, 2] in the map's frame.
        """
        lidar, count = self.lidar, self.lidar.number
        x, y, yaw = transform_point_with_state(lidar.offset, self.body.state)[:, 0]
        edges = (edges - complex(x, y)) * np.exp(-1j * yaw)
        edges = edges[:, (edges[0].conj() * edges[1]).imag > 0]  # those that face the lidar
        first, last = (np.angle(edges) - lidar.angle_min) / lidar.angle_inc
        behind = last < first - 1  # it crosses the angle at which bearings wrap round
        first = np.where(behind, 0, np.ceil(first - 1e-6).clip(0)).astype(int)
        last = np.where(behind, count - 1, np.floor(last + 1e-6).clip(None, count - 1)).astype(int)
        met = first <= last
        points, first, last = np.stack([edges.real, edges.imag], -1)[:, met], first[met], last[met]
        depth = np.bincount(first, minlength=count + 1) - np.bincount(last + 1, minlength=count + 1)
        aimed, ranges = np.flatnonzero(depth.cumsum()), np.full(count, np.inf)
        for start in range(0, len(aimed), RAYS_PER_CAST):
            rays = aimed[start : start + RAYS_PER_CAST]
            near = points[:, (first <= rays[-1]) & (last >= rays[0])]
            metres, hit = cast_ray_segments(
                np.zeros(2), self._directions[rays], *near, lidar.range_max
            )
            ranges[rays] = np.where(hit >= 0, np.maximum(metres, lidar.range_min), np.inf)
        seen = ranges < np.inf
        returns = complex(x, y) + ranges[seen] * np.exp(1j * (yaw + lidar.angle_list[seen]))
        return ranges, np.stack([returns.real, returns.imag], -1)

    def drive(self, session, scene):
        """Let the model in `session` drive from rest through `scene`, and return the `Trip`."""
        facts, body = session.get_modelmeta().custom_metadata_map, self.body
        held = round(float(facts["period"]) / DT)
        lookahead = float(facts["lookahead"]) or math.inf  # 0 stands for the goal itself
        memory, poses = np.zeros((1, session.get_inputs()[-1].shape[1])), [scene.start]
        body.reset()
        body.set_state(list(scene.start))
        scene.touched(body, 0)
        for step in range(round(scene.seconds / DT)):
            if step % held == 0:
                ranges, returns = self.scan(scene.edges(step))
                position, heading = body.state[:2, 0], body.state[2, 0]
                dx, dy = scene.waypoint(position, lookahead, returns, step) - position
                cos, sin = math.cos(heading), math.sin(heading)
                inputs = {"ranges": ranges[None], "angles": self.angles, "memory": memory}
                inputs |= {"goal": [[dx * cos + dy * sin, dy * cos - dx * sin]]}
                inputs |= {"velocity": body.velocity.T}
                cmd_vel, memory = session.run(None, {k: np.float32(x) for k, x in inputs.items()})
                command = cmd_vel.T.astype(float)
            poses.append(body.step(command, sensor_step=False)[:3, 0])
            if scene.touched(body, step + 1):
                return Trip(scene, CONTACT, np.array(poses))
            if math.dist(poses[-1][:2], scene.goal) <= scene.goal_radius:
                return Trip(scene, ARRIVED, np.array(poses))
        return Trip(scene, TIMED_OUT, np.array(poses))

    def draw_failures(self, trips, path):
        """Write a PNG with a panel for each failure in `trips`, a mapping from names to trips."""
        failed = {name: trip for name, trip in trips.items() if trip.ending != ARRIVED}
        columns = math.ceil(math.sqrt(len(failed))) or 1
        rows = math.ceil(len(failed) / columns) or 1
        figure = Figure(figsize=(3 * columns, 3 * rows))
        figure.subplots_adjust(0.01, 0.01, 0.99, 1 - 0.1 / rows, 0.05, 0.15)
        if not failed:
            figure.text(0.5, 0.5, "No trip failed.", ha="center")
        for place, (name, trip) in enumerate(failed.items(), 1):
            axes = figure.add_subplot(rows, columns, place, xticks=[], yticks=[])
            trip.scene.draw(axes, trip.steps)
            self.body.set_state(trip.poses[-1].tolist())
            axes.fill(*self.body.geometry.exterior.xy, color="royalblue", alpha=0.6, linewidth=0)
            axes.plot(*trip.poses[:, :2].T, color="royalblue", linewidth=1)
            axes.plot(*trip.scene.goal, "*", color="green")
            axes.set_title(f"{name}: {trip.ending}, {trip.steps * DT:.1f} s", fontsize=9)
            axes.set_aspect("equal", "datalim")
        with writing(Path(path)) as file:
            figure.savefig(file, format="png", dpi=100)


def check_options(every, picture):
    """Refuse a bad `every` or `picture`, before any time is spent."""
    check_count("every", every)
    if picture is not None:
        if Path(picture).suffix.lower() != ".png":
            raise InputError(f"the picture is a PNG, and {picture} is named otherwise")
        check_output(Path(picture))


def parser_of(description):
    """Return a parser with the options that both benchmarks take."""
    parser = argparse.ArgumentParser(
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--run", help=f"the run to export; by default {NAVIGATOR}")
    source.add_argument("--model", type=Path, help="an ONNX file that was exported with --ros")
    parser.add_argument("--robot", help="a name or a robot file")
    parser.add_argument("--protective-stop", action=argparse.BooleanOptionalAction)
    parser.add_argument("--every", type=int, metavar="N", help="drive only every Nth trip")
    parser.add_argument("--picture", type=Path, help="a PNG in which to draw the failed trips")
    return parser


def run_command(parser, main):
    """Call `main` with the command line's options, and report bad input without a traceback."""
    try:
        main(**vars(parser.parse_args()))
    except InputError as error:
        parser.exit(2, f"error: {error}\n")
