"""Benchmark jitted code. Every output is used and waited for, so XLA cannot skip any work."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding, PartitionSpec

from jaxwh.batch.vector import VectorEnv
from jaxwh.core.agents import agent_shape
from jaxwh.core.trees import zeros_from
from jaxwh.learners.base import Learner

_ROUND_SECONDS = 0.5


class Job(NamedTuple):
    """Work that can be repeated: `carry = function(carry, *args)`, worth `steps` each time."""

    function: Callable[..., Any]
    carry: Any
    args: tuple[Any, ...]
    steps: int
    jit: bool = True  # false for another library's Python env


class Timing(NamedTuple):
    """The measured speed, compile time and memory of a `Job`."""

    steps_per_second: float
    compile_seconds: float
    memory_bytes: int  # XLA's figure for the compiled program's memory on one device


def scanned(step: Callable[..., tuple[Any, Any]], state: Any, actions: Any, *args: Any) -> Job:
    """Return a job that scans `step(state, action, *args)` over actions [time, env, ...].

    `step` returns `(state, outputs)`. Each element of the outputs is added to its own total,
    because XLA would delete the sensor behind any output that is left unused.
    """

    def run(carry: Any, actions: Any, *args: Any) -> Any:
        def one(carry: Any, action: Any) -> tuple[Any, None]:
            state, outputs = step(carry[0], action, *args)
            return (state, jax.tree.map(jnp.add, carry[1], outputs)), None

        return jax.lax.scan(one, carry, actions)[0]

    totals = zeros_from(step, state, jax.tree.map(lambda x: x[0], actions), *args)[1]
    if isinstance(spread := jax.tree.leaves(state)[-1].sharding, NamedSharding):  # over devices
        totals = jax.device_put(totals, spread)
        actions = jax.device_put(actions, spread.update(spec=PartitionSpec(None, *spread.spec)))
    length, num_envs = jax.tree.leaves(actions)[0].shape[:2]
    return Job(run, (state, totals), (actions, *args), length * num_envs)


def stepping(
    env: Any,
    params: Any,
    num_envs: int,
    final_observation: bool = False,
    devices: Any = None,
    steps: int = 100,
) -> Job:
    """Return a job that takes random actions with auto-reset, and uses all of a step's results.

    One call takes at most `steps` steps in each environment. With several agents, each agent's step
    counts.
    """
    envs, key = VectorEnv(env, num_envs, devices), jax.random.key(0)

    def step(state: Any, actions: Any, params: Any) -> tuple[Any, Any]:
        obs, state, *outputs, info = envs.step(state, actions, params)
        return state, (obs, outputs, info["final_observation"] if final_observation else None)

    sample = jax.jit(jax.vmap(jax.vmap(env.action_space(params).sample)))
    agents = math.prod(agent_shape(env))
    length = min(steps, max(2**24 // (num_envs * agents), 1))  # bounds the memory of the actions
    actions = sample(jax.random.split(key, (length, num_envs)))
    job = scanned(step, envs.reset(key, params)[1], actions, params)
    return job._replace(steps=job.steps * agents)


def training(learner: Learner, params: Any) -> Job:
    """Return a job that runs whole training updates, including their metrics."""
    state = learner.init(jax.random.key(0), params)
    carry = state, zeros_from(learner.update, state, params)[1]
    return Job(
        lambda c, params: learner.update(c[0], params), carry, (params,), learner.steps_per_update
    )


def measure(jobs: Mapping[str, Job], rounds: int = 5) -> dict[str, Timing]:
    """Measure each job's median rate.

    Jobs are interleaved, so drift in the machine affects all alike.
    """
    compiled, compile_seconds, carries = {}, {}, {}
    for name, job in jobs.items():
        jax.clear_caches()  # otherwise the compile time would omit tracing done during set-up
        started = time.perf_counter()
        compiled[name] = job.function
        if job.jit:
            compiled[name] = jax.jit(job.function).lower(job.carry, *job.args).compile()
        compile_seconds[name] = time.perf_counter() - started
        carries[name] = jax.block_until_ready(compiled[name](job.carry, *job.args))
    rates: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            started, calls = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - started) < _ROUND_SECONDS:
                carries[name] = jax.block_until_ready(compiled[name](carries[name], *job.args))
                calls += 1
            rates[name].append(calls * job.steps / elapsed)
    return {
        name: Timing(statistics.median(rates[name]), compile_seconds[name], _bytes(compiled[name]))
        for name in jobs
    }


def _bytes(compiled: Any) -> int:
    use = compiled.memory_analysis() if isinstance(compiled, jax.stages.Compiled) else None
    return sum(getattr(use, f"{x}_size_in_bytes", 0) for x in ("argument", "output", "temp"))
