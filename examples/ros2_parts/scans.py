"""One lidar's ranges and angles: the gaps in them, and their correction for the robot's motion."""

import math

import numpy as np

LEAST_RANGE = 0.02  # m; Hokuyo's lidars write error codes below this
DROPOUT = math.radians(6)  # the widest gap in a scan that is ignored, as in the model


def is_circle(angles):
    """Whether two or more evenly spaced rays go all the way round."""
    return abs(angles[1] - angles[0]) * (len(angles) + 1.5) >= math.tau


def seen_from_here(ranges, angles, places, yaws):
    """The ranges that the same rays would have now, if nothing but the lidar has moved.

    `places` and `yaws` are the lidar's pose when it cast each ray, in its present frame. A
    direction that was not measured stays unmeasured, however far the lidar has turned.
    """
    known, rays = np.isfinite(ranges), np.arange(len(ranges))
    if len(rays) < 2 or (step := angles[1] - angles[0]) == 0:
        return ranges
    points = places[known] + ranges[known] * np.exp(1j * (angles + yaws)[known])
    turns = (np.angle(points) - angles[0] + step / 2) / math.copysign(math.tau, step) % 1
    nearest_ray = (turns * math.tau / abs(step)).astype(int)
    moved, inside = np.full(len(rays), np.inf), nearest_ray < len(rays)
    np.minimum.at(moved, nearest_ray[inside], abs(points[inside]))
    if not (hit := np.isfinite(moved)).any():
        return np.full(len(rays), np.nan)
    then = ranges.take(
        np.rint(rays - yaws / step).astype(int), mode="wrap" if is_circle(angles) else "clip"
    )
    return np.where(np.isfinite(then), np.interp(rays, rays[hit], moved[hit]), then)


def wide_gaps(seen, fov, step):
    """The middles and half-widths of the gaps in a field of view that are too wide to ignore.

    `seen` holds the angles of the measurements, and `step` is the angle between the scan's rays.
    """
    seen = np.sort((seen + math.pi) % math.tau - math.pi)
    if fov < math.tau or not len(seen):
        edges = np.r_[-fov / 2, seen[abs(seen) < fov / 2], fov / 2]
    else:
        edges = np.append(seen, seen[0] + math.tau)
    widths = np.diff(edges)
    wide = widths > max(DROPOUT, 2 * abs(step)) + 1e-3
    return (edges[:-1] + widths / 2)[wide], widths[wide] / 2


def free_ranges(ranges, angles, bearings):
    """The nearer of a scan's measurements on either side of each bearing, or NaN in a wide gap."""
    if (known := ~np.isnan(ranges)).sum() < 2:
        return np.full(bearings.shape, np.nan)
    order = np.argsort(turns := angles[known] % math.tau)
    turns, metres = turns[order], ranges[known][order]
    after = np.searchsorted(turns, bearings % math.tau) % len(turns)
    widths = np.diff(turns, prepend=turns[-1] - math.tau)
    wide = widths > max(DROPOUT, 2 * abs(angles[1] - angles[0])) + 1e-3
    return np.where(wide[after], np.nan, np.minimum(metres[after - 1], metres[after]))
