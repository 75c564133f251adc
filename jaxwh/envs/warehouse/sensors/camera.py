"""The camera sensor and its shading.

Each column's colours are shaded once, and packed into one integer each. A pixel then only selects
among them, with no table lookup and no per-channel work.
"""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once, in_own_kernel, pack_contiguously
from jaxwh.core.spaces import Box, Space
from jaxwh.envs.warehouse.geometry import Disc, Ray, Scalar, greater, into_frame, lesser
from jaxwh.envs.warehouse.sensors import noise
from jaxwh.envs.warehouse.sensors.base import Scene, Sensor
from jaxwh.envs.warehouse.sensors.optics import Columns, Lens, depth_image, layers, look
from jaxwh.envs.warehouse.types import CameraParams, RobotState
from jaxwh.envs.warehouse.world.bodies import boxes, each

Colour = tuple[Scalar, Scalar, Scalar]

FLOOR, CEILING, WALL = (125, 125, 125), (60, 60, 66), (225, 222, 205)
DOCK, OWN_DOCK = (110, 200, 235), (20, 220, 70)  # on the floor, and as a door in the wall behind
STEEL, CARTON = (35, 70, 170), (180, 130, 80)
WOOD, LOAD = (95, 60, 30), (150, 90, 220)
LEGS, VEST, HEAD = (110, 15, 45), (245, 45, 105), (255, 165, 150)
BODY, CAGE = (255, 195, 0), (120, 100, 0)

# A door's extent from its dock's centre, and its height, in m. It is tall enough to show above a
# rack.
_DOOR_REACH, _DOOR_HEIGHT = 1.45, 3.6
_SHELF, _UPRIGHT, _FRAME = 0.95, 1.4, 0.15  # m between shelves and uprights, and their thickness
_HALF_LIGHT = 50.0  # m at which things look half as bright
_SIDE_SHADE = 0.8  # the brightness of a face that looks north or south, so that corners show
_PROBE = 0.004  # m
_MOST_DOCKS = 4  # each costs a pass over the image, so with more only the robot's own is painted


@dataclasses.dataclass(frozen=True)
class Camera(Sensor):
    """A forward-facing pinhole camera.

    Attributes:
        lens: the image's height and width in pixels, and the horizontal field of view in radians.
        colour: whether to observe `camera`, an RGB image as uint8 [height, width, 3].
        depth: whether to observe `depth`, float32 [height, width, 1] in metres along the optical
            axis.
    """

    lens: Lens
    colour: bool = True
    depth: bool = False

    def spaces(self, params: Any) -> dict[str, Space]:
        size = self.lens.height, self.lens.width
        images = {"camera": Box(0, 255, (*size, 3), jnp.uint8)} if self.colour else {}
        return images | ({"depth": Box(0.0, params.depth_range, (*size, 1))} if self.depth else {})

    def read(self, key: Any, robot: RobotState, scene: Scene, params: Any) -> dict[str, Array]:
        columns, images = look(robot, scene, self.lens), {}
        if self.colour:
            picture = photograph(scene, columns, self.lens, params)
            images["camera"] = noise.on_image(key, picture, params)
        if self.depth:
            images["depth"] = depth_image(columns, self.lens, params.depth_range)
        return images


def photograph(scene: Scene, columns: Columns, lens: Lens, params: CameraParams) -> Array:
    """Render the colour image, uint8 [height, width, 3]."""
    docks = _docks(scene, params.dock_radius)
    chords = [_chord(dock, columns.ray) for dock, _ in docks]
    stripes = _stripes(scene, columns, params)
    stripes, chords, metres = pack_contiguously((stripes, chords, [*columns.metres.values()]))
    columns = columns._replace(metres=dict(zip(columns.metres, metres, strict=True)))
    pixels = _ground(chords, [colour for _, colour in docks], lens, params)
    for kind, shows, height, _ in layers(columns, lens):
        colour, *above = stripes[kind]
        if kind == "rack":
            colour = jnp.where(_on_frame(height, _SHELF), above[0], colour)
        for start, higher in zip(_STRIPE_STARTS[kind], above, strict=False):
            colour = jnp.where(height > start, higher, colour)
        pixels = jnp.where(shows, colour, pixels)
    return (in_own_kernel(pixels)[..., None] >> np.arange(0, 24, 8, dtype=np.int32)).astype(
        jnp.uint8
    )


_STRIPE_STARTS = {  # for each kind, the heights in m at which its later colours start
    "wall": (_DOOR_HEIGHT,),
    "rack": (),
    "forklift": (1.2,),
    "pedestrian": (0.8, 1.5),
    "pallet": (0.15,),
}


def _stripes(scene: Scene, columns: Columns, params: CameraParams) -> dict[str, list[Array]]:
    """Each kind's packed colours [width], from the ground up."""
    ray, stripes = columns.ray, {}
    for kind, metres in columns.metres.items():
        x, y = ray.x + metres * ray.dx, ray.y + metres * ray.dy
        light = _light(metres, params)
        colours: list[Colour] = [LEGS, VEST, HEAD] if kind == "pedestrian" else [WOOD, LOAD]
        if kind in ("wall", "rack"):
            # A point moved slightly back in x and forward in y is inside only behind a north or
            # south face.
            probe = Disc(x - _PROBE * jnp.sign(ray.dx), y + _PROBE * jnp.sign(ray.dy), 0.0)
            light *= jnp.where(
                scene.floor.structure.touches(probe)[kind == "rack"], _SIDE_SHADE, 1.0
            )
        if kind == "wall":
            door: Colour = WALL
            for dock, colour in _docks(scene, _DOOR_REACH):
                door = _either(dock.touches(Disc(x, y, 0.0)), colour, door)
            colours = [door, WALL]
        elif kind == "rack":
            colours = [_either(_on_frame(x + y, _UPRIGHT), STEEL, CARTON), STEEL]
        elif kind == "forklift":
            front = jnp.zeros(x.shape, bool)  # the mast, which shows which way a forklift faces
            for box in each(compute_once(boxes(scene.forklifts))):
                on_it = box.squared_distance(x, y) < _PROBE**2
                front |= on_it & (box.locate(x, y)[0] > box.half_length - _FRAME)
            colours = [_either(front, CAGE, BODY), _either(front, BODY, CAGE)]
        stripes[kind] = [_packed(colour, light) for colour in colours]
    return stripes


def _chord(dock: Disc, ray: Ray) -> tuple[Array, Array]:
    """Return the distance along each ray to its chord of the dock, and the half-chord squared."""
    along, across = into_frame(dock.x - ray.x, dock.y - ray.y, ray.dx, ray.dy)
    return along, dock.radius**2 - across**2


def _ground(
    chords: list[tuple[Array, Array]], colours: list[Colour], lens: Lens, params: CameraParams
) -> Array:
    """Return the packed colours [height, width] of the ceiling, the floor and the docks."""
    below, light = lens.rise < 0, _light(lens.background, params)
    pixels = compute_once(_packed(_either(below, FLOOR, CEILING), light))
    metres = np.where(below, lens.background, -1e3) / lens.ahead  # from the robot, on the floor
    for (along, square), colour in zip(chords, colours, strict=True):
        pixels = jnp.where(
            (metres - along) ** 2 <= square, compute_once(_packed(colour, light)), pixels
        )
    return pixels


def _docks(scene: Scene, radius: Scalar) -> list[tuple[Disc, Colour]]:
    if len(scene.floor.docks) > _MOST_DOCKS:
        return [(Disc(*scene.floor.dock(scene.dock), radius), OWN_DOCK)]
    return [
        (Disc(x, y, radius), _either(scene.dock == index, OWN_DOCK, DOCK))
        for index, (x, y) in enumerate(scene.floor.docks)
    ]


def _on_frame(position: Array, spacing: float) -> Array:
    share = position * (1 / spacing)
    return share - jnp.floor(share) < _FRAME / spacing


def _light(metres: Scalar, params: CameraParams) -> Array:
    return params.lighting / (1 + metres / _HALF_LIGHT)


def _either(condition: Scalar, first: Colour, second: Colour) -> Colour:
    red, green, blue = (jnp.where(condition, a, b) for a, b in zip(first, second, strict=True))
    return red, green, blue


def _packed(colour: Colour, light: Array) -> Array:
    """Shade a colour, and pack it into an int32 with red in the lowest byte."""
    red, green, blue = (lesser(greater(c * light, 0.0), 255.0).astype(jnp.int32) for c in colour)
    return red | green << 8 | blue << 16
