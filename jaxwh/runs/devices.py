"""Choose the devices for a run or a sweep when the user has not.

XLA runs each small kernel on one core, and an environment's step consists of hundreds of them.
Training therefore uses a whole CPU only if the CPU is split into several JAX devices, each of which
steps a share of the environments.
"""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import psutil
from jaxlib import xla_client

from jaxwh.batch.sharding import Devices, as_devices
from jaxwh.config.run_config import RunConfig
from jaxwh.core.host_env import steps_on_host
from jaxwh.runs import record

# With fewer environments per device, the cost of launching kernels and exchanging gradients cancels
# the gain from more cores.
MIN_ENVS_PER_DEVICE = 64


def usable_cores() -> int:
    """The number of logical cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def for_run(config: RunConfig, given: Any = None, resumed: Path | None = None) -> Devices:
    """Return the devices for one run, or None for the default device.

    Args:
        config: the run's config.
        given: the user's choice, which takes precedence.
        resumed: the folder of the run, if it is being resumed. It then keeps its number of devices.
    """
    learner = config.trainer()[0]

    def helps(count: int) -> bool:
        enough = learner.config.num_envs >= count * MIN_ENVS_PER_DEVICE
        return enough and learner.learns_per_device and learner.divides_among(count)

    return _choose(config, given, resumed, helps)


def for_sweep(config: RunConfig, runs: int, given: Any, resumed: Path | None) -> Devices:
    """As `for_run`, for a sweep in which `runs` runs like `config` share a compiled program."""
    return _choose(config, given, resumed, lambda count: runs % count == 0)


def first_devices(count: int) -> Devices:
    """Return the first `count` local devices, or None if that is just one device.

    A CPU is split into as many devices as are needed. If there are fewer than `count` accelerators,
    all of them are used.
    """
    local = jax.local_devices()
    if len(local) < count and local[0].platform == "cpu":
        return _cpu_split_into(count)
    return tuple(local[:count]) if min(count, len(local)) > 1 else None


def _choose(
    config: RunConfig, given: Any, resumed: Path | None, helps: Callable[[int], bool]
) -> Devices:
    if given is not None:
        return None if (devices := as_devices(given)) == (jax.devices()[0],) else devices
    if jax.process_count() > 1 or steps_on_host(config.env()):
        return None
    if resumed and record.has_run(resumed):
        return first_devices(record.device_count(resumed, latest=True))
    if jax.default_backend() != "cpu":
        return None
    # Count physical cores, since hyperthreads share the vector units that a step keeps busy.
    cores = min(usable_cores(), psutil.cpu_count(logical=False) or usable_cores())
    return first_devices(next((count for count in range(cores, 1, -1) if helps(count)), 1))


@functools.cache
def _cpu_split_into(count: int) -> Devices:
    """Return `count` CPU devices from a new client, since JAX fixes its own count at start-up."""
    client: Any = xla_client.make_cpu_client(num_devices=count)
    return tuple(client.devices())
