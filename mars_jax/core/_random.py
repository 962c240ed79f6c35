"""JAX's default generator, written out. On a CPU JAX rolls it into a loop, which cannot fuse."""

from typing import Any

import numpy as np

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def threefry(key_data: Any, high: Any, low: Any) -> tuple[Any, Any]:
    """A uint32[2] key and the two halves of some counters -> two random words for each.

    With NumPy arrays it stays on the host. With `high` zero, the words are `fold_in`'s key.
    """
    keys = key_data[0], key_data[1], key_data[0] ^ key_data[1] ^ np.uint32(0x1BD11BDA)
    x, y = keys[0] + high.astype(np.uint32), keys[1] + low.astype(np.uint32)
    for turn in range(1, 6):
        for bits in _ROTATIONS[(turn - 1) % 2]:
            x = x + y
            y = (y << bits | y >> 32 - bits) ^ x
        x, y = x + keys[turn % 3], y + keys[(turn + 1) % 3] + np.uint32(turn)
    return x, y
