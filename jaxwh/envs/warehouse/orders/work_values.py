"""The values in a work file, with conversions that check them and give line numbers in errors."""

import dataclasses
import os
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from jaxwh.core.errors import InputError, check_number, unknown_name
from jaxwh.core.registry import as_plain
from jaxwh.core.yaml_text import is_null
from jaxwh.envs.warehouse.floors.maps.plan import Point

MAX_NAME_LENGTH = 100
MAX_COORDINATE = 1e7  # m, which allows for UTM coordinates


@dataclasses.dataclass(frozen=True, repr=False)
class Value:
    """A value in a YAML document.

    Each method looks only one level down, and limits the number of entries that it accepts there.
    YAML aliases therefore cannot make a small file expand without bound.
    """

    node: yaml.Node
    label: str  # its name in messages
    file: str = ""  # empty for a document that was made from a Python mapping
    subscripts: str = "work"  # where it is in that mapping

    @property
    def line(self) -> int:
        """The line on which it starts, or 0 if it comes from no file."""
        return int(self.node.start_mark.line) + 1 if self.file else 0

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.node, yaml.ScalarNode)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_blank(self) -> bool:
        return self.is_scalar and not self.node.value.strip()

    def located(self, text: object) -> str:
        """Prefix `text` with this value's file and line, or its place in the Python mapping."""
        return (
            f"{self.file}, line {self.line}: {text}" if self.file else f"{self.subscripts}: {text}"
        )

    def error(self, cause: object) -> InputError:
        return InputError(self.located(cause))

    def fields(self, required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, "Value"]:
        """Return a mapping's values by key. A value that is written as null counts as absent."""
        known, found = [*required, *optional], dict[str, Value]()
        if not self.is_mapping:
            raise self.error(f"{self.label} must be a mapping, with keys among {', '.join(known)}")
        for key_node, node in self.node.value:
            key = self._child(key_node, "a key", "")
            name = key.text()
            value = self._child(node, name, f"[{name!r}]")
            if name not in known:
                raise key._unknown_key(value, known)
            if found.setdefault(name, value) is not value:
                raise key.error(f"{self.label} gives {name} twice; keep one")
        found = {name: x for name, x in found.items() if x.is_blank or not is_null(x.node)}
        for name in required:
            if name not in found:
                raise self.error(f"{self.label} has no key {name!r}, which is required")
        return found

    def items(self, label: str, most: int) -> list["Value"]:
        """Return a list's entries, up to a limit of `most`. `label` names an entry in messages."""
        if not isinstance(self.node, yaml.SequenceNode):
            raise self.error(
                f"{self.label} must be a list, in brackets or with a dash before each entry"
            )
        if (count := len(self.node.value)) > most:
            raise self.error(f"{self.label} has {count:,} entries, and the limit is {most:,}")
        return [self._child(node, label, f"[{n}]") for n, node in enumerate(self.node.value)]

    def text(self, longest: int = MAX_NAME_LENGTH) -> str:
        """Return a scalar that has no control character and at most `longest` characters."""
        if not self.is_scalar:
            raise self.error(f"{self.label} must be a single value")
        if not (text := str(self.node.value).strip()):
            raise self.error(f"{self.label} has no value")
        if len(text) > longest:
            raise self.error(f"{self.label} is over the limit of {longest:,} characters")
        if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text):
            raise self.error(f"{self.label} must be one line of ordinary text, not {text!r}")
        return text

    def name(self) -> str:
        """Return text in a standard form, so that two names which look the same are equal."""
        return unicodedata.normalize("NFC", " ".join(self.text().split()))

    def choice(self, choices: Sequence[str]) -> str:
        """Return the one of `choices` that this value names, ignoring case."""
        if (text := self.text()).lower() not in choices:
            raise self.error(f"{self.label} must be {' or '.join(choices)}, not {text!r}")
        return text.lower()

    def number(self, low: float, high: float) -> float:
        """Return a finite number from `low` to `high`."""
        text = self.text()
        try:
            number = float(text) + 0.0  # so that -0 has the same digest as 0
        except ValueError:
            form = "with no comma in it" if "," in text else "with no unit"
            raise self.error(
                f"{self.label} must be a finite number, {form}, not {text!r}"
            ) from None
        try:
            check_number(self.label, number, low, high)
        except InputError as error:
            raise self.error(error) from None
        return number

    def point(self) -> Point:
        """Return `[x, y]` in metres."""
        if not isinstance(self.node, yaml.SequenceNode) or len(self.node.value) != 2:
            raise self.error(f"{self.label} must be two numbers in metres, as in [3.5, 4]")
        x, y = (
            each.number(-MAX_COORDINATE, MAX_COORDINATE) for each in self.items("a coordinate", 2)
        )
        return x, y

    def _child(self, node: yaml.Node, label: str, subscript: str) -> "Value":
        return Value(node, label, self.file, self.subscripts + subscript)

    def _unknown_key(self, value: "Value", known: Sequence[str]) -> InputError:
        if (name := self.text()) == "<<":
            return self.error("YAML's merge key << is not supported; write out each key")
        # Between braces, whatever follows a comma becomes a key with no value.
        if value.is_blank and value.node.start_mark.index == self.node.end_mark.index:
            return self.error(
                f"{name!r} is not a key with a value; put a space after each colon, write decimals "
                "with a point, and put quotes around a name that has a comma"
            )
        return self.error(unknown_name("key", name, known))


class _Dumper(yaml.SafeDumper):
    def represent_other(self, value: Any) -> yaml.Node:
        """Represent types that convert to a plain one, such as paths and NumPy's numbers."""
        plain: Any
        if isinstance(value, Mapping):
            plain = dict(value)
        elif isinstance(value, os.PathLike):
            plain = os.fspath(value)
        elif isinstance(value, list | tuple) or getattr(value, "ndim", False):
            plain = list(value)
        elif hasattr(value, "ndim"):
            plain = as_plain(value)
        else:
            kind = type(value).__name__
            raise InputError(f"work must hold only numbers, text, lists and mappings, not a {kind}")
        return self.represent_data(plain)


_Dumper.add_multi_representer(object, _Dumper.represent_other)


def as_yaml(mapping: Mapping[str, Any]) -> bytes:
    """Return a Python `mapping` as the content of a YAML file."""
    try:
        text = yaml.dump(
            mapping, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None
        )
    except RecursionError:
        raise InputError("work is nested too deeply") from None
    return text.encode()
