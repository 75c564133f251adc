"""Score the greedy policy during training, on the training settings and on held-out ones.

Evaluation reads a copy of the weights and has its own random key, so it never affects training.
"""

import dataclasses
import functools
import json
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from jaxwh.batch.evaluate import evaluate
from jaxwh.config import schema
from jaxwh.config.parse import as_text
from jaxwh.config.resolve import as_recorded
from jaxwh.config.run_config import RunConfig
from jaxwh.core.agents import one_agents_policy, shared_policy
from jaxwh.core.errors import InputError, check_count, unknown_name
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.registry import as_plain, rules_for, variant
from jaxwh.learners.types import TrainState
from jaxwh.runs import record, trust, user_code
from jaxwh.runs.metrics import EVAL, EVAL_STEPS, EVAL_TRAIN, Row, has_held_out, read_metrics
from jaxwh.runs.options import RunOptions
from jaxwh.runs.run import adapted, env_with_settings
from jaxwh.wrappers import unwrap_policy

KEY = "evaluation"  # the key in a `run.json`'s config, and in a sweep's plan

_EPISODES, _EPISODES_ON_HOST = 256, 16


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The evaluation options that a run or a sweep records, and keeps when it is resumed."""

    every_steps: int = 0  # 0 is never
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # the held-out ones

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any] | None) -> "Evaluation":
        """The inverse of `as_dict`. None means no evaluation."""
        if saved is None:
            return cls()
        check_count("every_steps", saved["every_steps"], 0, 2**62)
        return cls(saved["every_steps"], {k: as_plain(x) for k, x in saved["settings"].items()})

    @classmethod
    def of_run(cls, path: Path | None) -> "Evaluation":
        """The evaluation that the run in `path` records, if there is such a run."""
        if not (path and record.has_run(path)):
            return cls()
        saved = record.read_record(path)
        try:
            return cls.from_dict(saved["config"].get(KEY))
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            raise record.unreadable(path / record.RUN_FILE, error) from error

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as they would be after saving to JSON and loading again."""
        return json.loads(json.dumps(vars(self)))

    def remember(self) -> None:
        """Record that these settings were given on this machine, so that resuming trusts them."""
        if self.settings:
            trust.remember(KEY, self.as_dict()["settings"])

    def updated(self, how: RunOptions, env_id: str, file: Path) -> "Evaluation":
        """Return a copy with any values from `how`. The current values were read from `file`."""
        every_steps = self.every_steps if how.eval_every_steps is None else how.eval_every_steps
        if how.eval_set is not None:
            return Evaluation(int(every_steps), _as_recorded(env_id, how.eval_set))
        if self.settings and not trust.is_trusted(KEY, self.as_dict()["settings"]):
            check_received(self.settings.items(), env_id, file, "--eval-set")
        return Evaluation(int(every_steps), self.settings)


class Evaluator:
    """Decides after which updates a run is scored, and scores it.

    Args:
        config: the run's config.
        evaluation: the interval in steps, and the held-out settings.
        every_updates: an interval in updates, or 0.
        held_out: the env and params with the held-out settings, or None if there are none.
    """

    def __init__(
        self, config: RunConfig, evaluation: Evaluation, every_updates: int, held_out: Any
    ) -> None:
        self.evaluation, self._config = evaluation, config
        self._every_updates, self._held_out = every_updates, held_out

    @functools.cached_property
    def _learner(self) -> Any:
        return self._config.for_acting().trainer()[0]

    def scores(self, update: int, state: TrainState) -> Row:
        """Return the scores to add to the metrics of `update`, or {} if no evaluation is due."""
        if not (self._every_updates or self.evaluation.every_steps or self._held_out):
            return {}
        config, learner = self._config, self._learner
        point = evaluation_point(learner, update, self.evaluation.every_steps)
        if self._every_updates:
            due = update % self._every_updates == 0
        else:  # held-out settings without an interval are scored once, at the end
            due = not self.evaluation.every_steps and update == learner.num_updates
        if not (due or point):
            return {}
        policy = unwrap_policy(learner.env, learner.policy(state), config.env())
        row = {EVAL_STEPS: point} if point else {}
        own = adapted(policy, config, *config.made)
        if not self._held_out:
            return row | self._scored(EVAL, *config.made, own)
        env, params = self._held_out
        moved = shared_policy(env, one_agents_policy(adapted(policy, config, env, params)))
        row |= self._scored(EVAL_TRAIN, *config.made, own)
        return row | self._scored(EVAL, env, params, moved)

    def _scored(self, prefix: str, env: Any, params: Any, policy: Any) -> Row:
        """Score a policy on the same episodes each time."""
        episodes = _EPISODES_ON_HOST if steps_on_host(env) else _EPISODES
        env = self._config.with_costs(env)
        scores = evaluate(env, params, policy, jax.random.key(self._config.seed), episodes)
        return {prefix + k: x.item() for k, x in scores.items() if not x.ndim and k != "episodes"}


def evaluation_point(learner: Any, update: int, every_steps: int) -> int | None:
    """Return the multiple of `every_steps` that is evaluated after `update`, or None.

    Each multiple is rounded down to whole updates, as `total_steps` is. No learner has therefore
    trained for more steps than the multiple that it is evaluated at, and every learner is evaluated
    at the multiples up to its total.
    """
    if not every_steps:
        return None
    steps = update * learner.steps_per_update
    point = -(-steps // every_steps) * every_steps
    due = point < steps + learner.steps_per_update and point <= learner.config.total_steps
    return point if due else None


def evaluators(
    configs: Sequence[RunConfig], paths: Sequence[Path | None], how: RunOptions
) -> list[Evaluator]:
    """Make an evaluator for each run. This checks the options, and writes nothing.

    Args:
        configs: the runs' configs.
        paths: the runs' folders. A resumed run keeps its recorded value of any evaluation option
            that `how` leaves out.
        how: the options.

    Raises:
        InputError: if the held-out settings do not fit a run, or differ from those of the held-out
            scores that it has already.
    """
    found, built = [], dict[Any, Any]()
    for config, path in zip(configs, paths, strict=False):  # a stack may be padded
        path = path if how.resume else None
        before = Evaluation.of_run(path)
        now = before.updated(how, config.env_id, Path(path or "", record.RUN_FILE))
        if path:
            _check_same_held_out(config.env_id, path, before, now)
        # The seeds of a sweep share their env, and so their compiled code.
        if (key := (id(config.made), repr(now))) not in built:
            _warn_of_missing_points(config, now.every_steps)
            built[key] = _held_out_env(config, now.settings) if now.settings else None
        found.append(Evaluator(config, now, how.eval_every, built[key]))
    return found


def held_out_defaults(env_id: str, names: Iterable[str]) -> dict[str, Any]:
    """Return the defaults of the settings that `--eval-set` can change, given that it sets `names`.

    `names` can select a variant of the env, as `num_robots` selects the fleet.
    """
    return schema.env_defaults(variant(env_id, names))


def unknown_held_out(name: str, known: Iterable[str]) -> InputError:
    """Return the error for a name in `--eval-set` that is not in `known`."""
    return unknown_name("option or param of the env in --eval-set:", name, known)


def check_received(settings: Iterable[tuple[str, Any]], env_id: str, file: Path, flag: str) -> None:
    """Reject untrusted code and local files in `settings`, as `file` may be someone else's."""
    rules = rules_for(env_id)
    for name, value in settings:
        with trust.guarding_imports(file):
            user_code.import_named(env_id, {name: value})
        paths = rules.referenced_files(name, value) if name in rules.files else [value]
        if value and name in (*rules.files, "init_from") and any(map(os.path.exists, paths)):
            raise trust.Untrusted(
                f"{file} names files, and may come from someone else; give {flag} {name} again"
            )


def _as_recorded(env_id: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Convert objects to names and files to absolute paths, so that any process can use them."""

    def located(name: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return tuple(located(name, x) for x in value)
        if not isinstance(value, str | os.PathLike | None):
            raise InputError(f"a run cannot record this {name} in eval_set; give its path")
        return value and (os.path.abspath(value) if os.path.exists(value) else os.fspath(value))

    known, files = held_out_defaults(env_id, settings), rules_for(env_id).files
    if unknown := [name for name in settings if name not in known]:
        raise unknown_held_out(unknown[0], known)
    return {
        name: located(name, x) if name in files else as_recorded(env_id, name, x)
        for name, x in settings.items()
    }


def _held_out_env(config: RunConfig, settings: Mapping[str, Any]) -> tuple[Any, Any]:
    """The env and params that `jaxwh.load` would open the run in, given these settings."""
    try:
        env, params = env_with_settings(config, settings)
    except InputError as error:
        raise InputError(f"--eval-set: {error}") from error
    if all(config.settings.get(name) == x for name, x in settings.items()):
        warnings.warn(
            f"training also has {_words(settings)}, so --eval-set holds nothing out", stacklevel=2
        )
    return env, params


def _check_same_held_out(env_id: str, path: Path, before: Evaluation, now: Evaluation) -> None:
    """Raise if resuming would mix two sets of held-out settings in one curve. Files may move."""
    named = {k: x for k, x in before.settings.items() if k in rules_for(env_id).files}
    moved = [k for k, x in named.items() if isinstance(x, str) and not os.path.exists(x)]

    def comparable(evaluation: Evaluation) -> dict[str, Any]:
        return {
            name: os.path.basename(x) if name in moved and isinstance(x, str) else x
            for name, x in evaluation.settings.items()
        }

    if comparable(before) != comparable(now) and any(map(has_held_out, read_metrics(path))):
        raise InputError(
            f"cannot resume {path} with another --eval-set: its held-out scores are for "
            f"{_words(before.settings)}; `jaxwh eval --set` scores a run on any other settings"
        )


def _warn_of_missing_points(config: RunConfig, every_steps: int) -> None:
    if every_steps > (total := config.learner.total_steps):
        cause = f"the run has {total:,} steps, so no score will be taken"
    elif every_steps and every_steps < (steps := config.trainer()[0].steps_per_update):
        cause = f"an update of {config.algo} has {steps:,} steps, so some points will be skipped"
    else:
        return
    warnings.warn(f"eval_every_steps is {every_steps:,} and {cause}", stacklevel=2)


def _words(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={as_text(x)}" for name, x in settings.items())
