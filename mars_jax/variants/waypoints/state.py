"""The state of a waypoint game. Its fields are those of one rover."""

import dataclasses
from typing import Any, ClassVar, Self

import jax
import numpy as np

from mars_jax.core.printing import dimensions
from mars_jax.core.state import EnvState, Outcome
from mars_jax.host import pytree
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.joining import GraphCache
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.poses import Poses


@pytree.register
@dataclasses.dataclass(frozen=True, repr=False)
class WaypointState(EnvState):
    """The state of one episode of a waypoint game, or of a batch of them.

    Attributes:
        cache: a `GraphCache`, from which the next step's graph is made.
        trail_bits: uint32[..., H, words], the cells that the rover has stood on.
        path: float32[...], the cells driven so far.
    """

    cache: Any = None
    trail_bits: Any = None
    path: Any = None

    keeps_tally: ClassVar[bool] = False

    @property
    def graph(self) -> Graph:
        return self.cache.graph.with_map(KnownMap.of_state(self))

    @property
    def truncated(self) -> jax.Array:
        return (self.outcome == Outcome.MAX_STEPS) | (self.outcome == Outcome.MAX_PATH)

    def rovers(self) -> tuple[Poses, Graph]:
        """Give one episode's poses and graphs the leading axis of rovers that the step works on.

        A rover that sees all round has no need to keep its heading.
        """
        graphs = jax.tree.map(lambda leaf: leaf[None], self.cache.graph)
        return Poses.at(self.position[None]), graphs

    def with_rovers(self, poses: Poses, graphs: Graph, spans: jax.Array) -> Self:
        """Store what `rovers` gives, and the float32[N] spans of the graphs' roadmap."""
        (position,) = poses.positions
        return self.replace(position=position, cache=GraphCache(pytree.take(graphs, 0), spans))

    def __repr__(self) -> str:
        if not pytree.has_values(self) or np.ndim(self.explored_bits) != 2:
            return super().__repr__()
        place = f"step {self.time}, at {tuple(self.position.tolist())} of {dimensions(self.shape)}"
        outcome = Outcome(int(self.outcome)).name.lower()
        return f"WaypointState({place}, {self.coverage:.1%} explored, {outcome})"
