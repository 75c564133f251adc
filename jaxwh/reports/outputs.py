"""Check an output file's path before doing the work that produces it."""

from pathlib import Path

from jaxwh.core.errors import InputError
from jaxwh.core.files import check_output

PAGE = ".html", ".htm"


def check_saved_as(path: Path, *suffixes: str) -> None:
    """Raise `InputError` unless `path` ends in one of `suffixes` and may be written."""
    if path.suffix.lower() not in suffixes:
        raise InputError(
            f"this output is saved as {suffixes[0]}, but {path} has a different extension"
        )
    check_output(path)
