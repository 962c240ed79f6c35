"""Sensors: what a rover sees from where it stands."""

import abc
import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mars_jax.kernels import bitmap, rays
from mars_jax.kernels.bitmap import Array, Shape


class Sensor(abc.ABC):
    """A sensor finds the cells in sight from a position. It must be hashable.

    Attributes:
        local: it sees no further than its `reach`, so a large map can be cut to that first.
        feels_edges: what it sees depends on where the map ends, so it writes its own `within`.
    """

    local: ClassVar[bool] = False
    feels_edges: ClassVar[bool] = False
    reach: int

    @abc.abstractmethod
    def __call__(self, obstacles: jax.Array, position: jax.Array, shape: Shape) -> jax.Array:
        """Find the packed cells in sight from an int32[2] position, on packed (H, W) obstacles."""

    def within(
        self, obstacles: jax.Array, position: jax.Array, shape: Shape, size: Array
    ) -> jax.Array:
        """Scan a padded map, whose edges lie at the int32[2] height and width."""
        return self(obstacles, position, shape) & ~bitmap.padding(size, shape)

    def with_dropout(self, key: jax.Array | None, chance: ArrayLike | None) -> "Sensor":
        """Make the sensor for a scan that loses each ray with this chance, unless that is None."""
        if chance is not None:
            raise ValueError("ray_dropout needs the LIDAR of the MarsExplorer tiers and families")
        return self

    def reach_or(self, default: int) -> int:
        """How far it sees, if it says."""
        return self.reach if self.local else default


@dataclasses.dataclass(frozen=True)
class Lidar(Sensor):
    """A LIDAR with `rays` evenly spaced rays, each `reach` cells long."""

    reach: int
    rays: int

    local: ClassVar[bool] = True

    def __call__(self, obstacles: jax.Array, position: jax.Array, shape: Shape) -> jax.Array:
        return self.scan(obstacles, position, shape, None)

    def within(
        self, obstacles: jax.Array, position: jax.Array, shape: Shape, size: Array
    ) -> jax.Array:
        if type(self) is not Lidar:  # A subclass may see otherwise.
            return super().within(obstacles, position, shape, size)
        return self.scan(obstacles, position, shape, None, size)

    def with_dropout(self, key: jax.Array | None, chance: ArrayLike | None) -> Sensor:
        every_ray = Fan(self, np.ones(self.rays, bool))
        return self if chance is None else every_ray.with_dropout(key, chance)

    def scan(
        self,
        obstacles: jax.Array,
        position: jax.Array,
        shape: Shape,
        cast: jax.Array | None,
        size: Array | None = None,
    ) -> jax.Array:
        """Scan with only the rays in uint32[ray words] `cast`, or with all if that is None."""
        side = 2 * self.reach + 1
        corner = position - self.reach
        # A ray that leaves the map never returns, so off-map cells can pass for free ones.
        window = bitmap.crop(obstacles, corner, (side, side))
        seen = rays.sweep(self, window, cast)
        if size is not None:  # Padding is cheaper to cut from the window than from the map.
            seen &= ~bitmap.padding(size - corner[::-1], (side, side))
        return bitmap.paste(seen, corner, shape)


@dataclasses.dataclass(frozen=True, eq=False)
class Fan(Sensor):
    """The bool[rays] `chosen` rays of a LIDAR, perhaps traced. It always shows its own cell."""

    lidar: Lidar
    chosen: Array

    local: ClassVar[bool] = True

    @property
    def reach(self) -> int:  # type: ignore[override]
        return self.lidar.reach

    def __call__(self, obstacles: jax.Array, position: jax.Array, shape: Shape) -> jax.Array:
        seen = self.lidar.scan(obstacles, position, shape, bitmap.pack(self.chosen))
        return seen | bitmap.single(position, shape)

    def with_dropout(self, key: jax.Array | None, chance: ArrayLike | None) -> Sensor:
        if chance is None:
            return self
        if key is None:
            raise ValueError("with ray_dropout, a move needs a key")
        kept = jax.random.uniform(key, self.chosen.shape, jnp.float32) >= chance
        return Fan(self.lidar, self.chosen & kept)
