"""Compile for an H100 with no card present.

It needs `pip install '.[launches]'`, and must be imported before JAX starts. These are counts from
the real compiler, with autotuning off. They are not timings.
"""

import os

os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"

import jax
from jax.experimental import topologies

# An H100 SXM, in the fields of XLA's GpuDeviceInfoProto.
_CARD = {
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "clock_rate_ghz": 1.98,
    "core_count": 132,
    "cuda_compute_capability": "{major: 9}",
    "device_memory_size": 84_942_979_072,
    "driver_version": '"12.8.0"',
    "fpus_per_core": 128,
    "l2_cache_size": 50 * 2**20,
    "memory_bandwidth": 3_352_320_000_000,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "threads_per_warp": 32,
}
_TARGET = (
    f"gpu_device_info {{{' '.join(f'{name}: {x}' for name, x in _CARD.items())}}}"
    ' platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"'
    " runtime_version {major: 12 minor: 8} dnn_version_info {major: 9 minor: 7}"
)


def compiled_text(function, *args, **options):
    """The scheduled HLO of `jit(function)` under XLA's `options`. `args` may be shapes."""
    (device,) = topologies.get_topology_desc(
        "h100", "cuda", target_config=_TARGET, topology="1x1x1"
    ).devices
    on_card = jax.sharding.SingleDeviceSharding(device)
    shapes = jax.tree.map(lambda x: x.update(sharding=on_card), jax.eval_shape(lambda x: x, args))
    return jax.jit(function, compiler_options=options).lower(*shapes).compile().as_text()
