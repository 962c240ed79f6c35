"""Joining rovers with headings to one roadmap, which gives each a `TeamGraph`."""

import functools
import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.kernels import bitmap
from mars_jax.kernels.fusion import stored
from mars_jax.mapping import joining
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.graph import Graph, TeamGraph
from mars_jax.mapping.joining import GraphCache, Joint
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.layouts import Layout, Tiles
from mars_jax.mapping.poses import COMPASS, Poses, bearings, faced, turns
from mars_jax.mapping.roadmap import Roadmap
from mars_jax.mapping.scanned import Scanned
from mars_jax.mapping.sight import REACH, Sight


class TeamCache(NamedTuple):
    """What a team's game keeps between steps. It holds the graph once, however many share it.

    Attributes:
        graph: that of `joining.shared_graph`, with the utilities of the directions shown.
        spans: float32[N], as in the roadmap.
        directions: uint8[N, 36], as in the roadmap, but 0 where `faced`.
        faced: bool[N, 36], the sectors that were in view of a rover which stood on each node.
            With a view all round, it is bool[N, 1].
        hints: uint8[N, 36], shown beside the directions; None unless cameras drive on tiles.
        joints: one for each rover, along a leading axis.
    """

    graph: Graph
    spans: jax.Array
    directions: jax.Array
    faced: jax.Array
    hints: jax.Array | None
    joints: Joint

    @classmethod
    def of(
        cls,
        layout: Layout,
        roadmap: Roadmap,
        scanned: Scanned,
        poses: Poses,
        field_of_view: float,
        faced_before: jax.Array | bool = False,
    ) -> Self:
        """Join rovers to a roadmap with directions."""
        shared = joining.shared_graph(layout, roadmap)
        now = _faced_now(layout, shared.nodes, poses, field_of_view)
        has_faced = stored(shared.visited[:, None] & (faced_before | now))
        is_open = shared.known[:, None] & ~has_faced
        directions = stored(roadmap.rows.directions * is_open)

        def joined(shown: jax.Array) -> tuple[Graph, Joint]:
            graph = shared._replace(utility=_totals(shown))
            join = functools.partial(joining.join, layout, graph, scanned)
            return graph, lax.map(lambda position: join(position)[0], poses.positions)

        graph, joints = joined(directions)
        cache = cls(graph, roadmap.rows.spans, directions, has_faced, None, joints)
        if not isinstance(layout, Tiles) or field_of_view >= 360:
            return cache

        def with_hints() -> TeamCache:
            hints = _hints(layout, shared) * is_open
            graph, joints = joined(directions + hints)
            return cache._replace(graph=graph, hints=hints, joints=joints)

        return lax.cond(
            joints.is_stranded.all(), with_hints, lambda: cache._replace(hints=0 * directions)
        )

    def roadmap(self, layout: Layout, size: jax.Array) -> Roadmap:
        """What was faced stays out of it, which no graph would show until that node moves."""
        roadmap = GraphCache(self.graph, self.spans).roadmap(layout, size)
        return roadmap._replace(rows=roadmap.rows._replace(directions=self.directions))

    def graphs(self) -> Graph:
        """Each rover's own graph, along a leading axis."""
        return jax.vmap(lambda joint: joint.onto(self.graph))(self.joints)

    def team_graphs(
        self,
        known: KnownMap,
        poses: Poses,
        paths: jax.Array,
        field_of_view: float,
        turn_rate: float,
    ) -> TeamGraph:
        """Do as `graphs`, with the known map, the poses and the float32[R] paths."""
        count = len(poses.headings)
        _, others = np.nonzero(~np.eye(count, dtype=bool))

        directions = self.directions if self.hints is None else self.directions + self.hints

        def of_rover(
            joint: Joint, heading: jax.Array, path: jax.Array, teammates: jax.Array
        ) -> TeamGraph:
            graph = joint.onto(self.graph)
            return TeamGraph(
                *graph,
                heading=heading,
                path=path,
                teammates=poses.positions[teammates],
                teammate_headings=poses.headings[teammates],
                teammate_paths=paths[teammates],
                directions=_with_stone(directions, graph, joint),
                field_of_view=jnp.float32(field_of_view),
                turn_rate=jnp.float32(turn_rate),
            ).with_map(known)

        return jax.vmap(of_rover)(
            self.joints, poses.headings, paths, jnp.int32(others.reshape(count, count - 1))
        )


def _totals(directions: jax.Array) -> jax.Array:
    """Sum uint8[N, 36] by node. On a CPU, a product is quicker than `sum`."""
    ones = np.ones(len(COMPASS), np.float32)
    return jnp.int32(jnp.dot(jnp.float32(directions), ones, precision="highest"))


def _hints(layout: Tiles, graph: Graph) -> jax.Array:
    """Count the frontiers near each node by their bearing, whatever lies between.

    A camera may pass a doorway and see too little of it for any node to have sight through it. So
    once nothing else is left, the rovers are sent to look towards such frontiers.
    """
    frontiers = bitmap.pack(graph.blocks == Block.FRONTIER)
    reach = min(REACH, math.ceil(layout.nearby / layout.block))
    unhindered = Sight.of(jnp.zeros_like(frontiers), graph.nodes // layout.block, reach)
    return unhindered.count_by_bearing(frontiers)


def _faced_now(
    layout: Layout, nodes: jax.Array, poses: Poses, field_of_view: float
) -> jax.Array | bool:
    """The bool[N, 36] sectors that the rovers have in view from the nodes on which they stand."""
    if field_of_view >= 360:
        return True
    right, down = abs(nodes.T[..., None] - poses.positions.T[:, None])
    stands_on = jnp.float32(right + down <= layout.slack)
    sectors = jnp.float32(faced(poses.headings, field_of_view))
    return jnp.dot(stands_on, sectors, precision="highest") > 0


def _with_stone(directions: jax.Array, graph: Graph, joint: Joint) -> jax.Array:
    """A stepping stone's utility lies straight on from the node that leads to it."""
    stone = joint.stone
    if stone is None:
        return directions
    ahead = abs(turns(bearings(stone.place - graph.nodes[stone.source]), COMPASS)).argmin()
    return directions.at[-Tiles.spare_nodes, ahead].set(jnp.uint8(stone.is_laid))
