import json
from concurrent.futures import ThreadPoolExecutor

import jax
import pytest
from helpers import map_in, read_jsonl, recordings, words

from mars_jax import TextEpisode, tasks

SPEC = tasks.get_task("mars_small_0000").spec


@pytest.mark.parametrize("record", recordings("task_episodes") + recordings("custom_episodes"))
def test_recordings_replay_with_exact_python_floats(record):
    episode = TextEpisode(record.get("task") or record["spec"])
    *ordinary, last = (episode.move(word) for word in words(record["moves"]))
    cells = len("".join(record["final_map"]))
    counts = [record["initial_explored"], *record["explored"]]
    for i, reply in enumerate(ordinary):
        new = counts[i + 1] - counts[i]
        assert (reply.reward, reply.finished) == (new - 0.2, False)
        assert reply.metadata == {
            "exploration_pct": round(counts[i + 1] / cells, 4),
            "position": reply.metadata["position"],
            "step": i + 1,
            "new_cells": new,
            "step_reward": new - 0.2,
        }
        assert "Position: ({}, {})".format(*reply.metadata["position"]) in reply.text
    expected = {
        "termination": record["termination"],
        "exploration_pct": round(counts[-1] / cells, 4),
        "steps_taken": record["steps"],
        "reward": last.reward,
    }
    if record["termination"] in ("exploration_complete", "max_steps"):
        new = counts[-1] - counts[-2]
        expected |= {"new_cells": new, "step_reward": new - 0.2}
    assert json.loads(json.dumps(last.metadata)) == expected
    assert last.finished and type(last.reward) is float
    assert round(last.reward, 1) == record["rewards"][-1]
    assert map_in(last.text) == map_in(episode.observation()) == record["final_map"]


def test_unknown_directions_and_moves_after_the_end():
    episode = TextEpisode("mars_small_0000")
    first, prompt = episode.observation(), episode.prompt()
    for direction in "north", "", "r", "x" * 10_000, None:
        reply = episode.move(direction)
        assert (reply.reward, reply.finished, reply.metadata) == (
            0,
            False,
            {"error": "invalid_direction"},
        )
        assert len(reply.text) < 200 and episode.observation() == first
    with pytest.raises(ValueError, match="one string, `direction`"):
        episode.call({"direction": "down", "speed": 2})
    assert episode.call({"direction": " RiGHT\n"}).metadata["position"] == [1, 0]
    assert episode.move("up").finished
    reply = episode.move("down")
    assert (reply.reward, reply.finished, reply.metadata) == (0, True, {"error": "game_finished"})
    assert episode.prompt() == prompt and prompt.endswith(first)


def test_the_hosted_layout_and_the_coverage_reward():
    episode = TextEpisode("mars_small_0000", layout="hosted", reward="coverage")
    assert "\n 0 @....??????\n" in episode.prompt()
    assert "halved" in TextEpisode("mars_small_0000", reward="coverage").prompt()
    assert [episode.move(word).reward for word in words("RU")] == [0, 27 / 121 / 2]


def test_seeds_obstacles_and_rewards_never_recompile():
    TextEpisode(SPEC).move("down")
    spec = {**SPEC, "seed": 2**32 - 1, "num_obstacles": 9, "obstacle_size": [2, 4], "max_steps": 7}
    with jax.no_tracing():
        episode = TextEpisode({**spec, "out_of_bounds_reward": -0.1, "movement_cost": 1})
        assert episode.move("up").reward == -0.1
        assert TextEpisode(spec, reward="coverage").move("down").reward == 0


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("mars_tiny_0000", "unknown task"),
        (17, "an id or a spec"),
        ({"grid_size": [5, 5]}, "needs a seed"),
        ({**SPEC, "seed": -1}, "seed must be from 0"),
        ({**SPEC, "bonus_reward": float("inf")}, "bonus_reward must be a finite"),
        ({**SPEC, "grid": 3}, "unknown spec key 'grid'"),
        ({**SPEC, "id": ["a"]}, "id must be a string"),
    ],
)
def test_bad_tasks_are_named(task, message):
    with pytest.raises(ValueError, match=message):
        TextEpisode(task)


def test_threads_may_share_an_episode():
    episode = TextEpisode("mars_large_0000")
    with ThreadPoolExecutor(8) as pool:
        steps = [reply.metadata["step"] for reply in pool.map(episode.move, ["right"] * 40)]
    assert sorted(steps) == list(range(1, 41))


@pytest.mark.slow
def test_eval_exports_transcripts(cli, tmp_path):
    rows, chats = tmp_path / "rows.jsonl", tmp_path / "chats.jsonl"
    assert (
        cli("eval", "--tier", "small", "--no-curves", "--out", rows, "--transcripts", chats)[0] == 0
    )
    assert "moves" not in read_jsonl(rows)[0] and len(read_jsonl(chats)) == 334
    chat, episode = read_jsonl(chats)[5], TextEpisode("mars_small_0005")
    prompt, *turns = chat["messages"]
    assert prompt == {"role": "user", "content": episode.prompt()}
    for assistant, answer in zip(turns[::2], turns[1::2], strict=True):
        (call,) = assistant["tool_calls"]
        text = episode.call(json.loads(call["function"]["arguments"])).text
        assert answer == {"role": "tool", "tool_call_id": call["id"], "content": text}
    row = read_jsonl(rows)[5]
    assert episode.row() == {name: row[name] for name in row.keys() - {"agent"}} | {
        "moves": episode.moves,
        "protocol": {"layout": "documented", "view": "map", "drive": False, "reward": "dense"},
    }
    assert (
        chat["tools"][0]["function"]["parameters"]
        == TextEpisode.tool_schema("anthropic")["input_schema"]
    )
