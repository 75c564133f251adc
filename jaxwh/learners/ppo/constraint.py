"""One constraint of PPO-Lagrangian: the estimate of its cost, and its Lagrange multiplier.

The multiplier follows a proportional-integral (PI) rule, after Stooke et al. (2020). The rule acts
on the relative violation and on a logarithmic scale, so the same gains suit costs of any size.
"""

from typing import Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxwh.core.reprs import Node
from jaxwh.networks.normalisers import RunningMeanVariance

# A multiplier is _LINEAR_BELOW * (exp(u) - 1), for a controller output u from 0 to _MAX_OUTPUT. It
# therefore reaches exactly 0 under a slack limit, and stops near 100 under an infeasible one.
_LINEAR_BELOW, _MAX_OUTPUT = 0.25, 6.0


class Constraint(Node):
    """The training state of one cost limit. Every array is a float32 scalar.

    Attributes:
        moments: the running statistics of the discounted cost, by which the cost is normalised.
        total: the sum of the costs of recent episodes, in which older ones count for less.
        episodes: the number of those episodes, counted in the same way.
        integral: the controller's integral term.
        weight: the multiplier, in normalised reward for each unit of normalised cost.
    """

    moments: RunningMeanVariance
    total: Array
    episodes: Array
    integral: Array
    weight: Array

    @classmethod
    def initial(cls) -> Self:
        """Return a constraint that has seen no episode, and whose multiplier is 0."""
        return cls(RunningMeanVariance.unit(), *jnp.zeros(4, jnp.float32))

    def with_episodes(self, total: Array, count: Array, window: int) -> Self:
        """Add `count` finished episodes whose costs sum to `total`.

        The weight of earlier episodes decays over about `window` episodes. The decay is by episode
        and not by update, because one update may finish few episodes or none, and the few that it
        finishes are mostly short.
        """
        kept = jnp.exp(-count / window)
        return self.replace(total=kept * self.total + total, episodes=kept * self.episodes + count)

    def adjusted(self, limit: ArrayLike, rate: ArrayLike, gain: ArrayLike) -> Self:
        """Take one step of the controller.

        Args:
            limit: the limit on the mean cost of an episode.
            rate: the integral gain.
            gain: the proportional gain.

        Returns:
            The constraint with its new weight, which stays 0 until an episode has finished.
        """
        allowed = limit * self.episodes
        scale = jnp.maximum(jnp.abs(self.total), allowed)
        violation = (self.total - allowed) / jnp.where(scale > 0, scale, 1)
        integral = jnp.clip(self.integral + rate * violation, 0, _MAX_OUTPUT)
        output = jnp.clip(integral + gain * violation, 0, _MAX_OUTPUT)
        return self.replace(integral=integral, weight=_LINEAR_BELOW * jnp.expm1(output))
