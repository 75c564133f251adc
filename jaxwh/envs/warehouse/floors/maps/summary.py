"""Summarise how a map was interpreted."""

from typing import Any

import numpy as np

from jaxwh.envs.warehouse.floors.maps.plan import FREE, OCCUPIED, UNKNOWN


def summarise_map(env: Any) -> dict[str, Any]:
    """Return the size, cell counts, reachable area and traffic of the map in a warehouse env.

    For `WarehouseOrders`, counts of the stations, bays and so on replace those of the entrances and
    the docks.
    """
    site, (rows, columns) = env.floor, env.map.cells.shape
    kinds = {"free": FREE, "occupied": OCCUPIED, "unknown": UNKNOWN}
    barred = {}
    if site.barred is not None:
        barred["keepout_cells"] = np.count_nonzero(site.barred.blocked & ~site.structure.blocked)
    return {
        "width_metres": round(columns * env.cell_size, 6),
        "height_metres": round(rows * env.cell_size, 6),
        "columns": columns,
        "rows": rows,
        "cell_metres": env.cell_size,
        **{f"{name}_cells": np.count_nonzero(env.map.cells == x) for name, x in kinds.items()},
        **barred,
        "reachable_square_metres": round(site.area, 2),
        **(_work_counts(site) if hasattr(site, "work") else _dock_counts(site)),
        "num_pedestrians": env.num_pedestrians,
        "num_forklifts": env.num_forklifts,
    }


def _dock_counts(site: Any) -> dict[str, int]:
    docks = "drawn_goals" if site.docks_are_drawn else "docks"
    return {"entrances": len(site.entrances), docks: len(site.docks)}


def _work_counts(site: Any) -> dict[str, int]:
    work, masked = site.work, {}
    if work.speed_mask:
        masked["speed_mask_cells"] = np.count_nonzero(np.isfinite(work.speed_mask.limits))
    return {
        "stations": len(work.stations),
        "chargers": len(work.chargers),
        "parking_bays": len(work.parking),
        "automatic_bays": len(site.docks) - site.first_bay - len(work.parking),
        "one_way_aisles": len(work.one_way),
        "speed_limits": len(work.speed_zones),
        **masked,
        "single_lane_sections": len(site.sections.places),
    }
