"""Estimate the robot's own motion, and each lidar return's velocity, from successive scans."""

import functools
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once, in_own_kernel
from jaxwh.core.trees import select
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import FAR, Scalar, greater, into_frame, lesser
from jaxwh.envs.warehouse.perception import scan as scans
from jaxwh.envs.warehouse.perception.model import Pair, RobotModel
from jaxwh.envs.warehouse.perception.scan import BEAMS, COS, RANGE, SECTOR, SIN

PERIOD = 0.2  # s between scans
LAGS = 3  # the number of earlier scans that are kept
# `jaxwh.navigation.fit_velocities` fitted these weights. Every run with `aids.any_robot` was
# trained on the velocities that they give.
WEIGHTS_FILE = Path(__file__).with_name("velocities.npz")

_WINDOW = np.arange(-3, 5, dtype=np.int32)  # the offsets of the beams read around a direction
# The corrections to the heading that are tried, as fractions of its uncertainty.
_TRIALS = np.array([-1, -0.5, 0, 0.5, 1], np.float32)
_LATENCY, _SLIP = 0.1, 0.025  # s and rad: the sources of that uncertainty
_MISMATCH = 0.15  # m beyond which a return counts as not matching an earlier scan at all
# A stationary robot's returns fall exactly on the earlier beams. This offset, in beams, keeps
# rounding error from deciding which beam they belong to.
_TIE_BREAK = 0.013
_SAME_OBJECT = 0.3  # neighbouring beams whose ranges differ by less, in m, hit the same object

Weights = dict[str, Array]


class Pose(NamedTuple):
    """One frame's origin and heading in another, in metres and radians."""

    x: Scalar
    y: Scalar
    heading: Scalar

    def outward(self, x: Scalar, y: Scalar) -> tuple[Array, Array]:
        """Convert points from this pose's own frame into the frame that the pose is given in."""
        sin, cos = sincos(self.heading)
        dx, dy = into_frame(x, y, cos, -sin)
        return self.x + dx, self.y + dy

    def inward(self, x: Scalar, y: Scalar) -> tuple[Array, Array]:
        """The inverse of `outward`."""
        sin, cos = sincos(self.heading)
        return into_frame(x - self.x, y - self.y, cos, sin)


class History(NamedTuple):
    """The latest scans, and where the robot has moved since."""

    scans: Array  # [LAGS, 64], the newest first
    poses: Pose  # each field [LAGS]: the robot's newest pose, in the frame of each scan
    velocity: Pair  # its forward speed and turn rate at the newest scan

    @classmethod
    def start(cls, scan: Array, velocity: Pair) -> "History":
        """Return the history of a robot whose first `scan` is this one."""
        zeros = jnp.zeros(LAGS, jnp.float32)
        return cls(jnp.broadcast_to(scan, (LAGS, BEAMS)), Pose(zeros, zeros, zeros), velocity)


class Comparison(NamedTuple):
    """The velocity network's input, which compares each return with the earlier scans."""

    # [64, 8 * (LAGS + 1)]: for each scan, the ranges of the eight beams nearest to the return,
    # minus the return's range, squashed into (-1, 1)
    depths: Array
    # [8, 64]: two features of the return's range, and for each earlier scan, where the return falls
    # between two beams and how much its range differs
    context: Array


def odometry(before: Pair, after: Pair, model: RobotModel, seconds: float) -> Pose:
    """Estimate a robot's motion between two readings of its velocity that are `seconds` apart."""
    reached, covered = model.ramp(before, after, seconds)
    # If the velocity changed faster than the limits allow, spread the excess over the whole time.
    travel, turn = (
        x + (a - b) * seconds / 2 for x, a, b in zip(covered, after, reached, strict=True)
    )
    sin, cos = sincos(turn / 2)
    return Pose(*compute_once((travel * cos, travel * sin, turn)))


def compare(
    history: History, scan: Array, velocity: Pair, model: RobotModel, seconds: float = PERIOD
) -> tuple[History, Pose, Comparison]:
    """Add a scan to the history, and find its returns in the earlier scans.

    Args:
        history: the scans so far.
        scan: [64], a standard scan.
        velocity: the robot's forward speed in m/s and turn rate in rad/s.
        model: the robot.
        seconds: the time since the previous scan.

    Returns:
        The new history, the robot's pose in its previous frame, and the input of `velocities`.
    """
    x, y = scans.end_points(scan, model)
    motion = odometry(history.velocity, velocity, model, seconds)
    doubt = _SLIP + _LATENCY * jnp.abs(velocity[1] - history.velocity[1])
    motion = _matched(motion, doubt, history.scans[0], scan, model)
    poses = Pose(*history.poses.outward(motion.x, motion.y), history.poses.heading + motion.heading)
    poses = compute_once(poses)

    earlier = scans.polar(*Pose(*(part[:, None] for part in poses)).outward(x, y), model)
    ranges, beams = compute_once(earlier)
    stacked = jnp.concatenate([scan[None], history.scans])
    ranges = jnp.concatenate([scan[None], ranges])
    beams = jnp.concatenate([jnp.arange(BEAMS, dtype=jnp.float32)[None], beams])
    below = jnp.floor(beams + _TIE_BREAK)
    first = in_own_kernel(scans.beam_numbers(below + _WINDOW[0]))
    wrapped = jnp.concatenate([stacked, stacked[:, : len(_WINDOW)]], 1)
    first += wrapped.shape[1] * np.arange(LAGS + 1, dtype=np.int32)[:, None]
    index = first.T[..., None] + (_WINDOW - _WINDOW[0])
    depths = in_own_kernel(wrapped.ravel()).at[index].get(mode="promise_in_bounds")
    depths = in_own_kernel(depths) - in_own_kernel(ranges.T)[..., None]
    depths = depths / (0.4 + jnp.abs(depths))

    between = beams[1:] - below[1:] - 0.5
    own = jnp.stack([scan / 3 - 1, 1 / (0.5 + greater(scan, 0.0))])
    context = jnp.concatenate([own, between, ranges[1:] - scan])
    poses = Pose(*(jnp.concatenate([jnp.zeros(1, jnp.float32), part[:-1]]) for part in poses))
    comparison = Comparison(depths.reshape(BEAMS, -1), in_own_kernel(context))
    return History(stacked[:-1], poses, velocity), motion, comparison


def _matched(motion: Pose, doubt: Array, previous: Array, scan: Array, model: RobotModel) -> Pose:
    """Correct the heading of `motion` by scan matching, within about `doubt` radians.

    Two readings of the turn rate do not show when it changed between them. A heading error of one
    beam would make every oblique wall seem to move.
    """
    ranges, beams = compute_once(
        scans.polar(*motion.outward(*scans.end_points(scan, model)), model)
    )
    beams = beams + (doubt / SECTOR) * _TRIALS[:, None]
    below = jnp.floor(beams)
    low, high = (
        in_own_kernel(previous.at[scans.beam_numbers(below + i)].get(mode="promise_in_bounds"))
        for i in (0, 1)
    )
    error = jnp.abs(low + (high - low) * (beams - below) - ranges)
    error = jnp.where((scan > 0) & (scan < RANGE), lesser(error / _MISMATCH, 1.0), 0.0)
    weight = jnp.exp(-0.7 * (in_own_kernel(error) @ np.ones(BEAMS, np.float32)) - 1.5 * _TRIALS**2)
    correction = doubt * sum(weight * _TRIALS) / sum(weight)
    return motion._replace(heading=compute_once(motion.heading + correction))


def velocities(weights: Weights, comparison: Comparison, scan: Array) -> tuple[Array, Array]:
    """Estimate the velocity over the ground of whatever each beam has hit.

    The same small network is applied to every beam. Fitting it to the simulator's true velocities
    by regression takes a minute, whereas a policy learns the same from rewards very slowly.

    Args:
        weights: the network's weights, such as `shipped_weights()`.
        comparison: from `compare`.
        scan: [64], the scan that was compared.

    Returns:
        The x and y components [64] in the robot's frame, in m/s.
    """
    depths = comparison.depths
    hidden = depths @ weights["depths"] + jnp.abs(depths) @ weights["distances"]
    hidden = jnp.maximum(hidden + comparison.context.T @ weights["context"] + weights["bias"], 0.0)
    hidden = jnp.maximum(hidden @ weights["hidden"] + weights["hidden_bias"], 0.0)
    outward, angular = compute_once(tuple((hidden @ weights["output"]).T))
    parts = compute_once(into_frame(outward, angular * (0.3 + 0.4 * scan), COS, -SIN))

    # Neighbouring returns on one object share a velocity, so their mean is less noisy.
    shifts = -2, -1, 1, 2
    same = [(jnp.abs(jnp.roll(scan, i) - scan) < _SAME_OBJECT) / abs(i) for i in shifts]
    share = jnp.where((scan > 0) & (scan < RANGE), 1 / (1 + sum(same)), 0.0)
    vx, vy = (
        share * sum((w * jnp.roll(part, i) for w, i in zip(same, shifts, strict=True)), part)
        for part in parts
    )
    return compute_once((vx, vy))


@functools.cache
def shipped_weights() -> Weights:
    """Return the weights of the velocity network that comes with jaxwh."""
    with np.load(WEIGHTS_FILE, allow_pickle=False) as saved:
        return dict(saved)


def remembered(x: Array, y: Array, motion: Pose, model: RobotModel) -> tuple[Array, Array]:
    """Transform points into the robot's new frame, and keep the nearest one in each sector.

    Args:
        x: [64], metres ahead of the robot before it moved.
        y: [64], metres to its left.
        motion: its new pose in that frame.
        model: the robot.

    Returns:
        The x and y [64] in its new frame. An empty sector has a point at `RANGE`.
    """
    x, y = motion.inward(x, y)
    ranges, beams = scans.polar(x, y, model)
    sector = jnp.floor(beams + 0.5)
    ranges, sector = compute_once((ranges, jnp.where(sector < BEAMS, sector, 0.0)))
    numbers = np.arange(BEAMS, dtype=np.float32)
    ranges = jnp.where(sector[:, None] == numbers, ranges[:, None], FAR)
    nearest = scans.least_over_beams(ranges)
    # Keep the exact points, because errors from snapping them to sector centres would accumulate.
    source = scans.least_over_beams(jnp.where(ranges == nearest, numbers[:, None], FAR))
    x, y = (in_own_kernel(part)[source.astype(jnp.int32)] for part in (x, y))
    return select(nearest < RANGE, (x, y), scans.end_points(jnp.full(BEAMS, RANGE), model))
