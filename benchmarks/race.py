"""This checkout against any commit: `python -m benchmarks.race COMMIT [WORKLOAD]...`.

Each side has a process of its own, and the two take short turns on one core. Whole commands get
all the cores.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks.timing import keep_to_one_core
from benchmarks.workloads import WORKLOADS

ROOT = Path(__file__).parent.parent


@contextlib.contextmanager
def checkout(commit: str) -> Iterator[Path]:
    """The commit's files. Both sides are compiled to bytecode, so that they import alike."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        subprocess.check_call([sys.executable, "-m", "compileall", "-q", folder, ROOT / "mars_jax"])
        yield Path(folder)


def variables_for(tree: Path) -> dict[str, str]:
    """The environment of a process that imports this tree, without your compilation cache."""
    variables = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    return variables | {"PYTHONPATH": str(tree)}


def start(tree: Path, name: str) -> subprocess.Popen:
    command = [sys.executable, "-P", str(ROOT / "benchmarks" / "workloads.py"), name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=tree, env=variables_for(tree), **pipes)


def turn(worker: subprocess.Popen) -> float:
    print(file=worker.stdin, flush=True)
    if not (answer := worker.stdout.readline()):
        raise click.ClickException("a workload failed; its error is above")
    return float(answer)


@click.command(help=__doc__)
@click.argument("commit")
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)))
def main(commit: str, names: tuple[str, ...]) -> None:
    keep_to_one_core()
    with checkout(commit) as tree:
        print(f"{'microseconds each':20}{commit[:10]:>16}{'this':>16}{'speed-up':>10}")
        for name in names or WORKLOADS:
            with start(tree, name) as old, start(ROOT, name) as new:
                rounds = [(turn(old), turn(new)) for _ in range(WORKLOADS[name][1] + 1)][1:]
            then, now = (1e6 * statistics.median(each) for each in zip(*rounds, strict=True))
            ratio = statistics.median(a / b for a, b in rounds)
            print(f"{name:20}{then:16,.3f}{now:16,.3f}{ratio:10.2f}", flush=True)


if __name__ == "__main__":
    main()
