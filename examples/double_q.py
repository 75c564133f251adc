"""A learner of your own: double Q-learning from a replay buffer.

jaxwh train Acrobot-v1 --algo examples.double_q:DoubleQ --set doubleq.learning_rate=1e-3
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jaxwh
from jaxwh.networks import MLP, Features


class DoubleQConfig(jaxwh.LearnerConfig):
    total_steps: int = jaxwh.static(200_000)
    num_envs: int = jaxwh.static(16)
    num_steps: int = jaxwh.static(1)
    rollouts_per_update: int = jaxwh.static(250)
    capacity: int = jaxwh.static(200_000)
    learning_rate: float = 1e-3
    gamma: float = 0.99
    tau: float = 0.02  # how far the target network moves on each step


class DoubleQ(jaxwh.Learner):
    Config = DoubleQConfig

    def setup(self):
        features = Features(self.observation_space, self.encoder)
        self.q = nn.Sequential([features, MLP((64, 64), "relu", self.action_space.n)])
        self.adam = optax.scale_by_adam()

    def init_state(self, key, example):
        weights, capacity = self.q.init(key, example.obs), self.config.capacity
        rows = jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape), x.dtype), example)
        agent = {"weights": weights, "target": weights, "epsilon": 1.0}
        return jaxwh.TrainState(agent, self.adam.init(weights), buffer=(rows, 0))

    def act(self, agent, key, memory, obs, deterministic):
        coin, pick = jax.random.split(key)
        explore = jax.random.uniform(coin) < (0.0 if deterministic else agent["epsilon"])
        best = self.q.apply(agent["weights"], obs).argmax()
        return jaxwh.Decision(jnp.where(explore, self.action_space.sample(pick), best))

    def learn(self, state, key, rollout, progress):
        config, weights = self.config, state.agent["weights"]
        target, (rows, count) = state.agent["target"], state.buffer
        places = (count + jnp.arange(config.batch_size)) % config.capacity
        places = places.reshape(rollout.reward.shape)
        rows = jax.tree.map(lambda x, new: x.at[places].set(new), rows, rollout.essentials())
        count += config.batch_size
        chosen = jax.random.randint(key, (128,), 0, jnp.minimum(count, config.capacity))
        batch = jax.tree.map(lambda x: x[chosen], rows)

        def value(weights, obs, action):
            return (self.q.apply(weights, obs) * nn.one_hot(action, self.action_space.n)).sum(-1)

        next_value = value(target, batch.next_obs, self.q.apply(weights, batch.next_obs).argmax(-1))
        td_target = jaxwh.td_targets(batch.reward, next_value, batch.terminated, config.gamma)
        loss, gradient = jax.value_and_grad(
            lambda weights: optax.l2_loss(value(weights, batch.obs, batch.action), td_target).mean()
        )(weights)
        direction, opt_state = self.adam.update(gradient, state.opt_state)
        weights = optax.tree.add_scale(weights, -config.learning_rate * (1 - progress), direction)
        target = optax.incremental_update(weights, target, config.tau)
        agent = {
            "weights": weights,
            "target": target,
            "epsilon": jnp.maximum(1 - 5 * progress, 0.05),
        }
        return state.replace(agent=agent, opt_state=opt_state, buffer=(rows, count)), {"loss": loss}


if __name__ == "__main__":
    run = jaxwh.train("Acrobot-v1", "runs/double-q", algo=DoubleQ)
    print(run, jaxwh.evaluate(run.env, run.params, run.policy, jax.random.key(0))["mean_return"])
