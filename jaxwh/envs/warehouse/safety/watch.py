"""Track moving people and out-of-view obstacles from scan to scan, for the protective stop."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.trees import as_32_bit, select
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import FAR
from jaxwh.envs.warehouse.perception import scan as scans
from jaxwh.envs.warehouse.perception import tracking
from jaxwh.envs.warehouse.perception.model import Pair, RobotModel
from jaxwh.envs.warehouse.perception.people import speed_near_people
from jaxwh.envs.warehouse.perception.tracking import History, Pose
from jaxwh.envs.warehouse.sensors.scans import Surroundings, off_axis
from jaxwh.envs.warehouse.types import DT

_NEIGHBOURHOOD = 1.3 * scans.SECTOR  # rad around a direction, in which an obstacle blocks it


class _People(NamedTuple):
    history: History
    calls: Array  # the number of calls since a scan was last added to the history
    speed_limit: Array


class _Obstacles(NamedTuple):
    x: Array  # [64], the nearest in each sector, in the robot's frame
    y: Array
    motion: Pose  # the robot's expected motion until the next decision
    velocity: Pair  # its expected velocity at the next decision


class Sight(NamedTuple):
    """The result of `Watch.look`. A field is None if the `Watch` does not track it."""

    speed_limit: Any  # the forward speed that the slow-down field allows, in m/s
    remembered: Array | None  # for each direction of the scan, metres to the nearest known obstacle
    people: _People | None
    points: tuple[Array, Array] | None


@dataclasses.dataclass(frozen=True, eq=False)
class Watch:
    """Tracks a robot's surroundings. Its memory is one float32 vector, which starts as zeros."""

    model: RobotModel
    period: float  # s between decisions
    finds_people: bool
    remembers: bool  # whether it keeps obstacles that have gone out of the lidar's view

    @property
    def size(self) -> int:
        """The length of the memory."""
        return sum(np.size(x) for x in jax.tree.leaves(self._blank))

    def look(self, memory: Array, around: Surroundings, velocity: Pair) -> Sight:
        """Combine `memory` with a new scan, which was taken at `velocity` (m/s and rad/s)."""
        if not self.size:
            return Sight(None, None, None, None)
        leaves, structure = jax.tree.flatten(self._blank)
        parts = zip(jax.lax.split(memory, [np.size(x) for x in leaves]), leaves, strict=True)
        shaped = [x.reshape(like.shape) for x, like in parts]
        begun, people, obstacles = jax.tree.unflatten(structure, shaped)
        scan = scans.standard_scan(around, self.model.lidar_range)
        remembered = points = None
        if people is not None:
            first = _People(History.start(scan, velocity), jnp.float32(0), jnp.float32(FAR))
            people = select(begun > 0, self._tracked(people, scan, velocity), first)
        if obstacles is not None:
            points = self._carried(obstacles, begun > 0, scan, velocity)
            ranges = jnp.where(scan < 0, scans.polar(*points, self.model)[0], FAR)
            is_near = off_axis(around.angles - scans.ANGLES[:, None]) <= _NEIGHBOURHOOD
            remembered = scans.least_over_beams(jnp.where(is_near, ranges[:, None], FAR))
        return Sight(people and people.speed_limit, remembered, people, points)

    def memory(self, sight: Sight, velocity: Pair, commands: list[Pair]) -> Array:
        """Return the memory for the next decision.

        Args:
            sight: the result of `look` for this decision.
            velocity: the robot's forward speed in m/s and turn rate in rad/s.
            commands: the command that reaches the wheels on each coming step. The last one repeats.
        """
        if not self.size:
            return jnp.zeros(0, jnp.float32)
        obstacles = sight.points and _Obstacles(*sight.points, *self._expected(velocity, commands))
        leaves = jax.tree.leaves(as_32_bit((1.0, sight.people, obstacles)))
        return jnp.concatenate([x.ravel() for x in leaves])

    @functools.cached_property
    def _blank(self) -> Any:
        zero, beams, lags = (np.zeros(shape) for shape in ((), scans.BEAMS, tracking.LAGS))
        history = History(np.outer(lags, beams), Pose(lags, lags, lags), (zero, zero))  # type: ignore[arg-type]
        people = _People(history, zero, zero) if self.finds_people else None  # type: ignore[arg-type]
        obstacles = _Obstacles(beams, beams, Pose(zero, zero, zero), (zero, zero))  # type: ignore[arg-type]
        if not (self.finds_people or self.remembers):
            return ()
        return zero, people, obstacles if self.remembers else None

    def _tracked(self, before: _People, scan: Array, velocity: Pair) -> _People:
        """Update the speed limit near people, at about the period that the network expects."""
        calls = max(round(tracking.PERIOD / self.period), 1)
        seconds = calls * self.period
        history, _, comparison = tracking.compare(
            before.history, scan, velocity, self.model, seconds
        )
        flow = tracking.velocities(tracking.shipped_weights(), comparison, scan)
        vx, vy = (part * (tracking.PERIOD / seconds) for part in flow)
        limit = speed_near_people(*scans.end_points(scan, self.model), vx, vy, self.model)
        waiting = before._replace(calls=before.calls + 1)
        return select(waiting.calls < calls, waiting, _People(history, jnp.float32(0), limit))

    def _carried(
        self, before: _Obstacles, begun: Array, scan: Array, velocity: Pair
    ) -> tuple[Array, Array]:
        """The nearest obstacle in each sector, from the scan or else from memory."""
        # Assume that any difference from the expected velocity built up linearly over the period.
        ahead, turn = (
            (a - b) * self.period / 2 for a, b in zip(velocity, before.velocity, strict=True)
        )
        motion = Pose(before.motion.x + ahead, before.motion.y, before.motion.heading + turn)
        unseen = tracking.remembered(jnp.where(begun, before.x, FAR), before.y, motion, self.model)
        return select(scan < 0, unseen, scans.end_points(scan, self.model))

    def _expected(self, velocity: Pair, commands: list[Pair]) -> tuple[Pose, Pair]:
        pose, steps = Pose(0.0, 0.0, 0.0), round(self.period / DT)
        delayed = commands[: min(len(commands) - 1, steps)]
        phases = [(x, DT) for x in delayed] + [(commands[-1], (steps - len(delayed)) * DT)]
        for command, seconds in phases:
            velocity, (travel, turn) = self.model.ramp(velocity, command, seconds)
            sin, cos = sincos(pose.heading + turn / 2)
            pose = Pose(pose.x + travel * cos, pose.y + travel * sin, pose.heading + turn)
        return pose, velocity
