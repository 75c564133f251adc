"""Open a map, in whichever format its name says."""

import dataclasses
import os
import warnings
from pathlib import Path
from typing import Any

from jaxwh.core.errors import InputError
from jaxwh.core.yaml_text import NOT_UTF_8
from jaxwh.envs.warehouse.floors.maps import ros, text
from jaxwh.envs.warehouse.floors.maps.plan import MAX_CELLS, Plan

_MAX_BYTES = {".yaml": 2**16, ".yml": 2**16, ".map": 2 * MAX_CELLS, ".txt": 2 * MAX_CELLS}
SUFFIXES = tuple(_MAX_BYTES)


def read_map(source: str | os.PathLike[str]) -> Plan:
    """Read a ROS `.yaml`, a Moving AI `.map` or a typed `.txt`.

    A string with a line break in it is a typed plan, and not the name of one.
    """
    return read_plan(source, mask=False)


def read_plan(source: Any, mask: bool) -> Plan:
    """A map, or a `mask` of keep-out zones, whose occupied cells are those zones."""
    if not isinstance(source, str | os.PathLike) or not source:
        raise InputError(f"a map is the path of a file, or a typed plan, not {source!r}")
    typed = isinstance(source, str) and "\n" in source
    name = "the typed map" if typed else os.fspath(source)
    try:
        if typed:
            plan, notes = text.read_typed(str(source)), list[str]()
        else:
            plan, notes = _read(Path(os.path.expanduser(source)), mask)
    except (ValueError, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(" ".join(f"{name}: {cause}".splitlines())) from error
    for note in notes:
        warnings.warn(f"{name}: {note}", stacklevel=3)
    return dataclasses.replace(plan, name=name)


def _read(path: Path, mask: bool) -> tuple[Plan, list[str]]:
    kind, size = path.suffix.lower(), path.stat().st_size
    if kind not in _MAX_BYTES or not path.is_file():
        raise InputError(
            "a map is a ROS .yaml file that names its image, a Moving AI .map or a typed .txt"
        )
    if size > _MAX_BYTES[kind]:
        raise InputError(f"it is over the limit of {_MAX_BYTES[kind]:,} bytes")
    if kind in (".yaml", ".yml"):
        return ros.read(path, mask)
    try:
        content = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(NOT_UTF_8) from None
    return (text.read_moving_ai if kind == ".map" else text.read_typed)(content), []
