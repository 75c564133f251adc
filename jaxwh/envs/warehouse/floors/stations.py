"""The job stations and start positions that a fleet adds to its floors."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.floor import OFFSTAGE, Floor
from jaxwh.envs.warehouse.floors.floor_set import FloorSet
from jaxwh.envs.warehouse.floors.routes import MARGIN
from jaxwh.envs.warehouse.types import PEDESTRIAN_RADIUS

STATIONS = 32  # in a hall of racks, unless it has more docks
MAX_PLACES = 256

_BETWEEN_ROBOTS = 2 * PEDESTRIAN_RADIUS + 0.01  # m, so no pedestrian can touch two robots at once
_FROM_FIXTURES = 0.15  # m
_UNDER_A_FORKLIFT = 10  # the most start positions that one forklift can cover
_ALONG_RACKS = np.linspace(-1, 1, 25)[1:-1]


class FleetFloors(NamedTuple):
    """A set of floors, with their stations and the robots' possible start positions."""

    floors: FloorSet  # their docks are the stations
    stations: np.ndarray  # int32 [floors]: the number of stations
    x: np.ndarray  # float32 [floors, places]; padded with positions far off the floor
    y: np.ndarray
    places: np.ndarray  # int32 [floors]: the number of start positions

    def most_robots(self, pedestrians: int, forklifts: int) -> int:
        """Return the largest fleet that every floor has room for.

        That is half the number of start positions, or fewer if the traffic could cover more than
        half of them.
        """
        least = int(self.places.min())
        taken = pedestrians + _UNDER_A_FORKLIFT * forklifts if least < MAX_PLACES else 0
        return max(min(least // 2, least - taken), 1)


@functools.lru_cache(maxsize=4)
def for_fleet(floors: FloorSet) -> FleetFloors:
    """Add stations and start positions to floors.

    A hall gets stations along its racks, and a map uses its docks.
    """
    if floors[0].mapped:
        places = list(map(_places_on_map, floors))
    else:
        places, names = list(map(_places_in_hall, floors)), floors.names
        floors = FloorSet([dataclasses.replace(x, docks=_stations(x)) for x in floors], names)
        floors.has_many_docks = True
    stations, counts = (
        np.array(list(map(len, each)), np.int32) for each in ([x.docks for x in floors], places)
    )
    if stations.min() < 2:
        raise InputError("a fleet's jobs run between docks, so its map needs two or more, or none")
    table = np.full((2, len(floors), MAX_PLACES), OFFSTAGE, np.float32)
    for layout, points in enumerate(places):
        table[:, layout, : len(points)] = points.T
    return FleetFloors(floors, stations, table[0], table[1], counts)


def _stations(hall: Any) -> np.ndarray:
    """[stations, 2]: the docks, the entrance, and points spread along the racks' long sides."""
    racks, away = np.array(hall.structure.racks), hall.radius + MARGIN + 0.05
    along = np.eye(2)[racks[:, 2:].argmax(1)]
    lengthwise, outward = along * racks[:, 2:], (1 - along) * (racks[:, 2:] + away)
    sides = np.concatenate([racks[:, :2] + outward, racks[:, :2] - outward])
    points = sides[:, None] + _ALONG_RACKS[:, None] * np.tile(lengthwise, (2, 1))[:, None]
    lengths = np.tile(lengthwise.sum(1), 2).repeat(len(_ALONG_RACKS))
    free = _clearance(hall, points := points.reshape(-1, 2)) > away - 0.01
    ends, own = lengths[free].cumsum(), np.vstack([hall.docks, hall.entrance[:2]])
    count = max(STATIONS - len(own), 0) * free.any()
    chosen = np.searchsorted(ends, (np.arange(count) + 0.5) / max(count, 1) * ends.max(initial=0))
    return np.vstack([own, points[free][chosen]], dtype=np.float32)


def _places_in_hall(hall: Floor) -> np.ndarray:
    """Return start positions [places, 2] on a triangular lattice, which is the densest."""
    (x, y, half_x, half_y), spacing = hall.bounds, 2 * hall.radius + _BETWEEN_ROBOTS
    least = hall.radius + _FROM_FIXTURES
    steps = spacing * np.array([1, np.sqrt(0.75)])
    column, row = np.indices((2 * np.array([half_x, half_y]) // steps + 1).astype(int)).reshape(
        2, -1
    )
    points = np.stack([column + row % 2 / 2, row], -1) * steps + (x - half_x, y - half_y) + least
    points = points[_clearance(hall, points) >= least - 1e-6]
    count = min(len(points), MAX_PLACES)
    return points[np.arange(count) * len(points) // count]


def _clearance(hall: Any, points: np.ndarray) -> np.ndarray:
    """Return [points]: how far the walls, racks and pallets could grow before reaching a point."""
    blocks, walls = np.array([*hall.structure.racks, *hall.pallets]), np.array(hall.bounds)
    (x, y), (block_x, block_y, half_x, half_y) = points.T, blocks.T[..., None]
    outside = np.maximum(abs(x - block_x) - half_x, abs(y - block_y) - half_y).min(0)
    return np.minimum(outside, (walls[2:] - abs(points - walls[:2])).min(-1))


def _places_on_map(site: Any) -> np.ndarray:
    """Return start positions [places, 2], by farthest-point sampling."""
    points = site.routes.lattice.points[site.roomy]
    x, y = points.T.astype(np.float32)
    gap = np.full(len(points), np.inf, "f")
    chosen = list[int]()
    least = (2 * site.radius + _BETWEEN_ROBOTS) ** 2
    while len(chosen) < MAX_PLACES and gap[best := int(gap.argmax())] >= least:
        chosen.append(best)
        gap = np.minimum(gap, (x - x[best]) ** 2 + (y - y[best]) ** 2)
    # Sort by row, as in a hall, so that a slice of the list covers a strip of the floor.
    return np.stack(site.routes.frame.to_map(*points[np.sort(chosen)].T), -1)
