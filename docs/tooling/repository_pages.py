"""A MkDocs hook that gives a page to each file outside docs/ that the manual links to.

The manual is written to be read in the repository, where a link such as `../examples/keep_away.py`
works. In the site, such a link leads to a page under `repository/`. A Markdown file or a notebook
is rendered, any other file is shown as highlighted source, and a folder becomes a list of its
Python programs.
"""

import ast
import json
import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

# A code block or span, which is left alone, or else the path in a link.
CODE_OR_LINK = re.compile(r"(`+).*?\1|(?<=\]\()(?P<path>[^)#\s:]+)(?=[)#])", re.DOTALL)
# Source code would crowd the manual out of the search results.
SOURCE_HEADER = "---\nsearch: {exclude: true}\nhide: [toc]\n---\n"


def site_path(path, docs):
    """Return the path within the site of a file or folder of the repository."""
    if path.is_relative_to(docs):
        return path.relative_to(docs).as_posix()
    page = f"repository/{path.relative_to(docs.parent).as_posix()}"
    if path.is_dir():
        return f"{page}/index.md"
    return page if path.suffix == ".md" else f"{page}.md"


def folder_markdown(folder):
    rows = [f"# {folder.name.capitalize()}\n", "| program | what it shows |", "|---|---|"]
    for path in sorted(folder.glob("*.py")):
        docstring = ast.get_docstring(ast.parse(path.read_text("utf-8"))) or ""
        summary = " ".join(docstring.partition("\n\n")[0].split())
        rows.append(f"| [{path.name}]({path.name}) | {summary} |")
    return "\n".join(rows)


def cell_markdown(cell):
    source = "".join(cell["source"])
    return f"```python\n{source}\n```" if cell["cell_type"] == "code" else source


def markdown(path, docs):
    """Return the Markdown of the page for a file or folder."""
    if path.is_dir():
        return folder_markdown(path)
    text = path.read_text("utf-8-sig")
    if path.suffix == ".md":
        return text
    if path.suffix == ".ipynb":
        return "\n\n".join(map(cell_markdown, json.loads(text)["cells"]))
    title = path.relative_to(docs.parent).as_posix()
    return f"{SOURCE_HEADER}# `{title}`\n\n`````{path.suffix[1:]}\n{text}\n`````\n"


def with_site_links(path, docs):
    """Return a page's Markdown with its links redirected, and the paths that they lead to."""
    targets = set()
    here = posixpath.dirname(site_path(path, docs))

    def redirect(match):
        if not match["path"]:
            return match[0]
        target = ((path if path.is_dir() else path.parent) / match["path"]).resolve()
        if not (target.exists() and target.is_relative_to(docs.parent)):
            return match[0]  # MkDocs reports it as broken
        targets.add(target)
        return posixpath.relpath(site_path(target, docs), here or ".")

    return CODE_OR_LINK.sub(redirect, markdown(path, docs)), targets


def on_files(files, config):
    docs = Path(config.docs_dir).resolve()
    waiting = {docs / file.src_uri for file in files.documentation_pages()}
    done = set()
    while waiting:
        done.add(path := waiting.pop())
        text, targets = with_site_links(path, docs)
        waiting |= {x for x in targets if not x.is_relative_to(docs)} - done
        name = site_path(path, docs)
        if path.is_relative_to(docs):
            files.get_file_from_path(name).content_string = text
        else:
            optional = InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, name, content=text, inclusion=optional))
