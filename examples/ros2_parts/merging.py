"""Merge the scans of several lidars into one, and find the ground that none of them sees."""

import cmath
import math

import numpy as np

from .scans import LEAST_RANGE, is_circle, wide_gaps

BEARINGS = np.linspace(0, math.tau, 720, endpoint=False)  # of the rays of a merged scan
# An unmeasured bearing is widened by these offsets, to a gap of 8 degrees that the model never
# ignores.
WIDENING = np.arange(-8, 9)
TOO_NEAR = 0.1  # m from its lidar at which a return that is too near to measure is merged


def crosses_a_gap(near, reach, scan, lidar):
    """Whether the line from `near` to `reach` metres along each of `BEARINGS` enters a wide gap."""
    (ranges, angles), (x, y, yaw, fov) = scan, lidar
    step = angles[1] - angles[0] if len(angles) > 1 else 0
    middles, halves = wide_gaps(angles[~np.isnan(ranges)], fov, np.nan_to_num(step))
    if not len(middles):
        return False
    # Seen from the lidar, a line covers the angles between its two ends.
    start, end = (r * np.exp(1j * BEARINGS) - complex(x, y) for r in (near, reach))
    half = np.angle(end * start.conj()) / 2
    apart = (np.angle(start) + half - yaw - middles[:, None] + math.pi) % math.tau - math.pi
    return (abs(apart) < abs(half) + halves[:, None]).any(0)


def merged(scans, lidars, near=LEAST_RANGE, blind=False):
    """The ranges along `BEARINGS` from the robot's origin.

    Each is the nearest return in its direction. A direction that falls between two neighbouring
    rays of one lidar takes the nearer of the ranges on either side. Other directions are NaN.

    A direction is also NaN if it enters a wide gap in any lidar's scan before its return. The gap
    may hold an obstacle that gives no echo, and another lidar's return from beyond the gap does not
    rule that out.

    Args:
        scans: each lidar's ranges and angles.
        lidars: each one's x, y, yaw and field of view.
        near: the metres along each bearing within which a gap does not matter.
        blind: whether each bearing is unmeasured, whatever returns it has.
    """
    count = len(BEARINGS)
    nearest, spans = np.full(count, np.inf), np.zeros(2 * count, int)
    for (ranges, angles), (x, y, yaw, _) in zip(scans, lidars, strict=True):
        rays = np.flatnonzero(~np.isnan(ranges))
        if len(rays) > 1 and is_circle(angles):  # its last ray is next to its first
            rays = np.append(rays, rays[0] + len(ranges))
        metres, directions = ranges.take(rays, mode="wrap"), angles.take(rays, mode="wrap") + yaw
        too_near = metres == -np.inf
        points = np.where(too_near, TOO_NEAR, metres) * np.exp(1j * directions)
        points += complex(x, y)
        places = np.rint(np.angle(points) / BEARINGS[1]).astype(int) % count
        np.minimum.at(nearest, places, np.where(too_near, -np.inf, abs(points)))
        steps, paired = (np.diff(places) + count // 2) % count - count // 2, np.diff(rays) <= 2
        first = (places[:-1] + np.minimum(steps, 0)) % count
        np.add.at(spans, first[paired], 1)
        np.add.at(spans, (first + abs(steps))[paired], -1)
    if not len(hit := np.flatnonzero(nearest < np.inf)):
        return np.full(count, np.nan)
    after = np.searchsorted(hit, np.arange(count))
    beside = np.minimum(nearest[hit[after - 1]], nearest[hit[after % len(hit)]])
    spanned = spans.cumsum().reshape(2, count).any(0)
    result = np.where(nearest < np.inf, nearest, np.where(spanned, beside, np.nan))
    reach = np.maximum(np.where(np.isfinite(result), result, 1e3), near)
    unmeasured = np.zeros(count, bool) | blind
    for scan, lidar in zip(scans, lidars, strict=True):
        unmeasured |= crosses_a_gap(near, reach, scan, lidar)
    # A gap can look narrower from the origin than from its lidar.
    unmeasured[(np.flatnonzero(unmeasured)[:, None] + WIDENING) % count] = True
    return np.where(unmeasured & (result != -np.inf), np.nan, result)


def in_view(lidars, points):
    """Whether each point is in the field of view of any of the lidars."""
    seen = np.zeros(points.shape, bool)
    for x, y, yaw, fov in lidars:
        seen |= abs(np.angle((points - complex(x, y)) * cmath.exp(-1j * yaw))) <= fov / 2 + 1e-3
    return seen


def blind_spots(lidars, radius):
    """The `BEARINGS` in which none of several lidars sees the ground at `radius`, or far away."""
    seen = in_view(lidars, np.outer([radius, 1e3], np.exp(1j * BEARINGS)))
    return BEARINGS[~seen.all(0)] if lidars else BEARINGS[:0]
