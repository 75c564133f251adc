"""The subcommands that do not train: settings in, a library call, and the result printed."""

import re
import sys
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxwh
from jaxwh.cli.output import print_result, print_table, summarise, with_intervals
from jaxwh.cli.settings import read_settings
from jaxwh.cli.training import Devices
from jaxwh.cli.values import as_text, read_assignments
from jaxwh.core.errors import GUIDE, InputError, check_count
from jaxwh.core.files import check_output
from jaxwh.core.foreign import as_environment
from jaxwh.core.registry import constructor, default_settings, is_gymnasium, option_defaults
from jaxwh.runs import timing
from jaxwh.runs.config import CHOICES, MAX_SEED, RunConfig
from jaxwh.runs.configuring import configure
from jaxwh.runs.effects import check_effects
from jaxwh.runs.folder import read_config
from jaxwh.runs.record import has_run

# Matplotlib, Pillow and SciPy take seconds to import, so only the commands that need them do.


def list_envs(env_id: str | None) -> None:
    if env_id is not None:
        print_table([(k, as_text(v)) for k, v in RunConfig.from_preset(env_id).flat().items()])
        return
    heading = "id", "time limit", "step reward", "solved at", "action", "observation"
    print_table([heading, *((each, *summarise(*jaxwh.make(each))) for each in jaxwh.registered())])


def bench(
    env_id: str,
    num_envs: int | None,
    train: bool,
    assignments: list[str],
    as_json: bool,
    devices: Devices,
) -> None:
    if train:
        changes = read_settings(env_id, (), assignments, num_envs=num_envs).changes
        config = configure(env_id, None, None, changes, resume=False)
        check_effects([config], [changes])
        learner, params = config.trainer(devices)
        job, num_envs = timing.training(learner, params), learner.config.num_envs
        held = learner.steps_per_update // learner.decisions_per_update
    else:
        env, params = _make(env_id, assignments)
        num_envs = 4096 if num_envs is None else num_envs
        job, held = timing.stepping(env, params, num_envs, devices=devices), 1
    rate, compile_seconds, _ = timing.measure({env_id: job})[env_id]
    result = {
        "env": env_id,
        "device": jax.devices()[0].device_kind,
        "device_count": len(devices) if devices else 1,
        "num_envs": num_envs,
        "steps_per_second": rate,
        "decisions_per_second": rate / held,
        "compile_seconds": compile_seconds,
    }
    print_result(result, as_json)


def evaluate(
    folder: Path,
    episodes: int,
    seed: int,
    checkpoint: int | None,
    assignments: list[str],
    as_json: bool,
    report: Path | bool | None,
    trajectories: Path | bool | None,
) -> None:
    from jaxwh.reports import trajectories as saving
    from jaxwh.reports.scoring import score

    key, run = _key(seed), _load(folder, checkpoint, assignments)
    page_path = folder / "report.html" if report is True else report
    npz_path = folder / "trajectories.npz" if trajectories is True else trajectories
    if page_path:
        from jaxwh.reports import report as reporting

        reporting.check(run, page_path)
    if npz_path:
        saving.check_path(npz_path)
        saved = min(episodes, saving.most_episodes(run.env, run.params))

    stats, played = score(run.env, run.params, run.policy, key, episodes)
    scores = {name: x[()] for name, x in stats.items() if x.ndim == 0}
    if lost := np.isnan(stats["returns"]).sum():
        warnings.warn(
            f"{lost:,} of the episodes have no return: an observation, action or reward in them "
            "was not a number",
            stacklevel=2,
        )
    names = ("trained_steps", "trained_decisions", "finished", "weights_sha256")
    identity = {name: getattr(run, name) for name in names}
    scores = with_intervals(scores, played.figures) if played else scores
    print_result({"env": run.config.env_id, "seed": seed, **scores, **identity}, as_json)
    if npz_path:
        saving.save_trajectories(run.env, run.params, run.policy, key, saved, npz_path)
        part = f": the first {saved:,} episodes, the most it can hold" if saved < episodes else ""
        print(f"Wrote {npz_path}{part}", file=sys.stderr)
    if played and page_path:
        reporting.save_report(
            run, seed, played, page_path, lambda x: print(f"Report: {x}", file=sys.stderr)
        )
        print(f"Wrote {page_path}", file=sys.stderr)


def render(
    source: str, out: Path, seed: int, checkpoint: int | None, assignments: list[str]
) -> None:
    from jaxwh.render import demo_policy, save_episode

    key, path = _key(seed), Path(source)
    has_folders = len(path.parts) > 1 and ":" not in path.name
    is_id = source in jaxwh.registered()
    if has_run(path) or (not is_id and (path.exists() or has_folders)):
        if is_id:
            print(f"Drawing the run in the folder {source}, not the env's demo", file=sys.stderr)
        run = _load(path, checkpoint, assignments)
        env, params, policy = run.env, run.params, run.policy
        check_output(out, as_environment(run.config.env()).input_files)  # even on another floor
    elif checkpoint is not None:
        raise InputError(f"--checkpoint is for a run folder, and {source} is not one")
    else:
        env, params = _make(source, assignments)
        env, policy = demo_policy(env, params)
    episode = save_episode(env, params, policy, key, out)
    print(f"Wrote {out}: {episode.ending} after {episode.length:,} steps")


def check(env_id: str, assignments: list[str]) -> None:
    if is_gymnasium(env_id):
        options = read_assignments(assignments, option_defaults(env_id))
        jaxwh.check_env(constructor(env_id)(**options))
        print(f"{env_id} passes Gymnasium's checker. To train on it, port it as {GUIDE} shows.")
    else:
        jaxwh.check_env(*_make(env_id, assignments))
        print(f"{env_id} passes every check.")


def show_map(file: Path, out: Path | None, assignments: list[str], as_json: bool) -> None:
    from jaxwh.envs.warehouse.floors.maps.summary import summarise_map
    from jaxwh.render import preview

    if out:
        preview.check_path(out)
    if "map" in (settings := _env_changes("WarehouseLidar-v0", assignments)):
        raise InputError(f"the map is {file}, so --set cannot name another")
    env, _ = jaxwh.make("WarehouseLidar-v0", map=file, **settings)
    if out:
        check_output(out, env.input_files)
    print_result(summarise_map(env), as_json)
    if out:
        preview.save_preview(env, out)
        print(f"Wrote {out}", file=sys.stderr)


def _env_changes(env_id: str, assignments: list[str]) -> dict[str, Any]:
    known = default_settings(env_id) | dict.fromkeys(
        getattr(constructor(env_id), "part_options", ())
    )
    for name in (each.partition("=")[0].strip() for each in assignments):
        if name not in known and (name in CHOICES or re.fullmatch(r"\w+\.\w+", name)):
            raise InputError(f"{name} applies only to training")
    return read_assignments(assignments, known)


def _make(env_id: str, assignments: list[str]) -> tuple[Any, Any]:
    return jaxwh.make(env_id, **_env_changes(env_id, assignments))


def _load(folder: Path, checkpoint: int | None, assignments: list[str]) -> Any:
    changes = _env_changes(read_config(folder).env_id, assignments)
    return jaxwh.load(folder, checkpoint=checkpoint, **changes)


def _key(seed: int) -> jax.Array:
    check_count("seed", seed, 0, MAX_SEED)
    return jax.random.key(seed)
