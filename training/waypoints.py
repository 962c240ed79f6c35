"""Train scout's network for dungeons, on the folder of maps DUNGEONS and on generated buildings."""

import click
import jax
import numpy as np

import mars_jax
from mars_jax import agents
from training.together import Game, train_together

BUILDING = "MarsWaypoints-v0"
SHAPE = 180, 264
"""Small buildings have short episodes, so more of them end in a run."""

ENVS = {"dungeons": 32, "buildings": 20}
"""With these, an update of either game takes about as long."""

HALLS_FOR_EACH = 6


def hall(rng: np.random.Generator) -> mars_jax.Level:
    """One room of any size, with pillars, crates and thin partitions."""
    height, width = rng.integers(50, SHAPE, endpoint=True)
    walls = np.zeros((height, width), bool)
    for _ in range(rng.poisson(walls.size / rng.uniform(600, 3000))):
        sides = rng.integers(2, [[6, 6], [20, 20], [4, 60]][rng.integers(3)])
        tall, wide = rng.permutation(sides)
        y, x = rng.integers(walls.shape)
        walls[y : y + tall, x : x + wide] = True
    walls[[0, -1]] = True
    walls[:, [0, -1]] = True
    y, x = np.argwhere(~walls)[0]
    return mars_jax.Level(walls, (int(x), int(y))).with_scale(0.1, 0.1)


def buildings(each: int) -> list[mars_jax.Level]:
    """So many each of rooms, caves and mazes, and more halls, whose episodes are short."""
    rng = np.random.default_rng(0)
    levels = [hall(rng) for _ in range(HALLS_FOR_EACH * each)]
    keys = jax.random.split(jax.random.key(2**30), each)
    for terrain in "rooms", "caves", "maze":
        env = mars_jax.make(BUILDING, terrain=terrain, grid_size=SHAPE)
        levels += jax.device_get(jax.lax.map(env.sample_level, keys))
    return levels


@click.command(help=__doc__)
@click.argument("dungeons")
@click.argument("out")
@click.option("--init", help="Weights to start from.")
@click.option("--updates", default=520)
@click.option("--rate", default=2e-3, help="The first learning rate; it falls to zero.")
def main(dungeons: str, out: str, init: str | None, updates: int, rate: float) -> None:
    jax.config.update("jax_num_cpu_devices", len(ENVS))
    maps = mars_jax.load_maps(dungeons)
    envs = {
        "dungeons": mars_jax.make("MarsWaypoints-Dungeon-v0", levels=maps, start="random"),
        "buildings": mars_jax.make(BUILDING, levels=buildings(300), start="random"),
    }
    games = {name: Game(envs[name], count) for name, count in ENVS.items()}
    settings = agents.Settings(learning_rate=rate, residual=0.8, imitation=0)
    train_together(games, [[name] for name in games], settings, updates, out, init)


if __name__ == "__main__":
    main()
