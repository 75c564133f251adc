"""Train a preset into a run folder."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jaxwh.core.errors import InputError
from jaxwh.runs import folder
from jaxwh.runs.config import RunConfig
from jaxwh.runs.effects import check_effects
from jaxwh.runs.group import Single
from jaxwh.runs.loop import Keeping, train_group
from jaxwh.runs.metrics import Row
from jaxwh.runs.record import has_run
from jaxwh.runs.run import Run, load


def train(
    env_id: str,
    out: str | os.PathLike[str],
    *,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    devices: Any = None,
    callback: Callable[[Row], None] | None = None,
    **keeping: Any,
) -> Run:
    """Train an env's preset into the run folder `out`, as `jaxwh train` does, and open it.

    Args:
        seed: 0 by default.
        settings: changes to the preset, by the names that `--set` takes, such as "ppo.gamma".
        devices: to share the instances over.
        callback: is given each update's row of metrics.
        **keeping: `resume`, `checkpoint_every` (seconds), `eval_every` (updates), `tensorboard`.
    """
    path, how = Path(out).absolute(), Keeping(**keeping)
    group = Single(configure(env_id, path, seed, settings or {}, how.resume), devices)
    check_effects(group.configs, [settings or {}])
    group.check()
    train_group(group, [path], how, callback)
    return load(path)


def configure(
    env_id: str, path: Path | None, seed: int | None, changes: Mapping[str, Any], resume: bool
) -> RunConfig:
    """The preset with these changes. A run that is resumed keeps whatever is not given again."""
    if resume and path and has_run(path):
        config = folder.resumable_config(path)
        if config.env_id != env_id:
            raise InputError(f"cannot resume {path} with {env_id}: its env is {config.env_id}")
        config = config.with_changes(changes)
    else:
        config = RunConfig.from_preset(env_id, changes=changes)
    return config if seed is None else config.with_seed(seed)
