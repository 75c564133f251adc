"""Train a study: a sweep for each environment and algorithm, one after another."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from jaxwh.experiments.training import draw_curve
from jaxwh.reports import sweep_results
from jaxwh.runs import folder, sweeping
from jaxwh.runs.options import RunOptions
from jaxwh.runs.study_folder import Study
from jaxwh.runs.study_plan import Part, naming_part
from jaxwh.runs.writer import RunWriter


def run_study(
    study: Study,
    parts: Sequence[Part],
    out: Path,
    how: RunOptions,
    devices: Any,
    stack_size: int | None,
    watch: Callable[[Part, int, Any], Any],
) -> list[dict[str, Any]]:
    """Check every sweep of a study, and only then train and score each in turn.

    `watch` is like the `watch` of `run_sweep`, but takes the `Part` as an extra first argument. The
    result has an entry for each env and combination of settings.
    """
    stacks = []
    for part in parts:
        with naming_part(part.env_id, part.algo):
            arguments = part.plan, part.members, part.path, how, devices, stack_size
            stacks.append(sweeping.checked_stacks(*arguments))
    # A sweep's plan and first run hold its settings. Record them all now, so that resuming can
    # find the settings of a sweep that had not begun.
    for part, ((group, _), *_) in zip(parts, stacks, strict=True):
        sweeping.begin(part.plan, part.members, part.path)
        if folder.is_untrained((first := part.members[0]).path):
            with RunWriter(first.path, first.config, set()) as writer:
                writer.open(group.setup(0), group.like, RunOptions())
    study.write(out)
    for part, groups in zip(parts, stacks, strict=True):
        sweeping.train_stacks(part.plan, groups, how, functools.partial(watch, part), draw_curve)
        sweep_results.score_sweep(part.members, part.path, part.plan)
    return sweep_results.report_study(study, out)
