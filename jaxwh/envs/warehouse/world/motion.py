"""One step of everything that moves. It knows nothing of goals, rewards or termination."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.core.fusion import compute_once
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.types import Crowd, Forklifts, Pedestrians, RobotState, WarehouseParams
from jaxwh.envs.warehouse.world import contact, drive, forklifts, pedestrians, roaming
from jaxwh.envs.warehouse.world.bodies import for_each_robot
from jaxwh.envs.warehouse.world.chassis import DEFAULT_CHASSIS, Chassis

ROBOTS, PEDESTRIANS, FORKLIFTS = range(3)  # the counters that derive each kind's key
ROAMERS = 1, PEDESTRIANS  # both words of the counter for the roamers' key


class World(NamedTuple):
    """The robots and the traffic on one floor.

    Attributes:
        robots: the robots' states, with each field [robots], or scalar for a single robot.
        pedestrians: the pedestrians' states, with each field [pedestrians].
        forklifts: the forklifts' states, with each field [forklifts].
    """

    robots: RobotState  # each field [robots], or a scalar for a lone robot
    pedestrians: Pedestrians
    forklifts: Forklifts

    def step(
        self,
        key: Array,
        time: Array,
        actions: Array,
        floor: Floor,
        params: WarehouseParams,
        chassis: Chassis = DEFAULT_CHASSIS,
    ) -> tuple["World", Array]:
        """Move everything at once, with each body reacting to the others' previous positions.

        Args:
            key: a random key.
            time: the int32 number of steps so far.
            actions: valid actions, [robots, 2], or [2] for a single robot.
            floor: the floor that they are on.
            params: the warehouse's params.
            chassis: the robots' footprint and kind of action, as from `env.chassis`.

        Returns:
            The world 50 ms later, and each robot's `Hit` as int32 [robots], or as a scalar.
        """
        words, several = random.to_words(key), jnp.ndim(self.robots.x)
        numbers = jnp.arange(len(actions)) if several else 0

        def driven(robot: RobotState, action: Array, number: Array) -> RobotState:
            grip = drive.traction(random.threefry(words, (number, ROBOTS)), params)
            return drive.drive(robot, action, params, grip, chassis)

        robots = for_each_robot(driven, self.robots, actions, numbers)
        people, trucks = self.moved_traffic(words, time, floor, params, chassis)
        # The traffic's decisions are discontinuous, and have no useful gradient.
        robots, people, trucks = compute_once((robots, *jax.lax.stop_gradient((people, trucks))))

        robots, hit = for_each_robot(
            lambda a, b: contact.with_fixtures(a, b, chassis, floor, params), self.robots, robots
        )
        hit = contact.with_robots(robots, hit, chassis) if several else hit
        hit = for_each_robot(
            lambda a, b: contact.with_traffic(a, b, people, trucks, chassis), robots, hit
        )
        return World(robots, people, trucks), compute_once(hit)

    def moved_traffic(
        self, words: random.Words, time: Array, floor: Floor, params: WarehouseParams, chassis: Any
    ) -> tuple[Pedestrians, Forklifts]:
        """Move only the traffic, as `step` does.

        Args:
            words: the words of a random key.
            time: the int32 number of steps so far.
            floor: the floor that they are on.
            params: the warehouse's params.
            chassis: a `Chassis`, or any object with the same `body` method.

        Returns:
            The people and the forklifts 50 ms later.
        """
        walking = random.threefry(words, (0, PEDESTRIANS))
        surroundings = chassis.body(self.robots), self.forklifts, floor, params
        people: Pedestrians
        if isinstance(self.pedestrians, Crowd):
            keys = walking, random.threefry(words, ROAMERS)
            people = roaming.move(keys, self.pedestrians, self.robots, *surroundings)
        else:
            people = pedestrians.walk(walking, self.pedestrians, *surroundings)
        trucks = forklifts.move(
            random.threefry(words, (0, FORKLIFTS)),
            time,
            self.forklifts,
            self.robots,
            chassis,
            self.pedestrians,
            floor,
            params,
        )
        return people, trucks
