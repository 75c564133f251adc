"""Figures that compare methods, sized for the page of a paper.

Create and encode the figures inside `paper_style`, which stops names from being parsed as mathtext.
"""

import contextlib
import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from jaxwh.render.curves import style_axes

# The first seven are Okabe and Ito's, which readers with colour blindness can tell apart.
_COLOURS = "0072B2 D55E00 009E73 CC79A7 E69F00 56B4E9 000000 882255 999933 332288".split()  # noqa: SIM905
_DASHES = "-", "--", "-.", ":"  # for a page that is printed in grey
MAX_CURVES = len(_COLOURS)

_PAGE, _COLUMN = 6.75, 3.25  # inches
_STATISTICS = {"iqm": "IQM", "median": "Median", "mean": "Mean", "optimality_gap": "Optimality gap"}
_NO_DATE = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def paper_style(font_size: float = 8) -> contextlib.AbstractContextManager[None]:
    """Return a context with the figures' settings: TrueType fonts in a PDF, and text in an SVG."""
    style: Any = {
        "font.size": font_size,
        "axes.titlesize": "medium",
        "figure.titlesize": "large",
        "figure.labelsize": "medium",
        "text.parse_math": False,
        "text.usetex": False,
        "axes.formatter.use_mathtext": False,
        "axes.formatter.useoffset": False,
        "pdf.fonttype": 42,
        "svg.fonttype": "none",
        "svg.hashsalt": "jaxwh",  # so that the same data gives the same file
    }
    return matplotlib.rc_context(style)


def encoded(figure: Figure, kind: str, dpi: int = 300) -> bytes:
    """Return the figure as a file of this `kind`: pdf, svg or png."""
    figure.savefig(file := io.BytesIO(), format=kind, dpi=dpi, metadata=_NO_DATE.get(kind))
    return file.getvalue()


def aggregates_figure(
    estimates: Mapping[str, Mapping[str, Sequence[float]]], coloured: Sequence[str], label: str
) -> Figure:
    """Draw a panel for each statistic, with a row for each method.

    Args:
        estimates: `(value, low, high)`, by method and by statistic.
        coloured: the methods that have a colour, in the order of the colours. Others are grey.
        label: the axis label for the scores.
    """
    names = [_wrapped(name, 28) for name in estimates]
    figure = Figure(figsize=(_PAGE, 0.75 + _rows_height(names)), layout="constrained")
    panels = figure.subplots(1, len(_STATISTICS), sharey=True)
    for axes, (statistic, title) in zip(panels, _STATISTICS.items(), strict=True):
        _intervals(
            axes, [(_colour(k, coloured), x[statistic]) for k, x in estimates.items()], names
        )
        axes.set_title(title)
        axes.xaxis.set_major_locator(MaxNLocator(3))
    figure.supxlabel(label)
    return figure


def improvement_figure(
    chances: Mapping[tuple[str, str], Sequence[float]], coloured: Sequence[str]
) -> Figure:
    """Draw `(value, low, high)` for each pair of methods, with X on the left and Y on the right."""
    left, right = ([_wrapped(name, 28) for name in side] for side in zip(*chances, strict=True))
    width = _COLUMN if max(map(len, left + right)) <= 12 else _PAGE
    figure = Figure(figsize=(width, 0.75 + max(map(_rows_height, (left, right)))))
    figure.set_layout_engine("constrained")
    axes = figure.subplots()
    axes.axvline(0.5, color="0.4", linewidth=0.8, linestyle=":")
    _intervals(axes, [(_colour(x, coloured), each) for (x, _), each in chances.items()], left)
    axes.set(xlim=(-0.03, 1.03), xlabel="Probability of improvement, P(X > Y)")
    other = axes.secondary_yaxis("right")
    other.set_yticks(range(len(right)), right)
    other.tick_params(length=0)
    other.spines["right"].set_visible(False)
    for heading, place, side in (("X ", 0, "right"), (" Y", 1, "left")):
        axes.text(place, 1, heading, transform=axes.transAxes, ha=side, va="bottom", weight="bold")
    return figure


def profiles_figure(
    thresholds: np.ndarray, profiles: Mapping[str, np.ndarray], label: str
) -> Figure:
    """Draw each method's profile and its interval [3, points] against `thresholds` [points]."""
    figure = Figure(figsize=(_COLUMN, 2.3), layout="constrained")
    axes, names, tau = figure.subplots(), list(profiles), "\N{GREEK SMALL LETTER TAU}"
    for name, (fraction, low, high) in profiles.items():
        line = _line(name, names)
        axes.plot(thresholds, fraction, drawstyle="steps-post", **line)
        axes.fill_between(thresholds, low, high, step="post", color=line["color"], alpha=0.15, lw=0)
    axes.set(xlabel=f"{label}, {tau}", ylabel=f"Fraction of runs above {tau}", ylim=(-0.02, 1.02))
    axes.margins(x=0)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    _add_legend(figure, names)
    return figure


def curves_figure(
    panels: Mapping[str, Mapping[str, Mapping[str, np.ndarray]]],
    methods: Sequence[str],
    title: str = "",
    width: float = _PAGE,
) -> Figure:
    """Draw learning curves, with the kinds of curve side by side for each env.

    Args:
        panels: the steps, the mean and the ends of its interval [4, points], by env, by the title
            of the kind of curve, and by method. Every env has the same kinds.
        methods: the names of all the methods, in the order of the colours.
        title: the title of the whole figure.
        width: the figure's width, in inches.
    """
    kinds = len(next(iter(panels.values())))
    columns = kinds if kinds > 1 else min(len(panels), 2 if len(panels) == 4 else 3)
    rows = math.ceil(len(panels) * kinds / columns)
    height = 0.45 * width if rows * columns == 1 else 0.3 * width * rows + 0.3
    figure = Figure(figsize=(width, height), layout="constrained")
    grid = iter(figure.subplots(rows, columns, squeeze=False).ravel())
    for env_id, row in panels.items():
        first = None
        for kind, curves in row.items():
            axes = next(grid)
            if first:
                axes.sharex(first)
                axes.sharey(first)
            first = first or axes
            for name, (steps, mean, low, high) in curves.items():
                line = _line(name, methods)
                axes.plot(steps, mean, marker="o" if len(steps) < 15 else None, ms=2.5, **line)
                axes.fill_between(steps, low, high, color=line["color"], alpha=0.15, lw=0)
            if not curves:
                axes.text(0.5, 0.5, "no scores", transform=axes.transAxes, ha="center", color="0.4")
            axes.set_title(f"{_wrapped(env_id, 32)}\n{kind}")
    for axes in grid:
        axes.remove()
    for place, axes in enumerate(figure.axes):  # last, since styling freezes the shared limits
        style_axes(axes, ylabel="" if place % columns else "return")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    if title:
        figure.suptitle(title)
    _add_legend(figure, methods, grow=rows * columns > 1)
    return figure


def _intervals(axes: Any, rows: Sequence[tuple[str, Sequence[float]]], names: list[str]) -> None:
    """Draw each row's interval as a bar in its colour, and its value as a line across the bar."""
    for place, (colour, (value, low, high)) in enumerate(rows):
        if math.isfinite(low):
            axes.barh(place, high - low, 0.6, left=low, color=colour, alpha=0.6)
        axes.plot([value] * 2, [place - 0.3, place + 0.3], "k", lw=1.2, solid_capstyle="butt")
    axes.use_sticky_edges = False
    axes.margins(x=0.08)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", alpha=0.3)
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _add_legend(figure: Figure, methods: Sequence[str], grow: bool = True) -> None:
    """Add a legend under the panels, in as many columns as fit.

    With `grow`, the figure becomes taller so that the panels keep their size.
    """
    size = matplotlib.rcParams["font.size"] / 72  # inches
    letters = int(figure.get_figwidth() / (0.62 * size))
    labels = [_wrapped(name, letters - 8) for name in methods]
    columns = max(letters // (max(map(len, labels)) + 8), 1)
    lines = [Line2D([], [], **_line(name, methods)) for name in methods]
    # Matplotlib may drop a label that begins with an underscore, so the texts are set afterwards.
    legend = figure.legend(
        lines, ["x"] * len(lines), loc="outside lower center", ncols=columns, frameon=False
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    rows = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    figure.set_figheight(figure.get_figheight() + 1.6 * size * (rows if grow else max(rows - 5, 0)))


def _colour(name: str, coloured: Sequence[str]) -> str:
    return f"#{_COLOURS[coloured.index(name)]}" if name in coloured else "0.5"


def _line(name: str, methods: Sequence[str]) -> dict[str, Any]:
    dashes = _DASHES[methods.index(name) % len(_DASHES)]
    return {"color": _colour(name, methods), "linestyle": dashes, "linewidth": 1.3}


def _rows_height(names: Sequence[str]) -> float:
    return len(names) * (0.11 + 0.14 * max(name.count("\n") + 1 for name in names))


def _wrapped(name: str, width: int) -> str:
    """Wrap `name` to at most four lines, without control characters, which an SVG cannot hold."""
    printable = "".join(letter if letter.isprintable() else " " for letter in name)
    return textwrap.fill(printable, width, max_lines=4, placeholder="...", break_on_hyphens=False)
