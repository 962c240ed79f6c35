"""The 2021 paper's scaling experiment, for our agents: `python paper_scaling.py [EPISODES]`.

It plots coverage against distance travelled on 42×42 and 84×84; a move is one cell. We have
none of the paper's numbers, so this repeats its method and claims no match.
"""

import sys

from mars_jax import agents, evaluation
from mars_jax.evaluation import films

episodes = int(sys.argv[1]) if len(sys.argv) > 1 else 16
suites = [
    suite
    for side in (42, 84)
    for suite in evaluation.choose_suites(
        "test", None, f"MarsExplorer-Classic-{side}-v0", episodes, {}
    )
]
policies = {
    "frontier": agents.frontier,
    "utility": agents.utility,
    "ppo": agents.ppo,
}
figure = films.plot_coverage(policies, suites)
for panel in figure.axes:
    panel.set_xlabel("distance travelled, in cells")
figure.savefig("scaling.png", dpi=110)
print("Wrote scaling.png")
