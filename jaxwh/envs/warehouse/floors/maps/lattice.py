"""The graph for all routes on a map: evenly spaced nodes where the robot fits, and its moves.

This is NumPy code, in metres in the grid's own frame. The spacing does not depend on the cell size.
"""

import dataclasses
import functools

import numpy as np
from scipy import sparse

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.maps.clearance import Clearance, between
from jaxwh.envs.warehouse.floors.maps.grid import Grid

_SLACK = 0.02  # m of clearance beside the robot that a node needs
_SQUEEZE = 0.15  # m of clearance beside the robot below which a gap counts as narrow
MAX_AREA = 400_000  # m^2, of the rectangle round the free cells

# The node spacing in m, keyed by the largest free area in m^2 that uses it. Each spacing divides
# 0.5, so that nodes fall on the centres of 1 m cells.
_SPACINGS = {1_600: 0.1, 4_500: 1 / 6, 40_000: 0.25, MAX_AREA: 0.5}
# With the knight's moves, a route is at most 3% longer than the straight line that it follows.
_MOVES = [(i, j) for j in range(-2, 3) for i in range(-2, 3) if i * i + j * j in (1, 2, 5)]


@dataclasses.dataclass(frozen=True, eq=False)
class Lattice:
    """A graph of evenly spaced positions where the robot fits."""

    spacing: float
    corner: np.ndarray  # [2]: the position of column 0 and row 0
    shape: tuple[int, int]  # rows and columns
    places: np.ndarray  # int [nodes, 2]: each node's column and row
    clearance: np.ndarray  # [nodes]
    moves: sparse.csr_array  # [nodes, nodes]: the length of each move, in both directions
    radius: float  # of the robot

    def __len__(self) -> int:
        return len(self.places)

    @functools.cached_property
    def points(self) -> np.ndarray:
        return self.corner + self.spacing * self.places

    @property
    def on_line(self) -> np.ndarray:
        """bool [nodes]: whether a node is on a passage's centre line. A plain lattice has none."""
        return np.zeros(len(self), bool)

    @property
    def fits(self) -> float:
        """The minimum clearance that a node needs."""
        return self.radius + _SLACK

    @property
    def squeeze(self) -> float:
        """The clearance below which a gap is narrow, and is used only if necessary."""
        return round(self.radius + _SQUEEZE, 9)

    @property
    def area(self) -> float:
        """The area that the nodes cover, in square metres."""
        return int(np.count_nonzero(~self.on_line)) * self.spacing**2

    def place_of(self, points: np.ndarray) -> np.ndarray:
        """Return the column and row [..., 2] of the grid position nearest each point [..., 2]."""
        places = np.rint((points - self.corner) / self.spacing).astype(np.int32)
        return np.clip(places, 0, np.array(self.shape[::-1], np.int32) - 1)

    def without_passages(self) -> "Lattice":
        """Return the lattice without its nodes that are `on_line`."""
        return self

    def joined_to(self, other: "Lattice") -> "Lattice":
        """Return only the connected components that contain `other`, a smaller lattice."""
        regions, points = (
            self.regions(),
            other.points[np.unique(other.regions(), return_index=True)[1]],
        )
        nodes = [((self.points - point) ** 2).sum(1).argmin() for point in points]
        return self.part(np.isin(regions, regions[nodes]))

    def part(self, kept: np.ndarray) -> "Lattice":
        """Return the lattice with only the nodes where `kept` is true."""
        nodes = {"places": self.places[kept], "clearance": self.clearance[kept]}
        return dataclasses.replace(self, **nodes, moves=self.moves[kept][:, kept])

    def regions(self) -> np.ndarray:
        """Return each node's connected component, as int [nodes]."""
        return sparse.csgraph.connected_components(self.moves, connection="strong")[1]

    def spread(self, values: np.ndarray, elsewhere: float = 0) -> np.ndarray:
        """Scatter a value for each node into an image [rows, columns]."""
        picture = np.full(self.shape, elsewhere, values.dtype)
        picture[self.places[:, 1], self.places[:, 0]] = values
        return picture

    def gathered(self, picture: np.ndarray) -> np.ndarray:
        """The inverse of `spread`."""
        return picture[self.places[:, 1], self.places[:, 0]]

    def priced(self, cost: np.ndarray) -> sparse.csr_array:
        """Return `moves`, with each length weighted by the `cost` per metre at its nodes."""
        moves = self.moves
        mean = (cost.repeat(np.diff(moves.indptr)) + cost[moves.indices]) / 2
        return sparse.csr_array((moves.data * mean, moves.indices, moves.indptr), moves.shape)

    def metres_from(self, nodes: np.ndarray | int, limit: float = np.inf) -> np.ndarray:
        """Return each node's route length from the nearest of `nodes`, or inf beyond `limit`."""
        return sparse.csgraph.dijkstra(self.moves, indices=nodes, limit=limit, min_only=True)


def lay_lattice(grid: Grid, clearance: Clearance, radius: float) -> Lattice:
    """Build the lattice of a grid, for a robot of this radius."""
    corner, size = grid.extent
    area = np.count_nonzero(~grid.blocked) * grid.cell**2
    area = max(area, size.prod() / 8)  # tables span the whole rectangle, however empty
    spacing = next(step for most, step in _SPACINGS.items() if area <= most)
    columns, rows = (size / spacing + 1.001).astype(int).tolist()
    places = np.indices((rows, columns), np.int32).reshape(2, -1)[::-1].T
    room = clearance.at(corner + spacing * places)
    fits = room >= radius + _SLACK
    places, room = places[fits], room[fits]

    number = np.full((rows + 4, columns + 4), -1, np.int32)
    column, row = places.T + 2
    number[row, column] = np.arange(len(places))
    targets = np.stack([number[row + j, column + i] for i, j in _MOVES], 1)
    lengths = spacing * np.hypot(*np.transpose(_MOVES))
    safe = np.stack([between(room, length) > radius for length in lengths], 1)
    valid = (targets >= 0) & safe & np.take_along_axis(safe, targets, 0)
    starts = np.concatenate([[0], valid.sum(1).cumsum()]).astype(np.int32)
    table = np.broadcast_to(lengths, valid.shape)[valid], targets[valid], starts
    moves = sparse.csr_array(table, (len(places),) * 2)
    return Lattice(spacing, corner, (rows, columns), places, room, moves, radius)


def check_area(grid: Grid) -> None:
    """Raise `InputError` if the rectangle around the free cells exceeds `MAX_AREA`."""
    _, (width, height) = grid.extent
    if width * height > MAX_AREA:
        raise InputError(
            f"its floor spans {width:,.0f} x {height:,.0f} m at {grid.cell:g} m per cell, and the "
            f"limit is {MAX_AREA:,} square metres; is its cell_size or resolution right?"
        )
