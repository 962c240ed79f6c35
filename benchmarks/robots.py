"""Whole runs of a robot in ir-sim: `python -m benchmarks.robots MAP... [--agent NAME]...`.

Each map is taken to have cells of 5 cm, and is played from three starts.
"""

import click

from examples import robot_sim
from mars_jax import agents


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, required=True)
@click.option("--agent", "names", multiple=True, default=["utility", "scout"])
@click.option("--starts", default=3)
def main(paths: tuple[str, ...], names: tuple[str, ...], starts: int) -> None:
    print("map, agent, start, status, collided, metres, floor seen")
    for path in paths:
        walls = robot_sim.walls_of(path)
        for name in names:
            for seed in range(starts):
                trip = robot_sim.explore(walls, getattr(agents, name), seed)
                figures = trip.status, trip.collided, f"{trip.metres:.1f}", f"{trip.seen:.2%}"
                print(path, name, seed, *figures, sep=", ", flush=True)


if __name__ == "__main__":
    main()
