"""Generate a hall from a seed: rows of racks and cross-aisles, an entrance and four docks.

A hall is laid out with u along the rows and v across them, and then placed on the map in either
orientation. The named sets of layouts are lists of seeds, so the floor for a seed must never
change.
"""

import itertools
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.floors.lanes import build_lanes
from jaxwh.envs.warehouse.floors.structure import Band, RackGrid
from jaxwh.envs.warehouse.geometry import Rect
from jaxwh.envs.warehouse.types import PALLET_HALF_LENGTH, PALLET_HALF_WIDTH

MAX_ROWS, MAX_BAYS, MAX_PALLETS, DOCKS = 4, 3, 4, 4
MAX_DIAGONAL = 42.0  # m, of any hall
MIN_SPOTS = 64  # pedestrian start positions. A floor with fewer is generated again

AISLE = 2.7, 3.6  # m. The narrowest still lets a forklift pass a pallet or the robot
APRON = 2.5  # m of traffic-free floor at the entrance end and at the dock end
PALLET_MARGIN = 0.8  # m from a pallet to the end of its rack, to keep it out of the junction
# The (rows, bays) to choose from when the direction from the entrance to the docks is along the
# rows, and when it is across them. Each has at least ten junctions, enough for the maximum number
# of forklifts.
_ALONG = (2, 3), (3, 2), (3, 3), (4, 1), (4, 2), (4, 3)
_ACROSS = (3, 2), (4, 1), (4, 2)


class Axis(NamedTuple):
    """One axis of a hall: alternating aisles and racks, with an aisle at each end."""

    aisles: list[Band]
    racks: list[Band]
    length: float  # from wall to wall


def generate(seed: int) -> Floor:
    """Generate the floor for a seed, which is the same on every machine."""
    draws = _Draws(seed)
    while len((floor := _attempt(draws)).lanes.spot_lane) < MIN_SPOTS:
        pass
    return floor


def lay_out(aisles: Sequence[float], racks: Sequence[float], apron: float = 0.0) -> Axis:
    """Lay out one axis from the widths of n + 1 aisles and of the n racks between them."""
    widths = [*itertools.chain(*zip(aisles, racks, strict=False)), aisles[-1]]
    ends = itertools.accumulate(widths)
    bands = [Band(apron + end - w / 2, w / 2) for end, w in zip(ends, widths, strict=True)]
    return Axis(bands[::2], bands[1::2], sum(widths) + 2 * apron)


def assemble(
    u: Axis,
    v: Axis,
    entrance: Rect,
    docks: Sequence[tuple[float, float]],
    pallets: Sequence[Rect],
    upright: bool = False,
) -> Floor:
    """A floor from a plan in (u, v). The rows run along y if `upright`, or else along x."""

    def on_map(rect: Rect) -> Rect:
        return Rect(rect.y, rect.x, rect.half_y, rect.half_x) if upright else rect

    order = -1 if upright else 1
    junctions = [(a.middle, b.middle)[::order] for a in u.aisles for b in v.aisles]
    count = len(v.aisles)
    along = [(i, i + count) for i in range(len(junctions) - count)]
    across = [(i, i + 1) for i in range(len(junctions)) if (i + 1) % count]
    widths = [2 * v.aisles[i % count].half for i, _ in along]
    widths += [2 * u.aisles[i // count].half for i, _ in across]
    bounds = on_map(Rect(u.length / 2, v.length / 2, u.length / 2, v.length / 2))
    pallets = tuple(map(on_map, pallets))
    return Floor(
        bounds=bounds,
        structure=RackGrid(bounds, tuple(u.racks), tuple(v.racks), upright),
        entrance=on_map(entrance),
        docks=np.array(docks, np.float32)[:, ::order],
        lanes=build_lanes(junctions, along + across, widths, pallets),
        pallets=pallets,
    )


class _Draws:
    """A random source that uses only `random()`, whose stream is stable across Python versions."""

    def __init__(self, seed: int) -> None:
        self._draw = random.Random(seed).random

    def length(self, low: float, high: float) -> float:
        """Sample a length uniformly, rounded to the centimetre."""
        return round(low + (high - low) * self._draw(), 2)

    def below(self, count: int) -> int:
        return int(count * self._draw())


def _attempt(draws: _Draws) -> Floor:
    lengthwise = draws.below(5) < 3
    shapes = _ALONG if lengthwise else _ACROSS
    rows, bays = shapes[draws.below(len(shapes))]
    depths = [draws.length(1.0, 2.0) if lengthwise else draws.length(1.4, 2.6) for _ in range(rows)]
    v = lay_out([draws.length(*AISLE) for _ in range(rows + 1)], depths, APRON * (not lengthwise))
    crossings = [draws.length(*AISLE) for _ in range(bays + 1)]
    racked = (draws.length(22, 26) if lengthwise else draws.length(17, 22)) - sum(crossings)
    shares = [draws.length(1, 2) for _ in range(bays)]
    lengths = [round(racked * share / sum(shares), 2) for share in shares]
    u = lay_out(crossings, lengths, APRON * lengthwise)

    # The entrance is at either end, and one dock is in each quarter of the opposite wall.
    length, width = (u.length, v.length) if lengthwise else (v.length, u.length)
    near, far = (1.3, length - 1.0) if draws.below(2) else (length - 1.3, 1.0)
    door, quarter = draws.length(2.3, width - 2.3), width / DOCKS
    docks = [(far, i * quarter + draws.length(1.2, quarter - 1.2)) for i in range(DOCKS)]
    entrance = Rect(near, door, 0.5, 1.5) if lengthwise else Rect(door, near, 1.5, 0.5)
    docks = docks if lengthwise else [(b, a) for a, b in docks]
    return assemble(u, v, entrance, docks, _pallets(draws, u, v), upright=bool(draws.below(2)))


def _pallets(draws: _Draws, u: Axis, v: Axis) -> list[Rect]:
    """Place pallets against the long sides of racks, at most one in each stretch of aisle."""
    reach = PALLET_HALF_LENGTH + PALLET_MARGIN
    free = [(bay, aisle) for bay in u.racks if bay.half > reach for aisle in v.aisles]
    pallets = []
    for _ in range(min(draws.below(MAX_PALLETS + 1), len(free))):
        bay, aisle = free.pop(draws.below(len(free)))
        sides = [side for side, last in ((-1, 0), (1, -1)) if aisle is not v.aisles[last]]
        across = aisle.middle + sides[draws.below(len(sides))] * (aisle.half - PALLET_HALF_WIDTH)
        along = bay.middle + draws.length(reach - bay.half, bay.half - reach)
        pallets.append(Rect(along, across, PALLET_HALF_LENGTH, PALLET_HALF_WIDTH))
    return pallets
