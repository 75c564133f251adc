"""The Orbax checkpoints of run formats 1 to 3, which hold only an agent and its progress."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from flax import serialization

from jaxwh.core.errors import InputError


def read_orbax(path: Path, like: Any) -> tuple[Any, dict[str, int]]:
    """An agent's learned arrays, with the structure of `like`, and its counts."""
    target = {
        "agent": jax.tree.map(np.asarray, serialization.to_state_dict(like)),
        "progress": dict.fromkeys(("updates", "steps", "decisions"), np.zeros((), np.int64)),
    }
    try:
        with ocp.StandardCheckpointer() as checkpointer:
            tree = checkpointer.restore(path.resolve(), target)
    except Exception as error:  # Orbax and its storage layer raise many kinds
        raise InputError(f"the checkpoint {path} is damaged, or is not this run's") from error
    if jax.tree.map(np.shape, tree) != jax.tree.map(np.shape, target):
        raise InputError(f"the checkpoint {path} does not fit the network in this run's config")
    counts = {name: int(count) for name, count in tree["progress"].items()}
    return serialization.from_state_dict(like, tree["agent"]), counts
