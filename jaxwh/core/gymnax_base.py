"""gymnax, imported without the plotting libraries that only its `render` methods use.

Importing any part of gymnax imports all its envs, and with them seaborn, pandas and pyplot, which
take longer to import than JAX does. Every other module imports gymnax from here.
"""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any


class _Deferred(ModuleType):
    """A placeholder that imports the real module when one of its attributes is first read."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # `import` and `inspect` look these up
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


@contextlib.contextmanager
def _deferring(*names: str) -> Iterator[None]:
    """Defer these imports. `importlib.util.LazyLoader` would load on any `import` statement."""
    deferred = {name: _Deferred(name) for name in names if name not in sys.modules}
    sys.modules.update(deferred)
    try:
        yield
    finally:
        for name, module in deferred.items():
            if sys.modules.get(name) is module:
                del sys.modules[name]


with _deferring("seaborn", "matplotlib.pyplot"):
    from gymnax import registration
    from gymnax.environments import spaces as gymnax_spaces
    from gymnax.environments.environment import Environment as GymnaxEnvironment
    from gymnax.environments.environment import EnvParams as GymnaxParams
    from gymnax.environments.environment import EnvState as GymnaxState

__all__ = ["GymnaxEnvironment", "GymnaxParams", "GymnaxState", "gymnax_spaces", "registration"]
