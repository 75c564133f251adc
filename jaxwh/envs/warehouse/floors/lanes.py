"""The network that traffic moves on: straight lanes between junctions, built once in NumPy."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import in_own_kernel
from jaxwh.core.tables import Table
from jaxwh.envs.warehouse.geometry import Rect, into_frame
from jaxwh.envs.warehouse.types import (
    FORKLIFT_HALF_LENGTH,
    FORKLIFT_HALF_WIDTH,
    PALLET_HALF_LENGTH,
    PEDESTRIAN_RADIUS,
)

FORKLIFT_SWEEP = math.hypot(FORKLIFT_HALF_LENGTH, FORKLIFT_HALF_WIDTH)  # turning on the spot
RACK_GAP = 0.05  # m kept between a pedestrian and the side of an aisle

_SPOT_SPACING = 0.6  # more than a pedestrian's diameter
_WAYS = 3  # the minimum number of exits per junction that the tables have room for
_NOWHERE = -1000.0  # the pallet's position, in m, for a lane that has none


class Lanes(NamedTuple):
    """Directed lanes, two along the centre line of each aisle. Fields are [lanes] unless noted.

    Lanes avoid the racks by construction. A pedestrian's centre may be anywhere within `reach` of
    the line, which extends through both junctions if the lanes meet at right angles. A forklift may
    be anywhere on the line, at any heading.
    """

    x: np.ndarray  # the lane's start
    y: np.ndarray
    cos: np.ndarray  # the lane's direction
    sin: np.ndarray
    heading: np.ndarray
    length: np.ndarray
    reach: np.ndarray
    end_reach: np.ndarray  # the `reach` of the lane that crosses its end
    pallet_along: np.ndarray  # the centre of the aisle's pallet, in the lane's frame
    pallet_left: np.ndarray
    start: np.ndarray  # the junctions it joins
    end: np.ndarray
    # The number of lanes that continue from its end. Turning back counts only at a dead end.
    num_exits: np.ndarray
    exits: np.ndarray  # [lanes, ways + 1]: the continuing lanes, padded with the reverse lane
    arrival: np.ndarray  # [junctions]: one lane that ends at each, where a forklift can start
    spot_lane: np.ndarray  # [spots]: the lane of each position where a pedestrian can start
    spot_along: np.ndarray  # [spots]: metres along that lane, clear of other spots and junctions
    junctions: tuple[Any, Any]  # this floor's first index in `arrival`, and its number of junctions
    spots: tuple[Any, Any]  # this floor's first index in `spot_lane`, and its number of spots


def lookup(table: np.ndarray | Array | Table, *index: Array) -> Array:
    """`table[index]` for traced indices that are known to be in range."""
    table = table.read() if isinstance(table, Table) else table
    # Use one flat index. XLA would stack several indices in a loop that it cannot vectorise.
    flat = index[0]
    for size, part in zip(table.shape[1:], index[1:], strict=False):
        flat = flat * size + part
    flat = in_own_kernel(flat) if len(index) > 1 and jnp.ndim(flat) else flat
    rows = jnp.asarray(table.reshape(-1, *table.shape[len(index) :]))
    kept = tuple(range(jnp.ndim(flat), jnp.ndim(flat) + rows.ndim - 1))
    axes = jax.lax.GatherDimensionNumbers(kept, (0,), (0,))
    starts = jnp.asarray(flat)[..., None]
    return jax.lax.gather(rows, starts, axes, (1, *rows.shape[1:]), mode="promise_in_bounds")


def connect(junctions: Any, aisles: Any) -> dict[str, np.ndarray]:
    """Return the tables of lanes in both directions along `aisles`, pairs of junction indices.

    The lanes have no width, pallet or start positions yet.
    """
    start, end = np.concatenate([aisles, np.fliplr(aisles)]).T
    points = np.array(junctions)
    (x, y), (dx, dy) = points[start].T, (points[end] - points[start]).T
    length, back = np.hypot(dx, dy), np.roll(np.arange(len(start)), len(aisles))[:, None]

    leaving = np.bincount(start)
    first, count = (leaving.cumsum() - leaving)[end, None], leaving[end, None]
    way = np.arange(max(_WAYS + 1, leaving.max()))
    exits = np.argsort(start, stable=True).take(first + way, mode="clip")
    exits = np.take_along_axis(exits, np.argsort((way >= count) | (exits == back), stable=True), 1)
    return {
        "x": x,
        "y": y,
        "cos": dx / length,
        "sin": dy / length,
        "heading": np.arctan2(dy, dx),
        "length": length,
        "reach": 0 * length,
        "end_reach": 0 * length,
        "pallet_along": np.full_like(length, _NOWHERE),
        "pallet_left": np.full_like(length, _NOWHERE),
        "start": start,
        "end": end,
        "num_exits": np.maximum(count[:, 0] - 1, 1),
        "exits": np.where(way < count - 1, exits, back),
        "arrival": np.unique(end, return_index=True)[1],
        "spot_lane": start[:0],
        "spot_along": length[:0],
    }


def as_lanes(tables: dict[str, np.ndarray]) -> Lanes:
    """Build `Lanes` from its tables, converted to 32-bit dtypes."""
    tables = {name: t.astype(f"{t.dtype.kind}4") for name, t in tables.items()}
    spans = {"junctions": (0, len(tables["arrival"])), "spots": (0, len(tables["spot_along"]))}
    return Lanes(**tables, **spans)  # type: ignore[arg-type]


def build_lanes(
    junctions: Sequence[tuple[float, float]],
    aisles: Sequence[tuple[int, int]],
    width: float | Sequence[float],
    pallets: Sequence[Rect] = (),
) -> Lanes:
    """Lay lanes along `aisles`, pairs of indices into `junctions` that meet at right angles.

    `width` is a single value or one for each aisle, and must be the same on both sides of a
    junction. An aisle may hold one pallet, lengthwise and clear of the junctions.
    """
    tables = connect(junctions, aisles)
    x, y, cos, sin, length = (tables[name] for name in ("x", "y", "cos", "sin", "length"))
    half, exits = np.resize(width, len(x)) / 2, tables["exits"]
    back = exits[:, -1]
    crossing = abs(cos[:, None] * cos[exits] + sin[:, None] * sin[exits]) < 0.5
    end_half = np.where(crossing.any(1), half[exits[np.arange(len(x)), crossing.argmax(1)]], half)

    pallet_along, pallet_left = tables["pallet_along"], tables["pallet_left"]
    for pallet in pallets:
        along, left = into_frame(pallet.x - x, pallet.y - y, cos, sin)
        here = (along > 0) & (along < length) & (abs(left) < half)
        pallet_along[here], pallet_left[here] = along[here], left[here]

    index, first = np.arange(length.max() // _SPOT_SPACING), end_half[back] + PEDESTRIAN_RADIUS
    spots = first[:, None] + index * _SPOT_SPACING
    free = spots < (length - end_half - PEDESTRIAN_RADIUS)[:, None]
    free &= abs(spots - pallet_along[:, None]) > PALLET_HALF_LENGTH + _SPOT_SPACING
    lane, number = np.nonzero(free[: len(aisles)])
    forward, spot = number % 2 == 1, spots[lane, number]  # alternate spots face opposite ways
    tables |= {
        "reach": half - PEDESTRIAN_RADIUS - RACK_GAP,
        "end_reach": end_half - PEDESTRIAN_RADIUS - RACK_GAP,
        "spot_lane": np.where(forward, lane, back[lane]),
        "spot_along": np.where(forward, spot, length[lane] - spot),
    }
    return as_lanes(tables)


def parking_lanes(poses: np.ndarray) -> Lanes:
    """Return a lane that ends at each of `poses` [n, 3].

    Each lane leads only to itself, so a forklift on it stays parked.
    """
    ends, heading = poses[:, :2], poses[:, 2]
    starts, own = ends - np.stack([np.cos(heading), np.sin(heading)], -1), np.arange(len(poses))
    both_ways = connect(np.concatenate([starts, ends]), np.stack([own, own + len(own)], -1))
    tables = {name: table[: len(own)] for name, table in both_ways.items()}
    # These lanes belong to no junction, so a parked forklift reserves none.
    nowhere = np.full_like(own, -1)
    return as_lanes(
        tables | {"start": nowhere, "end": nowhere, "exits": own[:, None], "arrival": own}
    )


def join_lanes(networks: Sequence[Lanes]) -> tuple[Lanes, dict[str, Any]]:
    """Join many floors' lanes into one network, and return each floor's `junctions` and `spots`."""

    def spans(field: str) -> tuple[np.ndarray, np.ndarray]:
        counts = np.array([len(getattr(each, field)) for each in networks], np.int32)
        return counts.cumsum(dtype=np.int32) - counts, counts

    def joined(field: str) -> np.ndarray:
        parts = [getattr(each, field) for each in networks]
        if field == "exits":
            ways = max(part.shape[1] for part in parts)
            parts = [
                x if x.shape[1] == ways else x[:, np.arange(ways).clip(max=x.shape[1] - 1)]
                for x in parts
            ]
        if field in ("exits", "arrival", "spot_lane"):
            parts = [part + first for part, first in zip(parts, spans("x")[0], strict=True)]
        return np.concatenate(parts)

    each = {"junctions": spans("arrival"), "spots": spans("spot_lane")}
    tables: Any = {field: joined(field) for field in Lanes._fields if field not in each}
    return networks[0]._replace(**tables), each
