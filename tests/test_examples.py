import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(name):
    return runpy.run_path(str(ROOT / "examples" / name))


def test_step_thousands(capsys):
    run("step_thousands.py")
    assert 0 < int(capsys.readouterr().out.split()[-1]) < 4096


def test_train_many_seeds():
    assert run("train_many_seeds.py")["returns"].min() > 450


def test_value_iteration_finds_the_shortest_way():
    names = run("maze_value_iteration.py")
    assert names["planned"] == names["walked"] == names["env"].solved_score


def test_q_learning_and_sarsa_solve_taxi():
    names = run("taxi_q_learning_sarsa.py")
    assert min(names["q_learning"], names["sarsa"]) > 7.5


def test_a_little_exploration_beats_none_and_all():
    never, sometimes, always = run("bandit_epsilon_greedy.py")["regrets"]
    # Greedy stays on the first arm, 0.9 below the best; the mean arm is 0.45 below it.
    assert (never, always) == pytest.approx((900, 450), rel=0.01) and 45 < sometimes < 100


@pytest.mark.parametrize("name", ["cartpole_reinforce.py", "cartpole_a2c.py"])
def test_policy_gradients_solve_cartpole(name):
    assert run(name)["score"] >= 475


def test_the_controller_always_climbs_the_hill():
    scores = run("mountain_car_controller.py")["scores"]
    assert (scores["episodes"], scores["success_rate"]) == (100, 1)


def test_gradient_descent_swings_the_pendulum_up():
    names = run("pendulum_gradients.py")
    assert names["after"] < 0.6 * names["before"] and abs(names["end"].theta) < 0.2
