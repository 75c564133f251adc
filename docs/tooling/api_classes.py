"""A Griffe extension that prepares jaxwh's classes for the API reference.

- A field is described by a comment, which mkdocstrings would ignore. Each class gets one table of
  its fields, including inherited ones, with their types, defaults and descriptions.
- A base class with no entry in docs/api is an implementation detail. Its members are shown as
  members of each subclass that has an entry.
"""

import itertools
import re
from pathlib import Path

import griffe

PAGES = Path(__file__).parents[1] / "api"
Arguments, Attributes = griffe.DocstringSectionParameters, griffe.DocstringSectionAttributes


def comment(attribute):
    """Return the comment after an attribute, or else the comment just above it."""
    lines = attribute.lines_collection[attribute.filepath]
    after = lines[attribute.endlineno - 1].partition("  # ")[2]
    if after and not after.startswith(("noqa", "type:")):
        return after
    earlier = map(str.strip, reversed(lines[: attribute.lineno - 1]))
    above = list(itertools.takewhile(lambda line: line.startswith("# "), earlier))
    return " ".join(line[2:] for line in reversed(above))


def is_field(member):
    """Whether `member` is annotated in the class body, and is not a ClassVar."""
    if not member.is_attribute or member.name.startswith("_"):
        return False
    return bool(re.match(rf"{member.name}: (?!ClassVar)", member.source.lstrip()))


def default(field):
    """Return the default, without the `static(...)` or `field(...)` around it, or None."""
    call = field.value
    if not isinstance(call, griffe.ExprCall) or call.canonical_name not in ("static", "field"):
        return call
    given = {getattr(x, "name", "default"): getattr(x, "value", x) for x in call.arguments}
    if "default_factory" in given:
        return griffe.ExprCall(given["default_factory"], [])
    return call.arguments[0] if call.canonical_name == "static" else given.get("default")


def sections(cls):
    return cls.docstring.parsed if cls.docstring else []


def mention(name, cls):
    """Return the first sentence in the class's docstring that has `name` in backticks, if any."""
    prose = " ".join(x.value for x in sections(cls) if isinstance(x, griffe.DocstringSectionText))
    return next((x for x in re.split(r"(?<=\.)\s+", prose) if f"`{name}`" in x), "")


def field_rows(cls):
    """Return a row for each field of `cls` and its bases, in the order of the constructor."""
    constructor = cls.all_members.get("__init__")
    if constructor and constructor.lineno:  # it is written by hand, and not made from the fields
        return []
    fields, texts = {}, {}
    for each in reversed([cls, *cls.mro()]):
        own = {name: member for name, member in each.members.items() if is_field(member)}
        fields |= own
        for name, field in own.items():
            inherited = texts.get(name) or mention(name, each)
            texts[name] = field.docstring.value if field.docstring else inherited
        for table in (x for x in sections(each) if isinstance(x, Arguments | Attributes)):
            texts |= {row.name: row.description for row in table.value}
    return [
        griffe.DocstringParameter(
            name, annotation=x.annotation, value=default(x), description=texts[name]
        )
        for name, x in fields.items()
    ]


def show_fields(cls, rows):
    """Put the table of fields in the docstring, in place of other mentions of the same fields."""
    names = {row.name for row in rows}
    parts = sections(cls)
    for table in [x for x in parts if isinstance(x, Arguments | Attributes)]:
        table.value = [row for row in table.value if row.name not in names]
        if not table.value:
            parts.remove(table)
    parts.append(Arguments(rows, title="Fields:"))
    for name in names & set(cls.members):
        cls.del_member(name)
    if constructor := cls.all_members.get("__init__"):
        for private in [x.name for x in constructor.parameters if x.name.startswith("_")]:
            del constructor.parameters[private]


def show_arguments(cls):
    """Give a class that inherits its constructor a correct table of arguments."""
    parts = sections(cls)
    constructor = cls.all_members.get("__init__")
    if constructor is None:
        # It is another library's. With a column of defaults, every argument would read "required".
        for index, table in enumerate(parts):
            if isinstance(table, Arguments):
                parts[index] = griffe.DocstringSectionOtherParameters(table.value, "Parameters:")
    elif constructor.inherited and not any(isinstance(x, Arguments) for x in parts):
        parts += [x for x in sections(constructor.final_target.parent) if isinstance(x, Arguments)]


def listed_bases(cls, listed):
    """Return the bases of `cls`, with each of jaxwh's that has no entry replaced by its own."""
    hidden = {x.name: x for x in cls.resolved_bases if x.is_class and x.path not in listed}
    bases = []
    for base in cls.bases:
        found = hidden.get(base.canonical_name)
        bases += listed_bases(found, listed) if found is not None else [base]
    return list({base.canonical_path: base for base in bases}.values())


def absorb_hidden_bases(cls, listed):
    """Give `cls` the members of its bases that have no entry, unless a listed base shows them."""
    shown = {x.path for base in cls.mro() if base.path in listed for x in [base, *base.mro()]}
    for base in cls.mro():
        if base.path in shown:
            continue
        sections(cls).extend(
            Attributes(x.value) for x in sections(base) if isinstance(x, Attributes)
        )
        for name, member in base.members.items():
            if name not in cls.members and not is_field(member):
                if cls.all_members[name].canonical_path == member.path:
                    cls.members[name] = griffe.Alias(name, member, parent=cls)
            elif name in cls.members and not cls.members[name].docstring:
                cls.members[name].docstring = member.docstring


class ApiClasses(griffe.Extension):
    def on_attribute_instance(self, *, attr, **_):
        if attr.parent.is_class and attr.annotation and (text := comment(attr)):
            attr.docstring = attr.docstring or griffe.Docstring(text, parent=attr)

    def on_package(self, *, pkg, **_):
        text = "\n".join(page.read_text("utf-8") for page in PAGES.glob("*.md"))
        entries = [pkg.modules_collection[x] for x in re.findall(r"^::: (\S+)", text, re.MULTILINE)]
        classes = [pkg.modules_collection[x.canonical_path] for x in entries if x.is_class]
        listed = {cls.path for cls in classes}
        # Read every class before changing any, since each reads its bases.
        tables = [field_rows(cls) for cls in classes]
        bases = [listed_bases(cls, listed) for cls in classes]
        for cls in classes:
            absorb_hidden_bases(cls, listed)
        for cls, rows, shown_bases in zip(classes, tables, bases, strict=True):
            cls.bases = shown_bases
            if rows:
                show_fields(cls, rows)
            else:
                show_arguments(cls)
