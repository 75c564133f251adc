"""Place a fleet's robots at the start and after a collision, and assign their jobs."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.core.fusion import compute_once, in_own_kernel
from jaxwh.envs.warehouse.floors.lanes import lookup
from jaxwh.envs.warehouse.floors.stations import FleetFloors
from jaxwh.envs.warehouse.geometry import FAR, Disc, lesser
from jaxwh.envs.warehouse.types import Forklifts, Pedestrians, RobotState
from jaxwh.envs.warehouse.world.bodies import boxes, discs, each, scatter

# The clearance, in m, that a start position needs between the robot's turning circle and each kind
# of obstacle.
_FROM_ROBOTS, _FROM_PEOPLE, _FROM_FORKLIFTS = 0.5, 0.75, 2.0
_LEAST_TRIP = 1.0  # the shortest trip, in m beyond the dock's radius


def first_poses(
    key: random.Words,
    count: int,
    tables: FleetFloors,
    layout: Array,
    people: Pedestrians,
    trucks: Forklifts,
) -> RobotState:
    """Give each robot its own start position.

    The positions keep the full clearance from the traffic. If too few have that, they only avoid
    touching it.
    """
    x, y = lookup(tables.x, layout), lookup(tables.y, layout)
    from_people, from_trucks = _gaps(x, y, people, trucks, tables.floors[0].radius)
    exists = jnp.arange(len(x)) < lookup(tables.places, layout)
    usable = exists
    for least in ((0.0, 0.0), (_FROM_PEOPLE, _FROM_FORKLIFTS)):
        clear = exists & (from_people > least[0]) & (from_trucks > least[1])
        usable = jnp.where(clear.sum() >= count, clear, usable)
    rank, (shift, _) = (
        in_own_kernel(jnp.cumsum(usable, dtype=jnp.int32)),
        random.uniform_pair(key, count),
    )
    draws, turn = random.uniform_pair(key, jnp.arange(count))
    wanted = in_own_kernel(scatter(shift, draws, 0, rank[-1]))
    place = in_own_kernel((rank <= wanted[:, None]).sum(1, dtype=jnp.int32))
    return _at_rest(tables, layout, place, turn)


def return_poses(
    key: random.Words,
    due: Array,
    robots: RobotState,
    tables: FleetFloors,
    layout: Array,
    people: Pedestrians,
    trucks: Forklifts,
) -> tuple[RobotState, Array]:
    """Sample a pose for each robot, and return the poses and which robots come back.

    A robot comes back if it is `due` and its pose is free.
    """
    draws, turn = random.uniform_pair(key, jnp.arange(len(due)))
    place = (draws * lookup(tables.places, layout)).astype(jnp.int32)
    radius = tables.floors[0].radius
    poses = compute_once(_at_rest(tables, layout, place, turn))
    from_people, from_trucks = _gaps(poses.x, poses.y, people, trucks, radius)
    near = Disc(poses.x[:, None], poses.y[:, None], 2 * radius + _FROM_ROBOTS)
    # If two robots want the same place, neither gets it, so that their order makes no difference.
    taken = near.touches(Disc(robots.x, robots.y, 0.0)) | (due & (place[:, None] == place))
    taken = (taken & ~jnp.eye(len(due), dtype=bool)).any(1)
    return poses, due & ~taken & (from_people > _FROM_PEOPLE) & (from_trucks > _FROM_FORKLIFTS)


def next_stations(
    key: random.Words, robots: RobotState, tables: FleetFloors, layout: Array, params: Any
) -> Array:
    """Sample each robot's next station uniformly, skipping one that it is at or next to.

    The result is int32 [robots].
    """
    first, other = random.uniform_pair(key, jnp.arange(len(robots.x)))
    count = lookup(tables.stations, layout)
    station = compute_once((first * count).astype(jnp.int32))
    goal = Disc(*tables.floors.at(layout).dock(station), params.dock_radius)
    instead = station + 1 + (other * (count - 1)).astype(jnp.int32)
    instead = jnp.where(instead < count, instead, instead - count)
    return jnp.where(goal.touches(Disc(robots.x, robots.y, _LEAST_TRIP)), instead, station)


def _at_rest(tables: FleetFloors, layout: Array, place: Array, turn: Array) -> RobotState:
    x, y = (lookup(axis, layout, place) for axis in (tables.x, tables.y))
    return RobotState(x, y, (2 * turn - 1) * math.pi, jnp.zeros_like(x), jnp.zeros_like(x))


def _gaps(x: Array, y: Array, people: Pedestrians, trucks: Forklifts, radius: float) -> list[Array]:
    """Metres from a robot at each point to the nearest pedestrian, and to the nearest forklift."""
    gaps = []
    for shapes in compute_once((discs(people), boxes(trucks))):
        gap = jnp.full_like(x, FAR)
        for shape in each(shapes):
            gap = lesser(gap, shape.gap(x, y))
        gaps.append(in_own_kernel(gap - radius))
    return gaps
