"""Find the deadlocks and the jams in shifts of `WarehouseOrders`."""

from typing import Any

import jax
import numpy as np

from jaxwh.envs.warehouse.orders.types import OrdersState, Task
from jaxwh.reports.warehouse.fleet_measures import DEADLOCK_METRES

_MINUTE = 60.0


class StallWatch:
    """Times each robot's deadlocks (staying in one place) and jams (no progress to its station).

    Both clocks pause while a robot waits for a section in which another robot is being served or
    recovered, since that wait ends by itself. A third clock times a standstill including that wait.

    Args:
        site: the env's floor.
        episodes: the number of shifts.
        robots: the number of robots in each.

    Attributes:
        longest: each shift's `longest_standstill` and `longest_jam`, [episodes] in seconds.
    """

    def __init__(self, site: Any, episodes: int, robots: int) -> None:
        self._sections, self._metres_to = site.ways.section, jax.jit(site.metres_to)
        self._spot = np.full((episodes, robots), np.inf, complex)  # as x + iy
        self._nearest = np.full((episodes, robots), np.inf)
        self._clocks = np.zeros((3, episodes, robots))
        self.longest = {name: np.zeros(episodes) for name in ("longest_jam", "longest_standstill")}

    def add(
        self, state: OrdersState, seconds: np.ndarray, episode: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Advance the clocks. The arguments are as for `OrdersLog.add_ticks`.

        Returns:
            `deadlocks` and `jams`, as bool [time, n, robots], true when one reaches a minute.
        """
        jobs, robots, permits = state.jobs, state.robots, state.permits
        is_busy = (jobs.serving | (state.downtime > 0)) & (permits.way > 0)
        occupied = np.where(is_busy, self._sections[permits.way], -2)
        counts = ~(permits.awaited[..., None] == occupied[..., None, :]).any(-1)
        is_bound = counts & state.in_service & ~(jobs.queued & ~jobs.has_turn)
        steps = seconds[..., None, None] * np.stack([counts, is_bound, counts | True], -1)
        has_no_trip = jobs.serving | (jobs.task == Task.IDLE)
        metres = np.asarray(self._metres_to(jobs.station, robots.x, robots.y))

        spot, nearest, clocks = (
            self._spot[episode],
            self._nearest[episode],
            [self._clocks[:, episode]],
        )
        for now, place in enumerate(robots.x + 1j * robots.y):
            stays = state.in_service[now] & (abs(place - spot) < DEADLOCK_METRES)
            gains = has_no_trip[now] | (metres[now] < nearest - DEADLOCK_METRES)
            spot = np.where(stays, spot, place)
            nearest = np.where(has_no_trip[now], np.inf, np.where(gains, metres[now], nearest))
            clocks.append((clocks[-1] + np.moveaxis(steps[now], -1, 0)) * [stays, ~gains, stays])
        self._spot[episode], self._nearest[episode] = spot, nearest
        self._clocks[:, episode] = clocks[-1]

        times = np.array(clocks)
        for longest, latest in zip(self.longest.values(), times.max((0, 3))[1:], strict=True):
            longest[episode] = np.maximum(longest[episode], latest)
        begins = (times[1:] >= _MINUTE) & (times[:-1] < _MINUTE)
        return {"deadlocks": begins[:, 0], "jams": begins[:, 1]}
