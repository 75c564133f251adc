"""Train into a run folder."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jaxwh.batch.episodes import ending_rates
from jaxwh.config.run_config import RunConfig
from jaxwh.core import naming
from jaxwh.core.errors import InputError
from jaxwh.core.files import writing
from jaxwh.core.registry import as_plain
from jaxwh.experiments.progress import run_display
from jaxwh.runs import evaluation, fine_tuning, folder, hosts, metrics
from jaxwh.runs.checkpoint import Progress
from jaxwh.runs.devices import for_run
from jaxwh.runs.group import Single, one_run
from jaxwh.runs.loop import train_group
from jaxwh.runs.metrics import Row
from jaxwh.runs.options import RunOptions
from jaxwh.runs.planning import Request, check_effects, configure, with_choices
from jaxwh.runs.record import full_name, is_pretrained, locate
from jaxwh.runs.run import Run, load
from jaxwh.runs.trust import trusting


def train(
    env_id: Any,
    out: str | os.PathLike[str],
    *,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    devices: Any = None,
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
) -> Run:
    """Train a policy and save it in a run folder, as `jaxwh train` does.

    Each evaluation during training plays the same 256 episodes, or 16 in a Python environment. Each
    multiple of `eval_every_steps` is rounded down to whole updates, and is logged as `eval_steps`.
    If an update is longer than that, some points are skipped with a warning.

    `eval_set` must not change the shapes of observations or actions. If no evaluation interval is
    given, the held-out settings are scored once, at the end. A resumed run keeps `eval_set` and
    `eval_every_steps`, and cannot change its held-out settings once it has scores for them. A file
    that `eval_set` names is not copied into the run folder, so resuming on another machine needs
    `eval_set` again, or `trust_code`.

    Args:
        env_id: an id, `gymnasium:ID`, `module:Name`, or an env's class.
        out: the run folder. It must not already hold a run, unless that run is being resumed.
        seed: the random seed, 0 by default.
        settings: changes to the preset, by the names that `--set` takes, such as "ppo.gamma".
        devices: the devices to shard the environments over. The default is one accelerator, or a
            device for each core of a CPU where that helps. A resumed run keeps its own number.
        callback: a function that is called with each update's row of metrics.
        algo: "ppo", "ppo-lagrangian", "sac", "dqn", "pqn", or a subclass of `Learner`.
        preset: the id whose preset to use, or "none". The default is the env's own preset, or that
            of its nearest base class.
        encoder: a flax module from one observation to a vector of features.
        hook: a `Hook`, to run between updates. `algo`, `encoder` and `hook` may also be given as
            `module:Name`.
        init_from: a run, or one of its `checkpoints`, to fine-tune. Training starts from its
            weights, normalisers and settings.
        extend_to: a larger total of steps, to which the finished run in `out` is trained further.
        progress: whether to show progress. By default it shows in a terminal and in a notebook.
        trust_code: as for `jaxwh.load`, for a run that is resumed or fine-tuned.
        **options: `resume`, `checkpoint_every` (seconds), `eval_every` (updates),
            `eval_every_steps`, `eval_set` (held-out options and params of the env, by name),
            `tensorboard`, `csv`, `wandb` (a project), and `deterministic`, which is true by default
            and makes a GPU give the same weights on every run.

    Returns:
        The trained run, as `jaxwh.load` opens it.
    """
    path, env_id, how = locate(out).absolute(), as_env_id(env_id), run_options(extend_to, options)
    chosen = {"algo": algo, "preset": preset, "encoder": encoder, "hook": hook}
    request = as_request(env_id, settings, init_from, **chosen)
    with trusting(trust_code):
        config = prepare(env_id, path, seed, request, how, extend_to)
        train_one(checked_group(config, path, how, devices), path, how, progress, callback)
        return load(path)


def as_env_id(env: Any) -> str:
    """Return the name that a run records for an env's id or class."""
    if isinstance(env, str | type):
        return env if isinstance(env, str) else naming.class_name(env)
    raise InputError(
        f"a run records its env by name, so give an id or a class, and not a {type(env).__name__} "
        "object; pass the env's options in the argument settings"
    )


def as_request(
    env_id: str, settings: Mapping[str, Any] | None, init_from: Any, **choices: Any
) -> Request:
    """Collect the settings in the arguments of `train` or `sweep` into a `Request`."""
    if isinstance(init_from, Run):  # use the exact checkpoint that it was opened at
        init_from = fine_tuning.checkpoint_path(init_from.path, init_from.trained_updates)
    return Request(with_choices(env_id, settings or {}, **choices, init_from=init_from))


def run_options(extend_to: int | None, given: Mapping[str, Any]) -> RunOptions:
    """Build `RunOptions` from those `given`. Extending a run implies resuming it."""
    options = RunOptions(**given)
    return options if extend_to is None else dataclasses.replace(options, resume=True)


def prepare(
    env_id: str,
    path: Path | None,
    seed: int | None,
    request: Request,
    how: RunOptions,
    extend_to: int | None,
) -> RunConfig:
    """Resolve a run's config, and check its settings, its folder and any run to fine-tune."""
    if path and is_pretrained(path):
        raise InputError(f"{full_name(path)} is part of jaxwh; fine-tune it with --init-from")
    config = configure(env_id, request, as_plain(seed), path if how.resume else None, extend_to)
    check_effects([config], [request.values])
    with hosts.failing_together():
        if path is not None:
            folder.check_usable(path, config, how.resume)
        if path is None or folder.is_untrained(path):
            fine_tuning.check(config)
        evaluation.evaluators([config], [path], how)
    return config


def checked_group(config: RunConfig, path: Path | None, how: RunOptions, devices: Any) -> Single:
    """Set the run up on its devices, and trace it to find faults before writing anything."""
    devices = for_run(config, devices, path if how.resume else None)
    group = one_run(config, devices, how.deterministic)
    group.check()
    return group


def train_one(
    group: Single,
    path: Path,
    how: RunOptions,
    progress: bool | None,
    callback: Callable[[Row], None] | None = None,
) -> Progress:
    """Train one run into `path` while showing its progress, and return how far it got."""
    shown = progress if hosts.is_first() else False
    with run_display(group.learner.num_updates, group.learner.env, shown) as show:
        return train_group(group, [path], how, with_callback(show, callback), draw_curve)[0]


def with_callback(
    show: Callable[[Row], None], callback: Callable[[Row], None] | None
) -> Callable[[Row], None]:
    """Show each row, and then give it to the user's callback, if there is one."""

    def on_row(row: Row) -> None:
        show(row)
        if callback:
            callback(row)

    return on_row


def draw_curve(path: Path, config: Any) -> None:
    """Save the learning curve of the run in `path`, in its folder."""
    from jaxwh.render.curves import save_learning_curve  # Matplotlib is slow to import

    rows = metrics.read_metrics(path)
    with writing(path / folder.CURVE_FILE) as file:
        save_learning_curve(rows, ending_rates(config.env()), config.env_id, file)
