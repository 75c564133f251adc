"""REINFORCE on CartPole, with a linear policy."""

import jax
import jax.numpy as jnp
import optax

import jaxwh

env, params = jaxwh.make("CartPole-v1")
optimiser = optax.adam(0.3)


def update(carry, key):
    weights, opt_state = carry

    def sample(key, obs):
        return jax.random.categorical(key, obs @ weights)

    steps = jaxwh.rollout(env, params, sample, key, num_envs=32, num_steps=500)
    returns = jaxwh.discounted_returns(steps.reward, steps.terminated, steps.truncated, 0.99)
    # Only episodes that end within the rollout have a complete return.
    whole = jnp.flip(jnp.flip(steps.terminated | steps.truncated, 0).cumsum(0), 0) > 0
    advantage = jnp.where(whole, returns - returns.mean(where=whole), 0)

    def loss(weights):
        logits = steps.obs @ weights
        log_prob = -optax.softmax_cross_entropy_with_integer_labels(logits, steps.action)
        return -(log_prob * advantage).mean()

    change, opt_state = optimiser.update(jax.grad(loss)(weights), opt_state)
    return (optax.apply_updates(weights, change), opt_state), None


@jax.jit
def train_and_score(key):
    weights, (train_key, test_key) = jnp.zeros((4, 2)), jax.random.split(key)
    start = weights, optimiser.init(weights)
    (weights, _), _ = jax.lax.scan(update, start, jax.random.split(train_key, 100))
    return jaxwh.evaluate(env, params, lambda key, obs: (obs @ weights).argmax(), test_key, 100)


score = train_and_score(jax.random.key(0))["mean_return"]
print(f"mean return {score:.1f}")
