"""The shapes that the lidar, lines of sight and collision tests all use.

Each shape answers two queries, elementwise over arrays that broadcast: how far along a ray it is
first hit (`cast`), and whether a body touches it (`touches`). Loops over objects are plain Python,
so that XLA fuses them into one chain of arithmetic that stays in registers. A reduction over an
axis of objects would make a lidar step 15% slower on a CPU.
"""

import functools
import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

FAR = 1e9  # what a ray that misses returns

Scalar = Any  # a float or an array of them


class Ray(NamedTuple):
    """The points (x, y) + t (dx, dy) for t >= 0, in the map's frame.

    The fields broadcast against each other, so one `Ray` can hold many. With a unit direction, t is
    in metres.

    Attributes:
        x: the x of the origin, in metres.
        y: the y of the origin, in metres.
        dx: the x component of the direction.
        dy: the y component of the direction.
    """

    x: Array
    y: Array
    dx: Array
    dy: Array


def lesser(a: Scalar, b: Scalar) -> Array:
    """`jnp.minimum` in one instruction, without the extra ones that propagate NaNs."""
    return jnp.where(a < b, a, b)


def greater(a: Scalar, b: Scalar) -> Array:
    """`jnp.maximum` in one instruction, without the extra ones that propagate NaNs."""
    return jnp.where(a > b, a, b)


def into_frame(dx: Scalar, dy: Scalar, cos: Scalar, sin: Scalar) -> tuple[Array, Array]:
    """Return a vector's components along the direction (cos, sin) and to its left."""
    return dx * cos + dy * sin, dy * cos - dx * sin


class Disc(NamedTuple):
    """A disc, by its centre and radius."""

    x: Scalar
    y: Scalar
    radius: Scalar

    def cast(self, ray: Ray) -> Array:
        """Return the distance to the disc along a ray with a unit direction, or `FAR`."""
        # Use the offset across the ray, since |centre|^2 - along^2 cancels badly in float32.
        along, across = into_frame(self.x - ray.x, self.y - ray.y, ray.dx, ray.dy)
        square = self.radius**2 - across * across
        half_chord = jnp.sqrt(greater(square, 0.0))
        return jnp.where((square >= 0) & (along + half_chord >= 0), along - half_chord, FAR)

    def touches(self, body: "Body") -> Array:
        if not isinstance(body, Disc):
            return body.touches(self)
        return (body.x - self.x) ** 2 + (body.y - self.y) ** 2 <= (self.radius + body.radius) ** 2

    def extents(self, cos: Scalar = 1.0, sin: Scalar = 0.0) -> tuple[Scalar, Scalar]:
        """Return the half-extents along the direction (cos, sin) and perpendicular to it."""
        return self.radius, self.radius

    def gap(self, x: Scalar, y: Scalar) -> Array:
        """Return the distance from a point to the outline, which is negative inside."""
        return jnp.sqrt((x - self.x) ** 2 + (y - self.y) ** 2) - self.radius

    def grown(self, by: Scalar) -> "Disc":
        return self._replace(radius=self.radius + by)


class Rect(NamedTuple):
    """An axis-aligned rectangle, given by its centre and half its side lengths."""

    x: Scalar
    y: Scalar
    half_x: Scalar
    half_y: Scalar

    def span(self, ray: Ray) -> tuple[Array, Array]:
        """Return the t at which the ray's line enters and leaves; enter > leave is a miss.

        This is the slab test.
        """
        per_x, per_y = reciprocal(ray.dx), reciprocal(ray.dy)
        mid_x, mid_y = (self.x - ray.x) * per_x, (self.y - ray.y) * per_y
        half_x, half_y = self.half_x * jnp.abs(per_x), self.half_y * jnp.abs(per_y)
        return greater(mid_x - half_x, mid_y - half_y), lesser(mid_x + half_x, mid_y + half_y)

    def cast(self, ray: Ray) -> Array:
        enter, leave = self.span(ray)
        return jnp.where(greater(enter, 0.0) <= leave, enter, FAR)

    def touches(self, body: "Body") -> Array:
        if not isinstance(body, Disc):
            return body.touches(OrientedBox(self.x, self.y, 1.0, 0.0, self.half_x, self.half_y))
        return self.squared_distance(body.x, body.y) <= body.radius**2

    def squared_distance(self, x: Scalar, y: Scalar) -> Array:
        return squared_gap(*self.gaps(x, y))

    def gaps(self, x: Scalar, y: Scalar) -> tuple[Array, Array]:
        """Return how far a point lies outside the rectangle along x and y; negative inside."""
        return jnp.abs(x - self.x) - self.half_x, jnp.abs(y - self.y) - self.half_y

    def grown(self, by: Scalar) -> "Rect":
        return Rect(self.x, self.y, self.half_x + by, self.half_y + by)

    def holds(self, body: "Body") -> Array:
        """Whether the body is inside, and clear of every side."""
        body = symmetric(body)
        half_x, half_y = body.extents()
        inside = jnp.abs(body.x - self.x) + half_x < self.half_x
        return inside & (jnp.abs(body.y - self.y) + half_y < self.half_y)


class OrientedBox(NamedTuple):
    """A rectangle whose length lies along the direction (cos, sin)."""

    x: Scalar
    y: Scalar
    cos: Scalar
    sin: Scalar
    half_length: Scalar
    half_width: Scalar

    def cast(self, ray: Ray) -> Array:
        direction = into_frame(ray.dx, ray.dy, self.cos, self.sin)
        return self._upright().cast(Ray(*self.locate(ray.x, ray.y), *direction))

    def touches(self, body: "Body") -> Array:
        if isinstance(body, OrientedBox):  # the separating axis test
            return self._overlaps(body) & body._overlaps(self)
        if isinstance(body, Polygon):
            return body.touches(self)
        return self.squared_distance(body.x, body.y) <= body.radius**2

    def extents(self, cos: Scalar = 1.0, sin: Scalar = 0.0) -> tuple[Scalar, Scalar]:
        """Return the half-extents along the direction (cos, sin) and perpendicular to it."""
        lengthwise, crosswise = map(jnp.abs, into_frame(self.cos, self.sin, cos, sin))
        return (
            lengthwise * self.half_length + crosswise * self.half_width,
            crosswise * self.half_length + lengthwise * self.half_width,
        )

    def gap(self, x: Scalar, y: Scalar) -> Array:
        """Return the distance from a point to the outline, which is negative inside."""
        gaps = self._upright().gaps(*self.locate(x, y))
        return jnp.sqrt(squared_gap(*gaps)) + lesser(greater(*gaps), 0.0)

    def grown(self, by: Scalar) -> "OrientedBox":
        return self._replace(half_length=self.half_length + by, half_width=self.half_width + by)

    def corners(self) -> list[tuple[Array, Array]]:
        """Return the four corners, in order around the outline."""
        offsets = [
            into_frame(ahead * self.half_length, left * self.half_width, self.cos, -self.sin)
            for ahead, left in ((1, 1), (-1, 1), (-1, -1), (1, -1))
        ]
        return [(self.x + dx, self.y + dy) for dx, dy in offsets]

    @property
    def reach(self) -> float:
        """The distance from the centre to a corner. The size must not be traced."""
        return math.hypot(self.half_length, self.half_width)

    def squared_distance(self, x: Scalar, y: Scalar) -> Array:
        return self._upright().squared_distance(*self.locate(x, y))

    def locate(self, x: Scalar, y: Scalar) -> tuple[Array, Array]:
        """How far a point is ahead of the centre, and to its left."""
        return into_frame(x - self.x, y - self.y, self.cos, self.sin)

    def _upright(self) -> Rect:
        return Rect(0.0, 0.0, self.half_length, self.half_width)

    def _overlaps(self, other: "OrientedBox") -> Array:
        """Whether the two boxes overlap when projected onto each of this box's axes."""
        gap_ahead, gap_aside = self._upright().gaps(*self.locate(other.x, other.y))
        along, across = other.extents(self.cos, self.sin)
        return (gap_ahead <= along) & (gap_aside <= across)


class _Side(NamedTuple):
    """A side of a polygon, in the frame whose first axis is the side's outward normal."""

    cos: Scalar  # of that normal, in the polygon's frame
    sin: Scalar
    offset: Scalar  # the side's position along the normal
    start: Scalar  # the positions of its ends, perpendicular to the normal
    end: Scalar

    def beyond(self, x: Scalar, y: Scalar) -> Array:
        """How far a point lies outside the side's line; negative on the polygon's side of it."""
        return x * self.cos + y * self.sin - self.offset

    def past_ends(self, x: Scalar, y: Scalar) -> Array:
        """Return a point's signed distance past the side's nearer end, or 0 between the ends."""
        along = y * self.cos - x * self.sin
        return along - lesser(greater(along, self.start), self.end)


class Polygon(NamedTuple):
    """A convex polygon, whose own frame is at (x, y) and points along (cos, sin).

    Attributes:
        vertices: pairs (ahead, left) in its own frame, counter-clockwise. Each coordinate may be a
            traced array that broadcasts against x. A vertex may be repeated, so polygons with
            different numbers of corners can share one compiled program.
        reach: an upper bound on the distance from (x, y) to any vertex. It is never traced, because
            it sets how many rows of a map are searched for contact.
    """

    x: Scalar
    y: Scalar
    cos: Scalar
    sin: Scalar
    vertices: tuple[tuple[Scalar, Scalar], ...]
    reach: float

    def cast(self, ray: Ray) -> Array:
        """Clip the ray against each side's half-plane (Cyrus and Beck, 1978)."""
        x, y = self.locate(ray.x, ray.y)
        dx, dy = into_frame(ray.dx, ray.dy, self.cos, self.sin)
        enter: Scalar = -FAR
        leave: Scalar = FAR
        for side in self._sides():
            per = reciprocal(dx * side.cos + dy * side.sin)
            crossing = -side.beyond(x, y) * per
            enter = greater(enter, jnp.where(per < 0, crossing, -FAR))
            leave = lesser(leave, jnp.where(per < 0, FAR, crossing))
        return jnp.where(greater(enter, 0.0) <= leave, enter, FAR)

    def touches(self, body: "Body") -> Array:
        if isinstance(body, Disc):
            return self.gap(body.x, body.y) <= body.radius
        if isinstance(body, Polygon):  # the separating axis test
            return self._overlaps(body) & body._overlaps(self)
        x, y = self.locate(body.x, body.y)
        box = OrientedBox(x, y, *into_frame(body.cos, body.sin, self.cos, self.sin), *body[4:])
        touching = body._overlaps(self.bounds(body.cos, body.sin))
        for side in self._sides():
            touching &= side.beyond(x, y) <= box.extents(side.cos, side.sin)[0]
        return touching

    def bounds(self, cos: Scalar = 1.0, sin: Scalar = 0.0) -> OrientedBox:
        """Return the polygon's smallest bounding box whose length lies along (cos, sin)."""
        (back, front), (right, left) = self._spans(cos, sin)
        dx, dy = into_frame((front + back) / 2, (left + right) / 2, cos, -sin)
        halves = (front - back) / 2, (left - right) / 2
        return OrientedBox(self.x + dx, self.y + dy, cos, sin, *halves)

    def extents(self, cos: Scalar = 1.0, sin: Scalar = 0.0) -> tuple[Scalar, Scalar]:
        """Return the largest extents from (x, y), along ±(cos, sin) and perpendicular to it."""
        along, across = (greater(high, -low) for low, high in self._spans(cos, sin))
        return along, across

    def gap(self, x: Scalar, y: Scalar) -> Array:
        """Return the distance from a point to the outline, which is negative inside."""
        x, y = self.locate(x, y)
        gaps = [(side.beyond(x, y), side.past_ends(x, y)) for side in self._sides()]
        depth = functools.reduce(greater, (beyond for beyond, _ in gaps))
        square = functools.reduce(lesser, (a * a + b * b for a, b in gaps))
        return jnp.where(depth > 0, jnp.sqrt(square), depth)

    def way_from(self, x: Scalar, y: Scalar) -> tuple[Array, Array]:
        """Return the offset from a point to the polygon's nearest point, which is zero inside."""
        x, y = self.locate(x, y)
        least: Scalar = FAR
        ahead = left = jnp.zeros_like(x)
        for side in self._sides():
            beyond, past = side.beyond(x, y), side.past_ends(x, y)
            square = jnp.where(beyond > 0, beyond * beyond + past * past, FAR)
            dx, dy = into_frame(-beyond, -past, side.cos, -side.sin)
            ahead, left = jnp.where(square < least, dx, ahead), jnp.where(square < least, dy, left)
            least = lesser(square, least)
        return into_frame(ahead, left, self.cos, -self.sin)

    def corners(self) -> list[tuple[Array, Array]]:
        """Return the vertices in the map's frame."""
        offsets = [into_frame(*vertex, self.cos, -self.sin) for vertex in self.vertices]
        return [(self.x + dx, self.y + dy) for dx, dy in offsets]

    def locate(self, x: Scalar, y: Scalar) -> tuple[Array, Array]:
        """Return a point in the polygon's own frame."""
        return into_frame(x - self.x, y - self.y, self.cos, self.sin)

    def _sides(self) -> list[_Side]:
        # Only Python's operators are used, so that fixed vertices give plain numbers.
        sides = []
        for (x, y), (next_x, next_y) in itertools.pairwise([*self.vertices, self.vertices[0]]):
            square = (next_x - x) ** 2 + (next_y - y) ** 2
            repeated = square < 1e-12  # such a side is moved far out, where it has no effect
            length = (square + repeated) ** 0.5
            cos, sin = (next_y - y) / length, (x - next_x) / length
            offset, start = into_frame(x, y, cos, sin)
            sides.append(_Side(cos, sin, offset + FAR * repeated, start, start + length))
        return sides

    def _spans(self, cos: Scalar, sin: Scalar) -> list[tuple[Array, Array]]:
        """The least and the greatest offset of a vertex along (cos, sin), and to its left."""
        direction = into_frame(cos, sin, self.cos, self.sin)
        offsets = zip(*(into_frame(*vertex, *direction) for vertex in self.vertices), strict=True)
        return [(functools.reduce(lesser, x), functools.reduce(greater, x)) for x in offsets]

    def _overlaps(self, other: "Polygon") -> Array:
        """Whether no side of this polygon has all of `other` outside it."""
        # Use arrays, because unrolling every pair of a side and a vertex compiles too slowly.
        x, y = _stacked([self.locate(*corner) for corner in other.corners()])
        sides = _Side(*(field[..., None] for field in _stacked(self._sides())))
        return (sides.beyond(x[..., None, :], y[..., None, :]) <= 0).any(-1).all(-1)


Body = Disc | OrientedBox | Polygon  # the shapes that a robot's footprint can have


def symmetric(body: Body, cos: Scalar = 1.0, sin: Scalar = 0.0) -> Disc | OrientedBox:
    """Return a centrally symmetric shape that spans the same as `body` along (cos, sin)."""
    return body.bounds(cos, sin) if isinstance(body, Polygon) else body


def separation(body: OrientedBox | Polygon, other: Body) -> Array:
    """Return the distance between the outlines of `body` and `other`, or 0 if they touch."""
    if isinstance(other, Disc):
        return greater(body.gap(other.x, other.y) - other.radius, 0.0)
    gaps = []
    for shape, cornered in ((body, other), (other, body)):
        gaps.append(as_column(shape).gap(*_stacked(cornered.corners())).min(-1))
    return jnp.where(body.touches(other), 0.0, lesser(*gaps))


def cast_all(shapes: Iterable[Any], ray: Ray, limit: Scalar) -> Array:
    """The t at which a ray first meets any of `shapes`, at most `limit`."""
    for shape in shapes:
        limit = lesser(limit, shape.cast(ray))
    return limit


def touches_any(shapes: Iterable[Any], body: Body) -> Array:
    """Return whether `body` touches any of `shapes`, which are all of one kind."""
    if isinstance(body, Polygon) and (shapes := list(shapes)):  # too much code to unroll
        return type(shapes[0])(*_stacked(shapes)).touches(as_column(body)).any(-1)
    touched = jnp.zeros(jnp.shape(body.x), bool)
    for shape in shapes:
        touched |= shape.touches(body)
    return touched


def squared_gap(gap_x: Array, gap_y: Array) -> Array:
    """Return the squared distance to a rectangle, given a point's gaps along its two axes."""
    gap_x, gap_y = greater(gap_x, 0.0), greater(gap_y, 0.0)
    return gap_x * gap_x + gap_y * gap_y


def reciprocal(value: Array) -> Array:
    """Return `1 / value`, kept finite at zero."""
    # For an axis-aligned ray, an infinity would make the slab test NaN.
    return 1 / jnp.where(jnp.abs(value) < 1e-12, 1e-12, value)


def _stacked(rows: Iterable[Iterable[Scalar]]) -> list[Array]:
    """Each column of `rows` as one array, with the rows along a new last axis."""
    return [jnp.stack(jnp.broadcast_arrays(*column), -1) for column in zip(*rows, strict=True)]


def as_column(shapes: Any) -> Any:
    """Add a trailing axis to the shapes' arrays, so that they broadcast against other shapes."""
    return jax.tree.map(lambda field: field[..., None] if jnp.ndim(field) else field, shapes)
