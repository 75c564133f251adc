"""The state as a critic can use it: from where the robot stands, with the nearest traffic first."""

import jax.numpy as jnp
from jax import Array

from jaxwh.core.fusion import once
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.geometry import into_frame
from jaxwh.envs.warehouse.types import WarehouseState

_NEAREST = 3  # of each kind
_NEAR = 3.0  # m at which an agent's features are at half strength


def egocentric(state: WarehouseState, floor: Floor) -> Array:
    """float32 [n]: the route's length and direction, and who is near, seen or not.

    The clock is left out: a learner bootstraps past the time limit, so values do not depend on it.
    """
    robot, people, trucks = state.robot, state.pedestrians, state.forklifts
    sin, cos = sincos(robot.heading)

    def nearest(x: Array, y: Array, *vectors: tuple[Array, Array]) -> Array:
        ahead, left = into_frame(x - robot.x, y - robot.y, cos, sin)
        square = ahead**2 + left**2
        parts = [part for vector in vectors for part in into_frame(*vector, cos, sin)]
        strength = 1 / (1 + square / _NEAR**2)
        rows = once(jnp.stack([strength, *(strength * part for part in (ahead, left, *parts))], -1))
        rank = once((square[:, None] > square).sum(1))  # cheaper than a sort, for so few
        chosen = rank == jnp.arange(min(_NEAREST, len(x)))[:, None]
        return (chosen[..., None] * rows).sum(1).ravel()

    where = state.dock, robot.x, robot.y
    route = floor.routes.distance(*where), *sincos(floor.routes.bearing(*where) - robot.heading)
    truck_sin, truck_cos = sincos(trucks.heading)
    truck_velocity = trucks.speed * truck_cos, trucks.speed * truck_sin
    return jnp.concatenate(
        [
            jnp.stack(route),
            nearest(people.x, people.y, (people.vx, people.vy)),
            nearest(trucks.x, trucks.y, truck_velocity, (truck_cos, truck_sin)),
        ]
    )
