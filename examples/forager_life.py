"""Draw the life that `mars-jax train` lived in a folder, beside both searches.

    python examples/forager_life.py runs/life MarsForager-Relearning-v0

It writes life.png. The searches live as long as the learner did, which can take minutes.
"""

import json
import sys
from pathlib import Path

import numpy as np

import mars_jax
from mars_jax import agents
from mars_jax.render import plots

folder, env_id = Path(sys.argv[1]), sys.argv[2]
reports = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
steps, rewards = (np.array([report[name] for report in reports]) for name in ("steps", "reward"))

with plots.panels(1, size=(6, 2.6)) as (figure, (panel,)):
    panel.plot(steps, rewards, label="PPO")
    for name in "search_nearest", "search_oracle":
        life = mars_jax.evaluate(
            getattr(agents, name), env_id=env_id, episodes=1, max_steps=int(steps[-1]), curves=True
        )
        (curve,) = life.curves.values()
        panel.plot(steps, [part.mean() for part in np.array_split(curve, len(steps))], label=name)
    panel.set(title=env_id, xlabel="steps", ylabel="reward per step")
    panel.legend()
plots.save(figure, "life.png", dpi=130)
print("Wrote life.png")
