"""The rollout half of an update: act, record, and keep score."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxwh.batch.episodes import Tally, endings
from jaxwh.batch.sharding import Team
from jaxwh.batch.vector import VectorEnv, VectorState
from jaxwh.core.trees import select
from jaxwh.ppo.agent import Agent
from jaxwh.ppo.networks import Inputs


class Instances(struct.PyTreeNode):
    """The envs between two rollouts. Every leaf is [num_envs, ...]."""

    state: VectorState
    inputs: Inputs
    tally: Tally
    memory: Array | None  # from before `inputs` are read


class Experience(NamedTuple):
    """One rollout. Every field is [time, env, ...]."""

    inputs: Inputs
    choice: Array
    log_prob: Array
    value: Array
    next_value: Array
    reward: Array
    terminated: Array
    truncated: Array


def collect(
    envs: VectorEnv, params: Any, agent: Agent, instances: Instances, num_steps: int, team: Team
) -> tuple[Instances, Experience, dict[str, Array]]:
    """Run the agent for `num_steps`. The dict counts the whole team's steps, and scores its
    episodes that ended."""

    def step(now: Instances, _: None) -> tuple[Instances, Any]:
        choices, value, memory = agent.apply(now.inputs, now.memory)
        choice = choices.sample_each(now.state.streams)
        obs, state, reward, terminated, truncated, info = envs.step(
            now.state, agent.action(choice), params
        )
        ended, tally = terminated | truncated, now.tally.add(reward, info)
        scores = {"mean_return": tally.reward, "mean_length": tally.steps}
        scores |= endings(envs.env, terminated, truncated, info)
        sums = {name: jnp.where(ended, x, 0).sum(dtype=jnp.float32) for name, x in scores.items()}
        row = Experience(
            inputs=now.inputs,
            choice=choice,
            log_prob=choices.log_prob(choice),
            value=value,
            next_value=value,  # filled in below, once the values that follow are known
            reward=reward.astype(jnp.float32),
            terminated=terminated,
            truncated=truncated,
        )
        tally = select(ended, Tally.zeros(envs.num_envs), tally)
        final = agent.inputs(info["final_observation"]), memory  # read before it is blanked
        memory = select(ended, agent.blank_memory(envs.num_envs), memory)
        steps = jnp.broadcast_to(info.get("steps", 1), ended.shape).sum(dtype=jnp.int32)
        return Instances(state, agent.inputs(obs), tally, memory), (row, final, sums, steps)

    instances, (rows, final, sums, steps) = jax.lax.scan(step, instances, length=num_steps)
    last = agent.apply(instances.inputs, instances.memory).value
    following = jnp.concatenate([rows.value[1:], last[None]])
    next_value = _bootstrap(agent, following, final, rows.truncated & ~rows.terminated)
    counted = {
        "rollout_steps": steps,
        "episodes": rows.terminated | rows.truncated,
        "non_finite_rewards": ~jnp.isfinite(rows.reward),
    }
    counts = team.sum({name: x.sum(dtype=jnp.int32) for name, x in counted.items()})
    totals = team.sum({name: x.sum() for name, x in sums.items()})
    means = {name: total / counts["episodes"] for name, total in totals.items()}
    return instances, rows._replace(next_value=next_value), counts | means


def _bootstrap(agent: Agent, next_value: Array, final: Any, truncated: Array) -> Array:
    """`next_value`, with the value of the `final` inputs and memory wherever `truncated`.

    Truncations are rare, so rather than run the critic on every final observation, each pass takes
    one truncation from every instance. One pass is usually all, yet any time limit comes out right.
    """
    time, env = jnp.arange(len(truncated))[:, None], jnp.arange(truncated.shape[1])

    def one_pass(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        next_value, pending = carry
        first = jnp.argmax(pending, axis=0)
        value = agent.apply(*jax.tree.map(lambda x: x[first, env], final)).value
        taken = pending & (time == first)
        return jnp.where(taken, value, next_value), pending & ~taken

    return jax.lax.while_loop(lambda carry: carry[1].any(), one_pass, (next_value, truncated))[0]
