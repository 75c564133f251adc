"""Generated floors that are like real maps: doors, corridors, clutter, posts and ragged walls."""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.buildings.generator import generate_building
from jaxwh.envs.warehouse.floors.maps.obstructions import place_obstructions
from jaxwh.envs.warehouse.floors.maps.site import Planner, Site, build_site
from jaxwh.envs.warehouse.floors.maps.site_set import SiteSet

__all__ = ["building_set", "generate_building"]

_GOALS = 6  # on each, since every goal is a table over the whole floor


@functools.lru_cache(maxsize=4)
def building_set(seeds: range, radius: float) -> SiteSet:
    """For a robot of this radius."""
    with ThreadPoolExecutor(4) as pool:  # SciPy's searches let other threads run
        sites = list(pool.map(functools.partial(building_site, radius=radius), seeds))
    return SiteSet(sites, ())


def building_site(seed: int, radius: float) -> Site:
    """Half have another global planner's routes, so that a policy does not count on the habits of
    one."""
    plan, draws = generate_building(seed), np.random.RandomState([seed, 1])
    planner = Planner(draws.uniform(0.3, 6), draws.uniform(4, 15), draws.uniform(0.8, 1.3))
    assert plan.resolution is not None
    try:
        site = build_site(
            plan, plan.resolution, radius, num_goals=_GOALS, planner=planner if seed % 2 else None
        )
    except InputError as error:
        raise InputError(f"this robot is too large for the buildings: {error}") from None
    obstructions = place_obstructions(site.routes, site.trips, site.forklift_lanes, draws)
    # The moves are most of a site's memory, and only building it needs them.
    lattice = dataclasses.replace(site.routes.lattice, moves=None)
    routes = dataclasses.replace(site.routes, lattice=lattice)
    return dataclasses.replace(site, obstructions=obstructions, notes=(), _routes=routes)
