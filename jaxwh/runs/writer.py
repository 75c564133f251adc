"""Write a run folder. Only one process at a time may do so."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jaxwh.config.run_config import RunConfig
from jaxwh.core.errors import InputError
from jaxwh.core.files import MEMBERS
from jaxwh.runs import checkpoint, fine_tuning, folder, loggers, metrics, record, trust, user_code
from jaxwh.runs.checkpoint import Arrays, Progress
from jaxwh.runs.evaluation import KEY, Evaluation
from jaxwh.runs.options import RunOptions

_KEPT = 3  # the number of recent checkpoints to keep


class RunWriter(contextlib.ExitStack):
    """Writes a run folder while holding its lock, which is released however the process ends."""

    def __init__(self, path: Path, config: RunConfig, milestones: set[int]) -> None:
        """The checkpoints of the updates in `milestones` are never pruned."""
        super().__init__()
        self.path, self._config, self._milestones = path, config, milestones
        self._loggers: list[Any] = []

    def open(
        self, setup: Mapping[str, Any], like: Any, how: RunOptions, scored: Evaluation | None = None
    ) -> None:
        """Create the run, or roll it back to its newest intact checkpoint. It records `scored`."""
        folder.check_usable(self.path, self._config, how.resume)
        self.path.mkdir(parents=True, exist_ok=True)
        self.enter_context(folder.locked(self.path))
        # Check again, since another process may have started a run just before the lock was taken.
        if record.has_run(self.path):
            folder.check_usable(self.path, self._config, how.resume)
        if folder.is_untrained(self.path):
            if self._config.init_from:
                arrays, _ = fine_tuning.first_arrays(self._config)
                checkpoint.write_arrays(self.path / checkpoint.INITIAL_FILE, arrays)
            folder.create(self.path, self._config, setup)
        trust.remember_modules(user_code.config_modules(self._config))
        updates = self._last_whole(like)
        if (last := metrics.count_updates(self.path)) < updates:
            warnings.warn(
                f"{self.path / metrics.METRICS_FILE} has lost the rows of updates {last + 1:,} to "
                f"{updates:,}; training resumes from the checkpoint, without them",
                stacklevel=2,
            )
        metrics.cut_metrics(self.path, updates)
        if updates < self._config.trainer()[0].num_updates:
            noted = folder.going_on(record.read_record(self.path), self._config)
            if scored and scored != Evaluation():
                scored.remember()
                noted["config"][KEY] = scored.as_dict()
            record.write_record(self.path, record.with_setup(noted, setup, updates))
        for logger in self._new_loggers(how):
            self._loggers.append(self.enter_context(contextlib.closing(logger)))

    def add(self, row: metrics.Row) -> None:
        metrics.append_metrics(self.path, row)
        for logger in self._loggers:
            logger.add(row)

    def save(self, arrays: Arrays, progress: Progress) -> None:
        """Write a checkpoint of `arrays` at `progress`, and only then prune the old ones.

        After a failed update, the previous update's checkpoint is overwritten, so that a resumed
        run knows about the failure.
        """
        if arrays["failed_update"] or progress.updates not in checkpoint.saved_updates(self.path):
            metrics.flush_metrics(self.path)
            checkpoint.save(self.path, arrays, progress)
        newest = checkpoint.saved_updates(self.path)[-_KEPT:]
        checkpoint.prune(self.path, {*self._milestones, *newest})

    def _new_loggers(self, how: RunOptions) -> Iterator[Any]:
        if how.tensorboard:
            yield loggers.TensorBoard(self.path)
        if how.csv:
            yield loggers.Csv(self.path)
        if how.wandb:
            parts = self.path.parts
            name = f"{parts[-3]}/{parts[-1]}" if parts[-2] == MEMBERS else parts[-1]
            config = record.read_record(self.path)["config"]
            yield loggers.WeightsAndBiases(self.path, how.wandb, name, config)

    def _last_whole(self, like: Any) -> int:
        """Return the newest intact checkpoint's update, or 0, and set aside damaged later ones."""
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
                f"{faults[max(faults)]}, and no earlier one is intact; restore one from a copy, or "
                "train into another folder"
            )
        return 0
