"""The pendulum swing-up, with Gymnasium's constants and semi-implicit Euler step."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core import random, spaces
from jaxwh.core.environment import Environment, EnvParams, StepResult
from jaxwh.core.errors import check_number
from jaxwh.core.trig import sincos, wrap_angle
from jaxwh.envs.classic.state import ArrayLikeState


class PendulumState(ArrayLikeState):
    """The state of `Pendulum`, as float32 scalars."""

    # the angle from upright, in radians counter-clockwise; it is wrapped to [-pi, pi] to preserve
    # float32 precision
    theta: Array
    theta_dot: Array  # the angular velocity, in rad/s
    last_u: Array  # the torque that was applied on the previous step, in N m

    vector_fields = "theta", "theta_dot"


class PendulumParams(EnvParams):
    """The physical constants and the time limit of `Pendulum`."""

    max_steps_in_episode: int = 200
    max_speed: float = 8.0  # the limit on the angular velocity, in rad/s
    max_torque: float = 2.0  # the limit on the torque, in N m
    dt: float = 0.05  # the duration of a step, in seconds
    g: float = 10.0  # the gravitational acceleration, in m/s^2
    m: float = 1.0  # the mass of the pendulum, in kg
    # the length of the pendulum, in m
    l: float = 1.0  # noqa: E741 (the name in Gymnasium and gymnax)


@dataclasses.dataclass(frozen=True)
class Pendulum(Environment):
    """Swing a pendulum upright and hold it there, with a torque in N m of shape (1,).

    The reward is -(theta^2 + 0.1 theta_dot^2 + 0.001 torque^2). The observation is float32 [3]: cos
    theta, sin theta, and theta_dot in rad/s.
    """

    _supports_transition_gradients = True

    @property
    def name(self) -> str:
        """The environment's id."""
        return "Pendulum-v1"

    @property
    def solved_score(self) -> float:
        return -200.0  # Gymnasium registers no reward threshold

    @property
    def default_params(self) -> PendulumParams:
        return PendulumParams()

    def check_params(self, params: PendulumParams) -> None:
        super().check_params(params)
        check_number("max_speed", params.max_speed, 1)  # the highest initial speed
        for name in ("max_torque", "dt", "m", "l"):
            check_number(name, getattr(params, name), 0, above=True)

    def step_seconds(self, params: Any) -> float:
        return params.dt

    def action_space(self, params: Any = None) -> spaces.Box:
        limit = (self.default_params if params is None else params).max_torque
        return spaces.Box(-limit, limit, (1,))

    def observation_space(self, params: PendulumParams) -> spaces.Box:
        high = jnp.array([1, 1, params.max_speed], jnp.float32)
        return spaces.Box(-high, high, (3,))

    def reward_range(self, params: PendulumParams) -> tuple[float, float]:
        return -_cost(math.pi, params.max_speed, params.max_torque), 0.0

    def initial_state(self, key: Array, params: PendulumParams) -> PendulumState:
        turn, theta_dot = random.uniforms(key, 2, -1, 1)
        return PendulumState(jnp.int32(0), math.pi * turn, theta_dot, jnp.float32(0))

    def transition(
        self, key: Array, state: PendulumState, action: Array, params: PendulumParams
    ) -> StepResult:
        torque, (sin, _) = action[0], sincos(state.theta)
        acceleration = 1.5 * params.g / params.l * sin + 3 / (params.m * params.l**2) * torque
        speed = state.theta_dot + acceleration * params.dt
        speed = jnp.clip(speed, -params.max_speed, params.max_speed)
        theta = wrap_angle(state.theta + speed * params.dt)
        reward = -_cost(wrap_angle(state.theta), state.theta_dot, torque)
        moved = state.replace(theta=theta, theta_dot=speed, last_u=torque)
        return moved, reward, self.is_terminated(moved, params), {}

    def is_terminated(self, state: PendulumState, params: Any) -> Array:
        """Return False for any `state` and `params`, since only the time limit ends an episode."""
        return jnp.asarray(False)

    def get_obs(self, state: PendulumState, params: Any = None, key: Array | None = None) -> Array:
        sin, cos = sincos(state.theta)
        return jnp.stack([cos, sin, state.theta_dot])


def _cost(theta: Any, theta_dot: Any, torque: Any) -> Any:
    return theta**2 + 0.1 * theta_dot**2 + 0.001 * torque**2
