"""Sensor noise.

Each kind of noise is inside a `cond`, except the lidar's on an accelerator. If all environments
share their params, `vmap` keeps that branch, so a noise-free sensor generates no random numbers.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.core.fusion import in_own_kernel
from jaxwh.core.platforms import by_platform
from jaxwh.envs.warehouse.types import CameraParams, WarehouseParams

_LIDAR, _CAMERA = range(2)  # the `fold_in` data for each sensor's key


def on_scan(key: Array | None, scan: Array, params: WarehouseParams) -> Array:
    """Add noise and dropout to a scan. A beam that hit nothing or drops out reads `lidar_range`."""
    if key is None:
        return in_own_kernel(scan)

    def spoil() -> Array:
        words = random.to_words(random.fold_in(key, _LIDAR))
        error, loss = random.coarse_uniforms(words, jnp.arange(len(scan)), 2)
        noisy = jnp.clip(scan + params.lidar_noise * _normal(error), 0, params.lidar_range)
        nothing = (scan >= params.lidar_range) | (loss < params.lidar_dropout)
        return in_own_kernel(jnp.where(nothing, params.lidar_range, noisy))

    imperfect = (params.lidar_noise > 0) | (params.lidar_dropout > 0)
    return by_platform(
        cpu=lambda: jax.lax.cond(imperfect, spoil, lambda: scan),
        accelerator=lambda: jnp.where(imperfect, spoil(), scan),
    )


def on_image(key: Array | None, image: Array, params: CameraParams) -> Array:
    """Add Gaussian noise to a uint8 image, unless `key` is None."""
    if key is None:
        return image

    def spoil() -> Array:
        words = random.to_words(random.fold_in(key, _CAMERA))
        error, _ = random.coarse_uniforms(words, jnp.arange(image.size), 2)
        noisy = image + 255 * params.camera_noise * _normal(error).reshape(image.shape)
        return jnp.clip(jnp.rint(noisy), 0, 255).astype(jnp.uint8)

    return jax.lax.cond(params.camera_noise > 0, spoil, lambda: image)


def _normal(uniform: Array) -> Array:
    return math.sqrt(2) * jax.lax.erf_inv(2 * uniform - 1)
