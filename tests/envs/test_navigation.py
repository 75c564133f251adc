"""The parts around the navigator's network, against closed forms and the plain simulator."""

import hashlib
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from small_run import configured

import jaxwh
from jaxwh.core.errors import InputError
from jaxwh.core.trig import arctan2
from jaxwh.envs.warehouse.geometry import Disc, Ray, Rect, cast_all
from jaxwh.envs.warehouse.perception import scan as scans
from jaxwh.envs.warehouse.perception import tracking
from jaxwh.envs.warehouse.perception.model import RobotModel
from jaxwh.envs.warehouse.sensors.scans import Surroundings
from jaxwh.envs.warehouse.types import DT, RobotState, WarehouseParams
from jaxwh.envs.warehouse.world import drive
from jaxwh.navigation import sampling
from jaxwh.navigation.limiter import limited
from jaxwh.navigation.random_robots import RandomRobots

KEY, ID = jax.random.key(0), "WarehouseLidar-v0"
ROBOTS = [
    jaxwh.Robot(),
    jaxwh.Robot(length=0.9, width=0.6, acceleration=0.6),
    jaxwh.Robot(footprint=[[0.6, 0], [0.3, 0.3], [-0.2, 0.2], [-0.2, -0.25]], top_turn_rate=2),
]


def model_of(robot):
    return RobotModel.of(robot.chassis, robot.lidar, WarehouseParams(**robot.params))


def test_arctan2_is_numpys():
    y, x = np.random.default_rng(0).normal(size=(2, 1000)).astype(np.float32)
    np.testing.assert_allclose(jax.jit(arctan2)(y, x), np.arctan2(y, x), atol=2e-5)


@pytest.mark.parametrize("robot", ROBOTS)
def test_the_model_encloses_the_footprint_and_is_exact_for_discs_and_rectangles(robot):
    x, y = np.random.default_rng(0).uniform(-1.5, 1.5, (2, 500))
    gaps = jax.jit(lambda: (model_of(robot).gap(x, y), robot.chassis.footprint.gap(x, y)))()
    ours, exact = np.maximum(gaps, 0)
    assert (ours <= exact + 1e-6).all()
    assert abs(ours - exact).max() < (0.3 if robot.footprint else 1e-6)


@pytest.mark.parametrize("robot", ROBOTS[1:])
def test_a_ramp_is_the_drive_in_small_steps(robot):
    params, start, aim = WarehouseParams(**robot.params), (0.9, -0.8), (0.2, 1.5)
    times = np.linspace(0, 0.7, 701, dtype=np.float32)
    action = drive.as_action(*aim, robot.chassis, params)
    wheels = drive.accelerated(
        drive.wheel_speeds(*start, params), action, times, robot.chassis, params
    )
    speeds = np.array(drive.velocity(*wheels, params))
    expected = speeds[:, -1], np.trapezoid(speeds, times)
    np.testing.assert_allclose(model_of(robot).ramp(start, aim, 0.7), expected, atol=1e-4)


def test_the_standard_scan_has_the_nearest_return_of_each_sector_that_is_in_view():
    rng, angles = np.random.default_rng(0), np.linspace(-math.pi, math.pi, 301)[1:]
    ranges, measured = rng.uniform(1, 5.5, 300), abs(angles) < 2
    scan = jax.jit(lambda: scans.standard_scan(Surroundings(angles, ranges, measured, 0), 5.0))()
    sector = np.round(angles / scans.SECTOR).astype(int) + 32
    ranges = np.where(ranges < 5, ranges, scans.RANGE)
    expected = [min(ranges[measured & (sector == i)], default=-1) for i in range(64)]
    np.testing.assert_allclose(scan, expected, rtol=1e-6)


def test_a_walkers_velocity_is_told_from_the_motion_of_a_turning_robot():
    model, velocity = model_of(ROBOTS[0]), (1.0, 0.8)

    def scan_at(seconds, walking):
        heading = velocity[1] * seconds
        x, y = jnp.sin(heading) / velocity[1], (1 - jnp.cos(heading)) / velocity[1]
        ray = Ray(x, y, jnp.cos(scans.ANGLES + heading), jnp.sin(scans.ANGLES + heading))
        person = Disc(1.5 + walking[0] * seconds, 0.6 + walking[1] * seconds, 0.22)
        return cast_all([person], ray, Rect(0.0, 0.0, 4.0, 2.5).span(ray)[1]), person.cast(ray) < 9

    def estimate(walking):
        def step(history, seconds):
            scan, on_person = scan_at(seconds, walking)
            history, _, comparison = tracking.compare(history, scan, velocity, model)
            flow = tracking.velocities(tracking.shipped_weights(), comparison, scan)
            return history, (jnp.stack(flow, -1), on_person)

        start = tracking.History.start(scan_at(-0.8, walking)[0], velocity)
        return jax.tree.map(lambda x: x[-1], jax.lax.scan(step, start, 0.2 * jnp.arange(-3, 1))[1])

    walks = np.float32([(0, 0), (-1.2, 0), (1, 0), (0, 1.2), (0.6, -0.9)])
    for walking, flow, on_person in zip(walks, *jax.jit(jax.vmap(estimate))(walks), strict=True):
        assert np.linalg.norm(flow[on_person].mean(0) - walking) < 0.4
        assert np.linalg.norm(flow[~on_person], axis=-1).mean() < 0.05


def test_the_velocity_estimator_is_the_one_that_earlier_runs_were_trained_with():
    assert hashlib.sha256(tracking.WEIGHTS_FILE.read_bytes()).hexdigest()[:16] == "24b59316153c1521"


@pytest.mark.parametrize("robot", ROBOTS[1:])
def test_a_limited_robot_that_charges_at_random_touches_no_point(robot):
    model, params = model_of(robot), WarehouseParams(**robot.params)

    def episode(key):
        bearing, away = jax.random.uniform(key, (2, 64))
        x, y = ((0.8 + 5 * away) * f(math.tau * bearing) for f in (jnp.cos, jnp.sin))

        def decide(state, key):
            speed, turn = jax.random.uniform(key, (2,))
            velocity = drive.velocity(state.left_speed, state.right_speed, params)
            seen = tracking.Pose(state.x, state.y, state.heading).inward(x, y)
            command = limited((1.2 * speed, 2 * turn - 1), velocity, *seen, model)
            action = drive.as_action(*command, robot.chassis, params)

            def move(state, _):
                state = drive.drive(state, action, params, chassis=robot.chassis)
                return state, (robot.chassis.body(state).gap(x, y).min(), drive.speed(state) * DT)

            return jax.lax.scan(move, state, length=4)

        gaps, metres = jax.lax.scan(decide, RobotState(*jnp.zeros(5)), jax.random.split(key, 40))[1]
        return gaps.min(), metres.sum()

    gaps, metres = jax.jit(jax.vmap(episode))(jax.random.split(KEY, 16))
    assert gaps.min() > 0 and np.median(gaps) < 0.25 and np.median(metres) > 0.5


def test_random_robots_fill_the_range_that_is_accepted():
    model, view = jax.jit(jax.vmap(sampling.random_robot))(jax.random.split(KEY, 4000))
    lows = model.top_speed, model.top_turn_rate, model.acceleration, model.lidar_range, view
    np.testing.assert_allclose([x.min() for x in lows], [0.2, 0.5, 0.4, 3, math.pi], rtol=0.05)
    sizes = np.array([model.front + model.back, 2 * model.half_width])
    np.testing.assert_allclose([sizes.min(1), sizes.max(1)], [[0.2, 0.2], [1.3, 0.95]], rtol=0.03)


@pytest.mark.slow
def test_the_training_world_is_the_warehouse_magnified():
    env = RandomRobots(jaxwh.make(ID, layouts="fixed", waypoint=1.2)[0])
    params = env.default_params

    def episode(key):
        start = env.initial_state(key, params)
        setting = start.setting._replace(model=start.setting.model._replace(lidar_x=0, lidar_y=0))
        state = env.advance(key, start.replace(setting=setting), jnp.array([9.0, 0]), params)[0]
        exact = env.env.get_obs(state.env_state, params.replace(lidar_range=99.0))
        metres = jnp.hypot(state.robot.x - start.robot.x, state.robot.y - start.robot.y)
        return setting, state.ranges, exact["lidar"], metres

    setting, ours, exact, metres = jax.jit(jax.vmap(episode))(jax.random.split(KEY, 16))
    walled = ~setting.is_open
    expected = np.minimum(exact * setting.scale[:, None], scans.RANGE)
    np.testing.assert_allclose(ours[walled], expected[walled], atol=1e-3)
    assert 0 < setting.is_open.sum() < 16 and (ours[~walled] == scans.RANGE).mean() > 0.3
    # Four steps from rest at full acceleration, which cover 1 + 2 + 3 + 4 increments.
    np.testing.assert_allclose(
        metres * setting.scale, 10 * setting.model.acceleration * DT**2, 1e-2
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"aids.action_repeat": 2}, "needs aids.action_repeat=4"),
        ({"aids.any_robot": False}, "needs aids.any_robot"),
        ({"aids.features": True}, "features of its own"),
        ({"waypoint": 0}, "one robot and a waypoint"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        configured(ID, preset="navigator", **settings, **{"aids.mix": ""}).trainer()
