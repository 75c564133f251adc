"""Anti-aliased drawing in world units, with y up."""

import copy
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, Self

from PIL import Image, ImageDraw, ImageFont

Point = tuple[float, float]
Colour = Any  # what Pillow takes: "#rrggbb", or "#rrggbbaa" to blend

_OVERSAMPLE = 2  # Pillow does not anti-alias shapes, so draw large and then shrink


class Canvas:
    """An image to draw on, with `size` in pixels and `scale` pixels per world unit.

    `corner` is the world's point at the top left.
    """

    def __init__(self, size: tuple[int, int], scale: float, corner: Point, colour: Colour) -> None:
        self._image = Image.new("RGB", (size[0] * _OVERSAMPLE, size[1] * _OVERSAMPLE), colour)
        self._scale, self._corner = scale * _OVERSAMPLE, corner
        self.size, self.scale = size, scale

    @property
    def view(self) -> tuple[float, float, float, float]:
        """The left, bottom, right and top of the image, in world units."""
        (left, top), (width, height) = self._corner, self.size
        return left, top - height / self.scale, left + width / self.scale, top

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._image = self._image.copy()
        return twin

    def picture(self) -> Image.Image:
        return self._image.reduce(_OVERSAMPLE)

    def polygon(self, points: Iterable[Point], colour: Colour) -> None:
        self._pen.polygon([self._pixel(point) for point in points], colour)

    def box(self, centre: Point, half_sides: Point, colour: Colour, angle: float = 0.0) -> None:
        a, b = half_sides
        corners = ((a, b), (-a, b), (-a, -b), (a, -b))
        self.polygon((offset(centre, angle, *corner) for corner in corners), colour)

    def disc(self, centre: Point, radius: float, colour: Colour) -> None:
        self._pen.circle(self._pixel(centre), radius * self._scale, colour)

    def ring(self, centre: Point, radius: float, colour: Colour, width: float) -> None:
        self._pen.circle(
            self._pixel(centre), radius * self._scale, None, colour, self._width(width)
        )

    def arc(self, centre: Point, radius: float, part: float, colour: Colour, width: float) -> None:
        """The fraction `part` of a ring, clockwise from the top."""
        (x, y), reach = self._pixel(centre), radius * self._scale
        box = x - reach, y - reach, x + reach, y + reach
        self._pen.arc(box, -90, 360 * max(part, 0) - 90, colour, self._width(width))

    def line(self, points: Iterable[Point], colour: Colour, width: float) -> None:
        self._pen.line([self._pixel(point) for point in points], colour, self._width(width))

    def rod(self, start: Point, end: Point, colour: Colour, width: float) -> None:
        """A line with round ends."""
        self.line([start, end], colour, width)
        for point in (start, end):
            self.disc(point, width / 2, colour)

    def paste(self, image: Image.Image, top_left: Point, bottom_right: Point) -> None:
        """Stretch an image over a box, keeping its pixels sharp."""
        left, top, right, bottom = map(round, (*self._pixel(top_left), *self._pixel(bottom_right)))
        sharp = image.resize((right - left, bottom - top), Image.Resampling.NEAREST)
        self._image.paste(sharp, (left, top))

    def overlay(self, image: Image.Image, to_image: Callable[[float, float], Point]) -> None:
        """Lay an image over everything, given an affine map from the world to its pixels."""
        (left, top), step = self._corner, 1 / self._scale
        (u, v), *ends = (
            to_image(left + i * step, top - j * step) for i, j in ((0, 0), (1, 0), (0, 1))
        )
        matrix = *(end[0] - u for end in ends), u, *(end[1] - v for end in ends), v
        laid = image.convert("RGBA").transform(self._image.size, Image.Transform.AFFINE, matrix)
        self._image.paste(laid, mask=laid)

    def text(
        self, at: Point, words: str, colour: Colour, size: int, anchor: str = "mm", font: str = ""
    ) -> None:
        """Draw `words` at a point, with a font `size` in pixels.

        `anchor` is as in Pillow: with "lm" the text starts at the point, and with "rm" it ends
        there. `font` is the path of a font file. The default font has little more than ASCII.
        """
        self._pen.text(self._pixel(at), words, colour, _font(size * _OVERSAMPLE, font), anchor)

    @property
    def _pen(self) -> ImageDraw.ImageDraw:
        return ImageDraw.Draw(self._image, "RGBA")

    def _pixel(self, point: Point) -> Point:
        (x, y), (left, top) = point, self._corner
        return float((x - left) * self._scale), float((top - y) * self._scale)

    def _width(self, width: float) -> int:
        return max(round(width * self._scale), 1)


def offset(point: Point, angle: float, ahead: float, left: float = 0.0) -> Point:
    """Return the point that is `ahead` and to the `left` of `point`, when facing `angle`."""
    cos, sin = math.cos(angle), math.sin(angle)
    return point[0] + ahead * cos - left * sin, point[1] + ahead * sin + left * cos


def text_width(words: str, size: int, font: str = "") -> float:
    """Return the width in pixels of `words`, as `Canvas.text` draws them."""
    return float(_font(size * _OVERSAMPLE, font).getlength(words)) / _OVERSAMPLE


@functools.cache
def _font(size: int, path: str) -> Any:
    return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)
