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

_SLACK = 1.1  # the lattice overstates a route a little, and two sweeps may miss the longest
_DEFAULT_REACH = 45.0  # m, under the default params
_MAX_ROUTE = 150.0  # m from a drawn start
_STARTS = 1024  # for each goal
_FEWEST = 64  # trips to draw from, if the time allows none
_OFF_CENTRE = 40.0  # more that a metre costs in a squeeze, for each metre off its middle
_NOOK = 10.0  # m^2 for the robot's centre; more than this beyond a squeeze is a room


class Trips(NamedTuple):
    """Pairs of a start and a dock, the shortest first. Fields are [trips] unless noted."""

    x: np.ndarray  # in the map's frame
    y: np.ndarray
    dock: np.ndarray
    metres: np.ndarray
    within: np.ndarray  # [whole metres]: how many to draw from, if the robot can go so far

    def draw(self, draw: Array, reach: Array | float) -> tuple[Array, Array, Array]:
        """The x, y and dock of one that is at most `reach` long, from a uniform [0, 1)."""
        count = lookup(self.within, jnp.clip(reach, 0, len(self.within) - 1).astype(jnp.int32))
        trip = (draw * count).astype(jnp.int32)
        return lookup(self.x, trip), lookup(self.y, trip), lookup(self.dock, trip)


class Ground(NamedTuple):
    """What routes and trips go by. Arrays are [nodes]."""

    cost: np.ndarray  # of a metre
    roomy: np.ndarray  # bool: fit to start or end at
    farthest: np.ndarray  # metres to a roomy node, at least
    longest: float  # route

    @property
    def min_route(self) -> float:
        return _SLACK * min(MIN_ROUTE, self.longest / 2)


def reach(params: WarehouseParams) -> Any:
    """The metres that a drawn trip may be long."""
    return TIME_SHARE * (params.max_steps_in_episode * DT * params.top_speed)


def survey(lattice: Lattice, known: np.ndarray) -> Ground:
    """For a lattice of one region. Trips start and end only at nodes that are `known`."""
    # In an aisle too narrow for the margin, its middle is as good as it gets.
    window = 2 * round(0.3 / lattice.spacing) + 1
    middle = lattice.gathered(ndimage.maximum_filter(lattice.spread(lattice.clearance), window))
    cheap = lattice.clearance >= np.minimum(lattice.radius + MARGIN, middle - lattice.spacing / 2)

    wide = lattice.clearance >= lattice.squeeze
    regions, main = lattice.part(wide).regions(), np.zeros_like(wide)
    areas = np.bincount(regions, minlength=1) * lattice.spacing**2
    main[wide] = areas[regions] >= min(_NOOK, areas.max() / 2)
    if main.mean() < 0.25:  # squeezes are the rule here
        wide = main = np.ones_like(wide)
    cheap &= wide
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
    """Nodes spread over the floor, each as far as can be from those before it."""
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
    lattice, starts = routes.lattice, []
    for goal, to_go in zip(goals, routes.to_go, strict=True):
        fit = _far_enough(lattice.metres_from(goal, ground.min_route), ground)
        nodes = np.flatnonzero(fit & (to_go <= max(_MAX_ROUTE, to_go[fit].min())))
        starts.append(nodes[np.arange(_STARTS) * len(nodes) // _STARTS])
    points = np.stack(routes.frame.to_map(*lattice.points[np.concatenate(starts)].T), -1)
    return _trips(routes, points, np.concatenate(starts), _FEWEST)


def trips_from(routes: LatticeRoutes, points: np.ndarray, nodes: np.ndarray, every: bool) -> Trips:
    """From these points, by these nodes, to each dock. With `every`, however long it takes."""
    docks = len(routes.docks)
    fewest = docks * len(nodes) if every else 1
    return _trips(routes, np.tile(points, (docks, 1)), np.tile(nodes, docks), fewest)


def _far_enough(metres: np.ndarray, ground: Ground) -> np.ndarray:
    """Roomy nodes at least the shortest trip away, or if there are none, nearly the farthest."""
    return ground.roomy & (metres >= min(ground.min_route, 0.95 * metres[ground.roomy].max()))


def _trips(routes: LatticeRoutes, points: np.ndarray, nodes: np.ndarray, fewest: int) -> Trips:
    """Each dock has an equal run of the starts."""
    dock = np.arange(len(routes.docks), dtype=np.int32).repeat(len(nodes) // len(routes.docks))
    metres = routes.to_go[dock, nodes]
    order = np.argsort(metres, stable=True)
    within = np.searchsorted(metres[order], np.arange(metres.max() + 2), "right")
    x, y = points[order].T.astype(np.float32)
    return Trips(x, y, dock[order], metres[order], np.maximum(within, fewest).astype(np.int32))
