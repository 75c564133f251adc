"""The floor plan of an env that was given a set of layouts in place of a map."""

import functools

import numpy as np

from jaxwh.envs.warehouse.floors import layouts
from jaxwh.envs.warehouse.floors.buildings import generate_building
from jaxwh.envs.warehouse.floors.halls import FloorGenerator, generated_set
from jaxwh.envs.warehouse.floors.maps.plan import FREE, OCCUPIED, Frame, Plan

_CELL = 0.1  # m


@functools.lru_cache(maxsize=4)
def first_plan(name: str, generator: FloorGenerator | None) -> Plan:
    """Return the first floor of the layouts with this `name`, or of the `generator`, as a map."""
    if name in layouts.BUILDINGS:
        return generate_building(layouts.BUILDINGS[name][0])
    hall = (generated_set(generator, name) if generator else layouts.floor_set(name))[0]
    middle, halves = np.array(hall.bounds, float).reshape(2, 2)
    columns, rows = np.rint(2 * halves / _CELL).astype(int) + 2  # with a wall all round
    corner = middle - halves - _CELL
    y, x = (np.indices((rows, columns)) + 0.5) * _CELL + corner[::-1, None, None]
    blocked = np.pad(np.zeros((rows - 2, columns - 2), bool), 1, constant_values=True)
    for block in (*hall.structure.racks, *hall.pallets):  # type: ignore[attr-defined]
        blocked |= (abs(x - block.x) <= block.half_x) & (abs(y - block.y) <= block.half_y)
    cells = np.where(blocked, OCCUPIED, FREE).astype(np.int8)
    return Plan(cells, _CELL, Frame(*corner.tolist()), name=f"layouts={name}")
