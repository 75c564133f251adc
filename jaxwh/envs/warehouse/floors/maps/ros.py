"""ROS `map_server` maps, read as Nav2's `map_io.cpp` reads them."""

import math
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import yaml

from jaxwh.core.errors import InputError, check_number, unknown_name
from jaxwh.core.yaml_text import SWITCHES, Pairs, load_yaml
from jaxwh.envs.warehouse.floors.maps import plan
from jaxwh.envs.warehouse.floors.maps.images import read_shades
from jaxwh.envs.warehouse.floors.maps.plan import FREE, OCCUPIED, UNKNOWN, Frame, Plan

_KEYS = "image", "resolution", "origin", "negate", "occupied_thresh", "free_thresh"
_MODES = "trinary", "scale", "raw"
_UNKNOWN_SHADE = 205  # what map savers write


def read(path: Path, mask: bool = False, graded: bool = False) -> tuple[Plan, list[str]]:
    """Read a ROS map.

    Args:
        path: its YAML file.
        mask: whether it is a mask.
        graded: whether cells keep values from 1 to 99, as those of a speed mask do.

    Returns:
        The plan, and the warnings to show to the user.
    """
    keys, notes = _read_keys(path), list[str]()
    resolution = _number("resolution", keys["resolution"], plan.MIN_CELL, plan.MAX_CELL)
    origin, percent = _origin(keys, notes), _percentages(keys)
    name = _text("image", keys["image"])
    if not (image := _find_image(path.parent, name)).is_file():
        raise InputError(
            f"its image {image} does not exist; put it beside this file, or fix the 'image' line"
        )
    if image != path.parent / name:
        notes.append(
            f"its image {name} does not exist, so {image} is used; write image: {image.name}"
        )
    shades, opaque, suffix, spare = read_shades(image)
    if spare:
        notes.append(
            f"{image} has {spare:,} bytes after its last pixel; is its header's size right?"
        )

    cells = percent[shades]
    if opaque is not None and keys["mode"] != "raw":
        cells[~opaque] = UNKNOWN
    # A cell is either blocked or free here, so treat a partly occupied cell as unknown.
    if not graded and (partly := (cells > FREE) & (cells < OCCUPIED)).any():
        cells[partly] = UNKNOWN
        difference = (
            "Nav2 makes them costly, but jaxwh does not treat them as keep-out zones"
            if mask
            else "jaxwh treats them as blocked, but by default Nav2's costmap treats them as free"
        )
        notes.append(
            f"in {keys['mode']} mode, {partly.sum():,} of its cells are from 1 to 99% occupied: "
            f"{difference}; paint them black or white so that the two agree"
        )
    grey = None
    if keys["mode"] == "trinary" and percent[_UNKNOWN_SHADE] == FREE and not mask:
        grey = (shades == _UNKNOWN_SHADE) & (cells == FREE)
        grey = grey if grey.any() else None
    if grey is not None:
        notes.append(
            f"its free_thresh makes {grey.sum():,} grey cells free, as it does in Nav2; if they "
            "are unknown, set free_thresh to 0.196"
        )
    changed = {"image": f"map{suffix}", "origin": list(origin)}
    copy = yaml.safe_dump(keys | changed, sort_keys=False)
    # Remove the quotes, since other readers would not parse '0.05' as a number.
    files = {"map.yaml": copy.replace("'", "").encode(), f"map{suffix}": image.read_bytes()}
    return Plan(cells, resolution, origin, grey, files=files), notes


def image_path(path: Path) -> Path:
    """Find the image that `read` would open, without opening it.

    Args:
        path: a map's YAML file.

    Returns:
        The image's path, which need not exist.
    """
    return _find_image(path.parent, _text("image", _read_keys(path)["image"]))


def _read_keys(path: Path) -> dict[str, Any]:
    pairs = load_yaml(path)
    if not isinstance(pairs, Pairs):
        raise InputError(f"it must have the keys {', '.join(_KEYS)}")
    keys: dict[str, Any] = {}
    for key, value in pairs:
        if key in (*_KEYS, "mode") and keys.setdefault(key, value) is not value:
            raise InputError(f"it gives {key} twice; keep one")
    for key in _KEYS:
        if keys.get(key) in (None, ""):
            raise InputError(f"it has no {key}")
    mode = _text("mode", keys.get("mode", "trinary")).lower()
    if mode not in _MODES:
        raise unknown_name("mode", mode, _MODES)
    return {key: keys[key] for key in _KEYS} | {"mode": mode}


def _origin(keys: dict[str, Any], notes: list[str]) -> Frame:
    if type(keys["origin"]) is not list or len(keys["origin"]) != 3:
        raise InputError("origin must be three numbers, as in [x, y, yaw]")
    x, y, yaw = keys["origin"]
    # ROS's map_saver writes a yaw of nan for a map that was published with no orientation.
    if _text("each of origin", yaw).lower().lstrip("+-.") == "nan":
        notes.append(f"its origin's yaw is {yaw}, which is read as 0; write 0 there")
        yaw = "0"
    origin = Frame(*(_number("each of origin", part) for part in (x, y, yaw)))
    if origin.yaw:
        notes.append(
            f"its origin's yaw of {origin.yaw:g} rotates the map in jaxwh, but Nav2's costmap "
            "ignores that; to get the same coordinates as Nav2, set it to 0"
        )
    return origin


def _find_image(folder: Path, name: str) -> Path:
    """Find the image, also looking beside the YAML file, since savers write the robot's path."""
    named, beside = folder / name, folder / PureWindowsPath(name).name  # after / or a backslash
    return beside if beside.is_file() and not named.is_file() else named


def _percentages(keys: dict[str, Any]) -> np.ndarray:
    """int8 [256]: how occupied a cell of each shade is, or UNKNOWN."""
    free, occupied = (_number(key, keys[key], 0, 1) for key in ("free_thresh", "occupied_thresh"))
    if free > occupied:
        raise InputError(f"free_thresh ({free:g}) is above occupied_thresh ({occupied:g})")
    if (negate := SWITCHES.get(_text("negate", keys["negate"]).lower())) is None:
        raise InputError(f"negate must be 0, 1, false or true, not {keys['negate']!r}")
    # Use float32, as Nav2 does, so that shades exactly on a threshold get the same result.
    shade = np.arange(256, dtype=np.float32)
    if keys["mode"] == "raw":
        return np.where(shade <= OCCUPIED, shade, UNKNOWN).astype(np.int8)
    occupancy = shade / 255 if negate else 1 - shade / 255
    scaled = np.floor(100 * (occupancy - free) / max(occupied - free, 1e-9) + 0.5)
    between = scaled if keys["mode"] == "scale" else UNKNOWN
    percent = np.where(occupancy <= free, FREE, np.where(occupancy >= occupied, OCCUPIED, between))
    return percent.astype(np.int8)


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{key} must be a single value")
    return value.strip()


def _number(key: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    text = _text(key, value)
    try:
        number = float(text)
    except ValueError:
        raise InputError(f"{key} must be a number, not {text!r}") from None
    check_number(key, number, low, high)
    return number
