"""Read the scored runs of finished sweeps and studies, and group them into methods.

This reads only JSON, so it needs neither the envs nor any code that the runs name.
"""

import collections
import dataclasses
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxwh.config.parse import as_text
from jaxwh.core.errors import InputError
from jaxwh.core.files import MEMBERS
from jaxwh.learners import DEFAULT_ALGO
from jaxwh.runs import evaluation, metrics, record
from jaxwh.runs.study_folder import Study, has_study
from jaxwh.runs.sweep_plan import PLAN_FILE

RESULTS_FILE = "sweep.json"
HELD_OUT = "held_out_"  # the prefix of the scores on the held-out settings

_NOT_SCORES = "folder", "seed", "finished"
_NOT_LEARNED_FROM = "seed", "sources", evaluation.KEY

Methods = dict[str, dict[str, list["Trial"]]]  # the runs of each method on each env, by seed


@dataclasses.dataclass(frozen=True)
class Trial:
    """One run of a sweep, with the scores that the sweep gave it."""

    path: Path
    env_id: str
    algo: str
    swept: Mapping[str, Any]  # its values of the swept settings
    seed: int
    finished: bool  # false if it stopped at a non-finite number
    scores: Mapping[str, float]  # NaN where it has none
    episodes: int  # the number of evaluation episodes
    held_out: Mapping[str, Any]  # the settings of its held-out scores
    total_steps: int
    config: Mapping[str, Any]  # from `run.json`, without the seed, and with the files' digests

    @property
    def method(self) -> str:
        """Its algorithm and swept settings, such as `ppo (ppo.gamma=0.9)`."""
        words = ", ".join(f"{k}={as_text(x)}" for k, x in self.swept.items() if k != "algo")
        return f"{self.algo} ({words})" if words else self.algo


def holds_sweeps(source: str | os.PathLike[str]) -> bool:
    """Return whether `source` is the folder of a sweep or a study."""
    return has_study(Path(source)) or (Path(source) / MEMBERS / "000" / record.RUN_FILE).exists()


def read_trials(source: Path) -> list[Trial]:
    """Read every run of the finished sweep or study in the folder `source`."""
    if not holds_sweeps(source):
        cause = "it has no study.json or members" if source.exists() else "it does not exist"
        cause = "it is a single run" if record.has_run(source) else cause
        raise InputError(f"{source} is not the folder of a sweep or a study: {cause}")
    paths = [x for *_, x in Study.read(source).sweeps(source)] if has_study(source) else [source]
    trials = []
    for path in paths:
        try:
            if not (path / RESULTS_FILE).exists() or _is_outdated(path):
                raise InputError(
                    f"{source} is unfinished; repeat its jaxwh sweep command with --resume"
                )
            trials += _read_sweep(path)
        except InputError:
            raise
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            fault = record.unreadable(path / RESULTS_FILE, error)
            raise InputError(f"{fault}; run jaxwh sweep with --resume to rewrite it") from error
    return trials


def group_methods(sources: Sequence[Path]) -> Methods:
    """Read several sweeps or studies, and group their runs by method and by env.

    Runs with the same algorithm and swept values are one method, even in different folders. If two
    folders have that method on one env, their runs are pooled when they differ only in their seeds.
    Otherwise they are separate methods, each prefixed with the name of its folder.
    """
    if len({path.resolve() for path in sources}) < len(sources):
        raise InputError("a folder is given twice")
    trials = [(source, trial) for source in sources for trial in read_trials(source)]
    cells = collections.defaultdict(list)
    for _, trial in trials:
        cells[trial.method, trial.env_id].append(trial)
    clashing = {method for (method, _), same in cells.items() if not _can_pool(same)}
    names = [path.resolve().name for path in sources]
    labels = dict(zip(sources, names if len({*names}) == len(names) else sources, strict=True))
    methods: Methods = {}
    for source, trial in trials:
        name = f"{labels[source]}: {trial.method}" if trial.method in clashing else trial.method
        methods.setdefault(name, {}).setdefault(trial.env_id, []).append(trial)
    for same in (same for by_env in methods.values() for same in by_env.values()):
        same.sort(key=lambda trial: trial.seed)
    return methods


def _can_pool(same: Sequence[Trial]) -> bool:
    alike = all((x.config, x.held_out) == (same[0].config, same[0].held_out) for x in same)
    return alike and len({trial.seed for trial in same}) == len(same)


def _is_outdated(path: Path) -> bool:
    """Whether the sweep has changed its runs or its scoring since it wrote its results."""
    if not (path / PLAN_FILE).exists():  # release 0.2.0 did not write a plan
        return False
    saved = json.loads((path / RESULTS_FILE).read_bytes())
    try:
        plan = json.loads((path / PLAN_FILE).read_bytes())
        planned = len(plan["seeds"]) * math.prod(map(len, plan["over"].values()))
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise record.unreadable(path / PLAN_FILE, error) from error
    now = {"episodes": plan.get("episodes"), "extend_to": plan.get("extend_to")}
    now["eval_set"] = plan.get(evaluation.KEY, {}).get("settings", {})
    changed = any(saved.get(name, x) != x for name, x in now.items())
    return changed or planned != sum(len(result["members"]) for result in saved["results"])


def _read_sweep(path: Path) -> list[Trial]:
    saved, trials = json.loads((path / RESULTS_FILE).read_bytes()), []
    for result, member in ((x, member) for x in saved["results"] for member in x["members"]):
        if not re.fullmatch(rf"{MEMBERS}/\d+", member["folder"]):
            raise ValueError(f"{member['folder']} is not one of its runs")
        run = record.read_record(path / member["folder"])
        config = {k: x for k, x in run["config"].items() if k not in _NOT_LEARNED_FROM}
        config["settings"] = config["settings"] | run.get("digests", {})
        (learner,) = (
            group
            for name, group in config.items()
            if name != "settings" and isinstance(group, dict) and "total_steps" in group
        )
        scores = {k: x for k, x in member.items() if k not in _NOT_SCORES}
        # A run trains for whole updates, so its actual steps can be far from `total_steps`.
        rows = metrics.read_metrics(path / member["folder"]) if member.get("finished", True) else []
        trial = Trial(
            path / member["folder"],
            str(saved["env"]),
            str(config.get("algo", DEFAULT_ALGO)),
            dict(result["settings"]),
            int(member["seed"]),
            bool(member.get("finished", True)),
            {name: math.nan if x is None else float(x) for name, x in scores.items()},
            int(saved["episodes"]),
            dict(saved.get("eval_set", {})),
            int(rows[-1]["steps"] if rows else learner["total_steps"]),
            config,
        )
        if "mean_return" not in trial.scores:
            raise KeyError("mean_return")
        trials.append(trial)
    return trials
