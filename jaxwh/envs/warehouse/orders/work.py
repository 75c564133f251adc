"""The work on a site: its stations, its orders and its traffic restrictions.

Positions are in metres, in the map's frame. Each part's `line` is where its file gives it, for
messages, and is 0 for a part that comes from no file.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.maps.plan import Frame, Point

PICK, DROP, BOTH = ROLES = "pick", "drop", "both"
HANDLING_SECONDS = 30.0  # at a station that gives none
MAX_ORDERS_PER_HOUR = 10_000.0
MAX_STATIONS = 128  # with the chargers


def _line() -> Any:
    return dataclasses.field(default=0, compare=False, repr=False, kw_only=True)


@dataclasses.dataclass(frozen=True)
class Station:
    """A place where one robot at a time is loaded (`pick`), unloaded (`drop`), or `both`."""

    name: str
    at: Point
    role: str = BOTH
    handling_seconds: float = HANDLING_SECONDS
    line: int = _line()


@dataclasses.dataclass(frozen=True)
class Place:
    """A charger or a parking bay."""

    name: str
    at: Point
    line: int = _line()


@dataclasses.dataclass(frozen=True)
class Flow:
    """The orders from one station to another. Their share is in proportion to `weight`."""

    pick: str
    drop: str
    weight: float = 1.0
    line: int = _line()


@dataclasses.dataclass(frozen=True)
class Battery:
    """A battery that lasts `life_hours` of work, and charges from empty in `charge_hours`.

    A robot goes to charge between orders when it has less than the fraction `charge_below` left,
    and leaves the charger at the fraction `charge_to`.
    """

    life_hours: float = 8.0
    charge_hours: float = 1.0
    charge_below: float = 0.2
    charge_to: float = 0.9


@dataclasses.dataclass(frozen=True)
class OneWay:
    """An aisle, `width` metres wide, in which routes may lead only from `start` towards `end`."""

    start: Point
    end: Point
    width: float
    line: int = _line()


@dataclasses.dataclass(frozen=True)
class SpeedZone:
    """A polygon in which robots drive at no more than `max_speed` m/s."""

    corners: tuple[Point, ...]
    max_speed: float
    line: int = _line()


@dataclasses.dataclass(frozen=True, eq=False)
class SpeedMask:
    """A Nav2 speed mask. It has its own resolution, in metres per cell, and its own origin."""

    limits: np.ndarray  # float32 [rows, columns], inf where there is none; row 0 is the lowest
    is_fraction: bool  # whether the limits are fractions of the top speed, and not m/s
    resolution: float
    origin: Frame

    def __repr__(self) -> str:
        digest = hashlib.sha256(np.ascontiguousarray(self.limits).data).hexdigest()
        facts = self.limits.shape, self.is_fraction, self.resolution, tuple(self.origin), digest
        return f"SpeedMask{facts}"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Work:
    """The contents of a work file. Two are equal if they describe the same work."""

    stations: tuple[Station, ...]
    orders_per_hour: float = 0.0  # with 0, there is always an order waiting
    flows: tuple[Flow, ...] = ()  # with none, every pair of a pick and a drop is equally likely
    chargers: tuple[Place, ...] = ()
    battery: Battery = Battery()  # which has no effect without chargers
    parking: tuple[Place, ...] = ()
    one_way: tuple[OneWay, ...] = ()
    speed_zones: tuple[SpeedZone, ...] = ()
    speed_mask: SpeedMask | None = None
    name: str = ""  # for messages
    files: Mapping[str, bytes] = dataclasses.field(default_factory=dict)  # a copy, by file name

    @property
    def stops(self) -> tuple[Station | Place, ...]:
        """The stations, and then the chargers."""
        return *self.stations, *self.chargers

    @functools.cached_property
    def shares(self) -> np.ndarray:
        """[stations, stations]: the fraction of all orders for each pick (row) and drop."""
        numbers = {station.name: number for number, station in enumerate(self.stations)}
        roles = np.array([station.role for station in self.stations])
        weights = np.zeros((len(roles),) * 2)
        if not self.flows:
            weights += np.outer(roles != DROP, roles != PICK) & ~np.eye(len(roles), dtype=bool)
        for flow in self.flows:
            weights[numbers[flow.pick], numbers[flow.drop]] += flow.weight
        return weights / weights.sum()

    @functools.cached_property
    def legs(self) -> np.ndarray:
        """[stations, stations]: the trips for each order, loaded and empty, between the stations.

        The empty trips are those of a busy fleet, in which any drop may be followed by any pick.
        """
        return self.shares + np.outer(self.shares.sum(0), self.shares.sum(1))

    def error(self, part: Any, cause: str) -> InputError:
        """Return an error that gives the file and the line of `part`, and then the `cause`."""
        return InputError(f"{self.name}, line {part.line}: {cause}" if part.line else cause)

    @functools.cached_property
    def sha256(self) -> str:
        """A digest of the work. Run folders record it, so it must never change."""
        facts = [getattr(self, field.name) for field in dataclasses.fields(self)[:-2]]
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Work) and self.sha256 == other.sha256

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __repr__(self) -> str:
        return f"Work({self.name!r})"

    def __str__(self) -> str:
        return self.name
