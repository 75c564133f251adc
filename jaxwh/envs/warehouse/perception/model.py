"""A robot as a few numbers that may be traced, so that one compiled program serves any robot."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.envs.warehouse.geometry import Scalar, greater, lesser
from jaxwh.envs.warehouse.sensors import Lidar
from jaxwh.envs.warehouse.types import WarehouseParams
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.chassis import Chassis

GRIP = 4.0  # m/s^2: the highest deceleration to rely on, whatever the motors allow

Pair = tuple[Scalar, Scalar]


class RobotModel(NamedTuple):
    """A robot's limits, its lidar, and a rounded rectangle that encloses its footprint.

    Lengths are in metres from the point that the robot turns about. The other units are those of
    `Robot`.
    """

    front: Scalar
    back: Scalar  # positive
    half_width: Scalar
    corner: Scalar  # the corners' radius: 0 for a rectangle, and `half_width` for a disc
    top_speed: Scalar
    reverse_speed: Scalar
    top_turn_rate: Scalar
    acceleration: Scalar
    turn_acceleration: Scalar
    half_track: Scalar  # half the wheel track if the limits apply to each wheel, and otherwise 0
    lidar_x: Scalar
    lidar_y: Scalar
    lidar_range: Scalar

    @classmethod
    def of(cls, chassis: Chassis, lidar: Lidar, params: WarehouseParams) -> "RobotModel":
        """Describe the robot of an env that has this `chassis`, `lidar` and `params`."""
        half_track = 0.0 if chassis.takes_cmd_vel else params.wheel_track / 2
        turn_rate = params.top_turn_rate if chassis.takes_cmd_vel else params.top_speed / half_track
        speeds = params.top_speed, params.reverse_speed, turn_rate
        rates = drive.accelerations(chassis, params)
        mount = lidar.x, lidar.y, params.lidar_range
        return cls(*_rounded_box(chassis), *speeds, *rates, half_track, *mount)

    @property
    def radius(self) -> Array:
        """The radius of the robot's turning circle."""
        along, across = greater(self.front, self.back) - self.corner, self.half_width - self.corner
        return jnp.sqrt(along * along + across * across) + self.corner

    def core_square(self, x: Scalar, y: Scalar) -> Array:
        """Return the square of `gap(x, y) + corner`, which needs no square root."""
        along = greater(greater(x - self.front, -self.back - x) + self.corner, 0.0)
        across = greater(jnp.abs(y) - (self.half_width - self.corner), 0.0)
        return along * along + across * across

    def gap(self, x: Scalar, y: Scalar) -> Array:
        """Return the distance from the outline to points in the robot's frame; at most 0 inside."""
        return jnp.sqrt(self.core_square(x, y)) - self.corner

    def ramp(self, start: Pair, aim: Pair, seconds: Scalar) -> tuple[Pair, Pair]:
        """Accelerate from one velocity towards another, as fast as the limits allow.

        Args:
            start: the forward speed in m/s and the turn rate in rad/s.
            aim: the commanded speed and turn rate.
            seconds: how long the command is held.

        Returns:
            The velocity reached, and the metres travelled and the radians turned on the way.
        """
        reached, covered = [], []
        for now, wanted, rate in zip(*map(self._limited, (start, aim)), self._rates, strict=True):
            change = greater(lesser(wanted - now, rate * seconds), -rate * seconds)
            reached.append(now + change)
            covered.append((now + change) * seconds - change * jnp.abs(change) * (0.5 / rate))
        return self._as_velocity(*reached), self._as_velocity(*covered)

    def braking_seconds(self, velocity: Pair) -> Array:
        """Return the time needed to stop from `velocity`, a forward speed and a turn rate."""
        pairs = zip(self._limited(velocity), self._rates, strict=True)
        return greater(*(jnp.abs(speed) / rate for speed, rate in pairs))

    @property
    def _rates(self) -> Pair:
        second = jnp.where(self.half_track > 0, self.acceleration, self.turn_acceleration)
        return self.acceleration, second

    def _limited(self, velocity: Pair) -> Pair:
        """Return the two acceleration-limited speeds: the wheel speeds, or `velocity` itself."""
        forward, turn = velocity
        rim = turn * self.half_track
        return forward - rim, jnp.where(self.half_track > 0, forward + rim, turn)

    def _as_velocity(self, first: Scalar, second: Scalar) -> Pair:
        wheels, per_track = self.half_track > 0, 0.5 / greater(self.half_track, 1e-3)
        forward = jnp.where(wheels, (first + second) / 2, first)
        return forward, jnp.where(wheels, (second - first) * per_track, second)


def _rounded_box(chassis: Chassis) -> tuple[float, float, float, float]:
    """The bounding box that is symmetric left to right, with the roundest corners that fit."""
    if chassis.is_disc:
        return chassis.radius, chassis.radius, chassis.radius, chassis.radius
    x, y = np.array(chassis.outline).T
    front, back, half_width = x.max(), -x.min(), abs(y).max()
    # A vertex at distances a and b from two sides lies on a corner of radius a + b + sqrt(2ab).
    a, b = np.minimum(front - x, back + x), half_width - abs(y)
    corner = min((a + b + math.sqrt(2) * np.sqrt(a * b)).min(), half_width, (front + back) / 2)
    return float(front), float(back), float(half_width), float(corner)
