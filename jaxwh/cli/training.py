"""The subcommands that train: `train`, `reproduce` and `sweep`."""

import contextlib
import dataclasses
import json
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax

from jaxwh.cli.dry_run import print_settings, print_study_settings
from jaxwh.cli.layers import Layers, as_texts
from jaxwh.cli.output import print_study, print_sweep, say
from jaxwh.config.parse import parse_values, split_assignments
from jaxwh.config.resolve import preset_spec
from jaxwh.config.run_config import CHOICES, RunConfig
from jaxwh.core.errors import InputError, check_count
from jaxwh.experiments import training
from jaxwh.experiments.progress import run_display, sweep_display
from jaxwh.runs import evaluation, folder, hosts, metrics, record, study_plan, sweeping
from jaxwh.runs.options import RunOptions
from jaxwh.runs.planning import read_layers, read_request
from jaxwh.runs.study_folder import Study, has_study
from jaxwh.runs.sweep_plan import DEFAULT_SEEDS, MAX_MEMBERS, SweepPlan

Devices = Sequence[Any] | None

_NOWHERE = Path(os.devnull, "sweep")  # a folder that cannot exist


def train(
    env_id: str,
    out: Path | None,
    seed: int | None,
    total_steps: int | None,
    configs: list[Path],
    assignments: list[str],
    devices: Devices,
    extend_to: int | None,
    dry_run: bool,
    **flags: Any,
) -> None:
    choices, how = _split_flags(out, extend_to, flags)
    how = _with_typed_eval_set(how, env_id)
    if out is None and jax.process_count() > 1:
        raise InputError("several processes need --out, naming a folder that they can all access")
    resumed = out if how.resume else None
    request, swept = read_request(
        env_id, configs, assignments, (), choices, resumed, total_steps=total_steps
    )
    if swept:
        raise InputError(
            f"{', '.join(map(str, configs))}: over is for jaxwh sweep, not for jaxwh train"
        )
    config = training.prepare(env_id, out, seed, request, how, extend_to)
    if dry_run:
        print_settings([config], {}, as_json=False)
        return
    group = training.checked_group(config, out, how, devices)
    out = out or folder.new_folder(env_id)

    learner, verb = group.learner, "Resuming" if how.resume and record.has_run(out) else "Training"
    steps = learner.num_updates * learner.steps_per_update
    say(f"{verb} {env_id} for {steps:,} steps on {_describe(group.devices)}, into {out}")
    if verb == "Training":
        _say_start(group.configs[0])
    with _resumable(out):
        done = training.train_one(group, out, how, progress=True)
    held = f" ({done.decisions:,} decisions)" if done.decisions != done.steps else ""
    if hosts.is_first():
        _print_held_out(out)
        print(f"Trained {done.steps:,} steps{held}. Next: jaxwh eval {shlex.quote(str(out))}")


def reproduce(folder: Path, as_json: bool, devices: Devices, deterministic: bool) -> int:
    from jaxwh.runs import checkpoint, reproducing
    from jaxwh.runs.folder import read_config

    folder = record.locate(folder)
    env, updates = read_config(folder).env(), max(checkpoint.saved_updates(folder), default=0)
    with run_display(max(updates, 1), env, hosts.is_first()) as show:
        found = reproducing.reproduce(
            folder, devices=devices, deterministic=deterministic, callback=show
        )
    if hosts.is_first() and as_json:
        print(json.dumps(dataclasses.asdict(found)))
    elif hosts.is_first():
        if found.identical:
            print(f"The weights are bit-identical after all {found.updates:,} updates.")
        else:
            first = f"first at update {found.first_difference:,} of {found.updates:,}"
            print(f"The weights differ, {first}.")
        if found.setup_differences:
            print("\n- ".join(["The set-up differs:", *found.setup_differences]))
        elif not found.identical:
            print(
                "The recorded set-up is the same. Has run.json or the code that it names changed, "
                "or was a GPU used with --no-deterministic?"
            )
    return int(not found.identical)


def sweep(
    env_ids: list[str],
    out: Path | None,
    seed: int | None,
    seeds: int | None,
    over: list[str],
    total_steps: int | None,
    configs: list[Path],
    assignments: list[str],
    episodes: int | None,
    stack_size: int | None,
    as_json: bool,
    devices: Devices,
    extend_to: int | None,
    dry_run: bool,
    **flags: Any,
) -> None:
    from jaxwh.reports import sweep_results as sweeps

    choices, how = _split_flags(out, extend_to, flags)
    layers, env_id = Layers(*read_layers(configs, assignments, over)), env_ids[0]
    texts, place = layers.swept(choices), out if how.resume else None
    if study_plan.is_study(env_ids, texts.get("algo", ()), place):
        earlier = Study.read(place).seeds if place and has_study(place) else range(DEFAULT_SEEDS)
        request, numbers = layers.request(env_id, choices), _seeds(seed, seeds, earlier)
        asked = study_plan.StudyRequest(
            env_ids, request, texts, numbers, total_steps, episodes, extend_to, is_text=True
        )
        _study(asked, out, how, devices, stack_size, dry_run, as_json)
        return

    how = _with_typed_eval_set(how, env_id)
    resumed = record.member_folder(out, 0) if out and how.resume else None
    request, swept = read_request(
        env_id, configs, assignments, over, choices, resumed, total_steps=total_steps
    )

    plan = SweepPlan.read(place, env_id, swept)
    plan = plan.updated(_seeds(seed, seeds, plan.seeds), swept, request, episodes)
    plan = plan.with_names(env_id).evaluated(env_id, out or _NOWHERE, how)
    if dry_run:
        place = out or _NOWHERE
        members = plan.extended(env_id, place, extend_to).members(env_id, place, how.resume)
        plan.check_usable(members, place, how.resume)
        print_settings([member.config for member in members], plan.over, as_json)
        return
    if out is None:
        # Check first, so that a mistake leaves no folder behind.
        plan.check_usable(plan.members(env_id, _NOWHERE), _NOWHERE, resume=False)
        out = folder.new_folder(env_id, "-sweep")
    plan = plan.extended(env_id, out, extend_to)
    members = plan.members(env_id, out, how.resume)

    def watch(updates: int, devices: Devices) -> Any:
        say(f"Training {len(members):,} runs of {env_id} on {_describe(devices)}, into {out}")
        return sweep_display(updates, shown=True)

    with _resumable(out):
        sweeping.run_sweep(plan, members, out, how, devices, stack_size, watch, training.draw_curve)
    results = sweeps.report(members, out, plan)
    if as_json:
        print((out / sweeps.RESULTS_FILE).read_text(), end="")
    else:
        print_sweep(results)
    say(f"Wrote {out / sweeps.RESULTS_FILE} and {out / sweeps.PLOT_FILE}")


def _study(
    asked: study_plan.StudyRequest,
    out: Path | None,
    how: RunOptions,
    devices: Devices,
    stack_size: int | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    from jaxwh.experiments.studies import run_study
    from jaxwh.reports import sweep_results as sweeps

    study, parts = study_plan.plan_study(asked, out or _NOWHERE, how)
    if dry_run:
        print_study_settings(parts, {*asked.over}, how.resume, as_json)
        return
    if out is None:  # create the folder only now, so that a mistake leaves none behind
        out = folder.new_folder("study")
        study, parts = study_plan.plan_study(asked, out, how)

    def watch(part: study_plan.Part, updates: int, devices: Devices) -> Any:
        number = [each.path for each in parts].index(part.path) + 1
        runs = f"{len(part.members):,} runs of {part.algo} on {part.env_id}"
        say(f"Sweep {number} of {len(parts)}: {runs} on {_describe(devices)}, into {part.path}")
        return sweep_display(updates, shown=True)

    with _resumable(out):
        results = run_study(study, parts, out, how, devices, stack_size, watch)
    if as_json:
        print((out / sweeps.RESULTS_FILE).read_text(), end="")
    else:
        print_study(results)
    wrote = f"Wrote {out / sweeps.RESULTS_FILE} and {out / sweeps.PLOT_FILE}"
    say(f"{wrote}. Next: jaxwh compare {shlex.quote(str(out))}")


def _seeds(seed: int | None, count: int | None, earlier: Sequence[int]) -> range | None:
    """Return the seeds for `--seed` and `--seeds`. A missing flag's value comes from `earlier`."""
    if (seed, count) == (None, None):
        return None
    first, count = earlier[0] if seed is None else seed, len(earlier) if count is None else count
    check_count("--seeds", count, high=MAX_MEMBERS)
    return range(first, first + count)


def _split_flags(
    out: Path | None, extend_to: int | None, flags: dict[str, Any]
) -> tuple[dict[str, Any], RunOptions]:
    choices = {name: flags.pop(name) for name in CHOICES}
    if out is None and (flags["resume"] or extend_to is not None):
        flag = "--resume" if flags["resume"] else "--extend-to"
        raise InputError(f"{flag} needs --out, the folder of the run or sweep to continue")
    if faulty := [word for word in flags["eval_set"] if "=" not in word]:
        raise InputError(f"--eval-set takes NAME=VALUE, not {faulty[0]!r}")
    words = split_assignments(flags["eval_set"])
    return choices, training.run_options(extend_to, flags | {"eval_set": as_texts(words) or None})


def _with_typed_eval_set(how: RunOptions, env_id: str) -> RunOptions:
    if not how.eval_set:
        return how
    known = evaluation.held_out_defaults(env_id, how.eval_set)
    if unknown := [name for name in how.eval_set if name not in known]:
        raise evaluation.unknown_held_out(unknown[0], known)
    return dataclasses.replace(how, eval_set=parse_values(list(how.eval_set.items()), known))


def _print_held_out(out: Path) -> None:
    """Print the run's latest scores on its training and held-out settings, if it has any."""
    if rows := list(filter(metrics.has_held_out, metrics.read_metrics(out))):
        own, other = (rows[-1][f"{x}mean_return"] for x in (metrics.EVAL_TRAIN, metrics.EVAL))
        print(
            f"After {rows[-1]['steps']:,} steps, the greedy policy's mean return was {own:,.2f} on "
            f"the training settings and {other:,.2f} on the held-out ones."
        )


def _say_start(config: RunConfig) -> None:
    """Print where a new run's settings come from, unless they are its own env's preset."""
    spec = preset_spec(config.env(), config.env_id, config.preset)
    if source := config.init_from:
        say(f"It starts from {source.path} at update {source.updates:,}, with its settings")
    elif spec is None or spec.id != config.env_id:
        say(f"It has the preset of {spec.id}" if spec else "It has no tuned preset")


@contextlib.contextmanager
def _resumable(out: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        with contextlib.suppress(OSError):  # the terminal may have closed
            say(f"To resume, repeat the command with --out {shlex.quote(str(out))} --resume")
        raise


def _describe(devices: Devices) -> str:
    kind = jax.local_devices()[0].device_kind
    return f"{len(devices)} x {kind}" if devices else kind
