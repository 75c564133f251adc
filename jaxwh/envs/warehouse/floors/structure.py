"""The static structure of a floor: its walls and racks."""

import dataclasses
import functools
from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

from jaxwh.core.fusion import compute_once
from jaxwh.envs.warehouse.geometry import (
    FAR,
    Body,
    Disc,
    OrientedBox,
    Polygon,
    Ray,
    Rect,
    Scalar,
    greater,
    lesser,
    reciprocal,
    squared_gap,
    touches_any,
)


class Structure(Protocol):
    """The simulator's queries on walls and racks, implemented with rectangles or with a grid."""

    @property
    def casts_by_search(self) -> bool:
        """Whether `cast` runs a loop, in which case it is fastest with all rays in one call."""

    def cast(self, ray: Ray, limit: Scalar = FAR) -> Array:
        """Return the t at which a ray from the free floor first hits a rack or wall.

        If that is beyond `limit`, the result may be any t beyond `limit`.
        """

    def cast_by_kind(self, ray: Ray) -> tuple[Array, Array]:
        """Like `cast`, but separately for the walls, which are taller, and for the racks."""

    def touches(self, body: Body) -> tuple[Array, Array]:
        """Whether the body touches a wall, and whether it touches a rack."""


@dataclasses.dataclass(frozen=True)
class Hall:
    """A `Structure`: rectangular racks within four walls."""

    walls: Rect
    racks: tuple[Rect, ...]

    @property
    def casts_by_search(self) -> bool:
        return False

    def cast(self, ray: Ray, limit: Scalar = FAR) -> Array:
        return lesser(*self.cast_by_kind(ray))

    def cast_by_kind(self, ray: Ray) -> tuple[Array, Array]:
        nearest = functools.reduce(lesser, (rack.cast(ray) for rack in self.racks))
        return self.walls.span(ray)[1], nearest

    def touches(self, body: Body) -> tuple[Array, Array]:
        return ~self.walls.holds(body), touches_any(self.racks, body)


class Band(NamedTuple):
    """An interval on one axis."""

    middle: Scalar
    half: Scalar

    def span(self, start: Array, per: Array) -> tuple[Array, Array]:
        """Return the t at which a ray enters and leaves. `per` is 1 / its speed on this axis."""
        middle, half = (self.middle - start) * per, self.half * jnp.abs(per)
        return middle - half, middle + half


class RackGrid(NamedTuple):
    """A `Structure` with four walls, and a rack wherever one of `bays` crosses one of `rows`.

    A ray is tested once against each band, and each rack then costs three instructions. That saves
    5% of a lidar step.
    """

    walls: Rect
    bays: tuple[Band, ...]  # along the rows
    rows: tuple[Band, ...]
    upright: Scalar  # nonzero if the rows run along y, and not along x

    @property
    def racks(self) -> tuple[Rect, ...]:
        """The racks as rectangles. The grid must not be traced."""
        pairs = [(a, b)[:: -1 if self.upright else 1] for a in self.bays for b in self.rows]
        return tuple(Rect(x.middle, y.middle, x.half, y.half) for x, y in pairs)

    @property
    def casts_by_search(self) -> bool:
        return False

    def cast(self, ray: Ray, limit: Scalar = FAR) -> Array:
        return lesser(*self.cast_by_kind(ray))

    def cast_by_kind(self, ray: Ray) -> tuple[Array, Array]:
        u, v = self._turn(ray.x, ray.y)
        per_u, per_v = self._turn(reciprocal(ray.dx), reciprocal(ray.dy))
        rows, never = [row.span(v, per_v) for row in self.rows], jnp.float32(FAR)
        nearest = never
        for bay in self.bays:
            enter, leave = bay.span(u, per_u)
            enter, first = greater(enter, 0.0), never
            # Find the first row that the ray has not yet left when it enters the bay.
            for row_enter, row_leave in rows:
                first = lesser(first, jnp.where(row_leave >= enter, row_enter, FAR))
            first = greater(first, enter)
            nearest = lesser(nearest, jnp.where(first <= leave, first, FAR))
        return self.walls.span(ray)[1], nearest

    def touches(self, body: Body) -> tuple[Array, Array]:
        wall = ~self.walls.holds(body)
        if isinstance(body, Disc):
            return wall, squared_gap(*self.gaps(body.x, body.y)) <= body.radius**2
        racks = (Rect(u.middle, v.middle, u.half, v.half) for u in self.bays for v in self.rows)
        # Swapping a polygon's axes would mirror it, so swap the racks' axes instead.
        if isinstance(body, Polygon):
            turned = (Rect(*self._turn(*rack[:2]), *self._turn(*rack[2:])) for rack in racks)
            return wall, touches_any(turned, body)
        pose = *self._turn(body.x, body.y), *self._turn(body.cos, body.sin)
        return wall, touches_any(racks, OrientedBox(*compute_once(pose), *body[4:]))

    def gaps(self, x: Scalar, y: Scalar) -> tuple[Array, Array]:
        """Return a point's distances from the nearest bay and row, which are negative inside."""
        along, across = (
            functools.reduce(lesser, (jnp.abs(at - band.middle) - band.half for band in bands))
            for at, bands in zip(self._turn(x, y), (self.bays, self.rows), strict=True)
        )
        return along, across

    def grown(self, by: Scalar) -> "RackGrid":
        """Return the grid with every rack grown by `by` on every side."""
        bays, rows = (tuple(Band(m, h + by) for m, h in x) for x in (self.bays, self.rows))
        return self._replace(bays=bays, rows=rows)

    def padded(self, bays: int, rows: int) -> "RackGrid":
        """The same racks, with bands repeated up to these counts."""
        return self._replace(bays=(self.bays * bays)[:bays], rows=(self.rows * rows)[:rows])

    def _turn(self, x: Scalar, y: Scalar) -> tuple[Array, Array]:
        return jnp.where(self.upright != 0, y, x), jnp.where(self.upright != 0, x, y)


def in_sight(
    structure: Structure, x: Array, y: Array, target_x: Array, target_y: Array, asked: Scalar = True
) -> Array:
    """Return whether no rack or wall stands between two points, or False where not `asked`."""
    ray = Ray(x, y, target_x - x, target_y - y)
    return asked & (structure.cast(ray, jnp.asarray(asked, jnp.float32)) >= 1)
