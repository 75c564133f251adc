"""Convert spaces to and from JSON-serialisable values."""

from typing import Any

import numpy as np

from jaxwh.core import spaces
from jaxwh.core.spaces.parts import concrete


def as_record(space: spaces.Space) -> dict[str, Any]:
    """Return `space` as dicts, lists and numbers. An unknown kind of space raises `TypeError`."""
    match space := concrete(space):
        case spaces.Dict():
            return {"type": "Dict", "spaces": {k: as_record(x) for k, x in space.spaces.items()}}
        case spaces.Tuple():
            return {"type": "Tuple", "spaces": [as_record(x) for x in space.spaces]}
        case spaces.Discrete():
            return {"type": "Discrete", "n": space.n, "dtype": np.dtype(space.dtype).name}
        case spaces.MultiDiscrete():
            return {"type": "MultiDiscrete", "nvec": space.nvec.tolist()}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    dtype, shape = np.dtype(space.dtype).name, [int(size) for size in space.shape]
    bounds = {"low": space.low.tolist(), "high": space.high.tolist()}
    return {"type": "Box", "shape": shape, "dtype": dtype, **bounds}


def from_record(record: dict[str, Any]) -> spaces.Space:
    """Return the space that `record` describes. This is the inverse of `as_record`."""
    match record["type"]:
        case "Dict":
            return spaces.Dict({name: from_record(x) for name, x in record["spaces"].items()})
        case "Tuple":
            return spaces.Tuple([from_record(x) for x in record["spaces"]])
        case "Discrete":
            return spaces.Discrete(record["n"], dtype=np.dtype(record["dtype"]))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(record["nvec"])
        case "MultiBinary":
            return spaces.MultiBinary(n if isinstance(n := record["n"], int) else tuple(n))
        case "Box":
            dtype = np.dtype(record["dtype"])
            # An integer Box may have bounds that its dtype cannot hold, such as infinity.
            low, high = (
                np.asarray(record[k], dtype if dtype.kind == "f" else None) for k in ("low", "high")
            )
            return spaces.Box(low, high, tuple(record["shape"]), dtype)
    raise ValueError(f"{record['type']!r} is not a kind of space")
