"""Every setting of a run: its name, its default, its help text, and when it has no effect.

A setting is a field of a dataclass: of the env, its params, the learner's config, `Aids`, the
encoder or the hook. It has the type of its default, and its help text is the field's comment.
"""

import ast
import functools
import inspect
import itertools
import re
import textwrap
from collections.abc import Mapping
from typing import Any

import jax

from jaxwh.config.aids import Aids
from jaxwh.config.run_config import CHOICES, PARTS, RunConfig, learner_settings, recordable
from jaxwh.core import naming
from jaxwh.core.registry import default_settings, rules_for
from jaxwh.core.setting_rules import rules_of
from jaxwh.learners import find_learner
from jaxwh.wrappers.reciprocal import has_entry


def env_defaults(env_id: str) -> dict[str, Any]:
    """The default of each option and param of an env, by name."""
    return default_settings(env_id) | dict.fromkeys(rules_for(env_id).parts)


def choice_names(env_id: str) -> list[str]:
    """Return the names in `CHOICES`, except for any that are also settings of the env."""
    own = default_settings(env_id)
    return [name for name in CHOICES if name not in own]


def run_defaults(env_id: str, choices: Mapping[str, Any]) -> dict[str, Any]:
    """The default of each setting that a run can have, by the names that `--set` takes.

    Args:
        choices: the run's `algo`, `encoder` and `hook`, which have settings of their own.
    """
    learner = find_learner(choices["algo"])
    groups = {"aids": vars(Aids()), learner.name: learner_settings(learner.Config())}
    groups |= {name: naming.literal_fields(choices.get(name) or "None") for name in PARTS}
    dotted = {f"{group}.{k}": x for group, each in groups.items() for k, x in each.items()}
    return dict.fromkeys(CHOICES) | recordable(env_defaults(env_id)) | dotted


def help_texts(config: RunConfig) -> dict[str, str]:
    """The help text of each of a run's settings, or "" if its field has no comment."""
    env, params = config.made
    holders = [("", getattr(env, "unwrapped", env)), ("", params), ("aids.", config.aids)]
    texts = dict(CHOICES)
    for prefix, holder in (*holders, (f"{config.learner_name}.", config.learner)):
        for cls in reversed(type(holder).__mro__):
            texts |= {prefix + name: x for name, x in _field_comments(cls).items() if x}
    return {name: texts.get(name, "") for name in config.flat()}


def unused_settings(config: RunConfig) -> dict[str, str]:
    """The settings that cannot change what this run learns, each with the reason."""
    aids, learner = config.aids, config.trainer()[0]
    is_annealed = bool(aids.penalties and aids.penalty_anneal)
    rules = {
        "aids.frame_differences": (aids.frame_stack == 1, "aids.frame_stack is 1"),
        "aids.reciprocal": (
            bool(aids.reciprocal) and not has_entry(config.env(), aids.reciprocal),
            f"the observation has no entry {aids.reciprocal!r}",
        ),
        "aids.penalty_anneal": (not aids.penalties, "aids.penalties is empty"),
        "aids.penalty_backoff": (not is_annealed, "no penalties are annealed"),
        "aids.penalty_start": (not is_annealed, "no penalties are annealed"),
        "robot": (aids.random_robots, "aids.random_robots samples one for each episode"),
        "extra_sensors": (aids.any_robot, "with aids.any_robot, the network reads only the lidar"),
        "aids.mix_share": (not aids.mix, "aids.mix is empty"),
        "aids.shaping_anneal": (
            aids.shaping_weight == aids.final_shaping_weight,
            "the first and the final shaping weights are equal",
        ),
    }
    hooked, randomized = _hooked_params(config, learner.hook), "aids.randomize samples it"
    overridden = [*aids.randomize, *(f"the hook's {x}" for x in hooked & aids.randomize.keys())]
    return {
        **_unused_by_all(config.env(), config.mixed_env, learner.env),
        **{f"{learner.name}.{name}": why for name, why in learner.unused_settings().items()},
        **{name: reason for name, (applies, reason) in rules.items() if applies},
        **dict.fromkeys(hooked, "the hook sets it in training"),
        **dict.fromkeys(overridden, f"{randomized} for each training episode"),
    }


def _unused_by_all(*envs: Any) -> dict[str, str]:
    """Return the settings that have no effect in any of `envs`.

    `aids.mix` and `aids.random_robots` may add traffic, so a param that the main env does not use
    can still affect training.
    """
    first, *others = (rules_of(env).unused() for env in envs if env is not None)
    return {name: reason for name, reason in first.items() if all(name in x for x in others)}


def _hooked_params(config: RunConfig, hook: Any) -> set[str]:
    if hook is None:
        return set()
    env, count = getattr(config.env(), "unwrapped", config.env()), config.learner.num_envs

    def first_params(key: jax.Array) -> dict[str, Any]:
        return dict(hook.params(key, hook.init(key, env, count), count))

    return set(jax.eval_shape(first_params, jax.random.key(0)))


@functools.cache
def _field_comments(cls: type) -> dict[str, str]:
    """For each field that `cls` declares, the comment after it, or else the one just above it."""
    try:
        source = textwrap.dedent(inspect.getsource(cls))
    except (OSError, TypeError):  # as for a class from a notebook
        return {}
    comments, lines = {}, source.splitlines()
    for node in getattr(ast.parse(source).body[0], "body", ()):
        if isinstance(node, ast.AnnAssign):
            after = lines[(node.end_lineno or 0) - 1].encode()[node.end_col_offset :].decode()
            before = map(str.strip, reversed(lines[: node.lineno - 1]))
            above = [*itertools.takewhile(lambda line: line.startswith("#"), before)][::-1]
            found = [re.sub(r"# (type:|noqa)[^#]*", "", after).strip()]
            words = (line.lstrip("# ") for line in (found if found[0] else above))
            comments[ast.unparse(node.target)] = " ".join(words)
    return comments
