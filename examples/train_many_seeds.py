"""Train four CartPole agents at once as one XLA program, and score each."""

import jax

import jaxwh

env, params = jaxwh.make("CartPole-v1")
config = jaxwh.PPOConfig(
    total_steps=100_000, num_envs=64, num_epochs=8, entropy_coef=0.0, normalize_observations=False
)
ppo = jaxwh.PPO(env, config)


def train_and_score(key):
    train_key, test_key = jax.random.split(key)
    state, _ = ppo.train(train_key, params)
    return jaxwh.evaluate(env, params, ppo.policy(state), test_key, episodes=100)["mean_return"]


returns = jax.jit(jax.vmap(train_and_score))(jax.random.split(jax.random.key(0), 4))
print(f"mean returns: {returns}")
