"""The traffic at the start of an episode."""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import random
from jaxwh.core.trees import select
from jaxwh.envs.warehouse.floors.floor import OFFSTAGE, Floor, TrafficRoles
from jaxwh.envs.warehouse.geometry import Disc, lesser
from jaxwh.envs.warehouse.types import (
    PEDESTRIAN_RADIUS,
    Forklifts,
    Pedestrians,
    RobotState,
    WarehouseParams,
)
from jaxwh.envs.warehouse.world import forklifts, pedestrians
from jaxwh.envs.warehouse.world.bodies import as_column, boxes, discs, for_each_robot

Agents = TypeVar("Agents", Pedestrians, Forklifts)

# the distance that traffic starts from a robot's turning circle, in m, where it can
ELBOW_ROOM = 2.2


def spawn_traffic(
    keys: list[random.Words],
    counts: tuple[int, int],
    robots: RobotState | None,
    floor: Floor,
    params: WarehouseParams,
    roles: TrafficRoles | None = None,
) -> tuple[Pedestrians, Forklifts]:
    """Sample the traffic's initial states.

    `keys` and `counts` are for the pedestrians and the forklifts. For a fleet, `robots` is None,
    because the robots are placed afterwards.
    """
    tries, walkers, drivers = 2 if floor.mapped else 1, None, None
    if roles is not None:
        walkers, drivers = (
            _turns(counts[0], roles.walking, tries),
            _turns(counts[1], roles.driving, 1),
        )
    people = pedestrians.spawn(
        keys[0], tries * counts[0], floor.lanes, params, floor.mapped, walkers
    )
    trucks = forklifts.spawn(keys[1], counts[1], floor.forklift_lanes, floor.mapped, drivers)
    if not floor.mapped:
        return people, trucks
    room = ELBOW_ROOM + floor.radius
    people, trucks = _clear(people, robots, room), _clear(trucks, robots, room)
    return (people, trucks) if roles is None else _staged(people, trucks, roles, floor)


def _turns(count: int, present: Array, tries: int) -> tuple[Array, Array]:
    """Return the `turns` of `scatter` for `count` agents with `tries` attempts each.

    Only the first `present` agents take part.
    """
    attempt, agent = np.divmod(np.arange(tries * count, dtype=np.int32), np.int32(max(count, 1)))
    return jnp.where(agent < present, agent + attempt * present, 0), jnp.maximum(tries * present, 1)


def _staged(
    people: Pedestrians, trucks: Forklifts, roles: TrafficRoles, floor: Floor
) -> tuple[Pedestrians, Forklifts]:
    """Place the stationary traffic in the robot's way, or far off the floor if it has no place."""
    walks = jnp.arange(len(people.x)) < roles.walking
    drives = jnp.arange(len(trucks.x)) < roles.driving
    offstage = jnp.full((len(walks), 2), OFFSTAGE, jnp.float32)
    from_the_last = jnp.concatenate([roles.standing, offstage])[: len(walks)]
    x, y = from_the_last[::-1].T
    # A pedestrian who would overlap someone else stays off the floor.
    body = as_column(Disc(x, y, PEDESTRIAN_RADIUS))
    crowded = (body.touches(discs(people)) & walks).any(1)
    crowded |= (body.touches(boxes(trucks)) & drives).any(1)
    x, y = jnp.where(crowded, OFFSTAGE, x), jnp.where(crowded, OFFSTAGE, y)
    still = jax.tree.map(jnp.zeros_like, people)
    people = select(walks, people, still.replace(x=x, y=y, lane=still.lane + roles.standing_lane))

    lanes, last = floor.forklift_lanes, np.arange(len(drives)) == len(drives) - 1
    parked = forklifts.at_end_of(jnp.full(len(drives), roles.parking_lane), lanes)
    has_room = ~as_column(boxes(parked)).touches(discs(people)).any(1)
    lane = jnp.where(last & has_room, roles.parking_lane, roles.offstage_lane)
    return people, select(drives, trucks, forklifts.at_end_of(lane, lanes))


def _clear(twice: Agents, robots: RobotState | None, room: float) -> Agents:
    """Choose between two candidate starts for each agent, from the two halves of `twice`.

    The second is used if the first is within `room` of a robot and the second is further away.
    """
    half = len(twice.x) // 2
    first, second = jax.tree.map(lambda x: x[:half], twice), jax.tree.map(lambda x: x[half:], twice)
    if robots is None:
        return first

    def squared_gap(agents: Agents) -> Array:
        squares = for_each_robot(lambda r: (agents.x - r.x) ** 2 + (agents.y - r.y) ** 2, robots)
        return squares.min(0) if robots.x.ndim else squares

    near, other = squared_gap(first), squared_gap(second)
    return select(near < lesser(other, room**2), second, first)
