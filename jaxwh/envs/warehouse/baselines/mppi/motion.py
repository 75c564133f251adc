"""The robot's limits on velocity and acceleration, as the controller models them."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.envs.warehouse.geometry import Scalar, greater, lesser
from jaxwh.envs.warehouse.types import WarehouseParams
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.chassis import Chassis


@dataclasses.dataclass(frozen=True, eq=False)
class Motion:
    """A differential drive. `speed` is in m/s ahead, and `turn` in rad/s to the left."""

    chassis: Chassis
    params: WarehouseParams
    dt: float  # the length of a step, in s

    @property
    def braking(self) -> Scalar:
        """The robot's deceleration, in m/s^2."""
        return drive.accelerations(self.chassis, self.params)[0]

    def stopping_within(self, seconds: Scalar) -> "Motion":
        """Return the same drive, limited to the speed from which it can stop in `seconds`."""
        top = lesser(self.params.top_speed, self.braking * seconds)
        return dataclasses.replace(self, params=self.params.replace(top_speed=top))

    def changes(self, speed: Array, turn: Array) -> tuple[Array, Array]:
        """Clip changes of the speed and the turn rate to what is possible in one step."""
        linear, angular = drive.accelerations(self.chassis, self.params)
        return _within(speed, linear * self.dt), _within(turn, angular * self.dt)

    def excess(self, speed: Array, turn: Array) -> Array:
        """Return the excess over the speed limits in m/s. With wheel actions, each wheel counts."""
        fastest = speed if self.chassis.takes_cmd_vel else self._at_wheel(speed, turn)
        backwards = -speed - self.params.reverse_speed
        return greater(greater(fastest - self.params.top_speed, backwards), 0.0)

    def feasible(self, controls: Array, now: Array) -> Array:
        """Limit `controls` [2, steps] to what the robot can do from the velocity `now` [2]."""
        params, (speed, turn) = self.params, controls
        speed = jnp.clip(speed, -params.reverse_speed, params.top_speed)
        if self.chassis.takes_cmd_vel:
            wanted = jnp.stack([speed, _within(turn, params.top_turn_rate)], 1)
        else:
            wanted = self._shared(speed, turn, params.top_speed).T

        def step(now: Array, wanted: Array) -> tuple[Array, Array]:
            speed, turn = self.changes(wanted[0] - now[0], wanted[1] - now[1])
            if self.chassis.takes_cmd_vel:
                now += jnp.stack([speed, turn])
            else:
                now += self._shared(speed, turn, params.wheel_acceleration * self.dt)
            return now, now

        return jax.lax.scan(step, now, wanted)[1].T

    def _at_wheel(self, speed: Array, turn: Array) -> Array:
        return drive.wheel_speeds(jnp.abs(speed), jnp.abs(turn), self.params)[1]

    def _shared(self, speed: Array, turn: Array, limit: Scalar) -> Array:
        """Scale `speed` and `turn` down by one factor, so that neither wheel exceeds `limit`."""
        scale = limit / greater(self._at_wheel(speed, turn), greater(limit, 1e-9))
        return jnp.stack([speed * scale, turn * scale])


def _within(value: Array, limit: Scalar) -> Array:
    return lesser(greater(value, -limit), limit)
