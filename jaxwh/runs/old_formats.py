"""Read runs in earlier formats, which differ from the current one as follows.

- Formats 1 to 10 have no `mask_actions`, so they open and resume with action masks off.
- Formats 1 to 9 have no `sources` and no `code`, and hold `aids.penalties`, `aids.randomize` and
  `aids.mix` as text. All their settings count as chosen, except for limits that equal their own
  robot's and traffic that equals the default for their own floor.
- Formats 1 to 8 have no `compiler_options` and no `ppo.memory_cell`. Their cell is a GRU.
- Formats 1 to 7 have at most one map, and no `aids.penalties`, `aids.mix` or `aids.features`.
- Formats 1 to 6 have no robot and no `aids.reciprocal`.
- Formats 1 to 5 have only PPO, and their `config` ends at `seed`. The checkpoints of 4 and 5 have
  other keys, which are mapped here.
- Format 4 has no `digests` and no mask. Its runs on maps cannot be reproduced, because of later
  fixes to the traffic and the routes.
- Formats 1 to 3 have Orbax checkpoints of the agent alone, so they open but cannot be resumed.
- Formats 1 and 2 have no early checkpoint, and their warehouse runs open with `layouts="fixed"`.
- Format 1 has no `ppo.conv_channels`, and opens with `()`.
"""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import serialization

from jaxwh.core.errors import InputError
from jaxwh.core.host_env import PREFIX
from jaxwh.core.masks import has_action_mask
from jaxwh.core.registry import build, default_settings, rules_for
from jaxwh.learners import DEFAULT_ALGO, find_learner

# The prefixes of checkpoint keys in formats 4 and 5, with their current names.
_RENAMED = {
    "agent/action_bounds/": "action_bounds/",
    "instances/inputs/": "runner/obs/",
    "instances/memory": "runner/memory",
    "instances/state/": "runner/state/",
    "instances/tally/": "runner/episode/",
}

# The old import paths of classes that a run can name, with their current paths.
_MOVED = {
    "jaxwh.envs.warehouse.env:": "jaxwh.envs.warehouse.single:",
    "jaxwh.envs.warehouse.camera_env:": "jaxwh.envs.warehouse.single:",
    "jaxwh.ppo.trainer:PPO": "ppo",
}


def current_key(key: str, keys: Any) -> str:
    """Return the current name of `key`, which is one of a checkpoint's `keys`."""
    if "instances/tally/reward" in keys:
        for old, new in _RENAMED.items():
            if key.startswith(old):
                return new + key.removeprefix(old)
    return key


def update_config(config: dict[str, Any], version: int) -> None:
    """Add to a `run.json`'s config the settings that were implicit in its format `version`."""
    if version == 1:  # its networks flatten images
        config["ppo"]["conv_channels"] = ()
    if version <= 2 and "extra_sensors" in default_settings(config["env_id"]):  # a warehouse
        config["settings"]["layouts"] = "fixed"  # the only floor there was
    if version <= 9:
        config["sources"] = _known_sources(config)
    if version <= 10:  # learners ignored action masks in these formats
        learner = find_learner(config.get("algo", DEFAULT_ALGO))
        # If the env has no mask, keep the default, so that the config equals that of a new run.
        if learner.Config.mask_actions and _has_action_mask(config):
            config[learner.name].setdefault("mask_actions", False)


def rename_classes(config: dict[str, Any]) -> None:
    """In a `run.json`'s config, replace the import paths that jaxwh no longer has."""
    for name in config.keys() & {"env_id", "algo"}:
        for old, new in _MOVED.items():
            config[name] = config[name].replace(old, new)


def _has_action_mask(config: dict[str, Any]) -> bool:
    """Return whether the run's env has an action mask.

    A Python env needs its options, since its mask depends on them. A JAX env is built without its
    options, which is quicker.
    """
    is_python = config["env_id"].startswith(PREFIX)
    return has_action_mask(build(config["env_id"], config["settings"] if is_python else {})[0])


def _known_sources(config: dict[str, Any]) -> dict[str, str]:
    """Infer the sources of settings for a run from before format 10, which recorded none.

    Its settings count as chosen by the user, except for values that equal the defaults for its
    robot or for its floor's traffic. Those releases replaced such values whenever the robot or the
    floor changed.
    """
    settings, determines = config["settings"], rules_for(config["env_id"]).determines
    usual = default_settings(config["env_id"], **settings) if determines else {}
    return {
        name: option if settings.get(option) else "default"
        for option, names in determines.items()
        for name in names
        if settings.get(name, usual[name]) == usual[name]
    }


def read_orbax(path: Path, like: Any) -> tuple[Any, dict[str, int]]:
    """Read the agent, shaped as `like`, and its progress counts from a format 1 to 3 checkpoint."""
    import orbax.checkpoint as ocp  # slow to import

    agent = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), serialization.to_state_dict(like))
    absent = {"state_moments": None} if agent["state_moments"] is None else {}
    target = {
        "agent": {name: x for name, x in agent.items() if name not in absent},
        "progress": dict.fromkeys(("updates", "steps", "decisions"), np.zeros((), np.int64)),
    }
    try:
        with ocp.StandardCheckpointer() as checkpointer:
            tree = checkpointer.restore(path.resolve(), target)
    except Exception as error:  # Orbax and its storage layer raise many types of exception
        raise InputError(f"the checkpoint {path} is damaged, or is not this run's") from error
    if jax.tree.map(np.shape, tree) != jax.tree.map(np.shape, target):
        raise InputError(f"the checkpoint {path} does not fit the network in this run's config")
    counts = {name: int(count) for name, count in tree["progress"].items()}
    return serialization.from_state_dict(like, absent | tree["agent"]), counts
