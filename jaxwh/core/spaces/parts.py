"""Operate on the parts of a space, which are the array spaces inside its Dicts and Tuples."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.gymnax_base import gymnax_spaces
from jaxwh.core.spaces.kinds import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

_ARRAY_SPACES = gymnax_spaces.Box, gymnax_spaces.Discrete, MultiDiscrete, MultiBinary


def map_parts(function: Callable[..., Any], space: Space, *values: Any) -> Any:
    """Call `function(part, *part_values)` for each part. The results are nested as `space` is."""
    if isinstance(space, gymnax_spaces.Dict):
        return {
            name: map_parts(function, part, *(_entry(x, name, space) for x in values))
            for name, part in space.spaces.items()
        }
    if isinstance(space, gymnax_spaces.Tuple):
        if any(not isinstance(x, tuple | list) or len(x) != len(space.spaces) for x in values):
            raise ValueError(f"expected a tuple of {len(space.spaces)} entries")
        return tuple(map_parts(function, *each) for each in zip(space.spaces, *values, strict=True))
    if not isinstance(space, _ARRAY_SPACES):
        raise TypeError(
            f"{space!r} is not one of jaxwh.spaces; jaxwh.spaces.from_gymnasium converts "
            "Gymnasium's"
        )
    return function(space, *values)


def list_parts(space: Space, *values: Any) -> list[tuple[Any, ...]]:
    """Return `(part, *part_values)` for each part, in pytree order, which sorts a Dict's keys."""
    found: list[tuple[Any, ...]] = []

    def number(*each: Any) -> int:
        found.append(each)
        return len(found) - 1

    return [found[index] for index in jax.tree.leaves(map_parts(number, space, *values))]


def assemble(parts: Any) -> Space:
    """Build a space from nested dicts and tuples of parts."""
    if isinstance(parts, dict):
        return Dict({name: assemble(part) for name, part in parts.items()})
    return Tuple([assemble(part) for part in parts]) if isinstance(parts, tuple) else parts


def concrete(space: Space) -> Space:
    """Convert `space` to a jaxwh space with NumPy bounds. Traced bounds raise `TypeError`."""

    def part(space: Space) -> Space:
        if isinstance(space, gymnax_spaces.Box):
            low, high = np.asarray(space.low), np.asarray(space.high)
            return Box(low, high, tuple(space.shape), space.dtype)
        if isinstance(space, gymnax_spaces.Discrete):
            return Discrete(int(space.n), dtype=space.dtype)
        return space

    return assemble(map_parts(part, space))


def choice_counts(part: Space) -> np.ndarray | None:
    """How many values each entry can take, in the part's shape; None for a Box."""
    if isinstance(part, gymnax_spaces.Box):
        return None
    if isinstance(part, MultiBinary):
        return np.full(part.shape, 2)
    return part.nvec if isinstance(part, MultiDiscrete) else np.asarray(part.n)


def bounds(part: Space) -> tuple[Any, Any]:
    """The least and the greatest value of each entry. They broadcast to the part's shape."""
    counts = choice_counts(part)
    return (part.low, part.high) if counts is None else (0, counts - 1)


def widest(space_of: Callable[[Any], Space], params: Any, axes: Any) -> Space:
    """The smallest space that holds `space_of(p)` for each p in a batch of params.

    `axes` is like `vmap`'s `in_axes`: 0 for each param that differs within the batch, else None.
    """
    if not jax.tree.leaves(axes):
        return space_of(params)

    def box_bounds(part: Space) -> Array | None:
        if choice_counts(part) is not None:
            return None
        return jnp.stack([jnp.full(part.shape, x, part.dtype) for x in bounds(part)])

    def widen(part: Space, each: Array | None) -> Space:
        if each is None:
            return part
        return Box(each[:, 0].min(axis=0), each[:, 1].max(axis=0), part.shape, part.dtype)

    batch = jax.vmap(lambda p: map_parts(box_bounds, space_of(p)), (axes,))(params)
    first = jax.tree.map(lambda x, axis: x if axis is None else x[0], params, axes)
    return assemble(map_parts(widen, space_of(first), batch))


def _entry(value: Any, name: str, space: Any) -> Any:
    try:  # gymnax lets a Dict describe an object's attributes
        return value[name] if isinstance(value, Mapping) else getattr(value, name)
    except (KeyError, AttributeError):
        raise ValueError(f"expected a dict with the keys {list(space.spaces)}") from None
