"""PPO's modules by their earlier import paths, which keep working."""

import importlib
import sys

_HOMES = {
    **{name: f"learners.ppo.{name}" for name in ("agent", "config", "loss", "optimise", "trainer")},
    **{name: f"networks.{name}" for name in ("distributions", "memory", "vision")},
    **{name: f"learners.{name}" for name in ("privileged", "returns")},
    "networks": "networks.actor_critic",
    "normalise": "networks.normalisers",
    "shuffle": "learners.minibatches",
}

for _name, _home in _HOMES.items():
    globals()[_name] = sys.modules[f"{__name__}.{_name}"] = importlib.import_module(
        f"jaxwh.{_home}"
    )
