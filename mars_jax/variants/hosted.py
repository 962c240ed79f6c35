"""The hosted benchmark's rules, its three tiers, and the terrain families under them."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax.core.level import Level
from mars_jax.core.params import EnvParams
from mars_jax.core.rules import Game
from mars_jax.core.sensor import Lidar, Sensor
from mars_jax.core.terrain import FIRST_SEEDS, Cleared, Rectangles, Terrain, as_terrain, first_share
from mars_jax.host import checks, devices, pytree
from mars_jax.kernels import bitmap
from mars_jax.variants import families
from mars_jax.variants.config import ExplorationConfig, check_start, check_terrain, option
from mars_jax.variants.rovers import heading, team, view


@functools.lru_cache(maxsize=2048)
def _task_map(terrain: Rectangles, shape: bitmap.Shape, seed: int) -> np.ndarray:
    """The packed obstacles of a task."""
    return bitmap.pack_on_host(terrain.from_seed(seed, shape))


def _check_terrain(name: str, value: Any) -> Any:
    if isinstance(value, str) and value not in families.NAMES:
        raise ValueError(
            f"{name} must be a hashable function of (key, shape), or one of "
            f"{', '.join(families.NAMES)}, not {checks.brief(value)}"
        )
    return value if isinstance(value, str) else check_terrain(name, value)


def _check_team_size(name: str, value: Any) -> int:
    try:
        return checks.integer(name, value, 1, team.MAX_ROVERS)
    except ValueError as error:
        raise ValueError(f"{error}. For the single rover, leave it out") from None


@dataclasses.dataclass(frozen=True, kw_only=True)
class HostedConfig(ExplorationConfig):
    """The hosted rules. A `terrain` replaces the rectangles, and with them the tasks."""

    terrain: Terrain | str | None = option(None, _check_terrain)
    num_tasks: int = option(0, checks.integer, 0, 10_000)
    start: tuple[int, int] | str | None = option(None, check_start)
    field_of_view: int | None = option(None, checks.optional(checks.integer), 1, 360)
    ray_dropout: float | None = option(None, checks.optional(checks.number), 0, 1)
    num_rovers: int | None = option(None, checks.optional(_check_team_size))
    spread: bool = option(False, checks.boolean)
    contact: str = option("pass", checks.choice, ("pass", "block"))
    radio_range: float | None = option(None, checks.optional(checks.number), 0, 10_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_rovers is None:
            for name in "spread", "contact", "radio_range":
                if getattr(self, name) != getattr(HostedConfig, name):
                    raise ValueError(f"{name} is for a team; give num_rovers too")
            return
        _, shape, dtype = self.game().observation_space()
        # A step holds an observation a few times over.
        needed = 4 * math.prod(shape) * np.dtype(dtype).itemsize
        devices.check_memory(f"one step of {self.num_rovers} rovers", needed, on_host=True)

    @property
    def rectangles(self) -> Rectangles:
        return Rectangles(self.num_obstacles, self.obstacle_size)

    @property
    def task_count(self) -> int:
        return 0 if self.terrain else self.num_tasks

    def idle_keywords(self) -> dict[str, str]:
        if not self.terrain:
            return {}
        names = ["num_tasks"]
        if self.terrain != "mixed":
            names += ["num_obstacles", "obstacle_size"]
        return dict.fromkeys(names, "the terrain replaces the rectangles and the tasks")

    def sensor(self) -> Sensor:
        return Lidar(self.lidar_range, self.lidar_channels)

    def game(self) -> Game:
        terrain = self.terrain or self.rectangles
        if isinstance(terrain, str):
            terrain = families.by_name(terrain, self.rectangles)
        terrain = as_terrain(terrain)
        # A family keeps no corner free, so there the start is random unless one is given.
        start = self.start or ("random" if terrain.connected else (0, 0))
        if terrain.connected and isinstance(start, tuple):
            terrain = families.Entered(terrain, start)
        elif not self.terrain and isinstance(start, tuple) and start != (0, 0):
            terrain = Cleared(terrain, start)
        game = self.build_game(terrain=terrain, sensor=self.sensor(), start=start)
        return self._with_rovers(game) if self.num_rovers or self.field_of_view else game

    def _with_rovers(self, game: Game) -> Game:
        parts = pytree.fields_of(game)
        parts["view"] = view.widened(game.view, self.field_of_view is not None)
        kind = team.TeamGame if self.num_rovers else heading.HeadingGame
        keywords = {field.name for field in dataclasses.fields(kind)} - parts.keys()
        return kind(**parts, **{name: getattr(self, name) for name in keywords})

    def task_key(self, index: Any, split: str) -> jax.Array | None:
        return jax.random.key(FIRST_SEEDS[split] + jnp.int32(index)) if self.spread else None

    def task_levels(self, seeds: Sequence[int]) -> Level:
        """Stack the maps of the tasks with these seeds, on the host."""
        count = self.num_obstacles
        if self.obstacle_share is not None:  # A seed's first rectangles do not depend on the rest.
            wanted = np.float32(self.obstacle_share) * np.float32(count)
            count = int((np.arange(count) + 0.5 < wanted).sum())
        placed = Rectangles(count, self.obstacle_size)
        maps = np.stack([_task_map(placed, self.grid_size, seed) for seed in seeds])
        return Level.packed(maps, np.zeros((len(maps), 2), np.int32), self.grid_size[1])

    def task_level(self, index: Any, split: str, params: EnvParams) -> Level:
        first = FIRST_SEEDS[checks.choice("split", split, FIRST_SEEDS)]
        seeds = range(first, first + self.task_count)
        if not seeds:
            return super().task_level(index, split, params)
        if not pytree.is_traced(index):
            seeds = seeds[checks.integer("the task index", index, 0, len(seeds) - 1) :][:1]
            index = np.int32(0)
        elif index.shape or not jnp.issubdtype(index.dtype, jnp.integer):
            raise ValueError(
                f"the task index must be one integer, not {index.dtype}{list(index.shape)}"
            )
        # The limit must fit the index's type, which may be as small as int8.
        valid = (index >= 0) & (index <= min(len(seeds) - 1, jnp.iinfo(index.dtype).max))
        xp = pytree.array_module(index)
        index = index.astype(np.int32)
        if params.obstacle_share is None:
            maps = [_task_map(self.rectangles, self.grid_size, seed) for seed in seeds]
            bits = xp.asarray(np.stack(maps))[index]
        else:
            boxes = np.stack([self.rectangles.seeded_boxes(x, self.grid_size).T for x in seeds])
            placed = first_share(jnp.asarray(boxes, jnp.int32)[index], params.obstacle_share)
            bits = bitmap.rectangles(placed, self.obstacle_size[1], self.grid_size)
            xp = jnp
        start = xp.where(valid, np.zeros(2, np.int32), np.int32(-1))
        found = Level.packed(xp.where(valid, bits, np.uint32(0)), start, self.grid_size[1])
        if isinstance(self.start, tuple):
            dataclasses.replace(found, start=np.array(self.start)).check_starts()
        if self.moves_starts:  # A task's own seed decides its random start.
            found = self.game().fit(jax.random.key(seeds[0] + index), found)
        return found


CONFIGS = {
    "MarsExplorer-Small-v0": HostedConfig(
        grid_size=(11, 11),
        num_obstacles=5,
        obstacle_size=(1, 2),
        lidar_range=4,
        max_steps_in_episode=150,
        num_tasks=334,
    ),
    "MarsExplorer-Medium-v0": HostedConfig(
        grid_size=(21, 21),
        num_obstacles=12,
        obstacle_size=(2, 2),
        lidar_range=6,
        max_steps_in_episode=400,
        num_tasks=333,
    ),
    "MarsExplorer-Large-v0": HostedConfig(
        grid_size=(41, 41),
        num_obstacles=30,
        obstacle_size=(2, 3),
        lidar_range=8,
        max_steps_in_episode=1000,
        num_tasks=333,
    ),
}


CONFIGS |= {
    f"MarsExplorer-{name.title()}-v0": dataclasses.replace(
        CONFIGS["MarsExplorer-Large-v0"],
        terrain=name,
        num_tasks=0,
        coverage_of="reachable",
        max_steps_in_episode=2000,
    )
    for name in families.NAMES
}
