"""What a file of trajectories records about where its episodes came from."""

import contextlib
import json
from typing import Any

import jax
import numpy as np
from jax import Array

import jaxwh
from jaxwh.batch.vector import VectorEnv
from jaxwh.core import naming
from jaxwh.core.errors import InputError
from jaxwh.core.foreign import as_environment
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.setting_rules import rules_of
from jaxwh.core.spaces.parts import widest
from jaxwh.reports.space_records import as_record
from jaxwh.reports.trajectory_files import FORMAT_VERSION
from jaxwh.runs.env_identity import identify
from jaxwh.wrappers import Wrapper


def metadata_text(env: Any, params: Any, key: Array, episodes: int) -> str:
    """Describe the origin of some episodes.

    Args:
        env: the environment whose observations are saved.
        params: its params, shared or with a value for each episode.
        key: the key of the episodes.
        episodes: how many there are.

    Returns:
        A JSON object, with the entries that `SavedTrajectories` has as attributes.
    """
    axes = None if steps_on_host(env) else VectorEnv(env, episodes).param_axes(params)[1]
    env_id, settings = identify(env, params)
    rules = rules_of(env)
    files = {name: x for name in rules.files if (x := settings.get(name)) is not None}
    for name in rules.parts.keys() & settings.keys():
        with contextlib.suppress(InputError):  # an object that is not importable keeps its repr
            settings[name] = naming.as_text(settings[name], rules.parts[name], name)
    words = np.asarray(jax.random.key_data(key)).tolist()
    is_from_seed = words == np.asarray(jax.random.key_data(jax.random.key(words[-1]))).tolist()
    facts = {
        "format_version": FORMAT_VERSION,
        "version": jaxwh.__version__,
        "env_id": env_id,
        "settings": {name: _plain(x) for name, x in settings.items()},
        "digests": {name: x.sha256 for name, x in files.items()},
        "wrappers": _wrapper_names(as_environment(env)),
        "seed": words[-1] if is_from_seed else None,
        "key_data": words,
        "observation_space": _space(env.observation_space, params, axes),
        "action_space": _space(env.action_space, params, axes),
    }
    return json.dumps(facts)


def _plain(value: Any) -> Any:
    if type(value) is tuple:
        return list(map(_plain, value))
    return value if isinstance(value, int | float | None) else str(value)


def _wrapper_names(env: Any) -> list[str]:
    return [type(env).__name__, *_wrapper_names(env.env)] if isinstance(env, Wrapper) else []


def _space(space_of: Any, params: Any, axes: Any) -> dict[str, Any] | None:
    """Return a space as a record, or None if a third-party env's is missing or unsupported."""
    try:
        return as_record(widest(space_of, params, axes))
    except (TypeError, NotImplementedError):
        return None
