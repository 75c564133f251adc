"""Convert between jaxwh's spaces and Gymnasium's."""

from typing import Any

import gymnasium
import jax
import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.core.gymnax_base import gymnax_spaces
from jaxwh.core.spaces.kinds import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple
from jaxwh.core.spaces.parts import map_parts


def to_gymnasium(space: Space) -> gymnasium.Space[Any]:
    """Return `space` as a Gymnasium space, in which Discrete and MultiDiscrete are int64."""
    if isinstance(space, gymnax_spaces.Dict):
        parts = {name: to_gymnasium(part) for name, part in space.spaces.items()}
        return gymnasium.spaces.Dict(parts)
    if isinstance(space, gymnax_spaces.Tuple):
        return gymnasium.spaces.Tuple(map(to_gymnasium, space.spaces))
    return map_parts(_part_to_gymnasium, space)


def from_gymnasium(space: gymnasium.Space[Any], *, inward: bool = False) -> Space:
    """Convert a Gymnasium space to one of jaxwh's.

    A space that does not start at 0, or has no fixed shape, is rejected.

    Args:
        space: a Box, Discrete, MultiDiscrete or MultiBinary, or Dicts and Tuples of them.
        inward: whether to round float64 bounds towards the middle of the Box, to float32 values.
            Use it for an action space, so that every action lies in the original space.

    Returns:
        The same space. A 64-bit Box becomes 32-bit, unless `jax_enable_x64` is set.
    """
    kinds = gymnasium.spaces
    if np.any(getattr(space, "start", 0)):
        raise InputError(
            f"{space} does not start at 0, as jaxwh requires; add the start in your env"
        )
    if isinstance(space, kinds.Dict):
        return Dict({k: from_gymnasium(x, inward=inward) for k, x in space.spaces.items()})
    if isinstance(space, kinds.Tuple):
        return Tuple([from_gymnasium(part, inward=inward) for part in space.spaces])
    if isinstance(space, kinds.Discrete):
        return Discrete(int(space.n))
    if isinstance(space, kinds.MultiDiscrete):
        return MultiDiscrete(space.nvec)
    if isinstance(space, kinds.MultiBinary):
        return MultiBinary(space.n)
    if isinstance(space, kinds.Box):
        dtype = jax.dtypes.canonicalize_dtype(space.dtype)
        low, high = space.low, space.high
        if inward and space.dtype == np.float64:
            low, high = _float32_within(low, high)
        return Box(_cast(low, dtype), _cast(high, dtype), space.shape, dtype)
    raise InputError(f"{space} has no counterpart in jaxwh, whose spaces need a fixed shape")


def _part_to_gymnasium(part: Space) -> gymnasium.Space[Any]:
    if isinstance(part, gymnax_spaces.Discrete):
        return gymnasium.spaces.Discrete(int(part.n))
    if isinstance(part, MultiDiscrete):
        return gymnasium.spaces.MultiDiscrete(part.nvec)
    if isinstance(part, MultiBinary):
        return gymnasium.spaces.MultiBinary(part.n)
    shape, dtype = tuple(map(int, part.shape)), np.dtype(part.dtype)
    low, high = (np.full(shape, _cast(x, dtype)) for x in (part.low, part.high))
    return gymnasium.spaces.Box(low, high, shape, dtype.type)


def _float32_within(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round float64 bounds inward to float32, or to the nearest if no float32 lies between them."""
    near_low, near_high = _cast(low, np.float32), _cast(high, np.float32)
    # A bound that overflows stays infinite, since no float32 action can pass it.
    too_low, too_high = near_low < low, near_high > high
    too_low, too_high = too_low & np.isfinite(near_low), too_high & np.isfinite(near_high)
    low = np.where(too_low, np.nextafter(near_low, near_high), near_low)
    return low, np.where(too_high, np.nextafter(near_high, low), near_high)


def _cast(bound: Any, dtype: Any) -> np.ndarray:
    """Cast a bound to `dtype`.

    A bound that is out of range becomes infinite, or the dtype's smallest or largest integer.
    """
    bound = np.asarray(bound)
    if np.issubdtype(dtype, np.integer) and bound.dtype != dtype:
        bound = np.clip(bound.astype(np.float64), np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(over="ignore"):
        return bound.astype(dtype)
