"""Everything that decides what a run learns."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

import jax

from jaxwh.core.errors import check_count, unknown_setting
from jaxwh.core.registry import as_plain, build, default_settings
from jaxwh.ppo.config import PPOConfig
from jaxwh.ppo.trainer import PPO
from jaxwh.runs.aids import Aids
from jaxwh.runs.floors import has_map
from jaxwh.runs.presets import on_a_map, preset

MAX_SEED = 2**32 - 1  # with 64-bit mode off, larger seeds would collide


@dataclasses.dataclass(frozen=True)
class RunConfig:
    env_id: str
    settings: Mapping[str, Any]  # every option and param, so that a later default changes nothing
    ppo: PPOConfig
    aids: Aids
    seed: int

    @classmethod
    def from_preset(
        cls, env_id: str, seed: int = 0, changes: Mapping[str, Any] | None = None
    ) -> Self:
        """With `changes`, as for `with_changes`."""
        settings = _recordable(default_settings(env_id))
        sized = not {"ppo.num_envs", "ppo.total_steps"}.isdisjoint(changes or ())  # by the user
        config = cls(
            env_id, settings, *preset(env_id, "cpu" if sized else jax.default_backend()), seed
        )
        if changes and has_map(env_id, changes):
            changes = {**on_a_map(config.ppo), **changes}
        return config.with_changes(changes) if changes else config

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        ppo, aids = PPOConfig(**data["ppo"]), Aids(**data["aids"])
        settings = {name: as_plain(x) for name, x in data["settings"].items()}
        return cls(data["env_id"], settings, ppo, aids, data["seed"])

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0, MAX_SEED)
        self.ppo.check()

    def flat(self) -> dict[str, Any]:
        """Every setting by the name that `--set` knows it by."""
        groups = {"": self.settings, "aids.": vars(self.aids), "ppo.": vars(self.ppo)}
        return {prefix + name: x for prefix, group in groups.items() for name, x in group.items()}

    def with_changes(self, changes: Mapping[str, Any]) -> Self:
        """A copy with some of `flat()` replaced."""
        # With any that are newer than the run that this config was read from.
        defaults = default_settings(self.env_id, **self.settings)
        known = _recordable(defaults) | self.flat()
        groups: dict[str, dict[str, Any]] = {"ppo": {}, "aids": {}, "": {}}
        for name, value in changes.items():
            if name not in known:
                raise unknown_setting(name, known)
            group, _, field = name.rpartition(".")
            groups[group][field] = as_plain(value)
        # What was left at its default follows the options: more arms need more probabilities.
        chosen = {name: x for name, x in self.settings.items() if x != defaults[name]} | groups[""]
        return dataclasses.replace(
            self,
            settings=_recordable(default_settings(self.env_id, **chosen)) | chosen,
            ppo=self.ppo.replace(**groups["ppo"]),
            aids=dataclasses.replace(self.aids, **groups["aids"]),
        )

    def with_seed(self, seed: int) -> Self:
        """A copy that has the very same env, as one of gymnax's is equal only to itself."""
        copy = dataclasses.replace(self, seed=as_plain(seed))
        vars(copy)["made"] = self.made
        return copy

    @functools.cached_property
    def made(self) -> tuple[Any, Any]:
        """The bare env and its params."""
        return build(self.env_id, self.settings)

    def env(self) -> Any:
        return self.made[0]

    def trainer(self, devices: Any = None) -> tuple[PPO, Any]:
        """PPO on the env under its aids, and the env's params."""
        env, params = self.made
        return PPO(self.aids.wrap(env, self.ppo), self.ppo, devices), params


def _recordable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those that JSON gives back as they were. Any other, such as a function, keeps its default."""

    def plain(value: Any) -> bool:
        if type(value) is tuple:
            return all(map(plain, value))
        return value is None or type(value) in (bool, int, float, str)

    return {name: value for name, value in settings.items() if plain(value)}
