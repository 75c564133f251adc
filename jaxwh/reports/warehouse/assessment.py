"""The warehouse task's own metrics, since a return can be high for the wrong reasons."""

import dataclasses
import math
from typing import Any

import numpy as np

from jaxwh.envs.warehouse.types import Hit
from jaxwh.reports.intervals import Estimate, Samples
from jaxwh.reports.warehouse.labels import DRIVING_INTO, NEAR_MISS, ROWS

METRES = 100_000  # collision rates are given per this distance
_RIDE = "rms_acceleration", "rms_jerk", "rms_turn_acceleration"


@dataclasses.dataclass(frozen=True, repr=False)
class Assessment:
    """The result of `jaxwh.assess`: a warehouse policy's measures, episode by episode.

    Attributes:
        scores: what `evaluate` returns for the same episodes.
        episodes: each measure by name, as an array [episodes].
        has_keepout: whether any floor has keep-out zones.
        floor_names: the names of the floors, if they have any.
    """

    scores: dict[str, Any]
    episodes: dict[str, np.ndarray]
    has_keepout: bool = False
    floor_names: tuple[str, ...] = ()

    # The labels and the footnote for the metrics in an HTML report.
    labels = ROWS
    footnote = f"{DRIVING_INTO} {NEAR_MISS}"

    def __repr__(self) -> str:
        shown = (f"{name} {value:.4g}" for name, value in self.summary.items())
        return f"<{len(self.episodes['layout']):,} episodes: {', '.join(shown)}>"

    @property
    def summary(self) -> dict[str, float]:
        """The values of the task's main metrics, without the collision rates by obstacle."""
        return {
            k: x.estimate.value
            for k, x in self._task().items()
            if not k.endswith("_collision_rate")
        }

    @property
    def figures(self) -> dict[str, Estimate]:
        """Each metric by name, with its 95% confidence interval."""
        return {name: x.estimate for name, x in self.samples.items()}

    @property
    def samples(self) -> dict[str, Samples]:
        """The per-episode samples from which each metric is estimated."""
        return self._task() | self._safety()

    @property
    def failures(self) -> dict[str, list[int]]:
        """The numbers of the episodes that did not deliver, by how they ended."""
        each = self.episodes
        endings = {f"hit_{kind.name.lower()}": each["hit"] == kind for kind in Hit if kind}
        endings["timed_out"] = each["timed_out"]
        endings["ended_otherwise"] = ~each["timed_out"] & (each["hit"] == Hit.NOTHING)
        failed = {k: np.flatnonzero(x & ~each["delivered"]).tolist() for k, x in endings.items()}
        return {name: numbers for name, numbers in failed.items() if numbers}

    @property
    def failed(self) -> list[int]:
        """The numbers of all the episodes that did not deliver, in order."""
        return sorted(number for numbers in self.failures.values() for number in numbers)

    def where(self, chosen: np.ndarray) -> "Assessment":
        """Select some of the episodes.

        Args:
            chosen: a boolean mask [episodes], or indices.

        Returns:
            Their assessment, which has no `scores`.
        """
        episodes = {name: x[chosen] for name, x in self.episodes.items()}
        return dataclasses.replace(self, scores={}, episodes=episodes)

    def by_floor(self) -> dict[str, "Assessment"]:
        """Return an assessment for each floor that was played, by its name or its number."""
        layout = self.episodes["layout"]
        return {
            self.floor_names[number] if self.floor_names else str(number): self.where(
                layout == number
            )
            for number in np.unique(layout).tolist()
        }

    def _task(self) -> dict[str, Samples]:
        each = self.episodes
        delivered, shortest = each["delivered"], each["shortest_metres"]
        absent = Hit.NOTHING, Hit.ROBOT, None if self.has_keepout else Hit.KEEPOUT
        kinds = [kind for kind in Hit if kind not in absent]
        return {
            "delivery_rate": Samples(delivered),
            "collision_rate": Samples(each["hit"] != Hit.NOTHING),
            **{f"{x.name.lower()}_collision_rate": Samples(each["hit"] == x) for x in kinds},
            "timeout_rate": Samples(each["timed_out"]),
            "seconds_to_deliver": Samples(each["seconds"], delivered),
            "spl": Samples(
                delivered * shortest / np.maximum(each["metres"], shortest), None, (0, 1)
            ),
            "near_misses": Samples(each["near_misses"]),
            "mean_return": Samples(each["return"], None, (-math.inf, math.inf)),
        }

    def _safety(self) -> dict[str, Samples]:
        each = self.episodes
        collided, driven = each["hit"] != Hit.NOTHING, each["metres"] / METRES
        run_into = np.isin(each["hit"], (Hit.PEDESTRIAN, Hit.FORKLIFT)) & ~each["was_moving"]
        drove, hit_person = each["drove_into_person"], each["hit"] == Hit.PEDESTRIAN
        least = each["least_distance_to_person"]
        return {
            "collisions_per_100km": Samples(collided, driven),
            "people_hit_per_100km": Samples(hit_person, driven),
            "people_driven_into_per_100km": Samples(drove, driven),
            "drove_into_person_rate": Samples(drove),
            "walked_into_rate": Samples(hit_person & ~drove),
            "impact_speed": Samples(each["final_speed"], collided),
            "collided_moving_rate": Samples(collided & ~run_into),
            "run_into_rate": Samples(run_into),
            "least_distance_to_person": Samples(least, np.isfinite(least)),
            "seconds_near_people": Samples(each["seconds_near_people"]),
            **{name: Samples(each[name]) for name in _RIDE},
        }
