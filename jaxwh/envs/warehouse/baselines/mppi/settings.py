"""The settings of the MPPI baseline."""

import dataclasses

from flax import struct

from jaxwh.core.errors import check_count, check_number
from jaxwh.envs.warehouse.types import DT

_POSITIVE = "temperature", "vx_std", "wz_std", "braking_seconds", "lookahead"
_LIMITS = {"lookahead": 4.0, "inflation_margin": 3.0, "footprint_padding": 1.0}


class MPPISettings(struct.PyTreeNode):
    """The settings of `mppi_planner`, as a frozen dataclass.

    Nav2's sample configuration is for a robot with a radius of 0.22 m and a top speed of 0.5 m/s.
    The defaults here are tuned on the `train` layouts. Where Nav2's value differs, it is given in
    parentheses.

    Attributes:
        batch_size: the number of sampled trajectories (2,000, but 1,000 if left unset).
        time_steps: the number of steps in a trajectory (56).
        model_dt: the length of a step and the time between decisions, in seconds (0.05).
        resolution: the side of a costmap cell, in metres.
        vx_std: the standard deviation of the sampled speed, as a fraction of the top speed.
        wz_std: the standard deviation of the sampled turn rate, in rad/s.
        temperature: the cost difference that lowers a sample's weight by a factor of e (0.3).
        gamma: the weight of the control cost (0.015).
        braking_seconds: the speed is limited so that the robot can stop in this time (no limit).
        lookahead: the length of path that is kept (`prune_distance`), as a multiple of the distance
            that a trajectory covers at top speed (1.2).
        replan_seconds: the time between requests for a new path from the robot's position.
        inflation_margin: the `inflation_radius` less the robot's inscribed radius, in metres.
        cost_scaling_factor: the rate at which the inflated cost decays, per metre.
        footprint_padding: the distance added all round the footprint, in metres (0.01).
        constraint_weight: the weight of the distance driven in excess of the speed limits.
        cost_weight: the weight of the mean inflated cost along a trajectory (3.81).
        goal_weight: the weight of the mean distance to the goal.
        goal_threshold: the remaining path length, in metres, at which the Goal critic takes over
            from the PathFollow critic.
        path_align_weight: the weight of the mean distance from the path.
        path_follow_weight: the weight of the final distance to a point further along the path.
        path_angle_weight: the weight of the final heading error towards such a point.
        prefer_forward_weight: the weight of the distance driven in reverse.
    """

    batch_size: int = struct.field(default=1000, pytree_node=False)
    time_steps: int = struct.field(default=28, pytree_node=False)
    model_dt: float = struct.field(default=0.1, pytree_node=False)
    resolution: float = struct.field(default=0.05, pytree_node=False)
    vx_std: float = 0.4
    wz_std: float = 0.4
    temperature: float = 0.1
    gamma: float = 0.005
    braking_seconds: float = 1.8
    lookahead: float = 1.0
    replan_seconds: float = 1.0
    inflation_margin: float = 0.48
    cost_scaling_factor: float = 3.0
    footprint_padding: float = 0.22
    constraint_weight: float = 4.0
    cost_weight: float = 20.0
    goal_weight: float = 5.0
    goal_threshold: float = 1.4
    path_align_weight: float = 14.0
    path_follow_weight: float = 5.0
    path_angle_weight: float = 2.0
    prefer_forward_weight: float = 5.0

    def check(self) -> None:
        """Raise `InputError` if a setting is out of range."""
        check_count("batch_size", self.batch_size, 2, 100_000)
        check_count("time_steps", self.time_steps, 4, 400)
        check_number("model_dt, in seconds,", self.model_dt, DT, 4 * DT)
        check_number("resolution, in metres,", self.resolution, 0.02, 0.5)
        check_number("replan_seconds", self.replan_seconds, 0, 10)
        for name in (field.name for field in dataclasses.fields(self)):
            most = _LIMITS.get(name, 1e6)
            check_number(name, getattr(self, name), 0, most, above=name in _POSITIVE)
