"""What one compiled program trains: a single run, or several members of a sweep side by side."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxwh.batch import sharding
from jaxwh.batch.sharding import SPLIT
from jaxwh.core.errors import InputError
from jaxwh.core.trees import as_32_bit
from jaxwh.ppo.agent import Agent
from jaxwh.ppo.trainer import PPO, STATE_SPECS, Metrics, TrainState
from jaxwh.runs import hosts, provenance
from jaxwh.runs.checkpoint import Arrays, from_arrays, to_arrays
from jaxwh.runs.config import RunConfig


class Single:
    """One run, whose instances the devices share."""

    def __init__(self, config: RunConfig, devices: Any = None) -> None:
        self.configs = [config]
        self.ppo, self.params = config.trainer(devices)
        self.devices = self.ppo.envs.devices

    @functools.cached_property
    def like(self) -> TrainState:
        """The shapes of one member's state."""
        return jax.eval_shape(lambda: self.ppo.init(jax.random.key(0), self.params))

    def check(self) -> None:
        """Raise what training would for faulty settings. Compiling then reuses the trace."""
        jax.eval_shape(self.update, jax.eval_shape(self.init))

    def setup(self, member: int) -> dict[str, Any]:
        return provenance.setup(self.devices)

    def init(self) -> TrainState:
        return self.ppo.init(jax.random.key(self.configs[0].seed), self.params)

    def update(self, state: TrainState) -> tuple[TrainState, Metrics]:
        return self.ppo.update(state, self.params)

    def start(self, saved: Sequence[Arrays | None]) -> TrainState:
        """From each member's checkpoint, if it has one."""
        if saved[0] is not None:
            return self._placed(from_arrays(self.like, saved[0]), STATE_SPECS)
        with ThreadPoolExecutor() as pool:
            if self.devices is None:  # compile both at once; the first update then finds it done
                pool.submit(self.ppo.lower_update(self.like, self.params).compile)
            return self.init()

    def updates(self, state: TrainState, count: int) -> Iterator[tuple[TrainState, Metrics]]:
        """Each one's result, with the next already queued so that the device never waits."""
        result = self.update(state)
        for _ in range(count - 1):
            previous, result = result, self.update(result[0])
            yield previous
            del previous  # or it would outlive the caller's use of it
        yield result

    def results(self, state: TrainState, metrics: Metrics) -> list[tuple[Agent, Metrics]]:
        """For each member, on the host."""
        return self._split(jax.device_get((state.agent, metrics)))

    def arrays(self, state: TrainState) -> list[Arrays]:
        """Each member's checkpoint."""
        return self._split(hosts.gather(to_arrays(state)))

    def _split(self, tree: Any) -> list[Any]:
        return [tree]

    def _placed(self, tree: Any, specs: Any) -> Any:
        return jax.device_put(tree, self.devices and sharding.shardings(self.devices, specs))


class Stack(Single):
    """Runs that differ only in seeds and traced numbers, under `vmap`. The devices share the runs.

    No member's result depends on another's, so they need not even be at the same update.
    """

    def __init__(self, configs: Sequence[RunConfig], devices: Any = None) -> None:
        super().__init__(configs[0])
        self.configs, self.devices = list(configs), sharding.as_devices(devices)
        if self.devices and len(configs) % len(self.devices):
            raise InputError(f"a stack of {len(configs)} runs must divide evenly among the devices")
        members = [as_32_bit((ppo.config, x)) for ppo, x in map(RunConfig.trainer, configs)]
        self._numbers = self._placed(_stacked(members), SPLIT)

    def setup(self, member: int) -> dict[str, Any]:
        return super().setup(member) | {"stack": {"size": len(self.configs), "place": member}}

    def init(self) -> TrainState:
        keys = jax.vmap(jax.random.key)(np.array([each.seed for each in self.configs], np.uint32))
        return _each("init", self.ppo.env, self.devices, self._placed(keys, SPLIT), *self._numbers)

    def update(self, state: TrainState) -> tuple[TrainState, Metrics]:
        return _each("update", self.ppo.env, self.devices, state, *self._numbers)

    def start(self, saved: Sequence[Arrays | None]) -> TrainState:
        if not any(saved):
            return self.init()
        if not all(saved):
            saved = [old or new for old, new in zip(saved, self.arrays(self.init()), strict=True)]
        return self._placed(from_arrays(self.like, _stacked(saved)), SPLIT)

    def _split(self, tree: Any) -> list[Any]:
        leaves, structure = jax.tree.flatten(tree)
        return [jax.tree.unflatten(structure, member) for member in zip(*leaves, strict=True)]


@jax.jit(static_argnums=(0, 1, 2))
def _each(method: str, env: Any, devices: sharding.Devices, *args: Any) -> Any:
    def one(first: Any, config: Any, params: Any) -> Any:
        return getattr(PPO(env, config), method)(first, params)

    return sharding.on_each(jax.vmap(one), devices, SPLIT, SPLIT)(*args)


def _stacked(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
