"""The `move` tool in process. A script that reads only the text stands in for a model."""

import re

import jax
import numpy as np

import mars_jax

frontier = jax.jit(mars_jax.agents.frontier)


def scripted_direction(text: str) -> str:
    rows = re.findall(r"^ *\d+ +([?.#@]+)$", text, re.MULTILINE)
    grid = np.array([["?.#@".index(symbol) for symbol in row] for row in rows], np.uint8)
    return mars_jax.Action(int(frontier(jax.random.key(0), grid))).name.lower()


if __name__ == "__main__":
    episode = mars_jax.TextEpisode("mars_small_0000")
    print(episode.tool_schema())  # Pass this in `tools` to a chat API.
    text = episode.prompt()
    while not episode.finished:
        text = episode.call({"direction": scripted_direction(text)}).text
    print(text, episode.row(), sep="\n")
