import re

import numpy as np
import oracle
import pytest
from helpers import cells, read_jsonl
from PIL import Image

from mars_jax import Level, load_map

WALLS = np.array([[0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]], bool)
DRAWN = "..#.\n.#..\n...#\n"
CSV = "0,0,1,0\n0,1,0,0\n0,0,0,1\n"
MOVING_AI = "type octile\nheight 3\nwidth 4\nmap\n.G@.\nST..\n...W\n"


def load(tmp_path, content):
    path = tmp_path / "map"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_map(path)


@pytest.mark.parametrize(
    "clean",
    [DRAWN, CSV, MOVING_AI, CSV.replace(",", ";"), CSV.replace(",", "\t"), CSV.replace(",", " ")],
)
@pytest.mark.parametrize(
    "save",
    [
        str,
        str.rstrip,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "  \n\n"),
        lambda text: "# Crater no. 1, west\n" + text,
        lambda text: ",,,\n" + text + ";;;\n\t\t\n",
    ],
)
def test_files_as_people_save_them(tmp_path, clean, save):
    found = load(tmp_path, save(clean))
    assert found.obstacles.tolist() == WALLS.tolist() and found.start.tolist() == [0, 0]


@pytest.mark.parametrize(
    "content",
    [
        "0,1,2,3\n" + CSV,
        "a,b,c,d\n" + CSV,
        re.sub(r"(\d)", r'"\1.0"', CSV),
        CSV.replace("\n", ",\n"),
        CSV.replace("1", "TRUE").replace("0", "FALSE"),
    ],
)
def test_spreadsheet_exports(tmp_path, content):
    assert load(tmp_path, content).obstacles.tolist() == WALLS.tolist()


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "RGBA", "P"])
def test_black_pixels_are_walls(tmp_path, mode):
    Image.fromarray(~WALLS).convert(mode).save(tmp_path / "map.png")
    assert load_map(tmp_path / "map.png").obstacles.tolist() == WALLS.tolist()


@pytest.mark.parametrize(
    ("content", "start"), [("..#\n.@.", (1, 1)), (".#..\n##..", (2, 0)), ("##\n#.", (1, 1))]
)
def test_the_start(tmp_path, content, start):
    assert tuple(load(tmp_path, content).start) == start


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("....\n\n...\n", "line 3, column 4: the row has 3 cells, but line 1 has 4"),
        ("..x.\n....\n....", "line 1, column 3: unknown cell 'x'"),
        ("0,0\n0,2", "line 2, column 2: unknown cell '2'"),
        ("0,0,0\n0,,1", "line 2, column 2: the cell is empty"),
        ("@.\n.@", "line 2, column 2: a second @"),
        (MOVING_AI.replace("...W\n", ""), "its header says '3×4'"),
        ("##\n##", "no free cell"),
        ("", "no line looks like a row"),
        (("." * 2049 + "\n") * 2, "2×2049, but a side must be from 2 to 2048"),
        (b"\x89PNG\r\n\x1a\nhalf", "the PNG is damaged"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_damage_gets_its_place_and_cause(tmp_path, content, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        load(tmp_path, content)


def test_huge_and_grey_files_are_refused(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**34)  # Sparse, and far too large to read.
    Image.new("1", (3000, 9)).save(tmp_path / "wide.png")
    Image.new("L", (4, 4), 128).save(tmp_path / "grey.png")
    for name, cause in (
        ("huge", "limit of 64 MB"),
        ("wide.png", "9×3000"),
        ("grey.png", "neither black"),
    ):
        with pytest.raises(ValueError, match=cause):
            load_map(tmp_path / name)


@pytest.mark.parametrize("rays", [3, 40])
def test_attainable_coverage_is_all_that_any_drive_could_see(rays):
    walls = np.random.default_rng(1).random((12, 15)) < 0.35
    walls[:2, :2], walls[:, 9] = False, True
    obstacles, reached, seen = cells(walls), [(0, 0)], set()
    for position in reached:
        episode = oracle.Episode(obstacles, 12, 15, 3, rays, 1, position)
        seen |= episode.explored
        reached += {episode.target(a) for a in range(4) if not episode.crash(a)} - set(reached)
    assert Level(walls, (0, 0)).attainable_coverage(3, rays) == len(seen) / 180


@pytest.mark.slow
def test_commands_take_a_map(cli, tmp_path):
    path = tmp_path / "=walled.txt"
    path.write_text("..#...\n.@#...\n")
    status, out, err = cli("show", "--map", path)
    assert status == 0 and " 1  .@#???" in out
    status, _, err = cli("eval", "--map", path, "--out", tmp_path / "rows.jsonl")
    (row,) = read_jsonl(tmp_path / "rows.jsonl")
    assert (row["task"], row["termination"], err) == (path.name, "exploration_complete", "")
    path.write_text("." * 30 + "\n@" + "." * 29)
    assert cli("record", "--map", path, "--moves", "U", "--out", tmp_path / "a.gif")[0] == 0
