"""Shortest routes among rectangles, found with a visibility graph of their corners.

A distance field takes a megabyte for each floor, whereas the graph takes a kilobyte.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import in_own_kernel, least
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.floors.lanes import lookup
from jaxwh.envs.warehouse.floors.routes import MARGIN, MARGIN_COST
from jaxwh.envs.warehouse.geometry import Ray, Rect, cast_all, greater, lesser

_SLACK = 0.01  # m that a line may cut into a margin, since lines between corners graze it
_DETOUR = 100.0  # m added to the route through a point that is not visible
# `bearing` shrinks the margin by this many m, so that the next corner becomes visible before the
# robot reaches the current one.
_STEERING_CUT = 0.1


class CornerRoutes(NamedTuple):
    """`Routes` on one floor of a set."""

    racks: Any  # a `RackGrid`
    pallets: tuple[Rect, ...]
    layout: Array
    margin: float  # m from the robot's centre
    x: np.ndarray  # [layouts, points]: the docks and the corners
    y: np.ndarray
    to_go: np.ndarray  # [layouts, docks, points], metres
    # [layouts, docks, 2]. If given, the first point is replaced by the requested dock. No route
    # bends at a dock, so this saves the visibility tests for all the other docks.
    docks: np.ndarray | None = None

    def distance(self, dock: Array, x: Array, y: Array) -> Array:
        _, _, total = self._ways(dock, x, y, self.margin)
        within = greater(self.margin - self._clearance(x, y), 0.0)
        return least(total) + (MARGIN_COST - 1) * within

    def bearing(self, dock: Array, x: Array, y: Array) -> Array:
        dx, dy, total = self._ways(dock, x, y, self.margin - _STEERING_CUT)
        best = least(jnp.where(total == least(total), jnp.arange(len(total)), len(total) - 1))
        return jnp.arctan2(dy[best], dx[best])

    def _ways(self, dock: Array, x: Array, y: Array, margin: float) -> tuple[Array, Array, Array]:
        """Return the offset to each point, and the distance to the dock via it: [..., points]."""
        x, y = jnp.asarray(x)[..., None], jnp.asarray(y)[..., None]
        # From inside a margin no point would be visible, so there the margins shrink to fit.
        by = lesser(self._clearance(x, y), margin) - _SLACK
        points = [lookup(axis, self.layout) for axis in (self.x, self.y)]
        if self.docks is not None:
            goal = (lookup(self.docks[..., axis], self.layout, dock) for axis in (0, 1))
            first = np.arange(self.x.shape[1]) == 0
            points = [
                in_own_kernel(jnp.where(first, *pair)) for pair in zip(goal, points, strict=True)
            ]
        ray = Ray(x, y, points[0] - x, points[1] - y)
        free = self.racks.grown(by).cast(ray)
        free = cast_all((pallet.grown(by) for pallet in self.pallets), ray, free)
        total = jnp.sqrt(ray.dx**2 + ray.dy**2) + lookup(self.to_go, self.layout, dock)
        return ray.dx, ray.dy, in_own_kernel(jnp.where(free >= 1, total, total + _DETOUR))

    def _clearance(self, x: Array, y: Array) -> Array:
        """How far the racks and pallets could grow on every side before they reached the point."""
        clearance = greater(*self.racks.gaps(x, y))
        for pallet in self.pallets:
            clearance = lesser(clearance, greater(*pallet.gaps(x, y)))
        return clearance


def survey(floor: Floor, count: int, one_dock: bool = False) -> tuple[np.ndarray, ...]:
    """Return one floor's rows of the tables `x`, `y` and `to_go`, padded to `count` points.

    With `one_dock`, the rows are laid out for a `CornerRoutes` that is given `docks`.
    """
    from scipy.sparse.csgraph import floyd_warshall  # slow to import

    blocks = np.array([*floor.structure.racks, *floor.known_pallets])  # type: ignore[attr-defined]
    centres, halves = blocks[:, :2], blocks[:, 2:] + (floor.radius + MARGIN)
    signs = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])[:, None]
    points = np.concatenate([floor.docks, *(centres + signs * halves)])
    halves = halves - _SLACK
    points = points[~(abs(points[:, None] - centres) < halves).all(-1).any(-1)]

    # A segment misses a rectangle if x, y or the segment's own normal separates them.
    first, second = np.triu_indices(len(points), 1)
    dx, dy = ((points[second] - points[first]) / 2).T[..., None]
    x, y = ((points[second] + points[first]) / 2).T[..., None] - centres.T[:, None]
    half_x, half_y = halves.T
    clear = (abs(x) > half_x + abs(dx)) | (abs(y) > half_y + abs(dy))
    clear |= abs(x * dy - y * dx) > half_x * abs(dy) + half_y * abs(dx)
    lengths = np.zeros((len(points), len(points)))
    lengths[first, second] = 2 * np.hypot(dx, dy)[:, 0] * clear.all(-1)  # 0 is no edge
    to_go = floyd_warshall(lengths, directed=False)[: len(floor.docks)]
    padded = np.arange(count) % len(points)
    if one_dock:
        to_go[:, 0], corners = 0, len(points) - len(floor.docks)
        padded = np.r_[0, len(floor.docks) + np.arange(count - 1) % corners]
    return tuple(table[..., padded].astype(np.float32) for table in (*points.T, to_go))
