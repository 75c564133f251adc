"""Driving on a map: its trips, routes, traffic and senses."""

import dataclasses

import floor_plan
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from floor_plan import FORKLIFT, PERSON, ROBOT, distance_to_polygon, points
from map_samples import brute_cast
from scipy.spatial import KDTree
from toys import always

import jaxwh
from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.baselines import route_follower
from jaxwh.envs.warehouse.floors.maps.plan import FREE, OCCUPIED, UNKNOWN, Frame, Plan
from jaxwh.wrappers import WithState

KEY, CELL, ORIGIN = jax.random.key(0), 0.05, Frame(-40.0, 12.0, 0.7)
EMPTY = {"num_pedestrians": 0, "num_forklifts": 0}
HOOK = "E.........\n..........\n########..\n..........\nD.........\n"
SEALED = "..........#...\n..........#...\n..........#...\n"


pytestmark = pytest.mark.filterwarnings("ignore:.*(its largest part|all round the edge)")


def messy():
    """30 x 20 m in an unknown border, with a slanted one-cell wall, specks and a sealed room."""
    cells, rng = np.full((400, 600), FREE, np.int8), np.random.default_rng(0)
    cells[np.arange(280), 150 + np.arange(280)] = OCCUPIED
    cells[200:300, 60:160], cells[201:299, 61:159] = OCCUPIED, FREE
    cells[60:80, 380:540] = OCCUPIED
    cells[rng.integers(400, size=12), rng.integers(600, size=12)] = OCCUPIED
    return Plan(np.pad(cells, 100, constant_values=UNKNOWN), CELL, ORIGIN, name="messy")


@pytest.fixture(scope="module")
def site():
    return jaxwh.make("WarehouseLidar-v0", map=messy(), num_beams=16, waypoint=3.0)


@pytest.fixture(scope="module")
def parked(site):
    """[600, 120] steps of a robot that never moves."""
    steps = jaxwh.rollout(*site, always([0.0, 0.0]), KEY, 120, 600, keep_state=True)
    return jax.device_get(steps)


def in_plan(x, y):
    """Metres along the image's rows, and up its columns."""
    at = (points(x, y) - complex(*ORIGIN[:2])) * np.exp(-1j * ORIGIN.yaw)
    return np.stack([at.real, at.imag], -1)


def gap_to_cells(plan, agents):
    """To the nearest blocked cell's centre, which is at least half a cell further than its edge."""
    centres = (np.argwhere(plan.cells[95:-95, 95:-95] != FREE)[:, ::-1] + 95.5) * CELL
    return KDTree(centres).query(in_plan(agents.x, agents.y))[0] - CELL / 2


def test_trips_are_long_enough_in_reach_and_outside_the_sealed_room(site, parked):
    floor, start = site[0].floor, floor_plan.instance(parked.state, 0)
    assert len(np.unique(floor.docks, axis=0)) == 32 and len(set(start.dock)) > 24
    drawn = floor.trips.metres[: floor.trips.within[45]]
    assert drawn.min() > 15 and drawn.max() <= 45
    for places in (in_plan(floor.trips.x, floor.trips.y), in_plan(*floor.docks.T)):
        assert not (abs(places - (10.5, 17.5)) < 2.5).all(-1).any()
    assert gap_to_cells(site[0].map, start.robot).min() > ROBOT
    assert parked.obs["lidar"][0].min() > ROBOT


def test_traffic_passes_through_nothing_and_keeps_moving(site, parked):
    env, state = site[0], floor_plan.instance(parked.state, np.s_[::3])
    assert (env.num_pedestrians, env.num_forklifts) == (9, 2)
    assert gap_to_cells(env.map, state.pedestrians).min() > PERSON
    assert gap_to_cells(env.map, state.forklifts).min() > np.hypot(*FORKLIFT)
    trucks, people = floor_plan.forklifts(state), points(state.pedestrians.x, state.pedestrians.y)
    assert abs(np.diff(trucks.mean(-1))).min() > 2 * np.hypot(*FORKLIFT)
    gaps = distance_to_polygon(people[..., None], trucks[..., None, :, :])
    assert gaps.min() > PERSON
    roamed = np.ptp(people[-100:].real, 0) + np.ptp(people[-100:].imag, 0)
    assert (roamed < 0.3).mean() < 0.02 and state.forklifts.speed[-100:].mean() > 0.4
    assert not parked.terminated.any()


def test_the_lidar_is_in_the_maps_frame(site, parked):
    robot, scan = floor_plan.instance(parked.state.robot, 0), parked.obs["lidar"][0]
    angles = robot.heading[:, None] - ORIGIN.yaw - np.pi + np.arange(16) * np.pi / 8
    u, v = (in_plan(robot.x, robot.y) / CELL).repeat(16, 0).T
    walls = np.minimum(brute_cast(site[0].map.cells != FREE, u, v, angles.ravel()) * CELL, 6)
    error = scan.ravel() - walls
    assert (error < 0.005).mean() > 0.998 and (abs(error) < 0.005).mean() > 0.9  # or on traffic


def test_the_follower_delivers_by_routes_of_15_metres_or_more(site):
    env = dataclasses.replace(site[0], **EMPTY)
    played = jaxwh.assess(WithState(env), site[1], route_follower(env), KEY, 300).episodes
    assert played["delivered"].all() and played["metres"].min() > 15 - 0.6
    np.testing.assert_allclose(played["metres"], played["shortest_metres"], rtol=0.08)


def test_a_robot_at_the_highest_speed_stops_at_a_wall_of_one_cell(site):
    env = dataclasses.replace(site[0], **EMPTY)
    params, count = site[1].replace(top_speed=6.0), 2000
    rng, (_, state) = np.random.default_rng(0), jax.eval_shape(env.reset, KEY, params)
    along, off = rng.uniform(2, 12, count), rng.uniform(0.4, 0.8, count)
    x, y = ORIGIN.to_map(12.5 + along + off * np.sqrt(2), 5 + along)
    heading = ORIGIN.yaw + 0.75 * np.pi + rng.uniform(-0.5, 0.5, count)
    state = jax.tree.map(lambda leaf: jnp.zeros((count, *leaf.shape), leaf.dtype), state)
    state = state.replace(
        robot=type(state.robot)(*np.float32([x, y, heading, 0 * x + 6, 0 * x + 6]))
    )
    step = jax.jit(jax.vmap(lambda state: env.transition(KEY, state, jnp.ones(2), params)))
    stopped = np.zeros(count, bool)
    for _ in range(4):
        state, *_, info = step(state)
        u, v = in_plan(state.robot.x, state.robot.y).T
        assert (stopped | (u - v > 7.4)).all()
        stopped |= np.asarray(info["collided"])
    assert stopped.all()


def test_the_waypoint_leads_round_a_wall_and_the_bearing_into_it():
    goals = {}
    for waypoint in (0, 3):
        env, params = jaxwh.make("WarehouseLidar-v0", map=HOOK, waypoint=waypoint, **EMPTY)
        obs, state = env.reset(KEY, params)
        cos, sin, metres = obs["goal"]
        goals[waypoint] = metres * complex(cos, sin) * np.exp(1j * state.robot.heading)
    assert (state.robot.x, state.robot.y) == (0.5, 4.5) and goals[0] == pytest.approx(-4j, abs=1e-4)
    # Not 3 m: it starts in a corner, and the diagonal step out of that counts twice more.
    assert goals[3].real == pytest.approx(3 - 2 * 0.14, abs=0.2)
    clear = state.replace(robot=state.robot.replace(x=jnp.float32(1.5), y=jnp.float32(4)))
    assert jax.jit(env.get_obs)(clear, params)["goal"][2] == pytest.approx(3, abs=0.2)
    # Two tangents to circles of 0.55 m about the wall's corners, their arcs, and its end. Each end
    # is in a corner, and the diagonal step out of it counts twice more.
    metres = 2 * (7.63 + 0.55 * 1.45) + 1 + 2 * 2 * 0.14
    assert -env.potential(state) == pytest.approx(metres, rel=0.03)
    there = state.replace(robot=state.robot.replace(x=jnp.float32(2.5), y=jnp.float32(0.5)))
    assert jax.jit(env.get_obs)(there, params)["goal"][2] == pytest.approx(2)


def test_a_waypoint_on_a_generated_floor_is_so_far_along_the_route():
    env, params = jaxwh.make("WarehouseLidar-v0", layouts="test", waypoint=3.0, **EMPTY)
    obs, state = jaxwh.VectorEnv(env, 50).reset(KEY, params)
    robot, (cos, sin, metres) = state.robot, np.asarray(obs["goal"]).T
    goal = points(robot.x, robot.y) + metres * points(cos, sin) * np.exp(1j * robot.heading)
    there = state.env_state.replace(robot=robot.replace(x=goal.real, y=goal.imag))
    potential = jax.jit(jax.vmap(env.potential))
    np.testing.assert_allclose(potential(there) - potential(state.env_state), 3, atol=0.4)


def test_the_camera_sees_a_maps_walls_and_its_dock():
    env, params = jaxwh.make("Warehouse-v0", map=HOOK, docks=(4, 4.5), depth=True, **EMPTY)
    state = jax.jit(env.initial_state)(KEY, params)
    obs = jax.jit(env.get_obs)(state.replace(robot=state.robot.replace(heading=0.0)), params)
    assert obs["depth"][23, 32, 0] == pytest.approx(9.5, abs=1e-3)
    red, green, _ = np.asarray(obs["camera"][29, 32], int)  # the floor, 3.5 m ahead
    assert green > 3 * red


def test_marks_decide_the_trips_and_traffic_grows_with_the_floor():
    def make(**settings):
        return jaxwh.make("WarehouseLidar-v0", **settings)[0]

    assert make(map=HOOK, cell_size=2.0).floor.docks.tolist() == [[1, 1]]
    assert make(map=HOOK, docks=[1, 1, 2, 1]) == make(map=HOOK, docks=np.array([(1, 1), (2, 1)]))
    drawn = make(map=HOOK.replace("D", ".")).floor
    assert len(drawn.docks) == 32 and drawn.trips.metres.min() > 18 / 2
    halls = [make(map=("." * side + "\n") * side) for side in (3, 20, 70)]
    assert [(x.num_pedestrians, x.num_forklifts) for x in halls[1:]] == [(8, 2), (24, 6)]
    assert halls[0].num_forklifts == 0
    with pytest.warns(UserWarning, match="too far for the time allowed"):
        make(map=HOOK, max_steps_in_episode=100)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"map": HOOK, "docks": (1, 2.5)}, r"typed map: the dock at \(1, 2.5\) is inside a rack"),
        ({"map": HOOK, "docks": (50, 1)}, "off the known floor"),
        ({"map": SEALED, "docks": (12, 1)}, r"the dock at \(12, 1\) is out of the robot's reach"),
        ({"map": SEALED, "entrance": (12, 1), "docks": (1, 1)}, "out of the robot's reach"),
        ({"map": HOOK, "entrance": (0.1, 4)}, "too near a rack or wall"),
        ({"map": HOOK, "cell_size": 0.25}, "no aisle wide enough"),
        ({"map": "##\n##"}, "no aisle wide enough"),
        ({"map": HOOK, "cell_size": 100.0}, "the limit is 400,000 square metres"),
        ({"map": HOOK, "num_pedestrians": 60}, "room for num_pedestrians="),
        ({"map": HOOK, "docks": (1, 2, 3)}, "pairs of x and y"),
        ({"map": HOOK, "layouts": "test"}, "not both"),
        ({"docks": (1, 2)}, "only to a map"),
        ({"waypoint": True}, "how many metres"),
    ],
)
def test_a_floor_that_cannot_be_used_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        jaxwh.make("WarehouseLidar-v0", **settings)


def test_any_small_grid_gives_a_floor_or_a_clear_error():
    rng, floors = np.random.default_rng(0), []
    for _ in range(80):
        blocked = rng.choice([0.05, 0.3, 0.6])
        odds = np.array([1 - blocked, blocked, 0.01, 0.01])
        rows = rng.choice(list(".#ED"), rng.integers(1, 12, 2), p=odds / odds.sum())
        plan, cell = "".join("".join(row) + "\n" for row in rows), rng.choice([0.3, 0.7, 1.0, 2.0])
        try:
            floors.append(jaxwh.make("WarehouseLidar-v0", map=plan, cell_size=cell)[0].floor)
        except InputError as error:
            assert str(error).startswith("the typed map: ")
    assert len(floors) > 30 and all(np.isfinite(floor.trips.metres).all() for floor in floors)
