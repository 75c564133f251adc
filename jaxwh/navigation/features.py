"""The navigator's input features: the scan, relative to the robot's size and speed."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once, in_own_kernel
from jaxwh.core.trig import arctan2
from jaxwh.envs.warehouse.geometry import Disc, Ray, greater, into_frame, lesser
from jaxwh.envs.warehouse.perception.model import GRIP, Pair, RobotModel
from jaxwh.envs.warehouse.perception.scan import BEAMS, least_over_beams

SIZE = 196


def _directions(*degrees: float) -> np.ndarray:
    return np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], np.float32)


def _mirrored(*values: float) -> list[float]:
    return [*values, *(-x for x in values)]


# The directions in which free distance is measured, relative to the heading and to the goal.
_FROM_HEADING = _directions(*_mirrored(2.5, 7.5, 13, 19, 26, 34, 43, 54, 67, 85, 115, 160))
_FROM_GOAL = _directions(*_mirrored(3, 9, 16, 25, 36, 50, 68, 90))
_OPEN = 4.0  # m; longer free distances are capped at this
# The nearby poses whose clearance is measured, as the length of an arc and the angle turned on it.
_ARCS = [(0, x) for x in _mirrored(0.25, 0.6, 1.2)] + [(-0.25, x) for x in (0, *_mirrored(0.4))]
_ARCS += [(0.22, x) for x in (0, *_mirrored(0.15, 0.4, 0.8))]
_ARCS += [(0.5, x) for x in (0, *_mirrored(0.2, 0.5, 1))] + [(0, 0)]
_LENGTH, _TURN = np.array(_ARCS, np.float32).T
_CHORD = (_LENGTH * np.sinc(_TURN / (2 * np.pi))).astype(np.float32)
# The velocities at which the velocity obstacles are sampled, as fractions of the top speed. The
# first is replaced by the present velocity, and the last five are relative to the goal's bearing.
_VELOCITIES = np.hstack(
    [
        _directions(0, 0, 0) * (0, 0, -0.3),
        _directions(0, *_mirrored(15, 30, 50, 75, 105, 145)),
        _directions(0, *_mirrored(20, 45, 70, 100, 140)) * 0.5,
        _directions(0, 0, 0, 25, -25) * (0.3, 0.6, 1, 0.9, 0.9),
    ]
).astype(np.float32)
_COLUMN = np.arange(_VELOCITIES.shape[1])
_SOONEST, _HORIZON = 0.3, 3.0  # s
_NEAR_MISS = 0.5  # m
_FOURS = np.eye(BEAMS // 4, dtype=np.float32).repeat(4, 0)  # sums over groups of four beams


class Returns(NamedTuple):
    """The lidar return in each sector, in the robot's frame. Each field is [64]."""

    x: Array  # m
    y: Array
    vx: Array  # m/s over the ground
    vy: Array


def features(
    returns: Returns, goal: Pair, velocity: Pair, model: RobotModel, own: list[Array]
) -> Array:
    """Compute the network's input.

    Args:
        returns: the position and velocity of each lidar return.
        goal: the waypoint, in metres ahead and to the left.
        velocity: the robot's forward speed in m/s and turn rate in rad/s.
        model: the robot, with the limits that the navigator keeps to.
        own: further scalars, which are included unchanged.

    Returns:
        float32 [SIZE].
    """
    distance = jnp.sqrt(goal[0] ** 2 + goal[1] ** 2 + 1e-8)
    cos, sin = compute_once((goal[0] / distance, goal[1] / distance))
    (speed, turn), braking = velocity, lesser(model.acceleration, GRIP)
    scalars = [cos, sin, arctan2(sin, cos), lesser(distance, 1.3), *own]
    scalars += [speed, turn, speed / model.top_speed, turn / model.top_turn_rate]
    scalars += [speed * jnp.abs(speed) / braking, turn * jnp.abs(turn) / model.turn_acceleration]
    scalars += [*model[:7], 1 / braking, 1 / model.turn_acceleration, model.half_track > 0]

    gaps = in_own_kernel(1 / (0.2 + greater(model.gap(returns.x, returns.y), 0.0)))
    parts = [
        jnp.stack(compute_once([jnp.asarray(x, jnp.float32) for x in scalars])),
        greater(gaps[::2], gaps[1::2]),
        _free_distances(returns, cos, sin, model),
        _nearby_clearances(returns, model),
        *_motion(returns, gaps, (cos, sin), speed, model),
    ]
    return jnp.concatenate([in_own_kernel(part) for part in parts])


def _free_distances(returns: Returns, cos: Array, sin: Array, model: RobotModel) -> Array:
    """[40]: the square root of how far a body of the robot's width could go in each direction."""
    turned = into_frame(_FROM_GOAL[0], _FROM_GOAL[1], cos, -sin)
    dx, dy = (in_own_kernel(jnp.concatenate(x)) for x in zip(_FROM_HEADING, turned, strict=True))
    x, y = returns[:2]
    # A return that is already too near blocks only the directions that approach it.
    room = in_own_kernel(lesser(jnp.sqrt(x * x + y * y) - 0.005, model.half_width + 0.04))
    free = least_over_beams(Disc(x[:, None], y[:, None], room[:, None]).cast(Ray(0.0, 0.0, dx, dy)))  # type: ignore[arg-type]
    return jnp.sqrt(lesser(greater(free + model.half_width - model.front, 0.0), _OPEN))


def _nearby_clearances(returns: Returns, model: RobotModel) -> Array:
    """[24]: how near an obstacle is at fixed nearby poses, from 0 (far) to 1 (touching).

    These features matter in tight places.
    """
    x, y = _CHORD * np.cos(_TURN / 2), _CHORD * np.sin(_TURN / 2)
    offsets = returns.x[:, None] - x, returns.y[:, None] - y
    squares = model.core_square(*into_frame(*offsets, np.cos(_TURN), np.sin(_TURN)))
    return 0.15 / (0.15 + greater(jnp.sqrt(least_over_beams(squares)) - model.corner, 0.0))


def _motion(
    returns: Returns, nearness: Array, goal: Pair, speed: Array, model: RobotModel
) -> list[Array]:
    """The velocity obstacles [32], the flow along x [16] and y [16], and the worst threat [6].

    A velocity obstacle (Fiorini and Shiller, 1998) is the set of the robot's velocities that lead
    to contact with a moving object. Here it is graded by how near and how soon the approach is.
    """
    x, y, vx, vy = returns
    turned = into_frame(_VELOCITIES[0], _VELOCITIES[1], goal[0], -goal[1])
    pairs = zip(turned, _VELOCITIES, strict=True)
    ux, uy = (model.top_speed * jnp.where(len(_COLUMN) - 5 <= _COLUMN, *pair) for pair in pairs)
    ux, uy = compute_once((jnp.where(_COLUMN == 0, speed, ux), uy))
    moving = in_own_kernel(lesser(greater((jnp.sqrt(vx * vx + vy * vy) - 0.15) / 0.35, 0.0), 1.0))
    per_square = compute_once(1 / ((model.half_width + model.radius) / 2 + _NEAR_MISS) ** 2)

    def approach(x: Array, y: Array, vx: Array, vy: Array) -> tuple[Array, Array]:
        """The risk from 0 to 1, and the seconds until the nearest approach."""
        seconds = -(x * vx + y * vy) / (vx * vx + vy * vy + 1e-3)
        seconds = lesser(greater(seconds, _SOONEST), _HORIZON)
        square = (x + seconds * vx) ** 2 + (y + seconds * vy) ** 2
        return greater(1 - square * per_square, 0.0) * (1 - seconds / (1.2 * _HORIZON)), seconds

    risks, _ = approach(x[:, None], y[:, None], vx[:, None] - ux, vy[:, None] - uy)
    obstacles = -least_over_beams(-moving[:, None] * risks)
    flows = [(part * moving * jnp.sqrt(nearness)) @ _FOURS for part in (vx, vy)]

    risk, seconds = compute_once(approach(x, y, vx - speed, vy))
    across = (x * vy - y * (vx - speed)) / jnp.sqrt((vx - speed) ** 2 + vy**2 + 1e-2)
    weight = in_own_kernel((risk * moving) ** 3)
    facts = [in_own_kernel(weight * part) for part in (x, y, vx, vy, seconds, across)]
    totals = jnp.stack([*facts, weight]) @ np.ones(BEAMS, np.float32)
    return [obstacles, *flows, totals[:-1] / (totals[-1] + 0.02)]
