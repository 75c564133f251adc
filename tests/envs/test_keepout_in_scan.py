"""The option `keepout_in_scan`, with which a lidar takes keep-out zones for walls."""

import dataclasses
import math

import jax
import numpy as np
import pytest
from map_samples import brute_cast, save_map
from own_parts import Whisker

import jaxwh
from jaxwh.core.errors import InputError

KEY = jax.random.key(0)
EMPTY = {"num_pedestrians": 0, "num_forklifts": 0, "keepout_in_scan": True}
ROOM = np.pad(np.full((48, 78), 254), 1)  # 8 x 5 m
WALLED = ROOM.copy()
WALLED[:30, 35:45] = 0


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder of two rooms. In the second, a mask bars the cells that `WALLED` blocks."""
    folder = tmp_path_factory.mktemp("site")
    save_map(folder / "annex", np.pad(np.full((58, 78), 254), 1))
    save_map(folder / "hall", ROOM)
    save_map(folder / "hall_keepout", np.zeros((6, 2)), 0.5, (3.5, 0, 0))
    return folder


def hall(site, env_id, **settings):
    masked = {"map": site / "hall.yaml", "keepout": site / "hall_keepout.yaml"}
    return jaxwh.make(env_id, **masked | EMPTY | settings)


def beside_the_zone(env, params):
    """A state with the robot 0.35 m from the zone and facing it. No reset is compiled."""
    shapes = jax.eval_shape(env.reset, KEY, params)[1]
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    state = state.replace(layout=state.layout + len(env.floors) - 1)
    if not env.agent_shape:
        return state.replace(robot=state.robot.replace(x=3.15, y=2.02, heading=0.1))
    x, y, heading = np.float32([[3.15, 7], [2.02, 1], [0.1, 0]])
    return state.replace(robots=state.robots.replace(x=x, y=y, heading=heading))


def observed(env, params):
    return jax.jit(lambda state: env.get_obs(state, params))(beside_the_zone(env, params))


def expected(angles, mount):
    x, y = 3.15 + mount * math.cos(0.1), 2.02 + mount * math.sin(0.1)
    return np.minimum(0.1 * brute_cast(WALLED == 0, 10 * x, 10 * y, angles + 0.1), 6)


def test_on_one_of_several_maps_the_lidar_sees_a_zone_and_other_sensors_do_not(site):
    robot = jaxwh.Robot(lidar=jaxwh.Lidar(16, x=0.28, min_range=0.1))
    settings = {"map": site, "robot": robot, "extra_sensors": Whisker()}
    env, params = jaxwh.make("WarehouseLidar-v0", **settings, **EMPTY)
    obs, ranges = observed(env, params), expected(env.scanner.angles, 0.28)
    assert ranges.min() < 0.1 and obs["whisker"].min() > 1
    np.testing.assert_allclose(obs["lidar"], np.maximum(ranges, 0.1), atol=1e-4)


def test_a_fleets_merged_lidars_see_a_zone(site):
    lidars = [jaxwh.Lidar(16, fov=4.0, x=x, yaw=yaw) for x, yaw in ((0.2, 0), (-0.2, math.pi))]
    env, params = hall(site, "WarehouseFleet-v0", robot=jaxwh.Robot(lidars=lidars), num_robots=2)
    scans = observed(env, params)["lidar"]
    # The first robot has the zone ahead, at x = 3.5. The second has it behind, at x = 4.5.
    np.testing.assert_allclose([scans[0, 8], scans[1, 0]], [0.35, 2.5], atol=0.02)


def test_without_a_mask_the_program_is_the_same_and_the_camera_never_changes(site):
    def program(env, params, keepout_in_scan):
        env = dataclasses.replace(env, keepout_in_scan=keepout_in_scan)
        state = beside_the_zone(env, params)
        return jax.jit(lambda state: env.get_obs(state, params)).lower(state).as_text()

    for made in (
        hall(site, "WarehouseLidar-v0", keepout=None),
        hall(site, "Warehouse-v0", lidar=False),
    ):
        assert program(*made, True) == program(*made, False)


def test_the_option_is_a_switch():
    with pytest.raises(InputError, match="keepout_in_scan must be True or False"):
        jaxwh.make("WarehouseLidar-v0", keepout_in_scan="depot_keepout.yaml")
