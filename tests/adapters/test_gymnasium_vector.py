"""`gymnasium.make_vec`, held to `SyncVectorEnv` over the single envs."""

import gymnasium
import jax
import numpy as np
import pytest
from flax import struct
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as vector_wrappers
from toys import Everything, Fuse, quick

import jaxwh
from jaxwh.adapters import GymnasiumEnv, GymnasiumVectorEnv, kernels
from jaxwh.adapters.dispatch import Packed, pack

MODES = [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP]


def pair(env_id, mode=AutoresetMode.NEXT_STEP, **arguments):
    """The native vector env, and Gymnasium's over as many single ones."""
    name, arguments = f"jaxwh/{env_id}", quick(env_id) | arguments
    native = gymnasium.make_vec(name, 5, autoreset_mode=mode, **arguments)
    assert isinstance(native, GymnasiumVectorEnv)
    return native, gymnasium.make_vec(name, 5, "sync", {"autoreset_mode": mode}, **arguments)


def assert_same(ours, theirs):
    """Equal in type, keys, dtype and shape, and in value up to a rounding of float32."""
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for name in ours:
            assert_same(ours[name], theirs[name])
    elif isinstance(ours, tuple) or getattr(ours, "dtype", None) == np.dtype(object):
        for each in zip(ours, theirs, strict=True):
            assert_same(*each)
    elif ours is not None:
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)


def play_alike(native, sync, steps):
    """How many episodes were terminated, and how many truncated."""
    native.action_space.seed(0)
    ends = np.zeros(2, int)
    for _ in range(steps):
        actions = native.action_space.sample()
        result = native.step(actions)
        assert_same(result, sync.step(actions))
        ends += result[2].sum(), result[3].sum()
    return ends


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("env_id", jaxwh.registered())
def test_every_id_behaves_as_sync_vector_env_does(env_id, mode):
    native, sync = pair(env_id, mode, max_episode_steps=15)
    assert native.metadata["autoreset_mode"] is mode
    for name in ("action", "observation", "single_action", "single_observation"):
        assert getattr(native, f"{name}_space") == getattr(sync, f"{name}_space")
    assert_same(native.reset(seed=3), sync.reset(seed=3))
    terminated, truncated = play_alike(native, sync, 50)
    assert truncated > 0 and (terminated > 0 or "CartPole" not in env_id)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("env", [Everything(), Fuse(), "gymnax:Breakout-MinAtar"])
def test_so_does_any_other_env(env, mode):
    native = GymnasiumVectorEnv(env, num_envs=3, autoreset_mode=mode)
    sync = SyncVectorEnv([lambda: GymnasiumEnv(env)] * 3, autoreset_mode=mode)
    assert_same(native.reset(seed=0), sync.reset(seed=0))
    assert play_alike(native, sync, 40)[0] > 3


@pytest.mark.parametrize("mode", MODES)
def test_seed_lists_and_reset_masks_behave_as_theirs_do(mode):
    native, sync = pair("Taxi-v4", mode, max_episode_steps=4)
    mask = np.array([True, False, True, True, False])
    for seed, options in [
        ([5, 1, 5, 9, 2**40], {}),
        (None, {"reset_mask": mask}),
        ([1, 2, None, 4, 5], {"reset_mask": mask}),
        (20, {"reset_mask": ~mask}),
        (None, {}),
    ]:
        assert_same(*(x.reset(seed=seed, options=dict(options)) for x in (native, sync)))
        play_alike(native, sync, 4)  # to the very end, so that a reset meets a pending auto-reset


def test_with_autoreset_disabled_the_caller_resets():
    native, sync = pair("CartPole-v1", AutoresetMode.DISABLED, max_episode_steps=3)
    assert_same(native.reset(seed=0), sync.reset(seed=0))
    play_alike(native, sync, 3)
    with pytest.raises(gymnasium.error.ResetNeeded, match="reset_mask"):
        native.step(np.zeros(5, int))
    assert_same(*(x.reset(options={"reset_mask": np.ones(5, bool)}) for x in (native, sync)))


@pytest.mark.parametrize("mode", MODES)
def test_frames_are_those_of_the_single_envs(mode):
    native, sync = pair("GridWorld-v0", mode, max_steps_in_episode=2, render_mode="rgb_array")
    assert_same(native.reset(seed=0), sync.reset(seed=0))
    for _ in range(4):
        play_alike(native, sync, 1)
        np.testing.assert_array_equal(native.render(), sync.render())


def test_record_episode_statistics_reports_the_true_returns_and_lengths():
    # A fuse shows its length at the start, so the truth does not come from the flags.
    env, params = Fuse(short=2, long=7), Fuse().default_params.replace(reward=0.5)
    envs = vector_wrappers.RecordEpisodeStatistics(GymnasiumVectorEnv(env, params, num_envs=16))
    obs, _ = envs.reset(seed=0)
    length, ended, episodes = obs[:, 0], np.zeros(16, bool), 0
    for _ in range(50):
        obs, _, terminated, _, info = envs.step(np.zeros(16, int))
        length, ended = np.where(ended, obs[:, 0], length), terminated
        if ended.any():
            np.testing.assert_array_equal(info["_episode"], ended)
            np.testing.assert_array_equal(info["episode"]["l"][ended], length[ended])
            np.testing.assert_array_equal(info["episode"]["r"][ended], 0.5 * length[ended])
            episodes += ended.sum()
    assert episodes > 100


def test_packing_tells_apart_many_states_of_one_shape():
    for number in range(150):  # enough that some share a slot in jit's cache
        kind = type(f"State{number}", (struct.PyTreeNode,), {"__annotations__": {"x": float}})
        assert pack(kind(np.ones(2, np.float32)), (2,)).structure.node_data()[0] is kind


def test_a_batch_too_large_to_pack_starts_with_the_same_instances():
    small, large = (gymnasium.make_vec("jaxwh/CartPole-v1", n) for n in (5, 20_000))
    for envs in (small, large):
        envs.reset(seed=0)
    assert isinstance(small._batch._state, Packed) and not isinstance(large._batch._state, Packed)
    for _ in range(30):
        expected = small.step(np.ones(5, int))[:4]
        assert_same(tuple(x[:5] for x in large.step(np.ones(20_000, int))[:4]), expected)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU is told to")
def test_a_small_batch_has_stepped_when_the_call_returns():
    """It rests on how JAX treats host callbacks, and losing it would only show as lost speed."""
    envs = gymnasium.make_vec("jaxwh/CartPole-v1", 4096)
    envs.reset(seed=0)
    for _ in range(20):
        actions, ended = np.ones(4096, np.int32), np.zeros(4096, bool)
        jax.block_until_ready((envs._batch._state, envs._batch._on_device))
        seen, _ = envs._batch._call(kernels.step, actions, ended)
        assert seen.obs.is_ready()


def test_gymnasiums_vector_wrappers_stack_on_it():
    def wrap(envs):
        envs = vector_wrappers.FlattenObservation(vector_wrappers.ClipAction(envs))
        return vector_wrappers.NormalizeReward(vector_wrappers.DictInfoToList(envs))

    native, sync = map(wrap, pair("WarehouseLidar-v0", max_episode_steps=15))
    assert_same(native.reset(seed=0)[0], sync.reset(seed=0)[0])
    for _ in range(20):
        assert_same(*(x.step(np.full((5, 2), 3.0, np.float32))[:4] for x in (native, sync)))


def test_each_instance_can_have_its_own_params():
    envs = gymnasium.make_vec("jaxwh/Pendulum-v1", 2)
    envs.params = envs.params.replace(max_steps_in_episode=np.array([1, 2]))
    envs.reset(seed=0)
    assert envs.step(np.zeros((2, 1)))[3].tolist() == [True, False]


def test_results_are_the_callers_to_change():
    native, sync = pair("CartPole-v1")
    for result in (native.reset(seed=0)[:1], native.step(np.ones(5, int))[:4]):
        for array in result:
            array[:] = 1
    sync.reset(seed=0)
    sync.step(np.ones(5, int))
    play_alike(native, sync, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda envs: envs.step([0, 1, 2]), "invalid action 2 for environment 2"),
        (lambda envs: envs.step([0, 1]), r"expected 3 actions of shape \(\)"),
        (lambda envs: envs.reset(seed=[1, 2]), "a list of 3, got 2"),
        (lambda envs: envs.reset(seed=-1), "a seed must be a whole number"),
        (lambda envs: envs.reset(options={"reset_mask": [1, 0, 1]}), "3 booleans"),
        (lambda envs: envs.reset(options={"lo": 0.1}), "no option 'lo'"),
        (lambda _: gymnasium.make_vec("jaxwh/Maze-v0", autoreset_mode="same"), "'SameStep'"),
    ],
)
def test_mistakes_are_named(call, message):
    envs = gymnasium.make_vec("jaxwh/CartPole-v1", 3)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        call(envs)
