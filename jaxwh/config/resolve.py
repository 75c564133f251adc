"""Decide the value of every setting of a run, and record where each came from.

The sources are, from lowest to highest precedence: the defaults, the robot and the map, the preset,
a run that is inherited from, settings files, and flags (or arguments in Python).
"""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax

from jaxwh.config import schema
from jaxwh.config.aids import OBSERVATION_AIDS, Aids
from jaxwh.config.parse import as_mapping, check_known
from jaxwh.config.run_config import CHOICES, PARTS, RunConfig, recordable
from jaxwh.config.sources import (
    DEFAULT,
    FLAG,
    PRESET,
    RUN,
    Value,
    inherited,
    is_chosen,
    is_set_by_user,
)
from jaxwh.core import naming
from jaxwh.core.agents import agent_shape
from jaxwh.core.errors import InputError, unknown_name
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.registry import as_plain, build, default_settings, defaults_of, rules_for
from jaxwh.core.setting_rules import rules_of
from jaxwh.core.specs import SPECS, EnvSpec, nearest_spec
from jaxwh.learners import DEFAULT_ALGO, algo_name, find_learner

NO_PRESET = "none"

Layer = dict[str, Value]


class SourceRun(NamedTuple):
    """A run whose settings another inherits."""

    config: RunConfig
    # None if the run is resumed or repeated. If it is fine-tuned, the settings that it recommends
    # for fine-tuning, which may be empty.
    fine_tuning: Mapping[str, Any] | None = None


def resolve(
    env_id: str, given: Mapping[str, Any] = {}, runs: Sequence[SourceRun] = ()
) -> RunConfig:
    """Resolve the settings of a run.

    Args:
        env_id: the env to train on.
        given: the user's settings other than `init_from`, by the names that `--set` takes. A value
            that is not a `Value` counts as coming from a flag.
        runs: the runs to inherit settings from. A later run overrides an earlier one.

    Returns:
        The config, with seed 0.
    """
    explicit = {k: x if isinstance(x, Value) else Value(x, FLAG) for k, x in given.items()}
    values = _values(explicit)
    for run in runs:
        values = rules_of(run.config.env()).completed(values)
    explicit = {name: x._replace(value=values[name]) for name, x in explicit.items()}
    chosen = choices(env_id, values, runs)
    learner = find_learner(chosen["algo"])
    above = _merged(*(_inherited(run, env_id, values, learner) for run in runs), explicit)
    layer = _merged(_preset(env_id, learner, chosen["preset"], _values(above)), above)

    known, names = schema.run_defaults(env_id, chosen), schema.choice_names(env_id)
    groups: dict[str, dict[str, Any]] = {k: {} for k in ("", "aids", learner.name, *PARTS)}
    for name, value in _values(layer).items():
        check_known(name, known)
        if name not in names:
            group, _, field = name.rpartition(".")
            # `Aids` parses its own mappings, but a learner's config does not.
            if group == learner.name and isinstance(known[name], Mapping):
                value = as_mapping(name, value)
            groups[group][field] = as_recorded(env_id, name, value)
    for name, base in PARTS.items():
        if groups[name]:
            part = dataclasses.replace(naming.as_object(chosen[name], base, name), **groups[name])
            chosen[name] = naming.as_text(part, base, name)
    settings = recordable(default_settings(env_id, **groups[""])) | groups[""]
    sections = learner.Config(**groups[learner.name]), Aids(**groups["aids"])
    config = RunConfig(env_id, settings, *sections, seed=0, **chosen)

    sources = dict.fromkeys(config.flat(), DEFAULT)
    for option, determined in rules_for(env_id).determines.items():
        sources |= dict.fromkeys(determined if settings.get(option) is not None else (), option)
    sources |= {name: x.source for name, x in layer.items()}
    return _with_as_many_agents(config.replace(sources=sources), runs)


def choices(env_id: str, given: Mapping[str, Any], runs: Sequence[SourceRun]) -> dict[str, Any]:
    """Resolve only `algo`, `preset`, `encoder` and `hook`, which decide what else can be set.

    The arguments are as for `resolve`, but `given` has plain values and no `Value`s. It returns the
    four settings in the form that a run records.
    """
    names = set(schema.choice_names(env_id)) - {"init_from"}
    found: dict[str, Any] = {}
    for run in runs:  # fine-tuning does not inherit the hook, since it drops the hook's state
        found |= {
            k: x for k, x in run.config.choices().items() if k != "hook" or run.fine_tuning is None
        }
    found = {name: x for name, x in (found | dict(given)).items() if name in names}
    algo, preset = algo_name(found.get("algo") or DEFAULT_ALGO), found.get("preset")
    found = _values(_preset(env_id, find_learner(algo), preset, {})) | found
    parts = {k: as_recorded(env_id, k, found.get(k)) if k in names else None for k in PARTS}
    return {"algo": algo, "preset": preset, **parts}


def env_settings(run: RunConfig, env_id: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options and params for running `run`'s policy in the env `env_id`.

    These are the settings that `resolve` would inherit from the run, overridden by `given`.
    """
    given = rules_of(run.env()).completed(given)
    return _values(_inherited_env(run, env_id, given)) | given


def preset_spec(env: Any, env_id: str, preset: str | None) -> EnvSpec | None:
    """Return the spec whose preset applies, or None if no preset does.

    This is the spec of the id `preset` if that is given. Otherwise it is the spec of the env, or of
    its nearest base class that has a preset.
    """
    if preset is None:
        return nearest_spec("preset", env, env_id)
    having = [spec.id for spec in SPECS.values() if spec.preset is not None]
    if preset not in (*having, NO_PRESET):
        raise unknown_name("preset", str(preset), (*having, NO_PRESET))
    return SPECS.get(preset)


def as_recorded(env_id: str, name: str, value: Any) -> Any:
    """Convert a value to the form that a run records: plain numbers, and user objects as text."""
    if name in (rules := rules_for(env_id)).parts:
        return naming.as_text(value, rules.parts[name], name)
    if name in PARTS and name in schema.choice_names(env_id):
        return naming.as_text(naming.as_object(value, PARTS[name], name), PARTS[name], name)
    if name == "algo" and value is not None and name in schema.choice_names(env_id):
        return algo_name(value)
    if "." in name and isinstance(value, Mapping):
        return {key: as_recorded(env_id, key, x) for key, x in value.items()}
    try:
        json.dumps(None if name in (*rules.files, *CHOICES) else as_plain(value))
    except (TypeError, ValueError):
        raise InputError(
            f"a run cannot record {name}, which is a {type(value).__name__}; give numbers, text "
            "or tuples, or make that value the default in a subclass"
        ) from None
    return as_plain(value)


def _values(layer: Layer) -> dict[str, Any]:
    return {name: x.value for name, x in layer.items()}


def _merged(*layers: Layer) -> Layer:
    """Merge layers in order. Naming an encoder or a hook drops the previous one's settings."""
    merged: Layer = {}
    for layer in layers:
        replaced = tuple(f"{name}." for name in PARTS if name in layer)
        merged = {name: x for name, x in merged.items() if not name.startswith(replaced)} | layer
    return merged


def _preset(env_id: str, learner: Any, preset: str | None, above: Mapping[str, Any]) -> Layer:
    """Return the preset's settings for the class `learner`.

    They depend on `above`, the settings that have a higher precedence than the preset.
    """
    env, prefix = build(env_id, {})[0], f"{learner.name}."
    spec = preset_spec(env, env_id, preset)
    settings = dict(spec.preset or {}) if spec else {}
    for algo, more in spec.preset_for.items() if spec else ():
        settings |= more if issubclass(learner, find_learner(algo)) else {}
    tuned = any(name.startswith(prefix) for name in settings)
    if not tuned or above.get("encoder") is not None:  # a user's encoder gets the raw lidar ranges
        settings.pop("aids.reciprocal", None)
    if not tuned:
        settings = {**learner.untuned_preset, **settings}
    for option, more in spec.preset_with.items() if spec else ():
        settings |= more if above.get(option) is not None else {}
    if getattr(env, "steps_per_action", 1) > 1:  # the env has its own action repeat
        settings.pop("aids.action_repeat", None)
    # Presets are tuned on a CPU. An accelerator would be mostly idle with so few environments, so
    # `num_envs` and `total_steps` are scaled up together. This gives the same number of updates,
    # with larger batches.
    sizes = {prefix + name: getattr(learner.Config, name) for name in ("num_envs", "total_steps")}
    scale = 1 if jax.default_backend() == "cpu" or steps_on_host(env) else learner.accelerator_batch
    if sizes.keys().isdisjoint(above) and sizes.keys() & settings.keys():
        settings |= {k: scale * settings.get(k, x) for k, x in sizes.items()}
    # Leave out the settings of other learners. If the preset is another env's, also leave out the
    # env settings that this env does not have.
    groups = {learner.name, "aids", *PARTS, *([""] if preset in (None, env_id) else [])}
    known, source = (
        {*default_settings(env_id), *PARTS},
        f"{PRESET} {spec.id if spec else NO_PRESET}",
    )
    ours = (name for name in settings if name in known or name.rpartition(".")[0] in groups)
    return {name: Value(settings[name], source) for name in ours}


def _inherited(run: SourceRun, env_id: str, given: Mapping[str, Any], learner: Any) -> Layer:
    """Return the settings of `run` that still apply to a new run on `env_id` with `given`."""
    then, tuning = run.config, run.fine_tuning is not None
    # Learners that share a prefix may have different settings, such as PPO and a subclass of it.
    shared = {f"{learner.name}.{field.name}" for field in dataclasses.fields(learner.Config)}
    layer = {
        name: _from_run(then, name, value)
        for name, value in then.flat().items()
        if name.startswith("aids.")
        or name in shared
        or (name in then.choices() and name != "init_from" and not (tuning and name == "hook"))
    }
    if run.fine_tuning is not None:
        advised = _ended_schedules(then.aids, given) | dict(run.fine_tuning)
        layer |= {name: Value(x, RUN) for name, x in advised.items() if name in layer}
    preset = given.get("preset") if "preset" in layer else None
    if preset is not None and (tuning or preset != then.preset):
        network = (f"{learner.name}.{x}" for x in find_learner(then.algo).network_settings)
        fitted = {*network, *OBSERVATION_AIDS} if tuning else set()
        layer = {name: x for name, x in layer.items() if "." not in name or name in fitted}
    layer |= _inherited_env(then, env_id, given)
    # When fine-tuning sets an option such as `map` for the first time, the preset's settings for
    # that option replace the inherited ones, except for any that the user had set.
    spec = preset_spec(then.env(), then.env_id, then.preset)
    for option, more in spec.preset_with.items() if spec and tuning else ():
        if given.get(option) is not None and then.settings.get(option) is None:
            for name in more.keys() & layer.keys():
                if not is_set_by_user(layer[name].source):
                    del layer[name]
    return layer


def _ended_schedules(aids: Aids, given: Mapping[str, Any]) -> dict[str, float]:
    """Return the settings that keep shaping and penalties at their final values in fine-tuning.

    The weights were trained under those values.

    Penalties with a backoff need their annealing schedule in order to grow again, so they keep it
    and start at its end. A schedule that is in `given` starts from 0.
    """
    backs_off = aids.penalty_anneal and given.get("aids.penalty_backoff", aids.penalty_backoff)
    keeps_schedule = backs_off and "aids.penalty_anneal" not in given
    return {
        "aids.shaping_weight": aids.final_shaping_weight,
        "aids.penalty_anneal": aids.penalty_anneal if keeps_schedule else 0.0,
        "aids.penalty_start": 1.0 if keeps_schedule else 0.0,
    }


def _inherited_env(then: RunConfig, env_id: str, given: Mapping[str, Any]) -> Layer:
    """The part of `_inherited` that handles the env's options and params.

    A value that was chosen explicitly is kept. A default value is kept too, in case jaxwh's default
    has changed since. The exception is a default that depends on something that is now different:
    the env, its robot, its map or another option.
    """
    known, old = default_settings(env_id), defaults_of(then.env_id, then.env())
    changes = {name: x for name, x in given.items() if name in known}
    recorded = recordable(old) | dict(then.settings)
    kept = rules_of(then.env()).still_applying(recorded, changes)
    layer = {name: _from_run(then, name, x) for name, x in kept.items() if name in known}
    firm = {
        k: x for k, x in layer.items() if is_chosen(x.source) or x.value is not recorded.get(k, ...)
    }
    firm |= {k: x for k, x in layer.items() if k in rules_of(then.env()).policy_options}
    new = default_settings(env_id, **_values(firm) | changes)
    return {k: x for k, x in layer.items() if k in firm or as_plain(new[k]) == as_plain(old[k])}


def _from_run(run: RunConfig, name: str, value: Any) -> Value:
    # If the run does not record an env setting, the setting was added after the run was trained.
    recorded = name in run.settings or "." in name or name in CHOICES
    return Value(value, inherited(run.sources.get(name, RUN if recorded else DEFAULT)))


def _with_as_many_agents(config: RunConfig, runs: Sequence[SourceRun]) -> RunConfig:
    """Rescale a `num_envs` that was chosen for another number of agents, to keep the batch size."""
    source = config.sources[f"{config.learner_name}.num_envs"]
    if source.startswith((PRESET, DEFAULT)):
        meant_for = build(config.env_id, {})[0]
    elif source.startswith(RUN) and runs[-1].fine_tuning is not None:
        meant_for = runs[-1].config.env()
    else:
        return config
    ratio = math.prod(agent_shape(meant_for)) / math.prod(agent_shape(config.env()))
    count = max(round(2.0 ** round(math.log2(ratio)) * config.learner.num_envs), 1)
    return config.replace(learner=config.learner.replace(num_envs=count))
