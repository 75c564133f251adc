"""What the baselines share: steering towards a heading, and predicting the resulting path."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.trig import sincos, wrap_angle
from jaxwh.envs.warehouse.geometry import Scalar, lesser
from jaxwh.envs.warehouse.types import (
    FleetState,
    Forklifts,
    Pedestrians,
    RobotState,
    WarehouseParams,
    WarehouseState,
)
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.chassis import Chassis

_STEERING = 0.5  # each wheel's offset from the mean, as a fraction of top speed per rad of error
_FULL_STOP = math.radians(60)  # with a larger heading error, the robot turns on the spot


class Paths(NamedTuple):
    """Predicted paths. Each field except `seconds` is [times, manoeuvres]."""

    seconds: np.ndarray  # [times, 1] from now
    x: Array
    y: Array
    speed: Array  # m/s


@dataclasses.dataclass(frozen=True)
class Steering:
    """A controller that drives one robot model towards a heading."""

    chassis: Chassis
    params: WarehouseParams

    @classmethod
    def of(cls, env: Any, params: WarehouseParams | None) -> "Steering":
        return cls(env.unwrapped.chassis, env.default_params if params is None else params)

    def action(self, error: Array, pace: Scalar = 1.0) -> Array:
        """Return actions [2, ...] that turn through `error` rad at up to `pace` x top speed."""
        params, turn = self.params, jnp.clip(error, -1, 1)
        forward = pace * jnp.maximum(1 - jnp.abs(error) / _FULL_STOP, 0)
        if not self.chassis.takes_cmd_vel:
            return jnp.stack([forward - _STEERING * turn, forward + _STEERING * turn])
        # Limit the turn rate so that the robot can stop turning within a radian.
        rate = lesser(params.top_turn_rate, jnp.sqrt(params.turn_acceleration))
        return jnp.stack([forward * params.top_speed, turn * rate])

    def foresee(self, robot: RobotState, aim: Array, pace: Scalar, times: int, dt: float) -> Paths:
        """Predict the path under `action` for each heading in `aim`, within the robot's limits."""
        params = self.params

        def step(now: RobotState, _: None) -> tuple[RobotState, tuple[Array, ...]]:
            # Steer by the heading half a step ahead, because steps this long would otherwise
            # overshoot.
            speeds = now.left_speed, now.right_speed
            spin = (now.right_speed - now.left_speed) / params.wheel_track
            action = self.action(wrap_angle(aim - now.heading - spin * dt / 2), pace)
            action = action if self.chassis.takes_cmd_vel else lesser(action, 1.0)
            left, right = drive.accelerated(speeds, action, dt, self.chassis, params)
            speed = (left + right + now.left_speed + now.right_speed) / 4
            turn = (spin + (right - left) / params.wheel_track) * dt / 2
            sin, cos = sincos(now.heading + turn / 2)
            x, y = now.x + speed * dt * cos, now.y + speed * dt * sin
            return RobotState(x, y, now.heading + turn, left, right), (x, y, speed)

        start = jax.tree.map(lambda x: jnp.full(aim.shape, x, jnp.float32), robot)
        seconds = dt * np.arange(1, times + 1, dtype=np.float32)[:, None]
        return Paths(seconds, *jax.lax.scan(step, start, length=times)[1])


def read_state(obs: dict[str, Any], reader: str) -> Any:
    """Rebuild the unwrapped env's state from an observation of `WithState`."""
    if "state" not in obs:
        raise ValueError(f"the {reader} needs the state: use jaxwh.wrappers.WithState(env)")
    fields = obs["state"]
    while "env_state" in fields:
        fields = fields["env_state"]
    kind, robots = (FleetState, "robots") if "robots" in fields else (WarehouseState, "robot")
    parts = {robots: RobotState, "pedestrians": Pedestrians, "forklifts": Forklifts}

    def own(kind: Any, fields: dict[str, Any]) -> dict[str, Any]:  # drops a subclass's fields
        return {field.name: fields[field.name] for field in dataclasses.fields(kind)}

    read = {name: part(**own(part, fields[name])) for name, part in parts.items()}
    return kind(**own(kind, fields) | read)


def robots_in(state: FleetState | WarehouseState) -> RobotState:
    """Return the robots' states. The fields are [robots] in a fleet, and otherwise scalars."""
    return state.robots if isinstance(state, FleetState) else state.robot
