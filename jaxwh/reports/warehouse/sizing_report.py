"""The HTML report on how many robots a site needs."""

import io
import itertools
import math
from pathlib import Path
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxwh.core.files import write_whole
from jaxwh.envs.warehouse.types import DT
from jaxwh.render.clips import write_gif
from jaxwh.render.episode import Episode
from jaxwh.render.painters.warehouse import markings
from jaxwh.render.painters.warehouse.orders import OrdersPainter
from jaxwh.reports.markup import Html, cell, estimates_table, figure, page, table, tag
from jaxwh.reports.warehouse import sizing_plot
from jaxwh.reports.warehouse.labels import ROWS
from jaxwh.reports.warehouse.order_measures import OrdersAssessment
from jaxwh.reports.warehouse.shifts import play_shifts
from jaxwh.reports.warehouse.sizing_plot import Featured

# In simulated seconds: the longest warm-up before the clip, its length, and its frame interval.
_WARM_UP, _CLIP, _FRAME = 120.0, 120.0, 0.4
_SPEED_UP = 5
# At full load, the open orders and their lead times only reflect how many are kept waiting.
_ONLY_AT_A_RATE = "mean_lead_seconds", "p95_lead_seconds", "mean_orders_open"
_BY_DISTANCE = "collisions_per_100km", "people_hit_per_100km"  # redundant with the hourly rates


def save(sizing: Any, path: Path) -> None:
    """Write a self-contained HTML page on a `Sizing` to `path`.

    It simulates a few minutes for the clip, reusing the code that was compiled for the sizing.
    """
    sections = {
        "Capacity and lead times": _curves(sizing),
        "At the target rate": _service(sizing),
        "At full load": _capacity(sizing),
        "Stations": _stations(sizing),
        "Congestion": _congestion(sizing),
        "The fleet at work": _clip(sizing),
        "Assumptions": _assumptions(sizing),
    }
    body = [tag("div", tag("h2", k), *parts) for k, parts in sections.items() if parts]
    floor = Path(str(sizing.env.map)).name if sizing.env.map else f"layouts={sizing.env.layouts}"
    write_whole(path, page(f"How many robots does {floor} need?", *_answers(sizing), *body))


def _answers(sizing: Any) -> list[Html]:
    several = len(sizing.answers) > 1
    answers = [
        tag("p", tag("small", x.name) if several else "", x.sentence, class_="answer")
        for x in sizing.answers
    ]
    note = (
        "These results come from a simulation, and depend on the assumptions at the end of this "
        "page. In the tables, the ranges in small type are 95% confidence intervals."
    )
    return [*answers, tag("p", note)]


def _curves(sizing: Any) -> list[Html]:
    caption = (
        "A fleet's capacity is the rate at which it completes orders if one is always waiting."
    )
    if sizing.answers[0].orders_per_hour:
        caption += " It meets the target if its whole interval is above the line."
    return [figure(_png(sizing_plot.draw_curves(sizing)), caption)]


def _service(sizing: Any) -> list[Html]:
    if not (tables := _tables(sizing, "service", ())):
        return []
    note = (
        f"Orders arrive at random, at {sizing.answers[0].orders_per_hour:,g} an hour on average. "
        "An order's lead time runs from its arrival to the end of its drop."
    )
    return [tag("p", f"{note} {OrdersAssessment.footnote}"), *tables]


def _capacity(sizing: Any) -> list[Html]:
    note = "An order is always waiting, so the orders an hour are each fleet's capacity."
    tables = _tables(sizing, "capacity", _ONLY_AT_A_RATE)
    return [tag("p", f"{note} {OrdersAssessment.footnote}"), *tables]


def _tables(sizing: Any, kind: str, without: tuple[str, ...]) -> list[Html]:
    """A table for each policy, with a column for each size. The size needed is highlighted."""
    hidden = {
        *without,
        *_BY_DISTANCE,
        *(() if sizing.env.site.work.chargers else ("charging_rate",)),
    }
    parts = []
    for answer in sizing.answers:
        if not (by_size := getattr(answer, kind)):
            continue
        names = [f"{size} robot{'s' * (size > 1)}" for size in by_size]
        columns = [
            {k: x for k, x in y.figures.items() if k not in hidden} for y in by_size.values()
        ]
        marked = list(by_size).index(answer.robots_needed) if answer.robots_needed else None
        parts += [tag("h3", answer.name)] * (len(sizing.answers) > 1)
        parts.append(estimates_table(names, columns, ROWS, marked=marked))
    return parts


def _about(sizing: Any) -> str:
    """Describe the fleet that the station table, the congestion map and the clip show."""
    under = f", under {sizing.names[0]}" * (len(sizing.answers) > 1)
    return f"{Featured.of(sizing.answers[0])}{under}"


def _stations(sizing: Any) -> list[Html]:
    work, played = sizing.env.site.work, Featured.of(sizing.answers[0]).played
    roles = [markings.STATIONS[x.role].label for x in work.stations] + ["charger"] * len(
        work.chargers
    )
    places = zip((*work.stations, *work.chargers), markings.labels(work), roles, strict=True)
    busy = zip(played.utilisation(), played.utilisation(reserved=True), strict=True)
    rows = []
    for (place, label, role), (handling, reserved) in zip(places, busy, strict=True):
        shown = f"{role}; in the pictures, {label}" if label != place.name else role
        name = tag("span", place.name, tag("small", shown), class_="name")
        rows.append((-reserved.value, (name, cell(handling, ".1%"), cell(reserved, ".1%"))))
    note = (
        f"Measured with {_about(sizing)}. A station is reserved during handling, and also while "
        "its next robot drives up to it. A station that is reserved nearly all the time can take "
        "no more orders."
    )
    busiest_first = (row for _, row in sorted(rows, key=lambda each: each[0]))
    return [tag("p", note), table(["", "Time handling", "Time reserved"], busiest_first)]


def _congestion(sizing: Any) -> list[Html]:
    caption = (
        f"Where robots on a trip stop or move very slowly, with {_about(sizing)}. Time at a "
        "station or in a bay is not counted."
    )
    return [figure(_png(sizing_plot.draw_congestion(sizing)), caption)]


def _clip(sizing: Any) -> list[Html]:
    answer = sizing.answers[0]
    shifts = sizing.service_shifts if answer.robots_needed else sizing.capacity_shifts
    episode = _record(answer, sizing.seed, min(60 * shifts.warm_up_minutes, _WARM_UP))
    painter = OrdersPainter(sizing.env, episode.params, episode, _SPEED_UP)
    painter.seconds_per_step *= int(episode.states.time[1] - episode.states.time[0])
    write_gif(painter, episode.length, file := io.BytesIO())
    seconds = DT * np.ptp(episode.states.time)
    caption = (
        f"{seconds:.0f} seconds of the first shift with {_about(sizing)}, at {_SPEED_UP} times "
        "real speed. A thin line joins each robot to its destination."
    )
    return [figure(file.getvalue(), caption, "gif")]


def _record(answer: Any, seed: int, warm_up: float) -> Episode:
    """Play the first shift again, and keep the clip's states after `warm_up` seconds."""
    fleet, run = Featured.of(answer), answer.run
    params = run.params.replace(active_robots=fleet.size, orders_per_hour=fleet.orders_per_hour)
    count = len(fleet.played.episodes["layout"])  # any other number of shifts would recompile
    chunks = play_shifts(run.env, params, run.policy, jax.random.key(seed), count)
    first, kept = next(chunks), []
    for ticks in itertools.chain([first], chunks):
        kept.append(jax.tree.map(lambda leaf: leaf[:, 0], ticks.state))
        if DT * kept[-1].time[-1] >= warm_up + _CLIP:
            break
    start, stride = (max(round(x / first.seconds), 1) for x in (warm_up, _FRAME))
    chosen = slice(start - 1, start + math.ceil(_CLIP / first.seconds), stride)
    states: Any = jax.tree.map(lambda *leaves: np.concatenate(leaves)[chosen], *kept)
    length = len(states.time) - 1
    return Episode(length, states, None, np.zeros(length), "", {}, params)


def _assumptions(sizing: Any) -> list[Html]:
    sentences = [*sizing.assumptions, *sizing_plot.settings_notes(sizing)]
    return [tag("ul", *(tag("li", each) for each in sentences))]


def _png(drawn: Figure) -> bytes:
    drawn.savefig(file := io.BytesIO(), format="png", dpi=100)
    return file.getvalue()
