"""The protective stop, under policies that would crash."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import always

import jaxwh
from jaxwh.envs.warehouse.geometry import Disc, Ray, cast_all

KEY = jax.random.key(0)
EMPTY = {"layouts": "fixed", "num_pedestrians": 0, "num_forklifts": 0, "max_steps_in_episode": 500}


def seen(env, params, speed, ahead=np.inf, left=0.0):
    """An observation with one point in it."""
    lidar, scan = env.scanner, np.full(env.num_beams, params.lidar_range, np.float32)
    if ahead < np.inf:
        point = complex(ahead - lidar.x, left - lidar.y)
        scan[abs(np.angle(np.exp(1j * lidar.angles) / point)).argmin()] = abs(point)
    return {"lidar": scan, "wheel_speeds": np.float32([speed, speed])}


@pytest.mark.parametrize(("robot", "action"), [(None, [1.0, 0.9]), ("jackal", [2.0, 0.4])])
def test_a_blind_driver_stops_short_of_everything_fixed(robot, action):
    env, params = jaxwh.make("WarehouseLidar-v0", robot=robot, **EMPTY)
    policy = jaxwh.protective_stop(env, params, always(action))
    steps = jaxwh.rollout(env, params, policy, KEY, 64, 499)
    speed = steps.obs["wheel_speeds"].mean(-1)
    assert not steps.info["collided"].any() and (speed.max(0) > 0.5).mean() > 0.9
    assert (steps.action[..., 0] != action[0]).any(0).mean() > 0.9


def test_it_brakes_at_the_stopping_distance_and_for_nothing_else():
    env, params = jaxwh.make("WarehouseLidar-v0", **EMPTY)

    def brakes(action, *args, period=None, params=params):
        policy = jaxwh.protective_stop(env, params, always(action), period=period)
        return not np.array_equal(policy.act(KEY, (), seen(env, params, *args))[0], action)

    # The radius, the side's margin, a step at 1.5 m/s, braking at 3 m/s^2, and the margin.
    reach = 0.3 + 0.03 + 0.075 + 0.375 + 0.15
    assert brakes([1.0, 1.0], 1.5, reach - 0.01) and not brakes([1.0, 1.0], 1.5, reach + 0.01)
    assert brakes([1.0, 1.0], 1.5, reach + 0.2, period=0.2)
    assert brakes([1.0, 1.0], 1.5, reach + 0.1, params=params.replace(action_delay=2))
    assert not brakes([1.0, 1.0], 1.5, 0.0, 0.35) and not brakes([1.0, 1.0], 1.5, -0.32)
    assert not brakes([-1.0, -1.0], 0.0, 0.31) and not brakes([-1.0, 1.0], 0.0, 0.31)
    assert brakes([1.0, 1.0], 0.0, 1e-3)  # too near to measure


def test_what_is_nearer_than_the_least_range_may_be_touching():
    robot = jaxwh.Robot(radius=0.2, lidar=jaxwh.Lidar(min_range=0.6))
    env, params = jaxwh.make("WarehouseLidar-v0", robot=robot, **EMPTY)
    policy = jaxwh.protective_stop(env, params, always([0.1, 0.1]))
    moves = [policy.act(KEY, (), seen(env, params, 0.0, x))[0].any() for x in (0.6, 0.61)]
    assert moves == [False, True]
    with pytest.raises(ValueError, match="in metres"):
        jaxwh.protective_stop(jaxwh.wrappers.Reciprocal(env, "lidar"), params, policy)


def test_it_never_reverses_where_the_lidar_cannot_see_nor_hides_a_bad_action():
    env, params = jaxwh.make("WarehouseLidar-v0", robot="jackal", **EMPTY)

    def taken(action):
        policy = jaxwh.protective_stop(env, params, always(action))
        return policy.act(KEY, (), seen(env, params, 0.0))[0]

    np.testing.assert_array_equal(taken([-0.5, 1.0]), [0.0, 1.0])
    assert jnp.isnan(taken([-0.5, np.nan])).any()
    with pytest.raises(ValueError, match="lidar on"):
        jaxwh.protective_stop(*jaxwh.make("Warehouse-v0", lidar=False), always([0.0, 0.0]))


def taken(robot, action, *where, speed=0.0, **settings):
    env, params = jaxwh.make("WarehouseLidar-v0", robot=robot, **EMPTY, **settings)
    policy = jaxwh.protective_stop(env, params, always(action), period=0.2)
    return jax.jit(policy.act)(KEY, policy.init(KEY), seen(env, params, speed, *where))[0].tolist()


def test_it_does_not_drive_past_the_edge_of_a_lidar_that_looks_aside():
    def robot(**lidar):
        return jaxwh.Robot(lidar=jaxwh.Lidar(fov=np.pi, **lidar))

    assert taken(robot(yaw=np.radians(60)), [1.0, 1.0]) == [0, 0]
    assert taken(robot(x=0.25), [1.0, 1.0]) == [1, 1]


def test_ground_beyond_the_lidars_range_is_not_known_to_be_free():
    assert taken(None, [1.0, 1.0], speed=1.5, lidar_range=1.0) == [0, 0]


def test_a_standing_robot_goes_slowly_where_full_speed_is_not_safe():
    assert taken("jackal", [2.0, 0.0], 1.0) == [1, 0]


def test_it_drives_a_whole_fleet_through_an_action_delay():
    env, params = jaxwh.make("WarehouseFleet-v0", num_robots=2, action_delay=2, **EMPTY)
    policy = jaxwh.protective_stop(env, params, lambda _, obs: jnp.ones((2, 2)))
    obs = jax.tree.map(lambda *x: np.stack(x), seen(env, params, 1.5), seen(env, params, 1.5, 1.0))
    action, (_, queues) = jax.jit(policy.act)(KEY, policy.init(KEY), obs)
    assert action.tolist() == queues[:, 3:5].tolist() == [[1, 1], [0, 0]]


def player(robot):
    """Gives the stop's last action, after scans of lists of shapes in the robot's own frame."""
    env, params = jaxwh.make("WarehouseLidar-v0", robot=robot, **EMPTY)
    policy = jaxwh.protective_stop(env, params, lambda _, obs: obs["wish"], period=0.2)
    act, memory, lidar = jax.jit(policy.act), policy.init(KEY), env.scanner
    rays = Ray(lidar.x, lidar.y, *lidar.directions)

    def play(scenes, speeds, wishes):
        remembered = memory
        for shapes, speed, wish in zip(scenes, speeds, wishes, strict=True):
            obs = {"lidar": cast_all(shapes, rays, 6.0), "wish": np.float32(wish)}
            taken, remembered = act(
                KEY, remembered, obs | {"wheel_speeds": np.float32([speed] * 2)}
            )
        return taken.tolist()

    return play


def test_it_slows_down_for_a_person_who_walks_by_and_not_for_a_post():
    play = player(jaxwh.Robot(top_turn_rate=2))

    def speed(walking):
        """Driving at 1.5 m/s, with something that ends up 0.9 m ahead and 0.7 m aside."""
        times = 0.2 * np.arange(-4, 1)
        scenes = [[Disc(0.9 - (1.5 + walking) * t, 0.7, 0.25)] for t in times]
        return play(scenes, [1.5] * 5, [[1.5, 0]] * 5)[0]

    assert speed(0.0) == 1.5 and 0.5 <= speed(1.2) < 1.2


def test_a_rectangle_enters_a_gap_narrower_than_its_circle_and_remembers_what_it_has_passed():
    lidar = jaxwh.Lidar(fov=1.5 * np.pi, x=0.3)
    robot = jaxwh.Robot(length=0.8, width=0.4, acceleration=20, top_turn_rate=2, lidar=lidar)
    play = player(robot)
    jambs = [[Disc(0.7 - 0.1 * step, side, 0.1) for side in (-0.4, 0.4)] for step in range(11)]
    wishes = [[0.5, 0]] * 10
    assert all(play(jambs[:n], [0.5] * n, wishes[:n]) == [0.5, 0] for n in (4, 7, 10))
    # The jambs are now beside its tail, where the lidar does not see them.
    assert play(jambs, [0.5] * 10 + [0], [*wishes, [0, 2]]) == [0, 0]
    assert play(jambs[-1:], [0], [[0, 2]]) == [0, 2]
