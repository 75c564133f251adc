"""PPO's clipped objective (Schulman et al., 2017)."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxwh.learners.ppo.config import PPOConfig
from jaxwh.networks.actor_critic import ActorCritic
from jaxwh.networks.encoders import Inputs


class Samples(NamedTuple):
    """The samples that PPO learns from. Every field is [samples, ...] or [time, env, ...].

    Attributes:
        advantage: the standardised advantage estimate.
        value_target: the critic's regression target.
        ended: for a recurrent network, whether the step ended its episode. Otherwise None.
    """

    inputs: Inputs  # the normalised observations, as the network's inputs
    choice: Array  # the action, before it is scaled and clipped
    log_prob: Array  # the action's log-probability under the policy that collected it
    advantage: Array
    value_target: Array
    # the recurrent state at the start of each sequence, [1, env, size], or None for a feedforward
    # network
    memory: Array | None = None
    ended: Array | None = None


def ppo_loss(
    weights: Any, network: ActorCritic, samples: Samples, config: PPOConfig
) -> tuple[Array, dict[str, Array]]:
    """Compute the clipped objective, with the value loss and the entropy bonus.

    Args:
        weights: the network's weights, with respect to which the loss is differentiated.
        network: the actor and the critic.
        samples: one minibatch.
        config: the config that gives the clipping range and the loss coefficients.

    Returns:
        The mean loss over the samples, and a dict of its scalar parts and diagnostics.
    """
    memory = None if samples.memory is None else samples.memory[0]
    output: Any = network.apply(weights, samples.inputs, memory, samples.ended)
    distribution, value, _ = output
    log_ratio = distribution.log_prob(samples.choice) - samples.log_prob
    ratio = jnp.exp(log_ratio)
    clipped = jnp.clip(ratio, 1 - config.clip_epsilon, 1 + config.clip_epsilon)
    policy_loss = -jnp.minimum(ratio * samples.advantage, clipped * samples.advantage).mean()
    value_loss = 0.5 * jnp.square(value - samples.value_target).mean()
    entropy = distribution.entropy().mean()
    loss = policy_loss + config.value_coef * value_loss - config.entropy_coef * entropy
    return loss, {
        "loss": loss,
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        "kl": (ratio - 1 - log_ratio).mean(),  # unbiased, and never negative
        "clip_fraction": (ratio != clipped).mean(dtype=jnp.float32),
    }
