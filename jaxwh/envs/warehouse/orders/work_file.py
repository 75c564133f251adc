"""Read a work file. An error message gives the file's name, the line and the cause."""

import contextlib
import dataclasses
import itertools
import math
import os
import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from jaxwh.core.errors import InputError, unknown_name
from jaxwh.core.yaml_text import InvalidYaml, compose_yaml
from jaxwh.envs.warehouse.floors.maps.plan import Point
from jaxwh.envs.warehouse.floors.maps.reading import referenced_files
from jaxwh.envs.warehouse.orders.speed_mask import mask_fields, mask_path, read_speed_mask
from jaxwh.envs.warehouse.orders.work import (
    BOTH,
    DROP,
    HANDLING_SECONDS,
    MAX_ORDERS_PER_HOUR,
    MAX_STATIONS,
    PICK,
    ROLES,
    Battery,
    Flow,
    OneWay,
    Place,
    SpeedZone,
    Station,
    Work,
)
from jaxwh.envs.warehouse.orders.work_values import Value, as_yaml
from jaxwh.envs.warehouse.world.footprints import convex_hull, least_width, segments_meet

MAX_BYTES = 2**19
MAX_CORNERS = 64  # of a speed limit's area
MIN_RESERVE_MINUTES = 5.0  # the least battery life with which a robot may set off to charge

# For each list: the name of one entry in messages, and the maximum number of entries.
_LISTS = {
    "stations": ("a station", MAX_STATIONS),
    "flows": ("a flow", 4096),
    "chargers": ("a charger", MAX_STATIONS),
    "parking": ("a parking bay", 1024),
    "one_way": ("a one-way aisle", 256),
    "speed_limits": ("a speed limit", 256),
}
_OPTIONAL_KEYS = "orders_per_hour", *list(_LISTS)[1:], "battery", "speed_mask"
_BATTERY_RANGES = {
    "life_hours": (0.001, 1000.0),
    "charge_hours": (0.001, 1000.0),
    "charge_below": (0.0, 1.0),
    "charge_to": (0.0, 1.0),
}
_MIN_ORDERS_PER_HOUR = 1e-6  # a float32 must not round it to 0, which means no limit
_MIN_LENGTH = 0.01  # m, the minimum length or width of an aisle or an area
_ENTRY, _MASK_FOLDER = "work.yaml", "speed_mask"  # names in the copy of the work's files


def as_work(source: Any) -> Work | None:
    """Convert a value of the `work` option.

    Args:
        source: None, a `Work`, the path of a work file, or a mapping with the same keys as a file.
            The path of a speed mask is relative to the file, or else to the current folder.

    Returns:
        The work, or None for None. Its `files` are a copy that needs no other file. Its positions
        have not been checked against a map.
    """
    if source is None or isinstance(source, Work):
        return source
    if isinstance(source, Mapping):
        return _read(as_yaml(source), "", Path())
    if not isinstance(source, str | os.PathLike) or not source:
        raise InputError(f"work is the path of a file, or a mapping, not {reprlib.repr(source)}")
    path, name = Path(os.path.expanduser(source)), os.fspath(source)
    return _read(_content(path, name), name, path.parent)


def work_files(path: Any) -> list[Path]:
    """List every place on the disk that reading a work file would open.

    Use it to check an untrusted input before reading it. The work file and its speed mask's YAML
    file are parsed, but nothing else is opened, and no content appears in an error or a warning.

    Args:
        path: the path of a work file. Any other value names no file.

    Returns:
        Absolute paths with all links resolved: the work file, its speed mask and the mask's image.
        They need not exist.
    """
    if not isinstance(path, str | os.PathLike):
        return []
    named = Path(os.path.expanduser(path))
    found = [Path(os.path.realpath(named))]
    with contextlib.suppress(ValueError, OSError):  # reading would fail at this point too
        fields = _top_fields(_document(_content(named, str(named)), str(named)))
        if "speed_mask" in fields:
            mask = mask_path(fields["speed_mask"], named.parent)
            found.append(Path(os.path.realpath(mask)))
            found += referenced_files(mask)
    return list(dict.fromkeys(found))


def _content(path: Path, name: str) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES or not path.is_file():
            raise InputError(f"a work file is a YAML file of at most {MAX_BYTES:,} bytes")
        return path.read_bytes()
    except (ValueError, OSError) as error:
        raise InputError(f"{name}: {getattr(error, 'strerror', None) or error}") from None


def _document(content: bytes, file: str) -> Value:
    """Parse the `content` of a `file`. The name is empty for content made from a Python mapping."""
    if len(content) > MAX_BYTES:
        raise InputError(f"{file or 'work'}: as YAML it is over the limit of {MAX_BYTES:,} bytes")
    try:
        node = compose_yaml(content)
    except InputError as error:
        if isinstance(error, InvalidYaml) and error.line and file:
            cause = f"it is not valid YAML: {error.cause}"
            raise InputError(f"{file}, line {error.line}: {cause}") from None
        raise InputError(f"{file or 'work'}: {error}") from None
    if node is None:
        raise InputError(f"{file}: it is empty, and a work file must list its stations")
    return Value(node, "the work", file)


def _top_fields(document: Value) -> dict[str, Value]:
    """Return the top-level fields. An empty one counts as absent, except `orders_per_hour`.

    A blank rate is a mistake, so it is kept in order to be reported.
    """
    fields = document.fields(["stations"], _OPTIONAL_KEYS)
    return {key: x for key, x in fields.items() if not x.is_blank or key == "orders_per_hour"}


def _read(content: bytes, file: str, folder: Path) -> Work:
    document = _document(content, file)
    fields = _top_fields(document)
    lists = {key: fields[key].items(*how) if key in fields else [] for key, how in _LISTS.items()}
    rate = 0.0
    if "orders_per_hour" in fields:
        rate = fields["orders_per_hour"].number(_MIN_ORDERS_PER_HOUR, MAX_ORDERS_PER_HOUR)
    stations, chargers, parking = _places(lists["stations"], lists["chargers"], lists["parking"])
    flows = _flows(lists["flows"], stations)
    if not any(a.role != DROP and b.role != PICK for a, b in itertools.permutations(stations, 2)):
        raise fields.get("stations", document).error(
            "no order is possible; it needs one station to pick at and another to drop at"
        )
    if "battery" in fields and not chargers:
        raise fields["battery"].error("battery has no effect without chargers; list at least one")
    work = Work(
        stations,
        rate,
        flows,
        chargers,
        _battery(fields["battery"]) if "battery" in fields else Battery(),
        parking,
        tuple(map(_one_way, lists["one_way"])),
        tuple(map(_speed_zone, lists["speed_limits"])),
        name=file or "the given work",
        files={_ENTRY: content},
    )
    if "speed_mask" not in fields:
        return work
    mask, mask_files = read_speed_mask(fields["speed_mask"], folder)
    copies = {f"{_MASK_FOLDER}/{name}": x for name, x in mask_files.items()}
    entry = _with_mask_at(document, fields["speed_mask"], next(iter(copies)))
    return dataclasses.replace(work, speed_mask=mask, files={_ENTRY: entry} | copies)


def _with_mask_at(document: Value, mask: Value, path: str) -> bytes:
    """Return the `document` as YAML in which its speed `mask` is the file at `path`."""
    old = mask_fields(mask)["file"].node
    new = yaml.ScalarNode(yaml.BaseDumper.DEFAULT_SCALAR_TAG, path)
    parent, wanted = (document, "speed_mask") if mask.is_scalar else (mask, "file")
    # The node is replaced and not changed, because an alias may use it elsewhere.
    parent.node.value = [
        (key, new if x is old and key.value.strip() == wanted else x)
        for key, x in parent.node.value
    ]
    return str(yaml.serialize(document.node, Dumper=yaml.BaseDumper, allow_unicode=True)).encode()


def _places(
    station_entries: list[Value], charger_entries: list[Value], bay_entries: list[Value]
) -> tuple[tuple[Station, ...], tuple[Place, ...], tuple[Place, ...]]:
    """Return the stations, chargers and bays. No two of them share a name or a point."""
    if (count := len(station_entries) + len(charger_entries)) > MAX_STATIONS:
        raise charger_entries[MAX_STATIONS - len(station_entries)].error(
            f"there are {count} stations and chargers, and the limit is {MAX_STATIONS} together"
        )
    stations = tuple(map(_station, station_entries))
    chargers, bays = list(map(_place, charger_entries)), list(map(_place, bay_entries))
    given = {x.name for x in stations} | {x.name for x in chargers + bays}
    chargers, bays = _named(chargers, "charger", given), _named(bays, "bay", given)

    places: list[Station | Place] = [*stations, *chargers, *bays]
    by_name, by_point = dict[str, Station | Place](), dict[Point, Station | Place]()
    for entry, place in zip(station_entries + charger_entries + bay_entries, places, strict=True):
        if (other := by_name.setdefault(place.name, place)) is not place:
            raise entry.error(f"the name {place.name!r} is already used{_on_line(other.line)}")
        if (other := by_point.setdefault(place.at, place)) is not place:
            raise entry.error(
                f"{place.name!r} is at the same point as {other.name!r}{_on_line(other.line)}"
            )
    return stations, tuple(chargers), tuple(bays)


def _on_line(line: int) -> str:
    return f" on line {line}" if line else ""


def _station(entry: Value) -> Station:
    fields = entry.fields(["name", "at"], ["role", "handling_seconds"])
    role, seconds = fields.get("role"), fields.get("handling_seconds")
    return Station(
        fields["name"].name(),
        fields["at"].point(),
        role.choice(ROLES) if role else BOTH,
        seconds.number(0, 3600) if seconds else HANDLING_SECONDS,
        line=entry.line,
    )


def _place(entry: Value) -> Place:
    """Return a charger or a bay, with an empty name if it has none."""
    fields = entry.fields(["at"], ["name"]) if entry.is_mapping else {"at": entry}
    name = fields["name"].name() if "name" in fields else ""
    return Place(name, fields["at"].point(), line=entry.line)


def _named(places: list[Place], kind: str, given: set[str]) -> list[Place]:
    """Name each place that has no name by its `kind` and position, avoiding the `given` names."""
    named, taken = [], set(given)
    for position, place in enumerate(places, 1):
        names = (f"{kind} {number}" for number in itertools.count(position))
        taken.add(name := place.name or next(x for x in names if x not in taken))
        named.append(dataclasses.replace(place, name=name))
    return named


def _flows(entries: list[Value], stations: Sequence[Station]) -> tuple[Flow, ...]:
    roles = {station.name: station.role for station in stations}
    flows: dict[tuple[str, str], Flow] = {}
    for entry in entries:
        fields = entry.fields(["from", "to"], ["weight"])
        for key, unfit in (("from", DROP), ("to", PICK)):
            if (name := fields[key].name()) not in roles:
                raise fields[key].error(unknown_name("station", name, roles))
            if roles[name] == unfit:
                raise fields[key].error(f"no flow can lead {key} {name!r}, whose role is {unfit}")
        pick, drop = ends = fields["from"].name(), fields["to"].name()
        if pick == drop:
            raise entry.error(f"no flow can lead from {pick!r} to itself")
        if ends in flows:
            raise entry.error(
                f"there is already a flow from {pick!r} to {drop!r}{_on_line(flows[ends].line)}"
            )
        weight = fields["weight"].number(0, 1e9) if "weight" in fields else 1.0
        flows[ends] = Flow(pick, drop, weight, line=entry.line)
    if entries and not any(flow.weight for flow in flows.values()):
        raise entries[0].error("no order is possible, because every flow has a weight of 0")
    return tuple(flows.values())


def _battery(value: Value) -> Battery:
    fields = value.fields([], list(_BATTERY_RANGES))
    battery = Battery(**{key: x.number(*_BATTERY_RANGES[key]) for key, x in fields.items()})
    if battery.charge_below >= battery.charge_to:
        raise (fields.get("charge_below") or fields["charge_to"]).error(
            f"charge_below ({battery.charge_below:g}) must be below charge_to "
            f"({battery.charge_to:g})"
        )
    if (minutes := round(60 * battery.life_hours * battery.charge_below, 6)) < MIN_RESERVE_MINUTES:
        raise (fields.get("charge_below") or fields["life_hours"]).error(
            f"charge_below leaves {minutes:g} minutes of work, and a robot needs at least "
            f"{MIN_RESERVE_MINUTES:g} to finish its order and reach a charger"
        )
    return battery


def _one_way(entry: Value) -> OneWay:
    fields = entry.fields(["from", "to", "width"])
    start, end = fields["from"].point(), fields["to"].point()
    if math.dist(start, end) < _MIN_LENGTH:
        raise entry.error("a one-way aisle has no direction if from and to are the same point")
    return OneWay(start, end, fields["width"].number(_MIN_LENGTH, 1000), line=entry.line)


def _speed_zone(entry: Value) -> SpeedZone:
    fields = entry.fields(["area", "max_speed"])
    return SpeedZone(_area(fields["area"]), fields["max_speed"].number(0.01, 100), line=entry.line)


def _area(value: Value) -> tuple[Point, ...]:
    """Return a polygon's corners, without repetitions. Two corners stand for a rectangle."""
    corners = [each.point() for each in value.items("a corner of area", MAX_CORNERS)]
    if len(corners) == 2:
        (left, right), (low, high) = map(sorted, zip(*corners, strict=True))
        corners = [(left, low), (right, low), (right, high), (left, high)]
    if len(hull := convex_hull(corners)) < 3 or least_width(hull) < _MIN_LENGTH:
        raise value.error(
            "area encloses nothing; give two opposite corners of a rectangle, or three or more "
            "corners that are not on one line"
        )
    sides = [(a, b) for a, b in itertools.pairwise([*corners, corners[0]]) if a != b]
    if any(segments_meet(*first, *second) for first, second in itertools.combinations(sides, 2)):
        raise value.error("area crosses itself; list its corners in order around the outline")
    return tuple(start for start, _ in sides)
