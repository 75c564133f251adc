"""Distances to the nearest blocked cell, in NumPy, in metres in the grid's own frame."""

import math

import numpy as np
from scipy.spatial import KDTree

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.maps.grid import Grid

OPEN = 3.0  # m; larger clearances are clipped to this

_OUTLINE_STEP = 0.05  # m; this step overstates the robot's clearance by a millimetre at most
_MAX_OUTLINE = 20_000_000  # points
_LINE_STEP = 0.15  # m


class Clearance:
    """The distance from points to the outline of a grid's blocked cells.

    With the outline, the result is as accurate for large cells as for small ones, and the cost is
    proportional to the length of the walls and not to the area of the image.
    """

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._tree = KDTree(_outline(grid), balanced_tree=False)

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return the clearance [n] of points [n, 2]. It is 0 in a blocked cell or off the grid."""
        blocked = self._grid.blocked
        cells = np.clip(points / self._grid.cell, 0, np.subtract(blocked.shape[::-1], 1))
        free, metres = ~blocked[tuple(cells.astype(int).T[::-1])], np.zeros(len(points))
        metres[free] = self._tree.query(points[free], distance_upper_bound=OPEN)[0]
        return np.minimum(metres, OPEN)

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """Return the point [n, 2] of the outline that is nearest to each of `points` [n, 2]."""
        return self._tree.data[self._tree.query(points)[1]]

    def within(self, point: np.ndarray, metres: float) -> np.ndarray:
        """Return the points [n, 2] of the outline that are within `metres` of `point`."""
        return self._tree.data[self._tree.query_ball_point(point, metres)]

    def along(self, start: np.ndarray, end: np.ndarray, step: float = _LINE_STEP) -> float:
        """Return a lower bound on the clearance along a line segment, from samples `step` apart."""
        length = math.dist(start, end)
        steps = math.ceil(length / step)
        least = self.at(start + np.arange(steps + 1)[:, None] / steps * (end - start)).min()
        return float(between(least, length / steps))


def between(clearance: np.ndarray, length: float) -> np.ndarray:
    """Return the lowest possible clearance of a segment whose ends both have `clearance`."""
    return np.sqrt(np.maximum(clearance**2 - length**2 / 4, 0))


def _outline(grid: Grid) -> np.ndarray:
    """[n, 2]: points along every side that a free cell shares with a blocked one."""
    shares = np.linspace(0, 1, math.ceil(grid.cell / _OUTLINE_STEP - 1e-6) + 1)
    upright, level = (np.diff(grid.blocked, axis=axis) for axis in (1, 0))
    if (np.count_nonzero(upright) + np.count_nonzero(level)) * len(shares) > _MAX_OUTLINE:
        limit = _MAX_OUTLINE // len(shares)
        raise InputError(f"it is too intricate: free cells meet blocked ones over {limit:,} times")
    parts = []
    for sides, order in ((upright, 1), (level.T, -1)):
        along, across = np.nonzero(sides)
        pairs = np.broadcast_arrays(across[:, None] + 1, along[:, None] + shares)
        parts.append(np.stack(pairs[::order], -1).reshape(-1, 2))
    return np.concatenate(parts) * grid.cell
