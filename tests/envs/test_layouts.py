"""The generated floors, and the routes across them."""

import hashlib

import chex
import floor_plan
import jax
import numpy as np
import pytest
from toys import always

import jaxwh
from jaxwh.envs.warehouse.baselines import route_follower
from jaxwh.envs.warehouse.floors.generator import MAX_DIAGONAL
from jaxwh.envs.warehouse.floors.layouts import floor_set
from jaxwh.envs.warehouse.types import Hit
from jaxwh.wrappers import WithState

KEY = jax.random.key(0)
EMPTY = {"num_pedestrians": 0, "num_forklifts": 0}


def centimetres(blocks):
    return np.rint(100 * np.array(blocks) + 0.01).astype("<i4").tobytes()


def test_the_sets_are_large_and_share_no_floor():
    train, test = (
        {centimetres(f.structure.racks) for f in floor_set(x)} for x in ("train", "test")
    )
    assert (len(train), len(test), len(train & test)) == (1024, 256, 0)


@pytest.mark.parametrize(
    ("name", "digest"), [("train", "7df0698cda60f1b3"), ("test", "b9e7097497618429")]
)
def test_the_sets_never_change(name, digest):
    """Published scores depend on them."""
    parts = [
        centimetres([f.bounds, f.entrance, *f.structure.racks, *f.pallets]) + centimetres(f.docks)
        for f in floor_set(name)
    ]
    assert hashlib.sha256(b"".join(parts)).hexdigest()[:16] == digest


def test_everything_varies_and_nothing_overlaps():
    floors = list(floor_set("train"))

    def kinds(of):
        return {of(floor) for floor in floors}

    assert kinds(lambda f: len(f.structure.rows)) == {2, 3, 4}
    assert kinds(lambda f: len(f.structure.bays)) == {1, 2, 3}
    assert kinds(lambda f: len(f.pallets)) == {0, 1, 2, 3, 4}
    # Rows either way, with the entrance in any of the four walls.
    sides = kinds(lambda f: (f.structure.upright, f.entrance.half_x, min(f.entrance[:2]) == 1.3))
    assert len(sides) == 8
    assert np.ptp(np.concatenate([f.lanes.reach for f in floors])) > 0.4
    for floor in floors:
        assert 2 * np.hypot(*floor.bounds[2:]) < MAX_DIAGONAL
        places = np.r_[floor_plan.points(*floor.docks.T), floor_plan.corners(*floor.entrance)]
        assert floor_plan.distance_to_polygon(places[:, None], floor_plan.fixtures(floor)).min() > 2
        assert (
            floor_plan.distance_to_polygon(places, floor_plan.corners(*floor.bounds)).max() < -0.7
        )


@pytest.mark.parametrize("name", ["train", "test"])
def test_every_floor_is_solvable_in_well_under_the_time(name):
    env, params = jaxwh.make("WarehouseLidar-v0", layouts=name, **EMPTY)
    each = np.arange(len(env.floors)).repeat(2)
    params = params.replace(only_layout=each)
    scores = jaxwh.evaluate(WithState(env), params, route_follower(env), KEY, len(each))
    assert scores["delivery_rate"] == 1 and scores["lengths"].max() < 650
    assert env.floors._corners[2].max() < 0.6 * 1000 * 0.05 * params.top_speed  # to any dock


def test_routes_by_corners_agree_with_dijkstra_on_a_grid():
    env, params = jaxwh.make("WarehouseLidar-v0", layouts="test")
    states = floor_plan.anywhere(env, params.replace(only_layout=np.arange(4).repeat(100)), 400)
    ours = -np.asarray(jax.jit(jax.vmap(env.potential))(states))
    for layout in range(4):
        here = floor_plan.instance(states, states.layout == layout)
        grid = env.floors[layout].routes.distance(here.dock, here.robot.x, here.robot.y)
        error = abs(ours[states.layout == layout] - grid)
        # The two charge differently for the first steps away from a wall.
        assert np.quantile(error / grid, 0.9) < 0.04 and error.max() < 2.5


def test_each_reset_draws_a_floor_without_recompiling():
    env, params = jaxwh.make("WarehouseLidar-v0", max_steps_in_episode=1, **EMPTY)
    chex.clear_trace_counter()

    @jax.jit
    @chex.assert_max_traces(1)
    def layouts(params):
        return jaxwh.rollout(
            env, params, always([0.0, 0.0]), KEY, 64, 300, keep_state=True
        ).state.layout

    drawn = np.asarray(layouts(params))
    assert len(np.unique(drawn)) == 1024 and (np.diff(drawn, axis=0) != 0).mean() > 0.99
    assert (layouts(params.replace(only_layout=17)) == 17).all()


def test_a_pallet_is_hit_where_the_lidar_sees_it():
    env, params = jaxwh.make("WarehouseLidar-v0", layouts="scenarios", only_layout=2)
    steps = jaxwh.rollout(env, params, always([1.0, 1.0]), KEY, 8, 200)
    last = np.argmax(steps.terminated, 0), np.arange(8)
    assert (steps.info["hit"][last] == Hit.PALLET).sum() >= 4
    collided = steps.info["collided"][last]  # one that heads for the gap drives on
    np.testing.assert_allclose(steps.obs["lidar"][last][collided].min(-1), 0.34, atol=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layouts": "tset"}, "did you mean 'test'"),
        ({"layouts": "test", "only_layout": 256}, "from -1 to 255"),
        (
            {"layouts": "scenarios", "num_forklifts": 0},
            "need at least 4 pedestrians and 1 forklift",
        ),
    ],
)
def test_a_floor_that_does_not_exist_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        jaxwh.make("WarehouseLidar-v0", **settings)
