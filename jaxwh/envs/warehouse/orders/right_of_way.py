"""Right of way in single-lane sections: one direction at a time, while others queue outside."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once
from jaxwh.envs.warehouse.fleet import on_a_trip
from jaxwh.envs.warehouse.floors.lanes import lookup
from jaxwh.envs.warehouse.orders.encounters import Encounters
from jaxwh.envs.warehouse.orders.floor import OrdersFloor
from jaxwh.envs.warehouse.orders.jobs import earlier
from jaxwh.envs.warehouse.orders.types import OrdersState, Permits
from jaxwh.envs.warehouse.types import DT

_PATIENCE = round(10.0 / DT)  # steps after which a waiting robot stops others from joining a convoy
_FOLLOWING = 0.9  # m between robots in a line, beyond the braking distance


def none(count: int) -> Permits:
    """Return the permits of `count` robots that are nowhere near a section."""
    zeros = jnp.zeros(count, jnp.int32)
    return Permits(zeros, zeros, zeros - 1, zeros, zeros)


def update(
    state: OrdersState, present: Array, near: Encounters, floor: OrdersFloor, braking: Array
) -> Permits:
    """Admit robots to the sections ahead of them, or make them wait, for one step.

    Args:
        state: the state before the step.
        present: bool [robots], which robots are on the floor. A robot in a section occupies it.
        near: the robots' positions and courses relative to each other.
        floor: the floor.
        braking: a robot's stopping distance from top speed, in metres.

    Returns:
        The permits. A robot whose `place` is not 0 must stand still.
    """
    permits, robots, dock, asking = state.permits, state.robots, state.dock, on_a_trip(state)
    wanted, inside = floor.way_at(dock, robots.x, robots.y)
    wanted, inside = compute_once((jnp.where(present, wanted, 0), inside & present))
    section = lookup(floor.ways.section, wanted)
    # A reservation shrinks as the robot drives. A robot that has strayed into a section, or is
    # backing off inside one, cannot be made to wait there.
    goes_on = (permits.dock == dock) & (section == lookup(floor.ways.section, permits.way))
    goes_on = jnp.where(permits.way > 0, goes_on, inside) | (inside & state.jobs.backs_off)
    held = jnp.where(goes_on, wanted, jnp.where(inside, permits.way, 0))
    asks = asking & (wanted > 0) & ~goes_on
    waited = permits.waited + asks  # this is not reset while a robot backs off
    held, asks, waited = compute_once((held, asks, waited))

    others = ~np.eye(len(dock), dtype=bool)
    is_blocked = compute_once((opposed(wanted, held, floor) & others).any(1))
    # A robot that leaves a station inside the section goes first, since the others wait for it.
    rank = jnp.where(held > 0, -(2**30), -waited)
    goes_first = earlier(rank) & asks & (~is_blocked | (waited > _PATIENCE) | (held > 0))
    is_refused = asks & (is_blocked | (goes_first & opposed(wanted, wanted, floor)).any(1))
    has_no_turn = lookup(floor.ways.ends_inside, wanted) & ~state.jobs.has_turn
    is_refused = compute_once(is_refused | (asks & has_no_turn))
    is_admitted = asks & ~is_refused

    # A robot that comes up behind a waiting robot joins the line. If it overtook, robots would wait
    # side by side and block the ones that they are waiting for. Places are counted from the front,
    # so a line dissolves once its first robot has been admitted.
    reach = 2 * floor.radius + _FOLLOWING + braking
    is_behind = (near.ahead > floor.radius) & (near.ahead < reach) & (near.agreement > 0.5)
    is_behind &= jnp.abs(near.left) < 2 * floor.radius
    is_held = (permits.place > 0) & ((permits.place > 1) | is_refused)
    ranks = jnp.where(is_behind & is_held, permits.place * 2**16 + permits.awaited, 2**30).min(1)
    place, line = ranks >> 16, ranks & (2**16 - 1)
    follows = asking & (wanted == 0) & (place < len(dock))
    return Permits(
        way=jnp.where(is_admitted, wanted, held),
        dock=jnp.where(is_admitted | goes_on, dock, permits.dock),
        awaited=jnp.where(is_refused, section, jnp.where(follows, line, -1)),
        waited=jnp.where(is_admitted & ~state.jobs.backs_off, 0, waited),
        place=jnp.where(is_refused, 1, jnp.where(follows, place + 1, 0)),
    )


def opposed(rows: Array, columns: Array, floor: OrdersFloor) -> Array:
    """Return bool [rows, columns]: whether the ways in `rows` and `columns` conflict.

    Only one robot at a time may stop in a section, or two could each wait for the other to leave.
    """
    (section, ends, forwards, backwards), others = (
        [lookup(table, ways) for table in floor.ways[1:]] for ways in (rows, columns)
    )
    meet = (forwards[:, None] & others[3]) | (backwards[:, None] & others[2])
    return ((meet != 0) | (ends[:, None] & others[1])) & (section[:, None] == others[0])
