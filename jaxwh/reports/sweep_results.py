"""A sweep's results: each combination's score and learning curve, with intervals over its seeds."""

import itertools
import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxwh.batch.episodes import ending_rates
from jaxwh.core.errors import TrainingFailed
from jaxwh.core.files import write_whole
from jaxwh.reports.intervals import bootstrap
from jaxwh.reports.learning_curves import as_panels, curves_of
from jaxwh.reports.scoring import score
from jaxwh.reports.trials import HELD_OUT, RESULTS_FILE, group_methods
from jaxwh.runs.run import open_run
from jaxwh.runs.study_folder import Study
from jaxwh.runs.sweep_plan import Member, SweepPlan

PLOT_FILE = "sweep.png"


def report(members: Sequence[Member], out: Path, plan: SweepPlan) -> list[dict[str, Any]]:
    """Call `score_sweep`, and then warn of any failed runs, or raise if they all failed."""
    return _check_failures(score_sweep(members, out, plan), out)


def score_sweep(members: Sequence[Member], out: Path, plan: SweepPlan) -> list[dict[str, Any]]:
    """Score a sweep's runs, write the results and the plot in `out`, and return the results."""
    groups = [list(same) for _, same in itertools.groupby(members, lambda x: repr(x.changes))]
    results = [_result(same, out, plan) for same in groups]
    about = {"env": members[0].config.env_id, "episodes": plan.episodes}
    about |= {"eval_set": plan.scored.settings, "extend_to": plan.extend_to}
    _write(out, about | {"results": results})
    return results


def report_study(study: Study, out: Path) -> list[dict[str, Any]]:
    """Like `report`, for a study whose sweeps have all been scored. Each result names its `env`."""
    results = []
    for env_id, algo, path in study.sweeps(out):
        for result in json.loads((path / RESULTS_FILE).read_bytes())["results"]:
            for member in result["members"]:
                member["folder"] = (path / member["folder"]).relative_to(out).as_posix()
            settings = {"algo": algo, **result["settings"]}
            results.append({"env": env_id, **result, "settings": settings})
    _write(out, {"envs": list(study.envs), "results": results})
    return _check_failures(results, out)


def _check_failures(results: list[dict[str, Any]], out: Path) -> list[dict[str, Any]]:
    finished = [each["finished"] for result in results for each in result["members"]]
    if not any(finished):
        raise TrainingFailed(
            f"every run of the sweep in {out} stopped at a non-finite number, so it has no scores"
        )
    if failed := finished.count(False):
        warnings.warn(
            f"{failed:,} of the sweep's {len(finished):,} runs stopped at a non-finite number, and "
            "are left out of the means",
            stacklevel=4,
        )
    return results


def _scores(member: Member, episodes: int, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a run's greedy scores, as `jaxwh eval` gives them, and whether training finished."""
    with warnings.catch_warnings():
        if settings:  # any warnings about these settings were shown before training
            warnings.simplefilter("ignore", UserWarning)
        run = open_run(member.path, settings=settings)
    env = run.config.with_costs(run.env)
    scores, _, assessment = score(env, run.params, run.policy, jax.random.key(0), episodes)
    names = ["mean_return", *sorted(ending_rates(run.env))]
    names += [name for name in scores if name.startswith("info/")]
    chosen = {name: float(scores[name]) for name in names}
    measures = assessment.summary if assessment else {}
    return {"finished": run.finished, **chosen, **measures} | chosen


def _side_by_side(member: Member, plan: SweepPlan) -> dict[str, Any]:
    """Each score on the training settings, followed by the same score on any held-out ones."""
    own, settings = _scores(member, plan.episodes, {}), plan.scored.settings
    other = _scores(member, plan.episodes, settings) if settings else {}
    other.pop("finished", None)
    scores: dict[str, Any] = {}
    for name in own | other:
        scores |= {name: own[name]} if name in own else {}
        scores |= {HELD_OUT + name: other[name]} if name in other else {}
    return scores


def _result(same: Sequence[Member], out: Path, plan: SweepPlan) -> dict[str, Any]:
    scores = [_side_by_side(member, plan) for member in same]
    result: dict[str, Any] = {"settings": dict(same[0].changes)}
    for name in [name for name in scores[0] if name != "finished"]:
        finished = [each[name] for each in scores if each["finished"]]
        if name.removeprefix(HELD_OUT) != "mean_return":
            # A seed that never delivers has no time to deliver.
            finished = [x for x in finished if not np.isnan(x)]
        mean, *interval = map(float, bootstrap(np.array(finished or [np.nan])))
        result |= {name: mean, f"{name}_interval": interval}
    result["members"] = [
        {"folder": member.path.relative_to(out).as_posix(), "seed": member.config.seed, **each}
        for member, each in zip(same, scores, strict=True)
    ]
    return json.loads(json.dumps(result, default=str), parse_constant=lambda _: None)  # no NaN


def _write(out: Path, results: Mapping[str, Any]) -> None:
    """Save the results, and then plot the methods that rank best on average over the envs."""
    from jaxwh.render import study_figures  # Matplotlib is slow to import

    write_whole(out / RESULTS_FILE, (json.dumps(results, indent=2, default=str) + "\n").encode())
    methods = group_methods([out])
    means = np.array(
        [
            [
                np.mean([x.scores["mean_return"] for x in same if x.finished] or [np.nan])
                for same in row
            ]
            for row in (by_env.values() for by_env in methods.values())
        ]
    )
    ranks = np.argsort(np.argsort(-means, axis=0, stable=True), axis=0).sum(1)
    best = [list(methods)[i] for i in sorted(np.argsort(ranks)[: study_figures.MAX_CURVES])]
    curves = {name: {k: curves_of(same) for k, same in methods[name].items()} for name in best}
    seeds = len(next(iter(methods[best[0]].values())))
    title = f"Mean and 95% interval over {seeds} seeds" if seeds > 1 else "One seed"
    title += f", for the best {len(best)} of {len(methods)} methods" * (len(best) < len(methods))
    with study_figures.paper_style(font_size=10):
        figure = study_figures.curves_figure(as_panels(curves), best, title, width=10)
        write_whole(out / PLOT_FILE, study_figures.encoded(figure, "png", dpi=100))
