"""Read the entries of `info` that an env has declared. Any other entry is the env's own affair."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core.environment import Info
from jaxwh.core.errors import InputError, unknown_name


def simulator_steps(env: Any, info: Info) -> Any:
    """Those that one step took. Only an env that holds actions counts them in `info["steps"]`."""
    return info.get("steps", 1) if getattr(env, "steps_per_action", 1) > 1 else 1


def summed_entries(env: Any, info: Info, batch: tuple[int, ...] = ()) -> dict[str, Array]:
    """The env's `summed_info`, each as float32 of the shape `batch`, which is a reward's."""
    entries = {}
    for name in getattr(env, "summed_info", ()):
        if name not in info:
            raise unknown_name("entry of info", name, info)
        if getattr(info[name], "shape", () if isinstance(info[name], int | float) else 0) != batch:
            raise InputError(f"info[{name!r}] must be one number on each step, to be summed")
        entries[name] = jnp.asarray(info[name], jnp.float32)
    return entries
