"""Compare the methods in some sweeps across all their envs."""

import dataclasses
import itertools
import json
import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxwh.core.errors import InputError
from jaxwh.reports import aggregates, study_files
from jaxwh.reports.intervals import Estimate
from jaxwh.reports.references import Given, Reference, given_references, measured_reference
from jaxwh.reports.trials import HELD_OUT, Methods, Trial, group_methods
from jaxwh.runs.trust import trusting

MAX_METHODS = 64

_ALL_PAIRS = 5
_THRESHOLDS = 101  # the number of evenly spaced thresholds in a performance profile
_MOST_STEPS = 500  # up to this many runs, each one's score is a threshold too


@dataclasses.dataclass(frozen=True, repr=False)
class StudyComparison:
    """The result of `jaxwh.compare_sweeps`. Every dict except `references` is keyed by method.

    Attributes:
        envs: the envs' ids, in the order of the scores' columns.
        score: the score that is compared, `mean_return` or `held_out_mean_return`.
        references: for each env, the returns `low` and `high` that are normalised to 0 and 1.
        trials: each method's runs on each env, in the order of their seeds.
        scores: the runs' returns [seeds, envs], with NaN for a run that failed.
        normalized_scores: the same after normalisation [seeds, envs].
        estimates: `iqm`, `median`, `mean` and `optimality_gap`, each as `(value, low, high)`.
        thresholds: the normalised scores [points] at which the profiles are given.
        profiles: the fraction of runs above each threshold, and its interval [3, points].
        improvement: for each other method, the probability of improvement over it, as
            `(value, low, high)`.
    """

    envs: list[str]
    score: str
    references: dict[str, Reference]
    trials: Methods
    scores: dict[str, np.ndarray]
    normalized_scores: dict[str, np.ndarray]
    estimates: dict[str, dict[str, Estimate]]
    thresholds: np.ndarray
    profiles: dict[str, np.ndarray]
    improvement: dict[str, dict[str, Estimate]]

    def __repr__(self) -> str:
        return f"<{', '.join(self.scores)} on {', '.join(self.envs)}>"

    def ranking(self) -> list[str]:
        """Return the methods' names, from the highest interquartile mean to the lowest."""
        return sorted(self.estimates, key=lambda name: -self.estimates[name]["iqm"].value)

    def pairs(self) -> list[tuple[str, str]]:
        """Return the pairs of methods to show.

        With up to five methods, these are all the pairs. Otherwise they pair the best method with
        each of the others.
        """
        ranking = self.ranking()
        pairs = list(itertools.combinations(ranking, 2))
        return pairs if len(ranking) <= _ALL_PAIRS else pairs[: len(ranking) - 1]

    def as_dict(self) -> dict[str, Any]:
        """Return the object that `jaxwh compare --json` prints, with None for NaN.

        It has `envs`, `score`, `normalization`, `profile_thresholds` and `methods`. Each method has
        `seeds`, `scores` and `normalized_scores` as [seeds, envs], its `total_steps` on each env,
        and each statistic with its interval as `NAME_interval`.
        """

        def method(name: str) -> dict[str, Any]:
            runs, (fraction, *ends) = self.trials[name], self.profiles[name]
            return {
                "seeds": np.transpose([[x.seed for x in runs[env]] for env in self.envs]).tolist(),
                "total_steps": [runs[env][0].total_steps for env in self.envs],
                "scores": self.scores[name].tolist(),
                "normalized_scores": self.normalized_scores[name].tolist(),
                **_with_intervals(self.estimates[name]),
                "performance_profile": fraction.tolist(),
                "performance_profile_interval": np.transpose(ends).tolist(),
                "probability_of_improvement": {k: x[0] for k, x in self.improvement[name].items()},
                "probability_of_improvement_interval": {
                    other: x[1:] for other, x in self.improvement[name].items()
                },
            }

        result = {
            "envs": self.envs,
            "score": self.score,
            "normalization": {
                "formula": "(score - low) / (high - low)",
                "references": {env: x._asdict() for env, x in self.references.items()},
            },
            "profile_thresholds": self.thresholds.tolist(),
            "methods": {name: method(name) for name in self.scores},
        }
        return json.loads(json.dumps(result), parse_constant=lambda _: None)

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the figures as PDF, SVG and PNG, the scores and curves as CSV, and `as_dict`.

        The figures are 3.25 or 6.75 inches wide, with TrueType fonts in the PDF, editable text in
        the SVG, and 300 dpi in the PNG. The profiles and the curves show the best ten methods. The
        curves are of the greedy policy if every run was evaluated, and otherwise of the training
        episodes.

        `scores.csv` has the columns `method`, `algo`, `env`, `seed`, `total_steps`, `finished`,
        `split` (`training` or `held_out`), `metric`, `value` and `folder`. `curves.csv` has
        `method`, `env`, `seed`, `split` (also `training_episodes`), `steps` and `mean_return`. Text
        that a spreadsheet would run as a formula has an apostrophe in front.

        Args:
            folder: where to write them. Files of the same names are replaced.

        Returns:
            The paths of the files.
        """
        return study_files.save(self, Path(folder))


def compare_sweeps(
    sources: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    /,
    *,
    reference: Given | None = None,
    held_out: bool = False,
    trust_code: bool = False,
) -> StudyComparison:
    """Compare the methods of finished sweeps or studies, as `jaxwh compare` does.

    A method is an algorithm with one combination of the swept settings. Each must have runs on
    every env. The scores are those that the sweeps recorded.

    There may be up to 64 methods, and each needs the same number of seeds on every env. If two
    folders have a method on the same env, their runs are pooled when they differ only in their
    seeds. Otherwise they are separate methods, named after their folders. There is a warning if the
    methods' training steps differ by over 5%, or if they were scored with different settings or
    numbers of episodes.

    A return is normalised as `(score - low) / (high - low)`, and is not clipped. The default
    references are for the training settings of the first method, so held-out scores are on the same
    scale. If the random policy's return is not finite or nothing exceeds it, `low` is the worst
    run's. A failed run counts as 0, or as the worst normalised score on its env if that is lower. A
    reference file is UTF-8, separated by commas, semicolons or tabs, and may have other rows and
    columns.

    The bootstrap resamples each env's seeds independently, from a fixed random seed. It takes
    20,000 resamples, or 2,000 for the profiles and the probability of improvement, in which a tie
    counts as a half. With one seed there are no intervals. The tests check the statistics against
    results from rliable 1.2.0.

    Args:
        sources: the folder of a sweep or a study, or several.
        reference: the returns to normalise to 0 and 1 on each env, as a mapping of ids to
            `(low, high)` or a CSV file with the columns `env`, `low` and `high`. By default they
            are a random policy's mean return, and the env's solved score or else the best run's.
        held_out: whether to compare the returns on the sweeps' `eval_set`, rather than those on the
            training settings.
        trust_code: whether a sweep from someone else may import the code that it names, which the
            default reference needs.

    Returns:
        Each method's scores and aggregate statistics, with 95% stratified bootstrap intervals.
    """
    paths = [Path(sources)] if isinstance(sources, str | os.PathLike) else list(map(Path, sources))
    if not paths:
        raise InputError("give at least one sweep or study to compare")
    methods, score = group_methods(paths), HELD_OUT * bool(held_out) + "mean_return"
    envs = list(dict.fromkeys(env_id for by_env in methods.values() for env_id in by_env))
    _check_complete(methods, envs, score)
    on_env = {env: [x for by_env in methods.values() for x in by_env[env]] for env in envs}
    if reference is not None:
        references = given_references(reference, envs)
    else:
        with trusting(trust_code):
            references = {env: _measured(trials) for env, trials in on_env.items()}
    for caveat in _caveats(methods, on_env, score):
        warnings.warn(caveat, stacklevel=2)

    scores = {
        name: np.transpose([[_value(x, score) for x in by_env[env]] for env in envs])
        for name, by_env in methods.items()
    }
    low, high = np.transpose([references[env][:2] for env in envs])
    normalized = {name: (x - low) / (high - low) for name, x in scores.items()}
    worst = np.fmin.reduce(np.vstack(list(normalized.values())), initial=0.0)
    normalized = {name: np.where(np.isnan(x), worst, x) for name, x in normalized.items()}
    thresholds = _thresholds(np.vstack(list(normalized.values())))
    improvement: dict[str, dict[str, Estimate]] = {name: {} for name in methods}
    for first, second in itertools.combinations(methods, 2):
        chance = aggregates.probability_of_improvement(normalized[first], normalized[second])
        improvement[first][second] = chance
        improvement[second][first] = Estimate(1 - chance.value, 1 - chance.high, 1 - chance.low)
    return StudyComparison(
        envs,
        score,
        references,
        methods,
        scores,
        normalized,
        {name: aggregates.aggregate(x) for name, x in normalized.items()},
        thresholds,
        {name: aggregates.performance_profile(x, thresholds) for name, x in normalized.items()},
        improvement,
    )


def _value(trial: Trial, score: str) -> float:
    return trial.scores[score] if trial.finished else math.nan


def _measured(trials: Sequence[Trial]) -> Reference:
    """Measure a reference on the training settings, so that held-out scores share its scale."""
    returns = [_value(trial, "mean_return") for trial in trials]
    return measured_reference(trials[0], list(filter(math.isfinite, returns)))


def _thresholds(scores: np.ndarray) -> np.ndarray:
    low, high = min(scores.min(), 0), max(scores.max(), 1)
    even = np.linspace(low - (high - low) / 50, high + (high - low) / 50, _THRESHOLDS)
    return np.union1d(even, scores) if scores.size <= _MOST_STEPS else even


def _with_intervals(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    pairs = ({name: x.value, f"{name}_interval": x[1:]} for name, x in estimates.items())
    return {name: x for pair in pairs for name, x in pair.items()}


def _check_complete(methods: Methods, envs: Sequence[str], score: str) -> None:
    """Raise `InputError` unless every method has a complete [seeds, envs] matrix of scores."""
    if len(methods) > MAX_METHODS:
        raise InputError(f"there are {len(methods):,} methods; compare at most {MAX_METHODS}")
    for name, by_env in methods.items():
        if missing := [env_id for env_id in envs if env_id not in by_env]:
            raise InputError(
                f"{name} has no runs on {missing[0]}, and every method needs runs on every env"
            )
        if len(counts := {len(same): env_id for env_id, same in by_env.items()}) > 1:
            listed = " and ".join(f"{count} on {env_id}" for count, env_id in counts.items())
            raise InputError(
                f"{name} needs the same number of seeds on every env, but has {listed}"
            )
        if lacking := [env_id for env_id, same in by_env.items() if score not in same[0].scores]:
            raise InputError(
                f"{name} has no held-out scores on {lacking[0]}; repeat its jaxwh sweep command "
                "with --resume and --eval-set to add them"
            )


def _caveats(methods: Methods, on_env: Mapping[str, Sequence[Trial]], score: str) -> Iterator[str]:
    """Yield a warning for anything that may make the comparison unfair."""
    for env_id, trials in on_env.items():
        steps = {name: by_env[env_id][0].total_steps for name, by_env in methods.items()}
        if max(steps.values()) > 1.05 * min(steps.values()):
            least, most = min(steps, key=steps.__getitem__), max(steps, key=steps.__getitem__)
            yield (
                f"on {env_id}, {least} trained for {steps[least]:,} steps and {most} for "
                f"{steps[most]:,}; give every method the same --total-steps, which is rounded to "
                "whole updates"
            )
        if len(counts := sorted({x.episodes for x in trials})) > 1:
            yield f"on {env_id}, the runs were scored on {counts[0]:,} to {counts[-1]:,} episodes"
        each = [
            {**x.config["settings"], **(x.held_out if HELD_OUT in score else {})} for x in trials
        ]
        shared = [name for name in each[0] if all(name in other for other in each)]
        if differing := [k for k in shared if any(x[k] != each[0][k] for x in each)]:
            yield f"on {env_id}, the methods were scored with different {', '.join(differing)}"
    runs = [trial for trials in on_env.values() for trial in trials]
    if failed := sum(math.isnan(_value(trial, score)) for trial in runs):
        yield (
            f"{failed:,} of the {len(runs):,} runs stopped at a non-finite number or have no "
            "return; each counts as 0, or as the worst normalised score on its env if that is lower"
        )
