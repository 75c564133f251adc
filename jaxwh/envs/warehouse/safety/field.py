"""The protective field: the area that a robot sweeps before it can come to a stop."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.errors import InputError, check_number
from jaxwh.core.fusion import compute_once
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import Ray, Scalar, greater, into_frame, lesser
from jaxwh.envs.warehouse.perception.model import GRIP, RobotModel
from jaxwh.envs.warehouse.safety.watch import Watch
from jaxwh.envs.warehouse.sensors import Lidar
from jaxwh.envs.warehouse.sensors.scans import Surroundings, off_axis
from jaxwh.envs.warehouse.task import DeliveryTask
from jaxwh.envs.warehouse.types import DT, WarehouseParams
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.chassis import Chassis

MARGIN = 0.15  # m beyond the stopping distance
_SIDE_MARGIN = 0.03  # m
_SLACK = 0.01  # m, for rounding and for the edge of a field of view that grazes the body
_ROUNDING, _FAR = 1e-5, 1e3  # m
_STANDING = 0.02  # m/s
_GENTLE = 1.0  # m: the radius of the tightest curve that counts as nearly straight
_LONGEST_BRAKING = 60.0  # s
_VIEW_EDGE = math.radians(8)  # how far a real scan may fall short of the declared field of view
# The candidate commands in order of preference, as factors on the speed and the turn rate: the
# command itself, two slower ones on the same curve, its turn alone, and driving straight. The last
# is only for a footprint with corners, which cannot always turn.
_ALTERNATIVES = np.array([(1, 1), (0.5, 0.5), (0.2, 0.2), (0, 1), (0.5, 0)], np.float32)


def task_with_lidar(env: Any, needed_by: str) -> DeliveryTask:
    """Return the warehouse beneath the wrappers of `env`.

    Raises:
        InputError: if there is none, or its lidar is off. The message begins with `needed_by`.
    """
    bare = getattr(env, "unwrapped", None)
    if not isinstance(bare, DeliveryTask) or not getattr(bare, "lidar", True):
        raise InputError(f"{needed_by} needs a warehouse robot with its lidar on")
    return bare


def outline_ranges(chassis: Chassis, lidar: Lidar, angles: np.ndarray) -> Array:
    """Measure the distance from the lidar to the robot's own outline.

    Args:
        chassis: the robot's body.
        lidar: the lidar, whose mount the distances start from.
        angles: [n], directions in radians from the robot's heading.

    Returns:
        [n], in metres.
    """
    dx, dy = np.cos(angles, dtype=np.float32), np.sin(angles, dtype=np.float32)
    beyond = 3 * chassis.radius  # the rays are cast backwards, from well outside
    back = Ray(lidar.x + beyond * dx, lidar.y + beyond * dy, -dx, -dy)
    return greater(beyond - chassis.footprint.cast(back), 0.0)


def _gap_to_ray(chassis: Chassis, ray: Ray) -> Array:
    """Return the distance from a footprint with corners to a ray in the robot's frame.

    It is in metres, and negative if the ray enters the footprint.
    """
    gap = chassis.footprint.gap(ray.x, ray.y)
    for x, y in chassis.outline:
        along, across = into_frame(x - ray.x, y - ray.y, ray.dx, ray.dy)
        gap = jnp.where(along > 0, lesser(gap, jnp.abs(across)), gap)
    # A ray that starts on the outline and leads away does not enter the body.
    onward = ray._replace(x=ray.x + _SLACK * ray.dx, y=ray.y + _SLACK * ray.dy)
    return jnp.where(chassis.footprint.cast(onward) < _FAR, lesser(gap, -_SLACK), gap)


class _Poses(NamedTuple):
    """Future poses, in the robot's present frame."""

    x: Scalar
    y: Scalar
    cos: Scalar
    sin: Scalar


@dataclasses.dataclass(frozen=True, eq=False)
class ProtectiveField:
    """Checks the area that a robot sweeps before it can come to a stop. Create one with `of`."""

    chassis: Chassis
    lidar: Lidar
    params: WarehouseParams  # not traced, since they set the number of steps to predict
    margin: float  # m
    held_steps: int  # env steps from one decision to the next
    braking_steps: int  # env steps from top speed to a standstill
    slow_down: bool

    @classmethod
    def of(
        cls,
        env: Any,
        params: Any,
        margin: float = MARGIN,
        period: float | None = None,
        slow_down: bool = True,
    ) -> "ProtectiveField":
        """Make the field of an env's robot. The arguments are those of `protective_stop`."""
        bare = task_with_lidar(env, "a protective stop")
        check_number("margin", margin, 0)
        params = env.default_params if params is None else params
        if any(np.ndim(x) for x in vars(params.replace(layout_weights=None)).values()):
            raise InputError("a protective stop needs params that all parallel environments share")
        seen = getattr(env.observation_space(params), "spaces", {})
        seen = seen["obs"].spaces if "obs" in seen else seen  # `WithState` nests the observation
        if seen.get("lidar") != bare.observation_space(params).spaces["lidar"]:
            raise InputError(
                "a protective stop needs the unmodified lidar scan, in metres, and a wrapper "
                "has changed or removed it"
            )
        period = DT * env.steps_per_action if period is None else period
        check_number("period", period, 0, _LONGEST_BRAKING, above=True)

        params = jax.tree.map(lambda x: np.asarray(x).item(), params.replace(layout_weights=None))
        braking, turn_braking = drive.accelerations(bare.chassis, params)
        seconds = max(params.top_speed, params.reverse_speed) / min(braking, GRIP)
        if bare.chassis.takes_cmd_vel and not bare.chassis.is_disc:
            seconds = max(seconds, params.top_turn_rate / turn_braking)
        if seconds > _LONGEST_BRAKING:
            raise InputError(
                f"a protective stop needs a robot that can brake within {_LONGEST_BRAKING:g} s, "
                f"and this one takes {seconds:.3g} s"
            )
        held_steps, braking_steps = (max(math.ceil(x / DT - 1e-4), 1) for x in (period, seconds))
        return cls(bare.chassis, bare.scanner, params, margin, held_steps, braking_steps, slow_down)

    @property
    def memory_size(self) -> int:
        """The length of the memory, which holds the delayed commands and the `Watch`'s memory."""
        return 3 * self.params.action_delay + self._watch.size

    @functools.cached_property
    def _watch(self) -> Watch:
        model, lidar = RobotModel.of(self.chassis, self.lidar, self.params), self.lidar
        is_partial = min(lidar.fov, self.params.lidar_visible_angle) < math.tau - 0.01
        remembers = is_partial and not self.chassis.is_disc and len(lidar.scanners) == 1
        return Watch(model, self.held_steps * DT, self.slow_down, remembers)

    def guard(
        self, around: Surroundings, wheels: Array, action: Array, memory: Array
    ) -> tuple[Array, Array]:
        """Replace one robot's action if it is not safe.

        Args:
            around: what the scan has measured.
            wheels: [2], the present speeds of the left and right wheel, in m/s.
            action: [2], the action that the policy chose.
            memory: [memory_size], zeros at the start of an episode.

        Returns:
            The action to take, and the next memory.
        """
        chassis, params = self.chassis, self.params
        speed, turn = drive.velocity(wheels[0], wheels[1], params)
        speed = jnp.where(jnp.abs(speed) < _STANDING, 0.0, speed)  # real odometry is never zero
        # Each row of the queue is a delayed action, and a flag that is set once one is recorded.
        # For an empty row, assume that the robot keeps its velocity.
        queue, watched = jnp.split(memory, [3 * params.action_delay])
        pending = [
            jnp.where(row[2] > 0, row[:2], drive.as_action(speed, turn, chassis, params))
            for row in queue.reshape(params.action_delay, 3)
        ]
        space = drive.action_space(chassis, params)
        wanted = drive.as_cmd_vel(jnp.clip(action, space.low, space.high), chassis, params)
        sight = self._watch.look(watched, around, (speed, turn))
        if self.slow_down:
            is_fast = wanted[0] > sight.speed_limit
            wanted = lesser(wanted[0], sight.speed_limit), wanted[1]
            slowed = drive.as_action(*wanted, chassis, params)
            action = jnp.where(is_fast & jnp.isfinite(action).all(), slowed, action)
        factors = _ALTERNATIVES[:-1] if chassis.is_disc else _ALTERNATIVES
        speeds = wanted[0] * factors[:, 0]
        options = drive.as_action(speeds, wanted[1] * factors[:, 1], chassis, params)
        now = drive.wheel_speeds(speed, turn, params)
        safe = self._stays_clear(around, sight.remembered, self._predict(now, pending, options))

        # Skip an alternative that is slower than the robot now is, so that it brakes fully instead.
        usable = safe & (jnp.abs(speed) <= jnp.abs(speeds) + _STANDING / 2)
        # Driving straight may replace only a gentle curve, or it would take the robot off course.
        usable &= (factors[:, 1] > 0) | (jnp.abs(wanted[1]) * _GENTLE <= jnp.abs(wanted[0]))
        chosen = jnp.zeros(2, jnp.float32)
        for index in reversed(range(1, len(factors))):
            chosen = jnp.where(usable[index], options[:, index], chosen)
        # Pass a NaN or infinite action through, so that it is not hidden behind a stop.
        chosen = jnp.where(safe[0] | ~jnp.isfinite(action).all(), action, chosen)
        valid = jnp.clip(chosen, space.low, space.high)
        if queue.size:
            queue = jnp.concatenate([queue, *[jnp.append(valid, 1.0)] * self.held_steps])
            queue = queue[-3 * params.action_delay :]
        commands = [drive.as_cmd_vel(x, chassis, params) for x in (*pending, valid)]
        return chosen, jnp.concatenate([queue, self._watch.memory(sight, (speed, turn), commands)])

    def _predict(self, now: tuple[Array, Array], pending: list[Array], options: Array) -> _Poses:
        """Predict the poses [2, options, steps] up to a standstill, for the actions [2, options].

        The first of the two predictions is the simulator's own motion. The second models a real
        robot, whose speed changes smoothly and whose grip is limited, and adds the margin to its
        travel.
        """
        chassis, params, count = self.chassis, self.params, options.shape[1]
        limits = {
            name: np.array([value, min(value, GRIP)], np.float32)[:, None, None]
            for name in ("acceleration", "wheel_acceleration")
            for value in [getattr(params, name)]
        }
        gripping = params.replace(**limits)
        phases: list[Any] = [(action, 1, params) for action in pending]
        phases += [(options[..., None], self.held_steps, params)]
        phases += [(jnp.zeros(2), self.braking_steps, gripping)]
        left, right = ([jnp.broadcast_to(x, (2, count, 1))] for x in now)
        for action, steps, limited in phases:
            seconds: Any = DT * np.arange(1, steps + 1, dtype=np.float32)
            start = left[-1][..., -1:], right[-1][..., -1:]
            after = drive.accelerated(start, action, seconds, chassis, limited)
            left, right = [*left, after[0]], [*right, after[1]]
        speed, turn = drive.velocity(
            jnp.concatenate(left, -1) * (1 - params.wheel_imbalance),
            jnp.concatenate(right, -1) * (1 + params.wheel_imbalance),
            params,
        )

        lag = np.array([0, 0.5], np.float32)[:, None, None]
        travel, turned = (
            DT * (x[..., 1:] + lag * (x[..., :-1] - x[..., 1:])) for x in (speed, turn)
        )
        # A robot above its top speed is still moving at the last step, so add its braking distance.
        braking = drive.accelerations(chassis, gripping)[0]
        extra = max(self.margin, 2 * _SLACK) + speed[..., -1:] ** 2 / (2 * braking)
        going = (left[-2] + right[-2])[..., -1:]
        extra = 2 * lag * jnp.where(jnp.abs(going) > 1e-4, jnp.sign(going) * extra, 0.0)
        parts = 1 + int(self.margin / 0.2)
        travel = jnp.concatenate([travel, *[extra / parts] * parts], -1)
        turned = jnp.concatenate([turned, *[jnp.zeros_like(extra)] * parts], -1)

        heading = compute_once(jnp.cumsum(turned, 2))
        sin, cos = sincos(heading - turned / 2)
        chord = travel * (1 - turned**2 / 24)
        x, y = compute_once((jnp.cumsum(chord * cos, 2), jnp.cumsum(chord * sin, 2)))
        return _Poses(x, y, *sincos(heading)[::-1])

    def _stays_clear(self, around: Surroundings, remembered: Array | None, poses: _Poses) -> Array:
        """Return bool [options]: whether all the poses are in space that is measured as free."""
        chassis, lidar, angles = self.chassis, self.lidar, around.angles
        outline, hidden = outline_ranges(chassis, lidar, angles), self._out_of_view(angles)
        if len(lidar.scanners) > 1:
            around, hidden = self._with_blind_spots(around, hidden)

        def clears(body: Chassis, unmeasured: Array, around: Surroundings = around) -> Array:
            ranges, spread = jnp.where(around.measured, around.ranges, _FAR), around.spread
            if not body.is_disc:
                # The robot's corners fit between two rays, where only the nearer range is known to
                # be free.
                ranges = lesser(ranges, lesser(jnp.roll(ranges, 1), jnp.roll(ranges, -1)))
                # A polygon's corner may be sharp enough to pass between the rays, so it needs the
                # whole spread.
                spread = spread if body.vertices else spread / 2
            free = jnp.where(around.measured, greater(ranges, outline), unmeasured)
            # An obstacle's corner can lie between two rays too, so the allowance grows with range.
            allowance = greater(spread * free + _SLACK, _SIDE_MARGIN)
            allowances = jnp.stack([allowance, jnp.full_like(allowance, _SIDE_MARGIN)])
            allowances = jnp.where(around.measured, allowances, 0.0)[:, None, None]
            # An obstacle that is already too near forbids only moves that approach it.
            present = self._gaps(body, angles, free, _Poses(0.0, 0.0, 1.0, 0.0))
            free, least = compute_once((free, lesser(present - _ROUNDING, allowances)))
            gaps = self._gaps(body, angles, free, _Poses(*(x[..., None] for x in poses)))
            return (gaps >= least).all((0, 2, 3))

        if not chassis.is_disc and not hidden.any():
            return clears(chassis, outline)
        # When a footprint with corners turns, the corners swing through the lidar's blind zone. So
        # the turning circle must not advance into that zone, and the corners must clear the
        # remembered obstacles that are already inside the circle.
        circle, kept_clear = Chassis((chassis.radius,)), self._kept_clear(angles, hidden)
        if remembered is not None:
            in_view = around._replace(ranges=jnp.full_like(around.ranges, _FAR))
            known = hidden & ~around.measured & (remembered < kept_clear + 2 * _SIDE_MARGIN)
            ranges = jnp.where(known, remembered, around.ranges)
            both = around._replace(ranges=ranges, measured=around.measured | known)
            unmeasured = jnp.where(hidden, kept_clear, outline)
            return clears(circle, kept_clear, in_view) & clears(chassis, unmeasured, both)
        # With no remembered obstacles, keep the whole turning circle clear, so that no static
        # obstacle can enter it unseen.
        safe = clears(circle, kept_clear)
        return safe if chassis.is_disc else safe & clears(chassis, outline + _FAR * hidden)

    def _kept_clear(self, angles: np.ndarray, hidden: np.ndarray) -> Array:
        """Return [n]: the distance from the lidar that must be kept clear, in metres.

        It reaches the edge of the turning circle, and in `hidden` directions also covers `_flanks`.
        """
        circle = outline_ranges(Chassis((self.chassis.radius,)), self.lidar, angles)
        flanks = np.max([self._flanks(angles, each.x) for each in self.lidar.scanners], 0)
        return greater(circle, hidden * flanks) + _SLACK

    def _with_blind_spots(
        self, around: Surroundings, hidden: np.ndarray
    ) -> tuple[Surroundings, np.ndarray]:
        """Mark the blind spots between merged lidars as unmeasured and hidden.

        A merged scan's range can extend past a blind spot, so it does not prove that spot free.
        """
        lidar, angles = self.lidar, around.angles
        with jax.ensure_compile_time_eval():
            outline = np.asarray(outline_ranges(self.chassis, lidar, angles))
            hidden = hidden | ~lidar.covers(angles, outline + 2 * _SLACK)
            edge = np.asarray(self._kept_clear(angles, hidden))
        measured = around.measured & (lidar.covers(angles, edge + _SLACK) | (around.ranges < edge))
        return around._replace(measured=measured), hidden

    def _gaps(self, body: Chassis, angles: np.ndarray, free: Array, pose: _Poses) -> Array:
        """Metres from the body to the part of each ray that lies beyond its `free` range."""
        dx, dy = np.cos(angles, dtype=np.float32), np.sin(angles, dtype=np.float32)
        x, y = pose.x - self.lidar.x, pose.y - self.lidar.y
        if not body.is_disc:
            start = into_frame(free * dx - x, free * dy - y, pose.cos, pose.sin)
            return _gap_to_ray(body, Ray(*start, *into_frame(dx, dy, pose.cos, pose.sin)))
        # The point of a ray that is nearest to a disc is the one nearest to the disc's centre.
        along = greater(x * dx + y * dy, free)
        return body.footprint.gap(along * dx - x, along * dy - y)

    def _out_of_view(self, angles: np.ndarray) -> np.ndarray:
        """bool [n]: the directions that this robot's lidar is not expected to measure."""
        hidden, edge = np.zeros(len(angles), bool), max(_VIEW_EDGE, 0.51 * self.lidar.sector)
        for axis, fov in (self.lidar.yaw, self.lidar.fov), (0.0, self.params.lidar_visible_angle):
            if fov < math.tau - 0.01:
                hidden |= off_axis(angles - axis) > fov / 2 - edge
        return hidden

    def _flanks(self, angles: np.ndarray, x: float) -> np.ndarray:
        """Return [n]: the distance to the edge of the strip between the axle and a lidar.

        The lidar is `x` metres ahead of the axle, and the distances are in metres. The robot drives
        onto this strip just after the lidar has passed over it.
        """
        dx, dy = np.cos(angles), np.sin(angles)
        to_side = (self.chassis.radius - self.lidar.y * np.sign(dy)) / np.maximum(abs(dy), 1e-9)
        to_end = abs(x) / np.maximum(abs(dx), 1e-9)
        # A single lidar's rays start at its end of the strip, and a merged scan's at the axle.
        inwards = dx * (2 * self.lidar.x - x) < 1e-6
        return np.where(inwards, np.minimum(to_side, to_end), 0).astype(np.float32)
