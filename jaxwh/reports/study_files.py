"""The files of a comparison of sweeps: figures, tidy tables and JSON."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jaxwh.core.errors import InputError
from jaxwh.core.files import check_output, write_whole
from jaxwh.reports import learning_curves
from jaxwh.reports.learning_curves import EPISODES, TRAINING, as_panels, curves_of
from jaxwh.reports.trials import HELD_OUT
from jaxwh.runs.loggers import csv_lines

FIGURES, FORMATS = ("aggregates", "profiles", "improvement", "curves"), ("pdf", "svg", "png")
FILES = (
    *(f"{name}.{kind}" for name in FIGURES for kind in FORMATS),
    "scores.csv",
    "curves.csv",
    "comparison.json",
)


def check_folder(folder: Path) -> None:
    """Raise `InputError` unless the `FILES` may be written in `folder`."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"a comparison of sweeps is saved in a folder, and {folder} is a file")
    for name in FILES:
        check_output(folder / name)


def save(comparison: Any, folder: Path) -> list[Path]:
    """Write the `FILES` of a `StudyComparison` in `folder`, and return their paths.

    With a single method there is no improvement figure, so any existing one is removed.
    """
    from jaxwh.render import study_figures  # Matplotlib is slow to import

    check_folder(folder)
    curves = {
        name: {env_id: curves_of(by_env[env_id]) for env_id in comparison.envs}
        for name, by_env in comparison.trials.items()
    }
    contents = {
        "scores.csv": csv_lines(_score_rows(comparison)),
        "curves.csv": csv_lines(_curve_rows(curves)),
        "comparison.json": f"{json.dumps(comparison.as_dict())}\n".encode(),
    }
    with study_figures.paper_style():
        for name, figure in _figures(comparison, curves):
            contents |= {f"{name}.{kind}": study_figures.encoded(figure, kind) for kind in FORMATS}
    for name in FILES:
        if name in contents:
            write_whole(folder / name, contents[name])
        else:
            (folder / name).unlink(missing_ok=True)
    return [folder / name for name in FILES if name in contents]


def _figures(comparison: Any, curves: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    from jaxwh.render import study_figures as figures

    ranking = comparison.ranking()
    # A method has the same colour in every figure, set by its position in this list.
    best = [name for name in comparison.scores if name in ranking[: figures.MAX_CURVES]]
    label = f"Normalised {'held-out ' * comparison.score.startswith(HELD_OUT)}return"
    ranked = {name: comparison.estimates[name] for name in ranking}
    yield "aggregates", figures.aggregates_figure(ranked, best, label)
    profiles = {name: comparison.profiles[name] for name in best}
    yield "profiles", figures.profiles_figure(comparison.thresholds, profiles, label)
    if pairs := comparison.pairs():
        chances = {(x, y): comparison.improvement[x][y] for x, y in pairs}
        yield "improvement", figures.improvement_figure(chances, best)
    own = [kinds for name in best for kinds in curves[name].values() if kinds]
    greedy = own and all(TRAINING in kinds for kinds in own)
    kinds = [TRAINING, learning_curves.HELD_OUT] if greedy else [EPISODES]
    yield "curves", figures.curves_figure(as_panels({x: curves[x] for x in best}, kinds), best)


def _score_rows(comparison: Any) -> Iterator[list[Any]]:
    """A row for each score of each run."""
    about = ["method", "algo", "env", "seed", "total_steps", "finished"]
    yield [*about, "split", "metric", "value", "folder"]
    normalized_name = comparison.score.replace("mean_return", "normalized_return")
    for name, by_env in comparison.trials.items():
        for column, env_id in enumerate(comparison.envs):
            for row, trial in enumerate(by_env[env_id]):
                run = [name, trial.algo, env_id, trial.seed, trial.total_steps, trial.finished]
                normalized = float(comparison.normalized_scores[name][row, column])
                for key, value in {normalized_name: normalized, **trial.scores}.items():
                    split = learning_curves.HELD_OUT if key.startswith(HELD_OUT) else TRAINING
                    metric = key.removeprefix(HELD_OUT)
                    yield [*run, split, metric, _cell(value), trial.path.as_posix()]


def _curve_rows(curves: Mapping[str, Any]) -> Iterator[list[Any]]:
    """A row for each point on each finished run's curves."""
    yield ["method", "env", "seed", "split", "steps", "mean_return"]
    for name, by_env in curves.items():
        for env_id, kinds in by_env.items():
            for kind, (seeds, steps, returns) in kinds.items():
                for seed, own in zip(seeds, returns.tolist(), strict=True):
                    for step, value in zip(steps.tolist(), own, strict=True):
                        yield [name, env_id, seed, kind, round(step), _cell(value)]


def _cell(value: float) -> float | str:
    return value if math.isfinite(value) else ""
