"""Draw a building on a grid of cells, possibly rotated relative to the grid."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

_BORDER = 1.0  # m of blocked cells around the building


class Zone(NamedTuple):
    """A rectangle aligned with the building's axes, in metres.

    If `turned`, its own x axis is the building's y axis, so that the code that fills a zone need
    only handle one orientation.
    """

    left: float
    bottom: float
    right: float
    top: float
    turned: bool = False

    @property
    def length(self) -> float:
        return self.right - self.left

    @property
    def width(self) -> float:
        return self.top - self.bottom

    @property
    def other_way(self) -> "Zone":
        return Zone(self.bottom, self.left, self.top, self.right, not self.turned)

    @property
    def lengthwise(self) -> "Zone":
        """The same zone, with its x axis along the longer side."""
        return self if self.length >= self.width else self.other_way


class Drawing:
    """An occupancy grid that starts solid.

    A cell takes the value of the last shape that covers its centre.
    """

    def __init__(self, whole: Zone, slant: float, cell: float) -> None:
        self.cell, self._cos, self._sin = cell, math.cos(slant), math.sin(slant)
        corners = [self._turn(x, y) for x in whole[0:4:2] for y in whole[1:4:2]]
        self._origin = np.min(corners, 0) - _BORDER
        columns, rows = np.ceil((np.ptp(corners, axis=0) + 2 * _BORDER) / cell).astype(int)
        self.blocked = np.ones((rows, columns), bool)

    def box(
        self,
        zone: Zone,
        centre: tuple[float, float],
        size: tuple[float, float],
        angle: float = 0.0,
        solid: bool = True,
        rounded: bool = False,
    ) -> None:
        """Draw a rectangle, or an ellipse if `rounded`, in the zone's axes.

        Thin shapes are widened enough to show on the grid.
        """
        (x, y), cos, sin = centre, math.cos(angle), math.sin(angle)
        if zone.turned:
            x, y, cos, sin = y, x, sin, cos
        (cos, sin), half = self._turn(cos, sin), np.maximum(size, 1.42 * self.cell) / 2
        middle = (np.array(self._turn(x, y)) - self._origin) / self.cell
        reach = np.abs([[cos, sin], [sin, cos]]) @ half / self.cell + 1
        low = np.maximum(middle - reach, 0).astype(int)
        high = np.clip(middle + reach, low, self.blocked.shape[::-1]).astype(int)
        dx = (np.arange(low[0], high[0]) + 0.5 - middle[0]) * self.cell
        dy = (np.arange(low[1], high[1])[:, None] + 0.5 - middle[1]) * self.cell
        along, across = (dx * cos + dy * sin) / half[0], (dy * cos - dx * sin) / half[1]
        inside = np.hypot(along, across) if rounded else np.maximum(abs(along), abs(across))
        self.blocked[low[1] : high[1], low[0] : high[0]][inside <= 1] = solid

    def fill(self, zone: Zone, solid: bool) -> None:
        centre = (zone.left + zone.right) / 2, (zone.bottom + zone.top) / 2
        self.box(zone, centre, (zone.length, zone.width), solid=solid)

    def roughen(self, share: float, draws: np.random.RandomState) -> None:
        """Thicken the walls at random by a cell or two, as in a map made by SLAM."""
        patches = ndimage.uniform_filter(draws.rand(*self.blocked.shape), 3)
        for level in (share, share / 3):
            self.blocked |= ndimage.binary_dilation(self.blocked) & (
                patches < np.quantile(patches, level)
            )

    def _turn(self, x: float, y: float) -> tuple[float, float]:
        return x * self._cos - y * self._sin, x * self._sin + y * self._cos
