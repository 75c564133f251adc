"""Settings from a YAML or JSON file, as the text that `--set` and `--over` would be given."""

import json
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxwh.core.errors import InputError
from jaxwh.core.yaml_text import NOT_UTF_8, Pairs, load_yaml
from jaxwh.learners import ALGORITHMS
from jaxwh.runs.record import PRETRAINED

MAX_BYTES = 2**16
MAX_RECORD_BYTES = 2**24

Config = tuple[list[str], list[tuple[str, list[str]]]]

_GROUPS = *ALGORITHMS, "aids"  # which may be left empty
_TEXT_AIDS = [f"aids.{x}" for x in ("randomize", "log_info", "reciprocal", "penalties", "mix")]
_FILES = "map", "keepout", "init_from"  # which are relative to the file that names them


def is_run_record(path: Path) -> bool:
    """Whether the file is a run's `run.json`, under any name."""
    try:
        small = path.suffix.lower() == ".json" and path.stat().st_size <= MAX_RECORD_BYTES
        return small and path.is_file() and "format_version" in json.loads(path.read_bytes())
    except (OSError, ValueError, TypeError, RecursionError):  # which reading it as settings reports
        return False


def read_config_files(paths: Sequence[Path]) -> Config:
    """As one file. What a later one gives for a name takes the place of what earlier ones did."""
    assignments: list[str] = []
    over: list[tuple[str, list[str]]] = []
    for path in paths:
        written, listed = read_config_file(path)
        names = {each.partition("=")[0] for each in written} | dict(listed).keys()
        assignments = [
            each for each in assignments if each.partition("=")[0] not in names
        ] + written
        over = [each for each in over if each[0] not in names] + listed
    return assignments, over


def read_config_file(path: Path) -> Config:
    """Its assignments, and each name under `over` with its values."""
    try:
        if path.stat().st_size > MAX_BYTES or not path.is_file():
            raise InputError(f"it must be a file of at most {MAX_BYTES:,} bytes")
        entries = dict(_named(_parse(path), "", set()))
        if not entries:
            warnings.warn(f"{path} has no settings", stacklevel=2)
        swept = {k[5:]: entries.pop(k) for k in list(entries) if k.startswith("over.")}
        if unlisted := [name for name, x in swept.items() if type(x) is not list]:
            raise InputError(f"over.{unlisted[0]} must be a list of values")
        over = [(name, [_text(name, x, path) for x in values]) for name, values in swept.items()]
        return [f"{name}={_text(name, x, path)}" for name, x in entries.items()], over
    except RecursionError:
        cause = "it is nested too deeply"
    except UnicodeDecodeError:
        cause = NOT_UTF_8
    except (ValueError, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    raise InputError(f"{path}: {cause}")


def _parse(path: Path) -> Any:
    if path.suffix.lower() == ".json":
        return json.loads(path.read_bytes(), object_pairs_hook=Pairs)
    return load_yaml(path) or Pairs()


def _named(pairs: Any, prefix: str, seen: set[str]) -> Iterator[tuple[str, Any]]:
    if not isinstance(pairs, Pairs):
        raise InputError(f"{prefix.rstrip('.') or 'it'} must hold settings, as in NAME: VALUE")
    for key, value in pairs:
        if (name := f"{prefix}{key}") in seen:
            raise InputError(f"it gives {name} twice")
        seen.add(name)
        group = isinstance(value, Pairs) and "." not in name.removeprefix("over.")
        if name == "over" or group or (value is None and name.removeprefix("over.") in _GROUPS):
            yield from _named(value or Pairs(), f"{name}.", seen)
        else:
            yield name, value


def _text(name: str, value: Any, path: Path, depth: int = 2) -> str:
    if isinstance(value, Pairs) or (isinstance(value, list) and not depth):
        raise InputError(f"{name} must be a value, or a list of them")
    if isinstance(value, list):
        if sum(len(x) if isinstance(x, list) else 1 for x in value) > MAX_BYTES:  # by aliases
            raise InputError(f"{name} has over {MAX_BYTES:,} values")
        texts = [_text(name, x, path, depth - 1) for x in value]
        return repr(texts) if name == "map" else f"[{','.join(texts)}]"
    if value is None and name in _TEXT_AIDS:
        return ""
    if value is None or (name in _FILES and value in ("", "None")):
        return "None"
    has_commas = name == "map" and depth == 2 and "," in str(value) and "\n" not in str(value)
    if has_commas and not (path.parent / Path(str(value)).expanduser()).exists():
        return _text(name, [part.strip() for part in str(value).split(",")], path)
    is_robot_file = name == "robot" and str(value).lower().endswith((".yaml", ".yml"))
    is_file = name in _FILES and "\n" not in str(value) and not str(value).startswith(PRETRAINED)
    if is_robot_file or is_file:
        return str(path.parent / Path(str(value)).expanduser())
    return str(value)
