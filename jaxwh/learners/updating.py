"""One update of any learner, in a JAX environment.

`_act_and_learn` is its core: `collect` a rollout, `learn_from` it, and `finish_update`. `_update`
adds the hook and the sharding over devices. The rollout goes to the learner's own `learn`.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxwh.batch import runner, sharding
from jaxwh.batch.episodes import TIMEOUT_RATE, episode_scores, finished_episodes
from jaxwh.batch.runner import BatchPolicy, RunnerState, Transition
from jaxwh.batch.sharding import REPLICATED, SHARDED, SHARDED_ROLLOUT
from jaxwh.batch.vector import VectorEnv
from jaxwh.core import random
from jaxwh.core.agents import agent_shape
from jaxwh.core.errors import InputError
from jaxwh.core.info import simulator_steps
from jaxwh.core.platforms import by_platform
from jaxwh.core.trees import as_32_bit, merge_leading_axes, select, zeros_from
from jaxwh.learners.actions import action_bounds, to_env_action
from jaxwh.learners.hooks import hooked_params
from jaxwh.learners.interface import Blueprint, LearnerInterface
from jaxwh.learners.types import Learned, Metrics, Status, TrainState

# How each field of a state is sharded over several devices.
STATE_SPECS = TrainState(*[REPLICATED] * len(dataclasses.fields(TrainState))).replace(
    runner=SHARDED, running_return=SHARDED
)

_NEXT, _LEARN, _HOOK_INIT, _HOOK_PARAMS, _HOOK_UPDATE = range(5)  # folded into the state's key
# Metric names that a learner may not use. The run loop adds the last four.
_RESERVED = {*Status._fields, "steps", "decisions", "seconds", "weights_crc"}


class RolloutMetrics(NamedTuple):
    """What a rollout adds to its update's metrics."""

    diagnostics: Metrics  # the learner's
    counts: Metrics  # int32
    sums: Metrics  # float32, over the episodes that ended


@jax.jit(static_argnums=0)
def init(blueprint: Blueprint, config: Any, key: Array, params: Any) -> TrainState:
    """Return `Learner.init(key, params)` of the learner that `blueprint` builds from `config`."""
    learner = blueprint.build(as_32_bit(config))
    envs, hook, hook_state = learner.envs, learner.hook, None
    weights_key, envs_key, key = jax.random.split(key, 3)
    bounds = action_bounds(envs, params)
    if hook:
        bare = getattr(learner.env, "unwrapped", learner.env)
        hook_state = as_32_bit(hook.init(random.fold_in(key, _HOOK_INIT), bare, envs.num_envs))
        params = hooked_params(hook, random.fold_in(key, _HOOK_PARAMS), hook_state, envs, params)
    obs, env_state = envs.reset(envs_key, params)

    # Under `vmap`, initialise one run at a time. On a CPU, JAX 0.10's batched QR waits for the
    # thread pool that it runs on, so several orthogonal initialisers at once deadlock.
    @jax.custom_batching.sequential_vmap
    def init_state(config: Any, key: Array) -> TrainState:
        one_obs = jax.tree.map(lambda x: jnp.zeros(x.shape[1:], x.dtype), obs)
        return first_state(blueprint.build(config), key, one_obs)

    state = init_state(learner.given_config, weights_key).replace(action_bounds=bounds)
    start = runner.start(envs, training_policy(learner, state), obs, env_state)
    return _with_sharding(ready_to_train(state, key, runner=start, hook_state=hook_state), envs)


def ready_to_train(state: TrainState, key: Array, **fields: Any) -> TrainState:
    """Return `state` with the training loop's `key`, its counters at zero, and these `fields`."""
    return state.replace(key=key, num_updates=jnp.int32(0), failed_update=jnp.int32(0), **fields)


@functools.cache
def jitted_update(donate: bool) -> Any:
    """Return the jitted `(blueprint, config, state, params)` update. It may `donate` the state."""
    return jax.jit(_update, static_argnums=0, donate_argnums=(2,) if donate else ())


def _update(
    blueprint: Blueprint, config: Any, state: TrainState, params: Any
) -> tuple[TrainState, Metrics]:
    learner = blueprint.build(as_32_bit(config))
    envs, hook, key = learner.envs, learner.hook, state.key
    if hook:
        params_key = random.fold_in(key, _HOOK_PARAMS)
        params = hooked_params(hook, params_key, state.hook_state, envs, params)
    params, param_specs = envs.param_specs(params)

    def on_one_device(config: Any, state: TrainState, params: Any) -> Any:
        return _act_and_learn(blueprint.build(config, envs.device_axis), envs.shard, state, params)

    if learner.learns_per_device and envs.devices:
        ins = REPLICATED, STATE_SPECS, param_specs
        outs = STATE_SPECS, REPLICATED, SHARDED_ROLLOUT
        on_all = sharding.per_device(on_one_device, envs.devices, ins, outs)
        state, metrics, rollout = on_all(learner.given_config, state, params)
    else:
        state, metrics, rollout = _act_and_learn(learner, envs, state, params)
    if hook:
        hook_state, more = hook.update(random.fold_in(key, _HOOK_UPDATE), state.hook_state, rollout)
        _check_unchanged(hook, "update", state.hook_state, hook_state := as_32_bit(hook_state))
        hook_state = select(state.failed_update > 0, state.hook_state, hook_state)
        state = state.replace(hook_state=hook_state)
        metrics |= {f"hook/{name}": x for name, x in _scalars(hook, more).items()}
    return _with_sharding(state, envs), metrics


def _act_and_learn(
    learner: LearnerInterface, envs: VectorEnv, state: TrainState, params: Any
) -> tuple[TrainState, Metrics, Transition | None]:
    """Run one update. Return the next state, the metrics, and the rollout if there is a hook."""

    def cycle(state: TrainState, key: Array) -> tuple[TrainState, Any]:
        after, rollout = collect(learner, envs, state, params, learner.config.num_steps)
        new, report, advantage = learn_from(learner, state.replace(runner=after), key, rollout)
        return new, (report, rollout.replace(advantage=advantage) if learner.hook else None)

    keys = learning_keys(learner, state)
    if learner.config.rollouts_per_update == 1:
        new, (report, rollout) = cycle(state, keys[0])
    else:
        new, (reports, rollout) = jax.lax.scan(cycle, state, keys)
        report = pooled(reports)
        rollout = merge_leading_axes(rollout)
    return *finish_update(learner, state, new, report), rollout


def collect(
    learner: LearnerInterface, envs: VectorEnv, state: TrainState, params: Any, num_steps: int
) -> tuple[RunnerState, Transition]:
    """Run `state.agent` in `envs`, under `params`, for `num_steps`.

    Returns:
        The next `state.runner`, and the rollout, with every leaf [num_steps, num_envs, ...].
    """
    policy = training_policy(learner, state)

    def step(now: RunnerState, _: None) -> tuple[RunnerState, Transition]:
        after, transition = runner.step(envs, params, policy, now)
        return after, transition.replace(reward=transition.reward.astype(jnp.float32))

    return jax.lax.scan(step, state.runner, length=num_steps)


def learning_keys(learner: LearnerInterface, state: TrainState) -> Array:
    """Return a key [rollouts_per_update] for each call of `learn` in the update after `state`."""
    key, count = random.fold_in(state.key, _LEARN), learner.config.rollouts_per_update
    return key[None] if count == 1 else random.fold_in(key, jnp.arange(count))


def learn_from(
    learner: LearnerInterface, state: TrainState, key: Array, rollout: Transition
) -> tuple[TrainState, RolloutMetrics, Array | None]:
    """Call `learner.learn` with `state`, `key` and `rollout`, and check what it returns.

    Returns:
        The new state, the rollout's metrics, and the advantages if the learner gives them.
    """
    progress = jnp.minimum(state.num_updates.astype(jnp.float32) / learner.num_updates, 1)
    learned = Learned(*learner.learn(state, key, rollout, progress))
    _check_unchanged(learner, "learn", state, new := _with_32_bit_dtypes(learned.state))
    report = RolloutMetrics(_scalars(learner, learned.metrics), *_totals(learner.envs.env, rollout))
    return new, report, learned.advantage


def pooled(reports: RolloutMetrics) -> RolloutMetrics:
    """Return the metrics of a whole update, from the stacked `reports` of its rollouts."""
    diagnostics = {name: x.mean(dtype=jnp.float32) for name, x in reports.diagnostics.items()}
    return RolloutMetrics(diagnostics, *jax.tree.map(lambda x: x.sum(dtype=x.dtype), reports[1:]))


def finish_update(
    learner: LearnerInterface, state: TrainState, new: TrainState, report: RolloutMetrics
) -> tuple[TrainState, Metrics]:
    """Accept an update, or discard it if it produced a non-finite number.

    Args:
        learner: the learner.
        state: the state before the update.
        new: the state after the update.
        report: the update's metrics.

    Returns:
        The state to continue from, and the update's row of metrics.
    """
    axis, (diagnostics, counts, sums) = learner.device_axis, report
    counts = axis.sum(counts)
    scores = counts | {name: total / counts["episodes"] for name, total in axis.sum(sums).items()}
    if taken := sorted(diagnostics.keys() & {*scores, *_RESERVED}):
        raise InputError(f"{type(learner).__name__}'s metric {taken[0]} needs another name")

    watched = [diagnostics.get(name) for name in learner.must_be_finite]
    healthy = _all_finite((watched, new.agent, new.return_moments))
    healthy &= (counts["non_finite_rewards"] == 0) & (state.failed_update == 0)
    update = state.num_updates + 1
    updated = new.replace(key=random.fold_in(state.key, _NEXT), num_updates=update, buffer=None)
    # The buffer is not rolled back, because keeping the old one would copy it on every update.
    failed = state.replace(failed_update=update, buffer=None)
    state = by_platform(
        cpu=lambda: jax.lax.cond(healthy, lambda: updated, lambda: failed),
        accelerator=lambda: select(healthy, updated, failed),
    ).replace(buffer=new.buffer)
    status = {"update": update, "failed_update": state.failed_update}
    return state, status | scores | diagnostics


def _totals(env: Any, rollout: Transition) -> tuple[Metrics, Metrics]:
    """The rollout's int32 counts, and its float32 sums over the episodes that ended."""
    ended, scores = finished_episodes(env, rollout), episode_scores(env, rollout)
    if agent_shape(env):  # the time limit ends the env's episode, and is not an agent's outcome
        del scores[TIMEOUT_RATE]
    counted = {
        "rollout_steps": jnp.broadcast_to(simulator_steps(env, rollout.info), ended.shape),
        "episodes": ended,
        "non_finite_rewards": ~jnp.isfinite(rollout.reward),
    }
    return (
        {name: x.sum(dtype=jnp.int32) for name, x in counted.items()},
        {name: jnp.where(ended, x, 0).sum(dtype=jnp.float32) for name, x in scores.items()},
    )


def training_policy(learner: LearnerInterface, state: TrainState) -> BatchPolicy:
    """Return the exploring policy of `state.agent`, for all of `learner`'s environments."""

    def blank(streams: random.Words) -> Any:
        memory = as_32_bit(learner.init_memory(state.agent))
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (len(streams[0]), *x.shape)), memory)

    return BatchPolicy(
        blank,
        functools.partial(learner.act_in_batch, state.agent),
        learner.preprocess,
        functools.partial(to_env_action, learner.spaces.action, state.action_bounds),
    )


def first_state(learner: LearnerInterface, key: Array, obs: Any) -> TrainState:
    """Return `learner.init_state`, checked, for a `key` and one environment's observation `obs`."""
    obs, action = learner.preprocess(obs), zeros_from(learner.action_space.sample, key)
    no = jnp.asarray(False)
    state = learner.init_state(key, Transition(obs, as_32_bit(action), jnp.float32(0), no, no, obs))
    name = type(learner).__name__
    if not isinstance(state, TrainState):
        raise InputError(f"{name}.init_state must return a jaxwh.TrainState")
    if learner.blueprint.encoder is not None and not learner.encoder_is_used:
        raise InputError(
            f"{name} does not use an encoder; build its network on jaxwh.networks.Features("
            "self.observation_space, self.encoder)"
        )
    return _with_32_bit_dtypes(state)


def _with_32_bit_dtypes(state: TrainState) -> TrainState:
    """Remove Python numbers and weak types, which would make the second update recompile."""
    names = "agent", "opt_state", "buffer"
    return state.replace(**{name: as_32_bit(getattr(state, name)) for name in names})


def _check_unchanged(owner: Any, method: str, before: Any, after: Any) -> None:
    def layout(tree: Any) -> dict[str, str]:
        leaves = jax.tree.leaves_with_path(tree)
        return {jax.tree_util.keystr(path): f"{x.dtype}{list(x.shape)}" for path, x in leaves}

    old, new = layout(before), layout(after)
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            raise InputError(
                f"{type(owner).__name__}.{method} must keep its state's shapes and dtypes, but "
                f"state{name} was {old.get(name, 'absent')} and is {new.get(name, 'absent')}"
            )


def _scalars(owner: Any, metrics: Metrics) -> Metrics:
    metrics = as_32_bit(dict(metrics))
    for name, value in metrics.items():
        if getattr(value, "shape", None) != ():
            raise InputError(f"{type(owner).__name__}'s metric {name} must be one number")
    return metrics


def _all_finite(tree: Any) -> Array:
    floats = [x for x in jax.tree.leaves(tree) if jnp.issubdtype(x.dtype, jnp.floating)]
    return jnp.isfinite(ravel_pytree(floats)[0]).all()


def _with_sharding(state: TrainState, envs: VectorEnv) -> TrainState:
    if envs.devices is None:
        return state
    return jax.lax.with_sharding_constraint(state, sharding.shardings(envs.devices, STATE_SPECS))
