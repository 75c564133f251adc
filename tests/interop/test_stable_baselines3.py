"""Stable-Baselines3, unchanged, on our envs. benchmarks/interop_scores.py has the long runs."""

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor, VecNormalize

import jaxwh
from jaxwh.adapters import SB3VecEnv

torch.set_num_threads(1)  # two test processes share two cores


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().clone()


@pytest.mark.parametrize("env_id", jaxwh.registered())
def test_every_id_passes_its_checker(env_id):
    env = gymnasium.make(f"jaxwh/{env_id}", render_mode="rgb_array")
    assert check_env(env, skip_render_check=False) is None


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Taxi-v4", "WarehouseLidar-v0"])
def test_the_vec_env_behaves_as_dummy_vec_env_does(env_id):
    ours = SB3VecEnv(env_id, num_envs=4, max_steps_in_episode=15)
    theirs = make_vec_env(lambda: gymnasium.make(f"jaxwh/{env_id}", max_episode_steps=15), n_envs=4)

    def assert_close(a, b):
        if not isinstance(a, dict):
            return np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4)
        assert a.keys() == b.keys()
        for name in a.keys() - {"t"}:  # an episode's wall time
            assert_close(a[name], b[name])

    assert ours.seed(3) == theirs.seed(3)
    assert_close(ours.reset(), theirs.reset())
    ours.action_space.seed(0)
    timeouts = set()
    for _ in range(50):
        actions = np.stack([ours.action_space.sample() for _ in range(4)])
        (*a, a_infos), (*b, b_infos) = ours.step(actions), theirs.step(actions)
        for each in zip(
            a + a_infos + ours.reset_infos, b + b_infos + theirs.reset_infos, strict=True
        ):
            assert_close(*each)
        timeouts |= {x["TimeLimit.truncated"] for x in a_infos if "terminal_observation" in x}
    assert True in timeouts and (False in timeouts or env_id != "CartPole-v1")


def test_thousands_of_instances_under_its_wrappers():
    envs = SB3VecEnv("Pendulum-v1", num_envs=4096, max_steps_in_episode=2)
    envs = VecFrameStack(VecNormalize(VecMonitor(envs)), 2)
    envs.reset()
    for _ in range(2):
        obs, _, done, infos = envs.step(np.zeros((4096, 1)))
    assert obs.shape == (4096, 6) and done.all() and infos[-1]["episode"]["l"] == 2
    assert infos[-1]["terminal_observation"].shape == (6,)


def test_params_are_attributes():
    envs = SB3VecEnv("Pendulum-v1", num_envs=3)
    envs.set_attr("max_steps_in_episode", 1, indices=[1])
    envs.reset()
    assert envs.get_attr("max_steps_in_episode") == [200, 1, 200]
    assert envs.step(np.zeros((3, 1)))[2].tolist() == [False, True, False]


def test_its_ppo_learns_cartpole():
    model = PPO("MlpPolicy", "jaxwh/CartPole-v1", seed=0).learn(12_000)
    score, _ = evaluate_policy(model, SB3VecEnv("CartPole-v1", num_envs=20), 20, warn=False)
    assert score > 150  # a random policy scores 22


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("algorithm", [PPO, A2C])
@pytest.mark.parametrize("env_id", ["WarehouseLidar-v0", "GridWorld-v0", "NonLinear-v0"])
def test_its_ppo_and_a2c_run(env_id, algorithm, native):
    env = SB3VecEnv(env_id, num_envs=4) if native else gymnasium.make(f"jaxwh/{env_id}")
    policy = "MultiInputPolicy" if "Warehouse" in env_id else "MlpPolicy"
    model = algorithm(policy, env, n_steps=64, seed=0)
    before = weights(model)
    after = weights(model.learn(512))
    assert model.num_timesteps == 512 and after.isfinite().all() and (after != before).any()


def test_under_vec_normalize_it_reports_the_true_return():
    class Idle:
        def predict(self, obs, **_):
            return np.zeros((len(obs), 1), np.float32), None

    scores = []
    for envs in (make_vec_env("jaxwh/Pendulum-v1", 4), SB3VecEnv("Pendulum-v1", num_envs=4)):
        envs.seed(0)
        scores.append(evaluate_policy(Idle(), VecNormalize(envs), 8)[0])
    assert scores[1] == pytest.approx(scores[0], rel=1e-4) and scores[1] < -800


def test_reset_options_hold_for_one_reset():
    envs = SB3VecEnv("MountainCar-v0", num_envs=2)
    envs.set_options([{"low": 0.25, "high": 0.25}, {}])
    assert (envs.reset()[:, 0] == 0.25).tolist() == [True, False] and envs.reset()[0, 0] < 0
