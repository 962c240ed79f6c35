"""Counting the cells of a packed map in square blocks."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels.bitmap import WORD, crop, pack_on_host, padding, union, unpack
from mars_jax.kernels.fusion import stored

_WORDS_WORTH_A_CROP = 128


def count_blocks(packed: jax.Array, block: int) -> jax.Array:
    """Count the cells set in each block of a square map of side n × block, as int32[n, n]."""
    side = len(packed)
    if block == 1:
        return unpack(packed, side).astype(jnp.int32)
    bands = pack_on_host(np.arange(side // block)[:, None] == np.arange(side) // block)
    per_row = sum(
        lax.population_count(packed[:, i, None] & bands[:, i]) for i in range(packed.shape[1])
    )
    return jnp.reshape(per_row, (-1, block, side // block)).sum(1, dtype=jnp.int32)


def count_around(
    maps: Sequence[jax.Array], position: jax.Array, blocks: int, block: int
) -> jax.Array:
    """The cells set in each block of a window centred on (x, y), as int32[maps, blocks, blocks].

    It takes one or two packed maps, and blocks of under 64 cells a side.
    """
    side = blocks * block
    height, words = maps[0].shape
    if block == 1 or height * words > _WORDS_WORTH_A_CROP:
        windows = (crop(packed, position - side // 2, (side, side)) for packed in maps)
        return jnp.stack([count_blocks(window, block) for window in windows])
    # No crop: count each row under each band of columns, and add rows by a product of matrices.
    x, y = position[:, None] - side // 2 + block * np.arange(blocks + 1, dtype=np.int32)
    before = ~padding(jnp.stack([jnp.ones_like(x), x], 1), (1, WORD * words))[:, 0]
    bands = before[1:] & ~before[:-1]
    # Both maps share that product, as two 12-bit digits of an exact float32.
    digits = range(0, 12 * len(maps), 12)
    per_row = sum(
        lax.population_count(packed[:, i] & bands[:, i, None]) << digit
        for packed, digit in zip(maps, digits, strict=True)
        for i in range(words)
    )
    rows = np.arange(height, dtype=np.int32)
    within = (rows >= y[:-1, None]) & (rows < y[1:, None])
    sums = jnp.dot(jnp.float32(within), jnp.float32(jnp.int32(per_row)).T, precision="highest")
    return jnp.stack([jnp.int32(sums) >> digit & 4095 for digit in digits])


def any_in_blocks(packed: jax.Array, block: int, width: int) -> jax.Array:
    """Whether each block, of up to 32 cells a side, has a cell set (bool[h, w])."""
    rows = stored(jnp.pad(packed, ((0, -len(packed) % block), (0, 0))))
    bands = stored(union(rows[row::block] for row in range(block)))
    count = -(-width // block)
    if WORD % block == 0:
        columns = np.uint32(2**block - 1) << np.arange(0, WORD, block, dtype=np.uint32)
        found = stored(bands.reshape(-1, 1) & columns != 0)
        return found.reshape(len(bands), -1)[:, :count]
    # A block may begin in one word and end in the next.
    word, bit = np.divmod(block * np.arange(count, dtype=np.uint32), np.uint32(WORD))
    columns = np.uint64(2**block - 1) << bit.astype(np.uint64)
    first = bands[:, word] & columns.astype(np.uint32)
    second = jnp.pad(bands, ((0, 0), (0, 1)))[:, word + 1] & np.uint32(columns >> np.uint64(WORD))
    return first | second != 0
