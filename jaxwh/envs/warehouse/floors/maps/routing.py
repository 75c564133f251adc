"""Shortest routes on a map: a shortest-path tree over the lattice for each dock, built once."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import ndimage, sparse

from jaxwh.core.tables import Table
from jaxwh.envs.warehouse.floors.lanes import lookup
from jaxwh.envs.warehouse.floors.maps.lattice import Lattice
from jaxwh.envs.warehouse.floors.maps.plan import Frame

STEERING = 0.7  # m ahead on the route that `bearing` aims at
# Near a narrow gap: the look-ahead distance in m, and the fraction of top speed.
_CAREFUL_STEERING, _CAREFUL_PACE = 0.25, 0.3
CAREFUL_WITHIN = 1.2  # m before a narrow gap


class Placement(NamedTuple):
    """One map's lattice, and where its rows begin in the `RouteTables`."""

    frame: Any
    corner: tuple[Any, Any]
    spacing: Any
    shape: tuple[Any, Any]  # columns and rows
    nodes: Any
    first_place: Any
    first_entry: Any
    first_point: Any


class RouteLookups:
    """`Routes` and waypoints on a map. A query takes a few lookups, however large the map is."""

    tables: "RouteTables"
    placement: Placement

    def distance(self, dock: Array, x: Array, y: Array) -> Array:
        """Return the nearest node's distance to the dock, corrected for the point's offset."""
        node, entry = self.locate(dock, x, y)
        aim_x, aim_y = self._position(lookup(self.tables.ahead(STEERING), entry))

        def to_aim(x: Array, y: Array) -> Array:
            return jnp.sqrt((aim_x - x) ** 2 + (aim_y - y) ** 2 + 1e-12)

        to_go = lookup(self.tables.to_go, entry)
        if self.tables.slopes is None:
            return to_go + to_aim(x, y) - to_aim(*self._position(node))
        slope = lookup(self.tables.slopes, self.placement.first_point + node)
        return to_go + slope * (to_aim(x, y) - to_aim(*self._position(node)))

    def bearing(self, dock: Array, x: Array, y: Array) -> Array:
        aim_x, aim_y = self.waypoint(dock, x, y, STEERING)
        return jnp.arctan2(aim_y - y, aim_x - x)

    def guide(self, dock: Array, x: Array, y: Array) -> tuple[Array, Array]:
        """Return a heading and a fraction of top speed for following the route.

        Near a narrow gap it aims closer and goes slower, since `bearing` cuts corners by more than
        the gap allows.
        """
        (_, entry), tables = self.locate(dock, x, y), self.tables
        near, far = (lookup(table, entry) for table in (tables.careful, tables.ahead(STEERING)))
        aim_x, aim_y = self._position(jnp.where(near < 0, far, near))
        return jnp.arctan2(aim_y - y, aim_x - x), jnp.where(near < 0, 1.0, _CAREFUL_PACE)

    def waypoint(self, dock: Array, x: Array, y: Array, metres: float) -> tuple[Array, Array]:
        """Return the point `metres` along the route, or the dock if that is nearer."""
        return self._position(lookup(self.tables.ahead(metres), self.locate(dock, x, y)[1]))

    def locate(self, dock: Array, x: Array, y: Array) -> tuple[Array, Array]:
        """Return the node nearest to a point, and its entry in the tables for this dock."""
        own = self.placement
        axes = own.frame.to_grid(x, y), own.corner, own.shape
        column, row = (
            jnp.clip(((at - corner) / own.spacing + 0.5).astype(jnp.int32), 0, size - 1)
            for at, corner, size in zip(*jax.tree.map(jnp.asarray, axes), strict=True)
        )
        node = lookup(self.tables.nearest, own.first_place + row * own.shape[0] + column)
        return node, own.first_entry + dock * own.nodes + node

    def _position(self, number: Array) -> tuple[Array, Array]:
        number = self.placement.first_point + number.astype(jnp.int32)
        x, y = (lookup(axis, number) for axis in self.tables.points)
        return x, y


@dataclasses.dataclass(frozen=True, eq=False)
class LatticeRoutes(RouteLookups):
    """The routes of one map. Its points are numbered with the nodes first and then the docks."""

    lattice: Lattice
    frame: Frame
    docks: np.ndarray  # [docks, 2], in the map's frame
    to_go: np.ndarray  # float32 [docks, nodes]: the route's cost, in weighted metres
    onward: np.ndarray  # int32 [docks, nodes]: the next node, or itself at the dock
    # Used in place of `to_go` to space the waypoints, if given.
    along: np.ndarray | None = None

    @functools.cached_property
    def tables(self) -> "RouteTables":  # type: ignore[override]
        return RouteTables([self])

    @property
    def placement(self) -> Placement:  # type: ignore[override]
        return self.tables.placements[0]

    @functools.cached_property
    def nearest(self) -> np.ndarray:
        """int32 [rows, columns]: the node nearest to each grid position of the lattice."""
        number = self.lattice.spread(np.arange(len(self.lattice), dtype=np.int32), -1)
        where = ndimage.distance_transform_edt(number < 0, None, False, return_indices=True)
        return number[tuple(where)]

    def ahead(self, metres: float) -> np.ndarray:
        """Return [docks * nodes]: the point that is `metres` along the route from each node."""
        rows = []
        for number, onward in enumerate(self.onward):
            node = self._aims(number, onward, metres)
            rows.append(np.where(onward[node] == node, len(onward) + number, node))
        # Use 16 bits where possible, since each compilation copies these tables.
        small = len(self.lattice) + len(self.docks) <= 2**16
        return np.concatenate(rows).astype(np.uint16 if small else np.int32)

    def _aims(self, dock: int, onward: np.ndarray, metres: float) -> np.ndarray:
        """Return int [nodes]: the node `metres` ahead of each node, following `onward`."""
        to_go = (self.to_go if self.along is None else self.along)[dock]
        jumps, node = [onward], onward  # jumps of 1, 2, 4... moves, for a binary search
        while 2 ** len(jumps) * self.lattice.spacing < metres:
            jumps.append(jumps[-1][jumps[-1]])
        for jump in reversed(jumps):
            node = np.where(to_go - to_go[jump[node]] <= metres, jump[node], node)
        return node

    def careful(self) -> np.ndarray:
        """Like `ahead`, for nodes with a narrow gap just ahead on their route, and -1 elsewhere."""
        spacing, rows = self.lattice.spacing, []
        for number, onward in enumerate(self.onward):
            node, tight = np.arange(len(onward)), self.lattice.clearance < self.lattice.squeeze
            for _ in range(round(CAREFUL_WITHIN / spacing)):
                tight = tight | tight[onward]
            for _ in range(max(int(_CAREFUL_STEERING / spacing), 1)):
                node = onward[node]
            node = np.where(onward[node] == node, len(onward) + number, node)
            rows.append(np.where(tight, node, -1))
        return np.concatenate(rows, dtype=np.int32)

    def slopes(self) -> np.ndarray:
        """Return float32 [points]: how far `distance` falls per metre driven, near each point."""
        return np.ones(len(self.lattice) + len(self.docks), np.float32)

    def points(self, axis: int) -> np.ndarray:
        """Return the x (`axis` 0) or y (`axis` 1) of every point, in the map's frame."""
        nodes = self.frame.to_map(*self.lattice.points.T)[axis]
        return np.concatenate([nodes, self.docks[:, axis]], dtype=np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class ChosenRoutes(RouteLookups):
    """The routes of one map among several, with a traced `placement`."""

    tables: "RouteTables"
    placement: Placement


class RouteTables:
    """The concatenated route tables of one or several maps. Each is built on first use."""

    def __init__(self, maps: Sequence[LatticeRoutes]) -> None:
        self._maps, self._ahead = maps, dict[float, Table]()

    @functools.cached_property
    def placements(self) -> list[Placement]:
        placements, firsts = [], np.zeros(3, int)
        for routes in self._maps:
            lattice, (rows, columns) = routes.lattice, routes.lattice.shape
            layout = tuple(lattice.corner.tolist()), lattice.spacing, (columns, rows), len(lattice)
            placements.append(Placement(routes.frame, *layout, *firsts.tolist()))
            firsts += rows * columns, routes.to_go.size, len(lattice) + len(routes.docks)
        return placements

    def ahead(self, metres: float) -> Table:
        if metres not in self._ahead:
            self._ahead[metres] = joined(routes.ahead(metres) for routes in self._maps)
        return self._ahead[metres]

    @functools.cached_property
    def careful(self) -> Table:
        return joined(routes.careful() for routes in self._maps)

    @functools.cached_property
    def points(self) -> list[Table]:
        return [joined(routes.points(axis) for routes in self._maps) for axis in (0, 1)]

    @functools.cached_property
    def slopes(self) -> Table | None:
        """None if no map has a passage, since every slope is then 1."""
        needed = any(routes.lattice.on_line.any() for routes in self._maps)
        return joined(routes.slopes() for routes in self._maps) if needed else None

    @functools.cached_property
    def to_go(self) -> Table:
        return joined(routes.to_go for routes in self._maps)

    @functools.cached_property
    def nearest(self) -> Table:
        return joined(routes.nearest for routes in self._maps)


def find_routes(
    lattice: Lattice, moves: sparse.csr_array, frame: Frame, docks: np.ndarray, nodes: np.ndarray
) -> LatticeRoutes:
    """Find the routes to `docks` via their nearest `nodes`.

    The search runs outwards from each dock, so `moves[a, b]` is the cost of driving from b to a.
    """
    shape = len(nodes), len(lattice)
    to_go, onward = np.empty(shape, np.float32), np.empty(shape, np.int32)
    for number, node in enumerate(nodes):
        to_go[number], onward[number] = sparse.csgraph.dijkstra(moves, True, node, True)
        onward[number, node] = node
    return LatticeRoutes(lattice, frame, docks, to_go, onward)


def true_lengths(routes: LatticeRoutes) -> np.ndarray:
    """Return float32 [docks, nodes]: each route's length in metres, by pointer jumping."""
    (x, y), lengths = routes.lattice.points.T.copy(), np.empty_like(routes.to_go)
    for number, jump in enumerate(routes.onward.astype(np.intp)):
        metres = np.sqrt((x[jump] - x) ** 2 + (y[jump] - y) ** 2)
        while not np.array_equal(further := jump[jump], jump):
            metres, jump = metres + metres[jump], further
        lengths[number] = metres
    return lengths


def joined(tables: Iterable[np.ndarray]) -> Table:
    """Flatten and concatenate arrays into one `Table`."""
    return Table(np.concatenate([table.ravel() for table in tables]))
