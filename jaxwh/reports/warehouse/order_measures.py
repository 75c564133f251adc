"""The measures of a fleet that fulfils orders: its rate, lead times, utilisation and jams."""

import collections
import dataclasses
import math
from typing import Any

import numpy as np

from jaxwh.batch.pool import Chunk
from jaxwh.envs.warehouse.orders import queue
from jaxwh.envs.warehouse.orders.env import on_floor
from jaxwh.envs.warehouse.orders.types import OrdersState, Task
from jaxwh.envs.warehouse.types import DT, Hit
from jaxwh.reports.intervals import Clustered, Estimate, Ratio, Samples, quantile
from jaxwh.reports.warehouse.assessment import METRES
from jaxwh.reports.warehouse.fleet_measures import (
    WAITING_SPEED,
    FleetAssessment,
    add_waits,
)
from jaxwh.reports.warehouse.stalls import StallWatch

_HOUR = 3600.0
_SHARE = 0.0, 1.0


@dataclasses.dataclass(frozen=True, repr=False)
class OrdersAssessment(FleetAssessment):
    """The assessment of `WarehouseOrders-v0`. An episode is one shift.

    In `episodes`, `seconds_handling` and `seconds_reserved` are [shifts, stations + chargers],
    and `seconds_held` is [shifts, single-lane sections].

    Attributes:
        lead_times: [orders, 2], the shift of each completed order, and the seconds from its arrival
            to the end of its drop.
    """

    lead_times: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 2)))

    footnote = (
        "A robot on a trip is deadlocked if it stays within 1 m of one place for a minute. It is "
        "jammed if it gets no nearer to its station for a minute, even if it moves. Neither "
        "includes waiting for a station, or for an aisle in which another robot is being loaded, "
        "unloaded, charged or recovered."
    )

    @property
    def figures(self) -> dict[str, Estimate]:
        """Each metric by name, with its 95% confidence interval."""
        figures, (shift, seconds) = super().figures, self.lead_times.T
        first = {name: figures[name] for name in ("orders_per_hour", "mean_lead_seconds")}
        return first | {"p95_lead_seconds": quantile(seconds, shift, 0.95)} | figures

    def utilisation(self, reserved: bool = False) -> list[Estimate]:
        """Return the fraction of the time for which each station, and then each charger, is busy.

        Args:
            reserved: whether to include the time during which its next robot drives up to it.
        """
        busy = self.episodes["seconds_reserved" if reserved else "seconds_handling"]
        return [Ratio(each, self.episodes["seconds"], _SHARE).estimate for each in busy.T]

    def _task(self) -> dict[str, Samples]:
        each = self.episodes
        hours, robot_seconds = each["seconds"] / _HOUR, each["robot_seconds"]
        absent = Hit.NOTHING, Hit.PALLET, None if self.has_keepout else Hit.KEEPOUT
        kinds = [kind.name.lower() for kind in Hit if kind not in absent]
        return {
            "orders_per_hour": Ratio(each["orders"], hours),
            "mean_lead_seconds": Ratio(each["lead_seconds"], each["orders"]),
            "mean_orders_open": Ratio(each["order_seconds"], each["seconds"]),
            "robot_utilisation": Ratio(each["seconds_with_order"], robot_seconds, _SHARE),
            **{
                f"{name}_rate": Ratio(each[f"seconds_{name}"], robot_seconds, _SHARE)
                for name in ("charging", "queueing", "waiting", "out_of_service")
            },
            "collisions_per_hour": Clustered(each["collided"], hours),
            **{f"{x}_collisions_per_hour": Clustered(each[f"hit_{x}"], hours) for x in kinds},
            "deadlocks_per_hour": Clustered(each["deadlocks"], hours),
            "jams_per_hour": Clustered(each["jams"], hours),
        } | (
            {"mean_return": Samples(each["return"], None, (-math.inf, math.inf))}
            if "return" in each
            else {}
        )

    def _safety(self) -> dict[str, Samples]:
        each, driven = self.episodes, self.episodes["metres"] / METRES
        return {
            "collisions_per_100km": Clustered(each["collided"], driven),
            "people_hit_per_100km": Clustered(each["hit_pedestrian"], driven),
        }


class OrdersLog:
    """Measures the shifts of `WarehouseOrders` from their states.

    Args:
        env: the unwrapped env.
        episodes: the number of shifts.
    """

    def __init__(self, env: Any, episodes: int) -> None:
        self._site, self._episodes = env.site, episodes
        self._totals: dict[str, np.ndarray] = {}
        self._lead_times = [np.zeros((0, 2))]
        self._waits: dict[Any, float] = collections.defaultdict(float)
        self._stalls = StallWatch(env.site, episodes, env.num_robots)

    def add(self, chunk: Chunk) -> None:
        """Add one `chunk` of steps from `watch` to the totals."""
        _, after, params, _, _, info, *_ = chunk.rows
        self.add_ticks(after, info, params.top_speed[..., None], DT * chunk.live, chunk.episode)

    def add_ticks(
        self,
        state: OrdersState,
        info: Any,
        top_speed: Any,
        seconds: np.ndarray,
        episode: np.ndarray,
    ) -> None:
        """Add consecutive states to the totals.

        Args:
            state: the states, with leaves [time, n, ...].
            info: the `info` of the steps that led to those states.
            top_speed: the robots' top speed, in m/s.
            seconds: [time, n], how long each state lasts. A state that lasts 0 s is left out.
            episode: [n], the shifts' numbers.
        """
        jobs, robots, stops = state.jobs, state.robots, np.arange(self._site.first_bay)
        speed, live = abs(robots.left_speed + robots.right_speed) / 2, seconds[..., None] > 0
        is_slow = state.in_service & (speed < WAITING_SPEED * top_speed)
        at_stop = jobs.station[..., None] == stops
        is_charging = jobs.serving & (jobs.task == Task.CHARGE)
        sections = np.arange(len(self._site.sections.places))
        lasting = {
            "seconds": np.ones(seconds.shape),
            "robot_seconds": on_floor(robots).sum(-1),
            "metres": speed.sum(-1),
            "order_seconds": queue.waiting(state.orders) + (jobs.order >= 0).sum(-1),
            "seconds_with_order": (jobs.order >= 0).sum(-1),
            "seconds_charging": (jobs.task == Task.CHARGE).sum(-1),
            "seconds_queueing": (jobs.queued & ~jobs.has_turn).sum(-1),
            "seconds_waiting": is_slow.sum(-1),
            "seconds_out_of_service": (state.downtime > 0).sum(-1),
            "seconds_draining": (on_floor(robots) & ~jobs.parked & ~is_charging).sum(-1),
            "seconds_handling": (at_stop & jobs.serving[..., None]).sum(-2),
            "seconds_reserved": (at_stop & jobs.has_turn[..., None]).sum(-2),
            "seconds_held": (state.permits.awaited[..., None] == sections).sum(-2),
        }
        events = {
            "orders": info["orders"],
            "lead_seconds": info["lead_seconds"],
            "collided": info["collided"],
            **{f"hit_{kind.name.lower()}": info["hit"] == kind for kind in Hit if kind},
            **self._stalls.add(state, seconds, episode),
        }
        amounts = {name: np.einsum("tn,tn...->n...", seconds, x) for name, x in lasting.items()}
        amounts |= {name: (x * live).sum((0, 2), float) for name, x in events.items()}
        for name, amount in amounts.items():
            blank = np.zeros((self._episodes, *amount.shape[1:]))
            self._totals.setdefault(name, blank)[episode] += amount

        done = np.nonzero(live & (info["orders"] > 0))
        self._lead_times.append(np.c_[episode[done[1]], info["lead_seconds"][done]])
        add_waits(self._waits, state.layout, robots, is_slow & live, float(seconds.max()))

    def assessment(self, scores: dict[str, Any], **more: np.ndarray) -> OrdersAssessment:
        """Return the assessment, with the `scores` of `evaluate` and `more` measures [episodes]."""
        each = self._totals | more | self._stalls.longest
        each["layout"] = np.zeros(self._episodes, int)
        has_keepout, leads = self._site.barred is not None, np.concatenate(self._lead_times)
        return OrdersAssessment(scores, each, has_keepout, (), dict(self._waits), leads)
