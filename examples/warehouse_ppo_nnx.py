"""PPO on the warehouse in one file, with flax.nnx. Copy it to write your own training loop."""

import jax
import jax.numpy as jnp
import optax
from flax import nnx

import jaxwh
from jaxwh.wrappers import ActionRepeat, ProgressShaping

GAMMA, GAE_LAMBDA, CLIP, EPOCHS, MINIBATCHES = 0.98, 0.9, 0.2, 2, 8


def features(obs):
    nearness = 1 / jnp.maximum(obs["lidar"], 0.3)
    return jnp.concatenate([nearness, obs["goal"], obs["wheel_speeds"]], -1)


def mlp(inputs, outputs, rngs):
    first, second = nnx.Linear(inputs, 64, rngs=rngs), nnx.Linear(64, 64, rngs=rngs)
    last = nnx.Linear(64, outputs, kernel_init=nnx.initializers.zeros, rngs=rngs)
    return nnx.Sequential(first, nnx.relu, second, nnx.relu, last)


class Agent(nnx.Module):
    def __init__(self, inputs, rngs):
        self.actor, self.critic = mlp(inputs, 2, rngs), mlp(inputs, 1, rngs)
        self.log_std = nnx.Param(jnp.full(2, -0.7))

    def log_prob(self, x, action):
        std = jnp.exp(self.log_std[...])
        return jax.scipy.stats.norm.logpdf(action, self.actor(x), std).sum(-1)

    def value(self, x):
        return self.critic(x)[..., 0]


def loss(agent, x, action, old_log_prob, advantage, target):
    ratio = jnp.exp(agent.log_prob(x, action) - old_log_prob)
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    surrogate = jnp.minimum(ratio * advantage, ratio.clip(1 - CLIP, 1 + CLIP) * advantage)
    return (0.5 * (agent.value(x) - target) ** 2 - surrogate).mean()


def train(env, params, updates, num_envs, num_steps):
    envs, rngs = jaxwh.VectorEnv(env, num_envs), nnx.Rngs(0)
    obs, state = envs.reset(rngs(), params)
    agent = Agent(features(obs).shape[-1], rngs)
    rate = optax.linear_schedule(3e-3, 0.0, updates * EPOCHS * MINIBATCHES)
    adam = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(rate))
    optimizer = nnx.Optimizer(agent, adam, wrt=nnx.Param)

    @jax.jit  # an nnx module is a pytree
    def collect(agent, obs, state, key):
        def step(carry, key):
            x, state = features(carry[0]), carry[1]
            noise = jnp.exp(agent.log_std[...]) * jax.random.normal(key, (num_envs, 2))
            action = agent.actor(x) + noise
            obs, state, reward, terminated, truncated, info = envs.step(state, action, params)
            # A truncated episode bootstraps from its last observation, not from the reset's.
            next_value = agent.value(features(info["final_observation"]))
            return (obs, state), (x, action, reward / 100, next_value, terminated, truncated)

        carry, rows = jax.lax.scan(step, (obs, state), jax.random.split(key, num_steps))
        x, action, reward, next_value, terminated, truncated = rows
        value = agent.value(x)
        advantage = jaxwh.gae(reward, value, next_value, terminated, truncated, GAMMA, GAE_LAMBDA)
        batch = x, action, agent.log_prob(x, action), advantage, value + advantage
        return carry, jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), batch), reward.mean()

    @nnx.jit
    def learn(agent, optimizer, batch, rows):
        optimizer.update(agent, nnx.grad(loss)(agent, *(x[rows] for x in batch)))

    for update in range(updates):
        (obs, state), batch, reward = collect(agent, obs, state, rngs())
        for _ in range(EPOCHS):
            order = jax.random.permutation(rngs(), num_envs * num_steps)
            for rows in order.reshape(MINIBATCHES, -1):
                learn(agent, optimizer, batch, rows)
        if update % 20 == 0:
            print(f"update {update}: mean shaped reward {100 * reward:.2f}")
    return agent


def greedy(agent, key, obs):
    return agent.actor(features(obs))


def main(updates=200, num_envs=512, num_steps=32, episodes=1000, **settings):
    env, params = jaxwh.make("WarehouseLidar-v0", waypoint=1.2, **settings)
    # Decide five times a second, and reward progress along the route.
    env = ProgressShaping(ActionRepeat(env, 4), weight=5.0, final_weight=5.0)
    agent = train(env, params, updates, num_envs, num_steps)
    # `from_policy` moves the action repeat into the policy, and scores it on the unshaped reward.
    run = jaxwh.Run.from_policy(env, params, jax.tree_util.Partial(greedy, agent), name="nnx-ppo")
    result = jaxwh.compare([run, "baseline:reactive"], episodes=episodes, layouts="test")
    for name, figures in zip(result.names, result.figures, strict=True):
        print(f"{name} delivers {figures['delivery_rate'].value:.1%} on unseen floors")
    return run, result


if __name__ == "__main__":
    main()
