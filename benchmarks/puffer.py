"""PufferLib 3.0.0's Grid: mazes in C, with an 11×11 view and no sensor.

Installing PufferLib downloads libraries from the web, so this compiles the one environment from
its source archive, which has all that it needs.
"""

import importlib.util
import statistics
import subprocess
import sysconfig
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np


def build(source: Path, folder: str) -> Any:
    (raylib,), library = source.glob("raylib-*"), f"{folder}/binding.so"
    includes = raylib / "include", np.get_include(), sysconfig.get_path("include")
    inputs = source / "pufferlib/ocean/grid/binding.c", raylib / "lib/libraylib.a"
    flags = ["-O2", "-w", "-fpermissive", "-shared", "-fPIC", *(f"-I{x}" for x in includes)]
    subprocess.run(["cc", *flags, *inputs, "-lm", "-o", library], check=True)
    return importlib.util.module_from_spec(
        importlib.util.spec_from_file_location("binding", library)
    )


def rate(source: Path, batch: int, steps: int = 100) -> float:
    """Steps a second, with uniform actions and resets, on mazes of up to 41 cells a side."""
    with tempfile.TemporaryDirectory() as folder:
        grid = build(source, folder)
    actions, rewards = np.zeros((2, batch), np.float32)
    buffers = np.zeros((batch, 11 * 11), np.uint8), actions, rewards, *np.zeros((2, batch), bool)
    maps = {"num_maps": 1000, "max_size": 41}
    envs = grid.vec_init(*buffers, batch, 0, state=grid.shared(size=-1, **maps), **maps)
    grid.vec_reset(envs, 0)
    choices = np.random.default_rng(0).integers(5, size=(steps, batch)).astype(np.float32)

    def play() -> None:
        for actions[:] in choices:
            grid.vec_step(envs)

    return batch * steps / statistics.median(timeit.repeat(play, number=1, repeat=6)[1:])
