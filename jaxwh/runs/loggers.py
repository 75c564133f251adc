"""Loggers for a run's metrics. Each starts by logging the rows already in the run folder."""

import csv
import io
import math
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jaxwh.core.errors import InputError
from jaxwh.core.extras import import_extra
from jaxwh.core.files import naming, write_whole
from jaxwh.runs.metrics import Row, read_metrics

BOARD_FOLDER, CSV_FILE, WANDB_FOLDER = "tensorboard", "metrics.csv", "wandb"


def import_logger(module: str, extra: str) -> Any:
    """Import a logging library, or raise an error that names the extra to install."""
    return import_extra(module, extra, f"--{extra}")


class TensorBoard:
    """Writes the metrics as TensorBoard event files."""

    def __init__(self, folder: Path) -> None:
        for old in (folder / BOARD_FOLDER).glob("events.out.tfevents.*"):
            old.unlink()
        # The path is made absolute, since tensorboardX treats a name such as "s3:..." as a bucket.
        library = import_logger("tensorboardX", "tensorboard")
        self._writer = library.SummaryWriter(str((folder / BOARD_FOLDER).resolve()))
        for row in read_metrics(folder):
            self.add(row)

    def add(self, row: Row) -> None:
        for name, value in _plottable(row).items():
            if name != "steps":
                self._writer.add_scalar(name, value, row["steps"])

    def close(self) -> None:
        self._writer.close()


class Csv:
    """Writes the metrics as CSV. A cell is empty if its number is missing or not finite."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._columns = folder, list[str]()
        self._rewrite()

    def add(self, row: Row) -> None:
        """Append a row, which must already be in `metrics.jsonl`."""
        if not row.keys() <= set(self._columns):  # the row has new columns
            self._rewrite()
            return
        with naming(path := self._folder / CSV_FILE), open(path, "ab") as file:
            file.write(csv_lines([self._cells(row)]))

    def close(self) -> None:
        """Do nothing, since every row is written immediately."""

    def _rewrite(self) -> None:
        rows = read_metrics(self._folder)
        self._columns = list(dict.fromkeys(name for row in rows for name in row))
        table = [self._columns, *map(self._cells, rows)] if rows else []
        write_whole(self._folder / CSV_FILE, csv_lines(table))

    def _cells(self, row: Row) -> list[Any]:
        return [row[k] if math.isfinite(row.get(k, math.nan)) else "" for k in self._columns]


class WeightsAndBiases:
    """Logs a run folder's metrics to a single W&B run, even if training is resumed.

    The x axis is `steps`.
    """

    def __init__(self, folder: Path, project: str, name: str, config: Mapping[str, Any]) -> None:
        wandb, rows = import_logger("wandb", "wandb"), read_metrics(folder)
        saved = folder / WANDB_FOLDER / "id"
        if not saved.exists():
            write_whole(saved, uuid.uuid4().hex[:12].encode())
        entity, _, project = project.rpartition("/")
        try:
            self._run = wandb.init(
                entity=entity or None,
                project=project,
                dir=folder,
                id=saved.read_text("utf-8").strip(),
                name=name,
                config=dict(config),
                resume="allow",
                reinit="create_new",  # the members of a sweep log side by side
                settings=wandb.Settings(console="off", quiet=True),
            )
        except wandb.Error as error:
            raise InputError(
                f"Weights & Biases: {error} (WANDB_MODE=offline needs no account)"
            ) from error
        self._run.define_metric("*", step_metric="steps")
        self._first = self._run.step  # W&B rejects rows that were logged before a resume
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        if row["update"] >= self._first:
            self._run.log(_plottable(row), step=row["update"], commit=True)

    def close(self) -> None:
        self._run.finish()


def _plottable(row: Row) -> Row:
    return {k: x for k, x in row.items() if math.isfinite(x) and k != "weights_crc"}


def csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    """Encode rows as CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""

    def cell(x: Any) -> Any:
        return f"'{x}" if isinstance(x, str) and x.lstrip().startswith(tuple("=+-@")) else x

    csv.writer(text := io.StringIO()).writerows(map(cell, row) for row in rows)
    return text.getvalue().encode(errors="replace")
