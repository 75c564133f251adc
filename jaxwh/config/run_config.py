"""The resolved settings of a run, and the env and learner that they describe."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import flax.linen as nn

from jaxwh.config.aids import Aids
from jaxwh.config.sources import RUN, is_chosen
from jaxwh.core import naming
from jaxwh.core.errors import InputError, check_count, unknown_name
from jaxwh.core.registry import as_plain, build, option_defaults, rules_for
from jaxwh.core.setting_rules import rules_of
from jaxwh.learners import DEFAULT_ALGO, find_learner
from jaxwh.learners.base import Learner
from jaxwh.learners.hooks import Hook
from jaxwh.wrappers.costs import reporting_costs

MAX_SEED = 2**32 - 1  # with 64-bit mode off, larger seeds would collide

# The settings that choose a run's algorithm, preset, user code and initial weights, with their help
# texts. Each also has its own flag.
CHOICES = {
    "algo": "ppo, ppo-lagrangian, sac, dqn, pqn, or module:Name for a learner of your own",
    "preset": "the id whose preset to use, or none; by default the env's, or its base class's",
    "encoder": "a flax module from an observation to features, as module:Name",
    "hook": "a jaxwh.Hook to run between updates, as module:Name",
    "init_from": "a run whose weights, normalizers and settings to start from",
}
PARTS = {"encoder": nn.Module, "hook": Hook}  # the user's objects, with their base classes


class Origin(NamedTuple):
    """The checkpoint that a run's first weights came from."""

    path: str  # the path that the user gave, made absolute
    updates: int
    weights_sha256: str
    steps: int = 0  # simulator steps of training, including all earlier runs; 0 if unknown
    # The weights that were not copied, because the user set their initial values.
    reinitialized: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class RunConfig:
    """Everything that decides what a run learns. `jaxwh.config.resolve.resolve` makes one."""

    env_id: str
    settings: Mapping[str, Any]  # all options and params, in case their defaults change later
    learner: Any  # an instance of the learner's `Config`
    aids: Aids
    seed: int
    algo: str = DEFAULT_ALGO
    preset: str | None = None  # the id whose preset was asked for, if not the env's own
    encoder: str | None = None  # as `module:Name(field=value, ...)`
    hook: str | None = None
    init_from: Origin | None = None
    extended_from: tuple[int, ...] = ()  # the run's `total_steps` before each extension
    # The source of each setting in `flat()`. A run from before format 10 has few entries or none.
    sources: Mapping[str, str] = dataclasses.field(default_factory=dict, compare=False)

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
            **{name: data[name] for name in ("algo", "preset", *PARTS) if name in data},
            init_from=origin and Origin(**{name: as_plain(x) for name, x in origin.items()}),
            extended_from=tuple(data.get("extended_from", ())),
            sources={name: str(x) for name, x in data.get("sources", {}).items()},
        )

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0, MAX_SEED)
        self.learner.check()

    def __repr__(self) -> str:
        return f"<{self.algo} on {self.env_id}, seed {self.seed}; flat() has the settings>"

    @property
    def learner_name(self) -> str:
        """The prefix of the learner's settings, such as `ppo`."""
        return find_learner(self.algo).name

    def as_dict(self) -> dict[str, Any]:
        """Return the config in the form of `run.json`, but with the env's original file paths."""
        return {
            "env_id": self.env_id,
            "settings": dict(self.settings),
            "algo": self.algo,
            self.learner_name: learner_settings(self.learner),
            "aids": dataclasses.asdict(self.aids),
            "seed": self.seed,
            **{name: getattr(self, name) for name in ("preset", *PARTS)},
            "init_from": self.init_from and self.init_from._asdict(),
            "extended_from": self.extended_from,
            "sources": dict(self.sources),
        }

    def choices(self) -> dict[str, Any]:
        """Return the values of `CHOICES`, except for names that are also settings of the env."""
        values = {name: getattr(self, name) for name in CHOICES}
        values["init_from"] = self.init_from and self.init_from.path
        return {name: x for name, x in values.items() if name not in self.settings}

    def with_costs(self, env: Any) -> Any:
        """Return `env` for evaluation, wrapped to report costs if the run logs or limits any."""
        wanted = self.aids.log_costs or getattr(self.learner, "cost_limits", None)
        return reporting_costs(env) if wanted else env

    def flat(self) -> dict[str, Any]:
        """Every setting's value, by the name that `--set` takes."""
        groups = {"": {**self.settings, **self.choices()}, "aids.": vars(self.aids)}
        groups[f"{self.learner_name}."] = learner_settings(self.learner)
        for name in PARTS:
            groups[f"{name}."] = naming.literal_fields(getattr(self, name) or "None")
        return {prefix + name: x for prefix, group in groups.items() for name, x in group.items()}

    def replace(self, **fields: Any) -> Self:
        """Return a copy with new values for any fields except `env_id` and `settings`.

        The copy shares the env object, because gymnax's envs are compared by identity.
        """
        copy = dataclasses.replace(self, **fields)
        vars(copy)["made"] = self.made
        return copy

    def extended_to(self, total_steps: int) -> Self:
        """Return the config that continues this run, once it has finished, to `total_steps`."""
        earlier = *self.extended_from, self.learner.total_steps
        learner = self.learner.replace(total_steps=total_steps)
        return self.replace(learner=learner, extended_from=earlier)

    def stages(self) -> list[Self]:
        """Return the config from before each extension, followed by the current one."""
        return [
            self.replace(
                learner=self.learner.replace(total_steps=total),
                extended_from=self.extended_from[:count],
            )
            for count, total in enumerate(self.extended_from)
        ] + [self]

    @functools.cached_property
    def made(self) -> tuple[Any, Any]:
        """The env without training wrappers, and its params."""
        return build(self.env_id, self.settings)

    def env(self) -> Any:
        """The env without training wrappers."""
        return self.made[0]

    @property
    def files(self) -> dict[str, Any]:
        """The input files that the env has loaded, by the names of their settings."""
        names = [
            name for name in rules_for(self.env_id).files if self.settings.get(name) is not None
        ]
        return {name: getattr(self.env(), name) for name in names}

    def trainer(self, devices: Any = None) -> tuple[Learner, Any]:
        """Return the learner, whose env has the training wrappers, and the env's params.

        Args:
            devices: the devices to shard the environments over.
        """
        env, params = self.made
        # Use the first stage's length, so that extending a run does not stretch its annealing.
        env = self.aids.wrap(env, self.stages()[0].learner, self.mixed_env)
        kind = find_learner(self.algo)
        return kind(env, self.learner, devices, encoder=self.encoder, hook=self.hook), params

    def for_acting(self) -> Self:
        """Return a copy without the training-only parts, which may be unavailable or slow."""
        aids = dataclasses.replace(self.aids, mix={}, random_robots=False)
        return self.replace(hook=None, aids=aids)

    @functools.cached_property
    def mixed_env(self) -> Any:
        """The env with the options in `aids.mix`, or None if there are none."""
        if not (options := self.aids.mix):
            return None
        if unknown := sorted(options.keys() - (known := option_defaults(self.env_id)).keys()):
            raise unknown_name("option in aids.mix", unknown[0], known)
        rules = rules_of(self.env())
        if files := sorted(options.keys() & rules.files.keys()):
            raise InputError(
                f"a run keeps no copy of a {files[0]} in aids.mix; set that file on the env "
                "itself, and put the alternative in aids.mix"
            )
        follow = [k for k in rules.implied_options() if not is_chosen(self.sources.get(k, RUN))]
        kept = rules.still_applying(self.settings, options)
        settings = {name: x for name, x in kept.items() if name not in follow}
        return build(self.env_id, {**settings, **options})[0]


def learner_settings(config: Any) -> dict[str, Any]:
    """Return the fields of a learner's config that a run records: `recordable` ones and limits."""
    names = set(recordable(vars(config)))
    if isinstance(getattr(config, "cost_limits", None), Mapping):
        names.add("cost_limits")
    return {name: x for name, x in vars(config).items() if name in names}


def recordable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that JSON can hold. Any other, such as a function, keeps its default."""

    def plain(value: Any) -> bool:
        if type(value) is tuple:
            return all(map(plain, value))
        return value is None or type(value) in (bool, int, float, str)

    return {name: value for name, value in settings.items() if plain(value)}
