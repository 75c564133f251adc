"""Detect what a robot has collided with."""

import jax.numpy as jnp
from jax import Array

from jaxwh.core.fusion import compute_once
from jaxwh.core.trees import select
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.geometry import touches_any
from jaxwh.envs.warehouse.types import Forklifts, Hit, Pedestrians, RobotState, WarehouseParams
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.bodies import as_column, boxes, discs
from jaxwh.envs.warehouse.world.chassis import Chassis


def with_fixtures(
    before: RobotState, after: RobotState, chassis: Chassis, floor: Floor, params: WarehouseParams
) -> tuple[RobotState, Array]:
    """Return one robot's state after its move, and the `Hit` of any static obstacle.

    Below `safe_touch_speed`, a touch only stops the robot where it was.
    """
    body = chassis.body(after)
    wall, rack = compute_once(floor.structure.touches(body))
    pallet, barred = touches_any(floor.pallets, body), floor.keeps_out(body)
    slow = drive.outline_speed(after, chassis, params) < params.safe_touch_speed
    stopped, hit = (wall | rack | pallet | barred) & slow, jnp.int32(Hit.NOTHING)
    kinds = {Hit.KEEPOUT: barred, Hit.WALL: wall, Hit.RACK: rack, Hit.PALLET: pallet}
    for kind, touched in kinds.items():
        hit = jnp.where(touched & ~stopped, int(kind), hit)
    return select(stopped, drive.halt(before), after), hit


def with_robots(robots: RobotState, hit: Array, chassis: Chassis) -> Array:
    """Return `hit` [robots], set to `Hit.ROBOT` for each robot that touches another."""
    touching = as_column(row := chassis.body(robots)).touches(row)
    return jnp.where((touching & ~jnp.eye(len(hit), dtype=bool)).any(1), int(Hit.ROBOT), hit)


def with_traffic(
    robot: RobotState, hit: Array, people: Pedestrians, trucks: Forklifts, chassis: Chassis
) -> Array:
    """Return one robot's `hit`, replaced by a pedestrian or a forklift if it touches one."""
    body = chassis.body(robot)
    hit = jnp.where(boxes(trucks).touches(body).any(axis=0), int(Hit.FORKLIFT), hit)
    return jnp.where(discs(people).touches(body).any(axis=0), int(Hit.PEDESTRIAN), hit)
