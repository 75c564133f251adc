"""What besides its config decides the bits of a run."""

import hashlib
import os
import platform
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxwh

_PACKAGES = "jax", "jaxlib", "flax", "optax", "gymnax", "numpy", "scipy"
_OPTIONS = "enable_x64", "default_prng_impl", "threefry_partitionable", "default_matmul_precision"


def setup(devices: tuple[Any, ...] | None) -> dict[str, Any]:
    """Of this process, training on those devices."""
    devices = devices or (jax.local_devices()[0],)
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    own = {"python": platform.python_version(), "jaxwh": jaxwh.__version__, "source": digest[:16]}
    # XLA compiles for the CPU's vector instructions, and splits large sums among its cores.
    vectors = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    cpu = {"machine": platform.machine(), "vectors": " ".join(vectors), "cores": cores}
    return {
        "versions": own | {name: metadata.version(name) for name in _PACKAGES},
        "device": devices[0].device_kind,
        "device_count": len(devices),
        "process_count": len({device.process_index for device in devices}),
        "cpu": cpu,
        "xla_flags": " ".join(os.environ.get("XLA_FLAGS", "").split()),
        "jax_config": {name: getattr(jax.config, f"jax_{name}") for name in _OPTIONS},
    }
