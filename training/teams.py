"""Train scout's network for teams and cameras, on the folder of maps DRONES and on buildings.

The buildings are generated. The games differ in the size of the team and in the field of view.
"""

import click
import jax

import mars_jax
from mars_jax import agents
from training.together import Game, train_together

DRONES = "MarsWaypoints-Drones-v0"
BUILDING = "MarsWaypoints-v0"
SHAPE = 192, 256
"""Small buildings have short episodes, so more of them end in a run."""

BUILDINGS_EACH = 300
TURNS = [
    ["4 drones", "8 drones", "4 drones", "2 drones"],
    ["3 cameras", "4 wide drones", "2 lidars", "4 narrow drones", "1 camera"],
]
SETTINGS = agents.Settings(hidden=(48, 48), minibatches=4, residual=1, imitation=0)


def buildings() -> list[mars_jax.Level]:
    keys = jax.random.split(jax.random.key(2**30), BUILDINGS_EACH)
    levels = []
    for terrain in "offices", "rooms", "warehouse":
        env = mars_jax.make(BUILDING, terrain=terrain, grid_size=SHAPE)
        levels += jax.device_get(jax.lax.map(env.sample_level, keys))
    return levels


def games(folder: str) -> dict[str, Game]:
    """The numbers of episodes make an update of each game take about as long."""
    maps = mars_jax.load_maps(folder, start="marvel", cell_size=2)
    indoors = {"levels": buildings(), "grid_size": SHAPE, "start": "random", "max_steps": 800}

    def drones(rovers: int, view: int, num_envs: int) -> Game:
        env = mars_jax.make(DRONES, levels=maps, num_rovers=rovers, field_of_view=view)
        return Game(env, num_envs)

    def building(rovers: int, view: int, num_envs: int) -> Game:
        env = mars_jax.make(BUILDING, **indoors, num_rovers=rovers, field_of_view=view)
        return Game(env, num_envs)

    return {
        "4 drones": drones(4, 120, 24),
        "2 drones": drones(2, 120, 38),
        "8 drones": drones(8, 120, 14),
        "4 narrow drones": drones(4, 90, 24),
        "4 wide drones": drones(4, 180, 24),
        "3 cameras": building(3, 90, 14),
        "2 lidars": building(2, 360, 20),
        "1 camera": building(1, 120, 26),
    }


@click.command(help=__doc__)
@click.argument("drones")
@click.argument("out")
@click.option("--init", help="Weights to start from.")
@click.option("--updates", default=600)
@click.option("--rate", default=5e-3, help="The first learning rate; it falls to zero.")
def main(drones: str, out: str, init: str | None, updates: int, rate: float) -> None:
    jax.config.update("jax_num_cpu_devices", len(TURNS))
    train_together(games(drones), TURNS, SETTINGS.replace(learning_rate=rate), updates, init, out)


if __name__ == "__main__":
    main()
