"""The floors that the `layouts` option can name."""

import functools

import numpy as np

from jaxwh.core.errors import InputError, unknown_name
from jaxwh.envs.warehouse.floors import scenarios
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.floors.floor_set import FloorSet
from jaxwh.envs.warehouse.floors.generator import generate
from jaxwh.envs.warehouse.floors.lanes import build_lanes
from jaxwh.envs.warehouse.floors.structure import Hall
from jaxwh.envs.warehouse.geometry import Rect

SEEDS = {"train": range(1024), "test": range(10**6, 10**6 + 256)}
SIZES = {name: len(seeds) for name, seeds in SEEDS.items()}
SIZES |= {"fixed": 1, "scenarios": len(scenarios.SCENARIOS)}
BUILDINGS = {"buildings": range(192), "buildings-test": range(10**6, 10**6 + 32)}
SIZES |= {name: len(seeds) for name, seeds in BUILDINGS.items()}


def check_name(name: str) -> None:
    """Raise `InputError` unless `name` is a known set of layouts."""
    if not isinstance(name, str) or name not in SIZES:
        raise unknown_name("set of layouts", str(name), SIZES)


@functools.cache
def floor_set(name: str) -> FloorSet:
    """The halls of racks with this name, built on first use."""
    check_name(name)
    if name in SEEDS:
        return FloorSet(list(map(generate, SEEDS[name])))
    if name in BUILDINGS:
        raise InputError(f"the layouts {name} are maps, not halls of racks; use env.floors instead")
    if name == "scenarios":
        return FloorSet(scenarios.floors(), list(scenarios.SCENARIOS))
    return FloorSet([standard_floor()])


@functools.cache
def standard_floor() -> Floor:
    """28 x 20 m: four rows of two racks, five aisles, three cross-aisles and four docks."""
    aisle, rack_length, rack_depth = 3.0, 7.0, 1.25
    columns = [4.0 + i * (aisle + rack_length) for i in range(3)]  # the cross-aisles' centre lines
    rows = [aisle / 2 + j * (aisle + rack_depth) for j in range(5)]  # the aisles' centre lines
    half_rack = rack_length / 2, rack_depth / 2
    racks = tuple(
        Rect(x + (aisle + rack_length) / 2, y + (aisle + rack_depth) / 2, *half_rack)
        for x in columns[:-1]
        for y in rows[:-1]
    )
    junctions = [(x, y) for x in columns for y in rows]
    aisles = [(i, i + len(rows)) for i in range(len(junctions) - len(rows))]
    aisles += [(i, i + 1) for i in range(len(junctions)) if (i + 1) % len(rows)]
    bounds = Rect(14.0, 10.0, 14.0, 10.0)
    return Floor(
        bounds=bounds,
        structure=Hall(bounds, racks),
        entrance=Rect(1.3, 7.9, 0.5, 1.5),
        docks=np.array([(27.0, y) for y in (2.5, 7.5, 12.5, 17.5)], np.float32),
        lanes=build_lanes(junctions, aisles, aisle),
    )
