"""The README's first command, run as a user runs it, and the version."""

import os
import re
import shlex
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import pytest
from helpers import ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")


def main_job(devices, *more):
    program, *arguments = shlex.split(re.search(r"uv run (.*?) +#", README)[1])
    done = subprocess.run(
        [Path(sysconfig.get_path("scripts")) / program, *arguments, *more],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_main_job_plays_all_tasks_on_two_devices():
    table = main_job(2)
    promised = re.findall(r"(\d+)%, ([\d.]+)", re.search(r"\| `frontier`.*", README)[0])
    assert re.findall(r"^(?:small|medium|large) +(\d+)\.0% +([\d.]+)", table, re.M) == promised
    assert sum(map(int, re.findall(r"n=(\d+)", table))) == 1000


@pytest.mark.slow
def test_one_device_and_two_give_the_same_rows(tmp_path):
    for devices in 1, 2:
        main_job(devices, "--moves", "--out", tmp_path / f"{devices}.jsonl")
    assert (tmp_path / "1.jsonl").read_bytes() == (tmp_path / "2.jsonl").read_bytes()


def test_the_version_is_the_changelogs_newest():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)[1] == version
    assert f"version: {version}\n" in (ROOT / "CITATION.cff").read_text()
