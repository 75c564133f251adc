"""The reference returns that are normalised to 0 and 1 on each env, either given or measured."""

import csv
import io
import math
import numbers
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxwh.batch.evaluate import evaluate
from jaxwh.core.errors import InputError
from jaxwh.core.foreign import as_environment
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.yaml_text import NOT_UTF_8
from jaxwh.reports.trials import Trial
from jaxwh.runs.baselines import baseline
from jaxwh.runs.folder import read_config

_COLUMNS = "env", "low", "high"
_MAX_BYTES = 2**20
_RANDOM_EPISODES = 256  # the minimum, so that a few lucky episodes do not set the scale

Given = str | os.PathLike[str] | Mapping[str, Sequence[float]]


class Reference(NamedTuple):
    """The returns `low` and `high` that are normalised to 0 and 1, with the source of each."""

    low: float
    high: float
    low_source: str
    high_source: str


def measured_reference(trial: Trial, returns: Sequence[float]) -> Reference:
    """Normalise from a random policy's mean return to the env's solved score.

    Args:
        trial: the run whose env and number of episodes to use.
        returns: the finite returns of all the runs on that env. The worst replaces the random
            policy's return, and the best replaces the solved score, if those cannot be used.
    """
    env, params = read_config(trial.path).made
    played_in, policy = baseline("random", env, params)
    episodes = trial.episodes if steps_on_host(env) else max(trial.episodes, _RANDOM_EPISODES)
    random = evaluate(played_in, params, policy, jax.random.key(0), episodes)["mean_return"]
    lows = [(float(random), "random policy"), (min(returns, default=math.nan), "worst run")]
    solved = as_environment(env).solved_score
    highs = [(math.nan if solved is None else float(solved), "solved score")]
    highs += [(max(returns, default=math.nan), "best run")]
    for low, low_source in lows:
        for high, high_source in highs:
            if -math.inf < low < high:
                return Reference(low, high, low_source, high_source)
    low = min(returns, default=0.0)
    return Reference(low, low + 1, "every run", "low + 1")


def given_references(given: Given, env_ids: Sequence[str]) -> dict[str, Reference]:
    """Take each env's reference from a CSV file, or from a mapping of ids to `(low, high)`."""
    source = "reference" if isinstance(given, Mapping) else os.fspath(given)
    pairs = given if isinstance(given, Mapping) else read_references(Path(given))
    if missing := [env_id for env_id in env_ids if env_id not in pairs]:
        listed = ", ".join(map(repr, list(pairs)[:8])) + ", ..." * (len(pairs) > 8)
        raise InputError(f"{source} has no scores for {missing[0]}; it has {listed or 'none'}")
    origin = "given" if isinstance(given, Mapping) else Path(given).name
    return {x: Reference(*_checked(pairs[x], f"{source}, {x}"), origin, origin) for x in env_ids}


def read_references(path: Path) -> dict[str, tuple[float, float]]:
    """Read a CSV file with the columns `env`, `low` and `high`, and any others.

    The separator is a comma, a semicolon or a tab. Rows above the header, empty rows and rows that
    begin with # are skipped.
    """
    try:
        if path.stat().st_size > _MAX_BYTES or not path.is_file():
            raise InputError(f"it must be a file of at most {_MAX_BYTES:,} bytes")
        text = path.read_text("utf-8-sig")
        if "\0" in text:
            raise InputError(NOT_UTF_8)
        for separator in ",;\t":
            if (pairs := _table(text, separator)) is not None:
                return pairs
        cause = "it needs a header row with the columns env, low and high"
    except UnicodeDecodeError:
        cause = NOT_UTF_8
    except (InputError, OSError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or str(error)
    raise InputError(f"{path}: {cause}")


def _table(text: str, separator: str) -> dict[str, tuple[float, float]] | None:
    """The rows under the header, or None if there is no header with this separator."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = ([cell.strip() for cell in row] for row in reader)
    names = ([cell.lower() for cell in row] for row in rows)
    if (header := next((row for row in names if set(_COLUMNS) <= set(row)), None)) is None:
        return None
    if twice := [name for name in _COLUMNS if header.count(name) > 1]:
        raise InputError(f"it has two columns called {twice[0]}")
    pairs: dict[str, tuple[float, float]] = {}
    for row in rows:
        if not any(row) or row[0].startswith("#") or [x.lower() for x in row] == header:
            continue
        line, row = f"line {reader.line_num}", row + [""] * (len(header) - len(row))
        if any(
            cell and not name for cell, name in zip(row, header + [""] * len(row), strict=False)
        ):
            raise InputError(
                f"{line} has a value in a column without a name; write numbers without commas"
            )
        env_id, low, high = (row[header.index(name)] for name in _COLUMNS)
        if not env_id or env_id in pairs:
            raise InputError(f"{line} gives {env_id} again" if env_id else f"{line} has no env")
        pairs[env_id] = _number(low, separator, line), _number(high, separator, line)
    return pairs


def _number(text: str, separator: str, line: str) -> float:
    """Parse a number, which may have a decimal comma. Thousands separators are refused."""
    plain = text.replace("\N{MINUS SIGN}", "-")
    marks = "," if separator == "," else ".,"
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}[{marks}]\d{{3}}", plain):
        whole, decimal = re.sub("[.,]", "", plain), plain.replace(",", ".") + "0"
        raise InputError(f"{line} has {text!r}, which is ambiguous; write {whole} or {decimal}")
    try:
        return float(plain.replace(",", "."))
    except ValueError:
        raise InputError(f"{line} needs a number such as -1234.5, not {text!r}") from None


def _checked(pair: Any, where: str) -> tuple[float, float]:
    values = list(pair) if hasattr(pair, "__len__") else []
    if len(values) != 2 or not all(isinstance(x, numbers.Real) for x in values):
        raise InputError(f"{where}: give two numbers, low and high, not {pair!r}")
    low, high = map(float, values)
    if not -math.inf < low < high < math.inf:
        raise InputError(f"{where}: low must be below high, and both finite, not {low} and {high}")
    return low, high
