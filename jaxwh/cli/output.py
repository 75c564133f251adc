"""Results as text for people, or as JSON for programs."""

import itertools
import json
import math
import sys
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxwh.config.parse import as_text
from jaxwh.core.foreign import as_environment
from jaxwh.core.gymnax_base import gymnax_spaces
from jaxwh.runs import hosts

_INTERVAL = "_interval"
_BY_FLOOR = (
    "deliveries_per_hour",
    "delivery_rate",
    "collision_rate",
    "timeout_rate",
    "people_hit_per_100km",
    "drove_into_person_rate",
)
_MOST_LISTED = 100  # the most episodes listed for each kind of failure


def summarise(env: Any, params: Any) -> tuple[str, ...]:
    """Describe `env` under `params`: time limit, reward range, solved score and both spaces."""
    env = as_environment(env)
    low, high = env.reward_range(params)
    return (
        str(params.max_steps_in_episode),
        f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}",
        "" if env.solved_score is None else f"{env.solved_score:.4g}",
        _describe(env.action_space(params)),
        _describe(env.observation_space(params)),
    )


def _describe(space: Any) -> str:
    if isinstance(space, gymnax_spaces.Dict):
        return ", ".join(f"{name} {_describe(part)}" for name, part in space.spaces.items())
    if isinstance(space, gymnax_spaces.Tuple):
        return f"({', '.join(map(_describe, space.spaces))})"
    if isinstance(space, gymnax_spaces.Discrete):
        return f"Discrete({space.n})"
    if isinstance(space, gymnax_spaces.Box):
        return f"Box({', '.join(map(str, space.shape))})"
    return repr(space)


def with_intervals(scores: Mapping[str, Any], figures: Mapping[str, Any]) -> dict[str, Any]:
    """Merge scores with estimates.

    Args:
        scores: numbers by name. They take precedence over the estimates' values.
        figures: `Estimate`s by name.

    Returns:
        All the values by name, with each estimate's interval as `NAME_interval`.
    """
    result = {name: x for name, x in scores.items() if name not in figures}
    for name, (value, *interval) in figures.items():
        result[name] = scores.get(name, np.float32(value))
        result[name + _INTERVAL] = list(map(np.float32, interval))
    return result


def print_result(result: Mapping[str, Any], as_json: bool) -> None:
    """Print `result` as a table, or as one JSON object with null for NaN and infinity."""
    if as_json:
        print(json.dumps({name: _for_json(value) for name, value in result.items()}), flush=True)
    else:
        print_table([(k, with_interval(result, k)) for k in result if not k.endswith(_INTERVAL)])


def with_interval(result: Mapping[str, Any], name: str) -> str:
    ends = [_readable(name, end) for end in result.get(name + _INTERVAL, ())]
    interval = f"  ({' to '.join(ends)})" if ends and "nan" not in ends else ""
    return _readable(name, result[name]) + interval


def print_floors(floors: Mapping[str, Any]) -> None:
    """Print a row of scores for each floor. `floors` maps a floor's name to its assessment."""
    rows, shown = [], []
    for name, played in floors.items():
        shown = [figure for figure in _BY_FLOOR if figure in played.samples]
        scores = (_readable(figure, played.samples[figure].estimate.value) for figure in shown)
        rows.append([name, f"{len(played.episodes['layout']):,}", *scores])
    if floors:
        print()
        print_table([["floor", "episodes", *shown], *rows])


def conditions_json(conditions: Any) -> dict[str, Any]:
    """Return the `conditions` of a comparison as entries of a JSON result."""
    return {"settings": conditions.shared, "differing_settings": conditions.differing}


def print_conditions(names: Sequence[str], conditions: Any) -> None:
    """Print the `conditions` under which the policies with these `names` were scored."""
    print(f"\nShared settings: {conditions.shared_text()}.")
    if rows := conditions.differing_rows():
        print()
        print_table([["settings that differ", *names], *rows])


def print_failures(failures: Mapping[str, list[int]]) -> None:
    """Print `failures`: the numbers of the failed episodes, by how they ended."""
    if failures:
        print("\nFailed episodes, for `jaxwh render --episode N` with the same seed and settings:")
    for ending, numbers in failures.items():
        more = len(numbers) - _MOST_LISTED
        listed = " ".join(map(str, numbers[:_MOST_LISTED])) + f" and {more:,} more, in --json" * (
            more > 0
        )
        print(textwrap.fill(listed, 100, initial_indent=f"{ending:16}", subsequent_indent=" " * 16))


def print_comparison(comparison: Any, as_json: bool) -> None:
    """Print a `Comparison`, with its settings, as a table or `as_json`."""
    names, figures, differences = comparison.names, comparison.figures, comparison.differences
    if as_json:
        result = {
            "env": comparison.env_id,
            "episodes": comparison.episodes,
            "seed": comparison.seed,
            **conditions_json(comparison.conditions),
        }
        result["policies"] = [
            {"name": k, **with_intervals({}, x)} for k, x in zip(names, figures, strict=True)
        ]
        result["differences"] = [
            {"name": k, "from": names[0], **with_intervals({}, x)}
            for k, x in zip(names[1:], differences, strict=True)
        ]
        print_result(result, as_json)
        return

    def change(name: str, estimate: Any) -> str:
        value, low, high = ("+" * (x > 0) + _readable(name, x) for x in estimate)
        clear = estimate.excludes_zero
        return "-" if math.isnan(estimate.value) else f"{value} ({low} to {high}){' *' * clear}"

    rows = [["", names[0], *(word for name in names[1:] for word in (name, "difference"))]]
    for k in figures[0]:
        first, *others = (_readable(k, each[k].value) for each in figures)
        changes = (change(k, each[k]) for each in differences)
        rows.append([k, first, *(x for pair in zip(others, changes, strict=True) for x in pair)])
    print_table(rows)
    print(
        f"\nOn the same {comparison.episodes:,} episodes. Differences are from {names[0]}, with "
        "paired 95% intervals; * marks one that excludes zero."
    )
    print_conditions(names, comparison.conditions)


def print_sweep(results: Sequence[Mapping[str, Any]]) -> None:
    """Print a row for each of a sweep's `results`, with means and intervals over its seeds."""
    swept = list(dict.fromkeys(name for result in results for name in result["settings"]))
    names = dict.fromkeys(name for result in results for name in result)
    scores = [name.removesuffix(_INTERVAL) for name in names if name.endswith(_INTERVAL)]
    rows = [[*swept, "members", *scores]]
    for result in results:
        members = result["members"]
        first, last = (member["folder"].rpartition("/")[2] for member in (members[0], members[-1]))
        stopped = sum(not member["finished"] for member in members)
        span = f"{first} to {last}" if first != last else first
        row = [*(as_text(result["settings"].get(name, "-")) for name in swept), span]
        row[-1] += f" ({stopped} stopped by a non-finite number)" * bool(stopped)
        for name in scores:
            numbers = np.array([result.get(name), *result.get(name + _INTERVAL, [None] * 2)], float)
            mean, low, high = (_readable(name, x) for x in numbers)
            interval = f" ({low} to {high})" * bool(np.isfinite(numbers[1]))
            row.append(mean + interval if np.isfinite(numbers[0]) else "-")
        rows.append(row)
    print_table(rows)


def print_study(results: Sequence[Mapping[str, Any]]) -> None:
    """Print the `results` of a study, as a sweep's table for each env."""
    for place, (env_id, same) in enumerate(itertools.groupby(results, lambda x: x["env"])):
        print("\n" * bool(place) + env_id)
        print_sweep(list(same))


def print_study_comparison(comparison: Any) -> None:
    """Print a `StudyComparison`: normalisation, aggregates and probabilities of improvement."""

    def cell(value: float, low: float, high: float) -> str:
        return f"{value:.3f}" + f" ({low:.3f} to {high:.3f})" * math.isfinite(low)

    print(f"Each run's {comparison.score} is normalised as (score - low) / (high - low).\n")
    rows = [["env", "low", "high"]]
    for env_id, (low, high, low_source, high_source) in comparison.references.items():
        rows.append([env_id, f"{low:.6g} ({low_source})", f"{high:.6g} ({high_source})"])
    print_table(rows)
    ranking, seeds = comparison.ranking(), {k: len(x) for k, x in comparison.scores.items()}
    rows = [["method", "seeds", *comparison.estimates[ranking[0]]]]
    for name in ranking:
        estimates = comparison.estimates[name].values()
        rows.append([name, str(seeds[name]), *(cell(*x) for x in estimates)])
    print()
    print_table(rows)
    if pairs := comparison.pairs():
        rows = [[x, y, cell(*comparison.improvement[x][y])] for x, y in pairs]
        print()
        print_table([["X", "Y", "probability that X improves on Y"], *rows])
    if max(seeds.values()) > 1:
        print("\nThe intervals are 95% stratified bootstrap intervals over the seeds.", end="")
        print(" With fewer than about ten seeds, they are too narrow." * (min(seeds.values()) < 10))


def _for_json(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_for_json, value))
    if isinstance(value, dict):
        return {name: _for_json(x) for name, x in value.items()}
    if isinstance(value, float | np.floating):
        # Convert through a string, so that a float32 of 0.945 does not become 0.9449999928474426.
        return float(str(value)) if math.isfinite(value) else None
    return int(value) if isinstance(value, np.integer) else value


def _readable(name: str, value: Any) -> str:
    if isinstance(value, str | bool):
        return as_text(value)
    if name.endswith(("_rate", "utilisation", "reserved")):
        return f"{value:.2%}"
    if name.endswith("_error"):
        return f"{value:.1e}"
    if name.endswith("_metres"):
        return f"{value:,g}"
    whole = isinstance(value, int | np.integer) or abs(value) >= 1e4
    return f"{value:,.{0 if whole else 2}f}"


def print_table(rows: list[Any]) -> None:
    """Print `rows` of strings in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        )


def say(words: str) -> None:
    """Print `words` on standard error, in the first process only."""
    if hosts.is_first():
        print(words, file=sys.stderr)
