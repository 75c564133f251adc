"""Find the settings that a user has given and that cannot change what a run learns."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from jaxwh.core.errors import check_float32
from jaxwh.core.foreign import as_environment
from jaxwh.core.registry import as_plain, warn_unused
from jaxwh.runs.config import RunConfig
from jaxwh.wrappers.reciprocal import has_entry


def check_effects(configs: Sequence[RunConfig], given: Sequence[Mapping[str, Any]]) -> None:
    """Warn of each setting that is not the preset's, and is unused in all of a sweep's `configs`.

    `given` has the changes that made each config. A param that float32 cannot hold is refused.
    """
    choices = {k: x for k, x in configs[0].choices().items() if k in ("algo", "preset")}
    preset = RunConfig.from_preset(configs[0].env_id, changes=choices).flat()
    unused = list(map(_unused, configs))
    changed = {}
    for config, changes in zip(configs, given, strict=True):
        for name, value in changes.items():
            if hasattr(config.made[1], name):
                check_float32(name, value)
            if all(name in each for each in unused) and as_plain(value) != preset.get(name):
                changed[name] = unused[0][name]
        if clash := _hooked(config) & set(config.aids.randomized):
            changed[f"the hook's {min(clash)}"] = (
                "aids.randomize draws it for each training episode"
            )
        for name, count in Counter(config.aids.randomized).items():
            if count > 1:
                warnings.warn(f"aids.randomize gives {name} twice; the last holds", stacklevel=3)
    for name, reason in changed.items():
        warn_unused(name, reason)


def _unused(config: RunConfig) -> dict[str, str]:
    """The reason for each."""
    aids, learner = config.aids, config.trainer()[0]
    rules = {
        "aids.frame_differences": (aids.frame_stack == 1, "aids.frame_stack is 1"),
        "aids.reciprocal": (
            bool(aids.reciprocal) and not has_entry(config.env(), aids.reciprocal),
            f"the observation has no entry {aids.reciprocal!r}",
        ),
        "aids.penalty_anneal": (not aids.penalties, "aids.penalties is empty"),
        "aids.mix_share": (not aids.mix, "aids.mix is empty"),
        "aids.shaping_anneal": (
            aids.shaping_weight == aids.final_shaping_weight,
            "the first and the final shaping weights are equal",
        ),
    }
    return {
        **as_environment(config.env()).unwrapped.unused_settings(),
        **{f"{learner.name}.{name}": why for name, why in learner.unused_settings().items()},
        **{name: reason for name, (applies, reason) in rules.items() if applies},
        **dict.fromkeys(_hooked(config), "the hook sets it in training"),
        **dict.fromkeys(aids.randomized, "aids.randomize draws it for each training episode"),
    }


def _hooked(config: RunConfig) -> set[str]:
    """The params that the run's hook sets."""
    if config.hook is None:
        return set()
    hook, count = config.trainer()[0].hook, config.learner.num_envs
    env = getattr(config.env(), "unwrapped", config.env())

    def first_params(key: jax.Array) -> dict[str, Any]:
        return dict(hook.params(key, hook.init(key, env, count), count))

    return set(jax.eval_shape(first_params, jax.random.key(0)))
