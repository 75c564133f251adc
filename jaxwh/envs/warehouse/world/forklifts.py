"""Forklifts drive along the lanes' centre lines, and stop at a junction to turn.

They never collide with each other, because each reserves the junctions that it is between and the
next one. For people and the robot they can only brake, and only if they see them.

On a map, the robot may stand on a lane, so a blocked forklift soon turns back. If it has no room to
turn, it first reverses.
"""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.core.fusion import compute_once, in_own_kernel
from jaxwh.core.trig import sincos, wrap_angle
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.floors.lanes import FORKLIFT_SWEEP, Lanes, lookup
from jaxwh.envs.warehouse.floors.structure import in_sight
from jaxwh.envs.warehouse.geometry import (
    FAR,
    Body,
    Disc,
    OrientedBox,
    greater,
    into_frame,
    lesser,
    symmetric,
)
from jaxwh.envs.warehouse.types import DT, Forklifts, Pedestrians, RobotState, WarehouseParams
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.bodies import as_column, boxes, discs, each, for_each_robot, scatter
from jaxwh.envs.warehouse.world.chassis import Chassis

_ARRIVED = 0.005  # a forklift within this many metres of a junction has arrived
SIDE_GAP = 0.02  # m; anything this near to a forklift's path or turning circle blocks it
_STOP_GAP = 0.5  # how far short of an obstacle a forklift aims to stop, in m
_FORESIGHT = 1.0  # how long a forklift expects the robot to hold its course, in s
_PATIENCE = 4.0  # the mean time that a blocked forklift on a map waits before turning back, in s
_REVERSE_SPEED = 0.6  # m/s


def spawn(
    key: random.Words, count: int, lanes: Lanes, paired: bool = False, turns: Any = None
) -> Forklifts:
    """Sample forklifts that each stand at a different junction.

    With `paired` there are twice `count` of them. Forklifts i and i + `count` are at the two
    junctions of a pair, which are next to each other in `lanes.arrival`. `turns` is as for
    `scatter`.
    """
    shift, _ = random.uniform_pair(key, count)
    place, coin = random.uniform_pair(key, jnp.arange(count))
    first, places = lanes.junctions
    if paired:
        pair = first + 2 * scatter(shift, in_own_kernel(place), 0, places // 2, turns)
        junction = jnp.concatenate([pair + (coin < 0.5), pair + (coin >= 0.5)])
    else:
        junction = scatter(shift, in_own_kernel(place), first, places)
    return at_end_of(lookup(lanes.arrival, compute_once(junction)), lanes)


def at_end_of(lane: Array, lanes: Lanes) -> Forklifts:
    """Return forklifts that stand at the ends of the given lanes."""
    return Forklifts(
        x=lookup(lanes.x + lanes.length * lanes.cos, lane),
        y=lookup(lanes.y + lanes.length * lanes.sin, lane),
        heading=lookup(lanes.heading, lane),
        speed=jnp.zeros(lane.shape, jnp.float32),
        lane=lane,
        next_lane=jnp.full_like(lane, -1),
    )


def move(
    key: random.Words,
    time: Array,
    trucks: Forklifts,
    robots: RobotState,
    chassis: Chassis,
    people: Pedestrians,
    floor: Floor,
    params: WarehouseParams,
) -> Forklifts:
    """One step for every forklift."""
    lanes, lane = floor.forklift_lanes, trucks.lane
    x0, y0, length = lookup(lanes.x, lane), lookup(lanes.y, lane), lookup(lanes.length, lane)
    cos, sin = lookup(lanes.cos, lane), lookup(lanes.sin, lane)
    to_go = length - into_frame(trucks.x - x0, trucks.y - y0, cos, sin)[0]
    waiting = (to_go < _ARRIVED) & (trucks.speed == 0)
    next_lane = compute_once(_book(key, time, trucks, waiting, lanes))

    # Turn on the spot until the forklift points along its lane.
    aim = lookup(lanes.heading, lane)
    aligned = trucks.heading == aim
    error = wrap_angle(aim - trucks.heading)
    driving, facing, last_speed = aligned, trucks, trucks.speed
    top_speed = jnp.asarray(params.forklift_speed)
    if floor.mapped:
        crowded = compute_once(_crowded(trucks, chassis.body(robots), people))
        backing = (jnp.abs(error) > math.pi - 1e-4) & (crowded | (trucks.speed < 0))
        driving, last_speed = aligned | backing, jnp.abs(trucks.speed)
        facing = trucks.replace(heading=jnp.where(backing, aim, trucks.heading))
        top_speed = jnp.where(backing, crowded * lesser(top_speed, _REVERSE_SPEED), top_speed)
    clear_run = compute_once(_look(facing, driving, robots, chassis, people, floor))
    turn = jnp.where((clear_run > 0) & (aligned | ~driving), params.forklift_turn_rate * DT, 0.0)
    heading = wrap_angle(trucks.heading + jnp.sign(error) * turn)
    heading = jnp.where(jnp.abs(error) <= turn + 1e-5, aim, heading)

    # Drive at the highest speed that allows a stop at the junction ahead, or at the one after it if
    # the lane straight ahead is reserved.
    onward = jnp.where(next_lane < 0, lane, next_lane)
    straight = (next_lane >= 0) & (lookup(lanes.heading, onward) == aim)
    road = greater(to_go + jnp.where(straight, lookup(lanes.length, onward), 0.0), 0.0)
    room = lesser(jnp.where(road < _ARRIVED, 0.0, road), greater(clear_run, 0.0))
    brake = params.forklift_braking * DT
    # Slowing by `brake` on every step from speed v covers v^2 / (2 braking) + v DT / 2.
    safe = jnp.sqrt(brake**2 / 4 + 2 * params.forklift_braking * room) - brake / 2
    wanted = jnp.where(driving & (room > 0), lesser(safe, top_speed), 0.0)
    faster = last_speed + params.forklift_acceleration * DT
    speed = compute_once(greater(lesser(wanted, faster), last_speed - brake))
    to_go -= lesser(speed * DT, road)

    moving_on = (next_lane >= 0) & jnp.where(straight, to_go <= 0, waiting)
    along = jnp.where(waiting & ~straight, length, length - to_go)
    moved = Forklifts(
        x=x0 + along * cos,
        y=y0 + along * sin,
        heading=heading,
        speed=speed,
        lane=jnp.where(moving_on, next_lane, lane),
        next_lane=jnp.where(moving_on, -1, next_lane),
    )
    if not floor.mapped:
        return moved
    held_up = (clear_run < _ARRIVED) & (speed < _ARRIVED) & ~waiting & ~moving_on
    return _turned_back(key, moved.replace(speed=jnp.where(backing, -speed, speed)), held_up, lanes)


def _turned_back(key: random.Words, trucks: Forklifts, held_up: Array, lanes: Lanes) -> Forklifts:
    """Turn some of the `held_up` forklifts back, on to the opposite lane of their aisle."""
    draw, _ = random.uniform_pair(key, 1 + jnp.arange(len(held_up)))
    giving_up = held_up & (draw < DT / _PATIENCE)
    return trucks.replace(
        speed=jnp.where(giving_up, 0.0, trucks.speed),
        lane=jnp.where(giving_up, lookup(lanes.exits[:, -1], trucks.lane), trucks.lane),
        next_lane=jnp.where(giving_up, -1, trucks.next_lane),
    )


def _crowded(trucks: Forklifts, robots: Body, people: Pedestrians) -> Array:
    """Whether a robot or a person is within each forklift's turning circle."""
    sweep = Disc(trucks.x[:, None], trucks.y[:, None], FORKLIFT_SWEEP + SIDE_GAP)
    return sweep.touches(robots).any(1) | sweep.touches(discs(people)).any(1)


def _book(key: random.Words, time: Array, trucks: Forklifts, waiting: Array, lanes: Lanes) -> Array:
    """Return `next_lane` after one forklift has tried to reserve a random exit of its junction.

    The forklifts take turns by time step, so no two can reserve the same junction at once. A
    forklift that has had to stop without a reservation may also turn back.
    """
    count = len(trucks.lane)
    draw, _ = random.uniform_pair(key, 0)
    way = draw * (lookup(lanes.num_exits, trucks.lane) + waiting)
    wish = lookup(lanes.exits, trucks.lane, way.astype(jnp.int32))
    junction = lookup(lanes.end, wish)

    ahead = lookup(lanes.end, trucks.lane)
    behind = jnp.where(waiting, ahead, lookup(lanes.start, trucks.lane))
    booked = jnp.where(trucks.next_lane < 0, ahead, lookup(lanes.end, greater(trucks.next_lane, 0)))
    granted = (jnp.arange(count) == time % max(count, 1)) & (trucks.next_lane < 0)
    for other in range(count):
        for held in (behind, ahead, booked):
            granted &= junction != held[other]
    return jnp.where(granted, wish, trucks.next_lane)


def _look(
    trucks: Forklifts,
    aligned: Array,
    robots: RobotState,
    chassis: Chassis,
    people: Pedestrians,
    floor: Floor,
) -> Array:
    """Return the distance that each forklift can drive before it must be stopped, in metres.

    For a forklift that must turn first, it is positive only if its turning circle is clear.
    """

    def run_to(box: OrientedBox, aligned: Array, body: Body, drift: Array | float = 0.0) -> Array:
        """Return the clear distance to a body that will move `drift` metres to the box's left."""
        span = symmetric(body, box.cos, box.sin)
        (ahead, left), (along, across) = box.locate(span.x, span.y), span.extents(box.cos, box.sin)
        path = box.half_width + across + SIDE_GAP
        in_path = (lesser(left, left + drift) < path) & (greater(left, left + drift) > -path)
        run = ahead - box.half_length - along - _STOP_GAP
        if isinstance(body, Disc):
            in_sweep = ahead**2 + left**2 < (FORKLIFT_SWEEP + body.radius + SIDE_GAP) ** 2
        else:
            in_sweep = body.gap(box.x, box.y) < FORKLIFT_SWEEP + SIDE_GAP
        in_the_way = jnp.where(aligned, in_path & (ahead > 0), in_sweep)
        return jnp.where(in_the_way, jnp.where(aligned, run, 0.0), FAR)

    box = boxes(trucks)

    def run_to_robot(robot: RobotState) -> Array:
        sin, cos = sincos(robot.heading)
        drift = into_frame(cos, sin, box.cos, box.sin)[1] * drive.speed(robot) * _FORESIGHT
        run, seen = run_to(box, aligned, chassis.body(robot), drift), jnp.zeros_like(aligned)
        if floor.structure.casts_by_search:
            run = compute_once(run)
            seen = in_sight(floor.structure, box.x, box.y, robot.x, robot.y, run < FAR)
        else:
            # Cast one forklift at a time, so that each cast vectorises over the envs.
            for index, one in enumerate(each(box)):
                sees = compute_once(in_sight(floor.structure, one.x, one.y, robot.x, robot.y))
                seen |= sees & (jnp.arange(len(seen)) == index)
        return jnp.where(seen, run, FAR)

    clear_run = for_each_robot(run_to_robot, robots)
    clear_run = clear_run.min(0) if jnp.ndim(robots.x) else clear_run
    # A person in a forklift's path is always visible. People are the inner axis, because that axis
    # is long enough to vectorise and the forklifts' is not.
    for run in in_own_kernel(run_to(as_column(box), aligned[:, None], discs(people))).T:
        clear_run = lesser(clear_run, run)
    return clear_run
