"""How each env trains when nothing else is asked for."""

from typing import Any

from jaxwh.ppo.config import PPOConfig
from jaxwh.runs.aids import Aids

_ACCELERATOR_BATCH = 8  # times a CPU's


def _small(total_steps: int, action_repeat: int = 1, **changes: Any) -> tuple[PPOConfig, Aids]:
    """What the small tasks share."""
    config = PPOConfig(total_steps, 256, 64, num_minibatches=8, learning_rate=2e-3)
    return config.replace(**changes), Aids(action_repeat=action_repeat)


# For an env that nobody has tuned: long rollouts, and many small steps. On a task that has only
# costs, `PPOConfig`'s few large updates often settle on a bad policy before the critic is of use.
_UNKNOWN = _small(1_000_000, num_envs=64, num_steps=128, num_minibatches=16, learning_rate=1e-3)

# A balanced pole barely moves, so a normaliser would shrink to that and then clip a real fall.
_CARTPOLE = _small(
    81_920,
    num_envs=64,
    num_steps=32,
    num_minibatches=4,
    num_epochs=8,
    normalize_observations=False,
    entropy_coef=0.0,
)
# With no hidden layer, a one-hot observation makes the actor and the critic tables.
_TAXI = _small(
    2_000_000,
    num_steps=32,
    num_minibatches=4,
    hidden_sizes=(),
    normalize_observations=False,
    learning_rate=0.05,
    entropy_coef=0.2,
    entropy_decay=1.0,
)

# Tuned on Breakout. It has just two openings, so with little entropy PPO learns one short rally by
# heart and never finds a longer one.
_MINATAR = _small(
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
_MINATAR_GAMES = "Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"

_WAREHOUSE = PPOConfig(
    total_steps=40_000_000,
    num_epochs=2,
    num_minibatches=16,
    hidden_sizes=(128, 128),
    activation="relu",
    memory_size=64,  # one frame does not show who is moving
    learning_rate=1e-3,
    entropy_coef=0.0,
    initial_std=0.5,
)
# The convolutions are most of the work, so they are narrow, and a rollout's images few.
_WAREHOUSE_CAMERA = _WAREHOUSE.replace(
    total_steps=24_000_000, num_envs=256, num_minibatches=8, conv_channels=(8, 8)
)
# Moving risks a collision long before it finds a dock, so on the task's reward alone the robot
# learns to stand still.
_WAREHOUSE_AIDS = Aids(
    action_repeat=4, shaping_weight=20.0, final_shaping_weight=2.0, shaping_anneal=0.4
)

_PRESETS = {
    **{f"gymnax:{game}-MinAtar": _MINATAR for game in _MINATAR_GAMES},
    "gymnax:Pong-misc": (_MINATAR[0].replace(total_steps=1_000_000, entropy_coef=0.01), Aids()),
    "Acrobot-v1": _small(5_000_000, entropy_coef=0.0),
    "Bandit-v0": _small(1_000_000, hidden_sizes=(), learning_rate=0.02, gamma=0.0),
    "CartPole-v0": _CARTPOLE,
    "CartPole-v1": _CARTPOLE,
    "GridWorld-v0": _small(1_000_000),
    # Every step looks alike until the goal is found, and the entropy keeps the search going.
    "Maze-v0": _small(
        5_000_000,
        num_envs=128,
        num_steps=256,
        num_minibatches=16,
        learning_rate=1e-3,
        entropy_coef=0.6,
        entropy_decay=1.0,
        gamma=0.98,
        gae_lambda=0.98,
    ),
    # Pushes drawn afresh on each step cancel out. Held ones sometimes reach the top.
    "MountainCar-v0": _small(6_000_000, action_repeat=2, gae_lambda=0.98),
    "MountainCarContinuous-v0": _small(
        12_000_000, action_repeat=8, learning_rate=1e-3, entropy_coef=0.0, gamma=0.999
    ),
    # An early blow-up would set the normalisers' scale for good, and hide the costs that matter.
    "NonLinear-v0": _small(
        4_000_000,
        num_envs=128,
        num_steps=100,
        learning_rate=1e-3,  # at twice this, the odd seed settles 5% from the optimum
        normalize_observations=False,
        normalize_rewards=False,
        entropy_coef=0.0,
        gamma=0.98,
        gae_lambda=0.8,
        initial_std=0.05,
    ),
    # Whole episodes: they all start together, so a shorter rollout would see only one stage.
    "Pendulum-v1": _small(
        4_000_000,
        num_envs=128,
        num_steps=200,
        num_minibatches=16,
        activation="relu",
        entropy_decay=1.0,
    ),
    "Taxi-v3": _TAXI,
    "Taxi-v4": _TAXI,
    "Warehouse-v0": (_WAREHOUSE_CAMERA, _WAREHOUSE_AIDS),
    "WarehouseLidar-v0": (_WAREHOUSE.replace(critic_sees_state=True), _WAREHOUSE_AIDS),
}


def preset(env_id: str, platform: str = "cpu") -> tuple[PPOConfig, Aids]:
    """The tuned settings for an id, or cautious ones if it has none.

    They were tuned on a CPU. An accelerator would be mostly idle with so few instances, so it gets
    more, and more steps in proportion: the same schedule of updates, each from a larger batch.
    """
    config, aids = _PRESETS.get(env_id, _UNKNOWN)
    if platform != "cpu":
        more = {"num_envs": config.num_envs, "total_steps": config.total_steps}
        config = config.replace(**{name: _ACCELERATOR_BATCH * x for name, x in more.items()})
    return config, aids


def on_a_map(config: PPOConfig) -> dict[str, Any]:
    """Changes to a warehouse's preset, when it is given a map.

    The dock's bearing would lead it into long walls, and a farther waypoint into the posts that a
    route bends round, which slip between the beams. Tight gaps among traffic take longer to learn.
    """
    return {"waypoint": 1.2, "ppo.total_steps": round(2.25 * config.total_steps)}
