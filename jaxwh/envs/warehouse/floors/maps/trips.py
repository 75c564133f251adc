"""Where episodes on a map start and end."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import ndimage

from jaxwh.envs.warehouse.floors.lanes import lookup
from jaxwh.envs.warehouse.floors.maps.lattice import Lattice
from jaxwh.envs.warehouse.floors.maps.routing import LatticeRoutes
from jaxwh.envs.warehouse.floors.routes import MARGIN, MARGIN_COST
from jaxwh.envs.warehouse.types import DT, WarehouseParams

GOALS = 32
MIN_ROUTE = 15.0  # m, or half the longest route if that is less
TIME_SHARE = 0.6  # of the time limit that a route may take at top speed, as on generated floors

# The lattice overstates a route's length a little, and two sweeps may miss the longest route.
_SLACK = 1.1
_DEFAULT_REACH = 45.0  # m, the value of `reach` with the default params
_MAX_ROUTE = 150.0  # m, the longest route from a sampled start
_STARTS = 1024  # for each goal
_FEWEST = 64  # the number of shortest trips to sample from, if the time limit allows none
_OFF_CENTRE = 40.0  # the extra cost of a metre in a narrow gap, per metre off its centre line
_NOOK = 10.0  # m^2 reachable by the robot's centre; a larger area behind a narrow gap is a room


class Trips(NamedTuple):
    """Pairs of a start and a dock, the shortest first. Fields are [trips] unless noted."""

    x: np.ndarray  # in the map's frame
    y: np.ndarray
    dock: np.ndarray
    metres: np.ndarray
    within: np.ndarray  # [whole metres]: the number of trips to sample from, for each `reach`

    def draw(self, draw: Array, reach: Array | float) -> tuple[Array, Array, Array]:
        """Map a sample from [0, 1) to the x, y and dock of a trip at most `reach` long."""
        count = lookup(self.within, jnp.clip(reach, 0, len(self.within) - 1).astype(jnp.int32))
        trip = (draw * count).astype(jnp.int32)
        return lookup(self.x, trip), lookup(self.y, trip), lookup(self.dock, trip)


class Ground(NamedTuple):
    """The properties of a lattice that routes and trips depend on. Arrays are [nodes]."""

    cost: np.ndarray  # the cost of a metre
    roomy: np.ndarray  # bool: whether there is room to start or end there
    farthest: np.ndarray  # a lower bound on the metres to the farthest roomy node
    longest: float  # the length of the longest route

    @property
    def min_route(self) -> float:
        return _SLACK * min(MIN_ROUTE, self.longest / 2)


def reach(params: WarehouseParams) -> Any:
    """Return the maximum length of a sampled trip, in metres."""
    return TIME_SHARE * (params.max_steps_in_episode * DT * params.top_speed)


def survey(lattice: Lattice, known: np.ndarray) -> Ground:
    """Compute the `Ground` of a connected lattice. Trips start and end only at `known` nodes."""
    # In an aisle too narrow for the margin, the centre line has the lowest cost.
    window = 2 * round(0.3 / lattice.spacing) + 1
    middle = lattice.gathered(ndimage.maximum_filter(lattice.spread(lattice.clearance), window))
    cheap = lattice.clearance >= np.minimum(lattice.radius + MARGIN, middle - lattice.spacing / 2)

    wide = lattice.clearance >= lattice.squeeze
    regions, main = lattice.part(wide).regions(), np.zeros_like(wide)
    areas = np.bincount(regions, minlength=1) * lattice.spacing**2
    main[wide] = areas[regions] >= min(_NOOK, areas.max() / 2)
    if main.mean() < 0.25:  # most of this floor is narrow gaps
        wide = main = np.ones_like(wide)
    cheap &= wide
    main = main & ~lattice.on_line
    roomy = next(x for x in (cheap & main & known, cheap & main, main) if x.any())

    # The farthest node from anywhere is one end of the longest route, or nearly.
    sweeps = [lattice.metres_from(int(roomy.argmax()))]
    for _ in range(2):
        sweeps.append(lattice.metres_from(int((sweeps[-1] * roomy).argmax())))
    farthest = np.max(sweeps, axis=0)
    off_centre = np.maximum(np.minimum(middle, lattice.squeeze) - lattice.clearance, 0)
    cost = np.where(cheap, 1.0, MARGIN_COST) + _OFF_CENTRE * off_centre
    return Ground(cost, roomy, farthest, float(farthest.max()))


def choose_goals(
    lattice: Lattice, ground: Ground, entrances: np.ndarray, count: int = GOALS
) -> np.ndarray:
    """Choose goal nodes spread over the floor, by farthest-point sampling."""
    far = lattice.metres_from(entrances) if len(entrances) else ground.farthest
    fit = _far_enough(far, ground)
    if len(entrances) and (near := fit & (far * _SLACK <= _DEFAULT_REACH)).any():
        fit = near
    nodes = np.flatnonzero(fit)
    (x, y), gap = lattice.points[nodes].T, np.full(len(nodes), np.inf)
    goals: list[int] = []
    while len(goals) < count and gap[best := gap.argmax()] > 0:
        goals.append(nodes[best])
        gap = np.minimum(gap, (x - x[best]) ** 2 + (y - y[best]) ** 2)
    return np.array(goals)


def trips_from_anywhere(routes: LatticeRoutes, ground: Ground, goals: np.ndarray) -> Trips:
    """Build trips to each goal, from starts spread over the floor."""
    lattice, starts = routes.lattice, []
    for goal, to_go in zip(goals, routes.to_go, strict=True):
        fit = _far_enough(lattice.metres_from(goal, ground.min_route), ground)
        nodes = np.flatnonzero(fit & (to_go <= max(_MAX_ROUTE, to_go[fit].min())))
        starts.append(nodes[np.arange(_STARTS) * len(nodes) // _STARTS])
    points = np.stack(routes.frame.to_map(*lattice.points[np.concatenate(starts)].T), -1)
    return _trips(routes, points, np.concatenate(starts), _FEWEST)


def trips_from(routes: LatticeRoutes, points: np.ndarray, nodes: np.ndarray, every: bool) -> Trips:
    """Build trips from `points`, via their `nodes`, to each dock.

    With `every`, any of the trips can be sampled, whatever the time limit.
    """
    docks = len(routes.docks)
    fewest = docks * len(nodes) if every else 1
    return _trips(routes, np.tile(points, (docks, 1)), np.tile(nodes, docks), fewest)


def _far_enough(metres: np.ndarray, ground: Ground) -> np.ndarray:
    """Return the roomy nodes at least `min_route` away, or else nearly the farthest ones."""
    return ground.roomy & (metres >= min(ground.min_route, 0.95 * metres[ground.roomy].max()))


def _trips(routes: LatticeRoutes, points: np.ndarray, nodes: np.ndarray, fewest: int) -> Trips:
    """Sort starts into `Trips`. Each dock takes an equal, consecutive share of the starts."""
    dock = np.arange(len(routes.docks), dtype=np.int32).repeat(len(nodes) // len(routes.docks))
    metres = routes.to_go[dock, nodes]
    order = np.argsort(metres, stable=True)
    within = np.searchsorted(metres[order], np.arange(metres.max() + 2), "right")
    x, y = points[order].T.astype(np.float32)
    return Trips(x, y, dock[order], metres[order], np.maximum(within, fewest).astype(np.int32))
