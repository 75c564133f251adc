"""Convert a scan of any resolution into what a policy and the protective stop read."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.errors import InputError
from jaxwh.core.trig import wrap_angle
from jaxwh.envs.warehouse.sensors.lidar import Lidar

# A scan covers a direction if it has a ray within `_TO_A_RAY` of it, and a valid measurement within
# `_TO_A_RANGE`. Each limit is at least half a sector.
_TO_A_RAY, _TO_A_RANGE = math.radians(8), math.radians(45)
_FAR = 1e30
_NEAR = 1.0  # m; a merged scan need not cover a direction that has a blind spot beyond this range
_FINE = Lidar(num_beams=180)  # the sectors in which the protective stop reads a real scan
_DROPOUT = math.radians(6)  # the widest gap between measurements that counts as a dropout
_MOST_SPREAD = 0.25  # rad; with more, a coarse lidar would keep the robot far from everything
_BLIND_STEP = math.radians(10)  # the spacing of the directions added on a lidar's blind side


class Sectors(NamedTuple):
    """A scan in the sectors of a policy's lidar."""

    nearest: Array  # [num_beams]: the distance to the nearest return in each sector, in m
    covered: Array  # bool []: whether the scan covers every direction that the policy needs


class Surroundings(NamedTuple):
    """The distance that is known to be free, in directions all around the lidar."""

    angles: np.ndarray  # [n]: radians from the robot's heading
    ranges: Array  # [n]: metres from the lidar, with 0 for something too near to measure
    measured: Array  # bool [n]: where this is false, nothing is known and the range means nothing
    spread: Any  # how far an obstacle may extend beyond the direction that detects it, in rad


def sectors(
    ranges: Array, angles: Array, lidar: Lidar, limit: float, visible: tuple[float, float]
) -> Sectors:
    """Convert a scan into the one that `lidar` would give.

    By REP 117, +inf is no return, -inf is too near to measure, and NaN is no measurement. Many
    drivers give 0 for a ray with no echo, which may be too far or too near. A sector that has only
    such rays, or none, takes the nearer of the measured sectors on either side.

    Args:
        ranges: [rays], in metres.
        angles: [rays], in radians in the lidar's own frame, in any order, and not necessarily
            wrapped.
        lidar: the lidar that the policy was trained with.
        limit: its range, in metres.
        visible: two angles, centred on the robot's heading. The scan must cover the first. Outside
            the first, a sector that the scan misses reads `limit`. Outside the second, all do.

    Returns:
        The range in each sector, and whether the scan covers enough.
    """
    measured = (ranges > 0) | (ranges == -jnp.inf)
    nearest = _nearest(ranges, angles, lidar, limit)

    def has_near(probes: np.ndarray, rays: Array, reach: float) -> Array:
        directions = np.stack([np.cos(probes), np.sin(probes)], -1, dtype=np.float32)
        cosines = directions @ jnp.stack([jnp.cos(angles), jnp.sin(angles)])  # [probes, rays]
        least = math.cos(min(max(reach, 0.51 * lidar.sector), math.pi))
        return (cosines * rays.astype(jnp.float32)).max(1) >= least

    def across(angle: float) -> np.ndarray:
        return np.linspace(-angle / 2, angle / 2, math.ceil(2 * angle / _TO_A_RAY) + 1)

    # The needed directions are those in the lidar's view that are also ahead of the robot.
    probes = across(lidar.fov)
    if not (needed := off_axis(probes + lidar.yaw) <= visible[0] / 2 + 1e-9).all():
        edges = np.array([-0.5, 0.5]) * visible[0] - lidar.yaw
        probes = np.append(probes[needed], edges[off_axis(edges) <= lidar.fov / 2])
    probes = probes[lidar.covers(probes + lidar.yaw, _NEAR)]
    covered = (nearest.min() < jnp.inf) & jnp.isfinite(angles).all()
    for rays, reach in ((measured | (ranges == 0), _TO_A_RAY), (measured, _TO_A_RANGE)):
        covered &= has_near(probes, rays, reach).all()
    returns, nearest, aside = nearest, _filled(nearest, lidar)[0], off_axis(lidar.angles)
    if not (in_view := lidar.covers(lidar.angles, lidar.max_range)).all():
        nearest = jnp.where(in_view | (returns < jnp.inf), nearest, limit)
    if not needed.all():
        blind = (2 * aside > visible[0]) & ~has_near(lidar.angles - lidar.yaw, measured, _TO_A_RAY)
        nearest = jnp.where(blind | (2 * aside > visible[1] + 0.01), limit, nearest)
    return Sectors(nearest, covered)


def surroundings(ranges: Array, angles: Array, lidar: Lidar, limit: float) -> Surroundings:
    """Find the space that a real scan has measured as free.

    A gap between measurements is bridged if it is at most 6 degrees wide, or one ray of a coarser
    scan. Any wider gap is unmeasured, whether it holds NaN, zeros or no rays at all.

    Args:
        ranges: [rays], in metres, with the special values that `sectors` describes.
        angles: [rays], in radians in the lidar's own frame.
        lidar: the robot's lidar, for its yaw and its sector width.
        limit: the distance, in metres, that counts as free along a ray with no return.

    Returns:
        The free range in each of 180 directions.
    """
    nearest, gaps = _filled(_nearest(ranges, angles, _FINE, limit), _FINE)
    spacing = math.tau / jnp.maximum(jnp.ones_like(ranges).sum(), 1.0)
    widest = jnp.clip(2 * spacing, _DROPOUT, max(2 * _TO_A_RAY, lidar.sector))
    measured = gaps <= jnp.ceil(widest / _FINE.sector - 1e-3)
    spread = jnp.minimum(_FINE.sector + spacing / 2, _MOST_SPREAD)
    return Surroundings(_FINE.angles + lidar.yaw, jnp.minimum(nearest, limit), measured, spread)


def as_surroundings(scan: Array, lidar: Lidar, params: Any) -> Surroundings:
    """Find the space that the simulator's scan has measured as free.

    Args:
        scan: [num_beams], the observation `lidar`.
        lidar: the lidar that gave it.
        params: the env's params.

    Returns:
        The free range along each beam, and unmeasured directions for the lidar's blind side.
    """
    count = math.ceil((math.tau - lidar.fov) / _BLIND_STEP)
    blind = np.linspace(lidar.fov / 2, math.tau - lidar.fov / 2, count + bool(count)) + lidar.yaw
    measured = 2 * off_axis(lidar.angles) <= params.lidar_visible_angle + 0.01
    # An obstacle that is too near to measure may be touching the robot.
    scan = jnp.where(scan > lidar.min_range + 1e-6, jnp.minimum(scan, params.lidar_range), 0.0)
    return Surroundings(
        np.append(lidar.angles, blind),
        jnp.pad(scan, (0, len(blind))),
        jnp.pad(jnp.asarray(measured), (0, len(blind))),
        min(lidar.sector * (1 + 1 / lidar.rays_per_beam) / 2, _MOST_SPREAD),
    )


@dataclasses.dataclass(frozen=True)
class Resampling:
    """Converts an observation from the lidar `actual` into what the lidar `wanted` would give."""

    actual: Lidar
    wanted: Lidar
    limit: float  # m
    visible: tuple[float, float]  # as for `sectors`

    reconciled_settings = ("the lidar's fov",)  # entries of `observation_meaning` that may differ

    def __post_init__(self) -> None:
        with jax.ensure_compile_time_eval():
            covers = self._sectors(jnp.ones(self.actual.num_beams)).covered
        if not covers:
            degrees = math.degrees(self.visible[0])
            raise InputError(
                f"this policy needs a scan of the {degrees:.0f} degrees ahead, "
                f"with beams at most {math.degrees(2 * _TO_A_RAY):.0f} degrees apart"
            )

    def __call__(self, obs: dict[str, Array]) -> dict[str, Array]:
        # A beam that reads 0 is a measurement here, and not a missing echo.
        return {**obs, "lidar": self._sectors(jnp.maximum(obs["lidar"], 1e-6)).nearest}

    def _sectors(self, scan: Array) -> Sectors:
        angles = jnp.asarray(self.actual.angles - self.wanted.yaw, jnp.float32)
        if not (in_view := self.actual.covers(self.actual.angles, self.actual.max_range)).all():
            scan = jnp.where(in_view, scan, jnp.nan)
        return sectors(scan, angles, self.wanted, self.limit, self.visible)


def visible_angles(params: Any, ranges: Mapping[str, Any]) -> tuple[float, float]:
    """Find the narrowest and the widest view that a policy had in training.

    Args:
        params: the params that it was trained with.
        ranges: the low and high end of each param that was randomized.

    Returns:
        Two angles in radians, each centred on the robot's heading.
    """
    least, most = ranges.get("lidar_visible_angle", [params.lidar_visible_angle] * 2)
    return min(float(least), math.tau), min(float(most), math.tau)


def off_axis(angles: np.ndarray) -> np.ndarray:
    """Return how far each of `angles` is from zero either way round, from 0 to pi radians."""
    return np.abs((angles + math.pi) % math.tau - math.pi)


def _nearest(ranges: Array, angles: Array, lidar: Lidar, limit: float) -> Array:
    """[num_beams]: the nearest measurement in each sector, or infinity if it has none."""
    measured = (ranges > 0) | (ranges == -jnp.inf)
    metres = jnp.where(measured, jnp.clip(ranges, 0, limit), jnp.inf)
    count, place = lidar.num_beams, (wrap_angle(angles) + lidar.fov / 2) / lidar.sector
    if lidar.fov == math.tau:
        sector = jnp.floor(place + 0.5) % count
    else:  # shrink slightly, so that rays exactly on the edge of the field of view are included
        sector = jnp.floor((place - count / 2) * (1 - 1e-5) + count / 2)
    # Mask with sums and products, which onnxruntime runs faster than selects.
    elsewhere = sector != np.arange(count, dtype=np.float32)[:, None]
    nearest = (metres + _FAR * elsewhere.astype(jnp.float32)).min(1)
    return jnp.where(nearest < _FAR, nearest, jnp.inf)


def _filled(nearest: Array, lidar: Lidar) -> tuple[Array, Array]:
    """Fill each infinite entry with the smaller of the nearest finite entries on either side.

    Also return how many sectors apart those two entries are.
    """
    count, unknown = len(nearest), _FAR * (nearest == jnp.inf).astype(jnp.float32)
    index = jnp.arange(count, dtype=jnp.float32)
    ranges, steps = [], []
    for way in (1, -1):
        ahead = way * (index - index[:, None])
        around = count if lidar.fov == math.tau else _FAR
        step = (jnp.where(ahead < 0, ahead + around, ahead) + unknown).min(1)
        source = jnp.where(step < _FAR, (index + way * step) % count, 0).astype(jnp.int32)
        ranges.append(jnp.where(step < _FAR, nearest[source], jnp.inf))
        steps.append(step)
    return jnp.minimum(*ranges), steps[0] + steps[1]
