"""Check that the params make a task on these floors that is possible but not trivial."""

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxwh.envs.warehouse.floors.floor_set import FloorSet
from jaxwh.envs.warehouse.types import DT, WarehouseParams

_NAMES = "max_steps_in_episode", "top_speed", "dock_radius", "only_layout"


def doubts(floors: FloorSet, params: WarehouseParams, one_trip: bool = True) -> Iterator[str]:
    """Yield the maps' own warnings, and one for each untraced param that makes trips infeasible.

    The trip lengths are checked only if `one_trip` is true, meaning an episode is a single trip.
    """
    sites: list[Any] = [floor for floor in floors if floor.mapped]
    for name, site in zip(floors.names or [""], sites, strict=False):
        yield from (f"{name}: {note}" if name else note for note in site.notes)
    values: list[Any] = [getattr(params, name) for name in _NAMES]
    if not all(isinstance(value, numbers.Real) for value in values):
        return
    steps, speed, radius, only = values
    lengths = np.array(
        [floors[i].trip_lengths for i in ([only] if only >= 0 else range(len(floors)))]
    )
    shortest, longest = lengths[:, 0].min(), lengths[:, 1].max()
    if one_trip and radius >= shortest:
        yield (
            f"a robot can start {shortest:.1f} m from its dock, within the dock_radius of "
            f"{radius:g} m, and so deliver on its first step; lower dock_radius"
        )
    if sites and radius < (gap := max(site.dock_gap for site in sites)):
        yield (
            f"a dock is {gap:.2f} m from where the robot fits, beyond the dock_radius of "
            f"{radius:g} m; raise dock_radius, or move the dock"
        )
    if one_trip and longest - radius > (reach := steps * DT * speed):
        yield (
            f"a dock is {longest:.0f} m from the start, too far for the time allowed: the time "
            f"limit of {steps:,} steps is {reach:.0f} m at a top_speed of {speed:g} m/s; raise "
            "max_steps_in_episode"
        )
