"""The acrobot (Sutton, 1996), with Gymnasium's constants and its single Runge-Kutta step."""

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

Motion = tuple[Array, ...]  # both angles and then both speeds, or their time derivatives


class AcrobotState(ArrayLikeState):
    """The state of `Acrobot`, as float32 scalars.

    Attributes:
        velocity_2: the angular velocity of the second joint, in rad/s.
    """

    # the upper link's angle, in radians counter-clockwise from hanging straight down, in [-pi, pi]
    joint_angle1: Array
    # the lower link's angle relative to the upper link, in radians, in [-pi, pi]
    joint_angle2: Array
    velocity_1: Array  # the angular velocity of the first joint, in rad/s
    velocity_2: Array

    vector_fields = "joint_angle1", "joint_angle2", "velocity_1", "velocity_2"


class AcrobotParams(EnvParams):
    """The physical constants, the goal and the time limit of `Acrobot`."""

    max_steps_in_episode: int = 500
    dt: float = 0.2  # the duration of a step, in seconds
    gravity: float = 9.8  # the gravitational acceleration, in m/s^2
    torque: float = 1.0  # the magnitude of the torque that actions 0 and 2 apply, in N m
    torque_noise_max: float = 0.0  # the half-width of uniform noise on the torque, in N m
    link_length_1: float = 1.0  # the length of the upper link, in m
    # the length of the lower link, in m; it affects only the tip's height, and not the dynamics
    link_length_2: float = 1.0
    link_mass_1: float = 1.0  # the mass of the upper link, in kg
    link_mass_2: float = 1.0  # the mass of the lower link, in kg
    # the distance from the first joint to the upper link's center of mass, in m
    link_com_pos_1: float = 0.5
    # the distance from the second joint to the lower link's center of mass, in m
    link_com_pos_2: float = 0.5
    link_moi: float = 1.0  # the moment of inertia of each link about its center of mass, in kg m^2
    max_vel_1: float = 4 * math.pi  # the first joint's speed limit, in rad/s
    max_vel_2: float = 9 * math.pi  # the second joint's speed limit, in rad/s
    goal_height: float = 1.0  # the height above the pivot that the tip must exceed, in m


@dataclasses.dataclass(frozen=True)
class Acrobot(Environment):
    """Swing the tip of a two-link pendulum above a height, with a torque at the elbow.

    The actions are negative torque (0), none (1) and positive torque (2). The reward is -1 for
    every step except the one that reaches the height. The observation is float32 [6]: the cosine
    and sine of each joint's angle, and then both angular velocities in rad/s.
    """

    @property
    def name(self) -> str:
        """The environment's id."""
        return "Acrobot-v1"

    @property
    def solved_score(self) -> float:
        return -100.0

    @property
    def outcomes(self) -> dict[str, str]:
        return {"success_rate": "success"}

    @property
    def default_params(self) -> AcrobotParams:
        return AcrobotParams()

    def check_params(self, params: AcrobotParams) -> None:
        super().check_params(params)
        for name in ("dt", "link_length_1", "link_length_2", "link_moi"):
            check_number(name, getattr(params, name), 0, above=True)
        for name in ("link_mass_1", "link_mass_2", "torque_noise_max"):
            check_number(name, getattr(params, name), 0)
        for name in ("max_vel_1", "max_vel_2"):
            check_number(name, getattr(params, name), 0.1)  # the highest initial speed

    def step_seconds(self, params: Any) -> float:
        return params.dt

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(3)

    def observation_space(self, params: AcrobotParams) -> spaces.Box:
        high = jnp.array([1, 1, 1, 1, params.max_vel_1, params.max_vel_2], jnp.float32)
        return spaces.Box(-high, high, (6,))

    def reward_range(self, params: Any) -> tuple[float, float]:
        return -1.0, 0.0

    def initial_state(self, key: Array, params: AcrobotParams) -> AcrobotState:
        return AcrobotState(jnp.int32(0), *random.uniforms(key, 4, -0.1, 0.1))

    def transition(
        self, key: Array, state: AcrobotState, action: Array, params: AcrobotParams
    ) -> StepResult:
        (noise,) = random.uniforms(key, 1, -1, 1)
        torque = (action - 1) * params.torque + noise * params.torque_noise_max
        start = state.joint_angle1, state.joint_angle2, state.velocity_1, state.velocity_2
        angle1, angle2, speed1, speed2 = _runge_kutta(start, torque, params)
        state = state.replace(
            joint_angle1=wrap_angle(angle1),
            joint_angle2=wrap_angle(angle2),
            velocity_1=jnp.clip(speed1, -params.max_vel_1, params.max_vel_1),
            velocity_2=jnp.clip(speed2, -params.max_vel_2, params.max_vel_2),
        )
        up = self.is_terminated(state, params)
        return state, jnp.where(up, 0.0, -1.0), up, {"success": up}

    def is_terminated(self, state: AcrobotState, params: AcrobotParams) -> Array:
        """Return a scalar bool: whether the tip in `state` is above the goal height of `params`."""
        _, upper = sincos(state.joint_angle1)
        _, lower = sincos(state.joint_angle1 + state.joint_angle2)
        return -params.link_length_1 * upper - params.link_length_2 * lower > params.goal_height

    def get_obs(self, state: AcrobotState, params: Any = None, key: Array | None = None) -> Array:
        (sin1, cos1), (sin2, cos2) = sincos(state.joint_angle1), sincos(state.joint_angle2)
        return jnp.stack([cos1, sin1, cos2, sin2, state.velocity_1, state.velocity_2])


def _runge_kutta(start: Motion, torque: Array, params: AcrobotParams) -> Motion:
    """One step of the classical fourth-order method."""

    def after(seconds: Any, rates: Motion) -> Motion:
        return tuple(x + seconds * rate for x, rate in zip(start, rates, strict=True))

    stages = [_rates(start, torque, params)]
    for share in (0.5, 0.5, 1.0):
        stages.append(_rates(after(share * params.dt, stages[-1]), torque, params))
    total = tuple(a + 2 * b + 2 * c + d for a, b, c, d in zip(*stages, strict=True))
    return after(params.dt / 6, total)


def _rates(motion: Motion, torque: Array, params: AcrobotParams) -> Motion:
    """The two-link arm's equations, M(angles) accelerations = forces, solved by Cramer's rule."""
    angle1, angle2, speed1, speed2 = motion
    m1, m2, length = params.link_mass_1, params.link_mass_2, params.link_length_1
    centre1, centre2 = params.link_com_pos_1, params.link_com_pos_2
    (sin1, _), (sin2, cos2), (sin12, _) = sincos(angle1), sincos(angle2), sincos(angle1 + angle2)

    coupling = m2 * length * centre2
    m22 = m2 * centre2**2 + params.link_moi
    m12 = m22 + coupling * cos2
    m11 = (m1 * centre1**2 + m2 * length**2 + params.link_moi + m22) + 2 * coupling * cos2

    weight2 = m2 * centre2 * params.gravity * sin12
    weight1 = (m1 * centre1 + m2 * length) * params.gravity * sin1 + weight2
    force1 = coupling * sin2 * speed2 * (speed2 + 2 * speed1) - weight1
    force2 = torque - coupling * sin2 * speed1**2 - weight2
    determinant = m11 * m22 - m12**2
    acceleration1 = (m22 * force1 - m12 * force2) / determinant
    acceleration2 = (m11 * force2 - m12 * force1) / determinant
    return speed1, speed2, acceleration1, acceleration2
