"""Read `NAME=VALUE`. A value takes the type of the one it replaces."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from jaxwh.core.errors import InputError, unknown_setting
from jaxwh.core.naming import literal
from jaxwh.core.yaml_text import SWITCHES


def read_assignments(assignments: Iterable[str], current: Mapping[str, Any]) -> dict[str, Any]:
    """The changes that `assignments` make to `current`. Of two for one name, the later holds."""
    changes: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {assignment!r}")
        if name not in current:
            raise unknown_setting(name, current)
        read, expected = _READERS.get(_kind(current[name]), (str, "text"))
        try:
            value = read(text)
        except ValueError:
            raise InputError(f"{name} needs {expected}, not {text!r}") from None
        if name in changes and changes[name] != value:
            warnings.warn(f"{name} is set twice; the last, {text}, holds", stacklevel=2)
        changes[name] = value
    return changes


def split_values(assignment: str) -> tuple[str, list[str]]:
    """From `NAME=A,B`. A value that has commas of its own goes in brackets."""
    name, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--over takes NAME=A,B,..., not {assignment!r}")
    values, depth = [""], 0
    for letter in text:
        depth += (letter in "[(") - (letter in "])")
        if letter == "," and not depth:
            values.append("")
        else:
            values[-1] += letter
    return name.strip(), values


def read_sweeps(
    sweeps: Iterable[tuple[str, list[str]]], current: Mapping[str, Any]
) -> dict[str, list[Any]]:
    """The values to try of each name. A name that comes again adds to its values."""
    swept: dict[str, list[Any]] = {}
    for name, texts in sweeps:
        values = [read_assignments([f"{name}={text}"], current)[name] for text in texts]
        swept.setdefault(name, []).extend(values)
    return swept


def as_text(value: Any) -> str:
    """A value as `--set` takes it."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def whole_number(text: str) -> int:
    """`1000000`, `1_000_000` or `1e6`."""
    number = float(text)
    if not number.is_integer():
        raise ValueError(text)
    return int(number)


def _kind(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple[float] if any(isinstance(x, float) for x in value) else tuple[int]
    return type(value)


def _switch(text: str) -> bool:
    if (value := SWITCHES.get(text.lower())) is None:
        raise ValueError(text)
    return value


def _several(read: Callable[[str], Any]) -> Callable[[str], tuple[Any, ...]]:
    """Brackets are ignored, so a matrix may be typed by rows."""

    def read_all(text: str) -> tuple[Any, ...]:
        if re.search(r"\d,0\d", text):  # 1,024 is no 1 and 24
            raise ValueError(text)
        return tuple(read(x) for x in re.sub(r"[][()]", "", text).split(",") if x.strip())

    return read_all


_READERS: dict[Any, tuple[Any, str]] = {
    type(None): (literal, "a value"),  # a default of None has no type to follow
    bool: (_switch, "true or false"),
    int: (whole_number, "a whole number"),
    float: (float, "a number"),
    tuple[int]: (_several(whole_number), "whole numbers with commas between them"),
    tuple[float]: (_several(float), "numbers with commas between them"),
}
