"""The subcommands that train: `train`, `reproduce` and `sweep`."""

import contextlib
import dataclasses
import json
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax

from jaxwh.cli.config_file import read_config_files
from jaxwh.cli.output import print_sweep
from jaxwh.cli.progress import progress_display, sweep_display
from jaxwh.cli.values import read_assignments, read_sweeps, split_values
from jaxwh.core.errors import InputError, check_count
from jaxwh.core.foreign import as_environment
from jaxwh.runs import folder, hosts, record, training
from jaxwh.runs.config import RunConfig
from jaxwh.runs.effects import check_effects
from jaxwh.runs.group import Single
from jaxwh.runs.loop import Keeping, train_group

Devices = Sequence[Any] | None


def train(
    env_id: str,
    out: Path | None,
    seed: int | None,
    total_steps: int | None,
    configs: list[Path],
    assignments: list[str],
    devices: Devices,
    **keeping: Any,
) -> None:
    how, (written, over) = _keeping(out, keeping), read_config_files(configs)
    if over:
        raise InputError(f"{', '.join(map(str, configs))}: over is for jaxwh sweep")
    if out is None and jax.process_count() > 1:
        raise InputError("several processes need --out, a folder that they all see")
    changes = read_changes(env_id, written, assignments, total_steps=total_steps)
    group = Single(training.configure(env_id, out, seed, changes, how.resume), devices)
    check_effects(group.configs, [changes])
    if out is not None:
        with hosts.failing_together():
            folder.check_usable(out, group.configs[0], how.resume)
    group.check()
    out = out or folder.new_folder(env_id)

    ppo, verb = group.ppo, "Resuming" if how.resume and record.has_run(out) else "Training"
    steps = ppo.num_updates * ppo.steps_per_update
    _say(f"{verb} {env_id} for {steps:,} steps on {_describe(devices)}, into {out}")
    with _resumable(out), _display(ppo.num_updates, ppo.env) as show:
        (done,) = train_group(group, [out], how, show)
    held = f" ({done.decisions:,} decisions)" if done.decisions != done.steps else ""
    if hosts.is_first():
        print(f"Trained {done.steps:,} steps{held}. Next: jaxwh eval {shlex.quote(str(out))}")


def reproduce(folder: Path, as_json: bool, devices: Devices) -> int:
    from jaxwh.runs import checkpoint, reproducing
    from jaxwh.runs.folder import read_config

    env, updates = read_config(folder).env(), max(checkpoint.saved_updates(folder), default=0)
    with _display(max(updates, 1), env) as show:
        found = reproducing.reproduce(folder, devices=devices or jax.devices()[:1], callback=show)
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
                "The recorded set-up is the same. Was run.json or the env's code changed, or a GPU "
                "used without --deterministic?"
            )
    return int(not found.identical)


def sweep(
    env_id: str,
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
    **keeping: Any,
) -> None:
    from jaxwh.reports import sweeps
    from jaxwh.runs import sweeping
    from jaxwh.runs.sweep_plan import MAX_MEMBERS, SweepPlan

    how, (written, listed) = _keeping(out, keeping), read_config_files(configs)
    given, known = read_changes(env_id, [], assignments, total_steps=total_steps), _known(env_id)
    # The command line overrides the files.
    varied = read_sweeps(map(split_values, over), known)
    swept = read_sweeps((x for x in listed if x[0] not in given), known) | varied
    changes = {k: x for k, x in read_assignments(written, known).items() if k not in varied} | given

    plan, numbers = SweepPlan.read(out) if out and how.resume else SweepPlan(), None
    if (seed, seeds) != (None, None):
        first = plan.seeds[0] if seed is None else seed
        check_count(
            "--seeds", count := len(plan.seeds) if seeds is None else seeds, high=MAX_MEMBERS
        )
        numbers = range(first, first + count)
    plan = plan.updated(numbers, swept, changes, episodes)
    if out is None:
        plan.members(env_id, Path())  # so that a mistake leaves no folder behind
        out = folder.new_folder(env_id, "-sweep")
    members = plan.members(env_id, out, how.resume)

    def watch(updates: int) -> Any:
        _say(f"Training {len(members):,} runs of {env_id} on {_describe(devices)}, into {out}")
        return sweep_display(updates)

    with _resumable(out):
        sweeping.run_sweep(plan, members, out, how, devices, stack_size, watch)
    results = sweeps.report(members, out, plan.episodes)
    if as_json:
        print((out / sweeps.RESULTS_FILE).read_text(), end="")
    else:
        print_sweep(results)
    _say(f"Wrote {out / sweeps.RESULTS_FILE} and {out / sweeps.PLOT_FILE}")


def read_changes(
    env_id: str, written: list[str], assignments: list[str], **ppo_flags: int | None
) -> dict[str, Any]:
    """To the preset. The command line's take the place of those `written` in a file."""
    known = _known(env_id)
    changes = read_assignments(assignments, known)
    for name, value in ppo_flags.items():
        if value is not None and changes.setdefault(f"ppo.{name}", value) != value:
            raise InputError(f"--{name.replace('_', '-')} and --set ppo.{name} disagree")
    return read_assignments(written, known) | changes


def _known(env_id: str) -> dict[str, Any]:
    return RunConfig.from_preset(env_id).flat()


def _keeping(out: Path | None, flags: dict[str, Any]) -> Keeping:
    if flags["resume"] and out is None:
        raise InputError("--resume needs --out, the folder to go on in")
    return Keeping(**flags)


@contextlib.contextmanager
def _resumable(out: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        with contextlib.suppress(OSError):  # the terminal may have closed
            _say(f"To go on, repeat the command with --out {shlex.quote(str(out))} --resume")
        raise


def _display(updates: int, env: Any) -> Any:
    outcome = next(iter(as_environment(env).outcomes), None)
    return progress_display(updates, outcome) if hosts.is_first() else contextlib.nullcontext()


def _describe(devices: Devices) -> str:
    kind = jax.local_devices()[0].device_kind
    return f"{len(devices)} x {kind}" if devices else kind


def _say(words: str) -> None:
    if hosts.is_first():
        print(words, file=sys.stderr)
