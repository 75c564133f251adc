"""Choose the bays in which robots wait and park, in NumPy, in the grid's own frame."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from jaxwh.envs.warehouse.floors.lanes import FORKLIFT_SWEEP, Lanes
from jaxwh.envs.warehouse.floors.maps.lattice import Lattice
from jaxwh.envs.warehouse.floors.maps.regions import Region
from jaxwh.envs.warehouse.orders.single_lanes import Sections, narrower_than, two_lane_width

_FROM_WALLS, _BETWEEN_BAYS, _FROM_STATIONS = 0.25, 0.8, 1.1  # m of clearance beside a robot
_STANDING_ERROR = 0.6  # m from a bay's centre at which a robot may stop
# The penalty for each drawback of a bay, in equivalent metres of distance from its station.
_ON_A_ROUTE, _ON_A_FORKLIFT_LANE, _ON_A_FOOTPATH, _BLOCKING = 12.0, 12.0, 2.0, 40.0
_PER_METRE_FROM_WALL = 1.0


def bay_costs(
    region: Region, sections: Sections, density: np.ndarray, walked: Lanes, driven: Lanes
) -> np.ndarray:
    """Score each node as a place for a robot to wait.

    Args:
        region: where the robots drive.
        sections: its single-lane sections.
        density: [nodes], the expected robots per square metre.
        walked: the pedestrians' lanes.
        driven: the forklifts' lanes.

    Returns:
        [nodes]: the cost of each node in equivalent metres of driving, or inf if it is unusable.
    """
    lattice, radius = region.lattice, region.lattice.radius
    busy = np.sqrt(np.minimum(density / max(np.quantile(density, 0.98), 1e-12), 1))
    cost = _ON_A_ROUTE * busy + _PER_METRE_FROM_WALL * lattice.clearance
    # A parked robot must not block either lane, or the places where robots queue for a section.
    width = two_lane_width(radius) + 2 * radius + _STANDING_ERROR
    is_cramped = 2 * _widest_nearby(lattice) < width
    cost += _BLOCKING * (
        (is_cramped & (busy > 0.1)) | narrower_than(width, lattice, region.clearance)
    )
    cost += _BLOCKING * (sections.from_section < sections.approach + 2 * radius)
    points = np.stack(region.grid.frame.to_map(*lattice.points.T), -1)
    cost += _ON_A_FORKLIFT_LANE * is_near(points, driven, FORKLIFT_SWEEP + radius + 0.1)
    cost += _ON_A_FOOTPATH * is_near(points, walked, radius + 0.5)
    fits = (lattice.clearance >= radius + _FROM_WALLS) & region.known
    return np.where(fits & (sections.from_section > 2 * radius), cost, np.inf)


def choose_bays(
    region: Region,
    costs: np.ndarray,
    stations: np.ndarray,
    given: np.ndarray,
    metres: np.ndarray,
    visits: np.ndarray,
    count: int,
) -> np.ndarray:
    """Choose bays near the stations. Each station gets one, and then the busier ones get more.

    Args:
        region: where the robots drive.
        costs: the result of `bay_costs`.
        stations: [stations], the nodes of the stations and chargers.
        given: the nodes of the bays that the user has placed.
        metres: [stations, nodes], the length of the route to each station.
        visits: [stations], how often each is visited, in any unit.
        count: the number of bays to add.

    Returns:
        The nodes of the new bays. There are fewer than `count` if the floor runs out of room.
    """
    (x, y), across = region.lattice.points.T.copy(), 2 * region.lattice.radius
    costs, bays, served = costs.copy(), list[int](), np.zeros(len(stations))

    def keep_clear(node: int, gap: float) -> None:
        costs[(x - x[node]) ** 2 + (y - y[node]) ** 2 < (across + gap) ** 2] = np.inf

    for nodes, gap in (stations, _FROM_STATIONS), (given, _BETWEEN_BAYS):
        for node in nodes:
            keep_clear(node, gap)
    while len(bays) < count and np.isfinite(costs).any():
        station = (visits / (served + 1e-9)).argmax()
        served[station] += 1
        bays.append(int((costs + metres[station]).argmin()))
        keep_clear(bays[-1], _BETWEEN_BAYS)
    return np.array(bays, int)


def _widest_nearby(lattice: Lattice) -> np.ndarray:
    """Return [nodes]: the largest clearance close by, which is half the aisle's width."""
    window = 2 * round(1.2 / lattice.spacing) + 1
    return lattice.gathered(ndimage.maximum_filter(lattice.spread(lattice.clearance), window))


def is_near(points: np.ndarray, lanes: Lanes, metres: float) -> np.ndarray:
    """Return bool [points]: whether each is within `metres` of the centre line of a lane."""
    along = np.linspace(0, 1, 64)[:, None] * lanes.length
    line = np.stack([lanes.x + along * lanes.cos, lanes.y + along * lanes.sin], -1).reshape(-1, 2)
    return np.isfinite(KDTree(line).query(points, distance_upper_bound=metres)[0])
