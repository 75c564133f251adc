"""Checkpoints, which store a whole train state as named NumPy arrays and so load on any devices.

An `.npz` is one file, which can be replaced atomically, and its checksums show any damage.
"""

import hashlib
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from flax import serialization

from jaxwh.core.errors import InputError
from jaxwh.core.files import PARTIAL, writing
from jaxwh.learners.types import TrainState
from jaxwh.runs import old_formats
from jaxwh.runs.record import read_record

T = TypeVar("T")
Arrays = dict[str, Any]  # keyed by pytree path, such as "agent/weights/params/log_std"

CHECKPOINTS = "checkpoints"

INITIAL_FILE = "initial.npz"  # the initial weights of a fine-tuned run

_FILE = "state.npz"
# A replay buffer's arrays are stored without their trailing rows of zeros. For each array, a key
# with this prefix holds the number of rows that were left out.
_OMITTED_ROWS = "omitted_rows/"


class Damaged(InputError):
    """A checkpoint's file is incomplete or corrupt."""


class Progress(NamedTuple):
    """How long an agent has been trained, in Python integers so that no count can overflow."""

    updates: int = 0
    steps: int = 0  # simulator steps
    decisions: int = 0


def to_arrays(tree: Any) -> Arrays:
    """Return the leaves of `tree` by their paths. A random key becomes its uint32 data."""
    return {
        _name(path): jax.random.key_data(leaf) if _is_key(leaf) else leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def from_arrays(like: T, arrays: Mapping[str, Any]) -> T:
    """Return a tree with the structure of `like` from `arrays`. It inverts `to_arrays`."""

    def leaf(path: Any, like: Any) -> Any:
        array = arrays[_name(path)]
        return jax.random.wrap_key_data(array, dtype=like.dtype) if _is_key(like) else array

    return jax.tree.map_with_path(leaf, like)


def save(folder: Path, arrays: Arrays, progress: Progress) -> None:
    """Write or replace `checkpoints/<updates>`, atomically.

    Args:
        folder: the run folder.
        arrays: a train state, from `to_arrays`.
        progress: how long the state has been trained.
    """
    arrays = _without_empty_rows(arrays)
    arrays |= {f"progress/{name}": np.int64(count) for name, count in progress._asdict().items()}
    path = folder / CHECKPOINTS / str(progress.updates)
    if path.exists():
        write_arrays(path / _FILE, arrays)
        return
    partial = path.with_suffix(PARTIAL)
    try:
        write_arrays(partial / _FILE, arrays)
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def is_in(field: str, key: str) -> bool:
    """Return whether a checkpoint's `key` belongs to this `field` of the train state."""
    return key.partition("/")[0] == field


def _without_empty_rows(arrays: Arrays) -> Arrays:
    stored = dict(arrays)
    for name, array in arrays.items():
        if is_in("buffer", name) and np.ndim(array) and np.size(array):
            rows = np.ascontiguousarray(array).reshape(len(array), -1).view(np.uint8)
            used = np.flatnonzero(rows.any(1)).max(initial=-1) + 1
            stored |= {name: array[:used], _OMITTED_ROWS + name: np.int64(len(array) - used)}
    return stored


def _with_empty_rows(saved: Any, key: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return the stored array, padded with zeros to `shape` if it was saved with that shape."""
    array, omitted = saved[key], int(saved.get(_OMITTED_ROWS + key, 0))
    if not omitted or (len(array) + omitted, *array.shape[1:]) != shape:
        return array
    whole = np.zeros(shape, array.dtype)
    whole[: len(array)] = array
    return whole


def write_arrays(path: Path, arrays: Arrays) -> None:
    """Write `arrays` to `path` as an `.npz`, atomically."""
    with writing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_initial(folder: Path) -> Arrays:
    """Return the initial arrays of a fine-tuned run."""
    try:
        with np.load(folder / INITIAL_FILE, allow_pickle=False) as saved:
            return dict(saved)
    except (FileNotFoundError, ValueError, zipfile.BadZipFile) as error:
        raise Damaged(
            f"{folder / INITIAL_FILE}, the run's initial weights, is missing or damaged"
        ) from error


def saved_updates(folder: Path) -> list[int]:
    """Return the update number of each checkpoint, in order."""
    names = (path.name for path in (folder / CHECKPOINTS).glob("*"))
    return sorted(int(name) for name in names if name.isdecimal())


def prune(folder: Path, kept: set[int]) -> None:
    """Delete all checkpoints except those `kept`, and any that were only partly written."""
    for update in set(saved_updates(folder)) - kept:
        set_aside(folder, update, PARTIAL)  # so that a half-deleted one does not look damaged
    for path in (folder / CHECKPOINTS).glob(f"*{PARTIAL}"):
        shutil.rmtree(path)


def set_aside(folder: Path, update: int, suffix: str) -> None:
    """Rename a checkpoint's folder with `suffix`, so that it is no longer listed."""
    path = folder / CHECKPOINTS / str(update)
    shutil.rmtree(path.with_suffix(suffix), ignore_errors=True)
    path.rename(path.with_suffix(suffix))


def read(folder: Path, update: int, like: Any) -> tuple[Arrays, Progress]:
    """Read a checkpoint of any format from 4 on.

    Args:
        folder: the run folder.
        update: the checkpoint's update number.
        like: the shapes of a train state, or of any part of one under the same names.

    Returns:
        The arrays that `like` has, and how long they have been trained.

    Raises:
        Damaged: if the file is incomplete or corrupt.
        InputError: if the arrays do not fit `like`.
    """
    path = folder / CHECKPOINTS / str(update)
    shapes = {name: (x.shape, x.dtype) for name, x in jax.eval_shape(to_arrays, like).items()}
    try:
        with open(path / _FILE, "rb") as file, np.load(file, allow_pickle=False) as saved:
            progress = Progress(*(int(saved[f"progress/{name}"]) for name in Progress._fields))
            keys = {old_formats.current_key(key, saved.files): key for key in saved.files}
            arrays = {
                name: _with_empty_rows(saved, keys[name], shape)
                for name, (shape, _) in shapes.items()
                if name in keys
            }
    except (PermissionError, MemoryError):  # these do not mean that the file is damaged
        raise
    except Exception as error:  # a damaged archive can raise many types of exception
        raise Damaged(f"the checkpoint {path} is damaged") from error
    if {name: (x.shape, x.dtype) for name, x in arrays.items()} != shapes:
        raise InputError(
            f"the checkpoint {path} does not fit this run's config; undo any change to its "
            "run.json, or to the code that it names"
        )
    return arrays, progress


def restore(folder: Path, like: TrainState, update: int | None) -> tuple[TrainState, Progress]:
    """Load the agent and the reward normaliser from a checkpoint, by default the newest."""
    if not (saved := saved_updates(folder)):
        raise InputError(f"{folder} has no checkpoint: it is still training, or was killed")
    if update not in (None, *saved):
        raise InputError(f"{folder} has no checkpoint {update!r}, only {saved}")
    update = saved[-1] if update is None else update
    try:
        learned, progress = _read_learned(folder, update, like)
    except Damaged as error:
        if not (earlier := [each for each in saved if each < update]):
            raise
        raise Damaged(
            f"{error}; open the previous one with --checkpoint {earlier[-1]} "
            f"(checkpoint={earlier[-1]} in Python), or continue training from it with --resume"
        ) from error
    return jax.device_put(learned.replace(action_bounds=like.action_bounds)), progress


def _read_learned(folder: Path, update: int, like: TrainState) -> tuple[TrainState, Progress]:
    if not has_whole_state(folder):
        agent, counts = old_formats.read_orbax(folder / CHECKPOINTS / str(update), like.agent)
        return TrainState(agent), Progress(**counts)
    wanted = TrainState(like.agent, return_moments=like.return_moments)
    arrays, progress = read(folder, update, wanted)
    return from_arrays(wanted, arrays), progress


def has_whole_state(folder: Path) -> bool:
    """Return whether the run's checkpoints hold the whole train state, and not just the agent."""
    return read_record(folder)["format_version"] >= 4


def weights_sha256(agent: Any) -> str:
    """A digest of the agent's arrays, in the order of their names."""
    return hashlib.sha256(_weight_bytes(agent)).hexdigest()


def weights_crc(agent: Any) -> int:
    """Return a CRC of the agent's arrays, which is short enough for every row of metrics."""
    return zlib.crc32(_weight_bytes(agent))


def _weight_bytes(agent: Any) -> bytes:
    arrays = jax.tree.leaves(serialization.to_state_dict(agent))
    return b"".join(np.asarray(x, "<f4").tobytes() for x in to_arrays(arrays).values())


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
