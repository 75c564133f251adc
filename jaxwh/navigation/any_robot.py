"""The wrapper behind `aids.any_robot`, and a policy that applies the same steps after training."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxwh.core import spaces
from jaxwh.core.agents import agent_done, all_agents_space, for_each_agent
from jaxwh.core.environment import StepResult
from jaxwh.core.errors import InputError
from jaxwh.core.policy import MemoryPolicy
from jaxwh.core.reprs import Node
from jaxwh.core.trees import HoldsEnvState, as_32_bit, select, zeros_from
from jaxwh.envs.warehouse.perception.model import RobotModel
from jaxwh.envs.warehouse.perception.scan import standard_scan
from jaxwh.envs.warehouse.perception.tracking import PERIOD
from jaxwh.envs.warehouse.safety.field import outline_ranges, task_with_lidar
from jaxwh.envs.warehouse.sensors import Lidar
from jaxwh.envs.warehouse.sensors.scans import as_surroundings
from jaxwh.envs.warehouse.types import DT
from jaxwh.envs.warehouse.world import drive
from jaxwh.envs.warehouse.world.chassis import Chassis
from jaxwh.navigation import driving, features
from jaxwh.navigation.driving import Memory, Reading, Situation
from jaxwh.navigation.sampling import LEAST_VIEW
from jaxwh.wrappers.base import Wrapper, unwrap_state

# The weights of two training penalties on each decision: how much the limiter cuts the command
# (`Habits.withheld`), and the squared change in the network's output.
_WITHHELD_PENALTY, _CHANGE_PENALTY = 0.6, 0.25


@dataclasses.dataclass(frozen=True)
class Fitting:
    """Translates between one robot's observations and actions, and the navigator's own."""

    chassis: Chassis
    lidar: Lidar

    @classmethod
    def of(cls, env: Any) -> "Fitting":
        """Make the fitting for the robot of a warehouse `env`."""
        bare = task_with_lidar(env, "aids.any_robot")
        return cls(bare.chassis, bare.scanner)

    def reading(self, obs: Any, params: Any) -> Reading:
        """Convert one robot's observation `obs` under the env's `params`.

        An entry `surroundings`, which an export for ROS adds, is read in place of `lidar`.
        """
        if isinstance(obs, Reading):
            return obs
        around = obs.get("surroundings") or as_surroundings(obs["lidar"], self.lidar, params)
        with jax.ensure_compile_time_eval():
            outline = np.asarray(outline_ranges(self.chassis, self.lidar, around.angles))
        # In a merged scan, a beam with no return may lie in a blind spot between the lidars.
        in_view = self.lidar.covers(around.angles, self.lidar.max_range)
        measured = around.measured & (in_view | (around.ranges < params.lidar_range))
        ranges = jnp.maximum(around.ranges, outline + 0.005)
        around = around._replace(ranges=ranges, measured=measured)
        (cos, sin, distance), (left, right) = obs["goal"], obs["wheel_speeds"]
        return Reading(
            standard_scan(around, params.lidar_range),
            (distance * cos, distance * sin),
            drive.velocity(left, right, params),
            RobotModel.of(self.chassis, self.lidar, params),
        )


class AnyRobotState(HoldsEnvState, Node):
    """The state of an `AnyRobot`."""

    env_state: Any
    situation: Situation


@dataclasses.dataclass(frozen=True)
class AnyRobot(Wrapper):
    """Gives a warehouse the navigator's observations and actions, which are alike for all robots.

    The observation is float32 [196]. The action is [2], from -1 to 1, and passes through the speed
    limiter. The reward gains small penalties for being limited and for changing the action.

    Attributes:
        env: a warehouse with its lidar on, in which a step lasts 0.2 s.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        Fitting.of(self.env)
        if not math.isclose(self.steps_per_action * DT, PERIOD):
            raise InputError(f"aids.any_robot needs aids.action_repeat={round(PERIOD / DT)}")

    def inner_state(self, state: AnyRobotState) -> Any:
        return state.env_state

    def inner_policy(self, policy: MemoryPolicy, agents: tuple[int, ...] = ()) -> MemoryPolicy:
        if agents:
            raise InputError("aids.any_robot needs a policy that the robots share")
        return AnyRobotPolicy(policy, as_32_bit(self.default_params), Fitting.of(self.env))

    def action_space(self, params: Any = None) -> spaces.Box:
        return all_agents_space(self, spaces.Box(-1.0, 1.0, (2,)))

    def observation_space(self, params: Any = None) -> spaces.Box:
        return all_agents_space(self, spaces.Box(-jnp.inf, jnp.inf, (features.SIZE,)))

    def reward_range(self, params: Any) -> tuple[float, float]:
        return -jnp.inf, jnp.inf

    def initial_state(self, key: Array, params: Any) -> AnyRobotState:
        return self._begun(key, self.env.initial_state(key, params), params)

    def restart(self, key: Array, state: AnyRobotState, params: Any) -> AnyRobotState:
        return self._begun(key, self.env.restart(key, state.env_state, params), params)

    def restart_agents(self, key: Array, state: AnyRobotState, params: Any) -> AnyRobotState:
        """Return `state` unchanged, because `advance` has already restarted the agents."""
        return state

    def advance(self, key: Array, state: AnyRobotState, action: Any, params: Any) -> StepResult:
        def act(situation: Situation, action: Array) -> tuple[Array, Memory, Array]:
            command, memory = driving.command(situation, action)
            change = ((action - jnp.stack(situation.memory.habits.action)) ** 2).sum()
            penalty = _WITHHELD_PENALTY * memory.habits.withheld + _CHANGE_PENALTY * change
            return drive.as_action(*command, Fitting.of(self).chassis, own), memory, penalty

        own = unwrap_state(self, state, params)[1]  # the params, including any randomised values
        action, memory, penalty = for_each_agent(self, act)(state.situation, jnp.asarray(action))
        moved, reward, terminated, info = self.env.advance_and_restart_agents(
            key, state.env_state, action, params
        )
        reading = self._read(key, moved, params)
        memory = for_each_agent(self, driving.perceive)(memory, reading)
        if self.agent_shape:
            memory = select(agent_done(info), jax.vmap(driving.begin)(reading), memory)
        state = AnyRobotState(moved, for_each_agent(self, driving.assess)(memory, reading))
        return state, reward - penalty, terminated, {"task_reward": reward, **info}

    def get_obs(self, state: AnyRobotState, params: Any = None, key: Array | None = None) -> Array:
        return state.situation.features

    def _begun(self, key: Array, state: Any, params: Any) -> AnyRobotState:
        first = for_each_agent(self, lambda x: driving.assess(driving.begin(x), x))
        return AnyRobotState(state, first(self._read(key, state, params)))

    def _read(self, key: Array, state: Any, params: Any) -> Reading:
        fitting, obs = Fitting.of(self.env), self.env.sense(key, state, params)
        params = unwrap_state(self.env, state, params)[1]
        return as_32_bit(for_each_agent(self, lambda x: fitting.reading(x, params))(obs))


class AnyRobotPolicy(struct.PyTreeNode):
    """A `PortablePolicy` for one robot, made from a `policy` that was trained under `AnyRobot`."""

    policy: MemoryPolicy
    params: Any
    fitting: Fitting = struct.field(pytree_node=False)

    is_costly = True  # tells action repeat not to run this policy between decisions
    slows_near_people = True
    least_view = LEAST_VIEW

    def fitted_to(self, env: Any, params: Any) -> "AnyRobotPolicy":
        """Return this policy for the robot of `env` and `params`."""
        return self.replace(params=as_32_bit(params), fitting=Fitting.of(env))

    def init(self, key: Array) -> Any:
        obs = {"lidar": self.fitting.lidar.num_beams, "goal": 3, "wheel_speeds": 2}
        blank = zeros_from(lambda: driving.begin(self._reading(jax.tree.map(jnp.ones, obs))))
        return jnp.asarray(False), blank, self.policy.init(key)

    def act(self, key: Array, memory: Any, obs: Any) -> tuple[Any, Any]:
        begun, kept, inner = memory
        reading = self._reading(obs)
        kept = select(begun, driving.perceive(kept, reading), driving.begin(reading))
        situation = driving.assess(kept, reading)
        action, inner = self.policy.act(key, inner, situation.features)
        command, kept = driving.command(situation, action)
        action = drive.as_action(*command, self.fitting.chassis, self.params)
        return action, (jnp.asarray(True), kept, inner)

    def _reading(self, obs: Any) -> Reading:
        return as_32_bit(self.fitting.reading(obs, self.params))
