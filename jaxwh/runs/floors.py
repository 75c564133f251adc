"""The settings that choose a warehouse's floor, and a run's own copy of its map."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxwh.core.registry import constructor, default_settings
from jaxwh.envs.warehouse.env import MAP_OPTIONS, WarehouseLidar
from jaxwh.runs.record import write_whole

MAP_FOLDER = "map"


def is_warehouse(env_id: str) -> bool:
    build = constructor(env_id)
    return isinstance(build, type) and issubclass(build, WarehouseLidar)


def has_map(env_id: str, settings: Mapping[str, Any]) -> bool:
    return settings.get("map") is not None and is_warehouse(env_id)


def keep_map(folder: Path, plan: Any) -> str:
    """Copy a plan's files into the run, and return the one that opens it, relative to `folder`."""
    (folder / MAP_FOLDER).mkdir(exist_ok=True)
    for name, content in plan.files.items():
        write_whole(folder / MAP_FOLDER / name, content)
    return f"{MAP_FOLDER}/{next(iter(plan.files))}"


def moved(env_id: str, settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` with `changes`. Another map or set of layouts replaces the old floor whole, and
    traffic that was as usual for the one becomes as usual for the other."""
    if {"map", "layouts"} & changes.keys() and is_warehouse(env_id):
        usual = default_settings(env_id, **settings)
        stale = [k for k in ("num_pedestrians", "num_forklifts") if settings.get(k) == usual[k]]
        settings = {k: x for k, x in settings.items() if k not in (*stale, "layouts", *MAP_OPTIONS)}
    return {**settings, **changes}
