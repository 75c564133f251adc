"""The metrics of a fleet: deliveries per hour, collisions, and time lost."""

import collections
import dataclasses
import math
from typing import Any

import numpy as np

from jaxwh.batch.pool import Chunk
from jaxwh.batch.recording import EpisodeTable
from jaxwh.envs.warehouse.types import DT, Hit
from jaxwh.reports.intervals import Ratio, Samples
from jaxwh.reports.warehouse.assessment import METRES, Assessment
from jaxwh.reports.warehouse.contacts import drove_into_person
from jaxwh.reports.warehouse.labels import DRIVING_INTO

WAITING_SPEED = 0.1  # a robot is waiting if it is slower than this fraction of its top speed
# A robot on a trip is deadlocked if it stays this near to one place for this long. That includes a
# robot that moves back and forth. The whole period counts as lost time.
DEADLOCK_METRES, DEADLOCK_SECONDS = 1.0, 10.0
WAIT_CELL = 0.5  # m

_HOUR = 3600.0
_SHARE = 0.0, 1.0


@dataclasses.dataclass(frozen=True, repr=False)
class FleetAssessment(Assessment):
    """A fleet's assessment. An episode is one shift, and its measures are sums over the robots.

    Attributes:
        waits: the robot-seconds spent waiting, by the floor's number and the column and row of a
            square whose side is `WAIT_CELL`.
    """

    waits: dict[tuple[int, int, int], float] = dataclasses.field(default_factory=dict)

    footnote = DRIVING_INTO

    @property
    def failures(self) -> dict[str, list[int]]:
        """Empty, as a shift neither fails nor succeeds."""
        return {}

    def _task(self) -> dict[str, Samples]:
        each = self.episodes
        trips, hours = each["delivered"] + each["collided"], each["seconds"] / _HOUR
        absent = Hit.NOTHING, None if self.has_keepout else Hit.KEEPOUT
        kinds = [kind.name.lower() for kind in Hit if kind not in absent]
        return {
            "deliveries_per_hour": Ratio(each["delivered"], hours),
            "delivery_rate": Ratio(each["delivered"], trips, _SHARE),
            "collision_rate": Ratio(each["collided"], trips, _SHARE),
            **{f"{x}_collision_rate": Ratio(each[f"hit_{x}"], trips, _SHARE) for x in kinds},
            "collisions_per_hour": Ratio(each["collided"], hours),
            **{
                f"{name}_rate": Ratio(each[f"seconds_{name}"], each["robot_seconds"], _SHARE)
                for name in ("waiting", "deadlock", "out_of_service")
            },
            "mean_return": Samples(each["return"], None, (-math.inf, math.inf)),
        }

    def _safety(self) -> dict[str, Samples]:
        each, driven = self.episodes, self.episodes["metres"] / METRES
        drove, trips = each["drove_into_person"], each["delivered"] + each["collided"]
        return {
            "collisions_per_100km": Ratio(each["collided"], driven),
            "people_hit_per_100km": Ratio(each["hit_pedestrian"], driven),
            "people_driven_into_per_100km": Ratio(drove, driven),
            "drove_into_person_rate": Ratio(drove, trips, _SHARE),
            "walked_into_rate": Ratio(each["hit_pedestrian"] - drove, trips, _SHARE),
        }


class ShiftLog:
    """Measures a fleet's shifts from the chunks that `watch` yields.

    Args:
        env: the unwrapped fleet.
        episodes: the number of shifts.
    """

    def __init__(self, env: Any, episodes: int) -> None:
        self._chassis, self._table = env.chassis, EpisodeTable(episodes)
        self._floors = env.floors
        self._waits: dict[Any, float] = collections.defaultdict(float)
        # Where each robot has been staying, as x + iy, and for how many steps.
        self._spot = np.full((episodes, env.num_robots), np.inf, complex)
        self._stay = np.zeros((episodes, env.num_robots), int)

    def add(self, chunk: Chunk) -> None:
        """Add one `chunk` of steps to the totals."""
        before, after, params, _, _, info, *_ = chunk.rows
        live, working = chunk.live[..., None], before.in_service
        place = after.robots.x + 1j * after.robots.y
        metres = abs(place - before.robots.x - 1j * before.robots.y)
        waiting = live & working & (metres < WAITING_SPEED * params.top_speed[..., None] * DT)
        going_on = working & ~info["delivered"] & ~info["collided"]
        amounts = {
            "delivered": info["delivered"],
            "collided": info["collided"],
            **{f"hit_{kind.name.lower()}": info["hit"] == kind for kind in Hit if kind},
            "drove_into_person": drove_into_person(
                chunk, self._chassis, before.robots, after.robots
            ),
            "metres": metres,
            "seconds": DT,
            "robot_seconds": DT * place.shape[-1],
            "seconds_waiting": DT * waiting,
            "seconds_deadlock": DT * self._deadlocked(chunk.episode, place, going_on),
            "seconds_out_of_service": DT * ~working,
        }
        self._table.add(chunk, amounts)
        self._table.record(chunk, chunk.last, {"layout": before.layout})
        add_waits(self._waits, before.layout, after.robots, waiting, DT)

    def assessment(self, scores: dict[str, Any], **more: np.ndarray) -> FleetAssessment:
        """Return the assessment, with the `scores` of `evaluate` and `more` measures [episodes]."""
        floors, each = self._floors, self._table.columns | more
        return FleetAssessment(scores, each, floors.has_keepout, floors.names, dict(self._waits))

    def _deadlocked(self, episode: np.ndarray, place: np.ndarray, going_on: np.ndarray) -> Any:
        """Return the number of steps newly counted as deadlocked, [time, n, robots].

        The step that reaches `DEADLOCK_SECONDS` counts the whole period so far.
        """
        spot, stay, lost = self._spot[episode], self._stay[episode], []
        least = round(DEADLOCK_SECONDS / DT)
        for now, same_trip in zip(place, going_on, strict=True):
            stays = same_trip & (abs(now - spot) < DEADLOCK_METRES)
            spot, stay = np.where(stays, spot, now), (stay + 1) * stays
            lost.append((stay == least) * least + (stay > least))
        self._spot[episode], self._stay[episode] = spot, stay
        return np.array(lost)


def add_waits(
    waits: dict[Any, float], layout: Any, robots: Any, waiting: np.ndarray, seconds: float
) -> None:
    """Add `seconds` to `waits` for each of the `robots` [time, n, robots] that is `waiting`."""
    layout = np.broadcast_to(layout[..., None], waiting.shape)
    cells = np.stack([layout, robots.x // WAIT_CELL, robots.y // WAIT_CELL], -1)[waiting]
    cells, steps = np.unique(cells.astype(int), axis=0, return_counts=True)
    for cell, count in zip(cells.tolist(), steps.tolist(), strict=True):
        waits[tuple(cell)] += seconds * count
