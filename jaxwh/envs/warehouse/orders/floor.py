"""The floor on which a fleet fulfils orders, with its lookups."""

import dataclasses
import functools
from typing import Any

import numpy as np

from jaxwh.core.tables import Table
from jaxwh.envs.warehouse.floors.lanes import lookup
from jaxwh.envs.warehouse.floors.maps.site import Site
from jaxwh.envs.warehouse.floors.structure import Structure
from jaxwh.envs.warehouse.geometry import lesser
from jaxwh.envs.warehouse.orders.single_lanes import Sections, Ways
from jaxwh.envs.warehouse.orders.work import Work

_UNIT = 0.1  # m, of the table of route lengths


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class OrdersFloor(Site):
    """A map with its work. Its docks are the stations, then the chargers, and then the bays.

    Attributes:
        work: the work, with default stations if there was no work file.
        sections: the single-lane sections.
        ways: the paths that routes take through those sections.
        speed_limits: float32 [2, nodes], in m/s and as fractions of the top speed.
        between: float32 [docks, docks], the route length in m from each dock (row) to each other.
        is_near_a_section: bool [stations + chargers], whether a single-lane section is close by.
        most_bays: the number of bays that the floor has room for. It may have fewer bays than this.
    """

    work: Work
    sections: Sections
    ways: Ways
    speed_limits: np.ndarray
    between: np.ndarray
    is_near_a_section: np.ndarray
    most_bays: int

    @property
    def closed_to_traffic(self) -> Structure:
        return self.barred or self.structure

    @property
    def first_bay(self) -> int:
        """The index of the first dock that is a bay. The work file's own bays come first."""
        return len(self.work.stops)

    @property
    def section_places(self) -> np.ndarray:
        """[sections, 2]: a point in each single-lane section, in metres in the map's frame."""
        return np.stack(self.routes.frame.to_map(*self.sections.places.T), -1)

    def metres_to(self, dock: Any, x: Any, y: Any) -> Any:
        """Return the route length in metres from a point to a `dock`. The arguments broadcast."""
        return _UNIT * lookup(self._lengths, self.routes.locate(dock, x, y)[1])

    def way_at(self, dock: Any, x: Any, y: Any) -> tuple[Any, Any]:
        """Return the index in `ways` that the route from a point to `dock` needs next, or 0.

        The second result is whether the point is inside a single-lane section.
        """
        node, entry = self.routes.locate(dock, x, y)
        ways, inside = self._way_tables
        return lookup(ways, entry).astype(np.int32), lookup(inside, node)

    def speed_limit(self, x: Any, y: Any, top_speed: Any) -> Any:
        """Return the speed limit in m/s at a point, for a robot with this `top_speed` in m/s."""
        node, _ = self.routes.locate(0, x, y)  # type: ignore[arg-type]
        speed, fraction = (lookup(table, node) for table in self._limit_tables)
        return lesser(speed, fraction * top_speed)

    @functools.cached_property
    def _lengths(self) -> Table:
        assert self.routes.along is not None
        return Table(np.minimum(np.rint(self.routes.along / _UNIT), 2**16 - 1).astype("u2").ravel())

    @functools.cached_property
    def _way_tables(self) -> tuple[Table, Table]:
        return Table(self.ways.ahead.ravel()), Table(self.sections.of_node >= 0)

    @functools.cached_property
    def _limit_tables(self) -> list[Table]:
        return list(map(Table, self.speed_limits))
