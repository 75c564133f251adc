"""Record the software and hardware that a run's exact results depend on, besides its config."""

import os
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxwh
from jaxwh.config.run_config import RunConfig
from jaxwh.core.cache import source_digest
from jaxwh.runs import user_code
from jaxwh.runs.devices import usable_cores

_PACKAGES = "jax", "jaxlib", "flax", "optax", "gymnax", "gymnasium", "numpy", "scipy"
_OPTIONS = "enable_x64", "default_prng_impl", "threefry_partitionable", "default_matmul_precision"


def setup(
    config: RunConfig, devices: tuple[Any, ...] | None, compiler_options: dict[str, Any]
) -> dict[str, Any]:
    """Return this process's set-up for training `config` on `devices` with `compiler_options`."""
    devices = devices or (jax.local_devices()[0],)
    digest = source_digest(Path(__file__).parents[1])
    own = {"python": platform.python_version(), "jaxwh": jaxwh.__version__, "source": digest[:16]}
    # XLA compiles for the CPU's vector instructions, and splits large sums among its cores.
    vectors = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    cpu = {"machine": platform.machine(), "vectors": " ".join(vectors), "cores": usable_cores()}
    simulators: dict[str, str] = getattr(config.env(), "package_versions", dict)()
    return {
        "versions": own | {name: metadata.version(name) for name in _PACKAGES} | simulators,
        "code": user_code.digests(user_code.config_modules(config)),
        "device": devices[0].device_kind,
        "device_count": len(devices),
        "process_count": len({device.process_index for device in devices}),
        "cpu": cpu,
        "xla_flags": " ".join(os.environ.get("XLA_FLAGS", "").split()),
        "compiler_options": compiler_options,
        "jax_config": {name: getattr(jax.config, f"jax_{name}") for name in _OPTIONS},
    }
