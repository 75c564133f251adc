"""jaxwh's exceptions and argument checks. Each message is a single self-contained line."""

import contextlib
import difflib
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

INT32_MAX = 2**31 - 1
GUIDE = "docs/your-own-env.md"

_FLOAT32 = 2.0**-126, (2 - 2.0**-23) * 2.0**127  # the smallest and largest normal magnitudes


class InputError(ValueError):
    """Raised for a name, value or file that jaxwh cannot use."""


class EnvCheckFailed(InputError):
    """Raised by `check_env` when it finds faults.

    Args:
        name: the name of the environment.
        faults: a message for each fault, which says what is wrong and how to fix it.

    Attributes:
        faults: those messages, as a list.
    """

    def __init__(self, name: str, faults: Sequence[str]) -> None:
        super().__init__(name, faults)
        self.faults = list(faults)

    def __str__(self) -> str:
        count = f"{len(self.faults)} fault{'s' * (len(self.faults) > 1)}"
        return "\n- ".join([f"{self.args[0]} has {count}:", *self.faults])


class TrainingFailed(RuntimeError):
    """Training produced a NaN or an infinity. The run folder holds the last good weights."""


class ExportFailed(RuntimeError):
    """An exported model does not compute what the policy does."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for a mistyped `name`, which suggests the closest match in `known`."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.0)
    hint = f"; did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
    return InputError(f"unknown {kind} {name!r}{hint}")


def unknown_setting(name: str, known: Iterable[str]) -> InputError:
    """Return the error for an unknown setting given to `--set` or `--over`."""
    if name in ("seed", "seeds"):
        return InputError(
            f"{name} is not a setting: give --seed, and for a sweep --seeds N, which runs N "
            "consecutive seeds starting at --seed (seed= and seeds= in Python)"
        )
    known, group = list(known), name.partition(".")[0]
    if group != name and group in known and not any(x.startswith(f"{group}.") for x in known):
        return InputError(f"{group} must be a value, and has no setting {name}")
    return unknown_name("setting", name, known)


def needs_porting(name: str) -> InputError:
    """The error for a `gymnasium.Env` where a pure env is needed."""
    return InputError(
        f"{name} is a gymnasium.Env, which is stateful and so cannot be jitted; {GUIDE} "
        "is the guide to porting it. Or register it with Gymnasium, and train gymnasium:ID as a "
        "Python (non-JAX) environment"
    )


def check_count(name: str, value: Any, low: int = 1, high: int = INT32_MAX) -> None:
    """Raise `InputError` unless `value` is an integer from `low` to `high`."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")


def check_array(
    name: str, value: Any, shape: tuple[int, ...], low: float = -math.inf, high: float = math.inf
) -> None:
    """Raise `InputError` unless the last axes are `shape` and the values pass `check_number`.

    The values of a traced array are not checked.
    """
    given = getattr(value, "shape", ())
    if given[-len(shape) :] != shape:
        raise InputError(f"{name} must have shape {shape}, not {given}")
    with contextlib.suppress(TypeError):  # which float() raises for a traced value
        for extreme in (value.min(), value.max()):
            check_number(f"each of {name}", float(extreme), low, high)


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> None:
    """Refuse a number that is not finite and within [low, high], or (low, high] with `above`.

    Arrays pass unchecked, since they may be traced.
    """
    if hasattr(value, "shape") and not isinstance(value, numbers.Real):
        return
    real = isinstance(value, numbers.Real) and math.isfinite(value)
    if not real or not low <= value <= high or (above and value == low):
        limits = [f" {'above' if above else 'of at least'} {low:g}"] if low > -math.inf else []
        limits += [f" at most {high:g}"] if high < math.inf else []
        raise InputError(f"{name} must be a finite number{' and'.join(limits)}, not {value!r}")


def check_float32(name: str, value: Any) -> None:
    """Refuse a number that would become infinite or zero in float32, the dtype of params."""
    if not isinstance(value, numbers.Real):
        return
    size: Any = abs(value)
    if 0 < size < _FLOAT32[0] or _FLOAT32[1] < size < math.inf:
        raise InputError(
            f"{name} must fit in a float32, whose magnitudes run from {_FLOAT32[0]:.2g} to "
            f"{_FLOAT32[1]:.2g}; {value!r} does not"
        )
