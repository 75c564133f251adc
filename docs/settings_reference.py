"""Write settings-reference.md from the schema: python docs/settings_reference.py"""

from pathlib import Path

import jaxwh
from jaxwh.config import schema
from jaxwh.config.parse import as_text
from jaxwh.config.resolve import resolve
from jaxwh.config.run_config import CHOICES
from jaxwh.learners import ALGORITHMS, find_learner

PAGE = Path(__file__).with_name("settings-reference.md")
LIDAR = "WarehouseLidar-v0"
INTRO = """# Settings reference

These are the defaults, which [a preset may override](settings.md#precedence).
`python docs/settings_reference.py` generates this page from the source.
"""


def rows(env_id, algo="ppo"):
    """The default and the help text of each setting, by name."""
    chosen = {"algo": algo, "preset": "none"}
    defaults = schema.run_defaults(env_id, chosen) | {"algo": "ppo"}
    helps = schema.help_texts(resolve(env_id, chosen))
    return {name: (defaults[name], text) for name, text in helps.items()}


def sections():
    """The title, a note and the rows of each table."""

    def group(prefix, algo="ppo"):
        return {k: x for k, x in rows("CartPole-v1", algo).items() if k.startswith(prefix)}

    def own(env_id):
        return {k: x for k, x in rows(env_id).items() if "." not in k and k not in CHOICES}

    yield "Choices", "Each of these has a flag too.", group(tuple(CHOICES))
    yield "Training wrappers", "", group("aids.")
    for algo in ALGORITHMS:
        base = find_learner(algo).name
        if algo == base:
            yield algo.upper(), "", group(f"{algo}.", algo)
        else:  # a variant, such as ppo-lagrangian, has the prefix of the learner that it extends
            shared = group(f"{base}.", base)
            more = {k: x for k, x in group(f"{base}.", algo).items() if k not in shared}
            note = f"`--algo {algo}` also has the settings of [{base.upper()}](#{base})."
            yield base.upper() + algo.removeprefix(base).title(), note, more
    for env_id in jaxwh.registered():
        if env_id.startswith("Warehouse") and env_id != LIDAR:
            more = {k: x for k, x in own(env_id).items() if own(LIDAR).get(k) != x}
            yield env_id, f"It also has the settings of [{LIDAR}](#{LIDAR.lower()}).", more
        else:
            yield env_id, "", own(env_id)


def sentence(text):
    """A text that starts with a setting's value keeps its lower case."""
    if not text or text.startswith("ppo,"):
        return text
    return f"{text[0].upper()}{text[1:].rstrip('.')}."


def markdown():
    parts = [INTRO]
    for title, note, table in sections():
        lines = ["| setting | default | meaning |", "|---|---|---|"]
        for name, (default, text) in table.items():
            shown = f"{default:g}" if isinstance(default, float) else as_text(default)
            lines.append(f"| `{name}` | {f'`{shown}`' if shown else ''} | {sentence(text)} |")
        parts += [f"## {title}\n", *([f"{note}\n"] if note else []), "\n".join(lines) + "\n"]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(markdown(), "utf-8")
