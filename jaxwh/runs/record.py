"""`run.json` as plain data. It needs no JAX, so a command can read it before setting devices."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxwh.core.errors import InputError, unknown_name
from jaxwh.core.files import MEMBERS, PRETRAINED, RUN_FILE, write_whole

FORMAT_VERSION = 11
BASELINE = "baseline:"  # the prefix of a scripted policy's name
MAX_DEVICES = 256  # in each process

_MAX_BYTES = 2**24  # the largest size of a `run.json`
_NOT_SETUP = "format_version", "config", "digests"
_SHIPPED = Path(__file__).resolve().parents[1] / "pretrained"


def locate(source: str | os.PathLike[str]) -> Path:
    """Return the folder of `pretrained:NAME`, or a path within it. Other paths are unchanged."""
    if not (text := os.fspath(source)).startswith(PRETRAINED):
        return Path(source)
    name, *within = Path(text.removeprefix(PRETRAINED)).parts or [""]
    if name not in (known := sorted(path.parent.name for path in _SHIPPED.glob(f"*/{RUN_FILE}"))):
        raise unknown_name("pretrained policy", name, known)
    return _SHIPPED.joinpath(name, *within)


def full_name(source: str | os.PathLike[str]) -> str:
    """Return an absolute path, or the portable name of a run that comes with jaxwh."""
    path = locate(source).resolve()
    return (
        PRETRAINED + path.relative_to(_SHIPPED).as_posix()
        if path.is_relative_to(_SHIPPED)
        else str(path)
    )


def is_pretrained(source: str | os.PathLike[str]) -> bool:
    """Return whether `source` is a run that comes with jaxwh, or a path within one."""
    return full_name(source).startswith(PRETRAINED)


def is_record(path: Path) -> bool:
    """Whether the file is a run's `run.json`, under any name."""
    try:
        small = path.suffix.lower() == ".json" and path.stat().st_size <= _MAX_BYTES
        return small and path.is_file() and "format_version" in json.loads(path.read_bytes())
    except (OSError, ValueError, TypeError, RecursionError):  # the settings parser reports these
        return False


def has_run(folder: Path) -> bool:
    """Return whether `folder` holds a `run.json`."""
    return (locate(folder) / RUN_FILE).exists()


def member_folder(sweep: Path, number: int) -> Path:
    """Return the folder of a sweep's run with this `number`."""
    return sweep / MEMBERS / f"{number:03}"


def has_sweep(folder: Path) -> bool:
    """Return whether `folder` holds a sweep."""
    return has_run(member_folder(folder, 0))


def read_record(folder: Path) -> dict[str, Any]:
    """Read a run folder's `run.json`, or raise `InputError` to say why it has none."""
    path = locate(folder) / RUN_FILE
    if str(folder).startswith(BASELINE):
        raise InputError(f"{folder} is scripted, so it has no weights or training record")
    if has_sweep(folder) and not path.is_file():
        raise InputError(
            f"{folder} is a sweep's folder; name one of its runs, such as "
            f"{member_folder(folder, 0)}"
        )
    if not path.is_file():
        cause = f"it has no {RUN_FILE}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a run folder: {cause}")
    return parse_record(path)


def parse_record(path: Path) -> dict[str, Any]:
    """Read a `run.json` from any path, and check its format version."""
    try:
        record = json.loads(path.read_bytes())
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"it has format version {record['format_version']}, and this jaxwh knows up to "
                f"{FORMAT_VERSION}; upgrade jaxwh"
            )
    except (KeyError, ValueError, TypeError) as error:
        raise unreadable(path, error) from error
    return record


def unreadable(path: Path, error: Exception) -> InputError:
    """Return the `InputError` for a record at `path` that could not be parsed."""
    cause = f"it has no {error}" if isinstance(error, KeyError) else error
    return InputError(f"cannot read {path}: {cause}")


def write_record(folder: Path, record: Mapping[str, Any]) -> None:
    """Write a run folder's `run.json`, atomically."""
    write_whole(folder / RUN_FILE, (json.dumps(record, indent=2) + "\n").encode())


def setups(record: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return each set-up that the run trained on, in order, with the update it started `after`."""
    first = {k: x for k, x in record.items() if k not in (*_NOT_SETUP, "resumed")}
    return [{"after": 0, **first}, *record.get("resumed", ())]


def device_count(folder: Path, latest: bool, processes: int = 1) -> int:
    """Return the devices per process that match the run's first set-up, or its `latest` one."""
    count = setups(read_record(folder))[-latest].get("device_count", 1)
    return min(max(count // processes, 1), MAX_DEVICES)


def with_setup(record: Mapping[str, Any], setup: Mapping[str, Any], after: int) -> dict[str, Any]:
    """Return the record of a run that resumes on `setup` after update number `after`."""
    earlier = [each for each in setups(record) if each["after"] < after]
    if not earlier or earlier[-1] | {"after": after} != {"after": after, **setup}:
        earlier.append({"after": after, **setup})
    first = {name: x for name, x in earlier[0].items() if name != "after"}
    return {**{k: x for k, x in record.items() if k in _NOT_SETUP}, **first, "resumed": earlier[1:]}


def differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Return a description of each entry of `then` that has a different value in `now`."""
    found = []
    for name, old in then.items():
        new = now.get(name)
        # A dotted name is a setting, which is compared as a whole.
        if isinstance(old, dict) and isinstance(new, dict) and "." not in name:
            found += [f"{name}.{phrase}" for phrase in differences(old, new)]
        elif old != new:
            found.append(f"{name} was {json.dumps(old)} and is {json.dumps(new)}")
    return found
