"""For random robots under random and hostile policies, the stop allows no contact with anything
fixed. The world is a few shapes, so that each robot compiles quickly."""

import dataclasses
import math
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxwh
from jaxwh.envs.warehouse.geometry import Disc, OrientedBox
from jaxwh.envs.warehouse.types import DT, RobotState
from jaxwh.envs.warehouse.world import drive

EPISODES, DECISIONS, SHAPES = 60, 150, 10


def random_robot(seed):
    """Seeds go through discs and rectangles, both drives, and full and partial fields of view."""
    rng = np.random.default_rng(seed)
    length, width = rng.uniform(0.4, 1.2), rng.uniform(0.35, 0.8)
    body = {"radius": width / 2} if seed % 3 == 2 else {"length": length, "width": width}
    x, y = rng.uniform(-0.3, 0.3, 2) * [body.get("length", width), width]
    view = {"yaw": rng.uniform(-math.pi, math.pi)}
    if seed % 4 in (1, 2):
        view = {"yaw": rng.uniform(-0.2, 0.2), "fov": rng.uniform(1.4, 1.7) * math.pi}
    lidar = jaxwh.Lidar(
        num_beams=int(rng.integers(48, 100)),
        rays_per_beam=int(rng.choice([1, 4])),
        x=x,
        y=y,
        min_range=rng.uniform(0, 0.1),
        max_range=rng.uniform(2, 8),
        **view,
    )
    motion = {"top_speed": rng.uniform(0.5, 2), "acceleration": 0.4 * 40 ** (rng.random() ** 2)}
    if seed % 2:
        motion |= {"top_turn_rate": rng.uniform(1, 4), "turn_acceleration": 25 ** rng.random()}
    timing = int(rng.choice([1, 2, 4, 6])), int(rng.choice([0, 0, 2, 5]))
    return jaxwh.Robot(lidar=lidar, **body, **motion), *timing


def random_polygon(seed):
    """`random_robot` with another footprint: a triangle, a rectangle or a pentagon, off centre."""
    robot, *timing = random_robot(seed)
    rng, count = np.random.default_rng([seed, 1]), 3 + seed % 3
    angles = (np.arange(count) + rng.uniform(0, 0.3, count)) * math.tau / count
    outline = np.transpose([np.cos(angles), np.sin(angles)])
    if count == 4:
        outline = 0.8 * np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
    outline = outline * rng.uniform([0.3, 0.25], [0.6, 0.4])
    axle, mount = (rng.uniform(0, 0.6) * outline[rng.integers(count)] for _ in range(2))
    lidar = dataclasses.replace(robot.lidar, x=(mount - axle)[0], y=(mount - axle)[1])
    sizes = dict.fromkeys(("radius", "length", "width"))
    return dataclasses.replace(robot, **sizes, footprint=outline - axle, lidar=lidar), *timing


def random_world(key, clear):
    """Boxes and pillars in a ring, none within `clear` metres of the origin, inside four walls."""
    bearing, away, turn, long, wide = jax.random.uniform(key, (5, SHAPES))
    long, wide, turn = 0.4 + 0.8 * long, 0.3 + 0.2 * wide, math.tau * turn
    away = clear + jnp.hypot(long, wide) + 2.5 * away
    x, y = away * jnp.cos(math.tau * bearing), away * jnp.sin(math.tau * bearing)
    boxes = [x, y, jnp.cos(turn), jnp.sin(turn), long, wide]
    walls = np.float32(
        [(5.5 * c, 5.5 * s, c, s, 1, 9) for c, s in [(1, 0), (0, 1), (-1, 0), (0, -1)]]
    )
    boxes = (jnp.append(part[2:], wall) for part, wall in zip(boxes, walls.T, strict=True))
    return OrientedBox(*boxes), Disc(x[:2], y[:2], wide[:2])


def play(robot, held, delay, guarded=True):
    """For each episode, whether the robot touched anything, and the metres that it drove."""
    empty = {"layouts": "fixed", "num_pedestrians": 0, "num_forklifts": 0}
    env, params = jaxwh.make("WarehouseLidar-v0", robot=robot, action_delay=delay, **empty)
    chassis, lidar, space = env.chassis, env.scanner, env.action_space(params)
    policy = jaxwh.protective_stop(
        env, params, lambda _, obs: obs["wish"], period=held * DT, slow_down=False
    )

    def wish(kind, key, time, scan):
        """Random at two rates, at full power, or aimed at the nearest thing: ahead, sidelong or
        with the tail."""
        lasting = jnp.array([1, 8, 3, 15, 15, 15])[kind]
        draw = jax.random.uniform(jax.random.fold_in(key, time // lasting), (2,))
        share = jnp.where(kind == 2, draw.round(), draw)
        bearing = jnp.asarray(lidar.angles)[scan.argmin()] + jnp.array([0, 0, 0, 0, 1, 3])[kind]
        speed = jnp.where(kind == 5, -1, 1) * draw[0] * params.top_speed
        aimed = drive.as_action(speed, 4 * jnp.sin(bearing), chassis, params)
        action = jnp.where(kind < 3, space.low + share * (space.high - space.low), aimed)
        return jnp.clip(action, space.low, space.high)

    def episode(key, kind):
        shapes = random_world(key, chassis.radius + 0.05)

        def cast(ray, limit):
            each = [jax.tree.map(lambda x: x[:, None], x).cast(ray).min(0) for x in shapes]
            return jnp.clip(jnp.minimum(*each), 0, limit)

        def move(state, action):
            after = drive.drive(state, action, params, chassis=chassis)
            touched = sum(x.touches(chassis.body(after)).sum() for x in shapes)
            return after, (touched, abs(drive.speed(after)) * DT)

        def decide(carry, time):
            state, memory, queue = carry
            obs = lidar.read(None, state, SimpleNamespace(cast=cast), params)
            obs["wheel_speeds"] = jnp.stack([state.left_speed, state.right_speed])
            action = obs["wish"] = wish(kind, key, time, obs["lidar"])
            if guarded:
                action, memory = policy.act(key, memory, obs)
            queue = jnp.concatenate([queue, jnp.tile(action, (held, 1))])
            state, results = jax.lax.scan(move, state, queue[:held])
            return (state, memory, queue[held:]), results

        start = RobotState(*jnp.zeros(5)), policy.init(key), jnp.zeros((delay, 2))
        touched, metres = jax.lax.scan(decide, start, jnp.arange(DECISIONS))[1]
        return touched.any(), metres.sum()

    keys = jax.random.split(jax.random.key(0), EPISODES)
    return jax.device_get(jax.jit(jax.vmap(episode))(keys, np.arange(EPISODES) % 6))


HEAVY = jaxwh.Robot(
    length=0.9, width=0.6, reverse_speed=0.3, acceleration=0.6, lidar=jaxwh.Lidar(rays_per_beam=4)
)


def check(robot, held, delay):
    touched, metres = play(robot, held, delay)
    assert not touched.any(), f"episodes {np.flatnonzero(touched)}"
    assert np.median(metres) > 0.5, "a stop that never lets the robot move would pass too"


def test_a_heavy_rectangle_touches_nothing_under_the_stop_and_much_without_it():
    check(HEAVY, 4, 0)
    assert play(HEAVY, 4, 0, guarded=False)[0].mean() > 0.5


@pytest.mark.parametrize("seed", range(1, 3))
def test_a_random_robot_touches_nothing(seed):
    check(*random_robot(seed))


@pytest.mark.parametrize("seed", range(3, 10))
def test_more_random_robots_touch_nothing(seed):
    check(*random_robot(seed))


@pytest.mark.slow
def test_a_random_triangle_touches_nothing():
    check(*random_polygon(27))


@pytest.mark.slow
def test_a_long_tail_does_not_swing_into_the_shadow_behind_an_obstacle():
    lidar = jaxwh.Lidar(x=0.5)
    check(jaxwh.Robot(length=1.3, width=0.35, top_speed=1.8, acceleration=6, lidar=lidar), 4, 3)
