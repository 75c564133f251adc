"""Choose the connected part of a map that the robot uses, and check its entrances and docks."""

import dataclasses
import math

import numpy as np
from scipy.spatial import KDTree

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.maps.clearance import Clearance
from jaxwh.envs.warehouse.floors.maps.grid import Grid
from jaxwh.envs.warehouse.floors.maps.lattice import Lattice
from jaxwh.envs.warehouse.floors.maps.plan import FREE, Plan

_DOCK_REACH = 0.55  # m from a dock to its node at most; less than the default `dock_radius`
_MIN_SPAN = 2.0  # m; in a smaller region, the robot would start at its dock
# Warn of another region if it has this fraction of the chosen region's area, or this many m^2.
_NOTABLE_SHARE, _NOTABLE_AREA = 0.1, 25.0


@dataclasses.dataclass(frozen=True, eq=False)
class Region:
    """The connected part of a map that the robot drives in."""

    grid: Grid  # with any keep-out zones blocked
    clearance: Clearance
    from_structure: Clearance | None  # without those zones, if there are any
    lattice: Lattice
    known: np.ndarray  # bool [nodes]: not on grey cells
    notes: tuple[str, ...] = ()  # warnings for the user

    def nodes(self, mark: str, points: np.ndarray) -> np.ndarray:
        """Return the nearest node to each marked point [n, 2], or raise if one is unreachable."""
        if not len(points):
            return np.zeros(0, int)
        places, on_line = np.stack(self.grid.frame.to_grid(*points.T), -1), self.lattice.on_line
        # The ordinary nodes come first, so their indices are unchanged.
        nearby = self.lattice.points[~on_line]
        room, (gap, nodes) = self.clearance.at(places), KDTree(nearby).query(places)
        physical = (self.from_structure or self.clearance).at(places)
        shares = np.linspace(0, 1, 128)[:, None, None]  # of the way to the node
        way = self.clearance.at((places + shares * (nearby[nodes] - places)).reshape(-1, 2))
        walled_off, entering = (way.reshape(len(shares), -1) == 0).any(0), mark == "the entrance"
        unreached = (gap > _DOCK_REACH) | walled_off
        in_passage = KDTree(self.lattice.points[on_line]).query(places)[0] < np.minimum(room, gap)
        faults = {
            "is inside a rack or wall, or off the known floor": physical == 0,
            "is in a keep-out zone": room == 0,
            "is in a passage too narrow for the robot to turn in": in_passage
            & (unreached | (entering & (room < self.lattice.fits))),
            "is too near a rack or wall for the robot": (physical < self.lattice.fits) & entering,
            "is too near a keep-out zone for the robot": (room < self.lattice.fits) & entering,
            "is out of the robot's reach": unreached,
        }
        for fault, at in faults.items():
            if at.any():
                x, y = points[at.argmax()]
                raise InputError(f"{mark} at ({x:g}, {y:g}) {fault}")
        return nodes


def choose_region(
    plan: Plan,
    grid: Grid,
    clearance: Clearance,
    lattice: Lattice,
    entrances: np.ndarray,
    from_structure: Clearance | None = None,
) -> Region:
    """Return the connected region of the first entrance, or else the largest one."""
    known = np.ones(len(lattice), bool)
    if plan.grey is not None:
        known = ~plan.grey[_cells_under(plan, grid, lattice)]
    whole = Region(grid, clearance, from_structure, lattice, known)

    def spans(nodes: np.ndarray) -> bool:
        return True in nodes and math.hypot(*np.ptp(lattice.points[nodes], axis=0)) >= _MIN_SPAN

    # Grey cells that count as free can surround a building and outweigh it, so discount them.
    regions = lattice.regions()
    weights = (known + 1e-3) * ~lattice.on_line
    areas = np.bincount(regions, weights, minlength=2) * lattice.spacing**2
    largest, second = np.argsort(-areas, stable=True)[:2]
    kept, notes = regions == largest, list[str]()
    if not spans(kept):
        raise InputError(
            "it has no aisle wide enough for the robot, which turns in a circle "
            f"{2 * lattice.radius:.3g} m across, at {grid.cell:g} m per cell"
        )
    if len(entrances):
        kept = regions == regions[whole.nodes("the entrance", entrances[:1])]
        if not spans(kept):
            raise InputError("no aisle wide enough for the robot leads from the entrance")
    elif areas[second] >= min(_NOTABLE_SHARE * areas[largest], _NOTABLE_AREA):
        x, y = grid.frame.to_map(
            *lattice.points[(lattice.clearance * (regions == second)).argmax()]
        )
        notes.append(
            f"only its largest part, of {areas[largest]:,.0f} square metres, is used; the robot "
            f"has no way to another part of {areas[second]:,.0f} square metres; to drive there "
            f"instead, set entrance={x:.2f},{y:.2f}"
        )
    return dataclasses.replace(
        whole, lattice=lattice.part(kept), known=known[kept], notes=tuple(notes)
    )


def outdoors_note(plan: Plan, grid: Grid, lattice: Lattice) -> tuple[str, ...]:
    """Return a warning if the lattice runs along every edge of an image that has walls in it.

    A map made by SLAM has unknown cells around the building, but a drawn one often has white ones.
    """
    white = plan.cells == FREE if plan.grey is None else (plan.cells == FREE) & ~plan.grey
    edges = white[0], white[-1], white[:, 0], white[:, -1]
    if plan.resolution is None or white.all() or min(edge.mean() for edge in edges) < 0.9:
        return ()
    if (
        np.ptp(lattice.points, axis=0) < grid.extent[1] - 2 * (lattice.fits + lattice.spacing)
    ).any():
        return ()
    return (
        "it is free all round the edge of its image, so goals are sampled there too; if that is "
        "outdoors, paint it grey (205), set an entrance and docks, or give a keepout mask",
    )


def _cells_under(plan: Plan, grid: Grid, lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """The plan's row and column at each node."""
    places = plan.origin.to_grid(*grid.frame.to_map(*lattice.points.T))
    column, row = np.divide(places, grid.cell).astype(int)
    return row, column
