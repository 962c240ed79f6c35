"""Whole commands, each with an empty compilation cache: `python -m benchmarks.commands [MAP]`.

MAP is a big map for `utility`, such as Berlin_1_256.map of the Moving AI benchmarks.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from mars_jax.evaluation.tables import text_table


def timed(arguments: str, cache: str) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    command, began = [sys.executable, "-m", "mars_jax", *arguments.split()], time.perf_counter()
    variables = os.environ | {"XDG_CACHE_HOME": cache}
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"mars-jax {arguments} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def write_maps(folder: Path, count: int = 1000) -> None:
    random = np.random.default_rng(0)
    for i in range(count):
        cells = np.where(random.random(random.integers(8, 65, 2)) < 0.15, "#", ".")
        (folder / f"{i}.txt").write_text("\n".join(map("".join, cells)))


def main(big_map: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (maps := Path(scratch, "maps")).mkdir()
        write_maps(maps)
        cases = {"eval": "eval", "eval, again": "eval"}
        cases |= {name: name for name in (f"eval --agent {x}" for x in ("utility", "ppo", "scout"))}
        cases["eval on 1,000 maps, sides 8 to 64"] = f"eval --map {maps}"
        if big_map:
            cases[f"utility on {Path(big_map).name}, goal 0.77"] = (
                f"eval --agent utility --map {big_map} --set coverage_goal=0.77"
            )
        found = {name: timed(case, f"{scratch}/{abs(hash(case))}") for name, case in cases.items()}
    lines = [
        (name, f"{seconds:.1f}", f"{seconds / found['eval'][0]:.1f}", f"{peak:.0f}")
        for name, (seconds, peak) in found.items()
    ]
    print(text_table([("", "seconds", "÷ eval", "peak MB"), *lines]))


if __name__ == "__main__":
    main(*sys.argv[1:])
