"""Traffic on a map never overlaps and never waits for good, round a robot that never moves."""

import floor_plan
import jax
import numpy as np
import pytest
from floor_plan import FORKLIFT, PERSON, ROBOT, distance_to_polygon, points
from map_samples import sample
from toys import always

import jaxwh

STEPS = 3000  # 150 s
# Aisles of 3 m that end blind, in which a forklift cannot pass the robot.
CROSS = "\n".join(["######...######"] * 5 + ["." * 15] * 3 + ["######...######"] * 3)
# Two halls, each with one lane for forklifts, and a corridor between them that is too narrow.
HALLS = ".......####.......\n..................\n.......####......."
FLOORS = {
    "cross": (CROSS, {}),
    "halls": (HALLS, {"num_forklifts": 2, "num_pedestrians": 3}),
    "depot.yaml": (None, {"num_forklifts": 3, "num_pedestrians": 12}),
    "willow.yaml": (None, {}),
}


@pytest.fixture(scope="module", params=FLOORS)
def parked(request):
    plan, counts = FLOORS[request.param]
    settings = {"map": plan or sample(request.param), "num_beams": 1, **counts}
    env, params = jaxwh.make("WarehouseLidar-v0", **settings)
    params = params.replace(max_steps_in_episode=STEPS)
    steps = jaxwh.rollout(
        env, params, always([0.0, 0.0]), jax.random.key(0), 32, STEPS, keep_state=True
    )
    assert not steps.terminated.any()
    return jax.device_get(steps.state)


def least_apart(centres):
    first, second = np.triu_indices(centres.shape[-1], 1)
    return abs(centres[..., first] - centres[..., second]).min(initial=np.inf)


def test_nobody_overlaps(parked):
    state = floor_plan.instance(parked, np.s_[::4])
    people, trucks = points(state.pedestrians.x, state.pedestrians.y), floor_plan.forklifts(state)
    robot = points(state.robot.x, state.robot.y)[..., None]
    assert least_apart(people) > 2 * PERSON and abs(people - robot).min() > PERSON + ROBOT
    assert least_apart(trucks.mean(-1)) > 2 * np.hypot(*FORKLIFT)
    assert distance_to_polygon(people[..., None], trucks[..., None, :, :]).min() > PERSON
    assert distance_to_polygon(robot, trucks).min() > ROBOT


def test_everyone_is_still_on_the_move_in_the_last_100_seconds(parked, request):
    for agents in (parked.pedestrians, parked.forklifts):
        places = points(agents.x, agents.y)[-2000:]
        still = np.ptp(places.real, axis=0) + np.ptp(places.imag, axis=0) < 0.5
        if request.node.callspec.id == "halls":  # where the robot can stand across a whole lane
            still &= abs(places[-1] - points(parked.robot.x, parked.robot.y)[-1, :, None]) > 2
        assert not still.any()


def test_forklifts_keep_to_their_limits_forwards_and_backwards(parked):
    trucks = parked.forklifts
    velocity = np.diff(points(trucks.x, trucks.y), axis=0) / 0.05
    expected = (trucks.speed * np.exp(1j * trucks.heading))[1:]
    assert abs(velocity - expected).max() < 0.11  # it snaps the last 5 mm
    assert trucks.speed.min() >= -0.6001 and abs(np.diff(trucks.speed, axis=0)).max() < 0.0801
