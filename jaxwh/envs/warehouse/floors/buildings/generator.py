"""Generate a building from a seed: a rectangle cut into zones, some with walls and doors.

The named sets of buildings are lists of seeds, so the building for a seed must never change. NumPy
guarantees stable streams for `RandomState`, but not for its newer generators.
"""

import io
import math

import numpy as np
from PIL import Image
from scipy import ndimage

from jaxwh.core.errors import check_count
from jaxwh.envs.warehouse.floors.buildings import zones
from jaxwh.envs.warehouse.floors.buildings.drawing import Drawing, Zone
from jaxwh.envs.warehouse.floors.maps.plan import FREE, OCCUPIED, Plan

_FILLINGS = zones.open_hall, zones.racks, zones.offices, zones.clutter, zones.passages
# The relative frequency of each filling, for five kinds of building.
_KINDS = (2, 8, 0, 0, 0), (1, 0, 7, 1, 1), (1, 1, 0, 8, 0), (0, 0, 2, 1, 7), (2, 3, 2, 1, 2)
_LEAST_ZONE = 5.0  # m
# A building needs a connected area of at least this many m^2, with this clearance in m.
_LEAST_AREA, _ROOM = 70.0, 0.36
_YAML = "image: map.png\nresolution: {}\norigin: [0, 0, 0]\nnegate: 0\n"
_YAML += "occupied_thresh: 0.65\nfree_thresh: 0.196\n"


def generate_building(seed: int) -> Plan:
    """Generate the floor plan of a building with sides of 14 to 28 m.

    Args:
        seed: an integer from 0 to 2**32 - 1. A seed always gives the same building.

    Returns:
        A `Plan`, which the option `map` takes. Its `files` hold the same plan as a ROS map.
    """
    check_count("seed", seed, 0, 2**32 - 1)
    draws = np.random.RandomState([seed, 0])
    kind = np.divide(_KINDS[seed // 2 % len(_KINDS)], 10)
    while _usable_area(drawing := _attempt(kind, draws)) < _LEAST_AREA:
        pass
    Image.fromarray(~drawing.blocked[::-1]).save(image := io.BytesIO(), "PNG")
    files = {"map.yaml": _YAML.format(drawing.cell).encode(), "map.png": image.getvalue()}
    cells = np.where(drawing.blocked, OCCUPIED, FREE).astype(np.int8)
    return Plan(cells, drawing.cell, name=f"building {seed}", files=files)


def _attempt(kind: np.ndarray, draws: zones.Draws) -> Drawing:
    whole = Zone(0.0, 0.0, draws.uniform(19, 28), draws.uniform(14, 20))
    slant = draws.uniform(0, math.pi) if draws.rand() < 0.5 else 0.0
    drawing = Drawing(whole, slant, 0.1 if draws.rand() < 0.35 else 0.05)
    drawing.fill(whole, False)
    _divide(drawing, whole, kind, draws, draws.randint(1, 3))
    if draws.rand() < 0.6:
        drawing.roughen(draws.uniform(0.05, 0.4), draws)
    drawing.blocked[[0, -1]] = drawing.blocked[:, [0, -1]] = True
    return drawing


def _divide(drawing: Drawing, zone: Zone, kind: np.ndarray, draws: zones.Draws, cuts: int) -> None:
    """Divide a zone by binary space partitioning.

    Doors are cut last, so that they also clear any obstacles next to the wall.
    """
    zone = zone.lengthwise
    if not cuts or zone.length < 2 * _LEAST_ZONE:
        _FILLINGS[draws.choice(len(kind), p=kind)](drawing, zone, draws)
        return
    at = draws.uniform(zone.left + _LEAST_ZONE, zone.right - _LEAST_ZONE)
    for half in (zone._replace(right=at), zone._replace(left=at)):
        _divide(drawing, half, kind, draws, cuts - 1)
    middle, walled = (zone.bottom + zone.top) / 2, draws.rand() < 0.5
    if draws.rand() < 0.5:  # a corridor along the cut, which joins the aisles that end there
        width = draws.uniform(1.0, 2.6)
        drawing.box(zone, (at, middle), (width, zone.width), solid=False)
        at += draws.choice([-1, 1]) * width / 2
    if walled:
        lean = draws.uniform(-0.15, 0.15) * (draws.rand() < 0.3)
        drawing.box(zone, (at, middle), (draws.uniform(0.08, 0.3), zone.width), lean)
        for y in draws.uniform(zone.bottom + 1, zone.top - 1, draws.randint(2, 4)):
            centre = at - (y - middle) * math.tan(lean), y
            zones.door(drawing, zone, centre, math.pi / 2 + lean, draws, depth=2.4)
        if draws.rand() < 0.3:  # a gate for forklifts
            drawing.box(zone, (at, middle), (2.4, draws.uniform(2.5, 4)), solid=False)


def _usable_area(drawing: Drawing) -> float:
    roomy = (
        ndimage.distance_transform_edt(~drawing.blocked) * drawing.cell > _ROOM + drawing.cell / 2
    )
    return np.bincount(ndimage.label(roomy)[0][roomy], minlength=1).max() * drawing.cell**2
