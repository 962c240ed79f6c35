"""A file's content tells which reader it needs."""

import io
import tokenize
from pathlib import Path

import numpy as np

from mars_jax.host import checks, reading
from mars_jax.maps import images, rasters, text_grids
from mars_jax.maps.extent import MAX_PIXELS, Extent
from mars_jax.maps.slopes import Heights, without_value

MAX_MAP_BYTES = 64 * 2**20
MAX_IMAGE_BYTES = 512 * 2**20
_NETPBM = (".pgm", ".pbm", ".ppm", ".pnm")
_BINARY = (".png", *_NETPBM, ".bmp", ".gif", ".jpg", ".jpeg", ".tif", ".tiff", ".npy")
_YAML = (".yaml", ".yml")
SUFFIXES = (".txt", ".map", ".csv", ".tsv", *_YAML, *_BINARY)
_HEAD_BYTES = 2**14


def read_kinds(
    path: Path, extent: Extent, threshold: float | None, labels: str | None
) -> tuple[np.ndarray, float | None]:
    """Read a whole file as uint8[H, W] of `FREE`, `WALL` and `START`, with any size of a pixel."""
    if rasters.driver_of(_head(path)) not in (None, "GTiff"):
        raise ValueError(f"this is an elevation model; give {checks.argument('max_slope')}")
    content = _read(path)
    if images.SIGNATURES.match(content):
        return images.read_kinds(content, extent.check, threshold), None
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        walls = _walls_of_array(_array(content, extent), threshold)
        return walls.astype(np.uint8), None
    lines = reading.lines_of(content, path)
    if any(map(images.ROS_KEY.match, lines[:200])):
        ros = images.read_ros(lines, path)
        kinds = images.ros_kinds(_read(ros.image), extent.check, ros, threshold)
        return kinds, ros.metres_per_pixel
    if threshold is not None:
        checks.refuse_unused("threshold", "the file is text")
    return text_grids.read_kinds(lines, extent, labels), None


def read_occupancy(path: Path) -> tuple[np.ndarray, images.RosMap]:
    """Read a ROS map's YAML, and return its `images.ros_occupancy` and what the YAML says."""
    ros = images.read_ros(reading.lines_of(_read(path), path), path)
    return images.ros_occupancy(_read(ros.image), _check_pixels, ros), ros


def _check_pixels(height: int, width: int) -> None:
    checks.integer("the image's pixels", height * width, 1, MAX_PIXELS)


def read_heights(path: Path, extent: Extent, no_data: float | None, labels: str | None) -> Heights:
    """The heights in the extent's window."""
    if rasters.driver_of(head := _head(path), images=True):
        return rasters.read(path, head, extent, no_data)
    if path.suffix.lower() == ".img":
        label = path.with_suffix(".LBL" if path.suffix.isupper() else ".lbl")
        raise ValueError(
            f"this image has no label inside it; give its label, {label.name}, instead"
        )
    content = _read(path)
    if images.SIGNATURES.match(content):
        raise ValueError("heights in an image must be a grey PNG, PGM, JPEG or TIFF")
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        stored = _array(content, extent)
    else:
        stored = text_grids.read_heights(reading.lines_of(content, path), extent, labels)
    return Heights(extent.cut(without_value(stored, no_data)))


def not_maps(path: Path) -> list[Path]:
    """What a folder skips on this file's account: the data that it names, or itself."""
    if path.suffix.lower() == ".lbl":
        return [path.with_suffix(suffix) for suffix in (".img", ".IMG", ".cub")]
    if path.suffix.lower() not in _YAML:
        return []
    lines = reading.lines_of(_read(path), path)
    with reading.blaming(path):
        return [images.read_ros(lines, path).image if images.is_ros(lines) else path]


def _head(path: Path) -> bytes:
    """Read a file's first bytes, but nothing of a pipe, which can be read only once."""
    if not path.is_file():
        return b""
    with reading.opened(path) as file:
        return file.read(_HEAD_BYTES)


def _read(path: Path) -> bytes:
    is_binary = path.suffix.lower() in _BINARY
    return reading.read_bytes(path, MAX_IMAGE_BYTES if is_binary else MAX_MAP_BYTES)


def _array(content: bytes, extent: Extent) -> np.ndarray:
    stream = io.BytesIO(content)
    formats = np.lib.format
    try:
        old = formats.read_magic(stream) == (1, 0)
        read_header = formats.read_array_header_1_0 if old else formats.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise ValueError(f"the array's header is damaged ({checks.brief(str(error))})") from None
    if len(shape) != 2 or dtype.kind not in "biuf":
        raise ValueError(f"a map is a 2-D array of numbers, not {dtype}{list(shape)}")
    extent.check(*shape)
    return np.load(io.BytesIO(content), allow_pickle=False)


def _walls_of_array(values: np.ndarray, threshold: float | None) -> np.ndarray:
    """Read an array that holds 0 and 1, or greys, or a ROS occupancy grid with -1 for unknown."""
    plain = np.isin(values, (-1, 0, 100)).all() and values.any()
    graded = np.isin(values, np.arange(-1, 101)).all() and (values == -1).any()
    if threshold is not None:
        return (values < 0) | (values >= threshold) if plain or graded else ~(values >= threshold)
    if plain or np.isin(values, (0, 1)).all():
        return values != 0
    meaning = "from which an occupancy is a wall" if graded else "below which a value is a wall"
    raise ValueError(
        f"the array holds more than 0 and 1; give {checks.argument('threshold')}, {meaning}, "
        f"or {checks.argument('max_slope')} for heights"
    )
