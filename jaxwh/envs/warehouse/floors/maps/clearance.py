"""How far points are from anything blocked. Host code, in metres in the grid's own frame."""

import math

import numpy as np
from scipy.spatial import KDTree

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.maps.grid import Grid

OPEN = 3.0  # m; any more clearance counts as this much

_OUTLINE_STEP = 0.05  # m; it overstates the robot's clearance by a millimetre at most
_MAX_OUTLINE = 20_000_000  # points
_LINE_STEP = 0.15  # m


class Clearance:
    """Measured to the outline of the blocked cells, so it is as good for large cells as for small,
    and costs in proportion to the walls' length and not the image's area."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._tree = KDTree(_outline(grid), balanced_tree=False)

    def at(self, points: np.ndarray) -> np.ndarray:
        """[n] for points [n, 2]; 0 within a blocked cell, or off the grid."""
        blocked = self._grid.blocked
        cells = np.clip(points / self._grid.cell, 0, np.subtract(blocked.shape[::-1], 1))
        free, metres = ~blocked[tuple(cells.astype(int).T[::-1])], np.zeros(len(points))
        metres[free] = self._tree.query(points[free], distance_upper_bound=OPEN)[0]
        return np.minimum(metres, OPEN)

    def along(self, start: np.ndarray, end: np.ndarray) -> float:
        """A lower bound on it all along a line."""
        length = math.dist(start, end)
        steps = math.ceil(length / _LINE_STEP)
        least = self.at(start + np.arange(steps + 1)[:, None] / steps * (end - start)).min()
        return float(between(least, length / steps))


def between(clearance: np.ndarray, length: float) -> np.ndarray:
    """The least clearance of a line of this length, if each of its ends has at least that given."""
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
