"""A run folder's config, as docs/runs.md lays it out. Old versions must always open."""

import contextlib
import dataclasses
import itertools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.runs import floors
from jaxwh.runs.config import RunConfig
from jaxwh.runs.record import (
    FORMAT_VERSION,
    PARTIAL,
    RUN_FILE,
    differences,
    has_run,
    read_record,
    unreadable,
    write_record,
)

CURVE_FILE = "learning_curve.png"
LOCK_FILE = ".lock"

_SETTING_UP = {LOCK_FILE, floors.MAP_FOLDER, RUN_FILE + PARTIAL}


def new_folder(env_id: str, suffix: str = "") -> Path:
    """Make `runs/<id><suffix>-<n>` for the first n that is free, so that no other job takes it."""
    stem = env_id.replace(":", "-") + suffix  # Windows forbids a colon in a name
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (path := Path("runs", f"{stem}-{number}")).mkdir()
            break
    return path


def check_usable(folder: Path, config: RunConfig, resume: bool) -> None:
    """Refuse a folder that holds anything, unless it is this very run and is to be resumed."""
    if resume and has_run(folder):
        if changes := _changes(resumable_config(folder), config):
            raise InputError(f"cannot resume {folder} with another config: {'; '.join(changes)}")
    elif folder.exists():
        names = {path.name for path in folder.iterdir()} if folder.is_dir() else {folder.name}
        if names and not (LOCK_FILE in names and names <= _SETTING_UP):  # as an early kill leaves
            advice = "add --resume, or choose" if has_run(folder) else "choose"
            raise InputError(
                f"{folder} already exists, and is left as it is; {advice} another folder"
            )


def create(folder: Path, config: RunConfig, setup: Mapping[str, Any]) -> None:
    """It becomes a run with its last step, so a folder that opens is whole."""
    plain = _plain(config)
    if floors.has_map(config.env_id, config.settings):
        plain["settings"]["map"] = floors.keep_map(folder, config.env().map)
    write_record(folder, {"format_version": FORMAT_VERSION, "config": plain, **setup})


def read_config(folder: Path) -> RunConfig:
    record = read_record(folder)
    try:
        config = record["config"]
        if record["format_version"] == 1:  # whose networks flatten images
            config["ppo"]["conv_channels"] = ()
        if record["format_version"] <= 2 and floors.is_warehouse(config["env_id"]):
            config["settings"]["layouts"] = "fixed"  # the only floor there was
        if floors.has_map(config["env_id"], config["settings"]):
            config["settings"]["map"] = str(folder / config["settings"]["map"])
        return RunConfig.from_dict(config)
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise unreadable(folder, error) from error


def resumable_config(folder: Path) -> RunConfig:
    if (version := read_record(folder)["format_version"]) < 4:
        raise InputError(f"cannot resume {folder}: in format {version} it has only its weights")
    return read_config(folder)


def _plain(config: RunConfig) -> dict[str, Any]:
    """As JSON gives it back."""
    if floors.has_map(config.env_id, config.settings):  # which may be a path or a plan
        config = dataclasses.replace(config, settings={**config.settings, "map": ""})

    def numbers(array: Any) -> Any:
        return np.ravel(array).tolist() if np.ndim(array) else np.asarray(array).item()

    return json.loads(json.dumps(dataclasses.asdict(config), default=numbers))


def _changes(then: RunConfig, now: RunConfig) -> list[str]:
    if then.env_id != now.env_id:
        return [f"the env was {then.env_id} and is {now.env_id}"]
    found = [phrase.removeprefix("settings.") for phrase in differences(_plain(then), _plain(now))]
    maps = all(floors.has_map(each.env_id, each.settings) for each in (then, now))
    return found + ["the map differs"] * (maps and then.env().map != now.env().map)
