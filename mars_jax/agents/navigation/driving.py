"""Turning a rover's goals into its action, alone or among teammates."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from mars_jax.agents.navigation.paths import rank_moves
from mars_jax.agents.navigation.reading import read_heading, read_teammates
from mars_jax.core.contract import BaseGame
from mars_jax.mapping.known_map import KnownMap
from mars_jax.variants.rovers import HeadingGame, TeamGame

_CHANCE_OF_A_DETOUR = 0.2


@dataclasses.dataclass(frozen=True)
class Traffic:
    """What a rover must heed as it drives.

    Attributes:
        shared: there are teammates, so ties are broken at random, lest all do the same.
        solid: they block it, so it plans round them.
        unseen: they may do so out of radio range, so it sometimes steps aside by chance.
        may_turn: the rover may have a heading. If not, nothing is compiled for one.
    """

    shared: bool = False
    solid: bool = False
    unseen: bool = False
    may_turn: bool = True

    @classmethod
    def of(cls, game: BaseGame) -> "Traffic":
        if not isinstance(game, TeamGame):
            return cls(may_turn=isinstance(game, HeadingGame))
        solid = game.contact == "block" and game.num_rovers > 1
        deaf = game.radio_range is not None and game.radio_range < 2
        return cls(game.num_rovers > 1, solid, solid and deaf, game.field_of_view is not None)

    def heading(self, cells: jax.Array) -> Any:
        return read_heading(cells) if self.may_turn else -1

    def roads(self, cells: jax.Array) -> KnownMap:
        """The map to plan paths on."""
        known = KnownMap.of(cells)
        if not self.solid:
            return known
        return known.replace(free=known.free & ~read_teammates(cells))

    def drive(
        self, key: jax.Array, cells: jax.Array, goals: jax.Array, ties: Any = None
    ) -> jax.Array:
        """The action towards the nearest packed goal. float32[4] `ties` are from 0 to under 1."""
        ranks = rank_moves(goals, self.roads(cells), self.heading(cells))
        if self.shared:
            noise = jax.random.uniform(key, (5,), jnp.float32)
            ties = noise[:4] if ties is None or self.unseen else ties
        if self.solid:
            known = KnownMap.of(cells)
            safe = known.beside_rover(known.free)
            # Driving at a teammate is no crash, so a rover that is boxed in does that.
            ranks = jnp.where(safe, jnp.maximum(2 * ranks, 3), 2 * ranks)
        if self.unseen:
            ranks = jnp.where((noise[4] < _CHANCE_OF_A_DETOUR) & safe.any(), safe, ranks)
        return (ranks if ties is None else ranks + ties).argmax().astype(jnp.int32)


ALONE = Traffic()
