"""A floor plan, as read from its file."""

import dataclasses
import functools
import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.maps.listing import MASK_FOLDER

FREE, OCCUPIED, UNKNOWN = 0, 100, -1  # as in a ROS OccupancyGrid

MAX_SIDE = 16_000  # cells; a ray's position in the grid has 14 bits for each axis
MAX_CELLS = 80_000_000
MIN_CELL, MAX_CELL = 0.001, 100.0  # m

Point = tuple[float, float]


class Frame(NamedTuple):
    """A grid's pose in the map's frame: its lower left corner, and its rotation about that."""

    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0

    def to_map(self, u: Any, v: Any) -> tuple[Any, Any]:
        """Convert metres along the grid's rows (`u`) and columns (`v`) to the map's frame."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return self.x + u * cos - v * sin, self.y + u * sin + v * cos

    def to_grid(self, x: Any, y: Any) -> tuple[Any, Any]:
        return self.turned(x - self.x, y - self.y)

    def turned(self, dx: Any, dy: Any) -> tuple[Any, Any]:
        """`to_grid` for a direction."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return (dx * cos + dy * sin, dy * cos - dx * sin) if self.yaw else (dx, dy)


class TracedFrame(NamedTuple):
    """A `Frame` whose numbers may be traced."""

    x: Any
    y: Any
    cos: Any
    sin: Any

    @classmethod
    def of(cls, frame: Frame) -> "TracedFrame":
        return cls(frame.x, frame.y, math.cos(frame.yaw), math.sin(frame.yaw))

    def to_grid(self, x: Any, y: Any) -> tuple[Any, Any]:
        return self.turned(x - self.x, y - self.y)

    def turned(self, dx: Any, dy: Any) -> tuple[Any, Any]:
        return dx * self.cos + dy * self.sin, dy * self.cos - dx * self.sin


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """A floor plan.

    Two plans are equal if they show the same floor with the same keep-out mask, whatever files they
    came from.
    """

    cells: np.ndarray  # int8 [rows, columns] of FREE, OCCUPIED or UNKNOWN; row 0 is the lowest
    resolution: float | None = None  # metres per cell, or None if the format has no scale
    origin: Frame = dataclasses.field(default_factory=Frame)
    grey: np.ndarray | None = None  # bool, like `cells`: free, but in the grey that means unknown
    entrance: tuple[Point, ...] = ()  # the centres of the cells marked as entrances, in cells
    docks: tuple[Point, ...] = ()
    name: str = ""  # for messages
    files: Mapping[str, bytes] = dataclasses.field(default_factory=dict)  # a copy, by file name
    mask: "Plan | None" = None  # the keep-out mask that was found with it in a folder

    @property
    def entry(self) -> str:
        """The name in `files` to open the copy by. With a mask it is "", meaning the folder."""
        return next(iter(self.files)) if self.mask is None else ""

    def with_mask(self, mask: "Plan | None") -> "Plan":
        """Attach a keep-out mask to the plan, in place of any that it has.

        Args:
            mask: the mask, or None to remove it.

        Returns:
            A plan whose `files` include those of the mask.
        """
        if mask is self.mask:
            return self
        prefix = f"{MASK_FOLDER}/"
        files = {name: x for name, x in self.files.items() if not name.startswith(prefix)}
        files |= {prefix + name: x for name, x in mask.files.items()} if mask else {}
        return dataclasses.replace(self, mask=mask and self.align(mask), files=files)

    def align(self, mask: "Plan") -> "Plan":
        """Place a keep-out mask on this plan.

        Args:
            mask: the mask. If its format has no resolution, it must have this plan's shape.

        Returns:
            The mask, with this plan's origin if it has none of its own.
        """
        if mask.resolution is not None:
            return mask
        if mask.cells.shape != self.cells.shape:
            raise InputError(f"{mask.name}: a mask with no resolution must be the size of its map")
        return dataclasses.replace(mask, origin=self.origin)

    @functools.cached_property
    def sha256(self) -> str:
        """A digest of the floor and its mask. Run folders record it, so it must never change."""
        if self.mask is None:
            return self.floor_sha256
        return hashlib.sha256((self.floor_sha256 + self.mask.sha256).encode()).hexdigest()

    @functools.cached_property
    def floor_sha256(self) -> str:
        """A digest of the floor alone."""
        facts = [self.cells.shape, self.resolution, self.origin, self.entrance, self.docks]
        digest = hashlib.sha256(json.dumps(facts, default=float).encode())
        for grid in (self.cells, self.grey):
            digest.update(b"" if grid is None else np.ascontiguousarray(grid).data)
        return digest.hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self.sha256 == other.sha256

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __repr__(self) -> str:
        return f"Plan({self.name!r})"

    def __str__(self) -> str:
        return self.name


def check_size(columns: int, rows: int) -> None:
    """Raise `InputError` if a grid of this many `columns` and `rows` is too large to simulate."""
    if max(columns, rows) > MAX_SIDE or columns * rows > MAX_CELLS:
        raise InputError(
            f"it is {columns:,} x {rows:,} cells, and the limit is {MAX_SIDE:,} on a side and "
            f"{MAX_CELLS:,} in all"
        )
