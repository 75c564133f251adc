"""Read and check a polygon footprint, and reduce it to the convex outline that is simulated."""

import ast
import itertools
import math
import reprlib
from collections.abc import Sequence
from typing import Any

from jaxwh.core.errors import InputError

MAX_VERTICES = 32
_STRAIGHT = 1e-9  # m^2: the cross product below which three points count as on one line
_LARGEST = 1e6  # m; larger coordinates could overflow before the footprint's size is checked
_FORM = "footprint must be a list of points in metres, as in [[0.4, 0.3], [-0.2, 0], [0.4, -0.3]]"

Point = tuple[float, float]
Points = tuple[Point, ...]


def as_points(footprint: Any) -> Points:
    """Check a polygon.

    Args:
        footprint: its vertices `[[x, y], ...]` in either direction, or that list as text. The first
            vertex may be repeated at the end.

    Returns:
        The vertices, without repetitions.
    """
    try:
        rows = ast.literal_eval(footprint.strip()) if isinstance(footprint, str) else footprint
        points = [(float(x), float(y)) for x, y in map(_not_text, rows)]
    except (SyntaxError, TypeError, ValueError, OverflowError, RecursionError, MemoryError):
        raise InputError(f"{_FORM}, not {reprlib.repr(footprint)}") from None
    if not all(abs(value) < _LARGEST for point in points for value in point):
        raise InputError("each coordinate of the footprint must be a finite number of metres")
    points = [point for point, following in _sides(points) if point != following]
    if not 3 <= len(points) <= MAX_VERTICES:
        raise InputError(
            f"a footprint has from 3 to {MAX_VERTICES} distinct vertices, and this one has "
            f"{len(points):,}"
        )
    if len(convex_hull(points)) < 3:
        raise InputError("the footprint has no area, because its vertices lie on one line")
    for (a, b), (c, d) in itertools.combinations(_sides(points), 2):
        if b != c and d != a and segments_meet(a, b, c, d):
            raise InputError(
                f"the footprint crosses itself: the side from {list(a)} to {list(b)} meets the "
                f"side from {list(c)} to {list(d)}. List the vertices in order around the outline"
            )
    if not contains(convex_hull(points), (0.0, 0.0)):
        raise InputError(
            "the footprint must contain [0, 0], which is the point that the robot turns about"
        )
    return tuple(points)


def convex_hull(points: Sequence[Point]) -> Points:
    """Return the corners of the convex hull of `points`, counter-clockwise (Andrew's algorithm)."""
    hull: list[Point] = []
    for ordered in (sorted(points), sorted(points, reverse=True)):
        chain: list[Point] = []
        for point in ordered:
            while len(chain) > 1 and _cross(chain[-2], chain[-1], point) <= _STRAIGHT:
                chain.pop()
            chain.append(point)
        hull += chain[:-1]
    return tuple(hull)


def contains(hull: Points, point: Point) -> bool:
    """Return whether `point` is inside the convex polygon `hull`, or within 1 mm of its sides."""
    return depth(hull, point) >= -1e-3


def depth(hull: Points, point: Point) -> float:
    """Return how far `point` is inside the convex polygon `hull`, in metres; negative outside."""
    return min(_cross(a, b, point) / math.dist(a, b) for a, b in _sides(hull))


def least_width(hull: Points) -> float:
    """Return the width of the convex polygon `hull` in its narrowest direction, in metres."""
    return min(max(_cross(a, b, c) for c in hull) / math.dist(a, b) for a, b in _sides(hull))


def _not_text(row: Any) -> Any:
    if isinstance(row, str):  # a two-character string would otherwise unpack as a point
        raise TypeError
    return row


def _sides(points: Sequence[Point]) -> list[tuple[Point, Point]]:
    return list(itertools.pairwise([*points, *points[:1]]))


def _cross(a: Point, b: Point, c: Point) -> float:
    """Twice the area of the triangle, which is positive if `c` is to the left of `a` to `b`."""
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def segments_meet(a: Point, b: Point, c: Point, d: Point) -> bool:
    """Whether the segment from `a` to `b` crosses the segment from `c` to `d`."""
    return _cross(a, b, c) * _cross(a, b, d) < 0 and _cross(c, d, a) * _cross(c, d, b) < 0
