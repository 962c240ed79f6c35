"""Updating a roadmap on tiles a patch at a time, so that the map's area costs nothing.

A patch is a box of revealed cells. All that it can change lies in windows of fixed sizes round it.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.host import pytree
from mars_jax.kernels import bitmap, grid_search
from mars_jax.kernels.bitmap import Shape
from mars_jax.kernels.bitmap.windows import Window
from mars_jax.kernels.fusion import stored
from mars_jax.mapping.blocks import count_removed
from mars_jax.mapping.bounds import Bounds
from mars_jax.mapping.layouts import Nodes, Tiles
from mars_jax.mapping.roadmap import Roadmap, Stale
from mars_jax.mapping.scanned import Scanned

# In offices, about nine scans in ten reveal cells that span no more than so many ranges.
_SIDE_IN_RANGES = 1.25


class _Patch(NamedTuple):
    """A box, and the most cells that it may have a side."""

    box: Bounds
    side: int


def update(
    layout: Tiles,
    before: Roadmap,
    scanned: Scanned,
    trail: jax.Array,
    revealed: Bounds,
    side: int | None,
) -> tuple[Roadmap, jax.Array]:
    """Do as `surveying.update`. Each box is cut into as few patches as cover it."""
    side = side or math.ceil(_SIDE_IN_RANGES * layout.reach)
    across, down = stored(_whole(revealed.high - revealed.low + side, side)).T
    ends = jnp.cumsum(across * down, dtype=jnp.int32)

    def update_next(number: jax.Array, carry: tuple) -> tuple:
        roadmap, removed = carry
        box = (ends <= number).sum()
        patch = _patch_of(pytree.take(revealed, box), ends[box] - 1 - number, across[box], side)
        roadmap = _with_graph(layout, roadmap, scanned, trail, patch)
        roadmap, now_removed = _with_blocks(layout, roadmap, scanned, patch)
        return _with_utility(layout, roadmap, patch), removed + now_removed

    return lax.fori_loop(0, ends[-1], update_next, (before, 0 * ends[-1]))


def _patch_of(box: Bounds, number: jax.Array, across: jax.Array, side: int) -> _Patch:
    """Cut a patch out of a box that is so many patches across."""
    row = _whole(number, across)
    corner = box.low + side * jnp.stack([number - row * across, row])
    low, high = stored(jnp.stack([corner, jnp.minimum(corner + side - 1, box.high)]))
    return _Patch(Bounds(low, high), side)


def _margin(layout: Tiles) -> int:
    """How far from a patch a cell may matter to the nodes and the moves that it changes."""
    beyond_nodes = max(2 * layout.span * layout.spacing, layout.placer.influence)
    return layout.influence + beyond_nodes + 2 * layout.spacing + math.ceil(layout.radius)


def _with_graph(
    layout: Tiles, roadmap: Roadmap, scanned: Scanned, trail: jax.Array, patch: _Patch
) -> Roadmap:
    """Bring the nodes and the moves near a patch up to date."""
    half = patch.side // 2
    window, free = scanned.free_around(patch.box.low + half, half + _margin(layout))
    passable = stored(layout.passable(free))
    roadmap, changed = _with_nodes(layout, roadmap, patch, window, passable, trail)
    stale = _near_tiles(layout, roadmap, patch, changed)
    return roadmap.with_moves(layout, stale, passable, window.corner)


def _with_nodes(
    layout: Tiles,
    roadmap: Roadmap,
    patch: _Patch,
    window: Window,
    passable: jax.Array,
    trail: jax.Array,
) -> tuple[Roadmap, Bounds]:
    """Place the nodes near a patch anew, on a window's passable cells.

    Returns:
        The roadmap, and a box round the nodes that have changed and the cells that have opened.
    """
    first, tiles = _squares_round(layout, patch, layout.influence - layout.spacing, layout.spacing)
    corner = first * layout.spacing - window.corner
    in_window, is_known = stored(layout.placer.choose(passable, corner, tiles))
    places = in_window + window.corner
    on_map = bitmap.full_row(window.shape[1])
    near_trail = grid_search.spread(window.cut(trail), on_map, layout.slack)

    numbers = stored(layout.numbers(first, tiles))
    old = roadmap.nodes
    has_changed = (is_known != old.known[numbers]) | (places != old.places[numbers]).any(1)
    changed = patch.box.grown(math.ceil(layout.radius)).including(places, has_changed)
    # With the old nodes read, XLA writes the new ones over them.
    old, changed = stored((old, changed))

    nodes = Nodes(old.places.at[numbers].set(places), old.known.at[numbers].set(is_known))
    visited = roadmap.visited.at[numbers].set(is_known & bitmap.get(near_trail, in_window))
    return roadmap._replace(nodes=nodes, visited=visited), changed


def _near_tiles(layout: Tiles, roadmap: Roadmap, patch: _Patch, changed: Bounds) -> Stale:
    """Find the nodes whose moves may lead into the tiles of a box."""
    numbers = _nodes_round(layout, patch)
    tiles = Bounds(*_whole(jnp.stack(changed), layout.spacing))
    gaps = tiles.gaps(_whole(roadmap.nodes.places[numbers], layout.spacing))
    return Stale(numbers, roadmap.nodes.known[numbers] & (jnp.maximum(*gaps) <= layout.span))


def _with_blocks(
    layout: Tiles, roadmap: Roadmap, scanned: Scanned, patch: _Patch
) -> tuple[Roadmap, jax.Array]:
    """Sort the blocks near a patch anew, and count the frontiers that are gone."""
    influence = math.ceil(layout.radius) + 1
    first, shape = _squares_round(layout, patch, 2 * influence + layout.block, layout.block)
    corner = first * layout.block
    part = scanned.cropped(corner, (shape[0] * layout.block, shape[1] * layout.block))
    kinds = layout.blocks(part, roadmap.size - corner[::-1])

    # The blocks on the window's rim were sorted without their surroundings.
    low, high = _whole(jnp.stack(patch.box.grown(influence)), layout.block) - first
    y, x = np.indices(shape, np.int32, sparse=True)
    is_near = (x >= low[0]) & (x <= high[0]) & (y >= low[1]) & (y <= high[1])
    old = stored(lax.dynamic_slice(roadmap.blocks, first[::-1], shape))
    new = stored(jnp.where(is_near, kinds, old))
    blocks = lax.dynamic_update_slice(roadmap.blocks, new, first[::-1])
    return roadmap._replace(blocks=blocks), count_removed(old, new)


def _with_utility(layout: Tiles, roadmap: Roadmap, patch: _Patch) -> Roadmap:
    """Count anew for the nodes that may have moved, or may have a changed block in sight."""
    reach = _reach(layout)
    numbers = _nodes_round(layout, patch)
    places = roadmap.nodes.places[numbers]
    is_near = patch.box.distances(places) <= layout.sight_influence
    may_have_moved = jnp.maximum(*patch.box.gaps(places)) <= layout.influence
    stale = Stale(numbers, roadmap.nodes.known[numbers] & (is_near | may_have_moved))

    first, shape = _squares_round(layout, patch, reach + layout.sight * layout.block, layout.block)
    blocks = stored(lax.dynamic_slice(roadmap.blocks, first[::-1], shape))
    return roadmap.with_utility(layout, stale, blocks, first)


def _reach(layout: Tiles) -> int:
    """How far from a patch a node's row may change.

    The window of nodes overshoots by up to a tile, where it may place those of a later patch.
    """
    return max(layout.sight_influence, layout.influence + (layout.span + 1) * layout.spacing)


def _nodes_round(layout: Tiles, patch: _Patch) -> jax.Array:
    return stored(layout.numbers(*_squares_round(layout, patch, _reach(layout), layout.spacing)))


def _squares_round(layout: Tiles, patch: _Patch, margin: int, side: int) -> tuple[jax.Array, Shape]:
    """Find a window of the map's squares of this side, which holds all within a patch's margin.

    Returns:
        The int32[2] column and row of its first square, and its shape in squares.
    """
    needed = math.ceil((patch.side + 2 * margin - 1) / side) + 1
    rows, columns = (math.ceil(cells / side) for cells in layout.shape)
    shape = min(needed, rows), min(needed, columns)
    furthest = np.array([columns - shape[1], rows - shape[0]], np.int32)
    return stored(jnp.minimum(_whole(patch.box.low - margin, side), furthest)), shape


def _whole(cells: jax.Array, side: Any) -> jax.Array:
    """How many whole sides fit in so many cells, or 0. `//` would take three kernels."""
    return lax.div(jnp.int32(jnp.maximum(cells, 0)), jnp.int32(side))
