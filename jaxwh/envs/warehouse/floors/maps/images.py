"""A ROS map's image, as shades of grey."""

import io
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.maps.plan import MAX_CELLS, check_size

_FORMATS = {"PPM": ".pgm", "PNG": ".png", "BMP": ".bmp"}  # by Pillow's names
_MAX_BYTES = 5 * MAX_CELLS
_BLANKS = b" \t\r\n"


class Shades(NamedTuple):
    """The grey levels of a map's image."""

    values: np.ndarray  # uint8 [rows, columns], from the lowest row up
    opaque: np.ndarray | None  # bool, likewise; None if the format has no transparency
    suffix: str  # the file extension for the image's format
    spare: int  # bytes after the last pixel, other than a final line break


def read_shades(path: Path) -> Shades:
    """Read a PGM, PNG or BMP image as grey levels."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            opened = Image.open(path, formats=list(_FORMATS))  # this reads only the header
        with opened:
            check_size(*opened.size)
            if path.stat().st_size > _MAX_BYTES:
                raise InputError(f"it is over the limit of {_MAX_BYTES:,} bytes")
            netpbm, opaque = opened.format == "PPM", None
            image, spare = _without_padding(opened, path.read_bytes()) if netpbm else (opened, 0)
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip
                values = (np.asarray(image) // 257).astype(np.uint8)
            elif image.has_transparency_data:
                values, alpha = map(np.asarray, image.convert("RGBA").convert("LA").split())
                opaque = alpha[::-1] == 255
            else:
                values = np.asarray(image.convert("L"))
            return Shades(values[::-1], opaque, _FORMATS[str(opened.format)], spare)
    except Image.DecompressionBombError:
        cause = f"it is over the limit of {MAX_CELLS:,} cells"
    except Image.UnidentifiedImageError:
        cause = "it is not a PGM, PNG or BMP"
    except InputError as error:
        cause = str(error)
    except (OSError, ValueError, SyntaxError) as error:  # Pillow's decoders raise all three
        cause = getattr(error, "strerror", None) or f"it is damaged ({error})"
    raise InputError(f"cannot use its image {path}: {cause}")


def _without_padding(image: Any, content: bytes) -> tuple[Image.Image, int]:
    """Return a binary PGM with exactly one whitespace byte after its header, and `Shades.spare`.

    A file saved on Windows may have two. Pillow would read the second as a pixel, and shift the
    map.
    """
    ((decoder, _, offset, how),) = image.tile
    if decoder == "ppm_plain" or image.mode == "F":  # text, and floats
        return image, 0
    wide = image.mode.startswith("I") or (decoder == "ppm" and how[-1] > 255)
    row = -(-image.width // 8) if image.mode == "1" else image.width * len(image.getbands())
    size, data = row * image.height * (1 + wide), content[offset:]
    extra = max(len(data) - size, 0)
    blanks = min(len(data) - len(data.lstrip(_BLANKS)), extra)
    spare = len(data[size + blanks :].strip(_BLANKS))
    if not blanks:
        return image, spare
    # The size fits neither interpretation of the whitespace, or fits both.
    if spare or not data[size:].strip(_BLANKS):
        raise InputError(
            f"it has {extra:,} bytes more than its header says, so it is unclear which are pixels; "
            "save it again, or copy it as binary and not as text"
        )
    return Image.open(io.BytesIO(content[:offset] + data[blanks:]), formats=["PPM"]), 0
