"""A plan made ready to drive on."""

import dataclasses
import functools
import math
import warnings
from typing import Any

import numpy as np
from jax import Array
from scipy.spatial import KDTree

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floor import Floor
from jaxwh.envs.warehouse.floor_set import FloorSet
from jaxwh.envs.warehouse.geometry import Rect
from jaxwh.envs.warehouse.lanes import Lanes
from jaxwh.envs.warehouse.maps import trips
from jaxwh.envs.warehouse.maps.clearance import Clearance
from jaxwh.envs.warehouse.maps.grid import Grid
from jaxwh.envs.warehouse.maps.lattice import FITS, Lattice, check_area, lay_lattice
from jaxwh.envs.warehouse.maps.networks import lay_networks
from jaxwh.envs.warehouse.maps.plan import FREE, Plan, Point
from jaxwh.envs.warehouse.maps.routing import LatticeRoutes, find_routes
from jaxwh.envs.warehouse.types import DT, ROBOT_RADIUS, WarehouseParams

MAX_DOCKS = 256
MAX_OFFSET = 5000.0  # m from the frame's origin, where float32 still resolves half a millimetre

_MAX_ROUTE_ENTRIES = 64_000_000  # docks x nodes
_DOCK_REACH = 0.55  # m from a node, under the default `dock_radius`
_MIN_SPAN = 2.0  # m, for a start that is not already at its dock
# For each metre of the square root of the floor's area, and the most.
_TRAFFIC = {"num_pedestrians": (0.4, 24), "num_forklifts": (0.1, 6)}


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Site(Floor):
    """A `Floor` from a user's map. Its `structure` is a `Grid`, and its `entrance` is None."""

    entrances: np.ndarray  # [n, 2]; with none, each episode draws a start
    docks_are_drawn: bool
    trips: trips.Trips
    _routes: LatticeRoutes
    _forklift_lanes: Lanes

    mapped = True

    @property
    def routes(self) -> LatticeRoutes:
        return self._routes

    @property
    def forklift_lanes(self) -> Lanes:
        return self._forklift_lanes

    def trip(self, draw: Array, params: WarehouseParams) -> tuple[Rect, Array]:
        x, y, dock = self.trips.draw(draw, trips.TIME_SHARE * _range(params))
        return Rect(x, y, 0.0, 0.0), dock

    def waypoint(self, dock: Array, x: Array, y: Array, metres: float) -> tuple[Array, Array]:
        return self.routes.waypoint(dock, x, y, metres)

    @property
    def area(self) -> float:
        """The square metres that the robot's centre can reach."""
        return len(self.routes.lattice) * self.routes.lattice.spacing**2

    @property
    def most_traffic(self) -> dict[str, int]:
        """Each needs two places to start at, in case the robot is at one."""
        places = self.lanes.spots[1], self.forklift_lanes.junctions[1]
        return {name: count // 2 for name, count in zip(_TRAFFIC, places, strict=True)}

    @property
    def usual_traffic(self) -> dict[str, int]:
        return {
            name: min(int(rate * math.sqrt(self.area) + 0.5), cap, self.most_traffic[name])
            for name, (rate, cap) in _TRAFFIC.items()
        }

    def warn_if_hurried(self, params: WarehouseParams, name: str) -> None:
        """Drawn trips fit the time allowed, but those between marks are as long as they are."""
        longest, reach = self.trips.metres[self.trips.within[0] - 1], _range(params)
        marked = len(self.entrances) and not self.docks_are_drawn
        if marked and not isinstance(reach, Array) and np.any(longest > reach):
            warnings.warn(
                f"{name}: a dock is {longest:.0f} m from the entrance, too far for the time "
                "allowed; raise max_steps_in_episode",
                stacklevel=4,
            )


def _range(params: WarehouseParams) -> Any:
    """Metres at top speed in the time allowed."""
    return params.max_steps_in_episode * DT * params.top_speed


@functools.lru_cache(maxsize=4)
def floor_set(
    plan: Plan, cell: float, entrance: tuple[Point, ...], docks: tuple[Point, ...]
) -> FloorSet:
    """The one `Site`. Points are in the map's frame, and take the place of the plan's own marks."""
    marks = [
        np.reshape(given or np.multiply(marked, cell), (-1, 2)).astype(float)
        for given, marked in ((entrance, plan.entrance), (docks, plan.docks))
    ]
    try:
        return FloorSet([_site(plan, cell, *marks)])
    except InputError as error:
        raise InputError(f"{plan.name}: {error}") from None


def _site(plan: Plan, cell: float, entrances: np.ndarray, docks: np.ndarray) -> Site:
    if not (plan.cells == FREE).any():
        raise InputError("it has no free cell, and so no aisle wide enough for the robot")
    grid = Grid.of(plan, cell)
    check_area(grid)
    bounds, clearance = _bounds(grid), Clearance(grid)
    lattice, known = _reachable(plan, grid, clearance, entrances)
    starts = _nodes("the entrance", entrances, grid, clearance, lattice)
    goals = _nodes("the dock", docks, grid, clearance, lattice)
    if len(docks) > (most := min(MAX_DOCKS, _MAX_ROUTE_ENTRIES // len(lattice))):
        raise InputError(f"it has {len(docks):,} docks, and the limit on this floor is {most}")

    ground, drawn = trips.survey(lattice, known), not len(docks)
    if drawn:
        goals = trips.choose_goals(lattice, ground, starts)
        docks = np.stack(grid.frame.to_map(*lattice.points[goals].T), -1)
    routes = find_routes(lattice, ground.cost, grid.frame, docks.astype(np.float32), goals)
    if len(entrances):
        pairs = trips.trips_from(routes, entrances, starts, every=not drawn)
    else:
        pairs = trips.trips_from_anywhere(routes, ground, goals)
    walked, driven = lay_networks(lattice, clearance, grid.frame)
    return Site(
        bounds=bounds,
        structure=grid,
        entrance=None,
        docks=routes.docks,
        lanes=walked,
        entrances=entrances,
        docks_are_drawn=drawn,
        trips=pairs,
        _routes=routes,
        _forklift_lanes=driven,
    )


def _bounds(grid: Grid) -> Rect:
    corner, size = grid.extent
    points = np.array(grid.frame.to_map(*(corner + size * [(0, 0), (0, 1), (1, 0), (1, 1)]).T))
    if (farthest := abs(points).max()) > MAX_OFFSET:
        raise InputError(
            f"its floor reaches {farthest:,.0f} m from the origin of its frame, and the limit is "
            f"{MAX_OFFSET:,.0f} m"
        )
    low, high = points.min(1), points.max(1)
    return Rect(*((low + high) / 2).tolist(), *((high - low) / 2).tolist())


def _reachable(
    plan: Plan, grid: Grid, clearance: Clearance, entrances: np.ndarray
) -> tuple[Lattice, np.ndarray]:
    """The entrance's region or else the largest, and which of its nodes are not on grey cells."""
    lattice = lay_lattice(grid, clearance)
    known = np.ones(len(lattice), bool)
    if plan.grey is not None:
        places = plan.origin.to_grid(*grid.frame.to_map(*lattice.points.T))
        column, row = np.divide(places, grid.cell).astype(int)
        known = ~plan.grey[row, column]

    def spans(nodes: np.ndarray) -> bool:
        return True in nodes and math.hypot(*np.ptp(lattice.points[nodes], axis=0)) >= _MIN_SPAN

    # Grey that is free can surround a building, and be larger than it.
    regions = lattice.regions()
    kept = regions == np.bincount(regions, known + 1e-3, minlength=1).argmax()
    if not spans(kept):
        raise InputError(
            f"it has no aisle wide enough for the robot, which is {2 * ROBOT_RADIUS:g} m across, "
            f"at {grid.cell:g} m to a cell"
        )
    if len(entrances):
        kept = regions == regions[_nodes("the entrance", entrances[:1], grid, clearance, lattice)]
        if not spans(kept):
            raise InputError("no aisle wide enough for the robot leads from the entrance")
    return lattice.part(kept), known[kept]


def _nodes(
    mark: str, points: np.ndarray, grid: Grid, clearance: Clearance, lattice: Lattice
) -> np.ndarray:
    """The node that serves each of these marks."""
    if not len(points):
        return np.zeros(0, int)
    places = np.stack(grid.frame.to_grid(*points.T), -1)
    room, (gap, nodes) = clearance.at(places), KDTree(lattice.points).query(places)
    shares = np.linspace(0, 1, 128)[:, None, None]  # of the way to the node
    way = clearance.at((places + shares * (lattice.points[nodes] - places)).reshape(-1, 2))
    walled_off = (way.reshape(len(shares), -1) == 0).any(0)
    faults = {
        "is inside a rack or wall, or off the known floor": room == 0,
        "is too near a rack or wall for the robot": (room < FITS) & (mark == "the entrance"),
        "is out of the robot's reach": (gap > _DOCK_REACH) | walled_off,
    }
    for fault, at in faults.items():
        if at.any():
            x, y = points[at.argmax()]
            raise InputError(f"{mark} at ({x:g}, {y:g}) {fault}")
    return nodes
