"""The BARN and recorded-crowd benchmarks, on made-up data and with a blind controller."""

import importlib
import math
from pathlib import Path

import numpy as np
import onnx
import pytest
import shapely
from PIL import Image

import jaxwh
from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.robots import NAMED

ROOT = Path(__file__).parents[2]


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


def blind_model(folder, robot, speed):
    """It steers for the goal, and asks for `speed` when that is 1 m straight ahead."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        blind (float[1, n] ranges, float[n] angles, float[1, 2] goal, float[1, 2] velocity,
               float[1, 1] memory) => (float[1, 2] cmd_vel, float[1, 1] next_memory)
        <float[2] gains = {{{speed:.3f}, 3.0}}>
        {{ cmd_vel = Mul(goal, gains) next_memory = Identity(memory) }}""")
    facts = {"form": "ros", "robot": robot, "protective_stop": "false"}
    onnx.helper.set_model_props(model, facts | {"period": "0.2", "lookahead": "1.0"})
    onnx.save(model, path := folder / f"{robot}.onnx")
    return path


def recording(folder, *walks):
    """Each walk is a first second, a last second, a start and an end."""
    rows = []
    for person, (first, last, start, end) in enumerate(walks):
        frames = np.arange(round(25 * first), round(25 * last) + 1, 10)
        for frame, (x, y) in zip(frames, np.linspace(start, end, len(frames)), strict=True):
            rows.append([frame + 7, person, x, 0, y, 0, 0, 0])
    np.savetxt(path := folder / "street.txt", rows)
    return path


def barn_map(folder, name, *blocks):
    """Each block is its least x and y, and its greatest."""
    x, y = np.meshgrid(-4.5 + 0.05 * (np.arange(90) + 0.5), 14 - 0.05 * (np.arange(240) + 0.5))
    blocked = shapely.contains_xy(shapely.union_all([shapely.box(*b) for b in blocks]), x, y)
    Image.fromarray(np.uint8(254 * ~blocked)).save(folder / f"{name}.png")
    text = f"image: {name}.png\nresolution: 0.05\norigin: [-4.5, 2, 0]\nnegate: 0\n"
    (folder / f"{name}.yaml").write_text(text + "occupied_thresh: 0.65\nfree_thresh: 0.196\n")


@pytest.mark.parametrize(
    ("name", "widest"), [("jackal", 4.0), ("turtlebot4", math.tau), ("turtlebot4", 4.0)]
)
def test_a_scan_is_ir_sims_own_and_starts_at_the_robots_mount(script, name, widest):
    trips, robot, random = script("trips"), NAMED[name], np.random.default_rng(0)
    simulator, lidar = trips.Simulator(robot, 90, widest), robot.lidar
    # A concave wall with long edges, and discs near and far.
    wall = [[-13, -3], [4, -3], [4, 5], [3.5, 5], [3.5, -2.5], [-13, -2.5]]
    obstacles = [simulator.obstacle(name="polygon", vertices=wall)]
    for turn, metres in enumerate(np.geomspace(1.5, 14, 12)):
        obstacles.append(simulator.obstacle(name="circle", radius=0.4))
        obstacles[-1].set_state([metres * math.cos(turn), metres * math.sin(turn), 0])
    simulator.env.add_objects(obstacles)
    shapes = [obstacle.geometry for obstacle in obstacles]
    assert np.ptp(simulator.angles) == pytest.approx(
        {"jackal": lidar.fov}.get(name, min(widest, math.tau * 89 / 90))
    )
    for x, y, heading in random.uniform(-1, 1, (8, 3)) * [0.5, 0.5, math.pi]:
        simulator.body.set_state([x, y, heading])
        ranges, returns = simulator.scan(trips.edges_of(shapes))
        simulator.lidar.step(simulator.body.state)
        np.testing.assert_allclose(ranges.clip(0, lidar.max_range), simulator.lidar.range_data)
        seen = np.isfinite(ranges)
        own = complex(lidar.x, lidar.y) + ranges[seen] * np.exp(
            1j * (simulator.angles[seen] + lidar.yaw)
        )
        np.testing.assert_allclose(returns @ [1, 1j], complex(x, y) + own * np.exp(1j * heading))
        gaps = shapely.distance(shapely.points(returns), shapely.union_all(shapes).boundary)
        assert seen.sum() > 10 and gaps.max() < 1e-9


def test_the_crowd_is_scored_by_its_rules(script, tmp_path, capsys):
    file = recording(
        tmp_path,
        (0, 8, (0, 0), (0, 8)),  # 0 arrives
        (4, 8, (0, 5), (0, 5)),  # appears about 1.2 m ahead of the robot, so is left out
        (100, 108, (0, 0), (8, 0)),  # 2 drives into the next
        (102, 120, (5, 0), (5, 0)),
        (200, 208, (0, 0), (8, 0)),  # 4 is run down from behind by the next
        (198, 204, (-7.2, 0), (10.8, 0)),  # 5 arrives, since the one before is too far to catch
        (300, 308, (0, 0), (8, 0)),  # starts too near the next
        (298, 302, (0, 0.9), (0, 0.9)),
        (400, 408, (0, 0), (5.9, 0)),  # is too short
        (500, 508, (0, 0), (0, -45)),  # 9 is too far for 40 s
    )
    model, picture = blind_model(tmp_path, "default", 1), tmp_path / "failures.png"
    results = script("crowds").main([file], model=model, picture=picture)
    trips = {int(name.split()[-1]): trip for name, trip in results.items()}
    endings = {0: "arrived", 2: "contact", 4: "contact", 5: "arrived", 9: "timed out"}
    assert {who: trip.ending for who, trip in trips.items()} == endings
    speeds = np.diff(trips[2].poses[:, 0]) / 0.05
    np.testing.assert_allclose(speeds, np.minimum(3 * 0.05 * np.arange(1, len(speeds) + 1), 1))
    assert trips[2].poses[-2, 0] < 5 - 0.2 - 0.3 <= trips[2].poses[-1, 0]
    assert trips[0].poses[-2, 1] < 8 - 0.6 <= trips[0].poses[-1, 1] and trips[9].steps == 800
    assert capsys.readouterr().out.endswith(
        "In all: 5 trips, 2 arrivals (40.0%, 95% interval 11.8% to 76.9%), 2 contacts, "
        "1 time-outs; drove into someone in 1 (20.0%)\n"
    )
    assert Image.open(picture).size == (600, 600)


def test_a_jackal_crosses_barn_worlds_by_its_own_footprint(script, tmp_path):
    barn, model = script("barn"), blind_model(tmp_path, "jackal", 0.8)
    barn_map(tmp_path, "closed", (-4.5, 5, 0, 5.2))
    barn_map(tmp_path, "detour", (-4.5, 7.9, -1.25, 8.1))
    # This is wider than the Jackal, but narrower than its turning circle.
    barn_map(tmp_path, "narrow", (-4.5, 6, -2.55, 6.5), (-1.95, 6, 0, 6.5))
    closed, detour, narrow = barn.main(tmp_path, model=model).values()
    assert [x.ending for x in (closed, detour, narrow)] == ["contact", "arrived", "arrived"]
    nose = closed.poses[-2:, 1] + 0.508 / 2
    assert nose[0] < 5 < nose[1] + 0.01 and barn.score(closed) == 0
    assert narrow.scene.optimal_time == 5
    assert barn.score(narrow) == pytest.approx(5 / (0.05 * narrow.steps - 0.15))
    for steps, clipped in ((100, 1 / 2), (1000, 1 / 8)):
        assert (
            barn.score(narrow._replace(poses=np.linspace(*narrow.poses[[0, -1]], steps))) == clipped
        )
    taut = 2 * math.hypot(4.9, 1 + 0.43 / 2) + 0.2
    assert 0.98 * taut < 2 * detour.scene.optimal_time <= taut
    assert barn.main(tmp_path, model=model, unmapped=True)["detour"].ending == "arrived"


def test_bad_input_is_refused_by_its_cause(script, tmp_path):
    barn, crowds, model = script("barn"), script("crowds"), blind_model(tmp_path, "default", 1)
    with pytest.raises(InputError, match="no ROS maps"):
        barn.main(tmp_path, model=model)
    with pytest.raises(InputError, match="nobody in"):
        crowds.main([recording(tmp_path, (0, 4, (0, 0), (1, 0)))], model=model)
    file = recording(tmp_path, (0, 4, (0, 0), (7, 0)))
    for cause, options in {
        "is for the robot default": {"robot": jaxwh.Robot(radius=0.2)},
        "does not have the protective stop": {"protective_stop": True},
        "no model at": {"model": tmp_path / "absent.onnx"},
        "every": {"every": 0},
        "PNG": {"picture": file},
    }.items():
        with pytest.raises(InputError, match=cause):
            crowds.main([file], **{"model": model} | options)
