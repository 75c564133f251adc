"""Motion, sensing and contact of a robot of any size, on a floor that is magnified to suit it.

States are in the floor's units. A length in those units times the setting's `scale` is in metres.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.core.fusion import compute_once
from jaxwh.core.trig import sincos, wrap_angle
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.geometry import (
    FAR,
    OrientedBox,
    Ray,
    cast_all,
    greater,
    into_frame,
    lesser,
)
from jaxwh.envs.warehouse.perception import scan as scans
from jaxwh.envs.warehouse.perception.model import Pair
from jaxwh.envs.warehouse.types import DT, PEDESTRIAN_RADIUS, RobotState, WarehouseState
from jaxwh.envs.warehouse.world.bodies import boxes, discs, each
from jaxwh.envs.warehouse.world.motion import World
from jaxwh.navigation.episode_setting import Setting

STEPS_PER_MOVE = 2  # simulator steps in one move of the traffic


class Outline(NamedTuple):
    """A substitute for `Chassis`, from which the traffic gets the sampled robot's footprint."""

    setting: Setting

    def body(self, robot: RobotState) -> OrientedBox:
        model, per_metre = self.setting.model, 1 / self.setting.scale
        # A round robot is approximated by a square, which fits best when aligned with the aisles.
        sin, cos = sincos(jnp.where(model.corner < model.radius - 0.01, robot.heading, 0.0))
        ahead = (model.front - model.back) / 2 * per_metre
        halves = (model.front + model.back) / 2 * per_metre, model.half_width * per_metre
        return OrientedBox(robot.x + ahead * cos, robot.y + ahead * sin, cos, sin, *halves)


def world_of(state: WarehouseState) -> World:
    """Return the robot, the people and the forklifts in `state`."""
    return World(state.robot, state.pedestrians, state.forklifts)


def traffic_params(params: Any, setting: Setting) -> Any:
    """Return params under which one traffic step covers `STEPS_PER_MOVE` simulator steps."""
    rate, speed = STEPS_PER_MOVE, STEPS_PER_MOVE / setting.scale
    return params.replace(
        inattentive_share=setting.inattentive_share,
        pedestrian_speed=params.pedestrian_speed * speed * setting.pace,
        pause_rate=params.pause_rate * rate,
        pause_duration=params.pause_duration / rate,
        forklift_speed=params.forklift_speed * speed,
        forklift_acceleration=params.forklift_acceleration * speed * rate,
        forklift_braking=params.forklift_braking * speed * rate,
        forklift_turn_rate=params.forklift_turn_rate * rate,
    )


def driven(robot: RobotState, velocity: Pair, grip: Pair, setting: Setting) -> RobotState:
    """Return `robot` after one simulator step at `velocity`, given each wheel's `grip`."""
    (speed, turn), half_track = velocity, 0.85 * setting.model.half_width
    left, right = (speed - turn * half_track) * grip[0], (speed + turn * half_track) * grip[1]
    metres, angle = (
        (left + right) * (DT / 2) / setting.scale,
        (right - left) * (DT / 2) / half_track,
    )
    sin, cos = sincos(robot.heading + angle / 2)
    wheels = speed / setting.scale  # the traffic reads only their mean
    heading = wrap_angle(robot.heading + angle)
    return RobotState(robot.x + metres * cos, robot.y + metres * sin, heading, wheels, wheels)


def in_robot_frame(robot: RobotState, x: Array, y: Array) -> tuple[Array, Array]:
    """Return how far points on the floor are ahead of `robot` and to its left, in floor units."""
    sin, cos = sincos(robot.heading)
    return into_frame(x - robot.x, y - robot.y, cos, sin)


def gaps_to_traffic(state: WarehouseState, setting: Setting) -> tuple[Array, Array]:
    """Return the gap in metres to each person, and a lower bound on the gap to each forklift."""
    (robot, people, trucks), model, scale = world_of(state), setting.model, setting.scale
    x, y = in_robot_frame(robot, people.x, people.y)
    to_people = model.gap(scale * x, scale * y) - scale * PEDESTRIAN_RADIUS

    # The widest gap along any of the two rectangles' axes.
    box, (sin, cos) = boxes(trucks), sincos(trucks.heading - robot.heading)
    x, y = in_robot_frame(robot, trucks.x, trucks.y)
    truck = OrientedBox(scale * x, scale * y, cos, sin, *(scale * half for half in box[4:]))
    halves = (model.front + model.back) / 2 - model.corner, model.half_width - model.corner
    core = OrientedBox((model.front - model.back) / 2, 0.0, 1.0, 0.0, *halves)
    to_trucks = truck.gap(core.x, core.y) - jnp.hypot(*halves)
    for one, other in ((truck, core), (core, truck)):
        offsets, extents = one.locate(other.x, other.y), other.extents(one.cos, one.sin)
        for offset, own, theirs in zip(offsets, one[4:], extents, strict=True):
            to_trucks = greater(to_trucks, jnp.abs(offset) - own - theirs)
    return to_people, jnp.where(setting.is_open, FAR, to_trucks - model.corner)


def lidar_ranges(floor: Floor, state: WarehouseState, setting: Setting, angles: Any) -> Array:
    """Return the lidar's ranges in metres, at `angles` [n] from the heading."""
    (robot, people, trucks), model, per_metre = world_of(state), setting.model, 1 / setting.scale
    sin, cos = sincos(robot.heading)
    dx, dy = into_frame(model.lidar_x * per_metre, model.lidar_y * per_metre, cos, -sin)
    x, y, limit = compute_once((robot.x + dx, robot.y + dy, scans.RANGE * per_metre))
    ray = Ray(x, y, *into_frame(np.cos(angles), np.sin(angles), cos, -sin))
    walkers, drivers = compute_once((discs(people), boxes(trucks)))
    fixed = cast_all([*floor.pallets, *each(drivers)], ray, floor.structure.cast(ray, limit))
    nearest = cast_all(each(walkers), ray, jnp.where(setting.is_open, FAR, fixed))
    return lesser(greater(nearest * setting.scale, 0.0), scans.RANGE)
