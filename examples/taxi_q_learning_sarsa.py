"""Q-learning and Sarsa on Taxi, with 256 taxis filling in one table."""

import jax
import jax.numpy as jnp

import jaxwh

NUM_ENVS, NUM_STEPS, RATE, GAMMA = 256, 6000, 0.25, 0.99
env, params = jaxwh.make("Taxi-v4")
envs = jaxwh.VectorEnv(env, NUM_ENVS)


def explore(key, q, obs, epsilon):
    """Epsilon-greedy among the actions that the mask allows."""
    allowed, (coin_key, pick_key) = env.action_mask(obs) == 1, jax.random.split(key)
    greedy = jnp.where(allowed, q[obs], -jnp.inf).argmax(axis=-1)
    anything = jax.random.categorical(pick_key, jnp.where(allowed, 0.0, -jnp.inf))
    return jnp.where(jax.random.bernoulli(coin_key, epsilon, obs.shape), anything, greedy)


@jax.jit(static_argnames="sarsa")
def learn_and_score(key, sarsa):
    def step(carry, inputs):
        (q, obs, action, state), (key, epsilon) = carry, inputs
        next_obs, state, reward, terminated, _, info = envs.step(state, action, params)
        # Bootstrap from the observation before any reset, which `next_obs` is not if the episode
        # ended. Both calls of `explore` share a key, so Sarsa's target uses the action taken next.
        reached = info["final_observation"]
        follow_up = explore(key, q, reached, epsilon if sarsa else 0.0)
        target = jaxwh.td_targets(reward, q[reached, follow_up], terminated, GAMMA)
        # Taxis that made the same move share one update.
        sharing = jnp.zeros_like(q).at[obs, action].add(1)[obs, action]
        learned = q.at[obs, action].add(RATE * (target - q[obs, action]) / sharing)
        return (learned, next_obs, explore(key, q, next_obs, epsilon), state), None

    start_key, first_key, learn_key, test_key = jax.random.split(key, 4)
    (obs, state), q = envs.reset(start_key, params), jnp.zeros((500, 6))
    start = q, obs, explore(first_key, q, obs, 1.0), state
    inputs = jax.random.split(learn_key, NUM_STEPS), jnp.linspace(0.3, 0.0, NUM_STEPS)
    (q, *_), _ = jax.lax.scan(step, start, inputs)
    return jaxwh.evaluate(env, params, lambda key, obs: explore(key, q, obs, 0.0), test_key, 5000)


q_learning, sarsa = (learn_and_score(jax.random.key(0), s)["mean_return"] for s in (False, True))
print(f"Q-learning {q_learning:.2f}, Sarsa {sarsa:.2f}; the optimum is 7.93")
