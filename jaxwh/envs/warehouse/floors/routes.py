"""Shortest routes to the docks, for training wrappers, baselines and reports only."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.envs.warehouse.floors.lanes import lookup
from jaxwh.envs.warehouse.floors.structure import Structure
from jaxwh.envs.warehouse.geometry import Disc, Rect, touches_any

MARGIN = 0.25  # m that a route keeps between the robot and anything fixed
# The cost of a metre within that margin, and of a metre in contact. These places are costly rather
# than forbidden, so the distance field is finite everywhere and slopes back towards free floor.
MARGIN_COST, _CONTACT_COST = 3.0, 30.0
_CELL = 0.1
# With the knight's moves, a route is at most 3% longer than the straight line that it follows.
_MOVES = ((1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (2, -1), (1, 2), (1, -2))
# The number of directions, and the distance in m, at which `bearing` samples the field.
_DIRECTIONS, _LOOK_AHEAD = 48, 0.6


class Routes(Protocol):
    """Queries on the shortest routes to a floor's docks."""

    def distance(self, dock: Array, x: Array, y: Array) -> Array:
        """Metres from the points (x, y) to `dock` by the shortest route."""

    def bearing(self, dock: Array, x: Array, y: Array) -> Array:
        """The heading that follows that route from one point."""


class FieldRoutes(NamedTuple):
    """`Routes` on any floor, as a grid of distances, interpolated between its cells."""

    field: np.ndarray  # float32 [docks, nx, ny], metres still to go
    x: float  # the position of field[:, 0, 0]
    y: float

    def distance(self, dock: Array, x: Array, y: Array) -> Array:
        _, nx, ny = self.field.shape
        u = jnp.clip((x - self.x) / _CELL, 0, nx - 1.001)
        v = jnp.clip((y - self.y) / _CELL, 0, ny - 1.001)
        i, j = u.astype(jnp.int32), v.astype(jnp.int32)
        return sum(
            (
                weight_u * weight_v * lookup(self.field, dock, i + di, j + dj)
                for di, weight_u in enumerate((i + 1 - u, u - i))
                for dj, weight_v in enumerate((j + 1 - v, v - j))
            ),
            jnp.float32(0),
        )

    def bearing(self, dock: Array, x: Array, y: Array) -> Array:
        angles = np.linspace(-np.pi, np.pi, _DIRECTIONS, endpoint=False, dtype=np.float32)
        x, y = x + _LOOK_AHEAD * np.cos(angles), y + _LOOK_AHEAD * np.sin(angles)
        return jnp.asarray(angles)[jnp.argmin(self.distance(dock, x, y))]


def build_routes(
    structure: Structure, bounds: Rect, docks: np.ndarray, pallets: Sequence[Rect], radius: float
) -> FieldRoutes:
    """Dijkstra from each dock over a grid on the floor, for a robot of this radius."""
    from scipy import sparse  # slow to import, and most programs never ask for a route

    x0, y0 = bounds.x - bounds.half_x, bounds.y - bounds.half_y
    nx, ny = round(2 * bounds.half_x / _CELL) + 1, round(2 * bounds.half_y / _CELL) + 1
    i, j = np.indices((nx, ny)).reshape(2, -1)
    x, y = (x0 + i * _CELL).astype(np.float32), (y0 + j * _CELL).astype(np.float32)
    cost = np.ones(nx * ny)
    for within, factor in ((radius + MARGIN, MARGIN_COST), (radius, _CONTACT_COST)):
        with jax.ensure_compile_time_eval():  # the first use may come from inside a jit
            disc = Disc(x, y, within)
            near = [*structure.touches(disc), touches_any(pallets, disc)]
            cost[np.any(near, axis=0)] = factor

    edges = []
    for di, dj in _MOVES:
        source = np.flatnonzero((i + di < nx) & (j + dj >= 0) & (j + dj < ny))
        target = source + di * ny + dj
        edges.append((source, target, _CELL * np.hypot(di, dj) * (cost[source] + cost[target]) / 2))
    source, target, weight = map(np.concatenate, zip(*edges, strict=True))
    ends = source.astype(np.int32), target.astype(np.int32)  # SciPy 1.14 needs 32-bit indices
    graph = sparse.csr_array((weight, ends), shape=(nx * ny, nx * ny))
    goals = np.rint((docks - (x0, y0)) / _CELL).astype(int) @ (ny, 1)
    field = sparse.csgraph.dijkstra(graph, directed=False, indices=goals)
    return FieldRoutes(field.reshape(-1, nx, ny).astype(np.float32), x0, y0)
