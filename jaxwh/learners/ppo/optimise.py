"""PPO's optimiser."""

import optax

from jaxwh.learners.ppo.config import PPOConfig


def optimiser(config: PPOConfig) -> optax.GradientTransformation:
    """Return Adam with gradient clipping, at the learning rate in `config`.

    It flattens the weights into one vector, so a step takes a few kernels in total instead of a few
    for each array. A checkpoint stores Adam's moments in that flat form.
    """
    clip = optax.clip_by_global_norm(config.max_grad_norm)
    return optax.flatten(optax.chain(clip, optax.adam(config.learning_rate, eps=1e-5)))
