"""Write files atomically, and refuse to overwrite an input or a file that belongs to a run."""

import contextlib
import errno
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from jaxwh.core.errors import InputError

PARTIAL = ".partial"  # the suffix of a file or folder that is still being written

RUN_FILE, MEMBERS = "run.json", "members"
PRETRAINED = "pretrained:"  # the prefix of the runs that ship with jaxwh

# The protected entries of a run, sweep or study folder, by the file that identifies the folder.
_KEPT = {
    RUN_FILE: "run.json metrics.jsonl metrics.csv checkpoints map robot work tensorboard wandb "
    "learning_curve.png initial.npz",
    f"{MEMBERS}/000/{RUN_FILE}": "plan.json sweep.json sweep.png",
    "study.json": "study.json sweep.json sweep.png",
}


def check_output(path: Path, inputs: Iterable[bytes] = ()) -> None:
    """Refuse an output path that would destroy something, directly or through a link.

    Args:
        path: where the output is to be written.
        inputs: the contents of files that must not be replaced. Comparing contents also protects
            the original of a map that a run has copied.
    """
    target = path.resolve()
    for place in (target, Path(os.path.abspath(path))):  # a run's own entries may be links too
        for folder, (mark, kept) in itertools.product(place.parents, _KEPT.items()):
            if place.relative_to(folder).parts[0] in kept.split() and (folder / mark).exists():
                raise InputError(f"{path} belongs to the training in {folder}; choose another name")
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not an ordinary file; choose another name")
    if target.exists() and target.suffix.lower() != path.suffix.lower():
        raise InputError(f"{path} is a link to another kind of file, {target}; choose another name")
    if path.is_symlink() and (path.parent / RUN_FILE).exists():  # the run may have come with it
        raise InputError(f"{path} is a link out of a run folder; delete it, or name {target}")
    size = target.stat().st_size if target.exists() else None
    if any(len(content) == size and target.read_bytes() == content for content in inputs):
        raise InputError(f"{path} is the map's own image; choose another name")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """Open `path` for an atomic write: after an error or a kill, it is unchanged or complete.

    Raises:
        OSError: if the write fails. The error names `path`.
    """
    target = path.resolve()  # write to a symlink's target, so that the link is preserved
    partial = target.with_name(target.name + PARTIAL)
    with naming(path):
        if target.exists() and not os.access(target, os.W_OK):  # a rename skips this check
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)  # if it were a symlink, `open` would follow it
        try:
            with open(partial, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with writing(path) as file:
        file.write(content)


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Add `path` to any `OSError`, since the error for a full disk does not name a file."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error).strip().partition("\n")[0]
        raise OSError(error.errno or errno.EIO, cause, str(path)) from error
