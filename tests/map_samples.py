"""Public floor plans, which are not part of the project, and a reference for rays on any grid."""

import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import jaxwh

SAMPLES = "depot.yaml", "warehouse.yaml", "warehouse-10-20-10-2-2.map"


def sample_path(name):
    """docs/maps.md says where they come from."""
    folder = os.environ.get("JAXWH_SAMPLE_MAPS")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"set JAXWH_SAMPLE_MAPS to a folder with {name}")
    return Path(folder, name)


def sample(name):
    with warnings.catch_warnings(action="ignore"):
        return jaxwh.read_map(sample_path(name))


def save_map(name, shades, resolution=0.1, origin=(0, 0, 0), image="pgm"):
    """A ROS map, from shades whose row 0 is the lowest. Returns the path of its YAML file."""
    path = Path(f"{name}.yaml")
    Image.fromarray(np.uint8(shades)[::-1]).save(path.with_suffix(f".{image}"))
    keys = f"image: {path.stem}.{image}\nresolution: {resolution}\norigin: {list(origin)}\n"
    path.write_text(keys + "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n")
    return path


def brute_cast(blocked, u, v, angle):
    """Cells to the first blocked one, by trying every grid line that each ray crosses."""
    blocked, nearest = np.pad(blocked, 1, constant_values=True), np.inf
    rays = (u + 1, np.cos(angle) + 1e-30), (v + 1, np.sin(angle) + 1e-30)
    for grid, (at, speed), (other, drift) in ((blocked, *rays), (blocked.T, *rays[::-1])):
        line = np.arange(1, grid.shape[1])[:, None]
        t = (line - at) / speed
        across = np.clip(other + t * drift, 0, len(grid) - 1).astype(int)
        met = (t >= 0) & grid[across, line - (speed < 0)]
        nearest = np.minimum(nearest, np.where(met, t, np.inf).min(0))
    return nearest
