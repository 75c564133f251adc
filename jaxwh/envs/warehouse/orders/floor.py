"""Build the floor on which a fleet fulfils orders: its stations, bays, routes and rules."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.core.tables import Table
from jaxwh.envs.warehouse.floors.floor_set import FloorSet
from jaxwh.envs.warehouse.floors.lanes import lookup
from jaxwh.envs.warehouse.floors.maps import site as sites
from jaxwh.envs.warehouse.floors.maps import trips
from jaxwh.envs.warehouse.floors.maps.passage_routes import lined_up
from jaxwh.envs.warehouse.floors.maps.plan import Plan, Point
from jaxwh.envs.warehouse.floors.maps.regions import Region
from jaxwh.envs.warehouse.floors.maps.routing import LatticeRoutes, find_routes, true_lengths
from jaxwh.envs.warehouse.floors.maps.space import find_space
from jaxwh.envs.warehouse.floors.structure import Structure
from jaxwh.envs.warehouse.geometry import lesser
from jaxwh.envs.warehouse.orders import bays, restrictions
from jaxwh.envs.warehouse.orders.guidance import Flow, Moves, expected_flow
from jaxwh.envs.warehouse.orders.single_lanes import Sections, Ways, find_sections, find_ways
from jaxwh.envs.warehouse.orders.work import MAX_STATIONS, Station, Work
from jaxwh.envs.warehouse.types import FORKLIFT_HALF_WIDTH
from jaxwh.envs.warehouse.world.chassis import Chassis

_ROUNDS = 4  # of routing the flow, and then pricing it
_AREA_PER_ROBOT = 25.0  # m^2: routes are planned for this load if the work has no order rate
# The extra cost of a metre.
_WRONG_WAY, _THROUGH_A_STOP, _IN_A_SECTION, _ON_A_FORKLIFT_LANE = 1000.0, 3.0, 1.0, 0.3
_FEWEST_BAYS = 16  # so that fleets up to this size get the same floor
_UNIT = 0.1  # m, of the table of route lengths


class Driving(NamedTuple):
    """What the floor depends on, of the robot."""

    chassis: Chassis
    top_speed: float  # m/s
    braking: float  # m from top speed to a standstill


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class OrdersFloor(sites.Site):
    """A map with its work. Its docks are the stations, then the chargers, and then the bays.

    Attributes:
        work: the work, with default stations if there was no work file.
        sections: the single-lane sections.
        ways: the ways through them.
        speed_limits: float32 [2, nodes], in m/s and as fractions of the top speed.
        between: float32 [docks, docks], the metres of the route from each dock (row) to each other.
    """

    work: Work
    sections: Sections
    ways: Ways
    speed_limits: np.ndarray
    between: np.ndarray

    @property
    def closed_to_traffic(self) -> Structure:
        return self.barred or self.structure

    @property
    def first_bay(self) -> int:
        """The number of the first dock that is a bay. Those of the work file come first."""
        return len(self.work.stations) + len(self.work.chargers)

    @property
    def section_places(self) -> np.ndarray:
        """[sections, 2]: a point in each single-lane section, in metres in the map's frame."""
        return np.stack(self.routes.frame.to_map(*self.sections.places.T), -1)

    def metres_to(self, dock: Any, x: Any, y: Any) -> Any:
        """Return the length in metres of the route from a point to a `dock`. They broadcast."""
        return _UNIT * lookup(self._lengths, self.routes.locate(dock, x, y)[1])

    def way_at(self, dock: Any, x: Any, y: Any) -> tuple[Any, Any]:
        """Return the way that the route from a point to `dock` needs next, or 0 for none.

        The second result is whether the point is inside a single-lane section.
        """
        node, entry = self.routes.locate(dock, x, y)
        ways, inside = self._way_tables
        return lookup(ways, entry).astype(np.int32), lookup(inside, node)

    def speed_limit(self, x: Any, y: Any, top_speed: Any) -> Any:
        """Return the speed limit in m/s at a point, for a robot with this `top_speed` in m/s."""
        node, _ = self.routes.locate(0, x, y)
        speed, fraction = (lookup(table, node) for table in self._limit_tables)
        return lesser(speed, fraction * top_speed)

    @functools.cached_property
    def _lengths(self) -> Table:
        assert self.routes.along is not None
        return Table(np.minimum(np.rint(self.routes.along / _UNIT), 2**16 - 1).astype("u2").ravel())

    @functools.cached_property
    def _way_tables(self) -> tuple[Table, Table]:
        return Table(self.ways.ahead.ravel()), Table(self.sections.of_node >= 0)

    @functools.cached_property
    def _limit_tables(self) -> list[Table]:
        return list(map(Table, self.speed_limits))


def orders_floors(plan: Plan, *options: Any, num_robots: int) -> FloorSet:
    """Return a set with one `OrdersFloor`, built from the arguments of `_build`."""
    return _build(plan, *options, max(num_robots, _FEWEST_BAYS))


@functools.lru_cache(maxsize=2)
def _build(
    plan: Plan,
    cell: float,
    entrance: tuple[Point, ...],
    docks: tuple[Point, ...],
    keepout: Plan | None,
    work: Work | None,
    driving: Driving,
    num_bays: int,
) -> FloorSet:
    chassis = driving.chassis
    entrances, goals = sites.marks(plan, cell, entrance, docks, True)
    with sites.naming_errors(plan):
        space = find_space(plan, cell, chassis.radius, entrances, keepout, chassis.outline)
    region, lattice, frame = space.region, space.region.lattice, space.grid.frame
    if work:
        goals = _checked_places(work, region)[: len(work.stations) + len(work.chargers)]
    with sites.naming_errors(plan):
        site = sites.site_in(space.with_traffic_kept_out(), entrances[:0], goals)
        work = work or _default_work(site.docks)
    given = np.reshape([bay.at for bay in work.parking], (-1, 2))
    stops, parking = (region.nodes("a station", points) for points in (site.docks, given))
    room = sites.MAX_ROUTE_ENTRIES // len(lattice) - len(stops) - len(parking)
    sections = find_sections(lattice, region.clearance, stops, driving.braking)
    for bay, node in zip(work.parking, parking, strict=True):
        if sections.of_node[node] >= 0:
            raise work.error(bay, "a robot that parks there blocks a single-lane aisle; move it")
    limits = restrictions.speed_limits(work, *frame.to_map(*lattice.points.T))

    moves, ground = Moves(lattice), trips.survey(lattice, region.known)
    wrong = [restrictions.against(aisle, moves, frame, work) for aisle in work.one_way]
    speed = np.minimum(limits[0], np.minimum(limits[1], 1) * driving.top_speed)
    extra = moves.keep_right(sections.of_node >= 0) + _WRONG_WAY * np.any(wrong, 0)
    extra += (driving.top_speed / speed - 1)[moves.start]
    points = np.stack(frame.to_map(*lattice.points.T), -1)
    on_forklift_lane = bays.is_near(
        points, site.forklift_lanes, FORKLIFT_HALF_WIDTH + chassis.radius + 0.1
    )
    extra += (_IN_A_SECTION * (sections.of_node >= 0) + _ON_A_FORKLIFT_LANE * on_forklift_lane)[
        moves.start
    ]
    usual = lattice.priced(ground.cost).data + extra * moves.metres

    def routes_to(points: np.ndarray, nodes: np.ndarray, flow: Flow) -> LatticeRoutes:
        from_stops = lattice.metres_from(nodes, 2 * chassis.radius + 0.3)
        extra = (
            moves.congestion(flow, sections.of_node >= 0)
            + _THROUGH_A_STOP * np.isfinite(from_stops)[moves.start]
        )
        return find_routes(
            lattice, moves.matrix(usual + extra * moves.metres), frame, points, nodes
        )

    routes, shortest = site.routes, true_lengths(site.routes)
    per_metre = _robots_per_metre(work, shortest[:, stops].T, lattice.area, driving.top_speed)
    flow = Flow(*np.zeros((3, len(lattice)), np.float32))
    for number in range(_ROUNDS):
        routes = routes_to(site.docks, stops, flow)
        flow = flow.towards(
            expected_flow(lattice, routes.onward, stops, per_metre), 1 / (number + 1)
        )

    costs = bays.bay_costs(region, sections, flow.density, site.lanes, site.forklift_lanes)
    visits = per_metre.sum(0) / per_metre.sum() + 1e-3
    wanted = min(max(num_bays, len(stops) * 3 // 2), room)
    added = bays.choose_bays(region, costs, stops, parking, shortest, visits, wanted)
    nodes = np.concatenate([stops, parking, added])
    points = np.stack(frame.to_map(*lattice.points[added].T), -1)
    points = np.concatenate([site.docks, given, points], dtype=np.float32)
    routes = lined_up(routes_to(points, nodes, flow))
    metres = true_lengths(routes)
    routes = dataclasses.replace(routes, along=metres)
    _check_one_way(work, wrong, moves, routes, stops)

    own = {"docks": points, "_routes": routes}
    own["roomy"] = site.roomy & (sections.from_section > 2 * chassis.radius)
    floor = OrdersFloor(
        **{field.name: getattr(site, field.name) for field in dataclasses.fields(site)} | own,
        work=work,
        sections=sections,
        ways=find_ways(sections, routes, metres),
        speed_limits=limits,
        between=metres[:, nodes].T,
    )
    return FloorSet([floor])


def _checked_places(work: Work, region: Region) -> np.ndarray:
    """Return [n, 2]: the stations, the chargers and the bays, which a robot must be able to use."""
    kinds = {"station": work.stations, "charger": work.chargers, "parking bay": work.parking}
    places = [(kind, place) for kind, each in kinds.items() for place in each]
    points, across = np.array([x.at for _, x in places], float), 2 * region.lattice.radius
    try:
        region.nodes("a place", points)  # all at once, which is quicker
    except InputError:
        for (kind, place), point in zip(places, points, strict=True):
            try:
                region.nodes(f"the {kind} {place.name!r}", point[None])
            except InputError as error:
                raise work.error(place, str(error)) from None
    gaps = np.linalg.norm(points[:, None] - points, axis=-1)
    for later, earlier in np.argwhere(np.tril(gaps < across + 0.2, -1)):
        (kind, place), (_, other) = places[later], places[earlier]
        raise work.error(
            place,
            f"the {kind} {place.name!r} is {gaps[later, earlier]:.2f} m from {other.name!r}, and "
            f"two robots need {across + 0.2:.2f} m",
        )
    return points


def _default_work(docks: np.ndarray) -> Work:
    if not 2 <= len(docks) <= MAX_STATIONS:
        raise InputError(
            f"its docks are the stations, so it needs from 2 to {MAX_STATIONS} of them, or none, "
            f"or a work file; it has {len(docks)}"
        )
    points = enumerate(docks.astype(float).round(3).tolist(), 1)
    return Work(tuple(Station(str(number), (x, y)) for number, (x, y) in points))


def _robots_per_metre(work: Work, metres: np.ndarray, area: float, speed: float) -> np.ndarray:
    """Return the argument of `expected_flow`, given the `metres` between stations and chargers."""
    legs = np.pad(work.legs, (0, len(work.chargers)))
    busiest = area / _AREA_PER_ROBOT / max((legs * metres).sum(), 1.0)
    return legs * min(work.orders_per_hour / 3600 / speed or busiest, 2 * busiest)


def _check_one_way(
    work: Work, wrong: list[np.ndarray], moves: Moves, routes: LatticeRoutes, stops: np.ndarray
) -> None:
    """Refuse a one-way aisle that some trip between stations could only take the wrong way."""
    places = *work.stations, *work.chargers
    trapped = np.argwhere(routes.to_go[: len(stops), stops] > _WRONG_WAY * moves.lattice.spacing)
    for aisle, forbidden in zip(work.one_way, wrong, strict=True):
        barred = set(
            zip(moves.start[forbidden].tolist(), moves.end[forbidden].tolist(), strict=True)
        )
        for goal, origin in trapped.tolist():
            node, onward = int(stops[origin]), routes.onward[goal]
            while node != (following := int(onward[node])):
                if (node, following) in barred:
                    start, end = places[origin].name, places[goal].name
                    cause = f"with this one-way aisle, no route leads from {start!r} to {end!r}"
                    raise work.error(aisle, cause)
                node = following
