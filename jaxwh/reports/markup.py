"""Build a self-contained HTML page. Text is escaped unless it is already `Html`."""

import base64
import html
import io
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import resources
from typing import Any

from PIL import Image

from jaxwh.reports.intervals import Estimate


class Html(str):
    """Markup that needs no further escaping."""


def tag(name: str, *children: Any, **attributes: str) -> Html:
    """Make an HTML element.

    Args:
        name: the element's name.
        *children: its content. Anything but `Html` is converted to text and escaped.
        **attributes: its attributes. A trailing underscore is dropped from a name, as in `class_`.

    Returns:
        The element.
    """
    inside = "".join(x if isinstance(x, Html) else html.escape(str(x)) for x in children)
    given = "".join(f' {k.rstrip("_")}="{html.escape(x)}"' for k, x in attributes.items())
    end = "" if name in ("img", "meta") else f"</{name}>"
    return Html(f"<{name}{given}>{inside}{end}")


def table(heading: Sequence[Any], rows: Iterable[Sequence[Any]], marked: int | None = None) -> Html:
    """Return a table with this `heading` and these `rows`. A row's first cell is its label.

    `marked` is the index of a column to highlight, where 0 is the first column after the labels.
    """

    def data(number: int, content: Any) -> Html:
        return tag("td", content, class_="marked") if number == marked else tag("td", content)

    head = tag("thead", tag("tr", *(tag("th", x, scope="col") for x in heading)))
    body = (
        tag("tr", tag("th", name, scope="row"), *(data(*x) for x in enumerate(cells)))
        for name, *cells in rows
    )
    return tag("div", tag("table", head, tag("tbody", *body)), class_="scrolls")


def cell(estimate: Estimate, form: str) -> Html:
    """Return an `estimate` above its interval, both in the format `form`, such as `.1%`."""
    if math.isnan(estimate.value):
        return tag("span", "\N{EN DASH}")
    ends = f"{estimate.low:{form}} to {estimate.high:{form}}"
    interval = "" if math.isnan(estimate.low) else tag("small", ends)
    return tag("span", f"{estimate.value:{form}}", interval)


def estimates_table(
    names: Iterable[str],
    columns: Sequence[Mapping[str, Estimate]],
    labels: Mapping[str, tuple[str, str]],
    show: Callable[[Estimate, str], Html] = cell,
    marked: int | None = None,
) -> Html:
    """Make a table with a column for each policy and a row for each metric.

    Args:
        names: the policies' names.
        columns: each policy's metrics by name.
        labels: a label and a number format for any of the metrics, in the order of their rows.
        show: makes a cell from an estimate and its format.
        marked: the index of a column to highlight, from 0.

    Returns:
        The table.
    """
    known = columns[0]
    rows = {k: x for k, x in labels.items() if k in known}
    rows |= {k: (k, ".1%" if k.endswith("_rate") else ".2f") for k in known if k not in rows}
    cells = [(label, *(show(x[k], form) for x in columns)) for k, (label, form) in rows.items()]
    return table(["", *names], cells, marked)


def figure(picture: Image.Image | bytes, caption: str, kind: str = "png") -> Html:
    """Return a figure with a `caption`. `picture` is an image, or bytes in the format `kind`."""
    if isinstance(picture, Image.Image):
        picture.save(file := io.BytesIO(), kind)
        picture = file.getvalue()
    source = f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
    return tag("figure", tag("img", src=source, alt=caption), tag("figcaption", caption))


def gallery(figures: Iterable[Html]) -> Html:
    """Return a grid of `figures`."""
    return tag("div", *figures, class_="gallery")


def page(title: str, *body: Html) -> bytes:
    """Return a whole page with this `title` and `body`, encoded as UTF-8."""
    style = Html(resources.files(__package__).joinpath("style.css").read_text("utf-8"))
    viewport = tag("meta", content="width=device-width, initial-scale=1", name_="viewport")
    head = tag(
        "head", tag("meta", charset="utf-8"), viewport, tag("title", title), tag("style", style)
    )
    whole = tag("html", head, tag("body", tag("h1", title), *body), lang="en")
    return f"<!doctype html>{whole}".encode(errors="replace")
