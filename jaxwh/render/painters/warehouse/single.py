"""The warehouse from above."""

import math
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageColor

from jaxwh.envs.warehouse.geometry import Rect
from jaxwh.envs.warehouse.types import (
    DT,
    FORKLIFT_HALF_LENGTH,
    FORKLIFT_HALF_WIDTH,
    PEDESTRIAN_RADIUS,
    ROBOT_RADIUS,
    Hit,
)
from jaxwh.envs.warehouse.world import footprints
from jaxwh.envs.warehouse.world.chassis import DEFAULT_CHASSIS, Chassis
from jaxwh.render.episode import Episode, observe
from jaxwh.render.painters.canvas import Canvas, Point, offset

_MAP = 896, 688  # multiples of 16, as video codecs require
_PANEL = 400  # extra pixels of width, for the camera's view
_BAR = 44  # pixels above the map, for the legend and the clock
SCENE = _MAP[0], _MAP[1] - _BAR
MARGIN, _SURROUNDINGS = 0.55, 7.0  # m
_LEGEND_SCALE = 30.5  # pixels per metre

NIGHT, FLOOR, _PAINT, _LABEL = "#1b222c", "#eceeef", "#dde0e3", "#8a939e"
KEEPOUT = "#f3d9a4"
_RACK, _CARTONS = "#3e4c5e", ("#c9a877", "#b8935f", "#d8bd92", "#55657a")
_ROBOT, _BEAM, _CRATE, _LOAD = "#1f6feb", "#14a9c9", "#e9c98f", "#965adc"
_PERSON, _FORKLIFT, _GOAL, ALARM, _WHITE = "#d6336c", "#f5a300", "#23a455", "#f03e3e", "#ffffff"


class WarehousePainter:
    """Draws one robot's episode from above, beside its camera's view if it has one.

    Args:
        env: the unwrapped env.
        params: its params.
        episode: the recorded episode.
    """

    seconds_per_step = DT

    def __init__(self, env: Any, params: Any, episode: Episode) -> None:
        self._env, self.episode, self._params = env, episode, params
        layout, dock = int(episode.states.layout[0]), int(episode.states.dock[0])
        floor = env.floors[layout]
        view = _around(episode.states.robot, floor, dock) if floor.mapped else None
        self._scene = floor_canvas(floor, SCENE, float(params.dock_radius), dock, view)
        senses = env.observation_space(params).spaces
        self._views = [name for name in ("camera", "depth") if name in senses]
        self._width = _MAP[0] + _PANEL * bool(self._views)
        self._bar = legend(self._width, "lidar" in senses, env.floors.has_keepout)

    def frame(self, index: int) -> Image.Image:
        """Return the picture of the state after `index` steps."""
        state, canvas = self.episode.state(index), self._scene.copy()
        robot, path = state.robot, self.episode.states.robot
        centre = robot.x, robot.y
        canvas.line(zip(path.x[: index + 1], path.y[: index + 1], strict=True), _ROBOT + "b0", 0.09)
        obs = jax.device_get(observe(self._env, state, self.episode.params))
        if self._views:
            edges = [
                offset(centre, robot.heading + s * self._env.camera_fov / 2, 2) for s in (-1, 1)
            ]
            canvas.polygon([centre, *edges], _ROBOT + "30")
        scan, lidar = obs.get("lidar", ()), self._env.scanner
        mount, angles = (
            offset(centre, robot.heading, lidar.x, lidar.y),
            robot.heading + lidar.angles,
        )
        in_view = lidar.covers(lidar.angles, lidar.max_range)[: len(scan)]
        angles, scan = angles[: len(scan)][in_view], np.asarray(scan)[in_view]
        ends = [offset(mount, *beam) for beam in zip(angles, scan, strict=True)]
        for end in ends:
            canvas.line([mount, end], _BEAM + "58", 0.035)
        draw_traffic(canvas, state)
        for end, distance in zip(ends, scan, strict=True):
            if distance < self._params.lidar_range:
                canvas.disc(end, 0.06, _BEAM)
        if self._env.waypoint:
            ahead, left = obs["goal"][:2] * obs["goal"][2]
            canvas.ring(offset(centre, robot.heading, ahead, left), 0.22, _GOAL, 0.08)
        draw_robot(canvas, centre, robot.heading, self._env.chassis)
        for each in self._env.robot_model.lidars or ():
            canvas.disc(offset(centre, robot.heading, each.x, each.y), 0.07, _BEAM)

        caption, colour = f"{state.time * DT:.1f} s", _WHITE
        if index == self.episode.length and self.episode.ending:
            hit, ending = Hit(self.episode.info["hit"]), self.episode.ending
            colour = _GOAL if ending == "delivered" else ALARM
            caption = f"{f'hit a {hit.noun}' if hit else ending} at {caption}"
            canvas.ring(centre, self._env.chassis.radius + 0.65, colour, 0.12)
        picture = with_bar(canvas, self._bar, self._width, caption, colour)
        if self._views:
            picture.paste(self._panel(obs), (_MAP[0], _BAR))
        return picture

    def _panel(self, obs: dict[str, np.ndarray]) -> Image.Image:
        """Draw the camera and depth images one above the other, enlarged without smoothing."""
        size = _PANEL, _MAP[1] - _BAR
        canvas, slot = Canvas(size, 1, (0, 0), NIGHT), size[1] / len(self._views)
        for place, name in enumerate(self._views):
            pixels = obs[name]
            if name == "depth":  # white when near
                pixels = 255 * (1 - np.sqrt(pixels[..., 0] / self._params.depth_range))
            height, width = pixels.shape[:2]
            zoom = min((_PANEL - 16) / width, (slot - 34) / height)
            top = (height * zoom - slot - 20) / 2 - place * slot
            corner = max(width * zoom, 1), top - max(height * zoom, 1)
            canvas.paste(Image.fromarray(pixels.astype(np.uint8)), (0, top), corner)
            canvas.text((0, top + 12), name, _PAINT, 16, "lm")
        return canvas.picture()


def floor_canvas(
    floor: Any,
    size: tuple[int, int],
    dock_radius: float,
    dock: int = -1,
    view: Rect | None = None,
    stations: bool = False,
) -> Canvas:
    """Draw an empty floor, as large as fits.

    Args:
        floor: the floor.
        size: the picture's width and height in pixels.
        dock_radius: the radius of a dock, in metres.
        dock: the number of the dock to highlight, or -1 for none.
        view: the part to show, in metres; by default the whole floor.
        stations: whether to draw the floor for a fleet, with all docks alike and no entrance.

    Returns:
        A canvas whose coordinates are metres in the floor's frame.
    """
    canvas = bare_floor(floor, size, view)
    if stations:
        for centre in floor.docks:
            canvas.ring(centre, dock_radius, _LABEL + "90", max(0.04, 1 / canvas.scale))
    elif floor.mapped:
        _mark_site(canvas, floor, dock, dock_radius)
    else:
        _mark_hall(canvas, floor, dock, dock_radius, canvas.scale)
    return canvas


def bare_floor(floor: Any, size: tuple[int, int], view: Rect | None = None) -> Canvas:
    """Draw a floor as `floor_canvas` does, but without its docks and entrances."""
    x, y, half_x, half_y = view or floor.bounds
    scale = min(size[0] / (half_x + MARGIN), size[1] / (half_y + MARGIN)) / 2
    canvas = Canvas(size, scale, (x - size[0] / scale / 2, y + size[1] / scale / 2), NIGHT)
    if floor.mapped:
        _draw_site(canvas, floor, scale)
    else:
        _draw_hall(canvas, floor)
    return canvas


def pooled(kinds: np.ndarray, most: float) -> tuple[np.ndarray, int]:
    """Shrink a grid by max pooling, so that a thin wall still shows.

    Args:
        kinds: integers [rows, columns].
        most: the largest number of pixels on a side.

    Returns:
        The smaller grid, and the number of cells along the side of a pixel.
    """
    side = max(math.ceil(max(kinds.shape) / most), 1)
    for axis in (0, 1):
        kinds = np.maximum.reduceat(kinds, np.arange(0, kinds.shape[axis], side), axis)
    return kinds, side


def _around(path: Any, site: Any, dock: int) -> Rect:
    """Return the part of a map around an episode, since on a whole large map the robot is a dot."""
    points = np.vstack([np.stack([path.x, path.y], -1), site.docks[dock]])
    middle, half = np.reshape(site.bounds, (2, 2))
    low = np.maximum(np.nanmin(points, 0) - _SURROUNDINGS, middle - half)
    high = np.minimum(np.nanmax(points, 0) + _SURROUNDINGS, middle + half)
    return Rect(*(low + high) / 2, *(high - low) / 2)


def _draw_site(canvas: Canvas, site: Any, scale: float) -> None:
    grid = site.structure
    kinds = grid.blocked * (2 - grid.walls.astype(np.uint8)) + (site.barred or grid).blocked
    kinds, side = pooled(kinds, max(kinds.shape) * grid.cell * scale)
    colours = np.array([ImageColor.getrgb(x) for x in (FLOOR, KEEPOUT, NIGHT, _RACK)], np.uint8)
    pixel = side * grid.cell
    canvas.overlay(
        Image.fromarray(colours[kinds]), lambda x, y: np.divide(grid.frame.to_grid(x, y), pixel)
    )


def _mark_site(canvas: Canvas, site: Any, dock: int, dock_radius: float) -> None:
    for centre in site.entrances:
        canvas.box(centre, (site.radius + 0.1,) * 2, _LABEL)
    for number, centre in enumerate(site.docks):
        if number == dock or not site.docks_are_drawn:
            canvas.disc(centre, dock_radius, _GOAL if number == dock else _PAINT)


def _draw_hall(canvas: Canvas, floor: Any) -> None:
    canvas.box(floor.bounds[:2], floor.bounds[2:], FLOOR)
    lanes = floor.lanes
    for x, y, heading, length in zip(lanes.x, lanes.y, lanes.heading, lanes.length, strict=True):
        canvas.line([(x, y), offset((x, y), heading, length)], _PAINT, 0.06)
    cartons = np.random.default_rng(0)  # decoration, the same in every picture
    for rack in floor.structure.racks:
        _draw_rack(canvas, rack, cartons)
    for pallet in floor.pallets:
        canvas.box(pallet[:2], pallet[2:], _CARTONS[1])
        canvas.box(pallet[:2], pallet.grown(-0.08)[2:], _LOAD)


def _mark_hall(canvas: Canvas, floor: Any, dock: int, dock_radius: float, scale: float) -> None:
    x, y, half_x, half_y = floor.entrance
    canvas.box((x, y), (half_x + floor.radius, half_y + floor.radius), _PAINT)
    # The label goes beside the entrance, towards the middle of its wall.
    inward = np.sign(np.subtract(floor.bounds[:2], (x, y)))
    step = (0, half_y + 0.7) if half_y > half_x else (half_x + 1.5, 0)
    canvas.text(tuple((x, y) + inward * step), "entrance", _LABEL, max(round(0.48 * scale), 1))
    for number, centre in enumerate(floor.docks):
        named = number == dock
        canvas.disc(centre, dock_radius, _GOAL if named else _PAINT)
        canvas.text(
            centre, str(number + 1), _WHITE if named else _LABEL, max(round(0.65 * scale), 1)
        )


def _draw_rack(canvas: Canvas, rack: Rect, cartons: np.random.Generator) -> None:
    canvas.box(rack[:2], rack[2:], _RACK)
    inner = np.array(rack[2:]) - 0.05
    counts = np.maximum(np.rint(inner / 0.32), 1).astype(int)
    half = inner / counts
    for cell in np.ndindex(*counts):
        x, y = rack[:2] - inner + half * (2 * np.array(cell) + 1)
        canvas.box((x, y), tuple(half - 0.06), _CARTONS[cartons.integers(len(_CARTONS))])


def legend(width: int, lidar: bool, keepout: bool) -> Canvas:
    """Return a legend `width` pixels wide, with entries for the `lidar` and `keepout` if set."""
    canvas = Canvas((width, _BAR), _LEGEND_SCALE, (-0.7, _BAR / 2 / _LEGEND_SCALE), NIGHT)
    draw_robot(canvas, (0.3, 0), 0.0)
    draw_person(canvas, (2.9, 0), 0.0)
    draw_forklift(canvas, (7.2, 0), 0.0)
    # Only a map has keep-out zones, and only a generated floor has pallets.
    thing, colour, shift = ("keep-out", KEEPOUT, 0.6) if keepout else ("pallet", _LOAD, 0.0)
    canvas.box((10.7, 0), (0.4, 0.27), colour)
    canvas.disc((13.4 + shift, 0), 0.3, _GOAL)
    words = {0.8: "robot", 3.35: "pedestrian", 8.2: "forklift", 11.3: thing}
    words[13.9 + shift] = "its dock"
    if lidar:
        canvas.line([(16.3 + shift, 0), (17.0 + shift, 0)], _BEAM, 0.05)
        canvas.disc((17.0 + shift, 0), 0.08, _BEAM)
        words[17.3 + shift] = "lidar"
    for x, word in words.items():
        canvas.text((x, 0), word, _PAINT, 16, "lm")
    return canvas


def with_bar(scene: Canvas, legend: Canvas, width: int, caption: str, colour: str = _WHITE) -> Any:
    """Return a frame `width` pixels wide: `scene` below `legend` and a `caption` in `colour`."""
    (bar := legend.copy()).text((width / _LEGEND_SCALE - 1.4, 0), caption, colour, 20, "rm")
    picture = Image.new("RGB", (width, _MAP[1]), NIGHT)
    picture.paste(bar.picture())
    picture.paste(scene.picture(), (0, _BAR))
    return picture


def draw_robot(
    canvas: Canvas,
    centre: Point,
    heading: float,
    chassis: Chassis = DEFAULT_CHASSIS,
    colour: Any = _ROBOT,
    loaded: bool = True,
) -> None:
    """Draw a robot's `chassis` on `canvas` in `colour`, at `centre` (m) and `heading` (rad).

    It carries a crate if it is `loaded`.
    """
    front, side = chassis.halves[0], chassis.halves[-1]
    if chassis.is_disc:
        canvas.disc(centre, front, colour)
    else:
        canvas.polygon((offset(centre, heading, *corner) for corner in chassis.outline), colour)
    centre = offset(centre, heading, *chassis.centre)
    if chassis.vertices:  # the crate and the arrow go in a circle that fits inside the polygon
        middle = np.mean(chassis.vertices, 0)
        front = side = footprints.depth(chassis.vertices, tuple(middle))
        centre = offset(centre, heading, *middle)
    size = min(front, side) / ROBOT_RADIUS
    if loaded:
        canvas.box(offset(centre, heading, -0.05 * size), (0.13 * size,) * 2, _CRATE, heading)
    nose = ((0.01, 0.0), (0.17, 0.11), (0.17, -0.11))
    canvas.polygon((offset(centre, heading, front - size * x, size * y) for x, y in nose), _WHITE)


def draw_traffic(canvas: Canvas, state: Any) -> None:
    """Draw the forklifts and pedestrians of one `state` on `canvas`."""
    people, trucks = state.pedestrians, state.forklifts
    for x, y, heading in zip(trucks.x, trucks.y, trucks.heading, strict=True):
        draw_forklift(canvas, (x, y), heading)
    for x, y, heading in zip(people.x, people.y, people.heading, strict=True):
        draw_person(canvas, (x, y), heading)


def draw_person(canvas: Canvas, centre: Point, heading: float) -> None:
    """Draw a pedestrian on `canvas`, at `centre` (m) and `heading` (rad)."""
    canvas.disc(centre, PEDESTRIAN_RADIUS, _PERSON)
    canvas.disc(offset(centre, heading, 0.08), 0.11, _WHITE)


def draw_forklift(canvas: Canvas, centre: Point, heading: float) -> None:
    """Draw a forklift, which fills the box that the robot can hit, with a pallet at the front."""
    length, width = FORKLIFT_HALF_LENGTH, FORKLIFT_HALF_WIDTH
    canvas.box(centre, (length, width), _FORKLIFT, heading)
    canvas.box(offset(centre, heading, 0.68 * length), (0.32 * length, width), _CARTONS[1], heading)
    canvas.box(offset(centre, heading, 0.32 * length), (0.05, width), _RACK, heading)
    canvas.box(offset(centre, heading, -0.25 * length), (0.22, 0.6 * width), _RACK, heading)
