"""The rules that every registered environment keeps."""

import copy
import dataclasses
import pickle
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import environment, spaces
from toys import quick

import jaxwh

COUNT = 16
KEY = jax.random.key(0)
KEYS = jax.random.split(KEY, COUNT)


@pytest.fixture(scope="module", params=[x for x in jaxwh.registered() if x != "Taxi-v3"])
def env_id(request):
    return request.param


@pytest.fixture(scope="module")
def batch(env_id):
    """The env, its batched step (compiled once for all the tests), first states and actions."""
    env, params = jaxwh.make(env_id, **{} if env_id == "WarehouseLidar-v0" else quick(env_id))
    step = jax.jit(jax.vmap(env.step, (0, 0, 0, None)))
    _, state = jax.vmap(env.reset, (0, None))(KEYS, params)
    space = env.action_space(params)
    if isinstance(space, spaces.Discrete):  # each in turn, since chance could miss one
        return env, params, step, state, jnp.arange(COUNT) % space.n
    return env, params, step, state, jax.vmap(space.sample)(KEYS)


def types(tree):
    return jax.tree.map(lambda x: (x.shape, x.dtype, getattr(x, "weak_type", False)), tree)


def test_is_a_gymnax_environment_named_by_its_id(env_id):
    env, params = jaxwh.make(env_id)
    assert isinstance(env, environment.Environment)
    assert isinstance(params, environment.EnvParams)
    assert env.name == env_id


def test_equal_envs_share_one_compilation_whatever_the_params(env_id):
    chex.clear_trace_counter()

    @jax.jit(static_argnums=0)
    @chex.assert_max_traces(1)
    def limit(env, params):
        return params.max_steps_in_episode

    env, params = jaxwh.make(env_id)
    twins = jaxwh.make(env_id)[0], copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    for steps, twin in enumerate((env, *twins), 1):
        assert limit(twin, params.replace(max_steps_in_episode=steps)) == steps
    assert env != dataclasses.replace(env, _transition_gradients_enabled=True)


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("make_key", [jax.random.key, jax.random.PRNGKey])
def test_structure_and_dtypes_are_fixed(env_id, x64, make_key):
    env, params = jaxwh.make(env_id)
    narrow = jax.eval_shape(env.reset, KEY, params)
    with jax.enable_x64(x64):
        key = make_key(0)
        action = env.action_space(params).sample(key)
        obs, state = jax.eval_shape(env.reset, key, params)
        *after, reward, terminated, truncated, info = jax.eval_shape(
            env.step, key, state, np.asarray(action) + np.zeros((), int), params
        )
        bare = jax.eval_shape(env.step_env, key, state, action, params)
        sample = env.observation_space(params).sample(key)
    assert types(narrow) == types((obs, state)) == types(tuple(after)) == types(bare[:2])
    assert types(obs) == types(info["final_observation"]) == types(sample)
    assert [x.dtype for x in (reward, terminated, truncated)] == [jnp.float32, bool, bool]
    assert not any(x.dtype.itemsize == 8 for x in jax.tree.leaves(info))


def test_raw_and_typed_keys_and_x64_give_the_same_start(env_id):
    env, params = jaxwh.make(env_id)
    expected = env.reset(jax.random.key(3), params)
    with jax.enable_x64(True):
        chex.assert_trees_all_close(env.reset(jax.random.PRNGKey(3), params), expected, atol=1e-5)


def test_long_runs_stay_finite_in_their_spaces_and_repeat(batch):
    env, params, step, state, _ = batch
    sample = jax.jit(jax.vmap(env.action_space(params).sample))
    contains = jax.jit(jax.vmap(env.observation_space(params).contains))
    for key in jax.random.split(KEY, 200):
        keys = jax.random.split(key, COUNT)
        inputs = keys, state, sample(keys), params
        obs, state, reward, _, _, info = result = step(*inputs)
        assert contains(obs).all() and contains(info["final_observation"]).all()
        assert np.isfinite(reward).all() and not info["invalid_action"].any()
    chex.assert_tree_all_finite(state)
    chex.assert_trees_all_equal(step(*inputs), result)


def test_the_time_limit_truncates_and_resets(batch):
    env, params, step, state, actions = batch
    going = step(KEYS, state, actions, params)
    obs, state, _, terminated, truncated, info = step(
        KEYS, state, actions, params.replace(max_steps_in_episode=1)
    )
    assert truncated.all() and not terminated.any() and (state.time == 0).all()
    assert not going[4].any() and (going[1].time == 1).all()
    chex.assert_trees_all_close(info["final_observation"], going[0], atol=1e-5)
    fresh = jax.jit(jax.vmap(env.get_obs, (0, None)))(state, params)
    chex.assert_trees_all_close(obs, fresh, atol=1e-4)
    moved = jax.tree.leaves(jax.tree.map(lambda a, b: (a != b).any(), obs, going[0]))
    assert any(moved) or env.name == "Bandit-v0"


def test_the_clock_survives_two_to_the_31(batch):
    env, params, step, state, actions = batch
    late = state.replace(time=jnp.full(COUNT, 2**31 - 1, jnp.int32))
    assert step(KEYS, late, actions, params.replace(max_steps_in_episode=2**31 - 1))[4].all()
    time = jax.jit(lambda *args: env.step_env(*args)[1].time)
    assert time(*jax.tree.map(lambda x: x[0], (KEYS, late, actions)), params) == 2**31 - 1


def test_an_invalid_action_ends_that_instance_alone(batch):
    env, params, step, state, actions = batch
    space = env.action_space(params)
    bad = [-1, space.n] if isinstance(space, spaces.Discrete) else [np.nan, np.inf]
    spoilt = np.array(actions)
    spoilt[:2] = np.reshape(bad, (2,) + (1,) * len(space.shape))
    obs, after, reward, terminated, _, info = result = step(KEYS, state, spoilt, params)
    assert info["invalid_action"].tolist() == [True] * 2 + [False] * (COUNT - 2)
    assert terminated[:2].all() and np.isnan(reward[:2]).all()
    assert not any(info[outcome][:2].any() for outcome in env.outcomes.values())
    chex.assert_tree_all_finite((obs, after, info["final_observation"]))
    clean = step(KEYS, state, actions, params)
    chex.assert_trees_all_equal(*jax.tree.map(lambda x: x[2:], (result, clean)))


def test_actions_are_clipped_or_taken_in_any_integer_type(batch):
    env, params, step, state, actions = batch
    space = env.action_space(params)
    if isinstance(space, spaces.Discrete):
        given, meant = [actions.astype(kind) for kind in (jnp.uint8, jnp.int16)], actions
    else:
        given = [jnp.where(actions > 0, 1e30, -1e30).astype(jnp.float32)]
        meant = jnp.where(actions > 0, space.high, space.low).astype(jnp.float32)
    for each in given:
        chex.assert_trees_all_equal(
            step(KEYS, state, each, params), step(KEYS, state, meant, params)
        )


def test_a_wrong_shape_names_the_right_one(env_id):
    env, params = jaxwh.make(env_id)
    _, state = jax.eval_shape(env.reset, KEY, params)
    with pytest.raises(ValueError) as error:
        jax.eval_shape(env.step, KEY, state, jnp.zeros((7, 1), int), params)
    assert f"shape {env.action_space(params).shape}" in str(error.value)


def test_every_param_can_differ_between_instances(env_id):
    env, params = jaxwh.make(env_id)
    each = jax.tree.map(lambda x: jnp.stack([jnp.asarray(x)] * 3), params)
    policy = jaxwh.random_policy(env, params)
    steps = jax.eval_shape(lambda p: jaxwh.rollout(env, p, policy, KEY, 3, 2), each)
    assert steps.reward.shape == (2, 3, *env.agent_shape)


def test_importing_jaxwh_does_not_import_jax():
    program = "import sys, jaxwh, jaxwh.cli.main; jaxwh.registered(); print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def test_every_export_resolves():
    """tests/release has those that may never go."""
    assert all(getattr(jaxwh, name) is not None for name in jaxwh.__all__)
