"""The built site. `make test-docs` builds it and runs this file, which `pytest` alone skips."""

import ast
import collections
import functools
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import Abort
from test_docstrings import NAMES, arguments, lineage, member_name, resolve

ROOT = Path(__file__).parents[1]
SITE = ROOT / "site"
HEADING = re.compile(r'<h\d id="([^"]+)"')


@functools.cache
def html(page):
    return page.read_text("utf-8")


@functools.cache
def ids(page):
    return set(re.findall(r' id="([^"]+)"', html(page)))


@functools.cache
def api_sections():
    """Map the anchor of each heading in the API reference to the HTML up to the next heading."""
    sections = {}
    for page in (SITE / "api").glob("*.html"):
        _, *parts = HEADING.split(html(page).partition("</article>")[0])
        sections |= zip(parts[::2], parts[1::2], strict=True)
    return sections


@functools.cache
def entries():
    """Map the node of each function and class in the API reference to its anchor."""
    return {found[1]: name for name in api_sections() if (found := resolve(name))}


def words(section):
    return set(re.findall(r"\w+", re.sub("<[^>]+>", " ", section)))


def function_faults(anchor, function):
    section = api_sections()[anchor]
    signature, _, description = section.partition('<div class="doc doc-contents')
    if missing := set(arguments(function)) - (words(signature) & words(description)):
        yield f"{anchor} lacks the arguments {missing}"
    has_result = function.returns and ast.unparse(function.returns) not in ("None", "NoReturn")
    if has_result and not re.search(r"\b(return|yield)s?\b", description, re.IGNORECASE):
        yield f"{anchor} lacks its result"


def class_faults(anchor, module, cls):
    family = [node for _, node in lineage(module, cls)]
    homes = [entries()[node] for node in family if node in entries()]
    own = api_sections()[anchor]
    in_prose = words(" ".join(api_sections()[home].partition(">Fields:<")[0] for home in homes))
    fields = dict(
        re.findall(r"<tr.*?<code>(\w+)</code>.*?doc-md-description\">(.*?)</div>", own, re.S)
    )
    members = [member for node in family for member in node.body]
    for constructor in [x for x in members if member_name(x) == "__init__"][:1]:
        yield from function_faults(anchor, constructor)
    for member in members:
        name = member_name(member)
        if name.startswith("_") or words(fields.get(name, "")):
            continue
        shown = [f"{home}.{name}" for home in homes if f"{home}.{name}" in api_sections()]
        if not shown and name not in in_prose:
            yield f"{anchor} does not describe {name}"
        elif member in cls.body and isinstance(member, ast.FunctionDef):
            is_property = any("property" in ast.unparse(x) for x in member.decorator_list)
            if ast.get_docstring(member) and not is_property:
                yield from function_faults(f"{anchor}.{name}", member)


def test_the_api_reference_has_every_public_name():
    missing = collections.defaultdict(list)
    for name in NAMES:
        if (found := resolve(name)) and found[1] not in entries():
            missing[found[1]].append(name)
    lines = sorted(f"::: {min(names, key=len)}" for names in missing.values())
    assert not lines, "Add these lines to the pages in docs/api:\n" + "\n".join(lines)


def test_each_entry_shows_its_arguments_results_fields_and_methods():
    faults = []
    for node, anchor in entries().items():
        if isinstance(node, ast.ClassDef):
            faults += class_faults(anchor, *resolve(anchor))
        else:
            faults += function_faults(anchor, node)
    assert not faults, "\n".join(dict.fromkeys(faults))


def test_no_linter_directive_is_shown_as_a_description():
    assert not [x for x, text in api_sections().items() if re.search("noqa|type: ignore", text)]


def test_a_fields_row_has_its_type_comment_and_default():
    rows = re.findall("<tr.*?</tr>", api_sections()["jaxwh.PPOConfig"], re.DOTALL)
    rows = [" ".join(re.sub("<[^>]+>", " ", row).split()) for row in rows]
    assert "num_envs int Number of parallel environments. 1024" in rows  # inherited, and static
    assert "value_coef float Weight of the value loss. 0.5" in rows


def test_every_link_leads_to_a_local_file_and_nothing_is_loaded_from_a_network():
    pages = [page for page in SITE.rglob("*.html") if page.name != "404.html"]  # only for servers
    assert SITE / "repository/examples/step_thousands.py.html" in pages
    for page in pages:
        for tag, link in set(re.findall(r'<(\w+) [^>]*?\b(?:href|src)="([^"]*)"', html(page))):
            url = urlsplit(link)
            if url.netloc:
                assert tag == "a", f"{page} loads {link}"
                continue
            target = (page.parent / unquote(url.path)).resolve() if url.path else page
            assert target.is_file(), f"{page} links to {link}"
            assert not url.fragment or url.fragment in ids(target), f"{page} links to {link}"


@pytest.mark.parametrize(
    ("link", "unlisted_page", "complaint"),
    [
        ("../NOTES.md#usage", False, None),
        ("../NOTES.md#absent", False, "#absent"),
        ("#absent", False, "#absent"),
        ("absent.md", False, "absent.md"),
        ("../absent.py", False, "absent.py"),
        ("../NOTES.md", True, "unlisted.md"),
    ],
)
def test_a_broken_link_or_an_unlisted_page_fails_the_build(
    link, unlisted_page, complaint, tmp_path, caplog
):
    (docs := tmp_path / "docs").mkdir()
    (docs / "index.md").write_text(f"# Home\n\n[a link]({link})\n")
    (tmp_path / "NOTES.md").write_text("# Notes\n\n## Usage\n\n[home](docs/index.md#home)\n")
    if unlisted_page:
        (docs / "unlisted.md").write_text("# Unlisted\n")
    folders = {"docs_dir": str(docs), "site_dir": str(tmp_path / "site")}
    config = load_config(str(ROOT / "mkdocs.yml"), nav=["index.md"], **folders)
    if complaint:
        with pytest.raises(Abort):
            build(config)
        assert complaint in caplog.text
    else:
        build(config)
        assert 'href="repository/NOTES.html#usage"' in html(tmp_path / "site" / "index.html")
