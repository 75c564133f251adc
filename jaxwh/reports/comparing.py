"""Evaluate several policies on the same episodes, and compare each with the first."""

import dataclasses
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxwh.batch.vector import VectorEnv
from jaxwh.config.run_config import MAX_SEED
from jaxwh.core.errors import InputError, check_count
from jaxwh.core.files import write_whole
from jaxwh.core.foreign import as_environment
from jaxwh.core.host_env import steps_on_host
from jaxwh.reports import intervals
from jaxwh.reports.conditions import Conditions
from jaxwh.reports.intervals import Estimate
from jaxwh.reports.markup import Html, cell, estimates_table, page, table, tag
from jaxwh.reports.outputs import PAGE, check_saved_as
from jaxwh.reports.scoring import score, usual_episodes
from jaxwh.reports.sources import MAX_POLICIES, open_sources
from jaxwh.runs.run import Run

_STARTS_CHECKED = 128


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `jaxwh.compare`.

    Attributes:
        env_id: the id of the first policy's env.
        episodes: how many episodes each policy played.
        seed: the seed of those episodes.
        names: the policies' names.
        figures: each policy's metrics by name, with their 95% confidence intervals.
        differences: for each policy after the first, its metrics minus the first one's.
        conditions: the settings that the policies share, and those that differ between them.
        labels: a label and a number format for each of the task's own metrics.
        footnote: a note that defines the task's own metrics.
    """

    env_id: str
    episodes: int
    seed: int
    names: list[str]
    figures: list[dict[str, Estimate]]
    differences: list[dict[str, Estimate]]
    conditions: Conditions
    labels: Mapping[str, tuple[str, str]]
    footnote: str

    def __repr__(self) -> str:
        return f"<{', '.join(self.names)} on {self.episodes:,} episodes of {self.env_id}>"

    def save_page(self, path: str | os.PathLike[str]) -> None:
        """Save the comparison as one self-contained HTML file at `path`."""
        check_saved_as(Path(path), *PAGE)

        def change(estimate: Estimate, form: str) -> Html:
            return tag("b" if estimate.excludes_zero else "span", cell(estimate, f"+{form}"))

        about = (
            f"Each policy played the same {self.episodes:,} episodes of {self.env_id}, from seed "
            f"{self.seed}. The ranges in small type are 95% confidence intervals. {self.footnote}"
        )
        paired = (
            f"Each policy minus {self.names[0]}, paired episode by episode. A difference of rates "
            "is in percentage points. It is bold if its interval excludes zero."
        )
        body = [tag("p", about), tag("p", f"Shared settings: {self.conditions.shared_text()}.")]
        if rows := self.conditions.differing_rows():
            caution = "The scores may differ because of these settings, rather than the policies."
            body += [tag("h2", "Settings that differ"), tag("p", caution)]
            body.append(table(["", *self.names], rows))
        body += [tag("h2", "Scores"), estimates_table(self.names, self.figures, self.labels)]
        body += [tag("h2", "Differences"), tag("p", paired)]
        body.append(estimates_table(self.names[1:], self.differences, self.labels, change))
        write_whole(Path(path), page("Comparison", *body))


def compare(
    sources: Sequence[str | os.PathLike[str] | Run],
    /,
    *,
    episodes: int | None = None,
    seed: int = 0,
    **settings: Any,
) -> Comparison:
    """Evaluate several policies on the same episodes, as `jaxwh compare` does.

    Each difference has a 95% Student's t interval over the per-episode differences, using the delta
    method for a ratio. The interval has zero width if no episode differs. The result's `conditions`
    hold the settings that the policies share and those that differ. `jaxwh compare --json` prints
    `policies`, `differences`, `settings` and `differing_settings`.

    Args:
        sources: run folders, open runs, or `baseline:NAME`. A baseline runs in the first run's env.
            After a name, `+stop` adds the protective stop.
        episodes: the number of episodes. The default is 1,000, or for a fleet enough episodes for
            about 1,000 robots in total. For a Python (non-JAX) environment it is 100.
        seed: the seed of the episodes.
        **settings: options and params that apply to every policy's env, as for `load`.

    Returns:
        Each policy's scores, and their paired differences from the first policy's.
    """
    if isinstance(sources, str | os.PathLike) or not 2 <= len(sources) <= MAX_POLICIES:
        raise InputError(f"give from 2 to {MAX_POLICIES} runs or baselines to compare")
    check_count("seed", seed, 0, MAX_SEED)
    key, runs = jax.random.key(seed), open_sources(sources, settings)
    names = [x.path.name if isinstance(x, Run) else os.fspath(x) for x in sources]
    for name, run in zip(names[1:], runs[1:], strict=True):
        _check_same_episodes(runs[0], run, f"{names[0]} and {name}", key)
    if (conditions := Conditions.of(runs)).differing:
        listed = ", ".join(conditions.differing)
        warnings.warn(f"the policies start the same episodes, but differ in {listed}", stacklevel=2)
    episodes = usual_episodes(runs[0].env) if episodes is None else episodes
    scored = [score(x.env, x.params, x.policy, key, episodes) for x in runs]
    played, measured = [x.samples for x in scored], scored[0].assessment
    shared = [name for name in played[0] if all(name in each for each in played)]
    return Comparison(
        runs[0].env_id,
        episodes,
        seed,
        names,
        [{k: each[k].estimate for k in shared} for each in played],
        [{k: intervals.difference(played[0][k], each[k]) for k in shared} for each in played[1:]],
        conditions,
        getattr(measured, "labels", {}),
        getattr(measured, "footnote", ""),
    )


def _check_same_episodes(first: Run, other: Run, both: str, key: Array) -> None:
    """Refuse two runs whose episodes start differently."""
    if not (differing := Conditions.of([first, other]).differing):
        return
    envs = [as_environment(run.env).unwrapped for run in (first, other)]
    if any(map(steps_on_host, envs)):  # Python envs get the same episode seeds, so compare the ids
        alike = first.env_id == other.env_id
    else:
        alike = _start_alike(envs, (first.params, other.params), key)
    if not alike:
        cause = f"they differ in {', '.join(differing)}; set one value for all"
        if "env_id" in differing:
            cause = f"one is on {first.env_id} and the other on {other.env_id}"
        raise InputError(f"{both} cannot play the same episodes: {cause}")


def _start_alike(envs: Sequence[Any], params: Sequence[Any], key: Array) -> bool:
    ours, theirs = (
        jax.tree.leaves(VectorEnv(env, _STARTS_CHECKED).reset(key, each)[1])
        for env, each in zip(envs, params, strict=True)
    )
    return len(ours) == len(theirs) and all(
        a.shape == b.shape and np.allclose(a, b, atol=1e-4)
        for a, b in zip(ours, theirs, strict=True)
    )
