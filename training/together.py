"""Training one network in several games at once."""

import collections
import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from mars_jax import agents

ROLLOUT_STEPS = 64
REPORT_EVERY = 20


class Game(NamedTuple):
    """An env, and how many of its episodes are played side by side."""

    env: Any
    num_envs: int


def train_together(
    games: dict[str, Game],
    turns: Sequence[Sequence[str]],
    settings: agents.Settings,
    updates: int,
    out: str | Path,
    init: str | None = None,
) -> None:
    """Let each device make an update in a game, average the network, and repeat.

    Each game keeps its own episodes, optimizer and true critic.

    Args:
        turns: for each CPU device, the games that it plays in turn. No two share one.
        out: where the network is saved as it trains, as a policy of the first game.
        init: weights to start from.
    """
    devices = jax.devices("cpu")
    device_of = {name: devices[number] for number, names in enumerate(turns) for name in names}
    rounds = list(itertools.islice(zip(*map(itertools.cycle, turns), strict=True), updates))
    counts = collections.Counter(itertools.chain(*rounds))
    network = agents.load(init).step.weights if init else None

    trainers = {}
    states = {}
    for name, (env, num_envs) in games.items():
        steps = max(1, counts[name]) * num_envs * ROLLOUT_STEPS
        sized = settings.replace(total_steps=steps, num_envs=num_envs, rollout_steps=ROLLOUT_STEPS)
        trainers[name] = agents.PPO(env, sized)
        states[name] = trainers[name].init(jax.random.key(2**30), network)
    first = next(iter(games))
    network = {"params": states[first].weights["params"]}

    def with_network(name: str) -> Any:
        return states[name]._replace(weights=states[name].weights | network)

    def learn(name: str) -> None:
        state = jax.device_put(with_network(name), device_of[name])
        states[name], metrics = jax.device_get(trainers[name].run(state, 1))
        returns[name].append(metrics["episode_return"][0])

    returns = collections.defaultdict(list)
    for update, names in enumerate(rounds, 1):
        with ThreadPoolExecutor() as pool:
            list(pool.map(learn, names))
        learned = [states[name].weights["params"] for name in names]
        network = {"params": jax.tree.map(lambda *each: np.mean(each, 0), *learned)}

        if update % REPORT_EVERY == 0 or update == updates:
            means = (f"{name} {np.nanmean(each):.2f}" for name, each in sorted(returns.items()))
            print(update, *means, sep=" | ", flush=True)
            returns.clear()
            agents.save(out, trainers[first].policy(with_network(first)))
