"""Fit the network that estimates each return's velocity, by regression on simulated scans.

python -m jaxwh.navigation.fit_velocities velocities.npz
"""

import functools
import sys
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxwh.core.registry import make
from jaxwh.core.trees import merge_leading_axes, select
from jaxwh.core.trig import arctan2, sincos
from jaxwh.envs.warehouse.geometry import as_column, into_frame
from jaxwh.envs.warehouse.perception import scan as scans
from jaxwh.envs.warehouse.perception import tracking
from jaxwh.envs.warehouse.world.bodies import boxes, discs
from jaxwh.navigation.limiter import limited
from jaxwh.navigation.magnified import STEPS_PER_MOVE, lidar_ranges
from jaxwh.navigation.random_robots import RandomRobots, RandomRobotState

_EPISODES, _DECISIONS = {"train": 3072, "buildings": 1536}, 28
_WIDTH, _STEPS, _BATCH, _LEARNING_RATE = 48, 40_000, 32, 5e-3
_ON_OBJECT = 0.12  # m; a return this near to a person or a forklift takes its velocity


class Examples(NamedTuple):
    """Scans with their true velocities. Each field has a leading axis of examples."""

    comparison: tracking.Comparison
    scan: Array  # [64]
    velocities: Array  # [2, 64], in m/s in the robot's frame


def episode(env: RandomRobots, params: Any, key: Array) -> tuple[Examples, Array]:
    """Drive erratically towards the goal, and return the examples and whether each is valid."""
    start_key, draw_key, step_key = jax.random.split(key, 3)
    noise, slip, delay, binned = jax.random.uniform(draw_key, (4,))
    params = params.replace(
        lidar_noise=0.03 * noise**2, wheel_slip=0.12 * slip, action_delay=jnp.int32(3 * delay)
    )

    def read(key: Array, state: RandomRobotState) -> Array:
        """Return the scan. Half of the episodes mimic a finer lidar, with each sector's minimum."""
        angles = (scans.ANGLES + scans.SECTOR * np.array([[-0.38], [0.38]], np.float32)).ravel()
        floor = env.env.floors.at(state.layout)
        sides = lidar_ranges(floor, state.env_state, state.setting, angles).reshape(2, -1).min(0)
        ranges = jnp.where(binned < 0.5, jnp.minimum(sides, state.ranges), state.ranges)
        return env.get_obs(state.replace(ranges=ranges), params, key).scan

    def step(carry: Any, keys: Array) -> tuple[Any, Any]:
        state, history, over, first = carry
        model, scan = state.setting.model, read(keys[0], state)
        history = select(first, tracking.History.start(scan, state.velocity), history)
        history, _, comparison = tracking.compare(history, scan, state.velocity, model)
        example = Examples(comparison, scan, _true_velocities(state, scan))
        pace, wobble = jax.random.normal(keys[1], (2,))
        bearing = arctan2(*state.goal[::-1])
        speed = jnp.clip(0.8 + 0.3 * pace - 0.5 * abs(bearing), 0, 1) * model.top_speed
        turn = jnp.clip(1.5 * bearing + 0.5 * wobble, -model.top_turn_rate, model.top_turn_rate)
        command = limited(
            (speed, turn), state.velocity, *scans.end_points(state.ranges, model), model
        )
        state, _, ended, _ = env.advance(keys[2], state, jnp.stack(command), params)
        return (state, history, over | ended, False), (example, ~over & ~first)

    state = env.initial_state(start_key, params)
    start = state, tracking.History.start(state.ranges, state.velocity), False, True
    return jax.lax.scan(step, start, jax.random.split(step_key, (_DECISIONS, 3)))[1]


def _true_velocities(state: RandomRobotState, scan: Array) -> Array:
    setting, robot, people, trucks = state.setting, state.robot, state.pedestrians, state.forklifts
    own = tracking.Pose(robot.x, robot.y, robot.heading)
    x, y = own.outward(*(part / setting.scale for part in scans.end_points(scan, setting.model)))
    on_people, on_trucks = (
        as_column(shapes).gap(x, y) * setting.scale < _ON_OBJECT
        for shapes in (discs(people), boxes(trucks))
    )
    sin, cos = sincos(trucks.heading)
    walking = jnp.stack([people.vx, people.vy]) / jnp.where(setting.is_open, 1, STEPS_PER_MOVE)
    driving = jnp.stack([cos, sin]) * trucks.speed * ~setting.is_open / STEPS_PER_MOVE
    hits = jnp.concatenate([on_people, on_trucks]) & (scan > 0) & (scan < scans.RANGE)
    vx, vy = jnp.hstack([walking, driving]) @ (hits / jnp.maximum(hits.sum(0), 1)) * setting.scale
    return jnp.stack(into_frame(vx, vy, *sincos(robot.heading)[::-1]))


def collect(key: Array) -> Examples:
    """Simulate examples from `key`, in the training halls and buildings."""
    parts = []
    for index, (layouts, count) in enumerate(_EPISODES.items()):
        env, params = make("WarehouseLidar-v0", layouts=layouts, waypoint=1.2, num_forklifts=2)
        play = jax.jit(jax.vmap(functools.partial(episode, RandomRobots(env), params)))
        for keys in jax.random.split(jax.random.fold_in(key, index), (count // 256, 256)):
            examples, valid = merge_leading_axes(jax.device_get(play(keys)))
            parts.append(jax.tree.map(lambda x, valid=valid: x[valid], examples))
    return jax.tree.map(lambda *each: np.concatenate(each), *parts)


def loss(weights: tracking.Weights, examples: Examples) -> Array:
    """Return a robust error, in which near returns and moving ones count for more."""
    estimate = jax.vmap(tracking.velocities, (None, 0, 0))(weights, *examples[:2])
    error = ((jnp.stack(estimate, 1) - examples.velocities) ** 2).sum(1)
    is_moving = (examples.velocities**2).sum(1) > 0.05
    weight = (1 + 2 * is_moving) / (1 + (examples.scan / 5) ** 2)
    return (weight * jnp.sqrt(error + 0.04)).mean()


def fit(key: Array, examples: Examples) -> tracking.Weights:
    """Return weights that are initialised from `key` and fitted to `examples`."""
    depths, context = examples.comparison.depths.shape[-1], examples.comparison.context.shape[-2]
    inputs = {"depths": depths, "distances": depths, "context": context, "hidden": _WIDTH}
    shapes = {name: (size, _WIDTH) for name, size in inputs.items()} | {"output": (_WIDTH, 2)}
    keys = jax.random.split(key, len(shapes) + 1)
    weights = {k: 0.15 * jax.random.normal(keys[i], x) for i, (k, x) in enumerate(shapes.items())}
    weights |= {"bias": jnp.zeros(_WIDTH), "hidden_bias": jnp.zeros(_WIDTH)}
    schedule = optax.cosine_decay_schedule(_LEARNING_RATE, _STEPS)
    optimiser = optax.flatten(optax.adam(schedule))

    @jax.jit
    def optimise(weights: tracking.Weights, examples: Examples, rows: Array) -> tracking.Weights:
        def step(carry: Any, rows: Array) -> tuple[Any, None]:
            weights, state = carry
            gradient = jax.grad(loss)(weights, jax.tree.map(lambda x: x[rows], examples))
            change, state = optimiser.update(gradient, state)
            return (optax.apply_updates(weights, change), state), None

        return jax.lax.scan(step, (weights, optimiser.init(weights)), rows)[0][0]

    rows = jax.random.randint(keys[-1], (_STEPS, _BATCH), 0, len(examples.scan))
    return optimise(weights, examples, rows)


if __name__ == "__main__":
    np.savez(sys.argv[1], allow_pickle=False, **fit(jax.random.key(1), collect(jax.random.key(0))))
