import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

import jaxwh

KEY = jax.random.key(0)
ENV, PARAMS = jaxwh.make("NonLinear-v0")


def costs(controls, q=((1, 0), (0, 1)), r=1):
    """Each step's cost by the paper's equations, in float64."""
    x, result = np.array([0.2, 0.7]), []
    for u in controls:
        result.append(x @ q @ x + r * u * u)
        x = np.array(
            [(x[0] + x[1] ** 2 + u) * np.cos(x[1]), (x[0] ** 2 + x[1] + u) * np.sin(x[1]) / 2]
        )
    return np.array(result)


def rewards(env, params, controls):
    def step(state, u):
        _, state, reward, *_ = env.step(KEY, state, u[None], params)
        return state, reward

    return jax.lax.scan(step, env.reset(KEY, params)[1], jnp.asarray(controls, jnp.float32))[1]


def test_rewards_and_their_gradients_follow_the_equations():
    q, controls = [[2, 0.5], [0.1, 3]], np.random.default_rng(0).uniform(-0.4, 0.3, 12)
    env, params = ENV.with_transition_gradients(), PARAMS.replace(Q=q, R=0.3)
    np.testing.assert_allclose(rewards(env, params, controls), -costs(controls, q, 0.3), atol=1e-5)
    gradient = jax.grad(lambda u: rewards(env, params, u).sum())(controls)
    expected = optimize.approx_fprime(controls, lambda u: -costs(u, q, 0.3).sum())
    np.testing.assert_allclose(gradient, expected, rtol=1e-3, atol=1e-4)


def test_the_solved_score_is_five_percent_short_of_the_optimal_controls():
    # Not all 100 controls at once: the search then strays to where the equations overflow.
    best = optimize.minimize(lambda u: costs(u).sum(), np.full(10, -0.2), bounds=[(-1, 1)] * 10)
    assert costs(best.x)[-1] < 1e-6  # at the origin, so the other 90 steps are free
    assert ENV.solved_score == pytest.approx(-1.05 * best.fun, abs=1e-3)


def test_a_blow_up_saturates_and_runs_to_the_time_limit():
    with np.errstate(all="ignore"):
        assert not np.isfinite(costs(np.ones(100)).sum())
    steps = jaxwh.rollout(ENV, PARAMS, lambda key, obs: jnp.ones(1), KEY, 1, 100)
    assert abs(steps.obs).max() == 10 and steps.info["saturated"].any()
    assert steps.reward.min() >= ENV.reward_range(PARAMS)[0] == -201
    assert not steps.terminated.any() and np.flatnonzero(steps.truncated).tolist() == [99]
