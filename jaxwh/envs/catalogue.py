"""The specs of the built-in environments, and of the presets for other suites' tasks."""

from typing import Any

from jaxwh.core.specs import BaselineSpec, EnvSpec
from jaxwh.envs import presets

_MINATAR_GAMES = "Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"
_PAINTERS = "jaxwh.render.painters"
_PHYSICS = f"{_PAINTERS}.physics:painter_for_physics"


def _spec(
    env_id: str, env: str, painter: str, preset: Any, limit: int | None, solved: float, **more: Any
) -> EnvSpec:
    return EnvSpec(
        env_id,
        f"jaxwh.envs.{env}",
        preset,
        painter=f"{_PAINTERS}.{painter}Painter",
        max_episode_steps=limit,
        reward_threshold=solved,
        **more,
    )


def _baseline(name: str, function: str, reads_state: bool) -> BaselineSpec:
    module = "jaxwh.envs.warehouse.baselines"
    return BaselineSpec((name, function), f"{module}:{function}", reads_state, f"{module}:by_lidar")


_RULES = "jaxwh.envs.warehouse.setting_rules:"
_OF_ORDERS = "work", "dispatcher", "orders_per_hour", "handling_scale", "active_robots"
_WITH_ORDERS = dict.fromkeys(_OF_ORDERS, "WarehouseOrders-v0")
_FOLLOWER = _baseline("follower", "route_follower", True)
_REACTIVE = _baseline("reactive", "reactive_planner", False)
_ORCA = _baseline("orca", "orca_planner", True)
_WAREHOUSE_BASELINES = (
    _FOLLOWER,
    _REACTIVE,
    _baseline("full-state", "full_state_planner", True),
    _ORCA,
    _baseline("mppi", "mppi_planner", True),
)


def _warehouse(env_id: str, name: str, preset: Any, on_a_map: Any, **more: Any) -> EnvSpec:
    more |= {
        "preset_with": {"map": on_a_map},
        "measures": "jaxwh.reports.warehouse.measures:assess",
        "baselines": _WAREHOUSE_BASELINES,
        "rules": _RULES + ("CameraRules" if name == "Warehouse" else "WarehouseRules"),
    }
    env = f"warehouse.single:{name}"
    return _spec(env_id, env, "warehouse.single:Warehouse", preset, 1000, 75.0, **more)


_POLE, _CAR = "cartpole:CartPole", "mountain_car:MountainCar"

SPECS = (
    _spec(
        "Acrobot-v1",
        "classic.acrobot:Acrobot",
        "acrobot:Acrobot",
        presets.ACROBOT,
        500,
        -100.0,
        preset_for=presets.ACROBOT_FOR,
    ),
    _spec("Bandit-v0", "tabular.bandit:Bandit", "bandit:Bandit", presets.BANDIT, 100, 90.0),
    _spec(
        "CartPole-v0",
        f"classic.{_POLE}V0",
        _POLE,
        presets.CARTPOLE,
        200,
        195.0,
        preset_for=presets.CARTPOLE_FOR,
    ),
    _spec(
        "CartPole-v1",
        f"classic.{_POLE}",
        _POLE,
        presets.CARTPOLE,
        500,
        475.0,
        preset_for=presets.CARTPOLE_FOR,
    ),
    # A grid's time limit grows with its layout.
    _spec("GridWorld-v0", "tabular.grid:GridWorld", "grid:Grid", presets.GRID_WORLD, None, 0.93),
    _spec("Maze-v0", "tabular.grid:Maze", "grid:Grid", presets.MAZE, None, -24.0),
    _spec(
        "MountainCar-v0",
        f"classic.{_CAR}",
        _CAR,
        presets.MOUNTAIN_CAR,
        200,
        -110.0,
        preset_for=presets.MOUNTAIN_CAR_FOR,
    ),
    _spec(
        "MountainCarContinuous-v0",
        f"classic.{_CAR}Continuous",
        _CAR,
        presets.MOUNTAIN_CAR_CONTINUOUS,
        999,
        90.0,
        preset_for=presets.MOUNTAIN_CAR_CONTINUOUS_FOR,
    ),
    _spec(
        "NonLinear-v0",
        "classic.nonlinear:NonLinear",
        "nonlinear:NonLinear",
        presets.NONLINEAR,
        100,
        -0.821,
    ),
    _spec(
        "Pendulum-v1",
        "classic.pendulum:Pendulum",
        "pendulum:Pendulum",
        presets.PENDULUM,
        200,
        -200.0,
        preset_for=presets.PENDULUM_FOR,
    ),
    _spec("Taxi-v4", "tabular.taxi:Taxi", "taxi:Taxi", presets.TAXI, 200, 7.5),
    # Gymnasium's v4 differs from v3 only in variants that jaxwh does not implement.
    _spec("Taxi-v3", "tabular.taxi:Taxi", "taxi:Taxi", presets.TAXI, 200, 7.5),
    _warehouse("Warehouse-v0", "Warehouse", presets.WAREHOUSE_CAMERA, presets.CAMERA_ON_A_MAP),
    _warehouse(
        "WarehouseLidar-v0",
        "WarehouseLidar",
        presets.WAREHOUSE_LIDAR,
        presets.LIDAR_ON_A_MAP,
        preset_for=presets.WAREHOUSE_LIDAR_FOR,
        variants=_WITH_ORDERS | {"num_robots": "WarehouseFleet-v0"},
    ),
    EnvSpec(
        "WarehouseFleet-v0",
        "jaxwh.envs.warehouse.fleet:WarehouseFleet",
        presets.WAREHOUSE_FLEET,
        painter="jaxwh.render.painters.warehouse.fleet:FleetPainter",
        measures="jaxwh.reports.warehouse.measures:assess",
        baselines=(_REACTIVE, _FOLLOWER, _ORCA),
        rules=f"{_RULES}WarehouseRules",
        variants=_WITH_ORDERS,
    ),
    EnvSpec(
        "WarehouseOrders-v0",
        "jaxwh.envs.warehouse.orders.env:WarehouseOrders",
        presets.WAREHOUSE_FLEET,
        painter="jaxwh.render.painters.warehouse.orders:OrdersPainter",
        measures="jaxwh.reports.warehouse.measures:assess",
        baselines=(_REACTIVE, _FOLLOWER, _ORCA),
        rules="jaxwh.envs.warehouse.orders.setting_rules:OrdersRules",
    ),
    EnvSpec("lidar-quick", preset=presets.LIDAR_QUICK, preset_with={"map": presets.LIDAR_ON_A_MAP}),
    EnvSpec("navigator", preset=presets.NAVIGATOR),
    *(
        EnvSpec(f"gymnax:{game}-MinAtar", preset=presets.MINATAR, preset_for=presets.MINATAR_FOR)
        for game in _MINATAR_GAMES
    ),
    EnvSpec("gymnax:Pong-misc", preset=presets.PONG),
    # A task's own spec comes before its suite's, since the first matching spec is used.
    EnvSpec("brax:inverted_pendulum", preset=presets.BRAX_PENDULUM),
    EnvSpec("playground:CartpoleBalance", preset=presets.PLAYGROUND_BALANCE),
    *(  # These tasks' configs rely on Playground's wrappers to apply their action repeat.
        EnvSpec(f"playground:{name}", preset=presets.PLAYGROUND | {"aids.action_repeat": repeat})
        for name, repeat in (("AlohaSinglePegInsertion", 2), ("PandaRobotiqPushCube", 4))
    ),
    EnvSpec("jumanji:Snake-v1", preset=presets.SNAKE),
    EnvSpec("brax", preset=presets.BRAX, painter=_PHYSICS),
    EnvSpec("playground", preset=presets.PLAYGROUND, painter=_PHYSICS),
    EnvSpec("jumanji", preset=presets.JUMANJI, painter=f"{_PAINTERS}.jumanji:painter_for_jumanji"),
    EnvSpec("craftax", preset=presets.CRAFTAX),
    EnvSpec("gymnasium:LunarLander-v3", preset=presets.LUNAR_LANDER),
    EnvSpec("atari", preset=presets.ATARI),
)
