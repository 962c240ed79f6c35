"""Train scout's weights for buildings on generated maps alone, and write them to the JSON file OUT.

It uses evolution strategies (Salimans et al., 2017). Two planners, whose weights are moved at
random in opposite ways, play each episode, and the weights then move towards the winner's. So the
score is that of whole episodes, in which a room that was left behind has its true cost.
"""

import functools
import math
import queue
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import click
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy import stats

import mars_jax
from mars_jax import agents
from mars_jax.agents.waypoints.viewpoints import planner
from mars_jax.agents.waypoints.viewpoints.measures import MEASURES
from mars_jax.core.policy import fallback_moves_of
from mars_jax.host import pytree
from training import building_levels

ENV = "MarsWaypoints-v0"
FIRST_WEIGHTS = {"utility": 1, "distance": -1}
"""With these, it plays as `utility` does."""

COUNT = math.prod(planner.WEIGHTS_SHAPE)
"""The number of weights, and of the pairs of episodes in an update."""

MOST_MOVES = 1500
FALLBACK_METRES = 2.0
"""What each move of the fallback costs, on top of its length."""

SHORT_EPISODE_METRES = 40
"""This is added to each path before two are compared, since a short one is mostly luck."""

MOST_ADVANTAGE = 0.15
RIVALS = 6
MOVES_A_SAMPLE = 16
DAMPING = 0.02
DECAY = np.array([0, 0.02, 0.02, 0.02])
"""The share of its weights that each situation loses in the first update, so that only those which
keep paying stay. The others would do no harm on these maps, but might on real ones."""


class Episode(NamedTuple):
    """How an episode went.

    Attributes:
        spread: float32[COUNT, COUNT], the covariance of the best viewpoints' measures, summed over
            `samples` of its moves.
    """

    metres: Any
    moves: Any
    fallback_moves: Any
    spread: Any
    samples: Any


def spread_of(weights: jax.Array, graph: Any) -> jax.Array:
    """The covariance of the measures among the viewpoints that have the highest scores."""
    _, _, measures, scores = planner.assess(weights, graph)
    scores, best = lax.top_k(scores, RIVALS)
    shares = (scores > -jnp.inf) / jnp.maximum((scores > -jnp.inf).sum(), 1)
    rivals = measures[best].reshape(RIVALS, -1)
    centred = rivals - shares @ rivals
    return (centred.T * shares) @ centred


def play(env: Any, weights: jax.Array, state: Any) -> Episode:
    policy = agents.with_fallback(planner.policy(weights))
    key = jax.random.key(0)

    def move(carry: tuple) -> tuple:
        state, memory, spread = carry
        is_sampled = state.time % MOVES_A_SAMPLE == 0
        spread = lax.cond(
            is_sampled, lambda: spread + spread_of(weights, state.graph), lambda: spread
        )
        action, memory = policy.step(key, state.graph, memory)
        state, _, _ = env.game.move(state, action, env.default_params)
        return state, memory, spread

    first = state, policy.memory, jnp.zeros((COUNT, COUNT))
    state, memory, spread = lax.while_loop(lambda carry: ~carry[0].done, move, first)
    metres = state.path * building_levels.CELL_METRES
    samples = -(-state.time // MOVES_A_SAMPLE)
    return Episode(metres, state.time, fallback_moves_of(memory), spread, samples)


class Arena:
    """Plays episodes on all the devices, each of which takes the next when it is free."""

    def __init__(self, levels: list[mars_jax.Level]) -> None:
        env = mars_jax.make(
            ENV,
            levels=levels,
            grid_size=building_levels.SHAPE,
            start="random",
            max_steps=MOST_MOVES,
        )
        self._begin = jax.jit(env.game.reset)
        self._play = jax.jit(functools.partial(play, env))
        self._idle: queue.SimpleQueue = queue.SimpleQueue()
        for device in jax.devices():
            self._idle.put((device, jax.device_put(env.default_params, device)))

    def play(self, rng: np.random.Generator, rivals: np.ndarray) -> Episode:
        """Let each row of float[n, m, COUNT] weights play one episode. The results are [n, m]."""
        seeds = rng.integers(2**31, size=len(rivals))
        with ThreadPoolExecutor(jax.device_count()) as pool:
            return pytree.stack_on_host(list(pool.map(self._play_row, seeds, rivals)))

    def _play_row(self, seed: int, rivals: np.ndarray) -> Episode:
        device, params = self._idle.get()
        try:
            state = self._begin(jax.device_put(jax.random.key(seed), device), params)
            each = np.float32(rivals).reshape(-1, *planner.WEIGHTS_SHAPE)
            return pytree.stack_on_host(
                [jax.device_get(self._play(weights, state)) for weights in each]
            )
        finally:
            self._idle.put((device, params))


def first_weights() -> np.ndarray:
    weights = np.zeros(planner.WEIGHTS_SHAPE)
    weights[:, 0] = [FIRST_WEIGHTS.get(name, 0) for name in MEASURES]
    return weights.ravel()


def spread_in(episodes: Episode) -> np.ndarray:
    return episodes.spread.sum((0, 1)) / episodes.samples.sum()


def directions(rng: np.random.Generator, spread: np.ndarray) -> np.ndarray:
    """Draw float[COUNT, COUNT] changes of the weights, each of which shifts the scores by about 1.

    Many measures say nearly the same, and changes drawn alike for all would try few things.
    """
    variances, axes = np.linalg.eigh(spread)
    return stats.ortho_group.rvs(COUNT, random_state=rng) @ (axes / np.sqrt(variances + DAMPING)).T


def advantages(episodes: Episode) -> np.ndarray:
    """How much better the first of each pair did than the two on average, as a share."""
    first, second = (episodes.metres + FALLBACK_METRES * episodes.fallback_moves).T
    share = (second - first) / (second + first + 2 * SHORT_EPISODE_METRES)
    return share.clip(-MOST_ADVANTAGE, MOST_ADVANTAGE)


@click.command(help=__doc__)
@click.argument("out")
@click.option("--updates", default=140)
@click.option("--maps", default=800)
@click.option(
    "--noise", default=0.48, help="How far a trial shifts the scores; it falls by a third."
)
@click.option("--rate", default=50.0, help="The first learning rate; it falls to zero.")
@click.option("--seed", default=0)
def main(out: str, updates: int, maps: int, noise: float, rate: float, seed: int) -> None:
    rng = np.random.default_rng(seed)
    arena = Arena(building_levels.generate(maps, seed))
    weights = first_weights()
    spread = spread_in(arena.play(rng, np.tile(weights, (COUNT, 1, 1))))
    for update in range(updates):
        # Only the order of the scores matters, so the weights may have any scale.
        weights /= np.sqrt(weights @ spread @ weights)
        remaining = 1 - update / updates
        changes = noise * (2 + remaining) / 3 * directions(rng, spread)
        episodes = arena.play(rng, np.stack([weights + changes, weights - changes], 1))
        gradient = advantages(episodes) @ changes / COUNT
        weights += remaining * (rate * gradient - np.resize(DECAY, COUNT) * weights)
        spread += (spread_in(episodes) - spread) / 2

        planner.save(out, weights.reshape(planner.WEIGHTS_SHAPE))
        share = episodes.fallback_moves.sum() / episodes.moves.sum()
        print(
            f"{update + 1}/{updates}: {episodes.metres.mean():.0f} m, {share:.2%} fallback",
            flush=True,
        )


if __name__ == "__main__":
    main()
