"""Pedestrians walk the lanes, pause, turn at random, and give way to what they notice.

Each pedestrian moves in their lane's frame: only forward along the lane, or sideways within its
`reach`. This keeps them out of the racks.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.core.fusion import compute_flags_once, compute_once, in_own_kernel
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.floors.lanes import Lanes, lookup
from jaxwh.envs.warehouse.floors.structure import in_sight
from jaxwh.envs.warehouse.geometry import (
    Body,
    greater,
    into_frame,
    lesser,
    symmetric,
)
from jaxwh.envs.warehouse.types import (
    DT,
    PALLET_HALF_LENGTH,
    PALLET_HALF_WIDTH,
    PEDESTRIAN_RADIUS,
    Forklifts,
    Pedestrians,
    WarehouseParams,
)
from jaxwh.envs.warehouse.world import attention, spacing
from jaxwh.envs.warehouse.world.bodies import boxes, discs, each, scatter

_PACE_SPREAD = 0.25
_PATIENCE = 3.0  # the mean time that a blocked pedestrian waits before turning back, in s
_SIDESTEP = 0.5  # sideways speed, as a share of walking speed
_ELBOW_ROOM = 0.05  # m kept clear to the side
_STOP_GAP = 0.35  # m kept clear ahead
_LOOK_AHEAD = 2.5  # the distance at which a pedestrian starts to step aside, in m
_LOOK_BEHIND = 1.0  # how far behind a pedestrian a robot is still noticed, in m
_ROUNDING = 0.005  # m


class _Obstacle(NamedTuple):
    """Where a pedestrian's centre must not go: a rectangle in that pedestrian's own frame."""

    ahead: Array
    left: Array
    half_ahead: Array | float
    half_left: Array | float
    noticed: Array | bool = True
    heard_behind: float = 0.0  # the gap in m within which a pedestrian dodges it even from behind


def spawn(
    key: random.Words,
    count: int,
    lanes: Lanes,
    params: WarehouseParams,
    centred: bool = False,
    turns: Any = None,
) -> Pedestrians:
    """Sample walking pedestrians at distinct spots.

    Each is on their preferred side of the lane, unless `centred`. `turns` is as for `scatter`.
    """
    shift, _ = random.uniform_pair(key, count)
    place, side, pace = random.coarse_uniforms(key, jnp.arange(count), 3)
    spot = compute_once(scatter(shift, place, *lanes.spots, turns))
    lane, along = lookup(lanes.spot_lane, spot), lookup(lanes.spot_along, spot)
    cos, sin = lookup(lanes.cos, lane), lookup(lanes.sin, lane)
    side = (2 * side - 1) * lookup(lanes.reach, lane)
    pace = 1 + (2 * pace - 1) * _PACE_SPREAD
    left = 0.0 if centred else side
    return Pedestrians(
        x=lookup(lanes.x, lane) + along * cos - left * sin,
        y=lookup(lanes.y, lane) + along * sin + left * cos,
        heading=lookup(lanes.heading, lane),
        vx=pace * params.pedestrian_speed * cos,
        vy=pace * params.pedestrian_speed * sin,
        lane=lane,
        side=side,
        pace=pace,
        paused=jnp.zeros(lane.shape, bool),
    )


def walk(
    key: random.Words,
    people: Pedestrians,
    robots: Body,
    forklifts: Forklifts,
    floor: Floor,
    params: WarehouseParams,
    roamers: Sequence[spacing.Neighbour] = (),
) -> Pedestrians:
    """Advance every pedestrian who follows lanes by one step.

    They avoid touching `roamers`, but do not otherwise give way to them.
    """
    lanes, lane = floor.lanes, people.lane
    cos, sin, reach = lookup(lanes.cos, lane), lookup(lanes.sin, lane), lookup(lanes.reach, lane)
    along, left = into_frame(
        people.x - lookup(lanes.x, lane), people.y - lookup(lanes.y, lane), cos, sin
    )
    mood, turn_draw = random.coarse_uniforms(key, jnp.arange(len(lane)), 2)
    paused = pausing(people.paused, mood, params)

    attentive = attention.attentive(people, params)
    obstacles = _obstacles(people, attentive, cos, sin, robots, forklifts, floor, params)
    if floor.pallets:
        obstacles.append(_pallet(lanes, lane, along, left))
    blocked, dodging, go_right, no_left, no_right = compute_flags_once(
        *_give_way(obstacles, left, reach)
    )
    stride = people.pace * params.pedestrian_speed * DT
    # Do not step past the junction's far side, however high the walking speed is.
    to_go, end_reach = lookup(lanes.length, lane) - along, lookup(lanes.end_reach, lane)
    forward = jnp.where(paused | blocked, 0.0, lesser(stride, to_go + end_reach))
    wish = jnp.where(paused, left, people.side)
    wish = jnp.where(dodging, jnp.where(go_right, -reach, reach), wish)
    if floor.mapped:
        # Around a junction only a disc is known to be free, and not a square. A pedestrian outside
        # the new lane's width therefore moves only inwards until they are within it.
        forward = jnp.where(jnp.abs(left) > reach + _ROUNDING, 0.0, greater(forward, 0.0))
        beyond = lesser(lesser(along, to_go), 0.0)
        limit = greater(lesser(jnp.abs(left), reach), jnp.sqrt(greater(reach**2 - beyond**2, 0.0)))
        wish = jnp.where(paused, left, lesser(greater(wish, -limit), limit))
    sideways = lesser(
        greater(wish - left, jnp.where(no_right, 0.0, -_SIDESTEP * stride)),
        jnp.where(no_left, 0.0, _SIDESTEP * stride),
    )
    forward, sideways = compute_once((forward, sideways))
    others = list(roamers)
    if floor.mapped:
        others += attention.neighbours(people, attentive, robots, forklifts, floor, params)
    bumps = jnp.zeros(len(lane), bool)
    if others:
        forward, sideways, bumps = spacing.safe_step(forward, sideways, cos, sin, others)
    dx, dy = forward * cos - sideways * sin, forward * sin + sideways * cos
    if not floor.mapped:
        stopped = compute_once(_bumps(people, dx, dy, forklifts))
        dx, dy, bumps = jnp.where(stopped, 0.0, dx), jnp.where(stopped, 0.0, dy), bumps | stopped

    # Inside the junction, take a random exit. The sample's fractional part picks a side of the new
    # lane. A pedestrian who is held up soon turns back instead, so no deadlock lasts.
    turning = to_go <= end_reach
    impatient = mood > 1 - DT / _PATIENCE
    giving_up = (blocked | bumps) & impatient
    if floor.mapped:
        # A pedestrian who cannot get into the lane is still at its junction, and tries another
        # exit.
        shut_out = (jnp.abs(left) > reach + _ROUNDING) & (sideways == 0) & impatient
        giving_up, turning = giving_up | shut_out, turning | (shut_out & (to_go < along))
    choice = turn_draw * lookup(lanes.num_exits, lane)
    way = choice.astype(jnp.int32)
    onward = in_own_kernel(
        lookup(lanes.exits, lane, jnp.where(turning, way, lanes.exits.shape[1] - 1))
    )
    lane = compute_once(jnp.where(turning | giving_up, onward, lane))
    side = jnp.where(dodging, left + sideways, people.side)
    new_side = (2 * (choice - way) - 1) * lookup(lanes.reach, lane)
    return people.replace(
        x=people.x + dx,
        y=people.y + dy,
        heading=lookup(lanes.heading, lane),
        vx=dx / DT,
        vy=dy / DT,
        lane=lane,
        side=jnp.where(turning | giving_up, new_side, side),
        paused=paused,
    )


def pausing(paused: Array, draws: Array, params: WarehouseParams) -> Array:
    """Return who pauses on this step, given who was `paused` and a uniform sample for each."""
    return jnp.where(paused, draws * params.pause_duration >= DT, draws < params.pause_rate * DT)


def _bumps(people: Pedestrians, dx: Array, dy: Array, forklifts: Forklifts) -> Array:
    """Return whether a step would approach a forklift that is already within arm's length."""
    bumps = jnp.zeros(dx.shape, bool)
    for box in each(boxes(forklifts)):
        after = box.squared_distance(people.x + dx, people.y + dy)
        near = after < (PEDESTRIAN_RADIUS + _ELBOW_ROOM) ** 2
        bumps |= near & (after < box.squared_distance(people.x, people.y))
    return bumps


def _obstacles(
    people: Pedestrians,
    attentive: Array,
    cos: Array,
    sin: Array,
    robots: Body,
    forklifts: Forklifts,
    floor: Floor,
    params: WarehouseParams,
) -> list[_Obstacle]:
    """Return the obstacles: robots if they are seen, other pedestrians, and forklifts.

    Forklifts are heard, so they are noticed without a line of sight.
    """

    def of_body(body: Body) -> _Obstacle:
        body = symmetric(body, cos, sin)
        along, across = (half + PEDESTRIAN_RADIUS for half in body.extents(cos, sin))
        ahead, left = into_frame(body.x - people.x, body.y - people.y, cos, sin)
        return _Obstacle(ahead, left, along, across)

    def notices(x: Array, y: Array) -> Array:
        ahead, left = into_frame(x - people.x, y - people.y, cos, sin)
        near = (ahead > -_LOOK_BEHIND) & (ahead**2 + left**2 < params.pedestrian_sight**2)
        return compute_once(in_sight(floor.structure, people.x, people.y, x, y, near & attentive))

    several = jnp.ndim(robots.x)
    noticed = jax.vmap(notices)(robots.x, robots.y) if several else [notices(robots.x, robots.y)]
    obstacles = [of_body(x)._replace(noticed=y) for x, y in zip(each(robots), noticed, strict=True)]

    agent = jnp.arange(len(people.x))
    for index, other in enumerate(each(discs(people))):
        obstacles.append(of_body(other)._replace(noticed=agent != index))

    for index, box in enumerate(each(boxes(forklifts))):
        # Extend the box by the forklift's braking distance. `extra` is half of that distance.
        extra = forklifts.speed[index] ** 2 / (4 * params.forklift_braking)
        shift = extra * jnp.sign(forklifts.speed[index]) if floor.mapped else extra
        x, y = box.x + shift * box.cos, box.y + shift * box.sin
        ground = box._replace(x=x, y=y, half_length=box.half_length + extra)
        obstacles.append(of_body(ground)._replace(heard_behind=_LOOK_AHEAD))
    return obstacles


def _pallet(lanes: Lanes, lane: Array, along: Array, left: Array) -> _Obstacle:
    """Return the pallet in each pedestrian's own aisle. No other pallet is within their reach."""
    return _Obstacle(
        in_own_kernel(lookup(lanes.pallet_along, lane)) - along,
        in_own_kernel(lookup(lanes.pallet_left, lane)) - left,
        PALLET_HALF_LENGTH + PEDESTRIAN_RADIUS,
        PALLET_HALF_WIDTH + PEDESTRIAN_RADIUS,
    )


def _give_way(obstacles: list[_Obstacle], left: Array, reach: Array) -> tuple[Array, ...]:
    """Return whether to stop, to step aside, to do so to the right, and which sides are blocked."""
    blocked = no_left = no_right = dodge_right = jnp.zeros(left.shape, bool)
    nearest = jnp.full_like(left, _LOOK_AHEAD)
    for obstacle in obstacles:
        width = obstacle.half_left + _ELBOW_ROOM
        gap_ahead = jnp.abs(obstacle.ahead) - obstacle.half_ahead
        gap_aside = jnp.abs(obstacle.left) - obstacle.half_left
        in_line = obstacle.noticed & (gap_aside < _ELBOW_ROOM)
        in_front, on_left = obstacle.ahead > 0, obstacle.left > 0
        # A pedestrian who is already well inside an obstacle's rectangle walks on, to leave it.
        blocked |= in_line & in_front & (gap_ahead < _STOP_GAP) & (gap_ahead > -PEDESTRIAN_RADIUS)
        beside = obstacle.noticed & (gap_ahead < 0) & (jnp.abs(gap_aside) < 2 * _ELBOW_ROOM)
        no_left, no_right = no_left | (beside & on_left), no_right | (beside & ~on_left)

        # Step away from the nearest thing in line, or round its other side if there is no room.
        middle = left + obstacle.left
        go_right = jnp.where(on_left, middle - width >= -reach, middle + width > reach)
        urgent = in_line & (gap_ahead < nearest) & (in_front | (gap_ahead < obstacle.heard_behind))
        dodge_right = jnp.where(urgent, go_right, dodge_right)
        nearest = jnp.where(urgent, gap_ahead, nearest)
    return blocked, nearest < _LOOK_AHEAD, dodge_right, no_left, no_right
