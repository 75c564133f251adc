"""PPO's settings."""

from jaxwh.core.errors import check_count, check_number, unknown_name
from jaxwh.learners.minibatches import check_minibatches
from jaxwh.learners.network_settings import check_network_settings
from jaxwh.learners.types import LearnerConfig, static
from jaxwh.networks.memory import CELLS


class PPOConfig(LearnerConfig):
    """PPO's hyperparameters. New fields go last, since arguments may be given by position."""

    num_epochs: int = static(4)  # Number of passes over each rollout.
    # Number of minibatches, and so of gradient steps, in each epoch.
    num_minibatches: int = static(4)
    hidden_sizes: tuple[int, ...] = static((64, 64))  # Widths of each network's hidden layers.
    activation: str = static("tanh")  # Activation of the hidden layers: tanh or relu.
    # Whether to standardise observations by their running mean and variance.
    normalize_observations: bool = static(True)
    # Whether to divide rewards by the running standard deviation of the discounted return.
    normalize_rewards: bool = static(True)

    learning_rate: float = 2.5e-3  # Adam's initial learning rate.
    # Fraction by which the learning rate falls, linearly, over the run.
    learning_rate_decay: float = 1.0
    entropy_coef: float = 0.01  # Initial weight of the entropy bonus in the loss.
    entropy_decay: float = 0.0  # Fraction by which entropy_coef falls, linearly, over the run.
    gamma: float = 0.99  # Discount factor for each step of the policy.
    gae_lambda: float = 0.95  # Lambda of generalised advantage estimation (GAE).
    clip_epsilon: float = 0.2  # How far the probability ratio may move from 1 before clipping.
    value_coef: float = 0.5  # Weight of the value loss.
    max_grad_norm: float = 0.5  # Global norm to which the gradient is clipped.
    # Initial standard deviation of a continuous action, in half-widths of its range.
    initial_std: float = 1.0

    # Number of channels in each convolutional layer that reads an image; if empty, images are
    # flattened.
    conv_channels: tuple[int, ...] = static((16, 32))
    memory_size: int = static(0)  # Width of the recurrent state; 0 for a feedforward policy.
    # Whether the critic also reads the env's state (a privileged, or asymmetric, critic).
    critic_sees_state: bool = static(False)
    # Length to which the privileged critic's state features are cut or padded; 0 keeps their
    # length.
    critic_state_size: int = static(0)
    # Type of recurrent cell: gru, or mingru, which trains by a parallel scan.
    memory_cell: str = static("gru")
    # Choose only among the actions that the env's action mask allows, if it has one.
    mask_actions: bool = static(True, kw_only=True)

    def check(self) -> None:
        """Raise `InputError` for settings that cannot train."""
        super().check()
        value = vars(self)
        check_minibatches(self)
        check_count("memory_size", self.memory_size, 0, 2**12)
        if self.memory_cell not in list(CELLS):
            raise unknown_name("memory_cell", str(self.memory_cell), CELLS)
        check_count("critic_state_size", self.critic_state_size, 0, 2**16)
        check_network_settings(self)
        for name in ("learning_rate_decay", "entropy_decay", "gamma", "gae_lambda"):
            check_number(name, value[name], 0, 1)
        for name in ("learning_rate", "entropy_coef", "value_coef"):
            check_number(name, value[name], 0)
        for name in ("clip_epsilon", "max_grad_norm", "initial_std"):
            check_number(name, value[name], 0, above=True)
