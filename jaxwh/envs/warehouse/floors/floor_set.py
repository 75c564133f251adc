"""Many floors as tables that all environments share. A state holds only its floor's index."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.errors import InputError
from jaxwh.core.fusion import VECTOR_LANES
from jaxwh.envs.warehouse.floors import corners
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.floors.generator import AISLE, MAX_BAYS, MAX_PALLETS, MAX_ROWS
from jaxwh.envs.warehouse.floors.lanes import join_lanes, lookup
from jaxwh.envs.warehouse.floors.routes import MARGIN, Routes
from jaxwh.envs.warehouse.geometry import Rect
from jaxwh.envs.warehouse.types import PALLET_HALF_LENGTH, PALLET_HALF_WIDTH

HALL_TRAFFIC = {"num_pedestrians": 8, "num_forklifts": 2}

_NO_PALLET = Rect(-100.0, -100.0, PALLET_HALF_LENGTH, PALLET_HALF_WIDTH)  # outside every hall


class FloorSet:
    """A sequence of floors.

    If there are several, each must have a `RackGrid` structure. Several maps need a `SiteSet`.
    """

    has_many_docks = False

    def __init__(self, floors: Sequence[Floor], names: Sequence[str] = ()) -> None:
        self._floors = tuple(floors)
        self.names = tuple(names)  # empty if the floors have no names

    def __len__(self) -> int:
        return len(self._floors)

    def __getitem__(self, layout: Any) -> Floor:
        return self._floors[layout]

    def __iter__(self) -> Iterator[Floor]:
        return iter(self._floors)

    def __repr__(self) -> str:
        return f"<{len(self):,} floors>"

    @functools.cached_property
    def diagonal(self) -> float:
        """The diagonal of the largest floor, in metres."""
        return max(2 * math.hypot(*floor.bounds[2:]) for floor in self._floors)

    @functools.cached_property
    def most_traffic(self) -> dict[str, int]:
        """The largest `num_pedestrians` and `num_forklifts` that every floor has room for."""
        each = [floor.most_traffic for floor in self._floors]
        return {name: min(room[name] for room in each) for name in each[0]}

    @property
    def has_keepout(self) -> bool:
        """Whether any of the floors has a keep-out mask."""
        return any(floor.barred is not None for floor in self._floors)

    @property
    def usual_traffic(self) -> dict[str, int]:
        """The default `num_pedestrians` and `num_forklifts`."""
        return getattr(self[0], "usual_traffic", HALL_TRAFFIC)

    def draw(self, uniform: Array, weights: Any = None) -> Array:
        """Map a sample from [0, 1) to a floor's index, uniformly or in proportion to `weights`."""
        if weights is None:
            return (uniform * len(self)).astype(jnp.int32)
        ends = jnp.cumsum(jnp.asarray(weights, jnp.float32))
        if ends.shape != (len(self),):
            raise InputError(f"layout_weights needs {len(self):,} numbers, one for each floor")
        return ((ends <= uniform * ends[-1]) & (ends < ends[-1])).sum(dtype=jnp.int32)

    def at(self, layout: Array) -> Floor:
        """Return the floor with a traced index. Its lanes are numbered across the whole set."""
        if len(self) == 1:
            return self[0]  # its fields are constants, which XLA folds into the code
        treedef, table = self._shapes
        # Look up one column at a time. Fields sliced from rows would be strided, and would not
        # vectorise.
        structure, entrance, pallets = treedef.unflatten([lookup(x, layout) for x in table.T])
        lanes, spans = self._lanes
        lanes = lanes._replace(**{k: tuple(lookup(x, layout) for x in spans[k]) for k in spans})
        docks = lookup(self._docks, layout)
        fields = structure.walls, structure, entrance, docks, lanes, pallets, self, layout
        radius, avoid = self[0].radius, self[0].routes_avoid_pallets
        return _Chosen(*fields, radius=radius, routes_avoid_pallets=avoid)

    @functools.cached_property
    def _shapes(self) -> tuple[Any, np.ndarray]:
        """The tree structure, and one float32 row per floor for its racks, entrance and pallets."""

        def padded(floor: Any) -> Any:
            # Pad by repeating, so that a floor's pallets all have one size, which XLA looks up
            # once.
            pallets = ((floor.pallets or (_NO_PALLET,)) * MAX_PALLETS)[:MAX_PALLETS]
            return floor.structure.padded(*self._most_bands), floor.entrance, pallets

        rows = [jax.tree.leaves(padded(floor)) for floor in self._floors]
        return jax.tree.structure(padded(self[0])), np.array(rows, np.float32)

    @functools.cached_property
    def _most_bands(self) -> tuple[int, int]:
        """The numbers of bays and of rows that every floor is padded to."""
        grids: list[Any] = [floor.structure for floor in self._floors]
        bays = max(MAX_BAYS, *(len(grid.bays) for grid in grids))
        return bays, max(MAX_ROWS, *(len(grid.rows) for grid in grids))

    @functools.cached_property
    def _docks(self) -> np.ndarray:
        return np.stack([floor.docks for floor in self._floors])

    @functools.cached_property
    def _lanes(self) -> Any:
        return join_lanes([floor.lanes for floor in self._floors])

    @functools.cached_property
    def _corners(self) -> tuple[Any, ...]:
        """The route tables. Only training wrappers, baselines and reports ask for routes."""
        # A rack adds four corners. A pallet adds only two, since it stands against a rack.
        points, many = 4 * math.prod(self._most_bands) + 2 * MAX_PALLETS, self.has_many_docks
        points += 1 if many else len(self[0].docks)
        points += -points % VECTOR_LANES  # `least` is faster on whole SIMD vectors
        rows = [corners.survey(floor, points, many) for floor in self._floors]
        return *map(np.stack, zip(*rows, strict=True)), self._docks if many else None


@dataclasses.dataclass(frozen=True, eq=False)
class _Chosen(Floor):
    """One floor of a set, with traced fields."""

    floors: Any = None
    layout: Any = None

    def dock(self, index: Array) -> tuple[Array, Array]:
        x, y = (lookup(self.floors._docks[..., axis], self.layout, index) for axis in (0, 1))
        return x, y

    @functools.cached_property
    def routes(self) -> Routes:
        tables, margin = self.floors._corners, self.radius + MARGIN
        return corners.CornerRoutes(
            self.structure, self.known_pallets, self.layout, margin, *tables
        )


@functools.lru_cache(maxsize=8)
def for_radius(floors: FloorSet, radius: float) -> FloorSet:
    """Return the same halls of racks, with routes for a robot of this radius."""
    if radius > floors[0].radius and radius > (most := _most_radius(floors)):
        raise InputError(
            f"these floors have room for a robot that turns within a radius of {most:.2f} m, and "
            f"this one needs {radius:.2f} m; give it a map with wider aisles"
        )
    if radius == floors[0].radius:
        return floors
    return FloorSet([dataclasses.replace(floor, radius=radius) for floor in floors], floors.names)


def _most_radius(floors: Any) -> float:
    """Return the largest radius in metres that can pass every pallet and fits at every start."""
    room = AISLE[0] / 2 - PALLET_HALF_WIDTH - MARGIN
    for floor in floors:
        start, hall = np.array(floor.entrance), np.array(floor.bounds)
        blocks = np.array([*floor.structure.racks, *floor.pallets])
        to_walls = hall[2:] - abs(start[:2] - hall[:2]) - start[2:]
        to_blocks = (abs(start[:2] - blocks[:, :2]) - blocks[:, 2:] - start[2:]).max(1)
        room = min(room, min(*to_walls, *to_blocks) - 0.01)
    return round(room, 6)
