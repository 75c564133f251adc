"""Optional dependencies."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

from jaxwh.core.errors import InputError


def missing_extra(who: str, extra: str) -> InputError:
    return InputError(f"{who} needs an extra: pip install '.[{extra}]'")


def import_extra(module: str, extra: str, who: str) -> Any:
    """The module, or an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise missing_extra(who, extra) from None


@contextlib.contextmanager
def needs_extra(who: str, library: str, extra: str) -> Iterator[None]:
    """Round the imports of a module that is of no use without them."""
    try:
        yield
    except ModuleNotFoundError as error:
        words = f"{who} needs {library}: install jaxwh's extra `{extra}`"
        raise ModuleNotFoundError(words, name=error.name) from error
