"""The actor and the critic, and how they meet an env's spaces."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxwh.core.spaces import flatten
from jaxwh.core.spaces.parts import list_parts
from jaxwh.ppo.distributions import Categorical, Distribution, Gaussian, MultiCategorical
from jaxwh.ppo.initial import orthogonal
from jaxwh.ppo.memory import GRU
from jaxwh.ppo.vision import ConvNet, channels_last, is_image


class Inputs(NamedTuple):
    """Observations with any batch axes [...], sorted by how the network reads them."""

    vector: Array  # float32 [..., n]: all that is no image
    images: tuple[Array, ...]  # each [..., height, width, channels], still in its own dtype
    state: Array | None = None  # float32 [..., n], for a critic that sees it


class Outputs(NamedTuple):
    choices: Distribution
    value: Array  # [...], in units of the normalised reward
    memory: Array | None  # [..., memory_size], having read these inputs


class MLP(nn.Module):
    hidden_sizes: tuple[int, ...]
    activation: str
    outputs: int
    output_gain: float

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for width in self.hidden_sizes:
            x = nn.Dense(width, kernel_init=orthogonal())(x)
            x = getattr(nn, self.activation)(x)
        return nn.Dense(self.outputs, kernel_init=orthogonal(self.output_gain))(x)


class ActorCritic(nn.Module):
    """Two separate perceptrons, over the vector, convolutions of each image, and a memory."""

    hidden_sizes: tuple[int, ...]
    activation: str
    discrete: bool
    action_size: int  # the number of choices, or of continuous dimensions
    counts: tuple[int, ...] = ()  # the choices of each entry, if an action has several
    conv_channels: tuple[int, ...] = ()
    pixel_scales: tuple[float, ...] = ()  # one for each image
    memory_size: int = 0

    def setup(self) -> None:
        # The actor's small last layer starts it off with no preference between actions.
        self.actor = MLP(self.hidden_sizes, self.activation, self.action_size, 0.01)
        self.critic = MLP(self.hidden_sizes, self.activation, 1, 1.0)
        self.vision = [ConvNet(self.conv_channels) for _ in self.pixel_scales]
        self.gru = GRU(self.memory_size, self.activation)
        if not self.discrete:
            shape = (self.action_size,)
            self.log_std = self.param("log_std", nn.initializers.zeros, shape, jnp.float32)

    def __call__(
        self, inputs: Inputs, memory: Array | None = None, ended: Array | None = None
    ) -> Outputs:
        """For `inputs` that are normalised. With `ended` they are sequences, as for `GRU`."""
        features, memory = self._features(inputs, memory, ended)
        known = features if inputs.state is None else jnp.concatenate([features, inputs.state], -1)
        return Outputs(self._distribution(self.actor(features)), self.critic(known)[..., 0], memory)

    def act(self, inputs: Inputs, memory: Array | None) -> tuple[Distribution, Array | None]:
        """Without the critic, and so without the state."""
        features, memory = self._features(inputs, memory, None)
        return self._distribution(self.actor(features)), memory

    def _features(self, inputs: Inputs, memory: Any, ended: Array | None) -> tuple[Array, Any]:
        each = zip(self.vision, self.pixel_scales, inputs.images, strict=True)
        seen = [net(scale * image.astype(jnp.float32)) for net, scale, image in each]
        features = jnp.concatenate([inputs.vector, *seen], axis=-1)
        if not self.memory_size:
            return features, None
        memory = self.gru(features, memory, ended)
        return jnp.concatenate([features, memory], axis=-1), memory

    def _distribution(self, out: Array) -> Distribution:
        if not self.discrete:
            return Gaussian(out, self.log_std)
        return MultiCategorical.from_flat(out, self.counts) if self.counts else Categorical(out)


def to_inputs(space: Any, obs: Any, convolve: bool) -> Inputs:
    """Without `convolve`, images are flattened like everything else."""
    parts = list_parts(space, obs)
    images = tuple(channels_last(part, x) for part, x in parts if convolve and is_image(part))
    rest = [flatten(part, x) for part, x in parts if not (convolve and is_image(part))]
    vector = jnp.concatenate(rest, -1) if rest else jnp.zeros((*images[0].shape[:-3], 0), "float32")
    return Inputs(vector, images)


def to_action(low: Array, high: Array, choice: Array) -> Array:
    """The action for a continuous choice [..., n]. Between finite bounds, those are -1 and 1."""
    choice = choice.reshape((*choice.shape[:-1], *low.shape))
    scaled = jnp.where(jnp.isfinite(high - low), (low + high + (high - low) * choice) / 2, choice)
    return jnp.clip(scaled, low, high)
