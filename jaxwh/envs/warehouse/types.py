"""The warehouse's state, params and fixed sizes.

Units are metres, seconds and radians, in the map's frame: x east, y north, and headings
counter-clockwise from east. Shapes are for one environment, with P pedestrians and F forklifts.
"""

import contextlib
import enum
import math
from typing import Any

import numpy as np
from flax import struct
from jax import Array

from jaxwh.core.environment import EnvParams, EnvState
from jaxwh.core.reprs import Node

# Constants rather than params, because a floor's lanes and routes are laid out for them.
DT = 0.05
ROBOT_RADIUS = 0.3  # of the default robot
PEDESTRIAN_RADIUS = 0.25
FORKLIFT_HALF_LENGTH = 0.8
FORKLIFT_HALF_WIDTH = 0.45
PALLET_HALF_LENGTH = 0.6  # along the aisle
PALLET_HALF_WIDTH = 0.4
MAX_ACTION_DELAY = 8  # steps


class Hit(enum.IntEnum):
    """What a robot collided with, as reported in `info["hit"]`.

    If it hits several things at once, a pedestrian is reported first, then a forklift, another
    robot, a pallet, a rack, a wall and a keep-out zone.
    """

    NOTHING = 0
    WALL = 1
    RACK = 2
    FORKLIFT = 3
    PEDESTRIAN = 4
    PALLET = 5
    KEEPOUT = 6  # a keep-out zone of a map
    ROBOT = 7  # another robot of a fleet

    @property
    def noun(self) -> str:
        """The name in plain words, such as `"rack"` or `"keep-out zone"`."""
        return "keep-out zone" if self is Hit.KEEPOUT else self.name.lower()


class RobotState(Node):
    """A robot's pose and wheel speeds, as float32 scalars, or as arrays [robots] in a fleet.

    Attributes:
        x: the position of its centre east of the map's origin, in metres.
        y: its position north of the origin, in metres.
        heading: the direction that it faces, in radians counter-clockwise from east, in [-pi, pi].
        left_speed: the speed of the left wheel's rim, in m/s.
        right_speed: the speed of the right wheel's rim, in m/s.
    """

    x: Array  # []
    y: Array  # []
    heading: Array  # [] in [-pi, pi]
    left_speed: Array  # [] m/s at the wheel's rim
    right_speed: Array  # []


class Pedestrians(Node):
    """The states of all the pedestrians."""

    x: Array  # [P]
    y: Array  # [P]
    heading: Array  # [P] along the lane; pedestrians step sideways without turning
    vx: Array  # [P] m/s over the last step
    vy: Array  # [P]
    lane: Array  # [P] int32, the lane being walked
    side: Array  # [P] preferred position, in metres left of the lane's centre line
    pace: Array  # [P] walking speed as a fraction of `params.pedestrian_speed`
    paused: Array  # [P] bool


class Legs(Node):
    """The current leg (a straight stretch of walking) and the group of each of N roamers."""

    x: Array  # [N] where the leg ends
    y: Array  # [N]
    seconds: Array  # [N] seconds of walking left until the planned end of the leg
    leader: Array  # [N] int32, the index of the group's first roamer; a lone roamer's own index
    offset_x: Array  # [N] the roamer's place in the group, in metres from the leader
    offset_y: Array  # [N]


class Crowd(Pedestrians):
    """The states of all the people in an env with `num_roamers`.

    The roamers come last in each of the pedestrians' fields. They face along their leg, and have a
    `lane` of -1.
    """

    legs: Legs


class Forklifts(Node):
    """The states of all the forklifts."""

    x: Array  # [F] the centre of the box
    y: Array  # [F]
    heading: Array  # [F]
    speed: Array  # [F] m/s along the heading; negative only on a map, to back away
    lane: Array  # [F] int32, the lane being driven
    next_lane: Array  # [F] int32, the lane reserved after it, or -1


class WarehouseState(EnvState):
    """The state of `WarehouseLidar` and `Warehouse`.

    Attributes:
        robot: the robot's pose and wheel speeds.
        pedestrians: the people's states, with each field [num_pedestrians + num_roamers].
        forklifts: the forklifts' states, with each field [num_forklifts].
    """

    robot: RobotState
    pedestrians: Pedestrians
    forklifts: Forklifts
    dock: Array  # the index of this episode's dock, an int32 scalar
    last_action: Array  # the latest action, float32 [2]; it is zero after a reset
    layout: Any = np.int32(0)  # the index of this episode's floor in `env.floors`, an int32 scalar
    # the ring buffer of past actions for `action_delay`, float32 [2, MAX_ACTION_DELAY]; the action
    # of step t is in column t % MAX_ACTION_DELAY
    recent_actions: Any = struct.field(
        default_factory=lambda: np.zeros((2, MAX_ACTION_DELAY), np.float32)
    )


class WarehouseParams(EnvParams):
    """The params of `WarehouseLidar`: the robot's limits, the rewards, the traffic and noise."""

    max_steps_in_episode: int = 1000

    lidar_range: float = 6.0  # the lidar's maximum range, in m
    # the robot's top forward speed, in m/s; if the action is wheel speeds, it is also each wheel's
    top_speed: float = 1.5
    reverse_speed: float = 0.5  # the robot's top speed backwards, in m/s
    # the maximum acceleration and deceleration of each wheel, in m/s^2, for a robot whose action is
    # wheel speeds
    wheel_acceleration: float = 3.0
    wheel_track: float = 0.5  # the distance between the wheels, in m
    # the distance from the dock's center, in m, within which the robot's center must be to deliver
    dock_radius: float = 0.6
    # the speed, in m/s, below which touching a rack, pallet, wall or keep-out zone stops the robot
    # and does not count as a collision
    safe_touch_speed: float = 0.0

    delivery_reward: float = 100.0  # the reward for a delivery
    collision_reward: float = -100.0  # the reward for a collision
    step_reward: float = -0.01  # the reward for a step with no delivery or collision

    # the pedestrians' mean walking speed, from 0 to 3 m/s; each one's speed is within 25% of it
    pedestrian_speed: float = 1.1
    pedestrian_sight: float = 4.0  # the distance at which pedestrians notice a robot, in m
    # the mean number of pauses that a pedestrian begins per second of walking
    pause_rate: float = 0.08
    pause_duration: float = 2.5  # the mean duration of a pedestrian's pause, in seconds

    forklift_speed: float = 2.2  # the forklifts' top speed, from 0 to 6 m/s
    forklift_acceleration: float = 1.0  # the forklifts' acceleration, in m/s^2
    # the forklifts' braking deceleration, in m/s^2; with the defaults, a forklift needs 1.6 m to
    # stop from its top speed
    forklift_braking: float = 1.5
    # the rate at which a forklift turns on the spot at a junction, in rad/s
    forklift_turn_rate: float = 1.2

    # the standard deviation of the Gaussian noise on each lidar range, in m; a beam that hits
    # nothing gets no noise
    lidar_noise: float = 0.0
    # the probability that a beam drops out on a step, and reads `lidar_range` whatever it hits
    lidar_dropout: float = 0.0
    # the largest fraction of its travel that a wheel loses to slip, from 0 to 1; each wheel's loss
    # is sampled uniformly on every step
    wheel_slip: float = 0.0
    # the fraction by which the right wheel is larger than nominal and the left wheel smaller, from
    # -0.5 to 0.5
    wheel_imbalance: float = 0.0
    action_delay: int = 0  # the number of steps before an action reaches the wheels, from 0 to 8

    # the index of the floor to use in every episode, or -1 to sample a floor for each episode
    only_layout: int = -1

    # the maximum linear acceleration and deceleration, in m/s^2, for a robot that takes `cmd_vel`
    acceleration: float = struct.field(default=3.0, kw_only=True)
    # the maximum turn rate, up to 12 rad/s, for a robot that takes `cmd_vel`
    top_turn_rate: float = struct.field(default=3.0, kw_only=True)
    # the maximum angular acceleration, in rad/s^2, for a robot that takes `cmd_vel`
    turn_acceleration: float = struct.field(default=12.0, kw_only=True)

    # a non-negative sampling weight for each floor; by default all floors are equally likely
    layout_weights: Any = struct.field(default=None, kw_only=True)
    # the angle in which the lidar's beams are visible, in radians, centered on the robot's heading;
    # beams outside it read `lidar_range`, and the default, 2 pi, hides no beams
    lidar_visible_angle: float = struct.field(default=math.tau, kw_only=True)
    # the probability, from 0 to 1, that a person never gives way to a robot in an episode
    inattentive_share: float = struct.field(default=0.0, kw_only=True)
    # the mean number of people in a group of roamers, from 1 to 8; a change applies at a reset
    roamer_group_size: float = struct.field(default=2.0, kw_only=True)
    # the probability that roamers aim the next straight leg of their walk to cross or join a
    # robot's course
    roamer_attraction: float = struct.field(default=0.5, kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(weights := self.layout_weights, list | tuple):  # make it a single pytree leaf
            with contextlib.suppress(TypeError, ValueError):  # `check_params` reports bad weights
                object.__setattr__(self, "layout_weights", np.array(weights, np.float32))


class CameraParams(WarehouseParams):
    """The params of `Warehouse`: those of `WarehouseParams`, and the camera's."""

    # the standard deviation of the Gaussian noise on each color channel, from 0 to 1, as a fraction
    # of 255
    camera_noise: float = 0.0
    # a non-negative brightness factor that multiplies every color in the camera image
    lighting: float = 1.0
    depth_range: float = 20.0  # the maximum range of the `depth` image, in m


class FleetState(EnvState):
    """The state of `WarehouseFleet`, which is like `WarehouseState` but has R robots.

    Attributes:
        pedestrians: the people's states, with each field [num_pedestrians + num_roamers].
        forklifts: the forklifts' states, with each field [num_forklifts].
        layout: the int32 index of this episode's floor in `env.floors`.
    """

    robots: RobotState  # the robots' poses and wheel speeds, with each field [R]
    pedestrians: Pedestrians
    forklifts: Forklifts
    dock: Array  # the index of the station that each robot is driving to, int32 [R]
    last_action: Array  # each robot's latest action, float32 [R, 2]
    layout: Array
    # each robot's ring buffer of past actions for `action_delay`, float32 [R, 2, MAX_ACTION_DELAY]
    recent_actions: Array
    in_service: Array  # bool [R], false for a robot that is recovering from a collision
    # the number of steps until each robot that is out of service may return, int32 [R]
    downtime: Array
    # whether each robot's trip has ended in a delivery, bool [R]; `step` clears it when it assigns
    # the next job
    delivered: Array
    # the `Hit` that ended each robot's trip, int32 [R]; `step` clears it along with `delivered`
    hit: Array


class FleetParams(WarehouseParams):
    """The params of `WarehouseFleet`, which adds the recovery time to `WarehouseParams`."""

    # the time for which a robot is out of service after a collision, from 0 to 3,600 seconds
    recovery_seconds: float = 5.0
