"""One step of everything that moves. It knows no task: no goal, reward or ending."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxwh.core import random
from jaxwh.core.fusion import once
from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.types import Forklifts, Pedestrians, Robot, WarehouseParams
from jaxwh.envs.warehouse.world import contact, drive, forklifts, pedestrians
from jaxwh.envs.warehouse.world.bodies import for_each_robot

ROBOTS, PEDESTRIANS, FORKLIFTS = range(3)  # who gets which part of a key


class World(NamedTuple):
    """The bodies on one floor."""

    robots: Robot  # each field [robots], or a scalar for a lone robot
    pedestrians: Pedestrians
    forklifts: Forklifts

    def step(
        self, key: Array, time: Array, actions: Array, floor: Floor, params: WarehouseParams
    ) -> tuple["World", Array]:
        """Everyone moves at once, going by where the others were.

        Args:
            time: int32 steps so far.
            actions: [robots, 2], or [2]: the left and right wheel speeds, as shares of the top.

        Returns:
            The world 50 ms later, and each robot's `Hit`, as int32.
        """
        words, several = random.to_words(key), jnp.ndim(self.robots.x)
        numbers = jnp.arange(len(actions)) if several else 0

        def driven(robot: Robot, action: Array, number: Array) -> Robot:
            grip = drive.traction(random.threefry(words, (number, ROBOTS)), params)
            return drive.drive(robot, action, params, grip)

        robots = for_each_robot(driven, self.robots, actions, numbers)
        people = pedestrians.walk(
            random.threefry(words, (0, PEDESTRIANS)),
            self.pedestrians,
            drive.body(self.robots),
            self.forklifts,
            floor,
            params,
        )
        trucks = forklifts.move(
            random.threefry(words, (0, FORKLIFTS)),
            time,
            self.forklifts,
            self.robots,
            self.pedestrians,
            floor,
            params,
        )
        # The traffic's choices are jumps, with no useful gradient.
        robots, people, trucks = once((robots, *jax.lax.stop_gradient((people, trucks))))

        robots, hit = for_each_robot(
            lambda a, b: contact.with_fixtures(a, b, floor, params), self.robots, robots
        )
        hit = contact.with_robots(robots, hit) if several else hit
        hit = for_each_robot(lambda a, b: contact.with_traffic(a, b, people, trucks), robots, hit)
        return World(robots, people, trucks), once(hit)
