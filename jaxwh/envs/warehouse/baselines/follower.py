"""The route follower: what the task costs a robot that ignores traffic."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxwh.core.trig import wrap_angle
from jaxwh.envs.warehouse.baselines.driving import read_state, steer


def route_follower(env: Any) -> Any:
    """A policy that drives the shortest route blind to traffic, at full speed but in a squeeze.

    It needs the robot's pose, so run it in `jaxwh.wrappers.WithState(env)`.
    """
    floors = env.unwrapped.floors

    def policy(key: Array, obs: dict[str, Any]) -> Array:
        state = read_state(obs, "route follower")
        bearing, pace = floors.at(state.layout).guide(state.dock, state.robot.x, state.robot.y)
        return jnp.stack(steer(wrap_angle(bearing - state.robot.heading), pace))

    return policy
