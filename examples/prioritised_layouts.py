"""A curriculum of your own: replay the layouts with most to learn, as prioritised level replay does
(Jiang et al., 2021).

jaxwh train WarehouseLidar-v0 --hook examples.prioritised_layouts:PrioritisedLayouts
"""

import dataclasses

import jax
import jax.numpy as jnp

import jaxwh


@dataclasses.dataclass(frozen=True)
class PrioritisedLayouts(jaxwh.Hook):
    """Its state is each layout's score: a running mean of the absolute advantage there."""

    exponent: float = 2.0
    uniform: float = 0.3  # the fraction of layouts sampled uniformly, so that no score goes stale
    rate: float = 0.3

    def init(self, key, env, num_envs):
        return jnp.ones(len(env.floors))  # high, so that each layout is tried

    def params(self, key, scores, num_envs):
        weights = scores**self.exponent
        probabilities = (1 - self.uniform) * weights / weights.sum() + self.uniform / len(scores)
        # It takes effect when each environment's next episode starts.
        return {"only_layout": jax.random.choice(key, len(scores), (num_envs,), p=probabilities)}

    def update(self, key, scores, rollout):
        def by_layout(values):
            return jnp.bincount(rollout.state.layout.ravel(), values.ravel(), length=len(scores))

        steps = by_layout(jnp.ones_like(rollout.advantage))
        latest = by_layout(jnp.abs(rollout.advantage)) / jnp.maximum(steps, 1)
        scores = jnp.where(steps > 0, scores + self.rate * (latest - scores), scores)
        return scores, {"mean_score": scores.mean(), "layouts_played": (steps > 0).sum()}


if __name__ == "__main__":
    run = jaxwh.train("WarehouseLidar-v0", "runs/prioritised", hook=PrioritisedLayouts())
    print(run, run.metrics[-1]["delivery_rate"])
