"""Features for networks: state features for a critic, and observation features for a policy."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once, in_own_kernel
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import Disc, Ray, greater, into_frame, lesser
from jaxwh.envs.warehouse.sensors import Lidar, Scene
from jaxwh.envs.warehouse.types import RobotState

_NEAREST = 3  # the number of neighbours of each kind that are described
_NEAR = 3.0  # the distance in m at which a neighbour's features are halved
# The directions of `free_paths`, in radians from the heading and from the goal's bearing.
_FROM_HEADING = np.radians(np.linspace(-57.5, 57.5, 24), dtype=np.float32)
_FROM_GOAL = np.radians(np.linspace(-90, 90, 16), dtype=np.float32)
_OPEN = 3.0  # m; the free distance is clipped to this


def egocentric(robot: RobotState, scene: Scene) -> Array:
    """Return float32 [n]: the route's length and direction, and nearby traffic, visible or not.

    The time is left out, because a learner bootstraps past the time limit and so values do not
    depend on it.
    """
    people, trucks, routes = scene.pedestrians, scene.forklifts, scene.floor.routes
    where = scene.dock, robot.x, robot.y
    route = routes.distance(*where), *sincos(routes.bearing(*where) - robot.heading)
    truck_sin, truck_cos = sincos(trucks.heading)
    truck_velocity = trucks.speed * truck_cos, trucks.speed * truck_sin
    return jnp.concatenate(
        [
            jnp.stack(route),
            nearest(robot, people.x, people.y, (people.vx, people.vy)),
            nearest(robot, trucks.x, trucks.y, truck_velocity, (truck_cos, truck_sin)),
        ]
    )


def nearest(robot: RobotState, x: Array, y: Array, *vectors: tuple[Array, Array]) -> Array:
    """Return the positions and `vectors` of the three nearest points, in the robot's frame.

    They fade with distance, so that the features do not jump when distant points change order.
    """
    sin, cos = sincos(robot.heading)
    ahead, left = into_frame(x - robot.x, y - robot.y, cos, sin)
    square = ahead**2 + left**2
    parts = [part for vector in vectors for part in into_frame(*vector, cos, sin)]
    strength = 1 / (1 + square / _NEAR**2)
    rows = compute_once(
        jnp.stack([strength, *(strength * part for part in (ahead, left, *parts))], -1)
    )
    # For so few points, ranking by counting is cheaper than sorting. The sums are unrolled, because
    # a reduction over such a short axis is not vectorised.
    square = compute_once(square)
    rank = compute_once(sum((square > other for other in square), jnp.zeros(len(x), jnp.int32)))
    places = jnp.arange(min(_NEAREST, len(x)))[:, None]
    chosen = (jnp.where(own == places, row, 0.0) for own, row in zip(rank, rows, strict=True))
    return in_own_kernel(sum(chosen, jnp.zeros((len(places), rows.shape[1])))).ravel()


def free_paths(obs: dict[str, Array], lidar: Lidar, radius: float) -> Array:
    """Return float32 [40]: the square root of the free distance for the robot in 40 directions.

    The directions fan out around the heading and around the goal's bearing. This is the scan in
    configuration space, as in a vector field histogram. A gap that the robot fits through stands
    out, whereas from raw ranges a network has to learn that for every bearing.
    """
    x, y = lidar.points(obs["lidar"])
    turned = into_frame(np.cos(_FROM_GOAL), np.sin(_FROM_GOAL), obs["goal"][0], -obs["goal"][1])
    ahead = np.cos(_FROM_HEADING), np.sin(_FROM_HEADING)
    dx, dy = (in_own_kernel(jnp.concatenate(parts)) for parts in zip(ahead, turned, strict=True))
    # A return that noise has put inside the footprint blocks only the directions that approach it.
    room = lesser(jnp.sqrt(x * x + y * y) - 0.005, radius)
    returns = Disc(*(in_own_kernel(part)[:, None] for part in (x, y, room)))
    free = returns.cast(Ray(0.0, 0.0, dx, dy)).min(0)  # type: ignore[arg-type]
    return jnp.sqrt(lesser(greater(free, 0.0), _OPEN))
