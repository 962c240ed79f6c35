"""An observation -> what a network reads. For a team, each rover gets a row."""

import dataclasses
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.agents.navigation.known_map import read_cells, read_heading, read_map, read_teammates
from mars_jax.agents.networks.actor_critic import (
    Features,
    block_shares,
    flat_features,
    map_features,
)
from mars_jax.core.contract import BaseGame
from mars_jax.core.history import DECAYS
from mars_jax.core.observations import Cell
from mars_jax.core.rules import Game
from mars_jax.core.state import Action
from mars_jax.variants.forager.game import Foraging
from mars_jax.variants.rovers import FACING, HeadingGame, TeamGame

_TEAMMATE_SCALES = ((5, 1), (9, 3), (5, 9))


@dataclasses.dataclass(frozen=True)
class Encoder:
    """An observation -> `Features`.

    Attributes:
        view: one of `VIEWS`, or "raw" to pass the observation on as it is.
        mask: a raw observation is a map, which shows the moves that would crash.
        agents: how many share the network, or 0 if the observation has no axis for them.
        heading: the map shows which way the rover faces.
        scale: the map is an image, with so many pixels to a cell's side.
        aperture: the [h, w, channels] of a forager's view, if the observation is that view and a
            `History`.
        ground: how free ground looks in that view. Any further channels are the hint.
    """

    view: str
    mask: bool = False
    actions: int = len(Action)
    agents: int = 0
    heading: bool = False
    scale: int | None = None
    aperture: tuple[int, ...] = ()
    ground: tuple[float, ...] = ()

    @classmethod
    def of(cls, game: BaseGame, observation: Any, view: str, mask: bool, history: bool) -> Self:
        """The map's features and the mask need an exploration game's own observation."""
        actions, agents = game.num_actions, sum(game.action_shape)
        if isinstance(game, Foraging) and history and view != "raw":
            _, shape, dtype = game.observation_space()
            length = math.prod(shape) + actions + len(DECAYS)
            if dtype == np.float32 and observation.shape == (length,):
                ground = tuple(game.view.table()[Cell.FREE].tolist())
                return cls("flat", aperture=shape, ground=ground)
        if not (
            isinstance(game, Game)
            and isinstance(observation, jax.ShapeDtypeStruct)
            and (observation.shape, observation.dtype) == game.observation_space()[1:]
            and (actions == len(Action) or isinstance(game, TeamGame))
        ):
            return cls("raw" if view == "raw" else "flat", False, actions, agents)
        heading = isinstance(game, HeadingGame | TeamGame) and game.field_of_view is not None
        scale = game.view.scale(game.shape) if game.view.encoding == "image" else None
        return cls(view, mask and view == "raw", actions, agents, heading, scale)

    def __call__(self, observation: Any, size: Any = None) -> Features:
        """`size` is the height and width of one rover's map without its padding."""
        if self.aperture:
            return self._of_forager(observation)
        if not self.agents:
            return self._of_one(observation, None, size)
        shape = jnp.shape(jax.tree.leaves(observation)[0])
        if shape[:1] != (self.agents,):
            raise ValueError(
                f"this policy was trained for a team of {self.agents}, "
                f"not on observations of shape {shape}"
            )
        return jax.vmap(self._of_one)(observation, jnp.eye(self.agents, dtype=jnp.float32))

    def _of_forager(self, observation: jax.Array) -> Features:
        """Free ground reads as zero and the hint is read once, lest they drown the few objects."""
        size, channels = math.prod(self.aperture), len(self.ground)
        if jnp.shape(observation) != (size + self.actions + len(DECAYS),):
            raise ValueError(
                f"this policy was not trained on observations of shape {jnp.shape(observation)}; "
                f"it reads those of wrappers.ActionAndReward, for a view of shape {self.aperture}"
            )
        view, action, traces = jnp.split(observation, [size, size + self.actions])
        view = view.reshape(self.aperture)
        objects = view[..., :channels] - np.array(self.ground, np.float32)
        hint = view[0, 0, channels:]
        # So that slow traces vary as much as fast ones.
        traces /= np.sqrt(1 - np.array(DECAYS, np.float32))
        vector = jnp.concatenate([objects.ravel(), 2 * hint, action, traces])
        return Features(vector, jnp.ones(self.actions, bool))

    def _of_one(self, observation: Any, identity: jax.Array | None, size: Any = None) -> Features:
        cells = read_cells(observation, self.scale) if self.mask or self.view == "map" else None
        safe = jnp.ones(self.actions, bool) if cells is None else self._safe(cells)
        if self.view == "raw":
            is_plain = identity is None and not self.heading
            return Features(observation if is_plain else _planes(observation, identity), safe)
        features = flat_features(observation) if cells is None else map_features(cells, size)
        parts = [features.vector]
        if cells is not None and self.heading:
            parts.append(2 * jax.nn.one_hot(read_heading(cells), len(Action), dtype=jnp.float32))
        if cells is not None and self.agents:
            teammates, position = read_teammates(cells), read_map(cells).position
            for blocks, block in _TEAMMATE_SCALES:
                parts.append(2 * block * block_shares([teammates], position, blocks, block).ravel())
        return Features(jnp.concatenate(parts + ([] if identity is None else [2 * identity])), safe)

    def _safe(self, cells: jax.Array) -> jax.Array:
        """Neither a turn nor a wait can crash."""
        safe = read_map(cells).safe_moves
        if self.heading:
            safe |= np.arange(len(Action)) != read_heading(cells)
        return jnp.pad(safe, (0, self.actions - len(Action)), constant_values=True)


def _planes(observation: jax.Array, identity: jax.Array | None) -> jax.Array:
    """As float32 channels, with one more for each agent that is 1 for this one."""
    if observation.dtype == jnp.uint8 and observation.ndim == 2:
        planes = jax.nn.one_hot(observation, FACING + len(Action), dtype=jnp.float32)
    else:
        planes = jnp.float32(observation) / (255 if observation.dtype == jnp.uint8 else 1)
    if identity is None:
        return planes
    which = jnp.broadcast_to(identity, (*planes.shape[:-1], len(identity)))
    return jnp.concatenate([planes, which], -1)
