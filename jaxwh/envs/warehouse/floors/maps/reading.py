"""Read a map, in the format that its file extension indicates."""

import contextlib
import dataclasses
import os
import warnings
from pathlib import Path
from typing import Any

from jaxwh.core.errors import InputError
from jaxwh.core.yaml_text import NOT_UTF_8
from jaxwh.envs.warehouse.floors.maps import listing, ros, text
from jaxwh.envs.warehouse.floors.maps.plan import MAX_CELLS, Plan

_MAX_YAML_BYTES, _MAX_GRID_BYTES = 2**16, 2 * MAX_CELLS


def read_map(source: str | os.PathLike[str]) -> Plan:
    """Read a map: a ROS `.yaml` file, a Moving AI `.map` file or a floor plan typed in a `.txt`.

    Args:
        source: the path of the file. A string that contains a line break is read as the text of a
            floor plan.

    Returns:
        The floor plan, which the `map` option accepts.
    """
    return read_plan(source, mask=False)


def read_plan(source: Any, mask: bool, graded: bool = False) -> Plan:
    """Read a map or a mask.

    Args:
        source: a path or a typed plan, as for `read_map`.
        mask: whether it is a mask. The occupied cells of a keep-out mask are the keep-out zones.
        graded: whether the cells of a ROS map keep values from 1 to 99, as a speed mask's do.

    Returns:
        The plan, with the source's name for messages.
    """
    if not isinstance(source, str | os.PathLike) or not source:
        raise InputError(f"a map is the path of a file, or a typed plan, not {source!r}")
    typed = _is_typed(source)
    name = "the typed map" if typed else os.fspath(source)
    try:
        if typed:
            plan, notes = text.read_typed(str(source)), list[str]()
        else:
            plan, notes = _read(Path(os.path.expanduser(source)), mask, graded)
    except (ValueError, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(" ".join(f"{name}: {cause}".splitlines())) from error
    for note in notes:
        warnings.warn(f"{name}: {note}", stacklevel=3)
    return dataclasses.replace(plan, name=name)


def referenced_files(path: Any) -> list[Path]:
    """List every place on the disk that reading a map or a mask would open.

    Use it to check an untrusted input before reading it. A ROS YAML file is parsed to find its
    image, but nothing else is opened, and no file's content appears in an error or a warning.

    Args:
        path: a value of the `map` or `keepout` option: a file, a folder, or a list of those.

    Returns:
        Absolute paths with all links resolved: the input itself, the subfolders that are searched,
        the maps and masks in them, and the images that those name. They need not exist.
    """
    found = []
    for source in listing.split_sources(path):
        if _is_typed(source) or not isinstance(source, str | os.PathLike):
            continue
        named = Path(os.path.expanduser(source))
        folders, files = listing.walk(named) if os.path.isdir(named) else ([], [named])
        found += [named, *folders, *files]
        for file in files:
            with contextlib.suppress(ValueError, OSError):  # reading would fail at this point too
                if _checked_suffix(file) in listing.ROS_SUFFIXES:
                    found.append(ros.image_path(file))
    return list(dict.fromkeys(Path(os.path.realpath(each)) for each in found))


def _is_typed(source: Any) -> bool:
    return isinstance(source, str) and "\n" in source


def _checked_suffix(path: Path) -> str:
    kind, size = path.suffix.lower(), path.stat().st_size
    if kind not in listing.SUFFIXES or not path.is_file():
        raise InputError(
            "a map is a ROS .yaml file that names its image, a Moving AI .map or a typed .txt"
        )
    if size > (most := _MAX_YAML_BYTES if kind in listing.ROS_SUFFIXES else _MAX_GRID_BYTES):
        raise InputError(f"it is over the limit of {most:,} bytes")
    return kind


def _read(path: Path, mask: bool, graded: bool) -> tuple[Plan, list[str]]:
    if (kind := _checked_suffix(path)) in listing.ROS_SUFFIXES:
        return ros.read(path, mask, graded)
    try:
        content = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(NOT_UTF_8) from None
    return (text.read_moving_ai if kind == ".map" else text.read_typed)(content), []
