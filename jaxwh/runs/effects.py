"""Find the settings that a user has given and that cannot change what a run learns."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from jaxwh.core.errors import check_float32
from jaxwh.core.foreign import as_environment
from jaxwh.core.registry import as_plain, warn_unused
from jaxwh.core.spaces.parts import choice_counts, list_parts
from jaxwh.ppo.vision import is_image
from jaxwh.runs.config import RunConfig


def check_effects(configs: Sequence[RunConfig], given: Sequence[Mapping[str, Any]]) -> None:
    """Warn of each setting that is not the preset's, and is unused in all of a sweep's `configs`.

    `given` has the changes that made each config. A param that float32 cannot hold is refused.
    """
    preset, unused = RunConfig.from_preset(configs[0].env_id).flat(), list(map(_unused, configs))
    changed = {}
    for config, changes in zip(configs, given, strict=True):
        for name, value in changes.items():
            if hasattr(config.made[1], name):
                check_float32(name, value)
            if all(name in each for each in unused) and as_plain(value) != preset[name]:
                changed[name] = unused[0][name]
        for name, count in Counter(config.aids.randomized).items():
            if count > 1:
                warnings.warn(f"aids.randomize gives {name} twice; the last holds", stacklevel=3)
    for name, reason in changed.items():
        warn_unused(name, reason)


def _unused(config: RunConfig) -> dict[str, str]:
    """The reason for each."""
    ppo, aids, (env, params) = config.ppo, config.aids, config.made
    env = aids.wrap(as_environment(env), ppo)
    discrete = all(choice_counts(x) is not None for (x,) in list_parts(env.action_space(params)))
    images = [is_image(part) for (part,) in list_parts(env.observation_space(params))]
    convolves = any(images) and ppo.conv_channels
    rules = {
        "ppo.initial_std": (discrete, "the actions are discrete"),
        "ppo.conv_channels": (not any(images), "no image is observed"),
        "ppo.normalize_observations": (convolves and all(images), "only images are observed"),
        "ppo.activation": (
            not (ppo.hidden_sizes or ppo.memory_size or convolves),
            "the network has no hidden layer",
        ),
        "ppo.entropy_decay": (not ppo.entropy_coef, "ppo.entropy_coef is 0"),
        "ppo.gae_lambda": (not ppo.gamma, "ppo.gamma is 0"),
        "aids.frame_differences": (aids.frame_stack == 1, "aids.frame_stack is 1"),
        "aids.shaping_anneal": (
            aids.shaping_weight == aids.final_shaping_weight,
            "the first and the final shaping weights are equal",
        ),
    }
    return {
        **env.unwrapped.unused_settings(),
        **{name: reason for name, (applies, reason) in rules.items() if applies},
        **dict.fromkeys(aids.randomized, "aids.randomize draws it for each training episode"),
    }
