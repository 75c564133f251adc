"""The learning curve of a run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from jaxwh.runs.metrics import evaluated

_POINTS = 120  # neighbouring updates are averaged down to about this many points


def save_learning_curve(
    rows: Sequence[Mapping[str, float]], endings: Sequence[str], title: str, path: Path | IO[bytes]
) -> None:
    """Plot the return, length and outcomes of the training episodes against simulator steps.

    `endings` are the names of the metrics that give the rate of each outcome. If the run was
    evaluated, a second row has the greedy policy's scores, with any held-out ones dashed.
    """
    rates = sorted(name for name in endings if rows and name in rows[0])
    panels = {"Return": ["mean_return"], "Episode length": ["mean_length"], "Outcomes": rates}
    greedy, held_out = (evaluated(rows, "mean_return", x) for x in (False, True))
    figure = Figure(figsize=(12, 7.2 if greedy else 3.6), layout="constrained")
    parts: Any = figure.subfigures(2) if greedy else [figure]
    parts[0].suptitle(f"{title}: training episodes", parse_math=False)
    for axes, (heading, series) in zip(parts[0].subplots(1, 3), panels.items(), strict=True):
        for name in series:
            steps, means = pooled(rows, name, _POINTS)
            marker = "o" if len(steps) < 20 else None
            axes.plot(steps, means, marker=marker, label=name.removesuffix("_rate"))
        _finish(axes, heading, bool(series) and series is rates)
    if greedy:
        both = " on the training settings (solid) and the held-out ones (dashed)" * bool(held_out)
        parts[1].suptitle(f"The greedy policy{both}")
        for axes, (heading, series) in zip(parts[1].subplots(1, 3), panels.items(), strict=True):
            for place, name in enumerate(series):
                _plot_evaluations(axes, rows, name, f"C{place}")
            _finish(axes, heading, bool(series) and series is rates)
    figure.savefig(path, dpi=100)


def _plot_evaluations(
    axes: Any, rows: Sequence[Mapping[str, float]], name: str, colour: str
) -> None:
    for held_out in (False, True):
        if points := list(evaluated(rows, name, held_out).values()):
            style = (
                {"ls": "--", "mfc": "white"} if held_out else {"label": name.removesuffix("_rate")}
            )
            marker = "o" if len(points) < 20 else None
            axes.plot(*zip(*points, strict=True), color=colour, marker=marker, **style)


def _finish(axes: Any, heading: str, shows_rates: bool) -> None:
    style_axes(axes, title=heading)
    if shows_rates:
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))


def style_axes(axes: Any, xlabel: str = "simulator steps", **properties: Any) -> None:
    """Style `axes` like all of jaxwh's curves, and set their `xlabel` and other `properties`."""
    axes.set(xlabel=xlabel, xlim=(0, None), **properties)
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def pooled(
    rows: Sequence[Mapping[str, float]], name: str, points: int
) -> tuple[list[float], list[float]]:
    """Pool the rows into about `points` groups, and return each one's last step and mean."""
    rows = [row for row in rows if row["episodes"]]
    size = max(len(rows) // points, 1)
    pools = [rows[start : start + size] for start in range(0, len(rows), size)]
    means = [
        float(np.average([row[name] for row in pool], weights=[row["episodes"] for row in pool]))
        for pool in pools
    ]
    return [pool[-1]["steps"] for pool in pools], means
