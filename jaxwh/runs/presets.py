"""Find the settings that a run has when nothing else is asked for."""

from collections.abc import Mapping
from typing import Any

from jaxwh.core.errors import unknown_name
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.registry import SPECS, nearest_spec
from jaxwh.core.specs import EnvSpec
from jaxwh.learners import find_learner

NO_PRESET = "none"


def preset_spec(env: Any, env_id: str, preset: str | None) -> EnvSpec | None:
    """That of the id `preset`, or else of the env or the nearest class that it derives from."""
    if preset is None:
        return nearest_spec("preset", env, env_id)
    having = [spec.id for spec in SPECS.values() if spec.preset is not None]
    if preset not in (*having, NO_PRESET):
        raise unknown_name("preset", str(preset), (*having, NO_PRESET))
    return SPECS.get(preset)


def preset_settings(
    env: Any, env_id: str, learner: Any, preset: str | None, given: Mapping[str, Any], platform: str
) -> dict[str, Any]:
    """For the class `learner`, by the names that `--set` takes, under the changes `given`.

    Presets are tuned on a CPU. An accelerator would be mostly idle with so few instances, so it
    gets more, and more steps in proportion: the same schedule of updates, from larger batches.
    """
    spec, prefix = preset_spec(env, env_id, preset), f"{learner.name}."
    settings = dict(spec.preset or {}) if spec else {}
    for algo, more in spec.preset_for.items() if spec else ():
        settings |= more if issubclass(learner, find_learner(algo)) else {}
    tuned = any(name.startswith(prefix) for name in settings)
    if not tuned or given.get("encoder") is not None:  # a user's network reads the ranges
        settings.pop("aids.reciprocal", None)
    if not tuned:
        settings = {**learner.untuned_preset, **settings}
    for option, more in spec.preset_with.items() if spec else ():
        settings |= more if given.get(option) is not None else {}
    if getattr(env, "steps_per_action", 1) > 1:  # it holds its actions already
        settings.pop("aids.action_repeat", None)
    sizes = {prefix + name: getattr(learner.Config, name) for name in ("num_envs", "total_steps")}
    scale = 1 if platform == "cpu" or steps_on_host(env) else learner.accelerator_batch
    if sizes.keys().isdisjoint(given) and sizes.keys() & settings.keys():
        settings |= {k: scale * settings.get(k, x) for k, x in sizes.items()}
    return settings
