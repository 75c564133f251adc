"""Several maps, from a list or a folder."""

import dataclasses
import functools
import hashlib
import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.maps.plan import Plan
from jaxwh.envs.warehouse.floors.maps.reading import SUFFIXES, read_plan

MAX_MAPS = 1000
MAX_CELLS = 200_000_000  # in all

_MAX_ENTRIES = 20_000  # in a folder and those within it
_NUMBER = re.compile(r"^\d{3}-")  # that keeps a run's copies in order


@dataclasses.dataclass(frozen=True, repr=False)
class PlanSet:
    """Equal to another if they show the same floors in the same order."""

    plans: tuple[Plan, ...]
    names: tuple[str, ...] = dataclasses.field(compare=False)  # short, for scores

    entry = ""  # what opens its `files`: the folder that they are in

    def __str__(self) -> str:
        more = f" and {len(self.names) - 3:,} more" if len(self.names) > 3 else ""
        return f"the maps {', '.join(self.names[:3])}{more}"

    def __repr__(self) -> str:
        return f"<{self}>"

    @functools.cached_property
    def sha256(self) -> str:
        return hashlib.sha256("".join(plan.sha256 for plan in self.plans).encode()).hexdigest()

    @property
    def files(self) -> dict[str, bytes]:
        """A copy, with a numbered folder for each."""
        folders = (re.sub(r"[^\w .-]|[ .]$", "_", name[:50]) for name in self.names)
        return {
            f"{number:03}-{folder}/{file}": content
            for number, (plan, folder) in enumerate(zip(self.plans, folders, strict=True))
            for file, content in plan.files.items()
        }


def read_plans(source: Any) -> Plan | PlanSet:
    """One map, or several: a list, paths with commas between them, or a folder."""
    if isinstance(source, Plan | PlanSet):
        return source
    listed = _listed(source)
    sources = [each for part in listed for each in _within(part)]
    if not 1 <= len(sources) <= MAX_MAPS:
        raise InputError(f"map takes from 1 to {MAX_MAPS:,} maps, not {len(sources):,}")
    plans, cells = [], 0
    for each in sources:
        try:
            plans.append(each if isinstance(each, Plan) else read_plan(each, mask=False))
        except InputError as error:
            if any(each is part for part in listed):
                raise
            raise InputError(f"{error}; if it is no map, move it, or list the maps") from error
        if (cells := cells + plans[-1].cells.size) > MAX_CELLS:
            raise InputError(f"the maps have over {MAX_CELLS:,} cells in all, which is the limit")
    return plans[0] if len(plans) == 1 else PlanSet(tuple(plans), _short_names(plans))


def _listed(source: Any) -> Sequence[Any]:
    if isinstance(source, list | tuple):
        return source
    if isinstance(source, str) and ("," in source or source[:1] == "[") and "\n" not in source:
        paths = [part.strip(" '\"") for part in source.strip("[]").split(",") if part.strip()]
        return [source] if os.path.exists(os.path.expanduser(source)) else paths
    return [source]


def _within(source: Any) -> list[Any]:
    """The maps in a folder and those within it, by name. Anything else stands for itself."""
    if not isinstance(source, str | os.PathLike) or not os.path.isdir(os.path.expanduser(source)):
        return [source]
    folder, found = Path(source).expanduser(), []
    for count, path in enumerate(folder.rglob("*")):
        if count == _MAX_ENTRIES:
            raise InputError(f"{source} holds over {_MAX_ENTRIES:,} files; name a folder of maps")
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in SUFFIXES and path.is_file() and not hidden:
            found.append(path)
    for mask in sorted(path for path in found if "keepout" in path.name.lower()):
        found.remove(mask)
        warnings.warn(
            f"{mask} is left out, as by its name it is a keep-out mask; if it is a map, list it",
            stacklevel=2,
        )
    if not found:
        raise InputError(f"{source}: it holds no ROS .yaml, Moving AI .map or typed .txt")
    return sorted(found)


def _short_names(plans: Sequence[Plan]) -> tuple[str, ...]:
    """Each file's, or its folder's if it is just `map`; with its number if two are alike."""
    paths = [PurePath(plan.name) for plan in plans]
    names = [(x.stem == "map" and _NUMBER.sub("", x.parent.name)) or x.stem for x in paths]
    return tuple(f"{x} {i}" if names.count(x) > 1 else x for i, x in enumerate(names))
