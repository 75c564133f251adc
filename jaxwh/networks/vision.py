"""Recognise image observations, and encode them with convolutions."""

import math
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.linen.initializers import orthogonal
from jax import Array

from jaxwh.core.gymnax_base import gymnax_spaces
from jaxwh.core.spaces.flat import batch_shape
from jaxwh.networks.heads import HIDDEN_GAIN

MIN_SIDE = 5  # pixels
_FINE_SIDE = 10  # a layer downsamples any feature map with a longer side than this
_MAX_PATCH = 4


def is_image(part: Any) -> bool:
    """Whether a part of a space is a Box of one image, or of a stack of them."""
    if not isinstance(part, gymnax_spaces.Box) or len(part.shape) not in (3, 4):
        return False
    return min(part.shape[axis] for axis in _sides(part.shape)) >= MIN_SIDE


def channels_last(part: gymnax_spaces.Box, image: Any) -> Array:
    """Images [...] as [..., height, width, channels], with a stack's frames among the channels."""
    image = jnp.asarray(image)
    batch = batch_shape(part, image)
    image = jnp.moveaxis(image, _sides(part.shape), (len(batch), len(batch) + 1))
    return image.reshape(*image.shape[: len(batch) + 2], -1)


def pixel_scale(part: gymnax_spaces.Box) -> float:
    """Return the factor that scales pixels into [-1, 1], or 1 if they have no useful bound."""
    largest = max(np.abs(np.asarray(bound, float)).max() for bound in (part.low, part.high))
    return 1 / float(largest) if 0 < largest <= 2**16 else 1.0


class ConvNet(nn.Module):
    """A convolutional image encoder with ReLU activations.

    While a side of the feature map is over 10 pixels long, a layer reads non-overlapping patches of
    up to 4 x 4. After that, a layer reads every 3 x 3 window.

    The built-in learners apply it to each Box of shape [height, width, channels] whose sides are at
    least 5, after dividing the pixels by the space's largest bound. If the first of the three axes
    is shorter than both others, the image is read as channels-first. The frames of a stack become
    channels.

    Attributes:
        widths: the number of output channels of each layer.
    """

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Return the features [..., n] of the float images `x` [..., height, width, channels]."""
        for width in self.widths:
            # Each convolution is a product with its unrolled windows ("im2col"). Inside a scan on
            # a CPU, XLA's own convolution and its gradient make an update 5.6 times slower.
            patch = min(math.ceil(max(x.shape[-3:-1]) / _FINE_SIDE), _MAX_PATCH)
            windows = patches(x, patch) if patch > 1 else sliding_windows(x, 3)
            dense = nn.Dense(width, kernel_init=orthogonal(HIDDEN_GAIN))
            rows = dense(windows.reshape(-1, windows.shape[-1]))
            x = nn.relu(rows).reshape(*windows.shape[:-1], width)
        return x.reshape(*x.shape[:-3], -1)


def patches(x: Array, size: int) -> Array:
    """Cut images into patches [..., rows, columns, size x size x channels], padding with zeros."""
    *batch, height, width, channels = x.shape
    x = jnp.pad(x, [(0, 0)] * len(batch) + [(0, -height % size), (0, -width % size), (0, 0)])
    x = x.reshape(*batch, -(-height // size), size, -(-width // size), size * channels)
    x = jnp.swapaxes(x, -3, -2)
    return x.reshape(*x.shape[:-2], -1)


def sliding_windows(x: Array, size: int) -> Array:
    """Return all windows [..., rows, columns, window x channels], each no larger than the image."""
    down, across = (min(size, side) for side in x.shape[-3:-1])
    rows, columns = x.shape[-3] - down + 1, x.shape[-2] - across + 1
    shifted = [x[..., i : i + rows, j : j + columns, :] for i, j in np.ndindex(down, across)]
    return jnp.concatenate(shifted, axis=-1)


def _sides(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the height and width axes.

    An image is channels-first if the first of its three axes is the shortest, else channels-last.
    """
    return (-2, -1) if shape[-3] < min(shape[-2:]) else (-3, -2)
