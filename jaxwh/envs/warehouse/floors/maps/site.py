"""Turn a floor plan into a floor, with its routes, trips and traffic lanes."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.floors.lanes import Lanes
from jaxwh.envs.warehouse.floors.maps import trips
from jaxwh.envs.warehouse.floors.maps.lattice import Lattice
from jaxwh.envs.warehouse.floors.maps.networks import lay_networks
from jaxwh.envs.warehouse.floors.maps.obstructions import Obstructions
from jaxwh.envs.warehouse.floors.maps.passage_routes import lined_up
from jaxwh.envs.warehouse.floors.maps.passages import Outline
from jaxwh.envs.warehouse.floors.maps.plan import Plan, Point
from jaxwh.envs.warehouse.floors.maps.regions import outdoors_note
from jaxwh.envs.warehouse.floors.maps.routing import LatticeRoutes, find_routes, true_lengths
from jaxwh.envs.warehouse.floors.maps.space import Space, find_space
from jaxwh.envs.warehouse.geometry import Rect
from jaxwh.envs.warehouse.types import WarehouseParams

MAX_DOCKS = 256

MAX_ROUTE_ENTRIES = 64_000_000  # docks x nodes
# The default count as a factor on the square root of the floor's area in m^2, and its maximum.
_TRAFFIC = {"num_pedestrians": (0.4, 24), "num_forklifts": (0.1, 6)}


class Planner(NamedTuple):
    """A global planner like Nav2's, whose cost falls off exponentially with clearance.

    It spaces waypoints by plain length, whereas the default planner's waypoints are closer together
    where the route is costly.
    """

    inflation: float  # the extra cost of a metre at zero spare clearance
    decay: float  # per metre of clearance
    lookahead: float  # a factor on the requested waypoint distance

    def cost(self, lattice: Lattice) -> np.ndarray:
        return 1 + self.inflation * np.exp(-self.decay * (lattice.clearance - lattice.fits))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class MappedFloor(Floor):
    """A floor that is a grid of cells. Forklifts have lanes of their own on it."""

    _forklift_lanes: Lanes

    mapped = True

    @property
    def forklift_lanes(self) -> Lanes:
        return self._forklift_lanes

    def guide(self, dock: Array, x: Array, y: Array) -> tuple[Array, Array]:
        return self.routes.guide(dock, x, y)  # type: ignore[attr-defined]

    def waypoint(self, dock: Array, x: Array, y: Array, metres: float) -> tuple[Array, Array]:
        return self.routes.waypoint(dock, x, y, metres)  # type: ignore[attr-defined]


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Site(MappedFloor):
    """A `Floor` from a user's map. Its `structure` is a `Grid`, and its `entrance` is None."""

    entrances: np.ndarray  # [n, 2]; if there are none, each episode samples a start
    docks_are_drawn: bool
    trips: trips.Trips
    roomy: np.ndarray  # bool [nodes]: whether there is room to start there
    traffic_area: float  # m^2 that the robot's centre could reach without any keep-out zones
    dock_gap: float  # a lower bound, in m, on the largest gap from a dock to where the robot fits
    notes: tuple[str, ...]  # warnings for the user
    _routes: LatticeRoutes
    obstructions: Obstructions | None = None  # only a `SiteSet` puts them in its episodes

    @property
    def routes(self) -> LatticeRoutes:
        return self._routes

    def trip(self, draw: Array, params: WarehouseParams) -> tuple[Rect, Array]:
        x, y, dock = self.trips.draw(draw, trips.reach(params))
        return Rect(x, y, 0.0, 0.0), dock

    @property
    def area(self) -> float:
        """The square metres that the robot's centre can reach."""
        return self.routes.lattice.area

    @property
    def most_traffic(self) -> dict[str, int]:
        """The most traffic that fits.

        Each pedestrian or forklift needs two start positions, in case the robot is at one.
        """
        places = self.lanes.spots[1], self.forklift_lanes.junctions[1]
        return {name: count // 2 for name, count in zip(_TRAFFIC, places, strict=True)}

    @property
    def usual_traffic(self) -> dict[str, int]:
        return {
            name: min(int(rate * math.sqrt(self.traffic_area) + 0.5), cap, self.most_traffic[name])
            for name, (rate, cap) in _TRAFFIC.items()
        }

    @functools.cached_property
    def trip_lengths(self) -> tuple[float, float]:
        x, y = self.docks[self.trips.dock].T
        shortest = np.hypot(self.trips.x - x, self.trips.y - y).min()
        return shortest, self.trips.metres[: self.trips.within[0]].max()


def build_site(
    plan: Plan,
    cell: float,
    radius: float,
    entrance: tuple[Point, ...] = (),
    docks: tuple[Point, ...] = (),
    keepout: Plan | None = None,
    num_goals: int = trips.GOALS,
    planner: Planner | None = None,
    return_trips: bool = False,
    outline: Outline = (),
) -> Site:
    """Work out a plan's routes, trips and traffic lanes for a robot.

    Args:
        plan: the floor plan.
        cell: metres per cell.
        radius: the radius of the circle that the robot turns in, in metres.
        entrance: start points in metres in the map's frame, in place of the plan's own marks.
        docks: goal points, likewise.
        keepout: a keep-out mask, in place of the plan's own.
        num_goals: how many goals to sample if there are no docks.
        planner: a route planner to use in place of the default one.
        return_trips: whether the entrances also serve as docks, if there are any other docks.
        outline: the corners of a robot that is not a disc, in metres in its own frame. Its routes
            may then lead straight through gaps that are too narrow for it to turn in.

    Returns:
        The floor.
    """
    entrances, goals = marks(plan, cell, entrance, docks, return_trips)
    with naming_errors(plan):
        space = find_space(plan, cell, radius, entrances, keepout, outline)
        return site_in(space, entrances, goals, num_goals, planner)


def marks(
    plan: Plan, cell: float, entrance: tuple[Point, ...], docks: tuple[Point, ...], returns: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the entrances [n, 2] and the docks [n, 2]. The arguments are those of `build_site`."""
    entrances, goals = (
        np.reshape(given or np.multiply(marked, cell), (-1, 2)).astype(float)
        for given, marked in ((entrance, plan.entrance), (docks, plan.docks))
    )
    return entrances, np.concatenate([goals, entrances]) if returns and len(goals) else goals


@contextlib.contextmanager
def naming_errors(plan: Plan) -> Iterator[None]:
    """Put the plan's name before any `InputError` that is raised in this context."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{plan.name}: {error}") from None


def site_in(
    space: Space,
    entrances: np.ndarray,
    docks: np.ndarray,
    num_goals: int = trips.GOALS,
    planner: Planner | None = None,
) -> Site:
    """Build the floor in a `space`, given its `marks`. See `build_site` for the other arguments."""
    plan, keepout, grid, barred, region, walkable, clearance, bounds, for_shifts = space
    radius = region.lattice.radius
    lattice, notes = region.lattice, region.notes
    starts, goals = region.nodes("the entrance", entrances), region.nodes("the dock", docks)
    if len(docks) > (most := min(MAX_DOCKS, MAX_ROUTE_ENTRIES // len(lattice))):
        raise InputError(f"it has {len(docks):,} docks, and the limit on this floor is {most}")

    ground, drawn = trips.survey(lattice, region.known), not len(docks)
    if drawn:
        goals = trips.choose_goals(lattice, ground, starts, num_goals)
        docks = np.stack(grid.frame.to_map(*lattice.points[goals].T), -1)
        notes += outdoors_note(plan, grid, lattice)
    if barred is not None and np.array_equal(barred.blocked, grid.blocked):
        notes += (f"{keepout} covers none of the floor; check its origin and resolution",)
    cost = ground.cost if planner is None else planner.cost(lattice)
    routes = find_routes(lattice, lattice.priced(cost), grid.frame, docks.astype(np.float32), goals)
    routes = lined_up(routes)
    if planner is not None:
        routes = dataclasses.replace(routes, along=true_lengths(routes) / planner.lookahead)
    if len(entrances):
        pairs = trips.trips_from(routes, entrances, starts, every=not drawn)
    else:
        pairs = trips.trips_from_anywhere(routes, ground, goals)
    walked, driven = lay_networks(walkable, clearance, grid.frame, for_shifts)
    short = radius - region.clearance.at(np.stack(grid.frame.to_grid(*docks.T), -1))
    return Site(
        bounds=bounds,
        structure=grid,
        entrance=None,
        docks=routes.docks,
        lanes=walked,
        radius=radius,
        entrances=entrances,
        docks_are_drawn=drawn,
        trips=pairs,
        roomy=ground.roomy,
        barred=barred,
        traffic_area=walkable.area,
        dock_gap=float(short.max()),
        notes=notes,
        _routes=routes,
        _forklift_lanes=driven,
    )
