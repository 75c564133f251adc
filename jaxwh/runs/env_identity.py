"""Recover the id and the settings from which `make` would build a given environment."""

import dataclasses
import inspect
from typing import Any

from jaxwh.core import naming
from jaxwh.core.entry_points import gymnax_ids
from jaxwh.core.foreign import ForeignEnv, as_environment
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.registry import as_plain, option_defaults
from jaxwh.core.specs import SPECS
from jaxwh.core.suites.base import SuiteEnv


def identify(env: Any, params: Any) -> tuple[str, dict[str, Any]]:
    """Describe an environment, without its wrappers.

    Args:
        env: any environment that `evaluate` takes.
        params: its params.

    Returns:
        Its id, which for an unregistered class is `module:Name`, and its options and params by
        name. An option that the environment does not keep as an attribute is left out.
    """
    bare = as_environment(env).unwrapped
    bare = bare.env if type(bare) is ForeignEnv else bare
    env_id = _known_id(bare)
    if isinstance(bare, SuiteEnv) and not env_id:
        bare, options = getattr(bare.env, "unwrapped", bare.env), {}
    elif steps_on_host(bare) or isinstance(bare, SuiteEnv):
        options = option_defaults(bare.name) | dict(bare.options)
    else:
        names = option_defaults(env_id) if env_id else inspect.signature(type(bare)).parameters
        options = {k: getattr(bare, k) for k in names if k in vars(bare) and not k.startswith("_")}
    fields = dataclasses.fields(params) if dataclasses.is_dataclass(params) else ()
    settings = {name: as_plain(x) for name, x in options.items()}
    settings |= {x.name: as_plain(getattr(params, x.name), x.type) for x in fields}
    return env_id or f"{naming.module_name(type(bare))}:{type(bare).__qualname__}", settings


def _known_id(bare: Any) -> str | None:
    """Return the env's id, or None. `name` alone is not enough, because subclasses inherit it."""
    name, package = str(getattr(bare, "name", "")), type(bare).__module__.partition(".")[0]
    if ids := [spec.id for spec in SPECS.values() if spec.builds(type(bare))]:
        return name if name in ids else ids[0]
    if package == "jaxwh" and ":" in name:  # an adapter, such as that of `gymnasium:ID`
        return name
    return f"gymnax:{name}" if package == "gymnax" and f"gymnax:{name}" in gymnax_ids() else None
