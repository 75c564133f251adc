"""The result of `jaxwh fleet`, as text for people or as JSON for programs."""

from typing import Any

from jaxwh.cli.output import (
    conditions_json,
    print_conditions,
    print_result,
    print_table,
    with_interval,
    with_intervals,
)

_CAPACITY = "orders_per_hour", "collisions_per_hour", "deadlocks_per_hour", "jams_per_hour"
_SERVICE = "orders_per_hour", "mean_lead_seconds", "p95_lead_seconds", "robot_utilisation"
_BUSIEST = 8  # the number of stations in the table; the JSON lists all of them


def print_sizing(sizing: Any, as_json: bool) -> None:
    """Print a `Sizing`: each policy's answer, and its measures at each size."""
    capacity, service = (_rows(sizing, kind) for kind in ("capacity", "service"))
    if as_json:
        answers = [
            {"policy": x.name, "robots_needed": x.robots_needed, "answer": x.sentence}
            | {"limit": x.limit and x.limit._asdict()}
            for x in sizing.answers
        ]
        result = answers[0] | {"target_orders_per_hour": sizing.answers[0].orders_per_hour or None}
        result |= sizing.capacity_shifts._asdict() | conditions_json(sizing.conditions)
        result |= {"assumptions": sizing.assumptions, "answers": answers}
        print_result(result | {"results": capacity, "at_target_rate": service}, as_json)
        return
    several = len(sizing.answers) > 1
    for answer in sizing.answers:
        print(f"{answer.name}: " * several + answer.sentence)
    label = ("policy",) * several + ("robots",)
    _table("Capacity, with an order always waiting:", (*label, *_CAPACITY), capacity)
    if service:
        _table("With orders that arrive at random:", (*label, *_SERVICE), service)
    own = [row for row in (*service, *capacity[::-1]) if row["policy"] == sizing.names[0]]
    if own:
        stations = sorted(own[0]["stations"], key=lambda row: -row["utilisation"])[:_BUSIEST]
        title = f"The busiest stations, in a fleet of {own[0]['robots']}:"
        _table(title, ("station", "utilisation", "reserved"), stations)
        kinds = [name for name in own[0] if name.endswith("_collisions_per_hour")]
        rows = [[name.partition("_")[0], with_interval(own[0], name)] for name in kinds]
        print()
        print_table([["collisions with", "per hour"], *rows])
    print("\nThe ranges are 95% confidence intervals.", *sizing.assumptions, sep="\n")
    print_conditions(sizing.names, sizing.conditions)


def _rows(sizing: Any, kind: str) -> list[dict[str, Any]]:
    work, rows = sizing.env.site.work, []
    for answer in sizing.answers:
        for size, played in getattr(answer, kind).items():
            busy = played.utilisation(), played.utilisation(reserved=True)
            stations = [
                {"station": place.name} | with_intervals({}, {"utilisation": a, "reserved": b})
                for place, a, b in zip(work.stops, *busy, strict=True)
            ]
            row = {
                "policy": answer.name,
                "robots": size,
                "episodes": len(played.episodes["layout"]),
            }
            rows.append(row | with_intervals({}, played.figures) | {"stations": stations})
    return rows


def _table(title: str, columns: tuple[str, ...], rows: list[dict[str, Any]]) -> None:
    print(f"\n{title}")
    print_table([columns, *([with_interval(row, name) for name in columns] for row in rows)])
