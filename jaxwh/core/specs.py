"""The registry's record of each id, as plain data and `module:Name` strings that need no JAX."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium


@dataclasses.dataclass(frozen=True)
class BaselineSpec:
    """A scripted policy, as `baseline:NAME` names it."""

    names: tuple[str, ...]  # the first is the main name, and the rest are aliases
    policy: str  # a function `(env, params) -> policy`
    reads_state: bool = False  # if true, the policy runs in `WithState`
    # A function that returns the env with the sensors that this policy needs.
    env: str | None = None


@dataclasses.dataclass(frozen=True)
class EnvSpec:
    """Everything that is registered for an environment id.

    A subclass of the id's env inherits its preset, painter and measures, unless it has its own.
    """

    id: str
    entry_point: str | Callable[..., Any] | None = None  # None for a third-party id
    preset: Mapping[str, Any] | None = None  # settings, by the names that `--set` takes
    # Extra settings that apply when an option is given, by the option's name.
    preset_with: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    painter: str | None = None  # a `Painter` class
    measures: str | None = None  # a function with the arguments and result of `jaxwh.assess`
    # For Gymnasium's spec. If the limit is set here, `gymnasium.make` applies it as it does for its
    # own envs, and `max_episode_steps=` can lengthen it. Otherwise the limit stays inside the env.
    max_episode_steps: int | None = None
    reward_threshold: float | None = None
    baselines: tuple[BaselineSpec, ...] | None = None
    # Maps an option that this env lacks to the id of an env that has it. Setting that option opens
    # this env's policies in the other env.
    variants: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Extra settings for a built-in learner and its subclasses, by the learner's short name.
    preset_for: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    rules: str | None = None  # a subclass of `SettingRules`

    def builds(self, cls: type) -> bool:
        """Return whether this spec's entry point is the class `cls`."""
        return self.entry_point in (cls, f"{cls.__module__}:{cls.__qualname__}")


SPECS: dict[str, EnvSpec] = {}


def nearest_spec(field: str, env: Any, env_id: str = "") -> EnvSpec | None:
    """Find the spec to take one field from.

    Args:
        field: the name of a field of `EnvSpec`.
        env: an env or its class.
        env_id: its id, if that is known.

    Returns:
        The first spec that sets the field, or None. The specs of the id and of the env's `suite`
        come first, and then those of the env's class and its base classes, nearest first.
    """
    source, _, name = env_id.partition(":")  # `module:ID` names an id that the module registers
    suite = getattr(getattr(env, "unwrapped", env), "suite", None)
    ids = name if source not in ("gymnax", suite) and name in SPECS else env_id, suite
    having = [spec for spec in SPECS.values() if getattr(spec, field) is not None]
    kind = env if isinstance(env, type) else type(getattr(env, "unwrapped", env))
    found = [spec for spec in having if spec.id in ids]
    found += [spec for cls in kind.__mro__ for spec in having if spec.builds(cls)]
    return found[0] if found else None


def register_with_gymnasium(spec: EnvSpec) -> None:
    """Register the id with Gymnasium too, as `jaxwh/<id>`."""
    if f"jaxwh/{spec.id}" in gymnasium.registry:
        return
    # An id that Gymnasium's grammar forbids, such as one with a space, is still an id of jaxwh's.
    with contextlib.suppress(gymnasium.error.Error):
        gymnasium.register(
            f"jaxwh/{spec.id}",
            entry_point="jaxwh.adapters.entry_points:make",
            vector_entry_point="jaxwh.adapters.entry_points:make_vec",
            max_episode_steps=spec.max_episode_steps,
            reward_threshold=spec.reward_threshold,
            kwargs={"env_id": spec.id},
        )
