"""Roll out the sampled controls, and score them with Nav2's default critics.

Each quantity is one vector over the samples, and the critics' sums grow step by step. No trajectory
is stored, so all the work stays in the processor's cache.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once, in_own_kernel
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.baselines.mppi.costmap import Clearance
from jaxwh.envs.warehouse.baselines.mppi.motion import Motion
from jaxwh.envs.warehouse.baselines.mppi.path import SPACING, Path
from jaxwh.envs.warehouse.baselines.mppi.settings import MPPISettings
from jaxwh.envs.warehouse.floors.lanes import lookup
from jaxwh.envs.warehouse.geometry import FAR, Disc, greater, into_frame, lesser

# The constants in this group are Nav2's. Costs use its scale, on which a marked cell costs 254.
_MOST_INFLATED, _LETHAL, _CRITICAL, _COLLISION = 252.0, 254.0, 300.0, 1e6
_CHECK_SECONDS = 0.1  # the time between the poses that are looked up in the costmap
# The distances to the goal, in m, within which critics are switched off: inflation at the first,
# and PathAlign, PathAngle and PreferForward at the second.
_NEAR_GOAL, _AT_GOAL = 1.0, 0.5
_ALIGN_FROM, _FOLLOW_OFFSET, _ANGLE_OFFSET = 20, 5, 4  # path points
_MOST_BLOCKED = 0.05  # PathAlign is off if more than this fraction of the path is blocked
_MOST_ANGLE = 1.0  # rad off the path, above which PathAngle applies

_QUICK_STOP = 0.6  # the longest braking time that counts as a quick stop, in s
# the stride, in path points, of the search for the point nearest to a trajectory's end
_SEARCH_STEP = 4
_BLOCKED = np.int32(-(2**31))  # replaces a packed path point that is blocked

# Maps a step's index to the sampled speeds, the sampled turn rates and their control cost.
Sampler = Callable[[Array], tuple[Array, Array, Array]]


class _Rollouts(NamedTuple):
    """The samples' states, each [samples], in the frame of `Path`."""

    speed: Array
    turn: Array
    x: Array
    y: Array
    cos: Array
    sin: Array
    driven: Array  # m
    cost: Array  # the control cost, plus the Constraint, PreferForward and Goal critics


class _Sums(NamedTuple):
    """The running totals of the costmap and path lookups. Each field is [samples]."""

    inflation: Array
    room: Array  # the minimum clearance so far, which is negative after a collision
    off_path: Array  # the distance from the path in m, summed over poses whose path point is free
    on_free: Array  # the number of those poses


@dataclasses.dataclass(frozen=True, eq=False)
class Critics:
    """The critics for one decision."""

    settings: MPPISettings
    motion: Motion
    discs: tuple[Disc, ...]  # from `covering_discs`
    clearance: Clearance
    path: Path

    def score(self, sample: Sampler, velocity: Array, heading: Array) -> tuple[Array, Array]:
        """Score the sampled trajectories.

        Args:
            sample: gives the controls of each step.
            velocity: the robot's m/s and rad/s, [2].
            heading: its heading in the map's frame, in radians.

        Returns:
            Each sample's cost, and whether it collides, both [samples].
        """
        settings, (sin, cos) = self.settings, sincos(heading)
        free = self.clearance.at(self.clearance.cell(self.path.x, self.path.y)) > self._inscribed
        # A robot that is already too near to an obstacle may move, but not towards it.
        radii = [
            lesser(disc.radius + settings.footprint_padding, self.clearance.at(cell))
            for disc, cell in zip(self.discs, self._cells(0.0, 0.0, cos, sin), strict=True)
        ]
        padding = jnp.stack([r - disc.radius for r, disc in zip(radii, self.discs, strict=True)])
        ends, sums, checks = self._roll_out(sample, velocity, (cos, sin), radii, free)
        # Entering the padding is a collision, which costs more the deeper it goes. But a robot that
        # cannot stop quickly does better to swerve through its padding than to give up and brake.
        slow_to_stop = jnp.abs(velocity[0]) > _QUICK_STOP * self.motion.braking
        collides = sums.room < -greater(padding.min(), 0.0) * slow_to_stop
        obstacles = jnp.where(sums.room < 0, _COLLISION * (1 - sums.room), sums.inflation)
        obstacles /= _LETHAL * checks
        furthest = self._furthest(ends)
        cost = (
            ends.cost
            + settings.cost_weight * obstacles
            + settings.path_align_weight * self._path_align(sums, furthest, free)
            + settings.path_follow_weight * self._path_follow(ends, furthest, free)
            + settings.path_angle_weight * self._path_angle(ends, furthest, cos, sin)
        )
        return in_own_kernel(cost), collides

    @property
    def _inscribed(self) -> Array:
        return self.discs[0].radius + self.settings.footprint_padding

    def _roll_out(
        self,
        sample: Sampler,
        velocity: Array,
        facing: tuple[Array, Array],
        radii: list[Array],
        free: Array,
    ) -> tuple[_Rollouts, _Sums, int]:
        settings, path, clearance = self.settings, self.path, self.clearance
        steps = max(round(_CHECK_SECONDS / settings.model_dt), 1)
        steps = 1 if settings.time_steps % steps else steps
        checks = settings.time_steps // steps
        points = in_own_kernel(jnp.where(free, _packed(path.x, path.y), _BLOCKED))
        radii, to_goal, reversing, repelling = compute_once(
            (
                radii,
                (path.to_go <= settings.goal_threshold) * settings.goal_weight / checks,
                (path.to_go > _AT_GOAL) * settings.prefer_forward_weight * 1.0,
                (path.to_go > _NEAR_GOAL) * jnp.float32(_MOST_INFLATED),
            )
        )

        def check(carry: tuple[_Rollouts, _Sums], number: Array) -> tuple[object, None]:
            now, sums = carry
            for step in range(steps):
                now = self._step(now, *sample(number * steps + step), reversing)
            distance = jnp.sqrt((now.x - path.x[-1]) ** 2 + (now.y - path.y[-1]) ** 2)
            now = now._replace(cost=now.cost + to_goal * distance)
            place = lesser(now.driven / SPACING + 0.5, len(points) - 1.0).astype(jnp.int32)
            now, place = compute_once((now, place))
            # If the kernel above also output the cells, XLA would not vectorise it.
            cells = map(in_own_kernel, self._cells(now.x, now.y, now.cos, now.sin))
            metres = [in_own_kernel(clearance.at(cell)) for cell in cells]
            point, room = in_own_kernel(lookup(points, place)), sums.room
            for each, radius in zip(metres, radii, strict=True):
                room = lesser(room, each - radius)
            beyond = metres[0] - self._inscribed
            inflated = repelling * jnp.exp(-settings.cost_scaling_factor * beyond)
            inflated = jnp.where(beyond < settings.inflation_margin, inflated, 0.0)
            x, y = _unpacked(point)
            off_path = jnp.sqrt((x - now.x) ** 2 + (y - now.y) ** 2)
            sums = _Sums(
                sums.inflation + jnp.where(beyond > 0, inflated, _CRITICAL),
                room,
                sums.off_path + jnp.where(point != _BLOCKED, off_path, 0.0),
                sums.on_free + jnp.where(point != _BLOCKED, 1.0, 0.0),
            )
            return (now, compute_once(sums)), None

        start = _Rollouts(*velocity, 0, 0, *facing, 0, 0), _Sums(0, FAR, 0, 0)  # type: ignore[arg-type, call-arg]
        start = jax.tree.map(lambda x: jnp.full(settings.batch_size, x, jnp.float32), start)
        (ends, sums), _ = jax.lax.scan(check, start, jnp.arange(checks))
        return ends, sums, checks

    def _step(
        self, now: _Rollouts, speed: Array, turn: Array, control_cost: Array, reversing: Array
    ) -> _Rollouts:
        dt = self.motion.dt
        faster, tighter = self.motion.changes(speed - now.speed, turn - now.turn)
        speed, turn = now.speed + faster, now.turn + tighter
        # A step's turn is small, so a short series turns the heading more cheaply than `sincos`.
        angle = turn * dt
        square = angle * angle
        by_cos = 1 + square * (-1 / 2 + square * (1 / 24))
        by_sin = angle * (1 + square * (-1 / 6 + square * (1 / 120)))
        cos, sin = into_frame(now.cos, now.sin, by_cos, -by_sin)
        half = speed * (dt / 2)
        x, y = now.x + half * (now.cos + cos), now.y + half * (now.sin + sin)
        rate = self.settings.constraint_weight * self.motion.excess(speed, turn)
        cost = now.cost + control_cost + dt * (rate + reversing * greater(-speed, 0.0))
        return _Rollouts(speed, turn, x, y, cos, sin, now.driven + jnp.abs(speed) * dt, cost)

    def _cells(self, x: Array | float, y: Array | float, cos: Array, sin: Array) -> list[Array]:
        """The costmap cell under the centre of each disc, at a pose."""
        offsets = [into_frame(disc.x, disc.y, cos, -sin) for disc in self.discs[1:]]
        centres = (x, y), *((x + dx, y + dy) for dx, dy in offsets)
        return [self.clearance.cell(*centre) for centre in centres]

    def _furthest(self, ends: _Rollouts) -> Array:
        """The index of the furthest path point that is the nearest to some trajectory's end."""
        least, nearest = jnp.full_like(ends.x, FAR), jnp.zeros_like(ends.x)
        for index in range(0, len(self.path.x), _SEARCH_STEP):
            square = (ends.x - self.path.x[index]) ** 2 + (ends.y - self.path.y[index]) ** 2
            least, nearest = lesser(square, least), jnp.where(square < least, index, nearest)
        return in_own_kernel(nearest).max().astype(jnp.int32)

    def _path_align(self, sums: _Sums, furthest: Array, free: Array) -> Array:
        blocked = (~free & (np.arange(len(free)) < furthest)).sum()
        applies = (furthest >= _ALIGN_FROM) & (self.path.to_go > _AT_GOAL)
        applies &= blocked <= greater(_MOST_BLOCKED * furthest, 2.0)
        return applies * sums.off_path / greater(sums.on_free, 1.0)

    def _path_follow(self, ends: _Rollouts, furthest: Array, free: Array) -> Array:
        path, index = self.path, np.arange(len(free))
        target = jnp.where(free & (index >= furthest + _FOLLOW_OFFSET), index, index[-1]).min()
        distance = jnp.sqrt((ends.x - path.x[target]) ** 2 + (ends.y - path.y[target]) ** 2)
        return (path.to_go > self.settings.goal_threshold) * distance

    def _path_angle(self, ends: _Rollouts, furthest: Array, cos: Array, sin: Array) -> Array:
        target = jnp.minimum(furthest + _ANGLE_OFFSET, len(self.path.x) - 1)
        x, y = self.path.x[target], self.path.y[target]

        def error(dx: Array, dy: Array, cos: Array, sin: Array) -> Array:
            ahead, left = into_frame(dx, dy, cos, sin)
            return jnp.abs(jnp.arctan2(left, ahead))

        return jax.lax.cond(
            (error(x, y, cos, sin) >= _MOST_ANGLE) & (self.path.to_go > _AT_GOAL),
            lambda: error(x - ends.x, y - ends.y, ends.cos, ends.sin),
            lambda: jnp.zeros_like(ends.x),
        )


def _packed(x: Array, y: Array) -> Array:
    """Pack points within 64 m into one int32 each, to 2 mm, so that one gather reads them."""
    high, low = (jnp.rint(jnp.clip(part, -64, 64) * 500).astype(jnp.int32) for part in (x, y))
    return high << 16 | low & 0xFFFF


def _unpacked(points: Array) -> tuple[Array, Array]:
    return (points >> 16) * 0.002, (points << 16 >> 16) * 0.002
