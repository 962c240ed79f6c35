import pytest
from helpers import DATA, read_jsonl, recordings

import mars_jax
from mars_jax.evaluation import replay

CLEAN = "task,moves,return\nmars_small_0000,RRD,15.4\nmars_medium_0001,U,-400\n"


@pytest.mark.slow
def test_the_recordings_replay(cli, tmp_path):
    status, out, _ = cli("replay", DATA / "task_episodes.jsonl", "--out", tmp_path / "rows.jsonl")
    assert status == 0 and out.endswith("0 of 48 claimed results differ.\n")
    for row, record in zip(
        read_jsonl(tmp_path / "rows.jsonl"), recordings("task_episodes"), strict=True
    ):
        assert all(row[name] == record[name] for name in ("task", "steps", "termination"))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_what_eval_saves_replays_to_the_same_table(cli, mistake, tmp_path, suffix):
    path = tmp_path / f"moves{suffix}"
    _, table, _ = cli("eval", "--tier", "small", "--split", "test", "--moves", "--out", path)
    assert cli("replay", path) == (0, f"{table}0 of 334 claimed results differ.\n", "")
    assert "would overwrite" in mistake("replay", path, "--out", path)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_files_of_format_1_still_open(cli, suffix):
    status, out, _ = cli("replay", DATA / f"rows_v1{suffix}")
    assert status == 0 and out.endswith("0 of 3 claimed results differ.\n")


def test_false_claims_and_extra_moves_are_flagged(cli, tmp_path):
    path = tmp_path / "moves.csv"
    path.write_text(
        "task,moves,return\nmars_small_0000,RRD,15.6\nmars_small_0000,UDD,\nmars_small_0001,,0\n"
    )
    status, out, _ = cli("replay", path)
    assert status == 1 and "line 2: mars_small_0000 claims 15.6 but earns 15.4" in out
    assert "line 3: 2 move(s) after the end" in out and "1 of 2 claimed" in out


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("Runs of Noël;;\n\n" + CLEAN.replace(",", ";").replace(".", ",") + ";;\n").encode(
            "cp1252"
        ),
        b' Return , TASK ,Moves,\n15.4, MARS_SMALL_0000 ,"Right, right,DOWN",\n'
        b"-400,mars_medium_0001,u,",
        b'{"task": "mars_small_0000", "moves": ["right", "R", 1], "return": "15.4"}\n\n'
        b'{"task": "mars_medium_0001", "moves": "up", "rewards": [-400]}',
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "moves").write_bytes(content)
    recorded = replay.read_recordings(tmp_path / "moves")
    assert [(x.row["task"], x.moves, x.claimed) for x in recorded] == [
        ("mars_small_0000", "RRD", 15.4),
        ("mars_medium_0001", "U", -400),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("RRD", "RRXD"), "line 2: unknown move 'X' in 'RRXD' (move 3)"),
        (CLEAN.replace("medium_0001", "medium_1"), "line 3: unknown task"),
        (CLEAN.replace("15.4", "lots"), "line 2: return must be a finite number"),
        (CLEAN.replace("15.4", '"1,895"'), "line 2: return '1,895' could have a decimal comma"),
        (CLEAN.replace("RRD", "R,R,D"), "line 2: more cells than columns"),
        (CLEAN.replace("moves", "path"), "no header names the columns task and moves"),
        (
            '{"task": "mars_small_0000", "moves": ""}\n{"task": "mars_sm',
            "line 2: not one JSON object",
        ),
        ('{"task": "mars_small_0000"}', "line 1: 'moves' is missing"),
        ('{"task": "mars_small_0000", "moves": 3}', "line 1: moves must be a string or a list"),
        ("task,moves\n", "has no rows"),
        ("PK\0\0", "not a text file"),
    ],
)
def test_damage_gets_its_line_and_cause(mistake, tmp_path, content, cause):
    (tmp_path / "moves").write_text(content)
    assert cause in mistake("replay", tmp_path / "moves")


@pytest.mark.slow
def test_several_agents_in_one_file_stay_apart(cli, tmp_path):
    played, again = tmp_path / "played.csv", tmp_path / "again.csv"
    options = "--agent=random", "--agent=frontier", "--tier=small", "--per-tier=2", "--moves"
    assert (
        cli("eval", *options, "--out", played)[0] == cli("replay", played, "--out", again)[0] == 0
    )
    first, second = (mars_jax.table(path).rows() for path in (played, again))
    assert first == second and {row["agent"] for row in second} == {"random", "frontier"}
