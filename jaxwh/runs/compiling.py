"""The options with which XLA compiles a training run.

The options are passed to each `jax.jit`, and not through `XLA_FLAGS`. They therefore work after JAX
has started, and do not affect the rest of the user's process.
"""

import os
from typing import Any

import jax

from jaxwh.core.platforms import accelerator_code_is_forced

# Deterministic ops rule out atomic additions, and also autotuning, which may pick different kernels
# on each run. Without autotuning, XLA's Triton matrix products use the smallest tile size, so
# cuBLAS is used instead.
DETERMINISTIC = {"xla_gpu_deterministic_ops": True, "xla_gpu_enable_triton_gemm": False}
# When loops are inside CUDA graphs, the GPU does not wait for the host to test their conditions.
# This list replaces XLA's default one, so it must also name the kinds of kernel in a loop's body.
_IN_GRAPHS = "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,DYNAMIC_SLICE_FUSION,CONDITIONAL,WHILE"
LOOPS_IN_GRAPHS = {
    "xla_gpu_enable_command_buffer": _IN_GRAPHS,
    # This pass makes the host compute the offset of each row of a scan, which keeps the scan out of
    # a CUDA graph.
    "xla_disable_hlo_passes": "fusion-dynamic-memcpy-rewriter",
}


def gpu_options(deterministic: bool = True, cuda: bool = True) -> dict[str, Any]:
    """Return the XLA options for a GPU, except those that the user has set in `XLA_FLAGS`."""
    wanted = (DETERMINISTIC if deterministic else {}) | (LOOPS_IN_GRAPHS if cuda else {})
    flags = os.environ.get("XLA_FLAGS", "")
    return {name: value for name, value in wanted.items() if f"--{name}" not in flags}


def compiler_options(devices: Any, deterministic: bool) -> dict[str, Any]:
    """Return the `compiler_options` for an outermost `jax.jit`.

    Args:
        devices: the devices that the run trains on, or None for the default device.
        deterministic: whether a GPU must give bit-identical results on every run. CPUs and TPUs
            always do.
    """
    device = (devices or jax.local_devices())[0]
    if accelerator_code_is_forced():  # a CPU checks the options' names, and then ignores them
        return gpu_options(deterministic)
    if device.platform != "gpu":
        return {}
    return gpu_options(deterministic, cuda="cuda" in device.client.platform_version.lower())
