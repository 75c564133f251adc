"""The plots of a fleet's metrics against its size, and the map of where its robots wait."""

import textwrap
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter
from PIL import ImageColor

from jaxwh.render.curves import style_axes
from jaxwh.render.lettering import literal, short_labels
from jaxwh.render.painters.warehouse import markings, work_plot
from jaxwh.render.painters.warehouse.markings import INK
from jaxwh.render.painters.warehouse.single import KEEPOUT, MARGIN, bare_floor
from jaxwh.reports.warehouse.fleet_measures import WAIT_CELL
from jaxwh.reports.warehouse.order_measures import OrdersAssessment

_WIDTH, _CURVES_HEIGHT = 14.0, 4.2  # inches
_PIXELS, _DECADES = 1200, 2  # the map's longer side, and the range of its log colour scale
_MOST_STATIONS, _NAME_LENGTH = 12, 32
_LIMIT = "#1f6feb"  # distinct from every colour in the heat map of waiting
_PALE = 0.3  # the opacity of the second of two bars


class Featured(NamedTuple):
    """The fleet shown in detail: the smallest that meets the rate, or else the largest tried.

    Attributes:
        size: its number of robots.
        orders_per_hour: the rate at which its orders arrived, or 0 if one was always waiting.
        played: its measures.
    """

    size: int
    orders_per_hour: float
    played: OrdersAssessment

    @classmethod
    def of(cls, answer: Any) -> "Featured":
        """Return the fleet to show for an `Answer`."""
        size = answer.robots_needed or max(answer.capacity)
        if size in answer.service:
            return cls(size, answer.orders_per_hour, answer.service[size])
        return cls(size, 0.0, answer.capacity[size])

    def __str__(self) -> str:
        load = f"{self.orders_per_hour:,g} orders an hour" if self.orders_per_hour else "full load"
        return f"{self.size} robot{'s' * (self.size > 1)} at {load}"


def draw(sizing: Any) -> Figure:
    """Return a figure of a `Sizing`: its answer, its curves, a congestion map and its notes."""
    several = len(sizing.answers) > 1
    title = _wrapped([f"{x.name}: " * several + x.sentence for x in sizing.answers], 125)
    notes = _wrapped([" ".join(sizing.assumptions), *settings_notes(sizing)], 175)
    words = 0.24 * len(title) + 0.17 * len(notes) + 0.3
    if (aspect := _aspect(sizing)) < 0.9:  # a wide map goes below the curves
        heights = _CURVES_HEIGHT, min(10.5 * aspect, 5.2) + 1.1
        figure = Figure(figsize=(_WIDTH, sum(heights) + words), layout="constrained")
        parts: Any = figure.subfigures(2, height_ratios=heights)
        panels = parts[0].subplots(1, 3, width_ratios=(1.5, 1, 1))
    else:
        figure = Figure(figsize=(_WIDTH, 2 * _CURVES_HEIGHT + words), layout="constrained")
        parts = figure.subfigures(1, 2, width_ratios=(1.25, 1))
        panels = parts[0].subplot_mosaic("aa;bc").values()
    figure.set_layout_engine("constrained", h_pad=0.08, w_pad=0.08)
    literal(figure.suptitle("\n".join(title), x=0.01, ha="left", fontsize=14))
    literal(figure.supxlabel("\n".join(notes), x=0.01, ha="left", fontsize=10, color="#46505c"))
    _draw_curves(sizing, *panels)
    _draw_congestion(sizing, parts[1])
    return figure


def draw_curves(sizing: Any) -> Figure:
    """Return a figure with only the curves of a `Sizing`."""
    figure = Figure(figsize=(13, _CURVES_HEIGHT), layout="constrained")
    _draw_curves(sizing, *figure.subplots(1, 3, width_ratios=(1.5, 1, 1)))
    return figure


def draw_congestion(sizing: Any) -> Figure:
    """Return a figure with only the congestion map of a `Sizing`."""
    aspect = _aspect(sizing)
    width = float(np.clip(7.5 / aspect, 5, 10))
    figure = Figure(figsize=(width + 1.8, min(width * aspect, 7.5) + 1.4), layout="constrained")
    _draw_congestion(sizing, figure)
    return figure


def settings_notes(sizing: Any) -> list[str]:
    """Return sentences that give the settings of a `Sizing`, and any that differ by policy."""
    policy = f"Policy: {sizing.names[0]}. " * (len(sizing.names) == 1)
    notes = [f"{policy}Seed: {sizing.seed}. Shared settings: {sizing.conditions.shared_text()}."]
    for name, *values in sizing.conditions.differing_rows():
        each = (f"{x} for {who}" for x, who in zip(values, sizing.names, strict=True))
        notes.append(f"{name} differs: {', '.join(each)}.")
    return notes


def _wrapped(paragraphs: list[str], width: int) -> list[str]:
    return [line for each in paragraphs for line in textwrap.wrap(each, width)]


def _aspect(sizing: Any) -> float:
    half_x, half_y = np.add(sizing.env.site.bounds[2:], MARGIN)
    return float(half_y / half_x)


def _draw_curves(sizing: Any, capacity: Any, second: Any, stations: Any) -> None:
    for axes in capacity, second, stations:
        axes.set_axisbelow(True)
    _draw_capacity(sizing, capacity)
    if any(answer.service for answer in sizing.answers):
        _draw_lead_times(sizing, second)
    else:
        _draw_by_size(sizing, second, "collisions_per_hour", "Collisions at full load")
        second.set_ylabel("collisions an hour")
    _draw_stations(sizing, stations)


def _estimates(by_size: dict[int, OrdersAssessment], name: str) -> np.ndarray:
    """Return [3, sizes]: the values of one metric, and the ends of their intervals."""
    return np.reshape([each.figures[name] for each in by_size.values()], (-1, 3)).T


def _draw_by_size(sizing: Any, axes: Any, name: str, title: str) -> list[Any]:
    """Plot a metric at full load against the fleet's size, and return each policy's line."""
    lines = []
    for number, answer in enumerate(sizing.answers):
        sizes, (value, low, high) = list(answer.capacity), _estimates(answer.capacity, name)
        lines += axes.plot(sizes, value, "o-", color=f"C{number}", ms=5, clip_on=False)
        axes.vlines(sizes, low, high, f"C{number}")
        axes.fill_between(sizes, low, high, color=f"C{number}", alpha=0.15, lw=0)
    most = max(max(answer.capacity) for answer in sizing.answers)
    style_axes(axes, "robots", title=title)
    axes.set(xlim=(0, 1.05 * most + 0.5), ylim=(0, max(axes.get_ylim()[1], 1)))
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, steps=[1, 2, 4, 5, 10]))
    return lines


def _draw_capacity(sizing: Any, axes: Any) -> None:
    keys = _draw_by_size(sizing, axes, "orders_per_hour", "Capacity, with 95% intervals")
    # Matplotlib leaves out a label that begins with an underscore.
    labels = [f" {name}" for name in short_labels(sizing.names, _NAME_LENGTH)]
    if rate := sizing.answers[0].orders_per_hour:
        keys.append(axes.axhline(rate, color=INK, ls="--", lw=1.2))
        labels.append(f" target: {rate:,g} an hour")
    chosen = [
        (size, answer.capacity[size].figures["orders_per_hour"].value)
        for answer in sizing.answers
        if (size := answer.robots_needed)
    ]
    if chosen:
        keys += axes.plot(*zip(*chosen, strict=True), "o", ms=15, mfc="none", mec=INK, mew=1.6)
        labels.append(" smallest fleet that meets it")
    axes.set(ylabel="orders an hour", ylim=(0, 1.08 * max(axes.get_ylim()[1], rate)))
    literal(*axes.legend(keys, labels, fontsize=9, edgecolor="none", markerscale=0.8).get_texts())


def _draw_lead_times(sizing: Any, axes: Any) -> None:
    """Draw each fleet's mean and 95th percentile as a pair of bars, in its policy's colour."""
    fleets: list[Any] = [
        (n, *each) for n, x in enumerate(sizing.answers) for each in x.service.items()
    ]
    for place, (number, _, played) in enumerate(fleets):
        figures = played.figures
        for name, x, opacity in ("mean", place - 0.2, 1), ("p95", place + 0.2, _PALE):
            value, low, high = figures[f"{name}_lead_seconds"]
            axes.bar(x, np.nan_to_num(value), 0.38, color=f"C{number}", alpha=opacity)
            axes.vlines(x, low, high, INK, lw=1)
    rate = sizing.answers[0].orders_per_hour
    style_axes(axes, "robots", title=f"Lead time at {rate:,g} an hour", ylabel="seconds")
    axes.set_xticks(range(len(fleets)), [str(size) for _, size, _ in fleets])
    axes.set(xlim=(-0.8, len(fleets) - 0.2), ylim=(0, 1.15 * max(axes.get_ylim()[1], 1)))
    axes.grid(False, axis="x")
    _pair_legend(axes, "mean", "95th percentile", "C0" if len(sizing.answers) == 1 else "#555555")


def _draw_stations(sizing: Any, axes: Any) -> None:
    fleet, labels = Featured.of(sizing.answers[0]), markings.labels(sizing.env.site.work)
    handling, reserved = (np.array(fleet.played.utilisation(x)) for x in (False, True))
    shown = np.argsort(-reserved[:, 0], stable=True)[:_MOST_STATIONS]
    rows, (value, low, high) = np.arange(len(shown)), handling[shown].T
    axes.barh(rows, reserved[shown, 0], 0.7, color="C0", alpha=_PALE)
    axes.barh(rows, value, 0.7, color="C0")
    axes.hlines(rows, low, high, INK, lw=1)
    title = "Station utilisation"
    if len(shown) < len(labels):
        title = f"The {len(shown)} busiest of {len(labels)} stations"
    style_axes(axes, str(fleet), title=title)
    bottom = max(len(shown), 4) - 0.4
    axes.set(xlim=(0, 1), ylim=(bottom, -0.5 - 0.15 * bottom))
    axes.set_yticks(rows, [labels[number] for number in shown], fontsize=9)
    literal(*axes.get_yticklabels())
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(False, axis="y")
    _pair_legend(axes, "handling", "reserved", "C0")


def _pair_legend(axes: Any, solid: str, pale: str, colour: str) -> None:
    keys = [Patch(fc=colour, label=solid), Patch(fc=colour, alpha=_PALE, label=pale)]
    axes.legend(
        handles=keys, loc="upper center", ncols=2, fontsize=9, frameon=False, handlelength=1
    )


def _draw_congestion(sizing: Any, figure: Any) -> None:
    """Draw where the first policy's robots wait. Call this last, as it lays the figure out."""
    answer, site, axes = sizing.answers[0], sizing.env.site, figure.subplots()
    halves, fleet = np.add(site.bounds[2:], MARGIN), Featured.of(answer)
    width, height = np.maximum(_PIXELS * halves / halves.max(), 16).astype(int).tolist()
    canvas = bare_floor(site, (width, height))
    left, bottom, right, top = canvas.view
    # The floor is grey, so that a keep-out zone is not mistaken for part of the heat map.
    axes.imshow(canvas.picture().convert("L").convert("RGB"), extent=(left, right, bottom, top))
    keys = work_plot.draw_places(axes, site)
    if site.barred is not None:
        keys.append(Patch(fc=_grey(KEEPOUT), label="keep-out"))
    if answer.limit and answer.limit.at:
        look = {"ms": 40, "mfc": "none", "mec": _LIMIT, "mew": 2.5, "clip_on": False}
        axes.plot(*answer.limit.at, "o", **look)
        look |= {"ms": 11, "mew": 2, "in_layout": False}
        keys += axes.plot([], [], "o", label="what limits the fleet", **look)

    title = f"Where robots wait: {fleet}"
    if fleet.played.waits:
        label = f"seconds per hour, in a {WAIT_CELL} m square"
        beside = 1.02, 0, 0.025 * max(_aspect(sizing), 1), 1
        bar = figure.colorbar(
            _draw_waits(axes, fleet.played), cax=axes.inset_axes(beside), format="%g"
        )
        bar.set_label(label if _aspect(sizing) > 0.3 else "s per hour")
        bar.ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        bar.ax.yaxis.set_minor_locator(NullLocator())
    else:
        title = f"No robot waited: {fleet}"
    if len(sizing.answers) > 1:
        title += f"\nunder {short_labels(sizing.names, _NAME_LENGTH)[0]}"
    literal(axes.set_title(title))
    axes.set(xlim=(left, right), ylim=(bottom, top), xlabel="x, m", ylabel="y, m")
    columns = 8 if _aspect(sizing) < 0.7 else 4
    figure.legend(
        handles=keys, loc="outside lower center", ncols=columns, fontsize=9, frameon=False
    )
    work_plot.name_places(axes, site)


def _grey(colour: str) -> str:
    shade: Any = ImageColor.getcolor(colour, "L")
    return str(shade / 255)


def _draw_waits(axes: Any, played: OrdersAssessment) -> PolyCollection:
    cells = np.array(list(played.waits))[:, 1:]
    seconds = np.array(list(played.waits.values())) * 3600 / played.episodes["seconds"].sum()
    most = max(seconds.max(), 1.0)
    shown = seconds >= most / 10**_DECADES
    squares = WAIT_CELL * (cells[shown, None] + [(0, 0), (1, 0), (1, 1), (0, 1)])
    norm = LogNorm(most / 10**_DECADES, most)
    shades = PolyCollection(list(squares), array=seconds[shown], cmap="YlOrRd", norm=norm, lw=0)
    axes.add_collection(shades)
    return shades
