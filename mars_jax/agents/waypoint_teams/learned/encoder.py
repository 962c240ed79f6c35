"""The encoder that feeds the default network of teams and cameras, and reads its logits."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mars_jax.agents.networks.actor_critic import ActorCritic, Features
from mars_jax.agents.networks.encoders import Encoder, Request
from mars_jax.agents.waypoint_teams.learned.features import inputs_of
from mars_jax.agents.waypoint_teams.learned.network import TeamScorer
from mars_jax.agents.waypoint_teams.looking import can_face
from mars_jax.agents.waypoints.network import GraphEncoder
from mars_jax.core.contract import BaseGame
from mars_jax.host import pytree
from mars_jax.mapping.graph import TeamGraph
from mars_jax.mapping.poses import COMPASS, HEADINGS


@dataclasses.dataclass(frozen=True)
class TeamEncoder(GraphEncoder):
    """It takes one rover's observation or a team's, of any size and with any field of view.

    Attributes:
        turns: there are logits for headings. It is false only to train rovers that see all round.
    """

    turns: bool = True

    name: ClassVar[str] = "team graph"

    @classmethod
    def of(cls, game: Any, request: Request) -> Encoder:
        if not isinstance(request.observation, TeamGraph) or request.view != "map":
            return GraphEncoder.of(game, request)
        return cls(
            view=request.view,
            actions=game.num_actions,
            agents=sum(game.action_shape),
            mask=request.mask,
            residual=request.residual,
            turns=not game.sensor.sees_all_round,
        )

    def network(self, hidden: tuple[int, ...], mask: bool) -> ActorCritic:
        return TeamScorer(hidden, mask, self.view, self.residual)

    def fitted(self, game: BaseGame | None) -> Encoder:
        return dataclasses.replace(self, turns=True)

    def __call__(self, observation: Any, size: Any = None) -> Features:
        if not isinstance(observation, TeamGraph):
            raise ValueError(
                "this policy was trained for a team or a camera on waypoints, and reads their "
                "graphs; give num_rovers or field_of_view"
            )
        graphs = observation.with_map(None)
        rovers = np.shape(graphs.current)
        if not rovers:
            return pytree.take(self._of_rovers(pytree.take(graphs, None)), 0)
        if rovers != (graphs.teammates.shape[-2] + 1,):
            raise ValueError(f"this is a batch of {rovers} graphs, and not one team's; use vmap")
        return self._of_rovers(graphs)

    def _of_rovers(self, graphs: TeamGraph) -> Features:
        is_allowed = jax.vmap(can_face)(graphs) | (not self.mask)
        safe = lax.collapse(is_allowed, 1) if self.turns else is_allowed.any(-1)
        return Features(inputs_of(graphs), safe)

    def choose(self, key: jax.Array, logits: jax.Array, observation: Any) -> jax.Array:
        """Take the likeliest move, and then its likeliest heading.

        The likeliest pair would favour the moves that have only one good heading.
        """
        by_slot = logits.reshape(*logits.shape[:-1], -1, HEADINGS)
        slot = jnp.int32(jax.nn.logsumexp(by_slot, -1).argmax(-1))
        headings = jnp.take_along_axis(by_slot, slot[..., None, None], -2)[..., 0, :]
        return observation.action(slot, jnp.asarray(COMPASS)[headings.argmax(-1)])
