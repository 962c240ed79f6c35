"""Replay the recordings on this machine's devices, and print the manual's tables.

python -m benchmarks [--no-peers]

The server's benchmark is left out: it takes minutes, and never uses an accelerator.
"""

import os
import subprocess
import sys
import time

RECORDINGS = [
    "tests/core/test_recordings.py",
    "tests/variants/test_classic.py",
    "-k",
    "record or digest",
]


def main(options: list[str]) -> None:
    steps = [
        ["pytest", "-q", "-n0", "-m", "", *RECORDINGS],
        ["benchmarks.compare", *options],
        ["benchmarks.ratios"],
        ["benchmarks.calls"],
        ["benchmarks.commands"],
        ["benchmarks.training"],
        ["benchmarks.text"],
    ]
    for step in steps:
        print(f"\n## {' '.join(step)}", flush=True)
        began, variables = (
            time.perf_counter(),
            os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        )
        subprocess.run([sys.executable, "-m", *step], env=variables, check=True)
        print(f"({time.perf_counter() - began:.0f} s)")


if __name__ == "__main__":
    main(sys.argv[1:])
