"""A work file as one of a run's input files."""

import json

import pytest
from small_run import requested
from small_site import PLAN, WORK

from jaxwh.runs import folder


@pytest.fixture
def config(tmp_path):
    """From a settings file that names the files beside it, outside the working directory."""
    (tmp_path / "site.txt").write_text(PLAN)
    (tmp_path / "work.yaml").write_text(json.dumps(WORK))
    settings = "map: site.txt\nwork: work.yaml\nnum_robots: 2\nnum_pedestrians: 0\nnum_forklifts: 0"
    (path := tmp_path / "settings.yaml").write_text(settings)
    return requested("WarehouseOrders-v0", [path])


def test_a_work_file_is_relative_to_the_settings_file(config):
    assert config.env().work.stations[0].name == "inbound"


def test_a_folder_with_a_work_file_is_untrained_until_its_first_update(config, tmp_path):
    """A study creates such folders in advance, and would otherwise refuse to train in them."""
    folder.create(path := tmp_path / "run", config, {})
    (path / "metrics.jsonl").touch()
    assert (path / "work").is_dir() and folder.is_untrained(path)
    (path / "metrics.jsonl").write_text("{}\n")
    assert not folder.is_untrained(path)
