"""Find the single-lane sections of a floor, where two robots cannot pass each other. NumPy code.

A section is cut into pieces, each with two directions. A "way" is the remaining part of a route
through a section, stored as a bit for each piece and direction that it uses. Two robots would meet
head-on if their ways use a piece in opposite directions. A way that ends at a station uses both
directions there.
"""

from typing import NamedTuple

import numpy as np

from jaxwh.envs.warehouse.floors.maps.clearance import Clearance
from jaxwh.envs.warehouse.floors.maps.lattice import Lattice
from jaxwh.envs.warehouse.floors.maps.routing import LatticeRoutes

_TO_PASS = 0.5  # m beside and between two robots that pass each other
_SET_BACK = 1.1  # m between a waiting robot and the section, so that others can come out
_PIECE = 1.5  # m
# In a section with more pieces than this, pieces share bits. That is safe, but makes robots wait
# needlessly.
_BITS = 32
_AT_STATION = 0.7  # m from a station, within which a robot may stand


class Sections(NamedTuple):
    """A floor's single-lane sections."""

    of_node: np.ndarray  # int32 [nodes]: the section that each node is in, or -1
    from_section: np.ndarray  # [nodes]: metres to the nearest section, or inf if that is far
    approach: float  # m before a section at which a robot needs permission to go on
    places: np.ndarray  # [sections, 2]: a point in each, in the grid's frame


class Ways(NamedTuple):
    """The ways through a floor's sections. Way 0 stands for none."""

    ahead: np.ndarray  # [docks, nodes]: the way that each route is on, or is about to take
    section: np.ndarray  # int32 [ways]: the section of each way, and -1 for way 0
    ends_inside: np.ndarray  # bool [ways]
    forwards: np.ndarray  # uint32 [ways]: a bit for each piece that the way uses forwards
    backwards: np.ndarray  # uint32 [ways]: the same for the opposite direction


def narrower_than(width: float, lattice: Lattice, clearance: Clearance) -> np.ndarray:
    """Return bool [nodes]: where the aisle is less than `width` metres wide.

    A disc of that diameter is placed against each node's nearest obstacle. The aisle is narrow if
    the disc reaches an obstacle on the opposite side. The other wall of a corner does not count.
    """
    narrow = lattice.clearance < width / 2
    points = lattice.points[narrow]
    near = clearance.nearest(points)
    outward = (points - near) / np.linalg.norm(points - near, axis=-1, keepdims=True)
    centre = near + outward * width / 2
    other = clearance.nearest(centre)
    distance, gap = (np.linalg.norm(other - x, axis=-1) for x in (centre, near))
    is_opposite = abs(np.vecdot(other - centre, outward)) >= 0.6 * distance
    # Require open floor between the two obstacles, which rules out a pillar that juts from a wall.
    is_opposite &= clearance.at((near + other) / 2) >= np.maximum(0.42 * gap, lattice.radius)
    narrow[narrow] = is_opposite & (distance < width / 2 - 0.03)
    return narrow | lattice.on_line


def two_lane_width(radius: float) -> float:
    """Return the metres that two robots of this turning `radius` need to pass each other."""
    return 4 * radius + _TO_PASS


def find_sections(
    lattice: Lattice, clearance: Clearance, stations: np.ndarray, braking: float
) -> Sections:
    """Find the sections, given the nodes of the `stations` and the `braking` distance in metres.

    Narrow places with no room to wait between them are merged into one section. A robot therefore
    never waits for one section while it is in another, which could cause a deadlock.
    """
    narrow = narrower_than(two_lane_width(lattice.radius), lattice, clearance)
    approach, of_node = lattice.radius + _SET_BACK + braking, np.full(len(lattice), -1, np.int32)
    if not narrow.any():
        return Sections(of_node, np.full(len(lattice), np.inf), approach, np.zeros((0, 2)))
    # A robot at a station in a section's mouth blocks it too.
    in_mouth = np.isfinite(
        lattice.metres_from(np.flatnonzero(narrow), _AT_STATION + lattice.radius)
    )
    if in_mouth[stations].any():
        narrow |= np.isfinite(lattice.metres_from(stations[in_mouth[stations]], _AT_STATION))
    metres = lattice.metres_from(nodes := np.flatnonzero(narrow), 2 * approach)
    joined = metres <= (approach + lattice.radius) / 2
    of_node[joined] = lattice.part(joined).regions()
    of_node[~narrow] = -1
    by_clearance = nodes[np.argsort(-lattice.clearance[nodes], stable=True)]
    middles = by_clearance[np.unique(of_node[by_clearance], return_index=True)[1]]
    return Sections(of_node, metres, approach, lattice.points[middles])


def find_ways(sections: Sections, routes: LatticeRoutes, metres: np.ndarray) -> Ways:
    """Find the ways that `routes` take. `metres` [docks, nodes] is each route's length."""
    inside, lattice = sections.of_node >= 0, routes.lattice
    bit, is_forwards = _pieces(sections, routes)
    nearby = np.flatnonzero(sections.from_section <= sections.approach)
    ahead, numbers = np.zeros(routes.onward.shape, np.int32), {(-1, 0, 0, 0): 0}
    for dock, onward in enumerate(routes.onward):
        first = _follow(onward, nearby[~inside[nearby]])[nearby]
        is_due = inside[first] & (metres[dock, nearby] - metres[dock, first] <= sections.approach)
        due, first = nearby[is_due], first[is_due]
        # For each node: whether the route ends there, and the bits of the two directions.
        uses = np.zeros((len(lattice), 3), np.int64)
        uses[inside, 1:] = bit[inside, None] * np.c_[is_forwards[dock], ~is_forwards[dock]]
        for end in np.flatnonzero(inside & (onward == np.arange(len(onward)))):
            blocked = np.linalg.norm(lattice.points - lattice.points[end], axis=-1)
            both = np.bitwise_or.reduce(bit[blocked < _AT_STATION + lattice.radius])
            uses[end] = 1, both, both
        # Combine the bits along each route by pointer jumping, until the route leaves the section.
        jump = np.arange(len(lattice))
        jump[due] = onward[due]
        while True:
            uses[due] |= uses[jump[due]] * np.isin(jump[due], due, kind="table")[:, None]
            if np.array_equal(further := jump[jump[due]], jump[due]):
                break
            jump[due] = further
        keys = zip(sections.of_node[first].tolist(), *uses[due].T.tolist(), strict=True)
        ahead[dock, due] = [numbers.setdefault(key, len(numbers)) for key in keys]
    section, ends, *bits = np.array(list(numbers)).T
    ahead = ahead.astype(np.min_scalar_type(len(numbers)))
    return Ways(ahead, section.astype(np.int32), ends > 0, *(x.astype(np.uint32) for x in bits))


def _pieces(sections: Sections, routes: LatticeRoutes) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's bit [nodes], and whether routes run forwards [docks, nodes inside]."""
    nodes, points = np.flatnonzero(sections.of_node >= 0), routes.lattice.points
    places = np.c_[sections.of_node[nodes], points[nodes] // _PIECE]
    _, piece = np.unique(places, axis=0, return_inverse=True)
    bit = np.zeros(len(points), np.int64)
    bit[nodes] = 1 << piece % _BITS
    # A piece's axis is the mean direction of the routes in it. Doubling the angles makes opposite
    # directions agree.
    steps = (points[routes.onward[:, nodes]] - points[nodes]) @ (1, 1j)
    doubled = np.zeros(piece.max(initial=-1) + 1, complex)
    np.add.at(doubled, piece, (steps**2).sum(0))
    return bit, (steps * np.sqrt(doubled[piece]).conj()).real > 0


def _follow(onward: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """Return [nodes]: the first node on each node's route that is not in `moving`."""
    end = np.arange(len(onward))
    end[moving] = onward[moving]
    while not np.array_equal(further := end[end[moving]], end[moving]):
        end[moving] = further
    return end
