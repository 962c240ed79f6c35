"""Encoders turn an observation into what a network reads.

Each game names its encoder, in `BaseGame.encoder`.
"""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.agents.navigation.bare import read_bare
from mars_jax.agents.navigation.reading import read_heading, read_teammates
from mars_jax.agents.networks.actor_critic import (
    ActorCritic,
    Features,
    block_shares,
    flat_features,
    map_features,
)
from mars_jax.core.contract import BaseGame
from mars_jax.core.history import DECAYS
from mars_jax.core.observations import Cell, View
from mars_jax.core.rules import Game
from mars_jax.core.state import Action
from mars_jax.host import pytree
from mars_jax.mapping.known_map import KnownMap
from mars_jax.variants.rovers import FACING, HeadingGame, TeamGame, steering

ENCODERS: dict[str, type["Encoder"]] = {}
"""The encoders by name. A subclass of `Encoder` that has a `name` of its own adds itself."""

_TEAMMATE_SCALES = ((5, 1), (9, 3), (5, 9))


class Request(NamedTuple):
    """What a trainer wants an encoder for.

    Attributes:
        observation: its shapes and types, after any wrappers.
        view: the setting of that name, or "raw" for a network that reads the observation itself.
        mask: whether to forbid the moves that are known to fail.
        history: the observation is that of `wrappers.ActionAndReward`.
        residual: the setting of that name.
    """

    observation: Any
    view: str
    mask: bool
    history: bool
    residual: float


@dataclasses.dataclass(frozen=True)
class Encoder:
    """The encoder for any observation, which is passed on flat or as it is, with no move masked.

    A checkpoint stores an encoder's name and fields, so those must be plain values.

    Attributes:
        view: "raw" passes the observation on as it is.
        agents: how many share the network, or 0 if the observation has no axis for them.
    """

    view: str
    actions: int = len(Action)
    agents: int = 0

    name: ClassVar[str] = "plain"

    def __init_subclass__(cls) -> None:
        ENCODERS.setdefault(cls.name, cls)

    @classmethod
    def of(cls, game: Any, request: Request) -> "Encoder":
        view = "raw" if request.view == "raw" else "flat"
        return Encoder(view, game.num_actions, sum(game.action_shape))

    @classmethod
    def teacher(cls, learn_from: str) -> Any:
        """The policy that any network imitates at first, unless the user gives one; or None."""
        return None

    def network(self, hidden: tuple[int, ...], mask: bool) -> ActorCritic:
        """The default network for these features."""
        return ActorCritic(hidden, mask, self.view)

    def fitted(self, game: BaseGame | None) -> "Encoder":
        """Fit the encoder to the observations of this game, or to bare ones."""
        return self

    def choose(self, key: jax.Array, logits: jax.Array, observation: Any) -> jax.Array:
        """A trained policy's action. By default it samples."""
        return jax.random.categorical(key, logits).astype(jnp.int32)

    def stored(self) -> dict[str, Any]:
        return {"name": self.name, **pytree.fields_of(self.fitted(None))}

    def __call__(self, observation: Any, size: Any = None) -> Features:
        """Encode an observation, with a row for each agent of a team.

        `size` is that of a map without its padding.
        """
        if not self.agents:
            return self.of_one(observation, None, size)
        shape = jnp.shape(jax.tree.leaves(observation)[0])
        if shape[:1] != (self.agents,):
            raise ValueError(
                f"this policy was trained for a team of {self.agents}, "
                f"not on observations of shape {shape}"
            )
        return jax.vmap(self.of_one)(observation, jnp.eye(self.agents, dtype=jnp.float32))

    def of_one(self, observation: Any, identity: jax.Array | None, size: Any = None) -> Features:
        """Encode one agent's observation.

        In a team, the float32[agents] one-hot `identity` says which agent this is.
        """
        safe = jnp.ones(self.actions, bool)
        if self.view != "raw":
            return Features(_joined([flat_features(observation).vector], identity), safe)
        if identity is not None and pytree.is_array(observation):
            return Features(_planes(observation, identity), safe)
        return Features(observation, safe)


ENCODERS[Encoder.name] = Encoder


@dataclasses.dataclass(frozen=True)
class MapEncoder(Encoder):
    """The encoder for an exploring rover's map. The view "map" is rover-centred, at three scales.

    Attributes:
        mask: under the view "raw", the moves that would crash are forbidden too.
        heading: the map shows which way the rover faces.
        scale: the map is an image, with so many pixels to a cell's side.
        shown_by: the game's view, or None if only the observation is at hand.
    """

    mask: bool = False
    heading: bool = False
    scale: int | None = None
    shown_by: View | None = None

    name: ClassVar[str] = "map"

    @classmethod
    def of(cls, game: Any, request: Request) -> Encoder:
        seen = request.observation
        is_unchanged = (
            isinstance(seen, jax.ShapeDtypeStruct)
            and (seen.shape, seen.dtype) == game.observation_space()[1:]
        )
        has_our_actions = game.num_actions == len(Action) or isinstance(game, TeamGame)
        if not (is_unchanged and has_our_actions):
            return Encoder.of(game, request)
        encoder = cls(
            view=request.view,
            actions=game.num_actions,
            agents=sum(game.action_shape),
            mask=request.mask and request.view == "raw",
            heading=isinstance(game, HeadingGame | TeamGame) and game.field_of_view is not None,
        )
        return encoder.fitted(game)

    def fitted(self, game: BaseGame | None) -> Encoder:
        if not isinstance(game, Game):
            return dataclasses.replace(self, shown_by=None)
        scale = game.view.scale(game.shape) if game.view.encoding == "image" else None
        return dataclasses.replace(self, scale=scale, shown_by=game.view)

    def of_one(self, observation: Any, identity: jax.Array | None, size: Any = None) -> Features:
        if self.view == "map":
            cells = self._cells(observation)
            return Features(_joined(self._parts(cells, size), identity), self._safe(cells))
        features = super().of_one(observation, identity)
        if self.view == "raw" and self.heading and identity is None:
            features = dataclasses.replace(features, vector=_planes(observation, None))
        if self.mask:
            features = dataclasses.replace(features, safe=self._safe(self._cells(observation)))
        return features

    def _cells(self, observation: Any) -> jax.Array:
        if self.shown_by is None:
            return read_bare(observation, self.scale)
        return self.shown_by.decode(observation, self.scale or 1)

    def _parts(self, cells: jax.Array, size: Any) -> list[jax.Array]:
        parts = [map_features(cells, size).vector]
        if self.heading:
            parts.append(2 * jax.nn.one_hot(read_heading(cells), len(Action), dtype=jnp.float32))
        if self.agents:
            teammates = read_teammates(cells)
            position = KnownMap.of(cells).position
            for blocks, block in _TEAMMATE_SCALES:
                parts.append(2 * block * block_shares([teammates], position, blocks, block).ravel())
        return parts

    def _safe(self, cells: jax.Array) -> jax.Array:
        """Find the actions that cannot crash, which include turns and waits."""
        safe = KnownMap.of(cells).safe_moves
        if self.heading:
            safe = steering.with_turns(safe, read_heading(cells))
        return jnp.pad(safe, (0, self.actions - len(Action)), constant_values=True)


@dataclasses.dataclass(frozen=True)
class ForagerEncoder(Encoder):
    """The encoder for a forager's view followed by its `History`.

    Free ground reads as zero and the hint is read once, so that they do not drown the few objects.

    Attributes:
        aperture: the [h, w, channels] of the view.
        ground: how free ground looks in it. Any further channels are the hint.
    """

    aperture: tuple[int, ...] = ()
    ground: tuple[float, ...] = ()

    name: ClassVar[str] = "forager"

    @classmethod
    def of(cls, game: Any, request: Request) -> Encoder:
        _, shape, dtype = game.observation_space()
        if not request.history or request.view == "raw" or dtype != np.float32:
            return Encoder.of(game, request)
        if request.observation.shape != (math.prod(shape) + game.num_actions + len(DECAYS),):
            return Encoder.of(game, request)
        return cls("flat", aperture=shape, ground=tuple(game.view.table()[Cell.FREE].tolist()))

    def of_one(self, observation: Any, identity: jax.Array | None, size: Any = None) -> Features:
        pixels = math.prod(self.aperture)
        if jnp.shape(observation) != (pixels + self.actions + len(DECAYS),):
            raise ValueError(
                f"this policy was not trained on observations of shape {jnp.shape(observation)}; "
                f"it reads those of wrappers.ActionAndReward, for a view of shape {self.aperture}"
            )
        view, action, traces = jnp.split(observation, [pixels, pixels + self.actions])
        view = view.reshape(self.aperture)
        channels = len(self.ground)
        objects = view[..., :channels] - np.array(self.ground, np.float32)
        hint = view[0, 0, channels:]
        # So that slow traces vary as much as fast ones.
        traces /= np.sqrt(1 - np.array(DECAYS, np.float32))
        vector = jnp.concatenate([objects.ravel(), 2 * hint, action, traces])
        return Features(vector, jnp.ones(self.actions, bool))


def _joined(parts: list[jax.Array], identity: jax.Array | None) -> jax.Array:
    return jnp.concatenate(parts if identity is None else [*parts, 2 * identity])


def _planes(observation: jax.Array, identity: jax.Array | None) -> jax.Array:
    """Turn an observation into float32 channels, and add one for each agent, 1 for this one."""
    if observation.dtype == jnp.uint8 and observation.ndim == 2:
        planes = jax.nn.one_hot(observation, FACING + len(Action), dtype=jnp.float32)
    else:
        planes = jnp.float32(observation) / (255 if observation.dtype == jnp.uint8 else 1)
    if identity is None:
        return planes
    which = jnp.broadcast_to(identity, (*planes.shape[:-1], len(identity)))
    return jnp.concatenate([planes, which], -1)
