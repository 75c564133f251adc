"""The parts of `WarehouseOrders-v0`: the interlock, the queue, the dispatchers and the floor."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shapely
from order_sites import EMPTY, ORDERS, ROOMS, STATIONS, WORK

import jaxwh
from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse import RobotState
from jaxwh.envs.warehouse.orders import interlock, jobs, queue
from jaxwh.envs.warehouse.orders.dispatch import as_dispatcher
from jaxwh.envs.warehouse.orders.types import Task
from jaxwh.envs.warehouse.robots import NAMED
from jaxwh.envs.warehouse.world import drive
from jaxwh.reports.warehouse.stalls import StallWatch


@pytest.mark.parametrize("name", ["default", "jackal"])
def test_the_interlock_keeps_apart_robots_that_drive_at_each_other(name):
    chassis, params = NAMED[name].chassis, jaxwh.make("WarehouseLidar-v0", robot=name)[1]
    space, count = drive.action_space(chassis, params), 8
    angles, zeros = jnp.arange(count) * 2 * jnp.pi / count, jnp.zeros(count)
    start = RobotState(3 * jnp.cos(angles), 3 * jnp.sin(angles), angles, zeros, zeros)

    def step(robots, inputs):
        noise, outwards = inputs
        error = jnp.arctan2(outwards * robots.y, outwards * robots.x) - robots.heading
        turn = 3 * jnp.arctan2(jnp.sin(error), jnp.cos(error)) + 3 * noise[:, 1]
        speed = params.top_speed * (1 + noise[:, 0])
        actions = drive.as_action(speed, turn, chassis, params).T.clip(space.low, space.high)
        actions = interlock.guard(robots, actions, chassis, params)
        robots = jax.vmap(lambda x, a: drive.drive(x, a, params, chassis=chassis))(robots, actions)
        return robots, robots.x + 1j * robots.y

    noise = np.random.default_rng(0).normal(size=(300, count, 2)).repeat(10, 0).astype("f")
    outwards = np.where(np.arange(len(noise)) < 2400, -1.0, 1.0)
    places = np.asarray(jax.lax.scan(step, start, (noise, outwards))[1])
    gaps = abs(places[..., None] - places[:, None]) + 9 * np.eye(count) - 2 * chassis.radius
    assert 0 < gaps.min() < 0.1
    assert abs(places[-1]).min() > 3  # they can all drive apart again


def test_orders_arrive_as_a_poisson_process_with_the_given_flows():
    shares = np.array([[0, 0.1, 0.6], [0, 0, 0], [0.3, 0, 0]])

    def step(orders, now):
        orders = queue.receive(orders, now, jnp.float32(1800), shares)
        first = orders.number[0], orders.placed[0], orders.pick[0], orders.drop[0]
        return orders.replace(number=jnp.full_like(orders.number, -1)), first

    start = queue.empty((jnp.uint32(1), jnp.uint32(2)))
    number, *rest = map(np.asarray, jax.lax.scan(step, start, jnp.arange(16_000) / 2)[1])
    placed, pick, drop = (x[number >= 0] for x in rest)
    np.testing.assert_array_equal(number[number >= 0], np.arange(len(placed)))
    np.testing.assert_allclose([np.diff(placed).mean(), np.diff(placed).std()], 2, rtol=0.06)
    counts = np.bincount(3 * pick + drop, minlength=9).reshape(3, 3)
    np.testing.assert_allclose(counts / counts.sum(), shares, atol=0.02)
    assert not counts[shares == 0].any()


@pytest.mark.parametrize(
    ("dispatcher", "robot", "order"),
    [("nearest", 1, 4), ("fcfs", 2, 4), (lambda board: board.waited_seconds, 0, 7)],
)
def test_a_dispatcher_matches_one_free_robot_with_one_waiting_order(dispatcher, robot, order):
    site = jaxwh.make(ORDERS, map=ROOMS, work=WORK, num_robots=4, **EMPTY)[0].site
    zeros = np.zeros(4, "f")
    robots = RobotState(np.float32([15, 4, 13, 2]), np.float32([2, 2, 7, 2]), zeros, zeros, zeros)
    idle = jobs.first(site.work, zeros == 0, 0.0).replace(since=np.int32([50, 90, 10, 0]))
    numbers = np.int32([7, -1, 4, *[-1] * 5])
    orders = queue.empty((jnp.uint32(1), jnp.uint32(2))).replace(
        number=numbers, placed=1.0 * numbers
    )
    orders = orders.replace(posted=orders.posted.replace(count=8))
    free = np.array([True, True, True, False])
    match = jax.jit(
        lambda: jobs.dispatch(idle, orders, free, 400, robots, site, as_dispatcher(dispatcher))
    )
    work, left = match()
    np.testing.assert_array_equal(work.order, np.where(np.arange(4) == robot, order, -1))
    np.testing.assert_array_equal(left.number, np.where(numbers == order, -1, numbers))


def route(site, start, end):
    """The points [n, 2] of the route between two docks."""
    routes = site.routes
    points = np.c_[routes.points(0), routes.points(1)][: len(routes.lattice)]
    nodes = [np.linalg.norm(points - site.docks[start], axis=1).argmin()]
    while (following := routes.onward[end, nodes[-1]]) != nodes[-1]:
        nodes.append(following)
    return points[nodes]


RING = "\n".join("." * 14 if row in (0, 1, 2, 6, 7, 8) else "...########..." for row in range(9))
ACROSS = [{"name": "west", "at": [1.5, 3]}, {"name": "east", "at": [12.5, 3]}]


def test_routes_keep_right_and_bays_are_clear_of_them():
    site = jaxwh.make(ORDERS, map=RING, work={"stations": ACROSS, "orders_per_hour": 60})[0].site
    there, back = route(site, 0, 1), route(site, 1, 0)
    east, west = (x[abs(x[:, 0] - 7).argmin(), 1] for x in (there, back))
    assert east + 0.9 < west < 3 and not len(site.sections.places)
    lines = shapely.MultiLineString([there, back])
    assert site.between[0, 1] == pytest.approx(shapely.LineString(there).length, abs=0.01)
    assert shapely.distance(shapely.points(site.docks[2:6]), lines).min() > 0.9


def test_a_one_way_aisle_is_taken_only_in_its_direction():
    work = {"stations": ACROSS, "one_way": [{"from": [3, 1.5], "to": [11, 1.5], "width": 3}]}
    site = jaxwh.make(ORDERS, map=RING, work=work, num_robots=2)[0].site
    assert route(site, 0, 1)[:, 1].max() < 4 and route(site, 1, 0)[:, 1].max() > 6


def test_people_and_forklifts_keep_out_of_the_zones():
    floor = "\n".join(["." * 20] * 12)
    mask = "\n".join("." * 6 + ("#" if 3 < row < 8 else ".") * 8 + "." * 6 for row in range(12))
    site = jaxwh.make(ORDERS, map=floor, keepout=mask, work={"stations": ACROSS})[0].site
    for lanes, half_width in (site.lanes, site.lanes.reach + 0.25), (site.forklift_lanes, 0.9):
        starts, steps = np.c_[lanes.x, lanes.y], lanes.length[:, None] * np.c_[lanes.cos, lanes.sin]
        lines = shapely.linestrings(np.stack([starts, starts + steps], 1))
        assert (
            len(lines) > 4
            and (shapely.distance(lines, shapely.box(6, 4, 14, 8)) > half_width).all()
        )
    assert site.closed_to_traffic is site.barred


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("  - {name: e, at: [9, 1]}", "the station 'e' at .9, 1. is inside a rack or wall"),
        ("  - {name: e, at: [1.5, 2.5]}", "the station 'e' is 0.50 m from 'a'"),
        ("parking: [[9, 4.5]]", "a robot that parks there blocks a single-lane aisle"),
        (
            "one_way: [{from: [7, 4.5], to: [11, 4.5], width: 1}]",
            "with this one-way aisle, no route",
        ),
        (
            "speed_limits: [{area: [[8, 0], [10, 2]], max_speed: 1}]",
            "the speed limit covers no floor",
        ),
    ],
)
def test_work_that_does_not_fit_the_map_is_refused_with_its_line(tmp_path, line, cause):
    lines = ["stations:", *(f"  - {json.dumps(x)}" for x in STATIONS), line]
    (path := tmp_path / "work.yaml").write_text("\n".join(lines))
    with pytest.raises(InputError, match=f"work.yaml, line 6: {cause}"):
        jaxwh.make(ORDERS, map=ROOMS, work=path, num_robots=2)


def test_a_small_map_gets_fewer_default_stations_and_a_corridor_is_refused():
    env, _ = jaxwh.make(ORDERS, map=ROOMS, num_robots=4, **EMPTY)
    assert 2 <= len(env.site.work.stations) < 10
    with pytest.raises(InputError, match="robots have nowhere to wait"):
        jaxwh.make(ORDERS, map="." * 20 + "\n", num_robots=1, **EMPTY)


def test_a_robot_that_shuttles_is_in_a_jam_and_one_that_stands_is_deadlocked_too():
    env, params = jaxwh.make(ORDERS, map=ROOMS, work=WORK, num_robots=4, **EMPTY)
    blank = jax.eval_shape(env.initial_state, jax.random.key(0), params)
    state, time = jax.tree.map(lambda x: np.zeros((90, 1, *x.shape), x.dtype), blank), np.arange(90)
    state.robots.y[:], state.jobs.task[:], state.jobs.station[:] = 4.5, Task.DROP, 2
    state.in_service[:], state.permits.awaited[:], state.jobs.queued[..., 3] = True, -1, True
    state.robots.x[:, 0] = np.c_[
        0 * time + 3, 4 + 2 * np.sin(time), 2 + time / 8, 3 + 2 * np.sin(time)
    ]
    found = StallWatch(env.site, 1, 4).add(state, np.ones((90, 1)), np.array([0]))
    assert found["deadlocks"].sum((0, 1)).tolist() == [1, 0, 0, 0]
    assert found["jams"].sum((0, 1)).tolist() == [1, 1, 0, 0]
