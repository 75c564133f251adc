"""Place obstacles that the map does not show: groups of people, and parked forklifts.

Each obstruction lies on a route but leaves room to pass, so the robot has to go around it.
This is NumPy code.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from jaxwh.envs.warehouse.floors.lanes import FORKLIFT_SWEEP, Lanes
from jaxwh.envs.warehouse.floors.maps.roadmap import to_line
from jaxwh.envs.warehouse.floors.maps.routing import LatticeRoutes
from jaxwh.envs.warehouse.floors.maps.trips import Trips
from jaxwh.envs.warehouse.geometry import into_frame
from jaxwh.envs.warehouse.types import FORKLIFT_HALF_LENGTH, FORKLIFT_HALF_WIDTH, PEDESTRIAN_RADIUS

MOST_IN_A_GROUP = 4

_TRIES, _SHARE = 80, 0.5  # placements tried on a floor, and the fraction of trips that may meet one
_SPREAD = 1.3  # m, the maximum distance from a group's first member
_SPARE = 0.12  # m of clearance on each side of the robot as it passes
_DETOUR = 3.0  # m from the obstruction, within which the robot must be able to pass
_FROM_ENDS = 2.8  # m, the minimum distance from a trip's start and dock


class Obstructions(NamedTuple):
    """A floor's obstructions in the map's frame, with NaN where absent. Row 0 is empty."""

    people: np.ndarray  # [n, MOST_IN_A_GROUP, 2]
    forklift: np.ndarray  # [n, 3]: x, y and heading
    of_trip: Any  # int32 [trips]: the row that each trip meets


def place_obstructions(
    routes: LatticeRoutes, trips: Trips, driven: Lanes, draws: np.random.RandomState
) -> Obstructions:
    """Sample obstructions on a floor's trips. `driven` are the forklifts' lanes."""
    lattice, paths = routes.lattice, _paths(routes, trips)
    xy = np.stack([routes.points(0), routes.points(1)], -1)[: len(lattice)]
    starts = np.stack([driven.x, driven.y], -1)
    ends = starts + (driven.length * [driven.cos, driven.sin]).T
    nobody, no_forklift = np.full((MOST_IN_A_GROUP, 2), np.nan), np.full(3, np.nan)
    rows, met_at = [(nobody, no_forklift)], np.zeros(len(lattice), np.int32)
    x, y = xy.T.copy()
    for _ in range(_TRIES):
        node = paths[draws.randint(len(paths)), draws.randint(paths.shape[1])]
        near = np.flatnonzero((x - x[node]) ** 2 + (y - y[node]) ** 2 <= _DETOUR**2)
        people, forklift = nobody.copy(), no_forklift
        # Forklifts do not sense each other, so park one only away from the forklift lanes.
        off_lanes = to_line(xy[node], starts, ends).min() > 2 * FORKLIFT_SWEEP
        if off_lanes and lattice.clearance[node] > FORKLIFT_SWEEP and draws.rand() < 0.6:
            forklift = np.array([*xy[node], draws.uniform(-math.pi, math.pi)])
            gap = _gap_to_forklift(xy[near], forklift)
        else:
            members = _group(xy[near], xy[node], draws)
            people[: len(members)] = members
            gap = np.linalg.norm(xy[near, None] - members, axis=-1).min(1) - PEDESTRIAN_RADIUS
        if _leaves_a_way(routes, near, gap):
            met_at[near[gap < lattice.radius]] = len(rows)
            rows.append((people, forklift))

    people, forklifts = map(np.array, zip(*rows, strict=True))
    met, centres = met_at[paths], np.where(np.isnan(people[:, 0]), forklifts[:, :2], people[:, 0])
    chosen = met[((met > 0) * draws.rand(*met.shape)).argmax(0), np.arange(met.shape[1])]
    clear = draws.rand(len(chosen)) < _SHARE
    for end in (xy[paths[0]], routes.docks[trips.dock]):
        clear &= np.linalg.norm(centres[chosen] - end, axis=-1) > _FROM_ENDS
    return Obstructions(people.astype(np.float32), forklifts.astype(np.float32), chosen * clear)


def _paths(routes: LatticeRoutes, trips: Trips) -> np.ndarray:
    """Return int [moves, trips]: every fourth node of each route, up to the median length."""
    lattice = routes.lattice
    places = (
        np.stack(routes.frame.to_grid(trips.x, trips.y), -1) - lattice.corner
    ) / lattice.spacing
    column, row = np.rint(places).astype(int).T
    path, jump = [routes.nearest[row, column]], routes.onward
    for _ in range(2):
        jump = np.take_along_axis(jump, jump, 1)
    while len(path) < 2 or (path[-1] != path[-2]).mean() > 0.5:
        path.append(jump[trips.dock, path[-1]])
    return np.array(path)


def _group(free: np.ndarray, first: np.ndarray, draws: np.random.RandomState) -> np.ndarray:
    """Sample a group's non-overlapping positions [members, 2] from the points `free`."""
    members, free = [first], free[np.linalg.norm(free - first, axis=-1) < _SPREAD]
    for _ in range(draws.randint(MOST_IN_A_GROUP)):
        free = free[np.linalg.norm(free - members[-1], axis=-1) > 2 * PEDESTRIAN_RADIUS + 0.1]
        members += [free[draws.randint(len(free))]] if len(free) else []
    return np.array(members)


def _gap_to_forklift(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    dx, dy = (points - pose[:2]).T
    offsets = into_frame(dx, dy, math.cos(pose[2]), math.sin(pose[2]))
    halves = [[FORKLIFT_HALF_LENGTH], [FORKLIFT_HALF_WIDTH]]
    return np.hypot(*np.maximum(np.abs(offsets) - halves, 0))


def _leaves_a_way(routes: LatticeRoutes, near: np.ndarray, gap: np.ndarray) -> bool:
    """Return whether the outer nodes of `near` stay connected around the obstruction."""
    lattice = routes.lattice
    if (gap[lattice.on_line[near]] < lattice.radius + _SPARE).any():  # a passage has no way past
        return False
    column, row = (lattice.places[near] - lattice.places[near].min(0)).T

    def parts(free: np.ndarray) -> np.ndarray:
        picture = np.zeros((row.max() + 1, column.max() + 1), bool)
        picture[row, column] = free
        return ndimage.label(picture, np.ones((3, 3)))[0][row, column]

    # Near the obstruction, the way past needs spare clearance. Further away, any node will do.
    room = lattice.radius + _SPARE
    free = (gap >= room) & ((lattice.clearance[near] >= room) | (gap > 2 * room))
    before, after, rim = parts(np.ones_like(free)), parts(free), free & (gap > 3 * room)
    return 0 < len(np.unique(after[rim])) == len(np.unique(before[rim]))
