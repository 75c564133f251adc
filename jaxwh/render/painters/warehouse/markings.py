"""The shapes and colours of a site's stations, chargers, bays and traffic restrictions."""

import math
from typing import NamedTuple

import numpy as np
from PIL import ImageColor
from scipy import ndimage

from jaxwh.envs.warehouse.floors.maps.plan import Frame
from jaxwh.envs.warehouse.orders.floor import OrdersFloor
from jaxwh.envs.warehouse.orders.work import BOTH, DROP, PICK, OneWay, SpeedMask, Work
from jaxwh.render.lettering import short_labels
from jaxwh.render.painters.warehouse.single import pooled

ONE_WAY, SLOW, SINGLE_LANE, INK = "#5b7fa6", "#e8590c", "#9775fa", "#1b222c"
LABEL_LENGTH = 24  # characters

_MOST_PIXELS = 2000  # the maximum length of a side of a `Tint`


class Symbol(NamedTuple):
    """The marker of one kind of place. Its `outline` is [corners, 2], within 1 of the origin."""

    label: str
    colour: str
    outline: np.ndarray


_UP = np.array([(0, 1), (-0.95, -0.65), (0.95, -0.65)])
_SQUARE = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
_BOLT = np.array([(0.45, 1), (-0.75, -0.2), (-0.1, -0.2), (-0.45, -1), (0.75, 0.2), (0.1, 0.2)])
STATIONS = {
    PICK: Symbol("pick station", "#23a455", _UP),
    DROP: Symbol("drop station", "#a5672b", -_UP),
    BOTH: Symbol("pick and drop", "#0b7285", np.array([(0, 1), (-1, 0), (0, -1), (1, 0)])),
}
CHARGER = Symbol("charger", "#14a9c9", _BOLT)
PARKING = Symbol("parking bay", "#8a939e", 0.55 * _SQUARE)
BAY = Symbol("automatic bay", "#cdd2d8", 0.45 * _SQUARE)


class Tint(NamedTuple):
    """A translucent layer over the floor, on a grid with its own `origin` and `cell` in metres."""

    label: str
    colour: str
    pixels: np.ndarray  # uint8 [rows, columns, 4]; row 0 is the lowest
    origin: Frame
    cell: float


def places(site: OrdersFloor) -> list[tuple[Symbol, np.ndarray]]:
    """Return each kind of place that the `site` has, with its points [n, 2] in metres."""
    work, (stations, chargers, parking, bays) = site.work, _split(site)
    roles = np.array([station.role for station in work.stations])
    kinds = [(symbol, stations[roles == role]) for role, symbol in STATIONS.items()]
    kinds += [(CHARGER, chargers), (PARKING, parking), (BAY, bays)]
    return [(symbol, points) for symbol, points in kinds if len(points)]


def labels(work: Work) -> list[str]:
    """Return the names of the stations and then the chargers, as pictures show them."""
    return short_labels([place.name for place in work.stops], LABEL_LENGTH)


def tints(site: OrdersFloor) -> list[Tint]:
    """Return the layers for the speed mask and the single-lane sections, if the `site` has any."""
    mask, layers = site.work.speed_mask, []
    if mask and np.isfinite(mask.limits).any():
        layers.append(_speed_mask(mask))
    if len(site.sections.places):
        layers.append(_single_lanes(site))
    return layers


def outline(aisle: OneWay) -> np.ndarray:
    """Return [4, 2]: the corners of a one-way `aisle`, in metres."""
    length = math.dist(aisle.start, aisle.end)
    return _along(aisle, (_SQUARE + np.array([1, 0])) * (length / 2, aisle.width / 2))


def arrows(aisle: OneWay, size: float) -> np.ndarray:
    """Return [n, 3, 2]: chevrons that point along a one-way `aisle`, about `size` metres across."""
    length, half = math.dist(aisle.start, aisle.end), min(size, 0.8 * aisle.width) / 2
    count = min(max(round(length / (2 * size)), 1), 200)
    middles = (np.arange(count) + 0.5)[:, None, None] * (length / count, 0)
    return _along(aisle, middles + half * np.array([(-0.5, 1), (0.5, 0), (-0.5, -1)]))


def _along(aisle: OneWay, points: np.ndarray) -> np.ndarray:
    """Convert `points` [..., 2] to the map's frame, from metres ahead and left of `aisle.start`."""
    dx, dy = np.subtract(aisle.end, aisle.start)
    frame = Frame(*aisle.start, math.atan2(dy, dx))
    return np.stack(frame.to_map(points[..., 0], points[..., 1]), -1)


def _split(site: OrdersFloor) -> list[np.ndarray]:
    work = site.work
    return np.split(
        site.docks, np.cumsum([len(work.stations), len(work.chargers), len(work.parking)])
    )


def _speed_mask(mask: SpeedMask) -> Tint:
    """Return the layer for a speed mask, in which a lower limit has a stronger colour."""
    limited = np.isfinite(mask.limits)
    low, high = mask.limits[limited].min(), mask.limits[limited].max()
    opacity = np.zeros(limited.shape, np.uint8)
    opacity[limited] = 110 - 70 * mask.limits[limited] / high
    ends = dict.fromkeys(f"{x:.0%}" if mask.is_fraction else f"{x:.2g} m/s" for x in (low, high))
    return _tint(f"speed mask, {' to '.join(ends)}", SLOW, opacity, mask.origin, mask.resolution)


def _single_lanes(site: OrdersFloor) -> Tint:
    """Return the layer for the single-lane sections.

    A section's nodes are where a robot's centre can be, so they are widened by the robot's radius.
    """
    lattice, frame = site.routes.lattice, site.routes.frame
    margin = math.ceil(lattice.radius / lattice.spacing)
    outside = np.ones(np.add(lattice.shape, 2 * margin), bool)
    columns, rows = lattice.place_of(lattice.points[site.sections.of_node >= 0]).T + margin
    outside[rows, columns] = False
    covered = ndimage.distance_transform_edt(outside) * lattice.spacing <= lattice.radius + 1e-6
    x, y = frame.to_map(*lattice.corner - (margin + 0.5) * lattice.spacing)
    opacity = covered * np.uint8(70)
    return _tint("single lane", SINGLE_LANE, opacity, Frame(x, y, frame.yaw), lattice.spacing)


def _tint(label: str, colour: str, opacity: np.ndarray, origin: Frame, cell: float) -> Tint:
    opacity, side = pooled(opacity, _MOST_PIXELS)
    pixels = np.empty((*opacity.shape, 4), np.uint8)
    pixels[..., :3], pixels[..., 3] = ImageColor.getrgb(colour), opacity
    return Tint(label, colour, pixels, origin, side * cell)
