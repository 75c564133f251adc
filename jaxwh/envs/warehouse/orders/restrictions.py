"""Apply a work file's one-way aisles and speed limits to a lattice, in NumPy."""

import numpy as np

from jaxwh.envs.warehouse.floors.maps.plan import Frame
from jaxwh.envs.warehouse.orders.guidance import Moves
from jaxwh.envs.warehouse.orders.work import OneWay, Work

NO_LIMIT = np.float32(1e6)


def against(aisle: OneWay, moves: Moves, frame: Frame, work: Work) -> np.ndarray:
    """Return bool [moves]: which of the `moves` go the wrong way in an `aisle` of the `work`."""
    start, end = (np.array(frame.to_grid(*point)) for point in (aisle.start, aisle.end))
    length = np.linalg.norm(end - start)
    (cos, sin), (x, y) = (end - start) / length, (moves.lattice.points - start).T
    along, across = x * cos + y * sin, y * cos - x * sin
    inside = (along >= 0) & (along <= length) & (abs(across) <= aisle.width / 2)
    if not inside.any():
        raise work.error(aisle, "the one-way aisle covers no floor that a robot can reach")
    return (inside[moves.start] | inside[moves.end]) & (moves.cos * cos + moves.sin * sin < -0.01)


def speed_limits(work: Work, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return float32 [2, points]: the limits in m/s, and as fractions of the top speed.

    `x` and `y` [points] are in the map's frame. Where there is no limit the entry is `NO_LIMIT`.
    """
    limits = np.full((2, len(x)), NO_LIMIT)
    for zone in work.speed_zones:
        if not (inside := _in_polygon(zone.corners, x, y)).any():
            raise work.error(zone, "the speed limit covers no floor that a robot can reach")
        limits[0, inside] = np.minimum(limits[0, inside], zone.max_speed)
    if mask := work.speed_mask:
        column, row = np.floor(np.divide(mask.origin.to_grid(x, y), mask.resolution)).astype(int)
        rows, columns = mask.limits.shape
        on = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        kind = limits[int(mask.is_fraction)]
        kind[on] = np.minimum(kind[on], mask.limits[row[on], column[on]])
    return limits


def _in_polygon(
    corners: tuple[tuple[float, float], ...], x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """A point is inside if a ray from it crosses an odd number of edges."""
    inside = np.zeros(len(x), bool)
    for (x0, y0), (x1, y1) in zip(corners, corners[1:] + corners[:1], strict=True):
        if y0 != y1:
            inside ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return inside
