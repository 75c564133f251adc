"""Find lanes for the traffic on any floor, in NumPy, in metres in the grid's own frame.

Junctions are placed where the clearance is largest, which is where aisles cross and along their
centre lines. Neighbouring junctions are joined by a path on the lattice, and that path is cut into
straight, clear lanes.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse

from jaxwh.envs.warehouse.floors.maps.clearance import Clearance
from jaxwh.envs.warehouse.floors.maps.lattice import Lattice

# A lane must keep this fraction of its path's clearance, which is first capped at this many m.
_CENTRAL, _AMPLE = 0.8, 1.5


class Roadmap(NamedTuple):
    """Straight aisles, by their end points and their clearance."""

    ends: np.ndarray  # [aisles, 2, 2]: two points for each
    clearance: np.ndarray  # [aisles]

    def part(self, kept: np.ndarray) -> "Roadmap":
        return Roadmap(self.ends[kept], self.clearance[kept])


def find_roadmap(
    lattice: Lattice, clearance: Clearance, room: float, gap: float, least: float
) -> Roadmap:
    """Find aisles through the nodes that have a clearance of `room`.

    Junctions are `gap` apart, and each aisle has a clearance of at least `least`.
    """
    lattice = lattice.part(lattice.clearance >= room)
    found: dict[tuple[int, int], float] = {}
    for path in _paths(lattice, _junctions(lattice, gap), room) if len(lattice) else ():
        for first, last, clear in _straightened(lattice, clearance, path, least):
            found[min(first, last), max(first, last)] = clear
    nodes = np.array(list(found), int).reshape(-1, 2)
    roadmap = Roadmap(lattice.points[nodes], np.array(list(found.values())))
    return roadmap.part(roadmap.clearance >= least)


def _junctions(lattice: Lattice, gap: float) -> list[int]:
    """Choose junctions greedily by clearance, at least `gap` apart unless a wall separates them."""
    floor, half = lattice.spread(np.ones(len(lattice), bool)), round(gap / lattice.spacing)
    served, junctions = ~floor, []
    # Round the clearances, so that the junctions in a straight aisle line up.
    order = np.argsort(-lattice.clearance.round(3), stable=True)
    for node, column, row in zip(order.tolist(), *lattice.places[order].T.tolist(), strict=True):
        if not served[row, column]:
            bottom, left = max(row - half, 0), max(column - half, 0)
            window = np.s_[bottom : row + half + 1, left : column + half + 1]
            labels, _ = ndimage.label(floor[window], np.ones((3, 3)))
            served[window] |= labels == labels[row - bottom, column - left]
            junctions.append(node)
    return junctions


def _paths(lattice: Lattice, junctions: list[int], room: float) -> Iterator[list[int]]:
    """Yield the path of nodes between each pair of neighbouring junctions.

    Two junctions are neighbours if their Voronoi regions touch and no third junction is nearer to
    both. This is the relative neighbourhood graph, which has few edges and is still connected.
    """
    moves = lattice.priced(1 + (2 * room / lattice.clearance) ** 2)
    cost, back, owner = sparse.csgraph.dijkstra(moves, True, junctions, True, min_only=True)
    a, b, step = (entries := moves.tocoo()).row, entries.col, entries.data
    border = np.flatnonzero(owner[a] < owner[b])
    total = cost[a[border]] + step[border] + cost[b[border]]
    order = np.argsort(total, stable=True)
    a, b, total = a[border[order]], b[border[order]], total[order]
    _, cheapest = np.unique(owner[a].astype(np.int64) * len(lattice) + owner[b], return_index=True)

    nearer: dict[int, set[int]] = defaultdict(set)
    for index in np.sort(cheapest):
        first, last = owner[a[index]], owner[b[index]]
        if not nearer[first] & nearer[last]:
            halves = [[int(a[index])], [int(b[index])]]
            for half in halves:
                while back[half[-1]] >= 0:
                    half.append(int(back[half[-1]]))
            yield halves[0][::-1] + halves[1]
        nearer[first].add(last)
        nearer[last].add(first)


def _straightened(
    lattice: Lattice, clearance: Clearance, path: list[int], least: float
) -> Iterator[tuple[int, int, float]]:
    """Cut a path into straight pieces by Douglas-Peucker, and yield each with its clearance."""
    points = lattice.points[path]
    clear = clearance.along(points[0], points[-1])
    wanted = max(_CENTRAL * min(lattice.clearance[path].min(), _AMPLE), least)
    if clear >= wanted or len(path) == 2:
        yield path[0], path[-1], clear
        return
    cut = 1 + int(to_line(points[1:-1], points[0], points[-1]).argmax())
    pieces = path[: cut + 1], path[cut:]
    yield from itertools.chain(*(_straightened(lattice, clearance, x, least) for x in pieces))


def to_line(point: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The distance from points to line segments, each [..., 2]."""
    line, offset = end - start, point - start
    share = np.clip(np.vecdot(offset, line) / np.vecdot(line, line), 0, 1)
    return np.linalg.norm(offset - share[..., None] * line, axis=-1)
