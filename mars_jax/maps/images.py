"""Maps as pictures: known palettes, thresholds, and ROS map_server's YAML."""

import contextlib
import io
import os
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from mars_jax.host import checks, reading
from mars_jax.maps.extent import MAX_PIXELS
from mars_jax.maps.text_grids import FREE, START, WALL

SIGNATURES = re.compile(
    rb"\x89PNG|P[1-6]\s|II[*+]\0|MM\0[*+]|GIF8|\xff\xd8\xff|BM....\0{4}", re.DOTALL
)
ROS_KEY = re.compile(r"""[\s{]*["']?image["']?\s*:""")

_BLACK = (0, 0, 0)
_WHITE = (255, 255, 255)
_CLEAR = None
_PALETTES: list[dict[Any, int]] = [
    {_BLACK: WALL, _WHITE: FREE},
    {_BLACK: WALL, _CLEAR: FREE},
    {_BLACK: WALL, (254,) * 3: FREE, _WHITE: FREE, (205,) * 3: WALL},  # ROS, where 205 is unknown.
    {_BLACK: WALL, (254,) * 3: FREE, (205,) * 3: WALL, _CLEAR: WALL},
    {(127, 127, 127): WALL, (195, 195, 194): FREE, (255, 216, 0): START},  # DungeonMaps.
    {(127,) * 3: WALL, (195,) * 3: FREE, (208,) * 3: START},  # The same in grey, as MARVEL's.
]
_LARGEST_YAML = 2**16
_ROS_UNKNOWN = 205
_BITS_PER_SAMPLE = 258  # A TIFF's tag.

SizeCheck = Callable[[int, int], None]


class RosMap(NamedTuple):
    image: Path
    negate: bool
    free_up_to: float
    occupied_from: float
    raw: bool
    metres_per_pixel: float | None
    origin: Any


def read_kinds(content: bytes, check: SizeCheck, threshold: float | None) -> np.ndarray:
    """Read an image as uint8[H, W] of `FREE`, `WALL` and `START`."""
    pixels = _rgba(content, check)
    clear = pixels[..., 3] < 255
    if threshold is not None:
        dark = _grey(pixels) < threshold
        # Transparency is unknown ground, unless it is all that walls were drawn on.
        return np.where(clear, not (dark | clear).all(), dark).astype(np.uint8)
    codes = np.where(pixels[..., 3] == 0, 0, pixels.view("<u4")[..., 0])
    found = {code: _colour(code) for code in np.unique(codes).tolist()}
    for palette in _PALETTES:
        if set(found.values()) <= palette.keys():
            kinds = np.zeros(codes.shape, np.uint8)
            for code, colour in found.items():
                kinds[codes == code] = palette[colour]
            return kinds
    names = [str(colour or "transparent") for colour in found.values()]
    listing = ", ".join(names[:6]) + f" and {len(names) - 6} more" * (len(names) > 6)
    raise ValueError(
        f"the colours {listing} are neither black and white, nor a ROS map's, nor DungeonMaps'; "
        f"give {checks.argument('threshold')}, below which pixels are walls, "
        f"or {checks.argument('max_slope')} for heights"
    )


def is_ros(lines: list[str]) -> bool:
    """Whether a YAML is meant as a map. Many other kinds have an `image` too."""
    images = [line for line in lines[:200] if ROS_KEY.match(line)]
    pictured = any(re.search(r"(?i)\.(pgm|png|bmp)\b", line) for line in images if line[0] != " ")
    return pictured or (bool(images) and any("_thresh" in line for line in lines))


def read_ros(lines: list[str], path: Path) -> RosMap:
    import yaml

    if len(text := "\n".join(lines)) > _LARGEST_YAML:
        raise ValueError(f"a map's YAML may have {_LARGEST_YAML:,} characters at most")
    try:
        keys = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"the YAML is damaged ({' '.join(str(error).split())})") from None
    for name in "image", "occupied_thresh", "free_thresh":
        if not isinstance(keys, dict) or not isinstance(keys.get(name), str | int | float):
            raise ValueError(f"the YAML gives no {name}")
    free, occupied = (
        checks.number(name, reading.to_number(name, keys[name]), 0, 1)
        for name in ("free_thresh", "occupied_thresh")
    )

    def word(name: str, default: str, choices: tuple[str, ...]) -> str:
        value = keys.get(name, default)
        text = str(value).lower() if np.isscalar(value) else "?"
        return checks.choice(f"YAML {name}", text, choices)

    negate = word("negate", "0", ("0", "1", "false", "true"))
    mode = word("mode", "trinary", ("trinary", "scale", "raw"))
    metres = reading.to_number("resolution", keys.get("resolution"))
    metres = checks.optional(checks.number)("resolution", metres, 1e-9, 1e9)
    named = str(keys["image"])
    places = [path.parent / named, path.parent / PureWindowsPath(named).name]
    if not (images := [place for place in places if os.path.isfile(place)]):  # noqa: PTH113
        raise ValueError(f"its image {checks.brief(named)} is neither there nor beside the YAML")
    return RosMap(
        images[0],
        negate in ("1", "true"),
        free,
        occupied,
        mode == "raw",
        metres,
        keys.get("origin"),
    )


def ros_kinds(content: bytes, check: SizeCheck, ros: RosMap, threshold: float | None) -> np.ndarray:
    """Whatever is not known to be free is wall."""
    if threshold is None:
        return (ros_occupancy(content, check, ros) != 0).astype(np.uint8)
    pixels = _rgba(content, check)
    grey = _grey(pixels)
    light = 255 - grey if ros.negate else grey
    free = (grey < threshold) & (grey <= 100) if ros.raw else light >= threshold
    return (~free | (pixels[..., 3] < 255)).astype(np.uint8)


def ros_occupancy(content: bytes, check: SizeCheck, ros: RosMap) -> np.ndarray:
    """Read int8[H, W] in the image's order: 0 for free, 100 for occupied and -1 for unknown."""
    pixels = _rgba(content, check)
    grey = _grey(pixels)
    light = 255 - grey if ros.negate else grey
    occupancy = grey / 100 if ros.raw else 1 - light / 255
    # ROS 2's saver means grey 205 as unknown, although its free_thresh of 0.25 would free it.
    is_unknown = (grey > 100 if ros.raw else grey == _ROS_UNKNOWN) | (pixels[..., 3] < 255)
    cases = [is_unknown, occupancy >= ros.occupied_from, occupancy <= ros.free_up_to]
    return np.select(cases, [-1, 100, 0], -1).astype(np.int8)


@contextlib.contextmanager
def _opened(content: bytes, check: SizeCheck) -> Iterator[Any]:
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture: Any = Image.open(io.BytesIO(content))
        check(picture.height, picture.width)  # From the header, before any decoding.
        if picture.format == "TIFF" and max(picture.tag_v2.get(_BITS_PER_SAMPLE, [1])) > 8:
            raise ValueError(  # Pillow silently misreads some of these.
                "this TIFF holds numbers, not colours; for heights, "
                f"give {checks.argument('max_slope')}, and for a picture, save it as a PNG"
            )
        try:
            picture.load()
            ImageOps.exif_transpose(picture, in_place=True)
        except ValueError as error:
            raise OSError(error) from None
    except Image.DecompressionBombError:
        raise ValueError(f"the image is past the limit of {MAX_PIXELS:,} pixels") from None
    except (OSError, SyntaxError) as error:
        kind = "PNG" if content.startswith(b"\x89PNG") else "image"
        raise ValueError(f"the {kind} is damaged ({str(error).partition(' <')[0]})") from None
    with picture:
        yield picture


def _rgba(content: bytes, check: SizeCheck) -> np.ndarray:
    """Read an image's pixels as uint8[H, W, 4]."""
    from PIL import Image

    with _opened(content, check) as picture:
        if picture.mode == "F":
            raise ValueError(
                "the image holds numbers, not colours; "
                f"for heights, give {checks.argument('max_slope')}"
            )
        if picture.mode.startswith("I"):  # Pillow would clip 16 bits, not scale them.
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        return np.array(picture.convert("RGBA"))


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., :3].sum(-1, dtype=np.uint16) / 3


def _colour(code: int) -> tuple[int, ...] | None:
    *rgb, alpha = code.to_bytes(4, "little")
    return (*rgb, *[alpha] * (alpha < 255)) if alpha else None
