"""What `--dry-run` prints: every setting with its source."""

import json
from collections.abc import Container, Mapping, Sequence
from typing import Any

from jaxwh.cli.output import print_table, say
from jaxwh.config.parse import as_text
from jaxwh.config.run_config import RunConfig
from jaxwh.config.sources import RUN
from jaxwh.runs import study_plan


def print_settings(configs: Sequence[RunConfig], swept: Container[str], as_json: bool) -> None:
    """Print each setting with its source, with one row for each value that the runs give it."""
    settings = _settings(configs, swept)
    if as_json:
        print(json.dumps({"runs": len(configs), "settings": settings}, default=str))
    else:
        _print_sources(settings)
    say(f"Runs that would be trained: {len(configs):,}. Nothing was written.")


def print_study_settings(
    parts: Sequence[study_plan.Part], swept: set[str], resume: bool, as_json: bool
) -> None:
    """Check each sweep of a study, and print them all as `print_settings` prints one."""
    sweeps: list[dict[str, Any]] = []
    for part in parts:
        with study_plan.naming_part(part.env_id, part.algo):
            part.plan.check_usable(part.members, part.path, resume)
        settings = _settings([x.config for x in part.members], {*swept, *part.plan.over})
        about = {"env": part.env_id, "algo": part.algo, "runs": len(part.members)}
        sweeps.append(about | {"settings": settings})
    runs = sum(each["runs"] for each in sweeps)
    if as_json:
        print(json.dumps({"runs": runs, "sweeps": sweeps}, default=str))
    for place, each in enumerate([] if as_json else sweeps):
        print("\n" * bool(place) + f"{each['algo']} on {each['env']}: {each['runs']:,} runs")
        _print_sources(each["settings"])
    say(f"Runs that would be trained: {runs:,}. Nothing was written.")


def _settings(configs: Sequence[RunConfig], swept: Container[str]) -> dict[str, list[Any]]:
    settings: dict[str, list[dict[str, Any]]] = {}
    for config in configs:
        for name, value in {"seed": config.seed, **config.flat()}.items():
            source = "" if name == "seed" else config.sources.get(name, RUN)
            entry = {"value": value, "source": "sweep" if name in swept else source}
            if entry not in settings.setdefault(name, []):
                settings[name].append(entry)
    return settings


def _print_sources(settings: Mapping[str, Sequence[Any]]) -> None:
    rows = [(k, x["source"], as_text(x["value"])) for k, each in settings.items() for x in each]
    print_table([("setting", "source", "value"), *rows])
