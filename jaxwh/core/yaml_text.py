"""YAML as people type it."""

from pathlib import Path
from typing import Any

import yaml

from jaxwh.core.errors import InputError


def load_yaml(path: Path, loader: type[yaml.BaseLoader] = yaml.BaseLoader) -> Any:
    """Every value stays text until its key says what it is.

    Otherwise PyYAML would take 5e-2 for a word, and a file named 2024 for a number.
    """
    try:
        return yaml.load(path.read_bytes(), loader)
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"it is not valid YAML{line}: {error.problem}") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError("it is not YAML text") from None
