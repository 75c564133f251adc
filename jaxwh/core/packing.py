"""Convert nested dataclasses and named tuples to plain arrays, to store them without pickle."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

_OUTLINE = "outline"


def pack(value: Any) -> dict[str, np.ndarray]:
    """Return the arrays in `value` under numbered keys, and its structure as JSON bytes."""
    arrays: dict[str, np.ndarray] = {}

    def outline(x: Any) -> Any:
        if isinstance(x, np.ndarray | np.generic):
            arrays[name := str(len(arrays))] = np.asarray(x)
            return {"array": name}
        if dataclasses.is_dataclass(x) or hasattr(x, "_fields"):
            names = getattr(x, "_fields", None) or [field.name for field in dataclasses.fields(x)]
            return {"class": type(x).__name__, "fields": {k: outline(getattr(x, k)) for k in names}}
        return list(map(outline, x)) if isinstance(x, tuple) else x

    text = json.dumps(outline(value))
    return arrays | {_OUTLINE: np.frombuffer(text.encode(), np.uint8)}


def unpack(arrays: Mapping[str, np.ndarray], classes: Iterable[type]) -> Any:
    """The inverse of `pack`. It builds instances of these `classes`, and of no others."""
    known = {kind.__name__: kind for kind in classes}

    def build(x: Any) -> Any:
        if not isinstance(x, dict):
            return tuple(map(build, x)) if isinstance(x, list) else x
        if "array" in x:
            return arrays[x["array"]][()]
        return known[x["class"]](**{name: build(field) for name, field in x["fields"].items()})

    return build(json.loads(arrays[_OUTLINE].tobytes()))
