import contextlib
import csv
import os
import subprocess
import sys
import threading
import time

import pytest
from helpers import SMALL, python

from mars_jax.cli import cli as commands


def test_help_does_not_import_jax():
    code = f"""
import sys
import threading
from mars_jax.cli import main
for command in [[], *([name] for name in {list(commands.commands)})]:
    main([*command, "--help"])
assert not {{"jax", "numpy"}} & set(sys.modules)
"""
    assert "Usage: mars-jax eval" in python("-c", code)


def test_eval_prints_a_table_and_writes_rows(cli, tmp_path):
    status, out, err = cli("eval", "--tier", "small", "--out", tmp_path / "rows.csv")
    assert (status, err) == (0, "")
    assert out.splitlines()[1].split()[:3] == ["small", "100.0%", "22.0"]
    lines = (tmp_path / "rows.csv").read_text().splitlines()
    assert lines[0] == (
        "task,tier,return,steps,coverage,termination,split,env,"
        "source,map,terrain_seed,start,rules,seed,goal,curve,agent,format"
    )
    assert len(list(csv.DictReader(lines))) == 334


@pytest.mark.slow
def test_eval_shows_progress_on_a_terminal_and_fills_the_cache(tmp_path):
    pty = pytest.importorskip("pty")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "TERM": "xterm"}
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "mars_jax", "eval", "--tier", "small", "--agent", "random"]
    shown = b""
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=terminal
    ) as process:
        os.close(terminal)
        while b" moves" not in shown:
            shown += os.read(screen, 4096)
        threading.Thread(target=drain, args=(screen,), daemon=True).start()
        assert process.stdout.read().startswith(b"tier")
    assert process.returncode == 0
    assert list(tmp_path.glob("**/mars-jax/*"))


def drain(screen):
    with contextlib.suppress(OSError):
        while os.read(screen, 4096):
            pass
    os.close(screen)


def test_eval_runs_a_users_function(cli, mistake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(
        "def right(key, obs):\n    return 3\n\ndef broken(key, obs):\n    return 1 / 0\n"
    )
    for agent in "mine:right", "mine.py:right":
        status, out, _ = cli("eval", "--tier", "small", "--agent", agent, "--set", "max_steps=4")
        assert status == 0 and out.splitlines()[1].split()[2] == "4.0"
    assert "mine:broken (line 5): ZeroDivisionError" in mistake("eval", "--agent", "mine:broken")
    assert "no attribute 'absent'" in mistake("eval", "--agent", "mine:absent")


def test_show(cli):
    assert "\n 0  @....??????\n" in cli("show", "mars_small_0000")[1]
    assert "\n 0 @....??????\n" in cli("show", "mars_small_0000", "--layout", "hosted")[1]
    assert cli("show", "mars_small_0000", "--reveal")[1].count("#") == 15


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evall", "No such command"),
        ("eval --teir small", "--teir"),
        ("eval --tier huge", "unknown tier 'huge'"),
        ("eval --split dev", "unknown split 'dev'"),
        ("eval --agent fronteir", "the nearest is 'frontier'"),
        ("eval --agent nowhere:f", "No module named 'nowhere'"),
        ("eval --agent nowhere.py:f", "there is no file nowhere.py"),
        ("eval --out rows.txt", "must end in .jsonl or .csv"),
        ("eval --out absent/rows.csv", "there is no folder absent"),
        ("eval --out .", "it is a folder"),
        ("eval --episodes 3", "needs an environment id"),
        ("eval --tier small --env MarsExplorer-Small-v0", "not both"),
        ("eval --map absent.txt", "cannot read absent.txt"),
        ("play mars_small_0000", "needs a terminal"),
        ("eval --moves", "needs --out"),
        ("eval --set lidar_range", "KEYWORD=VALUE"),
        ("eval --set lidar_range=99", "lidar_range must be from 1 to 32"),
        ("eval --process-id 0", "need --coordinator"),
        ("show mars_small_0334", "unknown task 'mars_small_0334'"),
        ("show", "give either a TASK"),
    ],
)
def test_mistakes_get_one_line(mistake, arguments, cause):
    assert cause in mistake(*arguments.split())


@pytest.mark.slow
def test_play_takes_arrows_and_letters():
    pty, termios = map(pytest.importorskip, ("pty", "termios"))
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "mars_jax", "play", "mars_small_0000"]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE) as process:
        while b"Q quits" not in process.stdout.readline():
            assert process.poll() is None
        while termios.tcgetattr(terminal)[3] & termios.ICANON:  # Until it waits for a key.
            time.sleep(0.01)
        os.write(screen, b"\x1b[CDx\x1b[1;5Asq")
        shown = process.stdout.read().decode()
    os.close(screen)
    os.close(terminal)
    assert "Position: (2, 1)" in shown and shown.endswith("Return: 15.4. Moves: RRD\n")


def test_a_missing_package_names_its_extra(mistake, monkeypatch):
    monkeypatch.delitem(sys.modules, "mars_jax.text.mcp_server", raising=False)
    monkeypatch.setitem(sys.modules, "pydantic", None)
    assert "install mars-jax's 'mcp' extra" in mistake("mcp")


@pytest.mark.slow
def test_the_core_loads_no_server_trainer_or_video_package():
    code = f"import mars_jax, sys; mars_jax.make('{SMALL}'); print(*sys.modules)"
    heavy = {"av", "fastapi", "inspect_ai", "mcp", "moviepy", "openreward", "optax", "rejax"}
    assert not heavy & set(python("-c", code).split())
