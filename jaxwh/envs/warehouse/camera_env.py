"""The same world, with a front camera."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core import spaces
from jaxwh.core.errors import InputError, check_count, check_number
from jaxwh.envs.warehouse.env import WarehouseLidar
from jaxwh.envs.warehouse.sensors import camera, noise, optics
from jaxwh.envs.warehouse.types import CameraParams, WarehouseState

MAX_SIDE = 1024  # pixels
MAX_FOV = 3.0  # rad: a pinhole cannot see half way round


@dataclasses.dataclass(frozen=True, kw_only=True)
class Warehouse(WarehouseLidar):
    """Carry a crate from the entrance to this episode's dock, by camera and lidar."""

    camera_height: int = 48  # pixels
    camera_width: int = 64
    camera_fov: float = math.pi / 2  # from side to side
    # Whether each of these is observed.
    camera: bool = True
    depth: bool = False
    lidar: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("camera_height", self.camera_height, 1, MAX_SIDE)
        check_count("camera_width", self.camera_width, 1, MAX_SIDE)
        check_number("camera_fov, in radians,", self.camera_fov, 0, MAX_FOV, above=True)
        for name in ("camera", "depth", "lidar"):
            if not isinstance(value := getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, not {value!r}")

    @property
    def name(self) -> str:
        return "Warehouse-v0"

    @property
    def default_params(self) -> CameraParams:
        return CameraParams()

    def check_params(self, params: Any) -> None:
        super().check_params(params)
        check_number("camera_noise", params.camera_noise, 0, 1)
        check_number("lighting", params.lighting, 0)
        check_number("depth_range", params.depth_range, 0, above=True)

    def unused_settings(self) -> dict[str, str]:
        unused = super().unused_settings()
        for off, reason, names in (
            (
                not self.lidar,
                "lidar is",
                ("num_beams", "lidar_range", "lidar_noise", "lidar_dropout"),
            ),
            (not self.camera, "camera is", ("camera_noise", "lighting")),
            (not self.depth, "depth is", ("depth_range",)),
            (
                not (self.camera or self.depth),
                "camera and depth are",
                ("camera_height", "camera_width", "camera_fov"),
            ),
        ):
            unused |= dict.fromkeys(names if off else (), f"{reason} off")
        return unused

    def observation_space(self, params: Any) -> spaces.Dict:
        size = self.camera_height, self.camera_width
        images = {
            "camera": spaces.Box(0, 255, (*size, 3), jnp.uint8),
            "depth": spaces.Box(0.0, params.depth_range, (*size, 1)),
        }
        return spaces.Dict(self._fitted(super().observation_space(params).spaces | images))

    def get_obs(
        self, state: WarehouseState, params: Any = None, key: Array | None = None
    ) -> dict[str, Array]:
        params, floor = self._resolve(params), self.floors.at(state.layout)
        lens = optics.Lens(self.camera_height, self.camera_width, self.camera_fov)
        columns = optics.look(state, floor, lens)
        picture = camera.photograph(state, floor, columns, lens, params)
        images = {
            "camera": noise.on_image(key, picture, params),
            "depth": optics.depth_image(columns, lens, params.depth_range),
        }
        return self._fitted(super().get_obs(state, params, key) | images)

    def _fitted(self, parts: dict[str, Any]) -> dict[str, Any]:
        """Without the sensors that are left out, which XLA then never runs."""
        absent = [name for name in ("camera", "depth", "lidar") if not getattr(self, name)]
        return {name: parts[name] for name in sorted(parts) if name not in absent}
