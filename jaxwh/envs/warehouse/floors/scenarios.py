"""Six staged scenarios. Each fixes how an episode starts; the traffic then follows its usual rules.

They share a hall of 28 x 11.5 m. Aisles run along y = 1.5, 5.75 and 10, and cross-aisles along x =
4, 14 and 24, all 3 m wide. Racks fill the rest between x = 5.5 and 22.5. The routes ignore the
pallets, so a robot has to sense them and find its own way past.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.floors.generator import assemble, lay_out
from jaxwh.envs.warehouse.floors.lanes import Lanes, build_lanes, join_lanes, lookup
from jaxwh.envs.warehouse.geometry import Rect, into_frame
from jaxwh.envs.warehouse.types import (
    PALLET_HALF_LENGTH,
    PALLET_HALF_WIDTH,
    Forklifts,
    Pedestrians,
    WarehouseParams,
    WarehouseState,
)

EAST, NORTH, WEST = 0.0, math.pi / 2, math.pi


class Actor(NamedTuple):
    """The starting pose and pace of a pedestrian or a forklift."""

    x: float
    y: float
    heading: float
    pace: float = 1.0  # a fraction of the usual speed. A pedestrian with 0 never moves


class Scenario(NamedTuple):
    """The starting positions of the robot, the traffic and the pallets in one scenario."""

    start: tuple[float, float]  # the robot's position; it faces east, and `_JITTER` is added
    dock: int  # 0, 1 and 2 are at the east end of each aisle, from the south
    pedestrians: tuple[Actor, ...] = ()
    forklifts: tuple[Actor, ...] = ()
    pallets: tuple[tuple[float, float], ...] = ()


SCENARIOS = {
    "blind corner": Scenario((10.5, 4.9), 1, forklifts=(Actor(14, 1.5, NORTH, 0.5),)),
    "head-on": Scenario((7, 5.75), 1, forklifts=(Actor(21, 5.75, WEST),)),
    "blocked aisle": Scenario((8, 5.75), 1, pallets=((21, 4.7), (21, 5.6))),
    "stepping out": Scenario((10.3, 4.9), 1, pedestrians=(Actor(12.9, 2.9, NORTH),)),
    "standing group": Scenario(
        (8, 5.75),
        1,
        pedestrians=tuple(
            Actor(x, y, WEST, 0) for x, y in ((17, 5.7), (17.4, 4.9), (20, 6.8), (20.3, 5.9))
        ),
    ),
    "overtaking": Scenario(
        (7, 5.75),
        1,
        pedestrians=(Actor(9.5, 5.75, EAST, 0.5),),
        forklifts=(Actor(23, 5.75, WEST, 0.3),),
    ),
}
MIN_PEDESTRIANS = max(len(each.pedestrians) for each in SCENARIOS.values())
MIN_FORKLIFTS = max(len(each.forklifts) for each in SCENARIOS.values())

_JITTER = 0.3, 0.1, 0.1  # m along, m across, rad
_OFFSTAGE = Actor(-60, -50, EAST, 0)  # on a lane outside the walls, for unused traffic


@functools.cache
def floors() -> list[Floor]:
    """Return the floor of each scenario."""
    u, v = lay_out([3] * 3, [7] * 2, apron=2.5), lay_out([3] * 3, [1.25] * 2)
    docks = [*((27.0, aisle.middle) for aisle in v.aisles), (1.0, 5.75)]
    outside = build_lanes([_OFFSTAGE[:2], (_OFFSTAGE.x + 10, _OFFSTAGE.y)], [(0, 1)], 3.0)
    # Negative junction numbers keep this lane separate from the hall's junctions.
    outside = outside._replace(start=outside.start - 2, end=outside.end - 2)

    def floor(scenario: Scenario) -> Floor:
        pallets = [Rect(*at, PALLET_HALF_LENGTH, PALLET_HALF_WIDTH) for at in scenario.pallets]
        hall = assemble(u, v, Rect(*scenario.start, *_JITTER[:2]), docks, pallets)
        lanes = join_lanes([hall.lanes, outside])[0]
        return dataclasses.replace(hall, lanes=lanes, routes_avoid_pallets=False)

    return list(map(floor, SCENARIOS.values()))


def stage(state: WarehouseState, params: WarehouseParams) -> WarehouseState:
    """Move the traffic of a fresh state on one of `floors()` to its scenario's positions."""
    docks = np.array([each.dock for each in SCENARIOS.values()], np.int32)
    counts = len(state.pedestrians.x), len(state.forklifts.x)
    people, trucks = jax.tree.map(lambda table: lookup(table, state.layout), _casts(*counts))
    walk = params.pedestrian_speed
    # The low bits of a pedestrian's pace decide whether it is inattentive, so keep them random.
    jitter = jnp.where(params.inattentive_share > 0, (state.pedestrians.pace - 1) * 2**-12, 0.0)
    people = people.replace(pace=people.pace * (1 + jitter))
    return state.replace(
        robot=state.robot.replace(heading=state.robot.heading * (_JITTER[2] / math.pi)),
        pedestrians=people.replace(vx=people.vx * walk, vy=people.vy * walk),
        forklifts=trucks.replace(speed=trucks.speed * params.forklift_speed),
        dock=lookup(docks, state.layout),
    )


def _casts(num_pedestrians: int, num_forklifts: int) -> tuple[Pedestrians, Forklifts]:
    """Return the traffic's initial states [scenarios, agents].

    Speeds are given as fractions of the speeds in the params.
    """
    # All the floors have the same lanes, numbered consecutively across floors.
    lanes = floors()[0].lanes

    def table(kind: str, count: int) -> tuple[Any, ...]:
        casts = [
            (*getattr(each, kind), *[_OFFSTAGE] * count)[:count] for each in SCENARIOS.values()
        ]
        rows = [[(*actor, *_place(actor, lanes)) for actor in cast] for cast in casts]
        *columns, lane, onward = np.array(rows, np.float32).transpose(2, 0, 1)
        first = len(lanes.x) * np.arange(len(casts))[:, None]
        return *columns, np.int32(first + lane), np.int32(np.where(onward < 0, -1, first + onward))

    x, y, heading, pace, side, lane, _ = table("pedestrians", num_pedestrians)
    vx, vy = pace * np.cos(heading), pace * np.sin(heading)
    paused: Any = np.zeros(x.shape, bool)
    people = Pedestrians(x, y, heading, vx, vy, lane, side, pace, paused)
    x, y, heading, pace, _, lane, onward = table("forklifts", num_forklifts)
    return people, Forklifts(x, y, heading, pace, lane, onward)


def _place(actor: Actor, lanes: Lanes) -> tuple[float, int, int]:
    """Return how far left of its lane an actor is, that lane, and the next lane ahead or -1."""
    along, left = into_frame(actor.x - lanes.x, actor.y - lanes.y, lanes.cos, lanes.sin)
    facing = np.isclose(lanes.heading, actor.heading)
    on = facing & (along >= 0) & (along < lanes.length) & (abs(left) <= lanes.reach)
    (lane,) = np.flatnonzero(on)
    straight = [way for way in lanes.exits[lane] if facing[way]]
    return float(left[lane]), int(lane), straight[0] if straight else -1
