"""The hosted benchmark's rules, and its three tiers."""

import dataclasses

from mars_jax._host import checks
from mars_jax.core.lidar import Lidar
from mars_jax.core.rules import Game
from mars_jax.core.scoring import REWARDS
from mars_jax.core.terrain import Rectangles, Terrain
from mars_jax.variants.config import ExplorationConfig, check_terrain, option


@dataclasses.dataclass(frozen=True, kw_only=True)
class HostedConfig(ExplorationConfig):
    """The hosted rules. A `terrain` replaces the rectangles, and with them the tasks."""

    terrain: Terrain | None = option(None, check_terrain)
    num_tasks: int = option(0, checks.integer, 0, 10_000)

    @property
    def rectangles(self) -> Rectangles:
        return Rectangles(self.num_obstacles, self.obstacle_size)

    @property
    def task_count(self) -> int:
        return 0 if self.terrain else self.num_tasks

    def game(self) -> Game:
        return Game(
            shape=self.grid_size,
            terrain=self.terrain or self.rectangles,
            sensor=Lidar(self.lidar_range, self.lidar_channels),
            reward=REWARDS[self.reward],
            view=self.view(),
            reward_delay=self.reward_delay,
        )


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
