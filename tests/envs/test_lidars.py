"""Several lidars merged into one scan, against brute force."""

import dataclasses
import math

import floor_plan
import jax
import numpy as np
import pytest
from toys import always

import jaxwh
from jaxwh import Lidar, Robot

ID = "WarehouseLidar-v0"
EMPTY = {"layouts": "fixed", "num_pedestrians": 0, "num_forklifts": 0}
CORNERS = [
    Lidar(fov=1.5 * math.pi, x=0.2, y=0.15, yaw=math.pi / 4, rays_per_beam=2, max_range=9.0),
    Lidar(48, 1.5 * math.pi, x=-0.2, y=-0.15, yaw=-0.75 * math.pi, rays_per_beam=3),
]
CART = Robot(length=0.4, width=0.3, lidars=CORNERS)
FILE = """
length: 0.4
width: 0.3
lidars:
  - {fov: 270 deg, x: 0.2, y: 0.15, yaw: 45 deg, rays_per_beam: 2, max_range: 9}
  - num_beams: 48
    fov: 270 deg
    x: -0.2
    y: -0.15
    yaw: -135 deg
    rays_per_beam: 3
"""


def forward_pair(degrees, yaw=0.6):
    fov = math.radians(degrees)
    return [Lidar(fov=fov, x=0.2, y=0.15 * side, yaw=yaw * side) for side in (1, -1)]


def test_each_beam_is_the_nearest_return_of_any_lidar_from_its_own_mount():
    settings = {"layouts": "test", "num_pedestrians": 16, "num_forklifts": 5}
    env, params = jaxwh.make(ID, robot=CART, **settings)
    states = floor_plan.anywhere(*jaxwh.make(ID, **settings), 1500)
    states = floor_plan.instance(states, np.s_[:150])
    scans = np.asarray(jax.jit(jax.vmap(env.get_obs, (0, None)))(states, params)["lidar"])
    expected, central = np.full((2, 150, 64), np.inf)
    for index in range(150):
        one = floor_plan.instance(states, index)
        for lidar, count in zip(CORNERS, (128, 144), strict=True):
            angles = lidar.yaw + np.linspace(-0.75, 0.75, 2 * count + 1)[1::2] * np.pi
            mount = complex(lidar.x, lidar.y)
            ranges = floor_plan.cast(env, one, float(one.robot.heading) + angles, 6.0, mount)
            ends = mount + ranges * np.exp(1j * angles)
            beams = abs(np.angle(ends[:, None] / np.exp(1j * env.scanner.angles))).argmin(1)
            np.minimum.at(expected[index], beams, np.where(ranges < 6, abs(ends).clip(0, 6), 6))
        central[index] = floor_plan.cast(env, one, one.robot.heading + env.scanner.angles, 6.0)
    shadows = np.isinf(expected)
    for index, beam in zip(*np.nonzero(shadows), strict=True):
        returns = np.roll(expected[index], -beam)[~np.roll(shadows[index], -beam)]
        expected[index, beam] = min(returns[0], returns[-1])
    assert (abs(scans - expected) > 1e-3).sum() <= 4  # a ray on a sector's edge may go either way
    # Some beams are in a shadow, and some see past what would hide them from a central lidar.
    assert shadows.sum() > 10 and (scans > central + 1).any()
    assert np.median(abs(scans - central)) < 0.1


def test_a_direction_that_no_lidar_covers_reads_the_full_range_and_is_not_driven_into():
    robot = Robot(top_turn_rate=2, lidars=forward_pair(180))
    env, params = jaxwh.make(ID, robot=robot, lidar_range=50.0, **EMPTY)
    obs = jax.jit(env.reset)(jax.random.key(0), params)[0]
    beyond = abs(env.scanner.angles) - (math.pi / 2 + 0.6)
    assert (obs["lidar"][beyond > 0] == 50).all() and (obs["lidar"][beyond < -0.1] < 50).all()
    assert [allowed(robot, speed, 0) for speed in (0.4, -0.4)] == [True, False]


def allowed(robot, speed, turn):
    """Whether the stop lets a standing robot follow a command when its scan shows nothing."""
    env, params = jaxwh.make(ID, robot=robot, **EMPTY)
    policy = jaxwh.protective_stop(env, params, always([speed, turn]), period=0.2)
    obs = {"lidar": np.full(64, 6, np.float32), "wheel_speeds": np.zeros(2, np.float32)}
    key = jax.random.key(0)
    return np.allclose(jax.jit(policy.act)(key, policy.init(key), obs)[0], [speed, turn])


def test_the_stop_knows_a_blind_spot_in_front_from_strips_that_the_lidars_have_passed():
    box = {"length": 0.8, "width": 0.5, "top_turn_rate": 2}
    # These two fields of view meet only 1.4 m ahead of the robot.
    apart = [Lidar(fov=math.pi, x=0.4, y=0.25 * side, yaw=1.4 * side) for side in (1, -1)]
    ends = [Lidar(fov=math.pi, x=0.4), Lidar(fov=math.pi, x=-0.4, yaw=math.pi)]
    assert not allowed(Robot(**box, lidars=apart), 0.4, 0)
    assert allowed(Robot(**box, lidars=ends), -0.4, 0)


@pytest.mark.slow
def test_the_navigator_is_refused_merged_lidars_that_see_too_little():
    with pytest.raises(ValueError, match="must cover the 180 degrees ahead"):
        jaxwh.load("pretrained:navigator", robot=Robot(lidars=forward_pair(90)), **EMPTY)


def test_a_file_lists_lidars_and_a_run_keeps_them(tmp_path):
    (path := tmp_path / "cart.yaml").write_text(FILE)
    for _ in range(2):
        env, params = jaxwh.make(ID, robot=path, **EMPTY)
        assert (env.robot, env.robot.sha256) == (CART, CART.sha256)
        assert (env.num_beams, params.lidar_range) == (64, 6)
        path.write_bytes(env.robot.files["robot.yaml"])
    assert dataclasses.replace(CART, lidars=CORNERS[::-1]).sha256 != CART.sha256
    assert Robot(lidars=CORNERS[:1]) == Robot(lidar=CORNERS[0])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x: -0.2", "x: -0.5", "mount at x=-0.5, y=-0.15 is outside the footprint"),
        ("num_beams", "beams", "entry 2 of lidars: .*did you mean 'num_beams'"),
        ("lidars:", "lidar: {x: 0}\nlidars:", "lidar or lidars, not both"),
        ("lidars:", "lidars:" + "\n  - {x: 0}" * 7, "from 1 to 8, not 9"),
        (FILE, "radius: 0.3\nlidars: []", "from 1 to 8, not 0"),
        (FILE, "radius: 0.3\nlidars:\n  x: 0.1", "with a dash before each"),
    ],
    ids=range(6),
)
def test_a_fault_in_a_file_is_named(tmp_path, old, new, message):
    (path := tmp_path / "cart.yaml").write_text(FILE.replace(old, new))
    with pytest.raises(ValueError, match=f"cart.yaml: .*{message}"):
        jaxwh.make(ID, robot=path)
