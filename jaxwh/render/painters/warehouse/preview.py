"""A preview of how a map was interpreted, with axes for reading off coordinates."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy import ndimage
from scipy.spatial import KDTree

from jaxwh.core.errors import InputError
from jaxwh.core.files import check_output, writing
from jaxwh.core.setting_rules import rules_of
from jaxwh.envs.warehouse.floors.lanes import Lanes
from jaxwh.envs.warehouse.floors.maps.plan import OCCUPIED, UNKNOWN
from jaxwh.envs.warehouse.orders.floor import OrdersFloor
from jaxwh.render.lettering import literal
from jaxwh.render.painters.warehouse import work_plot
from jaxwh.render.painters.warehouse.single import pooled

_KINDS = {
    "free": "#ffffff",
    "unreachable": "#f6cfc7",
    "keep-out": "#f3d9a4",
    "unknown": "#aab2bc",
    "blocked": "#1b222c",
}
_FREE, _UNREACHABLE, _KEEPOUT, _UNKNOWN, _BLOCKED = np.arange(5, dtype=np.uint8)
_INCHES, _DPI = 10, 130
# A pixel counts as reachable within this many robot radii of where the robot's centre can be. That
# is far enough to include the corners of a room.
_BESIDE = 5 / 3


def check_path(path: Path) -> None:
    """Raise `InputError` unless `path` names a PNG file."""
    if path.suffix.lower() != ".png":
        raise InputError(f"a preview is saved as .png, but {path} has a different extension")


def save_preview(env: Any, path: Path) -> None:
    """Save a picture of the single map of the warehouse `env`, as a PNG file at `path`.

    For `WarehouseOrders`, it also shows the stations, chargers, bays and traffic restrictions.
    """
    check_path(path)
    check_output(path, rules_of(env).input_files())
    site, (rows, columns), origin = env.floor, env.map.cells.shape, env.map.origin
    corners = np.array([(0, 0, columns, columns), (0, rows, 0, rows)]) * env.cell_size
    x, y = origin.to_map(*corners)
    size = np.maximum(_INCHES * np.ptp([x, y], axis=1) / np.ptp([x, y], axis=1).max(), 3)
    figure = Figure(figsize=(size[0] + 2.6, size[1] + 0.9), layout="constrained")
    axes = figure.subplots()

    kinds, pixel = _kinds(env)
    colours = (255 * to_rgba_array(list(_KINDS.values()))).astype(np.uint8)
    work_plot.show_grid(axes, colours[kinds], origin, pixel)
    shown = [kind for kind in _KINDS if kind != "keep-out" or site.barred]
    keys: list[Any] = [Patch(fc=_KINDS[kind], ec="#555555", label=kind) for kind in shown]
    if site.forklift_lanes.junctions[1]:
        keys.append(axes.add_collection(_lines(site.forklift_lanes, "forklifts", "#f5a300", 3)))
    if site.lanes.spots[1]:
        keys.append(axes.add_collection(_lines(site.lanes, "pedestrians", "#d6336c", 0.8)))
    if isinstance(site, OrdersFloor):
        keys += work_plot.draw_restrictions(axes, site) + work_plot.draw_places(axes, site)
    else:
        keys += _draw_docks(axes, site)

    axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()), xlabel="x, m", ylabel="y, m")
    axes.set_facecolor(_KINDS["unknown"])
    literal(axes.set_title(Path(env.map.name).name))
    axes.legend(handles=keys, frameon=False, loc="upper left", bbox_to_anchor=(1.01, 1))
    if isinstance(site, OrdersFloor):
        work_plot.name_places(axes, site)
    with writing(path) as file:
        figure.savefig(file, format="png", dpi=_DPI, bbox_inches="tight")


def _draw_docks(axes: Any, site: Any) -> list[Any]:
    docks, keys = "random goal" if site.docks_are_drawn else "dock", []
    for points, label, look in ((site.docks, docks, "og"), (site.entrances, "entrance", "sb")):
        if len(points):
            keys += axes.plot(*points.T, look, markersize=9, markeredgecolor="white", label=label)
    return keys


def _kinds(env: Any) -> tuple[np.ndarray, float]:
    """Return the map's uint8 pixel classes, lowest row first, and a pixel's size in metres."""
    plan, routes = env.map, env.floor.routes
    kinds = (plan.cells == OCCUPIED) * _BLOCKED | (plan.cells == UNKNOWN) * _UNKNOWN
    kinds, side = pooled(kinds, _INCHES * _DPI)
    pixel, free = side * env.cell_size, kinds == _FREE
    nodes = np.stack(plan.origin.to_grid(*routes.frame.to_map(*routes.lattice.points.T)), -1)
    # A pixel is reachable if it is near a lattice node, and its free region contains a node.
    rooms, _ = ndimage.label(free)
    entered = np.isin(rooms[free], rooms[tuple((nodes / pixel).astype(int).T[::-1])])
    centres = (np.argwhere(free)[:, ::-1] + 0.5) * pixel
    near = _BESIDE * routes.lattice.radius + routes.lattice.spacing
    beside = KDTree(nodes).query(centres, distance_upper_bound=near)[0] < near
    kinds[free] = np.where(entered & beside, _FREE, _UNREACHABLE)
    if (barred := env.floor.barred) is not None:
        u, v = np.divide(barred.frame.to_grid(*plan.origin.to_map(*centres.T)), barred.cell)
        in_zone = barred.blocked[v.astype(int), u.astype(int)]
        kinds[free] = np.where(in_zone, _KEEPOUT, kinds[free])
    return kinds, pixel


def _lines(lanes: Lanes, label: str, colour: str, width: float) -> LineCollection:
    starts = np.stack([lanes.x, lanes.y], -1)
    pairs = np.stack(np.split(starts, 2), 1)  # the second half are the same aisles, reversed
    return LineCollection(list(pairs), colors=colour, linewidths=width, label=label)
