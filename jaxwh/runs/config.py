"""Everything that decides what a run learns."""

import dataclasses
import functools
import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax

from jaxwh.core import naming
from jaxwh.core.agents import agent_shape
from jaxwh.core.errors import InputError, check_count, unknown_name, unknown_setting
from jaxwh.core.foreign import as_environment
from jaxwh.core.registry import as_plain, build, constructor, default_settings, option_defaults
from jaxwh.learners import DEFAULT_ALGO, algo_name, find_learner
from jaxwh.learners.base import Learner
from jaxwh.learners.hooks import Hook
from jaxwh.runs.aids import Aids
from jaxwh.runs.presets import preset_settings

MAX_SEED = 2**32 - 1  # with 64-bit mode off, larger seeds would collide

# The settings that choose a run's code and its start, each of which has a flag of its own too.
CHOICES = "algo", "preset", "encoder", "hook", "init_from"

_PARTS = {"encoder": nn.Module, "hook": Hook}


class Origin(NamedTuple):
    """The checkpoint that a run's first weights came from."""

    path: str  # as it was given, but absolute
    updates: int
    weights_sha256: str


@dataclasses.dataclass(frozen=True)
class RunConfig:
    """The learner's settings can also be read under its name, as in `config.ppo`."""

    env_id: str
    settings: Mapping[str, Any]  # every option and param, so that a later default changes nothing
    learner: Any  # an instance of the learner's `Config`
    aids: Aids
    seed: int
    algo: str = DEFAULT_ALGO
    preset: str | None = None  # the id whose preset was asked for, if not the env's own
    encoder: str | None = None  # as `module:Name(field=value, ...)`
    hook: str | None = None
    init_from: Origin | None = None
    extended_from: tuple[int, ...] = ()  # each `total_steps` that it had finished before

    @classmethod
    def from_preset(
        cls, env_id: str, seed: int = 0, changes: Mapping[str, Any] | None = None
    ) -> Self:
        """With `changes`, as for `with_changes`. Among them, `algo` and `preset` choose."""
        changes, defaults = dict(changes or {}), default_settings(env_id)
        chosen = {k: changes.pop(k, None) for k in ("algo", "preset") if k not in defaults}
        algo, preset = algo_name(chosen.get("algo") or DEFAULT_ALGO), chosen.get("preset")
        kind = find_learner(algo)
        plain = cls(env_id, _recordable(defaults), kind.Config(), Aids(), seed, algo, preset)
        tuned = preset_settings(plain.env(), env_id, kind, preset, changes, jax.default_backend())
        # Not another learner's settings nor, from another env's preset, that env's own.
        groups = {kind.name, "aids", *_PARTS, *([""] if preset in (None, env_id) else [])}
        known = plain.flat()
        ours = {k: x for k, x in tuned.items() if k in known or k.rpartition(".")[0] in groups}
        config = plain.with_changes(ours | changes)
        rescaled = agent_shape(plain.env()) and f"{kind.name}.num_envs" not in changes
        return config.with_as_many_agents_as(plain.env()) if rescaled else config

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The inverse of `as_dict`."""
        kind, origin = find_learner(data.get("algo", DEFAULT_ALGO)), data.get("init_from")
        return cls(
            data["env_id"],
            {name: as_plain(x) for name, x in data["settings"].items()},
            kind.Config(**{name: as_plain(x) for name, x in data[kind.name].items()}),
            Aids(**data["aids"]),
            data["seed"],
            **{name: data[name] for name in ("algo", "preset", *_PARTS) if name in data},
            init_from=origin and Origin(**origin),
            extended_from=tuple(data.get("extended_from", ())),
        )

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0, MAX_SEED)
        self.learner.check()

    def __getattr__(self, name: str) -> Any:
        if "algo" in vars(self) and not name.startswith("_") and name == self.learner_name:
            return self.learner
        raise AttributeError(f"a RunConfig has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"<{self.algo} on {self.env_id}, seed {self.seed}; flat() has the settings>"

    @property
    def learner_name(self) -> str:
        """What its settings begin with."""
        return find_learner(self.algo).name

    def as_dict(self) -> dict[str, Any]:
        """As `run.json` has it, but with the env's files as they were given."""
        return {
            "env_id": self.env_id,
            "settings": dict(self.settings),
            "algo": self.algo,
            self.learner_name: _recordable(vars(self.learner)),
            "aids": dataclasses.asdict(self.aids),
            "seed": self.seed,
            **{name: getattr(self, name) for name in ("preset", *_PARTS)},
            "init_from": self.init_from and self.init_from._asdict(),
            "extended_from": self.extended_from,
        }

    def choices(self) -> dict[str, Any]:
        """The values of `CHOICES`. An env that has a setting of such a name keeps it."""
        values = {name: getattr(self, name) for name in CHOICES}
        values["init_from"] = self.init_from and self.init_from.path
        return {name: x for name, x in values.items() if name not in self.settings}

    def flat(self) -> dict[str, Any]:
        """Every setting by the name that `--set` knows it by."""
        groups = {"": {**self.settings, **self.choices()}, "aids.": vars(self.aids)}
        groups[f"{self.learner_name}."] = _recordable(vars(self.learner))
        for name in _PARTS:
            groups[f"{name}."] = naming.literal_fields(getattr(self, name) or "None")
        return {prefix + name: x for prefix, group in groups.items() for name, x in group.items()}

    def as_changes(self) -> dict[str, Any]:
        """What `from_preset` takes to give this config, less defaults that follow other options."""
        usual = getattr(self.env(), "default_options", {})
        return {
            name: value
            for name, value in self.flat().items()
            if not (name in usual and value == usual[name])
            and not name.startswith(tuple(f"{part}." for part in _PARTS))
        }

    def with_changes(self, changes: Mapping[str, Any]) -> Self:
        """A copy with some of `flat()` replaced, `algo` and `init_from` aside."""
        changes = dict(changes)
        config = self._with_choices({k: changes.pop(k) for k in self.choices() if k in changes})
        # With any that are newer than the run that this config was read from.
        defaults = default_settings(self.env_id, **self.settings)
        part_options = getattr(constructor(self.env_id), "part_options", {})
        known = _recordable(defaults) | dict.fromkeys(part_options) | config.flat()
        groups: dict[str, dict[str, Any]] = {
            k: {} for k in ("", "aids", self.learner_name, *_PARTS)
        }
        for name, value in changes.items():
            if name not in known:
                raise unknown_setting(name, known)
            value = as_recorded(self.env_id, name, value) if name in part_options else value
            group, _, field = name.rpartition(".")
            groups[group][field] = self._checked(name, as_plain(value))
        for name, base in _PARTS.items():
            if groups[name]:
                part = naming.as_object(getattr(config, name), base, name)
                config = config._with_choices({name: dataclasses.replace(part, **groups[name])})
        # What was left at its default follows the options: more arms need more probabilities.
        chosen = {name: x for name, x in self.settings.items() if x != defaults[name]} | groups[""]
        return dataclasses.replace(
            config,
            settings=_recordable(default_settings(self.env_id, **chosen)) | chosen,
            learner=self.learner.replace(**groups[self.learner_name]),
            aids=dataclasses.replace(self.aids, **groups["aids"]),
        )

    def with_as_many_agents_as(self, env: Any) -> Self:
        """With a `num_envs` that was meant for `env` scaled to about as many agents in all."""
        ratio = math.prod(agent_shape(env)) / math.prod(agent_shape(self.env()))
        count = max(round(2.0 ** round(math.log2(ratio)) * self.learner.num_envs), 1)
        return dataclasses.replace(self, learner=self.learner.replace(num_envs=count))

    def with_seed(self, seed: int) -> Self:
        """A copy that has the very same env, as one of gymnax's is equal only to itself."""
        copy = dataclasses.replace(self, seed=as_plain(seed))
        vars(copy)["made"] = self.made
        return copy

    def extended_to(self, total_steps: int) -> Self:
        """The config with which a finished run of this one goes on."""
        earlier = *self.extended_from, self.learner.total_steps
        learner = self.learner.replace(total_steps=total_steps)
        return dataclasses.replace(self, learner=learner, extended_from=earlier)

    def stages(self) -> list[Self]:
        """The config as it was before each extension, and then as it is."""
        return [
            dataclasses.replace(
                self,
                learner=self.learner.replace(total_steps=total),
                extended_from=self.extended_from[:count],
            )
            for count, total in enumerate(self.extended_from)
        ] + [self]

    @functools.cached_property
    def made(self) -> tuple[Any, Any]:
        """The bare env and its params."""
        return build(self.env_id, self.settings)

    def env(self) -> Any:
        return self.made[0]

    @property
    def files(self) -> dict[str, Any]:
        """The env's input files as it has read them, by the names of their settings."""
        names = [name for name in self.file_options if self.settings.get(name) is not None]
        return {name: getattr(self.env(), name) for name in names}

    @property
    def file_options(self) -> Mapping[str, str]:
        return getattr(constructor(self.env_id), "file_options", {})

    def trainer(self, devices: Any = None) -> tuple[Learner, Any]:
        """The learner on the env under its aids, and the env's params."""
        env, params = self.made
        # An extension leaves shaping as it was.
        env = self.aids.wrap(env, self.stages()[0].learner, self._mixed_env)
        kind = find_learner(self.algo)
        return kind(env, self.learner, devices, encoder=self.encoder, hook=self.hook), params

    def for_acting(self) -> Self:
        """Without what only training needs, which may be missing here or slow to build."""
        plain = dataclasses.replace(self, hook=None, aids=dataclasses.replace(self.aids, mix=""))
        vars(plain)["made"] = self.made
        return plain

    @functools.cached_property
    def _mixed_env(self) -> Any:
        if not (options := self.aids.mixed_options):
            return None
        if unknown := sorted(options.keys() - (known := option_defaults(self.env_id)).keys()):
            raise unknown_name("option in aids.mix", unknown[0], known)
        if files := sorted(options.keys() & self.file_options.keys()):
            raise InputError(
                f"a run keeps no copy of a {files[0]} in aids.mix; make that the env's own, and "
                "mix in the other"
            )
        settings = as_environment(self.env()).changed_settings(self.settings, options)
        return build(self.env_id, settings)[0]

    def _with_choices(self, given: Mapping[str, Any]) -> Self:
        if (algo := algo_name(given.get("algo") or self.algo)) != self.algo:
            raise InputError(f"this run's algo is {self.algo}, and cannot become {algo}")
        parts = {k: naming.as_object(given[k], base, k) for k, base in _PARTS.items() if k in given}
        texts: Any = {k: naming.as_text(x, _PARTS[k], k) for k, x in parts.items()}
        return dataclasses.replace(self, preset=given.get("preset", self.preset), **texts)

    def _checked(self, name: str, value: Any) -> Any:
        try:
            json.dumps(None if name in self.file_options else value)
        except (TypeError, ValueError):
            raise InputError(
                f"a run cannot record {name}, which is a {type(value).__name__}; give numbers, "
                "text or tuples, or make that value the default in a subclass"
            ) from None
        return value


def as_recorded(env_id: str, name: str, value: Any) -> Any:
    """A setting's value, with a user's objects as text."""
    bases = {k: x for k, x in _PARTS.items() if k not in default_settings(env_id)}
    bases |= getattr(constructor(env_id), "part_options", {})
    return naming.as_text(value, bases[name], name) if name in bases else value


def _recordable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those that JSON gives back as they were. Any other, such as a function, keeps its default."""

    def plain(value: Any) -> bool:
        if type(value) is tuple:
            return all(map(plain, value))
        return value is None or type(value) in (bool, int, float, str)

    return {name: value for name, value in settings.items() if plain(value)}
