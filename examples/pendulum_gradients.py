"""Swing the pendulum up by gradient descent on its torques, with `jax.grad` through the env."""

import jax
import jax.numpy as jnp
import optax

import jaxwh

env, params = jaxwh.make("Pendulum-v1")
env, key = env.with_transition_gradients(), jax.random.key(0)
# Near the top the gradient explodes, and unclipped it would stall Adam for hundreds of steps.
optimiser = optax.chain(
    optax.clip_by_global_norm(1), optax.adam(optax.linear_schedule(0.1, 0, 1000))
)
start = env.reset(key, params)[1].replace(theta=jnp.float32(2.5), theta_dot=jnp.float32(0))


def cost(plan):
    def step(state, effort):
        _, state, reward, *_ = env.step_env(
            key, state, params.max_torque * jnp.tanh(effort), params
        )
        return state, reward

    end, rewards = jax.lax.scan(step, start, plan)
    return -rewards.sum(), end


@jax.jit
@jax.vmap
def optimise(plan):
    def descend(carry, _):
        gradient, _ = jax.grad(cost, has_aux=True)(carry[0])
        change, opt_state = optimiser.update(gradient, carry[1])
        return (optax.apply_updates(carry[0], change), opt_state), None

    (better, _), _ = jax.lax.scan(descend, (plan, optimiser.init(plan)), length=1000)
    return cost(better)


# Gradient descent finds only a local minimum, so start from sine waves of several frequencies.
seconds, rates = params.dt * jnp.arange(70)[:, None], jnp.linspace(-4, 4, 16)[:, None, None]
costs, ends = optimise(2 * jnp.sin(rates * seconds))
before, _ = cost(jnp.zeros((70, 1)))
after, end = jax.tree.map(lambda x: x[costs.argmin()], (costs, ends))
print(
    f"cost {before:.0f} with no torque, {after:.0f} with the plan; it ends at {end.theta:.2f} rad"
)
