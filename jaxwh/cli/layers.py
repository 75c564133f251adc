"""Merge a sweep's settings files and flags by precedence, before their types are known."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxwh.config import parse
from jaxwh.config.sources import FLAG
from jaxwh.runs.planning import Request, with_choices


@dataclasses.dataclass(frozen=True)
class Layers:
    """A command's settings, as text. Their types are unknown until the env and algo are known.

    Args:
        layers: a tuple `(source, settings, swept settings)` for each file, and then for the flags.
        repeated: the last `run.json` among the files, if any. It replaces the files before it.
    """

    layers: Sequence[tuple[str, parse.Texts, parse.Sweeps]]
    repeated: Path | None

    def swept(self, chosen: Mapping[str, Any]) -> dict[str, list[Any]]:
        """Return the values to try for each swept setting, as text.

        A setting is left out if a later file, or a flag in `chosen`, sets it to a single value.
        """
        swept: dict[str, list[Any]] = {}
        for source, texts, sweeps in self.layers:
            flags = [name for name, x in chosen.items() if x is not None and source == FLAG]
            given = {*flags, *dict(texts), *dict(sweeps)}
            swept = {name: x for name, x in swept.items() if name not in given}
            for name, items in sweeps:
                swept.setdefault(name, []).extend(items)
        return swept

    def request(self, env_id: str, chosen: Mapping[str, Any]) -> Request:
        """Return the text and source of each setting, unless a later file or flag sweeps it."""
        request = Request(repeated=self.repeated)
        for source, texts, sweeps in self.layers:
            values = as_texts(texts)
            values = with_choices(env_id, values, **chosen) if source == FLAG else values
            earlier = {name: x for name, x in request.values.items() if name not in dict(sweeps)}
            request = dataclasses.replace(request, values=earlier)
            request |= Request(values, dict.fromkeys(values, source))
        return request


def as_texts(texts: parse.Texts) -> dict[str, Any]:
    """Return each name's last value, as text, and warn if an earlier value was different."""
    return parse.parse_values(texts, {name: "" for name, _ in texts})
