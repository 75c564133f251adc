"""Action masks, on a task whose forbidden actions pay the most."""

import dataclasses
import json
import shutil
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxwh
from jaxwh import spaces, wrappers
from jaxwh.config.aids import Aids
from jaxwh.config.resolve import resolve
from jaxwh.core import random
from jaxwh.core.errors import InputError
from jaxwh.core.foreign import ForeignEnv
from jaxwh.learners.replay_buffer import Samples
from jaxwh.networks import PolicyHead
from jaxwh.runs import checkpoint
from jaxwh.runs.folder import read_config
from jaxwh.runs.run import env_with_settings
from jaxwh.wrappers.base import ObservationWrapper

KEY = jax.random.key(0)
RELEASED = Path(__file__).parents[1] / "runs" / "released"
CHOICES, BRIBE = 5, 10.0


class State(jaxwh.EnvState):
    shut: jax.Array  # int32: this door and the next are shut


@dataclasses.dataclass(frozen=True)
class Doors(jaxwh.Environment):
    """An open door pays a tenth of its number, and a shut one far more. They change each step."""

    shift: int = 0  # moves the mask without changing the observation

    default_params = jaxwh.EnvParams(8)
    cost_names = ("door",)
    summed_info = ("forbidden",)

    def action_space(self, params):
        return spaces.Discrete(CHOICES)

    def observation_space(self, params):
        return spaces.Dict({"range": spaces.Box(0, 1, (1,)), "shut": spaces.Discrete(CHOICES)})

    def initial_state(self, key, params):
        return State(0, random.choice(key, np.arange(CHOICES, dtype=np.int32)))

    def transition(self, key, state, action, params):
        forbidden = ~self.action_mask(self.get_obs(state))[action]
        moved = state.replace(shut=self.initial_state(key, params).shut)
        info = {"forbidden": forbidden.astype(jnp.float32)}
        return moved, jnp.where(forbidden, BRIBE, action / 10), jnp.asarray(False), info

    def get_obs(self, state, params=None, key=None):
        return {"range": state.shut[None] / 100, "shut": state.shut}

    def action_mask(self, obs):
        # It reads both entries, and `range` lies below the least that `Reciprocal` keeps.
        first = jnp.round(100 * obs["range"][0]).astype(jnp.int32) + self.shift
        second = jnp.array([1, 2, 3, 4, 0])[obs["shut"]]
        return (jnp.arange(CHOICES) != first) & (jnp.arange(CHOICES) != second)

    def observation_features(self, obs):
        return 2 * obs["range"]

    def potential(self, state, params):
        return jnp.float32(0)

    def costs(self, before, after, info, params):
        return {"door": jnp.float32(1)}


class Dials(Doors):
    """Two components, with three and two choices. The mask is the observation, padding and all."""

    def action_space(self, params):
        return spaces.MultiDiscrete([3, 2])

    def observation_space(self, params):
        return spaces.Box(0, 1, (2, 3), jnp.int32)

    def initial_state(self, key, params):
        return State(0, jax.random.randint(key, (2, 3), 0, 2))

    def transition(self, key, state, action, params):
        real = state.shut.at[1, 2].set(0)
        forbidden = ((real[jnp.arange(2), action] == 0) & real.any(1)).sum(dtype=jnp.float32)
        moved = state.replace(shut=self.initial_state(key, params).shut)
        return moved, BRIBE * forbidden, jnp.asarray(False), {"forbidden": forbidden}

    def get_obs(self, state, params=None, key=None):
        return state.shut

    def action_mask(self, obs):
        return obs


class Crew(Dials):
    """Two agents, each of which observes its own mask over three actions."""

    agent_shape = (2,)

    def action_space(self, params):
        return spaces.MultiDiscrete([3, 3])


def open_doors(shut):
    return (np.arange(CHOICES) - np.asarray(shut)[..., None]) % CHOICES > 1


DOORS, PARAMS = Doors(), Doors.default_params
EVERY_OBS = jax.vmap(DOORS.get_obs)(State(jnp.zeros(CHOICES, int), jnp.arange(CHOICES)))
SMALL = {"total_steps": 4096, "num_envs": 16, "hidden_sizes": (), "learning_rate": 0.05}
ON_POLICY = SMALL | {"num_steps": 8, "num_minibatches": 1, "num_epochs": 4}
DQN = jaxwh.DQNConfig(**SMALL, rollouts_per_update=8, learning_starts=16, gamma=0.5, tau=0.5)
LEARNERS = {
    "ppo": lambda: jaxwh.PPO(DOORS, jaxwh.PPOConfig(**ON_POLICY, gamma=0.0)),
    "dqn": lambda: jaxwh.DQN(DOORS, DQN),
    "pqn": lambda: jaxwh.PQN(DOORS, jaxwh.PQNConfig(**ON_POLICY, gamma=0.5, final_epsilon=0.5)),
}


def trained(learner):
    state, metrics = jax.jit(learner.train)(KEY, PARAMS)
    assert state.failed_update == 0 and np.isfinite(metrics["grad_norm"]).all()
    return state, metrics


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner_finds_the_best_open_door_and_never_tries_a_shut_one(name):
    learner = LEARNERS[name]()
    state, metrics = trained(learner)
    assert (metrics["info/forbidden"] == 0).all()
    actions = jax.jit(jax.vmap(learner.policy(state), (None, 0)))(KEY, EVERY_OBS)
    assert actions.tolist() == [4, 4, 4, 2, 3]


@pytest.mark.slow
def test_recurrent_privileged_lagrangian_ppo_obeys_the_mask_under_wrappers():
    more = {"memory_size": 2, "critic_sees_state": True, "cost_limits": {"door": 100.0}}
    env = wrappers.FrameStack(wrappers.ActionRepeat(DOORS, 3, mask_actions=True), 2)
    learner = jaxwh.PPOLagrangian(env, jaxwh.PPOLagrangianConfig(**ON_POLICY, **more))
    state, metrics = trained(learner)
    assert (metrics["info/forbidden"] == 0).all()
    policy = wrappers.unwrap_policy(env, learner.policy(state, deterministic=False))
    assert not jaxwh.rollout(DOORS, PARAMS, policy, KEY, 32, 16).info["forbidden"].any()


def test_ppo_masks_each_component_of_an_action():
    _, metrics = trained(jaxwh.PPO(Dials(), jaxwh.PPOConfig(**ON_POLICY)))
    assert (metrics["info/forbidden"] == 0).all()


@pytest.mark.parametrize("kind", [jaxwh.PPO, jaxwh.DQN, jaxwh.PQN])
def test_masking_can_be_turned_off(kind):
    assert kind(DOORS).preprocess(EVERY_OBS).allowed.shape == (CHOICES, CHOICES)
    assert kind(DOORS, kind.Config(mask_actions=False)).preprocess(EVERY_OBS).allowed is None
    assert "mask_actions" not in kind(DOORS).unused_settings()
    assert "mask_actions" in kind(jaxwh.make("CartPole-v1")[0]).unused_settings()


@pytest.mark.parametrize("counts", [3, 7, (3, 2), (6, 6)])
def test_log_probabilities_and_entropy_are_those_of_the_allowed_actions_alone(counts):
    space = spaces.MultiDiscrete(counts) if np.ndim(counts) else spaces.Discrete(counts)
    sizes, rng, head = np.atleast_1d(counts), np.random.default_rng(0), PolicyHead(space)
    logits = rng.normal(0, 3, (20, sizes.sum())).astype(np.float32)
    choice = rng.integers(sizes, size=(20, len(sizes)))
    allowed = rng.random((*choice.shape, sizes.max())) < 0.5
    allowed |= choice[..., None] == np.arange(sizes.max())
    allowed &= np.arange(sizes.max()) < sizes[:, None]
    layer = {"kernel": np.eye(sizes.sum(), dtype=np.float32), "bias": 0 * logits[0]}

    def measures(logits):
        mask = allowed.reshape(20, *space.shape, -1)
        dist = head.apply({"params": {"MLP_0": {"Dense_0": layer}}}, logits, mask)
        both = dist.log_prob(choice.reshape(20, *space.shape)), dist.entropy()
        return sum(both).sum(), both

    gradient, (log_prob, entropy) = jax.jit(jax.grad(measures, has_aux=True))(logits)
    expected = np.zeros((2, 20))
    for row, part in np.ndindex(choice.shape):
        kept = np.flatnonzero(allowed[row, part])
        p = special.softmax(logits[row, sizes[:part].sum() + kept].astype(float))
        expected[:, row] += np.log(p[kept == choice[row, part]][0]), stats.entropy(p)
    np.testing.assert_allclose([log_prob, entropy], expected, atol=1e-5)
    ruled_out = ~np.hstack([allowed[:, part, :n] for part, n in enumerate(sizes)])
    assert np.isfinite(gradient).all() and not np.asarray(gradient)[ruled_out].any()


def tabular(learner, values):
    """An agent whose Q-values are `values` [actions], whatever it observes."""
    layer = {"kernel": jnp.zeros((1 + CHOICES, CHOICES)), "bias": jnp.float32(values)}
    agent = learner.blank_state().agent
    return agent.replace(
        weights={"params": {"MLP_0": {"Dense_0": layer}}}, obs_moments=None, epsilon=1.0
    )


@pytest.mark.parametrize("double_q", [True, False])
def test_dqns_target_takes_the_best_action_that_the_next_observation_allows(double_q):
    learner = jaxwh.DQN(DOORS, DQN.replace(double_q=double_q))
    online, target = np.float32([5, 4, 3, 2, 1]), np.float32([10, 20, 30, 40, 50])
    obs, zeros = learner.preprocess(EVERY_OBS), jnp.zeros(CHOICES)
    next_obs = jax.tree.map(lambda x: x[::-1], obs)
    weights = (tabular(learner, values).weights for values in (online, target))
    samples = Samples(obs, zeros.astype(int), zeros, zeros + 0.5, next_obs)
    loss, _ = jax.jit(learner.loss)(*weights, KEY, samples)
    best = np.where(open_doors([4, 3, 2, 1, 0]), online if double_q else target, -np.inf).argmax(1)
    np.testing.assert_allclose(loss, np.mean((online[0] - target[best] / 2) ** 2) / 2, rtol=1e-6)


@pytest.mark.parametrize("kind", ["epsilon", "random"])
def test_random_actions_are_uniform_among_those_allowed(kind):
    learner = LEARNERS["pqn"]()
    exploring = learner.policy(jaxwh.TrainState(tabular(learner, np.arange(CHOICES))), False)
    policy = (
        exploring if kind == "epsilon" else jaxwh.random_policy(DOORS, PARAMS, mask_actions=True)
    )
    steps = jaxwh.rollout(DOORS, PARAMS, policy, KEY, 200, 24)
    counts = np.zeros((CHOICES, CHOICES))
    np.add.at(counts, (steps.obs["shut"], steps.action), 1)
    allowed = open_doors(range(CHOICES))
    assert not counts[~allowed].any() and stats.chisquare(counts[allowed]).pvalue > 1e-3


def test_a_component_with_nothing_allowed_allows_all_its_choices_and_no_padding():
    obs = np.array([[[0, 0, 0], [0, 1, 1]], [[0, 1, 0], [0, 0, 1]]])
    expected = [[[1, 1, 1], [0, 1, 0]], [[0, 1, 0], [1, 1, 0]]]
    np.testing.assert_array_equal(jaxwh.allowed_actions(Dials(), obs), expected)
    assert jaxwh.allowed_actions(wrappers.Flatten(jaxwh.make("CartPole-v1")[0]), obs) is None


WRAPPED = {
    "ActionRepeat": lambda env: wrappers.ActionRepeat(env, 2, mask_actions=True),
    "EpisodeStatistics": wrappers.EpisodeStatistics,
    "Flatten": wrappers.Flatten,
    "FrameStack": lambda env: wrappers.FrameStack(env, 3),
    "Mixture": lambda env: wrappers.Mixture(env, Doors(), 0.5),
    "Penalties": lambda env: wrappers.Penalties(env, {"door": 1.0}),
    "ProgressShaping": lambda env: wrappers.ProgressShaping(env, 1.0, 0.0),
    "RandomParams": lambda env: wrappers.RandomParams(env, {"max_steps_in_episode": (2, 4)}),
    "Reciprocal": lambda env: wrappers.Reciprocal(env, "range"),
    "SumInfo": lambda env: wrappers.SumInfo(env, "forbidden"),
    "TeamReward": wrappers.TeamReward,
    "TimeLimit": lambda env: wrappers.TimeLimit(env, 3),
    "WithCosts": wrappers.WithCosts,
    "WithFeatures": wrappers.WithFeatures,
    "WithState": wrappers.WithState,
    "differences": lambda env: wrappers.FrameStack(env, 3, differences=True),
    "flat frames": lambda env: wrappers.Flatten(wrappers.FrameStack(env, 2)),
    "gymnax": ForeignEnv,
}


def test_every_wrapper_has_a_case():
    assert set(wrappers.__all__) - set(WRAPPED) == {"PenaltyParams", "Wrapper", "unwrap_policy"}


@pytest.mark.parametrize("name", WRAPPED)
def test_the_mask_survives_a_wrapper(name):
    env = WRAPPED[name](DOORS)

    def observed(key):
        obs, state = env.reset_env(key)
        if name in ("FrameStack", "differences", "flat frames"):  # so that the frames differ
            obs, state, *_ = env.step_env(jax.random.fold_in(key, 1), state, 0)
        mask = env.action_mask(obs).astype(bool)
        if name == "Mixture":
            return mask, jnp.where(state.in_other, state.other_state.shut, state.shut)
        return mask, state.shut

    mask, shut = jax.jit(jax.vmap(observed))(jax.random.split(KEY, 16))
    np.testing.assert_array_equal(mask, open_doors(shut))


@pytest.mark.parametrize("wrap", [lambda x: x, wrappers.Flatten, wrappers.TeamReward])
def test_each_agent_has_its_own_mask(wrap):
    env = wrap(Crew())
    obs, state = jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, 32))
    expected = (state.shut == 1) | (state.shut == 0).all(-1, keepdims=True)
    np.testing.assert_array_equal(jaxwh.allowed_actions(env, obs), expected)


def test_an_action_is_repeated_only_while_it_is_allowed():
    env = wrappers.ActionRepeat(DOORS, 4, mask_actions=True)
    steps = jaxwh.rollout(
        env, PARAMS, jaxwh.random_policy(env, PARAMS, mask_actions=True), KEY, 100, 8
    )
    assert not steps.info["forbidden"].any()
    taken, ended = steps.info["steps"][:-1], steps.truncated[:-1]
    still_open = np.take_along_axis(
        open_doors(steps.obs["shut"][1:]), steps.action[:-1, :, None], 2
    )
    assert set(np.unique(taken)) == {1, 2, 3, 4} and not still_open[(taken < 4) & ~ended].any()
    for masks in (True, False):  # in training, it follows the learner's setting
        wrapped = Aids(action_repeat=4).wrap(DOORS, jaxwh.PPOConfig(mask_actions=masks))
        assert wrapped == wrappers.ActionRepeat(DOORS, 4, masks)


def test_a_method_that_does_not_take_an_observation_is_explained():
    class Helper(Doors):
        def action_mask(self, state):
            return state.shut

    with pytest.raises(InputError, match="must take one observation"):
        jaxwh.allowed_actions(Helper(), DOORS.reset(KEY, PARAMS)[0])


def test_a_mask_that_cannot_be_passed_on_is_reported():
    class Halved(ObservationWrapper):
        def show(self, obs):
            return obs | {"range": obs["range"] / 2}

    with pytest.warns(UserWarning, match="give that wrapper a method action_mask"):
        assert jaxwh.PPO(Halved(DOORS)).allowed_actions(EVERY_OBS) is None
    with pytest.raises(InputError, match="mixed must have the same action_mask"):
        jaxwh.allowed_actions(wrappers.Mixture(DOORS, Doors(shift=1), 0.5), EVERY_OBS)


@pytest.mark.parametrize(
    ("members", "fault"),
    [
        ({"action_mask": lambda self, obs: jnp.ones(4, bool)}, r"bool\[4\].* the shape \[2, 3\]"),
        ({"action_mask": lambda self, obs: obs / 2}, r"float32\[2, 3\]. Make it a bool"),
        ({"action_mask": lambda self, obs: obs.shut}, "cannot be jitted: AttributeError"),
    ],
)
def test_check_env_names_a_faulty_mask(members, fault):
    with pytest.raises(jaxwh.EnvCheckFailed, match=fault):
        jaxwh.check_env(type("Faulty", (Dials,), members)())


def test_a_learner_refuses_a_mask_for_continuous_actions():
    members = {"action_space": lambda self, params: spaces.Box(0, 1, (2,))}
    with pytest.raises(InputError, match="for Discrete and MultiDiscrete actions"):
        jaxwh.PPO(type("Faulty", (Dials,), members)()).blank_state()


class PythonDoors(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Dict({"action_mask": gymnasium.spaces.MultiBinary(2)})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.mask = np.eye(2, dtype=np.int8)[self.np_random.integers(2)]
        return {"action_mask": self.mask}, {}

    def step(self, action):
        reward = float(self.mask[action])
        return self.reset()[0], reward, False, False, {}


def test_a_python_envs_mask_is_an_entry_of_its_observation(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Doors-v0", PythonDoors, max_episode_steps=10)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    env, params = jaxwh.make("gymnasium:Doors-v0")
    scores = jaxwh.evaluate(
        env, params, jaxwh.random_policy(env, params, mask_actions=True), KEY, 4
    )
    assert scores["mean_return"] == 10


def test_a_run_refuses_settings_that_change_its_mask():
    config = resolve(f"{__name__}:Doors", {"preset": "none"})
    assert env_with_settings(config, {"max_steps_in_episode": 3})[0] == DOORS
    with pytest.raises(InputError, match="these settings give another"):
        env_with_settings(config, {"shift": 1})


def taxi_actions(policy):
    def act(obs):
        return policy.act(KEY, policy.init(KEY), obs)[0]

    return np.asarray(jax.jit(jax.vmap(act))(jnp.arange(500)))


def taxi_masks():
    reference = gymnasium.make("Taxi-v4").unwrapped
    return np.array([reference.action_mask(x) for x in range(500)], bool)


def test_a_stored_run_and_its_exported_model_obey_taxis_mask(tmp_path):
    import onnxruntime

    run = jaxwh.load(RELEASED / "format-11", max_steps_in_episode=10)
    actions = taxi_actions(run.policy)
    assert taxi_masks()[np.arange(500), actions].all()
    jaxwh.export_onnx(run, tmp_path / "taxi.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "taxi.onnx")
    assert [x.name for x in session.get_inputs()] == ["obs", "memory"]
    memory = np.zeros((500, session.get_inputs()[1].shape[1]), np.float32)
    (exported,) = session.run(["action"], {"obs": np.arange(500, dtype=np.int32), "memory": memory})
    np.testing.assert_array_equal(exported, actions)


def test_a_taxi_run_from_before_masks_opens_without_them():
    run = jaxwh.load(RELEASED / "format-10-taxi")
    assert not run.config.learner.mask_actions
    with np.load(run.path / "checkpoints/2/state.npz") as saved:
        kernel, bias = (
            saved[f"agent/weights/params/actor/Dense_0/{x}"] for x in ("kernel", "bias")
        )
    actions = taxi_actions(run.policy)
    np.testing.assert_array_equal(actions, (kernel + bias).argmax(1))
    assert not taxi_masks()[np.arange(500), actions].all()
    assert read_config(RELEASED / "format-9").learner.mask_actions  # its env has no mask


@pytest.mark.slow
def test_a_taxi_run_from_before_masks_resumes_as_it_would_have(tmp_path):
    path = Path(shutil.copytree(RELEASED / "format-10-taxi", tmp_path / "run"))
    then = [json.loads(row) for row in (path / "metrics.jsonl").read_text().splitlines()]
    checkpoint.prune(path, {1})
    run = jaxwh.train("Taxi-v4", path, resume=True)
    assert not run.config.learner.mask_actions
    for name in ("steps", "mean_return", "loss", "entropy"):
        assert run.metrics[-1][name] == pytest.approx(then[-1][name], rel=1e-4)
