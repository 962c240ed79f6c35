"""Time to a good Large policy, against any commit: `python -m benchmarks.learning COMMIT`.

For each seed, the two sides take turns to run `mars-jax train` on one core with an empty cache.
Each policy then plays the `test` tasks. The default budgets give 180 mean moves or fewer.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from benchmarks.race import ROOT, checkout, variables_for
from benchmarks.timing import keep_to_one_core
from mars_jax import Results


def train(tree: Path, steps: int, seed: int) -> tuple[float, float]:
    """The seconds that the command takes, and its policy's mean moves."""
    with tempfile.TemporaryDirectory() as scratch:
        variables = variables_for(tree) | {"XDG_CACHE_HOME": scratch}

        def run(arguments: str) -> None:
            command = [sys.executable, "-m", "mars_jax", *arguments.split()]
            subprocess.run(command, cwd=scratch, env=variables, stdout=subprocess.PIPE, check=True)

        began = time.perf_counter()
        run(f"train --tier large --steps {steps} --seed {seed} --out run")
        seconds = time.perf_counter() - began
        run("eval --agent run --tier large --split test --out rows.jsonl")
        rows = Results.load(Path(scratch, "rows.jsonl")).rows()
    return seconds, np.mean([row["steps"] for row in rows])


@click.command(help=__doc__)
@click.argument("commit")
@click.option("--steps", default=5_000_000, help="This checkout's budget.")
@click.option("--their-steps", default=8_000_000, help="The commit's budget.")
@click.option("--seeds", default=3)
def main(commit: str, steps: int, their_steps: int, seeds: int) -> None:
    keep_to_one_core()
    with checkout(commit) as old:
        print(f"seed{commit[:10]:>16}{'moves':>8}{'this':>16}{'moves':>8}{'speed-up':>10}")
        for seed in range(seeds):
            sides = train(old, their_steps, seed), train(ROOT, steps, seed)
            cells = "".join(f"{seconds:14.0f} s{moves:8.1f}" for seconds, moves in sides)
            print(f"{seed:4}{cells}{sides[0][0] / sides[1][0]:10.2f}", flush=True)


if __name__ == "__main__":
    main()
