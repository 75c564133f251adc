"""Where a setting's value came from, as `run.json` records it and `--dry-run` prints it.

A source is one of the constants below. If an option determines a setting's default, the source is
that option's name, such as `robot`. `PRESET` and `FILE` are followed by a name. A value inherited
from another run has the source "run: SOURCE", where SOURCE is its source in that run, or just "run"
if that is unknown.
"""

from typing import Any, NamedTuple

DEFAULT, PRESET, RUN, FILE, FLAG = "default", "preset", "run", "file", "flag"


class Value(NamedTuple):
    """A setting's value, and its source."""

    value: Any
    source: str


def inherited(source: str) -> str:
    """Return the source of a value that is inherited from a run where its source was `source`."""
    return source if source.startswith(RUN) else f"{RUN}: {source}"


def is_set_by_user(source: str) -> bool:
    """Whether a file or a flag gave the value, in this run or one that it was inherited from."""
    return source.removeprefix(f"{RUN}: ").startswith((FILE, FLAG))


def is_chosen(source: str) -> bool:
    """Whether the value is anything but a default. One whose source is unknown counts as chosen."""
    return source.removeprefix(f"{RUN}: ").startswith((PRESET, RUN, FILE, FLAG))
