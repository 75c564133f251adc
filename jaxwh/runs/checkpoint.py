"""Checkpoints: a whole train state as named NumPy arrays, so they open on any devices.

An `.npz` is one file, which can be replaced atomically, and its checksums show any damage.
"""

import hashlib
import io
import shutil
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from flax import serialization

from jaxwh.core.errors import InputError
from jaxwh.core.files import PARTIAL, write_whole
from jaxwh.ppo.agent import Agent
from jaxwh.runs.record import read_record

T = TypeVar("T")
Arrays = dict[str, Any]  # by their paths in a tree, as "agent/weights/params/log_std"

CHECKPOINTS = "checkpoints"

_FILE = "state.npz"


class Damaged(InputError):
    """A checkpoint whose file is not whole."""


class Progress(NamedTuple):
    """How much training lies behind an agent. On the host, where no count can overflow."""

    updates: int = 0
    steps: int = 0  # simulator steps
    decisions: int = 0


def to_arrays(tree: Any) -> Arrays:
    """The leaves by name, with each key as its words."""
    return {
        _name(path): jax.random.key_data(leaf) if _is_key(leaf) else leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def from_arrays(like: T, arrays: Mapping[str, Any]) -> T:
    """The inverse of `to_arrays`."""

    def leaf(path: Any, like: Any) -> Any:
        array = arrays[_name(path)]
        return jax.random.wrap_key_data(array, dtype=like.dtype) if _is_key(like) else array

    return jax.tree.map_with_path(leaf, like)


def save(folder: Path, arrays: Arrays, progress: Progress) -> None:
    """Write `checkpoints/<updates>`. It gets that name only once it is whole."""
    counts = {f"progress/{name}": np.int64(count) for name, count in progress._asdict().items()}
    np.savez(content := io.BytesIO(), allow_pickle=False, **arrays, **counts)
    partial = folder / CHECKPOINTS / f"{progress.updates}{PARTIAL}"
    try:
        write_whole(partial / _FILE, content.getvalue())
        partial.rename(partial.with_suffix(""))
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def saved_updates(folder: Path) -> list[int]:
    """The number of updates behind each checkpoint, in order."""
    names = (path.name for path in (folder / CHECKPOINTS).glob("*"))
    return sorted(int(name) for name in names if name.isdecimal())


def prune(folder: Path, kept: set[int]) -> None:
    """Delete the others, and whatever a kill left half done."""
    for update in set(saved_updates(folder)) - kept:
        set_aside(folder, update, PARTIAL)  # or half deleted, it would pass for a damaged one
    for path in (folder / CHECKPOINTS).glob(f"*{PARTIAL}"):
        shutil.rmtree(path)


def set_aside(folder: Path, update: int, suffix: str) -> None:
    path = folder / CHECKPOINTS / str(update)
    shutil.rmtree(path.with_suffix(suffix), ignore_errors=True)
    path.rename(path.with_suffix(suffix))


def read(folder: Path, update: int, like: Any) -> tuple[Arrays, Progress]:
    """The arrays that `like` has. It may be any part of a train state, under the same names."""
    path = folder / CHECKPOINTS / str(update)
    shapes = {name: (x.shape, x.dtype) for name, x in jax.eval_shape(to_arrays, like).items()}
    try:
        with open(path / _FILE, "rb") as file, np.load(file, allow_pickle=False) as saved:
            progress = Progress(*(int(saved[f"progress/{name}"]) for name in Progress._fields))
            arrays = {name: saved[name] for name in shapes if name in saved}
    except (PermissionError, MemoryError):  # no fault of the file's
        raise
    except Exception as error:  # a damaged archive raises many kinds
        raise Damaged(f"the checkpoint {path} is damaged") from error
    if {name: (x.shape, x.dtype) for name, x in arrays.items()} != shapes:
        raise InputError(
            f"the checkpoint {path} does not fit this run's config; undo any change to its "
            "run.json, or to the env's code"
        )
    return arrays, progress


def restore(folder: Path, like: Agent, update: int | None = None) -> tuple[Agent, Progress]:
    """A checkpoint, by default the newest, as an agent with the structure of `like`."""
    if not (saved := saved_updates(folder)):
        raise InputError(f"{folder} has no checkpoint: its training is still going, or was killed")
    if update not in (None, *saved):
        raise InputError(f"{folder} has no checkpoint {update!r}, only {saved}")
    update = saved[-1] if update is None else update
    try:
        learned, progress = _read_learned(folder, update, like.learned)
    except Damaged as error:
        if not (earlier := [each for each in saved if each < update]):
            raise
        raise Damaged(
            f"{error}; open the one before with --checkpoint {earlier[-1]} (checkpoint="
            f"{earlier[-1]} in Python), or train on from it with --resume"
        ) from error
    return jax.device_put(like.replace(**learned)), progress


def _read_learned(folder: Path, update: int, like: Any) -> tuple[Any, Progress]:
    if read_record(folder)["format_version"] < 4:
        from jaxwh.runs.old_checkpoint import read_orbax  # slow to import

        learned, counts = read_orbax(folder / CHECKPOINTS / str(update), like)
        return learned, Progress(**counts)
    arrays, progress = read(folder, update, {"agent": like})
    return from_arrays({"agent": like}, arrays)["agent"], progress


def weights_sha256(agent: Agent) -> str:
    """A digest of the weights and the observation normaliser, in the order of their names."""
    return hashlib.sha256(_weight_bytes(agent)).hexdigest()


def weights_crc(agent: Agent) -> int:
    """Of the same bytes, and short enough for every row of metrics."""
    return zlib.crc32(_weight_bytes(agent))


def _weight_bytes(agent: Agent) -> bytes:
    arrays = jax.tree.leaves(serialization.to_state_dict(agent.learned))
    return b"".join(np.asarray(x, "<f4").tobytes() for x in arrays)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
