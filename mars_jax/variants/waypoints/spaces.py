"""The shapes and the ranges of a waypoint game's observations."""

import dataclasses
from typing import Any

import jax
import numpy as np

from mars_jax.core.spaces import Box
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.graph import Graph, TeamGraph
from mars_jax.mapping.layouts import Layout
from mars_jax.mapping.poses import HEADINGS
from mars_jax.mapping.sight import REACH
from mars_jax.variants.waypoints.driving import Steered

_FURTHEST = 1e12


def of_graph(layout: Layout) -> Graph:
    count = layout.count
    side = max(layout.shape) + layout.overhang
    boxes: dict[str, Any] = {
        "nodes": Box(0, side, (count, 2), np.int32),
        "known": Box(0, 1, (count,), np.bool_),
        "visited": Box(0, 1, (count,), np.bool_),
        "utility": Box(0, (2 * REACH + 1) ** 2, (count,), np.int32),
        "neighbours": Box(-1, count - 1, (count, layout.slots), np.int32),
        "current": Box(0, count - 1, (), np.int32),
        "blocks": Box(0, len(Block) - 1, layout.block_shape, np.uint8),
        "block": Box(0, layout.block, (), np.int32),
        "lidar_range": Box(0, layout.reach, (), np.int32),
        "size": Box(0, max(layout.shape), (2,), np.int32),
    }
    return Graph(**boxes)


def of_team(layout: Layout, driver: Steered, action_shape: tuple[int, ...]) -> TeamGraph:
    others = driver.rovers - 1
    boxes: dict[str, Any] = of_graph(layout)._asdict() | {
        "heading": Box(0, 360, (), np.float32),
        "path": Box(0, _FURTHEST, (), np.float32),
        "teammates": Box(0, max(layout.shape), (others, 2), np.int32),
        "teammate_headings": Box(0, 360, (others,), np.float32),
        "teammate_paths": Box(0, _FURTHEST, (others,), np.float32),
        "directions": Box(0, 255, (layout.count, HEADINGS), np.uint8),
        "field_of_view": Box(0, 360, (), np.float32),
        "turn_rate": Box(0, driver.turn_rate, (), np.float32),
    }
    return jax.tree.map(
        lambda box: dataclasses.replace(box, shape=(*action_shape, *box.shape)), TeamGraph(**boxes)
    )
