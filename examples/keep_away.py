"""A reward of your own: a cost for coming close to people.

jaxwh train WarehouseLidar-v0 --set extra_rewards=examples.keep_away:KeepAway
"""

import dataclasses

import jax.numpy as jnp

import jaxwh
from jaxwh.envs.warehouse import RewardTerm


@dataclasses.dataclass(frozen=True)
class KeepAway(RewardTerm):
    weight: float = 0.5  # the cost per step at zero distance; at 2, the robot learns to stand still
    distance: float = 1.5  # m between centres, beyond which there is no cost

    def reward(self, step, params):
        people, robot = step.scene.pedestrians, step.robot
        gaps = jnp.hypot(people.x - robot.x, people.y - robot.y)
        return -self.weight * jnp.maximum(1 - gaps / self.distance, 0).sum()


if __name__ == "__main__":
    run = jaxwh.train("WarehouseLidar-v0", "runs/keep-away", settings={"extra_rewards": KeepAway()})
    print(run, run.metrics[-1]["info/keep_away"])
