"""Build and cache the floors that an env's map options describe."""

import functools
from typing import Any

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.floor_set import FloorSet
from jaxwh.envs.warehouse.floors.maps.options import DEFAULT_CELL
from jaxwh.envs.warehouse.floors.maps.passages import Outline
from jaxwh.envs.warehouse.floors.maps.plan import Plan
from jaxwh.envs.warehouse.floors.maps.plan_set import PlanSet
from jaxwh.envs.warehouse.floors.maps.site import build_site
from jaxwh.envs.warehouse.floors.maps.site_set import SiteSet
from jaxwh.envs.warehouse.floors.maps.trips import GOALS

MAX_ROUTE_ENTRIES = 200_000_000  # goals x nodes over all maps; keeps a program within 2 GB

_GOALS_IN_ALL, _FEWEST_GOALS = 1024, 4  # so that up to 32 maps each get the full number of goals


def floor_set(plan: Plan | PlanSet, *options: Any) -> FloorSet:
    """Build floors from the values of `tidy_options`, `radius`, `return_trips` and `outline`."""
    # Sets that compare equal may have different names, so the names are part of the cache key.
    return _floor_set(getattr(plan, "names", ()), plan, *options)


@functools.lru_cache(maxsize=4)
def _floor_set(
    names: tuple[str, ...],
    plan: Plan | PlanSet,
    cell: Any,
    entrance: Any,
    docks: Any,
    keepout: Plan | None,
    radius: float,
    return_trips: bool = False,
    outline: Outline = (),
) -> FloorSet:
    build = functools.partial(build_site, return_trips=return_trips, outline=outline)
    if isinstance(plan, Plan):
        return FloorSet([build(plan, cell, radius, entrance, docks, keepout)])
    sites, entries = [], 0
    goals = max(min(GOALS, _GOALS_IN_ALL // len(plan.plans)), _FEWEST_GOALS)
    for each in plan.plans:
        size = each.resolution or cell or DEFAULT_CELL
        sites.append(build(each, size, radius, num_goals=goals))
        if (entries := entries + sites[-1].routes.to_go.size) > MAX_ROUTE_ENTRIES:
            raise InputError(
                f"{plan}: the route tables of the first {len(sites):,} maps exceed the limit of "
                f"{MAX_ROUTE_ENTRIES:,} entries; give fewer maps"
            )
    return SiteSet(sites, names)
