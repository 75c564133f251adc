"""Groups of runs that one compiled program trains: a single run, or several members of a sweep."""

import dataclasses
import functools
import weakref
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxwh.batch import sharding
from jaxwh.batch.sharding import SHARDED
from jaxwh.config.run_config import RunConfig
from jaxwh.core import random
from jaxwh.core.errors import InputError
from jaxwh.core.host_env import steps_on_host
from jaxwh.core.trees import as_32_bit, stacked
from jaxwh.learners import host_loop
from jaxwh.learners.interface import Blueprint
from jaxwh.learners.types import Metrics, TrainState
from jaxwh.learners.updating import STATE_SPECS
from jaxwh.runs import compiling, hosts, provenance
from jaxwh.runs.checkpoint import Arrays, from_arrays, is_in, to_arrays

_AFTER_FAILURE = 17  # folded into the key; the learners fold in lower numbers

Updates = Generator[tuple[TrainState, Metrics], None, None]


class Single:
    """One run, whose parallel environments are sharded over the devices.

    Args:
        config: the run's config.
        devices: the devices to train on. By default it uses one.
        deterministic: whether a GPU must give the same weights on every run.
    """

    _specs: Any = STATE_SPECS

    def __init__(self, config: RunConfig, devices: Any = None, deterministic: bool = True) -> None:
        self.configs, self._deterministic = [config], deterministic
        self.learner, self.params = config.trainer(devices)
        self.devices = self.learner.envs.devices

    @property
    def compiler_options(self) -> dict[str, Any]:
        """The XLA options that training is compiled with."""
        return compiling.compiler_options(self.devices, self._deterministic)

    @functools.cached_property
    def like(self) -> TrainState:
        """The shapes of one member's state."""
        return jax.eval_shape(lambda: self.learner.init(jax.random.key(0), self.params))

    @property
    def donates(self) -> bool:
        """Whether an update donates its input state, which is then no longer usable."""
        return self.like.buffer is not None

    def check(self) -> None:
        """Trace an update, to raise any error in the settings. Compilation reuses the trace."""
        self._program("update").trace(self._like_placed(), *self._inputs)

    def setup(self, member: int) -> dict[str, Any]:
        """Return the software and hardware set-up that a member's `run.json` records."""
        return provenance.setup(self.configs[member], self.devices, self.compiler_options)

    def init(self) -> TrainState:
        """Return a new state, from the run's seed."""
        return self._program("init")(self._keys(), *self._inputs)

    def update(self, state: TrainState) -> tuple[TrainState, Metrics]:
        """Return the state after one update of `state`, and the update's metrics."""
        return self._program("update")(state, *self._inputs)

    def start(self, saved: Sequence[Arrays]) -> TrainState:
        """Return the state to train from.

        `saved` has each member's arrays: a checkpoint, initial weights, or an empty dict. Any
        missing arrays are initialised. The checkpoint of a failed update is repaired.
        """
        names = jax.eval_shape(to_arrays, self.like).keys()
        saved = [self._recovered(x) if x.get("failed_update") else x for x in saved]
        if not all(each.keys() >= names for each in saved):
            fresh = self._fresh()
            if not any(saved):
                return fresh
            saved = [new | old for old, new in zip(saved, self.arrays(fresh), strict=True)]
        return self._placed(from_arrays(self.like, self._joined(saved)), self._specs)

    def updates(self, state: TrainState, count: int) -> Updates:
        """Yield the state and the metrics after each of `count` updates, starting from `state`.

        The next update is queued before each yield, so that the device never waits. The exception
        is when that update would donate the yielded state.
        """
        result = self.update(state)
        del state
        for _ in range(count - 1):
            queued = None if self.donates else self.update(result[0])
            yield result
            result = queued or self.update(result[0])
        yield result

    def salvage(self, state: TrainState) -> TrainState | None:
        """Return what can still be saved of `state` after the next update was interrupted.

        The result is None if `state` had already been donated to that update.
        """
        return None if any(x.is_deleted() for x in jax.tree.leaves(state)) else state

    def results(self, state: TrainState, metrics: Metrics) -> list[tuple[TrainState, Metrics]]:
        """Return each member's metrics, and the part of its state that a policy needs, in NumPy."""
        acting = TrainState(state.agent, action_bounds=state.action_bounds)
        return self._split(jax.device_get((acting, metrics)))

    def arrays(self, state: TrainState) -> list[Arrays]:
        """Return the arrays of each member's checkpoint."""
        return self._split(hosts.gather(to_arrays(state)))

    def _recovered(self, arrays: Arrays) -> Arrays:
        """Repair the checkpoint of a failed update, so that the next update does not fail too."""
        state = from_arrays(self.like, arrays)
        repaired = TrainState(None, buffer=self.learner.repair_buffer(state.buffer))
        dropped = ["buffer"]
        if state.runner and any(np.isnan(x).any() for x in jax.tree.leaves(state.runner.obs)):
            dropped += ["runner", "running_return"]  # this restarts the environments
        kept = {k: x for k, x in arrays.items() if not any(is_in(name, k) for name in dropped)}
        return kept | to_arrays(repaired.replace(failed_update=np.int32(0)))

    @property
    def _inputs(self) -> tuple[Any, Any]:
        """The learner's config and the env's params, which are traced."""
        return self.learner.given_config, self.params

    def _program(self, method: str) -> Any:
        """The learner's `init` or `update`, as a jitted function of one value and `_inputs`."""
        donate, options = self.donates and method == "update", tuple(self.compiler_options.items())
        return _jitted(self._task(method), donate, options)

    def _task(self, method: str) -> "_Task":
        return _Task(method, self.learner.blueprint)

    def _like_placed(self) -> TrainState:
        """The shapes of the state that `update` takes, with their shardings."""
        like = jax.eval_shape(self._task("init"), self._keys(), *self._inputs)
        if self.devices is None:
            return like
        spread = jax.tree.broadcast(sharding.shardings(self.devices, self._specs), like)
        return jax.tree.map(lambda x, where: x.update(sharding=where), like, spread)

    def _keys(self) -> Array:
        return jax.random.key(self.configs[0].seed)

    def _fresh(self) -> TrainState:
        with ThreadPoolExecutor() as pool:  # compile `update` while `init` compiles and runs
            pool.submit(self._program("update").lower(self._like_placed(), *self._inputs).compile)
            return self.init()

    def _split(self, tree: Any) -> list[Any]:
        return [tree]

    def _joined(self, trees: Sequence[Any]) -> Any:
        return trees[0]

    def _placed(self, tree: Any, specs: Any) -> Any:
        return jax.device_put(tree, self.devices and sharding.shardings(self.devices, specs))


class Hosted(Single):
    """One run in a Python environment, whose own state is not part of the train state."""

    def __init__(self, config: RunConfig, devices: Any = None, deterministic: bool = True) -> None:
        super().__init__(config, devices, deterministic)
        self.devices = None

    @functools.cached_property
    def like(self) -> TrainState:
        return jax.eval_shape(self._first_state, self._keys())

    def check(self) -> None:
        jax.eval_shape(self._first_state, self._keys())

    def init(self) -> TrainState:
        return jax.jit(self._first_state, compiler_options=self.compiler_options)(self._keys())

    def _first_state(self, key: Array) -> TrainState:
        return host_loop.first_state(self.learner, key)

    def updates(self, state: TrainState, count: int) -> Updates:
        """As `Single.updates`. The environments stay open until the generator is closed."""
        with host_loop.HostLoop(self.learner, self.params, state, self.compiler_options) as loop:
            self._loop = weakref.proxy(loop)  # so that a sweep does not keep every buffer alive
            for _ in range(count):
                state, metrics = loop.update(state)
                yield state, metrics

    def salvage(self, state: TrainState) -> TrainState | None:
        """As `Single.salvage`, but the buffer survives, with the steps taken since `state`."""
        return super().salvage(state.replace(buffer=self._loop.buffer))

    def _recovered(self, arrays: Arrays) -> Arrays:
        """Also change the random key, since the same seeds could lead to the same failure."""
        key = random.fold_in(from_arrays(self.like, arrays).key, _AFTER_FAILURE)
        return super()._recovered(arrays) | to_arrays(TrainState(None, key=key))

    def _fresh(self) -> TrainState:
        return self.init()


def one_run(config: RunConfig, devices: Any = None, deterministic: bool = True) -> Single:
    """Return the group for one run, in a JAX or a Python env. The arguments are `Single`'s."""
    return (Hosted if steps_on_host(config.env()) else Single)(config, devices, deterministic)


class Stack(Single):
    """Runs that differ only in seeds and traced numbers, under `vmap`, sharded over the devices.

    No member's result depends on another's, so they need not even be at the same update.
    """

    _specs = SHARDED

    def __init__(
        self, configs: Sequence[RunConfig], devices: Any = None, deterministic: bool = True
    ) -> None:
        super().__init__(configs[0], None, deterministic)
        self.configs, self.devices = list(configs), sharding.as_devices(devices)
        if self.devices and len(configs) % len(self.devices):
            raise InputError(f"a stack of {len(configs)} runs must divide evenly among the devices")
        members = [as_32_bit((config.learner, config.made[1])) for config in configs]
        self._numbers = self._placed(self._joined(members), SHARDED)

    def setup(self, member: int) -> dict[str, Any]:
        return super().setup(member) | {"stack": {"size": len(self.configs), "place": member}}

    @property
    def _inputs(self) -> tuple[Any, Any]:
        return self._numbers

    def _task(self, method: str) -> "_Task":
        return _Task(method, self.learner.blueprint, True, self.devices)

    def _keys(self) -> Array:
        keys = jax.vmap(jax.random.key)(np.array([each.seed for each in self.configs], np.uint32))
        return self._placed(keys, SHARDED)

    def _split(self, tree: Any) -> list[Any]:
        leaves, structure = jax.tree.flatten(tree)
        return [jax.tree.unflatten(structure, member) for member in zip(*leaves, strict=True)]

    def _joined(self, trees: Sequence[Any]) -> Any:
        return stacked(trees)


@dataclasses.dataclass(frozen=True)
class _Task:
    """A learner's `init` or `update`, for one run or a stack. Equal ones share compiled code."""

    method: str
    blueprint: Blueprint
    stacked: bool = False
    devices: sharding.Devices = None  # the devices that a stack is sharded over

    def __call__(self, *args: Any) -> Any:
        def one(first: Any, config: Any, params: Any) -> Any:
            return getattr(self.blueprint.build(config), self.method)(first, params)

        if not self.stacked:
            return one(*args)
        return sharding.per_device(jax.vmap(one), self.devices, SHARDED, SHARDED)(*args)


@functools.lru_cache(maxsize=256)
def _jitted(task: _Task, donate: bool, options: tuple[tuple[str, Any], ...]) -> Any:
    """Jit `task` with `options`, which XLA takes only from the outermost `jit`."""

    def training(*args: Any) -> Any:
        return task(*args)

    return jax.jit(training, donate_argnums=(0,) if donate else (), compiler_options=dict(options))
