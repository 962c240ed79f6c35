"""What `benchmarks.race` times. As a script, it times one workload for each line of its input.

Other commits run this file too, so it keeps to released names.
"""

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

LARGE = "MarsExplorer-Large-v0"
COSTLY = {
    "rooms": "MarsExplorer-Rooms-v0",
    "mixed": "MarsExplorer-Mixed-v0",
    "unending": "MarsForager-Unending-v1",
}
GRAPHS = {"dungeon": "MarsWaypoints-Dungeon-v0", "building": "MarsWaypoints-v0"}
WORLD = "MarsForager-TwoBiomeLarge-v0"
Work = tuple[Callable[[], Any], int]
"""A function, and how many steps, moves or commands a call of it makes."""


def step(env_id: str = LARGE, batch: int = 1024, **keywords: Any) -> Work:
    import jax

    import mars_jax

    env = mars_jax.make(env_id, **keywords)
    steps = 40
    keys = jax.random.split(jax.random.key(0), (steps, batch))

    def advance(carry: tuple, keys: jax.Array) -> tuple:
        bits, probes = jax.random.key_data(keys).T
        # A random cell of each observation decides the action, so each is written in full.
        cells = jax.vmap(lambda seen, at: seen.ravel()[at % seen.size])(carry[0], probes)
        seen, states, rewards, *_ = jax.vmap(env.step)(
            keys, carry[1], ((bits ^ cells.astype(bits.dtype)) % 4).astype(int)
        )
        return (seen, states), rewards.sum()

    run = jax.jit(lambda carry, keys: jax.lax.scan(advance, carry, keys))
    return functools.partial(run, jax.vmap(env.reset)(keys[0]), keys), batch * steps


def waypoint_step(env_id: str, batch: int) -> Work:
    """The steps that `utility` chooses, without the cost of choosing them."""
    import jax

    import mars_jax

    env = mars_jax.make(env_id)
    keys = jax.random.split(jax.random.key(0), (40, batch))
    step = jax.vmap(env.step)

    def choose(carry: tuple, keys: jax.Array) -> tuple:
        graphs, states = carry
        actions = jax.vmap(mars_jax.agents.utility)(keys, graphs)
        return step(keys, states, actions)[:2], actions

    def follow(carry: tuple, inputs: tuple) -> tuple:
        keys, actions = inputs
        graphs, states, rewards, *_ = step(keys, carry[1], actions)
        return (graphs, states), rewards

    first = jax.jit(jax.vmap(env.reset))(keys[0])
    _, actions = jax.jit(lambda: jax.lax.scan(choose, first, keys))()
    run = jax.jit(lambda first, inputs: jax.lax.scan(follow, first, inputs))
    return functools.partial(run, first, (keys, actions)), keys.size


def playing(name: str, env_id: str, **options: Any) -> Work:
    """Whole episodes through `evaluate`, by the move."""
    import mars_jax

    agent = getattr(mars_jax.agents, name)
    play = functools.partial(mars_jax.evaluate, agent, env_id=env_id, **options)
    return play, sum(row["steps"] for row in play().rows())


def first_evaluation() -> Work:
    """`utility` on a building of a user's own, compiling included."""
    import jax

    import mars_jax

    env_id = GRAPHS["building"]
    level = mars_jax.make(env_id, grid_size=(325, 428)).sample_level(jax.random.key(0))

    def run() -> None:
        jax.clear_caches()
        mars_jax.evaluate(mars_jax.agents.utility, env_id=env_id, levels=[level])

    return run, 1


def decisions(name: str, env_id: str) -> Work:
    """An agent's choices, on the graphs of eight episodes that `utility` drives."""
    import jax

    import mars_jax

    env = mars_jax.make(env_id)
    keys = jax.random.split(jax.random.key(0), (64, 8))

    def advance(carry: tuple, keys: jax.Array) -> tuple:
        graphs, states = carry
        actions = jax.vmap(mars_jax.agents.utility)(keys, graphs)
        return jax.vmap(env.step)(keys, states, actions)[:2], graphs

    _, graphs = jax.jit(lambda: jax.lax.scan(advance, jax.vmap(env.reset)(keys[0]), keys))()
    agent = jax.vmap(getattr(mars_jax.agents, name))
    decide = jax.jit(lambda inputs: jax.lax.map(lambda each: agent(*each), inputs))
    return functools.partial(decide, (keys, graphs)), keys.size


def compiling(env_id: str) -> Work:
    """A user's own `jit` of a reset and a scan of steps, for a batch."""
    import jax

    import mars_jax

    env = mars_jax.make(env_id)

    def advance(state: Any, key: jax.Array) -> tuple:
        seen, state, reward, *_ = env.step(key, state, jax.random.randint(key, (), 0, 4))
        return state, reward + seen.sum()

    def play(key: jax.Array) -> jax.Array:
        return jax.lax.scan(advance, env.reset(key)[1], jax.random.split(key, 100))[1]

    def run() -> None:
        jax.clear_caches()
        jax.jit(jax.vmap(play)).lower(keys).compile()

    keys = jax.random.split(jax.random.key(0), 64)
    return run, 1


def ppo(env_id: str = LARGE) -> Work:
    import jax

    import mars_jax

    trainer = mars_jax.agents.PPO(mars_jax.make(env_id))
    run = jax.jit(lambda state: trainer.run(state, 2))
    return functools.partial(
        run, trainer.init(jax.random.key(0))
    ), 2 * trainer.settings.steps_per_update


def moves(name: str) -> Work:
    import jax

    import mars_jax

    env, keys = mars_jax.make(LARGE), jax.random.split(jax.random.key(0), (150, 64))
    agent = getattr(mars_jax.agents, name)

    def advance(carry: tuple, keys: jax.Array) -> tuple:
        actions = jax.vmap(agent)(keys, carry[0])
        return jax.vmap(env.step)(keys, carry[1], actions)[:2], actions

    run = jax.jit(lambda carry, keys: jax.lax.scan(advance, carry, keys))
    return functools.partial(run, jax.vmap(env.reset)(keys[0]), keys), keys.size


def direct(name: str) -> Work:
    import jax

    import mars_jax

    seen, _ = mars_jax.make(LARGE).reset(key := jax.random.key(0))
    return functools.partial(getattr(mars_jax.agents, name), key, seen), 1


def command(*words: str, warm: bool = False) -> Work:
    """On all the cores, as a user runs it."""
    kept = tempfile.TemporaryDirectory()

    def run() -> None:
        with tempfile.TemporaryDirectory() as empty:
            subprocess.run(
                [
                    "taskset",
                    "-c",
                    f"0-{os.cpu_count() - 1}",
                    sys.executable,
                    "-m",
                    "mars_jax",
                    *words,
                ],
                env=os.environ | {"XDG_CACHE_HOME": kept.name if warm else empty},
                stdout=subprocess.DEVNULL,
                check=True,
            )

    return run, 1


def lives(count: int) -> Work:
    import jax

    import mars_jax

    env = mars_jax.make("MarsForager-Unending-v0", aperture_size=9)
    trainer, keys = mars_jax.agents.PPO(env), jax.random.split(jax.random.key(0), count)
    updates = 8192 // trainer.settings.steps_per_update
    run = jax.jit(jax.vmap(lambda state: trainer.run(state, updates)))
    return functools.partial(run, jax.vmap(trainer.init)(keys)), 8192 * count


WORKLOADS: dict[str, tuple[Callable[[], Work], int]] = {
    "step": (step, 31),
    "step-aperture": (functools.partial(step, aperture_size=11), 31),
    **{f"step-{name}": (functools.partial(step, x, 256), 15) for name, x in COSTLY.items()},
    **{f"compile-{name}": (functools.partial(compiling, x), 2) for name, x in COSTLY.items()},
    **{f"step-{name}": (functools.partial(waypoint_step, x, 8), 31) for name, x in GRAPHS.items()},
    **{
        f"{agent}-{name}": (functools.partial(playing, agent, x, episodes=4), 9)
        for agent in ("utility", "scout")
        for name, x in GRAPHS.items()
    },
    "decision-dungeon": (functools.partial(decisions, "scout", GRAPHS["dungeon"]), 15),
    **{
        f"episode-{side}": (
            functools.partial(playing, "utility", GRAPHS["building"], episodes=1, grid_size=side),
            5,
        )
        for side in (200, 640)
    },
    "first-building": (first_evaluation, 3),
    **{f"ppo-{name}": (functools.partial(ppo, x), 5) for name, x in GRAPHS.items()},
    "search": (functools.partial(playing, "search_oracle", WORLD, episodes=4, max_steps=5000), 9),
    "ppo": (ppo, 11),
    **{name: (functools.partial(moves, name), 7) for name in ("frontier", "utility", "scout")},
    **{
        f"direct-{x}": (functools.partial(direct, x), 9)
        for x in ("frontier", "utility", "ppo", "scout")
    },
    "one-life": (functools.partial(lives, 1), 5),
    "four-lives": (functools.partial(lives, 4), 5),
    "eval": (functools.partial(command, "eval"), 3),
    "eval-warm": (functools.partial(command, "eval", warm=True), 5),
    "eval-scout": (functools.partial(command, "eval", "--agent", "scout"), 2),
}
"""Each with its number of turns."""


if __name__ == "__main__":
    import jax

    prepare = functools.cache(WORKLOADS[sys.argv[1]][0])
    for _ in sys.stdin:
        work, count = prepare()
        began = time.perf_counter()
        jax.block_until_ready(work())
        print((time.perf_counter() - began) / count, flush=True)
