"""Taxi, the grids and the bandit."""

import gymnasium
import jax
import numpy as np
import pytest
from scipy import ndimage, stats

import jaxwh
from jaxwh.envs.tabular.taxi import TaxiState
from jaxwh.wrappers import ActionRepeat, FrameStack

KEY = jax.random.key(0)


def optimum(tables):
    """Value iteration in NumPy, through the dense matrix."""
    value, moves = np.zeros(len(tables.start)), np.asarray(tables.transition_matrix())
    for _ in range(100):
        value = np.max(tables.reward + ~tables.terminated * (moves @ value), axis=1)
    return float(tables.start @ value)


def test_taxis_steps_tables_and_masks_equal_gymnasiums():
    (env, params), reference = jaxwh.make("Taxi-v4"), gymnasium.make("Taxi-v4").unwrapped
    outcomes = np.array([[reference.P[s][a] for a in range(6)] for s in range(500)])
    chance, *expected = outcomes.squeeze(2).transpose(2, 0, 1)
    tables, (index, action) = env.tables(params), np.indices((500, 6), np.int32)
    step = jax.vmap(jax.vmap(lambda s, a: env.step_env(KEY, TaxiState(0, s), a, params)))
    obs, _, reward, terminated, info = jax.jit(step)(index, action)
    assert (chance == 1).all()
    np.testing.assert_array_equal(tables[:3], expected)
    np.testing.assert_array_equal((obs, reward, terminated), expected)
    np.testing.assert_allclose(tables.start, reference.initial_state_distrib, rtol=1e-6)
    masks = np.array([reference.action_mask(s) for s in range(500)])
    np.testing.assert_array_equal(info["action_mask"], masks[obs], strict=True)
    assert env.decode(437) == reference.decode(437) and env.encode(*env.decode(437)) == 437
    assert optimum(tables) == pytest.approx(7.93, abs=1e-4)


def test_taxi_starts_as_gymnasiums_does_and_answers_to_v3():
    (env, params), reference = jaxwh.make("Taxi-v3"), gymnasium.make("Taxi-v4").unwrapped
    assert (env, params) == jaxwh.make("Taxi-v4")
    obs, _ = jaxwh.VectorEnv(env, 30_000).reset(KEY, params)
    reference.reset(seed=0)
    assert stats.ks_2samp(obs, [reference.reset()[0] for _ in range(5000)]).pvalue > 1e-3
    counts, possible = np.bincount(obs, minlength=500), reference.initial_state_distrib > 0
    assert not counts[~possible].any() and stats.chisquare(counts[possible]).pvalue > 1e-3


def test_taxis_mask_is_for_the_observation_returned_even_after_a_reset():
    taxi, params = jaxwh.make("Taxi-v4", max_steps_in_episode=3)
    env = FrameStack(ActionRepeat(taxi, 2), 2)
    steps = jaxwh.rollout(env, params, jaxwh.random_policy(env, params), KEY, 50, 10)
    assert steps.truncated.any()
    expected = taxi.action_mask(steps.obs[1:, :, -1])
    np.testing.assert_array_equal(steps.info["action_mask"][:-1], expected)


def test_a_walk_on_a_grid_worked_by_hand():
    env, params = jaxwh.make("GridWorld-v0", layout="S#G\n...")
    (obs, state), seen = env.reset(KEY, params), []
    assert obs.tolist() == [0, 0]
    for action in (0, 3, 1, 2, 2, 1, 1, 1, 0):  # into the edge twice, the wall, and then round it
        obs, state, reward, terminated, _ = env.step_env(KEY, state, action, params)
        seen.append((*obs.tolist(), round(float(reward), 5), bool(terminated)))
    cells = [(0, 0), (0, 0), (0, 0), (0, 1), (0, 1), (1, 1), (2, 1), (2, 1)]
    assert seen == [*((*cell, -0.01, False) for cell in cells), (2, 0, 1, True)]


@pytest.mark.parametrize(
    ("env_id", "settings", "best"),
    [
        ("GridWorld-v0", {}, 1 - 7 * 0.01),
        ("Maze-v0", {}, -24),  # as a flood fill finds, below
        ("Maze-v0", {"layout": "G..S/.##./S#.G"}, -2),
        ("Maze-v0", {"layout": "SG"}, -1),
    ],
)
def test_a_grids_tables_predict_its_steps_and_its_optimum(env_id, settings, best):
    env, params = jaxwh.make(env_id, **settings)
    tables, policy = env.tables(params), jaxwh.random_policy(env, params)
    assert optimum(tables) == pytest.approx(best) == env.solved_score
    steps = jaxwh.rollout(env, params, policy, KEY, 200, 100, keep_final_observation=True)
    move = env.state_index(steps.obs), steps.action
    reached = env.state_index(steps.info["final_observation"])
    for table, seen in zip(tables, (reached, steps.reward, steps.terminated), strict=False):
        np.testing.assert_array_equal(table[move], seen)
    starts = np.bincount(move[0][0], minlength=len(tables.start)) / 200
    np.testing.assert_allclose(starts, tables.start, atol=0.1)


def test_the_mazes_shortest_way_is_24_steps_by_a_flood_fill():
    cells = np.array([list(row) for row in jaxwh.make("Maze-v0")[0].layout.split("/")])
    reached = [ndimage.binary_dilation(cells == "S", None, n, cells != "#") for n in (23, 24)]
    assert [each[cells == "G"].any() for each in reached] == [False, True]


@pytest.mark.parametrize(
    "text",
    [
        "S.#\n..G\n",
        "\ufeffS.#\r\n..G\r\n\r\n",
        "S.#\r..G",
        "\n    S.#  \n\t..G\n    ",
        "S.# / ..G",
    ],
)
def test_a_layout_reads_the_same_however_it_was_saved(text):
    assert jaxwh.make("Maze-v0", layout=text) == jaxwh.make("Maze-v0", layout="S.#/..G")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no start"),
        ("S..", "no goal"),
        ("S../.G", "row 2 of the layout has 2 cells, but row 1 has 3"),
        ("S.\n\n.G", "row 2 of the layout has 0 cells"),
        ("S. G", "row 1, column 3 of the layout is ' '"),
        ("S.G/###/.S.", "cut the S in row 3, column 2 off"),
        ("SG" + "." * 511, "at most 512"),
        ("." * 10**7, "at most 512"),
        (["SG"], "a layout is text"),
    ],
    ids=lambda x: str(x)[:20],
)
def test_a_bad_layout_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        jaxwh.make("Maze-v0", layout=text)


def test_the_time_limit_leaves_room_for_a_long_layout():
    env, params = jaxwh.make("Maze-v0", layout="S" + "." * 510 + "G")
    assert jaxwh.evaluate(env, params, lambda key, obs: 1, KEY, 1)["mean_return"] == -511


def test_each_arm_pays_independently_at_its_own_rate():
    chances = [0.0, 0.3, 0.75, 1.0]
    env, params = jaxwh.make("Bandit-v0", num_arms=4, probabilities=chances)
    steps = jaxwh.rollout(env, params, jaxwh.random_policy(env, params), KEY, 400, 100)
    for arm, chance in enumerate(chances):
        paid = np.asarray(steps.reward)[steps.action == arm]
        assert stats.binomtest(int(paid.sum()), len(paid), chance).pvalue > 1e-3
    luck = steps.reward - np.take(chances, steps.action)
    assert stats.pearsonr(luck[1:].ravel(), luck[:-1].ravel()).pvalue > 1e-3
    np.testing.assert_allclose(steps.info["regret"], 1 - np.take(chances, steps.action), atol=1e-6)
    np.testing.assert_allclose(env.tables(params).reward, [chances])
    assert not steps.terminated.any() and steps.truncated[-1].all()
