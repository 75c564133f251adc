"""Each page's code, run from top to bottom in a folder of its own, and its links."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import jax
import pytest

import jaxwh
from jaxwh.cli.arguments import parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# test_guide.py, tests/interop, tests/suites and tests/export run these pages, in that order.
ELSEWHERE = "your-own-env.md", "other-libraries.md", "suites.md", "ros2.md"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [x for x in PAGES if blocks(x, "python") and x.name not in ELSEWHERE],
    ids=lambda x: x.name,
)
def test_a_pages_program_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests" / "runs" / "released" / "format-1", tmp_path / "runs" / "a")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    names = {"jax": jax, "jaxwh": jaxwh, "key": jax.random.key(0), "__name__": __name__}
    if page.name.startswith("start-"):  # a newcomer's program must have its own imports
        names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert page.name != "README.md" or names["scores"]["mean_return"] > 450


@pytest.mark.parametrize("page", PAGES, ids=lambda x: x.name)
def test_a_pages_commands_parse_and_its_links_lead_somewhere(page):
    for command in re.findall("^jaxwh (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        assert parse(shlex.split(command, comments=True)).command
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            text = target.read_text("utf-8")
            headings = re.findall("^#+ (.*)", text.lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]
            assert anchor in anchors + re.findall("^::: (.*)", text, re.MULTILINE)  # API entries


def test_no_page_has_code_that_is_not_run():
    """The one block fenced as `py` needs a process of its own; tests/runs gives it one."""
    assert [page.name for page in PAGES for _ in blocks(page, "py")] == ["scaling.md"]


def test_the_benchmark_tables_are_those_of_the_recorded_data(tmp_path):
    tables = runpy.run_path(str(ROOT / "benchmarks" / "tables.py"))
    results = json.loads((ROOT / "docs" / "benchmarks.json").read_bytes())
    assert tables["markdown"](results) in (ROOT / "docs" / "benchmarks.md").read_text("utf-8")
    tables["plot"](results, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
