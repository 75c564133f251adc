"""The settings that all the built-in learners' networks have: `hidden_sizes`, `activation`,
`conv_channels` and `normalize_observations`."""

from typing import Any

from jaxwh.core.errors import InputError, check_count, unknown_name
from jaxwh.core.spaces.parts import list_parts
from jaxwh.networks.vision import is_image

ACTIVATIONS = ("tanh", "relu")
NO_MASK = "the env has no action mask"  # why `mask_actions` may have no effect


def check_network_settings(config: Any) -> None:
    """Raise `InputError` for invalid layer widths or an unknown activation."""
    for name in ("hidden_sizes", "conv_channels"):
        if not isinstance(widths := getattr(config, name), tuple):
            raise InputError(f"{name} must be a tuple of widths, not {widths!r}")
        for width in widths:
            check_count(f"each of {name}", width, high=2**14)
    if config.activation not in ACTIVATIONS:
        raise unknown_name("activation", config.activation, ACTIVATIONS)


def unused_network_settings(learner: Any, has_memory: bool = False) -> dict[str, str]:
    """Return the network settings that have no effect, each with the reason."""
    config, encoded = learner.config, learner.encoder is not None
    images = [is_image(part) for (part,) in list_parts(learner.observation_space)]
    convolves = any(images) and config.conv_channels
    has_layers = config.hidden_sizes or has_memory or convolves
    rules = [
        ("conv_channels", not any(images), "no image is observed"),
        ("conv_channels", encoded, "the encoder reads the observation"),
        ("normalize_observations", convolves and all(images), "only images are observed"),
        ("normalize_observations", encoded, "the encoder gets the observation as it is"),
        ("activation", not has_layers, "the network has no hidden layer"),
    ]
    return {name: reason for name, applies, reason in rules if applies}
