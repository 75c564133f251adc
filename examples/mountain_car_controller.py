"""Score a rule-based MountainCar controller over 100 episodes."""

import jax
import jax.numpy as jnp

import jaxwh

env, params = jaxwh.make("MountainCar-v0")


def controller(key, obs):
    """Push the way the car is rolling, which always adds energy; from rest, push downhill."""
    position, velocity = obs
    rightwards = jnp.where(velocity == 0, jnp.cos(3 * position) < 0, velocity > 0)
    return jnp.where(rightwards, 2, 0)


scores = jaxwh.evaluate(env, params, controller, jax.random.key(0), episodes=100)  # one jit
print(f"mean return {scores['mean_return']:.1f}, at the goal {scores['success_rate']:.0%}")
