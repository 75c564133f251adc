"""The settings that choose a warehouse's floor, and a run's own copy of its map."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxwh.core.files import write_whole
from jaxwh.core.registry import constructor, default_settings
from jaxwh.envs.warehouse.env import MAP_OPTIONS, WarehouseLidar

MAP_FOLDER = "map"

# The settings that name a file, and where in a run its copy goes.
_COPIES = {"map": MAP_FOLDER, "keepout": f"{MAP_FOLDER}/keepout"}


def is_warehouse(env_id: str) -> bool:
    build = constructor(env_id)
    return isinstance(build, type) and issubclass(build, WarehouseLidar)


def has_map(env_id: str, settings: Mapping[str, Any]) -> bool:
    return "map" in files_among(env_id, settings)


def files_among(env_id: str, settings: Mapping[str, Any]) -> list[str]:
    """The names of those that are a map or its keep-out mask."""
    return [name for name in _COPIES if settings.get(name) is not None and is_warehouse(env_id)]


def plans(config: Any) -> dict[str, Any]:
    """A `RunConfig`'s map and keep-out mask as they were read, by the names of their settings."""
    return {
        name: getattr(config.env(), name) for name in files_among(config.env_id, config.settings)
    }


def keep_copy(folder: Path, setting: str, plan: Any) -> str:
    """Copy a plan's files into the run, and return the one that opens it, relative to `folder`."""
    for name, content in plan.files.items():
        write_whole(folder / _COPIES[setting] / name, content)
    return f"{_COPIES[setting]}/{next(iter(plan.files))}"


def moved(config: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    """A `RunConfig`'s settings with `changes`. Another map or set of layouts replaces the old floor
    whole, and traffic that was as usual for the one becomes as usual for the other."""
    settings = dict(config.settings)
    if not ({"map", "layouts"} & changes.keys() and is_warehouse(config.env_id)):
        return settings | dict(changes)
    if changes.get("map") is not None:
        from jaxwh.envs.warehouse.maps.options import as_plan  # Pillow is slow to import

        changes = {**changes, "map": as_plan(changes["map"])}
        if changes["map"] == config.env().map:
            return settings | changes
        if left := [k for k in MAP_OPTIONS if settings.get(k) is not None and k not in changes]:
            warnings.warn(
                f"{changes['map']} is not the run's own map, so it does not get the run's "
                f"{' or '.join(left)}; set any that it needs",
                stacklevel=4,
            )
    usual = default_settings(config.env_id, **settings)
    stale = [k for k in ("num_pedestrians", "num_forklifts") if settings.get(k) == usual[k]]
    kept = {k: x for k, x in settings.items() if k not in (*stale, "layouts", *MAP_OPTIONS)}
    return kept | dict(changes)
