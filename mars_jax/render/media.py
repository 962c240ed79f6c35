"""Writing pictures to disk as films and contact sheets."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mars_jax.core.observations import COLORS, Cell
from mars_jax.host import checks, files

FILM_SUFFIXES = (".gif", ".mp4")

_CAPTION_PIXELS = 18
_GAP_PIXELS = 6


def save_film(path: files.StrPath, frames: Iterable[np.ndarray], fps: int = 12) -> None:
    """Write uint8[h, w, 3] frames to a `.gif` or an `.mp4`, atomically."""
    path = files.check_output(path, FILM_SUFFIXES)
    fps = checks.integer("fps", fps, 1, 50)
    frames = iter(frames)
    if (first := next(frames, None)) is None:
        raise ValueError("a film needs at least one frame")
    with files.replacing(path) as scratch:
        write = _write_gif if path.suffix.lower() == ".gif" else _write_mp4
        write(scratch, first, frames, fps)


def _write_gif(path: Path, first: np.ndarray, rest: Iterator[np.ndarray], fps: int) -> None:
    def timed(i: int, frame: np.ndarray) -> Image.Image:
        # A delay is whole hundredths of a second, so they vary to keep the mean rate.
        picture = Image.fromarray(frame)
        picture.info["duration"] = 10 * (round(100 * (i + 1) / fps) - round(100 * i / fps))
        return picture

    later = itertools.starmap(timed, enumerate(rest, 1))
    timed(0, first).save(path, save_all=True, append_images=later, loop=0)


def _write_mp4(path: Path, first: np.ndarray, rest: Iterator[np.ndarray], fps: int) -> None:
    import av

    to_even = [(0, side % 2) for side in first.shape[:2]]  # As H.264 requires.
    with av.open(str(path), "w") as container:
        height, width = (side + side % 2 for side in first.shape[:2])
        stream = container.add_stream("h264", fps, height=height, width=width, pix_fmt="yuv420p")
        for frame in itertools.chain([first], rest):
            padded = np.pad(frame, [*to_even, (0, 0)], "edge")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(padded, format="rgb24")))
        container.mux(stream.encode())


def contact_sheet(pictures: Sequence[np.ndarray], captions: Sequence[str]) -> np.ndarray:
    """Lay uint8[h, w, 3] pictures out in a near-square grid, each above its caption."""
    height, width = np.max([picture.shape[:2] for picture in pictures], axis=0).tolist()
    columns = math.ceil(math.sqrt(len(pictures)))
    across = width + _GAP_PIXELS
    down = height + _CAPTION_PIXELS + _GAP_PIXELS
    size = columns * across + _GAP_PIXELS, math.ceil(len(pictures) / columns) * down + _GAP_PIXELS
    sheet = Image.new("RGB", size, COLORS[Cell.OFF_MAP])
    pen = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(12)
    for i, (picture, caption) in enumerate(zip(pictures, captions, strict=True)):
        left = _GAP_PIXELS + i % columns * across
        top = _GAP_PIXELS + i // columns * down
        sheet.paste(Image.fromarray(picture), (left, top))
        pen.text((left, top + height + 2), caption, "white", font)
    return np.array(sheet)


def save_picture(path: files.StrPath, picture: np.ndarray) -> None:
    """Write uint8[h, w, 3] to a `.png`, atomically."""
    with files.replacing(files.check_output(path, [".png"])) as scratch:
        Image.fromarray(picture).save(scratch)
