"""Check and normalise an env's map options, so that equal envs compare equal."""

from typing import Any

import numpy as np

from jaxwh.core.errors import InputError, check_number
from jaxwh.envs.warehouse.floors.maps.plan import MAX_CELL, MIN_CELL, Plan, Point
from jaxwh.envs.warehouse.floors.maps.plan_set import PlanSet, read_plans
from jaxwh.envs.warehouse.floors.maps.reading import read_plan

DEFAULT_CELL = 1.0  # m, for a format that has no unit

_MAX_POINTS = 4096


def tidy_options(
    source: Any, cell_size: Any, entrance: Any, docks: Any, keepout: Any
) -> dict[str, Any]:
    """Read and check the options that describe a map.

    Args:
        source: the `map` option.
        cell_size: metres per cell for a format that has no unit, or None.
        entrance: one (x, y) point or several, in metres in the map's frame, or None.
        docks: points like `entrance`, or None.
        keepout: a keep-out mask, or None.

    Returns:
        The options by name, with the files read and the points as tuples.
    """
    plan = read_plans(source)
    if cell_size is not None:
        check_number("cell_size", cell_size, MIN_CELL, MAX_CELL)
        plans = plan.plans if isinstance(plan, PlanSet) else [plan]
        if all(each.resolution not in (None, cell_size) for each in plans):
            raise InputError(f"{plan}: its resolution sets the cell size, so leave out cell_size")
    if isinstance(plan, PlanSet):
        for name, value in {"entrance": entrance, "docks": docks, "keepout": keepout}.items():
            if value is not None:
                raise InputError(f"{name} needs a single map, but {len(plan.plans):,} were given")
        return {"map": plan, "cell_size": cell_size and float(cell_size)}
    mask = keepout if isinstance(keepout, Plan | None) else read_plan(keepout, mask=True)
    return {
        "map": plan if mask is None else plan.with_mask(None),  # the option replaces a found mask
        "cell_size": float(cell_size or plan.resolution or DEFAULT_CELL),
        "entrance": _points("entrance", entrance),
        "docks": _points("docks", docks),
        "keepout": mask and plan.align(mask),
    }


def _points(name: str, value: Any) -> tuple[Point, ...]:
    """Parse points from one pair, a list of pairs, or a flat list of coordinates."""
    try:
        numbers = np.array(() if value is None else value, float)
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    paired = numbers.size % 2 == 0 and numbers.shape[1:] in ((), (2,))
    if not paired or not np.isfinite(numbers).all() or numbers.size > 2 * _MAX_POINTS:
        raise InputError(
            f"{name} must be pairs of x and y in metres, at most {_MAX_POINTS:,}, not {value!r:.80}"
        )
    return tuple((x, y) for x, y in numbers.reshape(-1, 2).tolist())
