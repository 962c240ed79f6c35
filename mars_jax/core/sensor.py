"""What a sensor is."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import jax
from jax.typing import ArrayLike

from mars_jax.core import bitmap
from mars_jax.core.bitmap import Array, Shape


class Sensor(abc.ABC):
    """Obstacles and a position -> the cells in sight. It must be hashable.

    Attributes:
        local: it sees no further than its `reach`, so a large map can be cut to that first.
        feels_edges: what it sees depends on where the map ends, so it writes its own `within`.
    """

    local: ClassVar[bool] = False
    feels_edges: ClassVar[bool] = False
    reach: int

    @abc.abstractmethod
    def __call__(self, obstacles: jax.Array, position: jax.Array, shape: Shape) -> jax.Array:
        """Packed obstacles, an int32[2] position and (H, W) -> the cells in sight, packed."""

    def within(
        self, obstacles: jax.Array, position: jax.Array, shape: Shape, size: Array
    ) -> jax.Array:
        """The same on a padded map, whose edges lie at the int32[2] height and width."""
        return self(obstacles, position, shape) & ~bitmap.padding(size, shape)

    def with_dropout(self, key: jax.Array | None, chance: ArrayLike | None) -> "Sensor":
        """For one scan: the same, but each ray is lost with this chance, unless that is None."""
        if chance is not None:
            raise ValueError("ray_dropout needs the LIDAR of the MarsExplorer tiers and families")
        return self

    def reach_or(self, default: int) -> int:
        """How far it sees, if it says."""
        return self.reach if self.local else default


def as_sensor(sensor: Callable[[jax.Array, jax.Array, Shape], jax.Array]) -> Sensor:
    """A sensor as it is, or a plain function with the defaults for what it does not have."""
    return sensor if isinstance(sensor, Sensor) else _PlainSensor(sensor)


@dataclasses.dataclass(frozen=True)
class _PlainSensor(Sensor):
    function: Callable[[jax.Array, jax.Array, Shape], jax.Array]

    def __post_init__(self) -> None:
        own = {name for name in ("local", "within") if hasattr(self.function, name)}
        vars(self).update({name: getattr(self.function, name) for name in own})
        vars(self)["feels_edges"] = "within" in own

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("function"), name)

    def __call__(self, obstacles: jax.Array, position: jax.Array, shape: Shape) -> jax.Array:
        return self.function(obstacles, position, shape)

    def reach_or(self, default: int) -> int:
        return getattr(self.function, "reach", default)
