"""The non-affine discrete-time system of Zhang, Zhao and Liu (Neurocomputing 387, 2020)."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core import spaces
from jaxwh.core.environment import Environment, EnvParams, EnvState, StepResult
from jaxwh.core.errors import check_array, check_number
from jaxwh.core.trig import sincos


class NonLinearState(EnvState):
    """The state of `NonLinear`.

    Attributes:
        x1: the first coordinate, a float32 scalar.
        x2: the second coordinate.
    """

    x1: Array
    x2: Array


class NonLinearParams(EnvParams):
    """The cost weights, the initial state and the limits of `NonLinear`."""

    max_steps_in_episode: int = 100
    # the [2, 2] weight matrix of the state's cost, which may be given as a nested list or as four
    # numbers
    Q: Any = ((1.0, 0.0), (0.0, 1.0))
    R: float = 1.0  # the weight of the action's cost
    start_x1: float = 0.2  # the first coordinate of the initial state
    start_x2: float = 0.7  # the second coordinate of the initial state
    state_limit: float = 10.0  # the magnitude to which each coordinate of the state is clipped

    def __post_init__(self) -> None:
        if isinstance(self.Q, list | tuple):
            matrix = jnp.asarray(self.Q, jnp.float32)
            object.__setattr__(self, "Q", matrix.reshape(2, 2) if matrix.shape == (4,) else matrix)


@dataclasses.dataclass(frozen=True)
class NonLinear(Environment):
    """Drive the state x = (x1, x2) to the origin, with an action u in [-1, 1] of shape (1,).

    The observation is x, and the dynamics and reward are:

        next x1 = (x1 + x2^2 + u) cos x2
        next x2 = 0.5 (x1^2 + x2 + u) sin x2
        reward = -(x'Qx + R u^2), on the state before the step

    Under a bad policy, the squared terms would make the state overflow within a few steps. Each
    coordinate is therefore clipped to `state_limit`. When that happens, `info["saturated"]` is set
    and the episode continues.
    """

    _supports_transition_gradients = True

    @property
    def name(self) -> str:
        """The environment's id."""
        return "NonLinear-v0"

    @property
    def solved_score(self) -> float:
        return -0.821  # 5% worse than the optimal cost of 0.782

    @property
    def default_params(self) -> NonLinearParams:
        return NonLinearParams()

    def check_params(self, params: NonLinearParams) -> None:
        super().check_params(params)
        check_array("Q", params.Q, (2, 2))
        # `sincos` is accurate only for angles up to 1,000.
        check_number("state_limit", params.state_limit, 0, 1000, above=True)

    def action_space(self, params: Any = None) -> spaces.Box:
        return spaces.Box(-1.0, 1.0, (1,))

    def observation_space(self, params: NonLinearParams) -> spaces.Box:
        return spaces.Box(-params.state_limit, params.state_limit, (2,))

    def reward_range(self, params: NonLinearParams) -> tuple[float, float]:
        """Return the lowest and the highest reward of a step under `params`.

        It assumes that the cost is never negative. The cost is largest at a corner of the state
        space.
        """
        return -float(np.abs(params.Q).sum() * params.state_limit**2 + params.R), 0.0

    def initial_state(self, key: Array, params: NonLinearParams) -> NonLinearState:
        return NonLinearState(jnp.int32(0), *_saturate(params.start_x1, params.start_x2, params))

    def transition(
        self, key: Array, state: NonLinearState, action: Array, params: NonLinearParams
    ) -> StepResult:
        x1, x2, u, q = state.x1, state.x2, action[0], params.Q
        cost = q[0, 0] * x1**2 + (q[0, 1] + q[1, 0]) * x1 * x2 + q[1, 1] * x2**2 + params.R * u**2
        sin, cos = sincos(x2)
        free1, free2 = (x1 + x2**2 + u) * cos, 0.5 * (x1**2 + x2 + u) * sin
        x1, x2 = _saturate(free1, free2, params)
        moved, saturated = state.replace(x1=x1, x2=x2), (x1 != free1) | (x2 != free2)
        return moved, -cost, self.is_terminated(moved, params), {"saturated": saturated}

    def is_terminated(self, state: NonLinearState, params: Any) -> Array:
        """Return False for any `state` and `params`, since only the time limit ends an episode."""
        return jnp.asarray(False)

    def get_obs(self, state: NonLinearState, params: Any = None, key: Array | None = None) -> Array:
        return jnp.stack([state.x1, state.x2])


def _saturate(x1: Any, x2: Any, params: NonLinearParams) -> tuple[Array, Array]:
    limit = params.state_limit
    return jnp.clip(x1, -limit, limit), jnp.clip(x2, -limit, limit)
