"""Keep-out zones, as in Nav2's costmap filter. They restrict the robot but not the traffic."""

import dataclasses

import numpy as np

from jaxwh.envs.warehouse.floors.maps.grid import Grid
from jaxwh.envs.warehouse.floors.maps.plan import OCCUPIED, Frame, Plan

_ROWS_AT_ONCE = 256  # limits the memory used for a large map


def with_keepout(grid: Grid, mask: Plan) -> Grid:
    """`grid` with the mask's occupied cells blocked too.

    A mask has its own origin and resolution. A mask with no resolution matches its map cell by
    cell. A cell is blocked if its centre is in a zone, or if it contains the centre of one of a
    zone's cells.
    """
    zones, cell = mask.cells == OCCUPIED, mask.resolution or grid.cell
    blocked = grid.blocked.copy()
    ours, theirs = (grid.frame, grid.cell), (mask.origin, cell)
    for first in range(0, len(blocked), _ROWS_AT_ONCE):
        free, under = _laid_on(~grid.blocked, first, ours, theirs, zones.shape)
        blocked[free] = zones[under]
    for first in range(0, len(zones), _ROWS_AT_ONCE):
        blocked[_laid_on(zones, first, theirs, ours, blocked.shape)[1]] = True
    return dataclasses.replace(grid, blocked=blocked)


def _laid_on(
    cells: np.ndarray,
    first: int,
    source: tuple[Frame, float],
    target: tuple[Frame, float],
    shape: tuple[int, ...],
) -> tuple[tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Map the true `cells` in a band of rows, from row `first`, on to another grid of this `shape`.

    Return the rows and columns of those cells, and the rows and columns of the target cells under
    their centres. Cells that fall outside the target grid are left out.
    """
    row, column = np.nonzero(cells[first : first + _ROWS_AT_ONCE])
    row = row + first
    centres = source[0].to_map((column + 0.5) * source[1], (row + 0.5) * source[1])
    u, v = (np.floor(axis / target[1]) for axis in target[0].to_grid(*centres))
    on = (v >= 0) & (v < shape[0]) & (u >= 0) & (u < shape[1])
    return (row[on], column[on]), (v[on].astype(int), u[on].astype(int))
