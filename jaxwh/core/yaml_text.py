"""A tolerant YAML reader for hand-written files."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from jaxwh.core.errors import InputError

# The spellings of true and false in YAML 1.1 and in ROS's files.
SWITCHES = dict.fromkeys(("1", "true", "yes", "on", "y"), True)
SWITCHES |= dict.fromkeys(("0", "false", "no", "off", "n"), False)

NOT_UTF_8 = "it is not UTF-8 text; save it again with the encoding set to UTF-8"

# YAML allows a tab between the parts of a line, and PyYAML does not.
_SEPARATING_TABS = re.compile(rb"(?<=[:,])[ \t]+|(?<![ \t])[ \t]+(?=#|\r?\n|\Z)")


class Pairs(list[tuple[str, Any]]):
    """A mapping as a list of (key, value) pairs, so that duplicate keys can be detected."""


class InvalidYaml(InputError):
    """Raised for a syntax error. Its `line` counts from 1, and is 0 if it is unknown."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(line, cause)
        self.line, self.cause = line, cause

    def __str__(self) -> str:
        return f"it is not valid YAML{f' at line {self.line}' if self.line else ''}: {self.cause}"


def is_null(node: yaml.Node) -> bool:
    """Return whether `node` is YAML's null, which may be left blank."""
    plain = isinstance(node, yaml.ScalarNode) and node.style is None
    return plain and node.value in ("", "~", "null", "Null", "NULL")


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        return Pairs((self.construct_object(k), self.construct_object(x)) for k, x in node.value)

    def construct_scalar(self, node: Any) -> Any:
        return None if is_null(node) else node.value


def load_yaml(path: Path) -> Any:
    """Read a YAML file, with mappings as `Pairs`, null as None, and all other scalars as text.

    The caller converts each value according to its key. PyYAML would read 5e-2 as a string, and a
    file name such as 2024 as a number.
    """
    return _parse(yaml.load, path.read_bytes())


def compose_yaml(content: bytes) -> yaml.Node | None:
    """Parse `content` as `load_yaml` does, and return PyYAML's nodes, which know their lines.

    An empty document gives None. An alias and its anchor are one node, so nodes may form cycles.
    """
    node: yaml.Node | None = _parse(yaml.compose, content)
    return node


def _parse(parser: Callable[..., Any], content: bytes) -> Any:
    content = _SEPARATING_TABS.sub(lambda gap: gap[0].replace(b"\t", b" "), content)
    try:  # text that is pasted from a web page may contain no-break spaces
        return parser(content.replace(":\N{NO-BREAK SPACE}".encode(), b": "), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        cause = "it has a tab; use spaces" if r"'\t'" in str(error.problem) else error.problem
        raise InvalidYaml(line, str(cause)) from None
    except yaml.reader.ReaderError:
        raise InputError(NOT_UTF_8) from None
    # The last two come from an escape such as "\UFFFFFFFF", which is not a valid character.
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        raise InputError("it is not YAML text") from None
