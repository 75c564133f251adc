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
    heading: Array  # [P] they face along their lane, and step sideways without turning
    vx: Array  # [P] m/s over the last step
    vy: Array  # [P]
    lane: Array  # [P] int32, the lane being walked
    side: Array  # [P] where they like to walk, in metres left of the lane's centre line
    pace: Array  # [P] walking speed as a fraction of `params.pedestrian_speed`
    paused: Array  # [P] bool


class Legs(Node):
    """The straight legs that N roamers are walking, and their groups."""

    x: Array  # [N] where the leg ends
    y: Array  # [N]
    seconds: Array  # [N] of walking, until they mean to be there
    leader: Array  # [N] int32, the first roamer of their group; their own number if they are alone
    offset_x: Array  # [N] their place in the group, in metres from the leader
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
    dock: Array  # [] int32, this episode's dock
    last_action: Array  # [2], the latest action; zero after a reset
    layout: Any = np.int32(0)  # [], this episode's floor in `env.floors`
    # [2, MAX_ACTION_DELAY], a ring buffer: step t's action is in column t % MAX_ACTION_DELAY
    recent_actions: Any = struct.field(
        default_factory=lambda: np.zeros((2, MAX_ACTION_DELAY), np.float32)
    )


class WarehouseParams(EnvParams):
    """The params of `WarehouseLidar`: the robot's limits, the rewards, the traffic and noise."""

    max_steps_in_episode: int = 1000

    lidar_range: float = 6.0  # the longest reading of a beam, in m
    top_speed: float = 1.5  # the top speed of a wheel, and so of the robot, in m/s
    reverse_speed: float = 0.5  # the robot's top speed backwards, in m/s
    wheel_acceleration: float = 3.0  # speeding up or slowing down, in m/s^2
    wheel_track: float = 0.5  # the distance between the wheels, in m
    dock_radius: float = 0.6  # a delivery needs the robot's center within so many m of the dock's
    # below this speed in m/s, touching a rack, pallet or wall only stops the robot
    safe_touch_speed: float = 0.0

    delivery_reward: float = 100.0  # the reward for a delivery
    collision_reward: float = -100.0  # the reward for a collision
    step_reward: float = -0.01  # the reward for any other step

    pedestrian_speed: float = 1.1  # their mean speed in m/s; each walks within a quarter of it
    pedestrian_sight: float = 4.0  # the distance at which they notice the robot, in m
    pause_rate: float = 0.08  # pauses that a pedestrian begins per second of walking
    pause_duration: float = 2.5  # the mean length of a pause, in seconds

    forklift_speed: float = 2.2  # their top speed, in m/s
    forklift_acceleration: float = 1.0  # m/s^2
    forklift_braking: float = 1.5  # m/s^2: 1.6 m to stop from top speed
    forklift_turn_rate: float = 1.2  # rad/s, turning on the spot at a junction

    # the standard deviation of a beam's error, in m; a beam that meets nothing has none
    lidar_noise: float = 0.0
    lidar_dropout: float = 0.0  # the probability that a beam reads `lidar_range` whatever it meets
    # each wheel loses up to this fraction of its travel, sampled on each step
    wheel_slip: float = 0.0
    # the right wheel is larger by this fraction and the left smaller, up to 0.5 either way
    wheel_imbalance: float = 0.0
    action_delay: int = 0  # steps before an action reaches the wheels, up to 8

    only_layout: int = -1  # the number of the floor for every episode; -1 samples one for each

    # for a robot that takes `cmd_vel`, in m/s^2, speeding up or slowing down
    acceleration: float = struct.field(default=3.0, kw_only=True)
    # for a robot that takes `cmd_vel`, in rad/s
    top_turn_rate: float = struct.field(default=3.0, kw_only=True)
    # for a robot that takes `cmd_vel`, in rad/s^2
    turn_acceleration: float = struct.field(default=12.0, kw_only=True)

    # a number for each floor, in proportion to which it is sampled; by default all are equal
    layout_weights: Any = struct.field(default=None, kw_only=True)
    # beams outside this angle, which is centered ahead, read `lidar_range`; the default, 2 pi,
    # hides no beams
    lidar_visible_angle: float = struct.field(default=math.tau, kw_only=True)
    # the probability, from 0 to 1, that a person never gives way to a robot in an episode
    inattentive_share: float = struct.field(default=0.0, kw_only=True)
    # the mean size of a group of roamers, from 1 to 8; it is read at a reset
    roamer_group_size: float = struct.field(default=2.0, kw_only=True)
    # the probability that roamers aim their next leg to cross or to join a robot's course
    roamer_attraction: float = struct.field(default=0.5, kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(weights := self.layout_weights, list | tuple):  # make it a single pytree leaf
            with contextlib.suppress(TypeError, ValueError):  # which `check_params` explains
                object.__setattr__(self, "layout_weights", np.array(weights, np.float32))


class CameraParams(WarehouseParams):
    """The params of `Warehouse`, which adds the camera's to `WarehouseParams`."""

    camera_noise: float = 0.0  # the standard deviation of a channel's error, as a fraction of 255
    lighting: float = 1.0  # multiplies every colour
    depth_range: float = 20.0  # the longest reading of `depth`, in m


class FleetState(EnvState):
    """The state of `WarehouseFleet`, which is like `WarehouseState` but has R robots.

    Attributes:
        pedestrians: the people's states, with each field [num_pedestrians + num_roamers].
        forklifts: the forklifts' states, with each field [num_forklifts].
        layout: the int32 index of this episode's floor in `env.floors`.
    """

    robots: RobotState  # each field [R]
    pedestrians: Pedestrians
    forklifts: Forklifts
    dock: Array  # [R] int32, the station that each is bound for
    last_action: Array  # [R, 2]
    layout: Array
    recent_actions: Array  # [R, 2, MAX_ACTION_DELAY]
    in_service: Array  # [R] bool
    downtime: Array  # [R] int32, steps until one that is out of service may come back
    # How each robot's trip has ended. `step` clears these when it assigns the next job.
    delivered: Array  # [R] bool
    hit: Array  # [R] int32, a `Hit`


class FleetParams(WarehouseParams):
    """The params of `WarehouseFleet`, which adds the recovery time to `WarehouseParams`."""

    recovery_seconds: float = 5.0  # how long a robot that has collided is out of service
