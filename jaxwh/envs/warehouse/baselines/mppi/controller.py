"""The MPPI controller: its recurrent state, and the update of its control sequence."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxwh.core import random
from jaxwh.core.agents import agent_shape
from jaxwh.core.errors import InputError
from jaxwh.core.fusion import VECTOR_LANES, compute_once
from jaxwh.core.platforms import by_platform
from jaxwh.core.policy import MemoryPolicy
from jaxwh.envs.warehouse.baselines.driving import read_state
from jaxwh.envs.warehouse.baselines.mppi import path
from jaxwh.envs.warehouse.baselines.mppi.costmap import Costmap, Marks, covering_discs
from jaxwh.envs.warehouse.baselines.mppi.critics import Critics
from jaxwh.envs.warehouse.baselines.mppi.motion import Motion
from jaxwh.envs.warehouse.baselines.mppi.settings import MPPISettings
from jaxwh.envs.warehouse.floors.floor_set import FloorSet
from jaxwh.envs.warehouse.geometry import Disc
from jaxwh.envs.warehouse.safety.field import task_with_lidar
from jaxwh.envs.warehouse.types import RobotState, WarehouseParams
from jaxwh.envs.warehouse.world import drive

# Savitzky and Golay's quadratic filter over nine points.
_FILTER = np.array([-21, 14, 39, 54, 59, 54, 39, 14, -21], np.float32) / 231
_HISTORY = len(_FILTER) // 2
_MOST_REACH = 127  # cells, so that sums of two squared distances fit in an int16
_AT_ONCE = 256  # the number of episodes that an accelerator plans in one batch


def mppi_planner(
    env: Any, params: WarehouseParams | None = None, settings: MPPISettings | None = None
) -> MemoryPolicy:
    """Make a policy that works like Nav2's MPPI controller.

    It builds a local costmap from the lidar, and follows the route by sampling trajectories within
    the robot's limits. It reads its pose and the route from the state, so run it in
    `jaxwh.wrappers.WithState(env)`. It reads neither the traffic nor the map's obstacles.

    Args:
        env: a warehouse environment with one robot and a lidar.
        params: its params, by default `env.default_params`. They must not be traced.
        settings: the controller's settings, by default `MPPISettings()`.

    Returns:
        A recurrent policy, whose action is [2].
    """
    if agent_shape(env):
        raise InputError("the MPPI planner drives one robot; for a fleet, use orca_planner")
    settings = MPPISettings() if settings is None else settings
    settings.check()
    model = _Model.of(env, env.default_params if params is None else params, settings)
    # As in Nav2, the noise is not sampled again for each decision. Each episode starts at its own
    # random rows of this one table.
    noise = np.random.RandomState(0).standard_normal((2, settings.time_steps, settings.batch_size))
    return _Controller(settings, jnp.asarray(noise, jnp.float32), model)


def smoothed(controls: Array, history: Array) -> Array:
    """Filter `controls` [2, steps], which follow the commands in `history` [2, 4]."""
    padded = jnp.concatenate([history, controls, jnp.repeat(controls[:, -1:], _HISTORY, 1)], 1)
    padded, steps = compute_once(padded), controls.shape[1]
    return jnp.asarray(sum(share * padded[:, i : i + steps] for i, share in enumerate(_FILTER)))


class _Memory(NamedTuple):
    steps: Array  # env steps since the episode began
    first_rows: Array  # int32 [2], where this episode starts in the noise table
    controls: Array  # [2, time_steps]: m/s and rad/s, from the next decision on
    history: Array  # [2, _HISTORY]: the latest commands, the oldest first
    marks: Marks
    route: Array  # from `path.plan`


class _Inputs(NamedTuple):
    """Everything that the controller reads from the state and the observation."""

    robot: RobotState
    scan: Array
    layout: Array  # used only to plan the route
    dock: Array


@dataclasses.dataclass(frozen=True, eq=False)
class _Model:
    """The values that are static when the controller is compiled."""

    floors: FloorSet
    motion: Motion
    costmap: Costmap
    discs: tuple[Disc, ...]
    held_steps: int  # env steps from one decision to the next
    horizon: float  # the length of a trajectory at top speed, in m
    path_points: int
    plan_points: int

    @classmethod
    def of(cls, env: Any, params: Any, settings: MPPISettings) -> "_Model":
        bare = task_with_lidar(env, "the MPPI planner")
        dt, cell, step = settings.model_dt, settings.resolution, env.step_seconds(params)
        if not math.isclose(held := dt / step, round(held), rel_tol=1e-6):
            raise InputError(f"model_dt must be a multiple of the env's {step:g} s, not {dt:g}")
        discs = covering_discs(bare.chassis)
        top = float(max(params.top_speed, params.reverse_speed))
        horizon = top * dt * settings.time_steps
        radii = discs[0].radius + settings.inflation_margin, *(disc.radius for disc in discs)
        reach = math.ceil((max(radii) + settings.footprint_padding) / cell) + 1
        if reach > _MOST_REACH:
            raise InputError(f"inflation_margin is too large for a resolution of {cell:g} m")
        mount = math.hypot(bare.scanner.x, bare.scanner.y)
        half = min(horizon + mount + bare.chassis.radius, float(params.lidar_range))
        costmap = Costmap(
            bare.scanner,
            cell,
            VECTOR_LANES * math.ceil(half / cell / VECTOR_LANES),  # rows of whole SIMD vectors
            reach,
            math.ceil((top * dt + 2 * mount) / cell) + 1,
        )
        pruned = settings.lookahead * horizon
        planned = max(pruned, settings.goal_threshold) + top * (settings.replan_seconds + dt)
        points = math.ceil(pruned / path.SPACING) + 1, math.ceil(planned / path.STRIDE) + 3
        motion = Motion(bare.chassis, params, dt)
        return cls(bare.floors, motion, costmap, discs, round(held), horizon, *points)


class _Controller(struct.PyTreeNode):
    """The MPPI policy. The critics' weights are traced, so tuning them needs no recompilation."""

    settings: MPPISettings
    noise: Array  # [2, time_steps, batch_size], standard normal
    model: _Model = struct.field(pytree_node=False)

    def init(self, key: Array) -> _Memory:
        steps = self.settings.time_steps
        return _Memory(
            jnp.int32(0),
            (jnp.stack(random.uniforms(key, 2)) * steps).astype(jnp.int32),
            jnp.zeros((2, steps), jnp.float32),
            jnp.zeros((2, _HISTORY), jnp.float32),
            self.model.costmap.empty(),
            jnp.zeros((self.model.plan_points, 2), jnp.float32),
        )

    def act(self, key: Array, memory: _Memory, obs: dict[str, Any]) -> tuple[Array, _Memory]:
        state, motion = read_state(obs, "MPPI planner"), self.model.motion
        inputs = _Inputs(state.robot, obs["obs"]["lidar"], state.layout, state.dock)
        memory = _in_turn(_Controller._step)(self, memory, inputs)
        speed, turn = memory.history[:, -1]
        space = drive.action_space(motion.chassis, motion.params)
        action = drive.as_action(speed, turn, motion.chassis, motion.params)
        return jnp.clip(action, space.low, space.high), memory

    def _step(self, memory: _Memory, inputs: _Inputs) -> _Memory:
        due = memory.steps % self.model.held_steps == 0
        after: _Memory = jax.lax.cond(due, self._decide, lambda same, _: same, memory, inputs)
        return after._replace(steps=memory.steps + 1)

    def _decide(self, memory: _Memory, inputs: _Inputs) -> _Memory:
        settings, model, robot = self.settings, self.model, inputs.robot
        motion, steps = model.motion.stopping_within(settings.braking_seconds), settings.time_steps
        every = jnp.maximum(jnp.rint(settings.replan_seconds / motion.dt), 1).astype(jnp.int32)
        route = jax.lax.cond(
            memory.steps // model.held_steps % every == 0,
            lambda: path.plan(
                model.floors.at(inputs.layout), inputs.dock, robot, len(memory.route)
            ),
            lambda: memory.route,
        )
        ahead = path.pruned(route, robot, settings.lookahead * model.horizon, model.path_points)
        marks = model.costmap.updated(memory.marks, robot, inputs.scan, motion.params)
        critics = Critics(
            settings, motion, model.discs, model.costmap.clearance(marks, robot), ahead
        )

        std = jnp.stack([settings.vx_std * motion.params.top_speed, settings.wz_std])
        rows = (memory.first_rows[:, None] + jnp.arange(steps)) % steps
        prices = settings.gamma * memory.controls / jnp.maximum(std, 1e-6)[:, None]
        std, rows, prices = compute_once((std, rows, prices))

        def sample(step: Array) -> tuple[Array, Array, Array]:
            noise = [self.noise[i, rows[i, step]] for i in (0, 1)]
            speed, turn = (memory.controls[i, step] + std[i] * noise[i] for i in (0, 1))
            return speed, turn, prices[0, step] * noise[0] + prices[1, step] * noise[1]

        velocity = jnp.stack(drive.velocity(robot.left_speed, robot.right_speed, motion.params))
        cost, collides = critics.score(sample, velocity, robot.heading)
        weights = compute_once(jnp.exp((cost.min() - cost) / settings.temperature))
        mean = (self.noise.reshape(2 * steps, -1) @ weights).reshape(2, steps) / weights.sum()
        controls = memory.controls + std[:, None] * jnp.take_along_axis(mean, rows, 1)
        # If every sample collides, the robot brakes and the search starts again from there.
        controls = jnp.where(collides.all(), 0.0, smoothed(controls, memory.history))
        controls = motion.feasible(controls, velocity)
        return memory._replace(
            controls=jnp.concatenate([controls[:, 1:], controls[:, -1:]], 1),
            history=jnp.concatenate([memory.history[:, 1:], controls[:, :1]], 1),
            marks=marks,
            route=route,
        )


def _in_turn(function: Callable[..., _Memory]) -> Callable[..., _Memory]:
    """Make `vmap` run `function` sequentially over episodes, or in batches on an accelerator.

    Memory use then does not grow with the number of episodes. On a CPU, one episode's samples also
    fit in the cache, and a branch that is not taken costs nothing.
    """
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    def rule(size: int, batched: Any, *args: Any) -> Any:
        (leaves, structure), flags = jax.tree.flatten(args), jax.tree.leaves(batched)

        def one(own: list[Any]) -> _Memory:
            merged = [x if flag else leaf for x, leaf, flag in zip(own, leaves, flags, strict=True)]
            return function(*jax.tree.unflatten(structure, merged))

        one = jax.jit(one)  # so that it is traced once for both platforms
        result = by_platform(
            [leaf if flag else None for leaf, flag in zip(leaves, flags, strict=True)],
            cpu=lambda each: jax.lax.map(one, each),
            accelerator=lambda each: jax.lax.map(one, each, batch_size=min(size, _AT_ONCE)),
        )
        return result, jax.tree.map(lambda _: True, result)

    return wrapped
