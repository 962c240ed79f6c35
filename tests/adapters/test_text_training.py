"""What training a language model needs of a text episode."""

import copy
import inspect
import json
import pickle
import re
import types

import numpy as np
import pytest
from helpers import map_in, python, read_jsonl, recordings, words

import mars_jax
from mars_jax import Level, Results, TextEpisode, tasks
from mars_jax.adapters import trl
from mars_jax.adapters.transcripts import transcript, transcripts
from mars_jax.evaluation import replay
from mars_jax.host import files

SMALL = "mars_small_0000"
EPISODES = recordings("task_episodes")


def replayed(rows, path):
    files.write_rows(path, rows)
    results = replay.replay(recorded := replay.read_recordings(path))
    assert not replay.false_claims(recorded, results)
    return results.rows()


@pytest.mark.parametrize("record", EPISODES[::3])
def test_changes_alone_rebuild_the_map(record):
    episode, whole = TextEpisode(record["task"], view="changes"), TextEpisode(record["task"])
    texts = [episode.prompt(), *(episode.move(word).text for word in words(record["moves"]))]
    cells = np.full((len(record["final_map"]),) * 2, "?")
    for kind, runs in re.findall(r"^(Free|Obstacles): (.*)", "\n".join(texts), re.MULTILINE):
        for first, last, y in re.findall(r"(\d+)-?(\d*),(\d+)", runs):
            run = cells[int(y), int(first) : int(last or first) + 1]
            assert (run == "?").all()
            run[:] = "." if kind == "Free" else "#"
    x, y = re.search(r"Position: \((\d+), (\d+)\)", texts[-1]).groups()
    cells[int(y), int(x)] = "@"
    assert list(map("".join, cells)) == record["final_map"]
    if "large" in record["task"] and len(record["moves"]) > 20:
        maps = sum(len(whole.move(word).text) for word in words(record["moves"]))
        assert 10 * sum(map(len, texts[1:])) <= maps


def test_a_window_holds_all_that_the_last_scan_revealed():
    window, whole = TextEpisode("mars_large_0000", view="window"), TextEpisode("mars_large_0000")
    text = window.drive("R" * 20).text
    assert "Showing x 12 to 28, y 0 to 16" in text
    assert map_in(text) == [row[12:29] for row in map_in(whole.drive("R" * 20).text)[:17]]


def test_hosted_replies():
    episode = TextEpisode({"id": SMALL, "colour": "red"}, "hosted")
    assert not re.search(r"400|0\.2|reward", episode.prompt())
    assert episode.move("right").text == episode.observation()
    crash = episode.fork().move("up").text
    assert crash.startswith("MISSION FAILED:") and "@" not in crash
    won, late = (
        TextEpisode(SMALL, "hosted", coverage_goal=0.2),
        TextEpisode(SMALL, "hosted", max_steps=1),
    )
    for episode, marker in (won, "MISSION SUCCESS:"), (late, "MISSION COMPLETE:"):
        text = episode.move("right").text
        assert text.startswith(marker) and text.endswith(episode.observation())


def test_drive_sums_and_stops_at_the_end():
    one, many = TextEpisode(SMALL), TextEpisode(SMALL)
    singles, reply = [one.move(word) for word in words("RRD")], many.drive("r r, down")
    assert reply.reward == sum(single.reward for single in singles) == reply.metadata["step_reward"]
    assert reply.text.endswith(one.observation())
    for bad in "", "RRX", None, "RL" * 501:
        assert many.drive(bad).metadata == {"error": "invalid_direction"}
    assert many.drive("UUDDD").metadata["termination"] == "out_of_bounds"
    assert many.moves == "RRDUU" and many.drive("D").metadata == {"error": "game_finished"}


@pytest.mark.parametrize(
    ("answer", "moves"),
    [
        ("I go right. <move>right</move>", "R"),
        ("Not <move>up</move>, but\n<MOVE> Down </MOVE>.", "D"),
        (" right\n", "R"),
        (r"\boxed{down}", "D"),
        ("<think><move>up</move></think>No idea.", ""),
        ("Maybe right, or down.", ""),
        ("<move>RRD</move>", ""),
    ],
)
def test_plain_text_moves(answer, moves):
    episode = TextEpisode(SMALL)
    assert ("error" in episode.step(answer).metadata) == (not moves) and episode.moves == moves
    assert "<move>" in episode.prompt(plain=True) and "tool" not in episode.prompt(plain=True)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"reward": "coverage"}, {"reward_delay": 2}])
def test_stop_pays_what_the_step_limit_would(options, tmp_path):
    cut, limited = TextEpisode(SMALL, **options), TextEpisode(SMALL, max_steps=3, **options)
    unplayed = cut.fork()
    cut.drive("RRD"), limited.drive("RRD"), unplayed.stop()
    assert cut.stop().finished and cut.total_reward == pytest.approx(limited.total_reward)
    assert cut.stop().reward == 0
    rows = [cut.row(), unplayed.row()]
    for row, again in zip(rows, replayed(rows, tmp_path / "rows.csv"), strict=True):
        assert again | {"moves": row["moves"]} == row


def test_invalid_replies_in_a_row_can_be_bounded():
    episode = TextEpisode(SMALL, reward="coverage", patience=2)
    replies = [episode.step(answer) for answer in ("hm", "right", "hm", "<move>east</move>")]
    assert [reply.finished for reply in replies] == [False, False, False, True]
    assert replies[-1].reward == 27 / 121 and episode.invalid_calls == 3
    assert episode.row()["termination"] == replies[-1].metadata["termination"] == "no_valid_call"


@pytest.mark.parametrize(
    "clone", [TextEpisode.fork, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_goes_its_own_way(clone):
    episode = TextEpisode(SMALL, view="changes", reward_delay=2, slip=0.5, crash="block")
    episode.drive("RR")
    before, other = episode.row(), clone(episode)
    reply = other.drive("RDRDRD")
    assert episode.row() == before and episode.drive("RDRDRD") == reply


def test_any_level_can_be_played():
    episode = TextEpisode(
        Level(np.eye(3, 12, 5, bool), (1, 2)), lidar_range=1, coverage_of="reachable"
    )
    assert episode.move("left").metadata["position"] == [0, 2]
    assert episode.row()["tier"] == "custom"


@pytest.mark.slow
def test_a_custom_spec_replays_and_passes_for_no_task(tmp_path):
    specs = [{"id": SMALL, "seed": 5}, {"id": SMALL, "movement_cost": 0}, {"seed": 5}, {"seed": 6}]
    episodes = [TextEpisode(spec) for spec in [*specs, tasks.get_task(SMALL).spec]]
    rows = [episode.row() for episode in episodes if episode.drive("RRR")]
    assert [row["task"] in tasks.by_id() for row in rows] == [False] * 4 + [True]
    for name in "rows.csv", "rows.jsonl":
        again = replayed(rows, tmp_path / name)
        assert [row | {"moves": "RRR"} for row in again] == rows
        assert Results.load(tmp_path / name).rows() == rows
    custom = [found for name, found in Results(rows).summary().items() if "custom" in name]
    assert len(custom) == 3 and all("efficiency" not in found for found in custom)


def test_transcripts_in_each_style():
    chats = {
        style: transcript(SMALL, "RRD", style=style) for style in ("openai", "transformers", "text")
    }
    for chat in chats.values():
        assert all(isinstance(message["content"], str) for message in chat["messages"])
        assert (chat["task"], chat["moves"], chat["return"]) == (SMALL, "RRD", 15.4)
    text, typed = (
        chats[style]["messages"][1]["tool_calls"][0]["function"]["arguments"]
        for style in ("openai", "transformers")
    )
    assert json.loads(text) == typed == {"direction": "right"}
    episode, turns = TextEpisode(SMALL), chats["text"]["messages"]
    assert [episode.step(turn["content"]).text for turn in turns[1::2]] == [
        turn["content"] for turn in turns[2::2]
    ]


@pytest.mark.slow
def test_a_history_splits_transcripts_and_replay_reads_them(cli, tmp_path):
    first, second = transcripts(SMALL, "RRD", history=2, view="changes")
    assert (len(first["messages"]), len(second["messages"])) == (5, 3)
    assert " 0  ..@....????" in second["messages"][0]["content"]
    options = "--tier small --set num_tasks=3 --set reward=coverage --history 8 --view window"
    assert cli("eval", *options.split(), "--transcripts", tmp_path / "chats.jsonl")[0] == 0
    assert max(len(chat["messages"]) for chat in read_jsonl(tmp_path / "chats.jsonl")) == 17
    assert "0 of 3 claimed results differ" in cli("replay", tmp_path / "chats.jsonl")[1]


def test_the_trl_environment():
    def tools(env):
        names = [name for name, _ in inspect.getmembers(type(env), inspect.isfunction)]
        return {name for name in names if not name.startswith("_")} - {"reset", "get_reward"}

    env = trl.MarsEnv(reward="coverage")
    assert (tools(env), tools(trl.MarsEnv(drive=True))) == ({"move"}, {"move", "drive"})
    assert (
        env.reset(**trl.dataset(tiers="small")[0]) == TextEpisode(SMALL, reward="coverage").prompt()
    )
    env.move("right")
    assert env.get_reward() == env.get_reward() == 27 / 121
    env.move("up"), env.move("down")
    assert env.get_reward() == 27 / 121 / 2
    fresh = trl.dataset(tiers=["small", "large"], seeds=2)
    assert "41 cells wide" in env.reset(**fresh[3]) and len(fresh) == 4
    assert env.episode.row()["spec"]["seed"] == 2_000_001
    assert trl.summed_rewards([types.SimpleNamespace(rewards=[4.5, -400, None, 0])]) == [-395.5]


def test_a_rollout_that_trl_cut_off_beats_an_immediate_crash():
    def rollout(reward, *directions):
        episode = TextEpisode(SMALL, reward=reward)
        replies = [episode.move(direction) for direction in directions]
        rewards, metadata = zip(*((reply.reward, reply.metadata) for reply in replies), strict=True)
        return types.SimpleNamespace(rewards=rewards, metadata=metadata, finished=episode.finished)

    played = [("coverage", "up"), ("coverage", "right", "north"), ("dense", "right")]
    paid = trl.summed_rewards(rollout(*each) for each in played)
    assert paid == pytest.approx([11 / 121, 27 / 121, 4.8], abs=1e-4)


def test_a_subclass_has_the_tool_that_its_prompt_offers():
    class Mine(trl.MarsEnv):
        def __init__(self):
            super().__init__(drive=True)

    env = Mine()
    assert "`drive`" in env.reset(SMALL) and "Moved RR." in type(env).drive(env, "RR")
    assert isinstance(env, Mine)


def test_the_hosted_layout_tells_the_goal_the_penalty_and_the_end():
    episode = TextEpisode(SMALL, "hosted")
    assert "succeeds once 95%" in episode.prompt() and "penalised" in episode.prompt()
    assert "400" not in episode.prompt()
    assert episode.move("up").text.endswith("to (0, -1). Explored: 18.2%. Reward: -400.")


def test_replay_keeps_why_an_episode_was_stopped(tmp_path):
    episode = TextEpisode(SMALL, patience=1)
    episode.move("right"), episode.move("north")
    mars_jax.Results([episode.row()]).save(tmp_path / "rows.csv")
    (row,) = replay.replay(replay.read_recordings(tmp_path / "rows.csv")).rows()
    assert row["termination"] == "no_valid_call"


@pytest.mark.slow
def test_a_text_episode_opens_no_backend():
    program = """
import jax, mars_jax
from jax._src import xla_bridge
episode = mars_jax.TextEpisode("mars_small_0000", start="random", slip=0.1, coverage_of="reachable")
episode.move("right"), episode.prompt(), episode.fork().stop(), episode.row()
print(xla_bridge.backends_are_initialized(), jax.numpy.ones(2).sum(), episode.move("left").finished)
"""
    assert python("-c", program).startswith("False 2.0")
