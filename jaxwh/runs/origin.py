"""Start a run from another's weights and normalisers."""

import dataclasses
import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from jaxwh.core.errors import InputError
from jaxwh.core.foreign import as_environment
from jaxwh.core.registry import carried_over, default_settings
from jaxwh.learners import algo_name, find_learner
from jaxwh.runs import checkpoint, folder, record
from jaxwh.runs.checkpoint import Arrays
from jaxwh.runs.config import Origin, RunConfig
from jaxwh.runs.presets import preset_spec
from jaxwh.runs.run import check_fits, open_checkpoint

# In a pretrained run: settings for training on from it, since its own are for a far longer run.
FINE_TUNING_FILE = "fine_tuning.json"

_OBSERVING_AIDS = "aids.reciprocal", "aids.features", "aids.frame_stack", "aids.frame_differences"


def config_from(source: Path, env_id: str, changes: Mapping[str, Any]) -> RunConfig:
    """The source's own settings with `changes`. It is a run folder, or one of its checkpoints."""
    path, update = _locate(source)
    then = folder.read_config(path)
    state, progress = open_checkpoint(path, then, update)
    advised = json.loads(file.read_bytes()) if (file := path / FINE_TUNING_FILE).exists() else {}
    config = RunConfig.from_preset(env_id, changes=_inherited(then, advised, env_id, changes))
    inherits_batch = config.algo == then.algo and changes.get("preset") is None
    if inherits_batch and f"{config.learner_name}.num_envs" not in changes:
        config = config.with_as_many_agents_as(then.env())
    digest = checkpoint.weights_sha256(state.agent)
    found = Origin(record.full_name(source), progress.updates, digest)
    return dataclasses.replace(config, init_from=found)


def source_config(source: Path) -> RunConfig:
    return folder.read_config(_locate(source)[0])


def checkpoint_path(source: Path, updates: int) -> Path:
    """The source that is one checkpoint of `source`'s run."""
    return _locate(source)[0] / checkpoint.CHECKPOINTS / str(updates)


def is_source(began: Origin, source: Path) -> bool:
    """Whether `source` names that run, and if it names a checkpoint, that one."""
    path, update = _locate(Path(record.full_name(source)))
    return path == _locate(Path(began.path))[0] and update in (None, began.updates)


def first_arrays(config: RunConfig) -> tuple[Arrays, list[str]]:
    """The source's arrays that this run starts with, and a phrase for each part that it cannot.

    Raises:
        InputError: if anything that acting needs does not fit.
    """
    assert config.init_from is not None
    (path, _), source = _locate(Path(config.init_from.path)), config.init_from.path
    then = folder.read_config(path)
    state, _ = open_checkpoint(path, then, config.init_from.updates)
    try:
        check_fits(then.env(), config.env())
    except InputError as error:
        raise InputError(f"cannot start from {source}: {error}") from error
    if (old_aid := then.aids.reciprocal) != config.aids.reciprocal:
        raise InputError(
            f"cannot start from {source}: it was fitted with aids.reciprocal={old_aid!r}; "
            "leave that as it was"
        )
    learner, params = config.trainer()
    theirs = jax.device_get(_carried(state))
    ours = jax.eval_shape(_carried, learner.blank_state(params))

    misfits: dict[str, str] = {}
    for name in sorted(theirs.keys() | ours.keys()):
        old, new = (list(x[name].shape) if name in x else "absent" for x in (theirs, ours))
        if old != new:
            spare = {*learner.training_only, "return_moments"} & set(name.split("/"))
            if not spare and config.learner_name != then.learner_name:
                raise InputError(
                    f"cannot start from {source}: its agent is {then.learner_name}'s, and "
                    f"{config.learner_name}'s has other parts, such as {name}"
                )
            if not spare:
                raise InputError(
                    f"cannot start from {source}: acting needs {name}, which was {old} there and "
                    f"is {new} here; leave the network and what it observes as they were"
                )
            if name in ours:
                misfits.setdefault(min(spare), f"{name} was {old} and is {new}")
    # A part goes whole: its other layers were fitted to the one that no longer fits.
    kept = {
        k: x for k, x in theirs.items() if k in ours and misfits.keys().isdisjoint(k.split("/"))
    }
    return kept, [f"{part} ({cause})" for part, cause in misfits.items()]


def check(config: RunConfig) -> None:
    """Refuse a source that does not fit, and warn of whatever starts afresh."""
    if config.init_from and (afresh := first_arrays(config)[1]):
        warnings.warn(
            f"the actor of {config.init_from.path} is taken whole, but these no longer fit and "
            f"start afresh: {'; '.join(afresh)}",
            stacklevel=2,
        )


def _carried(state: Any) -> Arrays:
    return checkpoint.to_arrays({"agent": state.agent, "return_moments": state.return_moments})


def _locate(source: Path) -> tuple[Path, int | None]:
    """The run folder, and the checkpoint if one is named."""
    source = record.locate(source)
    if source.parent.name == checkpoint.CHECKPOINTS and source.name.isdecimal():
        return source.parents[1], int(source.name)
    return source, None


def _inherited(
    then: RunConfig, advised: Mapping[str, Any], env_id: str, changes: Mapping[str, Any]
) -> dict[str, Any]:
    """All of the source's settings that still apply, under those `advised` and then `changes`."""
    # Shaping and penalties go on from where they ended, which the weights are fitted to.
    ended = {"aids.shaping_weight": then.aids.final_shaping_weight, "aids.penalty_anneal": 0.0}
    old, defaults = then.as_changes() | ended | dict(advised), default_settings(env_id)
    old = carried_over(old, then.env_id, env_id)
    own = {name: old.pop(name) for name in then.settings if name in old}
    own_changes = {name: x for name, x in changes.items() if name in defaults}
    settings = as_environment(then.env()).changed_settings(own, own_changes)

    # A hook's state is not carried over, so neither is the hook.
    old = {name: x for name, x in old.items() if name not in ("hook", "init_from")}
    if find_learner(algo_name(changes.get("algo") or then.algo)).name != then.learner_name:
        old = {k: x for k, x in old.items() if not k.startswith(f"{then.learner_name}.")}
    if changes.get("preset") is not None and "preset" not in defaults:
        # But for what the weights are fitted to.
        network = (f"{then.learner_name}.{x}" for x in find_learner(then.algo).network_settings)
        fitted = {*network, *_OBSERVING_AIDS}
        old = {name: x for name, x in old.items() if "." not in name or name in fitted}
    inherited = old | settings
    spec = preset_spec(then.env(), then.env_id, then.preset)
    for option, more in spec.preset_with.items() if spec else ():
        if changes.get(option) is not None and then.settings.get(option) is None:
            inherited = {name: x for name, x in inherited.items() if name not in more}
    return inherited | dict(changes)
