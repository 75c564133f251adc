"""Robots of other makes, against brute force and closed forms."""

import dataclasses
import math

import floor_plan
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from floor_plan import PERSON, corners, distance_to_polygon, gap_between, points
from toys import always

import jaxwh
from jaxwh import Lidar, Robot
from jaxwh.envs.warehouse.baselines import route_follower
from jaxwh.envs.warehouse.floors.maps.grid import Grid
from jaxwh.envs.warehouse.floors.maps.plan import FREE, OCCUPIED, Frame, Plan
from jaxwh.envs.warehouse.geometry import Disc, OrientedBox
from jaxwh.envs.warehouse.robots import NAMED
from jaxwh.envs.warehouse.types import Hit, RobotState
from jaxwh.envs.warehouse.world import contact, drive
from jaxwh.wrappers import WithState

KEY = jax.random.key(0)
ID = "WarehouseLidar-v0"
SCANNER = Lidar(27, 1.5 * math.pi, x=0.2, y=-0.1, yaw=0.4, min_range=0.5, rays_per_beam=3)
CART = Robot(length=1.1, width=0.6, top_speed=1.0, top_turn_rate=2.0, lidar=SCANNER)
# Two rooms, joined by a door of 0.5 m and, the long way round, by one of 1.5 m.
_WALL, _OPEN = "........#.......", "." * 16
ROOMS = "\n".join([_WALL, "..E.....#....D..", _OPEN, *[_WALL] * 7, *[_OPEN] * 3])
FILE = """
length: 1.1
width: 0.6
top_speed: 1
top_turn_rate: 2
lidar:
  num_beams: 27
  fov: 270 deg
  x: 0.2
  y: -0.1
  yaw: 0.4
  min_range: 5e-1
  rays_per_beam: 3
"""


@pytest.mark.parametrize("layouts", ["fixed", "test"])
def test_a_rectangles_contact_agrees_with_brute_force(layouts):
    env, params = jaxwh.make(ID, robot=CART, layouts=layouts, num_pedestrians=16, num_forklifts=5)
    states = floor_plan.anywhere(env, params, 1500)

    def hit(state):
        floor, robot = env.floors.at(state.layout), state.robot
        _, hit = contact.with_fixtures(robot, robot, env.chassis, floor, params)
        return contact.with_traffic(robot, hit, state.pedestrians, state.forklifts, env.chassis)

    got, expected = np.asarray(jax.jit(jax.vmap(hit))(states)), []
    for index in range(len(got)):
        one = floor_plan.instance(states, index)
        body = corners(one.robot.x, one.robot.y, 0.55, 0.3, one.robot.heading)
        expected.append(floor_plan.expected_hit(body, env.floors[one.layout], one))
    np.testing.assert_array_equal(got, expected)
    assert np.bincount(got)[: Hit.PEDESTRIAN + 1].min() >= 5


@pytest.mark.parametrize(
    ("cell", "halves"), [(0.05, (0.5, 0.2)), (1.0, (0.3, 0.25)), (0.1, (1.4,))]
)
def test_a_rectangle_or_a_large_disc_touches_the_cells_that_it_overlaps(cell, halves):
    rng, count = np.random.default_rng(0), 600
    blocked = rng.random((60, 70)) < 0.6 * cell**2 / (2 * halves[0] + cell) / (
        2 * halves[-1] + cell
    )
    plan = Plan(np.where(blocked, OCCUPIED, FREE).astype(np.int8), origin=Frame(3, -2, 0.5))
    grid, reach = Grid.of(plan, cell), math.hypot(*halves) + 0.01
    u, v = rng.uniform(reach, np.array([[70], [60]]) * cell - reach, (2, count))
    heading = rng.uniform(-np.pi, np.pi, count)
    heading[::3] = rng.integers(4, size=count // 3) * np.pi / 2  # with sides along the rows
    row, column = np.nonzero(blocked)
    cells = corners((column + 0.5) * cell, (row + 0.5) * cell, cell / 2, cell / 2)
    pose = np.float32([*plan.origin.to_map(u, v), np.cos(heading + 0.5), np.sin(heading + 0.5)])
    if len(halves) == 1:
        expected = distance_to_polygon(points(u, v)[:, None], cells).min(1) <= halves[0]
    else:
        expected = gap_between(corners(u, v, *halves, heading)[:, None], cells).min(1) <= 0
    shape = Disc if len(halves) == 1 else OrientedBox
    touches = jax.vmap(lambda x: grid.touches(shape(*x[: 2 * len(halves)], *halves)), 1)
    np.testing.assert_array_equal(np.any(jax.jit(touches)(pose), 0), expected)
    assert 0.1 < expected.mean() < 0.9


def test_a_mounted_lidar_with_sectors_agrees_with_brute_force():
    env, params = jaxwh.make(ID, robot=CART, layouts="test", num_pedestrians=16, num_forklifts=5)
    states = floor_plan.anywhere(env, params, 1500)
    states = floor_plan.instance(states, np.s_[:300])
    scans, errors = jax.jit(jax.vmap(env.get_obs, (0, None)))(states, params)["lidar"], []
    for index, scan in enumerate(np.asarray(scans)):
        one = floor_plan.instance(states, index)
        # 81 rays, each in the middle of its 3 1/3 degrees.
        angles = (
            float(one.robot.heading) + 0.4 + np.radians(np.arange(81) + 0.5) * 10 / 3 - 0.75 * np.pi
        )
        rays = floor_plan.cast(env, one, angles, 6.0, 0.2 - 0.1j)
        errors.append(abs(scan - np.maximum(rays.reshape(27, 3).min(1), 0.5)))
    assert (np.array(errors) > 1e-3).sum() <= 2  # a ray that grazes a corner may go either way
    assert (scans == 0.5).sum() > 20 and scans.shape == (300, 27)


@pytest.mark.parametrize(("forward", "turn"), [(0.31, 0.0), (-0.1, 1.9), (0.2, -0.7)])
def test_cmd_vel_is_reached_at_each_limit_and_then_makes_a_circle(forward, turn):
    env, params = jaxwh.make(ID, robot="turtlebot4", layouts="fixed")

    def step(robot, _):
        robot = drive.drive(robot, jnp.array([forward, turn]), params, chassis=env.chassis)
        return robot, robot

    _, path = jax.lax.scan(step, RobotState(*jnp.zeros(5)), length=40)
    seconds = 0.05 * np.arange(1, 41)
    speeds = (path.left_speed + path.right_speed) / 2, (path.right_speed - path.left_speed) / 0.233
    for got, asked, limit in zip(speeds, (forward, turn), (0.9, 7.725), strict=True):
        np.testing.assert_allclose(
            got, np.sign(asked) * np.minimum(limit * seconds, abs(asked)), atol=1e-5
        )
    chord = forward * (2 * np.sin(turn / 2) / turn if turn else 1)  # of the last second
    assert abs(np.diff(points(path.x, path.y)[[19, 39]]))[0] == pytest.approx(abs(chord), abs=1e-5)
    space = env.action_space(params)
    np.testing.assert_allclose([space.low, space.high], [[-0.1, -1.9], [0.31, 1.9]])


def test_a_robot_sets_the_defaults_and_settings_override_them():
    env, params = jaxwh.make(ID, robot="turtlebot4", layouts="test", lidar_range=5.0, num_beams=8)
    assert (params.top_speed, params.lidar_range, env.scanner.num_beams) == (0.31, 5.0, 8)
    assert params.max_steps_in_episode * 0.31 >= 1000 * 1.5
    plain, usual = jaxwh.make(ID, layouts="fixed")
    same, its = jaxwh.make(ID, layouts="fixed", robot=Robot())
    assert (same.chassis, same.sensors, its) == (plain.chassis, plain.sensors, usual)
    with pytest.warns(
        UserWarning, match="top_turn_rate has no effect, since the robot takes wheel"
    ):
        jaxwh.make(ID, layouts="fixed", top_turn_rate=1.0)


def test_routes_go_only_where_the_robot_fits():
    def metres(radius):
        floor = jaxwh.make(ID, map=ROOMS, cell_size=0.5, robot=Robot(radius=radius))[0].floor
        lattice, frame = floor.routes.lattice, floor.routes.frame
        nodes = points(*frame.to_map(*lattice.points.T))
        start, end = (abs(nodes - points(*x[0])).argmin() for x in (floor.entrances, floor.docks))
        return lattice.metres_from(start)[end]

    assert metres(0.15) < 6 < 10 < metres(0.3)
    with pytest.raises(ValueError, match="is too near a rack or wall for the robot"):
        metres(0.8)
    with pytest.raises(ValueError, match=r"room for a robot that turns within a radius of 0\.70 m"):
        jaxwh.make(ID, layouts="test", robot=Robot(length=1.4, width=0.8))


def test_the_follower_brings_a_wide_slow_rectangle_round_the_racks():
    env, params = jaxwh.make(ID, robot=CART, layouts="test", num_pedestrians=0, num_forklifts=0)
    scores = jaxwh.evaluate(WithState(env), params, route_follower(env), KEY, 64)
    assert scores["delivery_rate"] == 1


def test_traffic_on_a_map_keeps_clear_of_a_long_robots_ends():
    robot = Robot(length=1.8, width=0.4)
    env, params = jaxwh.make(
        ID, robot=robot, map="\n".join(["." * 14] * 8), num_beams=1, num_forklifts=1
    )
    steps = jaxwh.rollout(env, params, always([0.0, 0.0]), KEY, 32, 999, keep_state=True)
    state = floor_plan.instance(jax.device_get(steps.state), np.s_[::5])
    body = corners(state.robot.x, state.robot.y, 0.9, 0.2, state.robot.heading)[..., None, :]
    gaps = distance_to_polygon(points(state.pedestrians.x, state.pedestrians.y), body) - PERSON
    assert not steps.terminated.any() and 0 < gaps.min() < 0.1
    assert 0 < gap_between(body, floor_plan.forklifts(state)).min() < 0.6


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_describes_a_robot(tmp_path, encoding):
    (path := tmp_path / "cart.YML").write_text(FILE, encoding, newline="\r\n")
    robot = jaxwh.make(ID, robot=path, layouts="fixed")[0].robot
    assert robot == CART and robot.name == "cart" and robot.action == "cmd_vel"


@pytest.mark.parametrize(
    "robot", [*NAMED.values(), dataclasses.replace(CART, name="a: 'b' #c")], ids=str
)
def test_a_runs_copy_reads_back_the_same(tmp_path, robot):
    (path := tmp_path / "robot.yaml").write_bytes(robot.files["robot.yaml"])
    copy = jaxwh.make(ID, robot=path, layouts="fixed")[0].robot
    assert (copy, copy.name, copy.sha256) == (robot, robot.name, robot.sha256)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("270 deg", "270", "fov is in radians.*270 degrees is 4.7124"),
        ("length: 1.1", "length: 1100", "is this one in metres"),
        ("length: 1.1", "length: 1,1", "length must be a number.*'1,1'"),
        ("length: 1.1", "radius: 1.1", "either a radius, or a length and a width"),
        ("length: 1.1\nwidth: 0.6", "", "no footprint"),
        ("top_speed: 1", "top_sped: 1", "did you mean 'top_speed'"),
        ("top_speed: 1", "top_speed: 1\ntop_speed: 2", "top_speed twice"),
        ("top_speed: 1", "top_speed: nan", "top_speed must be a finite number"),
        ("top_speed: 1", "action: wheels", "top_turn_rate applies only to the action cmd_vel"),
        ("top_turn_rate: 2", "top_turn_rate: 90", "top_turn_rate, in rad/s,"),
        ("  rays_per_beam", "rays_per_beam", "belongs under lidar"),
        ("x: 0.2", "x: 20", "outside the footprint"),
        ("top_speed: 1", "acceleration: 1e39", "acceleration must fit in a float32"),
        ("top_speed: 1", "wheel_track: 1e-50", "wheel_track must fit in a float32"),
        ("x: 0.2", "max_range: 1e39", "the lidar's max_range must fit in a float32"),
        ("top_speed: 1", "[top_speed]: 1", "each key must be a single name"),
        ("length: 1.1\nwidth: 0.6", "footprint: [[1, 1], [1, -1]]", "from 3 to 32 distinct"),
        (FILE, "", "must be a mapping of keys"),
    ],
)
def test_a_fault_in_a_file_is_named(tmp_path, old, new, message):
    (path := tmp_path / "cart.yaml").write_text(FILE.replace(old, new))
    with pytest.raises(ValueError, match=f"cart.yaml: .*{message}"):
        jaxwh.make(ID, robot=path)


@pytest.mark.parametrize("value", [1e39, 1e-50, 10**400])
def test_a_figure_beyond_float32_is_refused(value):
    with pytest.raises(ValueError, match="turn_acceleration must fit in a float32"):
        Robot(turn_acceleration=value)


def test_a_mistyped_name_is_named():
    with pytest.raises(ValueError, match="did you mean 'jackal'"):
        jaxwh.make(ID, robot="jakal")
