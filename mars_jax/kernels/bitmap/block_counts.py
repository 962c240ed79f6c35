"""Operations on packed maps that only agents need."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels.bitmap import EMPTY, WORD, crop, pack_on_host, padding, unpack

_WORDS_WORTH_A_CROP = 128


def count_blocks(packed: jax.Array, block: int) -> jax.Array:
    """A square map of side n × block -> int32[n, n], the cells set in each block."""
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
    """int32[maps, blocks, blocks]: the cells set in each block of a window centred on (x, y).

    It takes one or two packed maps, and blocks of under 64 cells a side.
    """
    side, (height, words) = blocks * block, maps[0].shape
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


def only_cell(packed: jax.Array) -> jax.Array:
    """int32[2], the (x, y) of the one cell that is set."""
    y, word = np.indices(packed.shape, np.int32).reshape(2, -1)
    flat = packed.reshape(-1)
    x = WORD * word + lax.population_count(flat - 1).astype(jnp.int32)
    return jnp.where(flat != 0, jnp.stack([x, y]), 0) @ np.ones(len(flat), np.int32)


def grow_flat(words: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """`bitmap.grow` for raveled maps of this shape, whose loops are long enough to vectorise."""
    y, word = np.indices(shape)[-2:].reshape(2, -1)
    rows, across = shape[-2:]

    padded = jnp.pad(words, across)

    def moved(by: int, arrives: np.ndarray) -> jax.Array:
        return padded[across - by :][: len(words)] & np.where(arrives, ~EMPTY, EMPTY)

    grown = words | words << 1 | words >> 1 | moved(across, y > 0) | moved(-across, y < rows - 1)
    if across == 1:
        return grown
    return grown | moved(1, word > 0) >> 31 | moved(-1, word < across - 1) << 31
