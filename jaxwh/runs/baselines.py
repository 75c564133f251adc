"""`baseline:NAME`, a scripted policy that can be given in place of a run."""

import os
import pkgutil
from typing import Any

from jaxwh.core.errors import InputError, unknown_name
from jaxwh.core.policy import MemoryPolicy, random_policy, with_memory
from jaxwh.core.specs import BaselineSpec, nearest_spec
from jaxwh.runs.record import BASELINE
from jaxwh.wrappers import WithState

DEFAULT_ENV = "WarehouseLidar-v0"
_RANDOM = "random"


def is_baseline(source: str | os.PathLike[str]) -> bool:
    """Return whether `source` has the form `baseline:NAME`."""
    return os.fspath(source).startswith(BASELINE)


def baseline(source: str | os.PathLike[str], env: Any, params: Any) -> tuple[Any, MemoryPolicy]:
    """Return a baseline's env and policy. The env may be wrapped, but has the same episodes."""
    name = os.fspath(source).removeprefix(BASELINE).lower().replace("_", "-")
    spec = nearest_spec("baselines", env)
    known: dict[str, BaselineSpec] = {
        alias.replace("_", "-"): each
        for each in (spec.baselines or () if spec else ())
        for alias in each.names
    }
    if name == _RANDOM:
        return env, with_memory(random_policy(env, params, mask_actions=True))
    if not known:
        raise InputError(f"the only baseline of {env.name} is {BASELINE}{_RANDOM}, not {source}")
    if name not in known:
        raise unknown_name("baseline", name, [_RANDOM, *known])
    chosen = known[name]
    env = pkgutil.resolve_name(chosen.env)(env) if chosen.env else env
    policy = pkgutil.resolve_name(chosen.policy)(env, params)
    return WithState(env) if chosen.reads_state else env, with_memory(policy)
