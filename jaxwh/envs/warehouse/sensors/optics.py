"""The camera's geometry: what each column of pixels hits, and at what distance.

Every object is upright and taller than the lens, and objects of one kind are equally tall. A column
therefore needs only one ray on the floor plan, and only the nearest hit of each kind.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import FAR, Ray, cast_all, greater, lesser
from jaxwh.envs.warehouse.sensors.base import Scene
from jaxwh.envs.warehouse.types import RobotState
from jaxwh.envs.warehouse.world.bodies import boxes, discs, each

LENS_HEIGHT = 0.6  # m, over the robot's centre
HEIGHTS = {"wall": 6.0, "rack": 3.0, "forklift": 2.1, "pedestrian": 1.75, "pallet": 1.0}  # m


class Lens(NamedTuple):
    """A level pinhole with square pixels. Row 0 is the top, and column 0 the robot's left."""

    height: int
    width: int
    fov: float  # rad, from side to side

    def slopes(self, count: int) -> np.ndarray:
        """Return float32 [count]: the slope, up or to the left, of each pixel centre's ray."""
        pixel = 2 * math.tan(self.fov / 2) / self.width
        return (((count - 1) / 2 - np.arange(count)) * pixel).astype(np.float32)

    @property
    def rise(self) -> np.ndarray:
        """float32 [height, 1]: the slope of each row."""
        return self.slopes(self.height)[:, None]

    @property
    def ahead(self) -> np.ndarray:
        """float32 [width]: the depth along the optical axis per metre along each column's ray."""
        return 1 / np.hypot(1, self.slopes(self.width))

    @property
    def background(self) -> np.ndarray:
        """float32 [height, 1]: the depth of the floor or the ceiling in each row."""
        gap = np.where(self.rise < 0, LENS_HEIGHT, HEIGHTS["wall"] - LENS_HEIGHT)
        return (gap / np.maximum(abs(self.rise), 1e-6)).astype(np.float32)


class Columns(NamedTuple):
    """The ray of each column of pixels, and its nearest hit of each kind."""

    ray: Ray  # with a unit direction; [width]
    metres: dict[str, Array]  # [width], the distance along the ray to the nearest hit of each kind


def look(robot: RobotState, scene: Scene, lens: Lens) -> Columns:
    """Cast the ray of each column of pixels."""
    floor = scene.floor
    x, y, (sin, cos), people, trucks = compute_once(
        (robot.x, robot.y, sincos(robot.heading), discs(scene.pedestrians), boxes(scene.forklifts))
    )
    left = lens.slopes(lens.width) * lens.ahead
    ray = Ray(x, y, cos * lens.ahead - sin * left, sin * lens.ahead + cos * left)
    wall, rack = floor.structure.cast_by_kind(ray)
    metres = {"wall": wall, "rack": rack}
    things: dict[str, Any] = {
        "forklift": [*each(trucks)],
        "pedestrian": [*each(people)],
        "pallet": floor.pallets,
    }
    metres |= {kind: cast_all(shapes, ray, FAR) for kind, shapes in things.items() if shapes}
    return Columns(ray, compute_once({kind: greater(t, 0.0) for kind, t in metres.items()}))


def layers(columns: Columns, lens: Lens) -> Iterable[tuple[str, Array, Array, Array]]:
    """Yield each kind of object, its visibility mask, the height of each hit, and the depth so far.

    The arrays are [height, width]. The mask is true where the kind hides all the earlier kinds, so
    painting the kinds in this order makes the image.
    """
    depth: Any = lens.background
    for kind, metres in columns.metres.items():
        own = metres * lens.ahead
        height = LENS_HEIGHT + lens.rise * own
        shows = (own < depth) & (height <= HEIGHTS[kind])
        depth = jnp.where(shows, own, depth)
        yield kind, shows, height, depth


def depth_image(columns: Columns, lens: Lens, limit: float) -> Array:
    """float32 [height, width, 1]: metres along the lens's axis, at most `limit`."""
    *_, (*_, depth) = layers(columns, lens)
    return lesser(depth, limit)[..., None]
