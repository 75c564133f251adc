"""Pack many grids into one, as in a texture atlas, so that one program can read any of them.

Rays and contacts are computed in units of cells, so the maps may have different cell sizes.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.maps.grid import Cells, Grid
from jaxwh.envs.warehouse.floors.maps.plan import MAX_SIDE, Frame, TracedFrame
from jaxwh.envs.warehouse.floors.maps.tiles import SIDE

_MAX_SIDE = MAX_SIDE + 3 * SIDE  # with a grid's border


@dataclasses.dataclass(frozen=True, eq=False)
class Page(Cells):
    """One map in an atlas. `frame` is the whole atlas's frame, at this map's cell size."""

    atlas: Grid
    frame: TracedFrame
    cell: Any

    @property
    def _tables(self) -> Grid:
        return self.atlas


class Atlas(NamedTuple):
    """Several maps' grids packed into one."""

    grid: Grid  # its `cell` is the smallest of any map's
    frames: list[TracedFrame]  # for each map's `Page`


def pack(grids: Sequence[Grid]) -> Atlas:
    """Pack grids into an atlas by shelf packing, tallest first.

    Each grid has a blocked border, so no ray leaves its own grid.
    """
    shapes = np.array([grid.blocked.shape for grid in grids])
    width = min(max(shapes[:, 1].max(), 1.05 * math.sqrt(shapes.prod(1).sum())), _MAX_SIDE)
    corners, bottom, top, left = np.zeros_like(shapes), 0, 0, 0
    for index in np.argsort(-shapes[:, 0], stable=True):
        if left + shapes[index, 1] > width:
            bottom, left = top, 0
        corners[index] = bottom, left
        top, left = max(top, bottom + shapes[index, 0]), left + shapes[index, 1]
    if top > _MAX_SIDE:
        raise InputError(f"side by side, the maps must fit in {MAX_SIDE:,} x {MAX_SIDE:,} cells")
    blocked, frames = np.ones((corners + shapes).max(0), bool), []
    for grid, (row, column), (rows, columns) in zip(grids, corners.tolist(), shapes, strict=True):
        blocked[row : row + rows, column : column + columns] = grid.blocked
        origin = grid.frame.to_map(-column * grid.cell, -row * grid.cell)
        frames.append(TracedFrame.of(Frame(*origin, grid.frame.yaw)))
    return Atlas(Grid(blocked, min(grid.cell for grid in grids), Frame()), frames)
