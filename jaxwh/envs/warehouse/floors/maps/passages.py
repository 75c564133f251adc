"""Find the doors and short corridors that a long robot can pass straight, but cannot turn in.

A robot that drives along a line sweeps a strip as wide as itself. Anything that it sweeps beyond
the ends of the line lies within its turning circle at those ends. A passage is therefore a straight
line with room for that strip along its length, and room for the turning circle at both ends. This
is NumPy code, in metres in the grid's own frame.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from jaxwh.envs.warehouse.floors.maps.clearance import Clearance, between
from jaxwh.envs.warehouse.floors.maps.lattice import Lattice

Outline = tuple[tuple[float, float], ...]  # a footprint's corners in the robot's frame

_SIDE = 0.08  # m of clearance on each side of the robot, and around it where it turns
_LONGEST = 4.0  # m, the longest corridor; a passage may add the robot's turning diameter
_LEAD = 1.0  # m at most that the centre line continues into the open floor at each end
_WAY_ROUND = 6.0  # m; a passage is dropped if another route between its ends stays this close
_SEEDS_APART = 0.25  # m
_CHECK_STEP = 0.025  # m
# The angles to try around a direction: first coarsely, and then around the best of those.
_TURNS = np.radians(np.arange(-40, 41, 2.5)), np.radians(np.arange(-2, 2.1, 0.25))


class Passage(NamedTuple):
    """Points along a passage's centre line, half the lattice's spacing apart."""

    points: np.ndarray  # [n, 2]
    clearance: np.ndarray  # [n]
    inside: np.ndarray  # bool [n]: where the robot must drive straight
    links: np.ndarray  # int [links, 2]: moves from a point that is not `inside` to a lattice node
    ends: np.ndarray  # int [2]: a node on each side, beside the first point with room to turn


def find_passages(lattice: Lattice, clearance: Clearance, outline: Outline) -> list[Passage]:
    """Find the passages that join parts of a lattice, or save a detour.

    Args:
        lattice: the positions where the robot can turn on the spot.
        clearance: the clearance of the grid that the lattice was built on.
        outline: the robot's corners in metres, with x ahead and y to the left. A disc has none.

    Returns:
        The passages, the widest first. A disc has none.
    """
    if not outline or not len(lattice):
        return []
    # The robot takes the same line in both directions, so its wider side counts for both.
    search = _Search(lattice, clearance, max(abs(left) for _, left in outline) + _SIDE)
    return list(_needed(lattice, sorted(search.passages(), key=lambda x: -x.clearance.min())))


class _Search:
    """The search for lines that have a clearance of at least `least`."""

    def __init__(self, lattice: Lattice, clearance: Clearance, least: float) -> None:
        self.lattice, self.clearance, self.least = lattice, clearance, least
        self.turning, self.longest = lattice.radius + _SIDE, _LONGEST + 2 * lattice.radius
        self.step = lattice.spacing / 2
        self.room, self.nodes = lattice.spread(lattice.clearance), KDTree(lattice.points)

    def passages(self) -> Iterator[Passage]:
        seeds, angles = self._gaps()
        covered = np.zeros(len(seeds), bool)
        for number, (seed, angle) in enumerate(zip(seeds, angles, strict=True)):
            if not covered[number] and (passage := self._through(seed, angle)) is not None:
                gaps = cdist(seeds, passage.points[passage.inside]).min(1)
                covered |= gaps < self.lattice.spacing
                yield passage

    def _through(self, point: np.ndarray, angle: float) -> Passage | None:
        """Return the passage through a gap, if there is one."""
        # A line aimed at a spot with barely room to turn can miss it, so retry with more room.
        for room in (self.turning, self.turning + self.step, self.turning + 2 * self.step):
            if (line := self._widest_line(point, angle, room)) is None:
                break
            if (passage := self._along(*line)) is not None:
                return passage
        return None

    def _gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the middles [n, 2] of narrow gaps, and the angle [n] that leads through each.

        Gaps a little wider than the turning circle are included, since the lattice can miss them.
        """
        lattice, clearance = self.lattice, self.clearance
        most = lattice.fits + lattice.spacing
        points = lattice.corner + lattice.spacing * np.argwhere(self.room < most)[:, ::-1]
        points = points[clearance.at(points) > max(self.least - lattice.spacing, 1e-3)]
        near = clearance.nearest(points)
        # From near the middle of a gap, a step away from one side leads nearer to the other.
        away = (points - near) / np.linalg.norm(points - near, axis=-1, keepdims=True)
        far = clearance.nearest(points + lattice.spacing * away)
        halves = np.linalg.norm(far - near, axis=-1) / 2
        kept = np.flatnonzero((halves >= self.least) & (halves < most))
        middles = (near + far) / 2
        # Keep only the gaps whose two sides face each other.
        kept = kept[clearance.at(middles[kept]) > 0.95 * halves[kept]]
        kept = kept[np.argsort(halves[kept], stable=True)]
        _, narrowest = np.unique(middles[kept] // _SEEDS_APART, axis=0, return_index=True)
        kept = kept[np.sort(narrowest)]
        dx, dy = (far - near)[kept].T
        return middles[kept], np.arctan2(dx, -dy)

    def _widest_line(
        self, point: np.ndarray, angle: float, room: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Fit the widest clear strip through a gap that reaches a clearance of `room` at each end.

        Return a point on the strip's centre line and its direction, or None if there is no such
        strip.
        """
        for turns in _TURNS:
            angles = angle + turns
            ahead = np.stack([np.cos(angles), np.sin(angles)], -1)
            front, back = (self._to_open_floor(point, sign * ahead, room) for sign in (1, -1))
            if not (short := front + back <= self.longest + 2 * self.lattice.spacing).any():
                return None
            angles, ahead, front, back = (x[short] for x in (angles, ahead, front, back))
            left = ahead[:, ::-1] * (-1, 1)
            reach = math.hypot(max(front.max(), back.max()), self.turning)
            walls = (self.clearance.within(point, reach) - point).T
            x, y = ahead @ walls, left @ walls
            beside = (x < front[:, None]) & (x > -back[:, None])
            high = y.min(1, where=beside & (y >= 0), initial=self.turning + self.lattice.spacing)
            low = y.max(1, where=beside & (y < 0), initial=-self.turning - self.lattice.spacing)
            best = (high - low - 1e-3 * abs(turns[short])).argmax()  # ties go to the smallest turn
            # This only rules out hopeless gaps. `_along` checks the final line's clearance.
            if high[best] - low[best] < self.least:
                return None
            point, angle = point + (high + low)[best] / 2 * left[best], angles[best]
        return point, ahead[best]

    def _to_open_floor(self, point: np.ndarray, directions: np.ndarray, room: float) -> np.ndarray:
        """Return the approximate distance [n], in `directions` [n, 2], to a node with `room`."""
        metres = np.arange(self.step, self.longest, self.step)
        column, row = self.lattice.place_of(point + metres[:, None, None] * directions).T
        return np.where(self.room[row, column] >= room, metres, np.inf).min(1)

    def _along(self, point: np.ndarray, direction: np.ndarray) -> Passage | None:
        """Return the passage on exactly this line, or None if the robot cannot drive it."""
        lattice, count = self.lattice, math.ceil((self.longest + _LEAD) / self.step)
        points = point + self.step * np.arange(-count, count + 1)[:, None] * direction
        room = self.clearance.at(points)
        turns = np.flatnonzero(room >= lattice.fits)
        reach = 2.3 * lattice.spacing  # as far as the lattice's own moves
        lengths, nodes = self.nodes.query(points[turns], 16, distance_upper_bound=reach)
        rows, columns = np.nonzero(np.isfinite(lengths) & (lengths >= self.step))
        own, nodes, lengths = turns[rows], nodes[rows, columns], lengths[rows, columns]
        safe = between(np.minimum(room[own], lattice.clearance[nodes]), lengths) > lattice.radius
        own, nodes = own[safe & (own != count)], nodes[safe & (own != count)]
        roomy = np.flatnonzero(room[own] >= self.turning)
        if not 0 < (beyond := np.searchsorted(own[roomy], count)) < len(roomy):
            return None
        ends = roomy[[beyond - 1, beyond]]
        start, end = own[ends]
        if (end - start) * self.step > self.longest:
            return None
        if self.clearance.along(points[start], points[end], _CHECK_STEP) < self.least:
            return None
        first, last = start - self._lead(room[start::-1]), end + self._lead(room[end:])
        index = np.arange(first, last + 1)
        linked = (own >= first) & (own <= last)
        links = np.stack([own[linked] - first, nodes[linked]], -1)
        inside = (index > start) & (index < end) & ~np.isin(index, own)
        return Passage(points[index], room[index], inside, links, nodes[ends])

    def _lead(self, room: np.ndarray) -> int:
        """Return the number of steps to extend a line by, given the clearances beyond a passage.

        The line stops in the middle of an aisle, so that it does not meet the line of a door
        opposite.
        """
        room = room[: round(_LEAD / self.step) + 1]
        room = room[np.logical_and.accumulate(room >= self.turning)]
        return int(np.flatnonzero(room >= room.max() - 0.01)[-1])


def _needed(lattice: Lattice, passages: list[Passage]) -> Iterator[Passage]:
    """Yield each passage that has no short detour, on the lattice or through an earlier passage.

    A passage that crosses an earlier one is left out, since the robot's position would not show
    which of the two it is in.
    """
    if not passages:
        return
    regions, floor = lattice.regions(), lattice.spread(np.ones(len(lattice), bool))
    joined, margin = np.arange(regions.max() + 1), round(_WAY_ROUND / lattice.spacing)
    taken = np.zeros((0, 2))
    for passage in passages:
        inside = passage.points[passage.inside]
        if (cdist(inside, taken) < 2 * lattice.spacing).any():
            continue
        places, (one, other) = lattice.places[passage.ends], joined[regions[passage.ends]]
        low, high = np.maximum(places.min(0) - margin, 0), places.max(0) + margin + 1
        parts, _ = ndimage.label(floor[low[1] : high[1], low[0] : high[0]], np.ones((3, 3)))
        if one != other or np.ptp(parts[tuple((places - low).T[::-1])]):
            joined[joined == one] = other
            floor[tuple(lattice.place_of(passage.points).T[::-1])] = True
            taken = np.concatenate([taken, inside])
            yield passage
