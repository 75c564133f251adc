"""A privileged planner that knows the map and all positions, as an upper reference."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.errors import InputError
from jaxwh.core.trig import sincos, wrap_angle
from jaxwh.envs.warehouse.baselines.driving import Paths, Steering, read_state
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.floors.lanes import FORKLIFT_SWEEP, lookup
from jaxwh.envs.warehouse.geometry import Disc, greater, into_frame, lesser, touches_any
from jaxwh.envs.warehouse.types import (
    PEDESTRIAN_RADIUS,
    WarehouseParams,
    WarehouseState,
)
from jaxwh.envs.warehouse.world.bodies import boxes, each

_TURNS = 0, -0.2, 0.2, -0.45, 0.45, -0.8, 0.8, -1.4, 1.4, -2.2, 2.2, 3.1  # rad off the route
_MOVING = [(turn, pace) for pace in (1, 0.35) for turn in _TURNS]
_OFFSETS, _PACES = np.array([*_MOVING, (0, 0)], np.float32).T
_TIMES, _DT = 8, 0.2
_TOUCH_COST, _CROWDING_COST = 12.0, 0.6  # per predicted time step, in metres of route
# The distance ahead, in m, within which a forklift blocks the route, and the cost per m of detour.
_BLOCKING, _SIDESTEP_COST = 4.0, 2.0


def full_state_planner(env: Any, params: WarehouseParams | None = None) -> Any:
    """Make a privileged policy that simulates candidate manoeuvres and takes the best.

    It knows the map and where all the traffic is, even behind racks. It assumes that the traffic
    holds its course, and does not know its future random choices. Run it in
    `jaxwh.wrappers.WithState(env)`.

    Args:
        env: a warehouse environment with one robot.
        params: its params, by default `env.default_params`.

    Returns:
        A function `(key, obs) -> action` [2].
    """
    if env.agent_shape:
        raise InputError("the full-state planner drives one robot; for a fleet, use orca_planner")
    bare, steering = env.unwrapped, Steering.of(env, params)

    def policy(key: Array, obs: dict[str, Any]) -> Array:
        state = read_state(obs, "full-state planner")
        robot, floor = state.robot, bare.floors.at(state.layout)
        route = floor.routes.bearing(state.dock, robot.x, robot.y)
        aim = route + _OFFSETS
        paths = steering.foresee(robot, aim, _PACES, _TIMES, _DT)
        dock_x, dock_y = floor.dock(state.dock)
        dock = Disc(dock_x, dock_y, steering.params.dock_radius)
        there = dock.touches(Disc(paths.x, paths.y, -0.1))
        over = jnp.cumsum(there, 0) > there  # nothing after a delivery matters
        risk = _from_fixtures(paths, floor) + _from_traffic(paths, state, floor)
        to_go = floor.routes.distance(state.dock, paths.x[-1], paths.y[-1])
        to_go += _round_forklifts(paths.x[-1], paths.y[-1], route, state, floor.radius)
        to_go = jnp.where(there.any(0), -0.3 * over.sum(0), to_go)
        best = jnp.argmin(to_go + jnp.where(over, 0.0, risk).sum(0))
        return steering.action(wrap_angle(aim[best] - robot.heading), jnp.asarray(_PACES)[best])

    return policy


def _round_forklifts(
    x: Array, y: Array, route: Array, state: WarehouseState, radius: float
) -> Array:
    """Return the extra route cost of passing forklifts ahead of the points.

    Without it, the robot and a forklift can wait for each other indefinitely.
    """
    sin, cos = sincos(route)
    extra = jnp.zeros_like(x)
    for box in each(boxes(state.forklifts)):
        ahead, left = into_frame(box.x - x, box.y - y, cos, sin)
        clear = box.extents(cos, sin)[1] + radius + 0.25
        aside = greater(clear - jnp.abs(left), 0.0)
        extra += jnp.where((ahead > 0) & (ahead < _BLOCKING), _SIDESTEP_COST * aside, 0.0)
    return extra


def _from_fixtures(paths: Paths, floor: Floor) -> Array:
    cost = jnp.zeros_like(paths.x)
    for margin, share in ((0.0, 1.0), (0.05, 0.3), (0.12, 0.03)):
        body = Disc(paths.x, paths.y, floor.radius + margin)
        touched = jnp.logical_or(*floor.structure.touches(body)) | touches_any(floor.pallets, body)
        cost += share * (touched | floor.keeps_out(body))
    return _TOUCH_COST * cost * _urgency(paths)


def _from_traffic(paths: Paths, state: WarehouseState, floor: Floor) -> Array:
    people, trucks, t = state.pedestrians, state.forklifts, paths.seconds
    gap = jnp.full_like(paths.x, 1e3)
    for x, y, vx, vy in zip(people.x, people.y, people.vx, people.vy, strict=True):
        for ahead in (t, lesser(t, 0.2)):  # a pedestrian may keep walking, or stop
            apart = jnp.sqrt((x + vx * ahead - paths.x) ** 2 + (y + vy * ahead - paths.y) ** 2)
            gap = lesser(gap, apart - PEDESTRIAN_RADIUS)
    turning = trucks.heading != lookup(floor.forklift_lanes.heading, trucks.lane)
    for box, speed, turns in zip(each(boxes(trucks)), trucks.speed, turning, strict=True):
        # Cover everywhere the forklift could be, whether it stops or keeps going.
        near, far = speed * lesser(t, 0.5), speed * t
        middle = (near + far) / 2
        swept = box._replace(
            x=box.x + middle * box.cos,
            y=box.y + middle * box.sin,
            half_length=box.half_length + jnp.abs(far - near) / 2,
        )
        spun = jnp.sqrt((box.x - paths.x) ** 2 + (box.y - paths.y) ** 2) - FORKLIFT_SWEEP
        gap = lesser(gap, jnp.where(turns, spun, jnp.sqrt(swept.squared_distance(*paths[1:3]))))
    gap -= floor.radius
    touch = lesser(greater((0.12 - gap) / 0.12, 0.0), 2.0)
    crowding = greater(1 - gap / 0.6, 0.0) ** 2
    # Risk grows with speed, because the traffic stops for a robot that stands still.
    blame = 0.25 + paths.speed
    return (_TOUCH_COST * touch * _urgency(paths) + _CROWDING_COST * crowding) * blame


def _urgency(paths: Paths) -> np.ndarray:
    """Discount later risks, because the planner replans on every step and can still avoid them."""
    return np.exp(-paths.seconds / 0.5)
