"""The frames of `WarehouseOrders`, and the preview of a map with its work."""

import dataclasses
import io
import json
import types

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageColor, ImageSequence
from small_site import ODD_NAME, PLAN, WORK, small_env, still_states

from jaxwh.envs.warehouse.floors.floor import OFFSTAGE
from jaxwh.envs.warehouse.floors.maps.plan import Frame
from jaxwh.envs.warehouse.orders.types import Task
from jaxwh.envs.warehouse.orders.work import OneWay, SpeedMask
from jaxwh.envs.warehouse.types import DT
from jaxwh.render import lettering
from jaxwh.render.clips import write_gif
from jaxwh.render.episode import Episode
from jaxwh.render.painters import new_painter
from jaxwh.render.painters.warehouse import markings, orders, single
from jaxwh.render.painters.warehouse.fleet import STRANDED

SPOT = 11.0, 4.5  # on bare floor


def painter_of(states, env=None):
    (usual, params), length = small_env(), len(states.time) - 1
    episode = Episode(length, states, None, np.zeros(length), "", {}, params)
    return orders.OrdersPainter(env, params, episode) if env else new_painter(usual, episode)


def one_robot(time=(0,)):
    return still_states(time, [SPOT[0], OFFSTAGE], [SPOT[1], OFFSTAGE])


def around(frame, x, y, metres):
    """The pixels near a point. The floor's 15 m and two margins of 0.55 m take up 896 pixels."""
    scale = 896 / 16.1
    row, column = round(32 + 232 - scale * (y - 3.5)), round(448 + scale * (x - 7.5))
    reach = round(scale * metres)
    return np.asarray(frame, int)[row - reach : row + reach, column - reach : column + reach]


def count(pixels, colour):
    return (abs(pixels - ImageColor.getrgb(colour)).max(-1) < 6).sum()


def is_tinted(pixels, colour):
    """Whether the pixels are the floor, with some of `colour` mixed in."""
    floor, ink = (np.array(ImageColor.getrgb(x)) for x in (single.FLOOR, colour))
    change, towards = np.median(pixels, (0, 1)) - floor, ink - floor
    return change @ towards > 0.98 * np.linalg.norm(change) * np.linalg.norm(towards)


def test_the_work_is_drawn_where_the_file_puts_it():
    frame = painter_of(one_robot()).frame(0)
    assert frame.width % 16 == frame.height % 16 == 0
    symbols = {(1.5, 1.5): markings.STATIONS["pick"], (13.5, 5.5): markings.STATIONS["drop"]}
    symbols |= {(1.5, 5.5): markings.CHARGER, (13.5, 1.0): markings.PARKING}
    for point, symbol in symbols.items():
        assert count(around(frame, *point, 0.05), symbol.colour) == 36
    assert count(around(frame, 1.5, 2.2, 0.4), markings.INK) > 10  # its name
    assert is_tinted(around(frame, 7.5, 3.5, 0.1), markings.SINGLE_LANE)
    assert is_tinted(around(frame, 10.3, 0.8, 0.1), markings.SLOW)
    assert count(around(frame, 4, 1, 0.5), markings.ONE_WAY) > 10


def test_a_speed_mask_is_drawn_at_its_own_origin_and_angle():
    env, _ = small_env()
    # Turned a quarter, its limited cell lies from x = 3 to 4 and from y = 4 to 5.
    mask = SpeedMask(np.array([[np.inf, 0.4]], "f"), True, 1.0, Frame(4.0, 3.0, np.pi / 2))
    site = dataclasses.replace(env.site, work=dataclasses.replace(env.work, speed_mask=mask))
    names = "chassis", "floors", "num_pedestrians", "num_roamers", "num_forklifts"
    masked = types.SimpleNamespace(site=site, **{name: getattr(env, name) for name in names})
    plain, frame = (painter_of(one_robot(), each).frame(0) for each in (env, masked))
    assert is_tinted(around(frame, 3.5, 4.5, 0.4), markings.SLOW)
    assert (around(frame, 3.5, 3.5, 0.4) == around(plain, 3.5, 3.5, 0.4)).all()
    assert markings.tints(site)[0].label == "speed mask, 40%"


def test_arrows_point_along_their_aisle():
    arrows = markings.arrows(OneWay((2.0, 9.0), (2.0, 1.0), 1.0), 0.5)
    np.testing.assert_allclose(arrows[:, 1, 0], 2.0)
    assert (arrows[:, 1, 1] < arrows[:, 0, 1]).all()
    assert 1 < arrows[..., 1].min() < 2 < 8 < arrows[..., 1].max() < 9


def test_each_state_of_a_robot_has_its_own_colours():
    states = one_robot(range(9))
    jobs, first = states.jobs, (slice(None), 0)
    tasks = [Task.PICK, Task.DROP, Task.PICK, Task.PICK, Task.DROP, Task.PICK, Task.IDLE]
    jobs.task[first] = [*tasks, Task.CHARGE, Task.DROP]
    jobs.serving[[2, 3, 7], 0], jobs.steps_left[[2, 3], 0] = True, (15 / DT, 5 / DT)
    jobs.queued[4, 0] = states.permits.place[5, 0] = jobs.parked[6, 0] = states.downtime[8, 0] = 1
    expected = [
        {orders.EMPTY},
        {orders.LOADED},
        {orders.EMPTY, orders.HANDLING},
        {orders.EMPTY, orders.HANDLING},
        {orders.LOADED, orders.WAITING},
        {orders.EMPTY, orders.WAITING},
        {STRANDED},
        {orders.EMPTY, orders.CHARGING},
        {STRANDED, single.ALARM},
    ]
    painter = painter_of(states)
    patches = [around(painter.frame(index), *SPOT, 0.45) for index in range(9)]
    colours = set().union(*expected)
    assert [{x for x in colours if count(patch, x) > 20} for patch in patches] == expected
    # A quarter of the 20 s of handling, and then three quarters.
    early, late = (count(patches[index], orders.HANDLING) for index in (2, 3))
    assert late / early == pytest.approx(3, rel=0.1)


def test_a_robot_that_is_not_on_the_floor_leaves_no_line():
    states = one_robot(range(2))
    states.in_service[1, 1] = True
    painter = painter_of(states)
    assert painter.frame(0).tobytes() == painter.frame(1).tobytes()


def test_a_long_shift_is_sped_up_and_its_orders_are_counted():
    states = one_robot([0, round(65 / DT), round(300 / DT)])
    states.orders.completed[1], states.orders.number[1, :2] = 7, (8, 9)
    states.orders.arrived.count[1], states.orders.posted.count[1] = 13, 10
    painter = painter_of(states)
    assert painter.seconds_per_step == pytest.approx(DT / 10)
    assert painter.caption(painter.episode.state(1)) == "1:05    7 orders completed, 5 waiting"
    assert painter_of(one_robot([0, round(20 / DT)])).seconds_per_step == DT


def test_a_gif_shows_each_frame_whole_although_it_stores_only_changes():
    shades = np.random.default_rng(0).integers(0, 3, (5, 16, 16), np.uint8) * 100
    shades[2], shades[4] = shades[1], shades[0]
    pictures = [Image.fromarray(x).convert("RGB") for x in shades]
    painter = types.SimpleNamespace(seconds_per_step=0.1, frame=pictures.__getitem__)
    write_gif(painter, 4, file := io.BytesIO())
    with Image.open(file) as gif:
        seen = [(x.convert("L").tobytes(), x.info["duration"]) for x in ImageSequence.Iterator(gif)]
    durations = {0: 100, 1: 200, 3: 100, 4: 1500}
    assert seen == [(shades[index].tobytes(), x) for index, x in durations.items()]


def test_labels_are_short_distinct_and_legible():
    names = ["Süd Склад", "a" * 30 + "1" + "z" * 30, "a" * 30 + "2" + "z" * 30, "\U000f0000 A"]
    expected = ["Süd Склад", "#2 aaaaa…zzz", "#3 aaaaa…zzz", f"#4 {lettering.MISSING} A"]
    assert lettering.short_labels(names, 9) == expected


def test_a_label_goes_where_there_is_room_or_is_left_out():
    points, sizes = [(5, 1), (6, 1), (7, 1)], [(6, 1)] * 3
    centres = lettering.place_labels(points, sizes, 0.3, (2, -1, 10, 3))
    np.testing.assert_allclose(centres, [(5, 1.8), (6, 0.2), (np.nan, np.nan)])


def test_the_map_command_shows_and_counts_the_work(jaxwh_says, tmp_path, monkeypatch):
    (tmp_path / "site.txt").write_text(PLAN)
    (tmp_path / "work.yaml").write_text(json.dumps(WORK, ensure_ascii=False), "utf-8")
    saved = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: saved.append(figure))
    command = "map", "site.txt", "--json"
    status, out, _ = jaxwh_says(*command, "--work", "work.yaml", "--out", "site.png")
    counts = {"stations": 2, "chargers": 1, "parking_bays": 1, "one_way_aisles": 1}
    counts |= {"speed_limits": 1, "single_lane_sections": 1}
    assert status == 0
    assert json.loads(out).items() >= counts.items()
    assert jaxwh_says(*command, "--set", "work=work.yaml")[1] == out

    (axes,) = saved[0].axes
    named = {x.get_text(): tuple(x.xy) for x in axes.texts if hasattr(x, "xy")}
    assert named == {"inbound": (1.5, 1.5), ODD_NAME: (13.5, 5.5), "plug": (1.5, 5.5)}
    keys = {text.get_text() for text in axes.get_legend().get_texts()}
    assert keys >= {"pick station", "charger", "one way", "speed limit", "single lane"}

    status, _, error = jaxwh_says(*command, "--work", "work.yaml", "--set", "work=work.yaml")
    assert status
    assert "not both" in error
