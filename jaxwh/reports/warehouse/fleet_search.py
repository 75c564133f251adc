"""Search for the smallest fleet that meets an order rate, or for the bottleneck if none does."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxwh.envs.warehouse.orders.work import Work
from jaxwh.reports.warehouse.fleet_measures import WAIT_CELL
from jaxwh.reports.warehouse.order_measures import OrdersAssessment

_CRUISE, _STOP_SECONDS = 0.7, 2.0  # a fraction of top speed, and the time lost at each station
_FULL, _BUSY = 0.98, 0.85  # a station is full, or busy, if reserved for this fraction of the time
_HELD = (
    0.1  # a section is the bottleneck if robots spend this fraction of their time waiting for it
)
# The capacity has levelled off if a fleet this many times as large adds less than this fraction.
_LARGER, _GAIN = 1.4, 0.04


class Limit(NamedTuple):
    """What keeps a larger fleet from completing more orders.

    Attributes:
        kind: `station`, `charger`, `passage`, `congestion`, or `room` if no more robots fit.
        name: the name of the station or the charger, and otherwise None.
        at: its (x, y) in metres in the map's frame, or None if it has no place.
        text: a description of the limit, as a clause for use in a sentence.
    """

    kind: str
    name: str | None
    at: tuple[float, float] | None
    text: str


def cycle_seconds(env: Any, params: Any) -> float:
    """Estimate the time that one robot needs for an order, from the routes and handling times."""
    work, count = env.site.work, len(env.site.work.stations)
    metres = (work.legs * env.site.between[:count, :count]).sum()
    handling = work.legs.sum(0) @ [station.handling_seconds for station in work.stations]
    seconds = metres / (_CRUISE * params.top_speed) + params.handling_scale * handling
    charging = work.battery.charge_hours / work.battery.life_hours if work.chargers else 0.0
    return float((seconds + 2 * _STOP_SECONDS) * (1 + charging))


def sustained(capacity: OrdersAssessment, work: Work) -> OrdersAssessment:
    """Scale a measured `capacity` down to what the chargers in `work` can sustain.

    A shift is much shorter than a battery's life, so a shortage of chargers would not show in it.
    """
    each, battery = dict(capacity.episodes), work.battery
    supplied = (
        len(work.chargers) * each["seconds"].sum() * battery.life_hours / battery.charge_hours
    )
    if not 0 < supplied < (used := each["seconds_draining"].sum()):
        return capacity
    each |= {name: each[name] * supplied / used for name in ("orders", "lead_seconds")}
    is_charger = np.arange(len(work.stops)) >= len(work.stations)
    for name in ("seconds_handling", "seconds_reserved"):
        each[name] = np.where(is_charger, each["seconds"][:, None], each[name])
    return dataclasses.replace(capacity, episodes=each)


def meets(capacity: OrdersAssessment, rate: float) -> bool:
    """Return whether a fleet's `capacity` is above the order `rate` with 95% confidence.

    A single shift gives no interval, so the point estimate is used instead.
    """
    value, low, _ = capacity.samples["orders_per_hour"].estimate
    return (value if math.isnan(low) else low) > rate


def search(measure: Callable[[int], OrdersAssessment], rate: float, first: int, most: int) -> None:
    """Measure fleets until one meets `rate` and the next smaller does not, or until none can.

    Args:
        measure: takes a number of robots, and assesses that fleet with an order always waiting.
        rate: the orders an hour to meet.
        first: the size to begin with.
        most: the largest size that is allowed.
    """
    first = size = min(first, most)
    rates = {0: 0.0}
    too_few, enough = 0, most + 1
    while True:
        played = measure(size)
        rates[size] = played.samples["orders_per_hour"].estimate.value
        too_few, enough = (too_few, size) if meets(played, rate) else (size, enough)
        if too_few + 1 == enough:
            return
        if enough <= most:
            share = (rate - rates[too_few]) / max(rates[enough] - rates[too_few], 1e-9)
            size = min(
                max(math.ceil(too_few + share * (enough - too_few)), too_few + 1), enough - 1
            )
            continue
        smaller = [x for n, x in rates.items() if n and _LARGER * n <= size]
        is_level = bool(smaller) and rates[size] <= (1 + _GAIN) * max(smaller)
        if is_level or _reserved(played).max() > _FULL:
            # If more robots did worse, fewer than the first size may do better.
            if first > 1 and size > first and rates[size] < (1 - _GAIN) * rates[first]:
                search(measure, rate, first // 2, first - 1)
            return
        # Small steps would take long to find a capacity that levels off just below the rate.
        least = _LARGER if len(rates) > 2 else 1
        growth = min(max(rate / max(rates[size], 1e-9), least), 2)
        size = min(max(math.ceil(growth * size), size + 1), most)


def find_limit(env: Any, capacity: Mapping[int, OrdersAssessment], most: int) -> Limit:
    """Return what limits the largest fleet in `capacity`. At most `most` robots are allowed."""
    site, played = env.site, capacity[max(capacity)]
    each, reserved = played.episodes, _reserved(played)
    if reserved.max() >= _BUSY:
        place = site.work.stops[number := int(reserved.argmax())]
        kind = "station" if number < len(site.work.stations) else "charger"
        text = f"the {kind} {place.name!r} is reserved {reserved.max():.0%} of the time"
        return Limit(kind, place.name, place.at, text)
    held = each["seconds_held"].sum(0) / each["robot_seconds"].sum()
    if held.max(initial=0) >= _HELD:
        x, y = site.section_places[held.argmax()].round(1).tolist()
        text = f"robots spend {held.max():.0%} of their time waiting for the single-lane passage"
        return Limit("passage", None, (x, y), f"{text} at ({x:g}, {y:g})")
    best = max(capacity, key=lambda size: capacity[size].episodes["orders"].mean())
    if best == most:
        return Limit("room", None, None, f"there is no room for more than {most} robots")
    if not played.waits:
        return Limit("congestion", None, None, "more robots complete no more orders")
    x, y = (
        (np.array(max(played.waits, key=played.waits.__getitem__)[1:]) + 0.5) * WAIT_CELL
    ).tolist()
    return Limit("congestion", None, (x, y), f"robots jam, mostly near ({x:g}, {y:g})")


def _reserved(played: OrdersAssessment) -> np.ndarray:
    return played.episodes["seconds_reserved"].sum(0) / played.episodes["seconds"].sum()
