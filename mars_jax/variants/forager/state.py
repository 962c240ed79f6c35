"""The state of one life of a forager."""

import dataclasses
from typing import Any, ClassVar

import jax

from mars_jax.core.state import EnvState
from mars_jax.host import pytree


@pytree.register
@dataclasses.dataclass(frozen=True, repr=False)
class ForagerState(EnvState):
    """A forager's `explored` is what is in sight now, and its `obstacles` has blocking objects.

    Attributes:
        homes: uint8[..., H, W], the object that belongs to each cell, there or on its way.
        timers: int32[..., H, W], steps until it is back; once it is, minus its age.
        clock: int32[...], `time` plus the random shift.
        key: uint32[..., 2], the key data that decides delays and places.
        eaten: int32[..., biomes], objects collected in each since it was sown, if any renews.
        renewals: int32[..., biomes], how often each has renewed, likewise.
        colors: uint8[..., kinds, 3], if any kind has a random colour.
        waves: for each kind, its `RandomFourier`'s draw or None, if any kind has one.
    """

    pending_rewards: Any = None
    homes: Any = None
    timers: Any = None
    clock: Any = None
    key: Any = None
    eaten: Any = None
    renewals: Any = None
    colors: Any = None
    waves: Any = None

    keeps_tally: ClassVar[bool] = False

    @property
    def objects(self) -> jax.Array:
        """The objects on the map now, as uint8[..., H, W]. Kind i is i + 1, and 0 is none."""
        return self.homes * (self.timers <= 0)
