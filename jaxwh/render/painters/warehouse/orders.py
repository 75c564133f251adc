"""A fleet that fulfils orders, from above: the site, and what each robot is doing."""

import enum
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from jaxwh.envs.warehouse.orders import queue
from jaxwh.envs.warehouse.orders.env import on_floor
from jaxwh.envs.warehouse.orders.floor import OrdersFloor
from jaxwh.envs.warehouse.orders.types import OrdersState, Task
from jaxwh.envs.warehouse.orders.work import OneWay
from jaxwh.envs.warehouse.types import DT
from jaxwh.envs.warehouse.world.chassis import DEFAULT_CHASSIS, Chassis
from jaxwh.render.episode import Episode
from jaxwh.render.lettering import legible, place_labels
from jaxwh.render.painters.canvas import Canvas, Point, text_width
from jaxwh.render.painters.warehouse import markings, single
from jaxwh.render.painters.warehouse.fleet import STRANDED, draw_trip
from jaxwh.render.painters.warehouse.markings import INK, ONE_WAY, SLOW, Symbol, Tint
from jaxwh.render.painters.warehouse.single import ALARM, FLOOR, KEEPOUT, NIGHT

EMPTY, LOADED, HANDLING, WAITING, CHARGING = "#1f6feb", "#7033c9", "#0ca678", "#fd7e14", "#14a9c9"

_WIDTH, _MOST_HEIGHT, _CAPTION, _ROW = 896, 800, 32, 32  # pixels; codecs need multiples of 16
_LONGEST_CLIP = 30.0  # s of playback; a longer episode is sped up
# The legend's pixels per metre, the width of a key in pixels, and the font size in pixels.
_KEY_SCALE, _KEY_WIDTH, _TEXT = 22.0, 40, 13
_LEAST_ROBOT, _LEAST_SYMBOL = 5, 7  # minimum radii in pixels, to stay visible on a large map


class Status(enum.Enum):
    """What a robot is doing. The values are the labels in the legend."""

    DRIVING = "driving"
    HANDLING = "handling"
    WAITING = "queueing or held"
    PARKED = "parked"
    CHARGING = "charging"
    DOWN = "collided"


class Look(NamedTuple):
    """How a robot is drawn. `progress` is the fraction of handling done, or the battery level."""

    status: Status
    loaded: bool = False
    progress: float = 0.0

    @property
    def colour(self) -> str:
        """The colour of the robot's body."""
        if self.status in (Status.PARKED, Status.DOWN):
            return STRANDED
        return LOADED if self.loaded else EMPTY


class OrdersPainter:
    """Draws a shift of `WarehouseOrders` from above.

    Args:
        env: the unwrapped env.
        params: its params.
        episode: the recorded episode.
        speed_up: how many times faster than real time the episode plays. The default is the
            smallest factor that fits it into 30 s.
    """

    def __init__(
        self, env: Any, params: Any, episode: Episode, speed_up: int | None = None
    ) -> None:
        self._env, self._params, self.episode = env, params, episode
        seconds = round(float(np.ptp(episode.states.time)) * DT)
        self._speed_up = speed_up or max(math.ceil(seconds / _LONGEST_CLIP), 1)
        self.seconds_per_step = DT / self._speed_up
        tints = markings.tints(env.site)
        self._scene, legend = _site_canvas(env.site, tints), _legend(env, tints)
        self._page = Image.new("RGB", (_WIDTH, _CAPTION + self._scene.size[1] + legend.height))
        self._page.paste(legend, (0, self._page.height - legend.height))

    def frame(self, index: int) -> Image.Image:
        """Return the picture of the state after `index` steps."""
        state, canvas, site = self.episode.state(index), self._scene.copy(), self._env.site
        robots = state.robots
        looks = {n: self.look(state, n) for n in np.flatnonzero(on_floor(robots)).tolist()}
        for number, look in looks.items():
            if state.in_service[number]:
                goal = site.docks[state.dock[number]]
                draw_trip(canvas, self.episode.states, index, number, goal, look.colour)
        single.draw_traffic(canvas, state)
        for number, look in looks.items():
            centre, heading = (robots.x[number], robots.y[number]), robots.heading[number]
            _draw_robot(canvas, centre, look, heading, self._env.chassis)

        bar = Canvas((_WIDTH, _CAPTION), 1, (0, _CAPTION / 2), NIGHT)
        bar.text((16, -2), self.caption(state), "#ffffff", 18, "lm")
        if self._speed_up > 1 and index < self.episode.length:  # the last frame may be a PNG
            bar.text((_WIDTH - 16, -2), f"{self._speed_up} times real speed", FLOOR, 16, "rm")
        picture = self._page.copy()
        picture.paste(bar.picture())
        picture.paste(canvas.picture(), (0, _CAPTION))
        return picture

    def caption(self, state: OrdersState) -> str:
        """Return the time and the counts of orders in one `state`."""
        minutes, seconds = divmod(int(round(int(state.time) * DT, 3)), 60)
        done, waiting = int(state.orders.completed), f"{int(queue.waiting(state.orders)):,} waiting"
        waiting = waiting if self._params.orders_per_hour else "more always waiting"
        return f"{minutes}:{seconds:02}    {done:,} order{'s' * (done != 1)} completed, {waiting}"

    def look(self, state: OrdersState, number: int) -> Look:
        """Return what the robot with this `number` is doing in one `state`."""
        jobs, work = state.jobs, self._env.site.work
        task, left = int(jobs.task[number]), DT * float(jobs.steps_left[number])
        loaded = task == Task.DROP
        if state.downtime[number]:
            return Look(Status.DOWN, loaded)
        if jobs.serving[number] and task == Task.CHARGE:
            to_come = left / (3600 * work.battery.charge_hours)
            return Look(Status.CHARGING, progress=work.battery.charge_to - to_come)
        if jobs.serving[number]:
            station = work.stations[int(jobs.station[number])]
            seconds = float(self._params.handling_scale) * station.handling_seconds
            return Look(Status.HANDLING, loaded, 1 - left / max(seconds, left, DT))
        if state.permits.place[number] or (jobs.queued[number] and not jobs.has_turn[number]):
            return Look(Status.WAITING, loaded)
        return Look(Status.PARKED if jobs.parked[number] else Status.DRIVING, loaded)


def _draw_robot(
    canvas: Canvas,
    centre: Point,
    look: Look,
    heading: float = 0.0,
    chassis: Chassis = DEFAULT_CHASSIS,
) -> None:
    pixel = 1 / canvas.scale
    radius = max(chassis.radius, _LEAST_ROBOT * pixel)
    ring, width = radius + 6 * pixel, 3.5 * pixel
    if is_timed := look.status in (Status.HANDLING, Status.CHARGING):
        canvas.disc(centre, ring + pixel, "#ffffff")  # so that the station does not hide the arc
    if radius > chassis.radius:
        canvas.disc(centre, radius, look.colour)
    single.draw_robot(canvas, centre, heading, chassis, look.colour, look.loaded)
    if is_timed:
        colour = HANDLING if look.status == Status.HANDLING else CHARGING
        canvas.ring(centre, ring, colour + "38", width)
        canvas.arc(centre, ring, look.progress, colour, width)
    elif look.status == Status.WAITING:
        canvas.ring(centre, ring, WAITING, width)
    elif look.status == Status.DOWN:
        canvas.ring(centre, ring, ALARM, width)
        for arm in 0.65 * ring * np.array([(1, 1), (1, -1)]):
            canvas.line([centre - arm, centre + arm], ALARM, 2 * pixel)


def _site_canvas(site: OrdersFloor, tints: list[Tint]) -> Canvas:
    """Draw everything that does not move, on a canvas that is no taller than the map needs."""
    half_x, half_y = np.add(site.bounds[2:], single.MARGIN)
    height = min(16 * math.ceil(_WIDTH * half_y / half_x / 16), _MOST_HEIGHT)
    canvas = single.bare_floor(site, (_WIDTH, height))
    pixel = 1 / canvas.scale
    for tint in tints:
        canvas.overlay(Image.fromarray(tint.pixels), partial(_in_pixels, tint))
    for zone in site.work.speed_zones:
        _draw_zone(canvas, zone.corners)
        canvas.text(tuple(np.mean(zone.corners, 0)), f"{zone.max_speed:g} m/s", SLOW, _TEXT)
    for aisle in site.work.one_way:
        _draw_one_way(canvas, aisle, 20 * pixel)
    radius = max(site.radius + 0.25, _LEAST_SYMBOL * pixel)
    for symbol, points in markings.places(site):
        for point in points:
            _draw_symbol(canvas, point, symbol, radius)

    names = [legible(label) for label in markings.labels(site.work)]
    sizes = pixel * np.array([(text_width(x, _TEXT, font) + 6, _TEXT + 4) for x, font in names])
    gap = max(radius, site.radius + 7 * pixel)  # to clear the status ring of a docked robot
    centres = place_labels(site.docks[: site.first_bay], sizes, gap, canvas.view)
    for (name, font), centre, size in zip(names, centres, sizes, strict=True):
        if not np.isnan(centre).any():
            canvas.box(centre, size / 2, "#ffffffd8")
            canvas.text(centre, name, INK, _TEXT, font=font)
    return canvas


def _in_pixels(tint: Tint, x: float, y: float) -> Point:
    u, v = tint.origin.to_grid(x, y)
    return u / tint.cell, v / tint.cell


def _draw_symbol(canvas: Canvas, centre: Any, symbol: Symbol, radius: float) -> None:
    canvas.polygon(centre + radius * symbol.outline, symbol.colour)


def _draw_zone(canvas: Canvas, corners: Any) -> None:
    canvas.polygon(corners, SLOW + "20")
    canvas.line([*corners, corners[0]], SLOW + "b0", 1 / canvas.scale)


def _draw_one_way(canvas: Canvas, aisle: OneWay, size: float) -> None:
    canvas.polygon(markings.outline(aisle), ONE_WAY + "28")
    for arrow in markings.arrows(aisle, size):
        canvas.line(arrow, ONE_WAY, 2 / canvas.scale)


def _keys(env: Any, tints: list[Tint]) -> dict[str, Callable[[Canvas, Any], None]]:
    """For each entry of the legend, a function that draws it around a point."""
    work, half = env.site.work, np.array([0.6, 0.45])

    def swatch(colour: str) -> Callable[[Canvas, Any], None]:
        return lambda canvas, at: canvas.box(at, tuple(half), colour)

    looks = {"empty robot": Look(Status.DRIVING), "loaded": Look(Status.DRIVING, True)}
    absent = Status.DRIVING, None if work.chargers else Status.CHARGING
    looks |= {x.value: Look(x, progress=0.7) for x in Status if x not in absent}
    keys: dict[str, Any] = {name: partial(_draw_robot, look=x) for name, x in looks.items()}
    if env.num_pedestrians + env.num_roamers:
        keys["person"] = partial(single.draw_person, heading=0.0)
    if env.num_forklifts:
        keys["forklift"] = partial(single.draw_forklift, heading=0.0)
    for symbol, _ in markings.places(env.site):
        keys[symbol.label] = partial(_draw_symbol, symbol=symbol, radius=0.5)
    if work.one_way:
        keys["one way"] = lambda canvas, at: _draw_one_way(
            canvas, OneWay((at[0] - half[0], at[1]), (at[0] + half[0], at[1]), 2 * half[1]), 0.6
        )
    if work.speed_zones:
        keys["speed limit"] = lambda canvas, at: _draw_zone(
            canvas, at + half * [(1, 1), (-1, 1), (-1, -1), (1, -1)]
        )
    keys |= {tint.label: swatch(tint.colour + "46") for tint in tints}
    return keys | ({"keep-out": swatch(KEEPOUT)} if env.floors.has_keepout else {})


def _legend(env: Any, tints: list[Tint]) -> Image.Image:
    """Draw the legend, with its entries in as many rows as they need."""
    keys, starts, left, row = _keys(env, tints), [], 8.0, 0
    for words in keys:
        key = _KEY_WIDTH + 8 * (words == "forklift")
        width = key + text_width(words, _TEXT + 1) + 10
        if left + width > _WIDTH:
            left, row = 8.0, row + 1
        starts.append((left, -(row + 0.5) * _ROW, key))
        left += width
    canvas = Canvas((_WIDTH, (row + 1) * _ROW), _KEY_SCALE, (0, 0), FLOOR)
    for (words, draw), (x, y, key) in zip(keys.items(), starts, strict=True):
        draw(canvas, np.array([x + key / 2, y]) / _KEY_SCALE)
        canvas.text(((x + key) / _KEY_SCALE, y / _KEY_SCALE), words, INK, _TEXT + 1, "lm")
    return canvas.picture()
