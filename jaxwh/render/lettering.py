"""Put users' text on a picture: choose its font, shorten it, and find room for it."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import font_manager

MISSING = "\N{WHITE SQUARE}"  # stands for a character that no installed font has

_SIDES = (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)


@functools.lru_cache(maxsize=1024)
def legible(text: str) -> tuple[str, str]:
    """Return `text` as it can be drawn, and the path of the font to draw it in.

    The font is Matplotlib's own, or else an installed one that has every character. If there is
    none, the characters that Matplotlib's font lacks become `MISSING`.
    """
    text, usual = text.encode(errors="replace").decode(), font_manager.findfont("DejaVu Sans")
    if not (lacking := _lacking(usual, text)):
        return text, usual
    upright = [x for x in font_manager.fontManager.ttflist if x.style == "normal"]
    for font in sorted(upright, key=lambda x: (x.weight != 400, x.fname)):
        # The last-resort font claims every character, and draws a placeholder for each.
        is_real = os.path.isfile(font.fname) and not font.name.startswith("Last Resort")
        if is_real and not _lacking(font.fname, text):
            return text, font.fname
    return "".join(MISSING if x in lacking else x for x in text), usual


def literal(*artists: Any) -> None:
    """Make each Matplotlib text in `artists` show its characters as they are, with no mathtext."""
    for artist in artists:
        text, path = legible(artist.get_text())
        font = font_manager.FontProperties(fname=path, size=artist.get_fontsize())
        artist.set(text=text, parse_math=False, fontproperties=font)


def short_labels(names: Sequence[str], most: int) -> list[str]:
    """Shorten `names` to `most` characters, by replacing the middle with an ellipsis.

    A label that would be ambiguous or illegible begins with its number in the list, such as `#3`.
    """
    tail = most // 3
    cut = [x if len(x) <= most else f"{x[: most - tail - 1]}\u2026{x[-tail:]}" for x in names]
    drawn = [legible(label)[0] for label in cut]
    return [
        f"#{number} {label}" if label != wanted or drawn.count(label) > 1 else label
        for number, (wanted, label) in enumerate(zip(cut, drawn, strict=True), 1)
    ]


def place_labels(points: Any, sizes: Any, gap: float, view: Any) -> np.ndarray:
    """Find room for a label beside each point. All the lengths are in one unit.

    Args:
        points: [n, 2], the centres of the markers.
        sizes: [n, 2], the width and the height of each label.
        gap: the distance from the centre of a marker to its edge.
        view: the left, bottom, right and top that the labels must stay within.

    Returns:
        [n, 2], the centre of each label, or NaN if it would cover a marker or an earlier label.
    """
    points, halves = np.asarray(points, float), np.asarray(sizes, float) / 2
    centres, (low, high) = np.full(points.shape, np.nan), np.reshape(view, (2, 2))
    for number, (point, half) in enumerate(zip(points, halves, strict=True)):
        places = np.clip(point + np.multiply(_SIDES, half + gap), low + half, high - half)
        on_marker = (abs(places[:, None] - points) < half + 0.9 * gap).all(-1)
        on_label = (abs(places[:, None] - centres) < half + halves).all(-1)
        if (is_free := ~(on_marker | on_label).any(1)).any():
            centres[number] = places[is_free.argmax()]
    return centres


def _lacking(path: str, text: str) -> set[str]:
    font = font_manager.get_font(path)
    return {x for x in set(text) - {"\n"} if not font.get_char_index(ord(x))}
