"""Build the floor on which a fleet fulfils orders: its stations, bays, routes and sections."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.fleet import MAX_ROBOTS
from jaxwh.envs.warehouse.floors.floor_set import FloorSet
from jaxwh.envs.warehouse.floors.maps import site as sites
from jaxwh.envs.warehouse.floors.maps import trips
from jaxwh.envs.warehouse.floors.maps.passage_routes import lined_up
from jaxwh.envs.warehouse.floors.maps.plan import Plan, Point
from jaxwh.envs.warehouse.floors.maps.regions import Region
from jaxwh.envs.warehouse.floors.maps.routing import LatticeRoutes, find_routes, true_lengths
from jaxwh.envs.warehouse.floors.maps.space import find_space
from jaxwh.envs.warehouse.orders import bays, restrictions
from jaxwh.envs.warehouse.orders.floor import OrdersFloor
from jaxwh.envs.warehouse.orders.guidance import Flow, Moves, expected_flow
from jaxwh.envs.warehouse.orders.single_lanes import (
    Sections,
    find_sections,
    find_ways,
    narrower_than,
    two_lane_width,
)
from jaxwh.envs.warehouse.orders.work import MAX_STATIONS, Station, Work
from jaxwh.envs.warehouse.types import FORKLIFT_HALF_WIDTH
from jaxwh.envs.warehouse.world.chassis import Chassis

_ROUNDS = 4  # iterations of routing the flow and then updating the costs
_AREA_PER_ROBOT = 25.0  # m^2: routes are planned for this load if the work has no order rate
# The extra cost of a metre.
_WRONG_WAY, _IN_A_SECTION, _ON_A_FORKLIFT_LANE = 1000.0, 1.0, 0.3
_PAST_A_STATION, _THROUGH_A_BAY = 1.5, 3.0
# Congestion factors for a single lane, and for two lanes with less than `_AMPLE` m to spare.
_IN_ONE_LANE, _TIGHT, _AMPLE = 4, 3, 1.0
_FEWEST_BAYS = 16  # so that all fleets of up to 16 robots get the same floor
_SMALL_FLOOR = 300.0  # m^2


class Driving(NamedTuple):
    """The properties of the robot that the floor depends on."""

    chassis: Chassis
    top_speed: float  # m/s
    braking: float  # m from top speed to a standstill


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
    region, lattice = space.region, space.region.lattice
    if work:
        goals = _checked_places(work, region)[: len(work.stops)]
    with sites.naming_errors(plan):
        # On a small floor, the usual number of sampled stations would leave no room for bays.
        count = max(round(trips.GOALS * min(lattice.area / _SMALL_FLOOR, 1) ** 1.5), 2)
        site = sites.site_in(space.for_shifts(), entrances[:0], goals, count)
        work = work or _default_work(site.docks)
    given = np.reshape([bay.at for bay in work.parking], (-1, 2))
    stops, parking = (region.nodes("a station", points) for points in (site.docks, given))
    sections = find_sections(lattice, region.clearance, stops, driving.braking)
    for bay, node in zip(work.parking, parking, strict=True):
        if sections.of_node[node] >= 0:
            raise work.error(bay, "a robot that parks there blocks a single-lane aisle; move it")
    router = _Router(site, region, work, sections, stops, driving)
    shortest = true_lengths(site.routes)
    per_metre = _robots_per_metre(work, shortest[:, stops].T, lattice.area, driving.top_speed)
    flow = router.equilibrium(per_metre)

    room = min(sites.MAX_ROUTE_ENTRIES // len(lattice) - len(stops) - len(parking), MAX_ROBOTS)
    costs = bays.bay_costs(region, sections, flow.density, site.lanes, site.forklift_lanes)
    visits = per_metre.sum(0) / per_metre.sum() + 1e-3
    possible = bays.choose_bays(region, costs, stops, parking, shortest, visits, room)
    roomy = site.roomy & (sections.from_section > 2 * chassis.radius)  # where robots may start
    if not roomy.any() or not len(parking) + len(possible):
        raise InputError(
            f"{plan.name}: robots have nowhere to wait that is clear of the stations and of the "
            "single-lane aisles; give fewer stations, or parking bays in a work file"
        )
    added = possible[: max(num_bays, len(stops))]
    nodes = np.concatenate([stops, parking, added])
    points = np.concatenate([site.docks, given, router.points[added]], dtype=np.float32)
    routes = lined_up(router.routes(points, nodes, flow))
    metres = true_lengths(routes)
    routes = dataclasses.replace(routes, along=metres)
    _check_one_way(work, router.wrong, router.moves, routes, stops)

    fields: dict[str, Any] = {
        field.name: getattr(site, field.name) for field in dataclasses.fields(site)
    }
    fields |= {"docks": points, "_routes": routes, "roomy": roomy}
    floor = OrdersFloor(
        **fields,
        work=work,
        sections=sections,
        ways=find_ways(sections, routes, metres),
        speed_limits=router.limits,
        between=metres[:, nodes].T,
        is_near_a_section=np.isfinite(sections.from_section[stops]),
        most_bays=len(parking) + len(possible),
    )
    return FloorSet([floor])


class _Router:
    """Finds routes on a site whose docks are the stations and chargers, at the nodes `stops`."""

    def __init__(
        self,
        site: sites.Site,
        region: Region,
        work: Work,
        sections: Sections,
        stops: np.ndarray,
        driving: Driving,
    ) -> None:
        lattice, frame = region.lattice, region.grid.frame
        self._site, self._stops, self._single_lane = site, stops, sections.of_node >= 0
        self.moves, self.points = Moves(lattice), np.stack(frame.to_map(*lattice.points.T), -1)
        self.limits = restrictions.speed_limits(work, *self.points.T)
        self.wrong = [restrictions.against(x, self.moves, frame, work) for x in work.one_way]

        is_tight = narrower_than(two_lane_width(lattice.radius) + _AMPLE, lattice, region.clearance)
        self._tightness = np.where(self._single_lane, _IN_ONE_LANE, np.where(is_tight, _TIGHT, 1))

        # A metre in a speed zone costs the distance that a robot at top speed covers in that time.
        speed = np.minimum(self.limits[0], np.minimum(self.limits[1], 1) * driving.top_speed)
        extra = driving.top_speed / speed - 1 + _IN_A_SECTION * self._single_lane
        reach = FORKLIFT_HALF_WIDTH + lattice.radius + 0.1
        extra += _ON_A_FORKLIFT_LANE * bays.is_near(self.points, site.forklift_lanes, reach)
        extra += _PAST_A_STATION * self._taken_by(stops)
        extra = extra[self.moves.start] + self.moves.keep_right(self._single_lane)
        extra += _WRONG_WAY * np.any(self.wrong, 0)
        usual = lattice.priced(trips.survey(lattice, region.known).cost).data
        self._costs = usual + extra * self.moves.metres

    def routes(self, points: np.ndarray, nodes: np.ndarray, flow: Flow) -> LatticeRoutes:
        """Find routes, given a `flow`, to `points` at `nodes`: the stops, and then any bays."""
        moves, in_bays = self.moves, self._taken_by(nodes[len(self._stops) :])
        extra = moves.congestion(flow, self._tightness) + _THROUGH_A_BAY * in_bays[moves.start]
        matrix = moves.matrix(self._costs + extra * moves.metres)
        return find_routes(moves.lattice, matrix, self._site.routes.frame, points, nodes)

    def equilibrium(self, per_metre: np.ndarray) -> Flow:
        """Find the equilibrium flow for the demand `per_metre`, by successive averages."""
        lattice = self.moves.lattice
        flow = Flow(*np.zeros((3, len(lattice)), np.float32))
        for number in range(1, _ROUNDS + 1):
            onward = self.routes(self._site.docks, self._stops, flow).onward
            flow = flow.towards(expected_flow(lattice, onward, self._stops, per_metre), 1 / number)
        return flow

    def _taken_by(self, nodes: np.ndarray) -> np.ndarray:
        """Return bool [nodes]: where a robot would be too close to one at any of the `nodes`."""
        lattice = self.moves.lattice
        return np.isfinite(lattice.metres_from(nodes, 2 * lattice.radius + 0.3))


def _checked_places(work: Work, region: Region) -> np.ndarray:
    """Check that robots can use the stations, chargers and bays, and return them as [n, 2]."""
    kinds: dict[str, Any] = {
        "station": work.stations,
        "charger": work.chargers,
        "parking bay": work.parking,
    }
    places = [(kind, place) for kind, each in kinds.items() for place in each]
    points, across = np.array([x.at for _, x in places], float), 2 * region.lattice.radius
    try:
        region.nodes("a place", points)  # checking all at once is quicker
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
            f"without a work file, the map's docks are the stations, so it needs from 2 to "
            f"{MAX_STATIONS} of them, or none; it has {len(docks)}"
        )
    points = enumerate(docks.astype(float).round(3).tolist(), 1)
    return Work(tuple(Station(str(number), (x, y)) for number, (x, y) in points))


def _robots_per_metre(work: Work, metres: np.ndarray, area: float, speed: float) -> np.ndarray:
    """Return `per_metre` for `expected_flow`, given the `metres` between stations and chargers."""
    legs = np.pad(work.legs, (0, len(work.chargers)))
    busiest = area / _AREA_PER_ROBOT / max((legs * metres).sum(), 1.0)
    return legs * min(work.orders_per_hour / 3600 / speed or busiest, 2 * busiest)


def _check_one_way(
    work: Work, wrong: list[np.ndarray], moves: Moves, routes: LatticeRoutes, stops: np.ndarray
) -> None:
    """Raise `InputError` if a trip between stations must go the wrong way along a one-way aisle."""
    places = work.stops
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
