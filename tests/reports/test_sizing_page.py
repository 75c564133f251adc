"""The plot and the page of a `Sizing`, from made-up measures."""

import base64
import collections
import dataclasses
import html
import io
import itertools
import re
import types

import jax
import numpy as np
import pytest
from matplotlib.collections import PolyCollection
from matplotlib.text import Text
from PIL import Image
from small_site import ODD_NAME, small_env, still_states

from jaxwh.envs.warehouse.types import DT
from jaxwh.reports.conditions import Conditions
from jaxwh.reports.warehouse import sizing_plot, sizing_report
from jaxwh.reports.warehouse.fleet_search import Limit
from jaxwh.reports.warehouse.order_measures import OrdersAssessment
from jaxwh.reports.warehouse.shifts import Ticks
from jaxwh.reports.warehouse.sizing_result import Answer, Shifts, Sizing

POLICY = "_<i>$a_$"


def shifts_of(orders, waits=(), busy=(0.25, 0.5, 0.1)):
    """Shifts of half an hour with these numbers of `orders`, which all take 90 s."""
    orders = np.array(orders, float)
    ones = np.ones(len(orders))
    each = collections.defaultdict(lambda: 0 * ones, orders=orders, lead_seconds=90 * orders)
    each.update(seconds=1800 * ones, robot_seconds=3600 * ones, seconds_with_order=2700 * ones)
    each.update(collided=ones, hit_forklift=ones, metres=1000 * ones)
    each["seconds_handling"] = np.outer(1800 * ones, busy)
    each["seconds_reserved"] = 1.2 * each["seconds_handling"]
    shift = np.arange(len(orders)).repeat(orders.astype(int))
    return OrdersAssessment({}, each, False, (), dict(waits), np.c_[shift, 90 + 0 * shift])


def answer_of(**changes):
    env, params = small_env()
    run = types.SimpleNamespace(env=env, params=params, policy=None)
    capacity = {1: shifts_of([19, 20, 21]), 2: shifts_of([38, 40, 42])}
    service = {2: shifts_of([29, 30, 31], {(0, 11, 7): 45.0})}
    return dataclasses.replace(Answer(POLICY, 60.0, 2, None, capacity, service, run), **changes)


def sizing_of(*answers):
    conditions, stops = Conditions({"map": "<u>$b^$.yaml"}, {}), [True] * len(answers)
    return Sizing(list(answers), Shifts(1, 30), Shifts(1, 30), 3, stops, conditions)


def words_on(figure):
    figure.savefig(io.BytesIO(), format="raw", dpi=20)  # the names would fail as mathtext
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


def panel(figure, title):
    (axes,) = (axes for axes in figure.axes if axes.get_title().startswith(title))
    return axes


def test_the_plot_shows_the_answer_and_its_figures():
    sizing = sizing_of(answer_of())
    words = words_on(figure := sizing_plot.draw(sizing))
    for expected in sizing.answers[0].sentence, *sizing.assumptions, POLICY, "map=<u>$b^$.yaml":
        assert " ".join(expected.split()) in words
    curve, target, chosen = panel(figure, "Capacity").lines
    np.testing.assert_allclose(curve.get_xydata(), [(1, 40), (2, 80)])
    np.testing.assert_allclose(target.get_ydata(), 60)
    np.testing.assert_allclose(chosen.get_xydata(), [(2, 80)])
    assert [bar.get_height() for bar in panel(figure, "Lead").patches] == pytest.approx([90, 90])
    stations = panel(figure, "Station")
    assert [x.get_text() for x in stations.get_yticklabels()] == [ODD_NAME, "inbound", "plug"]
    assert [bar.get_width() for bar in stations.patches[3:]] == pytest.approx([0.5, 0.25, 0.1])
    (waits,) = panel(figure, "Where").findobj(PolyCollection)
    assert waits.get_array().tolist() == [30]  # 45 s in an hour and a half
    assert waits.get_paths()[0].get_extents().bounds == (5.5, 3.5, 0.5, 0.5)


def test_the_plot_marks_a_limit_and_needs_no_intervals_or_waits():
    limit = Limit("passage", None, (7.5, 3.5), "the corridor is full")
    failed = {"robots_needed": None, "service": {}, "capacity": {1: shifts_of([20])}}
    sizing = sizing_of(answer_of(limit=limit, **failed), answer_of(name="other", **failed))
    words = words_on(figure := sizing_plot.draw(sizing))
    assert f"{POLICY}: No fleet can meet 60 orders an hour, because the corridor is full" in words
    assert "other: None of these fleets" in words
    assert panel(figure, "Collisions").lines[0].get_xydata().tolist() == [[1, 2]]
    marks = [line.get_xydata().tolist() for line in panel(figure, "No robot waited").lines]
    assert [[7.5, 3.5]] in marks


def test_the_page_has_the_answer_the_tables_and_a_clip(tmp_path, monkeypatch):
    calls = []

    def play_shifts(env, params, policy, key, shifts):
        calls.append((params.active_robots, params.orders_per_hour, shifts))
        for number in itertools.count():  # ticks of 20 s, which make a clip of few frames
            states = still_states(round(20 / DT) * (2 * number + np.arange(1, 3)), [3, 4], [3, 4])
            yield Ticks(jax.tree.map(lambda leaf: leaf[:, None], states), {}, 20.0)

    monkeypatch.setattr(sizing_report, "play_shifts", play_shifts)
    (sizing := sizing_of(answer_of())).save_report(tmp_path / "fleet.html")
    page = (tmp_path / "fleet.html").read_text("utf-8")
    assert calls == [(2, 60.0, 3)]
    assert not re.search(r"<[biu]>|src=\"(?!data:)", page)
    assert f'class="answer">{sizing.answers[0].sentence}' in page.partition("<h2>")[0]
    words = " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())
    # With three shifts, Student's t is 4.303, and 80 ± 4.303 * 4 / √3 is from 70 to 90.
    assert "1 robot 2 robots Orders an hour 40 35 to 45 80 70 to 90" in words
    assert re.search(r'<td class="marked"><span>80<', page)
    assert "Orders an hour 60 55 to 65 Mean lead time, s 90 90 to 90 95th" in words
    assert "Robots' time with an order 75.0%" in words
    assert "with a forklift 2.00 0.41 to 5.84" in words  # Poisson's interval for 3 in 1.5 hours
    assert f"{ODD_NAME} drop station 50.0% 50.0% to 50.0% 60.0%" in words
    assert all(" ".join(sentence.split()) in words for sentence in sizing.assumptions)

    (clip,) = re.findall(r"data:image/gif;base64,([^\"]*)", page)
    with Image.open(io.BytesIO(base64.b64decode(clip))) as gif:
        assert (gif.n_frames, gif.info["duration"]) == (7, 20_000 / 5)
    assert "120 seconds of the first shift with 2 robots at 60 orders an hour" in words
