import itertools

import av
import numpy as np
import pytest
from helpers import SMALL, drawn, walk
from PIL import Image

import mars_jax
from mars_jax import evaluation, tasks
from mars_jax.core.observations import COLORS
from mars_jax.evaluation import films


def test_only_world_true_shows_what_lies_under_the_fog():
    env, state = drawn("@#......", "##.....#")
    other = env.reset_map(state.obstacles & (np.arange(8) < 7))[1]
    for mode, same in ("world", True), ("aperture", True), ("world_true", False):
        picture = env.render(state, render_mode=mode, scale=10)
        assert (picture.shape, picture.dtype) == ((20, 80, 3), np.uint8)
        assert np.array_equal(picture, env.render(other, render_mode=mode, scale=10)) == same


def test_the_rover_its_footprint_and_its_trail():
    env, state = drawn("@...........", "............", lidar_range=1, aperture_size=3)
    state, *_ = walk(env, state, "RRRRR")
    picture = env.render(state, render_mode="world", scale=10, trail=[(0, 0)]).astype(int)
    trail, behind, lit, fog, rover = picture[[4, 15, 15, 15, 5], [15, 15, 55, 115, 55]]
    assert (tuple(fog), tuple(rover)) == (COLORS[0], COLORS[3])
    assert lit.sum() > behind.sum() + 40 and trail[2] > trail[0]
    aperture = env.render(state, render_mode="aperture", scale=10)
    assert aperture.shape == (30, 30, 3) and not aperture[:9].any()
    np.testing.assert_array_equal(aperture[20:], picture[10:, 40:70])


def test_the_colours_differ_in_lightness_alone():
    lightness = [Image.new("RGB", (1, 1), color).convert("L").getpixel((0, 0)) for color in COLORS]
    assert min(abs(a - b) for a, b in itertools.combinations(lightness, 2)) > 30


def test_record_writes_a_frame_for_each_move(cli, tmp_path):
    for name in "a.gif", "a.mp4":
        assert (
            cli(
                "record",
                "mars_small_0000",
                "--moves",
                "RRD",
                "--scale",
                9,
                "--out",
                tmp_path / name,
            )[0]
            == 0
        )
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.size) == (4, (99, 99))
    with av.open(tmp_path / "a.mp4") as film:
        assert [(frame.width, frame.height) for frame in film.decode()] == [(100, 100)] * 4


def test_long_films_are_thinned_but_keep_their_last_frame():
    suite = evaluation.task_suite([tasks.Task("small", 0)], {})
    every, few = (list(films.frames(suite, "RRRRRRRRRR", most=most)) for most in (600, 4))
    assert (len(every), len(few)) == (11, 4) and np.array_equal(every[-1], few[-1])


@pytest.mark.slow
def test_a_contact_sheet_and_a_plot(cli, tmp_path):
    assert (
        cli("record", "mars_small_0000", "mars_small_0001", "--out", tmp_path / "sheet.png")[0] == 0
    )
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.size == (2 * 253 + 18, 253 + 30)
    assert (
        cli(
            "plot",
            "--agent",
            "random",
            "--agent",
            "frontier",
            "--tier",
            "small",
            "--out",
            tmp_path / "a.svg",
        )[0]
        == 0
    )
    assert all(name in (tmp_path / "a.svg").read_text() for name in ("random", "frontier"))
    curves = mars_jax.evaluate(mars_jax.agents.frontier, tiers="small", curves=True).curves
    assert curves["mars_small_0000"][0] == 22 / 121
    assert all(curve[-1] >= 0.95 and (np.diff(curve) >= 0).all() for curve in curves.values())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("mars_small_0000 --out a.avi", "must end in .gif or .mp4 or .png"),
        ("mars_small_0000 --out a.gif --mode ascii", "unknown mode 'ascii'"),
        ("mars_small_0000 mars_small_0001 --out a.gif", "a film shows one episode"),
        (f"mars_small_0000 --env {SMALL} --out a.gif", "give a TASK"),
    ],
)
def test_record_mistakes(mistake, arguments, cause):
    assert cause in mistake("record", *arguments.split())


def test_rovers_on_one_cell_have_no_link_to_draw():
    envs = (mars_jax.make(SMALL, num_rovers=2, radio_range=reach) for reach in (5, None))
    linked, plain = (env.render(env.reset_task(0)[1], render_mode="world") for env in envs)
    np.testing.assert_array_equal(linked, plain)
