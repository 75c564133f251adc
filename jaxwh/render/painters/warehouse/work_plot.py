"""Draw a site's stations and traffic restrictions on Matplotlib axes, in the map's frame (m)."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.markers import MarkerStyle
from matplotlib.patches import Patch, Polygon
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from jaxwh.envs.warehouse.floors.maps.plan import Frame
from jaxwh.envs.warehouse.orders.floor import OrdersFloor
from jaxwh.render.lettering import literal, place_labels
from jaxwh.render.painters.warehouse import markings
from jaxwh.render.painters.warehouse.markings import INK, ONE_WAY, SLOW

_MARKER = 13  # points across


def show_grid(axes: Any, pixels: np.ndarray, origin: Frame, cell: float) -> None:
    """Lay `pixels`, lowest row first and `cell` metres wide, on `axes` at their `origin`."""
    placed = Affine2D().scale(cell).rotate(origin.yaw).translate(origin.x, origin.y)
    extent = 0, pixels.shape[1], 0, len(pixels)
    axes.imshow(pixels, origin="lower", extent=extent, transform=placed + axes.transData)


def draw_restrictions(axes: Any, site: OrdersFloor) -> list[Any]:
    """Draw the `site`'s speed limits, sections and one-way aisles, and return a legend's keys."""
    keys: list[Any] = []
    for tint in markings.tints(site):
        show_grid(axes, tint.pixels, tint.origin, tint.cell)
        keys.append(Patch(fc=tint.colour, alpha=0.3, label=tint.label))
    for zone in site.work.speed_zones:
        axes.add_patch(Polygon(zone.corners, fc=SLOW + "28", ec=SLOW))
        x, y = np.mean(zone.corners, 0)
        words = f"{zone.max_speed:g} m/s"
        axes.text(x, y, words, color=SLOW, size=9, ha="center", va="center", clip_on=True)
    for aisle in site.work.one_way:
        axes.add_patch(Polygon(markings.outline(aisle), fc=ONE_WAY + "30"))
        arrows = markings.arrows(aisle, max(site.bounds[2:]) / 20)
        axes.add_collection(LineCollection(list(arrows), colors=ONE_WAY, linewidths=2, zorder=3))
    if site.work.speed_zones:
        keys.append(Patch(fc=SLOW + "28", ec=SLOW, label="speed limit"))
    if site.work.one_way:
        keys += axes.plot([], [], marker="$>$", ls="", ms=9, c=ONE_WAY, label="one way")
    return keys


def draw_places(axes: Any, site: OrdersFloor) -> list[Any]:
    """Mark the `site`'s stations, chargers and bays, and return a legend's keys."""
    keys = []
    for symbol, points in markings.places(site):
        shape = MarkerStyle(Path(np.vstack([symbol.outline, symbol.outline[:1]]), closed=True))
        look = {"ms": _MARKER * abs(symbol.outline).max(), "mfc": symbol.colour, "mew": 0.6}
        keys += axes.plot(*points.T, ls="", marker=shape, mec=INK, label=symbol.label, **look)
    return keys


def name_places(axes: Any, site: OrdersFloor) -> None:
    """Label the stations and chargers where the labels fit. Call this once the figure is complete.

    What fits depends on the size of the `axes`, so this lays out their figure first.
    """
    figure = axes.figure.figure  # the top-level figure, if the axes are in a subfigure
    figure.get_layout_engine().execute(figure)
    axes.apply_aspect()
    points, per_point = site.docks[: site.first_bay], figure.dpi / 72
    look = {"size": 9, "ha": "center", "va": "center", "color": INK, "in_layout": False}
    box = {"boxstyle": "round,pad=0.15", "fc": "#ffffffa0", "lw": 0}
    texts = [
        axes.annotate(label, point, (0, 0), textcoords="offset points", bbox=box, **look)
        for label, point in zip(markings.labels(site.work), points, strict=True)
    ]
    literal(*texts)
    sizes = [text.get_window_extent().size + 3 * per_point for text in texts]
    pixels, gap = axes.transData.transform(points), 0.6 * _MARKER * per_point
    centres = place_labels(pixels, sizes, gap, axes.bbox.extents)
    for text, shift in zip(texts, (centres - pixels) / per_point, strict=True):
        if np.isnan(shift).any():
            text.remove()
        else:
            text.set_position(tuple(shift))
