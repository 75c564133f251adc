"""A run folder's config, as docs/runs.md lays it out. Old versions must always open."""

import contextlib
import dataclasses
import itertools
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.core.files import PARTIAL, RUN_FILE
from jaxwh.runs import floors, metrics
from jaxwh.runs.config import RunConfig
from jaxwh.runs.record import (
    FORMAT_VERSION,
    differences,
    has_run,
    has_sweep,
    read_record,
    unreadable,
    write_record,
)

CURVE_FILE = "learning_curve.png"
LOCK_FILE = ".lock"

_SETTING_UP = {LOCK_FILE, floors.MAP_FOLDER, RUN_FILE + PARTIAL}
_BEFORE_TRAINING = _SETTING_UP | {RUN_FILE, metrics.METRICS_FILE, metrics.BOARD_FOLDER}


def new_folder(env_id: str, suffix: str = "") -> Path:
    """Make `runs/<id><suffix>-<n>` for the first n that is free, so that no other job takes it."""
    stem = env_id.replace(":", "-") + suffix  # Windows forbids a colon in a name
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (path := Path("runs", f"{stem}-{number}")).mkdir()
            break
    return path


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system takes the lock back however the process ends."""
    try:
        lock = filelock.FileLock(folder / LOCK_FILE, blocking=False).acquire()
    except filelock.Timeout:
        raise InputError(f"another process is training in {folder}") from None
    with lock:
        yield


def is_untrained(folder: Path) -> bool:
    """Whether it holds nothing to lose: at most a run that stopped before its first update, as one
    does that runs out of memory."""
    if not folder.is_dir():
        return not folder.exists()
    names, rows = {path.name for path in folder.iterdir()}, folder / metrics.METRICS_FILE
    if RUN_FILE in names:
        return names <= _BEFORE_TRAINING and rows.exists() and not rows.stat().st_size
    return not names or (LOCK_FILE in names and names <= _SETTING_UP)  # as an early kill leaves


def discard(folder: Path) -> None:
    """Remove a folder that `is_untrained`."""
    with locked(folder):
        unwanted = is_untrained(folder)
    if unwanted:
        shutil.rmtree(folder)


def check_usable(folder: Path, config: RunConfig, resume: bool) -> None:
    """Refuse a folder that holds anything, unless it is this very run and is to be resumed."""
    if is_untrained(folder):
        return
    if not (resume and has_run(folder)):
        raise taken(folder, "add --resume to go on with it" if has_run(folder) else "")
    recorded = resumable_config(folder)
    if changed := changed_copies(folder, recorded):
        raise InputError(f"cannot resume {folder}: {changed[0]}; restore it")
    if changes := changes_between(recorded, config):
        raise InputError(f"cannot resume {folder} with another config: {'; '.join(changes)}")


def taken(folder: Path, remedy: str) -> InputError:
    """The error for a folder that is in use, with any remedy besides choosing another."""
    kind = " with a run" if has_run(folder) else " with a sweep" if has_sweep(folder) else ""
    advice = f"{remedy}, or choose" if remedy else "choose"
    return InputError(
        f"{folder} already exists{kind}, and is left as it is; {advice} another folder"
    )


def create(folder: Path, config: RunConfig, setup: Mapping[str, Any]) -> None:
    """It becomes a run with its last step, so a folder that opens is whole."""
    plain, plans = _plain(config), floors.plans(config)
    for name, plan in plans.items():
        plain["settings"][name] = floors.keep_copy(folder, name, plan)
    digests = {name: plan.sha256 for name, plan in plans.items()}
    write_record(
        folder, {"format_version": FORMAT_VERSION, "config": plain, "digests": digests, **setup}
    )


def changed_copies(folder: Path, config: RunConfig) -> list[str]:
    """A phrase for each of the run's own maps that no longer shows what it was trained on."""
    digests = read_record(folder).get("digests", {})  # none before format 5
    return [
        f"its copy of the {name}, {config.settings[name]}, has changed since training began"
        for name, plan in floors.plans(config).items()
        if digests.get(name, plan.sha256) != plan.sha256
    ]


def read_config(folder: Path) -> RunConfig:
    record = read_record(folder)
    try:
        config = record["config"]
        if record["format_version"] == 1:  # whose networks flatten images
            config["ppo"]["conv_channels"] = ()
        if record["format_version"] <= 2 and floors.is_warehouse(config["env_id"]):
            config["settings"]["layouts"] = "fixed"  # the only floor there was
        for name in floors.files_among(config["env_id"], config["settings"]):
            config["settings"][name] = str(folder.absolute() / config["settings"][name])
        return RunConfig.from_dict(config)
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise unreadable(folder, error) from error


def resumable_config(folder: Path) -> RunConfig:
    if (version := read_record(folder)["format_version"]) < 4:
        raise InputError(f"cannot resume {folder}: in format {version} it has only its weights")
    return read_config(folder)


def _plain(config: RunConfig) -> dict[str, Any]:
    """As JSON gives it back."""
    files = floors.files_among(config.env_id, config.settings)  # each may be a path or a plan
    config = dataclasses.replace(config, settings={**config.settings, **{k: k for k in files}})

    def numbers(array: Any) -> Any:
        return np.ravel(array).tolist() if np.ndim(array) else np.asarray(array).item()

    return json.loads(json.dumps(dataclasses.asdict(config), default=numbers))


def changes_between(then: RunConfig, now: RunConfig) -> list[str]:
    """One phrase for each difference."""
    if then.env_id != now.env_id:
        return [f"the env was {then.env_id} and is {now.env_id}"]
    # With any setting that is newer than the run, at its default.
    old, new = (_plain(each.with_changes({})) for each in (then, now))
    found = [phrase.removeprefix("settings.") for phrase in differences(old, new)]
    plans = floors.plans(then), floors.plans(now)
    return found + [f"the {k} differs" for k, x in plans[0].items() if plans[1].get(k, x) != x]
