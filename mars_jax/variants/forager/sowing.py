"""Putting the objects of biomes on a map."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.host import pytree
from mars_jax.kernels import batching

Scatter = Callable[[jax.Array], jax.Array]
"""A scatter puts one biome's uint8[H, W] objects on bool[H, W] vacant cells."""


class ByCount(NamedTuple):
    """A biome with so many of each kind.

    Attributes:
        stream: folded into the key.
        cells: int32[n], its cells in the raveled map.
        objects: uint8[count], in the order in which they take the luckiest cells.
    """

    stream: Any
    cells: Any
    objects: Any

    def scatter(self, key: jax.Array, vacant: jax.Array) -> jax.Array:
        luck = jax.random.uniform(jax.random.fold_in(key, self.stream), self.cells.shape, "float32")
        _, luckiest = jax.lax.top_k(luck - ~vacant.ravel()[self.cells], len(self.objects))
        objects = jnp.zeros(vacant.size, jnp.uint8).at[self.cells[luckiest]].set(self.objects)
        return objects.reshape(vacant.shape) * vacant


class ByFrequency(NamedTuple):
    """A biome in which each cell is drawn on its own.

    Attributes:
        inside: bool[H, W].
        tails: float32[kinds], as `draw_kinds` takes them.
        allowed: bool[kinds + 1], the kinds that are kept.
    """

    stream: Any
    inside: Any
    tails: Any
    allowed: Any

    def scatter(self, key: jax.Array, vacant: jax.Array) -> jax.Array:
        tails = self.inside[..., None] * self.tails
        objects = draw_kinds(jax.random.fold_in(key, self.stream), tails)
        return objects * (vacant & self.allowed[objects])


def draw_kinds(key: jax.Array, tails: Any) -> jax.Array:
    """Draw uint8[H, W] objects from float32[H, W, kinds], the share of a kind and all after it."""
    draws = jax.random.uniform(key, (*tails.shape[:2], 1), jnp.float32)
    return (draws < tails).sum(-1, dtype=jnp.uint8)


def in_turn(
    key: jax.Array,
    biomes: Sequence[tuple[ByCount | ByFrequency, Any]],
    visit: Callable[[Any, Scatter, Any], Any],
    carry: Any,
) -> Any:
    """Do `carry = visit(carry, scatter, extra)` for each biome and its extra arrays.

    Neighbours of one shape share a loop, which compiles sooner.
    """

    def step(carry: Any, biome_and_extra: tuple) -> tuple[Any, None]:
        biome, extra = biome_and_extra
        return visit(carry, functools.partial(biome.scatter, key), extra), None

    carry = batching.vary_with(jax.random.key_data(key)[0], carry)
    for _, alike in itertools.groupby(biomes, _shapes):
        carry, _ = jax.lax.scan(step, carry, pytree.stack_on_host(alike))
    return carry


def _shapes(tree: Any) -> list[tuple[int, ...]]:
    return [np.shape(leaf) for leaf in jax.tree.leaves(tree)]
