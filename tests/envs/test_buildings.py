"""The generated buildings: fixed by their seeds, like real maps, with a way past what stands."""

import dataclasses
import hashlib

import floor_plan
import jax
import numpy as np
import pytest
from floor_plan import PERSON, ROBOT, points
from scipy import ndimage
from toys import always

import jaxwh
from jaxwh.envs.warehouse import WarehouseLidar
from jaxwh.envs.warehouse.baselines import route_follower
from jaxwh.envs.warehouse.floors import buildings, layouts
from jaxwh.envs.warehouse.floors.buildings import building_set, building_site, generate_building
from jaxwh.envs.warehouse.floors.maps.routing import true_lengths

KEY = jax.random.key(0)
SEEDS = range(10**6, 10**6 + 10, 3)  # four kinds, and both sorts of planner


@dataclasses.dataclass(frozen=True)
class FewBuildings(WarehouseLidar):
    layouts: str = "buildings-test"

    @property
    def floors(self):
        return building_set(SEEDS, ROBOT)


@pytest.fixture(scope="module")
def parked():
    env = FewBuildings(num_beams=1)
    steps = jaxwh.rollout(
        env, env.default_params, always([0.0, 0.0]), KEY, 128, 200, keep_state=True
    )
    assert not steps.terminated.any()
    return jax.device_get(steps.state)


def is_parked(state):
    """Whether the last forklift is on the floor, and on none of the floors' own lanes."""
    lanes = sum(len(site.forklift_lanes.x) for site in building_set(SEEDS, ROBOT))
    return (state.forklifts.lane[..., -1] >= lanes) & (abs(state.forklifts.x[..., -1]) < 1000)


def test_the_named_sets_share_no_seed_and_never_change():
    train, test = layouts.BUILDINGS.values()
    assert not set(train) & set(test)
    digests = "".join(generate_building(seed).sha256 for seed in (*train[:10], test[-1]))
    assert hashlib.sha256(digests.encode()).hexdigest()[:16] == "b464a2f7f68101eb"


def test_its_files_are_a_ros_map_of_the_same_floor(tmp_path):
    plan = generate_building(3)
    for name, content in plan.files.items():
        (tmp_path / name).write_bytes(content)
    np.testing.assert_array_equal(jaxwh.read_map(tmp_path / "map.yaml").cells, plan.cells)
    assert jaxwh.read_map(tmp_path / "map.yaml").sha256 == plan.sha256


def test_routes_pass_doors_and_there_are_posts_thinner_than_the_gap_between_beams():
    floors, tightest, posts = building_set(SEEDS, ROBOT), [], 0
    for site in floors:
        routes, grid = site.routes, site.structure
        node = np.arange(len(routes.lattice))
        least = routes.lattice.clearance
        for _ in range(200):
            node = routes.onward[0][node]
            least = np.minimum(least, routes.lattice.clearance[node])
        tightest.append(np.median(least))
        sizes = np.bincount(ndimage.label(grid.blocked)[0].ravel())
        posts += (sizes * grid.cell**2 <= 0.1**2).sum()
    assert min(tightest) < 0.45 and posts > 20


def test_true_lengths_are_the_sums_of_the_moves():
    routes = building_set(SEEDS, ROBOT)[0].routes
    lengths, places = true_lengths(routes), routes.lattice.points
    for start in range(0, len(places), 2000):
        node, total = start, 0.0
        while (after := routes.onward[1, node]) != node:
            node, total = after, total + np.linalg.norm(places[after] - places[node])
        assert lengths[1, start] == pytest.approx(total, abs=1e-3)


def test_without_traffic_the_route_follower_delivers():
    env = jaxwh.wrappers.WithState(FewBuildings(num_beams=1, num_pedestrians=0, num_forklifts=0))
    scores = jaxwh.evaluate(env, env.default_params, route_follower(env), KEY, 128)
    assert scores["delivery_rate"] > 0.95


def test_groups_and_parked_forklifts_stand_still_and_nobody_overlaps(parked):
    people, trucks = (points(x.x, x.y) for x in (parked.pedestrians, parked.forklifts))
    present = abs(people[0]) < 1000
    standing, blocking = present & (parked.pedestrians.pace[0] == 0), is_parked(parked)[0]
    assert 0.1 < standing.any(-1).mean() < 0.5 and standing.sum(-1).max() > 2 and blocking.any()
    assert (people == people[0])[:, standing].all()
    assert abs(trucks - trucks[0])[:, blocking, -1].max() < 1e-4
    first, second = np.triu_indices(people.shape[-1], 1)
    assert abs(people[..., first] - people[..., second])[:, present[:, first]].min() > 2 * PERSON
    boxes = floor_plan.forklifts(parked)[::10, :, None]
    gaps = floor_plan.distance_to_polygon(people[::10, ..., None], boxes).min(-1)
    assert gaps[:, present].min() > PERSON


def test_what_stands_is_on_the_route_and_leaves_a_way_to_the_dock(parked):
    state, tried = floor_plan.instance(parked, 0), 0
    for index in range(len(state.layout)):
        one = floor_plan.instance(state, index)
        routes = building_set(SEEDS, ROBOT)[one.layout].routes
        nodes = points(routes.points(0), routes.points(1))[: len(routes.lattice)]
        people = points(one.pedestrians.x, one.pedestrians.y)[one.pedestrians.pace == 0]
        gap = abs(nodes[:, None] - people).min(1, initial=1e3) - PERSON
        if is_parked(one):
            box = floor_plan.forklifts(one)[-1]
            gap = np.minimum(gap, floor_plan.distance_to_polygon(nodes, box))
        if gap.min() > 100:
            continue
        path = [abs(nodes - points(one.robot.x, one.robot.y)).argmin()]
        while (after := routes.onward[one.dock, path[-1]]) != path[-1]:
            path.append(after)
        parts = routes.lattice.gathered(
            ndimage.label(routes.lattice.spread(gap > ROBOT + 0.1), np.ones((3, 3)))[0]
        )
        assert parts[path[0]] == parts[path[-1]] > 0
        tried += gap[path].min() < ROBOT
    assert tried > 20


def test_the_cache_gives_the_very_buildings_and_never_those_of_other_code(tmp_path, monkeypatch):
    def numbers(site):
        parts = site.bounds, site.lanes, site.forklift_lanes, site.trips, site.obstructions
        routes, grid = site.routes, site.structure
        own = routes.ahead(1.2), routes.careful(), routes.to_go, routes.nearest, routes.points(0)
        return jax.tree.leaves((parts, own, grid.blocked, grid.frame, site.usual_traffic))

    def build(radius=ROBOT):
        return building_set.__wrapped__(range(1, 2), radius)[0]  # as a new process would

    built, fresh = [], building_site(1, ROBOT)
    monkeypatch.setenv("JAXWH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(
        buildings, "building_site", lambda seed, *robot: built.append(seed) or fresh
    )
    build()
    for ours, theirs in zip(numbers(build()), numbers(fresh), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    assert len(built) == 1
    build(radius=0.25)
    monkeypatch.setattr(buildings, "source_digest", lambda _: "edited")
    build()
    assert len(built) == 3
