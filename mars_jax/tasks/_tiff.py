"""What Pillow gets wrong about a TIFF. It says nothing of these itself."""

import re
from typing import Any

import numpy as np

NO_DATA = 42113
_KIND_OF_PAGE, _BITS, _COMPRESSION, _PHOTOMETRIC, _ORIENTATION = 254, 258, 259, 262, 274
_STRIP_BYTES, _PLANES, _TILE_BYTES, _NUMBER_FORMAT, _GDAL_METADATA = 279, 284, 325, 339, 42112


def garbles(picture: Any) -> bool:
    """Whether it would decode other numbers than were stored."""
    tags = picture.tag_v2
    bits, big_endian = tags.get(_BITS, (1,))[0], tags.prefix == b"MM"
    if 0 in tags.get(_TILE_BYTES, tags.get(_STRIP_BYTES, ())):
        return True
    if tags.get(_COMPRESSION, 1) != 1:
        return big_endian and picture.mode in ("I", "F")
    return tags.get(_PLANES) == 2 and (bits == 16 or (bits > 16 and big_endian))


def misreads_heights(picture: Any) -> bool:
    """Whether there is also a scale, a unit, a mask or a sign that it would ignore."""
    tags = picture.tag_v2
    metadata = str(tags.get(_GDAL_METADATA, ""))
    bits, signed = tags.get(_BITS, (1,))[0], tags.get(_NUMBER_FORMAT, (1,))[0] == 2
    if (
        garbles(picture)
        or bits < 8
        or tags.get(_ORIENTATION, 1) != 1
        or (tags.get(_PHOTOMETRIC) == 0 and NO_DATA in tags)
        or re.search(r'role="scale">(?!1<)|role="unittype">(?!(m|met(er|re)s?)<)', metadata, re.I)
    ):
        return True
    stored = np.asarray(picture)
    if bits == 8 and signed and stored.max() > 127:
        return True
    if picture.mode == "I" and not signed and stored.min() < 0:
        return True
    for page in range(picture.n_frames):
        picture.seek(page)
        if picture.tag_v2.get(_KIND_OF_PAGE, 0) & 4:
            return True
    return False
