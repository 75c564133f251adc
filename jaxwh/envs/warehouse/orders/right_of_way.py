"""Right of way in single-lane sections: one direction at a time, and a line of robots outside."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once
from jaxwh.envs.warehouse.floors.lanes import lookup
from jaxwh.envs.warehouse.orders.floor import OrdersFloor
from jaxwh.envs.warehouse.orders.jobs import earlier
from jaxwh.envs.warehouse.orders.types import Permits
from jaxwh.envs.warehouse.types import DT, RobotState

_PATIENCE = round(10.0 / DT)  # steps after which a waiting robot stops others from joining a convoy
_FOLLOWING = 0.9  # m between robots in a line, beyond the braking distance


def none(count: int) -> Permits:
    """Return the permits of `count` robots that are nowhere near a section."""
    zeros = jnp.zeros(count, jnp.int32)
    return Permits(zeros - 1, zeros > 0, zeros, zeros)


def update(
    permits: Permits,
    robots: RobotState,
    dock: Array,
    present: Array,
    asking: Array,
    floor: OrdersFloor,
    braking: Array,
) -> Permits:
    """Admit robots to the sections ahead of them, or hold them, for one step.

    Args:
        permits: those of the step before.
        robots: the robots' states.
        dock: int32 [robots], their destinations.
        present: bool [robots], which are on the floor. One that stands in a section occupies it.
        asking: bool [robots], which want to drive on.
        floor: the floor.
        braking: the metres in which a robot stops from its top speed.

    Returns:
        The permits. A robot whose `place` is not 0 must stand still.
    """
    way, inside = floor.way_at(dock, robots.x, robots.y)
    way = compute_once(jnp.where(present & (asking | inside), way, 0))
    section, alone = lookup(floor.ways.section, way), lookup(floor.ways.ends_inside, way)
    is_same = section == permits.section
    holds = (way > 0) & (inside | (permits.admitted & is_same))
    waited = jnp.where(is_same & ~holds, permits.waited + 1, 0)
    section, holds, waited = compute_once((section, holds, waited))

    shares = (section[:, None] == section) & ~np.eye(len(way), dtype=bool)
    opposes = shares & ((way[:, None] != way) | alone)
    is_empty = ~(shares & holds).any(1)
    goes_first = earlier(-waited) & (is_empty[:, None] | (waited > _PATIENCE))
    is_refused = (way > 0) & ~holds & (opposes & (holds | goes_first)).any(1)
    admitted = (way > 0) & ~is_refused

    # A robot that comes up behind a held one joins the line. If it overtook, robots would wait side
    # by side and shut in those that they wait for. Places count up from the front, so a line that
    # has lost its front dissolves.
    reach = 2 * floor.radius + _FOLLOWING + braking
    x, y = floor.waypoint(dock, robots.x, robots.y, 1.2)
    cos, sin = x - robots.x, y - robots.y
    scale = 1 / jnp.sqrt(cos * cos + sin * sin + 1e-6)
    cos, sin = compute_once((cos * scale, sin * scale))
    dx, dy = robots.x - robots.x[:, None], robots.y - robots.y[:, None]
    ahead, left = dx * cos[:, None] + dy * sin[:, None], dy * cos[:, None] - dx * sin[:, None]
    is_behind = (ahead > floor.radius) & (ahead < reach) & (jnp.abs(left) < 2 * floor.radius)
    is_behind &= cos[:, None] * cos + sin[:, None] * sin > 0.5
    is_held = (permits.place > 0) & ((permits.place > 1) | is_refused)
    ranks = jnp.where(is_behind & is_held, permits.place * 2**16 + permits.section, 2**30).min(1)
    place, line = ranks >> 16, ranks & (2**16 - 1)
    follows = asking & (way == 0) & (place < len(way))
    return Permits(
        section=jnp.where(follows, line, section),
        admitted=admitted,
        waited=waited,
        place=jnp.where(is_refused, 1, jnp.where(follows, place + 1, 0)),
    )
