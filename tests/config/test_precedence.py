"""Every source of settings against every other, for each way of making or opening a run."""

import dataclasses
import itertools
import json
import shutil
from pathlib import Path

import pytest
from small_run import SETTINGS, configured, requested

import jaxwh
from jaxwh.config.resolve import SourceRun, env_settings, resolve
from jaxwh.core.registry import build
from jaxwh.runs import folder
from jaxwh.runs.planning import read_request
from jaxwh.runs.sweep_plan import SweepPlan
from jaxwh.wrappers import Penalties

LIDAR, FLEET = "WarehouseLidar-v0", "WarehouseFleet-v0"
RELEASED = Path(__file__).parents[1] / "runs" / "released"
HALL = "\n".join(["." * 40] * 30)  # its usual traffic is not that of the generated floors

# From the weakest source to the strongest: how each is printed, and the top speed that it gives.
ORDER = {
    "default": ("default", 1.5),
    "robot": ("robot", 2.0),
    "preset": ("preset Slow-v0", 0.9),
    "run": ("run: flag", 1.1),
    "file": ("file a.yaml", 1.2),
    "later file": ("file b.json", 1.3),
    "flag": ("flag", 1.5),  # the default's value, which must still count as chosen
}
SUBSETS = [
    subset for size in (0, 1, 2, 6) for subset in itertools.combinations(list(ORDER)[1:], size)
]


@pytest.fixture
def slow_preset(monkeypatch):
    from jaxwh.core.specs import SPECS, EnvSpec

    monkeypatch.setitem(SPECS, "Slow-v0", EnvSpec("Slow-v0", preset={"top_speed": 0.9}))


def recorded(path, config):
    """A run folder that has its record and no weights."""
    Path(path).mkdir()
    folder.create(Path(path), config, {})
    return Path(path)


def dry_run(jaxwh_says, *words):
    code, out, err = jaxwh_says("sweep", *words, "--seeds", 1, "--dry-run", "--json")
    assert code == 0, err
    return {
        k: [(x["source"], x["value"]) for x in v] for k, v in json.loads(out)["settings"].items()
    }


@pytest.mark.parametrize("command", ["train", "sweep"])
@pytest.mark.parametrize("present", SUBSETS, ids="+".join)
def test_the_strongest_source_wins(command, present, jaxwh_says, slow_preset):
    Path("a.yaml").write_text("top_speed: 1.2")
    Path("b.json").write_text('{"top_speed": 1.3}')
    recorded("source", resolve(LIDAR, {"top_speed": 1.1, "layouts": "fixed"}))
    words = {
        "robot": "--set robot=jackal",
        "preset": "--preset Slow-v0",
        "run": "--config source/run.json",
        "file": "--config a.yaml",
        "later file": "--config b.json",
        "flag": "--set top_speed=1.5",
    }
    words = [LIDAR, "--set", "layouts=fixed", *" ".join(words[x] for x in present).split()]
    source, value = ORDER[present[-1] if present else "default"]
    before = set(Path().rglob("*"))
    if command == "sweep":
        assert dry_run(jaxwh_says, *words)["top_speed"] == [(source, value)]
    else:
        rows = [line.split() for line in jaxwh_says("train", *words, "--dry-run")[1].splitlines()]
        assert ["top_speed", *source.split(), str(value)] in rows
    assert set(Path().rglob("*")) == before


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    settings = SETTINGS | {"gravity": 9.0, "ppo.gamma": 0.9}
    return jaxwh.train("CartPole-v1", tmp_path_factory.mktemp("source"), settings=settings).path


@pytest.mark.parametrize("way", ["--init-from a", "--config a/run.json"])
@pytest.mark.parametrize(
    ("words", "name", "expected"),
    [
        ("", "gravity", ("run: flag", 9)),
        ("", "length", ("run: default", 0.5)),
        ("", "ppo.learning_rate", ("run: preset CartPole-v1", 2e-3)),
        ("--config b.yaml", "gravity", ("file b.yaml", 8)),
        ("--config b.yaml --set gravity=9.8", "gravity", ("flag", 9.8)),
        ("--config b.yaml --over gravity=7", "gravity", ("sweep", 7)),
        ("--total-steps 512", "ppo.total_steps", ("flag", 512)),
        # A preset that is asked for replaces the run's training settings, and not its env's.
        ("--preset Bandit-v0", "ppo.gamma", ("preset Bandit-v0", 0)),
        ("--preset Bandit-v0", "gravity", ("run: flag", 9)),
    ],
)
def test_a_source_run_is_over_the_preset_and_under_the_rest(
    source, jaxwh_says, way, words, name, expected
):
    shutil.copytree(source, "a")
    Path("b.yaml").write_text("gravity: 8")
    assert dry_run(jaxwh_says, "CartPole-v1", *way.split(), *words.split())[name] == [expected]


@pytest.mark.parametrize(
    ("words", "difference"),
    [
        ("", None),
        ("--set gravity=9 ppo.gamma=0.9", None),
        ("--config a/run.json", None),
        ("--config b.yaml --set gravity=9", None),
        ("--config b.yaml", "gravity was 9.0 and is 8.0"),
        ("--set gravity=9.8", "gravity was 9.0 and is 9.8"),
        ("--set aids.randomize=tau=1..2", 'aids.randomize was {} and is {"tau": [1, 2]}'),
        ("--preset none", 'preset was null and is "none"'),
        ("--seed 1", "seed was 0 and is 1"),
    ],
)
def test_a_resumed_run_keeps_its_settings_and_refuses_others(source, jaxwh_says, words, difference):
    shutil.copytree(source, "a")
    Path("b.yaml").write_text("gravity: 8")
    command = f"train CartPole-v1 --out a --resume --dry-run {words}"
    code, out, err = jaxwh_says(*command.split())
    if difference:
        assert code == 2 and difference in err
    else:
        assert ["gravity", "flag", "9.0"] in [line.split() for line in out.splitlines()]


def test_load_changes_only_what_it_is_given(source):
    run = jaxwh.load(source, length=0.7)
    assert (run.params.gravity, run.params.length) == (9, 0.7)
    assert jaxwh.load(source, gravity=9.8).params.gravity == 9.8


@pytest.mark.parametrize(
    ("trained", "env_id", "changes", "expected"),
    [
        # A chosen value stays, even if it equals some default.
        ({"robot": "jackal", "acceleration": 3.0}, FLEET, {"num_robots": 2}, {"acceleration": 3}),
        ({"map": HALL, "num_pedestrians": 8}, FLEET, {"num_robots": 2}, {"num_pedestrians": 8}),
        ({"num_pedestrians": 8}, LIDAR, {"map": HALL}, {"num_pedestrians": 8}),
        ({"top_speed": 1.5}, LIDAR, {"robot": "jackal"}, {"top_speed": 1.5, "acceleration": 20}),
        ({"max_steps_in_episode": 1000}, FLEET, {}, {"max_steps_in_episode": 1000}),
        # A default follows what it depends on.
        ({}, FLEET, {}, {"max_steps_in_episode": 2400}),
        ({}, LIDAR, {"robot": "jackal"}, {"top_speed": 2}),
        ({"robot": "jackal"}, LIDAR, {"robot": "turtlebot4"}, {"top_speed": 0.31}),
        ({"map": HALL}, LIDAR, {"layouts": "fixed"}, {"num_pedestrians": 8, "waypoint": 1.2}),
        # What belongs to a floor goes with it.
        ({"only_layout": 0}, LIDAR, {"layouts": "scenarios"}, {"only_layout": -1}),
        ({"only_layout": 0}, LIDAR, {"layouts": "fixed"}, {"only_layout": 0}),
    ],
)
def test_what_a_run_keeps_in_another_world(trained, env_id, changes, expected, tmp_path):
    floor = {} if "map" in trained else {"layouts": "fixed"}
    config = folder.read_config(recorded(tmp_path / "a", resolve(LIDAR, floor | trained)))
    twice = resolve(LIDAR, {}, [SourceRun(config, {})])  # sources survive a chain of runs
    for run in (config, twice):
        opened = build(env_id, env_settings(run, env_id, changes))  # as `load` does
        for env, params in (opened, resolve(env_id, changes, [SourceRun(run, {})]).made):
            assert {name: (vars(env) | vars(params))[name] for name in expected} == expected


def test_default_traffic_follows_the_map_also_for_the_navigator():
    usual = jaxwh.make(LIDAR, map=HALL)[0].num_pedestrians
    assert (
        configured(LIDAR, init_from="pretrained:navigator", map=HALL).env().num_pedestrians
        == usual
        != 8
    )


def test_a_default_that_has_changed_since_does_not_reach_a_run():
    config = resolve("CartPole-v1")
    older = dataclasses.replace(config, settings={**config.settings, "tau": 0.03})
    assert older.sources["tau"] == "default"
    assert env_settings(older, "CartPole-v1", {"length": 1.0})["tau"] == 0.03


def test_a_first_map_brings_its_waypoint_unless_the_user_set_one():
    def waypoint(**settings):
        source = SourceRun(resolve(LIDAR, {"layouts": "fixed", **settings}), {})
        return resolve(LIDAR, {"map": HALL}, [source]).settings["waypoint"]

    assert (waypoint(), waypoint(waypoint=0.0)) == (1.2, 0)


def test_what_an_older_run_records_counts_as_chosen(tmp_path):
    path = Path(shutil.copytree(RELEASED / "format-7", tmp_path / "a"))
    record = json.loads((path / "run.json").read_text())
    record["config"]["settings"] |= {"acceleration": 3.0, "top_speed": 1.5, "num_pedestrians": 5}
    (path / "run.json").write_text(json.dumps(record))
    params = jaxwh.load(path, num_robots=2, layouts="fixed").params
    assert (params.acceleration, params.top_speed) == (3, 1.5)
    assert requested(LIDAR, [path / "run.json"], [f"map={HALL}"]).env().num_pedestrians == 5


def test_a_mixed_env_has_its_floors_traffic_unless_the_user_set_it():
    def mixed(**settings):
        config = resolve(LIDAR, {"map": HALL, "aids.mix": {"layouts": "fixed"}, **settings})
        return config.mixed_env.num_pedestrians

    usual = jaxwh.make(LIDAR, map=HALL)[0].num_pedestrians
    assert (mixed(), mixed(num_pedestrians=usual)) == (8, usual)


def test_a_sweep_from_a_record_resumes_without_it(source, jaxwh_says):
    shutil.copytree(source, "a")
    first = "CartPole-v1 --out s --config a/run.json --over length=1,2 --episodes 2"
    request, swept = read_request("CartPole-v1", [Path("a/run.json")], over=["length=1,2"])
    plan = SweepPlan().updated([0], swept, request, 2)
    members = plan.members("CartPole-v1", Path("s"))
    plan.write(Path("s"))
    shutil.copytree(source / "checkpoints", members[0].path / "checkpoints")
    folder.create(members[0].path, members[0].config, {})  # and then it was interrupted
    wanted = dry_run(jaxwh_says, *first.split(), "--resume")
    shutil.rmtree("a")
    assert dry_run(jaxwh_says, "CartPole-v1", "--out", "s", "--resume") == wanted
    assert wanted["gravity"] == [("run: flag", 9)]


def test_fine_tuning_gets_the_presets_hook_and_a_dry_run_checks_the_weights(
    source, jaxwh_says, monkeypatch
):
    from jaxwh.core.specs import SPECS, EnvSpec

    preset = {"hook": "own_parts:LongerPoles", "hook.growth": 0.5}
    monkeypatch.setitem(SPECS, "Hooked-v0", EnvSpec("Hooked-v0", preset=preset))
    hook = configured("CartPole-v1", init_from=source, preset="Hooked-v0").hook
    assert hook == "own_parts:LongerPoles(growth=0.5)"
    words = (
        "sweep",
        "CartPole-v1",
        "--dry-run",
        "--init-from",
        source,
        "--over",
        "ppo.hidden_sizes=3",
    )
    assert "acting needs" in jaxwh_says(*words)[2]


@pytest.mark.parametrize(
    ("source", "given", "expected"),
    [
        ({}, {}, (0.3, 1, 10)),
        ({"aids.penalty_backoff": 0.0}, {}, (0, 0, 0)),
        ({"aids.penalty_backoff": 0.0}, {"aids.penalty_backoff": 2.0}, (0.3, 1, 2)),
        ({"aids.penalty_anneal": 0.0}, {}, (0, 0, 10)),
        ({"aids.penalty_start": 1.0}, {"aids.penalty_anneal": 0.5}, (0.5, 0, 10)),
    ],
)
def test_fine_tuning_starts_with_full_penalties_that_still_back_off(source, given, expected):
    then = resolve("WarehouseLidar-v0", {"layouts": "fixed", **source})
    config = resolve("WarehouseLidar-v0", given, [SourceRun(then, fine_tuning={})])
    penalties = config.trainer()[0].env
    while not isinstance(penalties, Penalties):
        penalties = penalties.env
    share = penalties.anneal_steps * config.learner.num_envs / config.learner.total_steps
    assert (share, penalties.start, penalties.backoff) == pytest.approx(expected, abs=1e-4)
