"""Files that invite a guess: each is read rightly, or gets a question."""

import os
import re
import sys

import numpy as np
import pytest
from helpers import DATA, read_jsonl
from PIL import Image

import mars_jax
from mars_jax import load_map, load_maps
from mars_jax.variants.forager import load_series

INPUTS = DATA / "inputs"
ROOMS = np.array(
    [[0, 0, 0, 1, 0, 0], [0, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0], [1, 0, 0, 1, 0, 0]], bool
)
YAML = "image: {}\nnegate: {}\noccupied_thresh: 0.65\nfree_thresh: {}\n"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("two_columns.txt", (12, 15, 9, 20, 7)),
        ("year_and_value.txt", (11.5, 2.5, 13)),
        ("pandas_series.csv", (1.5, -2.25, 3, 10.5, 7)),
        ("value_then_year.csv", (1.5, -2.5, 3)),
        ("station_first.csv", (1.5, 2.5, 0.5)),
        ("ecad_maximum.txt", (5.2, -1.8, 1.7)),
    ],
)
def test_series(name, values):
    assert load_series(INPUTS / name).values == values


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("température;année\n1,5;2001\n1.234,5;2003\n", "column="),
        ("t\n1 234,5\n2,5\n", (1234.5, 2.5)),
        ("20240101,15\n20240102,7\n", (15, 7)),
        ("t\ncold\n2\n3\n", "line 2"),
        ("a,t\nOslo,cold\nOslo,2\nOslo,3\n", "line 2"),
        ("0\n1.5\n3.0\n", "is 0 a header"),
        ("day,t\n1,2,5\n2,3,5\n", "more cells than columns"),
        ("Rain at Gale\nmm\n1\n4\n", (1, 4)),
    ],
)
def test_more_series(tmp_path, content, expected):
    (tmp_path / "series").write_text(content, encoding="cp1252")
    if isinstance(expected, tuple):
        assert load_series(tmp_path / "series").values == expected
    else:
        with pytest.raises(ValueError, match=expected):
            load_series(tmp_path / "series")


@pytest.mark.parametrize(
    ("read", "name", "cause"),
    [
        (load_series, "two_measures.csv", "column="),
        (load_series, "comma_pairs.csv", "commas could be decimal"),
        (load_series, "bad_first_value.csv", "line 2"),
        (load_map, "letters_in_first_row.txt", "line 1, column 1"),
        (load_map, "yellow_walls.png", r"\(255, 255, 0\).*threshold="),
        (load_map, "white_on_transparent.png", "transparent.*threshold="),
        (load_map, "colour_mapped.png", r"\(68, 1, 84\).*threshold="),
    ],
)
def test_questions(read, name, cause):
    with pytest.raises(ValueError, match=cause):
        read(INPUTS / name)


def test_maps_and_rows(cli):
    assert (~load_map(INPUTS / "unknown_grey.png").obstacles).sum() == 1
    assert load_map(INPUTS / "yellow_walls.png", threshold=200).obstacles.sum() == 3
    assert load_map(INPUTS / "pandas_map.csv").obstacles.shape == (5, 6)
    assert load_map(INPUTS / "pandas_map_two_rows.csv").obstacles.shape == (2, 6)
    assert cli("replay", INPUTS / "claimed_rewards.csv")[0] == 1
    grouped, plain = (
        mars_jax.Results.load(INPUTS / f"thousands_points{end}.csv") for end in ("", "_reference")
    )
    assert grouped == plain and plain.rows()[2]["steps"] == 1000


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.pgm", np.where(ROOMS, 205, 254).astype(np.uint8)),
        ("a.png", np.where(ROOMS, 0, 65535).astype(np.uint16)),
        ("a.bmp", ~ROOMS),
        ("a.tif", np.where(ROOMS[..., None], 127, [195, 195, 194]).astype(np.uint8)),
    ],
)
def test_known_palettes(tmp_path, name, pixels):
    Image.fromarray(pixels).save(tmp_path / name)
    assert load_map(tmp_path / name).obstacles.tolist() == ROOMS.tolist()


@pytest.mark.parametrize(
    ("image", "negate", "free", "walls"),
    [
        ("a.pgm", 0, 0.196, [0, 1, 1]),
        ("/home/robot/maps/a.pgm", 0, 0.1, [0, 1, 1]),
        (r"C:\maps\a.pgm", 1, 0.196, [1, 1, 0]),
    ],
)
def test_ros_maps(tmp_path, image, negate, free, walls):
    Image.fromarray(np.array([[254, 205, 0]] * 2, np.uint8)).save(tmp_path / "a.pgm")
    (tmp_path / "a.yaml").write_text(YAML.format(image, negate, free), encoding="utf-8-sig")
    assert list(load_maps(tmp_path)) == ["a.yaml"]
    assert load_map(tmp_path / "a.yaml").obstacles[0].tolist() == walls


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"image: !!python/object/apply:os.getcwd []", "YAML is damaged"),
        (b"image: a.pgm", "gives no occupied_thresh"),
        (YAML.format("absent.pgm", 0, 0.2).encode(), "nor beside the YAML"),
        (b"P5 9000 9000 255 ", "limit of 67,108,864 pixels"),
        (b"P5 90000 90000 255 ", "limit of 67,108,864 pixels"),
        (b"P5 5000 9 255 ", "try cell_size=3"),
        (b"P5 9 9 255 short", "image is damaged"),
    ],
)
def test_bad_files_are_named(tmp_path, content, cause):
    (tmp_path / "map").write_bytes(content)
    with pytest.raises(ValueError, match=re.escape(cause)):
        load_map(tmp_path / "map")


def test_a_dungeon_has_its_start_and_cells_are_walls_if_any_pixel_is(tmp_path):
    pixels = np.where(ROOMS.repeat(4, 0).repeat(4, 1)[..., None], 127, [195, 195, 194])
    pixels[8:12, 16:20], pixels[0, 0] = (255, 216, 0), 127
    Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "a.png")
    found = load_map(tmp_path / "a.png", cell_size=4)
    assert found.start.tolist() == [4, 2] and found.obstacles.sum() == ROOMS.sum() + 1
    assert isinstance(found, mars_jax.Level) and mars_jax.stack_levels([found]).start.tolist() == [
        [4, 2]
    ]


def test_a_cell_size_that_closes_a_door_warns(tmp_path):
    np.save(tmp_path / "a.npy", ROOMS)
    assert load_map(tmp_path / "a.npy", start=(5, 3)).start.tolist() == [5, 3]
    with pytest.warns(UserWarning, match="cuts the reachable area by 67%"):
        load_map(tmp_path / "a.npy", cell_size=2, start=(0, 0))


@pytest.mark.parametrize("name", ["a.csv", "a.npy", "a.tif", "a.png"])
def test_heights_become_walls_by_slope(tmp_path, name):
    heights, path = np.array([[500, 500, 500, 540, 580]] * 3), tmp_path / name
    if name == "a.csv":
        np.savetxt(path, heights, delimiter=";")
    elif name == "a.npy":
        np.save(path, heights)
    else:
        pytest.importorskip("rasterio")
        Image.fromarray(heights.astype(np.float32 if name == "a.tif" else np.uint16)).save(path)
    found = load_map(path, max_slope=15, metres_per_cell=100)  # The slopes are 0, 11.3 and 21.8.
    assert found.obstacles.tolist() == [[0, 0, 0, 1, 1]] * 3


@pytest.mark.slow
def test_commands_take_folders_and_name_a_bad_file_first(cli, mistake, tmp_path):
    for name, content in {
        "a/m.txt": "..#.\n..#.",
        "a/README.txt": "Maps",
        "b/m.txt": "...\n...\n...",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    maps = "--map", tmp_path / "a", "--map", tmp_path / "b/m.txt"
    status, _, err = cli("eval", *maps, "--start", "1,1", "--out", tmp_path / "rows.jsonl")
    assert (status, err) == (0, "")
    assert [row["task"] for row in read_jsonl(tmp_path / "rows.jsonl")] == ["a/m.txt", "b/m.txt"]
    assert " 1  .@." in cli("show", "--map", tmp_path / "b", "--start", "1,1")[1]
    (tmp_path / "a/z.txt").write_text("..\n.x")
    assert "z.txt: line 2, column 2" in mistake("eval", *maps)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "names the columns task, tier, termination, return, steps and coverage"),
        ("task,tier,termination,return,steps,coverage\na,b,running,n/a,1,0\n", "'return' has no"),
    ],
)
def test_rows_without_a_value_get_one_message(content, cause, tmp_path, caplog):
    (tmp_path / "rows.csv").write_text(content)
    with pytest.raises(ValueError, match=cause):
        mars_jax.Results.load(tmp_path / "rows.csv")
    assert not caplog.records


def test_the_unknown_grey_of_ros_2_is_wall_unless_a_threshold_frees_it():
    found = load_map(INPUTS / "ros2_saved.yaml")
    assert repr(found) == repr(load_map(INPUTS / "ros2_saved.pgm"))
    assert (~found.obstacles).sum() == 36
    assert (~load_map(INPUTS / "ros2_saved.yaml", threshold=200).obstacles).sum() == 228


def test_a_threshold_does_not_invert_occupancies(tmp_path):
    for threshold in None, 50:
        assert (~load_map(INPUTS / "occupancy_grid.npy", threshold=threshold).obstacles).sum() == 36
    Image.fromarray(np.array([[0, 30, 100, 255]] * 2, np.uint8)).save(tmp_path / "a.pgm")
    (tmp_path / "a.yaml").write_text(YAML.format("a.pgm", 0, 0.2) + "mode: raw")
    assert load_map(tmp_path / "a.yaml", threshold=50).obstacles[0].tolist() == [0, 0, 1, 1]


def test_a_photograph_stands_as_a_viewer_shows_it_and_a_damaged_array_is_named():
    assert load_map(INPUTS / "rotated.jpg", threshold=128).shape == (16, 8)
    with pytest.raises(ValueError, match=r"damaged_header\.npy: the array's header is damaged"):
        load_map(INPUTS / "damaged_header.npy")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_folder_may_hold_other_yaml_and_names_that_are_not_utf_8(cli, tmp_path):
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps/compose.yaml").write_text("services:\n  ros:\n    image: ros:humble\n")
    (tmp_path / "maps/broken.yml").write_text("{{ template }}: [")
    (tmp_path / "maps" / os.fsdecode(b"caf\xe9.txt")).write_text("...\n...\n...")
    assert cli("eval", "--map", tmp_path / "maps", "--out", tmp_path / "rows.csv")[0] == 0
    assert mars_jax.Results.load(tmp_path / "rows.csv").rows()[0]["task"] == r"caf\xe9.txt"


def test_a_window_cuts_any_format(cli, tmp_path):
    np.save(tmp_path / "a.npy", np.tile(ROOMS, (1, 200)))
    assert (
        cli("show", "--map", tmp_path / "a.npy", "--window", "2,1,3,2", "--reveal")[1]
        == "@..\n.#.\n"
    )
    with pytest.raises(ValueError, match="reaches past the file"):
        load_map(tmp_path / "a.npy", window=(0, 3, 5, 5))


@pytest.mark.parametrize("name", ["ros_saved.yaml", "ros_retouched.yaml"])
def test_a_stray_grey_does_not_free_the_unknown_ground(name):
    assert load_map(INPUTS / name).obstacles.sum() == 1499
