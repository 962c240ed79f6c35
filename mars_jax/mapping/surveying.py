"""Making a known map's roadmap, and bringing it up to date where cells have become known."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from mars_jax.kernels import batching, bitmap
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import patches
from mars_jax.mapping.blocks import count_removed
from mars_jax.mapping.bounds import Bounds
from mars_jax.mapping.layouts import Layout, Nodes, Tiles
from mars_jax.mapping.roadmap import Roadmap, Stale
from mars_jax.mapping.scanned import Scanned


def build(
    layout: Layout,
    scanned: Scanned,
    trail: jax.Array,
    size: jax.Array,
    origin: jax.Array,
    by_bearing: bool = False,
) -> Roadmap:
    """Make the roadmap of a whole map. A layout may keep a node on the int32[2] `origin`.

    Args:
        trail: the packed cells that rovers have stood on.
        by_bearing: its rows have `directions`, and will keep them.
    """
    blank = batching.vary_with(trail[0, 0], Roadmap.blank(layout, size, origin, by_bearing))
    explored = jax.vmap(Bounds.of)(scanned.explored[None])
    roadmap, _ = update(layout, blank, scanned, trail, explored, side=max(layout.shape))
    return roadmap


def update(
    layout: Layout,
    before: Roadmap,
    scanned: Scanned,
    trail: jax.Array,
    revealed: Bounds,
    side: int | None = None,
) -> tuple[Roadmap, jax.Array]:
    """Bring a roadmap up to date, but for any new visits, and count the frontiers that are gone.

    Args:
        revealed: boxes along a leading axis, which hold all that has become known since `before`.
        side: of the patches in which tiles are updated; by default it suits one scan.
    """
    if isinstance(layout, Tiles):
        return patches.update(layout, before, scanned, trail, revealed, side)
    anew = functools.partial(_update_lattice, layout, before, scanned, trail, revealed)
    is_any_revealed = batching.anywhere(revealed.low <= revealed.high)
    return lax.cond(is_any_revealed, anew, lambda: (before, 0 * before.size[0]))


def _update_lattice(
    layout: Layout, before: Roadmap, scanned: Scanned, trail: jax.Array, revealed: Bounds
) -> tuple[Roadmap, jax.Array]:
    """A lattice has few nodes, and its moves may cross the map, so it is looked at whole."""
    known = scanned.known
    passable = layout.passable(known.free)
    places = before.nodes.places
    nodes = Nodes(places, layout.are_known(places, passable))
    visited = nodes.known & bitmap.get(trail, places)
    blocks = stored(layout.blocks(known, before.size))

    each = jax.vmap(Bounds.distances, (0, None))(stored(revealed), places)
    distances = functools.reduce(jnp.minimum, each)

    def within(reach: jax.Array | float) -> Stale:
        is_stale = nodes.known & (~before.nodes.known | (distances <= reach))
        return Stale(jnp.arange(layout.count, dtype=jnp.int32), is_stale)

    roadmap = before._replace(nodes=nodes, visited=visited, blocks=blocks)
    roadmap = roadmap.with_moves(layout, within(before.rows.spans), passable)
    roadmap = roadmap.with_utility(layout, within(layout.sight_influence), blocks)
    return roadmap, count_removed(before.blocks, blocks)
