"""The subcommands that take a run, or a baseline in its place."""

import sys
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxwh
from jaxwh.cli import studies
from jaxwh.cli.commands import env_changes, make_env
from jaxwh.cli.output import (
    print_comparison,
    print_failures,
    print_floors,
    print_result,
    with_intervals,
)
from jaxwh.cli.sizing_output import print_sizing
from jaxwh.config.parse import parse_value
from jaxwh.config.run_config import MAX_SEED
from jaxwh.core import host_env
from jaxwh.core.errors import InputError, check_count
from jaxwh.core.extras import require_extra
from jaxwh.core.files import check_output
from jaxwh.core.foreign import as_environment
from jaxwh.core.registry import variant
from jaxwh.core.setting_rules import rules_of
from jaxwh.reports.outputs import PAGE, check_saved_as
from jaxwh.reports.sources import Source
from jaxwh.runs.baselines import DEFAULT_ENV, is_baseline
from jaxwh.runs.folder import read_config
from jaxwh.runs.record import PRETRAINED, has_run, is_pretrained
from jaxwh.runs.run import Run

# Matplotlib, Pillow, SciPy and ONNX take seconds to import, so each command imports what it needs.


def evaluate(
    folder: Path,
    episodes: int | None,
    seed: int,
    checkpoint: int | None,
    assignments: list[str],
    as_json: bool,
    report: Path | bool | None,
    trajectories: Path | bool | None,
    protective_stop: bool,
    by_floor: bool = False,
) -> None:
    """Run `jaxwh eval`: score a policy. The arguments are the command's flags."""
    from jaxwh.reports import trajectories as saving
    from jaxwh.reports.scoring import score, usual_episodes

    source = Source.parse(folder, protective_stop)
    key, run = _key(seed), _open(source, checkpoint, assignments)
    if True in (report, trajectories) and (is_baseline(folder) or is_pretrained(run.path)):
        raise InputError(
            f"{folder} has no folder to write in; name the file after --report or --trajectories"
        )
    episodes = usual_episodes(run.env) if episodes is None else episodes
    page_path = Path(source.location, "report.html") if report is True else report
    npz_path = Path(source.location, "trajectories.npz") if trajectories is True else trajectories
    if by_floor and not hasattr(as_environment(run.env).unwrapped, "floors"):
        raise InputError(f"--by-floor is for a warehouse, and this is {run.env_id}")
    if page_path:
        from jaxwh.reports.warehouse import report as reporting

        reporting.check(run, page_path)
    if npz_path:
        check_saved_as(npz_path, ".npz")
        saved = min(episodes, saving.most_episodes(run.env, run.params))
    stats, _, played = score(run.config.with_costs(run.env), run.params, run.policy, key, episodes)
    scores = {name: x for name, x in stats.items() if x.ndim == 0}
    if lost := np.isnan(stats["returns"]).sum():
        warnings.warn(
            f"{lost:,} of the episodes have no return: an observation, action or reward in them "
            "was not a number",
            stacklevel=2,
        )
    names = ["trained_steps", "total_trained_steps"]
    names += ["trained_decisions", "finished", "weights_sha256"]
    identity = {} if is_baseline(folder) else {name: getattr(run, name) for name in names}
    if source.stop:
        identity["protective_stop"] = True
    scores = with_intervals(scores, played.figures) if played else scores
    result = {"env": run.env_id, "seed": seed, **scores, **identity}
    if played and as_json:
        result |= {"failed_episodes": played.failed, "failures": played.failures}
    floors = played.by_floor() if played and (by_floor or played.floor_names) else {}
    if floors and as_json:
        result["floors"] = {
            name: with_intervals({"episodes": len(each.episodes["layout"])}, each.figures)
            for name, each in floors.items()
        }
    print_result(result, as_json)
    if played and not as_json:
        print_floors(floors)
        print_failures(played.failures)
    if npz_path:
        saving.save_trajectories(run.env, run.params, run.policy, key, saved, npz_path)
        part = f": the first {saved:,} episodes, the most it can hold" if saved < episodes else ""
        print(f"Wrote {npz_path}{part}", file=sys.stderr)
    if played and page_path:
        reporting.save_report(
            run, seed, played, page_path, lambda x: print(f"Report: {x}", file=sys.stderr)
        )
        print(f"Wrote {page_path}", file=sys.stderr)


def compare(
    sources: list[str],
    episodes: int | None,
    seed: int | None,
    assignments: list[str],
    as_json: bool,
    report: Path | None,
    protective_stop: bool,
    reference: Path | None,
    held_out: bool,
) -> None:
    """Run `jaxwh compare` on policies or on sweeps. The arguments are the command's flags."""
    from jaxwh.reports.trials import holds_sweeps

    for_runs = {"--episodes": episodes is not None, "--seed": seed is not None}
    for_runs |= {"--set": bool(assignments), "--protective-stop": protective_stop}
    if reference or held_out or any(map(holds_sweeps, sources)):
        if not any(map(holds_sweeps, sources)) and any(has_run(Path(x)) for x in sources):
            raise InputError(
                "--reference and --held-out are for the folders of sweeps, not of runs"
            )
        if flag := next((flag for flag, given in for_runs.items() if given), None):
            raise InputError(
                f"{flag} is for comparing runs, since sweeps are compared by their recorded "
                "scores; to score a sweep again, use jaxwh sweep --resume with a new --episodes "
                "or --eval-set"
            )
        studies.compare(sources, report, reference, held_out, as_json)
        return
    if report:
        check_saved_as(report, *PAGE)
    named = [Source.parse(name, protective_stop) for name in sources]
    first = next((x for x in named if not is_baseline(x)), named[0])
    changes = _changes(first.location, assignments)
    comparison = jaxwh.compare(named, episodes=episodes, seed=seed or 0, **changes)
    print_comparison(comparison, as_json)
    if report:
        comparison.save_page(report)
        print(f"Wrote {report}", file=sys.stderr)


def fleet(
    floor: str,
    sources: list[str],
    work: str | None,
    out: Path | None,
    report: Path | None,
    robots: str | None,
    minutes: float | None,
    episodes: int | None,
    no_baselines: bool,
    no_protective_stop: bool,
    seed: int,
    assignments: list[str],
    as_json: bool,
) -> None:
    """Run `jaxwh fleet`: size a fleet for a site. The arguments are the command's flags."""
    from jaxwh.envs.warehouse.floors.layouts import SIZES
    from jaxwh.reports.warehouse import sizing

    # Check the output paths first, so that a bad one does not waste minutes of simulation.
    for path, kind in (out, (".png",)), (report, PAGE):
        if path:
            check_saved_as(path, *kind)
    changes = env_changes("WarehouseOrders-v0", assignments)
    if given := sorted(changes.keys() & {"map", "layouts"}):
        raise InputError(f"the floor is {floor}, so --set cannot give {given[0]}")
    if work and "work" in changes:
        raise InputError("give the work file with --work or with --set, not both")
    changes["layouts" if floor in SIZES and not Path(floor).exists() else "map"] = floor
    changes |= {"work": work} if work else {}
    alone = no_baselines or changes.keys() & {"work", "orders_per_hour"}
    result = sizing.size_fleet(
        list(dict.fromkeys([*sources, *([] if alone else sizing.BASELINES)])),
        sizes=None if robots is None else parse_value("--robots", robots, {"--robots": ()}),
        minutes=minutes,
        episodes=episodes,
        seed=seed,
        protective_stop=not no_protective_stop,
        progress=lambda words: print(words, file=sys.stderr),
        **changes,
    )
    print_sizing(result, as_json)
    for path, save in (out, result.save_plot), (report, result.save_report):
        if path:
            save(path)
            print(f"Wrote {path}", file=sys.stderr)


def render(
    source: str,
    out: Path,
    seed: int,
    checkpoint: int | None,
    assignments: list[str],
    episode: int,
    protective_stop: bool,
) -> None:
    """Run `jaxwh render`: draw one episode. The arguments are the command's flags."""
    from jaxwh.render.clips import check_format, demo_policy, save_episode

    check_count("--episode", episode, 0)
    check_format(out)
    key, path, named = _key(seed), Path(source), Source.parse(source)
    has_folders = (
        len(path.parts) > 1 and ":" not in path.name and not source.startswith(host_env.PREFIX)
    )
    is_id = source in jaxwh.registered()
    is_named = is_baseline(source) or source.startswith(PRETRAINED) or named.stop
    if is_named or has_run(path) or ((path.exists() or has_folders) and not is_id):
        if is_id:
            print(f"Drawing the run in the folder {source}, not the env's demo", file=sys.stderr)
        run = _open(Source.parse(named, protective_stop), checkpoint, assignments)
        env, params, policy = run.env, run.params, run.policy
        # Protect the run's own input files, even if `--set` has chosen another floor.
        check_output(out, rules_of(run.config.env()).input_files())
    elif checkpoint is not None:
        raise InputError(f"--checkpoint is for a run folder, and {source} is not one")
    else:
        env, params = make_env(source, assignments)
        env, policy = demo_policy(env, params)
        policy = jaxwh.protective_stop(env, params, policy) if protective_stop else policy
    clip = save_episode(env, params, policy, key, out, episode)
    print(f"Wrote {out}: {clip.ending} after {clip.length:,} steps")


def export(
    folder: Path,
    out: Path,
    ros: bool,
    checkpoint: int | None,
    assignments: list[str],
    as_json: bool,
    protective_stop: bool | None,
) -> None:
    """Run `jaxwh export`: write an ONNX file. The arguments are the command's flags."""
    require_extra("export", "exporting a policy")
    source = Source.parse(folder)
    if source.stop and protective_stop is False:
        raise InputError(
            f"{folder} asks for the protective stop, but --no-protective-stop leaves it out"
        )
    run = _open(Source(source.location), checkpoint, assignments)  # the export adds the stop itself
    result = jaxwh.export_onnx(run, out, ros=ros, protective_stop=source.stop or protective_stop)
    print_result(result, as_json)
    print(f"Wrote {out}", file=sys.stderr)


def _changes(source: str, assignments: list[str]) -> dict[str, Any]:
    env_id = DEFAULT_ENV if is_baseline(source) else read_config(Path(source)).env_id
    names = [each.partition("=")[0].strip() for each in assignments]
    return env_changes(variant(env_id, names), assignments)


def _open(source: Source, checkpoint: int | None, assignments: list[str]) -> Run:
    return source.open(checkpoint=checkpoint, **_changes(source.location, assignments))


def _key(seed: int) -> jax.Array:
    check_count("seed", seed, 0, MAX_SEED)
    return jax.random.key(seed)
