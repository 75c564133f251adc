"""Find the single-lane sections of a floor, where two robots cannot pass each other. NumPy code.

A section has ways: all the routes that leave it by one exit share a way, and a route that ends
inside it has a way of its own. Robots on the same way follow each other, and never meet head-on.
"""

from typing import NamedTuple

import numpy as np

from jaxwh.envs.warehouse.floors.maps.clearance import Clearance
from jaxwh.envs.warehouse.floors.maps.lattice import Lattice
from jaxwh.envs.warehouse.floors.maps.routing import LatticeRoutes

_TO_PASS = 0.5  # m beside and between two robots that pass each other
_SET_BACK = 1.1  # m between a waiting robot and the section, so that others can come out


class Sections(NamedTuple):
    """A floor's single-lane sections."""

    of_node: np.ndarray  # int32 [nodes]: the section that each node is in, or -1
    exit_of_node: np.ndarray  # int32 [nodes]: the exit, for a node that borders a section
    from_section: np.ndarray  # [nodes]: metres to the nearest section, or inf if that is far
    approach: float  # m before a section at which a robot needs permission to go on
    places: np.ndarray  # [sections, 2]: a point in each, in the grid's frame


class Ways(NamedTuple):
    """The ways through a floor's sections. Way 0 stands for none."""

    ahead: np.ndarray  # [docks, nodes]: the way that each route is on, or is about to take
    section: np.ndarray  # int32 [ways]: the section of each way, and -1 for way 0
    ends_inside: np.ndarray  # bool [ways]


def narrower_than(width: float, lattice: Lattice, clearance: Clearance) -> np.ndarray:
    """Return bool [nodes]: where the aisle is less than `width` metres wide.

    A disc of that diameter is laid against each node's nearest obstacle. The aisle is narrow if the
    disc reaches an obstacle on the opposite side, as opposed to the other wall of a corner.
    """
    narrow = lattice.clearance < width / 2
    points = lattice.points[narrow]
    near = clearance.nearest(points)
    outward = (points - near) / np.linalg.norm(points - near, axis=-1, keepdims=True)
    centre = near + outward * width / 2
    other = clearance.nearest(centre)
    distance = np.linalg.norm(other - centre, axis=-1)
    is_opposite = abs(np.vecdot(other - centre, outward)) >= 0.6 * distance
    is_opposite &= np.vecdot(other - near, outward) > lattice.radius
    narrow[narrow] = is_opposite & (distance < width / 2 - 0.03)
    return narrow | lattice.on_line


def two_lane_width(radius: float) -> float:
    """Return the metres that two robots of this turning `radius` need to pass each other."""
    return 4 * radius + _TO_PASS


def find_sections(lattice: Lattice, clearance: Clearance, braking: float) -> Sections:
    """Find the sections for a robot that needs `braking` metres to stop.

    Narrow places with no room to wait between them are one section. A robot therefore never waits
    for one section while it is in another, which could be a deadlock.
    """
    narrow = narrower_than(two_lane_width(lattice.radius), lattice, clearance)
    approach, nodes = lattice.radius + _SET_BACK + braking, np.flatnonzero(narrow)
    of_node, exits = np.full((2, len(lattice)), -1, np.int32)
    if not len(nodes):
        return Sections(of_node, exits, np.full(len(lattice), np.inf), approach, np.zeros((0, 2)))
    metres = lattice.metres_from(nodes, 2 * approach)
    for labels, kept in (
        (of_node, metres <= (approach + lattice.radius) / 2),
        (exits, ~narrow & (metres <= 3 * lattice.spacing)),
    ):
        labels[kept] = lattice.part(kept).regions()
    of_node[~narrow] = -1
    by_clearance = nodes[np.argsort(lattice.clearance[nodes], stable=True)[::-1]]
    middles = by_clearance[np.unique(of_node[by_clearance], return_index=True)[1]]
    return Sections(of_node, exits, metres, approach, lattice.points[middles])


def find_ways(sections: Sections, routes: LatticeRoutes, metres: np.ndarray) -> Ways:
    """Find the ways that `routes` take. `metres` [docks, nodes] is each route's length."""
    inside, numbers = sections.of_node >= 0, {(-1, -1): 0}
    nearby = np.flatnonzero(sections.from_section <= sections.approach)
    ahead = np.zeros(routes.onward.shape, np.int32)
    for dock, onward in enumerate(routes.onward):
        first = _follow(onward, nearby[~inside[nearby]])[nearby]
        is_due = inside[first] & (metres[dock, nearby] - metres[dock, first] <= sections.approach)
        due = np.zeros(len(onward), bool)
        due[nearby[is_due]] = True
        last, which = np.unique(
            _follow(onward, np.flatnonzero(due & due[onward]))[due], return_inverse=True
        )
        # A route that ends inside stays on a node with no exit.
        keys = zip(sections.of_node[last], sections.exit_of_node[onward[last]], strict=True)
        ways = [numbers.setdefault(key, len(numbers)) for key in keys]
        ahead[dock, due] = np.array(ways, np.int32)[which]
    section, exits = np.array(list(numbers), np.int32).T
    ahead = ahead.astype(np.min_scalar_type(len(numbers)))
    return Ways(ahead, section, (exits < 0) & (section >= 0))


def _follow(onward: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """Return [nodes]: where the route from each node first reaches one that is not in `moving`."""
    end = np.arange(len(onward))
    end[moving] = onward[moving]
    while not np.array_equal(further := end[end[moving]], end[moving]):
        end[moving] = further
    return end
