"""Give a function that builds a third-party env a signature, from which its options are read."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any


def with_keywords(build: Callable[..., Any], defaults: Mapping[str, Any]) -> Callable[..., Any]:
    """Return `build`, which takes `**options`, with a signature that lists the `defaults`."""
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter(name, keyword, default=x) for name, x in defaults.items()]
    build.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return build
