"""Train scout's two networks for teams and cameras, and write them into the folder OUT.

One trains on the folder of maps DRONES, and the other on generated buildings. Each plays several
sizes of team and fields of view.
"""

from pathlib import Path

import click
import jax

import mars_jax
from mars_jax import agents
from training.together import Game, train_together

BUILDING = "MarsWaypoints-v0"
SHAPE = 192, 256
"""Small buildings have short episodes, so more of them end in a run."""

BUILDINGS_EACH = 300
SETTINGS = agents.Settings(hidden=(48, 48), minibatches=4, residual=1, imitation=0)


def for_drones(folder: str, updates: int, out: Path) -> None:
    maps = mars_jax.load_maps(folder, start="marvel", cell_size=2)

    def env(rovers: int, view: int) -> mars_jax.MarsExplorer:
        rules = {"num_rovers": rovers, "field_of_view": view}
        return mars_jax.make("MarsWaypoints-Drones-v0", levels=maps, **rules)

    # With these numbers of episodes, an update of each game takes about as long.
    games = {
        "four": Game(env(4, 120), 24),
        "two": Game(env(2, 120), 38),
        "eight": Game(env(8, 120), 14),
        "narrow": Game(env(4, 90), 24),
        "wide": Game(env(4, 180), 24),
    }
    turns = [["four"], ["eight", "narrow", "two", "wide"]]
    train_together(games, turns, SETTINGS, updates, out)


def for_buildings(updates: int, out: Path) -> None:
    keys = jax.random.split(jax.random.key(2**30), BUILDINGS_EACH)
    levels = []
    for terrain in "offices", "rooms", "warehouse":
        generator = mars_jax.make(BUILDING, terrain=terrain, grid_size=SHAPE)
        levels += jax.device_get(jax.lax.map(generator.sample_level, keys))

    def env(rovers: int, view: int) -> mars_jax.MarsExplorer:
        rules = {"num_rovers": rovers, "field_of_view": view, "max_steps": 800}
        return mars_jax.make(BUILDING, levels=levels, grid_size=SHAPE, start="random", **rules)

    games = {
        "three cameras": Game(env(3, 90), 14),
        "two all round": Game(env(2, 360), 22),
        "one camera": Game(env(1, 120), 26),
    }
    turns = [["three cameras"], ["two all round", "one camera"]]
    train_together(games, turns, SETTINGS, updates, out)


@click.command(help=__doc__)
@click.argument("drones")
@click.argument("out", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--drone-updates", default=600)
@click.option("--building-updates", default=160)
def main(drones: str, out: Path, drone_updates: int, building_updates: int) -> None:
    jax.config.update("jax_num_cpu_devices", 2)
    for_drones(drones, drone_updates, out / "scout-drones.npz")
    for_buildings(building_updates, out / "scout-teams.npz")


if __name__ == "__main__":
    main()
