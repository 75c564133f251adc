"""Check and convert the NumPy values that go into a batch and come out of it."""

from typing import Any

import jax
import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.core.spaces import MultiBinary, Space
from jaxwh.core.spaces.parts import choice_counts, map_parts


def checked_actions(
    space: Space, actions: Any, num_envs: int, unused: np.ndarray | None = None
) -> Any:
    """Validate a batch of actions, clip continuous ones, and cast them to the space's dtypes.

    Raises:
        InputError: if a jitted env would mark an action as invalid. The environments in the mask
            `unused` may have invalid values.
    """

    def check(part: Space, given: Any) -> np.ndarray:
        given, counts = np.asarray(given), choice_counts(part)
        if given.shape != (num_envs, *part.shape):
            batch = f"{num_envs} actions" if num_envs > 1 else "an action"
            got = given.shape[1:] if given.shape[:1] == (num_envs,) else f"a batch of {given.shape}"
            raise InputError(f"expected {batch} of shape {tuple(part.shape)}, got {got}")
        any_number = counts is None or isinstance(part, MultiBinary)
        if given.dtype.kind not in ("biuf" if any_number else "biu"):
            kind = "a number" if any_number else "an integer"
            raise InputError(f"an action in {part} must be {kind}, not {given.dtype}")
        if counts is None:
            valid = np.isfinite(given)
        elif isinstance(part, MultiBinary):
            valid = (given == 0) | (given == 1)
        else:
            valid = (given >= 0) & (given < counts)
        if not valid.all():
            faulty = ~valid.reshape(num_envs, -1).all(axis=1)
            for index in np.flatnonzero(faulty if unused is None else faulty & ~unused)[:1]:
                whose = f" for environment {index}" if num_envs > 1 else ""
                raise InputError(f"invalid action {given[index].tolist()}{whose}: not in {part}")
            given = np.where(valid, given, 0)
        if counts is None:  # clip before casting, or a huge float64 would become infinite
            given = np.clip(given, np.asarray(part.low), np.asarray(part.high))
            given = given if np.issubdtype(part.dtype, np.floating) else np.rint(given)
        return given.astype(part.dtype)

    return map_parts(check, space, actions)


def row(tree: Any, index: int) -> Any:
    """Return one environment's entry of every array in a batch."""
    return jax.tree.map(lambda x: x[index], tree)


def observation_rows(space: Any, obs: Any, which: Any = slice(None)) -> list[Any]:
    """Return a list of the observations of the envs `which`. A scalar Box gives 0-d arrays."""
    if isinstance(obs, dict):
        columns = [observation_rows(space[name], x, which) for name, x in obs.items()]
        return [dict(zip(obs, each, strict=True)) for each in zip(*columns, strict=True)]
    if isinstance(obs, tuple):
        columns = [observation_rows(*each, which) for each in zip(space, obs, strict=True)]
        return list(zip(*columns, strict=True))
    scalar_box = obs.ndim == 1 and hasattr(space, "low")
    return list(map(np.asarray, obs[which]) if scalar_box else obs[which])


def info_row(info: dict[str, Any], index: int) -> dict[str, Any]:
    """Return one env's `info`, with Python bools, because Gymnasium batches NumPy's as objects."""
    return jax.tree.map(lambda x: bool(x) if isinstance(x, np.bool_) else x, row(info, index))
