"""Maps of where a policy goes, and where it collides."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import Array
from matplotlib import colormaps
from PIL import Image

from jaxwh.batch.recording import first_episodes
from jaxwh.batch.runner import Transition
from jaxwh.envs.warehouse.types import Hit
from jaxwh.render.painters.warehouse.single import floor_canvas
from jaxwh.reports.warehouse.measures import assess

EPISODES = 300  # on each floor
HIT_COLOURS = {
    Hit.PEDESTRIAN: "#d6336c",
    Hit.FORKLIFT: "#e08e00",
    Hit.RACK: "#1f6feb",
    Hit.PALLET: "#5f2aa8",
    Hit.WALL: "#111111",
    Hit.KEEPOUT: "#0b8f7a",
}

_SIZE = 640, 560
_CELL = 0.25  # m


def collisions(env: Any, params: Any, policy: Any, key: Array, layouts: Sequence[int]) -> list[Any]:
    """Map where a policy collides.

    Args:
        env: a single robot's warehouse.
        params: its params.
        policy: the policy.
        key: the key of the episodes.
        layouts: the numbers of the floors. `EPISODES` episodes are played on each.

    Returns:
        For each floor, a picture with a dot at each collision, and the number of collisions.
    """
    played = assess(env, _on(layouts, params), policy, key, EPISODES * len(layouts))
    pictures = []
    for layout in layouts:
        canvas = floor_canvas(env.unwrapped.floors[layout], _SIZE, float(params.dock_radius))
        each = played.where((played.episodes["layout"] == layout) & (played.episodes["hit"] > 0))
        ends = list(zip(*(each.episodes[k] for k in ("final_x", "final_y", "hit")), strict=True))
        for x, y, hit in ends:
            canvas.disc((x, y), 0.3, "#ffffff")
            canvas.disc((x, y), 0.23, HIT_COLOURS[Hit(hit)])
        pictures.append((canvas.picture(), len(ends)))
    return pictures


def coverage(
    env: Any, params: Any, policy: Any, key: Array, layouts: Sequence[int]
) -> list[Image.Image]:
    """Map where a policy spends its time.

    Args:
        env: a single robot's warehouse.
        params: its params.
        policy: the policy.
        key: the key of the episodes.
        layouts: the numbers of the floors. `EPISODES` episodes are played on each.

    Returns:
        A picture of each floor. A darker cell had more steps, on a logarithmic scale.
    """
    numbers, limit = np.arange(EPISODES * len(layouts)), int(params.max_steps_in_episode)
    rows, *_ = first_episodes(env, _on(layouts, params), policy, key, numbers, _place, limit)
    pictures = []
    for layout in layouts:
        canvas = floor_canvas(env.unwrapped.floors[layout], _SIZE, float(params.dock_radius))
        cells = np.floor(np.stack(rows[1:], -1)[rows[0] == layout] / _CELL)
        cells, visits = np.unique(cells, axis=0, return_counts=True)
        # One scale for every picture: darkest at ten steps per episode.
        shades = colormaps["YlGnBu"](0.2 + 0.8 * np.log(visits) / np.log(10 * EPISODES), bytes=True)
        for centre, shade in zip((cells + 0.5) * _CELL, shades.tolist(), strict=True):
            canvas.box(centre, (_CELL / 2, _CELL / 2), tuple(shade))
        pictures.append(canvas.picture())
    return pictures


def _on(layouts: Sequence[int], params: Any) -> Any:
    return params.replace(only_layout=np.array(layouts, np.int32).repeat(EPISODES))


def _place(step: Transition) -> tuple[Any, None]:
    return (step.state.layout, step.state.robot.x, step.state.robot.y), None
