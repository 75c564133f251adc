"""The navigator's preprocessing of sensor readings, and its postprocessing of network outputs."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxwh.core.fusion import compute_once
from jaxwh.core.trees import select
from jaxwh.core.trig import sincos
from jaxwh.envs.warehouse.geometry import FAR, greater, lesser
from jaxwh.envs.warehouse.perception import tracking
from jaxwh.envs.warehouse.perception.model import GRIP, Pair, RobotModel
from jaxwh.envs.warehouse.perception.people import speed_near_people
from jaxwh.envs.warehouse.perception.scan import BEAMS, RANGE, end_points
from jaxwh.navigation.features import Returns, features
from jaxwh.navigation.limiter import limited

# The navigator drives a faster robot within these limits, in m/s and rad/s.
TOP_SPEED, TOP_REVERSE, TOP_TURN_RATE = 2.0, 0.5, 3.0
LONGEST_STOP = RANGE / 4  # m of braking, leaving the rest of the lidar range for oncoming traffic

_STATIC = 0.4  # m/s; a slower lidar return counts as static, and is remembered when out of view
_PROGRESS = 0.39  # m that the robot must move to count as no longer stuck
# The robot may reverse only if the rear beam, and the beam at this offset on each side of it, are
# in view.
_BEHIND = BEAMS // 16


class Reading(NamedTuple):
    """The navigator's inputs at one decision."""

    scan: Array  # [64], a standard scan
    goal: Pair  # the waypoint, in metres ahead and to the left
    velocity: Pair  # the forward speed in m/s and the turn rate in rad/s
    model: RobotModel


class Habits(NamedTuple):
    """A summary of the recent past, which lets a feedforward network notice that it is stuck."""

    action: Pair  # the network's last output
    mean_action: Pair  # its moving average
    withheld: Array  # how much the limiter cut the last command, relative to the robot's limits
    anchor: Pair  # where the robot last made progress, in its present frame
    waited: Array  # the number of decisions since then


class Memory(NamedTuple):
    """What the navigator carries from one decision to the next."""

    history: tracking.History
    returns: Returns
    habits: Habits


class Situation(NamedTuple):
    """The navigator's memory, robot model and network input at one decision."""

    memory: Memory
    model: RobotModel  # with the limits that the navigator keeps to
    features: Array


def begin(reading: Reading) -> Memory:
    """Return the memory at the first decision of a trip, when nothing is known to move."""
    scan, zero, zeros = reading.scan, jnp.float32(0), jnp.zeros(BEAMS, jnp.float32)
    returns = Returns(*end_points(jnp.where(scan < 0, RANGE, scan), reading.model), zeros, zeros)
    habits = Habits((zero, zero), (zero, zero), zero, (zero, zero), zero)
    return Memory(tracking.History.start(scan, reading.velocity), returns, habits)


def perceive(before: Memory, reading: Reading) -> Memory:
    """Return the memory `before`, updated with a `reading` taken one control period later."""
    scan, _, velocity, model = reading
    history, motion, comparison = tracking.compare(before.history, scan, velocity, model)
    vx, vy = tracking.velocities(tracking.shipped_weights(), comparison, scan)
    old = before.returns
    fixed_x = jnp.where(old.vx**2 + old.vy**2 < _STATIC**2, old.x, FAR)
    unseen = tracking.remembered(fixed_x, old.y, motion, model)
    x, y = compute_once(select(scan < 0, unseen, end_points(scan, model)))

    habits = before.habits
    anchor = motion.inward(*habits.anchor)
    stuck = anchor[0] ** 2 + anchor[1] ** 2 < lesser(_PROGRESS, 0.7 * model.top_speed) ** 2
    anchor_x, anchor_y, waited = (jnp.where(stuck, x, 0.0) for x in (*anchor, habits.waited + 1))
    habits = habits._replace(anchor=(anchor_x, anchor_y), waited=waited)
    return Memory(history, Returns(x, y, vx, vy), habits)


def assess(memory: Memory, reading: Reading) -> Situation:
    """Compute the network's input from a `reading`, and the `memory` that includes it."""
    _, returns, habits = memory
    model, hidden = reading.model, (reading.scan < 0).astype(jnp.float32)
    rear = sum(hidden[i] for i in (0, _BEHIND, -_BEHIND))
    stoppable = jnp.sqrt(2 * LONGEST_STOP * lesser(model.acceleration, GRIP))
    model = model._replace(
        top_speed=lesser(lesser(model.top_speed, TOP_SPEED), stoppable),
        reverse_speed=jnp.where(rear > 0, 0.0, lesser(model.reverse_speed, TOP_REVERSE)),
        top_turn_rate=lesser(model.top_turn_rate, TOP_TURN_RATE),
    )
    model = RobotModel(*compute_once([jnp.asarray(x, jnp.float32) for x in model]))
    # The slow sine of the waiting time lets a stuck, deterministic policy try different ways out.
    short, long = jnp.tanh(habits.waited / 8), jnp.tanh(habits.waited / 40)
    own = [*habits.action, *habits.mean_action, habits.withheld, short, long]
    own += [long * sincos(habits.waited / 5)[0], hidden @ jnp.ones(BEAMS), model.lidar_x]
    inputs = features(returns, reading.goal, reading.velocity, model, own)
    return Situation(memory, model, inputs)


def command(situation: Situation, action: Array) -> tuple[Pair, Memory]:
    """Turn the network's output into a velocity command.

    Args:
        situation: the situation whose features the network was given.
        action: [2], from -1 to 1: how fast to drive and to turn, within the robot's limits.

    Returns:
        The forward speed in m/s and the turn rate in rad/s, and the memory with this decision
        added to its habits.
    """
    (history, returns, habits), model, (drive, steer) = situation.memory, situation.model, action
    speed = greater(lesser(0.35 + 0.7 * drive, 1.0) * model.top_speed, -model.reverse_speed)
    turn = steer * (0.4 + 0.6 * jnp.abs(steer)) * model.top_turn_rate  # finer near straight
    # If a wheel would be too fast, scale down both speed and turn rate, to keep the curvature.
    scale = 1 / greater((jnp.abs(speed) + jnp.abs(turn) * model.half_track) / model.top_speed, 1.0)
    wanted = compute_once((lesser(scale * speed, speed_near_people(*returns, model)), scale * turn))
    given = limited(wanted, history.velocity, returns.x, returns.y, model)

    lost = jnp.abs(wanted[0] - given[0]) / model.top_speed
    lost += 0.5 * jnp.abs(wanted[1] - given[1]) / model.top_turn_rate
    mean = habits.mean_action
    mean = mean[0] + 0.12 * (drive - mean[0]), mean[1] + 0.12 * (steer - mean[1])
    habits = habits._replace(action=(drive, steer), mean_action=mean, withheld=lost)
    return given, Memory(history, returns, habits)
