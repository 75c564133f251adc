"""Turn an error from deep inside JAX into the line that caused it, and the usual remedy."""

import dataclasses
import sys
import traceback
from pathlib import Path

from jax import errors

_LIBRARIES = {"jax", "jaxlib", "jaxwh", "flax", "numpy", "gymnasium", *sys.stdlib_module_names}

# The first match is used, so a subclass comes before its base.
_REMEDIES: tuple[tuple[type[Exception], str], ...] = (
    (
        errors.TracerBoolConversionError,
        "On arrays, use jnp.where for `if`, & | ~ for `and`, `or` and `not`, and jnp.minimum or "
        "jnp.maximum for `min` and `max`.",
    ),
    (errors.TracerArrayConversionError, "Use jax.numpy in place of NumPy, for lookup tables too."),
    (
        errors.TracerIntegerConversionError,
        "Index a jnp.array and not a list. A number that sets a loop's length must be an option of "
        "the env, and not a param.",
    ),
    (
        errors.ConcretizationTypeError,
        "Drop float(), int(), .item() and `math`. A number that sets a shape must be an option of "
        "the env, and not a param.",
    ),
    (errors.NonConcreteBooleanIndexError, "A mask would change the shape; use jnp.where."),
    (errors.UnexpectedTracerError, "Store changing values in the state, and nowhere else."),
    (dataclasses.FrozenInstanceError, "Return state.replace(name=value) in place of assigning."),
)


def cause_of(error: Exception) -> str:
    """Return the error's first line, and the last line of the author's code in its traceback."""
    frames = list(traceback.walk_tb(error.__traceback__))
    if type(error) is NotImplementedError and not error.args:
        return f"it does not define `{frames[-1][0].f_code.co_name}`."
    cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}".rstrip(".: ")
    theirs = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in frames
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES
    ]
    return f"{cause}{theirs[-1] if theirs else ''}."


def explain(error: Exception) -> str:
    """`cause_of`, with a remedy if the error is one that tracing commonly raises."""
    remedies = [remedy for kind, remedy in _REMEDIES if isinstance(error, kind)]
    return " ".join([cause_of(error), *remedies[:1]])
