"""An actor and a critic over shared features."""

import dataclasses
from typing import Any, NamedTuple

from jax import Array

from jaxwh.core.spaces import Space
from jaxwh.networks.distributions import Distribution
from jaxwh.networks.encoders import Features, Inputs
from jaxwh.networks.heads import (
    MLP,
    POLICY_GAIN,
    Parts,
    action_distribution,
    log_std_of,
    num_outputs,
)
from jaxwh.networks.memory import CELLS


class Outputs(NamedTuple):
    """The outputs of an `ActorCritic`."""

    distribution: Distribution  # over actions
    value: Array  # [...], in units of the normalised reward
    memory: Array | None  # [..., memory_size], the recurrent state after these inputs


class ActorCritic(Features):
    """Separate actor and critic MLPs over shared features and an optional recurrent state.

    Checkpoints store the weights under these attributes' names, and Adam's moments in their order.
    """

    action_space: Space = dataclasses.field(default=None)
    hidden_sizes: tuple[int, ...] = ()
    activation: str = "tanh"
    memory_size: int = 0
    memory_cell: str = "gru"
    dot_general: Any = None  # as for `nn.Dense`

    def setup(self) -> None:
        super().setup()
        outputs = num_outputs(self.action_space)
        self.actor = MLP(self.hidden_sizes, self.activation, outputs, POLICY_GAIN, self.dot_general)
        self.critic = MLP(self.hidden_sizes, self.activation, 1, dot_general=self.dot_general)
        self.gru = CELLS[self.memory_cell](self.memory_size, self.activation, self.dot_general)
        self.log_std = log_std_of(self, self.action_space)

    def __call__(  # type: ignore[override]
        self, inputs: Inputs, memory: Array | None = None, ended: Array | None = None
    ) -> Outputs:
        """Apply both heads to normalised `inputs`.

        If `ended` is given, the inputs are sequences [time, ...], as for `GRU`.
        """
        features, memory = self._remember(inputs, memory, ended)
        known = features if inputs.state is None else (*features, inputs.state)
        return Outputs(self._distribution(features, inputs), self.critic(known)[..., 0], memory)

    def act(self, inputs: Inputs, memory: Array | None) -> tuple[Distribution, Array | None]:
        """Apply only the actor, which does not need the privileged `inputs.state`."""
        features, memory = self._remember(inputs, memory, None)
        return self._distribution(features, inputs), memory

    def _remember(self, inputs: Inputs, memory: Any, ended: Array | None) -> tuple[Parts, Any]:
        features = self.read(inputs)
        if not self.memory_size:
            return (features,), None
        memory = self.gru(features, memory, ended)
        return (features, memory), memory

    def _distribution(self, features: Parts, inputs: Inputs) -> Distribution:
        outputs = self.actor(features)
        return action_distribution(self.action_space, outputs, self.log_std, inputs.allowed)
