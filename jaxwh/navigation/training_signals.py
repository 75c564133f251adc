"""The costs and the privileged critic's features, for training on a magnified floor."""

import jax.numpy as jnp
from jax import Array

from jaxwh.core.environment import Info
from jaxwh.core.trig import arctan2, sincos
from jaxwh.envs.warehouse import features
from jaxwh.envs.warehouse.costs import COMFORT, STANDING
from jaxwh.envs.warehouse.floors.floor import OFFSTAGE
from jaxwh.envs.warehouse.geometry import greater
from jaxwh.envs.warehouse.perception.model import Pair
from jaxwh.envs.warehouse.types import Hit, WarehouseState
from jaxwh.navigation.episode_setting import Setting
from jaxwh.navigation.magnified import STEPS_PER_MOVE, gaps_to_traffic, in_robot_frame, world_of


def decision_costs(
    before: WarehouseState,
    state: WarehouseState,
    setting: Setting,
    speed: Array,
    info: Info,
    steps: int,
) -> dict[str, Array]:
    """Return the warehouse's costs, summed over the simulator steps of a decision.

    `person_hit` leaves out people who walk into the robot, and `close_pass` counts even if the
    robot stands still, since not everyone here walks round it.

    Args:
        before: the state at the decision.
        state: the state after it.
        setting: the episode's setting.
        speed: the robot's forward speed in `state`, in m/s.
        info: the decision's `info`.
        steps: the number of simulator steps in a decision.
    """
    gaps = gaps_to_traffic(state, setting)
    closeness = sum((greater(1 - greater(gap, 0.0) / COMFORT, 0.0) ** 2).sum() for gap in gaps)
    ahead, _ = in_robot_frame(state.robot, state.pedestrians.x, state.pedestrians.y)
    approached = ((gaps[0] < 0.1) & (ahead * speed > 0)).any() & (jnp.abs(speed) > STANDING)
    return {
        "time": jnp.float32(steps),
        "standing": steps * (jnp.abs(speed) < STANDING),
        "collision": info["collided"],
        "person_hit": approached & (info["hit"] == int(Hit.PEDESTRIAN)),
        "close_pass": steps * (jnp.abs(speed) + 0.3) * closeness,
        "action_change": ((state.last_action - before.last_action) ** 2).sum(),
    }


def critic_features(
    state: WarehouseState, setting: Setting, route_length: Array, goal: Pair
) -> Array:
    """Return features laid out like the warehouse's, so that fine-tuning can reuse the critic.

    Args:
        state: the present state.
        setting: the episode's setting.
        route_length: the remaining length of the route in metres, scaled as in the potential.
        goal: the waypoint, in metres ahead and to the left.
    """
    robot, people, trucks = world_of(state)
    scale, sin, cos = setting.scale, *sincos(trucks.heading)
    # The traffic's speeds are those of `traffic_params`, except on the open floor.
    per_move = scale / STEPS_PER_MOVE
    per_step, speed = jnp.where(setting.is_open, scale, per_move), trucks.speed * per_move
    robot = robot.replace(x=scale * robot.x, y=scale * robot.y)
    walking = scale * people.x, scale * people.y, (per_step * people.vx, per_step * people.vy)
    x = jnp.where(setting.is_open, OFFSTAGE, scale * trucks.x)
    driving = x, scale * trucks.y, (speed * cos, speed * sin), (cos, sin)
    route = route_length, *sincos(arctan2(*goal[::-1]))
    nearest = (features.nearest(robot, *kind) for kind in (walking, driving))
    return jnp.concatenate([jnp.stack(route), *nearest])
