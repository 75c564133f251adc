"""A work file's `speed_mask`, which is decoded as Nav2's `speed_filter.cpp` decodes it."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.maps.listing import ROS_SUFFIXES
from jaxwh.envs.warehouse.floors.maps.plan import FREE, OCCUPIED, UNKNOWN
from jaxwh.envs.warehouse.floors.maps.reading import read_plan
from jaxwh.envs.warehouse.orders.work import SpeedMask
from jaxwh.envs.warehouse.orders.work_values import Value

_UNITS = "percent", "m/s"
_SAMPLE_SCALE = 100.0, -1.0  # the base and multiplier in Nav2's sample parameters
_MAX_SCALE = 1e4
_MAX_PATH_LENGTH = 4096


def mask_fields(value: Value) -> dict[str, Value]:
    """Return the fields of the `value` of `speed_mask`, which may be just the file's path."""
    if value.is_scalar:
        return {"file": value}
    return value.fields(["file"], ["unit", "base", "multiplier"])


def mask_path(value: Value, folder: Path) -> Path:
    """Return the YAML file that the `value` of `speed_mask` names, relative to `folder`."""
    file = mask_fields(value)["file"]
    path = folder / os.path.expanduser(file.text(_MAX_PATH_LENGTH).replace("\\", "/"))
    if path.suffix.lower() not in ROS_SUFFIXES:
        raise file.error(
            f"a speed mask is a ROS .yaml file that names its image, not {path.name!r}"
        )
    return path


def read_speed_mask(value: Value, folder: Path) -> tuple[SpeedMask, Mapping[str, bytes]]:
    """Read a speed mask, and warn of any cells that Nav2 would complain about.

    A cell's value from 1 to 100 gives the limit `base + multiplier * value`. There is no limit
    where the value is 0 or unknown, or where the result is 0, negative or over 100%.

    Args:
        value: the value of `speed_mask`.
        folder: the folder that its path is relative to.

    Returns:
        The mask, and a copy of its files by name, with the YAML file first.
    """
    fields, path = mask_fields(value), mask_path(value, folder)
    is_fraction = "unit" not in fields or fields["unit"].choice(_UNITS) == "percent"
    base, multiplier = _scale(value, fields, is_fraction)
    try:
        plan = read_plan(path, mask=True, graded=True)
    except InputError as error:
        raise fields["file"].error(f"cannot use the speed mask {error}") from None
    assert plan.resolution is not None  # a ROS map has one

    # A table by cell value, whose last entry is for UNKNOWN. Without the rounding, a result that
    # is meant to be 0 could be a tiny limit at which no robot ever crosses the cell.
    table = np.round(base + multiplier * np.arange(OCCUPIED + 2), 9)
    table[[FREE, UNKNOWN]] = 0
    invalid = (table < 0) | (is_fraction & (table > 100))
    table = np.where(invalid | (table == 0), np.inf, table / (100 if is_fraction else 1))
    limits = table.astype(np.float32)[plan.cells]

    notes = []
    if count := np.count_nonzero(plan.cells == UNKNOWN):
        notes.append(
            f"has {count:,} unknown cells, which set no limit here but keep the last one in Nav2; "
            "to use every shade, give it mode: scale, free_thresh: 0 and occupied_thresh: 1"
        )
    if count := np.count_nonzero(invalid[plan.cells]):
        bounds = "outside 0 to 100%" if is_fraction else "below 0"
        notes.append(
            f"has {count:,} cells whose limit is {bounds}, so they set no limit, as in Nav2; check "
            "base and multiplier"
        )
    if not notes and np.isinf(limits.min()):
        notes.append("sets no limit anywhere; a cell of 0 and a limit of 0 both mean no limit")
    for note in notes:
        warnings.warn(value.located(f"the speed mask {note}"), stacklevel=2)
    return SpeedMask(limits, is_fraction, plan.resolution, plan.origin), plan.files


def _scale(value: Value, fields: Mapping[str, Value], is_fraction: bool) -> tuple[float, float]:
    """Return the base and the multiplier.

    Nav2's node defaults to 0 and 1, but its samples use 100 and -1. Giving only one of the two
    would therefore be ambiguous.
    """
    given = [fields[key] for key in ("base", "multiplier") if key in fields]
    if not given and is_fraction:
        return _SAMPLE_SCALE
    if len(given) < 2:
        raise value.error(
            "speed_mask needs both base and multiplier, as in Nav2's costmap filter info server; "
            "a cell's limit is base + multiplier * its value from 1 to 100"
        )
    base, multiplier = (each.number(-_MAX_SCALE, _MAX_SCALE) for each in given)
    return base, multiplier
