"""The learning half of an update: epochs of minibatch steps."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxwh.batch.sharding import Team
from jaxwh.core import random
from jaxwh.ppo.config import PPOConfig
from jaxwh.ppo.loss import Samples, ppo_loss
from jaxwh.ppo.networks import ActorCritic
from jaxwh.ppo.shuffle import deal


def optimiser(config: PPOConfig) -> optax.GradientTransformation:
    return optax.chain(
        optax.clip_by_global_norm(config.max_grad_norm), optax.adam(config.learning_rate, eps=1e-5)
    )


def optimise(
    network: ActorCritic,
    weights: Any,
    opt_state: Any,
    samples: Samples,
    key: Array,
    config: PPOConfig,
    team: Team,
) -> tuple[Any, Any, dict[str, Array]]:
    """`(weights, opt_state, diagnostics)`, the last averaged over all minibatches of all epochs.

    `samples` are this device's, as [time, env, ...].
    """
    steps, instances = samples.advantage.shape
    if not config.memory_size:
        samples = jax.tree.map(lambda x: x.reshape(steps * instances, *x.shape[2:]), samples)

    def gradient_of(weights: Any, rows: Array) -> tuple[Any, dict[str, Array]]:
        index = (slice(None), rows) if config.memory_size else rows
        chosen = jax.tree.map(lambda x: x.at[index].get(mode="promise_in_bounds"), samples)
        return jax.grad(ppo_loss, has_aux=True)(weights, network, chosen, config)

    def minibatch(carry: tuple[Any, Any], rows: Array) -> tuple[tuple[Any, Any], dict[str, Array]]:
        weights, opt_state = carry
        gradient, diagnostics = team.mean(gradient_of(weights, rows))
        change, opt_state = optimiser(config).update(gradient, opt_state)
        diagnostics["grad_norm"] = optax.tree.norm(gradient)
        return (optax.apply_updates(weights, change), opt_state), diagnostics

    def epoch(key: Array) -> Array:
        if config.memory_size:  # whole sequences
            return deal(key, instances, config.num_minibatches, team)
        instance, step = jnp.divmod(
            deal(key, instances * steps, config.num_minibatches, team), steps
        )
        return step * instances + instance

    hands = jax.vmap(epoch)(random.fold_in(key, jnp.arange(config.num_epochs)))
    hands = hands.reshape(-1, hands.shape[-1])
    (weights, opt_state), diagnostics = jax.lax.scan(minibatch, (weights, opt_state), hands)
    return weights, opt_state, {name: values.mean() for name, values in diagnostics.items()}
