"""Start a run from the weights and normalizers of another."""

import json
import warnings
from pathlib import Path
from typing import Any

import jax

from jaxwh.config.aids import OBSERVATION_AIDS
from jaxwh.config.resolve import SourceRun
from jaxwh.config.run_config import Origin, RunConfig
from jaxwh.core.errors import InputError
from jaxwh.learners import find_learner
from jaxwh.runs import checkpoint, folder, record
from jaxwh.runs.checkpoint import Arrays
from jaxwh.runs.run import check_fits, open_checkpoint

# This file in a pretrained run has settings for fine-tuning, since the run's own settings are for
# much longer training.
FINE_TUNING_FILE = "fine_tuning.json"


def open_source(source: Path) -> tuple[SourceRun, Origin]:
    """Return the settings and the checkpoint of a run folder, or of one of its `checkpoints/N`."""
    path, update = _locate(source)
    then, file = folder.read_config(path), path / FINE_TUNING_FILE
    state, progress = open_checkpoint(path, then, update)
    folder.warn_of_changes(path, then)
    advised = json.loads(file.read_bytes()) if record.is_pretrained(path) else {}
    steps = progress.steps + (then.init_from.steps if then.init_from else 0)
    digest = checkpoint.weights_sha256(state.agent)
    return SourceRun(then, advised), Origin(
        record.full_name(source), progress.updates, digest, steps
    )


def checkpoint_path(source: Path, updates: int) -> Path:
    """Return the path of the checkpoint with the update number `updates` in `source`'s run."""
    return _locate(source)[0] / checkpoint.CHECKPOINTS / str(updates)


def is_source(began: Origin, source: Path) -> bool:
    """Return whether `source` is the run in `began`, and the same checkpoint if it names one."""
    path, update = _locate(Path(record.full_name(source)))
    return path == _locate(Path(began.path))[0] and update in (None, began.updates)


def first_arrays(config: RunConfig) -> tuple[Arrays, list[str]]:
    """Return the arrays to copy from the source run, and the parts that no longer fit, as text.

    Raises:
        InputError: if any part that the policy needs in order to act does not fit.
    """
    assert config.init_from is not None
    (path, _), source = _locate(Path(config.init_from.path)), config.init_from.path
    then = folder.read_config(path)
    state, _ = open_checkpoint(path, then, config.init_from.updates)
    try:
        check_fits(then, *config.made)
    except InputError as error:
        raise InputError(f"cannot start from {source}: {error}") from error
    learner, params = config.trainer()
    theirs = jax.device_get(_carried(state))
    ours = jax.eval_shape(_carried, learner.blank_state(params))

    misfits: dict[str, str] = {}
    training_only = {*learner.training_only, "return_moments"}
    if config.learner_name == then.learner_name:  # the source may have more, such as cost critics
        training_only |= {*find_learner(then.algo).training_only}
    for name in sorted(theirs.keys() | ours.keys()):
        old, new = (list(x[name].shape) if name in x else "absent" for x in (theirs, ours))
        if old != new:
            spare = training_only & set(name.split("/"))
            if not spare and config.learner_name != then.learner_name:
                raise InputError(
                    f"cannot start from {source}: its agent is {then.learner_name}'s, and "
                    f"{config.learner_name}'s has different parts, such as {name}"
                )
            if not spare:
                raise InputError(
                    f"cannot start from {source}: acting needs {name}, which was {old} there and "
                    f"is {new} here; keep the same network and observations"
                )
            if name in ours:
                misfits.setdefault(min(spare), f"{name} was {old} and is {new}")
    # Matching shapes are not enough: the weights also depend on settings such as the activation.
    unused = learner.unused_settings()
    network = [f"{learner.name}.{x}" for x in learner.network_settings if x not in unused]
    for name in (*OBSERVATION_AIDS, *network, "encoder"):
        if (old := _meaning(then, name)) != _meaning(config, name) and name in then.flat():
            raise InputError(
                f"cannot start from {source}: it was trained with {name}={old!r}; keep that value"
            )
    # Reinitialise the whole part, since its other layers were trained with the one that changed.
    afresh = {*misfits, *config.init_from.reinitialized}
    kept = {k: x for k, x in theirs.items() if k in ours and afresh.isdisjoint(k.split("/"))}
    return kept, [f"{part} ({cause})" for part, cause in misfits.items()]


def check(config: RunConfig) -> None:
    """Raise if the source run does not fit, and warn about any parts that are reinitialised."""
    if config.init_from and (afresh := first_arrays(config)[1]):
        warnings.warn(
            f"the actor of {config.init_from.path} is copied in full, but these parts no longer "
            f"fit and are reinitialised: {'; '.join(afresh)}",
            stacklevel=2,
        )


def _meaning(config: RunConfig, name: str) -> Any:
    """Return the part of a setting that the weights depend on, which omits an encoder's module."""
    value = config.flat().get(name)
    return value.partition(":")[2] if value and name == "encoder" else value


def _carried(state: Any) -> Arrays:
    return checkpoint.to_arrays({"agent": state.agent, "return_moments": state.return_moments})


def _locate(source: Path) -> tuple[Path, int | None]:
    """The run folder, and the checkpoint if one is named."""
    source = record.locate(source)
    if source.parent.name == checkpoint.CHECKPOINTS and source.name.isdecimal():
        return source.parents[1], int(source.name)
    return source, None
