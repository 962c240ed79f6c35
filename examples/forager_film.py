"""Add a kind of object to a forager world, and film a run: `python forager_film.py [STEPS]`."""

import sys

from mars_jax import agents, evaluation
from mars_jax.evaluation import films
from mars_jax.render.media import save_film
from mars_jax.variants.forager import CONFIGS, Biome, Delay, Kind, Sine

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 400
brine = Kind("brine", (0, 200, 200), Sine(period=200, amplitude=5), respawn=Delay.uniform(20, 40))
biomes = [*CONFIGS["MarsForager-TwoBiome-v0"].biomes, Biome((6, 0), (9, 4), {brine: 0.4})]

overrides = {"biomes": biomes, "max_steps": steps}
(suite,) = evaluation.choose_suites("train", None, "MarsForager-TwoBiome-v0", 1, overrides)
(row,) = evaluation.play_suite(agents.greedy, suite, record_moves=True)
save_film("forager.mp4", films.frames(suite, row["moves"], "world_true"))
print(f"Wrote forager.mp4; {row['reward_per_step']:.2f} reward per step")
