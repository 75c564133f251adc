"""Read settings from command-line arguments and from YAML or JSON files, without importing JAX.

Both are first reduced to pairs of a name and its text, which `parse_value` then converts.
"""

import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from jaxwh.core.errors import InputError, unknown_setting
from jaxwh.core.files import PRETRAINED
from jaxwh.core.naming import literal
from jaxwh.core.registry import as_plain
from jaxwh.core.yaml_text import NOT_UTF_8, SWITCHES, Pairs, load_yaml
from jaxwh.learners import ALGORITHMS

MAX_BYTES = 2**16  # the largest size of a settings file

Text = str | Pairs  # `Pairs` is a mapping from a file, with each entry as text
Texts = list[tuple[str, Text]]
Sweeps = list[tuple[str, list[Text]]]

_GROUPS = *ALGORITHMS, "aids"  # sections that a settings file may leave empty
_MAPPINGS = {"aids.randomize": "LOW..HIGH", "aids.penalties": "WEIGHT", "aids.mix": "VALUE"}
_COST_LIMITS = ".cost_limits"  # also a mapping; it follows a learner's prefix, as in `ppo.`
_MAY_BE_EMPTY = "aids.log_info", "aids.reciprocal"  # besides the mappings
_FILES = "map", "keepout", "work", "init_from"  # paths, which are relative to the settings file


def split_assignments(words: Iterable[str]) -> Texts:
    """Split each `NAME=VALUE` argument of `--set` into its name and its text."""
    return [_split(word, "--set takes NAME=VALUE") for word in words]


def split_sweeps(words: Iterable[str]) -> Sweeps:
    """Split each `NAME=A,B` into its name and its texts. Commas inside brackets do not split."""
    sweeps: Sweeps = []
    for name, text in (_split(word, "--over takes NAME=A,B,...") for word in words):
        values, depth = [""], 0
        for letter in text:
            depth += (letter in "[(") - (letter in "])")
            if letter == "," and not depth:
                values.append("")
            else:
                values[-1] += letter
        sweeps.append((name, [*values]))
    return sweeps


def read_file(path: Path) -> tuple[Texts, Sweeps]:
    """Read a YAML or JSON file of settings.

    Returns:
        The settings, as from `split_assignments`, and the swept settings, as from `split_sweeps`.
        The swept settings are those under the key `over`.
    """
    try:
        if path.stat().st_size > MAX_BYTES or not path.is_file():
            raise InputError(f"it must be a file of at most {MAX_BYTES:,} bytes")
        if path.suffix.lower() == ".json":
            content = json.loads(path.read_bytes(), object_pairs_hook=Pairs)
        else:
            content = load_yaml(path) or Pairs()
        if not (entries := dict(_flattened(content, "", set()))):
            warnings.warn(f"{path} has no settings", stacklevel=2)
        swept = {k[5:]: entries.pop(k) for k in list(entries) if k.startswith("over.")}
        if unlisted := [name for name, x in swept.items() if type(x) is not list]:
            raise InputError(f"over.{unlisted[0]} must be a list of values")
        over = [(name, [_text(name, x, path) for x in values]) for name, values in swept.items()]
        return [(name, _text(name, x, path)) for name, x in entries.items()], over
    except RecursionError:
        cause = "it is nested too deeply"
    except UnicodeDecodeError:
        cause = NOT_UTF_8
    except (ValueError, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    raise InputError(f"{path}: {cause}")


def parse_values(texts: Texts, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `parse_value` to each pair. A repeated name takes its last value, with a warning."""
    values: dict[str, Any] = {}
    for name, text in texts:
        value = parse_value(name, text, defaults)
        if values.get(name, value) is not value and values[name] != value:
            warnings.warn(f"{name} is set twice; the last, {text}, is used", stacklevel=2)
        values[name] = value
    return values


def parse_value(name: str, text: Text, defaults: Mapping[str, Any]) -> Any:
    """Convert `text` to the type that the setting `name` has in `defaults`."""
    check_known(name, defaults)
    if (_may_be_mapping(name) and isinstance(defaults[name], Mapping)) or isinstance(text, Pairs):
        return as_mapping(name, text)
    kind: Any = type(default := defaults[name])
    if kind is tuple:
        kind = tuple[float] if any(isinstance(x, float) for x in default) else tuple[int]
    read, expected = _READERS.get(kind, (str, "text"))
    try:
        return read(text.strip())
    except ValueError:
        raise InputError(f"{name} needs {expected}, not {text.strip()!r}") from None


def check_known(name: str, defaults: Mapping[str, Any]) -> None:
    """Raise `InputError` unless `name` is one of the settings in `defaults`."""
    if name in defaults:
        return
    if name.endswith(_COST_LIMITS) and not any(x.endswith(_COST_LIMITS) for x in defaults):
        raise InputError(f"{name} is set, but this algo takes no cost limits; use ppo-lagrangian")
    raise unknown_setting(name, defaults)


def as_mapping(name: str, value: Any) -> dict[str, Any]:
    """Normalize `aids.randomize`, `aids.penalties`, `aids.mix` or a learner's `cost_limits`.

    Args:
        name: the name of the setting.
        value: a mapping, its command-line form `NAME=VALUE,...`, or None for an empty one.

    Returns:
        A dict of (low, high) pairs, of weights, of options, or of limits.
    """
    usage = f"{name} takes NAME={_MAPPINGS.get(name, 'LIMIT')}"
    if not isinstance(value, Mapping | Pairs | str | None):
        raise InputError(f"{usage} or a mapping, not {value!r}")
    parts = value.strip().strip("[]").split(",") if isinstance(value, str) else []
    pairs = value if isinstance(value, Pairs) else [_split(x, usage) for x in parts if x.strip()]
    result: dict[str, Any] = {}
    for key, entry in value.items() if isinstance(value, Mapping) else pairs:
        if key in result and name != "aids.randomize":
            raise InputError(f"{name} gives {key} twice; keep one")
        if key in result:
            warnings.warn(f"{name} gives {key} twice; the last value is used", stacklevel=2)
        try:
            result[key] = _mapping_entry(name, entry, is_text=not isinstance(value, Mapping))
        except (TypeError, ValueError):
            raise InputError(f"{usage}, not {f'{key}={entry}'!r}") from None
    return result


def as_text(value: Any) -> str:
    """Format a value as `--set` takes it."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}={_entry_text(x)}" for name, x in value.items())
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def whole_number(text: str) -> int:
    """Read `1000000`, `1_000_000` or `1e6`, and raise ValueError for anything else."""
    number = float(text)
    if not number.is_integer():
        raise ValueError(text)
    return int(number)


def _split(word: str, usage: str) -> tuple[str, str]:
    name, equals, text = word.partition("=")
    if not equals:
        raise InputError(f"{usage}, not {word!r}")
    return name.strip(), text.strip()


def _may_be_mapping(name: str) -> bool:
    return name in _MAPPINGS or name.endswith(_COST_LIMITS)


def _mapping_entry(name: str, entry: Any, is_text: bool) -> Any:
    if name == "aids.penalties" or name.endswith(_COST_LIMITS):
        return float(entry)
    if name == "aids.randomize":
        low, high = map(
            float, re.split(r",|\.\.", entry.strip("[]")) if type(entry) is str else entry
        )
        return tuple(int(x) if x.is_integer() else x for x in (low, high))
    if entry == "" and is_text:
        raise ValueError(entry)
    if is_text and len(entry) > 1 and entry.lower() in SWITCHES:  # but not 0, 1, y or n
        return SWITCHES[entry.lower()]
    return as_plain(literal(entry) if is_text else entry)


def _entry_text(entry: Any) -> str:
    return "..".join(map(str, entry)) if isinstance(entry, tuple | list) else str(entry)


def _switch(text: str) -> bool:
    if (value := SWITCHES.get(text.lower())) is None:
        raise ValueError(text)
    return value


def _several(read: Callable[[str], Any]) -> Callable[[str], tuple[Any, ...]]:
    """Return a parser for a list. It ignores brackets, so a matrix can be written row by row."""

    def read_all(text: str) -> tuple[Any, ...]:
        if re.search(r"\d,0\d", text):  # 1,024 does not mean 1 and 24
            raise ValueError(text)
        return tuple(read(x) for x in re.sub(r"[][()]", "", text).split(",") if x.strip())

    return read_all


_READERS: dict[Any, tuple[Any, str]] = {
    type(None): (literal, "a value"),  # a default of None does not tell us the type
    bool: (_switch, "true or false"),
    int: (whole_number, "a whole number"),
    float: (float, "a number"),
    tuple[int]: (_several(whole_number), "whole numbers with commas between them"),
    tuple[float]: (_several(float), "numbers with commas between them"),
}


def _flattened(pairs: Any, prefix: str, seen: set[str]) -> Iterator[tuple[str, Any]]:
    """Yield a file's entries, with nested groups flattened into dotted names."""
    if not isinstance(pairs, Pairs):
        raise InputError(f"{prefix.rstrip('.') or 'it'} must hold settings, as in NAME: VALUE")
    for key, value in pairs:
        if not isinstance(key, str):
            raise InputError(
                "a setting's name must be one word, and not empty, a list or a mapping"
            )
        if (name := prefix + key) in seen:
            raise InputError(f"it gives {name} twice")
        seen.add(name)
        group = isinstance(value, Pairs) and "." not in name.removeprefix("over.")
        if name == "over" or group or (value is None and name.removeprefix("over.") in _GROUPS):
            yield from _flattened(value or Pairs(), f"{name}.", seen)
        else:
            yield name, value


def _text(name: str, value: Any, path: Path, depth: int = 2) -> Any:
    """Convert a value from the file `path` to its command-line form."""
    if isinstance(value, Pairs) and _may_be_mapping(name) and depth == 2:
        return Pairs((_text("a key", k, path, 0), _text(name, x, path, 1)) for k, x in value)
    if isinstance(value, Pairs) or (isinstance(value, list) and not depth):
        raise InputError(f"{name} must be a value, or a list of them")
    if isinstance(value, list):
        # YAML aliases can expand a small file into a huge list.
        if sum(len(x) if isinstance(x, list) else 1 for x in value) > MAX_BYTES:
            raise InputError(f"{name} has over {MAX_BYTES:,} values")
        items = [_text(name, x, path, depth - 1) for x in value]
        return repr(items) if name == "map" else f"[{','.join(items)}]"
    if value is None and (_may_be_mapping(name) or name in _MAY_BE_EMPTY) and depth == 2:
        return ""
    if value is None or (name in _FILES and value in ("", "None")):
        return "None"
    text = str(value)
    if name == "robot" and text.lower().endswith((".yaml", ".yml")):
        return str(path.parent / Path(text).expanduser())
    if name not in _FILES or "\n" in text or text.startswith(PRETRAINED):
        return text
    relative = path.parent / Path(text).expanduser()
    if name == "map" and depth == 2 and "," in text and not relative.exists():
        return _text(name, [part.strip() for part in text.split(",")], path)
    return str(relative)
