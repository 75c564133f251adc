"""Train many seeds and settings, and compare them."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from jaxwh.core.errors import InputError
from jaxwh.core.registry import as_plain
from jaxwh.experiments.progress import sweep_display
from jaxwh.experiments.studies import run_study
from jaxwh.experiments.training import as_env_id, as_request, draw_curve, run_options, with_callback
from jaxwh.reports.sweep_results import report
from jaxwh.runs import sweeping
from jaxwh.runs.metrics import Row
from jaxwh.runs.record import locate
from jaxwh.runs.run import Run
from jaxwh.runs.study_plan import StudyRequest, is_study, plan_study, with_total_steps
from jaxwh.runs.sweep_plan import SweepPlan, as_values
from jaxwh.runs.trust import trusting


def sweep(
    env_id: Any,
    out: str | os.PathLike[str],
    *,
    seeds: Iterable[int] | None = None,
    over: Mapping[str, Sequence[Any]] | None = None,
    settings: Mapping[str, Any] | None = None,
    devices: Any = None,
    stack_size: int | None = None,
    episodes: int | None = None,
    total_steps: int | None = None,
    callback: Callable[[Row], None] | None = None,
    algo: Any = None,
    preset: str | None = None,
    encoder: Any = None,
    hook: Any = None,
    init_from: str | os.PathLike[str] | Run | None = None,
    extend_to: int | None = None,
    progress: bool | None = None,
    trust_code: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """Train every combination of some settings on several seeds, as `jaxwh sweep` does.

    With several envs, or several values of `algo` in `over`, it trains a study, which is a sweep
    for each env and algorithm. Each of those sweeps uses its own preset, and only the settings that
    apply to it. With `resume=True`, any setting that is left out keeps the value that the sweep
    began with.

    A resumed sweep may add runs at the end, but not drop or change any. A resumed study may add
    seeds, unless a setting other than `algo` is swept. A study raises an error before any training
    if a setting applies to no run, if a swept setting applies to only some envs, or if an algorithm
    cannot train on an env. A sweep can be extended only once all its runs have finished.

    Up to 128 runs are vmapped together, by default as many as fill half of an accelerator's memory,
    or 1 GiB on a CPU. Each run is close to the same run trained alone, but not bit-identical. A run
    that produces a non-finite number stops, is marked as failed, and is left out of the means. The
    intervals are percentile bootstraps, and are too narrow with fewer than about ten seeds.

    Args:
        env_id: an id, `gymnasium:ID`, `module:Name`, or an env's class; or a list of these.
        out: the sweep's folder, which gets a run folder for each combination and seed.
        seeds: the random seeds to train with, 0 to 7 by default.
        over: the values to try for each setting, by the names that `--set` takes.
        settings: changes to the preset that all the runs share.
        devices: the devices to divide the runs among.
        stack_size: how many runs to train in parallel. By default, as many as fit in memory.
        episodes: the number of episodes to score each run on. By default 256, or 32 in a Python
            env.
        total_steps: the number of simulator steps of every run, whatever its algorithm. By default
            each run uses its preset's number.
        callback: a function that is called with each row of metrics of each run.
        algo: "ppo", "ppo-lagrangian", "sac", "dqn", "pqn", or a subclass of `Learner`.
        preset: the id whose preset to use, or "none".
        encoder: a flax module from one observation to a vector of features.
        hook: a `Hook`, to run between updates.
        init_from: a run, or one of its `checkpoints`, to fine-tune.
        extend_to: a larger total of steps, to which the sweep's finished runs are trained further.
        progress: whether to show progress. By default it shows in a terminal and in a notebook.
        trust_code: whether a run from someone else may import the code that it names.
        **options: the same as for `jaxwh.train`, such as `resume`, `eval_every_steps` and
            `eval_set`.

    Returns:
        A dict for each combination. It has the `settings`; the `members`, each with its `folder`,
        `seed` and scores; and each score's mean over the members that `finished` (None if none
        did), with its 95% interval as `NAME_interval`. With `eval_set`, each score is also there
        as `held_out_NAME`. A study has a dict for each env and combination, with the key `env`.

    Raises:
        TrainingFailed: if every run failed with a non-finite number.
    """
    path, how = locate(out).absolute(), run_options(extend_to, options)
    env_ids = list(map(as_env_id, env_id if isinstance(env_id, list | tuple) else [env_id]))
    if not env_ids:
        raise InputError("a sweep needs at least one env")
    env_id, resumed, total_steps = env_ids[0], path if how.resume else None, as_plain(total_steps)
    chosen = {"algo": algo, "preset": preset, "encoder": encoder, "hook": hook}
    request = as_request(env_id, settings, init_from, **chosen)
    swept = {name: as_values(name, values) for name, values in (over or {}).items()}

    @contextlib.contextmanager
    def watch(updates: int, _: Any) -> Iterator[Callable[[Row], None]]:
        with sweep_display(updates, progress) as show:
            yield with_callback(show, callback)

    with trusting(trust_code):
        if is_study(env_ids, swept.get("algo", ()), resumed):
            asked = StudyRequest(env_ids, request, swept, seeds, total_steps, episodes, extend_to)
            study, parts = plan_study(asked, path, how)
            return run_study(study, parts, path, how, devices, stack_size, lambda _, *x: watch(*x))
        plan = SweepPlan.read(resumed, env_id, swept)
        request = with_total_steps(env_id, request, resumed, total_steps)
        plan = plan.updated(seeds, swept, request, episodes).with_names(env_id)
        plan = plan.evaluated(env_id, path, how).extended(env_id, path, extend_to)
        members = plan.members(env_id, path, how.resume)
        sweeping.run_sweep(plan, members, path, how, devices, stack_size, watch, draw_curve)
        return report(members, path, plan)
