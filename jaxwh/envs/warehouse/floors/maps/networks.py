"""Build a map's lanes for forklifts and for pedestrians, and the start positions on them."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from jaxwh.envs.warehouse.floors.lanes import FORKLIFT_SWEEP, RACK_GAP, Lanes, as_lanes, connect
from jaxwh.envs.warehouse.floors.maps.clearance import Clearance
from jaxwh.envs.warehouse.floors.maps.lattice import Lattice
from jaxwh.envs.warehouse.floors.maps.plan import Frame
from jaxwh.envs.warehouse.floors.maps.roadmap import Roadmap, find_roadmap, to_line
from jaxwh.envs.warehouse.types import PEDESTRIAN_RADIUS, ROBOT_RADIUS

_PASSING = 0.6  # m of clearance, in addition to the robot's width, for it to pass a forklift
_FOR_SHIFTS = 0.2  # m of extra clearance for forklift lanes in a long shift
# Pairs of a clearance and a junction spacing, in metres, tried in turn until one gives enough start
# positions. For forklifts, the aisles in which the robot can pass them are tried before these.
_DRIVEN = (0.98, 5.0), (0.98, 2.5)
_WALKED = (0.45, 3.5), (0.45, 1.5)
_ENOUGH = 14  # start positions

_MAX_REACH, _OVERSHOOT = 1.2, 0.02  # m that a pedestrian may stray beside a lane, and beyond it
_FORKLIFT_GAP = 2 * FORKLIFT_SWEEP + 0.05


def lay_networks(
    lattice: Lattice, clearance: Clearance, frame: Frame, for_shifts: bool = False
) -> tuple[Lanes, Lanes]:
    """Return the pedestrians' lanes and the forklifts', in the map's frame.

    With `for_shifts`, forklifts get one connected network of aisles in which a robot can pass them.
    A forklift on a short, narrow lane of its own would close that aisle for the whole shift.
    """
    # With start positions this far apart, the robot cannot block two of them at once.
    forklifts_apart = 2 * (FORKLIFT_SWEEP + lattice.radius) + 0.05
    people_apart = 2 * (PEDESTRIAN_RADIUS + lattice.radius) + 0.2
    passing = round(_PASSING + 2 * max(lattice.radius, ROBOT_RADIUS), 9)
    driven: list[Lanes] = []
    roomy = passing + _FOR_SHIFTS
    for room, gap in ((roomy, 5.0), (roomy, 2.5)) if for_shifts else ((passing, 5.0), *_DRIVEN):
        least = passing if for_shifts else FORKLIFT_SWEEP + 0.01
        roadmap = find_roadmap(lattice, clearance, room, gap, least)
        driven.append(_for_forklifts(roadmap, frame, forklifts_apart, for_shifts))
        if driven[-1].junctions[1] >= _ENOUGH:
            break
    forklifts = max(driven, key=lambda lanes: lanes.junctions[1])
    for room, gap in _WALKED:
        roadmap = find_roadmap(lattice, clearance, room, gap, PEDESTRIAN_RADIUS + RACK_GAP)
        pedestrians = _for_pedestrians(roadmap, frame, forklifts, people_apart)
        if pedestrians.spots[1] >= _ENOUGH:
            break
    return pedestrians, forklifts


def _for_forklifts(roadmap: Roadmap, frame: Frame, apart: float, connected: bool) -> Lanes:
    """Build forklift lanes that are far enough apart for forklifts to meet only at junctions.

    Reservations keep two forklifts from sharing a junction. If two lanes are too close, the shorter
    one is dropped. With `connected`, only the largest network is kept.
    """
    lengths = np.linalg.norm(roadmap.ends[:, 1] - roadmap.ends[:, 0], axis=-1)
    roadmap = roadmap.part(np.argsort(-lengths, stable=True)[: (lengths >= _FORKLIFT_GAP).sum()])
    pairs = _near(roadmap.ends.mean(1), lengths.max(initial=0) + _FORKLIFT_GAP)
    clashes = np.zeros(len(pairs), bool)
    crossing = np.ones_like(clashes)
    for one, other in (roadmap.ends[pairs.T], roadmap.ends[pairs.T[::-1]]):
        start, end = other[:, :1], other[:, 1:]
        shared = (one == start).all(-1) | (one == end).all(-1)
        clashes |= (~shared & (to_line(one, start, end) < _FORKLIFT_GAP)).any(-1)
        side = np.vecdot((end - start)[..., ::-1] * (1, -1), one - start)
        crossing &= side.prod(-1) < -1e-9
    roadmap = roadmap.part(_earliest(len(roadmap.ends), pairs[clashes | crossing]))
    if connected and (count := len(roadmap.ends)):
        tables = _connected(roadmap, frame)
        network = _networks(tables)[tables["start"][:count]]
        roadmap = roadmap.part(network == np.bincount(network, tables["length"][:count]).argmax())

    tables = _connected(roadmap, frame)
    arrival = tables["arrival"][: 2 * len(roadmap.ends)]
    spaced = _earliest(len(arrival), _near(_points(tables, arrival), apart))
    return as_lanes(tables | {"arrival": _in_pairs(tables, arrival[spaced])})


def _in_pairs(tables: dict[str, np.ndarray], arrival: np.ndarray) -> np.ndarray:
    """Order the `arrival` lanes in pairs that are far apart and, if possible, in one network.

    Only one forklift starts in each pair. As a result, no network starts with every junction taken,
    which would be a deadlock.
    """
    label = _networks(tables)[tables["end"][arrival]]
    networks = sorted((arrival[label == x] for x in np.unique(label)), key=lambda x: len(x) % 2)
    # Junctions are numbered in order across the floor, so interleave the two halves of a network.
    shuffled = [x[np.argsort(np.arange(len(x)) % -(-len(x) // 2), stable=True)] for x in networks]
    return np.concatenate([arrival[:0], *shuffled])


def _networks(tables: dict[str, np.ndarray]) -> np.ndarray:
    """Return the index of the connected component that each junction belongs to."""
    joins = np.ones(len(tables["start"])), (np.int32(tables["start"]), np.int32(tables["end"]))
    return sparse.csgraph.connected_components(sparse.coo_array(joins))[1]


def _for_pedestrians(roadmap: Roadmap, frame: Frame, forklifts: Lanes, apart: float) -> Lanes:
    tables = _connected(roadmap, frame)
    length, count = tables["length"], len(roadmap.ends)
    if not count:
        return as_lanes(tables)
    # Limit the sideways offset, so that a pedestrian who turns into the next lane is not already
    # beyond its end.
    shortest = np.full(len(tables["arrival"]), np.inf)
    np.minimum.at(shortest, tables["start"], length)
    beside = np.tile(roadmap.clearance, 2) - PEDESTRIAN_RADIUS - RACK_GAP
    limits = beside, 0.7 * shortest[tables["start"]], 0.7 * shortest[tables["end"]]
    reach = np.minimum(np.min(limits, axis=0), _MAX_REACH)

    steps = (np.arange(length.max() / apart) + 0.1) * (apart + 0.01)
    lane, number = np.nonzero(steps < length[:count, None])
    back = (lane + number) % 2 == 1  # half face each way
    along = np.where(back, length[lane] - steps[number], steps[number])
    lane = lane + count * back
    spots, parked = _points(tables, lane, along), _points(forklifts._asdict(), forklifts.arrival)
    free = KDTree(parked).query(spots)[0] > FORKLIFT_SWEEP + PEDESTRIAN_RADIUS + RACK_GAP
    free[free] = _earliest(free.sum(), _near(spots[free], apart))
    starts = {"spot_lane": lane[free], "spot_along": along[free]}
    return as_lanes(tables | starts | {"reach": reach, "end_reach": 0 * reach + _OVERSHOOT})


def _connected(roadmap: Roadmap, frame: Frame) -> dict[str, np.ndarray]:
    if not len(roadmap.ends):  # one unused lane, since JAX cannot index an empty array
        return connect([(0.0, 0.0), (1.0, 0.0)], [(0, 1)])
    points, numbers = np.unique(roadmap.ends.reshape(-1, 2), axis=0, return_inverse=True)
    return connect(np.stack(frame.to_map(*points.T), -1), numbers.reshape(-1, 2))


def _points(
    tables: dict[str, np.ndarray], lane: np.ndarray, along: np.ndarray | None = None
) -> np.ndarray:
    """Return the points [n, 2] at the distance `along` these lanes, or at their ends."""
    x, y, cos, sin, length = (tables[name][lane] for name in ("x", "y", "cos", "sin", "length"))
    along = length if along is None else along
    return np.stack([x + along * cos, y + along * sin], -1)


def _near(points: np.ndarray, metres: float) -> np.ndarray:
    """Return the index pairs [pairs, 2] of points within `metres` of each other, lower first."""
    return KDTree(points).query_pairs(metres, output_type="ndarray")


def _earliest(count: int, clashes: np.ndarray) -> np.ndarray:
    """Return bool [count], greedily keeping each item that clashes with no earlier kept item."""
    kept = np.ones(count, bool)
    for first, second in sorted(clashes.tolist()):
        kept[second] &= not kept[first]
    return kept
