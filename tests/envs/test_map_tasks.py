"""Maps as buildings really are: with ground outdoors, narrow doors and keep-out zones."""

import dataclasses
import warnings

import jax
import numpy as np
import pytest
from map_samples import sample_path, save_map
from PIL import Image
from toys import always

import jaxwh
from jaxwh.envs.warehouse.baselines import route_follower
from jaxwh.envs.warehouse.floors.maps.plan import OCCUPIED
from jaxwh.envs.warehouse.types import Hit
from jaxwh.wrappers import WithState

KEY = jax.random.key(0)
EMPTY = {"num_pedestrians": 0, "num_forklifts": 0, "num_beams": 16}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def room(rows, columns):
    return np.pad(np.full((rows, columns), 254), 1)


def make(plan, **settings):
    return jaxwh.make("WarehouseLidar-v0", map=plan, **EMPTY | settings)


def follow(env, params, episodes=256):
    return jaxwh.assess(WithState(env), params, route_follower(env), KEY, episodes)


def test_white_ground_outdoors_draws_warnings_whose_remedy_works():
    plan = save_map("site", np.pad(room(80, 100), 80, constant_values=255))
    with pytest.warns(UserWarning) as caught:
        make(plan)
    said = " ".join(str(each.message) for each in caught)
    assert "if that is outdoors" in said and "set entrance=" in said
    entrance = [float(x) for x in said.split("entrance=")[1].split()[0].split(",")]
    with warnings.catch_warnings(action="error"):
        docks = make(plan, entrance=entrance)[0].floor.docks
    assert (abs(docks - (13.1, 12.1)) < (5, 4)).all()


@pytest.mark.parametrize(("door", "offset"), [(15, 0), (16, 1), (17, 0), (17, 3)])
def test_goals_lie_on_both_sides_of_a_narrow_door_and_the_follower_gets_through(door, offset):
    shades = room(120, 280)  # of 0.05 m
    shades[:, 150:152] = 0
    shades[50 + offset : 50 + offset + door, 150:152] = 254
    env, params = make(save_map("site", shades, 0.05))
    assert 8 < (env.floor.docks[:, 0] < 7.5).sum() < 24
    assert follow(env, params).episodes["delivered"].all()


@pytest.mark.parametrize("name", ["willow.yaml", "aws.yaml"])
def test_the_follower_touches_nothing_on_a_public_map(name):
    assert follow(*make(sample_path(name))).episodes["delivered"].all()


@pytest.fixture
def zoned():
    """A hall of 20 x 8 m. A mask with its own origin and resolution bars 9 < x < 11, y < 6."""
    zones = np.pad(np.zeros((24, 8)), ((0, 4), (4, 4)), constant_values=254)
    zones[-1] = 205  # unknown, which bars nothing
    return save_map("site", room(78, 198)), save_map("zones", zones, 0.25, (8, 0, 0))


def gap_to_zone(x, y):
    return np.hypot(np.maximum(abs(x - 10) - 1, 0), np.maximum(y - 6, 0))


def test_a_zone_bars_starts_goals_and_routes(zoned):
    env, params = make(zoned[0], keepout=zoned[1])
    assert gap_to_zone(*env.floor.docks.T).min() > 0.3
    steps = jaxwh.rollout(
        WithState(env), params, route_follower(env), KEY, 64, 400, keep_state=True
    )
    x, y = steps.state.robot.x, steps.state.robot.y
    assert gap_to_zone(x, y).min() > 0.3 and (abs(x - 10) < 0.5).any()
    assert steps.info["delivered"].sum() > 60 and not steps.info["collided"].any()
    with pytest.raises(ValueError, match=r"the dock at \(10, 3\) is in a keep-out zone"):
        make(zoned[0], keepout=zoned[1], docks=(10, 3))


def test_a_zone_stops_the_robot_and_no_sensor_shows_it(zoned):
    marks = {"entrance": (7.5, 3), "docks": (18, 3)}
    env, params = jaxwh.make("Warehouse-v0", map=zoned[0], keepout=zoned[1], **marks, **EMPTY)
    bare = dataclasses.replace(env, keepout=None)
    np.testing.assert_equal(*(jax.device_get(x.reset(KEY, params)[0]) for x in (env, bare)))

    played = jaxwh.assess(*make(zoned[0], keepout=zoned[1], **marks), always([1.0] * 2), KEY, 64)
    ends = played.where(played.episodes["hit"] == Hit.KEEPOUT).episodes
    np.testing.assert_allclose(gap_to_zone(ends["final_x"], ends["final_y"]), 0.26, atol=0.045)
    assert 0.2 < played.figures["keepout_collision_rate"].value < 0.5


def test_traffic_knows_no_zones(zoned):
    lanes = [make(zoned[0], keepout=mask)[0].floor.lanes for mask in (zoned[1], None)]
    np.testing.assert_equal(*lanes)


def test_a_mask_that_misses_the_map_draws_a_warning(zoned):
    with pytest.warns(UserWarning, match="covers none of the floor"):
        make(zoned[0], keepout=save_map("far", np.zeros((5, 5)), origin=(90, 0, 0)))
    with pytest.raises(ValueError, match="covers the whole floor"):
        make(zoned[0], keepout=save_map("all", np.zeros((30, 30)), 1.0))


def test_the_preview_shows_the_zones(zoned, jaxwh_says):
    _, out, _ = jaxwh_says("map", zoned[0], "--out", "a.png", "--set", f"keepout={zoned[1]}")
    assert "keepout_cells 1,180" in " ".join(out.split())
    pixels = np.asarray(Image.open("a.png").convert("RGB"))
    assert 0.03 < (pixels == (243, 217, 164)).all(-1).mean() < 12 / 160


@pytest.mark.filterwarnings("ignore:.*grey cells")
def test_the_depots_own_mask():
    env, params = make(sample_path("depot.yaml"), keepout=sample_path("depot_keepout.yaml"))
    zones = (env.keepout.cells == OCCUPIED) & (env.map.cells != OCCUPIED)
    assert (env.floor.barred.blocked & ~env.floor.structure.blocked).sum() == zones.sum()
    column, row = (np.stack([env.floor.trips.x, env.floor.trips.y]) / 0.05).astype(int)
    assert not zones[row, column].any() and follow(env, params).episodes["delivered"].all()
