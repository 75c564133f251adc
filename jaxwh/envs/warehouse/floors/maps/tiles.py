"""Cast rays through a grid, to the exact cell that each hits first.

The grid is cut into tiles of 4 x 4 cells. Each tile is one 32-bit word. It holds a bit for each
blocked cell, and the size of a free rectangle of tiles that has this tile in its corner. A step
tests the ray against all sixteen cells. If the ray hits none, it skips to where it leaves the
rectangle. A beam therefore takes about three steps, and the table, at one byte per cell, stays in
cache.

The table holds four mirrored copies of the grid, so that every ray runs up and to the right. All
lengths here are in cells.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once, in_own_kernel
from jaxwh.core.sparse import sparse_while_loop
from jaxwh.core.tables import Table
from jaxwh.envs.warehouse.geometry import FAR, Ray, Scalar, greater, lesser

SIDE = 4
_MAX_LEAP = 64  # tiles
# A ray's `place` is one int32: 14 bits each for its column and row, 2 bits for the mirrored copy
# that it is in, and the sign bit, which is set once the ray has stopped.
_BITS = 14
_STOPPED, _MISSED = np.int32(-(2**31)), -1


class Tiles(NamedTuple):
    """An occupancy grid packed for ray casting."""

    words: Table  # int32 [4 * rows * columns], of tiles
    columns: int  # of cells
    rows: int

    def cast(self, ray: Ray, limit: Array | float) -> Array:
        """The t at which each ray first meets a blocked cell, or `FAR` if that is past `limit`."""
        flip_x, flip_y = ray.dx < 0, ray.dy < 0
        x = jnp.where(flip_x, self.columns - ray.x, ray.x)
        y = jnp.where(flip_y, self.rows - ray.y, ray.y)
        dx, dy = greater(jnp.abs(ray.dx), 1e-12), greater(jnp.abs(ray.dy), 1e-12)

        column, row = _floor(x, 0.0, self.columns - 1.0), _floor(y, 0.0, self.rows - 1.0)
        mirror = flip_x.astype(jnp.int32) + 2 * flip_y.astype(jnp.int32)
        start = jnp.where(limit > 0, _place(column, row, mirror), _MISSED)
        # Round up, or a vertical ray would seem to end where it starts.
        end = lesser((x + limit * dx) * (1 + 3e-7), self.columns - 1.0)
        place = sparse_while_loop(self._step, *compute_once((start, x, y, dy / dx, end)))

        # Only this part depends smoothly on the ray, so it alone carries the gradient.
        column, row, _ = _parts(place)
        to_x, to_y = column.astype(jnp.float32) - x, row.astype(jnp.float32) - y
        enter = greater(to_x / dx, to_y / dy)
        # A ray that only brushes the cell may cross its row's edge far beyond it.
        leave = (jnp.where(dx > dy, to_x, to_y) + 1) / greater(dx, dy)
        return jnp.where(place == _MISSED, FAR, greater(lesser(enter, leave), 0.0))

    def _step(self, place: Array, x: Array, y: Array, slope: Array, end: Array) -> Array:
        """Advance a ray from its entry cell in a tile to the cell that it hits or enters next."""
        column, row, mirror = _parts(place)
        index = (mirror * (self.rows // SIDE) + (row >> 2)) * (self.columns // SIDE) + (column >> 2)
        word = in_own_kernel(
            self.words.read().at[in_own_kernel(index)].get(mode="clip", wrap_negative_indices=False)
        )
        left, bottom = column & -SIDE, row & -SIDE
        edge, base = left.astype(jnp.float32), bottom.astype(jnp.float32)

        def height(at: Array) -> Array:
            # The cap stops the compiler from fusing the multiply and the add. If it fused them in
            # only some calls, a tile's edge would get two heights, and a ray could slip between
            # them.
            return lesser((at - x) * slope, 2.0**_BITS) + y

        # `below` has four bits per column, set for the rows below the one in which the ray leaves
        # that column. The ray crosses those rows and one more, except for the rows that were
        # already below it in the previous column. Each column thus starts in the row where the
        # previous one ended, so no ray slips between two cells that share a corner.
        below = jnp.int32(-0x1111)
        for i in range(SIDE):
            below += np.int32(1 << SIDE * i) << _floor(height(edge + (i + 1)) - base, 0.0, SIDE)
        crossed = (below << 1 | 0x1111) & ~(below << SIDE)
        not_behind = ((15 << (row & 3)) & 15) * 0x1111 & (0xFFFF << SIDE * (column & 3))
        met = word & crossed & not_behind
        bit = jax.lax.population_count((met & -met) - 1)  # the lowest set bit is the nearest cell
        hit = place & ~_place(3, 3, 0) | _place(bit >> 2, bit & 3, 0) | _STOPPED

        right = edge + ((word >> 14) & 255 * SIDE).astype(jnp.float32)
        top = base + ((word >> 22) & 255 * SIDE).astype(jnp.float32)
        # Exit early by more than any rounding error, which might otherwise cut a corner.
        across = (top - y) / slope + (x - 3e-7 * (self.columns + self.rows))
        by_top = height(right) >= top
        column = _floor(jnp.where(by_top, lesser(across, right - 1), right), edge)
        onward = _place(column, _floor(height(right), base, top), mirror)
        onward = jnp.where((end < right) & (height(end) < top), _MISSED, onward)
        return jnp.where(place < 0, place, jnp.where(met != 0, hit, onward))


def _floor(x: Array, low: Scalar, high: Scalar = None) -> Array:
    """Return the floor of `x`, clipped to a range within 0 to 2**22, as int32.

    Adding 2**23 leaves the integer in the low bits. A cast takes five instructions, because it must
    be right for every float.
    """
    x = jnp.floor(greater(x if high is None else lesser(x, high), low))
    return jax.lax.bitcast_convert_type(x + np.float32(2**23), jnp.int32) & (2**22 - 1)


def _place(column: Scalar, row: Scalar, mirror: Scalar) -> Array:
    return column | row << _BITS | mirror << 2 * _BITS


def _parts(place: Array) -> tuple[Array, Array, Array]:
    return place & (2**_BITS - 1), (place >> _BITS) & (2**_BITS - 1), (place >> 2 * _BITS) & 3


def build_tiles(blocked: np.ndarray) -> Tiles:
    """Pack a bool grid [rows, columns] of whole tiles, whose outermost tiles are all blocked."""
    mirrors = blocked, blocked[:, ::-1], blocked[::-1], blocked[::-1, ::-1]
    words = np.concatenate([_words(mirror).ravel() for mirror in mirrors])
    return Tiles(Table(words), blocked.shape[1], blocked.shape[0])


def _words(blocked: np.ndarray) -> np.ndarray:
    bits = np.zeros(blocked[::SIDE, ::SIDE].shape, np.int32)
    for j, i in np.ndindex(SIDE, SIDE):
        bits |= blocked[j::SIDE, i::SIDE].astype(np.int32) << (SIDE * i + j)

    # Try every height. A rectangle is as wide as the shortest run of free tiles in its rows.
    width = np.minimum(cells_to_next(bits != 0), _MAX_LEAP).astype(np.uint8)
    runs, best = width.copy(), np.zeros_like(bits)
    for height in range(1, min(_MAX_LEAP, len(bits)) + 1):
        np.maximum(best, _ratings()[height][width], out=best)
        np.minimum(width[:-height], runs[height:], out=width[:-height])
    return bits | np.where(bits == 0, best & 0xFFFF, 0x0101) << 16


@functools.cache
def _ratings() -> np.ndarray:
    """Return int32 [height, width]: a score for how far rays get in a rectangle of that size.

    The score is in the high bits, and the height and width are in the two low bytes.
    """
    height, width = np.indices((_MAX_LEAP + 1, _MAX_LEAP + 1))
    angle = np.linspace(0, np.pi / 2, 34)[1:-1, None, None]
    gets = np.minimum((width - 0.5) / np.cos(angle), (height - 0.5) / np.sin(angle))
    # Take the logarithm, because longer skips save fewer and fewer steps.
    rating = (1000 * np.log1p(np.maximum(gets, 0)).mean(0)).astype(np.int32)
    return (rating << 16 | height << 8 | width).astype(np.int32)


def cells_to_next(blocked: np.ndarray) -> np.ndarray:
    """Return the int16 distance to the next blocked cell on the right.

    The last column must be blocked.
    """
    column = np.arange(blocked.shape[1], dtype=np.int16)
    following = np.minimum.accumulate(np.where(blocked, column, column[-1])[:, ::-1], axis=1)
    return following[:, ::-1] - column
