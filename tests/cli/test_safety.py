"""No work is lost, and no wrong result passes without a word."""

import errno
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from gymnax.wrappers import GymnaxToVectorGymWrapper
from helpers import (
    DATA,
    KEY,
    LARGE,
    MEDIUM,
    RIGHT,
    SMALL,
    UP,
    cells,
    needs_posix,
    python,
    read_jsonl,
)
from PIL import Image

import mars_jax
from mars_jax import TextEpisode, agents, tasks, wrappers
from mars_jax.agents.learner import runs
from mars_jax.cli import cluster
from mars_jax.host import files
from mars_jax.kernels import bitmap
from mars_jax.render import media
from mars_jax.variants.classic import LEVELS

MARS_JAX = [sys.executable, "-m", "mars_jax"]
FORAGER = "MarsForager-TwoBiome-v0"


@needs_posix
@pytest.mark.parametrize("out", ["site.csv", "./sub/../site.csv", "link.csv", "hard.csv"])
def test_no_command_writes_over_its_input(mistake, tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    (site := tmp_path / "site.csv").write_text("0,0\n0,1\n")
    (tmp_path / "sub").mkdir()
    (tmp_path / "link.csv").symlink_to(site)
    (tmp_path / "hard.csv").hardlink_to(site)
    for source in "site.csv", ".":
        assert "would overwrite the input" in mistake("eval", "--map", source, "--out", out)
    assert site.read_text() == "0,0\n0,1\n"


def test_the_image_that_a_yaml_names_is_an_input_too(mistake, tmp_path):
    Image.new("L", (4, 4), 254).save(tmp_path / "site.png")
    (tmp_path / "site.yaml").write_text("image: site.png\nfree_thresh: 0.2\noccupied_thresh: 0.6")
    for command in "record", "plot":
        assert "would overwrite" in mistake(
            command, "--map", tmp_path / "site.yaml", "--out", tmp_path / "site.png"
        )
    assert "different files" in mistake(
        "eval", "--out", tmp_path / "a.jsonl", "--transcripts", f"{tmp_path}/./a.jsonl"
    )


@pytest.mark.slow
def test_rows_are_saved_though_nobody_reads_the_table(tmp_path):
    command = [*MARS_JAX, "eval", "--tier", "small", "--out", tmp_path / "rows.jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert len(read_jsonl(tmp_path / "rows.jsonl")) == 334


@needs_posix
@pytest.mark.slow
def test_ctrl_c_stops_a_long_evaluation():
    """How soon is for the benchmarks; this one would otherwise run for hours."""
    program = (
        "import signal, mars_jax.cli as c; signal.signal(2, signal.default_int_handler); c.main()"
    )
    arguments = f"eval --env {FORAGER} --agent random --set max_steps=1000000000"
    with subprocess.Popen([sys.executable, "-c", program, *arguments.split()]) as process:
        time.sleep(10)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(60) == 130
        finally:
            process.kill()


def test_a_full_disk_is_named_and_a_dead_writers_scratch_is_removed(tmp_path):
    kill = "import os, pathlib, sys; from mars_jax.host import files\n"
    kill += "with files.replacing(pathlib.Path(sys.argv[1])) as p: p.touch(); os._exit(0)"
    python("-c", kill, tmp_path / "rows.csv")
    assert len(list(tmp_path.iterdir())) == 1
    with (
        pytest.raises(OSError, match=r"No space.*rows\.csv"),
        files.replacing(tmp_path / "rows.csv"),
    ):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert not list(tmp_path.iterdir())


def test_a_runs_folder_is_locked_until_its_process_dies(mistake, tmp_path):
    folder = shutil.copytree(DATA / "run_v1", tmp_path / "run")
    hold = "import pathlib, sys, filelock; lock = filelock.FileLock(sys.argv[1]); lock.acquire()\n"
    hold += "print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, folder / ".lock"], **pipes) as holder:
        holder.stdout.readline()
        assert "another training process" in mistake("train", "--resume", "--out", folder)
        holder.kill()
    run = runs.Run.resume(folder)
    probe = f"import filelock; filelock.FileLock({str(folder / '.lock')!r}).acquire(timeout=0)"
    assert subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 1
    run.close()
    python("-c", probe)


@pytest.mark.slow
@pytest.mark.sweep
def test_a_kill_in_the_first_save_leaves_a_folder_that_starts(cli, mistake, tmp_path):
    (tmp_path / ".partial-00000000-1-00000000.npz").touch()
    assert "without --resume" in mistake("train", "--resume", "--out", tmp_path)
    tiny = "--steps 64 --ppo num_envs=8 --ppo rollout_steps=8 --ppo hidden=4 --set max_steps=9"
    status, out, _ = cli("train", "--env", FORAGER, *tiny.split(), "--out", tmp_path)
    assert status == 0 and not list(tmp_path.glob(".partial*"))
    status, out, _ = cli(*shlex.split(out.partition("with: mars-jax")[2]))
    assert status == 0 and "reward_per_step" in out


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda env, state: env.reset_task(0, "test"), "params must be an EnvParams"),
        (lambda env, state: env.reset_map(np.zeros((11, 11)), (3, 4)), "must be an EnvParams"),
        (lambda env, state: env.step(KEY, state, 0, {}), "must be an EnvParams"),
        (lambda env, state: mars_jax.make(MEDIUM).step(KEY, state, 0), r"shape \(11, 11\)"),
        (lambda env, state: mars_jax.make(MEDIUM).action_mask(state), r"shape \(11, 11\)"),
        (lambda env, state: mars_jax.make(SMALL, reward_delay=2).step(KEY, state, 0), "delay"),
        (lambda env, state: env.default_params.replace(coverage_goal=np.nan), "coverage_goal"),
        (lambda env, state: mars_jax.EnvParams(movement_cost=np.array([0, np.inf])), "finite"),
        (
            lambda env, state: mars_jax.evaluate(
                agents.random, env_id=SMALL, terrain=lambda key, shape: jnp.ones(shape, bool)
            ),
            "cannot start",
        ),
    ],
)
def test_what_would_give_a_wrong_result_is_refused(mistake, cause):
    env = mars_jax.make(SMALL)
    with pytest.raises(ValueError, match=cause):
        mistake(env, env.reset_task(0)[1])


def test_options_take_effect():
    assert len(mars_jax.evaluate(agents.random, tiers="small", num_tasks=10).rows()) == 10
    classic = mars_jax.make("MarsExplorer-Classic-v0", level=3, bonus_reward=400).config
    assert (classic.bonus_reward, classic.collision_reward) == (400, LEVELS[3]["collision_reward"])
    assert "11 cells wide" in TextEpisode({"seed": 1, "difficulty": "Small"}).prompt()
    late = TextEpisode("mars_small_0000", reward_delay=1)
    assert [late.move(word).reward for word in ("right", "right", "up")][:2] == [0, 4.8]
    assert late.total_reward == pytest.approx(4.8 + 3.8 - 400, abs=2)


@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        ("MarsExplorer-Classic-42-v0", {"num_obstacles": 3}),
        ("MarsExplorer-Classic-v0", {"lattice_noise": 3}),
        (FORAGER, {"lidar_range": 3, "occlusion": False}),
    ],
)
def test_options_that_cannot_take_effect_are_refused(env_id, keywords):
    with pytest.raises(ValueError, match=f"{next(iter(keywords))} has no effect"):
        mars_jax.make(env_id, **keywords)


def test_a_repeated_option_is_refused(mistake):
    assert "give it once" in mistake("show", "mars_small_0000", *["--layout", "hosted"] * 2)


@pytest.mark.slow
def test_gymnaxs_vector_wrapper_donation_gradients_and_export():
    batch = GymnaxToVectorGymWrapper(gymnax.make(SMALL)[0], 3)
    batch.reset()
    assert batch.step(jnp.zeros(3, int))[1].tolist() == [-400] * 3

    env = wrappers.EpisodeStatistics(mars_jax.make(SMALL, reward_delay=1))
    state = jax.jit(env.step, donate_argnums=1)(KEY, env.reset_task(0)[1], RIGHT)[1]

    def reward(cost):
        params = env.default_params.replace(movement_cost=cost)
        queued = env.step(KEY, state, RIGHT, params)[1]
        return env.step(KEY, queued, UP, params)[2]

    assert (
        jax.grad(reward)(0.2)
        == jax.grad(lambda costs: jax.vmap(reward)(costs).sum())(jnp.ones(2))[0]
        == -1
    )

    arguments = jax.random.PRNGKey(0), state, RIGHT, env.default_params
    stored = jax.export.export(jax.jit(env.step))(*arguments).serialize()
    assert jax.export.deserialize(stored).call(*arguments)[2] == env.step(*arguments)[2]


@pytest.mark.parametrize("fps", [7, 12, 30])
def test_a_gif_keeps_its_rate(tmp_path, fps):
    media.save_film(tmp_path / "a.gif", (np.full((2, 2, 3), i, np.uint8) for i in range(fps)), fps)
    with Image.open(tmp_path / "a.gif") as gif:
        assert sum(gif.seek(i) or gif.info["duration"] for i in range(fps)) == 1000


@pytest.mark.slow
def test_many_large_obstacles_need_memory_by_area_alone():
    env = mars_jax.make(LARGE, grid_size=1024, num_obstacles=100_000, obstacle_size=(1, 1024))
    assert jax.jit(env.sample_level).lower(KEY).compile().memory_analysis().temp_size_in_bytes < 1e8
    boxes = (
        tasks.Task("large", 0).config.replace(num_obstacles=200, obstacle_size=(1, 30)).rectangles
    )
    painted = bitmap.rectangles(jnp.asarray(boxes.seeded_boxes(5, (150, 170)).T), 30, (150, 170))
    assert cells(bitmap.unpack(painted, 170)) == oracle.terrain(5, 150, 170, 200, 1, 30)


def test_what_cannot_fit_is_refused(mistake):
    assert "would need about" in mistake(
        "bench", "--tier", "large", "--set", "grid_size=1024", "--batch", 2**26
    )


def test_a_large_map_is_cut_to_the_screen():
    episode = TextEpisode("mars_large_0000")
    for _ in range(30):
        episode.move("down")
    lines = episode.fitted_observation(21, 80).splitlines()
    assert (
        len(lines) <= 21
        and lines[0].startswith("Step: 30")
        and any(line.startswith("30  @") for line in lines)
    )


def test_the_forager_reports_foragaxs_keys():
    env = mars_jax.make(FORAGER, start=(11, 5))
    _, state = env.reset(KEY)
    info, east = env.step(KEY, state, RIGHT)[-1], np.asarray(state.objects)[2:13, 10:14]
    mean = np.array([0, 30, 1, -5])[east[east > 0]].mean()
    assert (info["biome_id"], info["biome_rank"] > 1, info["discount"]) == (1, True, 1)
    assert info["biome_regret"] == pytest.approx(30 - mean)


@pytest.mark.slow
def test_the_compilation_cache_is_bounded(tmp_path):
    program = """
import os
del os.environ["JAX_COMPILATION_CACHE_DIR"]
from mars_jax.cli import cache, main
cache._MOST_BYTES = 60_000
for task in "mars_small_0000", "mars_medium_0000", "mars_large_0000":
    main(["show", task])
"""
    python("-c", program, XDG_CACHE_HOME=str(tmp_path))
    assert 0 < sum(path.stat().st_size for path in tmp_path.rglob("*-cache")) <= 60_000


@pytest.mark.slow
def test_a_cache_that_a_kill_has_spoilt_heals(tmp_path):
    def show():
        environment = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")}
        command = [*MARS_JAX, "show", "mars_small_0000", "--set", "start=random"]
        environment["XDG_CACHE_HOME"] = str(tmp_path)
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    shown = show()
    first, second, *_ = sorted(tmp_path.rglob("*-cache"), key=lambda path: -path.stat().st_size)
    sizes = [entry.stat().st_size for entry in (first, second)]
    for entry in first, second:
        entry.write_bytes(entry.read_bytes()[:100])
    first.with_name(first.name.replace("-cache", "-atime")).unlink()
    assert show() == shown
    assert [entry.stat().st_size for entry in (first, second)] == pytest.approx(sizes, rel=0.1)


def test_processes_that_share_gpus_are_numbered_apart():
    ranks = [cluster.local_rank(["a", "b", "a", "c", "a"], process) for process in range(5)]
    assert ranks == [0, None, 1, None, 2]
