"""Find where on a floor plan the robot can drive, and where the traffic can go."""

from typing import NamedTuple

import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.maps.clearance import Clearance
from jaxwh.envs.warehouse.floors.maps.grid import Grid
from jaxwh.envs.warehouse.floors.maps.keepout import with_keepout
from jaxwh.envs.warehouse.floors.maps.lattice import Lattice, check_area, lay_lattice
from jaxwh.envs.warehouse.floors.maps.passage_routes import with_passages
from jaxwh.envs.warehouse.floors.maps.passages import Outline, find_passages
from jaxwh.envs.warehouse.floors.maps.plan import FREE, Plan
from jaxwh.envs.warehouse.floors.maps.regions import Region, choose_region
from jaxwh.envs.warehouse.geometry import Rect

MAX_OFFSET = 5000.0  # m from the frame's origin, where float32 still resolves half a millimetre


class Space(NamedTuple):
    """The usable parts of a floor plan."""

    plan: Plan
    keepout: Plan | None
    grid: Grid
    barred: Grid | None  # `grid` with the keep-out zones blocked
    region: Region  # where the robot drives
    walkable: Lattice  # where the traffic's lanes may lie
    clearance: Clearance  # the distance from whatever those lanes must avoid
    bounds: Rect
    is_for_shifts: bool = False  # see `lay_networks`

    def for_shifts(self) -> "Space":
        """Return this space for long shifts, in which the traffic too obeys the keep-out zones."""
        walkable = self.region.lattice.without_passages()
        return self._replace(walkable=walkable, clearance=self.region.clearance, is_for_shifts=True)


def find_space(
    plan: Plan,
    cell: float,
    radius: float,
    entrances: np.ndarray,
    keepout: Plan | None,
    outline: Outline,
) -> Space:
    """Find a plan's `Space`, given its `entrances` [n, 2]. See `build_site` for the rest."""
    if not (plan.cells == FREE).any():
        raise InputError("it has no free cell, and so no aisle wide enough for the robot")
    grid, keepout = Grid.of(plan, cell), keepout or plan.mask
    check_area(grid)
    bounds, clearance = _bounds(grid), Clearance(grid)
    everywhere = lay_lattice(grid, clearance, radius)
    barred = None if keepout is None else with_keepout(grid, keepout)
    if barred is None:
        allowed = with_passages(everywhere, find_passages(everywhere, clearance, outline))
        region = choose_region(plan, grid, clearance, allowed, entrances)
        walkable = region.lattice.without_passages()  # traffic would block the passages
    else:
        if barred.blocked.all():
            raise InputError(f"{keepout} covers the whole floor; are its zones black?")
        room = Clearance(barred)
        allowed = lay_lattice(barred, room, radius)
        allowed = with_passages(allowed, find_passages(allowed, room, outline))
        region = choose_region(plan, barred, room, allowed, entrances, clearance)
        # The traffic ignores the keep-out zones.
        walkable = everywhere.joined_to(region.lattice.without_passages())
    return Space(plan, keepout, grid, barred, region, walkable, clearance, bounds)


def _bounds(grid: Grid) -> Rect:
    corner, size = grid.extent
    points = np.array(grid.frame.to_map(*(corner + size * [(0, 0), (0, 1), (1, 0), (1, 1)]).T))
    if (farthest := abs(points).max()) > MAX_OFFSET:
        raise InputError(
            f"its floor reaches {farthest:,.0f} m from the origin of its frame, and the limit is "
            f"{MAX_OFFSET:,.0f} m"
        )
    low, high = points.min(1), points.max(1)
    return Rect(*((low + high) / 2).tolist(), *((high - low) / 2).tolist())
