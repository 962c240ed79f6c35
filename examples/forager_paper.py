"""The Forager paper's experiment: single lives of PPO and DQN by aperture, against two searches.

It needs rejax (`pip install rejax`), and writes forager_paper.png.
"""

import click
import jax
import numpy as np
import rejax

import mars_jax
from mars_jax import agents, wrappers
from mars_jax.render import plots

POINTS = 20


def ppo(env: mars_jax.MarsExplorer, keys: jax.Array, steps: int, network: object) -> np.ndarray:
    """float[seeds, POINTS] reward per step, as the others return too."""
    settings = agents.PPO(env).settings
    learner = agents.PPO(env, settings.replace(total_steps=steps), network=network)
    rewards = jax.jit(jax.vmap(lambda key: learner.train(key)[1]["reward"]))(keys)
    return in_bins(rewards)


def dqn(env: mars_jax.MarsExplorer, keys: jax.Array, steps: int) -> np.ndarray:
    learner = rejax.DQN.create(
        env=wrappers.EpisodeStatistics(wrappers.FlattenObservation(env)),
        env_params=env.default_params,
        total_timesteps=steps,
        eval_freq=steps // POINTS,
        num_envs=1,
        buffer_size=10_000,
        batch_size=32,
        learning_rate=1e-3,
        eps_start=0.1,
        eps_end=0.1,
    )
    # The life itself is what counts, so report its return so far in place of test episodes.
    learner = learner.replace(
        eval_callback=lambda _, state, key: state.env_state.episode_returns[0]
    )
    totals = jax.jit(jax.vmap(lambda key: learner.train(key)[1]))(keys)
    return np.diff(totals) / (steps // POINTS)


def search(agent: object, env_id: str, seeds: int, steps: int) -> np.ndarray:
    results = mars_jax.evaluate(agent, env_id=env_id, episodes=seeds, max_steps=steps, curves=True)
    return in_bins(np.array(list(results.curves.values())))


def in_bins(rewards: np.ndarray) -> np.ndarray:
    return np.stack([part.mean(1) for part in np.array_split(np.asarray(rewards), POINTS, 1)], 1)


@click.command(help=__doc__)
@click.option("--env", "env_id", default="MarsForager-TwoBiomeLarge-v0")
@click.option("--steps", default=100_000, type=click.IntRange(POINTS * 512))
@click.option("--seeds", default=3)
@click.option("--aperture", "apertures", multiple=True, default=[3, 9])
@click.option("--paper", is_flag=True, help="10 million steps, 30 seeds and apertures 3 to 15.")
def main(env_id: str, steps: int, seeds: int, apertures: list[int], paper: bool) -> None:
    if paper:
        steps, seeds, apertures = 10_000_000, 30, range(3, 16, 2)
    keys, times = jax.random.split(jax.random.key(0), seeds), np.linspace(0, steps, POINTS + 1)[1:]
    searches = {
        "nearest search": search(agents.search_nearest, env_id, seeds, steps),
        "oracle search": search(agents.search_oracle, env_id, seeds, steps),
    }
    with plots.panels(len(apertures), sharey=True) as (figure, panels):
        for panel, aperture in zip(panels, apertures, strict=True):
            env = mars_jax.make(env_id, aperture_size=aperture)
            curves = {
                "PPO": ppo(env, keys, steps, None),
                "PPO with a GRU": ppo(env, keys, steps, agents.GRUNetwork(64)),
                "DQN": dqn(env, keys, steps),
            }
            for name, lives in (curves | searches).items():
                plots.draw_band(panel, times, lives, name)
                print(f"aperture {aperture}, {name}: {lives[:, -1].mean():.2f} a step at the end")
            panel.set(title=f"aperture {aperture}", xlabel="steps")
        panels[0].set_ylabel("reward per step")
        figure.legend(handles=panels[0].lines, loc="outside upper center", ncols=5)
        plots.explain(figure, {seeds}, "seed")
    plots.save(figure, "forager_paper.png")
    print("Wrote forager_paper.png")


if __name__ == "__main__":
    main(standalone_mode=False)
