"""Train one of scout's networks with PPO: `python -m training.scout --help`."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import click
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct, traverse_util

import mars_jax
from mars_jax import agents
from mars_jax.agents import planners, scouting
from mars_jax.agents.learner import PPO
from mars_jax.agents.networks import actor_critic
from mars_jax.agents.settings import Settings
from mars_jax.core.sensor import Sensor
from mars_jax.host import files
from mars_jax.variants.hosted import HostedConfig
from training.scout_levels import SETS

SETTINGS = Settings(
    rollout_steps=48,
    discount=0.996,
    gae_lambda=0.93,
    value_weight=1.0,
    reward_scale=0.05,
)
SHARES = {
    "small": {"small": 7 / 8, "tiny": 1 / 8},
    "medium": {"medium": 3 / 4, "modest": 1 / 4},
    "large": {"large": 3 / 8, "middle": 1 / 2, "big": 1 / 8},
}
"""Each network's episodes: on its tier's fresh terrain, and on sets of levels."""
# A move costs 1. Paying for cells, whose total is fixed, brings the news of a good move sooner.
CELL = 0.06
# Off the tiers the rewards are too noisy to hold the network to what the planner taught it.
LEAST_IMITATION = 0.04


@struct.dataclass
class Advised(actor_critic.Features):
    """float32[4] `advice`: the chances of a planner that goes downhill, by the larger gains."""

    advice: jax.Array


def features(sensor: Sensor, observation: jax.Array) -> Advised:
    assessment = scouting.assess(planners.read_map(observation), sensor)
    scores = 5 * assessment.downhill + 2 * jnp.log1p(assessment.gains)
    seen = assessment.features
    return Advised(seen.vector, seen.safe, jax.nn.softmax(scores, where=seen.safe))


def imitation(logits: jax.Array, seen: Advised, remaining: jax.Array) -> jax.Array:
    """Strong at first, and at its least after a tenth of the run."""
    weight = jnp.maximum(LEAST_IMITATION, 10 * remaining - 9)
    return weight * optax.softmax_cross_entropy(logits, seen.advice).mean()


def shaped_reward(outcome: Any, new_cells: Any, coverage: Any, params: Any) -> Any:
    return CELL * new_cells * (outcome == mars_jax.Outcome.RUNNING) - 1


class ShapedConfig(HostedConfig):
    def game(self) -> Any:
        return dataclasses.replace(super().game(), reward=shaped_reward).on_one_region()


def trainer(env: Any, settings: Settings, share: float) -> PPO:
    """For a share of the episodes. Only on a set of levels does it imitate the planner."""
    shaped = mars_jax.MarsExplorer(ShapedConfig(**env.config.keywords_from(HostedConfig())))
    envs = max(1, int(settings.num_envs * share))
    steps = settings.updates * envs * settings.rollout_steps
    return PPO(
        shaped,
        settings.replace(num_envs=envs, total_steps=steps, minibatches=max(1, int(16 * share))),
        features=functools.partial(features, shaped.game.sensor),
        extra_loss=None if env.default_params.levels is None else imitation,
    )


def environments(size: str, path: str) -> dict[str, Any]:
    found = {size: mars_jax.make(mars_jax.tasks.TIERS[size])}
    with np.load(path) as stored:
        for name in list(SHARES[size])[1:]:
            bits, start, sizes = (stored[f"{name}.{part}"] for part in ("bits", "start", "size"))
            levels = mars_jax.Level.packed(bits, start, SETS[name][0], sizes)
            found[name] = mars_jax.make(
                "MarsExplorer-Large-v0", levels=levels, max_steps=10_000, coverage_of="reachable"
            )
    return found


def from_ppo(size: str, weights: Any) -> Any:
    """Start as the tier's `ppo`, whose features are among scout's."""
    old, new = (
        agents.load(scouting.WEIGHTS / f"{size}.npz").step.weights["params"],
        weights["params"],
    )
    places, first = [], 0
    for (side, _), (smaller, _) in zip(scouting.SCALES, actor_critic.SCALES, strict=False):
        inner = slice((side - smaller) // 2, (side + smaller) // 2)
        places += list(
            first + np.arange(2 * side**2).reshape(2, side, side)[:, inner, inner].ravel()
        )
        first += 2 * side**2
    kernel = np.zeros_like(new["Dense_0"]["kernel"])
    kernel[[*places, -4, -3]] = old["Dense_0"]["kernel"]
    first_layer = {"kernel": kernel, "bias": old["Dense_0"]["bias"]}
    return {"params": {**old, "Dense_0": first_layer, "Dense_3": new["Dense_3"]}}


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
    settings = SETTINGS.replace(
        total_steps=steps, num_envs=envs, learning_rate=rate, entropy_weight=entropy
    )
    states, runs = {}, {}
    for i, (name, env) in enumerate(environments(size, levels).items()):
        ppo = trainer(env, settings, SHARES[size][name])
        states[name] = jax.jit(ppo.init)(jax.random.key(2**30 + 16 * seed + i))
        runs[name] = jax.jit(functools.partial(ppo.run, updates=1))
    weights = scouting.load_weights(init) if init else from_ppo(size, states[size].weights)
    optimizer = states[size].optimizer

    for update in range(1, settings.updates + 1):
        moves = []
        for name, run in runs.items():  # They take turns on one set of weights.
            states[name], metrics = run(states[name]._replace(weights=weights, optimizer=optimizer))
            weights, optimizer = states[name].weights, states[name].optimizer
            moves.append(f"{name} {metrics['episode_moves'][0]:.1f}")
        if update % -(-settings.updates // 16) == 0 or update == settings.updates:
            print(f"{update * settings.steps_per_update:,} steps; moves:", *moves, flush=True)
            save(out, weights)


if __name__ == "__main__":
    main()
