"""The Forager paper's experiments: single lives of PPO and DQN, beside two searches.

It writes forager_paper.png. DQN needs rejax (`pip install rejax`).
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import click
import jax
import numpy as np

import mars_jax
from mars_jax import agents, wrappers
from mars_jax.render import plots

POINTS = 20
SEARCH_STEPS = 100_000  # A search does not learn, so a short life shows its level.
PAPER_SEEDS = 30


class Protocol(NamedTuple):
    """`results` is the paper's reward a step for each aperture, as read off its plots."""

    steps: int
    learners: tuple[str, ...]
    nearest: Any
    results: dict[int, dict[str, float]]


UNENDING = Protocol(10_000_000, ("PPO",), agents.search_any, {9: {"RTU PPO": 0.12, "PPO": 0.09}})
PAPER = {
    "MarsForager-TwoBiomeLarge-v0": Protocol(
        500_000,
        ("DQN",),
        agents.search_nearest,
        {x: {"DQN": y} for x, y in {3: 0.28, 5: 0.15, 7: 1.03, 9: 1.36, 11: 1.76, 15: 1.9}.items()},
    ),
    "MarsForager-Relearning-v0": Protocol(
        10_000_000, ("PPO", "DQN"), agents.search_any, {9: {"RTU PPO": 1.30, "PPO": 0.75}}
    ),
    "MarsForager-Unending-v1": UNENDING,
    "MarsForager-Unending-v0": UNENDING,
}


def ppo(env: Any, steps: int, network: Any = None) -> tuple[Callable, Callable]:
    """-> (keys -> the lives' states) and (states -> those after so many steps, mean rewards)."""
    learner = agents.PPO(env, agents.Settings(history=True), network=network)

    def live_on(state: Any) -> tuple:
        state, metrics = learner.run(state, -(-steps // learner.settings.steps_per_update))
        return state, metrics["reward"].mean()

    return jax.vmap(learner.init), jax.vmap(live_on)


def dqn(env: Any, steps: int) -> tuple[Callable, Callable]:
    import rejax

    learner = rejax.DQN.create(
        env=wrappers.EpisodeStatistics(wrappers.ActionAndReward(env)),
        env_params=env.default_params,
        num_envs=1,
        buffer_size=10_000,
        batch_size=32,
        learning_rate=3e-4,
        target_update_freq=128,
        polyak=0,
        eps_start=0.05,
        eps_end=0.05,
    )

    def act(_: int, state: Any) -> Any:
        state, transition = learner.collect_transitions(state, learner.eps_end)
        return state.replace(replay_buffer=state.replay_buffer.extend(transition))

    def four_steps_and_an_update(_: int, state: Any) -> Any:
        return learner.train_iteration(jax.lax.fori_loop(0, 3, act, state))

    def live_on(state: Any) -> tuple:
        life = state.env_state.replace(episode_returns=0 * state.env_state.episode_returns)
        state = state.replace(env_state=life)
        state = jax.lax.fori_loop(0, steps // 4, four_steps_and_an_update, state)
        return state, state.env_state.episode_returns[0] / (steps // 4 * 4)

    # One life at a time, since under `vmap` every step would copy the replay buffer.
    return jax.vmap(learner.init_state), functools.partial(jax.lax.map, live_on)


LEARNERS = {"PPO": ppo, "GRU": functools.partial(ppo, network=agents.GRUNetwork(64)), "DQN": dqn}


def lives(learner: str, env: Any, seeds: int, steps: int) -> np.ndarray:
    """float[seeds, POINTS] reward per step. Only those are kept, so memory stays flat."""
    begin, live_on = map(jax.jit, LEARNERS[learner](env, steps // POINTS))
    state, rewards = begin(jax.random.split(jax.random.key(0), seeds)), []
    for _ in range(POINTS):
        state, reward = live_on(state)
        rewards.append(np.asarray(reward))
    return np.stack(rewards, 1)


@functools.cache
def search(agent: Any, env_id: str, seeds: int, steps: int) -> float:
    results = mars_jax.evaluate(agent, env_id=env_id, episodes=seeds, max_steps=steps)
    return results.summary()[env_id]["reward_per_step"].mean


def draw(panel: Any, env_id: str, aperture: int, learners: Any, seeds: int, steps: int) -> None:
    env, protocol = mars_jax.make(env_id, aperture_size=aperture), PAPER.get(env_id)
    title = f"{env_id.removeprefix('MarsForager-')}, aperture {aperture}"
    for name in learners:
        rewards = lives(name, env, seeds, steps)
        plots.draw_band(panel, np.linspace(0, steps, POINTS + 1)[1:], rewards, name)
        print(f"{title}, {name}: reward a step in each life")
        spans = {"first 15%": np.s_[:3], "whole": np.s_[:], "last 10%": np.s_[-2:]}
        for label, span in spans.items():
            print(f"  {label:10}", *(f"{x:6.3f}" for x in rewards[:, span].mean(1)), flush=True)
    nearest = protocol.nearest if protocol else agents.search_nearest
    levels = {
        f"{name} search": search(agent, env_id, seeds, min(steps, SEARCH_STEPS))
        for name, agent in {"oracle": agents.search_oracle, "nearest": nearest}.items()
    }
    published = protocol.results.get(aperture, {}) if protocol else {}
    levels |= {f"the paper's {name}": level for name, level in published.items()}
    for style, (name, level) in enumerate(levels.items(), len(learners)):
        print(f"{title}, {name}: {level:.3f}")
        if level < -max(levels.values()) / 2:  # Its line would squeeze all the others together.
            note = f"{name}: {level:.1f}"
            panel.annotate(
                note, (0.98, 0.16), xycoords="axes fraction", horizontalalignment="right"
            )
        else:
            plots.draw_band(panel, [0, steps], np.full((1, 2), level), name, style)
    panel.set(title=title, xlabel="steps")


@click.command(help=__doc__)
@click.option("--env", "env_ids", multiple=True, default=["MarsForager-TwoBiomeLarge-v0"])
@click.option("--steps", type=click.IntRange(POINTS * 512), help="[default: 100,000]")
@click.option("--seeds", type=click.IntRange(1), help="[default: 3]")
@click.option("--aperture", "apertures", multiple=True, type=int, help="[default: 3 and 9]")
@click.option("--learner", "learners", multiple=True, type=click.Choice(list(LEARNERS)))
@click.option("--paper", is_flag=True, help="Take the defaults from the paper, for each world.")
def main(
    env_ids: list[str], steps: Any, seeds: Any, apertures: Any, learners: Any, paper: bool
) -> None:
    seeds, experiments = seeds or (PAPER_SEEDS if paper else 3), []
    for env_id in env_ids:
        if paper and env_id not in PAPER:
            raise click.UsageError(f"the paper's worlds are {', '.join(PAPER)}")
        quick = Protocol(100_000, ("PPO", "DQN"), None, {3: {}, 9: {}})
        usual = PAPER[env_id] if paper else quick
        for aperture in apertures or usual.results:
            chosen = learners or usual.learners
            experiments.append((env_id, aperture, chosen, seeds, steps or usual.steps))
    with plots.panels(len(experiments), sharey=len(env_ids) == 1) as (figure, panels):
        for panel, experiment in zip(panels, experiments, strict=True):
            draw(panel, *experiment)
        panels[0].set_ylabel("reward per step")
        lines = {line.get_label(): line for panel in panels for line in panel.lines}
        figure.legend(handles=list(lines.values()), loc="outside upper center", ncols=5)
        plots.explain(figure, {seeds}, "seed")
    plots.save(figure, "forager_paper.png")
    print("Wrote forager_paper.png")


if __name__ == "__main__":
    main(standalone_mode=False)
