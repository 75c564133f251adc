"""What a step does that training may charge for. None of it is in the task's reward."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxwh.envs.warehouse.geometry import greater
from jaxwh.envs.warehouse.sensors import Scene
from jaxwh.envs.warehouse.types import Hit, RobotState
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.bodies import boxes, discs
from jaxwh.envs.warehouse.world.chassis import Chassis

_COMFORT = 0.5  # m between outlines
_STANDING = 0.1  # m/s


class Costs(NamedTuple):
    time: Any  # 1 for every step
    standing: Any  # 1 for a step at a standstill, turning or not
    collision: Any  # 1 for any
    person_hit: Any  # 1 more for one with a pedestrian
    # The robot's m/s times the sum of (1 - gap / 0.5 m)^2, over whoever is nearer than so.
    close_pass: Any
    action_change: Any  # its squared length


def step_costs(
    robot: RobotState, scene: Scene, previous_action: Array, hit: Array, chassis: Chassis
) -> Costs:
    """For the step that has led to `robot` and `scene`."""
    speed = jnp.abs(drive.speed(robot))
    traffic: list[Any] = [discs(scene.pedestrians), boxes(scene.forklifts)]
    traffic += [] if scene.robots is None else [scene.robots]
    closeness = sum(
        (greater(1 - (shapes.gap(robot.x, robot.y) - chassis.radius) / _COMFORT, 0.0) ** 2).sum()
        for shapes in traffic
    )
    return Costs(
        time=1.0,
        standing=speed < _STANDING,
        collision=hit != int(Hit.NOTHING),
        person_hit=hit == int(Hit.PEDESTRIAN),
        close_pass=speed * closeness,
        action_change=((scene.last_action - previous_action) ** 2).sum(),
    )
