"""Create, check and read run folders, as laid out in docs/runs.md. Old formats must still open."""

import contextlib
import itertools
import json
import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

from jaxwh.config.run_config import PARTS, RunConfig, recordable
from jaxwh.core.errors import InputError
from jaxwh.core.files import PARTIAL, RUN_FILE, write_whole
from jaxwh.core.registry import defaults_of, rules_for
from jaxwh.runs import checkpoint, loggers, metrics, old_formats, trust, user_code
from jaxwh.runs.record import (
    FORMAT_VERSION,
    differences,
    has_run,
    has_sweep,
    locate,
    read_record,
    setups,
    unreadable,
    write_record,
)

CURVE_FILE = "learning_curve.png"
LOCK_FILE = ".lock"

_INITIAL = checkpoint.INITIAL_FILE
_COPIES = "map", "robot", "work"  # the folders that hold copies of a run's input files
_SETTING_UP = {LOCK_FILE, *_COPIES, _INITIAL, _INITIAL + PARTIAL, RUN_FILE + PARTIAL}
_LOGS = {metrics.METRICS_FILE, loggers.BOARD_FOLDER, loggers.CSV_FILE, loggers.WANDB_FOLDER}
_BEFORE_TRAINING = _SETTING_UP | _LOGS | {RUN_FILE}
# Glob patterns for the paths that training writes, which must not be links. `checkpoints` itself
# may be a link, for example to a larger disk.
_WRITTEN = (
    *_SETTING_UP,
    RUN_FILE,
    CURVE_FILE,
    metrics.METRICS_FILE,
    loggers.CSV_FILE,
    "wandb/id",
    "checkpoints/*",
    "checkpoints/*/*",
)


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
    """Hold the folder's lock. The operating system releases it however the process ends."""
    try:
        lock = filelock.FileLock(folder / LOCK_FILE, blocking=False).acquire()
    except filelock.Timeout:
        raise InputError(f"another process is training in {folder}") from None
    with lock:
        yield


def is_untrained(folder: Path) -> bool:
    """Return whether `folder` has nothing worth keeping.

    It may hold a run that stopped before its first update, for example by running out of memory.
    """
    if not folder.is_dir():
        return not folder.exists()
    names, rows = {path.name for path in folder.iterdir()}, folder / metrics.METRICS_FILE
    if RUN_FILE in names:
        return names <= _BEFORE_TRAINING and rows.exists() and not rows.stat().st_size
    return not names or (LOCK_FILE in names and names <= _SETTING_UP)  # killed during set-up


def discard(folder: Path) -> None:
    """Remove a folder that `is_untrained`."""
    with locked(folder):
        unwanted = is_untrained(folder)
    if unwanted:
        shutil.rmtree(folder)


def check_usable(folder: Path, config: RunConfig, resume: bool) -> None:
    """Raise unless `folder` is unused, or holds this same run and `resume` is set."""
    check_no_links(folder, _WRITTEN)
    if is_untrained(folder):
        return
    if not (resume and has_run(folder)):
        raise taken(folder, "add --resume to continue it" if has_run(folder) else "")
    recorded = resumable_config(folder)
    if changed := changed_copies(folder, recorded):
        raise InputError(f"cannot resume {folder}: {changed[0]}; restore it")
    warn_of_changes(folder, recorded)
    if len(config.extended_from) > len(recorded.extended_from):
        recorded = recorded.extended_to(config.learner.total_steps)
    if changes := changes_between(recorded, config):
        longer = config.learner.total_steps > recorded.learner.total_steps
        advice = " (--extend-to trains a finished run for longer)" if longer else ""
        raise InputError(
            f"cannot resume {folder} with another config: {'; '.join(changes)}{advice}"
        )


def check_no_links(folder: Path, patterns: Sequence[str]) -> None:
    """Raise if a path that jaxwh would write is a symbolic link. `patterns` are glob patterns."""
    # Add a wildcard, since otherwise `glob` skips a link whose target does not exist yet.
    for path in (path for pattern in patterns for path in folder.glob(f"{pattern.rstrip('*')}*")):
        if path.is_symlink() and any(map(path.match, patterns)):
            raise InputError(
                f"{path} is a link, which training would write through; replace it with a copy"
            )


def taken(folder: Path, remedy: str) -> InputError:
    """Return the error for a folder that is in use. `remedy` is any alternative to a new folder."""
    kind = " with a run" if has_run(folder) else " with a sweep" if has_sweep(folder) else ""
    advice = f"{remedy}, or choose" if remedy else "choose"
    return InputError(
        f"{folder} already exists{kind}, and is left as it is; {advice} another folder"
    )


def create(folder: Path, config: RunConfig, setup: Mapping[str, Any]) -> None:
    """Create a run folder. `run.json` is written last, so any folder that opens is complete."""
    plain, places = _plain(config), rules_for(config.env_id).files
    for place in places.values() if config.files else ():
        shutil.rmtree(folder / place, ignore_errors=True)  # left by an attempt that never trained
    for name, source in config.files.items():
        for file, content in source.files.items():
            write_whole(folder / places[name] / file, content)
        entry = getattr(source, "entry", next(iter(source.files)))
        plain["settings"][name] = f"{places[name]}/{entry}"
    digests = {name: source.sha256 for name, source in config.files.items()}
    write_record(
        folder, {"format_version": FORMAT_VERSION, "config": plain, "digests": digests, **setup}
    )


def changed_copies(folder: Path, config: RunConfig) -> list[str]:
    """Return a message for each of the run's input files that has changed since training began."""
    digests = read_record(folder).get("digests", {})  # none before format 5
    return [
        f"its copy of the {name}, {config.settings[name]}, has changed since training began"
        for name, source in config.files.items()
        if digests.get(name, source.sha256) != source.sha256
    ]


def warn_of_changes(folder: Path, config: RunConfig) -> None:
    """Warn about each input file and user module that has changed since the run was trained."""
    then = setups(read_record(folder))[-1].get("code", {})  # none before format 10
    edited = [
        name for name, digest in user_code.digests(then).items() if then.get(name, digest) != digest
    ]
    phrases = [f"the module {name} has changed since the run was trained" for name in edited]
    for phrase in (*changed_copies(folder, config), *phrases):
        warnings.warn(f"{folder}: {phrase}", stacklevel=3)


def read_config(folder: Path) -> RunConfig:
    """The config of the run in `folder`."""
    return config_in(read_record(folder), locate(folder) / RUN_FILE)


def config_in(record: Mapping[str, Any], path: Path) -> RunConfig:
    """The config in `record`, which was read from the file `path`.

    Raises:
        InputError: if it is invalid, or names untrusted code or a file outside the run's folder.
    """
    try:
        config, version = record["config"], record["format_version"]
        old_formats.rename_classes(config)
        settings, chosen = config["settings"], {k: config.get(k) for k in ("algo", *PARTS)}
        with trust.guarding_imports(path):
            user_code.import_named(config["env_id"], chosen)
            user_code.import_named(
                config["env_id"], settings | {"aids.mix": config["aids"].get("mix")}
            )
        rules = rules_for(config["env_id"])
        for name in (name for name in rules.files if settings.get(name) is not None):
            settings[name] = str(copy := path.absolute().parent / settings[name])
            trust.check_inside([copy], path.parent, f"its {name}")
            if not copy.exists():
                raise InputError(f"its copy of the {name}, {copy}, is missing")
            trust.check_inside(rules.referenced_files(name, str(copy)), path.parent, f"its {name}")
        old_formats.update_config(config, version)
        return RunConfig.from_dict(config)
    except trust.Untrusted:
        raise
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise unreadable(path, error) from error


def going_on(record: Mapping[str, Any], config: RunConfig) -> dict[str, Any]:
    """Update a run's record for resuming, with the current format version and any extension."""
    plain = _plain(config) | {"settings": record["config"]["settings"]}
    return {**record, "format_version": FORMAT_VERSION, "config": plain}


def resumable_config(folder: Path) -> RunConfig:
    if not checkpoint.has_whole_state(folder):
        version = read_record(folder)["format_version"]
        raise InputError(f"cannot resume {folder}: in format {version} it has only its weights")
    return read_config(folder)


def _plain(config: RunConfig) -> dict[str, Any]:
    """Return the config as it would be after saving to JSON and loading again."""
    plain = config.as_dict()
    plain["settings"] |= {
        name: name for name in config.files
    }  # placeholders, since each may be a path or a loaded object
    return json.loads(json.dumps(plain))


def _comparable(config: RunConfig) -> dict[str, Any]:
    """Return all that determines what a run learns, with defaults for settings added since."""
    values = recordable(defaults_of(config.env_id, config.env())) | config.flat()
    values |= {name: name for name in config.files}
    values |= {"seed": config.seed, "extended_from": config.extended_from}
    values["init_from"] = config.init_from and config.init_from.weights_sha256
    return json.loads(json.dumps(values))


def changes_between(then: RunConfig, now: RunConfig) -> list[str]:
    """Return a description of each difference between two configs."""
    if then.env_id != now.env_id:
        return [f"the env was {then.env_id} and is {now.env_id}"]
    old, new = map(_comparable, (then, now))
    found = differences({name: old.get(name) for name in old | new}, new)
    return found + [f"the {k} differs" for k, x in then.files.items() if now.files.get(k, x) != x]
