"""The MPPI baseline: its parts against independent references, and the whole in an episode."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shapely
from scipy import ndimage, signal

import jaxwh
from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.baselines import MPPISettings, mppi_planner
from jaxwh.envs.warehouse.baselines.mppi import path
from jaxwh.envs.warehouse.baselines.mppi.controller import smoothed
from jaxwh.envs.warehouse.baselines.mppi.costmap import Costmap, Marks, covering_discs
from jaxwh.envs.warehouse.baselines.mppi.motion import Motion
from jaxwh.envs.warehouse.sensors import Lidar
from jaxwh.envs.warehouse.types import RobotState, WarehouseParams
from jaxwh.envs.warehouse.world.chassis import Chassis
from jaxwh.runs.baselines import baseline

PARAMS = WarehouseParams()
RNG = np.random.default_rng(0)


def at(x, y, heading=0.0):
    return RobotState(*np.float32([x, y, heading, 0, 0]))


def test_the_clearance_is_the_distance_transform():
    costmap, occupied = Costmap(Lidar(), 0.1, 16, 6, 1), RNG.random((32, 32)) < 0.01
    marks = Marks(occupied, np.zeros(2, np.int32))
    metres = jax.jit(lambda: costmap.clearance(marks, at(0, 0)).metres)()
    exact = np.minimum(ndimage.distance_transform_edt(~occupied), 6) * 0.1
    np.testing.assert_allclose(metres, exact, atol=1e-6)


def test_a_mark_stays_in_place_until_the_lidar_sees_through_it():
    costmap = Costmap(Lidar(num_beams=33, fov=np.pi), 0.1, 24, 2, 6)
    update = jax.jit(lambda marks, robot, scan: costmap.updated(marks, robot, scan, PARAMS))
    nothing = np.full(33, 6, np.float32)

    def marked(marks):
        return (np.argwhere(marks.occupied) - 24 + np.asarray(marks.centre)).tolist()

    marks = update(
        costmap.empty(), at(5.05, 3.05, np.pi / 2), np.where(np.arange(33) == 16, 2, nothing)
    )
    assert marked(marks) == [[50, 50]]
    marks = update(marks, at(5.35, 3.45, -np.pi / 2), nothing)  # it is now in the blind half
    assert marked(marks) == [[50, 50]]
    assert [50, 50] in marked(update(marks, at(5.35, 3.45, 1.0), nothing / 6))  # and now hidden
    assert marked(update(marks, at(5.35, 3.45, 1.0), nothing)) == []


@pytest.mark.parametrize(
    "chassis",
    [
        Chassis((0.45, 0.3)),
        Chassis((0.65, 0.15)),
        Chassis.around(((0.7, 0.0), (0.3, 0.3), (-0.1, 0.3), (-0.1, -0.3), (0.3, -0.3))),
    ],
)
def test_the_discs_cover_the_outline_closely(chassis):
    body = shapely.Polygon(chassis.outline)
    discs = [shapely.Point(x, y).buffer(radius) for x, y, radius in covering_discs(chassis)]
    assert shapely.union_all(discs).buffer(0.03).contains(body.exterior)
    assert body.buffer(0.081).contains(shapely.union_all(discs))


def test_the_filter_is_savitzky_and_golays():
    values = RNG.normal(size=(2, 24)).astype(np.float32)
    expected = signal.savgol_filter(values, 9, 2, mode="nearest")[:, 4:]
    np.testing.assert_allclose(jax.jit(smoothed)(values[:, 4:], values[:, :4]), expected, atol=1e-5)


def test_the_path_starts_beside_the_robot_and_ends_at_the_goal():
    route = np.stack([np.minimum(np.arange(12) * 0.2, 1.9), np.ones(12)], 1, dtype=np.float32)
    ahead = jax.jit(lambda: path.pruned(route, at(0.73, 0.5), 1.5, 32))()
    np.testing.assert_allclose(ahead.x[:20], np.arange(20) * 0.05, atol=1e-5)
    np.testing.assert_allclose([ahead.x[-1], ahead.y[-1], ahead.to_go], [1.17, 0.5, 1.17], 1e-5)


def test_the_controls_keep_each_wheel_within_its_limits():
    wanted = np.float32(RNG.normal(size=(2, 4)) * 4).repeat(15, 1)
    speed, turn = jax.jit(Motion(Chassis(), PARAMS, 0.1).feasible)(wanted, jnp.zeros(2))
    wheels = np.asarray(speed) + np.outer([-0.25, 0.25], turn)
    assert abs(wheels).max() == pytest.approx(1.5, 1e-5) and min(np.asarray(speed)) > -0.50001
    assert abs(np.diff(wheels, prepend=0)).max() == pytest.approx(0.3, 1e-5)


def test_it_finds_the_gap_that_the_route_does_not_know_of():
    cast = {"num_pedestrians": 4, "num_forklifts": 1, "only_layout": 2}
    env, params = jaxwh.make("WarehouseLidar-v0", layouts="scenarios", **cast)
    knowing, _ = baseline("baseline:mppi", env, params)
    # The default margins are tuned for wide aisles, and leave it little room in this gap.
    margins = {"footprint_padding": 0.08, "cost_weight": 3.81}
    policy = mppi_planner(env, params, MPPISettings(batch_size=512, **margins))
    assert jaxwh.evaluate(knowing, params, policy, jax.random.key(0), 3)["delivery_rate"] == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"temperature": 0}, "temperature must be"),
        ({"batch_size": 1.5}, "batch_size"),
        ({"model_dt": 0.07}, "multiple of the env's 0.05 s"),
        ({"inflation_margin": 3, "resolution": 0.02}, "too large for a resolution"),
    ],
)
def test_bad_settings_are_refused(changes, message):
    env, params = jaxwh.make("WarehouseLidar-v0", layouts="fixed")
    with pytest.raises(InputError, match=message):
        mppi_planner(env, params, MPPISettings(**changes))
