"""The `robot` option: a name, a robot file, a Nav2 parameter file or a `Robot`."""

import dataclasses
import math
import os
import re
from pathlib import Path
from typing import Any

from jaxwh.core.errors import InputError, unknown_name
from jaxwh.core.yaml_text import Pairs, load_yaml
from jaxwh.envs.warehouse.robot_file import nav2, ros_parameters
from jaxwh.envs.warehouse.robots import NAMED, Robot, escaped
from jaxwh.envs.warehouse.sensors import Lidar
from jaxwh.envs.warehouse.world.footprints import as_points

MAX_BYTES = 2**18
_TEXTS, _COUNTS = ("name", "action", "base"), ("num_beams", "rays_per_beam")
_FOOTPRINTS = {"radius", "length", "width", "footprint"}
_ANGLES = "fov", "yaw", "top_turn_rate", "turn_acceleration"
_DEGREES = re.compile(r"\s*(°|deg|degrees)(/s|/s\^?2|/s²)?$", re.IGNORECASE)


def as_robot(source: Any) -> Robot | None:
    """Resolve the option `robot`.

    Args:
        source: a name, the path of a robot file or a Nav2 parameter file, a `Robot`, or None.

    Returns:
        The robot, or None for None.
    """
    if source is None or isinstance(source, Robot):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"robot must be a name, a .yaml file or a jaxwh.Robot, not {source!r}")
    path = Path(os.path.expanduser(source))
    if path.suffix.lower() not in (".yaml", ".yml"):
        if (name := os.fspath(source)).lower() not in NAMED:
            raise InputError(
                f"{unknown_name('robot', name, NAMED)} A robot file's name must end in .yaml"
            )
        return NAMED[name.lower()]
    try:
        document = _load(path)
        if parameters := ros_parameters.entries(document):
            return nav2.nav2_robot(parameters, path.stem)
        fields = _fields(document, Robot, "it")
        sources: dict[str, str] = {}
        if "base" in fields:
            base = _base(path, fields.pop("base"))
            replaced = {*fields, *(_FOOTPRINTS if _FOOTPRINTS & fields.keys() else ())}
            sources = {k: x for k, x in base.sources.items() if k not in replaced}
            fields |= {k: getattr(base, k) for k in sources if k not in nav2.NOT_GIVEN}
        if not _FOOTPRINTS & fields.keys():
            raise InputError(
                "it has no footprint; give a radius, a length and a width, or a polygon as "
                "footprint: [[x, y], ...]"
            )
        if {"lidar", "lidars"} <= fields.keys():
            raise InputError("give lidar or lidars, not both")
        return Robot(name=fields.pop("name", "") or path.stem, **fields).with_sources(sources)
    except (InputError, OSError) as error:
        raise InputError(f"{source}: {getattr(error, 'strerror', None) or error}") from None


def _load(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES or not path.is_file():
        raise InputError(f"it must be a file of at most {MAX_BYTES:,} bytes")
    return load_yaml(path)


def _base(path: Path, name: str) -> Robot:
    """Read the Nav2 parameter file `name`, which is the `base` of the robot file at `path`."""
    try:
        if not name.isprintable():
            raise InputError("it must be a file name with only printable characters")
        folder = Path(os.path.realpath(path)).parent
        # A robot file may come from an untrusted run folder, so its base must not be a file outside
        # the robot file's folder.
        if not (file := Path(os.path.realpath(folder / name))).is_relative_to(folder):
            raise InputError("it must be in the robot file's folder, or in a folder below that")
        if not (parameters := ros_parameters.entries(_load(file))):
            raise InputError("it must be a Nav2 parameter file")
        return nav2.nav2_robot(parameters, file.stem)
    except (InputError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"its base, {escaped(name):.200}: {cause}") from None


def _fields(pairs: Any, kind: Any, owner: str) -> dict[str, Any]:
    known, fields = [field.name for field in dataclasses.fields(kind) if field.init], {}
    known += ["base"] if kind is Robot else []
    if not isinstance(pairs, Pairs):
        raise InputError(f"{owner} must be a mapping of keys to values, as in {known[1]}: 0.3")
    for name, value in pairs:
        if not isinstance(name, str):
            raise InputError(f"each key must be a single name, as in {known[1]}: 0.3")
        if name not in known:
            if kind is Robot and name in vars(Lidar()):
                raise InputError(f"{name} belongs under lidar, indented")
            raise unknown_name("key" if kind is Robot else "key of the lidar", name, known)
        if name in fields:
            raise InputError(f"it gives {name} twice; keep one")
        fields[name] = _value(name, value)
    return fields


def _lidars(entries: Any) -> list[Lidar]:
    if not isinstance(entries, list) or isinstance(entries, Pairs):
        raise InputError("lidars must be a list, with a dash before each lidar")
    lidars = []
    for number, entry in enumerate(entries, 1):
        try:
            lidars.append(Lidar(**_fields(entry, Lidar, "it")))
        except InputError as error:
            raise InputError(f"entry {number} of lidars: {error}") from None
    return lidars


def _value(name: str, text: Any) -> Any:
    if name == "lidar":
        return Lidar(**_fields(text, Lidar, name))
    if name == "lidars":
        return _lidars(text)
    if name == "footprint":
        return as_points(text)
    if name == "name" and text is None:
        return ""
    if not isinstance(text, str):
        raise InputError(f"{name} must have a single value")
    if name in _TEXTS:
        return text.strip()
    digits, in_degrees = _DEGREES.subn("", text.strip()) if name in _ANGLES else (text, 0)
    try:
        number = float(digits)
    except ValueError:
        unit = "in radians, or with deg after it" if name in _ANGLES else "with no unit after it"
        raise InputError(f"{name} must be a number, {unit}, not {text!r:.40}") from None
    if name in _COUNTS and number.is_integer():
        return int(number)
    return math.radians(number) if in_degrees else number
