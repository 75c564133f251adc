"""Open a map, in whichever format its name says."""

import dataclasses
import os
import warnings
from pathlib import Path

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.maps import ros, text
from jaxwh.envs.warehouse.maps.plan import MAX_CELLS, Plan

_MAX_BYTES = {".yaml": 2**16, ".yml": 2**16, ".map": 2 * MAX_CELLS, ".txt": 2 * MAX_CELLS}


def read_map(source: str | os.PathLike[str]) -> Plan:
    """Read a ROS `.yaml`, a Moving AI `.map` or a typed `.txt`.

    A string with a line break in it is a typed plan, and not the name of one.
    """
    if not isinstance(source, str | os.PathLike) or not source:
        raise InputError(f"a map is the path of a file, or a typed plan, not {source!r}")
    typed = isinstance(source, str) and "\n" in source
    name = "the typed map" if typed else os.fspath(source)
    try:
        plan = text.read_typed(str(source)) if typed else _read(Path(os.path.expanduser(source)))
    except (ValueError, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(" ".join(f"{name}: {cause}".splitlines())) from error
    if plan.grey is not None:
        warnings.warn(
            f"{name}: its free_thresh makes {plan.grey.sum():,} grey cells free, as it does in "
            "Nav2; if they are unknown, set it to 0.196",
            stacklevel=2,
        )
    return dataclasses.replace(plan, name=name)


def _read(path: Path) -> Plan:
    kind, size = path.suffix.lower(), path.stat().st_size
    if kind not in _MAX_BYTES or not path.is_file():
        raise InputError(
            "a map is a ROS .yaml file that names its image, a Moving AI .map or a typed .txt"
        )
    if size > _MAX_BYTES[kind]:
        raise InputError(f"it is over the limit of {_MAX_BYTES[kind]:,} bytes")
    if kind in (".yaml", ".yml"):
        return ros.read(path)
    try:
        content = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as that") from None
    return text.read_moving_ai(content) if kind == ".map" else text.read_typed(content)
