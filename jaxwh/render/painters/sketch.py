"""The style that the small tasks share: a fixed scene on a light background, under a caption."""

from typing import Any

from PIL import Image

from jaxwh.core.foreign import ForeignState
from jaxwh.render.episode import Episode
from jaxwh.render.painters.canvas import Canvas, Point

PAPER, INK, FAINT, GROUND = "#f6f5f1", "#27303b", "#b9bec6", "#e3e2dc"
BLUE, ORANGE, GREEN, RED, YELLOW = "#1f6feb", "#d9822b", "#23a455", "#d6336c", "#f5c518"

_CAPTION = 40  # pixels


class Sketch:
    """The base of simple painters, which draw static parts on `self.scene` and others in `draw`.

    The box from `low` to `high`, in the task's units, is fitted into `size` pixels. Keep both sides
    of `size` multiples of 16, as video codecs require.
    """

    def __init__(self, episode: Episode, size: tuple[int, int], low: Point, high: Point) -> None:
        (width, height), self.episode = size, episode
        scale = min(width / (high[0] - low[0]), (height - _CAPTION) / (high[1] - low[1]))
        left = (low[0] + high[0] - width / scale) / 2
        top = (low[1] + high[1] + (height + _CAPTION) / scale) / 2
        self.scene, self.pixel = Canvas(size, scale, (left, top), PAPER), 1 / scale
        self._caption_at = left + 16 / scale, top - 22 / scale

    def draw(self, canvas: Canvas, state: Any, index: int) -> None:
        raise NotImplementedError

    def clock(self, state: Any, index: int) -> int:
        """Return the simulator steps so far.

        A gymnax env's `time` is already reset in its last frame, so `index` is used instead.
        """
        return index if isinstance(state, ForeignState) else int(state.time)

    def frame(self, index: int) -> Image.Image:
        episode, canvas = self.episode, self.scene.copy()
        state = episode.state(index)
        self.draw(canvas, state, index)
        words = f"step {self.clock(state, index)}    return {episode.rewards[:index].sum():,.2f}"
        ending = f"    {episode.ending}" if index == episode.length else ""
        canvas.text(self._caption_at, words.removesuffix(".00") + ending, INK, 16, "lm")
        return canvas.picture()
