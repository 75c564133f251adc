"""CartPole (Barto, Sutton and Anderson, 1983), with Gymnasium's constants and Euler step."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core import random, spaces
from jaxwh.core.environment import Environment, EnvParams, StepResult
from jaxwh.core.errors import check_number
from jaxwh.core.fusion import in_one_kernel
from jaxwh.core.trig import sincos
from jaxwh.envs.classic.state import ArrayLikeState


class CartPoleState(ArrayLikeState):
    """The state of `CartPole`, as float32 scalars."""

    x: Array  # the cart's position, in m to the right of the centre
    x_dot: Array  # the cart's velocity, in m/s
    theta: Array  # the pole's angle from upright, in radians, positive towards +x
    theta_dot: Array  # the pole's angular velocity, in rad/s

    vector_fields = "x", "x_dot", "theta", "theta_dot"


class CartPoleParams(EnvParams):
    """The physical constants, the termination thresholds and the time limit of `CartPole`."""

    max_steps_in_episode: int = 500
    gravity: float = 9.8  # the gravitational acceleration, in m/s^2
    masscart: float = 1.0  # the mass of the cart, in kg
    masspole: float = 0.1  # the mass of the pole, in kg
    length: float = 0.5  # half the length of the pole, in m
    force_mag: float = 10.0  # the force of a push, in N
    tau: float = 0.02  # the duration of a step, in seconds
    # the pole's angle from upright, in radians, beyond which an episode terminates
    theta_threshold_radians: float = math.radians(12)
    # the cart's distance from the center, in m, beyond which an episode terminates
    x_threshold: float = 2.4


@dataclasses.dataclass(frozen=True)
class CartPole(Environment):
    """Balance a pole on a cart, by pushing the cart left (0) or right (1).

    The reward is 1 for every step. The observation is float32 [4]: the cart's position (m) and
    velocity (m/s), and the pole's angle (rad) and angular velocity (rad/s).
    """

    # whether the reward is -1 on termination and 0 otherwise, instead of 1 for every step
    sutton_barto_reward: bool = dataclasses.field(default=False, kw_only=True)

    _steps_in_one_kernel = True

    @property
    def name(self) -> str:
        """The environment's id."""
        return "CartPole-v1"

    @property
    def solved_score(self) -> float | None:
        return None if self.sutton_barto_reward else 475.0

    @property
    def default_params(self) -> CartPoleParams:
        return CartPoleParams()

    def check_params(self, params: CartPoleParams) -> None:
        super().check_params(params)
        for name in ("masscart", "length", "tau", "theta_threshold_radians", "x_threshold"):
            check_number(name, getattr(params, name), 0, above=True)
        check_number("masspole", params.masspole, 0)

    def step_seconds(self, params: Any) -> float:
        return params.tau

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(2)

    def observation_space(self, params: CartPoleParams) -> spaces.Box:
        limits = [2 * params.x_threshold, math.inf, 2 * params.theta_threshold_radians, math.inf]
        high = jnp.array(limits, jnp.float32)
        return spaces.Box(-high, high, (4,))

    def reward_range(self, params: Any) -> tuple[float, float]:
        return (-1.0, 0.0) if self.sutton_barto_reward else (1.0, 1.0)

    def initial_state(self, key: Array, params: CartPoleParams) -> CartPoleState:
        return CartPoleState(jnp.int32(0), *random.uniforms(key, 4, -0.05, 0.05))

    def transition(
        self, key: Array, state: CartPoleState, action: Array, params: CartPoleParams
    ) -> StepResult:
        force = jnp.where(action == 1, params.force_mag, -params.force_mag)
        sin, cos = in_one_kernel(sincos(state.theta))  # so that three kernels share the result
        mass = params.masscart + params.masspole
        moment = params.masspole * params.length
        push = (force + moment * state.theta_dot**2 * sin) / mass
        theta_acc = (params.gravity * sin - cos * push) / (
            params.length * (4 / 3 - params.masspole * cos**2 / mass)
        )
        x_acc = push - moment * theta_acc * cos / mass
        state = state.replace(
            x=state.x + params.tau * state.x_dot,
            x_dot=state.x_dot + params.tau * x_acc,
            theta=state.theta + params.tau * state.theta_dot,
            theta_dot=state.theta_dot + params.tau * theta_acc,
        )
        fallen = self.is_terminated(state, params)
        reward = jnp.where(fallen, -1.0, 0.0) if self.sutton_barto_reward else jnp.float32(1)
        return state, reward, fallen, {}

    def is_terminated(self, state: CartPoleState, params: CartPoleParams) -> Array:
        """Return a scalar bool: whether `state` is beyond a threshold in `params`."""
        off_track = jnp.abs(state.x) > params.x_threshold
        return off_track | (jnp.abs(state.theta) > params.theta_threshold_radians)

    def get_obs(self, state: CartPoleState, params: Any = None, key: Array | None = None) -> Array:
        return jnp.stack([state.x, state.x_dot, state.theta, state.theta_dot])


@dataclasses.dataclass(frozen=True)
class CartPoleV0(CartPole):
    """`CartPole` with a time limit of 200 steps instead of 500."""

    @property
    def name(self) -> str:
        """The environment's id."""
        return "CartPole-v0"

    @property
    def solved_score(self) -> float | None:
        return None if self.sutton_barto_reward else 195.0

    @property
    def default_params(self) -> CartPoleParams:
        return CartPoleParams(max_steps_in_episode=200)
