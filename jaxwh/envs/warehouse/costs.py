"""The costs of a step. The task's reward omits them, but `Penalties` can subtract them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxwh.envs.warehouse.geometry import greater, separation
from jaxwh.envs.warehouse.sensors import Scene
from jaxwh.envs.warehouse.types import Hit, RobotState
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.bodies import boxes, discs
from jaxwh.envs.warehouse.world.chassis import Chassis

COMFORT = 0.5  # m between outlines, below which passing counts as close
STANDING = 0.1  # m/s


class Costs(NamedTuple):
    """The costs of one robot's step, each a scalar."""

    time: Any  # 1 for every step
    standing: Any  # 1 for a step with no forward or backward motion, even if turning
    collision: Any  # 1 for any collision
    person_hit: Any  # 1 for a collision with a pedestrian
    # The robot's speed in m/s times the sum of (1 - gap / 0.5 m)^2 over all traffic within 0.5 m.
    close_pass: Any
    action_change: Any  # the squared norm of the change in the action


def step_costs(
    robot: RobotState, scene: Scene, previous_action: Array, hit: Array, chassis: Chassis
) -> Costs:
    """Return the costs of the step that led to `robot` and `scene`."""
    speed = jnp.abs(drive.speed(robot))
    traffic: list[Any] = [discs(scene.pedestrians), boxes(scene.forklifts)]
    traffic += [] if scene.robots is None else [scene.robots]
    closeness = sum(
        (greater(1 - _gaps(robot, chassis, shapes) / COMFORT, 0.0) ** 2).sum() for shapes in traffic
    )
    return Costs(
        time=1.0,
        standing=speed < STANDING,
        collision=hit != int(Hit.NOTHING),
        person_hit=hit == int(Hit.PEDESTRIAN),
        close_pass=speed * closeness,
        action_change=((scene.last_action - previous_action) ** 2).sum(),
    )


def _gaps(robot: RobotState, chassis: Chassis, shapes: Any) -> Array:
    """Return the distance from the robot to each of `shapes`, in metres.

    A centred footprint is approximated by its turning circle.
    """
    if chassis.is_centred:
        return shapes.gap(robot.x, robot.y) - chassis.radius
    body: Any = chassis.body(robot)
    return separation(body, shapes)
