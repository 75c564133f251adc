"""Routes through passages: extra nodes along their centre lines, and waypoints on those lines."""

import dataclasses
import functools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from jaxwh.envs.warehouse.floors.maps.lattice import Lattice
from jaxwh.envs.warehouse.floors.maps.passages import Passage
from jaxwh.envs.warehouse.floors.maps.routing import CAREFUL_WITHIN, STEERING, LatticeRoutes
from jaxwh.envs.warehouse.floors.routes import MARGIN_COST

# The cost of a metre inside a passage, and on its centre line outside. The second is below that of
# open floor, so that routes join the line early and leave it late.
_INSIDE_COST, _LEAD_COST = 4.0, 0.8
_LINE_UP = 0.7  # m around a passage's mouth where the floor beside its centre line is costly


@dataclasses.dataclass(frozen=True, eq=False)
class PassageLattice(Lattice):
    """A lattice whose last nodes lie along the centre lines of passages, each line in order.

    These nodes lie between the lattice's grid positions, so their entry in `places` may be the same
    as another node's.
    """

    line: np.ndarray  # int [nodes]: the number of the passage, or -1 for an ordinary node
    inside: np.ndarray  # bool [nodes]: where the robot must drive straight
    shift: np.ndarray  # [nodes, 2]: the offset in metres from the node's grid position

    @functools.cached_property
    def points(self) -> np.ndarray:
        return self.corner + self.spacing * self.places + self.shift

    @property
    def on_line(self) -> np.ndarray:
        return self.line >= 0

    def part(self, kept: np.ndarray) -> "PassageLattice":
        own = {name: getattr(self, name)[kept] for name in ("line", "inside", "shift")}
        return PassageLattice(**_fields(super().part(kept)), **own)

    def without_passages(self) -> Lattice:
        return Lattice(**_fields(self)).part(~self.on_line)

    def priced(self, cost: np.ndarray) -> sparse.csr_array:
        """Like `Lattice.priced`, with costs that keep routes to the centre lines."""
        cost, tree = cost.copy(), KDTree(self.points)
        for number in np.unique(self.line[self.on_line]):
            line = self.line == number
            tips, mouths = self.points[line][[0, -1]], self.points[line & self.inside][[0, -1]]
            # The costly area stops short of the line's tip, which may be mid-aisle.
            radii = np.linalg.norm(tips - mouths, axis=-1) - self.spacing
            for near in tree.query_ball_point(mouths, np.clip(radii, 0, _LINE_UP)):
                cost[near] = np.maximum(cost[near], MARGIN_COST)
        return super().priced(self.with_line_costs(cost))

    def with_line_costs(self, cost: np.ndarray | float) -> np.ndarray:
        """Return the cost of a metre [nodes], which is `cost` except on the centre lines."""
        return np.where(self.on_line, np.where(self.inside, _INSIDE_COST, _LEAD_COST), cost)


def with_passages(lattice: Lattice, passages: list[Passage]) -> Lattice:
    """Return the lattice with the passages' nodes and moves added, or itself if there are none."""
    if not passages:
        return lattice
    count, sizes = len(lattice), [len(x.points) for x in passages]
    added, clearance, inside, *_ = map(np.concatenate, zip(*passages, strict=True))
    line = np.arange(len(passages), dtype=np.int32).repeat(sizes)
    firsts = count + np.cumsum([0, *sizes[:-1]])
    links = [x.links + np.array([first, 0]) for x, first in zip(passages, firsts, strict=True)]
    steps = count + np.flatnonzero(np.diff(line) == 0)[:, None] + (0, 1)
    pairs = np.concatenate([steps, *links])
    one, other = np.concatenate([pairs, pairs[:, ::-1]]).T.astype(np.int32)
    points, moves = np.concatenate([lattice.points, added]), lattice.moves.copy()
    moves.resize(len(points), len(points))
    lengths = np.linalg.norm(points[one] - points[other], axis=-1)
    places = lattice.place_of(added)
    nodes = {
        "places": np.concatenate([lattice.places, places]),
        "clearance": np.concatenate([lattice.clearance, clearance]),
        "moves": moves + sparse.csr_array((lengths, (one, other)), moves.shape),
    }
    return PassageLattice(
        **_fields(lattice) | nodes,
        line=np.pad(line, (count, 0), constant_values=-1),
        inside=np.pad(inside, (count, 0)),
        shift=np.pad(added - (lattice.corner + lattice.spacing * places), ((count, 0), (0, 0))),
    )


@dataclasses.dataclass(frozen=True, eq=False)
class PassageRoutes(LatticeRoutes):
    """Routes whose waypoints do not cut corners into or out of a passage.

    The waypoint stays where the route joins a centre line until the robot is on that line. It then
    follows the line until the robot has room to turn again.
    """

    lattice: PassageLattice

    @functools.cached_property
    def nearest(self) -> np.ndarray:
        """Like `LatticeRoutes.nearest`, but a cell crossed by a centre line maps to that line."""
        lattice, number = self.lattice, super().nearest
        nodes = np.flatnonzero(lattice.on_line)
        around = np.indices((3, 3)).reshape(2, -1).T - 1
        places = (lattice.places[nodes, None] + around).reshape(-1, 2)
        places = np.clip(places, 0, np.subtract(lattice.shape[::-1], 1))
        gap, which = KDTree(lattice.points[nodes]).query(lattice.corner + lattice.spacing * places)
        crossed = gap <= 0.75 * lattice.spacing
        number[tuple(places[crossed].T[::-1])] = nodes[which[crossed]]
        return number

    def careful(self) -> np.ndarray:
        """Like `LatticeRoutes.careful`, but aim along the centre line on or just before one."""
        near = []
        for onward in self.onward:
            committed, _ = self._on_course(onward)
            for _ in range(round(CAREFUL_WITHIN / self.lattice.spacing)):
                committed = committed | committed[onward]
            near.append(committed)
        usual = super().careful()
        lined = np.concatenate(near) | (np.tile(self.lattice.on_line, len(near)) & (usual >= 0))
        return np.where(lined, self.ahead(STEERING), usual).astype(np.int32)

    def slopes(self) -> np.ndarray:
        slopes = super().slopes()
        slopes[: len(self.lattice)] = self.lattice.with_line_costs(1.0)
        return slopes

    def _aims(self, dock: int, onward: np.ndarray, metres: float) -> np.ndarray:
        lattice, (committed, held) = self.lattice, self._on_course(onward)
        aims = super()._aims(dock, np.where(committed, np.arange(len(onward)), onward), metres)
        # Right beside the line, the bearing to the nearest point on it would swing about.
        beside = np.flatnonzero(committed[onward] & ~committed)
        aims[beside] = self._along_line(onward[beside], onward, lattice.spacing)
        # Steering for a point nearer than the robot's nose would swing the nose into a door frame.
        distance = max(min(metres, lattice.radius), metres / MARGIN_COST)
        aims[held] = self._along_line(np.flatnonzero(held), onward, distance)
        return aims

    def _on_course(self, onward: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return two bool [nodes] masks for the routes to one dock.

        The first marks the nodes that are inside a passage, or whose route follows a centre line
        into one. The second also marks the nodes that are leaving a passage and have little room to
        turn.
        """
        lattice, committed = self.lattice, self.lattice.inside.copy()
        nodes = np.flatnonzero(lattice.on_line)
        nodes = nodes[lattice.line[onward[nodes]] == lattice.line[nodes]]
        while (entering := ~committed[nodes] & committed[onward[nodes]]).any():
            committed[nodes[entering]] = True
        held = committed.copy()
        held[nodes] |= lattice.clearance[nodes] < lattice.squeeze
        return committed, held

    def _along_line(self, nodes: np.ndarray, onward: np.ndarray, metres: float) -> np.ndarray:
        """Return the nodes that are `metres` further along their centre lines, or at the ends."""
        line, steps = self.lattice.line, max(round(2 * metres / self.lattice.spacing), 1)
        first, stop = (np.searchsorted(line, line[nodes] + more) for more in (0, 1))
        return np.clip(nodes + steps * (onward[nodes] - nodes), first, stop - 1)


def lined_up(routes: LatticeRoutes) -> LatticeRoutes:
    """Return `routes` as `PassageRoutes` if their lattice has passages, and otherwise unchanged."""
    return (
        PassageRoutes(**_fields(routes, LatticeRoutes)) if routes.lattice.on_line.any() else routes
    )


def _fields(value: object, kind: type = Lattice) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
