"""A hash that tells maps apart, the same on the host and on a device, with or without padding."""

from typing import Any

import numpy as np

from mars_jax.host import pytree
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Array, Shape


def of(obstacles: Array, size: Array, shape: Shape) -> Any:
    """Give uint32[..., 3] of height, width and hash, for packed obstacles of int32[..., 2] size."""
    xp = pytree.array_module((obstacles, size))
    words = obstacles & ~bitmap.padding(size, shape)
    y, x = np.indices(words.shape[-2:], np.uint32)
    hashes = xp.where(words == 0, np.uint32(0), _mixed(_mixed(words) + y * 64 + x))
    total = hashes.sum((-2, -1), dtype=np.uint32)
    return xp.concatenate([size.astype(np.uint32), total[..., None]], -1)


def as_text(fingerprint: Any) -> str:
    height, width, hashed = fingerprint.tolist()
    return f"{height}x{width}:{hashed:08x}"


def _mixed(words: Any) -> Any:
    for shift, factor in (16, 0x7FEB352D), (15, 0x846CA68B):
        words = (words ^ words >> shift) * np.uint32(factor)
    return words ^ words >> 16
