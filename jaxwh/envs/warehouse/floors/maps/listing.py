"""Find the maps in a list or a folder, and pair each with its keep-out mask.

Only file names are used, because a mask has the same format as a map. Nav2's own masks are named
`depot_keepout`, `warehouse_keepout_mask`, `keepout_mask`, `depot_speed` or `speed_mask`.
"""

import collections
import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxwh.core.errors import InputError

ROS_SUFFIXES = ".yaml", ".yml"
SUFFIXES = *ROS_SUFFIXES, ".map", ".txt"
MASK_FOLDER = "keepout"  # where a copy of a map keeps its mask

_MAX_ENTRIES = 20_000  # in a folder and its subfolders
_KEEPOUT = re.compile(r"keep[\W_]?outs?", re.IGNORECASE)
_OTHER_MASKS = {"speed", "speedmask", "mask", "masks"}
_FILLERS = {"map", "mask", "masks", "filter", "filters", "zone", "zones", "limit", "limits"}


def split_sources(source: Any) -> Sequence[Any]:
    """Split the value of the `map` option into its items.

    Args:
        source: one map or folder, a list of them, or their paths separated by commas.

    Returns:
        The items. A path that exists is one item even if it contains a comma.
    """
    if isinstance(source, list | tuple):
        return source
    if isinstance(source, str) and ("," in source or source[:1] == "[") and "\n" not in source:
        paths = [part.strip(" '\"") for part in source.strip("[]").split(",") if part.strip()]
        return [source] if os.path.exists(os.path.expanduser(source)) else paths
    return [source]


def walk(folder: Path) -> tuple[list[Path], list[Path]]:
    """List a folder and its subfolders, following links and skipping hidden names.

    Each real folder is visited once. A link to one of its own parent folders is skipped, because it
    would lead back into the search.

    Args:
        folder: where to start.

    Returns:
        The folders that were visited, resolved, and the sorted files with a map's suffix.
    """
    visited: dict[Path, None] = {}
    files, count = [], 0
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        leads_back = bool(visited) and Path(parent).parent.resolve().is_relative_to(real)
        if real in visited or leads_back:
            folders.clear()
            continue
        visited[real] = None
        if (count := count + len(folders) + len(names)) > _MAX_ENTRIES:
            raise InputError(f"{folder} holds over {_MAX_ENTRIES:,} files; name a folder of maps")
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        files += [path for path in paths if path.suffix.lower() in SUFFIXES and path.is_file()]
    return list(visited), sorted(files)


def find_maps(folder: Path) -> dict[Path, Path | None]:
    """Find the maps in a folder and its subfolders.

    Args:
        folder: where to look.

    Returns:
        The path of each map, in sorted order, with the path of its keep-out mask or None. Other
        masks, such as speed masks, are left out with a warning.

    Raises:
        InputError: if there is no map, or if a keep-out mask cannot be paired with exactly one.
    """
    maps: dict[Path, Path | None] = {}
    masks = []
    for path in walk(folder)[1]:
        # A subfolder with a name such as `keepout` or `masks` marks all its files as masks.
        holds_masks = path.parent != folder and set(_subject(path.parent.name)) <= _OTHER_MASKS
        name = f"{path.parent.name} {path.stem}" if holds_masks else path.stem
        if _KEEPOUT.search(name):
            masks.append(path)
        elif _OTHER_MASKS.intersection(_words(name)):
            warnings.warn(
                f"{path} is left out, because by its name it is a speed mask or another mask that "
                "is not simulated; if it is a map, list the map files instead of their folder",
                stacklevel=2,
            )
        else:
            maps[path] = None
    if not maps:
        raise InputError(f"{folder}: it holds no ROS .yaml, Moving AI .map or typed .txt map")
    below = collections.defaultdict(list)
    for path in maps:
        for parent in path.parents:
            below[parent].append(path)
    for mask in masks:
        owner = _owner(mask, below)
        if maps[owner] is not None:
            raise InputError(f"{owner} has two keep-out masks, {maps[owner]} and {mask}; keep one")
        maps[owner] = mask
    return maps


def _owner(mask: Path, below: dict[Path, list[Path]]) -> Path:
    """Return the nearest map that the mask is named after, or just the nearest if it names none."""
    subject, found = _subject(mask.stem), []
    for folder in mask.parents:
        maps = below.get(folder, [])
        found = [x for x in maps if _subject(x.stem) == subject]
        # A map such as `depot/map.yaml` can also be named by its folder.
        found = found or [x for x in maps if _subject(f"{x.parent.name} {x.stem}") == subject]
        if found := found or ([] if subject else maps):
            found = [x for x in found if x.parent == folder] or found
            break
    if len(found) != 1:
        raise InputError(
            f"cannot tell which map the keep-out mask {mask} belongs to; name it after its map, "
            "as in depot.yaml and depot_keepout.yaml, or move it, or list the maps"
        )
    return found[0]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _subject(name: str) -> list[str]:
    """The words that say which building a file is about: `["depot"]` for `depot_keepout_mask`."""
    return [word for word in _words(_KEEPOUT.sub(" ", name)) if word not in _FILLERS]
