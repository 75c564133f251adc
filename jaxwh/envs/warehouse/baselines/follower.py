"""The route follower: what the task costs a robot that ignores traffic."""

from typing import Any

from jax import Array

from jaxwh.core.trig import wrap_angle
from jaxwh.envs.warehouse.baselines.driving import Steering, read_state, robots_in
from jaxwh.envs.warehouse.types import RobotState, WarehouseParams
from jaxwh.envs.warehouse.world.bodies import for_each_robot


def route_follower(env: Any, params: WarehouseParams | None = None) -> Any:
    """A policy that drives the shortest route blind to traffic, at full speed but in a squeeze.

    It needs the robot's pose, so run it in `jaxwh.wrappers.WithState(env)`.
    """
    floors, steering = env.unwrapped.floors, Steering.of(env, params)

    def policy(key: Array, obs: dict[str, Any]) -> Array:
        state = read_state(obs, "route follower")

        def drive(robot: RobotState, dock: Array) -> Array:
            bearing, pace = floors.at(state.layout).guide(dock, robot.x, robot.y)
            return steering.action(wrap_angle(bearing - robot.heading), pace)

        return for_each_robot(drive, robots_in(state), state.dock)

    return policy
