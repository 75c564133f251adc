"""Routes that keep to the right and spread the load, in NumPy, in the grid's own frame.

This is a guidance graph: each move has a cost that depends on its direction. Moves cost more where
they leave no room on the left for an oncoming robot. They also cost more where they oppose or add
to the expected flow of robots. That flow depends on the routes, so the two are computed in turn, as
in traffic assignment.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse

from jaxwh.envs.warehouse.floors.maps.lattice import Lattice

_DIRECTIONS = 16
_KEEP_RIGHT = 0.6  # the extra cost of a metre with no room at all on the left
_BETWEEN_LANES = 0.55  # m between robots that pass
# The metres lost per metre driven, at a density of one robot per square metre. The first applies to
# robots that cross at a right angle, and the second to all robots.
_CROSSING, _CROWDING = 4.0, 1.0
_MOST_LOST = 1.5
_SPREAD = 0.5  # m, the standard deviation with which a robot's presence is smoothed
_SHIFT = 0.2  # m that a flow is shifted to its right, so that opposing flows separate that way


class Flow(NamedTuple):
    """The expected robots around each node. Each field is [nodes], per square metre."""

    density: np.ndarray
    x: np.ndarray  # the sum of their directions of travel
    y: np.ndarray

    def towards(self, other: "Flow", share: float) -> "Flow":
        """Return the weighted mean with `other`, whose weight is `share`."""
        return Flow(*(a + share * (b - a) for a, b in zip(self, other, strict=True)))


class Moves:
    """A lattice's moves, in the order of its sparse matrix. Each array is [moves]."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice, self.start = lattice, lattice.moves.indices
        self.end = np.arange(len(lattice), dtype=np.int32).repeat(np.diff(lattice.moves.indptr))
        x, y = lattice.points.T.astype(np.float32)
        self.metres = lattice.moves.data.astype(np.float32)
        length = np.maximum(self.metres, 1e-6)
        self.cos, self.sin = ((axis[self.end] - axis[self.start]) / length for axis in (x, y))

    def matrix(self, costs: np.ndarray) -> sparse.csr_array:
        """Return the `moves` argument of `find_routes`, given each move's cost."""
        moves = self.lattice.moves
        return sparse.csr_array((costs.astype(float), moves.indices, moves.indptr), moves.shape)

    def keep_right(self, single_lane: np.ndarray) -> np.ndarray:
        """Return each move's extra cost per metre for leaving too little room on its left.

        The cost is uniform on the `single_lane` nodes, so routes keep to the middle there.
        """
        lattice = self.lattice
        steps = math.ceil((2 * lattice.radius + _BETWEEN_LANES) / lattice.spacing)
        free = np.pad(lattice.spread(lattice.clearance >= lattice.squeeze), steps)
        width, (column, row) = free.shape[1], lattice.places.T + steps
        free, place = free.ravel(), row * width + column
        lacking = np.zeros((_DIRECTIONS, len(lattice)), np.float32)
        for number, angle in enumerate(np.arange(_DIRECTIONS) * math.tau / _DIRECTIONS):
            is_open = ~single_lane
            for step in range(1, steps + 1):
                left = round(step * math.cos(angle)) * width - round(step * math.sin(angle))
                is_open &= free[place + left]
                lacking[number] += ~is_open
        direction = np.rint(np.arctan2(self.sin, self.cos) * _DIRECTIONS / math.tau).astype(int)
        return _KEEP_RIGHT / steps * lacking[direction, self.start]

    def congestion(self, flow: Flow, tightness: np.ndarray) -> np.ndarray:
        """Return each move's extra cost per metre for the robots that it is likely to meet.

        `tightness` [nodes] scales the cost up in places where passing is slow or impossible.
        """
        density, x, y = (part[self.start] for part in flow)
        lost = _CROSSING * (density - self.cos * x - self.sin * y) + _CROWDING * density
        return np.clip(lost, 0, _MOST_LOST) * tightness[self.start]


def expected_flow(
    lattice: Lattice, onward: np.ndarray, nodes: np.ndarray, per_metre: np.ndarray
) -> Flow:
    """Add up the robots on the routes between stations.

    Args:
        lattice: the floor.
        onward: [stations, nodes], the next node on the way to each station.
        nodes: [stations], the stations' nodes.
        per_metre: [stations, stations], the mean number of robots on each metre of the route from
            one station (row) to another.

    Returns:
        The flow.
    """
    origin, goal = np.nonzero(per_metre)
    node, weight, rows = nodes[origin], per_metre[origin, goal], []
    while len(node):
        following = onward[goal, node]
        moving = following != node
        rows.append((node[moving], following[moving], weight[moving]))
        node, goal, weight = following[moving], goal[moving], weight[moving]
    start, end, weight = map(np.concatenate, zip(*rows, strict=True))
    step = lattice.points[end] - lattice.points[start]
    metres = np.maximum(np.linalg.norm(step, axis=-1), 1e-6)
    right = step[:, ::-1] * (1, -1) / metres[:, None]
    column, row = lattice.place_of(lattice.points[start] + _SHIFT * right).T
    add_up = functools.partial(np.bincount, row * lattice.shape[1] + column)
    pictures = (add_up(weight * x, math.prod(lattice.shape)) for x in (metres, *step.T))
    sigma = _SPREAD / lattice.spacing
    smooth = (ndimage.gaussian_filter(x.reshape(lattice.shape), sigma) for x in pictures)
    return Flow(*(np.float32(lattice.gathered(x) / lattice.spacing**2) for x in smooth))  # type: ignore[arg-type]
