"""What a user might write, at the top of a module so that a run can name it."""

import dataclasses
import random
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jaxwh
from jaxwh import spaces
from jaxwh.envs.warehouse import FloorGenerator, Ray, RewardTerm, Sensor, WarehouseLidar, rack_hall
from jaxwh.networks import MLP, Features, PolicyHead


class Wide(nn.Module):
    width: int = 8
    activation: Callable = nn.tanh
    first_weights: Callable = nn.initializers.orthogonal()

    @nn.compact
    def __call__(self, obs):
        return self.activation(nn.Dense(self.width, kernel_init=self.first_weights)(obs))


class A2CConfig(jaxwh.LearnerConfig):
    total_steps: int = jaxwh.static(200 * 512)
    num_envs: int = jaxwh.static(64)
    num_steps: int = jaxwh.static(8)
    learning_rate: float = 0.02
    gamma: float = 0.5


class A2C(jaxwh.Learner):
    """It says nothing of devices."""

    Config = A2CConfig

    def setup(self):
        features = Features(self.observation_space, self.encoder)
        self.actor = nn.Sequential([features, PolicyHead(self.action_space)])
        self.critic = nn.Sequential([features, MLP((16,), "tanh", 1), lambda x: x[..., 0]])
        self.optimiser = optax.adam(self.config.learning_rate)

    def init_state(self, key, example):
        nets = {"actor": self.actor, "critic": self.critic}
        agent = {name: net.init(key, example.obs) for name, net in nets.items()}
        return jaxwh.TrainState(agent, self.optimiser.init(agent))

    def act(self, agent, key, memory, obs, deterministic):
        policy = self.actor.apply(agent["actor"], obs)
        return jaxwh.Decision(policy.mode() if deterministic else policy.sample(key))

    def learn(self, state, key, rollout, progress):
        next_value = self.critic.apply(state.agent["critic"], rollout.next_obs)
        target = jaxwh.td_targets(rollout.reward, next_value, rollout.terminated, self.config.gamma)

        def loss(agent):
            error = target - self.critic.apply(agent["critic"], rollout.obs)
            log_prob = self.actor.apply(agent["actor"], rollout.obs).log_prob(rollout.action)
            return (error**2 - log_prob * jax.lax.stop_gradient(error)).mean()

        value, gradient = jax.value_and_grad(loss)(state.agent)
        change, opt_state = self.optimiser.update(gradient, state.opt_state)
        agent = optax.apply_updates(state.agent, change)
        return state.replace(agent=agent, opt_state=opt_state), {"loss": value}


@dataclasses.dataclass(frozen=True)
class LongerPoles(jaxwh.Hook):
    """Its state counts each instance's episodes, and its pole grows with them."""

    growth: float = 0.01

    def init(self, key, env, num_envs):
        return jnp.zeros(num_envs, jnp.int32)

    def params(self, key, counts, num_envs):
        return {"length": 0.5 + self.growth * counts}

    def update(self, key, counts, rollout):
        counts += rollout.ended.sum(0)
        return counts, {"episodes": counts.sum()}


@dataclasses.dataclass(frozen=True)
class Whisker(Sensor):
    angle: float = 0.0

    def spaces(self, params):
        return {"whisker": spaces.Box(0.0, params.lidar_range, ())}

    def read(self, key, robot, scene, params):
        way = robot.heading + self.angle
        ray = Ray(robot.x, robot.y, jnp.cos(way), jnp.sin(way))
        return {"whisker": scene.cast(ray, params.lidar_range)}


@dataclasses.dataclass(frozen=True)
class Toll(RewardTerm):
    per_metre: float = 1.0

    def reward(self, step, params):
        return -self.per_metre * jnp.hypot(
            step.robot.x - step.before.x, step.robot.y - step.before.y
        )


@dataclasses.dataclass(frozen=True)
class LongHalls(FloorGenerator):
    """With more rows and bays than any built-in floor, and two docks."""

    def generate(self, seed):
        draw = random.Random(seed)
        rows, bays = draw.randint(2, 5), draw.randint(2, 4)
        aisles = [draw.uniform(2.7, 3.2) for _ in range(rows + 1)]
        sizes = aisles, [1.2] * rows, [3.0] * (bays + 1), [3.5] * bays
        return rack_hall(*sizes, draw.random(), (0.1, 0.9), pallets=[(1, 0)])


@dataclasses.dataclass(frozen=True)
class Bare(WarehouseLidar):
    pass


@dataclasses.dataclass(frozen=True)
class Tolled(WarehouseLidar):
    extra_rewards: tuple = (Toll(0.1),)

    @property
    def name(self):
        return "Tolled"
