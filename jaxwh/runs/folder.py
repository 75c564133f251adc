"""A run folder's config, as docs/runs.md lays it out. Old versions must always open."""

import contextlib
import itertools
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from jaxwh.core.errors import InputError
from jaxwh.core.files import PARTIAL, RUN_FILE, write_whole
from jaxwh.core.registry import constructor
from jaxwh.runs import checkpoint, loggers, metrics, old_formats
from jaxwh.runs.config import RunConfig
from jaxwh.runs.record import (
    FORMAT_VERSION,
    differences,
    has_run,
    has_sweep,
    locate,
    read_record,
    unreadable,
    write_record,
)

CURVE_FILE = "learning_curve.png"
LOCK_FILE = ".lock"

_INITIAL = checkpoint.INITIAL_FILE
_SETTING_UP = {LOCK_FILE, "map", "robot", _INITIAL, _INITIAL + PARTIAL, RUN_FILE + PARTIAL}
_LOGS = {metrics.METRICS_FILE, loggers.BOARD_FOLDER, loggers.CSV_FILE, loggers.WANDB_FOLDER}
_BEFORE_TRAINING = _SETTING_UP | _LOGS | {RUN_FILE}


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
    if len(config.extended_from) > len(recorded.extended_from):
        recorded = recorded.extended_to(config.learner.total_steps)
    if changes := changes_between(recorded, config):
        longer = config.learner.total_steps > recorded.learner.total_steps
        advice = " (--extend-to trains a finished run for longer)" if longer else ""
        raise InputError(
            f"cannot resume {folder} with another config: {'; '.join(changes)}{advice}"
        )


def taken(folder: Path, remedy: str) -> InputError:
    """The error for a folder that is in use, with any remedy besides choosing another."""
    kind = " with a run" if has_run(folder) else " with a sweep" if has_sweep(folder) else ""
    advice = f"{remedy}, or choose" if remedy else "choose"
    return InputError(
        f"{folder} already exists{kind}, and is left as it is; {advice} another folder"
    )


def create(folder: Path, config: RunConfig, setup: Mapping[str, Any]) -> None:
    """It becomes a run with its last step, so a folder that opens is whole."""
    plain = _plain(config)
    for place in config.file_options.values() if config.files else ():
        shutil.rmtree(folder / place, ignore_errors=True)  # from a try that never trained
    for name, source in config.files.items():
        for file, content in source.files.items():
            write_whole(folder / config.file_options[name] / file, content)
        entry = getattr(source, "entry", next(iter(source.files)))
        plain["settings"][name] = f"{config.file_options[name]}/{entry}"
    digests = {name: source.sha256 for name, source in config.files.items()}
    write_record(
        folder, {"format_version": FORMAT_VERSION, "config": plain, "digests": digests, **setup}
    )


def changed_copies(folder: Path, config: RunConfig) -> list[str]:
    """A phrase for each of the run's copies of an input file that is not what it was trained on."""
    digests = read_record(folder).get("digests", {})  # none before format 5
    return [
        f"its copy of the {name}, {config.settings[name]}, has changed since training began"
        for name, source in config.files.items()
        if digests.get(name, source.sha256) != source.sha256
    ]


def read_config(folder: Path) -> RunConfig:
    return config_in(read_record(folder), locate(folder) / RUN_FILE)


def config_in(record: Mapping[str, Any], path: Path) -> RunConfig:
    """From the record in the file `path`, to which the copies of input files are relative."""
    try:
        config = record["config"]
        old_formats.update_config(config, record["format_version"])
        for name in getattr(constructor(config["env_id"]), "file_options", ()):
            if config["settings"].get(name) is not None:
                config["settings"][name] = str(path.absolute().parent / config["settings"][name])
        return RunConfig.from_dict(config)
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise unreadable(path, error) from error


def going_on(record: Mapping[str, Any], config: RunConfig) -> dict[str, Any]:
    """The record of a run that will now write today's checkpoints, and may have been extended."""
    plain = _plain(config) | {"settings": record["config"]["settings"]}
    return {**record, "format_version": FORMAT_VERSION, "config": plain}


def resumable_config(folder: Path) -> RunConfig:
    if not checkpoint.has_whole_state(folder):
        version = read_record(folder)["format_version"]
        raise InputError(f"cannot resume {folder}: in format {version} it has only its weights")
    return read_config(folder)


def _plain(config: RunConfig) -> dict[str, Any]:
    """As JSON gives it back."""
    plain = config.as_dict()
    given = [name for name in config.file_options if config.settings.get(name) is not None]
    plain["settings"] |= {name: name for name in given}  # each may be a path, or what was read
    return json.loads(json.dumps(plain))


def changes_between(then: RunConfig, now: RunConfig) -> list[str]:
    """One phrase for each difference."""
    if then.env_id != now.env_id:
        return [f"the env was {then.env_id} and is {now.env_id}"]
    # With any setting that is newer than the run, at its default.
    old, new = (_plain(each.with_changes({})) for each in (then, now))
    found = [phrase.removeprefix("settings.") for phrase in differences(old, new)]
    return found + [f"the {k} differs" for k, x in then.files.items() if now.files.get(k, x) != x]
