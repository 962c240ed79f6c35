"""The keywords of the forager ids."""

import dataclasses
import math

from mars_jax.core.observations import COLORS, OBSERVATION_TYPES, Cell
from mars_jax.core.sensor import Lidar, Sensor
from mars_jax.core.terrain import Cleared, Rectangles
from mars_jax.host import checks
from mars_jax.variants.config import (
    MAX_SIDE,
    Config,
    check_aperture,
    check_sides,
    check_start,
    option,
)
from mars_jax.variants.forager.game import Foraging
from mars_jax.variants.forager.objects import Biome, Kind, Zones, check_biomes
from mars_jax.variants.forager.regrowth import TIMINGS
from mars_jax.variants.forager.schedules import SquareWave
from mars_jax.variants.forager.sight import EVERYTHING, ForagerView, WrappedLidar


@dataclasses.dataclass(frozen=True, kw_only=True)
class ForagerConfig(Config):
    """The keywords of a forager.

    Attributes:
        max_steps_in_episode: it ends nothing; it is how long an evaluation plays.
        period: replaces that of every reward that is a square wave.
    """

    observation_type: str = option("color", checks.choice, OBSERVATION_TYPES)
    aperture_size: int | tuple[int, int] = option(5, check_aperture)
    grid_size: tuple[int, int] = option(15, checks.pair, 2, MAX_SIDE)
    biomes: tuple[Biome, ...] = option((), check_biomes)
    num_obstacles: int = option(0, checks.integer, 0, 100_000)
    obstacle_size: tuple[int, int] = option((1, 2), check_sides)
    start: tuple[int, int] | str | None = option(None, check_start)
    wrap: bool = option(False, checks.boolean)
    occlusion: bool = option(True, checks.boolean)
    lidar_range: int | None = option(None, checks.optional(checks.integer), 1, 32)
    lidar_channels: int | None = option(None, checks.optional(checks.integer), 1, 360)
    random_shift_max_steps: int = option(0, checks.integer, 0, 2**30)
    max_steps_in_episode: int = option(1000, checks.integer, 1, 10**9)
    movement_cost: float = option(0.0, checks.number)
    timing: str = option("own", checks.choice, TIMINGS)
    centred_rewards: bool = option(False, checks.boolean)
    hint: tuple[int, int] | None = option(None, checks.optional(checks.pair), 1, 2**30)
    period: int | None = option(None, checks.optional(checks.integer), 2, 2**31 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        Zones(self.biomes).index(self.grid_size)
        checks.integer("the number of kinds", len(Zones(self.biomes).kinds), 0, 250)
        if self.hint and all(kind.blocking for kind in Zones(self.biomes).kinds):
            raise ValueError("a hint names the best biome, so some biome must have food")
        if self.hint and self.hint[0] > self.hint[1]:
            raise ValueError(f"hint is (steps shown, in every so many), not {self.hint}")
        waves = [kind for kind in Zones(self.biomes).kinds if isinstance(kind.reward, SquareWave)]
        if self.period and not waves:
            checks.refuse_unused("period", "no reward in this world is a square wave")
        if self.wrap and self.lidar_range:
            name = "lidar_range, on a map that wraps,"
            checks.integer(name, self.lidar_range, 1, min(self.grid_size))

    def idle_keywords(self) -> dict[str, str]:
        names = [] if self.occlusion else ["lidar_range", "lidar_channels"]
        return dict.fromkeys(names, "without occlusion all is in sight")

    def view(self) -> ForagerView:
        kinds = Zones(self.biomes).kinds
        colors = (*COLORS, *(kind.color for kind in kinds))
        looks = [*Cell, *(kind.family or kind for kind in kinds)]
        distinct = list(dict.fromkeys(looks))
        families = tuple(map(distinct.index, looks)) if len(distinct) < len(looks) else None
        aperture = super().view().aperture
        return ForagerView(
            self.observation_type, aperture, colors, self.wrap, families, has_more_kinds=bool(kinds)
        )

    def sensor(self) -> Sensor:
        """By default the LIDAR just covers the aperture, with rays enough to skip no cell."""
        if not self.occlusion:
            return EVERYTHING
        height, width = self.view().aperture or (11, 11)
        to_corner = max(1, math.ceil(math.hypot(height // 2, width // 2)))
        reach = self.lidar_range or min(to_corner, 32, *(self.grid_size if self.wrap else ()))
        lidar = Lidar(reach, self.lidar_channels or max(32, 8 * reach))
        return WrappedLidar(lidar) if self.wrap else lidar

    def _with_period(self, kind: Kind) -> Kind:
        if self.period is None or not isinstance(kind.reward, SquareWave):
            return kind
        return kind.replace(reward=kind.reward.replace(period=self.period))

    def game(self) -> Foraging:
        start = self.start or (self.grid_size[1] // 2, self.grid_size[0] // 2)
        terrain = Rectangles(self.num_obstacles, self.obstacle_size)
        return Foraging(
            shape=self.grid_size,
            terrain=terrain if isinstance(start, str) else Cleared(terrain, start),
            sensor=self.sensor(),
            view=self.view(),
            start=start,
            reward_delay=self.reward_delay,
            zones=Zones(tuple(biome.with_kinds(self._with_period) for biome in self.biomes)),
            moves_starts=self.moves_starts,
            wrap=self.wrap,
            random_shift=self.random_shift_max_steps,
            timing=self.timing,
            centred=self.centred_rewards,
            hint=self.hint,
        )
