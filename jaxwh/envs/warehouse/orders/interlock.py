"""The interlock that keeps robots from touching each other.

Each robot reserves the area that it would cover if it braked now. A command is allowed only if the
area that the robot would need afterwards is clear of the other robots' reservations. Otherwise the
robot brakes, and so stays within its own reservation. If two robots want the same area, the faster
one gets it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once
from jaxwh.core.trees import select
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import greater, lesser
from jaxwh.envs.warehouse.orders.jobs import earlier
from jaxwh.envs.warehouse.types import DT, RobotState, WarehouseParams
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.chassis import Chassis

_PARTS = 4  # the number of segments that approximate the curved braking path
_MARGIN, _PER_METRE = 0.015, 0.06  # m around a reservation, and more for each metre of its length
STANDING = 1e-3  # m/s


class Reservation(NamedTuple):
    """The area within `radius` of the line from a robot to where it would stop, in metres."""

    x: Array
    y: Array
    dx: Array
    dy: Array
    radius: Array


def reservation(robot: RobotState, chassis: Chassis, params: WarehouseParams) -> Reservation:
    """Return the area that one robot's turning circle covers if it brakes from now on."""
    now, (braking, _) = (robot.left_speed, robot.right_speed), drive.accelerations(chassis, params)
    fastest = drive.speed(robot) if chassis.takes_cmd_vel else greater(*map(jnp.abs, now))
    part = jnp.abs(fastest) / (braking * _PARTS)
    x = y = turned = length = jnp.float32(0)
    points = []
    for number in range(_PARTS):
        wheels = drive.accelerated(now, jnp.zeros(2), (number + 0.5) * part, chassis, params)
        travel, turn = (part * rate for rate in drive.velocity(*wheels, params))
        sin, cos = sincos(robot.heading + turned + turn / 2)
        x, y, turned = x + travel * cos, y + travel * sin, turned + turn
        length += jnp.abs(travel)
        points.append((x, y))
    line = Reservation(jnp.float32(0), jnp.float32(0), x, y, jnp.float32(0))
    bulge = jnp.sqrt(greater(_square_to(line, *points[0]), _square_to(line, *points[1])))
    spare = _MARGIN + length * (_PER_METRE + params.wheel_slip + jnp.abs(params.wheel_imbalance))
    return Reservation(robot.x, robot.y, x, y, chassis.radius + bulge + spare)


def guard(robots: RobotState, actions: Array, chassis: Chassis, params: WarehouseParams) -> Array:
    """Return the `actions` [robots, 2], with braking in place of each one that is not safe."""

    def reserve(robot: RobotState, action: Array) -> tuple[Reservation, Reservation, Array]:
        moved = compute_once(drive.drive(robot, action, params, chassis=chassis))
        _, turn = drive.as_cmd_vel(action, chassis, params)
        # Turning on the spot stays within the reservation, so a stationary robot may still turn.
        turn = jnp.where(jnp.abs(drive.speed(robot)) < STANDING, turn, 0.0)
        wanted = reservation(moved, chassis, params)
        # Start the wanted area at the robot's current position, so that it covers this step too.
        dx, dy = wanted.dx + moved.x - robot.x, wanted.dy + moved.y - robot.y
        wanted = Reservation(robot.x, robot.y, dx, dy, wanted.radius)
        turning = drive.as_action(0.0 * turn, turn, chassis, params)
        return reservation(robot, chassis, params), wanted, turning

    held, wanted, turning = compute_once(jax.vmap(reserve)(robots, actions))
    # Robots that are already within each other's margins may still move apart.
    least = lesser(_gaps(held, held), 0.0) - 1e-6
    yields = earlier(-jnp.abs(drive.speed(robots)))
    clashes = (_gaps(wanted, held) < least) | (yields & (_gaps(wanted, wanted) < least))
    return select((clashes & ~np.eye(len(actions), dtype=bool)).any(1), turning, actions)


def braking_distance(chassis: Chassis, params: WarehouseParams) -> Array:
    """Return a robot's stopping distance in metres from top speed, with one step's delay."""
    return params.top_speed * (
        params.top_speed / (2 * drive.accelerations(chassis, params)[0]) + DT
    )


def _gaps(rows: Reservation, columns: Reservation) -> Array:
    """Return the gaps [robots, robots] between reservations in m, if their lines do not cross."""
    rows = Reservation(*(x[:, None] for x in rows))
    squares = [
        lesser(_square_to(a, b.x, b.y), _square_to(a, b.x + b.dx, b.y + b.dy))
        for a, b in ((rows, columns), (columns, rows))
    ]
    return jnp.sqrt(lesser(*squares)) - rows.radius - columns.radius


def _square_to(line: Reservation, x: Array, y: Array) -> Array:
    x, y = x - line.x, y - line.y
    share = (x * line.dx + y * line.dy) * (1 / (line.dx**2 + line.dy**2 + 1e-12))
    share = lesser(greater(share, 0.0), 1.0)
    return (x - share * line.dx) ** 2 + (y - share * line.dy) ** 2
