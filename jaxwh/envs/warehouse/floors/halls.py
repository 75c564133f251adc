"""Custom floors: halls of racks built from their measurements, one for each seed."""

import dataclasses
import functools
from collections.abc import Sequence

from jaxwh.core.errors import InputError, check_count, check_number
from jaxwh.envs.warehouse.floors import generator
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.floors.floor_set import FloorSet
from jaxwh.envs.warehouse.floors.structure import RackGrid
from jaxwh.envs.warehouse.geometry import Rect
from jaxwh.envs.warehouse.types import PALLET_HALF_LENGTH, PALLET_HALF_WIDTH

MAX_FLOORS = 4096  # in a generator's training set
MAX_BANDS = 8  # the limit on rows and on bays, since a beam is tested against each one
MAX_DOCKS = 32
MIN_AISLE = 2.0  # m; a forklift needs 1.84 m to turn on the spot
MAX_SIDE = 200.0  # m
FIRST_TEST_SEED = 10**6

_DOOR = 0.5  # m: half the side of the square that the robot starts in


@dataclasses.dataclass(frozen=True)
class FloorGenerator:
    """The base class of custom floor generators, which make a floor from each seed.

    A subclass is a frozen dataclass that implements `generate`.

    Attributes:
        num_floors: the number of `train` layouts, up to 4,096. They use the seeds from 0. The
            `test` layouts use a quarter as many seeds, from 10**6.
    """

    num_floors: int = dataclasses.field(default=256, kw_only=True)

    def generate(self, seed: int) -> Floor:
        """Return the floor for an integer `seed`, built with `rack_hall`.

        The same seed must always give the same floor. This method is ordinary Python and is not
        jitted.
        """
        raise NotImplementedError


@functools.lru_cache(maxsize=8)
def generated_set(source: FloorGenerator, layouts: str) -> FloorSet:
    """Build and check the `train` or `test` floors of a generator."""
    name, count = type(source).__name__, source.num_floors
    check_count("num_floors", count, high=MAX_FLOORS)
    if layouts not in ("train", "test"):
        raise InputError(f"with a generator, layouts must be train or test, not {layouts!r}")
    first, count = (0, count) if layouts == "train" else (FIRST_TEST_SEED, -(-count // 4))
    floors = []
    for seed in range(first, first + count):
        try:
            floors.append(source.generate(seed))
        except InputError as error:
            raise InputError(f"{name}, on seed {seed}: {error}") from error
        if not isinstance(getattr(floors[-1], "structure", None), RackGrid):
            raise InputError(f"{name}.generate must return a floor built with rack_hall")
    if len(counts := {len(floor.docks) for floor in floors}) > 1:
        raise InputError(f"{name}'s floors need the same number of docks, not {sorted(counts)}")
    return FloorSet(floors)


def rack_hall(
    aisles: Sequence[float],
    rack_depths: Sequence[float],
    cross_aisles: Sequence[float],
    rack_lengths: Sequence[float],
    entrance: float = 0.5,
    docks: Sequence[float] = (0.125, 0.375, 0.625, 0.875),
    pallets: Sequence[tuple[int, int]] = (),
) -> Floor:
    """Build a hall with rows of racks along x, the entrance in the west and docks in the east.

    Args:
        aisles: the widths of the aisles in metres, from the south wall to the north. Each is at
            least 2.
        rack_depths: the depths of the rows of racks between the aisles, in metres. There is one
            fewer than there are aisles, and at most 8.
        cross_aisles: the widths of the cross-aisles in metres, from west to east. Beyond each end
            lie 2.5 m of floor that the traffic keeps off.
        rack_lengths: the lengths of the racks between the cross-aisles, in metres. There is one
            fewer than there are cross-aisles, and at most 8.
        entrance: the entrance's position along the west wall, from 0 in the south to 1 in the
            north.
        docks: the position of each dock along the east wall, on the same scale.
        pallets: up to 4 pallets, each as zero-based indices `(aisle, bay)`. A pallet stands against
            the rack there.

    Returns:
        The floor, with its origin in the south-west corner.
    """
    v = _axis("aisles", aisles, "rack_depths", rack_depths, 0.0)
    u = _axis("cross_aisles", cross_aisles, "rack_lengths", rack_lengths, generator.APRON)
    check_count("the number of docks", len(docks), high=MAX_DOCKS)
    for place in (entrance, *docks):
        check_number("each of entrance and docks", place, 0, 1)
    check_count("the number of pallets", len(pallets), 0, generator.MAX_PALLETS)
    if len(set(map(tuple, pallets))) < len(pallets):
        raise InputError("one stretch of aisle can hold only one pallet")

    def on_wall(place: float) -> float:
        return 1.0 + place * (v.length - 2.0)

    door = Rect(1.3, on_wall(entrance), _DOOR, _DOOR)
    ends = [(u.length - 1.0, on_wall(place)) for place in docks]
    return generator.assemble(u, v, door, ends, [_pallet(u, v, *at) for at in pallets])


def _axis(
    name: str, aisles: Sequence[float], racks_name: str, racks: Sequence[float], apron: float
) -> generator.Axis:
    check_count(f"the length of {racks_name}", len(racks), high=MAX_BANDS)
    if len(aisles) != len(racks) + 1:
        raise InputError(
            f"{len(racks)} {racks_name} need {len(racks) + 1} {name}, not {len(aisles)}"
        )
    for width in aisles:
        check_number(f"each of {name}", width, MIN_AISLE)
    for size in racks:
        check_number(f"each of {racks_name}", size, 0.5)
    axis = generator.lay_out(list(map(float, aisles)), list(map(float, racks)), apron)
    check_number(f"the hall's side along its {name} and {racks_name}", axis.length, high=MAX_SIDE)
    return axis


def _pallet(u: generator.Axis, v: generator.Axis, aisle: int, bay: int) -> Rect:
    check_count("a pallet's aisle", aisle, 0, len(v.aisles) - 1)
    check_count("a pallet's bay", bay, 0, len(u.racks) - 1)
    across, along = v.aisles[aisle], u.racks[bay]
    length = 2 * (PALLET_HALF_LENGTH + generator.PALLET_MARGIN)
    if 2 * across.half < generator.AISLE[0] or 2 * along.half < length:
        raise InputError(
            f"a pallet needs an aisle of {generator.AISLE[0]} m, for a forklift to pass, and a "
            f"rack {length:.1f} m long"
        )
    side = -1 if aisle else 1  # the first aisle has a wall to its south
    y = across.middle + side * (across.half - PALLET_HALF_WIDTH)
    return Rect(along.middle, y, PALLET_HALF_LENGTH, PALLET_HALF_WIDTH)
