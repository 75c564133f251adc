"""A fleet from above: every robot, joined to its station by a line of its own colour."""

import colorsys
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from jaxwh.envs.warehouse.types import DT
from jaxwh.render.episode import Episode
from jaxwh.render.painters.canvas import Canvas, Point
from jaxwh.render.painters.warehouse import single
from jaxwh.render.painters.warehouse.single import ALARM, SCENE

STRANDED = "#8a939e"
_TRAIL = 30  # steps
_HUES = 0.25, 0.78  # from green to violet, which leaves red and yellow to the traffic


class FleetPainter:
    """Draws a fleet's shift from above.

    Args:
        env: the unwrapped env.
        params: its params.
        episode: the recorded episode.
    """

    seconds_per_step = DT

    def __init__(self, env: Any, params: Any, episode: Episode) -> None:
        self._env, self.episode, self._dock_radius = env, episode, float(params.dock_radius)
        self._floor = env.floors[int(episode.states.layout[0])]
        self._scene = single.floor_canvas(self._floor, SCENE, self._dock_radius, stations=True)
        self._legend = single.legend(SCENE[0], False, env.floors.has_keepout)
        self._colours = [
            tuple(round(255 * x) for x in colorsys.hsv_to_rgb(hue, 0.9, 0.85 - 0.3 * (number % 2)))
            for number, hue in enumerate(np.linspace(*_HUES, env.num_robots)[::-1])
        ]

    def frame(self, index: int) -> Image.Image:
        """Return the picture of the state after `index` steps."""
        states, state, canvas = self.episode.states, self.episode.state(index), self._scene.copy()
        centres = list(zip(state.robots.x, state.robots.y, strict=True))
        for number in np.flatnonzero(state.in_service).tolist():
            colour, station = self._colours[number], self._floor.docks[state.dock[number]]
            canvas.disc(station, self._dock_radius, (*colour, 110))
            draw_trip(canvas, states, index, number, station, colour)
        single.draw_traffic(canvas, state)
        chassis = self._env.chassis
        for number, (centre, heading) in enumerate(zip(centres, state.robots.heading, strict=True)):
            paint = self._colours[number] if state.in_service[number] else STRANDED
            single.draw_robot(canvas, centre, heading, chassis, paint)
            if not state.in_service[number]:
                canvas.ring(centre, chassis.radius + 0.3, ALARM, 0.08)

        service, dock = states.in_service[: index + 1], states.dock[: index + 1]
        delivered = (service[1:] & service[:-1] & (dock[1:] != dock[:-1])).sum()
        collided = (service[:-1] & ~service[1:]).sum()
        caption = f"{delivered} delivered, {collided} collided, {state.time * DT:.0f} s"
        return single.with_bar(canvas, self._legend, SCENE[0], caption)


def draw_trip(
    canvas: Canvas, states: Any, index: int, number: int, goal: Point, colour: Any
) -> None:
    """Draw one robot's recent trail, and a line to its destination.

    Args:
        canvas: the floor, in metres.
        states: an episode's states.
        index: the index of the state to draw.
        number: the robot's number.
        goal: its destination, in metres.
        colour: `#rrggbb`, or the three components from 0 to 255.
    """
    rgb = ImageColor.getrgb(colour) if isinstance(colour, str) else colour
    first = np.searchsorted(states.time[:index], states.time[index] - _TRAIL)
    recent = slice(first, index + 1)
    trail = np.stack([states.robots.x[recent, number], states.robots.y[recent, number]], -1)
    canvas.line([trail[-1], goal], (*rgb, 110), 0.04)
    # Omit the trail after a recent collision, since it would lead back to where the robot collided.
    if states.in_service[recent, number].all():
        canvas.line(trail, (*rgb, 170), 0.09)
