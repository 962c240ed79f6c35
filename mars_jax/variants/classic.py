"""The MarsExplorer of Koutras et al. (2021): its own terrain, sensor and order of endings."""

import dataclasses
import functools
import itertools
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.observations import OBSERVATION_TYPES
from mars_jax.core.params import EnvParams
from mars_jax.core.rules import Game
from mars_jax.core.scoring import Attempt, Verdict, cells_for_goal, first_outcome
from mars_jax.core.sensor import Sensor
from mars_jax.core.state import Outcome
from mars_jax.core.terrain import Cleared, Rectangles, Thinnable, draw_integers, first_share
from mars_jax.host import checks
from mars_jax.kernels import bitmap
from mars_jax.kernels.bitmap import Shape
from mars_jax.variants.config import MAX_SIDE, ExplorationConfig, check_start, option

_POINTS_PER_PASS = 200

LEVELS = {
    level: {
        "lattice": 3,
        "lattice_noise": noise,
        "lattice_size": size,
        "bonus_reward": terminal,
        "collision_reward": -terminal,
        "out_of_bounds_reward": -terminal,
        "coverage_goal": 0.99,
    }
    for level, (noise, size, terminal) in enumerate(
        itertools.product((1, 2, 3), (2, 4), (0, 400)), 1
    )
}
"""What `level=` stands for."""


@dataclasses.dataclass(frozen=True)
class Lattice(Thinnable):
    """A terrain of `count`² obstacles, moved by [−noise, noise), with sides in [1, size)."""

    count: int
    noise: int
    size: int
    margin: int

    def thinned(self, key: jax.Array, shape: Shape, share: Any) -> jax.Array:
        last = shape[0] - 1
        nodes = np.linspace(self.margin, last - self.margin, self.count).astype(np.int32)
        jitter = range(-self.noise, max(1, self.noise))
        side = range(1, self.size)
        drawn = draw_integers(key, [jitter, jitter, side, side], self.count**2)
        anchors = jnp.clip(np.reshape(np.meshgrid(nodes, nodes), (2, -1)) + drawn[:2], 0, last)
        boxes = jnp.concatenate([anchors, drawn[2:]])
        if share is not None:  # In reading order, a share would leave the bottom bare.
            order = jax.random.permutation(jax.random.fold_in(key, 1), self.count**2)
            boxes = first_share(boxes, share, order)
        return bitmap.rectangles(boxes, self.size - 1, shape)


@dataclasses.dataclass(frozen=True)
class TwoPassLidar(Sensor):
    """Each ray of this LIDAR finds its nearest obstacle, and reveals up to half a cell past it."""

    reach: int
    rays: int

    local: ClassVar[bool] = True
    feels_edges: ClassVar[bool] = True

    def __call__(self, obstacles: jax.Array, position: jax.Array, shape: Shape) -> jax.Array:
        return self.within(obstacles, position, shape, np.array(shape, np.int32))

    def within(
        self, obstacles: jax.Array, position: jax.Array, shape: Shape, size: Any
    ) -> jax.Array:
        table = jnp.asarray(_passes(self))
        last = size[::-1] - 1
        parity = (position[0] & 1) + 2 * (position[1] & 1)

        def clipped(offsets: jax.Array) -> jax.Array:
            return jnp.clip(offsets.astype(jnp.int32), -position, last - position)

        first = clipped(table[parity, :, self.reach])
        squares = first[..., 0] ** 2 + first[..., 1] ** 2
        nearest = jnp.where(bitmap.get(obstacles, position + first), squares, self.reach**2).min(1)
        floors = (nearest[:, None] >= np.arange(1, self.reach + 1) ** 2).sum(1, dtype=jnp.int32)
        second = clipped(table[parity, np.arange(self.rays), floors]).reshape(-1, 2).T + self.reach
        side = 2 * self.reach + 1
        boxes = jnp.concatenate([second, jnp.ones_like(second)])
        window = bitmap.rectangles(boxes, 1, (side, side))
        return bitmap.paste(window, position - self.reach, shape)


@functools.lru_cache(maxsize=16)
def _passes(lidar: TwoPassLidar) -> np.ndarray:
    """A pass's (x, y) offsets, by parity, ray and distance (int8[4, rays, reach + 1, cells, 2]).

    Rounding half to even is all that ties a pass to the position, so four tables cover every
    one. Short passes are padded with the rover's own cell.
    """
    origins = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) + 2 * lidar.reach
    angles = 2 * np.pi * np.arange(lidar.rays) / lidar.rays
    lengths = np.minimum(np.arange(lidar.reach + 1) + 0.5, lidar.reach)
    spans = lengths[:, None] * np.stack([np.cos(angles), np.sin(angles)], -1)[:, None]
    points = (np.linspace(origin, origin + spans, _POINTS_PER_PASS, axis=-2) for origin in origins)
    rounded = (np.rint(each) - origin for each, origin in zip(points, origins, strict=True))
    offsets = np.stack([each.astype(np.int8) for each in rounded])
    # Manhattan distance grows along a pass, so it gives each cell a slot of its own.
    slots = np.abs(offsets).sum(-1, keepdims=True, dtype=np.int8)
    table = np.zeros((*offsets.shape[:3], slots.max() + 1, 2), np.int8)
    np.put_along_axis(table, slots, offsets, axis=-2)
    return table


def classic_referee(attempt: Attempt, time: jax.Array, params: EnvParams) -> Verdict:
    """Judge by the classic rules, in which a crash is a step too.

    One step past the limit comes first; then the goal; then the crash.
    """
    goal = cells_for_goal(params.coverage_goal, attempt.all_cells, strictly=True)
    return time + 1, first_outcome(
        (time >= params.max_steps_in_episode, Outcome.MAX_STEPS),
        (attempt.explored_cells >= goal, Outcome.EXPLORATION_COMPLETE),
        (attempt.off_map, Outcome.OUT_OF_BOUNDS),
        (attempt.blocked, Outcome.COLLISION),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassicConfig(ExplorationConfig):
    """The keywords of the classic rules.

    With a `lattice`, its three keywords replace `num_obstacles` and `obstacle_size`.
    """

    observation_type: str = option("gray", checks.choice, OBSERVATION_TYPES)
    lattice: int | None = option(None, checks.optional(checks.integer), 1, 316)
    lattice_noise: int = option(1, checks.integer, 0, MAX_SIDE)
    lattice_size: int = option(2, checks.integer, 2, MAX_SIDE)
    margin: int = option(1, checks.integer, 0, MAX_SIDE)
    start: tuple[int, int] | str | None = option((0, 0), check_start)
    level: int | None = option(None, checks.optional(checks.integer), 1, len(LEVELS))

    steps_past_limit: ClassVar[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        side, width = self.grid_size
        if side != width:
            raise ValueError(
                f"the classic rules need a square map, not {side}×{width}; "
                f"try {checks.argument('grid_size', side)}"
            )
        checks.integer(f"margin, on a map of side {side},", self.margin, 0, (side - 1) // 2)
        if self.lattice:
            name = f"lattice, on a map of side {side} with margin {self.margin},"
            checks.integer(name, self.lattice, 1, side - 2 * self.margin)

    def replace(self, /, **overrides: Any) -> Self:
        """Copy the configuration, with some keywords changed.

        `level` sets several keywords, and any given beside it come first.
        """
        level = checks.optional(checks.integer)("level", overrides.get("level"), 1, len(LEVELS))
        return super().replace(**(LEVELS[level] if level else {}) | overrides)

    def idle_keywords(self) -> dict[str, str]:
        if self.lattice:
            return dict.fromkeys(["num_obstacles", "obstacle_size"], "the lattice replaces it")
        return dict.fromkeys(["lattice_noise", "lattice_size"], "there is no lattice")

    @property
    def moves_starts(self) -> bool:
        return self.start not in (None, (0, 0))

    def _check_on_map(self, start: tuple[int, int]) -> None:
        checks.pair("start", start, 0, self.grid_size[0] - 1)

    def size_for(self, shape: Shape) -> Shape:
        return max(shape), max(shape)

    def game(self) -> Game:
        terrain = (
            Lattice(self.lattice, self.lattice_noise, self.lattice_size, self.margin)
            if self.lattice
            else Rectangles(self.num_obstacles, self.obstacle_size, (self.margin, self.margin + 1))
        )
        start = self.start or (0, 0)
        return self.build_game(
            terrain=terrain if isinstance(start, str) else Cleared(terrain, start),
            sensor=TwoPassLidar(self.lidar_range, self.lidar_channels),
            referee=classic_referee,
            start=start,
        )


_EXPERIMENT = ClassicConfig(lattice_size=2, bonus_reward=0, coverage_goal=0.99)

CONFIGS = {
    "MarsExplorer-Classic-v0": ClassicConfig(),
    "MarsExplorer-Classic-42-v0": _EXPERIMENT.replace(
        grid_size=42,
        lattice=6,
        lattice_noise=2,
        collision_reward=-50,
        out_of_bounds_reward=-50,
        max_steps=2500,
    ),
    "MarsExplorer-Classic-84-v0": _EXPERIMENT.replace(
        grid_size=84,
        lattice=12,
        lattice_noise=3,
        collision_reward=0,
        out_of_bounds_reward=0,
        max_steps=10_000,
    ),
}
