"""Parse and open the policy names that commands take: a run or a baseline, perhaps with `+stop`."""

import dataclasses
import functools
import os
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

from jaxwh.core.agents import SharedPolicy
from jaxwh.core.errors import InputError
from jaxwh.core.foreign import as_environment
from jaxwh.runs.baselines import is_baseline
from jaxwh.runs.run import Baseline, OwnPolicy, Run, load
from jaxwh.wrappers import Wrapper
from jaxwh.wrappers.action_repeat import split_action_repeat, wrap_inside_action_repeat

MAX_POLICIES = 32

_SUFFIX = "+stop"
_FOR_FOLDERS = "deterministic", "checkpoint", "trust_code"  # the other arguments of `load`
# These are import paths, as in an `EnvSpec`, so that the warehouse is imported only for `+stop`.
_PROTECTIVE_STOP = "jaxwh.envs.warehouse.safety:protective_stop"
_STOP_ONE_ROBOT = "jaxwh.envs.warehouse.safety:stop_one_robot"


@dataclasses.dataclass(frozen=True)
class Source:
    """A policy's name, parsed. `os.fspath` gives the whole name back.

    Attributes:
        location: what `jaxwh.load` takes: a run folder, `pretrained:NAME` or `baseline:NAME`.
        stop: whether the policy runs under the protective stop.
    """

    location: str
    stop: bool = False

    def __fspath__(self) -> str:
        return self.location + _SUFFIX * self.stop

    @classmethod
    def parse(cls, name: str | os.PathLike[str], stop: bool = False) -> "Source":
        """Parse a name. If a folder's own name ends in `+stop`, the name means that folder.

        Args:
            name: a location, perhaps followed by `+stop`.
            stop: whether to add the protective stop even if the name does not ask for it.

        Returns:
            The source.
        """
        if isinstance(name, Source):
            return cls(name.location, name.stop or stop)
        if (text := os.fspath(name)).endswith(_SUFFIX) and not os.path.exists(text):
            return cls(text.removesuffix(_SUFFIX), True)
        return cls(text, stop)

    def open(self, /, **settings: Any) -> Run:
        """Open the policy.

        Args:
            **settings: keyword arguments for `jaxwh.load`.

        Returns:
            The run, whose policy includes the protective stop if the name asks for it.
        """
        return open_sources([self], settings)[0]


def open_sources(
    sources: Sequence[str | os.PathLike[str] | Run], settings: Mapping[str, Any]
) -> list[Run]:
    """Open several policies. Baselines run in the env of the first trained run.

    Args:
        sources: names that `Source.parse` takes, or runs that are already open.
        settings: keyword arguments for `jaxwh.load`, the same for all. Of the open runs, only those
            from `Run.from_policy` accept settings.

    Returns:
        A run for each source.
    """
    for source in sources:
        if not isinstance(source, str | os.PathLike | Run):
            raise InputError(
                f"expected a run or its name, not a {type(source).__name__}; for a policy of your "
                "own, give jaxwh.Run.from_policy(env, params, policy)"
            )
        if settings and isinstance(source, Run) and not isinstance(source, OwnPolicy):
            raise InputError("settings cannot change a run that is already open; give its path")
    changes = {name: x for name, x in settings.items() if name not in _FOR_FOLDERS}
    sources = [x.with_settings(changes) if isinstance(x, OwnPolicy) else x for x in sources]
    load_once = functools.cache(lambda location: load(location, **settings))
    parsed = [x if isinstance(x, Run) else Source.parse(x) for x in sources]
    trained = (x for x in parsed if not is_baseline(x.path if isinstance(x, Run) else x))
    first = next((x if isinstance(x, Run) else load_once(x.location) for x in trained), None)

    def open_one(source: Source) -> Run:
        if first and is_baseline(source):
            env = first.env.unwrapped if isinstance(first.env, Wrapper) else first.env
            run = Baseline.beside(source.location, first.config, env, first.params)
        else:
            run = load_once(source.location)
        return with_stop(run) if source.stop else run

    return [x if isinstance(x, Run) else open_one(x) for x in parsed]


def with_stop(run: Run) -> Run:
    """Return `run` under the protective stop, which checks each decision as an export does."""
    period = split_action_repeat(run.policy)[1] * (
        as_environment(run.env).step_seconds(run.params) or 1
    )
    is_shared = isinstance(run.policy, SharedPolicy)
    stop = pkgutil.resolve_name(_STOP_ONE_ROBOT if is_shared else _PROTECTIVE_STOP)
    stopping = functools.partial(stop, run.env, run.params, period=period)
    return dataclasses.replace(run, policy=wrap_inside_action_repeat(run.policy, stopping))
