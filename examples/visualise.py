"""A film, a contact sheet and a coverage plot: `python visualise.py [TIER]`."""

import sys

from mars_jax import agents, evaluation, tasks
from mars_jax.evaluation import films
from mars_jax.render import media

tier = sys.argv[1] if len(sys.argv) > 1 else "medium"
suite = evaluation.task_suite(tasks.list_tasks("train", tier)[:9], {})
rows = evaluation.play_suite(agents.frontier, suite, record_moves=True)

media.save_film("episode.mp4", films.frames(suite, rows[0]["moves"], "world_true"))
media.save_picture("sheet.png", films.sheet([(suite, rows)]))
print("Wrote episode.mp4 and sheet.png")
policies = {"frontier": agents.frontier, "random": agents.random}
films.plot_coverage(policies, [suite]).savefig("coverage.png")
print("Wrote coverage.png")
