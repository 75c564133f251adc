"""The learning half of an update: epochs of minibatch steps."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxwh.batch.sharding import DeviceAxis
from jaxwh.core import random
from jaxwh.core.trees import merge_leading_axes
from jaxwh.learners.minibatches import minibatch_indices, shuffled_steps
from jaxwh.learners.ppo.config import PPOConfig
from jaxwh.learners.ppo.loss import Samples, ppo_loss
from jaxwh.networks.actor_critic import ActorCritic
from jaxwh.networks.products import blocked_dot_general

# A minibatch's are stacked, so that one kernel writes them all.
_DIAGNOSTICS = "clip_fraction", "entropy", "grad_norm", "kl", "loss", "policy_loss", "value_loss"


def optimiser(config: PPOConfig) -> optax.GradientTransformation:
    """On all the weights as one vector, which takes a few kernels and not a few for each array."""
    clip = optax.clip_by_global_norm(config.max_grad_norm)
    return optax.flatten(optax.chain(clip, optax.adam(config.learning_rate, eps=1e-5)))


def optimise(
    network: ActorCritic,
    weights: Any,
    opt_state: Any,
    samples: Samples,
    key: Array,
    config: PPOConfig,
    axis: DeviceAxis,
) -> tuple[Any, Any, dict[str, Array]]:
    """Train on this device's `samples` [time, env, ...].

    Returns:
        The new weights, the new optimiser state, and the loss's parts and diagnostics, averaged
        over all minibatches of all epochs.
    """
    network = network.clone(dot_general=blocked_dot_general)
    steps, instances = samples.advantage.shape
    if not config.memory_size:
        samples = merge_leading_axes(samples)

    def gradient_of(weights: Any, rows: Array) -> tuple[Any, dict[str, Array]]:
        index = (slice(None), rows) if config.memory_size else rows
        chosen = jax.tree.map(lambda x: x.at[index].get(mode="promise_in_bounds"), samples)
        return jax.grad(ppo_loss, has_aux=True)(weights, network, chosen, config)

    # The loop carries the weights as one vector, so that one kernel updates them all.
    flat_weights, unflatten = ravel_pytree(weights)

    def minibatch(carry: tuple[Array, Any], rows: Array) -> tuple[tuple[Array, Any], Array]:
        flat_weights, opt_state = carry
        gradient, diagnostics = axis.mean(gradient_of(unflatten(flat_weights), rows))
        gradient, _ = ravel_pytree(gradient)
        change, opt_state = optimiser(config).update(gradient, opt_state)
        diagnostics["grad_norm"] = jnp.linalg.norm(gradient)
        row = jnp.stack([diagnostics[name] for name in _DIAGNOSTICS])
        return (flat_weights + change, opt_state), row

    def epoch(key: Array) -> Array:
        if config.memory_size:  # whole sequences
            return minibatch_indices(key, instances, config.num_minibatches, axis)
        return shuffled_steps(key, steps, instances, config.num_minibatches, axis)

    indices = jax.vmap(epoch)(random.fold_in(key, jnp.arange(config.num_epochs)))
    indices = indices.reshape(-1, indices.shape[-1])
    (flat_weights, opt_state), rows = jax.lax.scan(minibatch, (flat_weights, opt_state), indices)
    return unflatten(flat_weights), opt_state, dict(zip(_DIAGNOSTICS, rows.mean(0), strict=True))
