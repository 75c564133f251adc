"""A user's objects as the text that a run records."""

import dataclasses
import math
import subprocess
import sys

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
from own_parts import Toll, Wide

from jaxwh.core.naming import as_objects, as_text, literal_fields
from jaxwh.envs.warehouse import RewardTerm


@dataclasses.dataclass(frozen=True)
class Holding(RewardTerm):
    value: object = None


class Undecorated(RewardTerm):
    def __init__(self, weight=1):
        self._weight = weight


@dataclasses.dataclass(frozen=True, init=False)
class Hiding(RewardTerm):
    def __init__(self, secret=0):
        vars(self)["secret"] = secret


@pytest.mark.parametrize(
    "value",
    [-3, 1e-9, -math.inf, "a:b, 'c')", "\N{SNOWMAN}\n", (1,), [(1, 2.5), None], Toll(2.0), True],
)
def test_a_field_comes_back_as_it_was(value):
    (copy,) = as_objects(as_text(Holding(value), RewardTerm, "term"), RewardTerm, "term")
    assert copy == Holding(value) and type(copy.value) is type(value)


@pytest.mark.parametrize(
    "module",
    [Wide(3, nn.gelu), nn.Sequential([nn.Dense(3, dtype=jnp.bfloat16), nn.relu, Wide()])],
)
def test_a_flax_module_comes_back_as_it_was(module):
    assert as_objects(as_text(module, nn.Module, "encoder"), nn.Module, "encoder") == (module,)


def test_text_has_every_field_so_that_a_later_default_changes_nothing():
    text = as_text(["own_parts:Toll", Toll(np.float64(2))], RewardTerm, "term")
    assert text == "own_parts:Toll(per_metre=1.0), own_parts:Toll(per_metre=2.0)"
    assert literal_fields(as_text(Wide, nn.Module, "encoder")) == {"width": 8}


def local():
    class Local(RewardTerm):
        pass

    return Local()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (local(), "define the class at the top level"),
        (Holding(lambda: 1), "its field value holds a function"),
        (Holding(np.zeros(2)), "its field value holds a ndarray"),
        (Hiding(4), "cannot be rebuilt from its fields"),
        (Undecorated(2), "has an __init__ of its own"),
        ("own_parts:Tol", "did you mean 'Toll'"),
        ("own_parts:Toll(per_meter=2)", "did you mean 'per_metre'"),
        ("own_parts:Toll(2)", r"write module:Name, or module:Name\(field=value"),
        ("own_parts:Toll(", "cannot read the term"),
        ("Toll", "needs its module too"),
        ("tests/own_parts.py:Toll", "name the module as `import` does"),
        ("no_such_module:Toll", "cannot import no_such_module"),
        ("own_parts:Wide", "must be a subclass of RewardTerm"),
        ("jax.nn:relu", "must be a RewardTerm"),
    ],
)
def test_what_cannot_be_named_or_read_is_refused(value, message):
    with pytest.raises(ValueError, match=message):
        as_text(value, RewardTerm, "term")


def test_text_calls_no_function(tmp_path):
    for call in ("os:mkdir(path={!r})", "own_parts:Toll(per_metre=os:mkdir(path={!r}))"):
        with pytest.raises(ValueError, match="must be a subclass"):
            as_objects(call.format(str(tmp_path / "made")), RewardTerm, "term")
    assert not any(tmp_path.iterdir())


def test_a_scripts_own_class_is_named_by_its_file_and_the_script_runs_once(tmp_path):
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper" / "mine.py").write_text(
        "from jaxwh.core import naming\n"
        "class Mine: pass\n"
        "print(name := naming.class_name(Mine), naming.find_class(name, object, 'x') is Mine)"
    )
    command = [sys.executable, "paper/mine.py"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "paper.mine:Mine True\n"
