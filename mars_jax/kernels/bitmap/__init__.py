"""Boolean maps packed 32 cells to a word. Only this folder knows the packing.

A packed map is uint32[height, words]. Bit `x % 32` of word `x // 32` holds column x, and the
bits past the last column are zero. `&`, `|` and `& ~` work on packed maps as on boolean ones.
"""

import functools
import itertools
import operator
from collections.abc import Iterable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels.fusion import stored

WORD = 32

Shape = tuple[int, int]
"""A shape is a height and then a width."""

Array = jax.Array | np.ndarray
"""An array on a device or on the host."""

# Up to here, testing every rectangle against every word is faster than a scatter.
_FEW_RECTANGLES = 128
_FAR = 2**20
# Up to here, a row is quicker to treat word by word.
_FEW_WORDS = 4
EMPTY = np.uint32(0)


def words(width: int) -> int:
    """Words in one row of a packed map."""
    return -(-width // WORD)


def locate(x: int) -> tuple[int, np.uint32]:
    """The word that holds column x, and the column's bit in it."""
    return x // WORD, np.uint32(1 << x % WORD)


def is_packed(array: jax.Array, shape: Shape) -> bool:
    return array.dtype == np.uint32 and array.shape == (shape[0], words(shape[1]))


def union(maps: Iterable[jax.Array]) -> jax.Array:
    """The cells set in any of the maps."""
    return functools.reduce(operator.or_, maps)


def pack_on_host(cells: np.ndarray) -> np.ndarray:
    """Pack bool[..., H, W] to uint32[..., H, words], with no device work."""
    padded = np.zeros((*cells.shape[:-1], words(cells.shape[-1]) * WORD), bool)
    padded[..., : cells.shape[-1]] = cells
    return np.packbits(padded, axis=-1, bitorder="little").view("<u4")


def pack(cells: jax.Array | np.ndarray) -> jax.Array:
    """Pack bool[..., H, W] to uint32[..., H, words]."""
    width = cells.shape[-1]
    if words(width) > _FEW_WORDS:
        beyond = [(0, 0)] * (cells.ndim - 1) + [(0, -width % WORD)]
        by_word = stored(jnp.pad(cells, beyond)).reshape(*cells.shape[:-1], words(width), WORD)
        return lax.reduce_or(jnp.uint32(by_word) << np.arange(WORD, dtype=np.uint32), (cells.ndim,))
    across = (cells.ndim - 1,)
    bits = jnp.where(cells, np.uint32(1) << np.arange(width, dtype=np.uint32) % WORD, EMPTY)
    strips = [lax.reduce_or(bits[..., x : x + WORD], across) for x in range(0, width, WORD)]
    return jnp.stack(strips, axis=-1)


def by_bits(table: np.ndarray, past_edge: int = 0) -> np.ndarray:
    """Lay out an [..., H, W] table as [..., 32, H × words], with a row for each bit of a word."""
    beyond = [(0, 0)] * (table.ndim - 1) + [(0, -table.shape[-1] % WORD)]
    padded = np.pad(table, beyond, constant_values=past_edge)
    return padded.reshape(*table.shape[:-2], -1, WORD).swapaxes(-1, -2)


def pack_bits(cells: jax.Array) -> jax.Array:
    """Pack cells that are laid out as `by_bits` has them, to raveled words."""
    return union(jnp.uint32(row) << bit for bit, row in enumerate(cells))


def unpack(packed: jax.Array | np.ndarray, width: int) -> jax.Array:
    """Unpack uint32[..., H, words] to bool[..., H, width]. NumPy input stays on the host."""
    if isinstance(packed, np.ndarray):
        octets = np.ascontiguousarray(packed, "<u4").view(np.uint8)
        return cast(jax.Array, np.unpackbits(octets, -1, width, "little").view(bool))
    bits = (packed[..., None] >> np.arange(WORD, dtype=np.uint32)) & 1
    return bits.reshape(*packed.shape[:-1], packed.shape[-1] * WORD)[..., :width] != 0


@jax.jit(static_argnames="width", inline=True)
def unpack_kinds(
    marked: jax.Array, double: jax.Array, position: jax.Array, width: int
) -> jax.Array:
    """Unpack to uint8[H, width]: 1 on `marked` cells, 2 on those also `double`, and 3 at (x, y)."""
    y, x = np.indices((len(marked), width), np.int32, sparse=True)

    def by_words(marked: jax.Array, double: jax.Array, position: jax.Array) -> jax.Array:
        one = single(position, (len(marked), width))
        shifts = np.arange(WORD, dtype=np.uint32)
        bits = marked & ~double | one, marked & double | one
        low, high = (cells[..., None] >> shifts & 1 for cells in bits)
        return (low + 2 * high).astype(jnp.uint8).reshape(len(marked), -1)[:, :width]

    def by_columns(marked: jax.Array, double: jax.Array, position: jax.Array) -> jax.Array:
        """Each column selects its word, since an accelerator would copy to reshape."""

        def bits(cells: jax.Array) -> jax.Array:
            word = cells[:, :1]
            for i in range(1, cells.shape[1]):
                word = jnp.where(x >= WORD * i, cells[:, i : i + 1], word)
            return word >> x.astype(np.uint32) % WORD & 1

        kinds = (bits(marked) << bits(double)).astype(jnp.uint8)
        return jnp.where((x == position[0]) & (y == position[1]), np.uint8(3), kinds)

    if marked.shape[1] > _FEW_WORDS:
        return by_words(marked, double, position)
    return lax.platform_dependent(marked, double, position, cpu=by_words, default=by_columns)


def count(packed: jax.Array) -> jax.Array:
    """Count the cells that are set in uint32[..., H, words], as int32[...]."""
    size = packed.shape[-2] * packed.shape[-1]
    per_word = lax.population_count(packed).astype(jnp.int32).reshape(*packed.shape[:-2], size)
    return per_word @ np.ones(size, np.int32)  # On a CPU, five times as fast as `sum`.


def get(packed: jax.Array, position: jax.Array) -> jax.Array:
    """Whether the cells at int32[..., 2] (x, y) are set. Off the map the answer is arbitrary."""
    x = position[..., 0]
    y = position[..., 1]
    return (_take(packed, y, x >> 5) >> (x & 31).astype(jnp.uint32)) & 1 != 0


def address(x: Any, y: Any, width: int) -> Any:
    """Find where cells lie in a packed map of this width, for `get_at`."""
    return y * (WORD * words(width)) + x


def get_at(packed: jax.Array, addresses: Array) -> jax.Array:
    """Whether the cells at some addresses are set. It is quicker than `get` for many."""
    word = _take(packed.ravel(), addresses >> 5)
    return (word >> (addresses & 31).astype(jnp.uint32)) & 1 != 0


def runs_at(packed: jax.Array, x: jax.Array, y: jax.Array, down: np.ndarray) -> jax.Array:
    """Read the 32 cells from each (x, y + down) on as one word. Off the map, none is set.

    Each x must lie within 32 columns of the map, and each y on it.
    """
    margin = int(abs(down).max())
    padded = stored(jnp.pad(packed, ((margin, margin), (1, 2))).ravel())
    across = packed.shape[1] + 3
    first, bits = stored(((y + margin) * across + (x >> 5) + 1, jnp.uint32(x & 31)))
    places = first + down * across
    return _take(padded, places) >> bits | _take(padded, places + 1) << WORD - bits


def bounds(packed: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Find the least and the greatest int32[2] (x, y) of the set cells. With none, they cross."""
    y, word = np.indices(packed.shape, np.int32, sparse=True)
    left = WORD * word + jnp.int32(lax.population_count(~packed & packed - 1))
    right = WORD * word + WORD - 1 - jnp.int32(lax.clz(packed))
    sides = tuple(jnp.where(packed != 0, side, _FAR) for side in (left, y, -right, -y))

    def least(some: tuple, others: tuple) -> tuple:
        return tuple(map(jnp.minimum, some, others))

    found = jnp.stack(lax.reduce(sides, (np.int32(_FAR),) * 4, least, (0, 1)))
    return found[:2], -found[2:]


def get_on_host(maps: Array, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Whether each of n packed maps has its cell (x, y) set, as bool[n]."""
    rows = np.asarray(maps).reshape(-1, *maps.shape[-2:])
    return rows[np.arange(len(rows)), y, x // WORD] >> np.uint32(x % WORD) & 1 != 0


def resized(packed: Array, shape: Shape) -> Array:
    """Cut a map, or extend it with empty cells, on the right and below.

    NumPy input stays on the host.
    """
    xp: Any = np if isinstance(packed, np.ndarray) else jnp
    kept = packed[..., : shape[0], : words(shape[1])]
    more = [(0, shape[0] - kept.shape[-2]), (0, words(shape[1]) - kept.shape[-1])]
    return xp.pad(kept, [(0, 0)] * (kept.ndim - 2) + more) & full_row(shape[1])


def crop(packed: jax.Array, corner: jax.Array, shape: Shape) -> jax.Array:
    """Cut out the window whose top left is at `corner` (x, y). Off the map it is empty."""
    rows = corner[1] + np.arange(shape[0], dtype=np.int32)
    on_map = rows.astype(jnp.uint32) < len(packed)
    left = corner[0]
    needed = words(shape[1]) + 1
    if needed < packed.shape[1] - 1:  # Of a wide map, read only the words under the window.
        first = jnp.clip(left >> 5, 0, packed.shape[1] - needed)
        strip = _take(packed, rows[:, None], first + np.arange(needed, dtype=np.int32))
        left = left - WORD * first
    else:
        strip = _take(packed, rows)
    window = _slide(strip, -left, shape[1])
    return jnp.where(on_map[:, None], window, EMPTY)


def paste(window: jax.Array, corner: jax.Array, shape: Shape) -> jax.Array:
    """An empty map with the window's top left at `corner` (x, y), cut off at the edges."""
    source = np.arange(shape[0], dtype=np.int32) - corner[1]
    matches = source == np.arange(len(window), dtype=np.int32)[:, None]
    # Selects, since XLA would repeat whatever made the window inside a gather.
    rows = lax.reduce_or(jnp.where(matches, window.T[..., None], EMPTY), (1,))
    return _slide(rows.T, corner[0], shape[1])


def place(window: jax.Array, corner: jax.Array, shape: Shape) -> jax.Array:
    """Do as `paste` for a tall window, whose rows are quicker to look up than to select."""
    source = np.arange(shape[0], dtype=np.int32) - corner[1]
    rows = stored(_take(stored(_slide(window, corner[0], shape[1])), source))
    return jnp.where((source.astype(jnp.uint32) < len(window))[:, None], rows, EMPTY)


def grow(packed: jax.Array) -> jax.Array:
    """Add each cell's four neighbours. The result may spill one column past the map."""
    return packed | union(shifted(packed, *step) for step in ((0, -1), (0, 1), (-1, 0), (1, 0)))


def across_edges(packed: jax.Array, width: int) -> jax.Array:
    """The cells that face set ones from the opposite edge, as they do on a torus."""
    y, word = np.indices(packed.shape, sparse=True)
    last_word, last_bit = divmod(width - 1, WORD)
    return union(
        [
            jnp.where(y == 0, packed[-1:], EMPTY),
            jnp.where(y == len(packed) - 1, packed[:1], EMPTY),
            jnp.where(word == 0, packed[:, -1:] >> last_bit & 1, EMPTY),
            jnp.where(word == last_word, (packed[:, :1] & 1) << last_bit, EMPTY),
        ]
    )


def grow_flat(words: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Do as `grow` for raveled maps of this shape, whose loops are long enough to vectorise."""
    y, word = np.indices(shape)[-2:].reshape(2, -1)
    rows, across = shape[-2:]

    padded = jnp.pad(words, across)

    def moved(by: int, arrives: np.ndarray) -> jax.Array:
        return padded[across - by :][: len(words)] & np.where(arrives, ~EMPTY, EMPTY)

    grown = words | words << 1 | words >> 1 | moved(across, y > 0) | moved(-across, y < rows - 1)
    if across == 1:
        return grown
    return grown | moved(1, word > 0) >> 31 | moved(-1, word < across - 1) << 31


def shifted(packed: jax.Array, dx: int, dy: int) -> jax.Array:
    """Move every cell by one at most along each axis. It may spill one column past the map."""

    def rolled(array: jax.Array, by: int, axis: int) -> jax.Array:
        widths = [(by, -by, 0) if i == array.ndim + axis else (0, 0, 0) for i in range(array.ndim)]
        return lax.pad(array, EMPTY, widths)

    if dx:
        carries = rolled(packed, dx, -1) if packed.shape[-1] > 1 else EMPTY
        packed = packed << 1 | carries >> 31 if dx > 0 else packed >> 1 | carries << 31
    return rolled(packed, dy, -2) if dy else packed


def rectangles(boxes: jax.Array, longest: int, shape: Shape) -> jax.Array:
    """Paint int32[4, n] (x, y, height, width) rectangles, cut off at the right and bottom.

    No side may be longer than `longest`.
    """
    x, y, tall, wide = boxes
    height, width = shape
    many = len(x) > _FEW_RECTANGLES and height * words(width) > 4 * min(longest, 4) ** 2
    if many and len(x) * longest**2 > 4 * height * width:
        # Mark the corners and sum along both axes: the cost is n + area, whatever their sizes.
        corners = jnp.concatenate([y, y + tall] * 2), jnp.concatenate([x, x + wide, x + wide, x])
        signs = np.repeat(np.array([1, 1, -1, -1], np.int32), len(x))
        marks = jnp.zeros(shape, jnp.int32).at[corners].add(signs, mode="drop")
        return pack(marks.cumsum(0, dtype=jnp.int32).cumsum(1, dtype=jnp.int32) > 0)
    if many:
        # Stamping each one is quicker still if they are small. The test below costs n × area.
        span = np.arange(longest, dtype=np.int32)
        stamps = (span[:, None] < tall[:, None, None]) & (span < wide[:, None, None])
        canvas = jnp.zeros((height + longest, width + longest), jnp.uint8)
        at_corners = lax.ScatterDimensionNumbers((1, 2), (), (1, 0))
        canvas = lax.scatter_max(canvas, boxes[:2].T, stamps.astype(jnp.uint8), at_corners)
        return pack(canvas[:height, :width] != 0)

    return _paint_few(boxes, (height, width))


@jax.jit(static_argnums=1)
def _paint_few(boxes: jax.Array, shape: Shape) -> jax.Array:
    """Test every rectangle against every word."""
    grid = shape[0], words(shape[1])

    def painted(box: jax.Array, rows: np.ndarray, word: np.ndarray) -> jax.Array:
        x, y, tall, wide = box
        columns = _below(x + wide - WORD * word) & ~_below(x - WORD * word)
        return jnp.where((rows - y).astype(jnp.uint32) < tall.astype(jnp.uint32), columns, EMPTY)

    def in_turn() -> jax.Array:
        """Paint the rectangles one by one.

        A CPU is slow to reduce, and gains by sharing the tests of rows and of words.
        """
        word, rows = np.indices(grid[::-1], np.int32, sparse=True)
        blank = jnp.zeros_like(boxes, jnp.uint32, grid[::-1])
        return lax.scan(
            lambda cells, box: (cells | painted(box, rows, word), None), blank, boxes.T, unroll=10
        )[0].T

    def at_once() -> jax.Array:
        rows, word = np.indices(grid, np.int32).reshape(2, -1, 1)
        return lax.reduce_or(painted(boxes, rows, word), (1,)).reshape(grid)

    return full_row(shape[1]) & lax.platform_dependent(cpu=in_turn, default=at_once)


def padding(size: Array, shape: Shape) -> Array:
    """Pack the cells of a map of this shape that lie past int32[..., 2] heights and widths."""
    xp: Any = np if isinstance(size, np.ndarray) else jnp
    height = size[..., 0, None, None]
    width = size[..., 1, None, None]
    rows = np.arange(shape[0], dtype=np.int32)[:, None]
    inside = width - WORD * np.arange(words(shape[1]), dtype=np.int32)
    past = xp.where(inside < WORD, ~EMPTY << xp.clip(inside, 0, WORD - 1).astype(np.uint32), EMPTY)
    return xp.where(rows < height, past, ~EMPTY) & full_row(shape[1])


def complement(packed: jax.Array, width: int) -> jax.Array:
    """The cells of the map that are not set."""
    return ~packed & full_row(width)


def single(position: jax.Array, shape: Shape) -> jax.Array:
    """The cell at (x, y) alone, packed."""
    columns = position[0] - WORD * np.arange(words(shape[1]), dtype=np.int32)
    row = np.arange(shape[0], dtype=np.int32)[:, None] == position[1]
    return jnp.where(row, np.uint32(1) << columns.astype(jnp.uint32), EMPTY)


def of_cells(places: jax.Array, is_set: jax.Array, shape: Shape) -> jax.Array:
    """Pack those of some int32[n, 2] (x, y) that bool[n] `is_set`. They must be distinct."""
    x, y = places.T
    bits = jnp.uint32(is_set) << jnp.uint32(x % WORD)
    return jnp.zeros((shape[0], words(shape[1])), jnp.uint32).at[y, x // WORD].add(bits)


def with_cells(packed: jax.Array, places: jax.Array) -> jax.Array:
    """Set a few int32[n, 2] cells."""
    for x, y in places:
        word = y, x >> 5
        packed = packed.at[word].set(packed[word] | np.uint32(1) << jnp.uint32(x & 31))
    return packed


def only_cell(packed: jax.Array) -> jax.Array:
    """Find the int32[2] (x, y) of the one cell that is set."""
    y, word = np.indices(packed.shape, np.int32).reshape(2, -1)
    flat = packed.reshape(-1)
    x = WORD * word + lax.population_count(flat - 1).astype(jnp.int32)
    return jnp.where(flat != 0, jnp.stack([x, y]), 0) @ np.ones(len(flat), np.int32)


def nth_cell(packed: jax.Array, rank: jax.Array) -> jax.Array:
    """Find the int32[2] (x, y) of the set cell with `rank` others before it in reading order."""
    totals = count(packed[:, None]).cumsum(dtype=jnp.int32)
    y = (totals <= rank).sum(dtype=jnp.int32)
    row = _take(packed, y)
    rank = rank - _take(totals, y) + count(row[None])
    word, rank = _holding(jnp.int32(lax.population_count(row)), rank)
    up_to = lax.population_count(_take(row, word) << np.arange(WORD, dtype=np.uint32))
    return jnp.stack([WORD * word + (jnp.int32(up_to) <= rank).sum(dtype=jnp.int32), y])


def _holding(counts: jax.Array, rank: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Find which of a few int32[n] counts holds the cell of this rank, and its rank there."""
    is_before = [total <= rank for total in itertools.accumulate(counts)]
    return sum(map(jnp.int32, is_before)), rank - sum(map(operator.mul, is_before, counts))


def full_row(width: int) -> np.ndarray:
    """A row of uint32[words] with every column of the map set."""
    return pack_on_host(np.ones((1, width), bool))[0]


def _take(packed: jax.Array, *index: Array) -> jax.Array:
    return jnp.asarray(packed).at[index].get(mode="clip", wrap_negative_indices=False)


def _slide(packed: jax.Array, columns: jax.Array, width: int) -> jax.Array:
    """Move every row to the right by `columns`, into a map of this width."""
    if packed.shape[1] > _FEW_WORDS:  # Each word of the result comes from two, wherever they lie.
        sources = np.arange(-1, words(width), dtype=np.int32) - (columns >> 5)
        inside = sources.astype(jnp.uint32) < packed.shape[1]
        both = jnp.where(inside, jnp.take(packed, sources, 1, mode="clip"), EMPTY)
        bits = columns & 31
        return (_shift(both[:, 1:], bits) | _shift(both[:, :-1], bits - WORD)) & full_row(width)
    offsets = columns - WORD * np.arange(words(width), dtype=np.int32)
    parts = (_shift(packed[:, i, None], offsets + WORD * i) for i in range(packed.shape[1]))
    return union(parts) & full_row(width)


def _shift(word: jax.Array, columns: jax.Array) -> jax.Array:
    # XLA shifts by 32 or more to zero, and that is what a negative amount becomes as unsigned.
    return word << columns.astype(jnp.uint32) | word >> (-columns).astype(jnp.uint32)


def _below(column: jax.Array) -> jax.Array:
    return ~(~EMPTY << jnp.maximum(column, 0).astype(jnp.uint32))
