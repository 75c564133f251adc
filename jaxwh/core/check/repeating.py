"""Check that the same key gives the same result."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxwh.core.check.interface import innermost, random_action, raw_reset, raw_step
from jaxwh.core.check.play import Game
from jaxwh.core.check.signatures import named_leaves

_TRACES = 8  # so a random bit fixed at trace time goes unnoticed 1 time in 128
_RESULTS = "obs", "state", "reward", "terminated"


def faults(game: Game) -> Iterator[str]:
    """Yield a message if `reset` or `step` is not deterministic, or changes the env object."""
    env, params, keys = innermost(game.env), game.params, game.opening[0].keys
    attributes = dict(getattr(env, "__dict__", {}))
    resets = _results(raw_reset(env), keys, params)
    actions = jax.vmap(lambda key: random_action(env, params, key))(keys)
    steps = _results(raw_step(env), keys, resets[0][1], actions, params)
    for name, (first, *others) in (("reset", resets), ("step", steps)):
        paths = [path for other in others for path in _differences(first, other)]
        if paths:
            yield (
                f"`{name}` gives a different result for the same key, in `{paths[0]}`. Draw every "
                "random number from the key, with jax.random. Under jit, np.random, a clock or a "
                "counter on `self` is read once and frozen."
            )
    for name, value in attributes.items():
        if getattr(env, name) is not value:
            yield (
                f"`self.{name}` changes as the env runs, and under jit that happens only once. "
                "Keep it in the state."
            )


def _results(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Trace `function` several times, and run up to three of the distinct traces twice each.

    A single trace would hide randomness that is fixed at trace time.
    """
    axes = *[0] * (len(arguments) - 1), None
    traces = [jax.jit(jax.vmap(function, axes)).lower(*arguments) for _ in range(_TRACES)]
    distinct = list({each.as_text(): each for each in traces}.values())
    return [program(*arguments) for program in [each.compile() for each in distinct[:3]] * 2]


def _differences(first: Any, second: Any) -> Iterator[str]:
    for name, a, b in zip(_RESULTS, first, second, strict=False):
        for (path, x), y in zip(named_leaves(name, a).items(), jax.tree.leaves(b), strict=True):
            if _bits(x) != _bits(y):
                yield path


def _bits(x: Any) -> bytes:
    is_key = jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(x) if is_key else x).tobytes()
