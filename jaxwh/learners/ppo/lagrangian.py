"""PPO-Lagrangian (Ray et al., 2019): PPO under limits on the mean costs of an episode.

It differs from PPO in its advantages. Each limited cost has a critic and a multiplier, and the
policy follows the reward's advantage minus each cost's advantage times its multiplier.
"""

import functools
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxwh.batch.episodes import finished_episodes
from jaxwh.batch.runner import Transition
from jaxwh.core.errors import InputError, check_float32, check_number
from jaxwh.learners.ppo.agent import Agent
from jaxwh.learners.ppo.config import PPOConfig
from jaxwh.learners.ppo.constraint import Constraint
from jaxwh.learners.ppo.trainer import PPO, Estimates
from jaxwh.learners.returns import gae, running_returns
from jaxwh.learners.types import TrainState
from jaxwh.networks.actor_critic import ActorCritic, Outputs
from jaxwh.networks.encoders import Inputs
from jaxwh.networks.heads import MLP, Parts
from jaxwh.wrappers.costs import checked_cost_names, cost_key, reporting_costs


class PPOLagrangianConfig(PPOConfig):
    """PPO's hyperparameters, with the cost limits and the gains of their multipliers.

    The limits are traced, and only the names of the limited costs are static.
    """

    # Upper limits on the mean undiscounted costs of an episode, such as
    # close_pass=0.5,collision=0.01.
    cost_limits: Mapping[str, float] = struct.field(default_factory=dict)
    # Integral gain of the Lagrange multipliers, which sets how fast each changes per update with
    # the relative violation of its limit.
    multiplier_rate: float = 0.04
    # Proportional gain of the Lagrange multipliers, which damps their oscillation; 0 turns it off.
    multiplier_gain: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.cost_limits, Mapping):  # an arbitrary Mapping is not a pytree
            object.__setattr__(self, "cost_limits", dict(self.cost_limits))

    def check(self) -> None:
        """Raise `InputError` for settings that cannot train."""
        super().check()
        if not isinstance(limits := self.cost_limits, Mapping):
            raise InputError(f"cost_limits must be a dict of limits by cost name, not {limits!r}")
        for name, limit in limits.items():
            check_number(f"the limit on {name}", limit, 0)
            check_float32(f"the limit on {name}", limit)
        for name in ("multiplier_rate", "multiplier_gain"):
            check_number(name, getattr(self, name), 0)


class CostCritics(nn.Module):
    """An MLP for each cost. Weights are stored by cost name, so fine-tuning can match them."""

    hidden_sizes: tuple[int, ...]
    activation: str
    cost_names: tuple[str, ...]
    dot_general: Any = None  # as for `nn.Dense`

    @nn.compact
    def __call__(self, x: Parts) -> Array:
        """Return the values [..., costs] for the features `x` [..., n]."""
        critic = functools.partial(
            MLP, self.hidden_sizes, self.activation, 1, dot_general=self.dot_general
        )
        return jnp.concatenate([critic(name=name)(x) for name in self.cost_names], -1)


class ActorCostCritic(ActorCritic):
    """An `ActorCritic` whose `value` is [..., 1 + costs]: the reward's, and then each cost's."""

    cost_names: tuple[str, ...] = ()

    def setup(self) -> None:
        super().setup()
        self.cost_critics = CostCritics(
            self.hidden_sizes, self.activation, self.cost_names, self.dot_general
        )

    def __call__(  # type: ignore[override]
        self, inputs: Inputs, memory: Array | None = None, ended: Array | None = None
    ) -> Outputs:
        """Apply the actor and all the critics, which read the same features."""
        outputs = super().__call__(inputs, memory, ended)
        known = tuple(x for x in (self.read(inputs), outputs.memory, inputs.state) if x is not None)
        values = outputs.value[..., None], self.cost_critics(known)
        return outputs._replace(value=jnp.concatenate(values, -1))


class ConstrainedAgent(Agent):
    """PPO's agent with its constraints, so that fine-tuning starts from their multipliers."""

    constraints: dict[str, Constraint]


class PPOLagrangian(PPO):
    """PPO that maximises the return while it keeps mean episode costs within limits.

    It takes the arguments of `Learner`, with a `PPOLagrangianConfig` and an env that has
    `cost_names`. A limit applies to the undiscounted sum of a cost over an episode, averaged over
    the episodes of the stochastic training policy. The metrics report that mean as
    `info/cost/NAME`, and the multiplier as `multiplier/NAME`, in reward for each unit of cost.

    It has PPO's presets. The limits are traced, so a sweep over them compiles once. Each multiplier
    starts at 0, and follows the relative violation over about the last `num_envs` episodes. Rewards
    and costs are normalised for this, so the gains do not depend on their units. The costs'
    advantages are discounted by `gamma`.

    - A multiplier needs a few hundred updates to settle. If the cost approaches its limit too
      slowly, raise `multiplier_rate`. If it oscillates, lower that or raise `multiplier_gain`.
    - If no policy can meet a limit, its multiplier rises to a cap, and the policy almost ignores
      the reward.
    - Fine-tuning keeps the cost critics and the multipliers, unless a new cost is limited. They
      then all restart, with a warning. A PPO run can be fine-tuned with PPO-Lagrangian, and the
      other way round.
    """

    Config = PPOLagrangianConfig
    _Network = ActorCostCritic
    training_only = *PPO.training_only, "cost_critics", "constraints"

    @property
    def _limited(self) -> tuple[str, ...]:
        """The names of the limited costs, in the order of the critics' values."""
        return tuple(sorted(self.config.cost_limits))

    def training_env(self) -> Any:
        """Return the env with the limited costs in its `info`."""
        known = checked_cost_names(self.env)
        if not self.config.cost_limits:
            raise InputError(
                f"PPO-Lagrangian needs a limit on at least one cost: set {self.name}.cost_limits, "
                f"as in {known[0]}=0.5. The costs of {self.env.name} are {', '.join(known)}"
            )
        return reporting_costs(super().training_env(), self.config.cost_limits)

    @functools.cached_property
    def network(self) -> ActorCritic:
        """The actor and all the critics, as one flax module."""
        return super().network.clone(cost_names=self._limited)

    def init_state(self, key: Array, example: Transition) -> TrainState:
        """Return PPO's state for `key` and `example`, with every multiplier at 0."""
        state = super().init_state(key, example)
        constraints = {name: Constraint.initial() for name in self._limited}
        return state.replace(
            agent=ConstrainedAgent(**vars(state.agent), constraints=constraints),
            running_return=jnp.zeros((self.config.num_envs, 1 + len(constraints)), jnp.float32),
        )

    def _estimate(self, state: TrainState, rollout: Transition) -> Estimates:
        """Update the multipliers, and estimate the advantages of the Lagrangian.

        The last axis of `signals`, and of the arrays derived from it, is the reward then each cost.
        """
        config, axis, names = self.config, self.device_axis, self._limited
        signals = jnp.stack([rollout.reward, *(rollout.info[cost_key(x)] for x in names)], -1)
        carried, sums = jax.vmap(running_returns, (-1, -1, None, None), -1)(
            state.running_return, signals, rollout.ended, config.gamma
        )
        return_moments = state.return_moments.update(sums[..., 0], axis)
        constraints = {
            name: x.replace(moments=x.moments.update(sums[..., at], axis))
            for at, (name, x) in enumerate(self._adjusted(state.agent, rollout).items(), 1)
        }
        # Each critic learns its signal times a normalising factor. `multipliers` are converted back
        # to unnormalised reward per unit of cost.
        one = jnp.float32(1)
        reward_factor = return_moments.rescale(one)
        cost_factors = jnp.stack([x.moments.rescale(one) for x in constraints.values()])
        factors = jnp.append(reward_factor if config.normalize_rewards else one, cost_factors)
        weights = jnp.stack([x.weight for x in constraints.values()])
        multipliers = weights * cost_factors / reward_factor

        value, next_value = rollout.extras[1], self._next_values(state, rollout)
        shared = rollout.terminated, rollout.truncated, config.gamma, config.gae_lambda
        gae_of_each = jax.vmap(gae, (-1, -1, -1, None, None, None, None), -1)
        advantages = gae_of_each(signals * factors, value, next_value, *shared)
        targets = value + advantages
        advantage = (advantages * jnp.append(one, -multipliers) * factors[0] / factors).sum(-1)

        explained = 1 - axis.mean_and_variance(advantages)[1] / axis.mean_and_variance(targets)[1]
        metrics = {"explained_variance": explained[0]}
        for at, name in enumerate(names):
            metrics[f"multiplier/{name}"] = multipliers[at]
            metrics[f"cost_explained_variance/{name}"] = explained[1 + at]
        agent = state.agent.replace(constraints=constraints)
        state = state.replace(agent=agent, running_return=carried, return_moments=return_moments)
        return Estimates(state, advantage, targets, metrics)

    def _adjusted(self, agent: ConstrainedAgent, rollout: Transition) -> dict[str, Constraint]:
        """Return the agent's constraints after the episodes that ended in the rollout."""
        config, ended = self.config, finished_episodes(self.env, rollout)
        costs = {name: rollout.episode.info[cost_key(name)] for name in self._limited}
        totals = {name: jnp.where(ended, x, 0).sum() for name, x in costs.items()}
        totals, count = self.device_axis.sum((totals, ended.sum(dtype=jnp.float32)))
        return {
            name: agent.constraints[name]
            .with_episodes(totals[name], count, window=config.num_envs)
            .adjusted(config.cost_limits[name], config.multiplier_rate, config.multiplier_gain)
            for name in self._limited
        }

    def memory_bytes(self, like: TrainState) -> int:
        """Return PPO's estimate for the state shapes `like`, plus the cost critics' activations."""
        config = self.config
        floats = len(self._limited) * sum(config.hidden_sizes)
        return (
            super().memory_bytes(like) + 16 * floats * config.batch_size // config.num_minibatches
        )
