"""The config of a run that is about to train: new, resumed, extended, or from another's weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxwh.core.errors import InputError, check_count
from jaxwh.core.registry import default_settings
from jaxwh.runs import checkpoint, folder, origin
from jaxwh.runs.config import RunConfig
from jaxwh.runs.record import full_name, has_run, is_pretrained


def with_choices(env_id: str, changes: Mapping[str, Any], **choices: Any) -> dict[str, Any]:
    """`changes`, and those of the `CHOICES` that were given as flags or as keyword arguments."""
    given = {name: x for name, x in choices.items() if x is not None}
    for name, value in given.items():
        if name in default_settings(env_id):
            raise InputError(f"{env_id} has a setting of its own called {name}; rename that")
        if changes.get(name, value) != value:
            raise InputError(f"{name} is given twice, as {value} and as {changes[name]}")
    return {**changes, **given}


def configure(
    env_id: str,
    path: Path | None,
    seed: int | None,
    changes: Mapping[str, Any],
    resume: bool,
    extend_to: int | None = None,
) -> RunConfig:
    """The preset with these changes. A run that is resumed keeps whatever is not given again."""
    if path and is_pretrained(path):
        raise InputError(f"{full_name(path)} is part of jaxwh; train on from it with --init-from")
    changes = dict(changes)
    source = None if "init_from" in default_settings(env_id) else changes.pop("init_from", None)
    if resume and path and has_run(path):
        config = _resumed(env_id, path, changes, source)
        config = config if extend_to is None else _extended(config, path, extend_to)
    elif extend_to is not None:
        raise InputError(f"cannot extend {path}: it holds no run")
    elif source is not None:
        config = origin.config_from(Path(source), env_id, changes)
    else:
        config = RunConfig.from_preset(env_id, changes=changes)
    return config if seed is None else config.with_seed(seed)


def check_finished(path: Path, num_updates: int) -> None:
    """Refuse to extend a run that has not made so many."""
    if max(checkpoint.saved_updates(path), default=0) < num_updates:
        raise InputError(
            f"cannot extend {path}: it is unfinished; first finish it with --resume, unless it "
            "stopped at a non-finite number"
        )


def _resumed(env_id: str, path: Path, changes: dict[str, Any], source: Any) -> RunConfig:
    config = folder.resumable_config(path)
    if config.env_id != env_id:
        raise InputError(f"cannot resume {path} with {env_id}: its env is {config.env_id}")
    began = config.init_from
    if source is not None and not (began and origin.is_source(began, Path(source))):
        start = f"{began.path} at update {began.updates:,}" if began else "scratch"
        raise InputError(f"cannot resume {path} from {source}: it began from {start}")
    # The run's first command still resumes it, after an extension.
    if changes.get(total := f"{config.learner_name}.total_steps") in config.extended_from:
        del changes[total]
    return config.with_changes(changes)


def _extended(config: RunConfig, path: Path, total_steps: int) -> RunConfig:
    check_count("extend_to", total_steps, high=2**62)
    if total_steps == config.learner.total_steps:  # the same command, given again
        return config
    learner, longer = config.trainer()[0], config.extended_to(total_steps)
    check_finished(path, learner.num_updates)
    if longer.trainer()[0].num_updates <= learner.num_updates:
        least = (learner.num_updates + 1) * learner.steps_per_update
        raise InputError(
            f"cannot extend {path} to {total_steps:,} steps: that is the new total, and one more "
            f"update makes it {least:,}"
        )
    return longer
