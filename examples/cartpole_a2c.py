"""Advantage actor-critic on CartPole, with n-step targets."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jaxwh

NUM_UPDATES, NUM_STEPS = 1000, 16
env, params = jaxwh.make("CartPole-v1")
envs = jaxwh.VectorEnv(env, 64)
actor = nn.Sequential([nn.Dense(32), nn.tanh, nn.Dense(2)])
critic = nn.Sequential([nn.Dense(64), nn.relu, nn.Dense(1), lambda value: value[..., 0]])
optimiser = optax.adam(optax.linear_schedule(0.005, 0.0, NUM_UPDATES))


def loss(weights, obs, action, reward, terminated, truncated, reached):
    value, next_value = critic.apply(weights[1], obs), critic.apply(weights[1], reached)
    target = jaxwh.n_step_targets(reward / 100, next_value, terminated, truncated, 0.99, NUM_STEPS)
    advantage = jax.lax.stop_gradient(target) - value
    log_probs = nn.log_softmax(actor.apply(weights[0], obs))
    log_prob = (log_probs * nn.one_hot(action, 2)).sum(-1)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(-1)
    return (advantage**2 - log_prob * jax.lax.stop_gradient(advantage) - 1e-3 * entropy).mean()


def update(carry, key):
    weights, opt_state, now = carry

    def step(now, key):
        action = jax.random.categorical(key, actor.apply(weights[0], now[0]))
        obs, state, reward, terminated, truncated, info = envs.step(now[1], action, params)
        return (obs, state), (
            now[0],
            action,
            reward,
            terminated,
            truncated,
            info["final_observation"],
        )

    now, steps = jax.lax.scan(step, now, jax.random.split(key, NUM_STEPS))
    change, opt_state = optimiser.update(jax.grad(loss)(weights, *steps), opt_state)
    return (optax.apply_updates(weights, change), opt_state, now), None


@jax.jit
def train_and_score(key):
    keys = jax.random.split(key, 5)
    obs, state = envs.reset(keys[0], params)
    weights = actor.init(keys[1], obs), critic.init(keys[2], obs)
    start = weights, optimiser.init(weights), (obs, state)
    (weights, *_), _ = jax.lax.scan(update, start, jax.random.split(keys[3], NUM_UPDATES))

    def greedy(key, obs):
        return actor.apply(weights[0], obs).argmax()

    return jaxwh.evaluate(env, params, greedy, keys[4], episodes=100)


score = train_and_score(jax.random.key(0))["mean_return"]
print(f"mean return {score:.1f}")
