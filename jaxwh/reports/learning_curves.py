"""The learning curves of several seeds, on training and held-out settings."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxwh.reports.intervals import bootstrap
from jaxwh.reports.trials import Trial
from jaxwh.runs.metrics import Row, evaluated, read_metrics

EPISODES, TRAINING, HELD_OUT = "training_episodes", "training", "held_out"
TITLES = {
    EPISODES: "training episodes",
    TRAINING: "greedy, training settings",
    HELD_OUT: "greedy, held-out settings",
}

_POINTS = 60  # the number of points on a curve of training episodes


class Curve(NamedTuple):
    """The returns of several runs at the same points."""

    seeds: list[int]
    steps: np.ndarray  # [points]
    returns: np.ndarray  # [seeds, points]


def curves_of(trials: Sequence[Trial]) -> dict[str, Curve]:
    """Return the curves of the finished `trials`, for each kind in `TITLES` that they all have."""
    finished = [trial for trial in trials if trial.finished]
    seeds, rows = [x.seed for x in finished], [read_metrics(x.path) for x in finished]
    if not finished:
        return {}
    curves = {EPISODES: Curve(seeds, *_of_episodes(rows))}
    for kind in (TRAINING, HELD_OUT):
        each = [evaluated(own, "mean_return", kind == HELD_OUT) for own in rows]
        if updates := [update for update in each[0] if all(update in own for own in each)]:
            points = np.array([[own[update] for update in updates] for own in each], float)
            curves[kind] = Curve(seeds, points[..., 0].mean(0), points[..., 1])
    return curves


def as_panels(
    curves: Mapping[str, Mapping[str, Mapping[str, Curve]]], kinds: Sequence[str] = tuple(TITLES)
) -> dict[str, dict[str, dict[str, np.ndarray]]]:
    """Arrange curves for `curves_figure`, with the mean over the seeds and its interval.

    Args:
        curves: the curves, by method, by env and by kind.
        kinds: the kinds of curve to show. A kind that no method has is left out.

    Returns:
        An array [4, points] of the steps, the mean, and the ends of its interval, by env, by the
        title of the kind and by method.
    """
    panels: dict[str, dict[str, dict[str, np.ndarray]]] = {}
    for method, by_env in curves.items():
        for env_id, own in by_env.items():
            row = panels.setdefault(env_id, {TITLES[kind]: {} for kind in kinds})
            for kind in own.keys() & set(kinds):
                steps, returns = own[kind].steps, own[kind].returns
                row[TITLES[kind]][method] = np.vstack([steps, bootstrap(returns)])
    shown = [TITLES[x] for x in kinds if any(row[TITLES[x]] for row in panels.values())]
    return {k: {x: row[x] for x in shown or [TITLES[kinds[0]]]} for k, row in panels.items()}


def _of_episodes(runs: Sequence[Sequence[Row]]) -> tuple[np.ndarray, np.ndarray]:
    """Steps [points], and each run's return there [seeds, points]: NaN if no episode ended."""
    from jaxwh.render.curves import pooled  # Matplotlib is slow to import

    series = [pooled(rows, "mean_return", _POINTS) for rows in runs]
    spans = np.array([(steps[0], steps[-1]) for steps, _ in series if steps] or [(0, 0)])
    steps = np.linspace(spans[:, 0].max(), spans[:, 1].min(), _POINTS)
    return steps, np.array([np.interp(steps, *x) if x[0] else steps * np.nan for x in series])
