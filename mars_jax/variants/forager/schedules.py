"""Rewards as functions of the clock.

Each takes the clock modulo its period as an integer, before any float: float32 cannot count
past 2²⁴.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.host import checks
from mars_jax.variants.config import Checked, option

Schedule = Callable[[jax.Array], jax.Array]
"""A schedule gives the float32[] reward for an int32[] clock. It must be hashable."""

_LONGEST_PERIOD = 2**31 - 1


@dataclasses.dataclass(frozen=True)
class Constant(Checked):
    value: float = option(0.0, checks.number)

    def __call__(self, clock: jax.Array) -> jax.Array:
        return jnp.float32(self.value)


@dataclasses.dataclass(frozen=True)
class Sine(Checked):
    """mean + amplitude × sin(2π (clock / period + phase))."""

    period: int = option(1000, checks.integer, 1, _LONGEST_PERIOD)
    amplitude: float = option(1.0, checks.number)
    mean: float = option(0.0, checks.number)
    phase: float = option(0.0, checks.number, -1, 1)

    def __call__(self, clock: jax.Array) -> jax.Array:
        angle = _angle(clock, self.period) + 2 * np.pi * self.phase
        return self.mean + self.amplitude * jnp.sin(angle)


@dataclasses.dataclass(frozen=True)
class SquareWave(Checked):
    """A square wave pays `first` for half of each period, and then `second`."""

    period: int = option(1000, checks.integer, 2, _LONGEST_PERIOD)
    first: float = option(1.0, checks.number)
    second: float = option(-1.0, checks.number)

    def __call__(self, clock: jax.Array) -> jax.Array:
        early = clock % self.period < (self.period + 1) // 2
        return jnp.where(early, np.float32(self.first), np.float32(self.second))


@dataclasses.dataclass(frozen=True)
class Fourier(Checked):
    """A random sum of harmonics of the period, fixed by `seed`, that peaks at `amplitude`."""

    seed: int = option(0, checks.integer, 0, 2**32 - 1)
    period: int = option(10_000, checks.integer, 2, _LONGEST_PERIOD)
    terms: int = option(10, checks.integer, 1, 100)
    amplitude: float = option(1.0, checks.number)

    def harmonics(self) -> tuple[np.ndarray, np.ndarray]:
        """List the float[terms] harmonics.

        Number n, from 1, is weight × sin(2π n clock / period + phase).
        """
        stream = np.random.RandomState(self.seed)
        orders = np.arange(1, self.terms + 1)
        weights = stream.normal(size=self.terms) / orders
        phases = stream.uniform(0, 2 * np.pi, self.terms)
        angles = np.linspace(0, 2 * np.pi, 256 * self.terms)[:, None]
        peak = np.abs(np.sin(orders * angles + phases) @ weights).max()
        return weights * self.amplitude / peak, phases

    def __call__(self, clock: jax.Array) -> jax.Array:
        weights, phases = (values.astype(np.float32) for values in self.harmonics())
        orders = np.arange(1, self.terms + 1, dtype=np.float32)
        return jnp.sum(weights * jnp.sin(orders * _angle(clock, self.period) + phases))


@dataclasses.dataclass(frozen=True)
class RandomFourier(Checked):
    """A sum of harmonics that each life draws for itself, and draws again when its biome renews.

    It spans −`amplitude` to `amplitude`. Each value holds for `hold` steps, and a cycle has a
    number of values that is uniform from `shortest` to `longest`.
    """

    shortest: int = option(10, checks.integer, 2, 2048)
    longest: int = option(1000, checks.integer, 2, 2048)
    hold: int = option(1000, checks.integer, 1, _LONGEST_PERIOD)
    terms: int = option(10, checks.integer, 1, 100)
    amplitude: float = option(1.0, checks.number)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("longest", self.longest, self.shortest, 2048)

    def draw(self, key: jax.Array, streams: np.ndarray) -> list[jax.Array]:
        """A wave for each of the key's streams. They share a loop, which compiles sooner.

        A wave is float32[3 + 2 terms]: the period, the sum's least and greatest value, and its
        weights.
        """

        def period_and_weights(stream: jax.Array) -> tuple[jax.Array, jax.Array]:
            period_key, weights_key = jax.random.split(jax.random.fold_in(key, stream))
            period = jax.random.randint(period_key, (), self.shortest, self.longest + 1, jnp.int32)
            return period, jax.random.normal(weights_key, (2 * self.terms,), jnp.float32)

        return list(map(self._wave, *jax.lax.map(period_and_weights, streams)))

    def _wave(self, period: jax.Array, weights: jax.Array) -> jax.Array:
        values = self._sum(weights, np.linspace(0, 2 * np.pi, 1000, dtype=np.float32)[:, None])
        return jnp.concatenate([jnp.stack([period, values.min(), values.max()]), weights])

    def __call__(self, clock: jax.Array, wave: jax.Array | None = None) -> jax.Array:
        """The reward under a `wave` from `draw`. Without one it is the mean over all, 0."""
        if wave is None:
            return jnp.float32(0)
        period, low, high = wave[:3]
        angle = 2 * np.pi * jnp.float32(clock // self.hold % jnp.int32(period)) / period
        return self.amplitude * (2 * (self._sum(wave[3:], angle) - low) / (high - low) - 1)

    def _sum(self, weights: jax.Array, angle: Any) -> jax.Array:
        orders = np.tile(np.arange(1, self.terms + 1, dtype=np.float32), 2)
        cosines_first = np.repeat(np.array([np.pi / 2, 0], np.float32), self.terms)
        return (weights * (jnp.sin(orders * angle + cosines_first) / orders)).sum(-1)


def _values(name: str, values: Any) -> tuple[float, ...]:
    numbers = tuple(checks.number("each of a series' values", value) for value in values)
    if len(set(numbers)) < 2:
        problem = "constant" if numbers else "empty"
        raise ValueError(f"the series is {problem}, so it cannot be scaled")
    return numbers


@dataclasses.dataclass(frozen=True)
class Series(Checked):
    """The values scaled to [−1, 1] and by `amplitude`, each held for `hold` steps, on repeat."""

    values: tuple[float, ...] = option((), _values)
    hold: int = option(1, checks.integer, 1, _LONGEST_PERIOD)
    amplitude: float = option(1.0, checks.number)

    def __hash__(self) -> int:  # Every call of a jitted step hashes this, so it must be quick.
        return hash((self.values[:8], len(self.values), self.hold, self.amplitude))

    def __call__(self, clock: jax.Array) -> jax.Array:
        scaled = np.interp(self.values, (min(self.values), max(self.values)), (-1, 1))
        return jnp.asarray(self.amplitude * scaled, jnp.float32)[clock // self.hold % len(scaled)]


def _angle(clock: jax.Array, period: int) -> jax.Array:
    return jnp.asarray(clock % period, jnp.float32) * (2 * np.pi / period)
