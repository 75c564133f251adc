"""The default training settings of each env, by the names that `--set` takes.

They were tuned on a CPU. A learner uses the `aids` (the training wrappers) and the settings under
its own name. The presets that end in `_FOR` hold extra settings for learners other than PPO.
"""

from typing import Any


def _ppo(**settings: Any) -> dict[str, Any]:
    return {f"ppo.{name}": value for name, value in settings.items()}


def _small(total_steps: int, **changes: Any) -> dict[str, Any]:
    """Return the PPO settings that the small tasks share, with `changes` applied."""
    shared = _ppo(num_envs=256, num_steps=64, num_minibatches=8, learning_rate=2e-3)
    return shared | _ppo(total_steps=total_steps, **changes)


ACROBOT = _small(5_000_000, entropy_coef=0.0)
BANDIT = _small(1_000_000, hidden_sizes=(), learning_rate=0.02, gamma=0.0)
# A balanced pole barely moves, so a normaliser would learn a tiny scale and then clip a real fall.
CARTPOLE = _small(
    81_920,
    num_envs=64,
    num_steps=32,
    num_minibatches=4,
    num_epochs=8,
    normalize_observations=False,
    entropy_coef=0.0,
)
GRID_WORLD = _small(1_000_000)
# Every step has the same reward until the goal is found, so a high entropy bonus keeps the policy
# exploring.
MAZE = _small(
    5_000_000,
    num_envs=128,
    num_steps=256,
    num_minibatches=16,
    learning_rate=1e-3,
    entropy_coef=0.6,
    entropy_decay=1.0,
    gamma=0.98,
    gae_lambda=0.98,
)
# Independent random pushes cancel out, whereas repeated ones sometimes reach the top.
MOUNTAIN_CAR = _small(6_000_000, gae_lambda=0.98) | {"aids.action_repeat": 2}
MOUNTAIN_CAR_CONTINUOUS = _small(12_000_000, learning_rate=1e-3, entropy_coef=0.0, gamma=0.999)
MOUNTAIN_CAR_CONTINUOUS |= {"aids.action_repeat": 8}
# An early divergence would fix the normalisers' scale permanently, and hide the costs that matter.
NONLINEAR = _small(
    4_000_000,
    num_envs=128,
    num_steps=100,
    learning_rate=1e-3,  # at twice this, an occasional seed settles 5% from the optimum
    normalize_observations=False,
    normalize_rewards=False,
    entropy_coef=0.0,
    gamma=0.98,
    gae_lambda=0.8,
    initial_std=0.05,
)
# Rollouts span whole episodes. Episodes all start together, so a shorter rollout would see only one
# phase of the swing-up.
PENDULUM = _small(
    4_000_000, num_envs=128, num_steps=200, num_minibatches=16, activation="relu", entropy_decay=1.0
)
# With no hidden layer, a one-hot observation makes the actor and the critic tabular.
TAXI = _small(
    2_000_000,
    num_steps=32,
    num_minibatches=4,
    hidden_sizes=(),
    normalize_observations=False,
    learning_rate=0.05,
    entropy_coef=0.2,
    entropy_decay=1.0,
)

# Tuned on Breakout. It has only two initial states, so with little entropy PPO memorises one short
# rally and never finds a longer one.
MINATAR = _small(
    4_000_000,
    num_envs=64,
    num_steps=128,
    num_minibatches=16,
    num_epochs=2,
    hidden_sizes=(64,),
    activation="relu",
    conv_channels=(16,),
    entropy_coef=0.15,
    entropy_decay=1.0,
)
PONG = MINATAR | _ppo(total_steps=1_000_000, entropy_coef=0.01)

_WAREHOUSE = _ppo(
    total_steps=40_000_000,
    num_envs=1024,
    num_epochs=2,
    num_minibatches=16,
    hidden_sizes=(128, 128),
    activation="relu",
    memory_size=64,  # one frame does not show who is moving
    learning_rate=1e-3,
    entropy_coef=0.0,
    initial_std=0.5,
)
# An exploring robot collides long before it finds a dock, so without reward shaping it learns to
# stand still.
_WAREHOUSE |= {
    "aids.action_repeat": 4,
    "aids.shaping_weight": 20.0,
    "aids.final_shaping_weight": 2.0,
    "aids.shaping_anneal": 0.4,
}
# With the reciprocal of each range as its input, a network a third of the size does better.
LIDAR_QUICK = _WAREHOUSE | {"aids.reciprocal": "lidar"}
LIDAR_QUICK |= _ppo(
    hidden_sizes=(64, 64), memory_size=32, learning_rate=3e-3, critic_sees_state=True
)
_CAREFUL = LIDAR_QUICK | _ppo(learning_rate=2e-3, entropy_coef=0.005, gae_lambda=0.9)
_CAREFUL |= {"aids.final_shaping_weight": 4.0, "aids.shaping_anneal": 0.2}
WAREHOUSE_LIDAR = _CAREFUL | _ppo(
    total_steps=72_000_000, memory_cell="mingru", entropy_coef=0.009, gae_lambda=0.75
)
# With the task's own collision reward of -100, a policy risks a collision to save a few seconds, so
# the preset raises the penalty. It also penalizes standing still, since otherwise the policy learns
# never to move. In harder traffic the policy would learn to hide in a corner, so the penalties are
# lowered again when episodes time out.
WAREHOUSE_LIDAR |= {
    "aids.final_shaping_weight": 7.0,
    "aids.penalties": {"collision": 700, "standing": 0.6, "close_pass": 2.0},
    "aids.penalty_anneal": 0.3,
    "aids.penalty_backoff": 10.0,
}
# 128 fleets have as many robots in total as the lidar preset has environments.
WAREHOUSE_FLEET = _CAREFUL | _ppo(total_steps=80_000_000, num_envs=128)
# The time penalty raises deliveries per hour, which the task's reward barely values.
WAREHOUSE_FLEET |= {
    "waypoint": 1.2,
    "aids.features": True,
    "aids.penalties": {"collision": 350, "standing": 0.4, "close_pass": 1.0, "time": 0.15},
    "aids.penalty_anneal": 0.3,
}
# The convolutions are most of the work, so they are narrow and a rollout has few images.
WAREHOUSE_CAMERA = _WAREHOUSE | _ppo(
    total_steps=24_000_000, num_envs=256, num_minibatches=8, conv_channels=(8, 8)
)

# The first run of `make navigator`, in which the penalties grow slowly as the policy learns.
NAVIGATOR = _ppo(
    total_steps=37_400_000,
    num_envs=1024,
    num_steps=32,
    num_epochs=2,
    num_minibatches=16,
    hidden_sizes=(192, 128, 64),
    activation="relu",
    learning_rate=1e-3,
    learning_rate_decay=0.18,
    entropy_coef=0.008,
    entropy_decay=0.13,
    gae_lambda=0.88,
    initial_std=0.4,
    critic_sees_state=True,
    critic_state_size=32,
)
NAVIGATOR |= {
    "waypoint": 1.2,
    "keepout_in_scan": True,
    "aids.any_robot": True,
    "aids.random_robots": True,
    "aids.action_repeat": 4,
    "aids.mix": {"layouts": "buildings", "num_pedestrians": 8, "num_forklifts": 2},
    "aids.mix_share": 0.38,
    "aids.randomize": {"lidar_noise": (0, 0.025), "wheel_slip": (0, 0.1), "action_delay": (0, 2)},
    "aids.shaping_weight": 5.0,
    "aids.final_shaping_weight": 5.0,
    "aids.penalties": {"collision": 270, "person_hit": 75, "close_pass": 0.36, "time": 0.036},
    "aids.penalty_anneal": 1.0,
}


# Changes to the presets above when a map is given. Heading straight for the dock would lead into
# long walls. A more distant waypoint would lead into the posts that a route bends round, which can
# fall between the lidar's beams. Tight gaps among traffic take longer to learn.
LIDAR_ON_A_MAP = {"waypoint": 1.2} | _ppo(total_steps=90_000_000)
CAMERA_ON_A_MAP = LIDAR_ON_A_MAP | _ppo(total_steps=54_000_000)


# Other JAX suites. Each has a general preset, which a task's own preset refines.
BRAX = _ppo(
    total_steps=10_000_000,
    num_envs=512,
    num_steps=32,
    num_minibatches=16,
    num_epochs=4,
    hidden_sizes=(128, 128),
    learning_rate=1e-3,
    entropy_coef=0.0,
    initial_std=0.5,
)
BRAX_PENDULUM = BRAX | _ppo(total_steps=1_000_000, num_envs=256, hidden_sizes=(64, 64))
# Most of Playground's episodes last exactly 1,000 steps, so all the environments are in the same
# phase. A long rollout includes more of the phases.
PLAYGROUND = BRAX | _ppo(total_steps=20_000_000, num_envs=128, num_steps=250, entropy_coef=0.003)
# With a decision on every step, some seeds learn to balance and then lose it again.
PLAYGROUND_BALANCE = PLAYGROUND | {"aids.action_repeat": 4}
PLAYGROUND_BALANCE |= _ppo(total_steps=10_000_000, num_steps=125, hidden_sizes=(64, 64), gamma=0.96)
JUMANJI = _ppo(
    total_steps=10_000_000,
    num_envs=256,
    num_steps=32,
    num_minibatches=8,
    num_epochs=2,
    hidden_sizes=(128, 128),
    activation="relu",
    learning_rate=1e-3,
    entropy_decay=1.0,
)
SNAKE = JUMANJI | _ppo(total_steps=1_000_000, hidden_sizes=(128,), learning_rate=2e-3, gamma=0.95)
# Many actions do nothing, and a greedy policy that prefers one of them repeats it. A short horizon
# and no entropy bonus make a wasted step costly, which narrows the gap to the sampled policy.
CRAFTAX = _ppo(
    total_steps=2_000_000,
    num_envs=128,
    num_steps=16,
    num_minibatches=4,
    num_epochs=2,
    hidden_sizes=(128, 128),
    activation="relu",
    normalize_observations=False,
    learning_rate=2e-3,
    entropy_coef=0.0,
    gamma=0.94,
    gae_lambda=0.8,
)


# Python (non-JAX) environments.
LUNAR_LANDER = _ppo(
    total_steps=1_500_000,
    num_envs=32,
    num_steps=128,
    num_epochs=6,
    num_minibatches=16,
    learning_rate=1.5e-3,
    gamma=0.997,
    gae_lambda=0.97,
    entropy_decay=1.0,
)
ATARI = _ppo(
    total_steps=3_000_000,
    num_envs=16,
    num_steps=128,
    num_epochs=3,
    num_minibatches=8,
    hidden_sizes=(128,),
    activation="relu",
    learning_rate=1e-3,
    learning_rate_decay=0.7,
    clip_epsilon=0.15,
)


def _for(algo: str, aids: dict[str, Any] | None = None, **settings: Any) -> dict[str, Any]:
    """An entry of `EnvSpec.preset_for`."""
    named = {f"{algo}.{name}": value for name, value in settings.items()}
    return {algo: named | {f"aids.{name}": value for name, value in (aids or {}).items()}}


# The other learners. `reward_scale` is chosen to keep values within about ten.
_DQN: dict[str, Any] = {"learning_rate": 2e-3, "reward_scale": 0.1}
_SAC: dict[str, Any] = {"minibatch_size": 128, "initial_temperature": 0.1, "tau": 0.02}

# Without action repeat, DQN settles on a slower swing.
ACROBOT_FOR = _for("dqn", {"action_repeat": 2}, **_DQN, total_steps=600_000, n_steps=1, tau=0.05)
CARTPOLE_FOR = _for("dqn", **_DQN, total_steps=150_000, normalize_observations=False) | _for(
    "pqn",
    total_steps=1_000_000,
    final_epsilon=0.3,  # with less exploration, some seeds do not solve it
    reward_scale=0.1,
    q_lambda=0.95,
)
MOUNTAIN_CAR_FOR = _for(
    "dqn", {"action_repeat": 3}, **_DQN, total_steps=1_000_000, n_steps=4, exploration_fraction=0.3
)
MOUNTAIN_CAR_CONTINUOUS_FOR = _for(
    "sac", **_SAC, total_steps=400_000, gradient_steps=2, learning_rate=2e-3, reward_scale=0.1
)
PENDULUM_FOR = _for(
    "sac", **_SAC, total_steps=30_000, learning_rate=3e-3, reward_scale=0.2, gamma=0.98
)
# On such a small board, dense layers learn more than a convolution in the same time. In Breakout, a
# greedy policy can keep the ball in a loop that misses the last brick. A short horizon makes such a
# loop clearly worse than scoring, and with a low epsilon, random actions no longer hide it.
MINATAR_FOR = _for(
    "pqn",
    total_steps=8_000_000,
    num_envs=128,
    num_minibatches=32,
    conv_channels=(),
    hidden_sizes=(128, 64),
    normalize_observations=False,
    learning_rate=3e-3,
    gamma=0.98,
    final_epsilon=0.005,
    exploration_fraction=0.1,
)
WAREHOUSE_LIDAR_FOR = _for(
    "sac",
    total_steps=8_000_000,
    num_envs=64,
    gradient_steps=2,
    buffer_size=500_000,
    learning_starts=10_000,
    n_steps=3,
    hidden_sizes=(128, 128),
    initial_temperature=0.02,
    reward_scale=0.05,
    tau=0.01,
)
