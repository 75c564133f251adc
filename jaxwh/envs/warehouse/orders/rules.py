"""Apply the traffic rules to the commands that are about to reach the wheels."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core.fusion import compute_once
from jaxwh.core.trees import select
from jaxwh.core.trig import sincos, wrap_angle
from jaxwh.envs.warehouse.fleet import on_a_trip
from jaxwh.envs.warehouse.geometry import FAR, Disc, greater, lesser
from jaxwh.envs.warehouse.orders import interlock, right_of_way
from jaxwh.envs.warehouse.orders.encounters import Encounters, crossing_limits
from jaxwh.envs.warehouse.orders.floor import OrdersFloor
from jaxwh.envs.warehouse.orders.types import OrdersParams, OrdersState, Permits
from jaxwh.envs.warehouse.types import DT, RobotState
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.bodies import boxes, discs
from jaxwh.envs.warehouse.world.chassis import Chassis

_SLOW, _ROOM_TO_TURN = 0.05, 0.03  # m/s and m
_ROOM_TO_LEAVE = 1.4  # m between a robot that pauses before a station and the one that is there
_TURN_GAIN, _TURN_RATE = 3.0, 1.5  # 1/s and rad/s


def enforced(
    actions: Array,
    state: OrdersState,
    present: Array,
    floor: OrdersFloor,
    chassis: Chassis,
    params: OrdersParams,
) -> tuple[Array, Permits]:
    """Slow or stop each robot that would break a rule.

    Args:
        actions: [robots, 2], the commands.
        state: the state before the step.
        present: bool [robots], which robots are on the floor.
        floor: the floor.
        chassis: the robots' footprint and kind of action.
        params: the env's params.

    Returns:
        The commands to carry out, and the new permits for the single-lane sections.
    """

    def slowed(robot: RobotState, dock: Array, short: Array, action: Array, limit: Array) -> Array:
        limit = lesser(limit, _speed_limit(robot, dock, short, floor, chassis, params))
        speed, turn = drive.as_cmd_vel(action, chassis, params)
        # Scale both the speed and the turn rate, which keeps the curvature.
        scale = limit / greater(jnp.abs(speed), 1e-6)
        slower = drive.as_action(scale * speed, scale * turn, chassis, params)
        return jnp.where(scale < 1, slower, action)

    near, braking = Encounters.of(state, floor), interlock.braking_distance(chassis, params)
    permits = right_of_way.update(state, present, near, floor, braking)
    limits = crossing_limits(state, near, floor.radius, params.top_speed)
    is_next = state.jobs.queued & ~state.jobs.has_turn & (state.jobs.bay < 0)
    short = is_next * (2 * floor.radius + _ROOM_TO_LEAVE)
    actions = jax.vmap(slowed)(state.robots, state.dock, short, actions, limits)
    turning = jax.vmap(lambda robot, dock: _turning(robot, dock, state, floor, chassis, params))
    turns = on_a_trip(state) & (state.time < state.jobs.turns_until)
    actions = select(turns, turning(state.robots, state.dock), actions)
    actions = compute_once(select(permits.place > 0, jnp.zeros_like(actions), actions))
    return interlock.guard(state.robots, actions, chassis, params), permits


def _turning(
    robot: RobotState,
    dock: Array,
    state: OrdersState,
    floor: OrdersFloor,
    chassis: Chassis,
    params: OrdersParams,
) -> Array:
    """Return the action that stops one robot and turns it to face its route, if it has room.

    Like Nav2's spin behaviour, this recovers a robot whose policy is stuck, for example in a dead
    end.
    """
    error = wrap_angle(floor.routes.bearing(dock, robot.x, robot.y) - robot.heading)
    may_turn = jnp.abs(drive.speed(robot)) < _SLOW
    if not chassis.is_disc:
        circle = Disc(robot.x, robot.y, chassis.radius + _ROOM_TO_TURN)
        may_turn &= ~jnp.logical_or(*floor.closed_to_traffic.touches(circle))
        for traffic in discs(state.pedestrians), boxes(state.forklifts):
            may_turn &= ~traffic.touches(circle).any()
    turn = jnp.where(may_turn, jnp.clip(_TURN_GAIN * error, -_TURN_RATE, _TURN_RATE), 0.0)
    space = drive.action_space(chassis, params)
    return jnp.clip(drive.as_action(0.0 * turn, turn, chassis, params), space.low, space.high)


def _speed_limit(
    robot: RobotState,
    dock: Array,
    short: Array,
    floor: OrdersFloor,
    chassis: Chassis,
    params: OrdersParams,
) -> Array:
    """Return one robot's speed limit in m/s.

    The limit obeys the speed zones, and lets the robot stop `short` metres before its dock.
    """
    (x, y), (braking, _) = floor.dock(dock), drive.accelerations(chassis, params)
    metres = jnp.sqrt((x - robot.x) ** 2 + (y - robot.y) ** 2)
    limit = jnp.sqrt(2 * braking * greater(metres - short, 0.0))
    # A robot that is already too near may drive away.
    sin, cos = sincos(robot.heading)
    limit = jnp.where((x - robot.x) * cos + (y - robot.y) * sin < 0, FAR, limit)
    if floor.work.speed_zones or floor.work.speed_mask:
        # Look ahead over the stopping distance, so that the robot slows before it enters a zone.
        speed = drive.speed(robot)
        reach = speed * (jnp.abs(speed) / (2 * braking) + 2 * DT) + 0.1 * jnp.sign(speed)
        for ahead in (0.0, reach / 2, reach):
            there = robot.x + ahead * cos, robot.y + ahead * sin
            limit = lesser(limit, floor.speed_limit(*there, params.top_speed))
    return limit
