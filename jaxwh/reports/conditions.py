"""The settings under which several policies are scored: those they share and those that differ."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxwh.batch.recording import task_env
from jaxwh.core.foreign import as_environment
from jaxwh.core.registry import as_plain, option_defaults
from jaxwh.core.suites.base import SuiteEnv
from jaxwh.runs.run import Run

_MOST_SHOWN = 8  # the most items shown from a list, such as the docks


class Conditions(NamedTuple):
    """The env settings that a comparison reports. All the values can be written as JSON.

    Attributes:
        shared: the options and params that all the policies share, such as `map`. Those that equal
            a fixed default are left out.
        differing: for each setting that is not the same for all, each policy's value. It is None
            for a policy whose env does not have that setting.
    """

    shared: dict[str, Any]
    differing: dict[str, list[Any]]

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Conditions":
        """Compare the options and params of every run with those of every other.

        Args:
            runs: the open runs and baselines.

        Returns:
            Their conditions. If their envs have different ids, `env_id` is a difference.
        """
        envs = [task_env(as_environment(run.env)).unwrapped for run in runs]
        each = [
            {"env_id": run.env_id} | _options(env) | vars(run.params)
            for env, run in zip(envs, runs, strict=True)
        ]
        fields = dataclasses.fields(envs[0]) if dataclasses.is_dataclass(envs[0]) else ()
        defaults = {x.name: x.default for x in fields} | vars(envs[0].default_params)
        if isinstance(envs[0], SuiteEnv) and envs[0].env_id:
            defaults = option_defaults(envs[0].env_id) | vars(envs[0].default_params)
        shared: dict[str, Any] = {}
        differing = {}
        for name in dict.fromkeys(name for settings in each for name in settings):
            first, *others = (settings[name] for settings in each if name in settings)
            if not all(_same(first, x) for x in others):
                differing[name] = _distinct([settings.get(name) for settings in each])
            elif len(others) + 1 == len(runs):
                default = defaults.get(name, dataclasses.MISSING)
                unset = default is dataclasses.MISSING or (default is None and _same(first, ()))
                shared |= {} if unset or _same(first, default) else {name: _plain(first)}
        return cls(shared, differing)

    def shared_text(self) -> str:
        """Return the shared settings as text, such as `map=depot.yaml, num_pedestrians=8`."""
        listed = ", ".join(f"{name}={_text(x)}" for name, x in self.shared.items())
        return listed or "the defaults"

    def differing_rows(self) -> list[list[str]]:
        """Return a row of text for each setting that differs: its name, then each value."""
        return [[name, *map(_text, values)] for name, values in self.differing.items()]


def _options(env: Any) -> dict[str, Any]:
    """Return the env's attributes, except those that a cached property has stored."""
    if isinstance(env, SuiteEnv):
        return option_defaults(env.env_id) | dict(env.options) if env.env_id else {"object": env}
    cached = functools.cached_property
    return {k: x for k, x in vars(env).items() if not isinstance(getattr(type(env), k, 0), cached)}


def _same(a: Any, b: Any) -> bool:
    (ours, structure), (theirs, other_structure) = jax.tree.flatten(a), jax.tree.flatten(b)
    return structure == other_structure and all(map(np.array_equal, ours, theirs))  # type: ignore[operator]


def _plain(value: Any) -> Any:
    if type(value := as_plain(value)) is tuple:
        return list(map(_plain, value))
    return value if isinstance(value, int | float | None) else str(value)


def _distinct(values: Sequence[Any]) -> list[Any]:
    """Return the values in plain form, adding digests if different files have the same name."""
    plain = list(map(_plain, values))
    digests = [getattr(x, "sha256", "") for x in values]
    if len(set(map(str, plain))) < len(set(digests)):
        return [f"{x} ({y[:8]})" if y else x for x, y in zip(plain, digests, strict=True)]
    return plain


def _text(value: Any) -> str:
    if isinstance(value, list):
        shown = value if len(value) <= _MOST_SHOWN else [*value[:_MOST_SHOWN], "..."]
        return f"[{', '.join(map(_text, shown))}]"
    return str(value)
