"""Stop a run folder from someone else from running code, or reading files outside itself.

Nothing inside a folder can prove where it was trained. Training therefore writes a marker file in
the user's data folder for each module that it used, and a run may import any module that has a
marker.
"""

import contextlib
import contextvars
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import platformdirs

from jaxwh.core import naming
from jaxwh.core.errors import InputError
from jaxwh.runs import user_code

_trusting = contextvars.ContextVar("trust_code", default=False)


class Untrusted(InputError):
    """A run asks for something that needs `--trust-code`."""


@contextlib.contextmanager
def trusting(trust_code: bool) -> Iterator[None]:
    """If `trust_code`, runs that are opened within this context may import what they name."""
    token = _trusting.set(trust_code or _trusting.get())
    try:
        yield
    finally:
        _trusting.reset(token)


def is_trusted(*facts: object) -> bool:
    """Return whether `--trust-code` is on, or `remember` has been called with these `facts`."""
    return _trusting.get() or _note(facts).exists()


def remember(*facts: object) -> None:
    """Record that `facts` came from this machine, so that they do not need `--trust-code`."""
    with contextlib.suppress(OSError):
        (note := _note(facts)).parent.mkdir(parents=True, exist_ok=True)
        note.touch()


def remember_modules(names: Iterable[str]) -> None:
    """Trust each module by both its path and its content, so that it can be edited or moved."""
    for name in names:
        if files := user_code.locate(name):
            remember(name, *files)
            remember(name, *map(Path.read_bytes, files))


@contextlib.contextmanager
def guarding_imports(record: Path) -> Iterator[None]:
    """In this context, refuse any module that the file `record` names without the user's consent.

    A module is allowed if it has been imported already, or if the user has trained with it.
    """
    refused = []

    def check(name: str) -> None:
        if user_code.is_users(name) and not naming.imported_module(name) and not allowed(name):
            refused.append(name)
            raise Untrusted(name)

    def allowed(name: str) -> bool:
        if (files := user_code.locate(name)) is None or is_trusted(name, *files):
            return True
        sent_along = any(file.is_relative_to(record.parent.resolve()) for file in files)
        return not sent_along and is_trusted(name, *map(Path.read_bytes, files))

    try:
        with naming.watching_imports(check):
            yield
    finally:  # raise even if the code in the block caught the error
        if refused:
            raise Untrusted(
                f"{record} names the Python module {refused[0]}, and importing that would run its "
                "code. If you trust its author, add --trust-code (trust_code=True in Python)"
            )


def check_inside(paths: Iterable[Path | str], folder: Path, what: str) -> None:
    """Refuse any of `paths` that leads out of `folder`. `what` names them in the message."""
    for path in paths:
        if not Path(path).resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{what} leads outside its folder, to {Path(path).resolve()}")


def _note(facts: tuple[object, ...]) -> Path:
    digest = hashlib.sha256(repr(facts).encode(errors="replace")).hexdigest()
    return platformdirs.user_data_path("jaxwh") / "trusted" / digest[:32]
