"""Our Foragax worlds beside the real ones: whether they agree, and which is faster.

Foragax needs an older gymnax, so run this in an environment of its own:

    uv run --isolated --no-project --with continual-foragax==0.58.0,gymnax==0.0.9,six \\
        --with click,lazy-loader,psutil,tabulate,wrapt \\
        python -m benchmarks.forager_worlds [speed|agreement]
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import click
import jax
import jax.numpy as jnp
import numpy as np
from foragax.registry import make

from benchmarks.timing import in_turns
from mars_jax import registry
from mars_jax.agents.searches import search
from mars_jax.evaluation import intervals, throughput
from mars_jax.evaluation.tables import text_table
from mars_jax.variants.forager import Renewal
from mars_jax.variants.forager.foragax import FORAGAX_IDS

WORLDS = {
    "TwoBiomeLarge": "ForagaxTwoBiomeLarge-v1",
    "Relearning": "ForagaxSquareWaveTwoBiome-v11",
    "Asymmetric": "ForagaxSquareWaveAsymmetricTwoBiome-v1",
    "Unending": "ForagaxBig-v5",
}
# Each is a world and the keywords that both packages take for it.
CASES = {name: (name, {}) for name in WORLDS} | {
    "Relearning, period 2,000": ("Relearning", {"period": 2000})
}
THEIR_ACTIONS = np.array([2, 0, 3, 1])
LIVES, STEPS = 60, 3000
# So that the middle of a short life has a swap, and most lives have a renewal.
RENEWAL = 100
FIRST_CLOCKS = {"Relearning": 250_000 - STEPS // 2, "Asymmetric": 100_000 - STEPS // 2}
MEASURES = "reward, first half", "reward, second half", "pays", "blocked", "renewals", "objects"


class World(NamedTuple):
    """`look` gives the worth and the walls of all cells, the position, and the renewals so far."""

    reset: Callable
    step: Callable
    look: Callable


def ours(name: str, **keywords: Any) -> World:
    config = registry.configure(FORAGAX_IDS[WORLDS[name]], **keywords)
    sooner = [dataclasses.replace(x, renewal=x.renewal and Renewal(RENEWAL)) for x in config.biomes]
    game, params = config.replace(biomes=sooner).game(), config.params()

    def look(state: Any) -> tuple:
        renewals = 0 if state.renewals is None else state.renewals.sum()
        return game.rewards_in(state)[state.objects], state.obstacles, state.position, renewals

    return World(
        lambda key: game.reset(key).replace(clock=jnp.int32(FIRST_CLOCKS.get(name, 0))),
        lambda key, state, action: game.step(key, state, action, params)[1:3],
        look,
    )


def theirs(name: str, **keywords: Any) -> World:
    env = make(WORLDS[name], biome_consumption_threshold=RENEWAL, **keywords)

    def look(state: Any) -> tuple:
        objects = state.object_state
        walls, worth = env.object_blocking[objects.object_id], env._reward_grid(state, objects)  # noqa: SLF001
        worth = jnp.where(walls | (objects.object_id == 0), 0, worth)
        return worth, walls, state.pos, state.biome_state.generation.sum()

    return World(
        lambda key: env.reset(key)[1].replace(offset=jnp.int32(FIRST_CLOCKS.get(name, 0))),
        lambda key, state, action: env.step(key, state, jnp.asarray(THEIR_ACTIONS)[action])[1:3],
        look,
    )


def live(world: World, policy: str, key: jax.Array) -> jax.Array:
    """One life -> its `MEASURES`."""

    def step(carry: tuple, key: jax.Array) -> tuple:
        (state, action), (turn_key, policy_key, step_key) = carry, jax.random.split(key, 3)
        worth, walls, position, _ = world.look(state)
        if policy in ("nearest", "oracle"):
            action = search(policy_key, worth, walls, position, True, policy == "oracle")
        else:
            turns = jax.random.uniform(turn_key) < (1 if policy == "random" else 0.2)
            action = jnp.where(turns, jax.random.randint(policy_key, (), 0, 4), action)
        state, reward = world.step(step_key, state, action)
        return (state, action), (reward, (world.look(state)[2] == position).all())

    first = world.reset(jax.random.fold_in(key, 1)), jnp.int32(0)
    (last, _), (rewards, blocked) = jax.lax.scan(step, first, jax.random.split(key, STEPS))
    worth, _, _, renewals = world.look(last)
    shares = (abs(rewards) > 1e-5).mean(), blocked.mean()
    return jnp.array([*rewards.reshape(2, -1).mean(1), *shares, renewals, (worth != 0).sum()])


def agreement() -> None:
    lines = [("world", "policy", "measure", "ours", "Foragax", "standard errors apart")]
    for case, (name, keywords) in CASES.items():
        for policy in "random", "straight on", "nearest", "oracle":
            found = []
            for seed, world in enumerate([ours(name, **keywords), theirs(name, **keywords)]):
                keys = jax.random.split(jax.random.key(seed), LIVES)
                found.append(np.array(jax.lax.map(functools.partial(live, world, policy), keys)))
            for measure, a, b in zip(MEASURES, found[0].T, found[1].T, strict=True):
                if error := np.sqrt((a.var(ddof=1) + b.var(ddof=1)) / LIVES):
                    cells = (
                        "{:.3f} [{:.3f},{:.3f}]".format(*intervals.mean(np.asarray(x)[None], False))
                        for x in (a, b)
                    )
                    lines.append((case, policy, measure, *cells, f"{(a - b).mean() / error:.1f}"))
    print(text_table(lines))


def speed() -> None:
    lines = [("world", "lives", "our steps/s", "Foragax's", "ratio")]
    for name, their_id in WORLDS.items():
        config, env = registry.configure(FORAGAX_IDS[their_id]), make(their_id, "rgb")
        game, params = config.replace(observation_type="rgb").game(), config.params()

        def our_step(
            key: Any, state: Any, action: Any, game: Any = game, params: Any = params
        ) -> tuple:
            return *game.step(key, state, action, params)[:3], False

        def our_reset(key: jax.Array, game: Any = game) -> tuple:
            return game.observe(state := game.reset(key)), state

        pairs = (our_reset, our_step), (env.reset, env.step)
        for lives, steps in (1, 2000), (32, 100):
            rates = throughput_of(pairs, lives, steps)
            lines.append(
                (name, str(lives), *(f"{x:,.0f}" for x in rates), f"{rates[0] / rates[1]:.1f}")
            )
    print(text_table(lines), throughput.hardware(), sep="\n")


def throughput_of(pairs: tuple, lives: int, steps: int) -> list[float]:
    """Steps a second, in turns. One life runs without `vmap`, which would cost Foragax most."""

    def run(step: Callable, carry: tuple, keys: jax.Array) -> tuple:
        def advance(carry: tuple, key: jax.Array) -> tuple:
            seen = sum(leaf.sum() for leaf in jax.tree.leaves(carry[0])).astype(jnp.uint32)
            action = throughput.uniform_action(None, jax.random.key_data(key)[0] + seen)
            observation, state, reward, *_ = step(key, carry[1], action)
            return (observation, state), reward

        return jax.lax.scan(advance, carry, keys)

    keys, works = jax.random.split(jax.random.key(0), (lives, steps)), []
    for reset, step in pairs:
        batched = jax.vmap if lives > 1 else lambda function: function
        own_keys = keys if lives > 1 else keys[0]
        first = jax.jit(batched(reset))(own_keys[..., 0])
        works.append(
            functools.partial(jax.jit(batched(functools.partial(run, step))), first, own_keys)
        )
    return [lives * steps / seconds for seconds in in_turns(works)]


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["speed", "agreement"]))
def main(parts: tuple[str, ...]) -> None:
    for part in parts or ("speed", "agreement"):
        {"speed": speed, "agreement": agreement}[part]()


if __name__ == "__main__":
    main()
