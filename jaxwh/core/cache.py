"""A disk cache, shared between processes, for arrays that are slow to compute."""

import contextlib
import functools
import hashlib
import os
import zipfile
from collections.abc import Callable
from pathlib import Path

import filelock
import numpy as np
import platformdirs

from jaxwh.core.files import writing

Arrays = dict[str, np.ndarray]

_KEPT = 4  # the number of most recently used entries to keep, for each kind


def cache_folder() -> Path:
    """Return `JAXWH_CACHE_DIR` if it is set, or else jaxwh's folder in the user's cache."""
    return Path(os.environ.get("JAXWH_CACHE_DIR") or platformdirs.user_cache_path("jaxwh"))


@functools.cache
def source_digest(package: Path) -> str:
    """The SHA-256 of the Python files under a folder."""
    return hashlib.sha256(
        b"".join(x.read_bytes() for x in sorted(package.rglob("*.py")))
    ).hexdigest()


def cached_arrays(kind: str, key: str, compute: Callable[[], Arrays]) -> Arrays:
    """Return the result of `compute()`, from the disk cache if an earlier process stored it.

    A damaged entry is recomputed. If the cache cannot be written, the result is not stored.

    Args:
        kind: the name of a folder in the cache.
        key: text that changes whenever the result could change.
        compute: a function that returns NumPy arrays by name.
    """
    folder = cache_folder() / kind
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # the lock lets only one of several jobs compute
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(path.with_suffix(".lock")))
        with contextlib.suppress(OSError, EOFError, ValueError, zipfile.BadZipFile):
            with open(path, "rb") as file, np.load(file, allow_pickle=False) as saved:
                arrays = dict(saved)  # reading an array verifies its checksum
            with contextlib.suppress(OSError):
                path.touch()
            return arrays
        arrays = compute()
        with contextlib.suppress(OSError):
            with writing(path) as out:
                np.savez(out, allow_pickle=False, **arrays)
            for old in sorted(folder.glob("*.npz"), key=os.path.getmtime)[:-_KEPT]:
                old.unlink()
        return arrays
