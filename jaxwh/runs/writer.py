"""The one process that may write a run folder."""

import contextlib
import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import filelock

from jaxwh.core.errors import InputError
from jaxwh.runs import checkpoint, folder, metrics, record
from jaxwh.runs.checkpoint import Arrays, Progress
from jaxwh.runs.config import RunConfig

_KEPT = 3  # of the newest checkpoints


class RunWriter(contextlib.ExitStack):
    """Holds the folder's lock, which the system takes back however the process ends."""

    def __init__(self, path: Path, config: RunConfig, early: int) -> None:
        """The checkpoint of update `early` is never pruned."""
        super().__init__()
        self.path, self._config, self._early = path, config, early
        self._board: metrics.Board | None = None

    def open(self, setup: Mapping[str, Any], like: Any, resume: bool, tensorboard: bool) -> None:
        """Start the run, or take it back to its newest checkpoint that is whole."""
        folder.check_usable(self.path, self._config, resume)
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self.enter_context(filelock.FileLock(self.path / folder.LOCK_FILE, blocking=False))
        except filelock.Timeout:
            raise InputError(f"another process is training in {self.path}") from None
        if not record.has_run(self.path):
            folder.create(self.path, self._config, setup)
        else:  # checked again, as it may have been started just before the lock was taken
            folder.check_usable(self.path, self._config, resume)
        updates = self._last_whole(like)
        metrics.cut_metrics(self.path, updates)
        if updates < self._config.trainer()[0].num_updates:
            noted = record.with_setup(record.read_record(self.path), setup, updates)
            record.write_record(self.path, noted)
        if tensorboard:
            self._board = self.enter_context(contextlib.closing(metrics.Board(self.path)))

    def add(self, row: metrics.Row) -> None:
        metrics.append_metrics(self.path, row)
        if self._board:
            self._board.add(row)

    def save(self, arrays: Arrays, progress: Progress) -> None:
        """Old checkpoints go only once the new one is whole."""
        if progress.updates not in checkpoint.saved_updates(self.path):
            metrics.flush_metrics(self.path)
            checkpoint.save(self.path, arrays, progress)
        checkpoint.prune(self.path, {self._early, *checkpoint.saved_updates(self.path)[-_KEPT:]})

    def draw(self) -> None:
        from jaxwh.render.curves import save_learning_curve  # Matplotlib is slow to import

        rows = metrics.read_metrics(self.path)
        save_learning_curve(rows, self._config.env_id, picture := io.BytesIO())
        record.write_whole(self.path / folder.CURVE_FILE, picture.getvalue())

    def _last_whole(self, like: Any) -> int:
        """The updates behind it, or 0 if none was saved. Damaged ones after it are set aside."""
        faults, rows = {}, metrics.count_updates(self.path)
        for update in reversed(checkpoint.saved_updates(self.path)):
            try:
                checkpoint.read(self.path, update, like)
                if update > rows:
                    raise InputError(f"{self.path} has lost metrics from before update {update}")
            except InputError as error:
                faults[update] = error
                continue
            for damaged, fault in faults.items():
                warnings.warn(f"{fault}; going back to update {update:,}", stacklevel=2)
                checkpoint.set_aside(self.path, damaged, ".damaged")
            return update
        if faults:
            raise InputError(
                f"{faults[max(faults)]}, and none before it is whole; to start again, delete "
                f"{self.path / checkpoint.CHECKPOINTS}"
            )
        return 0
