"""Checking a set of levels with its weights, and drawing from it."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.level import Level, stack_levels
from mars_jax.host import checks, pytree
from mars_jax.kernels.bitmap import Array

_BRANCHES = 32


def as_set(value: object) -> Level:
    """A set as it is; a list, a dict or a single level, stacked."""
    if isinstance(value, Level):
        return stack_levels([value]) if np.ndim(value.bits) == 2 else value
    if not isinstance(value, Iterable) or isinstance(value, str) or pytree.is_array(value):
        raise ValueError(
            f"levels must be mars_jax.Level objects, stacked or listed, not {checks.brief(value)}"
        )
    return stack_levels(value)


def checked_set(value: object) -> Level:
    levels = as_set(value)
    if 0 in np.shape(levels.bits):
        raise ValueError("the set of levels is empty")
    return levels.check_starts()


def checked_weights(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = jnp.stack(value) if pytree.is_traced(value) else np.asarray(value)
    if not pytree.is_concrete(value) or not value.ndim:
        return value
    weights = np.asarray(value)
    if weights.dtype.kind in "OUSc" or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("level_weights must be finite numbers, and none may be negative")
    if not weights.any(-1).all():
        raise ValueError("level_weights are all zero, so no level could be drawn")
    if weights.dtype == np.float64 and not 1e-30 < weights.max() < 1e30:
        weights = weights / weights.max(-1, keepdims=True)  # Float32 could not hold them.
    return pytree.on_device(weights.astype(np.float32))


def check_shapes(levels: Level | None, weights: Array | None) -> None:
    """What can be checked while tracing."""
    if levels is None:
        if weights is not None:
            raise ValueError("level_weights need levels to weigh; set params.levels too")
    elif levels.bits.ndim != 3:
        raise ValueError(f"params.levels must have one leading axis, not {levels.bits.shape[:-2]}")
    elif weights is not None and jnp.shape(weights) != (len(levels),):
        raise ValueError(
            f"there are {len(levels)} levels, but level_weights has shape {jnp.shape(weights)}"
        )


def _weight_tree(weights: Array) -> tuple[jax.Array, ...]:
    """Sum the weights in a tree, as float32[nodes, branches] for each depth, root first.

    Each entry sums a node below it.

    A draw then reads one node at each depth, where a running sum would read every weight.
    """
    layer = jax.lax.stop_gradient(jnp.asarray(weights, jnp.float32))
    layer = jnp.where(layer >= 0, layer, np.nan)
    tree = []
    while len(layer) > _BRANCHES:
        tree.append(jnp.pad(layer, (0, -len(layer) % _BRANCHES)).reshape(-1, _BRANCHES))
        layer = jnp.dot(tree[-1], np.ones(_BRANCHES, np.float32), precision="highest")
    return (layer[None], *reversed(tree))


def draw(key: jax.Array, levels: Level, level_weights: Array | None) -> Level:
    """Draw one level from a set.

    With traced weights that are not valid, its start is off the map.
    """
    valid: bool | jax.Array = True
    if level_weights is None:
        index = jax.random.randint(key, (), 0, len(levels), jnp.int32)
    else:
        tree = _weight_tree(level_weights)
        index = jnp.int32(0)
        valid = (tree[0].sum() > 0) & (tree[0].sum() < np.inf)
        chances = jax.random.uniform(key, (len(tree),), jnp.float32)
        for depth, chance in zip(tree, chances, strict=True):
            weights = depth[index]
            totals = weights.cumsum()
            # Rounding must never lead to a weight of zero.
            eligible = (weights > 0) * (1 + (totals > chance * totals[-1]))
            index = index * _BRANCHES + eligible.argmax().astype(jnp.int32)
    drawn = jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], levels)
    return dataclasses.replace(drawn, index=index, start=jnp.where(valid, drawn.start, -1))
