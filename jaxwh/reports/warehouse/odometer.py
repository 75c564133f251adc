"""Measure one robot's episodes step by step: distance, near misses and smoothness."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxwh.batch.pool import Chunk
from jaxwh.batch.recording import EpisodeTable
from jaxwh.envs.warehouse.geometry import into_frame
from jaxwh.envs.warehouse.single import WarehouseLidar
from jaxwh.envs.warehouse.types import DT, PEDESTRIAN_RADIUS
from jaxwh.envs.warehouse.world import drive
from jaxwh.reports.warehouse.contacts import drove_into_person

NEAR_MISS_GAP = 0.3  # m between the robot's body and a person's
NEAR_MISS_SPEED = 0.3  # m/s, of the robot
PERSONAL_SPACE = 0.5  # m between their bodies
MOVING = 0.05  # m/s, of the fastest point that could run into something


class Odometer:
    """Measures a single robot's episodes from the chunks that `watch` yields.

    Args:
        env: the unwrapped warehouse.
        episodes: the number of episodes.
    """

    def __init__(self, env: WarehouseLidar, episodes: int) -> None:
        self._env, self._table = env, EpisodeTable(episodes)
        self._least_gap = np.full(episodes, np.inf)
        self._passing = np.zeros((episodes, env.num_pedestrians + env.num_roamers), bool)
        self._acceleration = np.zeros(episodes)

    def add(self, chunk: Chunk) -> None:
        """Add one `chunk` of steps to the totals."""
        before, after, params, _, _, info, *_ = chunk.rows
        robot, episode, live = after.robot, chunk.episode, chunk.live
        (speed, turn), (last_speed, last_turn) = (
            drive.velocity(x.left_speed, x.right_speed, params) for x in (robot, before.robot)
        )
        acceleration = (speed - last_speed) / DT
        jerk = np.diff(acceleration, axis=0, prepend=self._acceleration[None, episode]) / DT
        self._acceleration[episode] = acceleration[-1]
        gaps = _gaps(self._env, after)
        nearest = np.where(live, gaps.min(-1, initial=np.inf), np.inf)
        self._least_gap[episode] = np.minimum(self._least_gap[episode], nearest.min(0))
        amounts = {
            "seconds": DT,
            "metres": np.hypot(robot.x - before.robot.x, robot.y - before.robot.y),
            "near_misses": self._near_misses(chunk, gaps, np.abs(speed)),
            "seconds_near_people": DT * (nearest < PERSONAL_SPACE),
            "acceleration": DT * acceleration**2,
            "jerk": DT * jerk**2,
            "turn_acceleration": (turn - last_turn) ** 2 / DT,
        }
        self._table.add(chunk, amounts)

        start = {"layout": before.layout, "dock": before.dock, "dock_radius": params.dock_radius}
        start |= {"start_x": before.robot.x, "start_y": before.robot.y}
        self._table.record(chunk, live & (before.time == 0), start)
        end = {"final_x": robot.x, "final_y": robot.y, "final_speed": abs(speed)}
        end |= {
            "delivered": info["delivered"],
            "hit": info["hit"],
            "timed_out": ~info["terminated"],
        }
        end["was_moving"] = drive.outline_speed(robot, self._env.chassis, params) > MOVING
        end["drove_into_person"] = drove_into_person(chunk, self._env.chassis, before.robot, robot)
        self._table.record(chunk, chunk.last, end)

    def totals(self) -> dict[str, np.ndarray]:
        """Return each measure by name, as an array [episodes]."""
        each = dict(self._table.columns)
        for name in ("acceleration", "jerk", "turn_acceleration"):
            each[f"rms_{name}"] = np.sqrt(each.pop(name) / each["seconds"])
        each["near_misses"] = each["near_misses"].astype(np.int32)
        starts = each["layout"], each.pop("dock"), each["start_x"], each["start_y"]
        route = np.asarray(_route_lengths(self._env, *starts))
        return each | {
            "shortest_metres": np.maximum(route - each["dock_radius"], 1e-6),
            "least_distance_to_person": np.maximum(self._least_gap, 0),
        }

    def _near_misses(self, chunk: Chunk, gaps: np.ndarray, speed: np.ndarray) -> np.ndarray:
        """Return the near misses that begin, minus those that end in a collision, as [time, n]."""
        passing, counts = self._passing[chunk.episode], []
        for gap, fast in zip(gaps, speed > NEAR_MISS_SPEED, strict=True):
            was, passing = passing, (gap < NEAR_MISS_GAP) & (passing | fast[:, None])
            counts.append((passing & ~was).sum(1) - (passing & (gap <= 0)).sum(1))
        self._passing[chunk.episode] = passing
        return np.array(counts)


def _gaps(env: WarehouseLidar, state: Any) -> np.ndarray:
    """Return the metres between the robot's body and each person's, [time, n, pedestrians]."""
    robot, people = state.robot, state.pedestrians
    x, y, heading = (each[..., None] for each in (robot.x, robot.y, robot.heading))
    ahead, left = into_frame(people.x - x, people.y - y, np.cos(heading), np.sin(heading))
    if env.chassis.is_disc:
        return np.hypot(ahead, left) - env.chassis.radius - PEDESTRIAN_RADIUS
    return np.maximum(np.asarray(env.chassis.footprint.gap(ahead, left)), 0) - PEDESTRIAN_RADIUS


@partial(jax.jit, static_argnums=0)
def _route_lengths(env: WarehouseLidar, *starts: Array) -> Array:
    return jax.vmap(lambda layout, *rest: env.floors.at(layout).routes.distance(*rest))(*starts)
