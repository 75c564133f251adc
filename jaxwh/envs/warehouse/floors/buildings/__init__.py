"""Generated floors that are like real maps: doors, corridors, clutter, posts and ragged walls."""

import dataclasses
import functools
import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import scipy

from jaxwh.core.cache import cached_arrays, source_digest
from jaxwh.core.errors import InputError
from jaxwh.core.packing import pack, unpack
from jaxwh.envs.warehouse.floors.buildings.generator import generate_building
from jaxwh.envs.warehouse.floors.lanes import Lanes
from jaxwh.envs.warehouse.floors.maps.grid import Grid
from jaxwh.envs.warehouse.floors.maps.lattice import Lattice
from jaxwh.envs.warehouse.floors.maps.obstructions import Obstructions, place_obstructions
from jaxwh.envs.warehouse.floors.maps.passage_routes import PassageLattice, PassageRoutes
from jaxwh.envs.warehouse.floors.maps.passages import Outline
from jaxwh.envs.warehouse.floors.maps.plan import Frame
from jaxwh.envs.warehouse.floors.maps.routing import LatticeRoutes
from jaxwh.envs.warehouse.floors.maps.site import Planner, Site, build_site
from jaxwh.envs.warehouse.floors.maps.site_set import SiteSet
from jaxwh.envs.warehouse.floors.maps.trips import Trips
from jaxwh.envs.warehouse.geometry import Rect

__all__ = ["building_set", "generate_building"]

_GOALS = 6  # per building; few, since every goal needs a table over the whole floor
_PARTS_OF_ROUTES = LatticeRoutes, Lattice, PassageRoutes, PassageLattice
_PARTS_OF_A_SITE = Site, Rect, Grid, Frame, Lanes, Trips, Obstructions, *_PARTS_OF_ROUTES


@functools.lru_cache(maxsize=4)
def building_set(seeds: range, radius: float, outline: Outline = ()) -> SiteSet:
    """Build the floors of several generated buildings, with their routes.

    The routes take a minute to find, so they are cached on disk. The cache key covers everything
    that they depend on: the arguments, the source code, and the numerical libraries.

    Args:
        seeds: the seeds of the buildings.
        radius: the radius of the circle that the robot turns in, in metres.
        outline: the corners of a robot that is not a disc, in metres in its own frame.

    Returns:
        A sequence with a floor for each seed.
    """

    def build() -> dict[str, np.ndarray]:
        with ThreadPoolExecutor(4) as pool:  # SciPy's searches release the GIL
            return pack(tuple(pool.map(lambda seed: building_site(seed, radius, outline), seeds)))

    package = Path(__file__).parents[4]
    source = [source_digest(package / name) for name in ("core", "envs/warehouse")]
    key = seeds, radius, outline, source, np.__version__, scipy.__version__, platform.machine()
    return SiteSet(unpack(cached_arrays("buildings", repr(key), build), _PARTS_OF_A_SITE), ())


def building_site(seed: int, radius: float, outline: Outline = ()) -> Site:
    """Build the floor of one generated building.

    Odd seeds use a different global planner, so that a policy does not overfit to the routes of one
    planner.
    """
    plan, draws = generate_building(seed), np.random.RandomState([seed, 1])
    planner = Planner(draws.uniform(0.3, 6), draws.uniform(4, 15), draws.uniform(0.8, 1.3))
    assert plan.resolution is not None
    try:
        site = build_site(
            plan,
            plan.resolution,
            radius,
            num_goals=_GOALS,
            planner=planner if seed % 2 else None,
            outline=outline,
        )
    except InputError as error:
        raise InputError(f"this robot is too large for the buildings: {error}") from None
    obstructions = place_obstructions(site.routes, site.trips, site.forklift_lanes, draws)
    # The moves take most of a site's memory, and are needed only to build it.
    lattice = dataclasses.replace(site.routes.lattice, moves=None)
    routes = dataclasses.replace(site.routes, lattice=lattice)
    return dataclasses.replace(site, obstructions=obstructions, notes=(), _routes=routes)
