"""The waypoint games' speed targets, on one core: `python -m benchmarks.waypoints [GROUP]...`."""

import functools
import tracemalloc
from collections.abc import Iterator
from typing import Any

import click
import jax
import numpy as np

import mars_jax
from benchmarks.timing import in_turns, keep_to_one_core
from benchmarks.trips import trips_of
from mars_jax import agents
from mars_jax.core.policy import bind
from mars_jax.evaluation import throughput
from mars_jax.evaluation.tables import text_table
from mars_jax.kernels import bitmap
from mars_jax.mapping import distance_fields, routes
from mars_jax.variants.waypoints import casting, fans

DUNGEON = "MarsWaypoints-Dungeon-v0"
BUILDING = "MarsWaypoints-v0"
DRONES = "MarsWaypoints-Drones-v0"
# Their environments on one core. They need old packages, so they are not run here.
ARIADNE_STEPS_A_SECOND = 1.7
MARVEL_STEPS_A_SECOND = 5.7

Figures = Iterator[tuple[str, float, str]]


def exploring(
    env: Any, batch: int, steps: int, agent: Any = agents.utility
) -> tuple[functools.partial, Any]:
    """-> a call that takes the steps which an agent chose, and the graphs that they lead to."""
    keys = jax.random.split(jax.random.key(0), (steps, batch))

    @jax.jit
    def play(first: tuple, actions: jax.Array) -> tuple:
        """An action of -1 is left to the agent."""

        def advance(carry: tuple, inputs: tuple) -> tuple:
            graphs, states = carry
            keys, given = inputs
            chosen = jax.lax.cond(
                given.min() < 0, lambda: jax.vmap(agent)(keys, graphs), lambda: given
            )
            return jax.vmap(env.step)(keys, states, chosen)[:2], chosen

        return jax.lax.scan(advance, first, (keys, actions))

    first = jax.jit(jax.vmap(env.reset))(keys[0])
    last, actions = play(first, np.full((*keys.shape, *env.game.action_shape), -1, np.int32))
    return functools.partial(play, first, actions), last


def dungeon() -> Figures:
    env = mars_jax.make(DUNGEON)
    work, (graphs, _) = exploring(env, batch=32, steps=30)
    (seconds,) = in_turns([work], runs=3)
    rate = 32 * 30 / seconds
    yield "dungeon steps a second, batch 32", rate, ""
    yield "the same against ARiADNE's environment", rate / ARIADNE_STEPS_A_SECOND, "≥ 300"

    def decisions(agent: Any) -> functools.partial:
        policy = bind(agent, env.game)
        decide = jax.jit(jax.vmap(lambda x: policy.step(jax.random.key(0), x, policy.memory)[0]))
        return functools.partial(decide, graphs)

    utility, scout = in_turns([decisions(agents.utility), decisions(agents.scout)])
    yield "ms for a decision of utility", 1000 * utility / 32, ""
    yield "ms for a decision of scout", 1000 * scout / 32, ""
    yield "cost of scout's decision against utility's", scout / utility, ""


def drones() -> Figures:
    envs = (mars_jax.make(DRONES, num_rovers=count) for count in (4, 16))
    works = [exploring(env, batch=32, steps=64, agent=agents.coordinated)[0] for env in envs]
    four, sixteen = in_turns(works, runs=3)
    rate = 32 * 64 / four
    yield "steps a second with four drones, batch 32", rate, ""
    yield "the same against MARVEL's environment", rate / MARVEL_STEPS_A_SECOND, "≥ 200"
    yield "cost of a step with 16 drones against four", sixteen / four, "≤ 5"


def scans() -> Figures:
    """Show why a scanner has two ways to cast its lines."""
    random = np.random.default_rng(0)

    def cost_ratio(fan: fans.Fan, count: int) -> float:
        walls = bitmap.pack_on_host(random.random((100, count, *fan.arrivals.shape)) < 0.01)
        is_cast = np.ones((count, len(fan.ends)), bool)
        ways = (
            lambda each: casting.in_many(fan, each, is_cast),
            lambda each: jax.lax.map(lambda one: casting.in_one(fan, one, depth=1), each),
        )
        calls = (jax.jit(functools.partial(jax.lax.map, way)) for way in ways)
        at_once, one_by_one = in_turns([functools.partial(call, walls) for call in calls])
        return at_once / one_by_one

    short, _ = fans.at_even_angles(720, 25)
    yield "cost of 24 short scans at once against one by one", cost_ratio(short, 24), "< 1"
    yield "the same for one long scan", cost_ratio(fans.without_gaps(100), 1), "> 1"


def searches() -> Figures:
    """Show why a graph has two searches."""
    env = mars_jax.make(BUILDING)
    _, (graphs, _) = exploring(env, batch=8, steps=100)
    goals = np.argsort(-graphs.utility, 1)[:, :16]

    def timed(*functions: Any) -> list[float]:
        calls = (jax.jit(functools.partial(jax.lax.map, each)) for each in functions)
        return in_turns([functools.partial(call, (graphs, goals)) for call in calls])

    def from_rover(case: tuple) -> Any:
        graph, _ = case
        return routes.most_for_the_distance(graph, np.float32(1) * graph.utility)

    def to_rover(case: tuple) -> Any:
        graph, _ = case
        return distance_fields.to_node(graph, graph.current)

    def to_each_goal(case: tuple) -> Any:
        graph, goals = case
        return distance_fields.to_goals(graph, np.arange(len(graph.nodes))[:, None] == goals)

    def from_each_goal(case: tuple) -> Any:
        graph, goals = case
        return jax.vmap(lambda goal: routes.to_all(graph._replace(current=goal)))(goals)

    early, whole = timed(from_rover, to_rover)
    yield "cost of a search to a node against one from the rover", whole / early, "> 1"
    together, apart = timed(to_each_goal, from_each_goal)
    yield "cost of searches from 16 goals against one to them all", apart / together, "> 1"


def area() -> Figures:
    def episode(side: int) -> functools.partial:
        options: Any = {"env_id": BUILDING, "grid_size": side, "episodes": 1}
        return functools.partial(mars_jax.evaluate, agents.utility, **options)

    works = [episode(200), episode(640)]
    few, many = (sum(row["steps"] for row in work().rows()) for work in works)
    small, large = in_turns(works)
    yield "cost of utility's episode in a building of side 640 against 200", large / small, "≤ 13"
    yield "its moves against the same", many / few, ""

    level = mars_jax.make(BUILDING).sample_level(jax.random.key(0))
    envs = [mars_jax.make(BUILDING, levels=[level], grid_size=side) for side in (512, 2048)]
    usual, largest = in_turns([exploring(env, batch=1, steps=300)[0] for env in envs], runs=3)
    yield "ms a step in a building, on a grid of side 512", 1000 * usual / 300, ""
    yield "the same on one of side 2,048", 1000 * largest / 300, ""


def trips() -> Figures:
    keys = jax.random.split(jax.random.key(0), 64)
    for name, env_id in ("buildings", BUILDING), ("dungeons", DUNGEON), ("drones' maps", DRONES):
        count = trips_of(jax.vmap(mars_jax.make(env_id).reset), keys)
        yield f"loop trips on a GPU to reset 64 {name}", count, "≤ 300"


def robot() -> Figures:
    env = mars_jax.make(BUILDING, grid_size=1024, metres_per_cell=0.05)
    level = env.sample_level(jax.random.key(0))
    values = np.where(level.obstacles, 100, 0)
    values[:, 900:] = -1
    position = 0.05 * np.argwhere(values[400:, 400:] == 0)[0][::-1] + 20.025
    grid = mars_jax.OccupancyGrid(values, 0.05)
    for name in "utility", "scout":

        def new_plan(name: str = name) -> Any:
            return mars_jax.Explorer(getattr(agents, name)).plan(grid, position)

        yield f"seconds for a plan of {name}, side 1,024", in_turns([new_plan])[0], "< 0.2"


def memory() -> Figures:
    values = np.pad(np.zeros((60, 60), np.int8), 1, constant_values=100)
    values[-10:] = -1
    grid = mars_jax.OccupancyGrid(values, 0.1)
    explorer = mars_jax.Explorer(agents.utility)
    tracemalloc.start()
    used = []
    for position in np.random.default_rng(0).uniform((0.5, 0.5), (5.5, 2), (10_000, 2)):
        explorer.plan(grid, position)
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    yield "MB gained from plan 1,000 to plan 10,000", (used[-1] - used[999]) / 1e6, "< 1"


def fallback() -> Figures:
    rows = mars_jax.evaluate(agents.scout, env_id=DUNGEON, split="test").to_frame()
    made = rows["fallback_moves"]
    yield "% of 100 generated dungeons in which scout's fallback drives", (made > 0).sum(), ""
    yield "% of the moves that it makes", 100 * made.sum() / rows["steps"].sum(), ""


GROUPS = {
    each.__name__: each
    for each in (dungeon, drones, scans, searches, area, trips, robot, memory, fallback)
}


@click.command(help=__doc__)
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
def main(groups: tuple[str, ...]) -> None:
    keep_to_one_core()
    found = (figure for name in groups or GROUPS for figure in GROUPS[name]())
    lines = [(name, f"{value:,.3f}", target) for name, value, target in found]
    print(text_table([("", "measured", "target"), *lines]), throughput.hardware(), sep="\n")


if __name__ == "__main__":
    main()
