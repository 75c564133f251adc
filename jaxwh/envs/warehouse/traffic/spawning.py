"""The traffic at the start of an episode."""

from typing import TypeVar

import jax

from jaxwh.core import random
from jaxwh.core.trees import select
from jaxwh.envs.warehouse.floor import Floor
from jaxwh.envs.warehouse.geometry import lesser
from jaxwh.envs.warehouse.traffic import forklifts, pedestrians
from jaxwh.envs.warehouse.types import Forklifts, Pedestrians, Robot, WarehouseParams

Agents = TypeVar("Agents", Pedestrians, Forklifts)

_ELBOW_ROOM = 2.5  # m from the robot


def spawn_traffic(
    keys: list[random.Words],
    counts: tuple[int, int],
    robot: Robot,
    floor: Floor,
    params: WarehouseParams,
) -> tuple[Pedestrians, Forklifts]:
    """`keys` and `counts` are the pedestrians' and the forklifts'."""
    tries = 2 if floor.mapped else 1
    people = pedestrians.spawn(keys[0], tries * counts[0], floor.lanes, params, floor.mapped)
    trucks = forklifts.spawn(keys[1], counts[1], floor.forklift_lanes, floor.mapped)
    return (_clear(people, robot), _clear(trucks, robot)) if floor.mapped else (people, trucks)


def _clear(twice: Agents, robot: Robot) -> Agents:
    """The first half, but where one is near the robot, its twin if that is further off."""
    half = len(twice.x) // 2
    first, second = jax.tree.map(lambda x: x[:half], twice), jax.tree.map(lambda x: x[half:], twice)
    near, other = ((each.x - robot.x) ** 2 + (each.y - robot.y) ** 2 for each in (first, second))
    return select(near < lesser(other, _ELBOW_ROOM**2), second, first)
