"""Encode an observation as a feature vector, with the default encoder or a user's flax module."""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core.errors import InputError
from jaxwh.core.spaces import Space, flatten
from jaxwh.core.spaces.flat import batch_shape
from jaxwh.core.spaces.parts import list_parts
from jaxwh.networks.vision import ConvNet, channels_last, is_image, pixel_scale


class Inputs(NamedTuple):
    """Observations with any batch axes [...], grouped by how the network reads them."""

    vector: Array  # float32 [..., n]: the flattened parts; n may be 0
    images: tuple[Array, ...]  # each [..., height, width, channels], still in its own dtype
    state: Array | None = None  # float32 [..., n], for a privileged critic
    raw: Any = None  # the observation as it is, for a user's encoder
    allowed: Array | None = None  # bool [..., choices] or [..., entries, choices]: an action mask


class Features(nn.Module):
    """Encodes observations with any batch axes [...] as float32 features [..., n].

    By default each image passes through its own `ConvNet`, and everything else is flattened.

    Attributes:
        observation_space: the space of one observation.
        encoder: a linen module from an observation to a feature vector, which replaces the default.
            `Learner.encoder` is a linen module even if the learner was given an nnx one.
        conv_channels: the channels of each `ConvNet` layer. If it is empty, images are flattened.
    """

    observation_space: Space
    encoder: nn.Module | None = None
    conv_channels: tuple[int, ...] = (16, 32)

    def setup(self) -> None:
        """Create a `ConvNet` for each image in the observation."""
        self.vision = [ConvNet(self.conv_channels) for _ in self._images()]

    def __call__(self, obs: Any) -> Array:
        """Return the float32 features [..., n] of the observations `obs` [...]."""
        return self.read(self.inputs(obs))

    @nn.nowrap
    def inputs(self, obs: Any) -> Inputs:
        """Return `obs` [...] as `Inputs`, split into a flat vector and images.

        It needs no weights.
        """
        parts, images = list_parts(self.observation_space, obs), self._images()
        nothing = jnp.zeros((*batch_shape(parts[0][0], jnp.asarray(parts[0][1])), 0), jnp.float32)
        if self.encoder is not None:
            return Inputs(nothing, (), raw=jax.tree.map(jnp.asarray, obs))
        rest = [flatten(part, x) for part, x in parts if part not in images]
        pictures = tuple(channels_last(part, x) for part, x in parts if part in images)
        return Inputs(jnp.concatenate(rest, -1) if rest else nothing, pictures)

    def read(self, inputs: Inputs) -> Array:
        """Return the float32 features [..., n] of `inputs`, which come from `self.inputs`."""
        if self.encoder is not None:
            return _encode(self.encoder, inputs.raw, inputs.vector.shape[:-1])
        each = zip(self.vision, self._images(), inputs.images, strict=True)
        seen = [net(pixel_scale(part) * image.astype(jnp.float32)) for net, part, image in each]
        return jnp.concatenate([inputs.vector, *seen], axis=-1)

    @nn.nowrap
    def _images(self) -> list[Any]:
        convolves = self.conv_channels and self.encoder is None
        return [x for (x,) in list_parts(self.observation_space) if convolves and is_image(x)]


def _encode(encoder: nn.Module, obs: Any, batch: tuple[int, ...]) -> Array:
    """Apply `encoder` under `vmap`, so that it sees one observation whatever the `batch` axes."""
    rows = jax.tree.map(lambda x: x.reshape(math.prod(batch), *x.shape[len(batch) :]), obs)
    one = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), rows)
    if _needs_batch_axis(encoder.clone(parent=None), one):
        rows = jax.tree.map(lambda x: x[:, None], rows)
    shared = {"variable_axes": {"params": None}, "split_rngs": {"params": False}}
    features = nn.vmap(lambda module, obs: module(obs), **shared)(encoder, rows)  # type: ignore
    return features.reshape(*batch, -1).astype(jnp.float32)


def _needs_batch_axis(encoder: nn.Module, obs: Any) -> bool:
    """Whether `encoder` expects a batch axis, as many flax modules do. It gets one of size 1."""

    def shapes(obs: Any) -> tuple[Any, Any]:
        return jax.eval_shape(encoder.init_with_output, jax.random.key(0), obs)

    def gives(obs: Any, *batch: int) -> bool:
        try:
            features = shapes(obs)[0]
        except InputError:  # an invalid nnx module, which a batch axis would not fix
            raise
        except (TypeError, ValueError, IndexError, AssertionError):  # axes that do not fit
            return False
        return getattr(features, "ndim", 0) > 0 and features.shape[:-1] == batch

    batch_of_one = jax.tree.map(lambda x: x.update(shape=(1, *x.shape)), obs)
    needs = not gives(obs) and gives(batch_of_one, 1)
    features, variables = shapes(batch_of_one if needs else obs)  # raises the encoder's own error
    name = type(encoder).__name__
    if getattr(features, "ndim", 0) != 1 + needs:
        found = jax.tree.map(lambda x: list(x.shape), features)
        raise InputError(f"the encoder {name} must give one vector of features, not {found}")
    if others := sorted(set(variables) - {"params"}):
        raise InputError(
            f"the encoder {name} keeps {others[0]}, and only params are trained and saved; use "
            "LayerNorm in place of BatchNorm"
        )
    return needs
