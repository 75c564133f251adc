"""The return estimators against their definitions, summed term by term."""

import jax
import numpy as np
import pytest

import jaxwh

TIME, ENVS, GAMMA = 12, 40, 0.9
_RNG = np.random.default_rng(0)
REWARD, VALUE, NEXT_VALUE = _RNG.normal(size=(3, TIME, ENVS))
TERMINATED, TRUNCATED = _RNG.random((2, TIME, ENVS)) < 0.12


def n_step(n, next_value=NEXT_VALUE):
    result = np.zeros((TIME, ENVS))
    for start, env in np.ndindex(TIME, ENVS):
        for t in range(start, min(start + n, TIME)):
            result[start, env] += GAMMA ** (t - start) * REWARD[t, env]
            if TERMINATED[t, env] or TRUNCATED[t, env]:
                break
        if not TERMINATED[t, env]:
            result[start, env] += GAMMA ** (t + 1 - start) * next_value[t, env]
    return pytest.approx(result, abs=1e-5)


@pytest.mark.parametrize("n", [1, 2, 5, TIME, 10**9])
def test_n_step_targets(n):
    targets = jax.jit(jaxwh.n_step_targets, static_argnums=5)
    assert np.array(targets(REWARD, NEXT_VALUE, TERMINATED, TRUNCATED, GAMMA, n)) == n_step(n)


def test_td_targets_never_read_the_value_of_a_terminal_state():
    next_value = np.where(TERMINATED, np.nan, NEXT_VALUE)
    assert np.array(jaxwh.td_targets(REWARD, next_value, TERMINATED, GAMMA)) == n_step(1)


def test_discounted_returns_with_and_without_a_bootstrap():
    given = REWARD, TERMINATED, TRUNCATED, GAMMA
    assert np.array(jaxwh.discounted_returns(*given)) == n_step(TIME, 0 * NEXT_VALUE)
    assert np.array(jaxwh.discounted_returns(*given, NEXT_VALUE)) == n_step(TIME)


def test_gae_is_the_weighted_mean_of_the_n_step_advantages():
    ended, lam = TERMINATED | TRUNCATED, 0.7
    next_value = np.where(ended, NEXT_VALUE, np.concatenate([VALUE[1:], NEXT_VALUE[-1:]]))
    weights = [(1 - lam) * lam ** (n - 1) for n in range(1, TIME)] + [lam ** (TIME - 1)]
    expected = sum(w * n_step(n, next_value).expected for n, w in enumerate(weights, 1)) - VALUE
    advantage = jaxwh.gae(REWARD, VALUE, next_value, TERMINATED, TRUNCATED, GAMMA, lam)
    np.testing.assert_allclose(advantage, expected, atol=1e-5)


def test_lists_of_whole_numbers_will_do():
    returns = jaxwh.discounted_returns([1, 2, 4, 8], [0, 1, 0, 0], [0.0, 0.0, 0.0, 0.0], 0.5)
    assert returns.tolist() == [2, 2, 8, 8]


def test_a_critics_extra_axis_is_refused():
    with pytest.raises(ValueError, match=r"reward is \(12,\), next_value is \(12, 1\)"):
        jaxwh.td_targets(REWARD[:, 0], NEXT_VALUE[:, :1], TERMINATED[:, 0], GAMMA)
