"""Set up JAX's devices, processes and compilation cache. This must precede importing any env."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any

import jax

from jaxwh.core.cache import cache_folder
from jaxwh.core.errors import InputError, check_count
from jaxwh.runs import record
from jaxwh.runs.record import MAX_DEVICES

_CACHE_BYTES = 2**31


@dataclasses.dataclass(frozen=True)
class Machine:
    """The flags that choose the devices and processes."""

    devices: int | None = None  # in each process
    coordinator: str | None = None
    num_processes: int | None = None
    process_id: int | None = None
    usual_devices: int | None = None  # not a flag: the default for `devices`, if that many exist

    def like_run(self, folder: Path, latest: bool) -> "Machine":
        """Return a copy that defaults to the run's first device count, or its `latest` one."""
        count = record.device_count(folder, latest, self.num_processes or 1)
        return dataclasses.replace(self, usual_devices=count)

    def start(self) -> list[Any] | None:
        """Start JAX, and return the devices to use, or None if the command should choose them."""
        if self.devices is not None:
            check_count("--devices", self.devices, high=MAX_DEVICES)
        if wanted := self.devices or self.usual_devices:
            with contextlib.suppress(RuntimeError):  # raised if the caller has already started JAX
                jax.config.update("jax_num_cpu_devices", wanted)
        self._join()
        most = jax.local_device_count()
        count = self.devices or min(self.usual_devices or (most if self.coordinator else 1), most)
        if count > most:
            kind = jax.local_devices()[0].device_kind
            raise InputError(f"{count} devices were requested, but this host has {most} ({kind})")
        each = (jax.local_devices(index)[:count] for index in range(jax.process_count()))
        devices = [device for local in each for device in local]
        return devices if wanted or self.coordinator else None

    def _join(self) -> None:
        given = self.coordinator, self.num_processes, self.process_id
        if given == (None, None, None):
            return
        if self.coordinator is None or self.num_processes is None or self.process_id is None:
            raise InputError("--coordinator, --num-processes and --process-id go together")
        check_count("--num-processes", self.num_processes)
        check_count("--process-id", self.process_id, 0, self.num_processes - 1)
        host, _, port = self.coordinator.rpartition(":")
        if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
            raise InputError(f"--coordinator takes HOST:PORT, not {self.coordinator!r}")
        # The preemption service would intercept SIGTERM.
        jax.config.update("jax_enable_preemption_service", False)
        jax.distributed.initialize(
            *given,
            cluster_detection_method="deactivate",
            # By default the coordinator listens on every interface.
            coordinator_bind_address=self.coordinator if host.startswith("127.") else None,
        )


def use_compilation_cache() -> None:
    """Cache compiled programs in the user's cache folder, unless JAX's own variable is set."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = cache_folder() / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
