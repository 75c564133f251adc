"""PPO's settings."""

from jaxwh.core.errors import check_count, check_number, unknown_name
from jaxwh.learners.minibatches import check_minibatches
from jaxwh.learners.network_settings import check_network_settings
from jaxwh.learners.types import LearnerConfig, static
from jaxwh.networks.memory import CELLS


class PPOConfig(LearnerConfig):
    """PPO's settings, beside those of `LearnerConfig`."""

    num_epochs: int = static(4)
    num_minibatches: int = static(4)
    hidden_sizes: tuple[int, ...] = static((64, 64))  # of the actor, and of the critic
    activation: str = static("tanh")
    normalize_observations: bool = static(True)
    normalize_rewards: bool = static(True)

    learning_rate: float = 2.5e-3
    learning_rate_decay: float = 1.0  # the share of it shed, in a straight line, over the run
    entropy_coef: float = 0.01
    entropy_decay: float = 0.0  # likewise
    gamma: float = 0.99  # the discount for each decision
    gae_lambda: float = 0.95
    clip_epsilon: float = 0.2
    value_coef: float = 0.5
    max_grad_norm: float = 0.5
    initial_std: float = 1.0  # of a continuous action, in half-widths of its range

    # Last, because arguments may be given by position.
    conv_channels: tuple[int, ...] = static((16, 32))  # the layers that read an image; () for none
    memory_size: int = static(0)  # the width of the recurrent state; 0 for none
    critic_sees_state: bool = static(False)
    # If not 0, the state is cut or padded to so many numbers, so that the critic fits other envs.
    critic_state_size: int = static(0)
    memory_cell: str = static("gru")  # or "mingru", which trains by an associative scan

    def check(self) -> None:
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
