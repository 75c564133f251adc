"""What a figure was measured on, and the most that it could do."""

import math
import os
import platform
from pathlib import Path

import jax
import jax.extend
import jax.numpy as jnp
from jax.interpreters.partial_eval import dce_jaxpr

_MOVES = {
    "broadcast_in_dim",
    "concatenate",
    "copy",
    "dynamic_slice",
    "dynamic_update_slice",
    "iota",
}
_MOVES |= {"pad", "reshape", "slice", "split", "squeeze", "stack", "stop_gradient", "transpose"}
_MOVES |= {"jaxwh_fusion_barrier", "jaxwh_shared_kernel", "optimization_barrier"}


def use_every_core():
    """One CPU device for each. Call it before anything starts JAX."""
    jax.config.update("jax_num_cpu_devices", min(2 ** int(math.log2(os.cpu_count())), 64))


def spreads():
    """The `devices` to try: the default one, and all if there are more."""
    return [None, jax.devices()] if jax.device_count() > 1 else [None]


def describe():
    facts = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    cpu = dict(map(str.strip, line.partition(":")[::2]) for line in facts.splitlines())
    name = cpu.get("model name", platform.machine())
    name += f" (family {cpu['cpu family']}, model {cpu['model']})" if "cpu family" in cpu else ""
    device = "" if jax.default_backend() == "cpu" else f"{jax.devices()[0].device_kind}, with "
    versions = f"JAX {jax.__version__}, Python {platform.python_version()}"
    return f"{device}{os.cpu_count()} cores of an {name}, {versions}"


def limits(rounds):
    """Operations a second in a float32 matrix product, and bytes read and written in a copy."""
    from jaxwh.runs import timing  # which starts JAX

    side, size = (1024, 2**24) if jax.default_backend() == "cpu" else (8192, 2**28)
    ones = jnp.full((side, side), 1 / side)

    def product(x, y):
        return jax.lax.fori_loop(0, 8, lambda _, x: jnp.dot(x, y, precision="highest"), x)

    def copy(x):  # in a loop, so that its buffer is allocated once
        return jax.lax.fori_loop(0, 32, lambda i, x: x ^ i, x)

    jobs = {
        "operations": timing.Job(product, ones, (ones,), 8 * 2 * side**3),
        "bytes": timing.Job(copy, jnp.zeros(size, jnp.int32), (), 32 * 8 * size),
    }
    return {name: x.steps_per_second for name, x in timing.measure(jobs, rounds).items()}


def operations(job):
    """For each step, as the program is written: XLA may repeat some, and save others."""
    jaxpr = jax.make_jaxpr(job.function)(job.carry, *job.args).jaxpr
    return _count(dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0]) / job.steps


def _count(jaxpr):
    """A loop of unknown length counts once, and a branch as its cheapest side."""
    total = 0
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        inner = [_count(each) for each in jax.extend.core.jaxprs_in_params(params)]
        size = max((x.aval.size for x in equation.outvars), default=0)
        if name == "dot_general":
            (contracted, _), _ = params["dimension_numbers"]
            total += 2 * size * math.prod(equation.invars[0].aval.shape[i] for i in contracted)
        elif name == "cond":  # `by_platform` has the CPU's side first
            ours = 0 if jax.default_backend() == "cpu" else -1
            total += inner[ours] if params.get("branches_platforms") else min(inner)
        elif name.startswith(("reduce", "arg", "cum")):
            total += equation.invars[0].aval.size
        elif inner:
            total += sum(inner) * params.get("length", 1)
        elif not inner and name not in _MOVES:
            total += size
    return total
