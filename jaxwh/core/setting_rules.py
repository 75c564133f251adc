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

    # The options that name a file, each with the folder of a run that keeps its copy. The env holds
    # each as an object with `files` (their contents by name) and `sha256`. The first file opens it,
    # unless it names another `entry`.
    files: ClassVar[Mapping[str, str]] = {}
    # The options that hold a user's objects, each with their base class. Runs record their names.
    parts: ClassVar[Mapping[str, type]] = {}
    # For an option, the settings whose defaults it determines.
    determines: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # The params that mean nothing under other options, such as the number of a floor.
    local_params: ClassVar[tuple[str, ...]] = ()
    # The options whose values a policy keeps in another env, even if that has other defaults.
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
        """`changes` to this env's settings, with anything that a new value keeps of the old."""
        return dict(changes)

    def still_applying(
        self, settings: Mapping[str, Any], changes: Mapping[str, Any]
    ) -> dict[str, Any]:
        """This env's `settings`, without any that belong to something which `changes` replaces."""
        return dict(settings)

    def observation_meaning(self, params: Any) -> dict[str, Any]:
        """The settings that change what an observation means without changing its shape."""
        return {}

    def action_meaning(self) -> str:
        """What an action is, if options can make actions of one shape mean different things."""
        return ""

    def observation_adapter(self, trained_on: Any, params: Any, ranges: Mapping[str, Any]) -> Any:
        """A function from this env's observations to those that a policy knows, or None.

        Its `reconciled_settings` names the entries of `observation_meaning` that may then differ.

        Args:
            trained_on: the env that the policy was trained on.
            params: that env's params.
            ranges: the low and high end of each param that was randomized in training.
        """
        return None


def rules_class(env_or_class: Any) -> type[SettingRules]:
    """The rules of an env or env class: those of the nearest class that has a spec with any."""
    spec = nearest_spec("rules", env_or_class)
    return pkgutil.resolve_name(spec.rules) if spec and spec.rules else SettingRules


def rules_of(env: Any) -> SettingRules:
    """The rules of `env`, or of the env inside its wrappers."""
    return rules_class(env)(getattr(env, "unwrapped", env))
