"""Tell whether two maps that differ are versions of one building."""

import numpy as np
from scipy.spatial import KDTree

from jaxwh.envs.warehouse.floors.maps.plan import OCCUPIED, Plan

_MATCHING_SHARE = 0.9  # the fraction of each map's obstacles that the other must also have
_MOST_SAMPLES = 20_000


def same_building(first: Plan, second: Plan, cell_size: float) -> bool:
    """Whether nearly all obstacles of each map are at the same places in the other.

    This is true for a copy that was saved in another format, padded, resampled or retouched.

    Args:
        first: a map.
        second: another, in the same frame.
        cell_size: metres per cell, for a map whose format has no unit.
    """
    cells = [plan.resolution or cell_size for plan in (first, second)]
    points = []
    for plan, cell in zip((first, second), cells, strict=True):
        row, column = np.nonzero(plan.cells == OCCUPIED)
        points.append(np.stack(plan.origin.to_map((column + 0.5) * cell, (row + 0.5) * cell), -1))
    if not all(map(len, points)):
        return first.cells.shape == second.cells.shape and not any(map(len, points))
    for ours, theirs in (points, points[::-1]):
        gaps, _ = KDTree(theirs).query(ours[:: len(ours) // _MOST_SAMPLES + 1])
        if np.mean(gaps < 0.75 * max(cells)) < _MATCHING_SHARE:
            return False
    return True
