"""A run's rows of metrics, one for each update, in JSON Lines."""

import contextlib
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxwh.core.errors import InputError
from jaxwh.core.files import naming

METRICS_FILE = "metrics.jsonl"

# The prefixes of the greedy policy's scores. If there are held-out settings, `EVAL` marks the
# scores on them and `EVAL_TRAIN` the scores on the training settings. Otherwise there is only
# `EVAL`, which marks the scores on the training settings.
EVAL, EVAL_TRAIN = "eval_", "eval_train_"
EVAL_STEPS = "eval_steps"  # the multiple of `eval_every_steps` that a row's scores stand for

Row = dict[str, Any]


def has_held_out(row: Mapping[str, Any]) -> bool:
    """Return whether a row has scores on held-out settings."""
    return f"{EVAL_TRAIN}mean_return" in row


def evaluated(rows: Sequence[Mapping[str, Any]], name: str, held_out: bool) -> dict[int, Any]:
    """Return the steps and the greedy policy's score `name` at each update that has one.

    The scores are those on the held-out settings if `held_out`, and else on the training settings.
    """
    found = {}
    for row in rows:
        key = (EVAL_TRAIN if has_held_out(row) and not held_out else EVAL) + name
        if key in row and (has_held_out(row) or not held_out):
            found[row["update"]] = row.get(EVAL_STEPS, row["steps"]), row[key]
    return found


def append_metrics(folder: Path, row: Mapping[str, float]) -> None:
    """Add one line. JSON has no NaN or infinity, so those become null."""
    finite = {name: value if math.isfinite(value) else None for name, value in row.items()}
    with naming(path := folder / METRICS_FILE), open(path, "ab") as file:
        file.write(json.dumps(finite).encode() + b"\n")


def flush_metrics(folder: Path) -> None:
    """Sync the metrics to disk, so that after a power cut no checkpoint is ahead of them."""
    with naming(path := folder / METRICS_FILE), open(path, "ab") as file:
        os.fsync(file.fileno())


def count_updates(folder: Path) -> int:
    """Return the update number of the last row, which may be later than any checkpoint's."""
    path = folder / METRICS_FILE
    for line in reversed(path.read_bytes().splitlines() if path.is_file() else []):
        with contextlib.suppress(ValueError, KeyError, TypeError):  # cut short, or damaged
            return int(json.loads(line)["update"])
    return 0


def cut_metrics(folder: Path, update: int) -> None:
    """Drop the rows after that of `update`, which a resumed run will write again."""
    kept = 0
    for row, end in _rows(folder) if update else ():
        kept = end if row["update"] <= update else kept
        if row["update"] >= update:  # later lines may be corrupt after a power cut
            break
    with naming(path := folder / METRICS_FILE), open(path, "ab") as file:
        file.truncate(kept)
        file.write(b"\n" * bool(kept))


def read_metrics(folder: Path) -> list[Row]:
    """One dict for each update, with NaN for null."""
    return [{k: math.nan if x is None else x for k, x in row.items()} for row, _ in _rows(folder)]


def _rows(folder: Path) -> Iterator[tuple[Row, int]]:
    """Each row, and the offset in the file at which it ends."""
    path, start = folder / METRICS_FILE, 0
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            row = json.loads(line) if line.strip() else None
        except ValueError as error:
            if number == len(lines) and not line.endswith(b"\n"):  # cut short, or being written
                break
            raise InputError(
                f"cannot read line {number} of {path}: it is not JSON; fix or delete that line"
            ) from error
        if row is not None:
            yield row, start + len(line.rstrip())
        start += len(line)
