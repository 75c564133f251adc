"""The reader of work files and of their Nav2 speed masks."""

import math
import os
import types
import warnings
from pathlib import Path

import numpy as np
import pytest
import yaml
from map_samples import save_map

from jaxwh.core.errors import InputError
from jaxwh.core.files import write_whole
from jaxwh.envs.warehouse.orders.work import (
    Battery,
    Flow,
    OneWay,
    Place,
    SpeedZone,
    Station,
    Work,
)
from jaxwh.envs.warehouse.orders.work_file import MAX_BYTES, as_work, work_files

FULL = """\
orders_per_hour: 120
stations:
  - {name: inbound, at: [3, 4], role: pick, handling_seconds: 45}
  - {name: packing, at: [20, 8], role: drop, handling_seconds: 0}
  - name: 007
    at: [-1.5, 5e-1]
flows:
  - {from: inbound, to: packing, weight: 3}
  - {from: 007, to: packing}
chargers:
  - {at: [1, 1]}
  - {name: charger 1, at: [1, 2]}
battery: {life_hours: 6, charge_to: 1}
parking:
  - [2, 9]
  - {name: Süd, at: [3, 9]}
one_way:
  - {from: [5, 2], to: [15, 2], width: 2}
speed_limits:
  - {area: [[4, 0], [0, 6]], max_speed: 0.5}
  - {area: [[0, 0], [4, 0], [1, 1], [0, 4], [0, 0]], max_speed: 1}
"""
TWO = "stations:\n  - {name: a, at: [0, 0]}\n  - {name: b, at: [5, 0]}\n"
INF = math.inf


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="error"):
        yield


def read(text, name="site.yaml"):
    write_whole(Path(name), text if isinstance(text, bytes) else text.encode())
    return as_work(name)


def save_mask(name, shades, mode="scale"):
    """Save a mask with the thresholds of Nav2's sample speed masks."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    path = save_map(name, shades, resolution=0.5, origin=(-1, 2, 0))
    path.write_text(path.read_text().replace("0.65", "1.0").replace("0.196", f"0.0\nmode: {mode}"))


def reread(work):
    for name, content in work.files.items():
        write_whole(Path("copy", name), content)
    assert next(iter(work.files)) == "work.yaml"
    assert set(work_files("copy/work.yaml")) == {Path("copy", x).resolve() for x in work.files}
    return as_work("copy/work.yaml")


def test_every_key_is_read_with_its_line():
    work = read(FULL)
    # Equality is by digest, so this also shows that every number is a float.
    assert work == Work(
        (
            Station("inbound", (3.0, 4.0), "pick", 45.0),
            Station("packing", (20.0, 8.0), "drop", 0.0),
            Station("007", (-1.5, 0.5), "both", 30.0),
        ),
        120.0,
        (Flow("inbound", "packing", 3.0), Flow("007", "packing", 1.0)),
        (Place("charger 2", (1.0, 1.0)), Place("charger 1", (1.0, 2.0))),
        Battery(6.0, 1.0, 0.2, 1.0),
        (Place("bay 1", (2.0, 9.0)), Place("Süd", (3.0, 9.0))),
        (OneWay((5.0, 2.0), (15.0, 2.0), 2.0),),
        (
            SpeedZone(((0.0, 0.0), (4.0, 0.0), (4.0, 6.0), (0.0, 6.0)), 0.5),
            SpeedZone(((0.0, 0.0), (4.0, 0.0), (1.0, 1.0), (0.0, 4.0)), 1.0),
        ),
    )
    parts = work.stations + work.flows + work.chargers + work.parking + work.one_way
    assert [x.line for x in parts + work.speed_zones] == [3, 4, 5, 8, 9, 11, 12, 15, 16, 18, 20, 21]
    assert str(work.error(work.stations[1], "no")) == "site.yaml, line 4: no"
    assert work.files == {"work.yaml": FULL.encode()}
    assert as_work(work) is work and as_work(None) is None


def test_only_stations_are_required():
    expected = Work((Station("a", (0.0, 0.0)), Station("b", (5.0, 0.0))))
    assert read(TWO) == expected
    assert read(TWO + "flows: []\nchargers:\nbattery:\nspeed_mask:\norders_per_hour: ~") == expected


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + FULL.replace("\n", "\r\n").encode(),
        FULL.encode("utf-16"),
        FULL.replace(": ", ":\t"),
        FULL.replace("120", "'1.2e2'").replace("[4, 0]", "[4.0, -0]"),
        FULL.replace("pick", "Pick").replace("ü", "u\N{COMBINING DIAERESIS}"),
        FULL.replace("charger 1", "charger\N{NO-BREAK SPACE}1"),
        FULL.replace("name: packing", "name: &p packing").replace("to: packing", "to: *p"),
    ],
    ids=["windows", "utf-16", "tabs", "numbers", "letters", "no-break space", "aliases"],
)
def test_other_spellings_give_the_same_work(text):
    assert read(text) == read(FULL)


BOMB = "[&a0 [1, 1], " + ", ".join(f"&a{n + 1} [*a{n}, *a{n}]" for n in range(60)) + "]"
FAULTS = [
    ("orders_per_hour:", "order_per_hour:", 1, "did you mean 'orders_per_hour'?"),
    ("120", "0", 1, "orders_per_hour must be a finite number of at least"),
    ("120", "10001", 1, "at most 10000"),
    ("120", "nan", 1, "must be a finite number"),
    ("120", "1,200", 1, "with no comma in it, not '1,200'"),
    ("120", "", 1, "orders_per_hour has no value"),
    ("120", "[120]", 1, "must be a single value"),
    ("120", "a: b", 1, "it is not valid YAML: mapping values"),
    ("one_way:", "flows:", 17, "gives flows twice"),
    ("role: pick", "role: pick, role: drop", 3, "gives role twice"),
    ("role: pick", "role: load", 3, "role must be pick or drop or both, not 'load'"),
    ("role: pick", "<<: {role: pick}", 3, "merge key"),
    ("45", "45 s", 3, "with no unit, not '45 s'"),
    ("45", "4,5", 3, "write decimals with a point"),
    ("45", "3601", 3, "at most 3600"),
    ("name: inbound, ", "", 3, "a station has no key 'name'"),
    ("name: inbound", "name: " + "x" * 101, 3, "limit of 100 characters"),
    ("name: inbound", r'name: "a\eb"', 3, r"ordinary text, not 'a\x1bb'"),
    ("name: packing", "name: inbound", 4, "'inbound' is already used on line 3"),
    ("5e-1]", "5, 0]", 6, "at must be two numbers"),
    ("5e-1]", "1e999]", 6, "a coordinate must be a finite number"),
    ("from: inbound", "from: inbund", 8, "unknown station 'inbund'; did you mean 'inbound'?"),
    ("from: inbound", "from: packing", 8, "from 'packing', whose role is drop"),
    ("007, to: packing", "007, to: inbound", 9, "to 'inbound', whose role is pick"),
    ("007, to: packing", "007, to: 007", 9, "to itself"),
    ("from: 007", "from: inbound", 9, "already a flow from 'inbound' to 'packing' on line 8"),
    ("weight: 3", "weight: -1", 8, "weight must be a finite number of at least 0"),
    ("3}\n  - {from: 007", "0}\n  - {weight: 0, from: 007", 8, "no order is possible"),
    ("[1, 2]", "[3, 4]", 12, "'charger 1' is at the same point as 'inbound' on line 3"),
    ("charge_to: 1", "charge_to: 90", 13, "at most 1"),
    ("charge_to: 1", "charge_to: 0.2", 13, "charge_below (0.2) must be below charge_to (0.2)"),
    ("life_hours: 6", "life_hours: 0.4", 13, "leaves 4.8 minutes"),
    ("[2, 9]", "[1, 1]", 15, "'bay 1' is at the same point as 'charger 2' on line 11"),
    ("  - {from: [5", "  {from: [5", 18, "one_way must be a list"),
    ("[15, 2]", "[5, 2]", 18, "no direction"),
    ("width: 2", "width: 0", 18, "width must be"),
    ("0.5}", "0}", 20, "max_speed must be"),
    ("[0, 6]]", "[0, 0]]", 20, "encloses nothing"),
    ("[0, 6]]", "[5, 1], [6, 2]]", 20, "encloses nothing"),
    ("[[4, 0], [0, 6]]", "[]", 20, "encloses nothing"),
    ("[0, 6]]", "[0, 6], [4, 6], [0, 0]]", 20, "crosses itself"),
    ("[[4, 0], [0, 6]]", BOMB, 20, "a coordinate must be a single value"),
    ("[[4, 0], [0, 6]]", "&loop [*loop, *loop]", 20, "a coordinate must be a single value"),
    (FULL, "- a", 1, "must be a mapping"),
    (FULL, "orders_per_hour: 5", 1, "has no key 'stations'"),
    (FULL, "stations:", 1, "no order is possible"),
    (FULL, "stations: [{name: a, at: [0, 0]}]", 1, "no order is possible"),
    (FULL, TWO.replace("}", ", role: pick}"), 2, "no order is possible"),
    (FULL, TWO + "battery: {life_hours: 8}", 4, "without chargers"),
    (FULL, TWO + "chargers: [&a [1, 1]" + ", *a" * 126 + "]", 4, "129 stations and chargers"),
    (FULL, TWO + "one_way: [" + "0, " * 257 + "]", 4, "257 entries, and the limit is 256"),
    (FULL, TWO + "speed_mask: absent.yaml", 4, "speed mask absent.yaml: No such file"),
    (FULL, TWO + "speed_mask: mask.pgm", 4, "a ROS .yaml file"),
    (FULL, TWO + "speed_mask: site.yaml", 4, "it has no image"),
    (FULL, TWO + "speed_mask: {file: m.yaml, unit: mph}", 4, "unit must be percent or m/s"),
    (FULL, TWO + "speed_mask: {file: m.yaml, unit: m/s}", 4, "both base and multiplier"),
    (FULL, TWO + "speed_mask: {file: m.yaml, multiplier: 1}", 4, "both base and multiplier"),
]


@pytest.mark.parametrize(("old", "new", "line", "cause"), FAULTS, ids=[x[3] for x in FAULTS])
def test_a_fault_is_refused_with_its_line_and_cause(old, new, line, cause):
    assert FULL.count(old) == 1
    with pytest.raises(InputError) as caught:
        read(FULL.replace(old, new))
    assert str(caught.value).startswith(f"site.yaml, line {line}: ")
    assert cause in str(caught.value)


def test_what_is_not_a_work_file_is_refused():
    for content, cause in [
        ("# nothing\n", "it is empty"),
        (r'stations: "\UFFFFFFFF"', "not YAML text"),
        (FULL.encode("cp1252"), "not UTF-8"),
        ("#" * (MAX_BYTES + 1), "at most 524,288 bytes"),
    ]:
        with pytest.raises(InputError, match=f"^site.yaml: .*{cause}"):
            read(content)
    for source, cause in [("absent", "absent: No such file"), (".", "a YAML file"), (3, "not 3")]:
        with pytest.raises(InputError, match=cause):
            as_work(source)


def test_a_mapping_is_read_like_a_file():
    mapping = yaml.safe_load(FULL.replace("007", "'007'"))
    mapping["stations"][0] |= {"at": np.array([3, 4]), "handling_seconds": np.float32(45)}
    mapping["stations"][1]["at"] = (20, np.float64(8))
    work = as_work(types.MappingProxyType(mapping))
    assert work == read(FULL) == reread(work)
    assert {station.line for station in work.stations} == {0}

    mapping["stations"][1]["handling_seconds"] = True
    with pytest.raises(InputError, match=r"^work\['stations'\]\[1\]\['handling_seconds'\]: "):
        as_work(mapping)
    with pytest.raises(InputError, match="not a range"):
        as_work({"stations": range(2)})


def test_a_speed_mask_is_decoded_as_in_nav2s_tutorial():
    # There, 25% grey allows 75% of the top speed. White is no limit, and so is black's 0%.
    save_mask("masks/slow", [[255, 191, 127], [0, 25, 255]])
    mask = read(TWO + r"speed_mask: ..\masks\slow.yaml", "site/work.yaml").speed_mask
    np.testing.assert_array_equal(mask.limits, np.float32([[INF, 0.75, 0.5], [INF, 0.1, INF]]))
    assert mask.limits.dtype == np.float32
    assert (mask.is_fraction, mask.resolution, mask.origin) == (True, 0.5, (-1, 2, 0))


@pytest.mark.parametrize(
    ("scale", "values", "expected", "warning"),
    [
        ("base: 40, multiplier: 0.1", [0, 1, 100], [INF, 0.401, 0.5], None),
        ("base: 0, multiplier: 2", [50, 51], [1, INF], "1 cells whose limit is outside 0 to 100%"),
        ("unit: m/s, base: 0, multiplier: 2", [1, 100], [2, 200], None),
        ("unit: m/s, base: 0.9, multiplier: -0.03", [10, 30], [0.6, INF], None),
        ("unit: m/s, base: 1, multiplier: -0.1", [5, 11], [0.5, INF], "limit is below 0"),
        ("base: 50, multiplier: 0", [1, 101, 255], [0.5, INF, INF], "2 unknown cells"),
        ("unit: percent", [0, 100], [INF, INF], "sets no limit anywhere"),
    ],
)
def test_a_speed_masks_base_and_multiplier(scale, values, expected, warning):
    save_mask("slow", [values], mode="raw")
    with warnings.catch_warnings(record=True, action="always") as notes:
        mask = read(TWO + f"speed_mask: {{file: slow.yaml, {scale}}}").speed_mask
    np.testing.assert_allclose(mask.limits, [expected], rtol=1e-6)
    assert mask.is_fraction == ("m/s" not in scale)
    assert [warning in str(note.message) for note in notes] == ([True] if warning else [])


@pytest.mark.parametrize(
    "key",
    ["speed_mask: m/slow.yaml", "speed_mask: {file: m/slow.yaml, base: 5e1, multiplier: -.25}"],
)
def test_the_copy_needs_no_other_file(key):
    save_mask("m/slow", [[255, 191, 127]])
    text = FULL.replace("Süd", "'null'").replace("role: pick", "role: null") + key
    works = read(text), as_work(yaml.safe_load(text.replace("007", "'007'")))
    save_mask("m/slow", [[255, 191, 100]])
    assert works[0] == works[1] != read(text)
    assert [reread(work) for work in works] == list(works)


def test_work_files_are_those_that_reading_opens(tmp_path, monkeypatch):
    save_mask("outside/slow", [[127]])
    read(TWO + "speed_mask: ../outside/slow.yaml", "run/work.yaml")
    listed, opened, original = work_files("run/work.yaml"), set(), Path.open
    names = "run/work.yaml", "outside/slow.yaml", "outside/slow.pgm"
    assert listed == [tmp_path / name for name in names]

    def record(path, *args, **options):
        opened.add(path.resolve())
        return original(path, *args, **options)

    monkeypatch.setattr(Path, "open", record)
    as_work("run/work.yaml")
    assert opened == set(listed)


def test_work_files_follow_links_and_pass_over_what_cannot_be_read(tmp_path):
    Path("private").write_text("secret: [")
    Path("link.yaml").symlink_to("private")
    Path("work.yaml").write_text(TWO + "speed_mask: link.yaml")
    os.mkfifo("pipe.yaml")
    assert work_files("work.yaml") == [tmp_path / "work.yaml", tmp_path / "private"]
    for name in ("private", "pipe.yaml", "absent.yaml"):
        assert work_files(name) == [tmp_path / name]
    assert work_files(None) == []


@pytest.mark.parametrize(("page", "stations"), [("orders.md", 2), ("fleet-sizing.md", 4)])
def test_the_manuals_work_files_are_read(tmp_path, page, stations):
    text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
    (path := tmp_path / "work.yaml").write_text(text.split("```yaml")[1].split("```")[0])
    work = as_work(path)
    assert (work.orders_per_hour, len(work.stations)) == (120, stations)
