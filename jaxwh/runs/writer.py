"""The one process that may write a run folder."""

import contextlib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxwh.core.errors import InputError
from jaxwh.core.files import writing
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
        self.enter_context(folder.locked(self.path))
        if record.has_run(self.path):  # again, as it may have begun just before the lock was taken
            folder.check_usable(self.path, self._config, resume)
        if folder.is_untrained(self.path):
            folder.create(self.path, self._config, setup)
        updates = self._last_whole(like)
        if (last := metrics.count_updates(self.path)) < updates:
            warnings.warn(
                f"{self.path / metrics.METRICS_FILE} has lost the rows of updates {last + 1:,} to "
                f"{updates:,}; training goes on from the checkpoint, without them",
                stacklevel=2,
            )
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
        with writing(self.path / folder.CURVE_FILE) as file:
            save_learning_curve(rows, self._config.env_id, file)

    def _last_whole(self, like: Any) -> int:
        """The updates behind it, or 0 if none was saved. Damaged ones after it are set aside."""
        faults = {}
        for update in reversed(checkpoint.saved_updates(self.path)):
            try:
                checkpoint.read(self.path, update, like)
            except checkpoint.Damaged as error:
                faults[update] = error
                continue
            for damaged, fault in faults.items():
                warnings.warn(f"{fault}; going back to update {update:,}", stacklevel=2)
                checkpoint.set_aside(self.path, damaged, ".damaged")
            return update
        if faults:
            raise InputError(
                f"{faults[max(faults)]}, and none before it is whole; restore one from a copy, or "
                "train into another folder"
            )
        return 0
