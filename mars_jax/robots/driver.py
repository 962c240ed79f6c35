"""Asking a waypoint planner for its move on a live map."""

from typing import Any

import jax
import numpy as np

from mars_jax.core.policy import PythonPolicy, Reads, bind_without_game
from mars_jax.host import checks
from mars_jax.mapping.graph import SLOTS, Graph
from mars_jax.robots.graphs import Window


class Driver:
    """A planner with its memory, which holds within one window, where nodes keep their numbers."""

    def __init__(self, planner: Any, window: Window) -> None:
        self.window = window
        self._policy = bind_without_game(planner, "waypoints")
        if self._policy.reads is not Reads.OBSERVATION:
            raise ValueError("on a robot, a planner can read only the graph")
        policy = self._policy
        self._memory = policy.begin() if isinstance(policy, PythonPolicy) else policy.memory

    def move(self, key: jax.Array, graph: Graph) -> np.ndarray:
        """Ask the planner for a move, and give the int32[2] place of the node that it leads to."""
        action = checks.integer("the planner's action", self._action(key, graph), 0, SLOTS - 1)
        if graph.moves[action] < 0:
            raise ValueError(f"the planner chose slot {action}, which holds no move")
        return np.asarray(graph.nodes[graph.moves[action]])

    def _action(self, key: jax.Array, graph: Graph) -> Any:
        if isinstance(self._policy, PythonPolicy):
            return self._memory(jax.tree.map(np.array, graph))
        action, self._memory = self._policy.step(key, jax.device_put(graph), self._memory)
        return action
