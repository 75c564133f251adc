"""A plan's blocked cells, as a `Structure` for ray casting and collision tests."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import ndimage

from jaxwh.core.fusion import compute_once, in_own_kernel
from jaxwh.core.tables import Table
from jaxwh.envs.warehouse.floors.maps.plan import FREE, Frame, Plan
from jaxwh.envs.warehouse.floors.maps.tiles import SIDE, Tiles, build_tiles, cells_to_next
from jaxwh.envs.warehouse.geometry import FAR, Body, Disc, Ray, Scalar, greater, lesser, reciprocal

_RADIUS_STEP = 0.6  # m


class Cells:
    """A `Structure` that reads a grid's `_tables`, placed by a `frame` and scaled by `cell`."""

    cell: Any
    frame: Any
    casts_by_search = True

    @property
    def _tables(self) -> "Grid":
        raise NotImplementedError

    def cast(self, ray: Ray, limit: Scalar = FAR) -> Array:
        return self._tables._tiles.cast(self._in_cells(ray), limit)

    def cast_by_kind(self, ray: Ray) -> tuple[Array, Array]:
        wall, nearest = self._tables._wall_tiles.cast(self._in_cells(ray), FAR), self.cast(ray)
        return wall, jnp.where(nearest < wall - 1e-3 * self.cell, nearest, FAR)

    def touches(self, body: Body) -> tuple[Array, Array]:
        """Return whether the body touches a wall and a rack, by testing its span in each row."""
        rows, columns = self._tables.blocked.shape
        radius = body.radius if isinstance(body, Disc) else body.reach
        runs = self._tables._runs(max(math.ceil(radius / _RADIUS_STEP), 1))
        spanned = math.ceil(2 * (radius / self._tables.cell)) + 1
        (x, y), radius = self._cells(body.x, body.y), radius / self.cell
        row = jnp.floor(y - radius) + np.arange(spanned, dtype=np.float32)
        if isinstance(body, Disc):
            square = radius**2 - greater(jnp.abs(y - row - 0.5) - 0.5, 0.0) ** 2
            half = jnp.sqrt(greater(square, 0.0))
            covered, left, right = square >= 0, x - half, x + half
        else:
            left, right = _stretches([self._cells(*corner) for corner in body.corners()], row)
            covered = left <= right
        first, row = jnp.clip(jnp.floor(left), 0, columns - 1), jnp.clip(row, 0, rows - 1)
        index = in_own_kernel(first.astype(jnp.int32) * rows + row.astype(jnp.int32))
        run = runs.at[index].get(mode="clip", wrap_negative_indices=False).astype(jnp.int32)
        met = covered & (first + (run >> 1).astype(jnp.float32) <= greater(right, 0.0))
        kinds = jax.lax.reduce_or(in_own_kernel(jnp.where(met, 1 + (run & 1), 0)), [met.ndim - 1])
        return kinds & 2 != 0, kinds & 1 != 0

    def _cells(self, x: Scalar, y: Scalar) -> tuple[Array, Array]:
        """Convert points in the map's frame to grid coordinates [..., 1], in cells."""
        u, v = (jnp.asarray(part)[..., None] / self.cell for part in self.frame.to_grid(x, y))
        return u, v

    def _in_cells(self, ray: Ray) -> Ray:
        parts = *self.frame.to_grid(ray.x, ray.y), *self.frame.turned(ray.dx, ray.dy)
        return Ray(*(part * (1 / self.cell) for part in parts))


@dataclasses.dataclass(frozen=True, eq=False)
class Grid(Cells):
    """An occupancy grid.

    Blocked cells that connect to the outside are walls, and others are racks.
    """

    blocked: np.ndarray  # bool [rows, columns]: the plan, cropped to its floor, plus a border
    cell: float  # m
    frame: Frame

    @classmethod
    def of(cls, plan: Plan, cell: float) -> "Grid":
        """Crop a plan to its free cells, and add a border. At least one cell must be free."""
        free = plan.cells == FREE
        (bottom, top), (left, right) = (np.flatnonzero(free.any(x))[[0, -1]] for x in (1, 0))
        free = free[bottom : top + 1, left : right + 1]
        border = [(SIDE, SIDE + -size % SIDE) for size in free.shape]
        x, y = plan.origin.to_map(int(left - SIDE) * cell, int(bottom - SIDE) * cell)
        return cls(~np.pad(free, border), cell, Frame(x, y, plan.origin.yaw))

    @functools.cached_property
    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        """The corner and the size of the rectangle round the free cells, in metres."""
        ends = np.array([np.flatnonzero(~self.blocked.all(axis))[[0, -1]] for axis in (0, 1)])
        return ends[:, 0] * self.cell, (ends[:, 1] - ends[:, 0] + 1) * self.cell

    @functools.cached_property
    def walls(self) -> np.ndarray:
        labels, _ = ndimage.label(self.blocked, np.ones((3, 3)))
        return labels == labels[0, 0]

    @property
    def _tables(self) -> "Grid":
        return self

    @functools.cached_property
    def _tiles(self) -> Tiles:
        return build_tiles(self.blocked)

    @functools.cached_property
    def _wall_tiles(self) -> Tiles:
        return build_tiles(self.walls)

    def _runs(self, size: int) -> Array:
        """Return [columns * rows]: twice the distance to the next blocked cell, plus 1 for a wall.

        The distance is capped at what a body of `size` times `_RADIUS_STEP` needs, so it usually
        fits in a byte.
        """
        if size not in (tables := vars(self).setdefault("_run_tables", {})):
            most = math.ceil(2 * size * _RADIUS_STEP / self.cell) + 1
            steps = cells_to_next(self.blocked)
            is_wall = steps == cells_to_next(self.walls)
            runs = (2 * np.minimum(steps, most) + is_wall).astype(np.min_scalar_type(2 * most + 1))
            # Transpose it, so that a body's rows share cache lines.
            tables[size] = Table(runs.T.ravel())
        return tables[size].read()


def _stretches(corners: list[tuple[Array, Array]], row: Array) -> tuple[Array, Array]:
    """The least and the greatest x of a convex polygon in each row; `FAR` and -`FAR` if none."""
    left, right = jnp.full_like(row, FAR), jnp.full_like(row, -FAR)
    corners = compute_once(corners)
    for (x, y), (next_x, next_y) in zip(corners, corners[1:] + corners[:1], strict=True):
        crosses = (greater(y, next_y) >= row) & (lesser(y, next_y) <= row + 1)
        for edge in (row, row + 1):
            share = lesser(greater((edge - y) * reciprocal(next_y - y), 0.0), 1.0)
            at = x + share * (next_x - x)
            left = jnp.where(crosses, lesser(left, at), left)
            right = jnp.where(crosses, greater(right, at), right)
    return in_own_kernel(left), in_own_kernel(right)
