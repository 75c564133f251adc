"""ROS `map_server` maps, read as Nav2's `map_io.cpp` reads them."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

from jaxwh.core.errors import InputError, check_number, unknown_name
from jaxwh.core.yaml_text import load_yaml
from jaxwh.envs.warehouse.maps import plan
from jaxwh.envs.warehouse.maps.plan import FREE, OCCUPIED, UNKNOWN, Frame, Plan

_KEYS = "image", "resolution", "origin", "negate", "occupied_thresh", "free_thresh"
_MODES = "trinary", "scale", "raw"
_SWITCH = dict.fromkeys(("1", "true", "yes", "on", "y"), True)
_SWITCH |= dict.fromkeys(("0", "false", "no", "off", "n"), False)
_FORMATS = {"PPM": ".pgm", "PNG": ".png", "BMP": ".bmp"}  # by Pillow's names
_MAX_IMAGE_BYTES = 5 * plan.MAX_CELLS
_UNKNOWN_SHADE = 205  # what map savers write


def read(path: Path) -> Plan:
    keys = _read_keys(path)
    resolution = _number("resolution", keys["resolution"], plan.MIN_CELL, plan.MAX_CELL)
    if not isinstance(keys["origin"], list) or len(keys["origin"]) != 3:
        raise InputError("origin must be three numbers, as in [x, y, yaw]")
    origin = Frame(*(_number("each of origin", part) for part in keys["origin"]))
    meaning = _meaning(keys)

    image = path.parent / _text("image", keys["image"])
    shades, opaque, suffix = _read_image(image)
    cells = meaning[shades]
    if opaque is not None and keys["mode"] != "raw":
        cells[~opaque] = UNKNOWN
    grey = None
    if keys["mode"] == "trinary" and meaning[_UNKNOWN_SHADE] == FREE:
        grey = (shades == _UNKNOWN_SHADE) & (cells == FREE)
        grey = grey if grey.any() else None
    copy = yaml.safe_dump(keys | {"image": f"map{suffix}"}, sort_keys=False)
    # Unquoted, as they were: no other reader would take '0.05' for a number.
    files = {"map.yaml": copy.replace("'", "").encode(), f"map{suffix}": image.read_bytes()}
    return Plan(cells, resolution, origin, grey, files=files)


def _read_keys(path: Path) -> dict[str, Any]:
    keys = load_yaml(path)
    if not isinstance(keys, dict):
        raise InputError(f"it must have the keys {', '.join(_KEYS)}")
    for key in _KEYS:
        if keys.get(key, "") == "":
            raise InputError(f"it has no {key}")
    mode = _text("mode", keys.get("mode", "trinary")).lower()
    if mode not in _MODES:
        raise unknown_name("mode", mode, _MODES)
    return {key: keys[key] for key in _KEYS} | {"mode": mode}


def _meaning(keys: dict[str, Any]) -> np.ndarray:
    """int8 [256]: the cell that each shade stands for."""
    free, occupied = (_number(key, keys[key], 0, 1) for key in ("free_thresh", "occupied_thresh"))
    if free > occupied:
        raise InputError(f"free_thresh ({free:g}) is above occupied_thresh ({occupied:g})")
    if (negate := _SWITCH.get(_text("negate", keys["negate"]).lower())) is None:
        raise InputError(f"negate must be 0, 1, false or true, not {keys['negate']!r}")
    shade = np.arange(256, dtype=np.float32)  # Nav2's precision decides a shade on a threshold
    if keys["mode"] == "raw":
        percent = np.where(shade <= OCCUPIED, shade, UNKNOWN)
    else:
        chance = shade / 255 if negate else 1 - shade / 255
        scaled = np.floor(100 * (chance - free) / max(occupied - free, 1e-9) + 0.5)
        between = scaled if keys["mode"] == "scale" else UNKNOWN
        percent = np.where(chance <= free, FREE, np.where(chance >= occupied, OCCUPIED, between))
    # A cell is solid or it is not, so one that may be occupied is unknown.
    return np.where(np.isin(percent, (FREE, OCCUPIED)), percent, UNKNOWN).astype(np.int8)


def _read_image(path: Path) -> tuple[np.ndarray, np.ndarray | None, str]:
    """uint8 shades from the lowest row up, which are opaque if any may not be, and a suffix."""
    if not path.is_file():
        raise InputError(f"its image {path} does not exist")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path, formats=list(_FORMATS))  # which reads only the header
        with image:
            plan.check_size(*image.size)
            if path.stat().st_size > _MAX_IMAGE_BYTES:
                raise InputError(f"it is over the limit of {_MAX_IMAGE_BYTES:,} bytes")
            opaque = None
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip
                shades = (np.asarray(image) // 257).astype(np.uint8)
            elif image.has_transparency_data:
                shades, alpha = map(np.asarray, image.convert("RGBA").convert("LA").split())
                opaque = alpha[::-1] == 255
            else:
                shades = np.asarray(image.convert("L"))
            return shades[::-1], opaque, _FORMATS[str(image.format)]
    except Image.DecompressionBombError:
        cause = f"it is over the limit of {plan.MAX_CELLS:,} cells"
    except Image.UnidentifiedImageError:
        cause = "it is not a PGM, PNG or BMP"
    except InputError as error:
        cause = str(error)
    except (OSError, ValueError, SyntaxError) as error:  # Pillow's decoders raise each
        cause = getattr(error, "strerror", None) or f"it is damaged ({error})"
    raise InputError(f"cannot use its image {path}: {cause}")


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
