"""mars-jax beside its baselines and its peers, all in one run: `python -m benchmarks.compare`.

Every row gets the same single CPU core, or the same accelerators.
"""

import os
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import click
import jax
import jax.numpy as jnp
import numpy as np

import mars_jax
from benchmarks import peers, puffer
from benchmarks.plain import Plain
from benchmarks.timing import keep_to_one_core
from mars_jax import agents, tasks
from mars_jax.cli import runtime
from mars_jax.evaluation import throughput
from mars_jax.evaluation.tables import text_table
from tests import classic_oracle, oracle

PEERS = {
    "XLand-MiniGrid Empty-16x16": ("xminigrid", "MiniGrid-Empty-16x16"),
    "NAVIX Empty-16x16": ("navix", "Navix-Empty-16x16-v0"),
    "gymnax FourRooms": ("gymnax", "FourRooms-misc"),
    "Foragax TwoBiomeLarge": ("foragax", "ForagaxTwoBiomeLarge-v1"),
}
CLASSIC, FORAGER = "MarsExplorer-Classic-v0", "MarsForager-TwoBiome-v0"
LARGE = tasks.get_task("mars_large_0000").spec


def median_seconds(work: Callable[[], object], runs: int = 5) -> float:
    """The median time of some runs, after one to warm up."""
    seconds = []
    for _ in range(runs + 1):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds[1:])


def oracle_rate(steps: int = 1000) -> float:
    """Steps a second of the tests' oracle, on one core, with uniform actions and resets."""
    shape, choices = LARGE["grid_size"], random.Random(0)

    def new_episode() -> oracle.Episode:
        obstacles = oracle.terrain(
            choices.randrange(2**32), *shape, LARGE["num_obstacles"], *LARGE["obstacle_size"]
        )
        return oracle.Episode(
            obstacles, *shape, LARGE["lidar_range"], LARGE["lidar_channels"], LARGE["max_steps"]
        )

    def play() -> None:
        episode = new_episode()
        for _ in range(steps):
            episode.move(choices.randrange(4))
            episode = new_episode() if episode.termination else episode
            episode.observe()

    return steps / median_seconds(play)


def classic_oracle_rate(scans: int = 300) -> float:
    """Scans a second of the tests' NumPy sensor, which stands in for the 2021 program."""
    obstacles = np.asarray(mars_jax.make(CLASSIC).reset(jax.random.key(0))[1].obstacles)
    free = np.argwhere(~obstacles)[:scans, ::-1]
    return scans / median_seconds(
        lambda: [classic_oracle.scan(obstacles, at, 6, 32) for at in free]
    )


def bandwidth(size: int = 2**28) -> float:
    """Bytes read and written a second, by adding one to a buffer too large for any cache."""
    add_one = jax.jit(lambda words: words + 1, donate_argnums=0)
    buffers = [jnp.zeros(size // 4, jnp.uint32, device=device) for device in jax.local_devices()]

    def sweep() -> None:
        buffers[:] = jax.block_until_ready([add_one(buffer) for buffer in buffers])

    return 2 * size * len(buffers) / median_seconds(sweep)


@click.command(help=__doc__)
@click.option("--batch", type=int, help="Episodes at once.  [default: 1024 on a CPU, else 131072]")
@click.option("--peers/--no-peers", "with_peers", default=True, help="Install and time the peers.")
@click.option("--pufferlib", metavar="FOLDER", help="Its unpacked source, to build and time Grid.")
def main(batch: int | None, with_peers: bool, pufferlib: str | None) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The peers share the GPU.
    keep_to_one_core()
    runtime.start_jax(all_cores=False, cache=False)
    batch = batch or throughput.usual_batch()
    subjects = {
        f"mars-jax {tier}, {stream}": throughput.subject(mars_jax.make(env_id), stream)
        for tier, env_id in tasks.TIERS.items()
        for stream in throughput.STREAMS
    }
    windowed = mars_jax.make(tasks.TIERS["large"], aperture_size=11)
    subjects["mars-jax large, 11×11 view, uniform"] = throughput.subject(windowed, "uniform")
    subjects["plain JAX large, uniform"] = throughput.subject(Plain(LARGE), "uniform")
    subjects["mars-jax classic"] = throughput.subject(mars_jax.make(CLASSIC), "uniform")
    subjects["mars-jax forager"] = throughput.subject(mars_jax.make(FORAGER), "uniform")
    found = dict(
        zip(subjects, throughput.race(list(subjects.values()), batch, 100, 5), strict=True)
    )
    if with_peers:
        found |= {name: peers.run(*peer, batch) for name, peer in PEERS.items()}

    ours = found["mars-jax large, uniform"]
    # A step reads the state, and writes the observation and the explored half of the state.
    least_bytes = 1.5 * ours.state_bytes + ours.observation_bytes
    bytes_per_second = bandwidth()
    rates = {name: measured.steps_per_second for name, measured in found.items()}
    if pufferlib:
        rates["PufferLib Grid, 11×11 view"] = puffer.rate(Path(pufferlib), batch)
    rates["plain Python large, uniform"] = oracle_rate()
    rates["NumPy classic sensor"] = classic_oracle_rate()
    rates["memory floor, large"] = bytes_per_second / least_bytes

    lines = [["", "steps/s", "large uniform ÷ this", "resets", "obs B", "state B", "compile s"]]
    for name, rate in rates.items():
        details = [""] * 4
        if measured := found.get(name):
            sizes = [str(measured.observation_bytes), str(measured.state_bytes)]
            details = [f"{measured.reset_share:.1%}", *sizes, f"{measured.compile_seconds:.1f}"]
        lines.append([name, f"{rate:,.0f}", f"{ours.steps_per_second / rate:,.2f}", *details])
    print(text_table(lines))
    print(f"batch {batch}; {throughput.hardware()}")
    print(f"floor: {least_bytes:.0f} B a step at {bytes_per_second / 1e9:.1f} GB/s")
    for mine, other in ("classic", "NumPy classic sensor"), ("forager", "Foragax TwoBiomeLarge"):
        if other in rates:
            print(f"{mine} ÷ {other}: {rates[f'mars-jax {mine}'] / rates[other]:.1f}")
    seconds = median_seconds(lambda: mars_jax.evaluate(agents.frontier))
    print(f"all 1,000 tasks with frontier, compiled: {seconds:.2f} s")


if __name__ == "__main__":
    main()
