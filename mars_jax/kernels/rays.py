"""Sweeping rays over obstacles, to find the cells in sight from a position.

Each ray is one bit of a word, and each cell of the window round the rover has a constant mask
of the rays through it. Manhattan distance grows along every ray, so a cell is in sight if one
of its rays met no obstacle on a nearer ring. That needs no scatter and no walk along the rays.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import EMPTY

_SAMPLES_PER_CELL = 15
RAYS_PER_WORD = 32
_LONGEST_BY_RINGS = 10
_FEWEST_BY_RINGS = 16


class Rays(Protocol):
    """A sensor with `rays` evenly spaced rays, each `reach` cells long. It must be hashable."""

    @property
    def reach(self) -> int: ...

    @property
    def rays(self) -> int: ...

    def __hash__(self) -> int: ...


def sweep(lidar: Rays, window: jax.Array, cast: jax.Array | None = None) -> jax.Array:
    """Find the packed cells in sight, among the packed obstacles of the (2 reach + 1)² window.

    Only the rays in uint32[ray words] `cast` are used, or all if that is None.
    """
    # The barriers keep XLA from repeating the sweep inside each of its consumers.
    return lax.optimization_barrier(_sweeper(lidar)(*lax.optimization_barrier((window, cast))))


@functools.lru_cache(maxsize=64)
def _sweeper(lidar: Rays) -> Callable[[jax.Array, jax.Array | None], jax.Array]:
    """The tables for one window or a few, and the rings for a batch, if they fit one word."""
    by_table = functools.partial(sweep_by_table, lidar)
    if lidar.reach > _LONGEST_BY_RINGS or lidar.rays > RAYS_PER_WORD:
        return by_table
    either = jax.custom_batching.custom_vmap(by_table)

    @either.def_vmap
    def in_batch(
        size: int, batched: list, windows: jax.Array, cast: jax.Array | None
    ) -> tuple[jax.Array, bool]:
        if not any(batched):
            return by_table(windows, cast), False
        by_tables = jax.vmap(by_table, [0 if has_axis else None for has_axis in batched])
        if size < _FEWEST_BY_RINGS or not batched[0]:
            return by_tables(windows, cast), True
        by_rings = functools.partial(_sweep_by_rings, lidar)
        # Unrolled, the rings' tables become constants, and a GPU makes one kernel of them all.
        unrolled = functools.partial(by_rings, unroll=True)
        seen = lax.platform_dependent(windows, cast, cpu=by_rings, tpu=by_tables, default=unrolled)
        return seen, True

    return either


@functools.lru_cache(maxsize=64)
def ray_masks(lidar: Rays) -> np.ndarray:
    """The rays through each cell of the window, as uint32[ray words, side, side]."""
    side = 2 * lidar.reach + 1
    masks = np.zeros((math.ceil(lidar.rays / RAYS_PER_WORD), side, side), np.uint32)
    distances = np.arange(_SAMPLES_PER_CELL * lidar.reach + 1) / _SAMPLES_PER_CELL
    for ray in range(lidar.rays):
        angle = 2 * math.pi * ray / lidar.rays
        x = np.rint(distances * math.cos(angle)).astype(int) + lidar.reach
        y = np.rint(distances * math.sin(angle)).astype(int) + lidar.reach
        masks[ray // RAYS_PER_WORD, y, x] |= np.uint32(1 << ray % RAYS_PER_WORD)
    return masks


def ray_cells(lidar: Rays) -> list[tuple[int, int, int]]:
    """List the (ring, y, x) of each window cell that a ray passes through, nearest ring first."""
    cells = np.argwhere(ray_masks(lidar).any(0)).tolist()
    return sorted((abs(y - lidar.reach) + abs(x - lidar.reach), y, x) for y, x in cells)


class _Arc(NamedTuple):
    """The cells on one side of the rover and in one word: at most one per ring and row.

    Attributes:
        columns: uint32[rings, side], the cell's bit in its row, or 0 for no cell.
        rays: uint32[ray words, rings, side], the rays through the cell.
    """

    word: int
    columns: np.ndarray
    rays: np.ndarray


def _arcs(lidar: Rays) -> list[_Arc]:
    masks = ray_masks(lidar)
    cells = ray_cells(lidar)
    table = (cells[-1][0] + 1, masks.shape[1])
    arcs: dict[tuple[int, bool], _Arc] = {}
    for ring, y, x in cells:
        word, column = bitmap.locate(x)
        if (place := (word, x > lidar.reach)) not in arcs:
            rays = np.zeros((len(masks), *table), np.uint32)
            arcs[place] = _Arc(word, np.zeros(table, np.uint32), rays)
        arcs[place].columns[ring, y] = column
        arcs[place].rays[:, ring, y] = masks[:, y, x]
    return list(arcs.values())


def sweep_by_table(lidar: Rays, window: jax.Array, cast: jax.Array | None = None) -> jax.Array:
    """Sweep all rings at once, in a dozen array operations whatever the sensor."""
    arcs = _arcs(lidar)
    hits = (jnp.where(window[:, arc.word] & arc.columns != 0, arc.rays, EMPTY) for arc in arcs)
    stopped = lax.reduce_or(bitmap.union(hits), (2,))  # [ray words, rings]
    rings = np.arange(stopped.shape[1])
    shadows = jnp.where(rings[:, None] < rings, stopped[..., None], EMPTY)
    alive = ~lax.reduce_or(shadows, (1,))[..., None]
    if cast is not None:
        alive &= cast[:, None, None]
    seen = [jnp.zeros(arcs[0].rays.shape, jnp.uint32)] * window.shape[1]
    for arc in arcs:
        seen[arc.word] |= jnp.where(alive & arc.rays != 0, arc.columns, EMPTY)
    return jnp.stack([lax.reduce_or(word, (0, 1)) for word in seen], axis=1)


def _sweep_by_rings(
    lidar: Rays, windows: jax.Array, cast: jax.Array | None = None, unroll: bool = False
) -> jax.Array:
    """Sweep a batch of windows a ring at a time, which gives uint32[B, side, 1].

    The episodes go on the last axis, so that all operations are vectors'.
    """
    rows = lax.optimization_barrier(windows[..., 0].T)
    tables = np.array([(arc.columns, arc.rays[0]) for arc in _arcs(lidar)]).transpose(2, 0, 1, 3)

    def ring(carry: tuple[jax.Array, jax.Array], arcs: Any) -> tuple:
        alive, seen = carry
        hits = (
            jnp.where(rows & columns[:, None] != 0, rays[:, None], EMPTY) for columns, rays in arcs
        )
        stopped = bitmap.union(bitmap.union(hits))
        for columns, rays in arcs:
            seen |= jnp.where(alive & rays[:, None] != 0, columns[:, None], EMPTY)
        return (alive & ~stopped, seen), None

    every_ray = ~(rows[0] ^ rows[0])
    first = every_ray if cast is None else every_ray & cast[..., 0], rows ^ rows
    return lax.scan(ring, first, tables, unroll=unroll)[0][1].T[..., None]


def seen_from_any(lidar: Rays, obstacles: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Find the bool[H, W] cells in sight from any of the bool[H, W] positions, on the host."""
    height, width = obstacles.shape
    free = np.pad(~obstacles, lidar.reach)
    seen = np.zeros_like(free)
    for path in ray_paths(lidar).swapaxes(0, 1) + lidar.reach:
        alive = positions.copy()  # The positions from which this ray has met no obstacle yet.
        for x, y in path.tolist():
            seen[y : y + height, x : x + width] |= alive
            alive &= free[y : y + height, x : x + width]
    return seen[lidar.reach : -lidar.reach, lidar.reach : -lidar.reach]


@functools.lru_cache(maxsize=64)
def ray_paths(lidar: Rays) -> np.ndarray:
    """Each ray's (x, y) offsets in order, as int32[cells, rays, 2].

    A short one repeats its last.
    """
    masks = ray_masks(lidar)
    cells = ray_cells(lidar)
    paths = []
    for word, bit in (divmod(ray, RAYS_PER_WORD) for ray in range(lidar.rays)):
        paths.append([(x, y) for _, y, x in cells if masks[word, y, x] >> bit & 1])
    longest = max(map(len, paths))
    padded = [path + path[-1:] * (longest - len(path)) for path in paths]
    return np.array(padded, np.int32).swapaxes(0, 1) - lidar.reach
