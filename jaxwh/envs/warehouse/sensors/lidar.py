"""A planar lidar at the robot's centre."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import once
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.floor import Floor
from jaxwh.envs.warehouse.geometry import Ray, cast_all, greater, lesser
from jaxwh.envs.warehouse.traffic.shared import boxes, discs, each
from jaxwh.envs.warehouse.types import WarehouseState


def beam_angles(num_beams: int) -> np.ndarray:
    """Radians from the heading: the first beam points backwards, the rest counter-clockwise."""
    return -np.pi + 2 * np.pi * np.arange(num_beams) / num_beams


def scan(state: WarehouseState, floor: Floor, num_beams: int, max_range: float) -> Array:
    """float32 [num_beams]: metres to the first thing on each beam, at most `max_range`."""
    # Finish what is per object here, or XLA redoes it for every beam.
    x, y, (sin, cos), people, trucks = once(
        (
            state.robot.x,
            state.robot.y,
            sincos(state.robot.heading),
            discs(state.pedestrians),
            boxes(state.forklifts),
        )
    )
    angles = beam_angles(num_beams)
    beam_cos, beam_sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    ray = Ray(x, y, cos * beam_cos - sin * beam_sin, sin * beam_cos + cos * beam_sin)
    nearest = lesser(floor.structure.cast(ray, max_range), jnp.float32(max_range))
    nearest = cast_all([*floor.pallets, *each(people), *each(trucks)], ray, nearest)
    return greater(nearest, 0.0)
