"""What run folders and commands need to know about an environment's settings.

An `EnvSpec` names a subclass of `SettingRules`. Most environments need none.
"""

import dataclasses
import pkgutil
from collections.abc import Mapping
from typing import Any, ClassVar

from jaxwh.core.specs import nearest_spec


@dataclasses.dataclass(frozen=True)
class SettingRules:
    """The rules for one environment. By default, every setting is independent of the others.

    Args:
        env: the environment, without wrappers.
    """

    env: Any

    # Maps each option that names a file to the subfolder of a run that stores a copy. The env holds
    # such an option as an object with `files` (contents by file name) and `sha256`. The copy is
    # loaded from the first of `files`, or from the object's `entry` if it has that attribute.
    files: ClassVar[Mapping[str, str]] = {}
    # Maps each option that holds a user's objects to their base class. A run records them as text.
    parts: ClassVar[Mapping[str, type]] = {}
    # Maps an option to the settings whose defaults it determines.
    determines: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # The params whose values do not carry over to other options, such as the index of a floor.
    local_params: ClassVar[tuple[str, ...]] = ()
    # The options whose values follow a policy to another env, even if that env's defaults differ.
    policy_options: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def referenced_files(cls, option: str, path: str) -> list[Any]:
        """Every path that would be read if one of the `files` options were set to `path`."""
        return [path]

    def input_files(self) -> tuple[bytes, ...]:
        """The contents of the files that the env was made from, which no output may replace."""
        inputs = (getattr(self.env, name) for name in self.files)
        return tuple(x for each in inputs if each is not None for x in each.files.values())

    def implied_options(self) -> dict[str, Any]:
        """The values that options with a default of None take, given the other options."""
        return {}

    def unused(self) -> dict[str, str]:
        """The options and params that have no effect in this env, each with the reason."""
        return {}

    def completed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Return `changes`, extended with anything that new values inherit from the old ones."""
        return dict(changes)

    def still_applying(
        self, settings: Mapping[str, Any], changes: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the `settings` that still apply after `changes`.

        A setting is dropped if it belongs to something that `changes` replaces, such as a map.
        """
        return dict(settings)

    def observation_meaning(self, params: Any) -> dict[str, Any]:
        """The settings that change what an observation means without changing its shape."""
        return {}

    def action_meaning(self) -> str:
        """Return what an action means, if options can change that without changing its shape."""
        return ""

    def observation_adapter(self, trained_on: Any, params: Any, ranges: Mapping[str, Any]) -> Any:
        """Return a function that converts this env's observations for a trained policy, or None.

        The function's `reconciled_settings` names the entries of `observation_meaning` that may
        then differ between the two envs.

        Args:
            trained_on: the env that the policy was trained on.
            params: that env's params.
            ranges: the low and high end of each param that was randomized in training.
        """
        return None


def rules_class(env_or_class: Any) -> type[SettingRules]:
    """Return an env's or a class's rules, from the nearest base class whose spec names some."""
    spec = nearest_spec("rules", env_or_class)
    return pkgutil.resolve_name(spec.rules) if spec and spec.rules else SettingRules


def rules_of(env: Any) -> SettingRules:
    """The rules of `env`, or of the env inside its wrappers."""
    return rules_class(env)(getattr(env, "unwrapped", env))
