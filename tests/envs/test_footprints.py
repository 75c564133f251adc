"""Polygon footprints and axles that are off centre, against brute force."""

import math

import floor_plan
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from floor_plan import PERSON, corners, cross, distance_to_polygon, points
from matplotlib.path import Path
from scipy.spatial import ConvexHull
from toys import always

import jaxwh
from jaxwh import Robot
from jaxwh.envs.warehouse.floors.maps.grid import Grid
from jaxwh.envs.warehouse.floors.maps.plan import FREE, OCCUPIED, Frame, Plan
from jaxwh.envs.warehouse.geometry import Disc, OrientedBox, Polygon, Ray, Rect, separation
from jaxwh.envs.warehouse.robots import NAMED
from jaxwh.envs.warehouse.types import Hit, RobotState
from jaxwh.envs.warehouse.world import contact

ID, KEY = "WarehouseLidar-v0", jax.random.key(0)
# Neither is symmetric, so a mirrored or shifted outline gives other answers.
WEDGE = [[0.65, 0.1], [0.3, 0.35], [-0.2, 0.3], [-0.25, -0.2], [0.4, -0.25]]
TRAILING = [[0.15, 0.35], [-0.6, 0.35], [-0.6, -0.2], [0.15, -0.2]]


def placed(footprint, robot):
    """complex [..., vertices]: a counter-clockwise footprint at the robot's poses."""
    turn = np.exp(1j * np.asarray(robot.heading, float))[..., None]
    return points(robot.x, robot.y)[..., None] + turn * points(*np.transpose(footprint))


def gap_between(a, b):
    """As `floor_plan.gap_between`, for polygons with different numbers of vertices."""
    count = math.lcm(a.shape[-1], b.shape[-1])

    def subdivided(polygon):
        shares = np.arange(parts := count // polygon.shape[-1]) / parts
        sides = (np.roll(polygon, -1, -1) - polygon)[..., None]
        return (polygon[..., None] + shares * sides).reshape(*polygon.shape[:-1], count)

    return floor_plan.gap_between(subdivided(a), subdivided(b))


def cast(origin, direction, polygon):
    """Where rays [...] first meet the sides of polygons [..., vertices], or infinity."""
    start, side = polygon - origin[..., None], np.roll(polygon, -1, -1) - polygon
    t, u = (
        cross(start, x) / cross(direction[..., None], side) for x in (side, direction[..., None])
    )
    return np.where((u >= 0) & (u <= 1) & (t >= 0), t, np.inf).min(-1)


@pytest.mark.parametrize("count", [3, 6])
def test_polygons_with_traced_and_repeated_vertices_agree_with_brute_force(count):
    rng, cases = np.random.default_rng(count), 500
    angles = (np.arange(count) + rng.uniform(0, 0.8, (cases, count))) * math.tau / count
    own = points(*(rng.uniform(0.2, 0.8, (2, cases, 1)) * [np.cos(angles), np.sin(angles)]))
    own = np.complex64(own + points(*rng.uniform(-0.1, 0.1, (2, cases, 1))))
    x, y, other_x, other_y = np.float32(rng.uniform(-0.7, 0.7, (4, cases)))
    heading, other_heading = np.float32(rng.uniform(-np.pi, np.pi, (2, cases)))
    padded = own[:, np.minimum(np.arange(6), count - 1)]

    def ask(vertices, pose, other):
        vertices = tuple(zip(vertices.real, vertices.imag, strict=True))
        shape, twin = Polygon(*pose, vertices, 1.0), Polygon(*other, vertices, 1.0)
        box, point = OrientedBox(*other, 0.4, 0.15), other[:2]
        others = Disc(*point, 0.2), box, twin
        return {
            "gap": shape.gap(*point),
            "way": shape.way_from(*point),
            "cast": shape.cast(Ray(*other)),
            "touches": [each.touches(shape) for each in others],
            "apart": [separation(shape, each) for each in others],
            "held": Rect(0.0, 0.0, 0.9, 0.8).holds(shape),
            "extents": shape.extents(*other[2:]),
        }

    poses = (x, y, heading), (other_x, other_y, other_heading)
    got = jax.device_get(
        jax.jit(jax.vmap(ask))(padded, *((*p[:2], np.cos(p[2]), np.sin(p[2])) for p in poses))
    )
    shape, twin = (
        points(*p[:2])[:, None] + np.exp(1j * np.float64(p[2]))[:, None] * own for p in poses
    )
    point, direction = points(other_x, other_y), np.exp(1j * np.float64(other_heading))
    gap = distance_to_polygon(point, shape)
    np.testing.assert_allclose(got["gap"], gap, atol=1e-5)
    inside = [
        Path(np.c_[s.real, s.imag]).contains_point((p.real, p.imag))
        for s, p in zip(shape, point, strict=True)
    ]
    np.testing.assert_array_equal(got["gap"] < 0, inside)
    way = points(*got["way"])
    np.testing.assert_allclose(abs(way), np.maximum(gap, 0), atol=1e-5)
    assert distance_to_polygon(point + way, shape).max() < 1e-5
    ranges = np.minimum(cast(point, direction, shape), 9)
    np.testing.assert_allclose(np.clip(got["cast"], 0, 9), np.where(gap < 0, 0, ranges), atol=1e-3)
    box = corners(other_x, other_y, 0.4, 0.15, other_heading)
    apart = np.array([np.maximum(gap - 0.2, 0), gap_between(shape, box), gap_between(shape, twin)])
    np.testing.assert_array_equal(got["touches"], apart == 0)
    np.testing.assert_allclose(got["apart"], apart, atol=1e-5)
    held = ((abs(shape.real) < 0.9) & (abs(shape.imag) < 0.8)).all(1)
    np.testing.assert_array_equal(got["held"], held)
    turned = (shape - points(x, y)[:, None]) / direction[:, None]
    np.testing.assert_allclose(
        got["extents"], [abs(turned.real).max(1), abs(turned.imag).max(1)], atol=1e-5
    )
    for cases in (*(apart == 0), held, ranges < 9, gap < 0):
        assert 0.05 < cases.mean() < 0.95


def test_contact_agrees_with_brute_force():
    footprint, layouts = WEDGE, "test"
    robot = Robot(footprint=footprint)
    env, params = jaxwh.make(ID, robot=robot, layouts=layouts, num_pedestrians=16, num_forklifts=5)
    states = floor_plan.anywhere(
        jaxwh.make(ID, layouts=layouts, num_pedestrians=16, num_forklifts=5)[0], params, 1500
    )

    def hit(state):
        floor, robot = env.floors.at(state.layout), state.robot
        _, hit = contact.with_fixtures(robot, robot, env.chassis, floor, params)
        return contact.with_traffic(robot, hit, state.pedestrians, state.forklifts, env.chassis)

    got, expected = np.asarray(jax.jit(jax.vmap(hit))(states)), []
    for index, body in enumerate(placed(footprint, states.robot)):
        one = floor_plan.instance(states, index)
        expected.append(floor_plan.expected_hit(body, env.floors[one.layout], one, gap_between))
    np.testing.assert_array_equal(got, expected)
    assert np.bincount(got)[: Hit.PEDESTRIAN + 1].min() >= 2


def test_a_polygon_touches_the_cells_that_it_overlaps():
    rng, count, cell, chassis = np.random.default_rng(0), 300, 0.1, Robot(footprint=WEDGE).chassis
    blocked = rng.random((40, 50)) < 0.012
    plan = Plan(np.where(blocked, OCCUPIED, FREE).astype(np.int8), origin=Frame(3, -2, 0.5))
    grid, (u, v) = Grid.of(plan, cell), rng.uniform(0.7, [[4.3], [3.3]], (2, count))
    heading, (row, column) = rng.uniform(-np.pi, np.pi, count), np.nonzero(blocked)
    cells = corners((column + 0.5) * cell, (row + 0.5) * cell, cell / 2, cell / 2)
    bodies = placed(WEDGE, RobotState(u, v, heading, 0, 0))
    expected = gap_between(bodies[:, None], cells).min(1) <= 0
    robots = RobotState(*np.float32([*plan.origin.to_map(u, v), heading + 0.5, u, u]))
    got = jax.jit(jax.vmap(lambda robot: grid.touches(chassis.body(robot))))(robots)
    np.testing.assert_array_equal(np.any(got, 0), expected)
    assert 0.1 < expected.mean() < 0.9


@pytest.mark.slow
@pytest.mark.parametrize("footprint", [WEDGE, TRAILING])
def test_robots_see_touch_and_pass_each_other_by_their_outlines(footprint):
    empty = {"layouts": "fixed", "num_pedestrians": 0, "num_forklifts": 0, "lidar_range": 3.0}
    env, params = jaxwh.make(
        "WarehouseFleet-v0", robot=Robot(footprint=footprint), num_robots=2, **empty
    )
    rng, count, floor = np.random.default_rng(0), 200, env.floors[0]
    x, y = np.float32(
        rng.uniform(-0.7, 0.7, (2, count, 2)) + np.reshape(floor.entrance[:2], (2, 1, 1))
    )
    moving = np.ones_like(x)
    robots = RobotState(x, y, np.float32(rng.uniform(-np.pi, np.pi, x.shape)), moving, moving)
    shapes = jax.eval_shape(env.initial_state, KEY, params)
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes).replace(
        in_service=np.ones(2, bool)
    )

    def ask(robots):
        now, hit = state.replace(robots=robots), jnp.zeros(2, jnp.int32)
        cost = env.costs(state, now, {"hit": hit})["close_pass"]
        return (
            env.get_obs(now, params)["lidar"],
            contact.with_robots(robots, hit, env.chassis),
            cost,
        )

    scans, hits, costs = jax.device_get(jax.jit(jax.vmap(ask))(robots))
    bodies = placed(footprint, robots)
    gaps = gap_between(bodies[:, 0], bodies[:, 1])
    np.testing.assert_array_equal(hits[:, 0] == Hit.ROBOT, gaps == 0)
    np.testing.assert_allclose(costs[:, 1], np.maximum(1 - gaps / 0.5, 0) ** 2, atol=1e-4)
    beams = np.exp(1j * (robots.heading[:, :1] + env.scanner.angles))
    solids = [bodies[:, 1:], corners(*floor.bounds), *floor_plan.fixtures(floor)]
    ranges = [cast(points(x, y)[:, :1], beams, solid).clip(0, 3) for solid in solids]
    assert (abs(scans[:, 0] - np.min(ranges, 0))[gaps > 0] > 1e-3).sum() <= 2
    assert 0.2 < (gaps > 0).mean() < 0.8 and (ranges[0] < 3)[gaps > 0].any(1).all()


@pytest.mark.slow
def test_traffic_on_a_map_keeps_clear_of_a_long_nose():
    nose = [[1.2, 0.1], [0, 0.3], [-0.2, 0], [0, -0.3]]
    plan = "\n".join(["." * 14] * 8)
    env, params = jaxwh.make(
        ID, robot=Robot(footprint=nose), map=plan, num_beams=1, num_forklifts=1
    )
    steps = jaxwh.rollout(env, params, always([0.0, 0.0]), KEY, 32, 999, keep_state=True)
    state = floor_plan.instance(jax.device_get(steps.state), np.s_[::5])
    body = placed(nose, state.robot)[..., None, :]
    gaps = distance_to_polygon(points(state.pedestrians.x, state.pedestrians.y), body) - PERSON
    assert not steps.terminated.any() and 0 < gaps.min() < 0.1
    assert 0 < gap_between(body, floor_plan.forklifts(state)).min() < 0.6


def test_a_rectangle_takes_the_path_of_a_box_however_it_is_written():
    centred = Robot(
        footprint="[[.4, .25], [.4, 0], [.4, -.25], [-.4, -.25], [-.4, .25], [.4, .25]]"
    )
    assert centred.chassis == Robot(length=0.8, width=0.5).chassis
    chassis = Robot(footprint=np.array(TRAILING)[::-1]).chassis
    assert isinstance(chassis.footprint, OrientedBox)
    assert chassis.radius == pytest.approx(math.hypot(0.6, 0.35))


def test_a_concave_footprint_is_simulated_as_its_hull():
    rng = np.random.default_rng(0)
    for _ in range(20):
        angles = np.arange(12) * math.tau / 12
        star = np.transpose(rng.uniform(0.2, 0.8, 12) * [np.cos(angles), np.sin(angles)])
        outline, hull = Robot(footprint=star).chassis.outline, star[ConvexHull(star).vertices]
        first = abs(hull - outline[0]).sum(1).argmin()
        np.testing.assert_allclose(outline, np.roll(hull, -first, 0), atol=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        f'"{WEDGE}"',
        str(WEDGE),
        "".join(f"\n  - {point}" for point in WEDGE),
        '"[ [.65, +0.1], [0.3,0.35],\n   [-2e-1, 0.3], [-0.25, -0.2], [0.4, -0.25], [.65, .1], ]"',
    ],
)
def test_a_file_gives_a_footprint_as_text_or_as_a_list_and_a_run_keeps_it(tmp_path, text):
    (path := tmp_path / "cart.yaml").write_text(f"footprint: {text}\nlidar: {{x: 0.5}}")
    expected = Robot(footprint=WEDGE, lidar=jaxwh.Lidar(x=0.5))
    for _ in range(2):
        robot = jaxwh.make(ID, robot=path, layouts="fixed")[0].robot
        assert (robot, hash(robot), robot.sha256) == (expected, hash(expected), expected.sha256)
        path.write_bytes(robot.files["robot.yaml"])


def test_the_digest_tells_polygons_apart_and_is_unchanged_for_other_robots():
    moved = [[0.66, 0.1], *WEDGE[1:]]
    assert Robot(footprint=WEDGE).sha256 != Robot(footprint=moved).sha256
    assert [robot.sha256[:12] for robot in NAMED.values()] == [
        "796b91b0ee44",
        "6dd93a7bfea2",
        "450f9944a7f7",
    ]


@pytest.mark.parametrize(
    ("footprint", "message"),
    [
        ("[[.3, .2], [-.3, -.2], [.3, -.2], [-.3, .2]]", "crosses itself"),
        ("[[.3, .3], [0, 0], [-.3, -.3]]", "no area"),
        ("[[.3, .3], [-.3, -.28], [-.3, -.32]]", "at least 0.06 m across"),
        ("[[300, 200], [-300, 200], [0, -200]]", "is this one in metres"),
        ("[[.1, .1], [.8, .1], [.8, .5], [.1, .5]]", r"must contain \[0, 0\]"),
        ("[[.3, .2], [-.3, .2], [-.3, .2]]", "from 3 to 32 distinct vertices, and this one has 2"),
        ("[]", "this one has 0"),
        ([[math.cos(x / 6), math.sin(x / 6)] for x in range(33)], "this one has 33"),
        ([[0.3, 0.2], [-0.3, math.nan], [0, -1]], "finite"),
        ("[[.3, .2, 0], [-.3, .2, 0], [0, -.2, 0]]", "must be a list of points"),
        ("[[.3, .2], [-.3, .2], [0, -.2]", "must be a list of points"),
        ("[" * 9999, "must be a list of points"),
        (["12", "34", "50"], "must be a list of points"),
        (0.3, "must be a list of points"),
    ],
    ids=lambda x: str(x)[:20],
)
def test_a_faulty_footprint_is_refused(footprint, message):
    with pytest.raises(ValueError, match=message):
        Robot(footprint=footprint)


def test_a_footprint_excludes_other_sizes_and_holds_the_lidar():
    with pytest.raises(ValueError, match="either a radius"):
        Robot(footprint=WEDGE, radius=0.3)
    with pytest.raises(ValueError, match="outside the footprint"):
        Robot(footprint=WEDGE, lidar=jaxwh.Lidar(x=0.6, y=0.3))
    assert Robot(footprint=TRAILING, lidar=jaxwh.Lidar(x=-0.6, y=0.35)).lidar.x == -0.6
