"""Train one of scout's networks with PPO: `python -m training.scout --help`."""

import dataclasses
import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import click
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import traverse_util

import mars_jax
from mars_jax import agents
from mars_jax._host import files
from mars_jax.agents import _scout, network, planners
from mars_jax.agents._objective import Sample, _pick, advantages, loss
from mars_jax.agents.network import Features
from mars_jax.core import level
from training.scout_levels import SETS

STEPS, EPOCHS, MINIBATCHES = 48, 2, 16
DISCOUNT, GAE_LAMBDA = 0.996, 0.93
# A move costs 1. Paying for cells, whose total is fixed, brings the news of a good move sooner.
CELL, REWARD_SCALE = 0.06, 0.05


SHARES = {
    "small": {"small": 7 / 8, "tiny": 1 / 8},
    "medium": {"medium": 3 / 4, "modest": 1 / 4},
    "large": {"large": 3 / 8, "middle": 1 / 2, "big": 1 / 8},
}
"""Each network's episodes: on its tier's fresh terrain, and on sets of levels."""
# Off the tiers the rewards are too noisy to hold the network to what the planner taught it.
LEAST_IMITATION = 0.04


class Group(NamedTuple):
    game: Any
    share: float


def all_free(free: jax.Array, start: jax.Array) -> jax.Array:
    """These levels are one region each, so the reachable cells need no flood."""
    return free


def groups(size: str, path: str) -> tuple[dict[str, Group], dict[str, Any]]:
    env = mars_jax.make(mars_jax.tasks.TIERS[size])
    found, params = {size: Group(env.game, SHARES[size][size])}, {size: env.default_params}
    with np.load(path) as stored:
        for name in list(SHARES[size])[1:]:
            bits, start, sizes = (stored[f"{name}.{part}"] for part in ("bits", "start", "size"))
            levels = level._packed(bits, start, SETS[name][0], sizes)
            env = mars_jax.make("MarsExplorer-Large-v0", levels=levels, max_steps=10_000)
            found[name] = Group(dataclasses.replace(env.game, counted=all_free), SHARES[size][name])
            params[name] = env.default_params
    return found, params


def from_ppo(size: str, weights: Any) -> Any:
    """Start as the tier's `ppo`, whose features are among scout's."""
    old, new = agents._shipped(size).weights["params"], weights["params"]
    places, first = [], 0
    for (side, _), (smaller, _) in zip(_scout._SCALES, network.SCALES, strict=False):
        inner = slice((side - smaller) // 2, (side + smaller) // 2)
        places += list(
            first + np.arange(2 * side**2).reshape(2, side, side)[:, inner, inner].ravel()
        )
        first += 2 * side**2
    kernel = np.zeros_like(new["Dense_0"]["kernel"])
    kernel[[*places, -4, -3]] = old["Dense_0"]["kernel"]
    first_layer = {"kernel": kernel, "bias": old["Dense_0"]["bias"]}
    return {"params": {**old, "Dense_0": first_layer, "Dense_3": new["Dense_3"]}}


def advice(outlooks: _scout.Outlook) -> jax.Array:
    """float32[B, 4]: the chances of a planner that goes downhill, by way of the larger gains."""
    scores = 5 * outlooks.downhill + 2 * jnp.log1p(outlooks.gains)
    return jax.nn.softmax(scores, where=outlooks.features.safe)


def look(game: Any, states: Any) -> _scout.Outlook:
    known = jax.vmap(game.observe)(states)
    return jax.vmap(lambda cells: _scout.look(planners.read_map(cells), game.sensor))(known)


@jax.jit(static_argnums=0)
def rollout(game: Any, params: Any, weights: Any, states: Any, key: jax.Array) -> tuple:
    def step(states: Any, key: jax.Array) -> tuple:
        outlooks = look(game, states)
        seen = outlooks.features
        logits, value = _scout.NETWORK.evaluate(weights, seen)
        action = jax.random.categorical(key, logits)
        keys = jax.random.split(jax.random.fold_in(key, 1), len(action))
        moved = jax.vmap(game.step, (0, 0, 0, None))(keys, states, action, params)
        done = moved.last.done
        reward = REWARD_SCALE * (CELL * moved.info["new_cells"] * ~done - 1)
        log_prob = _pick(jax.nn.log_softmax(logits), action)
        advised = advice(outlooks) if game.counted else 0 * logits
        return moved.state, (
            (seen, advised),
            action,
            log_prob,
            value,
            reward,
            done,
            done * moved.last.time,
        )

    # The last step only gives the value to bootstrap from, and so features compile once.
    states, steps = jax.lax.scan(step, states, jax.random.split(key, STEPS + 1))
    seen, actions, log_probs, values, rewards, done, _ = jax.tree.map(lambda x: x[:-1], steps)
    gains = advantages(rewards, values, steps[3][1:] * ~done, done, DISCOUNT, GAE_LAMBDA)
    sample = Sample(actions, log_probs, (gains - gains.mean()) / gains.std(), gains + values)
    batch = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), (seen, sample))
    return states, batch, jnp.stack([steps[6].sum(), steps[5].sum()])


OPTIMIZER = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(1.0, b2=0.99, eps=1e-6))


@jax.jit
def learn(
    weights: Any,
    moments: Any,
    batches: list,
    key: jax.Array,
    rate: float,
    entropy: float,
    imitation: float,
) -> tuple:
    batch = jax.tree.map(lambda *parts: jnp.concatenate(parts), *batches)

    def objective(weights: Any, inputs: tuple[Features, jax.Array], sample: Sample) -> tuple:
        logits, values = _scout.NETWORK.evaluate(weights, inputs[0])
        total, parts = loss(logits, values, sample, 0.2, 1.0, entropy)
        return total + imitation * optax.softmax_cross_entropy(logits, inputs[1]).mean(), parts

    def descend(carry: tuple, chosen: jax.Array) -> tuple:
        gradients, parts = jax.grad(objective, has_aux=True)(
            carry[0], *jax.tree.map(lambda x: x[chosen], batch)
        )
        steps, moments = OPTIMIZER.update(gradients, carry[1])
        return (optax.apply_updates(carry[0], optax.tree.scale(rate, steps)), moments), parts

    size = len(batch[1].action)
    orders = jax.vmap(lambda key: jax.random.permutation(key, size))(jax.random.split(key, EPOCHS))
    carry, parts = jax.lax.scan(
        descend, (weights, moments), orders.reshape(-1, size // MINIBATCHES)
    )
    return *carry, jax.tree.map(jnp.mean, parts)


def save(path: str, weights: Any) -> None:
    arrays = traverse_util.flatten_dict(jax.device_get(weights["params"]), sep=".")
    with files.replacing(Path(path)) as scratch:
        np.savez(scratch, **{name: values.astype(np.float16) for name, values in arrays.items()})


@click.command(help=__doc__)
@click.argument("size", type=click.Choice(list(SHARES)))
@click.argument("levels")
@click.argument("out")
@click.option("--steps", default=20_000_000)
@click.option("--envs", default=512)
@click.option("--rate", default=6e-4, help="The first learning rate; it falls to zero.")
@click.option("--entropy", default=0.02, help="Likewise, the entropy bonus.")
@click.option("--init", help="Weights to start from, in place of the tier's ppo.")
@click.option("--seed", default=0)
def main(
    size: str,
    levels: str,
    out: str,
    steps: int,
    envs: int,
    rate: float,
    entropy: float,
    init: str | None,
    seed: int,
) -> None:
    games, params = groups(size, levels)
    keys = (jax.random.fold_in(jax.random.key(2**30 + seed), i) for i in itertools.count())
    tier = games[size].game
    blank = jax.eval_shape(
        lambda key: look(tier, jax.vmap(tier.reset)(key[None])).features, next(keys)
    )
    weights = _scout.NETWORK.init(next(keys), jax.tree.map(jnp.zeros_like, blank))
    weights = jax.tree.map(
        jnp.asarray, _scout.load_weights(init) if init else from_ppo(size, weights)
    )
    moments = OPTIMIZER.init(weights)

    def prepare(name: str, key: jax.Array) -> tuple:
        game, share = games[name]
        states = jax.jit(jax.vmap(game.reset, (0, None)))(
            jax.random.split(key, int(envs * share)), params[name]
        )
        return states, rollout.lower(game, params[name], weights, states, key).compile()

    with ThreadPoolExecutor() as pool:  # The games compile, and later run, side by side.
        states, programs = zip(*pool.map(prepare, games, [next(keys) for _ in games]), strict=True)
        reported, tallies = 0, 0
        for update in itertools.count():
            if (done := update * envs * STEPS / steps) >= 1:
                break
            jobs = [
                pool.submit(program, params[name], weights, state, next(keys))
                for name, program, state in zip(games, programs, states, strict=True)
            ]
            states, batches, ended = zip(*(job.result() for job in jobs), strict=True)
            step = rate * (1 - done) * min(1, (update + 1) / 5)
            weights, moments, parts = learn(
                weights,
                moments,
                batches,
                next(keys),
                step,
                entropy * (1 - done),
                max(LEAST_IMITATION, 1 - 10 * done),
            )
            tallies += np.array(ended)
            if 16 * done > reported + 1:
                moves = (
                    f"{name} {total / max(1, n):.1f}"
                    for name, (total, n) in zip(games, tallies, strict=True)
                )
                losses = (f"{name} {value:.3f}" for name, value in parts.items())
                print(f"{update * envs * STEPS:,} steps:", *moves, *losses, flush=True)
                reported, tallies = reported + 1, 0
                save(out, weights)
    save(out, weights)
    print(f"{update * envs * STEPS:,} steps in all")


if __name__ == "__main__":
    main()
