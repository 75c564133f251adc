"""PPO's weights, with the normalisers of their inputs."""

from typing import Any

from flax import struct
from jax import Array

from jaxwh.batch.sharding import DeviceAxis
from jaxwh.core.reprs import Node
from jaxwh.networks.actor_critic import ActorCritic, Outputs
from jaxwh.networks.encoders import Inputs
from jaxwh.networks.normalisers import RunningMeanVariance


class Agent(Node):
    """PPO's network, weights and normalisers. It takes one observation's `Inputs`, or a batch."""

    weights: Any
    obs_moments: RunningMeanVariance | None  # of `Inputs.vector`; None if it is not normalised
    state_moments: RunningMeanVariance | None  # of the state features, for a privileged critic
    network: ActorCritic = struct.field(pytree_node=False)

    def normalised(self, inputs: Inputs) -> Inputs:
        """Return `inputs` standardised, as the network receives them."""
        if self.obs_moments is not None:
            inputs = inputs._replace(vector=self.obs_moments.standardise(inputs.vector))
        if self.state_moments is not None and inputs.state is not None:
            inputs = inputs._replace(state=self.state_moments.standardise(inputs.state))
        return inputs

    def update_normalisers(self, inputs: Inputs, axis: DeviceAxis) -> "Agent":
        """Return the agent with normalisers updated from a rollout's inputs [time, env, ...]."""
        batches = {"obs_moments": inputs.vector, "state_moments": inputs.state}
        moments = {name: getattr(self, name) for name in batches}
        updated = {k: x.update(batches[k], axis) for k, x in moments.items() if x is not None}
        return self.replace(**updated)

    def apply(self, inputs: Inputs, memory: Array | None = None) -> Outputs:
        outputs: Any = self.network.apply(self.weights, self.normalised(inputs), memory)
        return outputs
