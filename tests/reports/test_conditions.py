"""A comparison states the world that it ran in, and every way in which its policies' differ."""

import dataclasses
import json
import re
import shutil
from pathlib import Path

import own_parts  # noqa: F401 (the run of format 6 names it, and is trusted once it is imported)
import pytest

import jaxwh
from jaxwh.config.run_config import Origin
from jaxwh.core.errors import InputError
from jaxwh.reports.conditions import Conditions
from jaxwh.reports.sources import Source, open_sources
from jaxwh.reports.warehouse import report
from jaxwh.runs.run import Baseline

RELEASED = Path(__file__).parents[1] / "runs" / "released"
ROOM = "........\n" * 6


def edited(source, name, **settings):
    """A copy of a released run, as if it had been trained with other settings."""
    folder = Path(shutil.copytree(RELEASED / source, name))
    record = json.loads((folder / "run.json").read_text())
    record["config"]["settings"] |= settings
    (folder / "run.json").write_text(json.dumps(record))
    return name


def test_a_leading_baseline_hides_no_difference(jaxwh_says):
    names = "baseline:random", edited("format-6", "a"), edited("format-6", "b", gravity=5.0)
    words = "compare", *names, "--episodes", 2, "--set", "force_mag=9"
    status, out, err = jaxwh_says(*words, "--json")
    result = json.loads(out)
    assert status == 0 and "differ in gravity" in err
    assert result["differing_settings"] == {"gravity": [9.8, 9.8, 5.0]}
    assert result["settings"] == {"force_mag": 9}

    _, out, _ = jaxwh_says(*words, "--report", "page.html")
    page = re.sub(r"<.*?>", " ", Path("page.html").read_text("utf-8"))
    for text in (out, page):
        assert re.search(r"gravity +9.8 +9.8 +5.0", text) and "force_mag=9" in text


def test_a_map_is_named_and_two_of_one_name_are_told_apart(tmp_path):
    (tmp_path / "depot.txt").write_text(ROOM)
    runs = open_sources(["baseline:random"] * 2, {"map": tmp_path / "depot.txt"})
    conditions = Conditions.of(runs)
    assert f"map={tmp_path / 'depot.txt'}" in conditions.shared_text() and not conditions.differing

    runs = [jaxwh.load("baseline:random", map=x) for x in (ROOM, ROOM + "#.......\n")]
    first, second = Conditions.of(runs).differing["map"]
    assert first != second and first.startswith("the typed map")


def test_a_baselines_own_sensors_are_no_difference_but_another_env_is():
    lidar = jaxwh.load("baseline:random", layouts="fixed")
    env, params = jaxwh.make("Warehouse-v0", layouts="fixed")
    config = dataclasses.replace(lidar.config, env_id="Warehouse-v0")
    camera = dataclasses.replace(lidar, config=config, env=env, params=params)
    dim = dataclasses.replace(camera, params=params.replace(lighting=0.5))
    follower = Baseline.beside("baseline:follower", config, env, params)
    assert not Conditions.of([camera, follower]).differing
    assert Conditions.of([lidar, camera, dim]).differing == {
        "env_id": ["WarehouseLidar-v0", "Warehouse-v0", "Warehouse-v0"],
        "lighting": [None, 1.0, 0.5],
    }


@pytest.mark.parametrize("change", [{"top_speed": 0.5}, {"wheel_slip": 0.2}])
def test_fleets_in_different_worlds_are_not_ranked(tmp_path, change):
    names = RELEASED / "format-8-fleet", edited("format-8-fleet", tmp_path / "b", **change)
    ((name, value),) = change.items()
    with pytest.raises(InputError, match=f"different worlds: {name} is .* {value} for .*b; set"):
        jaxwh.size_fleet(["baseline:orca", *names], sizes=[2])


def test_a_report_counts_the_steps_before_fine_tuning():
    run = jaxwh.load("pretrained:navigator")
    config = run.config.replace(init_from=Origin("earlier", 1, "", 220_000_000))
    run = dataclasses.replace(run, config=config, trained_steps=55_000_000)
    total, last = (int(x.replace(",", "")) for x in re.findall(r"\d[\d,]+", report._history(run)))
    assert (round(total / 1e6), round(last / 1e6)) == (275, 55)


def test_a_folder_whose_name_ends_in_stop_is_that_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Source.parse("a+stop") == Source.parse("a", stop=True) == Source("a", True)
    Path("a+stop").mkdir()
    assert Source.parse("a+stop") == Source("a+stop", False)
    assert Source.parse(Source("a", True)) == Source("a", True)
