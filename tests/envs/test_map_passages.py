"""Routes through doors that a long robot can pass only straight."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from floor_plan import corners, gap_between, points

import jaxwh
from jaxwh import Robot
from jaxwh.core.errors import InputError
from jaxwh.core.packing import pack, unpack
from jaxwh.envs.warehouse.baselines import route_follower
from jaxwh.envs.warehouse.floors import buildings
from jaxwh.envs.warehouse.floors.maps.plan import FREE, OCCUPIED, Frame, Plan
from jaxwh.envs.warehouse.floors.maps.site import build_site
from jaxwh.wrappers import WithState

CELL, SIDE = 0.02, 0.08
LONG = Robot(length=1.2, width=0.6)
REAR_AXLE = Robot(footprint=[[0.8, 0.3], [-0.2, 0.3], [-0.2, -0.3], [0.8, -0.3]])
LOPSIDED = Robot(footprint=[[0.7, 0.0], [0.4, 0.3], [-0.3, 0.2], [-0.3, -0.2]])
MIDDLE = 5 + 3j
CENTRES = points(*(np.indices((300, 500))[::-1] + 0.5) * CELL)

pytestmark = pytest.mark.filterwarnings("ignore:.*(its largest part|all round the edge)")


@functools.cache
def rooms(door, degrees=0, depth=0.2, ragged=0.0, second=None):
    """10 x 6 m, split by a wall with a door near the middle, and a wide one `second` m aside."""
    at = (CENTRES - MIDDLE) * np.exp(-1j * np.radians(degrees)) - 0.04j  # between two rows of nodes
    rough = np.random.default_rng(0).uniform(0, ragged, at.shape)
    wall = (abs(at.real) < depth / 2 + rough) & (abs(at.imag) > door / 2 - rough)
    if second is not None:
        wall &= abs(at.imag - second) > 0.9
    return Plan(np.where(wall, OCCUPIED, FREE).astype(np.int8), CELL, Frame(), name="rooms")


def build(plan, robot=LONG, **options):
    chassis = robot.chassis
    options = {"outline": chassis.outline, "num_goals": 4} | options
    return build_site(plan, plan.resolution, chassis.radius, **options)


def nodes_of(site):
    return points(site.routes.points(0), site.routes.points(1))[: len(site.routes.lattice)]


def route(site, dock, start):
    onward, path = site.routes.onward[dock], [abs(nodes_of(site) - start).argmin()]
    while onward[path[-1]] != path[-1]:
        path.append(onward[path[-1]])
    return np.array(path)


def has_both_rooms(site):
    return np.ptp(nodes_of(site).real) > 7.5


def least_gap(plan, robot, at, heading):
    """From the footprint at each pose to the square of each blocked cell beside a free one."""
    blocked = plan.cells != FREE
    inner = np.all([np.roll(blocked, by, axis) for by in (1, -1) for axis in (0, 1)], 0)
    cells = CENTRES[blocked & ~inner]
    cells = cells[abs(cells[:, None] - at).min(1) < robot.chassis.radius + 2 * SIDE]
    bodies = at[:, None] + np.exp(1j * heading)[:, None] * points(
        *np.transpose(robot.chassis.outline)
    )
    return gap_between(bodies[:, None], corners(cells.real, cells.imag, CELL / 2, CELL / 2)).min()


@pytest.mark.parametrize(
    ("robot", "plan"),
    [
        (LONG, {"door": 0.8}),
        (LONG, {"door": 0.8, "degrees": 27}),
        (LONG, {"door": 0.92, "degrees": -38, "ragged": 0.06}),
        (LONG, {"door": 0.8, "degrees": 6, "depth": 3}),
        (LONG, {"door": 1.4}),  # wider than the turning circle, but no node is in it
        (REAR_AXLE, {"door": 0.8, "degrees": 12}),
        (LOPSIDED, {"door": 0.8}),
    ],
)
def test_the_footprint_keeps_clear_through_a_door_in_both_directions(robot, plan):
    site = build(plan := rooms(**plan), robot, docks=((1, 3), (9, 3)))
    lattice, nodes = site.routes.lattice, nodes_of(site)
    for dock, start in enumerate((8.5 + 4.5j, 1.5 + 1.5j)):
        path = route(site, dock, start)
        moves = np.flatnonzero(lattice.inside[path[:-1]] | lattice.inside[path[1:]])
        at, heading = nodes[path[moves]], np.angle(np.diff(nodes[path])[moves])
        assert abs(np.exp(1j * heading) - np.exp(1j * heading[0])).max() < 1e-3
        assert least_gap(plan, robot, at[::3], heading[::3]) > SIDE - 1e-3
        for end in nodes[path[[moves[0], moves[-1] + 1]]]:  # where it may have to turn
            assert abs(CENTRES[plan.cells != FREE] - end).min() > robot.chassis.radius + 0.02
    assert not (site.roomy & lattice.on_line).any()


@pytest.mark.parametrize(
    "plan", [{"door": 0.72}, {"door": 0.74, "degrees": 27}, {"door": 1.0, "depth": 5.6}]
)
def test_a_gap_that_is_too_narrow_or_too_long_stays_shut(plan):
    site = build(rooms(**plan))
    assert not has_both_rooms(site) and "no way to another" in site.notes[0]


def test_a_door_with_a_short_way_round_changes_nothing():
    plan = rooms(0.9, second=-2.0)
    ours, theirs = (
        pack(dataclasses.replace(site, _routes=site.routes.to_go))
        for site in (build(plan), build(plan, outline=()))
    )
    assert ours.keys() == theirs.keys()
    for key in ours:
        np.testing.assert_array_equal(ours[key], theirs[key], strict=True)


def test_a_door_is_used_where_it_saves_a_detour():
    cells = np.full((140, 80), FREE, np.int8)
    cells[:120, 39:41], cells[20:29, 39:41] = OCCUPIED, FREE  # a door at y = 2.45, and a way round
    site = build(Plan(cells, 0.1, Frame()), docks=((6, 2), (6, 9)))
    inside = site.routes.lattice.inside
    assert inside[route(site, 0, 2 + 3j)].any() and not inside[route(site, 1, 2 + 6j)].any()


def test_the_robot_is_never_told_to_turn_where_two_passages_cross():
    cells = np.full((90, 90), OCCUPIED, np.int8)
    for view in (cells, cells.T):
        view[:30, 33:57] = view[-30:, 33:57] = view[:, 41:49] = FREE
    lattice = build(Plan(cells, 0.1, Frame())).routes.lattice
    assert np.ptp(lattice.points[lattice.inside], axis=0).min() < 0.01


def test_a_keepout_zone_narrows_a_door_but_not_the_traffics_floor():
    def with_door(metres):
        return build(rooms(1.0), keepout=rooms(metres))

    site = with_door(0.8)
    assert has_both_rooms(site) and not has_both_rooms(with_door(0.72))
    starts, ends = np.split(np.sign(site.lanes.x - MIDDLE.real), 2)
    assert set(starts) == {-1, 1} and (starts == ends).all()  # in both rooms, and not between them


@pytest.mark.parametrize("mark", ["entrance", "docks"])
def test_no_trip_starts_or_ends_in_a_passage(mark):
    with pytest.raises(InputError, match="is in a passage too narrow for the robot to turn in"):
        build(rooms(0.9, depth=2), **{mark: ((5, 3),)})


@pytest.fixture(scope="module")
def slanted():
    options = {"num_pedestrians": 0, "num_forklifts": 0, "num_beams": 1}
    marks = {"entrance": [(3.9, 1), (1, 3), (2.5, 5)], "docks": [(5.5, 5), (9, 1)]}
    return jaxwh.make("WarehouseLidar-v0", map=rooms(0.85, 20), robot=LONG, **options, **marks)


def test_waypoints_line_up_before_a_door_and_the_distance_falls_steadily(slanted):
    floor, ahead = slanted[0].floor, np.exp(1j * np.radians(20))
    door = MIDDLE + 0.04j * ahead

    @jax.jit
    def query(x, y):
        return floor.routes.distance(0, x, y), *floor.waypoint(0, x, y, 1.2)

    along = np.linspace(-1.3, 0.4, 171)
    distance, *aim = query(*np.float32([(at := door + along * ahead).real, at.imag]))
    falls = -np.diff(distance)  # over 1 cm, at four times the cost inside the passage
    np.testing.assert_allclose(falls[along[1:] > -0.4], 0.04, atol=0.005)
    assert abs(falls).max() < 0.2
    aim = (points(*aim) - door) / ahead
    assert abs(aim.imag).max() < 0.05 and (aim.real > along + 0.1).all()

    # From beside the door, the waypoint does not lead into it.
    _, *aim = query(
        *np.float32([(at := door + (np.linspace(0.3, 1, 171) * 1j - 1.1) * ahead).real, at.imag])
    )
    assert ((points(*aim) - door) / ahead).real.max() < -0.85


def test_the_follower_drives_through_a_slanted_door(slanted):
    env, params = slanted
    scores = jaxwh.evaluate(WithState(env), params, route_follower(env), jax.random.key(0), 32)
    assert scores["delivery_rate"] == 1


def test_passages_survive_the_cache_of_buildings(slanted):
    routes = slanted[0].floor.routes
    bare = dataclasses.replace(routes, lattice=dataclasses.replace(routes.lattice, moves=None))
    copy = unpack(pack(bare), buildings._PARTS_OF_A_SITE)
    np.testing.assert_array_equal(copy.ahead(1.2), routes.ahead(1.2))
    np.testing.assert_array_equal(copy.points(0), routes.points(0))
