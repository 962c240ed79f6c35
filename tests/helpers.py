import contextlib
import itertools
import json
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import mars_jax
from mars_jax.mapping import joining, surveying
from mars_jax.mapping.blocks import Block
from mars_jax.mapping.graph import Graph
from mars_jax.mapping.known_map import KnownMap
from mars_jax.mapping.scanned import Scanned

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
KEY = jax.random.key(0)
SMALL, MEDIUM, LARGE = mars_jax.tasks.TIERS.values()
DRONES = "MarsWaypoints-Drones-v0"
DUNGEON = "MarsWaypoints-Dungeon-v0"
BUILDING = "MarsWaypoints-v0"
UP, DOWN, LEFT, RIGHT = range(4)

needs_posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals, links or bash")


def recordings(name):
    return read_jsonl(DATA / f"{name}.jsonl")


def actions(letters):
    return ["UDLR".index(letter) for letter in letters]


def cells(mask):
    """bool[H, W] -> a set of (x, y)."""
    return {(x, y) for y, x in np.argwhere(np.asarray(mask)).tolist()}


def drawn(*rows, env_id=SMALL, **overrides):
    """An env and its first state on a drawn map: # is an obstacle and @ the rover."""
    symbols = np.array([list(row) for row in rows])
    env = mars_jax.make(env_id, grid_size=symbols.shape, **overrides)
    (start,) = cells(symbols == "@")
    return env, env.reset_map(symbols == "#", start=start)[1]


def small_building(**keywords):
    """One shape for all tests, so that they share its compiled code."""
    return mars_jax.make(BUILDING, grid_size=(96, 132), lidar_range_m=4, **keywords)


def rooms_with_a_tight_passage():
    """For `small_building`: the passage bends six times, and its rover has no cell to spare."""
    walls = np.ones((96, 132), bool)
    walls[10:50, 5:35] = walls[40:90, 75:125] = False
    corners = [(30, 19), (42, 19), (42, 25), (51, 25), (51, 13), (61, 13), (61, 53), (80, 53)]
    for ends in itertools.pairwise(corners):
        (left, right), (top, bottom) = np.sort(ends, 0).T
        walls[top - 2 : bottom + 3, left - 2 : right + 3] = False
    return mars_jax.Level(walls, (12, 40)).with_scale(0.1, 0.1)


def hall_with_a_closet(door=4):
    """bool[96, 132] walls, whose first free cell is in a closet with a door of so many cells."""
    walls = np.ones((96, 132), bool)
    walls[2:16, 2:18] = walls[2:94, 20:130] = walls[5 : 5 + door, 18:20] = False
    return walls


def walk(env, state, letters, params=None):
    """-> the last state, and the reward and the info of each move."""
    rewards, infos = [], []
    for action in actions(letters):
        _, state, reward, _, info = env.step_env(KEY, state, action, params)
        rewards.append(float(reward))
        infos.append(info)
    return state, rewards, infos


def termination(state):
    return mars_jax.Outcome(int(state.outcome)).name.lower()


def assert_replays(env, state, record):
    initial = int(state.explored.sum())
    assert initial == record["initial_explored"]
    state, rewards, infos = walk(env, state, record["moves"])
    np.testing.assert_allclose(rewards, record["rewards"], atol=1e-4)
    assert (initial + np.cumsum([info["new_cells"] for info in infos])).tolist() == record[
        "explored"
    ]
    assert not any(info["terminated"] or info["truncated"] for info in infos[:-1])
    assert termination(state) == record["termination"]
    assert (int(state.time), state.position.tolist()) == (record["steps"], record["position"])
    assert state.map_lines() == record["final_map"]


def python(*arguments, cwd=None, **environment):
    """Run Python in a new process, and return its standard output."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def import_or_skip(package):
    """For packages that warn as they load, or that replace the streams, as JaxMARL does."""
    with (
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(sys.stdout),
        contextlib.redirect_stderr(sys.stderr),
    ):
        pytest.importorskip(package)


def words(letters):
    return [mars_jax.Action(action).name.lower() for action in actions(letters)]


def map_in(reply):
    """The rows of the last map in a text, in either layout."""
    return re.findall(r"^(?: *\d+ +)?([?.#@]{2,})$", reply.rpartition("Step: ")[2], re.MULTILINE)


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def ros_map(path, wall=7, metres=0.5, shape=(12, 14)):
    """Write a room with a wall two thirds of the way down column `wall`, and return the path."""
    pixels = np.pad(np.full(shape, 254, np.uint8), 1)
    pixels[: 2 * shape[0] // 3, wall] = 0
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(path.with_suffix(".pgm"))
    path.write_text(
        f"image: {path.stem}.pgm\nresolution: {metres}\norigin: [0, 0, 0]\nnegate: 0\n"
        "occupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    return path


def whole_roadmap(layout, state, origin, by_bearing=False):
    scanned = Scanned.of_state(state)
    return surveying.build(layout, scanned, state.trail_bits, state.size, origin, by_bearing)


def whole_graph(layout, state, origin):
    shared = joining.graph_for_one(layout, whole_roadmap(layout, state, origin))
    _, graph = joining.join(layout, shared, Scanned.of_state(state), state.position)
    return graph.with_map(KnownMap.of_state(state))


def corridor():
    """It is open at x = 10 and x = 50. A block is a cell, and the rover stands at x = 24."""
    blocks = np.full((24, 64), Block.UNEXPLORED, np.uint8)
    blocks[[7, 16], 10:51] = Block.WALL
    blocks[8:16, 10:51] = Block.FREE
    blocks[8:16, [10, 50]] = Block.FRONTIER
    nodes = np.int32([(x, 12) for x in (12, 24, 36, 48)])
    neighbours = np.full((4, 20), -1, np.int32)
    neighbours[:, :2] = [(1, -1), (0, 2), (1, 3), (2, -1)]
    graph = Graph(
        nodes=nodes,
        known=np.ones(4, bool),
        visited=np.arange(4) == 1,
        utility=np.int32([8, 0, 8, 8]),
        neighbours=neighbours,
        current=np.int32(1),
        blocks=blocks,
        block=np.int32(1),
        lidar_range=np.int32(20),
        size=np.int32([0, 0]),
    )
    return jax.device_put(graph)
