"""Speed targets as ratios, each from subjects that take turns: `python -m benchmarks.ratios`.

It uses JAX's default devices, as a notebook does. Name some of the groups to run only those.
"""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import jax
import jax.numpy as jnp
import numpy as np

import mars_jax
from benchmarks import workloads
from benchmarks.plain import Plain
from benchmarks.timing import in_turns
from mars_jax import tasks
from mars_jax.evaluation import throughput
from mars_jax.evaluation.playing.throughput import Subject, subject
from mars_jax.evaluation.row_log import RowLog
from mars_jax.evaluation.tables import text_table

LARGE = tasks.TIERS["large"]
Ratios = Iterator[tuple[str, float, str]]


def rates(subjects: list[Subject], batch: int | None = None, steps: int = 50) -> np.ndarray:
    found = throughput.race(subjects, batch or throughput.usual_batch(), steps, runs=11)
    return np.array([each.steps_per_second for each in found])


def plain() -> Ratios:
    envs = mars_jax.make(LARGE), Plain(tasks.get_task("mars_large_0000").spec)
    ours, theirs = rates([subject(env, "uniform") for env in envs], steps=30)
    target = "≥ 18" if jax.device_count() == 1 else "≥ 33"
    yield f"rate against plain JAX, {jax.device_count()} device(s)", ours / theirs, target


def batches() -> Ratios:
    env = mars_jax.make(LARGE)

    def building_all(key: jax.Array, state: mars_jax.EnvState, action: jax.Array) -> tuple:
        _, moved, reward, *_ = env.step_env(key, state, action)
        state = jax.tree.map(functools.partial(jnp.where, moved.done), env.reset(key)[1], moved)
        return env.get_obs(state), state, reward, moved.done

    ours = subject(env, "uniform")
    for batch in 1, 4, 8, 16, 32, 64:
        mine, other = rates([ours, ours._replace(step=building_all)], batch, 32_000 // (batch + 8))
        yield f"rate against building every reset, batch {batch}", mine / other, "≥ 1"


def sides() -> Ratios:
    envs = [
        mars_jax.make(LARGE, grid_size=side, aperture_size=9, crash="block") for side in (41, 1024)
    ]
    subjects = [Subject(env.reset, env.step_env, throughput.uniform_action) for env in envs]
    for batch in 64, 256:
        small, big = rates(subjects, batch, steps=200)
        yield f"cost of side 1024 against 41, 9×9 view, batch {batch}", small / big, "≤ 8"


def levels() -> Ratios:
    env, keys = mars_jax.make(LARGE), jax.random.split(jax.random.key(0), 100_000)
    drawn = jax.lax.map(env.sample_level, keys, batch_size=1000)
    yield "100,000 levels, MB", sum(x.nbytes for x in jax.tree.leaves(drawn)) / 1e6, "< 100"
    envs = env, mars_jax.make(LARGE, levels=drawn)
    fresh, stored = rates([subject(env, "uniform") for env in envs])
    yield "cost with those levels against without", fresh / stored, "≤ 1.2"


def families() -> Ratios:
    names = "Large", "Maze", "Rooms", "Caves", "Mixed"
    found = rates([subject(mars_jax.make(f"MarsExplorer-{name}-v0"), "safe") for name in names])
    for name, rate in zip(names[1:], found[1:], strict=True):
        yield f"rate of {name} against Large, safe actions", rate / found[0], "≥ 0.5"


def teams() -> Ratios:
    envs = [mars_jax.make(LARGE, num_rovers=count) for count in (None, 4, 32)]
    one, four, many = rates([subject(env, "safe") for env in envs], 256, steps=20)
    yield "cost of a step of 4 rovers against one", one / four, "≤ 5"
    yield "cost of a step of 32 rovers against 4", four / many, "≤ 10"


def lives() -> Ratios:
    works, steps = zip(workloads.lives(1), workloads.lives(4), strict=True)
    one, four = np.divide(steps, in_turns(works))
    yield "rate of PPO on four lives of Unending against one", four / one, "≥ 0.9"


def logs() -> Ratios:
    (row,) = mars_jax.evaluate(mars_jax.agents.random, tiers="small", num_tasks=1).rows()
    for suffix in ".jsonl", ".csv":
        with tempfile.TemporaryDirectory() as folder:
            short, long = (RowLog(Path(folder, name + suffix)) for name in ("short", "long"))
            for log, count in (short, 9), (long, 9_999):
                for _ in range(count):
                    log.add(row)
            early, late = in_turns([functools.partial(log.add, row) for log in (short, long)])
        yield f"cost of logging row 10,000 against row 10, {suffix}", late / early, "≤ 2"


GROUPS = {
    each.__name__: each for each in (plain, batches, sides, levels, families, teams, lives, logs)
}


@click.command(help=__doc__)
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
def main(groups: tuple[str, ...]) -> None:
    found = (ratio for name in groups or GROUPS for ratio in GROUPS[name]())
    lines = [(name, f"{value:.2f}", target) for name, value, target in found]
    print(text_table([("", "measured", "target"), *lines]), throughput.hardware(), sep="\n")


if __name__ == "__main__":
    main()
