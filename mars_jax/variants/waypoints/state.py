"""The states of the waypoint games: of a lone rover that sees all round, and of a team."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.printing import dimensions
from mars_jax.core.state import EnvState, Outcome
from mars_jax.host import pytree
from mars_jax.mapping import joining
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.joining import GraphCache
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.layouts import Layout
from mars_jax.mapping.poses import Poses
from mars_jax.mapping.roadmap import Roadmap
from mars_jax.mapping.scanned import Scanned
from mars_jax.mapping.teams import TeamCache


@pytree.register
@dataclasses.dataclass(frozen=True, repr=False)
class WaypointState(EnvState):
    """The state of one episode of a waypoint game, or of a batch of them.

    Attributes:
        cache: a `GraphCache`, from which the next step's graph is made.
        trail_bits: uint32[..., H, words], the cells that a rover has stood on.
        path: float32[...], the cells driven so far.
    """

    cache: Any = None
    trail_bits: Any = None
    path: Any = None

    @property
    def graph(self) -> Graph:
        return self.cache.graph.with_map(KnownMap.of_state(self))

    @property
    def truncated(self) -> jax.Array:
        return (self.outcome == Outcome.MAX_STEPS) | (self.outcome == Outcome.MAX_PATH)

    @property
    def positions(self) -> jax.Array:
        """The rovers' cells, as int32[..., R, 2]."""
        return self.position.reshape(*self.paths.shape, 2)

    @property
    def paths(self) -> jax.Array:
        """The cells that each rover has driven, as float32[..., R]."""
        return self.path[..., None]

    @property
    def headings(self) -> jax.Array:
        """The float32[..., R] degrees from +x towards +y. One that sees all round never turns."""
        return jnp.zeros_like(self.paths)

    @property
    def poses(self) -> Poses:
        return Poses(self.positions, self.headings)

    def graphs(self) -> Graph:
        """Give one episode's graphs the leading axis of rovers that the step works on."""
        return jax.tree.map(lambda leaf: leaf[None], self.cache.graph)

    def with_driven(self, lengths: jax.Array) -> Self:
        """Add float32[R] cells to the rovers' paths."""
        return self.replace(path=self.path + lengths.sum())

    def joined(
        self, layout: Layout, made: Roadmap, poses: Poses, field_of_view: float
    ) -> tuple[Self, jax.Array]:
        """Put the rovers in these poses, and join them to the roadmap.

        Returns:
            The state, and whether every rover `is_stranded`.
        """
        (position,) = poses.positions
        shared = joining.graph_for_one(layout, made)
        joint, graph = joining.join(layout, shared, Scanned.of_state(self), position)
        cache = GraphCache(graph, made.rows.spans)
        return self.replace(position=position, cache=cache), joint.is_stranded

    def __repr__(self) -> str:
        if not pytree.has_values(self) or np.ndim(self.explored_bits) != 2:
            return super().__repr__()
        cells = ", ".join(str(tuple(each)) for each in self.positions.tolist())
        place = f"step {self.time}, at {cells} of {dimensions(self.shape)}"
        outcome = Outcome(int(self.outcome)).name.lower()
        return f"{type(self).__name__}({place}, {self.coverage:.1%} explored, {outcome})"


@pytree.register
@dataclasses.dataclass(frozen=True, repr=False)
class WaypointTeamState(WaypointState):
    """The state of a team, or of one rover with a camera. Its `path` is the sum of theirs.

    Several rovers have an int32[..., R, 2] `position`. The `cache` is a `TeamCache`, whose `graph`
    has no rover on it.

    Attributes:
        origin: int32[..., 2], where the first scan was made.
    """

    paths: Any = None
    headings: Any = None
    origin: Any = None

    @property
    def start(self) -> jax.Array:
        return self.origin

    def graphs(self) -> Graph:
        return self.cache.graphs()

    def with_driven(self, lengths: jax.Array) -> Self:
        return super().with_driven(lengths).replace(paths=self.paths + lengths)

    def joined(
        self, layout: Layout, made: Roadmap, poses: Poses, field_of_view: float
    ) -> tuple[Self, jax.Array]:
        faced = self.cache is not None and self.cache.faced
        cache = TeamCache.of(layout, made, Scanned.of_state(self), poses, field_of_view, faced)
        position = poses.positions if len(poses.positions) > 1 else poses.positions[0]
        return self.replace(
            position=position, headings=poses.headings, cache=cache
        ), cache.joints.is_stranded.all()
