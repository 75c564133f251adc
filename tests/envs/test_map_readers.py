"""Map files: what they mean, how people save them, and how they go wrong."""

import contextlib
import struct
import warnings
import zlib

import numpy as np
import pytest
from map_samples import sample
from PIL import Image

import jaxwh
from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.maps.plan import FREE, OCCUPIED, UNKNOWN

pytestmark = pytest.mark.filterwarnings("ignore:.*yaw of 0.25")

YAML = """image: site.pgm
resolution: 0.05
origin: [-1.5, 2, 0.25]
negate: 0
occupied_thresh: 0.65
free_thresh: 0.196
"""
SHADES = np.array([[0, 254, 205], [254, 100, 50]], np.uint8)
CELLS = [[FREE, UNKNOWN, OCCUPIED], [OCCUPIED, FREE, UNKNOWN]]  # the top row is the highest
MOVING_AI = "type octile\nheight 2\nwidth 4\nmap\n.@TG\nSOW.\n"
TYPED = "#####\n#E.D#\n#..D#\n"


@pytest.fixture
def read(tmp_path):
    def read(text=YAML, name="site.yaml", pixels=SHADES, image="site.pgm"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        if pixels is not None:
            Image.fromarray(pixels).save(path.parent / image)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return jaxwh.read_map(path)

    return read


@pytest.mark.parametrize(
    ("name", "shape", "occupied", "unknown", "grey"),
    [
        ("depot.yaml", (307, 604), 5_947, 0, 8_894),
        ("warehouse.yaml", (1674, 1006), 30_951, 230_801, 0),
        ("warehouse-10-20-10-2-2.map", (84, 170), 200 * 20 + 2 * (84 + 170) - 4, 0, 0),
    ],
)
def test_the_public_maps_have_their_known_counts(name, shape, occupied, unknown, grey):
    plan = sample(name)
    counts = [
        np.count_nonzero(x) for x in (plan.cells == OCCUPIED, plan.cells == UNKNOWN, plan.grey)
    ]
    assert (plan.cells.shape, counts) == (shape, [occupied, unknown, grey])


@pytest.mark.parametrize("image", ["site.pgm", "site.png", "site.bmp"])
def test_a_ros_map_is_read_by_its_thresholds(read, image):
    plan = read(YAML.replace("site.pgm", image), image=image)
    assert (plan.cells.tolist(), plan.resolution, plan.origin) == (CELLS, 0.05, (-1.5, 2, 0.25))
    assert read(YAML.replace("negate: 0", "negate: 1"), pixels=255 - SHADES) == plan


def test_scale_and_raw_modes_and_alpha(read):
    with pytest.warns(UserWarning, match="scale mode, 1 of its cells .* Nav2's costmap"):
        assert read(YAML + "mode: scale").cells.tolist() == [CELLS[0], [OCCUPIED, FREE, FREE]]
    with pytest.warns(UserWarning, match="raw mode, 1 of its cells .* Nav2's costmap"):
        raw = read(YAML + "mode: raw", pixels=np.uint8([[0, 100, 50, 255]]))
    assert raw.cells.tolist() == [[FREE, OCCUPIED, UNKNOWN, UNKNOWN]]
    pixels = np.uint8([[(255, 255, 255, 255), (255, 255, 255, 0), (0, 0, 0, 255)]])
    clear = read(YAML.replace("pgm", "png"), pixels=pixels, image="site.png")
    assert clear.cells.tolist() == [[FREE, UNKNOWN, OCCUPIED]]


def test_a_threshold_that_frees_grey_is_obeyed_with_a_warning(read):
    with pytest.warns(UserWarning, match="makes 1 grey cells free"):
        assert read(YAML.replace("0.196", "0.25")).cells[1, 2] == FREE


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("0.25]", "0.25]", "Nav2's costmap ignores that"),
        ("0.25]", "-nan]", "read as 0"),
        ("site.pgm", "/home/robot/maps/site.pgm", "write image: site.pgm"),
        ("site.pgm", "maps/site.pgm", "write image: site.pgm"),
        ("site.pgm", r"C:\maps\site.pgm", "write image: site.pgm"),
    ],
)
def test_what_map_savers_write_is_read_with_a_warning(read, old, new, warning):
    with pytest.warns(UserWarning) as caught:
        plan = read(YAML.replace(old, new))
    assert any(warning in str(each.message) for each in caught)
    assert (plan.cells.tolist(), plan.origin.yaw) == (CELLS, 0 if "nan" in new else 0.25)


@pytest.mark.parametrize(
    ("header", "ending"),
    [
        (b"P5\r\n3 2\r\n255\r\n", b""),
        (b"P5\n# GIMP\n3 2\n255 \n", b""),
        (b"P5 3 2 255\n\n\n", b""),
        (b"P5\n3 2\n255\n", b"\r\n"),
    ],
)
def test_blanks_round_a_pgms_pixels_do_not_shift_it(read, tmp_path, header, ending):
    (tmp_path / "site.pgm").write_bytes(header + SHADES.tobytes() + ending)
    assert read(pixels=None).cells.tolist() == CELLS


def test_a_pgm_whose_size_is_not_its_headers_is_not_read_in_silence(read, tmp_path):
    assert read(pixels=np.uint8([[10, 254]])).cells.tolist() == [[OCCUPIED, FREE]]  # a line break
    as_text = (b"P5\n3 1\n255\n" + bytes([254, 10, 254])).replace(b"\n", b"\r\n")
    (tmp_path / "site.pgm").write_bytes(as_text)
    with pytest.raises(InputError, match="copy it as binary"):
        read(pixels=None)
    (tmp_path / "site.pgm").write_bytes(b"P5 2 2 255 " + SHADES.tobytes())
    with pytest.warns(UserWarning, match="2 bytes after its last pixel"):
        read(pixels=None)


def test_grids_of_characters(read):
    assert (read(MOVING_AI, "a.map").cells == FREE).tolist() == [[1, 0, 0, 1], [1, 0, 0, 1]]
    plan = read(TYPED, "a.txt")
    assert (plan.entrance, plan.docks) == (((1.5, 1.5),), ((3.5, 1.5), (3.5, 0.5)))
    assert plan == jaxwh.read_map(TYPED) and (plan.cells == FREE).sum() == 6


@pytest.mark.parametrize(
    ("text", "name", "comment"),
    [(YAML, "site.yaml", "#"), (MOVING_AI, "site.map", ";"), (TYPED, "site.txt", ";")],
)
def test_ordinary_variations_give_the_same_map_and_so_does_its_copy(read, text, name, comment):
    plan = read(text, name)
    for variant in (
        text.replace("\n", "\r\n"),
        "\ufeff" + text,
        f"{comment} café\n\n" + text.replace("\n", "  \n\n"),
        text.rstrip(),
        text.replace(": ", ":\N{NO-BREAK SPACE}"),
        text.replace(": ", ":\t").replace(", ", ",\t").replace("\n", "\t\n"),
        text.replace("negate: 0", "negate: false").replace("0.05", "5e-2"),
    ):
        assert read(variant, name) == plan
    assert read(text, "dépôt nord/" + name.upper()) == plan
    (first, content), *image = plan.files.items()
    assert read(content, f"copy/{first}", image=image[0][0] if image else "a.pgm") == plan


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (YAML.replace("site.pgm", "gone.pgm"), "a.yaml", "gone.pgm does not exist; put it beside"),
        (YAML.replace("site.pgm", "a.yaml"), "a.yaml", "not a PGM, PNG or BMP"),
        (YAML.replace("origin", "orign"), "a.yaml", "it has no origin"),
        (YAML.replace("0.05", "0"), "a.yaml", "resolution must be"),
        (YAML.replace(", 0.25]", "]"), "a.yaml", "origin must be three numbers"),
        (YAML + "mode: trinery", "a.yaml", "did you mean 'trinary'"),
        (YAML + "resolution: 0.1", "a.yaml", "it gives resolution twice"),
        (YAML.replace("-1.5", "nan"), "a.yaml", "each of origin must be a finite number"),
        (("# étage\n" + YAML).encode("cp1252"), "a.yaml", "save it again .* UTF-8"),
        (YAML + "[", "a.yaml", "not valid YAML at line 7"),
        (MOVING_AI.replace("W.", "W"), "a.map", "line 6 has 3 cells"),
        (MOVING_AI.replace("2", "3"), "a.map", "2 rows, but its header says 3"),
        (MOVING_AI.replace("4", "99999"), "a.map", "the limit is 16,000"),
        (TYPED + "##\n", "a.txt", "line 4 has 2 cells"),
        (TYPED.replace("E", "x"), "a.txt", "cell 2 of line 2 is 'x'"),
        (TYPED.encode("utf-16"), "a.txt", "save it again .* UTF-8"),
        (TYPED, "a.pgm", "a map is a ROS .yaml"),
    ],
)
def test_a_fault_gets_one_line_with_the_file_and_the_cause(read, text, name, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}") as error:
        read(text, name)
    assert "\n" not in str(error.value)


def test_an_image_past_the_limit_is_refused_from_its_header(read, tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    size = struct.pack(">IIBBBBB", 10**5, 10**5, 8, 0, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + size) + chunk(b"IDAT")
    for header in (b"P5 9000 9000 255 ", png):
        (tmp_path / "site.pgm").write_bytes(header)
        with pytest.raises(InputError, match="limit"):
            read(pixels=None)


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at, length = rng.integers(len(content) + 1), rng.integers(4)
        words = [b"", b"\n", b"-", b"nan", b"1e999", b"[", b"&a ", b"*a", b": ", b"9" * 30, b"#"]
        content[at : at + length] = [*words, rng.bytes(length)][rng.integers(len(words) + 1)]
    return bytes(content[: rng.integers(len(content) + 1)] if rng.random() < 0.1 else content)


@pytest.mark.parametrize("victim", ["site.yaml", "site.pgm", "site.png", "site.bmp"])
def test_any_damage_to_a_ros_map_ends_in_a_map_or_a_clear_error(read, tmp_path, victim):
    image = victim.replace("yaml", "pgm")
    read(YAML.replace("site.pgm", image), image=image)
    rng, whole, refused = np.random.default_rng(0), (tmp_path / victim).read_bytes(), 0
    for _ in range(400):
        (tmp_path / victim).write_bytes(damaged(whole, rng))
        try:
            with warnings.catch_warnings(action="ignore"):
                cells = jaxwh.read_map(tmp_path / "site.yaml").cells
            assert cells.ndim == 2 and set(cells.ravel()) <= {FREE, OCCUPIED, UNKNOWN}
        except InputError as error:
            assert "site.yaml: " in str(error) and "\n" not in str(error)
            refused += 1
    assert 0 < refused < 400


@pytest.mark.parametrize(("text", "name"), [(MOVING_AI, "a.map"), (TYPED, "a.txt")])
def test_any_damage_to_a_grid_ends_in_a_map_or_a_clear_error(read, text, name):
    rng, maps = np.random.default_rng(1), []
    for _ in range(400):
        with contextlib.suppress(InputError):
            maps.append(read(damaged(text.encode(), rng), name, pixels=None))
    assert 0 < len(maps) < 400 and all(plan.cells.size for plan in maps)
