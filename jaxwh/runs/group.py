"""What one compiled program trains: a single run, or several members of a sweep side by side."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxwh.batch import sharding
from jaxwh.batch.sharding import SHARDED
from jaxwh.core.errors import InputError
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.trees import as_32_bit, stacked
from jaxwh.learners import host_loop
from jaxwh.learners.base import Blueprint
from jaxwh.learners.types import Metrics, TrainState
from jaxwh.learners.updating import STATE_SPECS
from jaxwh.runs import hosts, provenance
from jaxwh.runs.checkpoint import Arrays, from_arrays, to_arrays
from jaxwh.runs.config import RunConfig


class Single:
    """One run, whose instances are sharded over the devices."""

    _specs: Any = STATE_SPECS

    def __init__(self, config: RunConfig, devices: Any = None) -> None:
        self.configs = [config]
        self.learner, self.params = config.trainer(devices)
        self.devices = self.learner.envs.devices

    @functools.cached_property
    def like(self) -> TrainState:
        """The shapes of one member's state."""
        return jax.eval_shape(lambda: self.learner.init(jax.random.key(0), self.params))

    @property
    def donates(self) -> bool:
        """Whether an update takes over the memory of the state before it."""
        return self.like.buffer is not None

    def check(self) -> None:
        """Raise what training would for faulty settings. Compiling then reuses the trace."""
        jax.eval_shape(self.update, jax.eval_shape(self.init))

    def setup(self, member: int) -> dict[str, Any]:
        return provenance.setup(self.devices)

    def init(self) -> TrainState:
        return self.learner.init(jax.random.key(self.configs[0].seed), self.params)

    def update(self, state: TrainState) -> tuple[TrainState, Metrics]:
        return self.learner.update(state, self.params, donate=self.donates)

    def start(self, saved: Sequence[Arrays]) -> TrainState:
        """From each member's arrays: a checkpoint, first weights, or none. The rest are fresh."""
        names = jax.eval_shape(to_arrays, self.like).keys()
        if not all(each.keys() >= names for each in saved):
            fresh = self._fresh()
            if not any(saved):
                return fresh
            saved = [new | old for old, new in zip(saved, self.arrays(fresh), strict=True)]
        return self._placed(from_arrays(self.like, self._joined(saved)), self._specs)

    def updates(self, state: TrainState, count: int) -> Iterator[tuple[TrainState, Metrics]]:
        """Each one's result. The next is already queued, so that the device never waits, unless it
        would take the memory of the state that the caller is to see."""
        result = self.update(state)
        del state
        for _ in range(count - 1):
            queued = None if self.donates else self.update(result[0])
            yield result
            result = queued or self.update(result[0])
        yield result

    def results(self, state: TrainState, metrics: Metrics) -> list[tuple[TrainState, Metrics]]:
        """Each member's metrics, and of its state what a policy needs, on the host."""
        acting = TrainState(state.agent, action_bounds=state.action_bounds)
        return self._split(jax.device_get((acting, metrics)))

    def arrays(self, state: TrainState) -> list[Arrays]:
        """Each member's checkpoint."""
        return self._split(hosts.gather(to_arrays(state)))

    def _fresh(self) -> TrainState:
        with ThreadPoolExecutor() as pool:
            if self.devices is None:  # compile both at once; the first update then finds it done
                lowered = self.learner.lower_update(self.like, self.params, donate=self.donates)
                pool.submit(lowered.compile)
            return self.init()

    def _split(self, tree: Any) -> list[Any]:
        return [tree]

    def _joined(self, trees: Sequence[Any]) -> Any:
        return trees[0]

    def _placed(self, tree: Any, specs: Any) -> Any:
        return jax.device_put(tree, self.devices and sharding.shardings(self.devices, specs))


class Hosted(Single):
    """One run in an env that steps on the host. Its instances are not part of its state."""

    def __init__(self, config: RunConfig, devices: Any = None) -> None:
        super().__init__(config, devices)
        self.devices = None

    @functools.cached_property
    def like(self) -> TrainState:
        return jax.eval_shape(self.init)

    def check(self) -> None:
        jax.eval_shape(self.init)

    def init(self) -> TrainState:
        first_state = jax.jit(functools.partial(host_loop.first_state, self.learner))
        return first_state(jax.random.key(self.configs[0].seed))

    def updates(self, state: TrainState, count: int) -> Iterator[tuple[TrainState, Metrics]]:
        with host_loop.HostLoop(self.learner, self.params, state) as loop:
            for _ in range(count):
                state, metrics = loop.update(state)
                yield state, metrics

    def _fresh(self) -> TrainState:
        return self.init()


def one_run(config: RunConfig, devices: Any = None) -> Single:
    return (Hosted if steps_on_host(config.env()) else Single)(config, devices)


class Stack(Single):
    """Runs that differ only in seeds and traced numbers, under `vmap`, sharded over the devices.

    No member's result depends on another's, so they need not even be at the same update.
    """

    _specs = SHARDED

    def __init__(self, configs: Sequence[RunConfig], devices: Any = None) -> None:
        super().__init__(configs[0])
        self.configs, self.devices = list(configs), sharding.as_devices(devices)
        if self.devices and len(configs) % len(self.devices):
            raise InputError(f"a stack of {len(configs)} runs must divide evenly among the devices")
        members = [as_32_bit((config.learner, config.made[1])) for config in configs]
        self._numbers = self._placed(self._joined(members), SHARDED)

    def setup(self, member: int) -> dict[str, Any]:
        return super().setup(member) | {"stack": {"size": len(self.configs), "place": member}}

    def init(self) -> TrainState:
        keys = jax.vmap(jax.random.key)(np.array([each.seed for each in self.configs], np.uint32))
        return self._each("init", self._placed(keys, SHARDED), donate=False)

    def update(self, state: TrainState) -> tuple[TrainState, Metrics]:
        return self._each("update", state, self.donates)

    def _each(self, method: str, first: Any, donate: bool) -> Any:
        return _jitted(donate)(method, self.learner.blueprint, self.devices, first, *self._numbers)

    def _fresh(self) -> TrainState:
        return self.init()

    def _split(self, tree: Any) -> list[Any]:
        leaves, structure = jax.tree.flatten(tree)
        return [jax.tree.unflatten(structure, member) for member in zip(*leaves, strict=True)]

    def _joined(self, trees: Sequence[Any]) -> Any:
        return stacked(trees)


@functools.cache
def _jitted(donate: bool) -> Any:
    return jax.jit(_for_each, static_argnums=(0, 1, 2), donate_argnums=(3,) if donate else ())


def _for_each(method: str, blueprint: Blueprint, devices: sharding.Devices, *args: Any) -> Any:
    def one(first: Any, config: Any, params: Any) -> Any:
        return getattr(blueprint.build(config), method)(first, params)

    return sharding.per_device(jax.vmap(one), devices, SHARDED, SHARDED)(*args)
