"""Optimal reciprocal collision avoidance (van den Berg et al., 2011), along the shortest route."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once
from jaxwh.core.trig import sincos, wrap_angle
from jaxwh.envs.warehouse.baselines.driving import Steering, read_state, robots_in
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.geometry import Ray, cast_all
from jaxwh.envs.warehouse.types import (
    FORKLIFT_HALF_LENGTH,
    FORKLIFT_HALF_WIDTH,
    PEDESTRIAN_RADIUS,
    RobotState,
    WarehouseParams,
)
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.bodies import for_each_robot


class Tuning(NamedTuple):
    """The settings of `orca_planner`, tuned for eight robots on the `train` layouts.

    Smaller margins give no more deliveries.
    """

    horizon: float = 1.5  # s for which a velocity must be safe from moving obstacles
    fixed_horizon: float = 0.4  # the same for static obstacles
    # Metres added to the robot's radius, since wheels cannot follow every change of velocity.
    margin: float = 0.14
    fixed_margin: float = 0.08
    keep_right: float = 0.03  # a bias in rad, which breaks the symmetry of a head-on meeting


_NEIGHBOURS, _SECTORS, _RAYS, _SIGHT = 6, 8, 64, 3.0
_BACKING_OFF = 0.5  # the time allowed for leaving another body's margin, in s
_FIXED_WEIGHT = 10.0  # the weight of a static obstacle's constraint, when not all can be met
_RING = np.exp(2j * np.pi * np.arange(16) / 16)
_FALLBACKS = np.concatenate([[0], _RING / 3, _RING])


class Movers(NamedTuple):
    """Moving obstacles, as discs. Each field is [n]."""

    x: Any
    y: Any
    vx: Any
    vy: Any
    radius: Any
    share: Any  # the fraction of the avoidance that is the robot's responsibility


class HalfPlanes(NamedTuple):
    """The velocities v with normal . v >= least. Each field is [n]. Normals have length 1."""

    nx: Array
    ny: Array
    least: Array


def orca_planner(
    env: Any, params: WarehouseParams | None = None, tuning: Tuning | None = None
) -> Any:
    """Make a policy that uses optimal reciprocal collision avoidance (ORCA).

    Each robot takes the safe velocity that is closest to the one along its route. Two robots each
    do half of the avoiding, and the traffic is not expected to do any. The policy knows the map and
    everyone's position and velocity, so run it in `jaxwh.wrappers.WithState(env)`.

    Args:
        env: a warehouse environment, with one robot or a fleet.
        params: its params, by default `env.default_params`.
        tuning: the time horizons and safety margins, by default `Tuning()`.

    Returns:
        A function `(key, obs) -> action`. The action is [2], or [robots, 2] in a fleet.
    """
    floors, steering, tuned = env.unwrapped.floors, Steering.of(env, params), tuning or Tuning()
    radius, top = steering.chassis.radius, steering.params.top_speed

    def policy(key: Array, obs: dict[str, Any]) -> Array:
        state = read_state(obs, "ORCA planner")
        floor, robots, movers = floors.at(state.layout), robots_in(state), _movers(state, radius)

        def choose(robot: RobotState, dock: Array, number: Array) -> Array:
            gap = jnp.hypot(movers.x - robot.x, movers.y - robot.y) - movers.radius
            gap = jnp.where(jnp.arange(len(gap)) == number, jnp.inf, gap)
            _, near = jax.lax.top_k(-gap, min(_NEIGHBOURS, len(gap) - 1))
            (sin, cos), speed = sincos(robot.heading), drive.speed(robot)
            own = Movers(robot.x, robot.y, speed * cos, speed * sin, radius + tuned.margin, None)
            moving = half_planes(own, jax.tree.map(lambda x: x[near], movers), tuned.horizon)
            fixed = _from_fixtures(robot, floor, radius + tuned.fixed_margin, tuned.fixed_horizon)
            limits = jax.tree.map(lambda *x: jnp.concatenate(x), fixed, moving)
            weights = np.where(np.arange(len(limits.nx)) < _SECTORS, _FIXED_WEIGHT, 1).astype("f")
            bearing, pace = floor.guide(dock, robot.x, robot.y)
            sin, cos = sincos(bearing - tuned.keep_right)
            vx, vy = nearest_allowed(pace * top * cos, pace * top * sin, limits, top, weights)
            speed = jnp.hypot(vx, vy)
            aim = jnp.where(speed > 0.02 * top, jnp.arctan2(vy, vx), bearing)
            return steering.action(wrap_angle(aim - robot.heading), speed / top)

        numbers = jnp.arange(robots.x.size).reshape(robots.x.shape)
        return for_each_robot(choose, robots, state.dock, numbers)

    return policy


def half_planes(own: Movers, others: Movers, horizon: float) -> HalfPlanes:
    """Return the ORCA half-plane for each of `others`.

    It is tangent to the velocity obstacle at the point nearest to the relative velocity.
    """
    px, py, vx, vy = others.x - own.x, others.y - own.y, own.vx - others.vx, own.vy - others.vy
    reach, square = own.radius + others.radius, jnp.maximum(px * px + py * py, 1e-9)
    overlapping = square <= reach**2
    seconds = jnp.where(overlapping, _BACKING_OFF, horizon)
    # The obstacle is a cone, cut off by a circle about p / seconds.
    wx, wy = vx - px / seconds, vy - py / seconds
    length, towards = jnp.maximum(jnp.hypot(wx, wy), 1e-9), wx * px + wy * py
    on_circle = overlapping | ((towards < 0) & (towards**2 > (reach * length) ** 2))
    leg = jnp.sqrt(jnp.maximum(square - reach**2, 0)) * jnp.where(px * wy > py * wx, 1, -1)
    nx = jnp.where(on_circle, wx / length, (-px * reach - py * leg) / square)
    ny = jnp.where(on_circle, wy / length, (px * leg - py * reach) / square)
    depth = jnp.where(on_circle, reach / seconds - length, -(vx * nx + vy * ny))
    return HalfPlanes(nx, ny, own.vx * nx + own.vy * ny + others.share * depth)


def nearest_allowed(
    x: Array, y: Array, limits: HalfPlanes, top: Any, weights: Any = 1.0
) -> tuple[Array, Array]:
    """Return the velocity nearest to (x, y) within the limits and the top speed.

    If there is none, it returns the candidate that violates the limits least. The optimum is (x, y)
    itself, its projection onto an edge, or a corner, so all candidates are tried without a loop.
    """
    nx, ny, least = compute_once(limits)
    i, j = np.triu_indices(len(nx), 1)
    det = nx[i] * ny[j] - ny[i] * nx[j]
    det = jnp.where(jnp.abs(det) < 1e-6, 1e-6, det)
    short, half = least - nx * x - ny * y, jnp.sqrt(jnp.maximum(top**2 - least**2, 0))
    candidates = [
        (jnp.reshape(x, 1), jnp.reshape(y, 1)),
        (x + short * nx, y + short * ny),
        ((least[i] * ny[j] - least[j] * ny[i]) / det, (least[j] * nx[i] - least[i] * nx[j]) / det),
        *((least * nx - side * ny, least * ny + side * nx) for side in (half, -half)),
        (top * _FALLBACKS.real.astype("f"), top * _FALLBACKS.imag.astype("f")),
    ]
    vx, vy = compute_once([jnp.concatenate(each) for each in zip(*candidates, strict=True)])
    broken = jnp.reshape(weights, (-1, 1)) * (least[:, None] - nx[:, None] * vx - ny[:, None] * vy)
    cost = jnp.hypot(vx - x, vy - y) + 1e3 * jnp.maximum(broken.max(0) - 1e-4, 0)
    best = jnp.argmin(jnp.where(jnp.hypot(vx, vy) <= 1.0001 * top, cost, jnp.inf))
    return vx[best], vy[best]


def _movers(state: Any, radius: float) -> Movers:
    """Return all moving obstacles, robots first. A forklift is two discs that cover its halves."""
    robots, people, trucks = robots_in(state), state.pedestrians, state.forklifts
    (sin, cos), speed = sincos(robots.heading), drive.speed(robots)
    share = jnp.where(getattr(state, "in_service", True), 0.5, 1.0)
    groups = [Movers(robots.x, robots.y, speed * cos, speed * sin, radius, share)]
    groups.append(Movers(people.x, people.y, people.vx, people.vy, PEDESTRIAN_RADIUS, 1.0))
    sin, cos = sincos(trucks.heading)
    cover = np.hypot(FORKLIFT_HALF_LENGTH / 2, FORKLIFT_HALF_WIDTH)
    for ahead in (FORKLIFT_HALF_LENGTH / 2, -FORKLIFT_HALF_LENGTH / 2):
        x, y = trucks.x + ahead * cos, trucks.y + ahead * sin
        groups.append(Movers(x, y, trucks.speed * cos, trucks.speed * sin, cover, 1.0))
    full = [[jnp.full(group.x.size, x, jnp.float32) for x in group] for group in groups]
    return Movers(*map(jnp.concatenate, zip(*full, strict=True)))


def _from_fixtures(robot: RobotState, floor: Floor, radius: float, horizon: float) -> HalfPlanes:
    """Return a half-plane for each sector, which avoids its nearest static obstacle."""
    angles = np.linspace(0, 2 * np.pi, _RAYS, endpoint=False, dtype=np.float32)
    ray = Ray(robot.x, robot.y, jnp.cos(angles), jnp.sin(angles))
    structure = floor.barred or floor.structure
    ranges = cast_all(floor.pallets, ray, structure.cast(ray, _SIGHT))
    ranges = compute_once(jnp.minimum(ranges, _SIGHT)).reshape(_SECTORS, -1)
    sin, cos = sincos((ranges.argmin(1) + np.arange(0, _RAYS, _RAYS // _SECTORS)) * angles[1])
    return HalfPlanes(-cos, -sin, (radius - ranges.min(1)) / horizon)
